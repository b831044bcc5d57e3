//! A target's work on the [staged route](crate::staging).

use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use longshore_model::connector::{Encoded, TargetOutput};
use longshore_model::rejects::Faults;
use longshore_model::replay::Replay;
use longshore_model::{Error, Result};

use super::TableTarget;
use super::guards::TableNamingInserter;
use super::screen::WithInserter;
use crate::Table;
use crate::driver::{Packed, Session};
use crate::load::Batches;
use crate::staging::{
    self, Chunk, Filled, Held, HeldRows, InputRows, Judge, Recording, Rows, SMALL_INPUT, Snapshots, StagedRoute,
    attempt, undone,
};

/// What has been staged. `H` keeps the input.
pub(super) struct Staged<H> {
    /// `None` where each row has been reported already, since nothing is left that could refuse it.
    held: Option<H>,
    /// The count of rows that have been reported as written.
    reported: u64,
    /// Whether a reject has been reported that nothing reads, so that the job is bound to fail.
    is_doomed: bool,
    /// Whether staging has stopped before the end of the input.
    is_cut_short: bool,
}

impl<H> Staged<H> {
    pub fn new(held: Option<H>) -> Self {
        Self { held, reported: 0, is_doomed: false, is_cut_short: false }
    }
}

impl TableTarget {
    /// The values in `input` are not packed.
    pub(super) fn write_staged(
        &self,
        route: &StagedRoute,
        input: &mut Batches<'_>,
        output: &mut dyn TargetOutput,
    ) -> Result<()> {
        let context = &self.writer.user.stage.context;
        let start = Chunk::draw(input, SMALL_INPUT.min(context.limits.memory / 32))?;
        let is_small = start.is_last && (start.batches.is_empty() || !route.is_forced);
        let mut input = start.batches.into_iter().map(Ok).chain(input.fuse());
        let session = if is_small { None } else { route.create(&self.writer)? };
        let Some(session) = session else { return self.write_unstaged(route, &mut input, is_small, output) };

        let mut staged = Staged::new(route.holds_input.then(|| Held::new(context)));
        let mut checked = input.by_ref().map(self.rounding.checker(&*self.writer.user.database));
        let input_rows = if self.raw_format.is_some() { InputRows::Raw } else { InputRows::Whole };
        let settle = &mut |filled| self.settle(route, filled, &mut staged, output);
        let mut sessions =
            staging::fill(&route.staging_writers(), session, (&mut checked, input_rows), context, settle)?;
        drop(checked);
        if staged.is_doomed {
            output.gives_up();
            return Ok(());
        }
        let snapshots = route.commit_writers(&mut sessions, || Ok(()))?;
        self.publish(route, (sessions, snapshots), staged, &mut input, output)
    }

    /// Judges a staging table that its writers have committed, and has it swapped or copied. Their `sessions` come with the
    /// snapshots from before that commit. The `rest` of the input has not been staged.
    pub(super) fn publish<'a>(
        &self,
        route: &StagedRoute,
        (sessions, snapshots): (Vec<Box<dyn Session>>, Option<Snapshots>),
        mut staged: Staged<impl HeldRows<'a>>,
        rest: &mut Batches<'_>,
        output: &mut dyn TargetOutput,
    ) -> Result<()> {
        let Some((swap, snapshots)) = route.swap.as_ref().zip(snapshots).filter(|_| !staged.is_cut_short) else {
            drop(sessions);
            output.wait_for_turn()?;
            return self.insert_staged(route, staged, rest, output);
        };
        let mut judge = Judge::new(route, swap, sessions, snapshots, self.writer.user.stage.context.limits.memory)?;
        let wants_statistics = self.writer.plan.as_ref().is_some_and(|plan| !plan.upkeep.is_empty());
        let has_rules = judge.add_rules(staged.held.as_mut(), wants_statistics)?;
        output.wait_for_turn()?;
        let is_ready = has_rules
            && self.shared.with(|work| self.judge_in_turn(route, &mut judge, &mut staged, work.session()?, output))?;
        if !is_ready {
            return self.insert_staged(route, staged, rest, output);
        }
        self.shared.with(|work| {
            work.swap_at_the_end(self.writer.clone(), staged.reported, judge.snapshots);
            Ok(())
        })
    }

    /// A job that is bound to fail for the `faults` of a batch need not load the rest first.
    pub(super) fn stops_early(&self, faults: &Faults, is_last: bool) -> bool {
        !faults.is_empty() && !is_last && !self.writer.user.stage.rejects_are_read
    }

    /// Keeps or reports a batch that the writers are done with. Returns whether to stage more.
    fn settle(
        &self,
        route: &StagedRoute,
        Filled { rows, faults, is_last }: Filled,
        staged: &mut Staged<Held<'_>>,
        output: &mut dyn TargetOutput,
    ) -> Result<bool> {
        if self.stops_early(&faults, is_last) {
            staged.is_doomed = true;
            if let Some(held) = staged.held.take() {
                output.written(held.staged_count());
            }
        }
        let Some(held) = &mut staged.held else {
            let written = (rows.num_rows() - faults.len()) as u64;
            staged.reported += written;
            output.written(written);
            if !faults.is_empty() {
                output.rejected(faults.bad_rows(&self.decoded(rows)?, &self.reject_schema)?)?;
            }
            return Ok(true);
        };
        held.push(rows, &faults)?;
        // A stage that waits for others must not leave its input standing, whatever room that takes.
        staged.is_cut_short |= held.is_full() && !route.has_late_waits.load(Relaxed);
        Ok(!staged.is_cut_short)
    }

    /// Takes the direct route after all.
    pub(super) fn write_unstaged(
        &self,
        route: &StagedRoute,
        input: &mut Batches<'_>,
        has_ended: bool,
        output: &mut dyn TargetOutput,
    ) -> Result<()> {
        let mut rows = input.map(|batch| batch.map(|batch| batch.rows));
        let mut spool = Replay::new(&self.writer.user.stage.context);
        if !has_ended && route.has_late_waits.load(Relaxed) {
            rows.try_for_each(|rows| spool.push(rows?))?;
        }
        output.wait_for_turn()?;
        self.write_all(&mut spool.rows()?.chain(rows).map(|rows| self.encode(rows?)), output)
    }

    fn decoded(&self, rows: RecordBatch) -> Result<RecordBatch> {
        self.raw_format.as_ref().map_or(Ok(rows.clone()), |format| format.decode(&rows))
    }

    fn encode(&self, rows: RecordBatch) -> Result<Encoded<Packed>> {
        let rows = self.decoded(rows)?;
        let mut faults = Faults::default();
        let piece = self.encoding.encode(&rows, &mut faults)?;
        Ok(Encoded { rows, faults, piece })
    }

    /// Does what needs the job's own `session`, and accounts for every row. False if the table cannot be swapped, and
    /// then no row has been reported here.
    fn judge_in_turn<'a>(
        &self,
        route: &StagedRoute,
        judge: &mut Judge<'_>,
        staged: &mut Staged<impl HeldRows<'a>>,
        session: &mut dyn Session,
        output: &mut dyn TargetOutput,
    ) -> Result<bool> {
        let exchange = &route.swap.as_ref().ok_or_else(|| Error::internal("a swap is not planned"))?.exchange;
        if attempt(session, |session| exchange.reserve(session))?.is_none() {
            return Ok(false);
        }
        let Some(held) = &mut staged.held else { return Ok(true) };
        if !judge.remove_orphans(session, held)? || !judge.drop_row_numbers()? {
            return Ok(false);
        }
        staged.reported = held.staged_count();
        let mut cleared = Replay::new(&self.writer.user.stage.context);
        let cleared_count = match held.has_rows_set_aside() {
            false => Some(0),
            // The foreign keys are only tried, since dropping them again would lock out the parents' readers.
            true => undone(session, |session| {
                let has_keys = attempt(session, |session| exchange.add_last_constraints(session, false))?.is_some();
                let held = staged.held.take_if(|_| has_keys);
                held.map(|held| self.try_suspects(route, held, &mut cleared, session, output)).transpose()
            })?,
        };
        let Some(cleared_count) = cleared_count else { return Ok(false) };
        output.written(staged.reported);
        if cleared_count > 0 {
            judge.add_cleared(cleared)?;
            staged.reported += cleared_count;
        }
        Ok(true)
    }

    /// Sends the rows that were set aside to the staging table, which has all of the table's rules by now. Returns the
    /// count of those that it takes, whose values go to `taken`.
    fn try_suspects<'a>(
        &self,
        route: &StagedRoute,
        held: impl HeldRows<'a>,
        taken: &mut Replay<'_>,
        session: &mut dyn Session,
        output: &mut dyn TargetOutput,
    ) -> Result<u64> {
        let columns = self.encoding.columns();
        let staging = Table::new(route.staging.id.clone(), columns.to_vec());
        let rows = held.rows_set_aside()?.map(|rows| self.encode(rows?));
        let mut rows = rows.map(self.rounding.checker(&*self.writer.user.database));
        let with_inserter: &mut WithInserter<'_> = &mut |session, work| {
            let inserter = &mut *session.inserter(&staging, columns, route.method)?;
            work(&mut TableNamingInserter(&mut Recording { inserter, taken }, &|fault| route.in_the_tables_name(fault)))
        };
        Ok(self.screen.run((&self.writer, &self.load()), (&mut rows, true), session, with_inserter, output)?.written)
    }

    /// Publishes the staged rows by INSERT SELECT, and sends the others and the `rest` of the input after them. If the
    /// table will not take the staged rows as one set, it is sent every row.
    fn insert_staged<'a>(
        &self,
        route: &StagedRoute,
        Staged { held, reported, is_cut_short, .. }: Staged<impl HeldRows<'a>>,
        rest: &mut Batches<'_>,
        output: &mut dyn TargetOutput,
    ) -> Result<()> {
        self.shared.with(|work| {
            work.write(&self.writer, |session, trail| {
                let Some(held) = held else {
                    return route.insert_reported(&self.writer, session, reported).map(|()| reported);
                };
                let count = held.staged_count();
                // Nothing has seen to it yet that the staged rows are in the scope.
                let has_scope = self.writer.plan.as_ref().is_some_and(|plan| plan.scope.is_some());
                let is_last = !(is_cut_short || held.has_rows_set_aside());
                let is_whole = !has_scope && route.insert_select(&self.writer, session, count, is_last)?;
                let (inserted, unsent): (_, Rows<'_>) = if is_whole {
                    (count, held.rows_set_aside()?)
                } else {
                    route.discard();
                    (0, held.all_rows()?)
                };
                output.written(inserted);
                if is_whole && is_last {
                    return Ok(inserted);
                }
                let rows = unsent.chain(rest.map(|batch| batch.map(|batch| batch.rows))).map(|rows| self.encode(rows?));
                let mut rows = rows.map(self.rounding.checker(&*self.writer.user.database));
                Ok(inserted + self.write_chunks(&mut rows, session, trail, output)?)
            })
        })
    }
}
