//! Types, schemas, conversions, and the traits that connectors implement.

pub mod address;
pub mod byte_arrays;
pub mod connector;
pub mod context;
pub mod convert;
pub mod destination;
pub mod distributed;
mod error;
pub mod expression;
pub mod footprint;
#[cfg(test)]
mod fuzz;
pub mod guard;
pub mod hash_log;
pub mod key;
pub mod limit;
pub mod loopback;
pub mod messages;
pub mod metrics;
pub mod names;
mod nulls;
pub mod parameters;
pub mod pushdown;
pub mod raw;
pub mod reference;
pub mod rejects;
pub mod replay;
pub mod row_hash;
mod schema;
pub mod secret;
pub mod state;
pub mod tables;
pub mod text;
pub mod timeout;
mod typed;
mod types;
pub mod watermark;

pub use error::{DatabaseError, Error, ErrorKind, Result};
pub use nulls::NullColumns;
pub use schema::{Blocks, Coding, Column, MAX_COLUMNS, Meaning, NativeType, Schema, SchemaRef};
pub use typed::Typed;
pub use types::{ColumnType, DataType, MAX_DECIMAL_DIGITS};
