//! The Oracle drivers, type map and dialect.

/// A query from `sql/oracle/`.
macro_rules! sql {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../sql/oracle/", $name, ".sql"))
    };
}

mod catalog;
mod charset;
mod connection;
mod database;
mod dialect;
mod link;
mod read;
mod session;
mod switches;
#[cfg(test)]
mod tests;
mod types;
mod url;
mod values;
mod watched;

use std::sync::Arc;

use database::OracleDatabase;
use longshore_database::driver::{Address, Database, Driver};
use longshore_model::Result;
use longshore_model::context::Context;
use url::Login;

pub struct Oracle;

impl Driver for Oracle {
    fn prefixes(&self) -> &'static [&'static str] {
        &[url::PREFIX]
    }

    fn open(&self, address: Address<'_>, context: &Arc<Context>) -> Result<Arc<dyn Database>> {
        let login = Arc::new(Login::parse(&address)?);
        let timeouts = address.timeouts.clone();
        let name = login.name();
        let config_dir = login.config_dir.clone();
        let job = context.clone();
        OracleDatabase::open(name, config_dir, &address.timeouts, context, move || {
            watched::connect(&login, &timeouts, &job)
        })
    }
}
