//! Asking the database which rows of the input meet a condition, before any of them is written.
//!
//! The values have to compare by the table's types and collations. So they are put below its own columns in a UNION, or
//! into a temporary table that is made from those.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::Int32Type;
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use longshore_model::connector::Encoded;
use longshore_model::names::NameIndex;
use longshore_model::{Column, DataType, Error, Result};
use parking_lot::Mutex;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::driver::{Attempt, Bound, Dialect, Packed, Reader, Savepoint, Session};
use crate::rules::RowList;
use crate::schedule::Writer;
use crate::sql::Words;
use crate::{TableColumn, TableId, batch_of, column_list};

/// The column that tells the rows apart.
const NUMBER: &str = "longshore_row";
/// A database plans a SELECT for each row far more slowly than a list of values.
const MOST_SELECTS: usize = 128;
/// What one answer takes in memory.
const ANSWER_BYTES: usize = 128;

pub struct Probe {
    /// Those that the condition names, and their positions among the columns that are sent.
    columns: Arc<[TableColumn]>,
    positions: Vec<usize>,
    /// Quoted.
    table: String,
    /// What follows the rows in the question.
    end: String,
    /// Whether the values with each hash meet the condition. Keys and dates repeat, so most need no further question.
    answers: Mutex<HashMap<u128, bool>>,
    most_answers: usize,
}

impl Probe {
    /// `condition` calls the row `alias`. `None` if it names none of the `sent` columns.
    pub fn new(table: &TableId, alias: &str, condition: &str, sent: &[TableColumn], writer: &Writer) -> Option<Self> {
        let dialect = writer.user.database.dialect();
        let index = NameIndex::new(sent.iter().map(|own| &own.column.name));
        let mut positions: Vec<_> =
            Words::of(condition, dialect.syntax()).names().filter_map(|name| index.find(&name)).collect();
        positions.sort_unstable();
        positions.dedup();
        let columns: Arc<[_]> = positions.iter().map(|position| sent[*position].clone()).collect();
        (!positions.is_empty()).then(|| Self {
            table: dialect.table(table),
            end: format!(") {alias} WHERE {condition}"),
            columns,
            positions,
            answers: Mutex::default(),
            most_answers: writer.user.stage.context.limits.buffer_bytes() / ANSWER_BYTES,
        })
    }

    pub fn columns(&self) -> impl Iterator<Item = (usize, &TableColumn)> {
        self.positions.iter().copied().zip(&*self.columns)
    }

    /// Selects no row, in the columns' types.
    fn heading(&self, dialect: &dyn Dialect) -> String {
        format!("SELECT 0 AS {NUMBER}, {} FROM {} WHERE 1 = 0", column_list(dialect, &*self.columns), self.table)
    }

    fn question(&self, rows: &str) -> String {
        format!("SELECT {NUMBER} FROM ({rows}{}", self.end)
    }

    fn temporary_table(&self) -> String {
        format!("longshore_probe_{:x}", xxh3_64(self.question(&self.table).as_bytes()))
    }

    /// Fails if the condition has a mistake, or needs a column that is not sent.
    pub fn check(&self, reader: &mut dyn Reader, dialect: &dyn Dialect) -> Result<()> {
        reader.query(&Bound::plain(self.question(&self.heading(dialect))), &[], &[answer()], &mut |_, _| Ok(()))
    }

    /// Comes before [`Self::matching`], in which an error is then known to be about a value.
    pub fn begin(&self, session: &mut dyn Session, dialect: &dyn Dialect) -> Result<()> {
        if let RowList::Temporary { options, .. } = dialect.write_rules().row_list {
            // The outer join takes NOT NULL off the columns.
            session.execute(&format!(
                "CREATE TEMPORARY TABLE IF NOT EXISTS {}{options} AS SELECT 0 AS {NUMBER}, {} \
                 FROM (SELECT 0 AS longshore_none) longshore_none LEFT JOIN {} ON 1 = 0 WHERE 1 = 0",
                self.temporary_table(),
                column_list(dialect, &*self.columns),
                self.table
            ))?;
        }
        let nulls = self.columns.iter().map(|column| new_null_array(&column.column.data_type.arrow(), 1));
        self.ask_and_undo(&Vec::from_iter(nulls), &[0], session, dialect)?.map(drop)
    }

    /// The rows of `batches` without a fault that meet the condition, counted through all of them and in order. Those
    /// whose values the database cannot judge are left for the load to refuse.
    pub fn matching(
        &self,
        batches: &[Encoded<Packed>],
        session: &mut dyn Session,
        dialect: &dyn Dialect,
    ) -> Result<Vec<usize>> {
        let whole = |position: &usize| {
            concat(&Vec::from_iter(batches.iter().map(|batch| &**batch.piece.values.column(*position))))
        };
        let values = self.positions.iter().map(whole).collect::<Result<Vec<_>, _>>()?;
        let fields = values.iter().map(|array| SortField::new(array.data_type().clone()));
        let encoded = RowConverter::new(fields.collect())?.convert_columns(&values)?;

        // Each value is asked about once, by the first row that has it.
        let hashes: Vec<_> = encoded.iter().map(|row| xxh3_128(row.data())).collect();
        let are_faulty =
            batches.iter().flat_map(|batch| (0..batch.rows.num_rows()).map(|row| batch.faults.contains(row)));
        let sound: Vec<_> = are_faulty.enumerate().filter(|(_, is_faulty)| !is_faulty).map(|(row, _)| row).collect();
        let answers = &mut *self.answers.lock();
        if answers.len() > self.most_answers {
            answers.clear();
        }
        let mut distinct = Vec::new();
        for row in &sound {
            answers.entry(hashes[*row]).or_insert_with(|| {
                distinct.push(*row as u32);
                false
            });
        }

        let mut parts: Vec<_> = distinct.chunks(self.most_rows(dialect)).collect();
        while let Some(part) = parts.pop() {
            match self.ask_and_undo(&values, part, session, dialect)? {
                Ok(found) => answers.extend(found.into_iter().map(|row| (hashes[row as usize], true))),
                Err(_) if part.len() > 1 => parts.extend(part.chunks(part.len().div_ceil(2))),
                Err(_) => {}
            }
        }
        Ok(sound.into_iter().filter(|row| answers.get(&hashes[*row]) == Some(&true)).collect())
    }

    fn most_rows(&self, dialect: &dyn Dialect) -> usize {
        let limits = dialect.key_limits();
        let rows =
            if matches!(dialect.write_rules().row_list, RowList::Selects(_)) { MOST_SELECTS } else { limits.keys };
        rows.min(limits.values / self.columns.len()).max(1)
    }

    /// The inner error is one that the session has got over.
    fn ask_and_undo(
        &self,
        values: &[ArrayRef],
        rows: &[u32],
        session: &mut dyn Session,
        dialect: &dyn Dialect,
    ) -> Result<Result<Vec<u32>>> {
        session.savepoint(Savepoint::Set)?;
        let found = self.ask(values, rows, session, dialect);
        match (session.savepoint(Savepoint::Undo), found) {
            (Err(_), Err(cause)) => Err(cause),
            (undone, found) => undone.map(|()| found),
        }
    }

    /// Those of `rows` whose `values` meet the condition.
    fn ask(
        &self,
        values: &[ArrayRef],
        rows: &[u32],
        session: &mut dyn Session,
        dialect: &dyn Dialect,
    ) -> Result<Vec<u32>> {
        // The rows are repeated up to a round count, so that the database has few statements to parse.
        let count = rows.len().next_power_of_two().min(self.most_rows(dialect));
        let padded = UInt32Array::from_iter_values(rows.iter().copied().cycle().take(count));
        let mut bound = values.iter().map(|array| take(array, &padded, None)).collect::<Result<Vec<_>, _>>()?;
        let listed = |rows: String| Bound {
            sql: self.question(&format!("{} UNION ALL {rows}", self.heading(dialect))),
            parameters: self.columns.clone(),
        };
        let question = match dialect.write_rules().row_list {
            RowList::TypedValues => {
                let cast = |number, own: &TableColumn| {
                    format!("CAST({} AS {})", dialect.placeholder(number, own), cast_type(own))
                };
                listed(format!("VALUES ({})", self.spelled_rows(count, &cast).join("), (")))
            }
            RowList::Selects(end) => {
                let rows = self.spelled_rows(count, &|number, own| dialect.key_placeholder(number, own));
                listed(Vec::from_iter(rows.iter().map(|row| format!("SELECT {row}{end}"))).join(" UNION ALL "))
            }
            RowList::Temporary { has_collations, .. } => {
                self.store(std::mem::take(&mut bound), count, session, dialect)?;
                let stored = format!("SELECT * FROM {}", self.temporary_table());
                Bound::plain(if has_collations { self.question(&stored) } else { listed(stored).sql })
            }
        };
        let mut found = Vec::new();
        session.query(&question, &bound, &[answer()], &mut |numbers, _| {
            let numbers = numbers.column(0).as_primitive::<Int32Type>().iter().flatten();
            found.extend(numbers.filter_map(|number| rows.get(usize::try_from(number).ok()?)));
            Ok(())
        })?;
        Ok(found)
    }

    /// Each row's number and placeholders, with commas between them.
    fn spelled_rows(&self, count: usize, placeholder: &dyn Fn(usize, &TableColumn) -> String) -> Vec<String> {
        let spell = |row: usize| {
            let values =
                (row * self.columns.len() + 1..).zip(&*self.columns).map(|(number, own)| placeholder(number, own));
            format!("{row}, {}", Vec::from_iter(values).join(", "))
        };
        (0..count).map(spell).collect()
    }

    fn store(
        &self,
        mut values: Vec<ArrayRef>,
        count: usize,
        session: &mut dyn Session,
        dialect: &dyn Dialect,
    ) -> Result<()> {
        values.push(Arc::new(Int32Array::from_iter_values((0..).take(count))));
        let parameters: Arc<[_]> = self.columns.iter().cloned().chain([answer()]).collect();
        let sql = dialect.insert(&TableId { schema: None, name: self.temporary_table() }, &parameters, false);
        match session.execute_rows(&Bound { sql, parameters }, &batch_of(values)?)? {
            Attempt::Refused(refusal) => Err(Error::new(refusal.fault.reason)),
            _ => Ok(()),
        }
    }
}

/// A driver's name for a type may lack the length, and a cast to that would cut the value.
fn cast_type(own: &TableColumn) -> String {
    match own.column.data_type {
        sized @ (DataType::Char(_) | DataType::Varchar(_) | DataType::Decimal(..)) => sized.to_string(),
        _ => own.sql_type.clone(),
    }
}

fn answer() -> TableColumn {
    TableColumn::new(Column::new(NUMBER, DataType::Integer), "integer")
}
