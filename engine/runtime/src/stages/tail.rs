//! `tail`.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_model::Result;
use longshore_model::connector::Discards;
use longshore_model::context::Context;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Design, Inputs, Operator, Outputs, Planning, Processor, Projection, StageRun, Worker, only};
use crate::flow::Flow;
use crate::sorting::{SpillFile, slice_bytes};

/// Passes on the last rows.
#[derive(Deserialize, JsonSchema)]
pub struct Tail {
    /// How many. The default is 10.
    count: Option<usize>,
}

impl Processor for Tail {
    const NAME: &'static str = "tail";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        planning.depends_on_order(&planning.inputs[0], "which rows are last");
        Design::new(vec![planning.inputs[0].passed_on()], self).counting(false).with_ordered_inputs(&planning)
    }
}

impl Operator for Tail {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(of_ports.to_vec())
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let count = self.count.unwrap_or(10);
        let context = &run.task_group.context;
        run.each_partition(only(inputs)?, |_| Latest {
            count,
            context: context.clone(),
            parts: VecDeque::new(),
            rows: 0,
            bytes: 0,
        })
    }
}

struct Latest {
    count: usize,
    context: Arc<Context>,
    /// Each with its count of rows, the oldest first.
    parts: VecDeque<(usize, HeldRows)>,
    rows: usize,
    /// Of the parts that are in memory.
    bytes: usize,
}

enum HeldRows {
    InMemory(RecordBatch),
    OnDisk(Box<SpillFile>),
}

impl Worker for Latest {
    fn take(&mut self, rows: RecordBatch, outputs: &mut Outputs) -> Result<()> {
        let count = rows.num_rows();
        let bytes = slice_bytes(&rows);
        self.rows += count;
        match self.parts.back_mut() {
            // A file takes a share of the rows wanted, so that few files are open and few rows kept in vain.
            Some((own, HeldRows::OnDisk(file))) if *own <= self.count / 8 => {
                file.write(&rows).map(|()| *own += count)?
            }
            _ if self.bytes > self.context.limits.buffer_bytes() => {
                self.parts.push_back((count, HeldRows::OnDisk(SpillFile::new(&rows, &self.context)?.into())));
            }
            _ => {
                self.bytes += bytes;
                self.parts.push_back((count, HeldRows::InMemory(rows)));
            }
        }
        while let Some((count, part)) = self.parts.pop_front_if(|(count, _)| self.rows - *count >= self.count) {
            self.rows -= count;
            self.bytes -= if let HeldRows::InMemory(rows) = &part { slice_bytes(rows) } else { 0 };
            outputs.filtered(count as u64);
        }
        Ok(())
    }

    fn finish(&mut self, outputs: &mut Outputs) -> Result<()> {
        let mut excess = self.rows.saturating_sub(self.count);
        outputs.filtered(excess as u64);
        let mut send = |rows: RecordBatch| {
            let skipped = excess.min(rows.num_rows());
            excess -= skipped;
            outputs.rows(0, rows.slice(skipped, rows.num_rows() - skipped))
        };
        self.parts.drain(..).try_for_each(|(_, part)| match part {
            HeldRows::InMemory(rows) => send(rows),
            HeldRows::OnDisk(mut file) => file.read()?.try_for_each(|rows| send(rows?)),
        })
    }
}
