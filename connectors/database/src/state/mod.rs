//! What watermarks and counters need of a database: a table to be kept in, and answers about sources and targets.

mod destination;
mod lock;
mod questions;
mod source;
mod table;

pub use destination::{of_stored_table, of_writer};
pub use lock::RecordLock;
pub use source::narrow;
pub use table::{DEFAULT_NAME, Row, StateTable};
