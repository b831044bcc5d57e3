//! One connection that several reads take turns on, because only that connection has their snapshot or session.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use longshore_model::context::Context;
use longshore_model::metrics::{idle, inherit};
use longshore_model::rejects::Faults;
use longshore_model::replay::Replay;
use longshore_model::{Error, Result};
use parking_lot::Mutex;

use crate::TableColumn;
use crate::driver::{Bound, Found, Reader};

/// How long a read may hold the connection without handing on a batch, while another waits for it.
const STANDSTILL: Duration = Duration::from_millis(250);
const BATCHES_AHEAD: usize = 2;

pub struct SharedConnection<C: ?Sized> {
    context: Arc<Context>,
    connection: Mutex<Option<Box<C>>>,
    waiting: AtomicUsize,
}

/// The rest of a result that had to make way: its batches on disk, and the faults of each.
type Overflow<'a> = (Replay<'a>, Vec<Faults>);

impl<C: Reader + ?Sized + 'static> SharedConnection<C> {
    /// It has no connection until one is put in by [`Self::with`].
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), connection: Mutex::default(), waiting: AtomicUsize::new(0) })
    }

    /// Waits for its turn. `work` must not wait for another stage.
    pub fn with<T>(&self, work: impl FnOnce(&mut Option<Box<C>>) -> T) -> T {
        self.waiting.fetch_add(1, SeqCst);
        let mut connection = self.connection.lock();
        self.waiting.fetch_sub(1, SeqCst);
        work(&mut connection)
    }

    pub fn reader(self: &Arc<Self>) -> Box<dyn Reader> {
        Box::new(SharedReader(self.clone()))
    }

    /// Sends a batch to `batches` for each permit. A later stage may take no more of them until it has rows of a read
    /// that waits for the connection. So after such a standstill the rest of the result goes to disk.
    fn fetch(
        &self,
        query: impl FnOnce(&mut C, &mut Found<'_>) -> Result<()>,
        permits: Receiver<()>,
        batches: Sender<(RecordBatch, Faults)>,
    ) -> Result<Overflow<'_>> {
        let mut spilled = Replay::on_disk(&self.context);
        let mut spilled_faults = Vec::new();
        let mut hand_on = |rows, faults| {
            while spilled_faults.is_empty() {
                match idle(|| permits.recv_timeout(STANDSTILL)) {
                    Ok(()) => return batches.send((rows, faults)).map_err(|_| Error::cancelled()),
                    Err(RecvTimeoutError::Disconnected) => return Err(Error::cancelled()),
                    Err(RecvTimeoutError::Timeout) if self.waiting.load(SeqCst) > 0 => break,
                    Err(RecvTimeoutError::Timeout) => {}
                }
            }
            self.context.check_cancelled()?;
            spilled_faults.push(faults);
            spilled.push(rows)
        };
        self.with(|connection| {
            self.context.check_cancelled()?;
            let connection = connection.as_deref_mut().ok_or_else(|| Error::internal("a read has no connection"))?;
            query(connection, &mut hand_on)
        })?;
        Ok((spilled, spilled_faults))
    }
}

struct SharedReader<C: ?Sized>(Arc<SharedConnection<C>>);

impl<C: Reader + ?Sized + 'static> Reader for SharedReader<C> {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        let shared = &*self.0;
        let (spilled, spilled_faults) = thread::scope(|scope| {
            let (permit, permits) = mpsc::channel();
            let (sender, batches) = mpsc::channel();
            let query = |connection: &mut C, found: &mut Found<'_>| connection.query(sql, keys, columns, found);
            let fetch = inherit(move || shared.fetch(query, permits, sender));
            let fetcher = thread::Builder::new().spawn_scoped(scope, fetch);
            let fetcher = fetcher.map_err(|error| Error::new(format!("cannot start a thread: {error}")))?;
            // A permit is refused only when the fetcher has ended, and then its result says how.
            for _ in 0..BATCHES_AHEAD {
                let _ = permit.send(());
            }
            while let Ok((rows, faults)) = idle(|| batches.recv()) {
                found(rows, faults)?;
                let _ = permit.send(());
            }
            fetcher.join().map_err(|_| Error::internal("a database driver panicked"))?
        })?;
        spilled.rows()?.zip(spilled_faults).try_for_each(|(rows, faults)| found(rows?, faults))
    }
}
