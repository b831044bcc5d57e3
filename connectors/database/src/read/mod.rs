//! A planned `read_db` stage: the connector's source, with the stage's own SQL and a cap on connections.

mod admission;
mod fingerprint;
mod guard;
mod keys;
mod one_snapshot;
mod own_session;
pub mod planning;
mod query;
mod rehearsal;
pub mod row_security;
mod shared_connection;
mod text_rows;

use std::sync::Arc;

pub use admission::Admission;
use arrow::array::RecordBatch;
pub use guard::Guard;
pub use keys::SourceKeys;
use longshore_model::connector::{Discards, Fact, NOT_ATOMIC, Progress, Source, SourceOutput, Split, Splits};
use longshore_model::distributed::{Distribution, SnapshotLease, SnapshotTicket};
use longshore_model::raw::RawTaker;
use longshore_model::watermark::Watermark;
use longshore_model::{Result, SchemaRef};
pub use one_snapshot::OneSnapshot;
pub use own_session::OwnSession;
use parking_lot::Mutex;
pub use query::{Division, Query, Readers};
pub use shared_connection::SharedConnection;
pub use text_rows::{TextRows, column_from_text};

use crate::steps::Hooks;

pub const HOLDS_A_PASSWORD: Distribution = Distribution::Coordinator("its URL holds a password; use `password_env`");

pub struct TableSource {
    inner: Box<dyn Source>,
    facts: Vec<Fact>,
    admission: Arc<Admission>,
    guard: Option<Arc<Guard>>,
    pub watermark: Option<Arc<Watermark>>,
    /// Of the database.
    pub identity: String,
    /// Whether the URL holds one.
    pub has_password: bool,
    pub stored_bytes: Option<u64>,
    /// What the targets that sync its rows have asked for.
    pub keys: Arc<Mutex<Vec<Arc<SourceKeys>>>>,
}

impl TableSource {
    pub fn new(inner: Box<dyn Source>, hooks: &Hooks, admission: Arc<Admission>) -> Self {
        let mut facts: Vec<Fact> = hooks.before.iter().map(|step| ("before", step.sql.clone())).collect();
        facts.extend(inner.explain());
        facts.extend(hooks.after.iter().map(|step| ("after", step.sql.clone())));
        if !hooks.before.is_empty() && hooks.session.as_ref().is_none_or(|session| session.has_lasting_effect()) {
            facts.push((NOT_ATOMIC, "before_sql commits before the job reads anything".to_owned()));
        }
        Self {
            inner,
            facts,
            admission,
            guard: hooks.guard.clone(),
            watermark: None,
            identity: String::new(),
            has_password: false,
            stored_bytes: None,
            keys: Arc::default(),
        }
    }
}

impl Source for TableSource {
    fn schema(&self) -> SchemaRef {
        self.inner.schema()
    }

    fn reject_schema(&self) -> SchemaRef {
        self.inner.reject_schema()
    }

    fn is_ordered(&self) -> bool {
        self.inner.is_ordered()
    }

    fn max_partitions(&self) -> Option<usize> {
        self.inner.max_partitions()
    }

    fn explain(&self) -> Vec<Fact> {
        self.facts.clone()
    }

    fn stored_bytes(&self) -> Option<u64> {
        self.stored_bytes
    }

    fn watermark(&self) -> Option<Arc<Watermark>> {
        self.watermark.clone()
    }

    fn offer_raw_rows(&mut self, taker: &mut RawTaker<'_>) -> bool {
        self.guard.is_none() && self.inner.offer_raw_rows(taker)
    }

    fn open(self: Box<Self>, progress: Progress) -> Result<Splits> {
        let mut splits = self.inner.open(progress)?;
        for keys in self.keys.lock().drain(..) {
            splits = Box::new(splits.chain(keys.open()?));
        }
        Ok(admitted(splits, self.admission, self.guard))
    }

    fn distribution(&self) -> Distribution {
        if self.guard.is_some() {
            Distribution::Coordinator("`after_sql` is held to the rows that it reads")
        } else if !self.keys.lock().is_empty() {
            Distribution::Coordinator("a sync needs all of its keys")
        } else if self.has_password {
            HOLDS_A_PASSWORD
        } else {
            self.inner.distribution()
        }
    }

    fn fingerprint(&self) -> Vec<String> {
        [vec![format!("the database {}", self.identity)], self.inner.fingerprint()].concat()
    }

    fn lend(self: Box<Self>, partitions: usize, progress: Progress) -> Result<SnapshotLease> {
        self.inner.lend(partitions, progress)
    }

    fn open_lent(self: Box<Self>, ticket: SnapshotTicket, progress: Progress) -> Result<Splits> {
        Ok(admitted(self.inner.open_lent(ticket, progress)?, self.admission, self.guard))
    }
}

fn admitted(splits: Splits, admission: Arc<Admission>, guard: Option<Arc<Guard>>) -> Splits {
    let admit =
        move |split| Box::new(Admitted { split, admission: admission.clone(), guard: guard.clone() }) as Box<dyn Split>;
    Box::new(splits.map(move |split| split.map(&admit)))
}

struct Admitted {
    split: Box<dyn Split>,
    admission: Arc<Admission>,
    guard: Option<Arc<Guard>>,
}

impl Split for Admitted {
    fn held_bytes(&self) -> usize {
        self.split.held_bytes()
    }

    fn read(self: Box<Self>, output: &mut dyn SourceOutput) -> Result<()> {
        let Self { split, admission, guard } = *self;
        admission.read(|| split.read(&mut Watched { output, admission: &admission, guard: guard.as_deref() }))
    }
}

struct Watched<'a> {
    output: &'a mut dyn SourceOutput,
    admission: &'a Admission,
    guard: Option<&'a Guard>,
}

impl SourceOutput for Watched<'_> {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        self.guard.map_or(Ok(()), |guard| guard.note_rows(&rows))?;
        self.admission.hand_on(|| self.output.rows(rows))
    }
}

impl Discards for Watched<'_> {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        if let Some(guard) = self.guard {
            guard.note_rejects(rows.num_rows());
        }
        self.admission.hand_on(|| self.output.rejected(rows))
    }

    fn filtered(&mut self, count: u64) {
        self.output.filtered(count);
    }

    fn count(&mut self, name: &'static str, count: u64) {
        self.output.count(name, count);
    }
}
