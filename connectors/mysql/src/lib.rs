//! The native driver for MySQL and MariaDB. What it knows of their SQL and catalog is in the crate of the dialects.
//!
//! `mysql_common` has the messages and the password schemes. The socket is ours, so that a watchdog sees each byte, rows are
//! decoded where they arrive, and statements can be sent without waiting for each answer.

/// A query from `sql/`.
macro_rules! sql {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../sql/", $name, ".sql"))
    };
}

mod catalog;
mod connection;
mod protocol;
mod read;
mod settings;
mod transport;
mod write;

use std::sync::Arc;

use longshore_database::driver::{Address, Database, Driver};
use longshore_model::Result;
use longshore_model::context::Context;

pub struct Mysql;

impl Driver for Mysql {
    fn prefixes(&self) -> &'static [&'static str] {
        &["mysql://", "mariadb://"]
    }

    fn open(&self, address: Address<'_>, context: &Arc<Context>) -> Result<Arc<dyn Database>> {
        Ok(Arc::new(transport::open(settings::Settings::parse(&address)?, &address.timeouts, context)?))
    }
}
