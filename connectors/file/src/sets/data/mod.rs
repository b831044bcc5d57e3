//! Data sets: a manifest, and an Arrow IPC file for each partition.

mod part;
mod read;
mod write;

pub use part::Part;
pub use read::source;
pub use write::Writer;
