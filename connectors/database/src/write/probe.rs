//! Asking the database which rows of the input meet a condition, before any of them is written.
//!
//! The values are put below the table's own columns in a UNION, so that they compare by its types and collations.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::Int32Type;
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use longshore_model::connector::Encoded;
use longshore_model::names::NameIndex;
use longshore_model::{Column, DataType, Result};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use crate::driver::{Bound, Dialect, Packed, Reader, Savepoint, Session};
use crate::rules::RowList;
use crate::schedule::Writer;
use crate::sql::Words;
use crate::{TableColumn, TableId, column_list};

/// A database plans a SELECT for each row far more slowly than a list of values.
const MOST_SELECTS: usize = 128;
/// What one answer takes in memory.
const ANSWER_BYTES: usize = 128;

pub struct Probe {
    /// Those that the condition names, and their positions among the columns that are sent.
    columns: Arc<[TableColumn]>,
    positions: Vec<usize>,
    /// The question, before and after the rows.
    start: String,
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
        let (list, table) = (column_list(dialect, &*columns), dialect.table(table));
        (!positions.is_empty()).then(|| Self {
            start: format!("SELECT longshore_row FROM (SELECT 0 AS longshore_row, {list} FROM {table} WHERE 1 = 0"),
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

    /// Fails if the condition has a mistake, or needs a column that is not sent.
    pub fn check(&self, reader: &mut dyn Reader, dialect: &dyn Dialect) -> Result<()> {
        let nulls = self.columns.iter().map(|own| new_null_array(&own.column.data_type.arrow(), 1));
        self.ask(&Vec::from_iter(nulls), &[0], reader, dialect).map(drop)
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
            session.savepoint(Savepoint::Set)?;
            match self.ask(&values, part, session, dialect) {
                Ok(found) => {
                    answers.extend(found.into_iter().map(|row| (hashes[row as usize], true)));
                    session.savepoint(Savepoint::Keep)?;
                }
                Err(error) if error.is_cancelled() => return Err(error),
                Err(error) => {
                    session.savepoint(Savepoint::Undo).map_err(|_| error)?;
                    if part.len() > 1 {
                        parts.extend(part.chunks(part.len().div_ceil(2)));
                    }
                }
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

    /// Those of `rows` whose `values` meet the condition.
    fn ask(
        &self,
        values: &[ArrayRef],
        rows: &[u32],
        reader: &mut dyn Reader,
        dialect: &dyn Dialect,
    ) -> Result<Vec<u32>> {
        // The rows are repeated up to a round count, so that the database has few statements to parse.
        let count = rows.len().next_power_of_two().min(self.most_rows(dialect));
        let padded = UInt32Array::from_iter_values(rows.iter().copied().cycle().take(count));
        let bound = values.iter().map(|array| take(array, &padded, None)).collect::<Result<Vec<_>, _>>()?;
        let sql = format!("{} UNION ALL {}{}", self.start, self.row_list(count, dialect), self.end);
        let mut found = Vec::new();
        reader.query(&Bound { sql, parameters: self.columns.clone() }, &bound, &[answer()], &mut |numbers, _| {
            let numbers = numbers.column(0).as_primitive::<Int32Type>().iter().flatten();
            found.extend(numbers.filter_map(|number| rows.get(usize::try_from(number).ok()?)));
            Ok(())
        })?;
        Ok(found)
    }

    fn row_list(&self, count: usize, dialect: &dyn Dialect) -> String {
        let kind = &dialect.write_rules().row_list;
        let value = |(column, number): (&TableColumn, usize)| match kind {
            RowList::TypedValues => format!("CAST({} AS {})", dialect.placeholder(number, column), cast_type(column)),
            RowList::Values => dialect.placeholder(number, column),
            RowList::Selects(_) => dialect.key_placeholder(number, column),
        };
        let rows = (0..count).map(|row| {
            let values: Vec<_> = self.columns.iter().zip(row * self.columns.len() + 1..).map(value).collect();
            format!("{row}, {}", values.join(", "))
        });
        match kind {
            RowList::Selects(end) => Vec::from_iter(rows.map(|row| format!("SELECT {row}{end}"))).join(" UNION ALL "),
            _ => format!("VALUES {}", Vec::from_iter(rows.map(|row| format!("({row})"))).join(", ")),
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
    TableColumn::new(Column::new("longshore_row", DataType::Integer), "integer")
}
