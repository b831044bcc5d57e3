//! The planner, the partition-parallel engine and the commit.

mod allocator;
pub mod cluster;
mod commit;
mod exchange;
mod flow;
mod keys;
mod lineage;
mod memory;
mod phases;
mod plan;
mod planner;
mod registry;
mod rows;
mod run;
mod sorting;
mod stages;
mod starting;
mod tally;
mod task_group;
#[cfg(test)]
mod tests;
mod unread_rejects;

pub use allocator::{decline_huge_pages, release_freed_memory, restore_huge_pages};
pub use commit::Failure;
pub use lineage::{ColumnOrigin, PortColumns, TracedColumn};
pub use phases::Phases;
pub use plan::{Plan, PlannedLink, PlannedStage};
pub use planner::{check_options, links, plan, plan_preview};
pub use registry::{Inputs, Registry, StageType};
pub use rows::Rows;
pub use tally::{Counts, Tally};
