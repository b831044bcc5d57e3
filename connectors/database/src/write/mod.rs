//! A planned `write_db` stage.

mod chunks;
pub mod cycles;
mod delete_insert;
mod direct;
pub mod explain;
mod guards;
mod held;
mod on_workers;
mod probe;
mod rounding;
mod screen;
mod staged;
mod strategy;
mod sync;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use chunks::Chunks;
use longshore_model::connector::{Encoded, Encoder, Fact, Target, TargetOutput};
use longshore_model::distributed::{Distribution, Payload, TargetCoordinator, TargetWorkers};
use longshore_model::messages::Code;
use longshore_model::raw::RawFormat;
use longshore_model::rejects::{code, reject_schema};
use longshore_model::tables::SeldomChanged;
use longshore_model::{Column, Result, SchemaRef, names};
use rounding::Rounding;
use screen::Screen;
use strategy::Strategy;
use sync::Syncing;

use crate::WriteDb;
use crate::driver::{Bound, Change, Packed, Session};
use crate::encode::Encoding;
use crate::load::{Batches, Load, Outcome};
use crate::options::Duplicates;
use crate::reads::Origin;
use crate::schedule::Writer;
use crate::staging::{Candidate, RouteOptions};
use crate::transaction::{Shared, Trail};

pub struct TableTarget {
    writer: Arc<Writer>,
    strategy: Strategy,
    encoding: Arc<Encoding>,
    reject_schema: SchemaRef,
    shared: Arc<Shared>,
    rounding: Rounding,
    screen: Screen,
    sync: Option<Syncing>,
    /// Whether its input has no order, and may have a key twice.
    is_unordered: bool,
    /// Positions in the input.
    input_key: Vec<usize>,
    fits_as_it_is: bool,
    /// Where its input is not decoded, which only the staged route takes.
    raw_format: Option<Arc<dyn RawFormat>>,
    /// The same write with fewer columns, which takes its place unless the flag is set.
    narrower: Option<(Box<Self>, Arc<AtomicBool>)>,
}

impl TableTarget {
    pub(crate) fn new(writer: Arc<Writer>, options: &WriteDb, input: &SchemaRef, shared: Arc<Shared>) -> Result<Self> {
        Self::without(&[], writer, options, input, shared)
    }

    /// Plans the same write without these columns too, where that is known to make no difference. A trigger can tell
    /// which columns an UPDATE sets, and MariaDB stamps a column with ON UPDATE unless it is set.
    pub(crate) fn leaving_out(self, seldom: &SeldomChanged, options: &WriteDb, input: &SchemaRef) -> Result<Self> {
        let (Some(driver), Some(plan)) = (self.writer.user.database.staging(), &self.writer.plan) else {
            return Ok(self);
        };
        if driver.runs_code(&plan.table.id)? {
            return Ok(self);
        }
        let narrower = Self::without(&seldom.columns, self.writer.clone(), options, input, self.shared.clone())?;
        Ok(Self { narrower: Some((Box::new(narrower), seldom.has_changed.clone())), ..self })
    }

    fn without(
        left_out: &[String],
        writer: Arc<Writer>,
        options: &WriteDb,
        input: &SchemaRef,
        shared: Arc<Shared>,
    ) -> Result<Self> {
        let (strategy, encoding) = Strategy::plan(&writer, options, input, left_out)?;
        let rounding = Rounding::plan(&writer, encoding.columns())?;
        let screen = match strategy {
            Strategy::Add(_) | Strategy::DirectPath => Screen::plan(&writer, encoding.columns())?,
            _ => Screen::of_scope(&writer, encoding.columns())?,
        };
        Ok(Self {
            fits_as_it_is: rounding.is_empty() && encoding.fit.changes_nothing(input),
            rounding,
            screen,
            sync: Syncing::plan(&writer, options, input)?,
            is_unordered: false,
            input_key: input.primary_key().to_vec(),
            raw_format: None,
            narrower: None,
            writer,
            strategy,
            encoding: Arc::new(encoding),
            reject_schema: reject_schema(input.columns())?,
            shared,
        })
    }

    /// Its input has only the rows of `origin` that have changed. A sync then has the source read all keys too.
    pub(crate) fn follow_changes_of(&mut self, origin: Origin<'_>) -> Result<()> {
        self.sync.as_mut().map_or(Ok(()), |sync| sync.take_keys_from(origin).map_err(|error| error.at("method")))
    }

    /// That of the method `sql`.
    pub(crate) fn statement(&self) -> Option<&Bound> {
        if let Strategy::Statement(statement, _) = &self.strategy { Some(statement) } else { None }
    }

    pub(crate) fn candidate(&self, options: &WriteDb) -> Result<Candidate> {
        let deletion = self.sync.as_ref().map(Syncing::explain).unwrap_or_default();
        Ok(Candidate {
            writer: self.writer.clone(),
            route_options: RouteOptions::of(options)?,
            columns: self.encoding.columns().to_vec(),
            direct: [self.strategy.explain(), self.screen.explain(), deletion, self.encoding.explain()].concat(),
        })
    }

    fn load(&self) -> Load<'_> {
        let table = self.writer.plan.as_ref().map(|plan| &plan.table);
        let mut load = Load::new(&self.writer.user.stage.context, &self.reject_schema);
        load.refers_to_itself = table.is_some_and(|table| table.parents.contains(&table.id));
        if let Strategy::Keyed(write, duplicates) = &self.strategy {
            write.adjust(&mut load);
            load.filtered_code = duplicates.filter(|rule| *rule != Duplicates::Reject).map(|_| code::DUPLICATE_KEY);
        }
        load
    }

    /// Writes all of `input`, with a commit after each chunk. Returns the count of rows written.
    fn write_chunks(
        &self,
        input: &mut Batches<'_>,
        session: &mut dyn Session,
        trail: &mut Trail,
        output: &mut dyn TargetOutput,
    ) -> Result<u64> {
        let mut chunks = Chunks::new(input);
        let mut written = 0;
        let mut size = self.writer.commit_every.map_or(usize::MAX, NonZeroUsize::get);
        loop {
            let outcome = self.write_chunk(&mut chunks.next(size), session, trail, output)?;
            written += outcome.written;
            if chunks.have_ended() {
                return screen::check_scope(&self.writer, written, session).map(|()| written);
            }
            if outcome.rejected > 0 && !self.writer.user.stage.rejects_are_read {
                // The job is bound to fail, and what it has committed is to have no gaps.
                size = usize::MAX;
                continue;
            }
            trail.note_rows(self.writer.name(), size as u64);
            session.prepare()?;
            trail.checkpoint(session)?;
        }
    }

    fn write_chunk(
        &self,
        input: &mut Batches<'_>,
        session: &mut dyn Session,
        trail: &mut Trail,
        output: &mut dyn TargetOutput,
    ) -> Result<Outcome> {
        let with_inserter: &mut screen::WithInserter<'_> = &mut |session, work| {
            self.strategy.with_inserter(&self.writer, self.encoding.columns(), session, trail, |inserter| {
                guards::guarded(&self.writer, inserter, work)
            })
        };
        self.screen.run((&self.writer, &self.load()), (input, false), session, with_inserter, output)
    }

    /// Adds the empty values of `input` that become NULL to `count`.
    fn counting_emptied(
        &self,
        input: &mut Batches<'_>,
        count: &mut u64,
    ) -> impl Iterator<Item = Result<Encoded<Packed>>> {
        input.inspect(|batch| *count += batch.as_ref().map_or(0, |batch| self.encoding.fit.count_emptied(&batch.rows)))
    }

    fn warn_of_emptied(&self, count: u64) {
        if count > 0 {
            let stage = &self.writer.user.stage;
            let warning =
                format!("{} became NULL, as this database has no other way", names::counted(count, "empty value"));
            stage.context.warnings.add(&stage.name, Code::EmptyAsNull, warning);
        }
    }

    fn write_all(&self, input: &mut Batches<'_>, output: &mut dyn TargetOutput) -> Result<()> {
        let mut input = input.map(self.rounding.checker(&*self.writer.user.database)).peekable();
        let has_rows = input.peek().map(|first| first.as_ref().map_err(Clone::clone)).transpose()?.is_some();
        self.shared.with(|work| {
            if !has_rows {
                work.check_without_rows(&self.writer)?;
            }
            work.write(&self.writer, |session, trail| {
                if let Some(plan) = self.writer.plan.as_ref().filter(|plan| has_rows && !plan.is_transactional) {
                    trail.note_for_good(format!("rows may have reached {}, which has no rollback", plan.table.id));
                }
                match &self.strategy {
                    Strategy::DeleteInsert(deletion) => {
                        let rows = self.delete_keys(deletion, &mut input, session, trail, output)?;
                        // Those have been encoded anew, without the faults that the server found.
                        let mut rows = rows.map(self.rounding.checker(&*self.writer.user.database));
                        let written = self.write_chunks(&mut rows, session, trail, output)?;
                        output.count("inserted", written);
                        Ok(written)
                    }
                    _ => self.write_chunks(&mut input, session, trail, output),
                }
            })
        })
    }
}

impl Target for TableTarget {
    type Piece = Packed;

    /// The route depends on the job's other stages, so all of its facts come with the schedule.
    fn explain(&self) -> Vec<Fact> {
        Vec::new()
    }

    fn columns(&self) -> Option<Vec<(usize, Column)>> {
        let fit = &self.encoding.fit;
        let columns = self.encoding.columns().iter().map(|column| column.column.clone());
        Some(fit.sources().iter().copied().zip(columns).collect())
    }

    fn expect_unordered_rows(&mut self) {
        if let Some((narrower, _)) = &mut self.narrower {
            narrower.expect_unordered_rows();
        }
        if let Strategy::Keyed(write, _) = &self.strategy {
            let keys = write.keys.fit.sources();
            let is_unique = !self.input_key.is_empty() && self.input_key.iter().all(|column| keys.contains(column));
            self.is_unordered = match write.change() {
                Change::Update | Change::Upsert => true,
                // The check holds the input until it ends, which this method otherwise need not.
                Change::InsertNew => !is_unique,
                Change::Delete => false,
            };
        }
    }

    fn accept_raw_rows(&mut self, format: Arc<dyn RawFormat>) -> bool {
        let sends_it = self.writer.staged.get().is_some_and(|route| route.raw_format() == Some(format.name()));
        self.raw_format = (sends_it && self.fits_as_it_is).then_some(format);
        self.raw_format.is_some()
    }

    fn encoder(&self, _partition: usize) -> Encoder<Packed> {
        let encoding = self.encoding.clone();
        if let Some((narrower, has_changed)) = &self.narrower {
            let narrower = narrower.encoding.clone();
            let has_changed = has_changed.clone();
            return Box::new(move |rows, faults| {
                if has_changed.load(Relaxed) { &encoding } else { &narrower }.encode(rows, faults)
            });
        }
        if self.writer.staged.get().is_none() && !self.writer.user.stage.is_on_worker {
            return Box::new(move |rows, faults| encoding.encode(rows, faults));
        }
        // The writers pack the rows, since only there is each row's number known.
        let is_raw = self.raw_format.is_some();
        Box::new(move |rows, faults| {
            let values = if is_raw { rows.clone() } else { encoding.fit.values(rows, faults)? };
            Ok(Packed { values, wire: Bytes::new(), row_starts: Vec::new() })
        })
    }

    fn write(mut self, input: &mut Batches<'_>, output: &mut dyn TargetOutput) -> Result<()> {
        if let Some((narrower, _)) = self.narrower.take_if(|(_, has_changed)| !has_changed.load(Relaxed)) {
            return narrower.write(input, output);
        }
        let mut emptied = 0;
        self.strategy.counts().iter().for_each(|name| output.count(name, 0));
        let mut input = self.counting_emptied(input, &mut emptied);
        if let Strategy::Keyed(write, rule) = &self.strategy
            && (rule.is_some() || self.is_unordered)
        {
            self.write_held(write, *rule, &mut input, output)?;
        } else if let Some(route) = self.writer.staged.get() {
            self.write_staged(route, &mut input, output)?;
        } else {
            self.write_all(&mut input, output)?;
        }
        drop(input);
        self.warn_of_emptied(emptied);
        Ok(())
    }

    fn distribution(&self, workers: usize) -> Distribution {
        self.distribution_among(workers)
    }

    fn write_with_workers(
        self,
        workers: &mut dyn TargetWorkers,
        input: &mut Batches<'_>,
        output: &mut dyn TargetOutput,
    ) -> Result<()> {
        self.publish_for_workers(workers, input, output)
    }

    fn write_share(
        self,
        instructions: &Payload,
        input: &mut Batches<'_>,
        coordinator: &mut dyn TargetCoordinator,
    ) -> Result<()> {
        self.stage_share(instructions.read()?, input, coordinator)
    }
}
