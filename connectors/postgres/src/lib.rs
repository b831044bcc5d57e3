//! The PostgreSQL driver, type map and dialect.

/// A query from `sql/postgres/`.
macro_rules! sql {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../sql/postgres/", $name, ".sql"))
    };
}

mod bound;
mod catalog;
mod connection;
mod database;
mod design;
mod dialect;
mod extract;
mod load;
mod numeric;
mod session;
mod settings;
mod staging;
mod switches;
mod types;

use std::sync::Arc;

use connection::{Server, Tls};
use longshore_database::driver::{Address, Database, Driver};
use longshore_model::Result;
use longshore_model::context::Context;
use settings::{Settings, Values};

pub struct Postgres;

impl Driver for Postgres {
    fn prefixes(&self) -> &'static [&'static str] {
        &["postgres://", "postgresql://"]
    }

    fn open(&self, address: Address<'_>, context: &Arc<Context>) -> Result<Arc<dyn Database>> {
        // Without a home there are no files in it, and the working folder must not stand in for one.
        let home = dirs::home_dir().unwrap_or_else(|| "/nonexistent".into());
        let values = settings::gather(&address, &home, |name| std::env::var(name).ok())?;
        for file in Values::FILES.into_iter().filter_map(|keyword| values.get(keyword)) {
            context.files.add_definition(file.as_ref(), "a file of the database's login")?;
        }
        let settings = Settings::new(&values, &home, &context.warnings)?;
        let settings = Arc::new(settings);
        let tls = Tls::new(&values, &home)?;
        let timeouts = &address.timeouts;
        let server = timeouts.first_connection(context, || Server::find(&settings, tls.as_ref(), timeouts, context))?;
        Ok(Arc::new(database::PostgresDatabase::new(server)))
    }
}
