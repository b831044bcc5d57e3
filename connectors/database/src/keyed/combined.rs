//! One UPDATE or DELETE for many keys, where no index finds them and a statement for each would scan the table each time.

use arrow::array::{Array, ArrayRef, RecordBatch};
use longshore_model::Result;

use crate::driver::{Attempt, Bound, Dialect, Keyed, Refusal, Session};
use crate::{KeyMatch, TableColumn, batch_of};

/// With these, a statement and its values stay far below the smallest packet that a server is likely to be set to.
const MOST_PLACEHOLDERS: usize = 8192;
const MOST_BYTES: usize = 256 << 10;

pub struct Combined<'a> {
    pub dialect: &'a dyn Dialect,
    pub keyed: &'a Keyed,
    pub keys: &'a KeyMatch,
    /// The statement for one key. Its placeholders are those of the values that it sets, and then those of the key.
    pub single: &'a Bound,
}

/// A statement as far as it is built, and the value for each of its placeholders.
#[derive(Default)]
struct Draft {
    sql: String,
    parameters: Vec<TableColumn>,
    values: Vec<ArrayRef>,
}

impl Combined<'_> {
    /// It does what [`Session::execute_rows`] does with the single statement.
    pub fn execute(&self, session: &mut dyn Session, rows: &RecordBatch) -> Result<Attempt> {
        let mut changed = 0;
        let mut start = 0;
        while start < rows.num_rows() {
            let share = self.fitting(&rows.slice(start, rows.num_rows() - start));
            let attempt = if share.num_rows() == 1 {
                session.execute_rows(self.single, &share)?
            } else {
                let Draft { sql, parameters, values } = self.draft(&share);
                session.execute_rows(&Bound { sql, parameters: parameters.into() }, &batch_of(values)?)?
            };
            match attempt {
                Attempt::Inserted(count) => changed += count,
                // The caller finds the row by sending fewer.
                Attempt::Refused(refusal) => return Ok(Attempt::Refused(Refusal { row: None, ..refusal })),
                other => return Ok(other),
            }
            start += share.num_rows();
        }
        Ok(Attempt::Inserted(changed))
    }

    /// The first of `rows` that fit in one statement, and at least one.
    fn fitting(&self, rows: &RecordBatch) -> RecordBatch {
        let values = self.keyed.values().count();
        // A key stands in the CASE of each value, and twice in the condition.
        let uses = |column: usize| if column < values { 1 } else { values + 2 };
        let placeholders: usize = (0..rows.num_columns()).map(uses).sum();
        let bytes = |count: usize| -> usize {
            let size = |array: &ArrayRef| array.slice(0, count).to_data().get_slice_memory_size().unwrap_or(0);
            rows.columns().iter().enumerate().map(|(column, array)| uses(column) * size(array)).sum()
        };
        let mut count = (MOST_PLACEHOLDERS / placeholders).clamp(1, rows.num_rows());
        while count > 1 && bytes(count) > MOST_BYTES {
            count /= 2;
        }
        rows.slice(0, count)
    }

    fn draft(&self, rows: &RecordBatch) -> Draft {
        let Self { dialect, keyed, keys, single } = *self;
        let (values, count) = (keyed.values().count(), rows.num_rows());
        let bind = |draft: &mut Draft, row: usize, columns: std::ops::Range<usize>| {
            draft.parameters.extend_from_slice(&single.parameters[columns.clone()]);
            draft.values.extend(rows.columns()[columns].iter().map(|array| array.slice(row, 1)));
        };
        let add_key = |draft: &mut Draft, row: usize| {
            draft.sql += &keys.equals(dialect, draft.values.len() + 1);
            bind(draft, row, values..rows.num_columns());
        };
        let table = dialect.table(&keyed.table.id);
        let sql =
            if values == 0 { format!("DELETE FROM {table}") } else { format!("{} {table}", dialect.update_verb()) };
        let mut draft = Draft { sql, ..Draft::default() };
        for (at, column) in single.parameters[..values].iter().enumerate() {
            let joint = if at == 0 { " SET" } else { "," };
            draft.sql += &format!("{joint} {} = CASE", dialect.quote(&column.column.name));
            // Of two keys that the table finds equal, the later is to win.
            for row in (0..count).rev() {
                draft.sql += " WHEN ";
                add_key(&mut draft, row);
                draft.sql += &format!(" THEN {}", dialect.placeholder(draft.values.len() + 1, column));
                bind(&mut draft, row, at..at + 1);
            }
            // An ELSE with the column would bring its type to bear on the new values before they are assigned.
            draft.sql += " END";
        }
        // The list passes over other rows quickly. It may compare in a wider type than the CASE does, which would then
        // set a row to NULL, so the comparisons of the CASE follow it.
        draft.sql += &format!(" WHERE ({})", keys.condition(dialect, count, draft.values.len() + 1));
        (0..count).for_each(|row| bind(&mut draft, row, values..rows.num_columns()));
        for row in 0..count {
            draft.sql += if row == 0 { " AND (" } else { " OR " };
            add_key(&mut draft, row);
        }
        draft.sql += ")";
        draft
    }
}
