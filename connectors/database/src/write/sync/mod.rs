//! What `sync` adds to an upsert: it deletes the rows whose keys the input lacks.
//!
//! They go before the upsert, so that a new row can take over a unique value of an old one. But rows of the job's other
//! targets may refer to them until those targets have had their turns. Those go at the job's end, children first.
//! Before the commit the table's rows are counted, since triggers and cascades can make a statement's own count untrue.

mod deletion;

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deletion::Deletion;
use longshore_model::connector::{Discards, Fact, TargetOutput};
use longshore_model::limit::RowLimit;
use longshore_model::messages::Code;
use longshore_model::{Error, Result, Schema, names};

use crate::columns::{find_keys, match_columns};
use crate::counts::count_rows;
use crate::keyed::{InputKeys, KeyCounts};
use crate::plan::Plan;
use crate::read::SourceKeys;
use crate::reads::Origin;
use crate::schedule::Writer;
use crate::transaction::{LastStep, Shared};
use crate::{Mode, WriteDb};

pub struct Syncing {
    deletion: Arc<Deletion>,
    max_absent: Option<RowLimit>,
    /// Where the input has only the rows that have changed.
    source_keys: Option<Arc<SourceKeys>>,
}

impl Syncing {
    /// `None` for another method.
    pub fn plan(writer: &Arc<Writer>, options: &WriteDb, input: &Schema) -> Result<Option<Self>> {
        let Some(plan) = writer.plan.as_ref().filter(|plan| plan.syncs) else { return Ok(None) };
        let table = &plan.table;
        if plan.scope.is_some() && !table.is_unique_by(&find_keys(options, table)?) {
            return Err(Error::new(format!("a key of the input could find rows of {} outside the scope", table.id))
                .help("give the table a primary key, and have `keys` include all of its columns")
                .at("scope"));
        }
        let matched = match_columns(input, &writer.computed, plan, options, writer.user.database.dialect())?;
        let deletion = Arc::new(Deletion::plan(writer, plan, matched.only_keys(), input)?);
        Ok(Some(Self { deletion, max_absent: options.max_absent, source_keys: None }))
    }

    pub fn take_keys_from(&mut self, origin: Origin<'_>) -> Result<()> {
        let Deletion { writer, by_key, .. } = &*self.deletion;
        if !matches!(writer.mode, Mode::Auto | Mode::Append) {
            return Err(Error::new(
                "the source is incremental, so the table would lose every row that has not changed",
            )
            .help("remove `mode`"));
        }
        self.source_keys = Some(origin.all_keys(by_key.keys.fit.sources(), &writer.user.stage)?);
        Ok(())
    }

    pub fn has_whole_input(&self) -> bool {
        self.source_keys.is_none()
    }

    pub fn explain(&self) -> Vec<Fact> {
        let holder = if self.has_whole_input() { "input" } else { "source" };
        let what = format!(
            "the stored keys are read, and the rows whose keys the {holder} lacks are {}",
            self.deletion.done()
        );
        let of_source = self.source_keys.as_ref().and_then(|keys| keys.explain()).map(|sql| ("source's keys", sql));
        let statements = self.deletion.by_key.loader.explain().into_iter().filter(|(topic, _)| *topic == "sql");
        [("deletes", what)].into_iter().chain(of_source).chain(statements).collect()
    }

    pub fn input_keys(&self) -> InputKeys<'_> {
        InputKeys::new(&self.deletion.by_key, &self.deletion.writer.user.stage.context)
    }

    /// Runs `upsert`, and deletes what is not among the `input` keys or has the `transaction` do so at its end.
    pub fn around(
        &self,
        mut input: InputKeys<'_>,
        transaction: &Shared,
        output: &mut dyn TargetOutput,
        upsert: impl FnOnce(&mut dyn TargetOutput) -> Result<()>,
    ) -> Result<()> {
        let writer = &self.deletion.writer;
        let rejects_are_read = writer.user.stage.rejects_are_read;
        if let Some(keys) = &self.source_keys {
            keys.take().rows()?.try_for_each(|keys| input.add_bare(&keys?))?;
        }
        let InputKeys { rows: input_rows, has_faulty_keys, .. } = input;
        if has_faulty_keys && !rejects_are_read && self.has_whole_input() {
            // The job is to fail with the rejects themselves.
            return upsert(output);
        }
        let mut counts = KeyCounts::default();
        let mut postponed = None;
        transaction.with(|work| {
            let is_referred_to = writer.deletes_by_key() && work.writes_a_child_of(writer);
            work.write(writer, |session, trail| {
                let (_, table) = self.deletion.plan_and_table()?;
                let absent = input.find_absent(session, table, self.deletion.compared.as_deref())?;
                counts = absent.counts;
                self.check_deletion(counts, input_rows, has_faulty_keys)?;
                match counts.to_delete() {
                    0 => {}
                    _ if is_referred_to => {
                        let left = self.deletion.run_early(absent, session, trail)?;
                        postponed = Some(self.deletion.clone().postponed(left));
                    }
                    _ => self.deletion.run(absent, session, trail)?,
                }
                Ok(0)
            })
        })?;
        output.count(self.deletion.done(), counts.to_delete());

        let mut output = CountingOutput { output, inserted: 0, rejected: 0 };
        upsert(&mut output)?;
        let CountingOutput { inserted, rejected, .. } = output;
        if rejected > 0 && !rejects_are_read {
            return Ok(());
        }
        self.check_deletion(counts, input_rows.saturating_sub(rejected), false)?;
        if inserted > counts.new {
            let (_, table) = self.deletion.plan_and_table()?;
            return Err(Error::new(format!(
                "{table} has keys that read like the input's, but the database does not find them"
            ))
            .help("see that the keys have the same type on both sides, and that no other session deletes rows"));
        }
        let kept = counts.stored - counts.to_delete();
        // A row that was marked and has come back counts as updated.
        let most_added = if writer.deletes_by_key() { inserted } else { counts.new };
        let check = self.last_check(kept + inserted..=kept + most_added, counts.given.saturating_sub(rejected));
        transaction.with(|work| {
            work.end_sync_later(postponed, check);
            Ok(())
        })
    }

    /// Refuses a deletion that looks like the result of an input that is not whole, and has so many `good_rows`.
    fn check_deletion(&self, counts: KeyCounts, good_rows: u64, has_faulty_keys: bool) -> Result<()> {
        let (plan, _) = self.deletion.plan_and_table()?;
        let absent = counts.to_delete();
        let stored = format!("{} in {}", names::counted(counts.stored, "row"), plan.extent());
        if absent == 0 {
            Ok(())
        } else if good_rows == 0 && !plan.allow_empty {
            Err(Error::new(format!("the input is empty or all rejected, which would delete {absent} of {stored}"))
                .help("if that is intended, set `allow_empty`"))
        } else if has_faulty_keys {
            Err(Error::new("a key of the input is NULL or not valid, so its stored row might be deleted as absent")
                .help("fix those keys, or leave the rows out with a filter; the method upsert shows them as rejects"))
        } else if let Some(limit) = self.max_absent.filter(|limit| limit.is_passed(absent, Some(counts.stored))) {
            Err(Error::new(format!("the input lacks {absent} of {stored}, more than the limit of {limit}"))
                .help("check that the input is whole, or raise `max_absent`"))
        } else {
            Ok(())
        }
    }

    /// It fails unless the table has the `expected` count of rows, and so one for each of the `keys` that it has taken.
    fn last_check(&self, expected: RangeInclusive<u64>, keys: u64) -> LastStep {
        let deletion = self.deletion.clone();
        let has_whole_input = self.has_whole_input();
        Box::new(move |session, _| {
            let (plan, table) = deletion.plan_and_table()?;
            let name = deletion.writer.user.database.dialect().table(table);
            let found = count_rows(session, &name, deletion.compared.as_deref())?;
            match (expected.contains(&found), keys.saturating_sub(found)) {
                (true, 0) => return Ok(()),
                (true, missing) if !has_whole_input => return report_missing(missing, plan, &deletion.writer),
                _ => {}
            }
            let due = if expected.contains(&found) { keys } else { found.clamp(*expected.start(), *expected.end()) };
            let of_scope = if plan.scope.is_some() {
                "a key of the input may be that of a row outside the scope; or "
            } else {
                ""
            };
            Err(Error::new(format!("after the sync {} has {}, not {due}", plan.extent(), names::counted(found, "row")))
                .help(format!("{of_scope}a trigger, a cascade or another session has added, kept or deleted rows"))
                .in_stage(deletion.writer.name()))
        })
    }
}

/// An incremental source has so many rows that the table lacks, and does not give them since they have not changed.
fn report_missing(count: u64, plan: &Plan, writer: &Writer) -> Result<()> {
    let stage = &writer.user.stage;
    let problem =
        format!("{} lacks {} that the source has below its watermark", plan.extent(), names::counted(count, "row"));
    let source = stage.direct_input.as_ref().map_or("", |input| &input.source);
    let remedy = format!("to compare all rows once, run {}", stage.context.state.command("reset", source));
    // Those may be the rejects of earlier runs, which the user has chosen to go on without.
    if stage.rejects_are_read {
        stage.context.warnings.add(&stage.name, Code::MissingRows, format!("{problem}; {remedy}"));
        return Ok(());
    }
    Err(Error::new(problem).help(remedy).in_stage(&stage.name))
}

struct CountingOutput<'a> {
    output: &'a mut dyn TargetOutput,
    inserted: u64,
    rejected: u64,
}

impl Discards for CountingOutput<'_> {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        self.rejected += rows.num_rows() as u64;
        self.output.rejected(rows)
    }

    fn filtered(&mut self, count: u64) {
        self.output.filtered(count);
    }

    fn count(&mut self, name: &'static str, count: u64) {
        self.inserted += if name == "inserted" { count } else { 0 };
        self.output.count(name, count);
    }
}

impl TargetOutput for CountingOutput<'_> {
    fn written(&mut self, count: u64) {
        self.output.written(count);
    }

    fn gives_up(&mut self) {
        self.output.gives_up();
    }

    fn wait_for_turn(&mut self) -> Result<()> {
        self.output.wait_for_turn()
    }
}
