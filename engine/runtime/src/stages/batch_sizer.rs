//! Keeping the batches of a stage that widens its rows near the usual size.
//!
//! An expression can make megabytes of a few bytes, and nothing tells that beforehand. So the stage starts with a few rows,
//! and is then given as many at once as would have made two batches the last time.

use std::ops::Range;

use longshore_model::Result;
use longshore_model::context::Limits;

use super::Outputs;

/// It starts with so many rows, and takes at most so many times those of the last slice.
const GROWTH: usize = 16;

#[derive(Clone, Copy)]
pub struct BatchSizer {
    rows: usize,
    bytes: usize,
}

impl BatchSizer {
    pub fn new(limits: Limits) -> Self {
        Self { rows: GROWTH, bytes: 2 * limits.batch_bytes }
    }

    /// Gives `work` the ranges of a batch of so many `rows`, one after another. It must send a range's output at once.
    pub fn each_slice(
        &mut self,
        rows: usize,
        outputs: &mut Outputs,
        mut work: impl FnMut(Range<usize>, &mut Outputs) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        while start < rows {
            // Slices of one size leave no tiny one at the end.
            let left = rows - start;
            let count = left.div_ceil(left.div_ceil(self.rows));
            outputs.start_measuring();
            work(start..start + count, outputs)?;
            let fitting = self.bytes.saturating_mul(count) / outputs.measured_bytes().max(1);
            self.rows = fitting.clamp(1, self.rows.max(GROWTH * count));
            start += count;
        }
        Ok(())
    }
}
