//! The writers that fill a staging table. Each takes a chunk of consecutive rows at a time, and their answers are
//! passed on in input order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use longshore_model::connector::Encoded;
use longshore_model::context::Context;
use longshore_model::distributed::Ordinals;
use longshore_model::metrics::{self, idle};
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result, Schema, SchemaRef};
use parking_lot::Mutex;

use super::with_real_names;
use crate::Table;
use crate::driver::{Attempt, Database, Inserter, Loader, Method, Packed, Run, Session};
use crate::load::{Batches, Load, Numbered, Refusals, sound_runs};

/// Each statement has a cost in the server, but one that stayed open while the input pauses would look like a stalled
/// one.
const LONGEST_STATEMENT: Duration = Duration::from_millis(500);

/// Consecutive batches, whose values are in the table's types and not yet packed.
pub struct Chunk {
    pub batches: Vec<Encoded<Packed>>,
    /// Whether the input has ended with them.
    pub is_last: bool,
}

impl Chunk {
    /// The next batches of `input`, up to the one that takes them past `bytes`.
    pub fn draw(input: &mut Batches<'_>, bytes: usize) -> Result<Self> {
        let mut batches = Vec::new();
        let mut drawn = 0;
        while drawn < bytes {
            let Some(batch) = input.next().transpose()? else { return Ok(Self { batches, is_last: true }) };
            drawn += batch.rows.get_array_memory_size();
            batches.push(batch);
        }
        Ok(Self { batches, is_last: false })
    }
}

/// A batch of the input, with a fault for each row that has not been staged.
pub struct Filled {
    pub rows: RecordBatch,
    pub faults: Faults,
    /// Whether it is of the last chunk.
    pub is_last: bool,
}

struct Task {
    chunk: Chunk,
    first_row: u64,
    answer: SyncSender<Result<Vec<Filled>>>,
}

/// The writers that one machine has for a staging table.
pub struct StagingWriters {
    pub database: Arc<dyn Database>,
    /// Its columns are those that the writers send.
    pub staging: Table,
    pub method: Method,
    pub loader: Arc<dyn Loader>,
    pub count: usize,
    /// Whether the last column is for each row's number.
    pub is_numbered: bool,
    /// Each name of the staging table or its indexes, with the name that a reject should have instead.
    pub names: Vec<(String, String)>,
}

/// What the rows of the input are.
#[derive(Clone, Copy)]
pub enum InputRows<'a> {
    /// All rows, which are numbered from 0.
    Whole,
    /// The same, and in the database's own format already.
    Raw,
    /// One worker's share, whose rows are numbered by their ordinals.
    Share(&'a Ordinals),
}

/// Stages `input`, and shows each batch to `settle`, which returns whether to draw more. A further writer starts with
/// each chunk until there are enough. Returns the writers' sessions, `first` among them, which have not committed.
pub fn fill(
    table: &StagingWriters,
    first: Box<dyn Session>,
    (input, input_rows): (&mut Batches<'_>, InputRows<'_>),
    context: &Context,
    settle: &mut dyn FnMut(Filled) -> Result<bool>,
) -> Result<Vec<Box<dyn Session>>> {
    let (queue, tasks) = channel::<Task>();
    let filler = &Filler::new(table, tasks, input_rows, context)?;
    let chunk_bytes = context.limits.buffer_bytes() / 4;
    thread::scope(|scope| {
        // It is moved here so that the writers see its end however this is left.
        let queue = queue;
        let mut first = Some(first);
        let mut writers = Vec::new();
        let mut answers = VecDeque::new();
        let mut first_row = 0;
        let mut wants_more = true;
        let mut is_unanswered = false;
        while wants_more {
            let chunk = Chunk::draw(input, chunk_bytes)?;
            wants_more = !chunk.is_last;
            if writers.len() < table.count && (first.is_some() || !chunk.batches.is_empty()) {
                let session = first.take();
                let work = metrics::inherit(|| filler.work(session));
                let writer = thread::Builder::new().name("writer".into()).spawn_scoped(scope, work);
                writers.push(writer.map_err(|error| Error::new(format!("cannot start a writer: {error}")))?);
            }
            let rows: usize = chunk.batches.iter().map(|batch| batch.rows.num_rows()).sum();
            let (answer, awaited) = sync_channel(1);
            queue.send(Task { chunk, first_row, answer }).map_err(Error::internal)?;
            first_row += rows as u64;
            answers.push_back(awaited);
            // One chunk more than there are writers is under way, so that a writer which ends finds the next waiting.
            while answers.len() > if wants_more { table.count + 1 } else { 0 } {
                let Some(awaited) = answers.pop_front() else { break };
                // A writer that fails in the middle of a chunk tells why when it ends.
                let Ok(answer) = idle(|| awaited.recv()) else {
                    (is_unanswered, wants_more) = (true, false);
                    break;
                };
                for filled in answer? {
                    wants_more &= settle(filled)?;
                }
            }
        }
        drop(queue);
        let ended = writers
            .into_iter()
            .map(|writer| idle(|| writer.join()).map_err(|_| Error::internal("a writer panicked"))?);
        let sessions = ended.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        if is_unanswered { Err(Error::internal("a writer gave no answer")) } else { Ok(sessions) }
    })
}

struct Filler<'a> {
    table: &'a StagingWriters,
    tasks: Mutex<Receiver<Task>>,
    context: &'a Context,
    /// The columns that are sent.
    sent: SchemaRef,
    numbered: Numbered,
    input_rows: InputRows<'a>,
}

impl<'a> Filler<'a> {
    fn new(
        table: &'a StagingWriters,
        tasks: Receiver<Task>,
        input_rows: InputRows<'a>,
        context: &'a Context,
    ) -> Result<Self> {
        let dialect = table.database.dialect();
        let sent =
            table.staging.columns.iter().map(|column| dialect.write_rules().as_written(column).with_nullable(true));
        Ok(Self {
            table,
            tasks: tasks.into(),
            context,
            sent: Schema::new(sent.collect())?,
            numbered: Numbered::new()?,
            input_rows,
        })
    }

    /// One writer's life. It is no failure if the server has no connection for a further one.
    fn work(&self, session: Option<Box<dyn Session>>) -> Result<Option<Box<dyn Session>>> {
        let Some(mut session) = session.or_else(|| self.table.database.begin().ok()) else { return Ok(None) };
        let staging = &self.table.staging;
        let mut inserter = (session.inserter(staging, &staging.columns, self.table.method))
            .and_then(|mut inserter| Ok((inserter.takes_every_row()?, inserter)));
        let mut has_had_a_task = false;
        loop {
            let Ok(task) = idle(|| self.tasks.lock().recv()) else { break };
            has_had_a_task = true;
            let answer = task.answer.clone();
            let outcome = match &mut inserter {
                Ok((takes_every_row, inserter)) if *takes_every_row => self.stream(task, &mut **inserter),
                Ok((_, inserter)) => self.write(task, &mut **inserter),
                Err(error) => Err(error.clone()),
            };
            // After an error the session is of no use, and the later chunks must fail for the same reason.
            if let Err(error) = outcome {
                // The chunk may have had its answer, and nobody waits for one once the load has failed.
                let _ = answer.try_send(Err(error.clone()));
                inserter = Err(error);
            }
        }
        match inserter.map(drop) {
            Ok(()) => Ok(Some(session)),
            Err(error) if has_had_a_task => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Sends the chunk of `first`, and those that follow without a pause, in one statement. Each has its answer as soon
    /// as it is packed, since the table takes every row. Should the statement fail all the same, so does the load.
    fn stream(&self, first: Task, inserter: &mut dyn Inserter) -> Result<()> {
        let started = Instant::now();
        let next_task = || {
            let left = LONGEST_STATEMENT.checked_sub(started.elapsed())?;
            idle(|| {
                self.tasks.try_lock_for(left)?.recv_timeout(LONGEST_STATEMENT.saturating_sub(started.elapsed())).ok()
            })
        };
        let mut sent = 0;
        let runs =
            std::iter::once(first).chain(std::iter::from_fn(next_task).fuse()).flat_map(|task| self.runs_of(task));
        let mut runs = runs.inspect(|run| sent += run.as_ref().map_or(0, |run| run.rows.len() as u64)).peekable();
        if runs.peek().is_none() {
            return Ok(());
        }
        let attempt = inserter.insert(&mut runs)?;
        drop(runs);
        match attempt {
            Attempt::Inserted(stored) if stored == sent => Ok(()),
            Attempt::Refused(refusal) => Err(Error::new(with_real_names(&refusal.fault, &self.table.names).reason)
                .help("with `route: direct` such a row is a reject")),
            _ => Err(Error::internal("a staging table has not taken the rows that were sent")),
        }
    }

    /// Packs each batch when it is about to be sent, so that it is still in the processor's cache then.
    fn runs_of(&self, Task { chunk, first_row, answer }: Task) -> impl Iterator<Item = Result<Run>> {
        let mut batches = chunk.batches.into_iter();
        let mut filled = Vec::new();
        let mut next_row = first_row;
        let runs_of_next_batch = move || {
            let Some(batch) = batches.next() else {
                let _ = answer.try_send(Ok(std::mem::take(&mut filled)));
                return None;
            };
            let count = batch.rows.num_rows();
            next_row += count as u64;
            let packed =
                self.context.check_cancelled().and_then(|()| self.pack(&batch, next_row - count as u64..next_row));
            let Encoded { faults, piece, .. } = match packed {
                Ok(packed) => packed,
                Err(error) => return Some(vec![Err(error)]),
            };
            let piece = Arc::new(piece);
            let runs =
                sound_runs(&faults, count).into_iter().map(|rows| Ok(Run { batch: piece.clone(), rows })).collect();
            filled.push(Filled { rows: batch.rows, faults, is_last: chunk.is_last });
            Some(runs)
        };
        std::iter::from_fn(runs_of_next_batch).flatten()
    }

    /// Sends one chunk, and searches it for the rows that the table refuses.
    fn write(&self, Task { chunk, first_row, answer }: Task, inserter: &mut dyn Inserter) -> Result<()> {
        let mut next_row = first_row;
        let mut packed = chunk.batches.iter().map(|batch| {
            let numbers = next_row..next_row + batch.rows.num_rows() as u64;
            next_row = numbers.end;
            self.pack(batch, numbers)
        });
        let mut refusals = Refusals::default();
        Load::new(self.context, &self.numbered.rejects).run(inserter, &mut packed, &mut refusals)?;

        let mut next_row = first_row;
        let filled = |Encoded { rows, .. }: Encoded<Packed>| {
            let numbers = next_row..next_row + rows.num_rows() as u64;
            next_row = numbers.end;
            let mut faults = Faults::default();
            for (number, fault) in refusals.faults.range(numbers.clone()) {
                faults.add((number - numbers.start) as usize, with_real_names(fault, &self.table.names));
            }
            Filled { rows, faults, is_last: chunk.is_last }
        };
        // Nobody waits for the answer once the load has failed.
        let _ = answer.try_send(Ok(chunk.batches.into_iter().map(filled).collect()));
        Ok(())
    }

    fn pack(&self, batch: &Encoded<Packed>, range: Range<u64>) -> Result<Encoded<Packed>> {
        let numbers = self.numbered.rows(range.clone())?;
        let mut faults = batch.faults.clone();
        if matches!(self.input_rows, InputRows::Raw) {
            let piece = self.table.loader.pack_raw(batch.rows.clone(), self.table.is_numbered.then_some(range))?;
            return Ok(Encoded { rows: numbers, faults, piece });
        }
        let mut values = batch.piece.values.columns().to_vec();
        if self.table.is_numbered {
            let stored = match self.input_rows {
                InputRows::Share(ordinals) => {
                    let first = ordinals.ordinal_at(range.start)?;
                    self.numbered.rows(first..first + (range.end - range.start))?
                }
                _ => numbers.clone(),
            };
            values.extend_from_slice(stored.columns());
        }
        let piece = self.table.loader.pack(self.sent.batch(values)?, &mut faults)?;
        Ok(Encoded { rows: numbers, faults, piece })
    }
}
