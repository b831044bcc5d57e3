//! The ODBC driver, type map and dialects.

/// A query from `sql/`.
macro_rules! sql {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../sql/", $name, ".sql"))
    };
}

mod bind;
mod braces;
mod calls;
mod catalog;
mod checks;
mod closing;
mod code_page;
mod connection;
mod database;
mod dialect;
mod failure;
mod fetch;
mod flavor;
mod login;
mod mariadb;
mod probe;
mod raw;
mod session;
mod switches;
mod types;

use std::sync::Arc;

use longshore_database::driver::{Address, Database, Driver};
use longshore_model::Result;
use longshore_model::context::Context;

pub struct Odbc;

impl Driver for Odbc {
    fn prefixes(&self) -> &'static [&'static str] {
        &[login::PREFIX]
    }

    fn open(&self, address: Address<'_>, context: &Arc<Context>) -> Result<Arc<dyn Database>> {
        Ok(Arc::new(database::OdbcDatabase::open(login::Login::parse(&address)?, &address.timeouts, context)?))
    }
}
