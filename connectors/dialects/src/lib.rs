//! What is known of each database's SQL, catalog and sessions, apart from how a statement reaches it.
//!
//! A driver implements [`Client`] for its connections and [`Transport`] for what they have in common. [`SqlDatabase`] makes a whole
//! connector of those.

/// A query from `sql/`.
macro_rules! sql {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../sql/", $name, ".sql"))
    };
}

mod catalog;
mod checks;
mod code_page;
mod connection;
mod database;
mod dialect;
mod failure;
mod flavor;
mod mariadb;
pub mod probe;
mod session;
mod switches;
mod transport;

pub use catalog::add_foreign_key;
pub use connection::Connection;
pub use database::SqlDatabase;
pub use failure::Failure;
pub use flavor::{Flavor, Kind};
pub use session::SqlSession;
pub use transport::{Client, Loaded, Transport};
