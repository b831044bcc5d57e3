//! The writers that fill a staging table. Each takes a chunk of consecutive rows at a time, and their answers are
//! passed on in input order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread;

use arrow::array::RecordBatch;
use longshore_model::connector::Encoded;
use longshore_model::context::Context;
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result, Schema, SchemaRef};
use parking_lot::Mutex;

use super::StagedRoute;
use crate::driver::{Inserter, Packed, Session};
use crate::load::{Batches, Load, Numbered, Refusals};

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

/// Stages `input`, and shows each batch to `settle`, which returns whether to draw more. A further writer starts with
/// each chunk until there are enough. Returns the writers' sessions, `first` among them, which have not committed.
pub fn fill(
    route: &StagedRoute,
    first: Box<dyn Session>,
    (input, is_raw): (&mut Batches<'_>, bool),
    context: &Context,
    settle: &mut dyn FnMut(Filled) -> Result<bool>,
) -> Result<Vec<Box<dyn Session>>> {
    let (queue, tasks) = channel::<Task>();
    let filler = &Filler { is_raw, ..Filler::new(route, tasks, context)? };
    let chunk_bytes = context.limits.buffer_bytes() / 4;
    thread::scope(|scope| {
        // It is moved here so that the writers see its end however this is left.
        let queue = queue;
        let mut first = Some(first);
        let mut writers = Vec::new();
        let mut answers = VecDeque::new();
        let mut first_row = 0;
        let mut wants_more = true;
        while wants_more {
            let chunk = Chunk::draw(input, chunk_bytes)?;
            wants_more = !chunk.is_last;
            if writers.len() < route.writers && (first.is_some() || !chunk.batches.is_empty()) {
                let session = first.take();
                let writer = thread::Builder::new().name("writer".into()).spawn_scoped(scope, || filler.work(session));
                writers.push(writer.map_err(|error| Error::new(format!("cannot start a writer: {error}")))?);
            }
            let rows: usize = chunk.batches.iter().map(|batch| batch.rows.num_rows()).sum();
            let (answer, awaited) = sync_channel(1);
            queue.send(Task { chunk, first_row, answer }).map_err(Error::internal)?;
            first_row += rows as u64;
            answers.push_back(awaited);
            // One chunk more than there are writers is under way, so that a writer which ends finds the next waiting.
            while answers.len() > if wants_more { route.writers + 1 } else { 0 } {
                let Some(awaited) = answers.pop_front() else { break };
                for filled in awaited.recv().map_err(|_| Error::internal("a writer gave no answer"))?? {
                    wants_more &= settle(filled)?;
                }
            }
        }
        drop(queue);
        let ended = writers.into_iter().map(|writer| writer.join().map_err(|_| Error::internal("a writer panicked")));
        Ok(ended.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}

struct Filler<'a> {
    route: &'a StagedRoute,
    tasks: Mutex<Receiver<Task>>,
    context: &'a Context,
    /// The columns that are sent.
    sent: SchemaRef,
    numbered: Numbered,
    /// Whether the rows are in the database's own format already.
    is_raw: bool,
}

impl<'a> Filler<'a> {
    fn new(route: &'a StagedRoute, tasks: Receiver<Task>, context: &'a Context) -> Result<Self> {
        let dialect = route.database.dialect();
        let sent =
            route.staging.columns.iter().map(|column| dialect.write_rules().as_written(column).with_nullable(true));
        Ok(Self {
            route,
            tasks: tasks.into(),
            context,
            sent: Schema::new(sent.collect())?,
            numbered: Numbered::new()?,
            is_raw: false,
        })
    }

    /// One writer's life. It is no failure if the server has no connection for a further one.
    fn work(&self, session: Option<Box<dyn Session>>) -> Option<Box<dyn Session>> {
        let mut session = session.or_else(|| self.route.database.begin().ok())?;
        let staging = &self.route.staging;
        let mut inserter = session.inserter(staging, &staging.columns, self.route.method);
        loop {
            let Ok(task) = self.tasks.lock().recv() else { break };
            let outcome = match &mut inserter {
                Ok(inserter) => self.write(task.chunk, task.first_row, &mut **inserter),
                Err(error) => Err(error.clone()),
            };
            // After an error the session is of no use, and the later chunks must fail for the same reason.
            if let Err(error) = &outcome {
                inserter = Err(error.clone());
            }
            // Nobody waits for the answer once the load has failed.
            let _ = task.answer.send(outcome);
        }
        // A writer that never got ready has written nothing, or else has failed the load.
        let is_sound = inserter.is_ok();
        drop(inserter);
        is_sound.then_some(session)
    }

    fn write(&self, chunk: Chunk, first_row: u64, inserter: &mut dyn Inserter) -> Result<Vec<Filled>> {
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
                faults.add((number - numbers.start) as usize, self.route.in_the_tables_name(fault));
            }
            Filled { rows, faults, is_last: chunk.is_last }
        };
        Ok(chunk.batches.into_iter().map(filled).collect())
    }

    fn pack(&self, batch: &Encoded<Packed>, range: Range<u64>) -> Result<Encoded<Packed>> {
        let (numbers, mut faults) = (self.numbered.rows(range.clone())?, batch.faults.clone());
        if self.is_raw {
            let piece = self.route.loader.pack_raw(batch.rows.clone(), self.route.is_numbered.then_some(range))?;
            return Ok(Encoded { rows: numbers, faults, piece });
        }
        let mut values = batch.piece.values.columns().to_vec();
        if self.route.is_numbered {
            values.extend_from_slice(numbers.columns());
        }
        let piece = self.route.loader.pack(self.sent.batch(values)?, &mut faults)?;
        Ok(Encoded { rows: numbers, faults, piece })
    }
}
