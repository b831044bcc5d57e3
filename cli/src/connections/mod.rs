//! `connections`, which lists the named connections and tests one.

mod thorough;

use std::path::Path;

use clap::{Args, Subcommand};
use longshore_database::driver::{Database, Versions};
use longshore_database::routine;
use longshore_director::report::Status;
use longshore_job::CONNECTIONS_FILE;
use longshore_model::context::Context;
use longshore_model::secret::{Secret, Secrets, passwords_in};
use longshore_model::{Error, Result, names};

use crate::connectors::drivers;
use crate::output;
use crate::script::{bare_context, connections, home};

const EXIT_STATUSES: &str = "Exit status:
  0  no check failed
  1  a check failed, or the test was stopped
  2  no login, or no right to make scratch tables
  3  a scratch table could not be removed";

#[derive(Subcommand)]
pub enum Action {
    /// List the named connections, with their URLs and the files that define them
    List,
    /// Log in to a database and say what was reached; changes nothing unless it is --thorough
    Test(Test),
}

#[derive(Args)]
#[command(after_help = EXIT_STATUSES)]
pub struct Test {
    /// A database URL or a name from connections.yaml
    db: String,
    /// Try every type, method, mode, reject and rollback in scratch tables, and remove those
    #[arg(long)]
    thorough: bool,
    /// Run only these groups of checks
    #[arg(long, value_name = "GROUPS", value_delimiter = ',', requires = "thorough")]
    only: Vec<thorough::Group>,
    /// The schema for the scratch tables [default: where a bare name is looked for]
    #[arg(long, value_name = "NAME", requires = "thorough")]
    schema: Option<String>,
}

impl Action {
    pub fn run(&self) -> Status {
        let status = match self {
            Self::List => list().map(|()| Status::Committed),
            Self::Test(test) => test.run(),
        };
        status.unwrap_or_else(|error| output::refuse(&error, None))
    }
}

fn list() -> Result<()> {
    let connections = connections(Path::new(""))?;
    if connections.is_empty() {
        let home = home().map(|home| format!(" or in {}", home.display())).unwrap_or_default();
        output::say(&format!("no connection is named: write a {CONNECTIONS_FILE} in the working folder{home}"));
        return Ok(());
    }
    let rows = connections.iter().map(|(name, connection)| {
        vec![
            name.clone(),
            output::covered(connection.url.expose()),
            connection.password_env.as_deref().map(shown_variable).unwrap_or_default(),
            connection.folder.join(CONNECTIONS_FILE).display().to_string(),
        ]
    });
    let columns = ["name", "url", "password_env", "file"].map(|name| (name, false));
    output::print(&(output::table(columns, rows.collect()) + "\n"))
}

/// A password that was written in place of its variable's name must not be shown, and may look like a name.
fn shown_variable(name: &str) -> String {
    if Secret::from_variable(name).is_ok() { name.to_owned() } else { "(a variable that is not set)".to_owned() }
}

impl Test {
    fn run(&self) -> Result<Status> {
        let context = bare_context()?;
        output::SECRETS.get_or_init(|| self.passwords(&context));
        let database = routine::open(drivers(), &self.db, None, &context)?;
        // A job would make the file, but a test that passes for a mistyped path is of no use.
        if database.file()?.is_some_and(|file| !file.exists()) {
            return Err(Error::new(format!("the file of {} does not exist", database.name()))
                .help("check the path; a job that writes there would make the file"));
        }
        let tables = database.tables(self.schema.as_deref())?;
        let count = tables.iter().filter(|table| !table.is_view).count();
        output::print(&output::covered(&description(&*database, count)?))?;
        drop(database);
        match self.thorough {
            true => thorough::run(&self.db, self.schema.as_deref(), &self.only),
            false => Ok(Status::Committed),
        }
    }

    /// A driver's message may quote a password without the text around it by which one is otherwise found.
    fn passwords(&self, context: &Context) -> Secrets {
        let named = context.connections.get(&self.db);
        let url = named.map_or(self.db.as_str(), |named| named.url.expose());
        let variable = named.and_then(|named| Secret::from_variable(named.password_env.as_deref()?).ok());
        let in_url = passwords_in(url).into_iter().filter_map(|range| url.get(range));
        in_url.chain(variable.as_ref().map(Secret::expose)).collect()
    }
}

fn description(database: &dyn Database, tables: usize) -> Result<String> {
    let Versions { server, driver } = database.versions()?;
    let or_unknown = |version: Option<String>| version.unwrap_or_else(|| "unknown".to_owned());
    let lines = [
        ("longshore", format!("{} on {} {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH)),
        ("database", format!("{}, with {}", database.name(), names::counted(tables as u64, "table"))),
        ("server", or_unknown(server)),
        ("driver", or_unknown(driver)),
    ];
    Ok(lines.map(|(topic, text)| format!("{topic:10} {text}\n")).concat())
}
