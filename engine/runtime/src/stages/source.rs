//! Running a connector's source: one thread draws its splits, and each partition reads those that it is dealt.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, AsArray, BinaryArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use longshore_model::connector::{Discards, Progress, Source, SourceOutput, Split, Splits, Stage};
use longshore_model::context::Context;
use longshore_model::distributed::{Distribution, Payload, SnapshotLease};
use longshore_model::pushdown::RowTest;
use longshore_model::raw::RawTaker;
use longshore_model::{Column, DataType, Error, Result, Schema, SchemaRef};
use parking_lot::Mutex;

use super::increment::Increment;
use super::{Design, Operator, Outputs, PersistentState, Port, Projection, StageRun};
use crate::flow::{Flow, Outlet, Stream, channel, channel_of};
use crate::task_group::wait;

/// A split that holds this many batches' bytes is unusually large.
const LARGE_SPLIT: usize = 3;

/// `None` is a turn with no rows.
type Turn = Option<Box<dyn Split>>;

pub fn design(source: Box<dyn Source>, stage: &Stage) -> Result<Design> {
    let is_ordered = source.is_ordered();
    let main = Port { sorted_by: source.sorted_by(), ..Port::main(source.schema(), is_ordered) };
    let mut ports = vec![main, Port::rejects(source.reject_schema(), is_ordered)];
    for (name, schema) in source.other_ports() {
        ports.push(Port::main(schema, is_ordered).named(&name)?);
    }
    let increment = source.watermark().map(|watermark| Increment::new(watermark, &source.schema(), stage));
    let increment = increment.transpose()?.map(Arc::new);
    Ok(Design {
        facts: increment.iter().map(|increment| increment.explain()).chain(source.explain()).collect(),
        max_partitions: source.max_partitions(),
        distribution: if increment.is_some() {
            Distribution::Coordinator("it moves a watermark")
        } else {
            Distribution::EveryWorker
        },
        chooses_partitions: source.chooses_partitions(),
        stored_bytes: source.stored_bytes(),
        reads_regular_files: source.reads_regular_files(),
        lasting: increment.clone().map_or(PersistentState::Nothing, PersistentState::Watermark),
        ..Design::new(ports, SourceOperator { source, increment, is_seen: false })
    })
}

struct SourceOperator {
    source: Box<dyn Source>,
    increment: Option<Arc<Increment>>,
    is_seen: bool,
}

impl Operator for SourceOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        // A watermark goes by the fingerprints of whole rows.
        if self.increment.is_none() {
            self.source.want(&of_ports[0]);
        }
        None
    }

    fn partitions_are_seen(&mut self) {
        self.is_seen = true;
    }

    fn push_down(&mut self, test: RowTest) -> bool {
        self.increment.is_none() && self.source.push_down(test)
    }

    fn offer_raw_rows(&mut self, taker: &mut RawTaker<'_>) -> bool {
        self.increment.is_none() && self.source.offer_raw_rows(taker)
    }

    fn distribution(&self, _workers: usize) -> Option<Distribution> {
        Some(self.source.distribution())
    }

    fn fingerprint(&self) -> Vec<String> {
        self.source.fingerprint()
    }

    fn findings(&self) -> Result<Option<Payload>> {
        self.source.findings()
    }

    fn describes_splits(&self) -> bool {
        self.source.describes_splits()
    }

    /// Gives a row for each split. The coordinator is far ahead of the workers, so they count the progress.
    fn start_counterpart(self: Box<Self>, _inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let drawn = Progress::default();
        let splits = self.source.open(drawn.clone())?;
        run.tally.progress.set_total(drawn.amounts()[1]);
        let schema = split_schema()?;
        let (outlet, described) = channel(&run.task_group.context);
        run.task_group.spawn_thread(move || {
            let mut counted = 0;
            for split in splits {
                let description: ArrayRef = Arc::new(BinaryArray::from_iter_values([split?.describe()?]));
                let [done, _] = drawn.amounts();
                let advance = Int64Array::from_value((done - std::mem::replace(&mut counted, done)).cast_signed(), 1);
                wait(outlet.send(schema.batch(vec![description, Arc::new(advance)])?))?;
            }
            outlet.finish();
            Ok(())
        })?;
        Ok(vec![Flow::of(described)])
    }

    fn lend(self: Box<Self>, partitions: usize, progress: Progress) -> Result<Option<SnapshotLease>> {
        self.source.lend(partitions, progress).map(Some)
    }

    /// Its only input, if it has one, has the splits that the coordinator describes.
    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        if !inputs.is_empty() {
            return read_described(self.source, inputs, &run);
        }
        let in_turns = self.source.is_ordered();
        let is_seen = self.is_seen;
        let context = run.task_group.context.clone();
        let splits = match run.ticket.clone() {
            Some(ticket) => self.source.open_lent(ticket, run.tally.progress.clone())?,
            None => self.source.open(run.tally.progress.clone())?,
        };

        // Without an order to keep, the partitions share one queue, and whichever is free takes the next split.
        let queue = |_| channel_of(1, &context);
        let (queues, takers): (Vec<_>, Vec<_>) = (0..if in_turns { run.partitions } else { 1 }).map(queue).unzip();
        let takers: Vec<_> = takers.into_iter().map(|taker| Arc::new(Mutex::new(taker))).collect();
        let share = run.share();
        run.task_group.spawn_thread_after(run.turn.clone(), move || deal(splits, share, queues, is_seen, &context))?;
        let still_reading = Arc::new(AtomicUsize::new(run.partitions));
        let read = |partition: usize| {
            let turns = takers[partition % takers.len()].clone();
            let increment = self.increment.clone();
            let still_reading = still_reading.clone();
            move |outputs: &mut Outputs| {
                read_all(&turns, increment.as_deref(), outputs)?;
                let is_last = still_reading.fetch_sub(1, Ordering::AcqRel) == 1;
                increment.filter(|_| is_last).map_or(Ok(()), |increment| increment.finish())
            }
        };
        run.spawn((0..run.partitions).map(read), in_turns)
    }
}

/// That of the rows in which the coordinator describes splits to the workers.
pub fn split_schema() -> Result<SchemaRef> {
    Schema::new(vec![Column::new("description", DataType::Binary), Column::new("progress", DataType::BigInt)])
}

fn read_described(source: Box<dyn Source>, inputs: Vec<Flow>, run: &StageRun) -> Result<Vec<Flow>> {
    let make_split = source.open_described()?;
    run.each_batch(inputs, move |described, outputs| {
        make_split(described.column(0).as_binary::<i32>().value(0))?.read(outputs)?;
        outputs.tally().progress.advance(described.column(1).as_primitive::<Int64Type>().value(0).cast_unsigned());
        Ok(())
    })
}

fn deal(
    splits: Splits,
    (machine, machines): (usize, usize),
    queues: Vec<Outlet<Turn>>,
    is_seen: bool,
    context: &Context,
) -> Result<()> {
    let mut next = 0;
    let mut give = |turn| {
        wait(queues[next].send(turn))?;
        next = (next + 1) % queues.len();
        Ok::<_, Error>(next)
    };
    let mut whose_turn = 0;
    for (number, split) in splits.enumerate() {
        let split = split?;
        if number % machines != machine {
            split.pass_over();
            continue;
        }
        // Large splits all go to the first partition, so their memory does not multiply by the count of partitions.
        // Among several machines, the turns that this skips would upset the order.
        let is_large = machines == 1 && split.held_bytes() > LARGE_SPLIT * context.limits.batch_bytes;
        let place = split.partition().filter(|_| is_seen).or(is_large.then_some(0));
        while place.is_some_and(|place| place % queues.len() != whose_turn) {
            whose_turn = give(None)?;
        }
        whose_turn = give(Some(split))?;
    }
    queues.into_iter().for_each(Outlet::finish);
    Ok(())
}

fn read_all(turns: &Mutex<Stream<Turn>>, increment: Option<&Increment>, outputs: &mut Outputs) -> Result<()> {
    let next_turn = || wait(turns.lock().try_next());
    while let Some(turn) = next_turn()? {
        match (turn, increment) {
            (None, _) => {}
            (Some(split), None) => split.read(outputs)?,
            (Some(split), Some(increment)) => split.read(&mut increment.before(outputs))?,
        }
        outputs.end_turn()?;
    }
    Ok(())
}

impl SourceOutput for Outputs {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        self.tally().add_output(rows.num_rows() as u64);
        Outputs::rows(self, 0, rows)
    }

    fn rows_of(&mut self, port: usize, rows: RecordBatch) -> Result<()> {
        // They follow the main port and that of the rejects.
        let port = port + 2;
        self.tally().add_rows(rows.num_rows() as u64, self.is_read(port));
        Outputs::rows(self, port, rows)
    }
}

/// Takes the rows of a source that a processor reads for itself. A row that cannot be read is an error.
pub struct ReferenceOutput<F>(pub F);

impl<F: FnMut(RecordBatch) -> Result<()>> SourceOutput for ReferenceOutput<F> {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 { Ok(()) } else { self.0(rows) }
    }
}

impl<F> Discards for ReferenceOutput<F> {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        let reasons = rows.columns().last().and_then(|reasons| reasons.as_string_opt::<i32>());
        reasons.and_then(|reasons| reasons.iter().flatten().next()).map_or(Ok(()), |reason| Err(Error::new(reason)))
    }

    fn filtered(&mut self, _count: u64) {}
}
