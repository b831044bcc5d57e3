//! The one tokenizer of delimited text. It does no I/O.
//!
//! [`Records`] splits text into records and fields. [`RecordEnds`] is its shortcut for a reader that only has to know
//! where it may cut a stream.

mod cell;
mod dialect;
mod ends;
mod lines;
mod marks;
mod records;
#[cfg(test)]
mod tests;

pub use cell::{Cell, Kind};
pub use dialect::{BACKSLASH_NULL, Dialect, write_quoted};
pub use ends::RecordEnds;
pub use lines::{count_lines, line_break_length, without_returns};
pub use records::{Flaw, Record, Records};
