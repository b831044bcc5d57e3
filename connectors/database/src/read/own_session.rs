//! The connection of a source whose `before_sql` may leave something in its session, such as a setting or a temporary
//! table. No other connection could see that, so this one also does the reading.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use longshore_model::connector::{Source, Stage};
use longshore_model::messages::Code;
use longshore_model::{Error, Result, names};
use parking_lot::Mutex;

use super::rehearsal::{Rehearsal, Rows};
use super::{Query, Readers, SharedConnection};
use crate::driver::{Database, ReadSession, Reader, SharedSnapshot};
use crate::sql::{Footprint, Words};
use crate::steps::Step;
use crate::transaction::Trail;
use crate::{Select, TableColumn};

pub struct OwnSession {
    pub database: Arc<dyn Database>,
    pub stage: Stage,
    /// The statements of `before_sql`.
    pub script: Vec<(Step, Footprint)>,
    connection: Arc<SharedConnection<dyn ReadSession>>,
    /// The sources own it, so that its locks end with the last of them.
    reads: Mutex<Weak<Reads>>,
}

/// The transaction in which the session's sources read.
struct Reads {
    session: Arc<OwnSession>,
    snapshot: Option<Arc<dyn SharedSnapshot>>,
    /// Those that are planned. `None` once the transaction has begun.
    queries: Mutex<Option<Vec<Query>>>,
    /// Whether it follows the real script, and not a rehearsal.
    has_begun: AtomicBool,
}

impl OwnSession {
    /// `None` if any connection sees all that `before` does, once that is committed.
    pub fn if_needed(database: &Arc<dyn Database>, before: &[Step], stage: &Stage) -> Result<Option<Arc<Self>>> {
        let all_words: Vec<_> = before.iter().map(|step| Words::of(&step.sql, database.dialect().syntax())).collect();
        let tables: Vec<_> = all_words.iter().flat_map(Words::tables).map(|name| name.folded()).collect();
        let temporary = if tables.is_empty() { Vec::new() } else { database.temporary_tables(&tables)? };
        let emptied = temporary.iter().find(|table| table.is_emptied_by_commit).map(|table| &table.name);
        let emptied = emptied.or_else(|| {
            let position = all_words.iter().position(Words::ends_with_the_transaction)?;
            Some(&before[position].sql)
        });
        if let Some(table) = emptied {
            let message = format!("before_sql commits before the read, which empties {}", names::quote_value(table));
            return Err(Error::new(message).help("make the table with ON COMMIT PRESERVE ROWS").at("before_sql"));
        }
        let script: Vec<_> = before.iter().cloned().zip(all_words.iter().map(Words::footprint)).collect();
        if temporary.is_empty() && script.iter().all(|(_, footprint)| *footprint == Footprint::Shared) {
            return Ok(None);
        }
        let connection = SharedConnection::new(&stage.context);
        let reads = Mutex::default();
        Ok(Some(Arc::new(Self { database: database.clone(), stage: stage.clone(), script, connection, reads })))
    }

    /// The columns that `select` will have once the script has run.
    pub fn describe(&self, select: &Select) -> Result<Vec<TableColumn>> {
        let mut rehearsal = Rehearsal::of(self, Rows::Unwanted)?;
        let columns = rehearsal.session.describe(select);
        let mut columns = columns.map_err(|error| rehearsal.explain(error).at(select.last_option()))?;
        self.database.check_described(&mut columns).map_err(|error| error.at(select.option()))?;
        Ok(columns)
    }

    pub fn source(self: &Arc<Self>, select: Select) -> Result<Box<dyn Source>> {
        let columns = self.describe(&select)?;
        let query = Query::new(self.database.clone(), Select { split: None, ..select }, columns)?;
        let mut shared = self.reads.lock();
        let reads = shared.upgrade().unwrap_or_else(|| {
            let snapshot = self.database.clone().shared_snapshot();
            let queries = Mutex::new(Some(Vec::new()));
            Arc::new(Reads { session: self.clone(), snapshot, queries, has_begun: AtomicBool::new(false) })
        });
        *shared = Arc::downgrade(&reads);
        if let Some(snapshot) = &reads.snapshot {
            snapshot.protect(&query.sql);
        }
        reads.queries.lock().get_or_insert_default().push(query.clone());
        let path = format!("in one stream, on the connection that runs the before_sql of {}", self.stage.name);
        Ok(query.source(path, None, reads))
    }

    /// Whether it reads as of the same moment as the job's other sources.
    pub fn shares_snapshot(&self) -> bool {
        self.reads.lock().upgrade().is_some_and(|reads| reads.snapshot.is_some())
    }

    pub fn settings(&self) -> impl Iterator<Item = &Step> {
        self.script.iter().filter(|(_, footprint)| *footprint == Footprint::Setting).map(|(step, _)| step)
    }

    /// Whether the script may change what other sessions see.
    pub fn has_lasting_effect(&self) -> bool {
        let is_private = |footprint: &Footprint| {
            matches!(footprint, Footprint::Setting | Footprint::Definition { is_temporary: true, .. })
        };
        !self.script.iter().all(|(_, footprint)| is_private(footprint))
    }

    /// Whether the script tells row security whose rows to show.
    pub fn chooses_rows(&self) -> bool {
        self.script.iter().any(|(step, _)| Words::of(&step.sql, self.database.dialect().syntax()).chooses_rows())
    }

    /// Runs the script and commits it.
    pub fn run_script(&self, trail: &mut Trail) -> Result<()> {
        let mut session = self.database.read_session()?;
        let steps: Vec<_> = self.script.iter().map(|(step, _)| step.clone()).collect();
        if self.has_lasting_effect() {
            let done = trail.run(&steps, &mut *session, self.database.dialect());
            if let Err(error) = done.and_then(|()| session.prepare()) {
                trail.roll_back(session);
                return Err(error);
            }
            trail.checkpoint(&mut *session)?;
        } else {
            steps.iter().try_for_each(|step| session.execute(&step.sql).map_err(|error| step.failure(error)))?;
        }
        session.restart()?;
        self.connection.with(|connection| *connection = Some(session));
        Ok(())
    }

    /// Runs `work` in a new transaction, which sees all that has been committed.
    pub fn afresh<T>(&self, work: impl FnOnce(&mut dyn ReadSession) -> Result<T>) -> Result<T> {
        self.connection.with(|connection| {
            let session = connection.as_deref_mut().ok_or_else(|| Error::internal("before_sql has not run"))?;
            session.restart()?;
            self.repeat_local_settings(session)?;
            let outcome = work(session)?;
            session.restart()?;
            Ok(outcome)
        })
    }

    /// A setting that lasts for a transaction has ended with the script's commit.
    fn repeat_local_settings(&self, session: &mut dyn ReadSession) -> Result<()> {
        let syntax = self.database.dialect().syntax();
        let mut local = self.settings().filter(|step| Words::of(&step.sql, syntax).has("local set_config"));
        local.try_for_each(|step| session.execute(&step.sql).map_err(|error| step.failure(error)))
    }

    fn prepare_to_read(&self, session: &mut dyn ReadSession, queries: &[Query]) -> Result<()> {
        self.repeat_local_settings(session)?;
        if !self.chooses_rows() {
            session.refuse_hidden_rows()?;
        }
        queries.iter().try_for_each(|query| session.check_columns(query))
    }
}

impl Readers for Reads {
    fn open(&self) -> Result<()> {
        let Some(queries) = self.queries.lock().take() else { return Ok(()) };
        let own = &*self.session;
        own.connection.with(|connection| {
            let Some(session) = connection.as_deref_mut() else {
                // A preview runs no script, and so reads what a rehearsal shows.
                let session = connection.insert(Rehearsal::of(own, Rows::Wanted)?.session);
                return own.prepare_to_read(&mut **session, &[]);
            };
            if let Some(snapshot) = &self.snapshot {
                snapshot.adoption()?.iter().try_for_each(|sql| session.execute(sql))?;
            } else if !session.take_snapshot()? && queries.len() > 1 {
                let warning = "this database gives each statement its own moment";
                own.stage.context.warnings.add(&own.stage.name, Code::NoSnapshot, warning);
            }
            self.has_begun.store(true, Relaxed);
            own.prepare_to_read(session, &queries)
        })
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(self.session.connection.reader())
    }
}

impl Drop for Reads {
    fn drop(&mut self) {
        // Closing the connection frees the locks too. A rehearsal is always closed, since it must never commit.
        let has_begun = *self.has_begun.get_mut();
        self.session.connection.with(|connection| {
            connection.take_if(|session| !has_begun || session.restart().is_err());
        });
    }
}
