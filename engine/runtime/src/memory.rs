//! What a stage has reserved of the job's memory budget.

use std::sync::Arc;

use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use longshore_model::metrics::Meter;

use crate::task_group::TaskGroup;

/// It is given back when it is dropped.
pub struct Reservation {
    bytes: usize,
    /// It has the bytes of all siblings.
    share: Arc<MemoryReservation>,
    meter: Arc<Meter>,
}

impl Reservation {
    /// For a user that can go on without more, by spilling. Those get equal shares of what the others leave.
    pub fn fair(task_group: &TaskGroup) -> Self {
        Self::new(true, task_group)
    }

    /// For a user that may take all that is free.
    pub fn greedy(task_group: &TaskGroup) -> Self {
        Self::new(false, task_group)
    }

    fn new(can_spill: bool, task_group: &TaskGroup) -> Self {
        let pool = task_group.task_context.memory_pool();
        let share = Arc::new(MemoryConsumer::new("stage").with_can_spill(can_spill).register(pool));
        Self { bytes: 0, share, meter: task_group.meter.clone().unwrap_or_default() }
    }

    /// An empty one that draws on the same share, so that a stage gets no more for having more partitions.
    pub fn sibling(&self) -> Self {
        Self { bytes: 0, share: self.share.clone(), meter: self.meter.clone() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// False if there is no room for so many more bytes.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let has_grown = self.share.try_grow(bytes).is_ok();
        if has_grown {
            self.bytes += bytes;
            self.meter.reserve(bytes);
        }
        has_grown
    }

    /// The same for so many bytes in all.
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        self.shrink(self.bytes.saturating_sub(bytes));
        self.try_grow(bytes - self.bytes)
    }

    pub fn shrink(&mut self, bytes: usize) {
        self.share.shrink(bytes);
        self.meter.release(bytes);
        self.bytes -= bytes;
    }

    /// Hands its bytes over to a sibling, and goes on with none.
    pub fn take(&mut self) -> Self {
        let empty = self.sibling();
        std::mem::replace(self, empty)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}
