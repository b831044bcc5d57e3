//! Running a connector's target: partitions encode, and one thread writes their pieces in the link's order.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::StreamExt;
use longshore_model::connector::{Discards, Encoded, Target, TargetOutput};
use longshore_model::context::Context;
use longshore_model::raw::{self, RawFormat};
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result, SchemaRef};

use super::outputs::slices;
use super::{Design, Distribution, Operator, Outputs, Placement, Port, StageRun};
use crate::flow::{Flow, Gate};
use crate::task_group::wait;

pub fn design(mut target: impl Target, input: &Port) -> Result<Design> {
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
        distribution: Distribution::Coordinator("one writer stages all rows, and publishes them in one commit"),
        written: target.columns().unwrap_or_else(|| input.schema.columns().iter().cloned().enumerate().collect()),
        ..Design::new(vec![input.rejected()?], TargetOperator { target, schema: input.schema.clone() })
    })
}

struct TargetOperator<T> {
    target: T,
    schema: SchemaRef,
}

impl<T: Target> Operator for TargetOperator<T> {
    fn accept_raw_rows(&mut self, format: Arc<dyn RawFormat>) -> bool {
        let accepted = raw::schema().ok().filter(|_| self.target.accept_raw_rows(format));
        accepted.map(|schema| self.schema = schema).is_some()
    }

    fn start(self: Box<Self>, mut inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let (Self { target, schema }, task_group, partitions) = (*self, &run.task_group, run.partitions);
        let input = inputs.pop().ok_or_else(|| Error::internal("a target has no input"))?;
        let input = match run.turn.clone() {
            Some(turn) => Flow::deal(input.held_until(turn, &schema, task_group), partitions, task_group),
            None => input.in_partitions(partitions, task_group),
        };
        let most_rows = (2 * task_group.context.limits.batch_bytes).checked_div(target.least_row_bytes());
        let most_rows = most_rows.filter(|most| *most < task_group.context.limits.batch_rows / 4);
        let input = match most_rows {
            Some(most_rows) => input
                .map(|| {
                    move |rows| {
                        Ok(Box::new(slices(rows, most_rows.max(1)).map(Ok)) as Box<dyn Iterator<Item = _> + Send>)
                    }
                })
                .flatten(),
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
        let mut pieces = if most_rows.is_some() {
            encoded.collect()
        } else {
            encoded.collect_ahead(task_group.context.limits, encoded_bytes)
        };

        let (mut outputs, flows) = Outputs::of(&run, 1, false);
        let outputs = outputs.pop().ok_or_else(|| Error::internal("a target has no writer"))?;
        let mut output = Output { outputs, turn: run.turn_to_publish.clone(), context: task_group.context.clone() };
        task_group.spawn_writer(run.turn.clone(), move || {
            let mut taken = 0;
            let mut input = std::iter::from_fn(|| wait(pieces.next()))
                .inspect(|piece| taken += piece.as_ref().map_or(0, |piece| piece.rows.num_rows() as u64));
            target.write(&mut input, &mut output)?;
            let is_left_over = input.next().transpose()?.is_some();
            let accounted = output.outputs.tally().counts().rows_in;
            if is_left_over || accounted != taken {
                return Err(Error::internal(format!("the target accounted for {accounted} of {taken} rows")));
            }
            output.outputs.close()
        });
        Ok(flows)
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

    fn wait_for_turn(&mut self) -> Result<()> {
        self.turn.as_ref().map_or(Ok(()), |turn| wait(turn.opened(&self.context)))
    }
}
