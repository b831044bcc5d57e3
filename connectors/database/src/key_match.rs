//! Conditions that ask for many keys at once.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use longshore_model::Result;
use longshore_model::reference::ReferenceKey;
use longshore_model::{Error, Schema};

use crate::driver::{Bound, Dialect};
use crate::{TableColumn, batch_of};

#[derive(Debug, Clone)]
pub struct KeyMatch {
    columns: Arc<[TableColumn]>,
    caseless: Vec<bool>,
}

impl KeyMatch {
    pub(crate) fn exact(columns: Arc<[TableColumn]>) -> Self {
        Self { caseless: vec![false; columns.len()], columns }
    }

    /// Finds `keys` among the `columns` of a reference.
    pub fn new(columns: &[TableColumn], keys: &[ReferenceKey]) -> Result<Self> {
        let schema = Schema::new(columns.iter().map(|column| column.column.clone()).collect())?;
        let positions = schema.positions(keys.iter().map(|key| &key.column)).map_err(|error| error.at("keys"))?;
        if positions.is_empty() {
            return Err(Error::new("a sparse lookup needs a key")
                .help("add `keys`, or read the table with read_db and name that as `input`")
                .at("keys"));
        }
        let columns: Arc<[_]> = positions.into_iter().map(|position| columns[position].clone()).collect();
        let caseless =
            keys.iter().zip(&*columns).map(|(key, column)| key.caseless && column.column.data_type.is_text());
        Ok(Self { caseless: caseless.collect(), columns })
    }

    pub fn columns(&self) -> &Arc<[TableColumn]> {
        &self.columns
    }

    /// Calls `ask` for each share of `keys` that one query can take, with a condition for its WHERE and the rows that
    /// fill its placeholders, row after row. `keys` has an array for each key column.
    pub fn ask(
        &self,
        dialect: &dyn Dialect,
        keys: &[ArrayRef],
        mut ask: impl FnMut(&Bound, &RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let bound = self.bound(dialect);
        let keys = batch_of(bound.iter().map(|at| keys[*at].clone()).collect())?;
        let parameters = bound.iter().map(|at| self.columns[*at].clone()).collect();
        let most = self.most_keys(dialect);
        let mut condition = (0, Bound { sql: String::new(), parameters });
        for start in (0..keys.num_rows()).step_by(most) {
            // The last key is repeated up to a round count, so that the database has few statements to parse.
            let count = most.min(keys.num_rows() - start);
            let padded = most.min(count.next_power_of_two());
            if condition.0 != padded {
                (condition.0, condition.1.sql) = (padded, self.condition(dialect, padded, 1));
            }
            let rows = UInt64Array::from_iter_values((0..padded).map(|row| (start + row.min(count - 1)) as u64));
            ask(&condition.1, &take_record_batch(&keys, &rows)?)?;
        }
        Ok(())
    }

    /// The key column for each of one key's placeholders.
    pub(crate) fn bound(&self, dialect: &dyn Dialect) -> Vec<usize> {
        let placeholders = |column| if dialect.key_spellings(column).is_some() { 2 } else { 1 };
        self.columns.iter().enumerate().flat_map(|(at, column)| std::iter::repeat_n(at, placeholders(column))).collect()
    }

    pub(crate) fn most_keys(&self, dialect: &dyn Dialect) -> usize {
        let limits = dialect.key_limits();
        limits.keys.min(limits.values / self.bound(dialect).len().max(1)).max(1)
    }

    /// The condition for `count` keys, whose first placeholder has the number `first`.
    pub fn condition(&self, dialect: &dyn Dialect, count: usize, first: usize) -> String {
        let width = self.bound(dialect).len();
        let keys = (0..count).map(|key| first + key * width);
        if width > self.columns.len() || (width > 1 && !dialect.key_limits().has_row_values) {
            return keys.map(|number| format!("({})", self.equals(dialect, number))).collect::<Vec<_>>().join(" OR ");
        }
        let row = |parts: Vec<String>| if width > 1 { format!("({})", parts.join(", ")) } else { parts.concat() };
        let items: Vec<_> = keys.map(|number| row(self.values(dialect, number).collect())).collect();
        format!("{} IN ({})", row(self.names(dialect).collect()), items.join(", "))
    }

    /// The condition for one key.
    pub(crate) fn equals(&self, dialect: &dyn Dialect, first: usize) -> String {
        let pairs = self.names(dialect).zip(self.values(dialect, first));
        let term = |((name, value), column)| match dialect.key_spellings(column) {
            Some([first, last]) => format!("{name} BETWEEN {first} AND {last}"),
            None => format!("{name} = {value}"),
        };
        pairs.zip(&*self.columns).map(term).collect::<Vec<_>>().join(" AND ")
    }

    fn names(&self, dialect: &dyn Dialect) -> impl Iterator<Item = String> {
        self.folded(dialect, self.columns.iter().map(|column| dialect.quote(&column.column.name)))
    }

    fn values(&self, dialect: &dyn Dialect, first: usize) -> impl Iterator<Item = String> {
        self.folded(
            dialect,
            self.columns.iter().zip(first..).map(|(column, number)| dialect.key_placeholder(number, column)),
        )
    }

    fn folded(&self, dialect: &dyn Dialect, parts: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
        parts.zip(&self.caseless).map(|(part, caseless)| if *caseless { dialect.caseless(&part) } else { part })
    }
}
