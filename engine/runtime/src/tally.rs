//! Accounting for every row of a stage, and the limits on its rejects.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, RecordBatch};
use indexmap::IndexMap;
use longshore_model::connector::Progress;
use longshore_model::limit::RowLimit;
use longshore_model::metrics::{Meter, Usage};
use longshore_model::{Error, Result, names};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::rows::{RejectSample, Rows};

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub rows_in: u64,
    pub rows_out: u64,
    pub filtered: u64,
    pub rejected: u64,
}

/// A stage's counts so far. Any thread may look at them.
#[derive(Debug, Default)]
pub struct Tally {
    pub progress: Progress,
    pub meter: Arc<Meter>,
    /// Whether rows were left unjudged, so that there may be more rejects than it has counted.
    pub(crate) has_given_up: AtomicBool,
    /// A source or target has none: each of its rows goes out, is filtered or is rejected.
    taken: Option<AtomicU64>,
    out: AtomicU64,
    filtered: AtomicU64,
    rejected: AtomicU64,
    named: Mutex<IndexMap<Cow<'static, str>, u64>>,
    links: Mutex<IndexMap<String, Arc<AtomicU64>>>,
    sample: Mutex<Option<RejectSample>>,
    /// That of the stage's workers.
    reported_sample: Mutex<Option<Rows>>,
    a_reason: OnceLock<String>,
    output_is_unread: bool,
    rejects_are_read: bool,
    max_rejects: Option<RowLimit>,
}

/// A tally at one moment, as a worker reports it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct TallySnapshot {
    /// Rows taken, out, filtered and rejected.
    counts: [u64; 4],
    progress: [u64; 2],
    usage: Usage,
    named: IndexMap<String, u64>,
    links: IndexMap<String, u64>,
    a_reason: Option<String>,
    sample: Option<Rows>,
}

impl Tally {
    pub(crate) fn new(output_is_unread: bool, rejects_are_read: bool, max_rejects: Option<RowLimit>) -> Self {
        Self { output_is_unread, rejects_are_read, max_rejects, ..Self::default() }
    }

    pub(crate) fn metered_by(self, meter: Arc<Meter>) -> Self {
        Self { meter, ..self }
    }

    pub(crate) fn counting_input(self) -> Self {
        Self { taken: Some(AtomicU64::new(0)), ..self }
    }

    pub fn counts(&self) -> Counts {
        let [rows_out, filtered, rejected] =
            [&self.out, &self.filtered, &self.rejected].map(|count| count.load(Relaxed));
        let rows_in = self.taken.as_ref().map_or(rows_out + filtered + rejected, |taken| taken.load(Relaxed));
        Counts { rows_in, rows_out, filtered, rejected }
    }

    /// The stage's further counts, such as "updated".
    pub fn named_counts(&self) -> IndexMap<String, u64> {
        self.named.lock().iter().map(|(name, count)| (name.to_string(), *count)).collect()
    }

    /// The rows that have left each port that another stage reads, by its name. That of the main port is empty.
    pub fn links(&self) -> IndexMap<String, u64> {
        self.links.lock().iter().map(|(port, rows)| (port.clone(), rows.load(Relaxed))).collect()
    }

    /// The first rejects, whether or not a stage reads them.
    pub fn reject_sample(&self) -> Option<Rows> {
        self.sample.lock().as_ref().and_then(RejectSample::rows).or_else(|| self.reported_sample.lock().clone())
    }

    pub(crate) fn read(&self, with_sample: bool) -> TallySnapshot {
        let Counts { rows_in, rows_out, filtered, rejected } = self.counts();
        TallySnapshot {
            counts: [rows_in, rows_out, filtered, rejected],
            progress: self.progress.amounts(),
            usage: self.meter.usage(),
            named: self.named_counts(),
            links: self.links(),
            a_reason: self.a_reason.get().cloned(),
            sample: with_sample.then(|| self.reject_sample()).flatten(),
        }
    }

    /// Adds what a worker has done since its `earlier` reading.
    pub(crate) fn absorb(&self, reading: &TallySnapshot, earlier: Option<&TallySnapshot>) {
        let nothing = TallySnapshot::default();
        let earlier = earlier.unwrap_or(&nothing);
        let [taken, out, filtered, rejected] =
            std::array::from_fn(|at| reading.counts[at].saturating_sub(earlier.counts[at]));
        self.meter.absorb(reading.usage);
        self.add_input(taken);
        self.add_rows(out, true);
        self.add_filtered(filtered);
        self.rejected.fetch_add(rejected, Relaxed);
        self.progress.add(std::array::from_fn(|at| reading.progress[at].saturating_sub(earlier.progress[at])));
        let since = |earlier: &IndexMap<String, u64>, name: &String, count: &u64| {
            count.saturating_sub(*earlier.get(name).unwrap_or(&0))
        };
        for (name, count) in &reading.named {
            *self.named.lock().entry(name.clone().into()).or_default() += since(&earlier.named, name, count);
        }
        for (port, count) in &reading.links {
            self.add_link(port.clone()).fetch_add(since(&earlier.links, port, count), Relaxed);
        }
        reading.a_reason.iter().for_each(|reason| _ = self.a_reason.set(reason.clone()));
        reading.sample.iter().for_each(|sample| RejectSample::join(&mut self.reported_sample.lock(), sample));
    }

    /// Gives the count of the port's rows, which takes no lock.
    pub(crate) fn add_link(&self, port: String) -> Arc<AtomicU64> {
        self.links.lock().entry(port).or_default().clone()
    }

    pub(crate) fn sample_rejects(&self, sample: RejectSample) {
        *self.sample.lock() = Some(sample);
    }

    pub(crate) fn add_named(&self, name: &'static str, count: u64) {
        *self.named.lock().entry(name.into()).or_default() += count;
    }

    pub(crate) fn add_input(&self, rows: u64) {
        self.taken.iter().for_each(|taken| _ = taken.fetch_add(rows, Relaxed));
    }

    pub(crate) fn add_output(&self, rows: u64) {
        self.add_rows(rows, !self.output_is_unread);
    }

    pub(crate) fn add_rows(&self, rows: u64, are_read: bool) {
        (if are_read { &self.out } else { &self.filtered }).fetch_add(rows, Relaxed);
    }

    pub(crate) fn add_filtered(&self, rows: u64) {
        self.filtered.fetch_add(rows, Relaxed);
    }

    /// `rejects` has at least one row, and ends with the reason.
    pub(crate) fn add_rejects(&self, rejects: &RecordBatch) -> Result<()> {
        let reasons = rejects.columns().last().and_then(|reasons| reasons.as_string_opt::<i32>());
        self.a_reason.get_or_init(|| reasons.map_or("", |reasons| reasons.value(0)).to_owned());
        self.rejected.fetch_add(rejects.num_rows() as u64, Relaxed);
        self.sample.lock().iter_mut().try_for_each(|sample| sample.add(rejects))?;
        self.check_limit(None)
    }

    /// Whether the stage may end well. If it may not, its output never ends, so nothing downstream takes it for whole.
    pub(crate) fn conclude(&self) -> Result<()> {
        let counts = self.counts();
        if counts.rejected > 0 && !self.rejects_are_read {
            // The job fails with the rejects themselves.
            return Err(Error::cancelled());
        }
        self.check_limit(None).and_then(|()| self.check_limit(Some(counts.rows_in)))
    }

    pub(crate) fn check_limit(&self, total: Option<u64>) -> Result<()> {
        let rejected = self.rejected.load(Relaxed);
        let passed = self.max_rejects.filter(|limit| self.rejects_are_read && limit.is_passed(rejected, total));
        let Some(limit) = passed else { return Ok(()) };
        let rows = names::counted(rejected, "row");
        let of_total = total.map(|total| format!(" of {total}"));
        let reason = self.a_reason.get().map_or("", String::as_str);
        let message = format!("rejected {rows}{}, more than the limit of {limit}", of_total.unwrap_or_default());
        Err(Error::new(format!("{message}; for example: {reason}")).help("fix the rows, or raise `max_rejects`"))
    }
}
