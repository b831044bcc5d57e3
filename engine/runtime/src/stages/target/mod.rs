//! Running a connector's target: partitions encode, and one thread writes their pieces in the link's order.

mod messages;
mod share;
mod whole_input;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use futures::StreamExt;
use longshore_model::connector::{Discards, Encoded, Target, TargetOutput};
use longshore_model::context::Context;
use longshore_model::raw::{self, RawFormat};
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result, SchemaRef};

use self::messages::Writers;
pub use self::messages::message_schema;
pub use self::whole_input::WholeInput;
use super::{Design, Distribution, Operator, Outputs, Placement, Port, StageRun};
use crate::flow::{Flow, Gate, Item, Stream};
use crate::task_group::wait;

pub fn design(mut target: impl Target, input: &Port, whole_input: WholeInput) -> Result<Design> {
    if !input.is_ordered {
        target.expect_unordered_rows();
    }
    Ok(Design {
        placement: if target.keeps_arrangement(&input.sorted_by) {
            Placement::Seen
        } else {
            Placement::Own(Vec::new())
        },
        facts: target.explain(),
        has_effect: true,
        distribution: Distribution::EveryWorker,
        written: target.columns().unwrap_or_else(|| input.schema.columns().iter().cloned().enumerate().collect()),
        ..Design::new(vec![input.rejected()?], TargetOperator { target, schema: input.schema.clone(), whole_input })
    })
}

struct TargetOperator<T> {
    target: T,
    schema: SchemaRef,
    whole_input: WholeInput,
}

impl<T: Target> Operator for TargetOperator<T> {
    fn accept_raw_rows(&mut self, format: Arc<dyn RawFormat>) -> bool {
        let accepted = raw::schema().ok().filter(|_| self.target.accept_raw_rows(format));
        accepted.map(|schema| self.schema = schema).is_some()
    }

    fn distribution(&self, workers: usize) -> Option<Distribution> {
        Some(self.target.distribution(workers))
    }

    /// It takes its share of the input and the coordinator's instructions. It gives its rejects, its replies, and the
    /// rows that it leaves unwritten.
    fn start_counterpart(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let Ok::<[Flow; 2], _>([input, instructions]) = inputs.try_into() else {
            return Err(Error::internal("a worker that writes has not two inputs"));
        };
        let in_turns = input.in_turns;
        let pieces = self.encode(input, &run);
        share::start(self.target, (pieces, in_turns), instructions, &self.schema, run)
    }

    /// Where workers write for it, their replies are its second input, and its instructions follow its rejects.
    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let task_group = &run.task_group;
        let mut inputs = inputs.into_iter();
        let mut input = inputs.next().ok_or_else(|| Error::internal("a target has no input"))?;
        if let Some(turn) = run.turn.clone() {
            input = Flow::deal(input.held_until(turn, &self.schema, task_group), run.partitions, task_group);
        }
        let mut pieces = self.encode(input, &run);
        let (mut outputs, mut flows) = Outputs::of(&run, 1, false);
        let outputs = outputs.pop().ok_or_else(|| Error::internal("a target has no writer"))?;
        let mut output = Output { outputs, turn: run.turn_to_publish.clone(), context: task_group.context.clone() };
        let (mut writers, instructions) = inputs.next().map(|replies| Writers::new(replies, &run)).unzip();
        flows.extend(instructions);
        task_group.spawn_writer(run.turn.clone(), move || {
            let mut taken = 0;
            let mut input = std::iter::from_fn(|| wait(pieces.next()))
                .filter_map(|item| item.map(Item::rows).transpose())
                .chain(std::iter::once_with(|| self.whole_input.check().err().map(Err)).flatten())
                .inspect(|piece| taken += piece.as_ref().map_or(0, |piece| piece.rows.num_rows() as u64));
            match &mut writers {
                Some(writers) => self.target.write_with_workers(writers, &mut input, &mut output)?,
                None => self.target.write(&mut input, &mut output)?,
            }
            let kept_by_workers = writers.map_or(Ok(0), Writers::finish)?;
            let is_left_over = input.next().transpose()?.is_some();
            taken += kept_by_workers;
            let accounted = output.outputs.tally().counts().rows_in;
            if is_left_over || accounted != taken {
                return Err(Error::internal(format!("the target accounted for {accounted} of {taken} rows")));
            }
            output.outputs.close()
        });
        Ok(flows)
    }
}

impl<T: Target> TargetOperator<T> {
    /// Has the partitions encode `input`, and gives their pieces in the link's order.
    fn encode(&self, input: Flow, run: &StageRun) -> Stream<Item<Encoded<T::Piece>>> {
        let Self { target, .. } = self;
        let task_group = &run.task_group;
        let input = input.in_partitions(run.partitions, task_group);
        let most_rows = (2 * task_group.context.limits.batch_bytes).checked_div(target.least_row_bytes());
        let most_rows = most_rows.filter(|most| *most < task_group.context.limits.batch_rows / 4);
        let input = match most_rows {
            Some(most_rows) => input.sliced(most_rows.max(1)),
            None => input,
        };
        let mut numbers = 0..;
        let encoder = || {
            let mut encode = target.encoder(numbers.next().unwrap_or(0));
            move |rows: RecordBatch| {
                let mut faults = Faults::default();
                let piece = encode(&rows, &mut faults)?;
                Ok(Encoded { rows, faults, piece })
            }
        };
        let encoded = input.map(encoder).in_parallel(task_group);
        // The size of a padded piece does not show in its rows, so none is taken ahead.
        let ahead = if most_rows.is_some() { 0 } else { task_group.context.limits.read_ahead_bytes };
        encoded.turns_ahead(ahead, encoded_bytes)
    }
}

/// A piece is taken to be as large as its rows.
fn encoded_bytes<Piece>(encoded: &Encoded<Piece>) -> usize {
    2 * crate::sorting::slice_bytes(&encoded.rows)
}

struct Output {
    outputs: Outputs,
    /// The stage's turn to publish.
    turn: Option<Gate>,
    context: Arc<Context>,
}

impl Discards for Output {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        self.outputs.rejected(rows)
    }

    fn filtered(&mut self, count: u64) {
        self.outputs.filtered(count);
    }

    fn count(&mut self, name: &'static str, count: u64) {
        self.outputs.count(name, count);
    }
}

impl TargetOutput for Output {
    fn written(&mut self, count: u64) {
        self.outputs.tally().add_output(count);
    }

    fn gives_up(&mut self) {
        self.outputs.tally().has_given_up.store(true, Relaxed);
    }

    fn wait_for_turn(&mut self) -> Result<()> {
        self.turn.as_ref().map_or(Ok(()), |turn| wait(turn.opened(&self.context)))
    }
}
