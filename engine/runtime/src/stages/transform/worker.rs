//! One partition of a transform.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use longshore_expr::{Input, Supplied, Values};
use longshore_model::Result;
use longshore_model::connector::Discards;
use longshore_model::rejects::Faults;

use super::Program;
use super::frame::Frame;
use super::passes::Passes;
use super::position::BatchPosition;
use crate::stages::{BatchSizer, Outputs, Worker};

pub struct Transforming {
    program: Arc<Program>,
    partition: usize,
    partitions: usize,
    rows_before: u64,
    /// The batch that waits for the next.
    waiting: Option<RecordBatch>,
    /// `None` where all can be computed a column at a time.
    passes: Option<Passes>,
    /// For each output, the rows that it has been given.
    counts: Vec<i64>,
    batch_sizer: BatchSizer,
}

impl Transforming {
    pub fn new(program: &Arc<Program>, partition: usize, partitions: usize, batch_sizer: BatchSizer) -> Self {
        let passes = (program.variables.carry_over || program.condition.is_some()).then(|| Passes::new(program));
        Self {
            program: program.clone(),
            partition,
            partitions,
            rows_before: 0,
            waiting: None,
            passes,
            counts: vec![0; program.outputs.len()],
            batch_sizer,
        }
    }

    fn transform(&mut self, rows: RecordBatch, next: Option<&RecordBatch>, outputs: &mut Outputs) -> Result<()> {
        let mut batch_sizer = self.batch_sizer;
        batch_sizer.each_slice(rows.num_rows(), outputs, |slice, outputs| {
            let following = (slice.end < rows.num_rows()).then(|| rows.slice(slice.end, 1));
            self.transform_slice(rows.slice(slice.start, slice.len()), following.as_ref().or(next), outputs)
        })?;
        self.batch_sizer = batch_sizer;
        Ok(())
    }

    fn transform_slice(&mut self, rows: RecordBatch, next: Option<&RecordBatch>, outputs: &mut Outputs) -> Result<()> {
        let Self { program, partition, partitions, rows_before, passes, counts, .. } = self;
        let around = BatchPosition { partition: *partition, partitions: *partitions, rows_before: *rows_before, next };
        let supplied = program.positions.arrays(&rows, &around)?;
        *rows_before += rows.num_rows() as u64;
        let mut send = |frame| send(program, frame, counts, outputs);
        match passes {
            Some(passes) => passes.run(program.positions.group_ends(&rows, &around)?, rows, &supplied, &mut send),
            None => send(with_variables(program, rows, supplied)?),
        }
    }
}

impl Worker for Transforming {
    fn take(&mut self, rows: RecordBatch, outputs: &mut Outputs) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        if !self.program.positions.looks_ahead() {
            return self.transform(rows, None, outputs);
        }
        self.waiting.replace(rows.clone()).map_or(Ok(()), |earlier| self.transform(earlier, Some(&rows), outputs))
    }

    fn finish(&mut self, outputs: &mut Outputs) -> Result<()> {
        self.waiting.take().map_or(Ok(()), |last| self.transform(last, None, outputs))?;
        self.passes.as_ref().map_or(Ok(()), Passes::check_none_saved)
    }
}

fn with_variables(program: &Program, rows: RecordBatch, supplied: Vec<(Supplied, ArrayRef)>) -> Result<Frame> {
    let all = BooleanBuffer::new_set(rows.num_rows());
    let mut faults = Faults::default();
    let arrays = supplied.into_iter().map(|(own, array)| (Input::Supplied(own), array)).collect();
    let mut frame = Frame { rows, faults: Faults::default(), origins: None, arrays };
    let (fixed, computed): (Vec<_>, Vec<_>) =
        program.variables.all.iter().partition(|variable| variable.value.is_none());
    for variable in fixed.into_iter().chain(computed) {
        let array = match &variable.value {
            Some(value) => value.evaluate_where(&faults.without_faulty(all.clone()), &mut frame, &mut faults)?,
            None => {
                let mut values = Values::new(variable.data_type);
                (0..all.len()).for_each(|_| values.push(&variable.initial));
                values.finish()?
            }
        };
        frame.arrays.insert(Input::Variable(variable.slot), array);
    }
    Ok(Frame { faults, ..frame })
}

/// The rows of a frame whose input row has no fault.
fn sound(frame: &Frame) -> BooleanBuffer {
    match (frame.faults.is_empty(), frame.len()) {
        (true, rows) => BooleanBuffer::new_set(rows),
        (false, rows) => BooleanBuffer::collect_bool(rows, |row| !frame.faults.contains(frame.origin(row))),
    }
}

/// For each output, its rows and which of them it gets. Faults go to the frame.
fn compute(program: &Program, frame: &mut Frame, counts: &mut [i64]) -> Result<Vec<(RecordBatch, BooleanBuffer)>> {
    let open = sound(frame);
    let mut faults = Faults::default();
    let mut masks = Vec::new();
    let mut unmet = open.clone();
    for output in &program.outputs {
        let mask = output.condition.as_ref().map(|condition| condition.test(&open, frame, &mut faults)).transpose()?;
        unmet = mask.iter().fold(unmet, |unmet, mask| &unmet & &!mask);
        masks.push(mask);
    }
    let mut results = Vec::new();
    for ((output, mask), count) in program.outputs.iter().zip(masks).zip(counts) {
        let mask = faults
            .without_faulty(mask.unwrap_or_else(|| if output.is_otherwise { unmet.clone() } else { open.clone() }));
        if output.counts_rows() {
            let mut number = |is_set: bool| {
                *count += i64::from(is_set);
                *count
            };
            frame.arrays.insert(
                Input::Supplied(Supplied::OutRowNum),
                Arc::new(Int64Array::from_iter_values(mask.iter().map(&mut number))),
            );
        }
        results.push((output.compute(frame, &mask, &mut faults)?, mask));
    }

    faults.iter().for_each(|(row, fault)| frame.faults.add(frame.origin(row), fault.clone()));
    Ok(results)
}

fn send(program: &Program, mut frame: Frame, counts: &mut [i64], outputs: &mut Outputs) -> Result<()> {
    let before = counts.to_vec();
    let results = loop {
        let known = frame.faults.len();
        let results = compute(program, &mut frame, counts)?;
        // A row that turns out to be a reject must not use up a number.
        if frame.faults.len() == known || *counts == before {
            break results;
        }
        counts.copy_from_slice(&before);
    };
    let sound = sound(&frame);
    let mut has_output = vec![false; frame.rows.num_rows()];
    for (port, (rows, mask)) in results.into_iter().enumerate() {
        let mask = &mask & &sound;
        mask.set_indices().for_each(|row| has_output[frame.origin(row)] = true);
        outputs.chosen(port, &rows, mask)?;
    }
    outputs.filtered((has_output.iter().filter(|has| !**has).count() - frame.faults.len()) as u64);
    outputs.reject(&frame.rows, &frame.faults)
}
