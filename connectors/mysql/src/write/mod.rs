//! Rows on their way to the server: as the file of a LOAD DATA, or as the parameters of statements.

mod arrays;
mod file;
mod load_data;
mod parameters;
mod statements;

pub use arrays::execute_rows;
pub use load_data::{inserter, loader};
pub use parameters::Parameters;
pub use statements::Statements;
