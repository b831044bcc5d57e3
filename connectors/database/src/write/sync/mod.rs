//! What `sync` adds to an upsert: it deletes the rows whose keys the input lacks.
//!
//! They go before the upsert, so that a new row can take over a unique value of an old one. But rows of the job's other
//! targets may refer to them until those targets have had their turns. Then they go at the job's end, children first.
//! Before the commit the table's rows are counted, since triggers and cascades can make a statement's own count untrue.

mod deletion;

use std::sync::Arc;

use arrow::array::RecordBatch;
use deletion::Deletion;
use longshore_model::connector::{Discards, Fact, TargetOutput};
use longshore_model::limit::RowLimit;
use longshore_model::{Error, Result, Schema, names};

use crate::WriteDb;
use crate::columns::{find_keys, match_columns};
use crate::counts::count_rows;
use crate::driver::Change;
use crate::keyed::{InputKeys, KeyCounts, KeyedWrite};
use crate::schedule::Writer;
use crate::transaction::{LastStep, Shared};

pub struct Syncing {
    deletion: Arc<Deletion>,
    max_absent: Option<RowLimit>,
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
        let by_key = KeyedWrite::plan(writer, table, Change::Delete, &matched.only_keys(), input)?;
        let deletion = Arc::new(Deletion { writer: writer.clone(), by_key });
        Ok(Some(Self { deletion, max_absent: options.max_absent }))
    }

    pub fn explain(&self) -> Vec<Fact> {
        let what = "the stored keys are read, and the rows whose keys the input lacks are deleted".to_owned();
        let statements = self.deletion.by_key.loader.explain().into_iter().filter(|(topic, _)| *topic == "sql");
        [("deletes", what)].into_iter().chain(statements).collect()
    }

    pub fn input_keys(&self) -> InputKeys<'_> {
        InputKeys::new(&self.deletion.by_key, &self.deletion.writer.user.stage.context)
    }

    /// Runs `upsert`, and deletes what is not among the `input` keys or has the `transaction` do so at its end.
    pub fn around(
        &self,
        input: InputKeys<'_>,
        transaction: &Shared,
        output: &mut dyn TargetOutput,
        upsert: impl FnOnce(&mut dyn TargetOutput) -> Result<()>,
    ) -> Result<()> {
        let writer = &self.deletion.writer;
        let rejects_are_read = writer.user.stage.rejects_are_read;
        let InputKeys { rows: input_rows, has_faulty_keys, .. } = input;
        if has_faulty_keys && !rejects_are_read {
            // The job is to fail with the rejects themselves.
            return upsert(output);
        }
        let mut counts = KeyCounts::default();
        let mut postponed = None;
        transaction.with(|work| {
            let is_referred_to = work.writes_a_child_of(writer);
            work.write(writer, |session, trail| {
                let (plan, table) = self.deletion.plan_and_table()?;
                let absent = input.find_absent(session, table, plan.scope_condition())?;
                counts = absent.counts;
                self.check_deletion(counts, input_rows, has_faulty_keys)?;
                match counts.to_delete() {
                    0 => {}
                    _ if is_referred_to => postponed = Some(self.deletion.clone().postponed(absent)),
                    _ => self.deletion.run(absent, session, trail)?,
                }
                Ok(0)
            })
        })?;
        output.count("deleted", counts.to_delete());

        let mut output = CountingOutput { output, inserted: 0, rejected: 0 };
        upsert(&mut output)?;
        let CountingOutput { inserted, rejected, .. } = output;
        if rejected > 0 && !rejects_are_read {
            return Ok(());
        }
        self.check_deletion(counts, input_rows - rejected, false)?;
        if inserted > counts.new {
            let (_, table) = self.deletion.plan_and_table()?;
            return Err(Error::new(format!(
                "{table} has keys that read like the input's, but the database does not find them"
            ))
            .help("see that the keys have the same type on both sides, and that no other session deletes rows"));
        }
        let expected = counts.stored - counts.to_delete() + inserted;
        let check = self.last_check(expected, counts.given.saturating_sub(rejected));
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
    fn last_check(&self, expected: u64, keys: u64) -> LastStep {
        let deletion = self.deletion.clone();
        Box::new(move |session, _| {
            let (plan, table) = deletion.plan_and_table()?;
            let name = deletion.writer.user.database.dialect().table(table);
            let found = count_rows(session, &name, plan.scope_condition())?;
            if found == expected && found >= keys {
                return Ok(());
            }
            let due = if found == expected { keys } else { expected };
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
