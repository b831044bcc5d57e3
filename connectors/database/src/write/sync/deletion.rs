//! Deleting the absent rows, or marking them. One that the database refuses fails the job.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use longshore_model::connector::{Discards, Encoded, TargetOutput};
use longshore_model::rejects::{Faults, reject_schema};
use longshore_model::replay::Replay;
use longshore_model::{Column, Error, Result, Schema};

use crate::columns::Matched;
use crate::driver::{Change, Session};
use crate::encode::{flag_value, flags};
use crate::keyed::{Absent, KeyedWrite};
use crate::load::Load;
use crate::plan::Plan;
use crate::schedule::Writer;
use crate::transaction::{LastStep, Trail};
use crate::write::guards;
use crate::{TableId, batch_of, cascades, structure};

/// In a table that refers to itself, each round deletes at least one level of a hierarchy.
const MOST_ROUNDS: usize = 100;

pub struct Deletion {
    pub writer: Arc<Writer>,
    pub by_key: KeyedWrite,
    /// The condition for the stored rows that are compared with the input: those of the scope that are not marked.
    pub compared: Option<String>,
    /// The column that marks a row, and the SQL that sets it.
    mark: Option<(Column, String)>,
    /// Whether a new row may need a unique value of an absent one, and deleting that early can change no other table.
    frees_values: bool,
}

impl Deletion {
    pub fn plan(writer: &Arc<Writer>, plan: &Plan, keys: Matched, input: &Schema) -> Result<Self> {
        let dialect = writer.user.database.dialect();
        let mut conditions = Vec::from_iter(plan.scope_condition().map(str::to_owned));
        let mut mark = None;
        let (change, matched) = match plan.absent_flag.map(|position| &plan.table.columns[position]) {
            None => (Change::Delete, keys),
            Some(flag) => {
                let name = dialect.quote(&flag.column.name);
                let (data_type, text) = flag_value(true, &flag.column);
                let value = dialect.literal(data_type, text)?;
                conditions.push(format!("({name} IS NULL OR {name} <> {value})"));
                mark = Some((flag.column.clone(), format!("{name} = {value}")));
                (Change::Update, keys.flagged(flag, true))
            }
        };
        Ok(Self {
            writer: writer.clone(),
            by_key: KeyedWrite::plan(writer, &plan.table, change, &matched, input)?,
            compared: (!conditions.is_empty()).then(|| conditions.join(" AND ")),
            frees_values: mark.is_none() && frees_values(writer, plan)?,
            mark,
        })
    }

    /// What becomes of an absent row. It is also the name of their count.
    pub fn done(&self) -> &'static str {
        if self.mark.is_some() { "marked" } else { "deleted" }
    }

    /// The table is the one that takes the rows, which may have a staging name. That is known once the tables are prepared.
    pub fn plan_and_table(&self) -> Result<(&Plan, &TableId)> {
        let found = self.writer.plan.as_ref().zip(self.writer.destination().map(|table| &table.id));
        found.ok_or_else(|| Error::internal("a sync has no table"))
    }

    pub fn run(&self, Absent { keys, counts }: Absent<'_>, session: &mut dyn Session, trail: &mut Trail) -> Result<()> {
        let (plan, table) = self.plan_and_table()?;
        self.note(plan, trail);
        if counts.keyless > 0 {
            session.execute(&self.statement_for_keyless_rows(table))?;
        }
        if counts.absent > 0 { self.delete_keys(keys, plan, session, false).map(drop) } else { Ok(()) }
    }

    /// Deletes those of the `absent` rows that nothing refers to, where that may be needed. Returns the others.
    pub fn run_early<'a>(
        &'a self,
        absent: Absent<'a>,
        session: &mut dyn Session,
        trail: &mut Trail,
    ) -> Result<Absent<'a>> {
        if !self.frees_values || absent.counts.absent == 0 {
            return Ok(absent);
        }
        let (plan, _) = self.plan_and_table()?;
        self.note(plan, trail);
        let refused = self.delete_keys(absent.keys, plan, session, true)?;
        Ok(Absent { keys: refused.unwrap_or_else(|| Replay::on_disk(&self.writer.user.stage.context)), ..absent })
    }

    fn note(&self, plan: &Plan, trail: &mut Trail) {
        let note = format!("stage {:?} has {} rows that its input lacks", self.writer.name(), self.done());
        if plan.is_transactional { trail.note(note) } else { trail.note_for_good(note) }
    }

    /// The same as a step for the job's end.
    pub fn postponed(self: Arc<Self>, Absent { keys, counts }: Absent<'_>) -> LastStep {
        let keys = keys.detach();
        Box::new(move |session, trail| {
            let keys = keys.attach(&self.writer.user.stage.context);
            self.run(Absent { keys, counts }, session, trail).map_err(|error| error.in_stage(self.writer.name()))
        })
    }

    fn statement_for_keyless_rows(&self, table: &TableId) -> String {
        let dialect = self.writer.user.database.dialect();
        let is_null =
            self.by_key.keys.columns().iter().map(|key| format!("{} IS NULL", dialect.quote(&key.column.name)));
        let compared = self.compared.as_ref().map(|condition| format!(" AND {condition}")).unwrap_or_default();
        let table = dialect.table(table);
        let verb = match &self.mark {
            Some((_, assignment)) => format!("UPDATE {table} SET {assignment}"),
            None => format!("DELETE FROM {table}"),
        };
        format!("{verb} WHERE ({}){compared}", Vec::from_iter(is_null).join(" OR "))
    }

    /// If it `may_leave` keys, it tries each once and returns those that are refused.
    fn delete_keys<'a>(
        &'a self,
        mut keys: Replay<'a>,
        plan: &Plan,
        session: &mut dyn Session,
        may_leave: bool,
    ) -> Result<Option<Replay<'a>>> {
        let context = &self.writer.user.stage.context;
        let columns = &self.by_key.keys.fit.checked;
        let reject_schema = reject_schema(columns.columns())?;
        let mut load = Load::new(context, &reject_schema);
        self.by_key.adjust(&mut load);
        let mut outcome = DeletedRows { deleted: 0, refused: None, last_refusal: None };
        let encode = |keys: Result<RecordBatch>| {
            let rows = columns.batch(keys?.columns().to_vec())?;
            let mut faults = Faults::default();
            let marks = self.mark.as_ref().map(|(column, _)| flags(true, column, rows.num_rows())).transpose()?;
            let piece =
                self.by_key.pack(batch_of(rows.columns().iter().cloned().chain(marks).collect())?, &mut faults)?;
            Ok(Encoded { rows, faults, piece })
        };
        let verb = if self.mark.is_some() { "mark" } else { "delete" };
        let cannot = |error: Error| match error.is_cancelled() {
            true => error,
            false => error.context(format!("cannot {verb} a row of {} that the input lacks", plan.table.id)),
        };
        // A row that others of its table refer to is refused until they have gone, and so is tried again.
        let refers_to_itself = self.mark.is_none() && plan.table.parents.contains(&plan.table.id);
        for round in 1.. {
            let deleted_before = outcome.deleted;
            outcome.refused =
                (may_leave || (refers_to_itself && round < MOST_ROUNDS)).then(|| Replay::on_disk(context));
            let mut batches = keys.rows()?.map(encode);
            self.by_key
                .with_inserter(&self.writer, session, |inserter| {
                    guards::guarded(&self.writer, inserter, |inserter| load.run(inserter, &mut batches, &mut outcome))
                })
                .map_err(cannot)?;
            match outcome.last_refusal.take().zip(outcome.refused.take()) {
                None => break,
                Some((_, refused)) if may_leave => return Ok(Some(refused)),
                Some((refusal, _)) if outcome.deleted == deleted_before => return Err(cannot(refusal)),
                Some((_, refused)) => keys = refused,
            }
        }
        Ok(None)
    }
}

fn frees_values(writer: &Writer, plan: &Plan) -> Result<bool> {
    let database = &*writer.user.database;
    let is_referred_to = !plan.table.children.is_empty() || plan.table.parents.contains(&plan.table.id);
    if !is_referred_to || !plan.is_transactional || plan.makes_table() {
        return Ok(false);
    }
    Ok(structure::has_unique_index(database, &plan.table)? && !cascades::deletions_act(database, &plan.table)?)
}

struct DeletedRows<'a> {
    deleted: u64,
    /// The keys to try again. Without it, a refusal fails the job.
    refused: Option<Replay<'a>>,
    last_refusal: Option<Error>,
}

impl Discards for DeletedRows<'_> {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        // The keys are followed by the code and the reason.
        let keys = rows.num_columns() - 2;
        let reason = rows.column(keys + 1).as_string::<i32>().iter().flatten().next().unwrap_or_default();
        let refusal = Error::new(reason).help(
            "if rows of other tables refer to it, sync those in the same job; for a cycle of foreign keys, set `constraints` to disable",
        );
        let Some(refused) = &mut self.refused else { return Err(refusal) };
        self.last_refusal = Some(refusal);
        refused.push(rows.project(&Vec::from_iter(0..keys))?)
    }

    fn filtered(&mut self, _count: u64) {}

    fn count(&mut self, name: &'static str, count: u64) {
        self.deleted += if name == "deleted" { count } else { 0 };
    }
}

impl TargetOutput for DeletedRows<'_> {
    fn written(&mut self, _count: u64) {}
}
