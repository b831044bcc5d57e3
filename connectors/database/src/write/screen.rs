//! What is learned of a chunk of rows before it is sent: which are outside the scope, and which lack a parent.

use std::sync::Arc;

use longshore_model::connector::{Encoded, Fact, TargetOutput};
use longshore_model::rejects::Fault;
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{Error, Result, names};

use super::chunks::Chunks;
use super::probe::Probe;
use crate::TableColumn;
use crate::catalog::inspect;
use crate::counts::count_rows;
use crate::driver::{Attempt, Inserter, Packed, Run, Session};
use crate::load::{Batches, Ledger, Load, Outcome};
use crate::plan::Plan;
use crate::rules::about;
use crate::schedule::Writer;
use crate::sql::Words;
use crate::staging::{Chunk, undone};

const OUT_OF_SCOPE: &str = "out_of_scope";

/// Lends an inserter on that session to the work.
pub type WithInserter<'a> =
    dyn FnMut(&mut dyn Session, &mut dyn FnMut(&mut dyn Inserter) -> Result<()>) -> Result<()> + 'a;

#[derive(Default)]
pub struct Screen {
    outside_scope: Option<Probe>,
    /// One for each foreign key.
    orphans: Vec<Probe>,
    /// Whether a row gets the same verdict whichever rows have been sent before it.
    are_rows_independent: bool,
}

impl Screen {
    /// For a method that only adds rows, with the `sent` columns.
    pub fn plan(writer: &Writer, sent: &[TableColumn]) -> Result<Self> {
        let Some(plan) = &writer.plan else { return Ok(Self::default()) };
        let of_scope = Self::of_scope(writer, sent)?;
        let (orphans, are_rows_independent) = orphan_probes(writer, plan, sent)?;
        Ok(Self { orphans, are_rows_independent, ..of_scope })
    }

    /// For any other method.
    pub fn of_scope(writer: &Writer, sent: &[TableColumn]) -> Result<Self> {
        let Some(plan) = &writer.plan else { return Ok(Self::default()) };
        let outside_scope = scope_probe(writer, plan, sent).map_err(|error| error.at("scope"))?;
        Ok(Self { outside_scope, ..Self::default() })
    }

    pub fn explain(&self) -> Vec<Fact> {
        let scope = self.outside_scope.as_ref().map(|_| "a row outside the scope is a reject");
        let orphans =
            self.orphans.first().map(|_| "parents are looked up first, and a row that has none is sent alone");
        scope.into_iter().chain(orphans).map(|fact| ("checks", fact.to_owned())).collect()
    }

    /// Does what [`Load::run`] does. Rows that `are_suspects` of the staged route are each tried only once.
    pub fn run(
        &self,
        (writer, load): (&Writer, &Load<'_>),
        (input, are_suspects): (&mut Batches<'_>, bool),
        session: &mut dyn Session,
        with_inserter: &mut WithInserter<'_>,
        output: &mut dyn TargetOutput,
    ) -> Result<Outcome> {
        let mut ledger = Ledger::new(load, output);
        let mut outcome = Outcome::default();
        let is_idle = self.outside_scope.is_none() && self.orphans.is_empty();
        self.outside_scope
            .iter()
            .try_for_each(|probe| probe.begin(session, writer.user.database.dialect()).map_err(unusable_scope))?;
        let mut has_ended = is_idle;
        while !has_ended {
            let Chunk { mut batches, is_last } = Chunk::draw(input, load.most_bytes / 4)?;
            has_ended = is_last;
            if batches.is_empty() {
                break;
            }
            self.reject_outsiders(writer, &mut batches, session)?;
            let mut orphans = self.find_orphans(writer, &batches, session)?;
            if self.are_rows_independent && !orphans.is_empty() && !are_suspects {
                undone(session, |session| try_first(&mut batches, &orphans, session, with_inserter))?;
                orphans.clear();
            }
            let mut batches = batches.into_iter().map(Ok);
            with_inserter(session, &mut |inserter| {
                // The database is still the judge of an orphan. Sent alone, it takes no other rows down with it.
                let mut chunks = Chunks::new(&mut batches);
                let mut sent = 0;
                for orphan in &orphans {
                    load.feed(inserter, &mut chunks.next(orphan - sent), &mut ledger)?;
                    load.feed(inserter, &mut chunks.next(1), &mut ledger)?;
                    sent = orphan + 1;
                }
                load.feed(inserter, &mut chunks.next(usize::MAX), &mut ledger)
            })?;
        }
        with_inserter(session, &mut |inserter| {
            if is_idle {
                load.feed(inserter, input, &mut ledger)?;
            }
            outcome = ledger.close(inserter)?;
            Ok(())
        })?;
        Ok(outcome)
    }

    fn find_orphans(
        &self,
        writer: &Writer,
        batches: &[Encoded<Packed>],
        session: &mut dyn Session,
    ) -> Result<Vec<usize>> {
        let mut orphans = Vec::new();
        for probe in &self.orphans {
            orphans.extend(probe.matching(batches, session, writer.user.database.dialect())?);
        }
        orphans.sort_unstable();
        orphans.dedup();
        Ok(orphans)
    }

    fn reject_outsiders(
        &self,
        writer: &Writer,
        batches: &mut [Encoded<Packed>],
        session: &mut dyn Session,
    ) -> Result<()> {
        let Some(probe) = &self.outside_scope else { return Ok(()) };
        let text_format = TextFormat::standard(writer.user.stage.context.zone);
        let mut outsiders = probe.matching(batches, session, writer.user.database.dialect())?.into_iter().peekable();
        let mut first_row = 0;
        for Encoded { rows, faults, piece } in batches {
            let end = first_row + rows.num_rows();
            let text = |(position, own): (usize, &TableColumn)| {
                Ok((
                    own.column.name.clone(),
                    ColumnText::new(piece.values.column(position), own.column.data_type, &text_format)?,
                ))
            };
            let texts = probe.columns().map(text).collect::<Result<Vec<_>>>()?;
            while let Some(row) = outsiders.next_if(|row| *row < end).map(|row| row - first_row) {
                let values = texts.iter().map(|(name, text)| match text.is_null(row) {
                    true => format!("{name} is NULL"),
                    false => format!("{name} is {}", names::quote_value(&text.to_text(row))),
                });
                let reason = format!("the row is outside the scope: {}", Vec::from_iter(values).join(", "));
                faults.add(row, Fault::new(OUT_OF_SCOPE, reason));
            }
            first_row = end;
        }
        Ok(())
    }
}

/// Gives each of the `orphans` that the database refuses its fault, so that all other rows can then go as one statement.
fn try_first(
    batches: &mut [Encoded<Packed>],
    orphans: &[usize],
    session: &mut dyn Session,
    with_inserter: &mut WithInserter<'_>,
) -> Result<()> {
    with_inserter(session, &mut |inserter| {
        let mut orphans = orphans.iter().peekable();
        let mut first_row = 0;
        for Encoded { rows, faults, piece } in &mut *batches {
            let batch = Arc::new(piece.clone());
            let end = first_row + rows.num_rows();
            while let Some(row) = orphans.next_if(|row| **row < end).map(|row| row - first_row) {
                let alone = Run { batch: batch.clone(), rows: row..row + 1 };
                if let Attempt::Refused(refusal) = inserter.insert(&mut [Ok(alone)].into_iter())? {
                    faults.add(row, refusal.fault);
                }
            }
            first_row = end;
        }
        Ok(())
    })
}

/// Fails unless the scope has the rows that were `written`. One that is outside it would be doubled by the next reload.
pub fn check_scope(writer: &Writer, written: u64, session: &mut dyn Session) -> Result<()> {
    let Some(Plan { table, scope: Some(scope), .. }) = &writer.plan else { return Ok(()) };
    let name = writer.user.database.dialect().table(&table.id);
    if count_rows(session, &name, Some(&scope.condition))? >= written {
        return Ok(());
    }
    Err(Error::new(format!("rows that were written to {} are not in the scope as it stores them", table.id))
        .help("make the condition depend only on values that the input has and no trigger changes")
        .at("scope"))
}

fn scope_probe(writer: &Writer, plan: &Plan, sent: &[TableColumn]) -> Result<Option<Probe>> {
    let Some(scope) = &plan.scope else { return Ok(None) };
    let database = &writer.user.database;
    let table = &plan.table.id;
    let dialect = database.dialect();
    let words = Words::of(&scope.condition, dialect.syntax());
    if !words.is_enclosed() {
        return Err(Error::new("the scope is not one condition").help("check its brackets"));
    }
    if words.selects_from(&table.name) {
        return Err(Error::new(format!("the scope reads {table}, and so would change as its rows are deleted"))
            .help("find the value in an earlier step, and pass it as a parameter"));
    }
    let is_outside = format!("CASE WHEN {} THEN 0 ELSE 1 END = 1", scope.condition);
    let probe = Probe::new(table, &dialect.quote(&table.name), &is_outside, sent, writer);
    let probe = probe.ok_or_else(|| {
        unusable_scope(Error::new(format!(
            "it names no column of the input, which has {}",
            names::list(sent.iter().map(|own| &own.column.name))
        )))
    })?;
    // What `before_sql` makes is not there yet.
    if writer.user.hooks.before.is_empty() {
        database.inspect(&mut |reader| probe.check(reader, dialect)).map_err(unusable_scope)?;
    }
    Ok(Some(probe))
}

fn unusable_scope(error: Error) -> Error {
    error.context("cannot tell which rows are in the scope").help("give a condition on columns that the input has")
}

/// Without a reader of rejects the first orphan fails the job, so there is nothing to gain. They come with whether the
/// table judges each row by itself.
fn orphan_probes(writer: &Writer, plan: &Plan, sent: &[TableColumn]) -> Result<(Vec<Probe>, bool)> {
    let database = &*writer.user.database;
    let table = &plan.table;
    let dialect = database.dialect();
    // A trigger may make the parent or change the key, and `before_sql` may switch the check off.
    let is_plain = !table.has_before_trigger && writer.user.hooks.before.is_empty() && plan.switches.is_empty();
    let gains = writer.user.stage.rejects_are_read && !table.parents.is_empty() && is_plain;
    let Some(query) = dialect.write_rules().orphans.filter(|_| gains) else { return Ok(Default::default()) };
    let conditions = inspect(database, &about(query, &table.id, dialect)?)?;
    let probes =
        conditions.iter().filter_map(|[condition, _]| Probe::new(&table.id, "staged", condition, sent, writer));
    // A key may have a column that the input lacks, and a user who may insert need not have the right to select.
    let probes = probes.filter(|probe| database.inspect(&mut |reader| probe.check(reader, dialect)).is_ok());
    Ok((probes.collect(), conditions.iter().all(|[_, are_rows_independent]| are_rows_independent == "Y")))
}
