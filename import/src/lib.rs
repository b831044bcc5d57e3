//! DataStage's exports as job files.
//!
//! A reader for each format fills the one `model`. A translator for each stage type or activity then writes into a
//! `draft`. Each takes the properties that it understands, and any other that is set marks the job as untranslated.

mod checking;
mod connections;
mod containers;
mod draft;
mod folder;
mod limits;
mod model;
mod naming;
mod project;
mod properties;
mod read;
mod report;
mod secrets;
mod sequence;
mod stages;
mod wiring;
mod yaml;

pub use checking::Verifier;
pub use draft::PathMap;
pub use project::{Conversion, convert};
pub use report::{Blocker, Finding, JobReport, Report};
