//! The ODBC driver and its type map. The dialects have a crate of their own.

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
mod closing;
mod code_page;
mod connection;
mod failure;
mod fetch;
mod login;
mod mysql_states;
mod probe;
mod raw;
mod transport;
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
        Ok(Arc::new(transport::open(login::Login::parse(&address)?, &address.timeouts, context)?))
    }
}
