//! From the `db` option to an open database.

use std::path::PathBuf;
use std::sync::Arc;

use longshore_model::context::Context;
use longshore_model::secret::Secret;
use longshore_model::{Error, Result, names};

use crate::driver::{Address, Database, Driver, Timeouts};
use crate::options::TimeoutOptions;

/// Opens each URL of a job once.
pub struct Connections {
    drivers: Vec<Box<dyn Driver>>,
    opened: Vec<(Login, Arc<Timeouts>, Arc<dyn Database>)>,
}

#[derive(PartialEq)]
struct Login {
    url: Secret,
    password: Option<Secret>,
    folder: PathBuf,
}

impl Connections {
    pub fn new(drivers: Vec<Box<dyn Driver>>) -> Self {
        Self { drivers, opened: Vec::new() }
    }

    pub fn open(&mut self, db: &str, options: TimeoutOptions, context: &Arc<Context>) -> Result<Arc<dyn Database>> {
        let login = login(db, context)?;
        let known = self.opened.iter().find(|(known, ..)| *known == login);
        let timeouts = match known {
            Some((_, timeouts, _)) => timeouts.clone(),
            None => Arc::new(Timeouts::from_environment()?),
        };
        timeouts.limit(options);
        if let Some((.., database)) = known {
            return Ok(database.clone());
        }
        let url = login.url.expose();
        let driver = (self.drivers.iter())
            .find(|driver| driver.prefixes().iter().any(|prefix| url.starts_with(prefix)))
            .ok_or_else(|| self.unknown(db, context))?;
        let address = Address {
            url: &login.url,
            password: login.password.clone(),
            folder: &login.folder,
            timeouts: timeouts.clone(),
        };
        let database = driver.open(address, context)?;
        self.opened.push((login, timeouts, database.clone()));
        Ok(database)
    }

    /// Quotes `db` only if it is a bare name: anything else may be a mistyped URL with a password in it.
    fn unknown(&self, db: &str, context: &Context) -> Error {
        let prefixes = || self.drivers.iter().flat_map(|driver| driver.prefixes());
        let urls = format!("a URL starts with one of: {}", names::list(prefixes()));
        if context.connections.contains_key(db) {
            return Error::new(format!("the URL of the connection {db:?} is not one that Longshore knows")).help(urls);
        }
        if db.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) {
            let help = match context.connections.is_empty() {
                _ if [".db", ".sqlite", ".sqlite3"].iter().any(|end| db.ends_with(end)) => {
                    format!("for a SQLite file, write sqlite:{db}")
                }
                true => format!("name it in connections.yaml, or give a URL; {urls}"),
                false => names::suggest(db, context.connections.keys()),
            };
            return Error::new(format!("there is no connection named {}", names::quote_value(db))).help(help);
        }
        let scheme = db.split([':', '/', '+', '=']).next().unwrap_or_default().to_lowercase();
        let help = match scheme.as_str() {
            "jdbc" => format!("leave out jdbc:, and put the user before the host; {urls}"),
            "mssql" | "sqlserver" | "db2" | "dsn" | "driver" => {
                "it is reached through ODBC: write odbc:DSN=name, or odbc:Driver={name};Server=host;...".to_owned()
            }
            _ => names::nearest(&format!("{scheme}:/"), prefixes())
                .map_or(urls, |prefix| format!("did you mean a URL that starts with {prefix:?}?")),
        };
        Error::new("the database is neither a URL that Longshore knows nor the name of a connection").help(help)
    }
}

fn login(db: &str, context: &Context) -> Result<Login> {
    let Some(named) = context.connections.get(db) else {
        return Ok(Login { url: Secret::new(db), password: None, folder: context.folder.clone() });
    };
    let password = named.password_env.as_deref().map(Secret::from_variable);
    Ok(Login { url: named.url.clone(), password: password.transpose()?, folder: named.folder.clone() })
}
