//! What `sync` adds to an upsert: it deletes the rows whose keys the input lacks.
//!
//! They go before the upsert, so that a new row can take over a unique value of an old one. But rows of the job's other
//! targets may refer to them until those targets have had their turns. Then they go at the job's end, children first.

mod deletion;

use std::sync::Arc;

use arrow::array::RecordBatch;
use deletion::Deletion;
use longshore_model::connector::{Discards, Fact, TargetOutput};
use longshore_model::limit::RowLimit;
use longshore_model::{Error, Result, Schema, names};

use crate::WriteDb;
use crate::columns::{find_keys, match_columns};
use crate::driver::Change;
use crate::keyed::{InputKeys, KeyCounts, KeyedWrite};
use crate::plan::Plan;
use crate::schedule::Writer;
use crate::transaction::Shared;

pub struct Syncing {
    deletion: Arc<Deletion>,
    max_absent: Option<RowLimit>,
}

impl Syncing {
    /// `None` for another method.
    pub fn plan(writer: &Arc<Writer>, options: &WriteDb, input: &Schema) -> Result<Option<Self>> {
        let Some(plan) = writer.plan.as_ref().filter(|plan| plan.syncs) else { return Ok(None) };
        let table = &plan.table;
        let keys = find_keys(options, table)?;
        let are_keys_unique = !table.primary_key.is_empty() && table.primary_key.iter().all(|key| keys.contains(key));
        if plan.scope.is_some() && !are_keys_unique {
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
        if input.faulty > 0 && !writer.user.stage.rejects_are_read {
            // The job is to fail with the rejects themselves.
            return upsert(output);
        }
        let input_rows = input.rows;
        let faulty_keys = input.faulty;
        let mut postponed = None;
        transaction.with(|work| {
            let is_referred_to = work.has_rows_that_refer_to(writer);
            work.write(writer, |session, trail| {
                let (plan, table) = self.deletion.plan_and_table()?;
                let absent = input.find_absent(session, table, plan.scope.as_ref().map(|scope| &*scope.condition))?;
                self.check(plan, absent.counts, input_rows, faulty_keys)?;
                output.count("deleted", absent.counts.to_delete());
                match absent.counts.to_delete() {
                    0 => {}
                    _ if is_referred_to => postponed = Some(absent),
                    _ => self.deletion.run(absent, session, trail)?,
                }
                Ok(0)
            })
        })?;
        let mut output = CountingRejects { output, rejected: 0 };
        upsert(&mut output)?;
        let Some(absent) = postponed else { return Ok(()) };
        let at_the_end = self.deletion.clone().postponed(absent, output.rejected);
        transaction.with(|work| {
            work.delete_at_the_end(at_the_end);
            Ok(())
        })
    }

    /// Refuses a deletion that looks like the result of an input that is not whole.
    fn check(&self, plan: &Plan, counts: KeyCounts, input_rows: u64, faulty_keys: u64) -> Result<()> {
        let absent = counts.to_delete();
        let part = if plan.scope.is_some() { "the scope of " } else { "" };
        let stored = format!("{} in {part}{}", names::counted(counts.stored, "row"), plan.table.id);
        if absent == 0 {
            Ok(())
        } else if input_rows == 0 && !plan.allow_empty {
            Err(Error::new(format!("the input is empty, which would delete the {stored}"))
                .help("if that is intended, set `allow_empty`"))
        } else if faulty_keys > 0 {
            let faulty = names::counted(faulty_keys, "row");
            Err(Error::new(format!(
                "the key is NULL or not valid in {faulty}, whose stored rows might be deleted as absent"
            ))
            .help("fix those keys, or leave the rows out with a filter"))
        } else if let Some(limit) = self.max_absent.filter(|limit| limit.is_passed(absent, Some(counts.stored))) {
            Err(Error::new(format!("the input lacks {absent} of {stored}, more than the limit of {limit}"))
                .help("check that the input is whole, or raise `max_absent`"))
        } else {
            Ok(())
        }
    }
}

struct CountingRejects<'a> {
    output: &'a mut dyn TargetOutput,
    rejected: u64,
}

impl Discards for CountingRejects<'_> {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        self.rejected += rows.num_rows() as u64;
        self.output.rejected(rows)
    }

    fn filtered(&mut self, count: u64) {
        self.output.filtered(count);
    }

    fn count(&mut self, name: &'static str, count: u64) {
        self.output.count(name, count);
    }
}

impl TargetOutput for CountingRejects<'_> {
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
