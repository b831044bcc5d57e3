//! Limits on what the stage holds, which are far below most budgets. Spilling costs little beside the database's work.

use std::sync::Arc;

use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::FairSpillPool;
use datafusion_execution::runtime_env::RuntimeEnvBuilder;
use longshore_model::{Error, Result};

use crate::task_group::TaskGroup;

/// For all of its sorts together.
pub const SORT_BYTES: usize = 48 << 20;
/// For the rows of both sides, while they wait to be judged.
pub const SPOOL_BYTES: usize = 8 << 20;

/// A task group with a pool of so many `bytes`, if that is a small part of the budget. Otherwise it shares the job's pool.
pub fn limited_to(bytes: usize, task_group: &TaskGroup) -> Result<TaskGroup> {
    let mut task_group = task_group.clone();
    if bytes <= task_group.context.limits.memory / 16 {
        let runtime = RuntimeEnvBuilder::from_runtime_env(&task_group.task_context.runtime_env());
        let runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(bytes))).build_arc();
        task_group.task_context = Arc::new(TaskContext::default().with_runtime(runtime.map_err(Error::internal)?));
    }
    Ok(task_group)
}
