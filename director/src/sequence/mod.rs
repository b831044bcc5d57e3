//! Sequences: steps that run jobs and commands, wait, loop and notify, each when its triggers fire.

mod activities;
mod attempts;
mod block;
mod outcome;
mod plan;
mod running;
mod triggers;
mod values;

pub use activities::{ROUTINE, StepType, step_types};
pub use outcome::{Outcome, StepRecord, StepStatus};
pub use plan::{Common, Plan};
pub use running::{SequenceOutcome, Setting};
pub use values::{evaluate, sample_arguments};

/// Of sequences inside each other.
const MOST_DEPTH: usize = 16;
