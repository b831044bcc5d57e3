//! The job file: YAML with positions, parameters, the graph and diagnostics.

mod connections;
mod covering;
mod derived;
mod deserialize;
mod document;
mod excerpt;
mod foreign_references;
#[cfg(test)]
mod fuzz;
mod graph;
mod header;
mod job;
mod orchestrate;
mod outline;
mod parameters;
mod placement;
mod scalar;
mod secrets;
mod sequence;
mod shared;
mod stage;
mod state;
mod untranslated;
mod write;
mod yaml;

pub use connections::{CONNECTIONS_FILE, read_connections};
pub use derived::Derivation;
pub use deserialize::SHORT_FOR;
pub use document::Document;
pub use excerpt::{Excerpt, Mentions};
pub use graph::topological_order;
pub use header::{Header, zone};
pub use job::{Job, MAX_STAGES};
pub use orchestrate::{Format, orchestrate_type};
pub use outline::{Cursor, Outline};
pub use parameters::{Arguments, Declaration, read_arguments};
pub use placement::{CollectMethod, Collector, PartitionMethod, Partitioner};
pub use sequence::{Sequence, StepSpec};
pub use shared::Definitions;
pub use stage::{Common, Link, Options, REJECTS, StageSpec};
pub use state::{StateOptions, StatePlace};
pub use untranslated::UNTRANSLATED;
pub use write::{quoted, to_yaml};
pub use yaml::MAX_BYTES as MAX_YAML_BYTES;
