//! The array-bound strategy: fetch the stored rows of some keys, compare, and send only the changes.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use longshore_model::{Error, Result};

use super::combined::Combined;
use super::compare::Comparer;
use crate::array::{ARRAY_ROWS, next_array, under_savepoint};
use crate::counts::{RoutedRows, Shortfall, first_value};
use crate::driver::{Attempt, Bound, Change, Dialect, Inserter, Keyed, Refusal, Run, Session, Tally};
use crate::rules::Counting;
use crate::{KeyMatch, TableColumn};

/// A statement, and the column of the rows for each of its placeholders.
type Statement = (Bound, Vec<usize>);

pub struct Statements {
    keys: KeyMatch,
    /// Up to its condition.
    select: String,
    /// What follows that condition.
    row_locks: &'static str,
    /// The columns that it selects: the keys, then those that are compared.
    selected: Vec<usize>,
    /// The UPDATE or DELETE for a key that the table has.
    present: Option<Statement>,
    absent: Option<Statement>,
    /// Whether the changes of many keys go in one statement.
    pub are_combined: bool,
}

impl Statements {
    pub fn new(keyed: &Keyed, dialect: &dyn Dialect) -> Self {
        let Keyed { change, table, columns, keys, .. } = keyed;
        let pick = |positions: &[usize]| positions.iter().map(|at| columns[*at].clone()).collect::<Arc<[_]>>();
        let statement = |sql, positions: Vec<usize>| (Bound { sql, parameters: pick(&positions) }, positions);
        let values: Vec<_> = keyed.values().collect();
        let name = dialect.table(&table.id);
        let key_match = KeyMatch::exact(pick(keys));
        let condition = key_match.equals(dialect, values.len() + 1);
        let bound_keys: Vec<_> = key_match.bound(dialect).into_iter().map(|at| keys[at]).collect();
        let present = match change {
            Change::Delete => Some(statement(format!("DELETE FROM {name} WHERE {condition}"), bound_keys)),
            _ if values.is_empty() => None,
            _ => {
                let set = |(number, at): (usize, &usize)| {
                    format!(
                        "{} = {}",
                        dialect.quote(&columns[*at].column.name),
                        dialect.placeholder(number, &columns[*at])
                    )
                };
                let sets = (1..).zip(&values).map(set).collect::<Vec<_>>().join(", ");
                let sql = format!("{} {name} SET {sets} WHERE {condition}", dialect.update_verb());
                Some(statement(sql, [&values[..], &bound_keys].concat()))
            }
        };
        let absent = matches!(change, Change::InsertNew | Change::Upsert)
            .then(|| statement(dialect.insert(&table.id, columns, false), (0..columns.len()).collect()));
        let selected: Vec<_> = keys.iter().copied().chain(keyed.compared()).collect();
        let list = selected.iter().map(|at| dialect.selected(&columns[*at])).collect::<Vec<_>>().join(", ");
        let (hint, row_locks) = match dialect.write_rules().counting {
            Counting::Inexact { after_table, after_condition } if present.is_some() => (after_table, after_condition),
            _ => ("", ""),
        };
        let select = format!("SELECT {list} FROM {name}{hint} WHERE ");
        Self { keys: key_match, select, row_locks, selected, present, absent, are_combined: false }
    }

    pub fn explain(&self, dialect: &dyn Dialect) -> Vec<String> {
        let changes = self.present.iter().chain(&self.absent).map(|(statement, _)| statement.sql.clone());
        [self.select.clone() + &self.keys.condition(dialect, 2, 1) + self.row_locks]
            .into_iter()
            .chain(changes)
            .collect()
    }
}

/// What the table has of one row's key.
#[derive(Clone, Copy, Default)]
struct Stored {
    rows: u64,
    differs: bool,
}

pub struct BoundInserter<'a> {
    session: &'a mut dyn Session,
    write: Write<'a>,
    shortfall: Shortfall,
    routed: RoutedRows,
}

/// What the arrays of one call have come to so far.
#[derive(Default)]
struct Progress {
    tally: Tally,
    /// Whether the database has updated or deleted fewer rows than were found.
    is_short: bool,
    /// Rows that were sent as new, and that the database has not counted.
    not_inserted: u64,
}

struct Write<'a> {
    dialect: &'a dyn Dialect,
    keyed: &'a Keyed,
    statements: &'a Statements,
    selected: Vec<TableColumn>,
    keys: Comparer,
    /// Compares keys as the table does, which may take a round trip.
    table_keys: &'a Comparer,
    /// `None` where only keys are compared.
    values: Option<Comparer>,
}

impl<'a> BoundInserter<'a> {
    pub fn new(
        session: &'a mut dyn Session,
        dialect: &'a dyn Dialect,
        keyed: &'a Keyed,
        statements: &'a Statements,
        table_keys: &'a Comparer,
    ) -> Result<Self> {
        let nullable =
            |own: &TableColumn| TableColumn { column: own.column.clone().with_nullable(true), ..own.clone() };
        let selected: Vec<_> = statements.selected.iter().map(|at| nullable(&keyed.columns[*at])).collect();
        let (keys, values) = selected.split_at(keyed.keys.len());
        let values = (!values.is_empty()).then(|| Comparer::new(values, dialect)).transpose()?;
        let keys = Comparer::new(keys, dialect)?;
        Ok(Self {
            session,
            write: Write { dialect, keyed, statements, selected, keys, table_keys, values },
            shortfall: Shortfall::new(&keyed.table.id, dialect)?,
            routed: RoutedRows::new(&keyed.table.id, dialect)?,
        })
    }
}

impl Inserter for BoundInserter<'_> {
    fn insert(&mut self, runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<Attempt> {
        under_savepoint(self.session, |session| {
            let mut progress = Progress::default();
            let mut sent = 0;
            self.routed.start(&mut |sql| first_value(session, sql))?;
            while let Some(rows) = next_array(runs, ARRAY_ROWS)? {
                if let Some(refusal) = self.write.apply(session, &rows, sent, &mut progress)? {
                    return Ok(Attempt::Refused(refusal));
                }
                sent += rows.num_rows();
            }
            let Progress { mut tally, is_short, not_inserted } = progress;
            let ask = &mut |sql: &str| first_value(session, sql);
            let routed = self.routed.among(not_inserted, ask)?;
            tally.inserted += routed;
            tally.skipped += not_inserted - routed;
            self.shortfall.settle(tally, is_short, ask)
        })
    }
}

fn take(rows: &RecordBatch, positions: &[usize]) -> Result<RecordBatch> {
    Ok(take_record_batch(rows, &UInt64Array::from_iter_values(positions.iter().map(|row| *row as u64)))?)
}

impl Write<'_> {
    /// `sent` rows of the call came before these.
    fn apply(
        &self,
        session: &mut dyn Session,
        rows: &RecordBatch,
        sent: usize,
        progress: &mut Progress,
    ) -> Result<Option<Refusal>> {
        let Some(stored) = self.look_up(session, rows)? else {
            let half = rows.num_rows() / 2;
            let rest = rows.num_rows().div_ceil(2);
            return match self.apply(session, &rows.slice(0, half), sent, progress)? {
                None => self.apply(session, &rows.slice(half, rest), sent + half, progress),
                refusal => Ok(refusal),
            };
        };
        let mut present = Vec::new();
        let mut absent = Vec::new();
        let tally = &mut progress.tally;
        let mut found = 0;
        for (row, stored) in stored.into_iter().enumerate() {
            match (self.keyed.change, stored) {
                (Change::Update | Change::Delete, None | Some(Stored { rows: 0, .. })) => tally.absent.push(sent + row),
                (_, Some(Stored { rows: 0, .. })) => absent.push(row),
                (Change::Delete, Some(Stored { rows, .. })) => {
                    found += rows;
                    present.push(row);
                }
                (Change::Update | Change::Upsert, Some(Stored { differs: true, rows })) if self.values.is_some() => {
                    found += rows;
                    present.push(row);
                }
                _ => tally.unchanged += 1,
            }
        }
        // Sent out of their order, the row that is refused may not be the one that a row-by-row write would refuse.
        let is_in_order = present.is_empty() || absent.is_empty();
        let mut affected = [0, 0];
        let Statements { keys, are_combined, .. } = self.statements;
        let changes = [(&self.statements.present, &present, *are_combined), (&self.statements.absent, &absent, false)];
        for ((statement, chosen, is_combined), affected) in changes.into_iter().zip(&mut affected) {
            let Some((single, columns)) = statement.as_ref().filter(|_| !chosen.is_empty()) else { continue };
            let rows = take(&rows.project(columns)?, chosen)?;
            let attempt = match is_combined {
                true => Combined { dialect: self.dialect, keyed: self.keyed, keys, single }.execute(session, &rows)?,
                false => session.execute_rows(single, &rows)?,
            };
            match attempt {
                Attempt::Inserted(count) => *affected = count,
                Attempt::Refused(refusal) => {
                    let row = refusal.row.filter(|_| is_in_order).and_then(|row| Some(sent + chosen.get(row)?));
                    return Ok(Some(Refusal { row, ..refusal }));
                }
                Attempt::Applied(_) | Attempt::Again => return Err(Error::internal("a bound statement has a tally")),
            }
        }
        let [changed, inserted] = affected;
        self.count_changed(present.len() as u64, found, changed, progress);
        let meant = absent.len() as u64;
        let inserted = if self.is_counted() { inserted.min(meant) } else { meant };
        progress.tally.inserted += inserted;
        progress.not_inserted += meant - inserted;
        Ok(None)
    }

    /// Whether the database says exactly how many rows a statement on this table has reached.
    fn is_counted(&self) -> bool {
        match self.dialect.write_rules().counting {
            Counting::SingleWriter => !self.keyed.table.is_view,
            Counting::Exact { .. } => true,
            Counting::Inexact { .. } => false,
        }
    }

    /// The table had `found` rows for these `keys`, and the database says that it has updated or deleted `affected`.
    fn count_changed(&self, keys: u64, found: u64, affected: u64, progress: &mut Progress) {
        let reached = if self.is_counted() { affected } else { found };
        let skipped = found.saturating_sub(reached).min(keys);
        progress.is_short |= skipped > 0;
        let tally = &mut progress.tally;
        tally.skipped += skipped;
        match (self.keyed.change, &self.dialect.write_rules().counting) {
            (Change::Delete, _) => tally.deleted += reached,
            // The rows were locked, so one that the database leaves out of its count had these values already.
            (_, Counting::Inexact { .. }) => {
                tally.updated += affected.min(keys);
                tally.unchanged += keys.saturating_sub(affected);
            }
            _ => tally.updated += keys - skipped,
        }
    }

    /// For each row, what is stored under its key, or `None` if an earlier row has that key too. There is no answer if
    /// the database finds keys equal that are not the same, as a caseless collation does, unless there is one row.
    fn look_up(&self, session: &mut dyn Session, rows: &RecordBatch) -> Result<Option<Vec<Option<Stored>>>> {
        let rows = rows.project(&self.statements.selected)?;
        let width = self.keyed.keys.len();
        let compared = |batch: &RecordBatch| -> Result<_> {
            let (keys, values) = batch.columns().split_at(width);
            Ok((self.keys.rows(keys)?, self.values.as_ref().map(|comparer| comparer.rows(values)).transpose()?))
        };
        let (keys, values) = compared(&rows)?;
        let mut firsts = HashMap::with_capacity(rows.num_rows());
        let is_first = |(row, key)| (*firsts.entry(key).or_insert(row) == row).then_some(Stored::default());
        let mut stored: Vec<_> = keys.iter().enumerate().map(is_first).collect();
        let (asked, mut has_strays): (Vec<_>, _) =
            ((0..stored.len()).filter(|row| stored[*row].is_some()).collect(), false);

        self.fetch(session, &take(&rows, &asked)?, &mut |found, is_faulty| {
            let (found_keys, found_values) = compared(found)?;
            for (at, key) in found_keys.iter().enumerate() {
                let row = firsts.get(&key).copied().or((rows.num_rows() == 1).then_some(0));
                has_strays |= row.is_none();
                if let Some((row, stored)) = row.and_then(|row| Some((row, stored[row].as_mut()?))) {
                    let both = values.as_ref().zip(found_values.as_ref());
                    stored.rows += 1;
                    stored.differs |= is_faulty(at) || both.is_some_and(|(new, old)| new.row(row) != old.row(at));
                }
            }
            Ok(())
        })?;

        // A key that seems absent may be another spelling of one that was found.
        let unfound: Vec<_> = asked.iter().copied().filter(|row| stored[*row].is_some_and(|s| s.rows == 0)).collect();
        let has_text = self.selected[..width].iter().any(|key| key.column.data_type.is_text());
        if has_text && !has_strays && (1..asked.len()).contains(&unfound.len()) {
            self.fetch(session, &take(&rows, &unfound)?, &mut |found, _| {
                has_strays |= found.num_rows() > 0;
                Ok(())
            })?;
        }
        // Or it may be another spelling of an earlier new one. For an upsert the caller has seen to that.
        if self.keyed.change == Change::InsertNew
            && self.table_keys.has_identities()
            && !has_strays
            && unfound.len() > 1
        {
            let keys = self.table_keys.rows(&take(&rows, &unfound)?.columns()[..width])?;
            let mut seen = HashSet::with_capacity(unfound.len());
            for (row, _) in unfound.iter().zip(keys.iter()).filter(|(_, key)| !seen.insert(*key)) {
                stored[*row] = None;
            }
        }
        Ok((!has_strays).then_some(stored))
    }

    /// `rows` start with the keys.
    fn fetch(&self, session: &mut dyn Session, rows: &RecordBatch, found: &mut Found<'_>) -> Result<()> {
        let Statements { keys, select, row_locks, .. } = self.statements;
        keys.ask(self.dialect, &rows.columns()[..self.keyed.keys.len()], |condition, keys| {
            let query = Bound {
                sql: format!("{select}{}{row_locks}", condition.sql),
                parameters: condition.parameters.clone(),
            };
            session.query(&query, keys.columns(), &self.selected, &mut |batch, faults| {
                found(&batch, &|row| faults.contains(row))
            })
        })
    }
}

/// Takes stored rows, and a test for those with a value that could not be read.
type Found<'a> = dyn FnMut(&RecordBatch, &dyn Fn(usize) -> bool) -> Result<()> + 'a;
