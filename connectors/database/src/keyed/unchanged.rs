//! Finding the input rows that the table already has, so that an upsert or update need not send them.
//!
//! Reading a stored row costs the server about a third of what staging and joining one does. So where a large input
//! mostly repeats the table, the table is read and hashes of whole rows are compared. A match proves that a row is
//! unchanged, since a unique index leaves no other row with its key. Any row without a match is sent and judged by the
//! server, so values that are equal and spelled differently only cost time.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use longshore_model::context::Context;
use longshore_model::convert::convert;
use longshore_model::hash_log::HashLog;
use longshore_model::rejects::Faults;
use longshore_model::row_hash::{HashedColumn, RowHasher};
use longshore_model::{Column, DataType, Result};

use super::KeyedWrite;
use super::sample::Sample;
use crate::catalog::filled;
use crate::counts::first_value;
use crate::driver::{Bound, Change, Dialect, Keyed, Savepoint, Session};
use crate::encode::Fit;
use crate::schedule::Writer;
use crate::{KeyMatch, TableColumn};

// PostgreSQL is the one database that stages rows. The array-bound strategy compares on the client anyway.
const INDEPENDENT_KEYS: &str =
    include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../sql/postgres/independent_keys.sql"));
const SIZE: &str = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../sql/postgres/size.sql"));

/// Below this, the questions that come first would take much of the time that could be saved.
const FEWEST_ROWS: usize = 20_000;
/// The table is read only if it has no more than this many rows for each one that is expected to match.
const STORED_ROWS_PER_MATCH: u64 = 2;
/// In the log, it stands for the number of a row of the table.
const STORED: u64 = u64::MAX;

pub struct Comparison<'a> {
    keyed: &'a Keyed,
    dialect: &'a dyn Dialect,
    context: &'a Context,
    hasher: RowHasher,
    /// The hash and number of each input row that has no fault, and later those of the stored rows.
    log: HashLog<1>,
    sample: Sample,
    rows: usize,
}

impl<'a> Comparison<'a> {
    /// `None` if the job alone rules it out.
    pub fn plan(write: &'a KeyedWrite, writer: &'a Writer) -> Option<Self> {
        let updates_by_staging =
            write.statements.is_none() && matches!(write.change(), Change::Update | Change::Upsert);
        let keeps_rows = !writer.finds_no_table && writer.plan.as_ref().is_some_and(|plan| plan.emptied().is_none());
        // Commits come at fixed counts of input rows, and a cascade can change the table's other rows.
        if !updates_by_staging || !keeps_rows || writer.commit_every.is_some() || writer.cascade {
            return None;
        }
        // A row outside the scope is a reject even if the table has it as it is.
        if writer.plan.as_ref().is_some_and(|plan| plan.scope.is_some()) {
            return None;
        }
        let hashed = |(position, TableColumn { column, .. }): (usize, &TableColumn)| HashedColumn {
            position,
            data_type: column.data_type,
            is_padded: matches!(column.data_type, DataType::Char(_)),
        };
        let compared = write.keyed.columns.iter().enumerate().filter(|(at, _)| !write.keyed.not_compared.contains(at));
        Some(Self {
            keyed: &write.keyed,
            dialect: write.database.dialect(),
            context: &writer.user.stage.context,
            hasher: RowHasher::new(compared.map(hashed)),
            log: HashLog::new(&writer.user.stage.context),
            sample: Sample::new(FEWEST_ROWS),
            rows: 0,
        })
    }

    /// `values` are the input's next rows, in the table's types.
    pub fn add(&mut self, values: &RecordBatch, faults: &Faults) -> Result<()> {
        let keys = values.project(&self.keyed.keys)?;
        for (row, hash) in self.hasher.hashes(values)?.into_iter().enumerate().filter(|(row, _)| !faults.contains(*row))
        {
            let number = (self.rows + row) as u64;
            self.log.add(hash, [number])?;
            self.sample.offer(number, hash, &keys, row)?;
        }
        self.rows += values.num_rows();
        Ok(())
    }

    pub fn has_enough_rows(&self) -> bool {
        self.rows >= FEWEST_ROWS
    }

    /// A bit for each input row, which is set if the table has that row. `None` if the table was not compared.
    pub fn find_stored(mut self, session: &mut dyn Session) -> Result<Option<BooleanBuffer>> {
        session.savepoint(Savepoint::Set)?;
        let was_read = match self.read_if_worthwhile(session) {
            Ok(was_read) => was_read,
            Err(error) if error.is_cancelled() => return Err(error),
            // A key that the server cannot parse, or a stored value that cannot be read, is no reason to fail. Whatever
            // concerns the write itself comes up again when the rows are sent.
            Err(error) => {
                // Only a connection that is still alive can do this.
                session
                    .savepoint(Savepoint::Undo)
                    .and_then(|()| session.savepoint(Savepoint::Set))
                    .map_err(|_| error)?;
                false
            }
        };
        session.savepoint(Savepoint::Keep)?;
        was_read.then(|| self.matches()).transpose()
    }

    fn read_if_worthwhile(&mut self, session: &mut dyn Session) -> Result<bool> {
        let input_rows = self.rows as u64;
        let stored_rows = self.estimate_stored_rows(session)?;
        if stored_rows > input_rows * STORED_ROWS_PER_MATCH || !self.has_independent_keys(session)? {
            return Ok(false);
        }
        let expected_matches = self.estimate_matches(session)?;
        if expected_matches < input_rows / 2 || stored_rows > expected_matches * STORED_ROWS_PER_MATCH {
            return Ok(false);
        }
        // The statistics may be far too low. Reading only a part of the table just means that more is sent.
        let query = Bound::plain(format!("{} LIMIT {}", self.select(), input_rows * (STORED_ROWS_PER_MATCH + 1)));
        let log = &mut self.log;
        hash_stored(session, &query, &[], self.keyed, &self.hasher, |hash| log.add(hash, [STORED]))?;
        Ok(true)
    }

    fn table_literal(&self) -> Result<String> {
        self.dialect.literal(DataType::Text, &self.dialect.table(&self.keyed.table.id))
    }

    fn key_columns(&self) -> Arc<[TableColumn]> {
        self.keyed.keys.iter().map(|key| self.keyed.columns[*key].clone()).collect()
    }

    fn estimate_stored_rows(&self, session: &mut dyn Session) -> Result<u64> {
        let query = format!("SELECT rows::text FROM ({}) size", filled(SIZE, &[self.table_literal()?]));
        Ok(first_value(session, &query)?.and_then(|rows| rows.parse().ok()).unwrap_or(u64::MAX))
    }

    fn has_independent_keys(&self, session: &mut dyn Session) -> Result<bool> {
        let name = |key: &TableColumn| self.dialect.literal(DataType::Text, &key.column.name);
        let names = self.key_columns().iter().map(name).collect::<Result<Vec<_>>>()?;
        let query = filled(INDEPENDENT_KEYS, &[self.table_literal()?, format!("ARRAY[{}]", names.join(", "))]);
        Ok(first_value(session, &query)?.is_some())
    }

    /// Looks up the sample's keys, which the unique index makes cheap.
    fn estimate_matches(&self, session: &mut dyn Session) -> Result<u64> {
        let Some(keys) = self.sample.keys()? else { return Ok(0) };
        let mut stored = HashSet::with_capacity(keys.num_rows());
        KeyMatch::exact(self.key_columns()).ask(self.dialect, keys.columns(), |condition, keys| {
            let sql = format!("{} AND {}", self.select(), condition.sql);
            let query = Bound { sql, parameters: condition.parameters.clone() };
            hash_stored(session, &query, keys.columns(), self.keyed, &self.hasher, |hash| {
                stored.insert(hash);
                Ok(())
            })
        })?;
        let matches = self.sample.hashes().filter(|hash| stored.contains(hash)).count();
        Ok((self.rows * matches / keys.num_rows()) as u64)
    }

    /// It ends in a condition, which leaves out values that are too large to hold and so cannot be in the input.
    fn select(&self) -> String {
        let list: Vec<_> = self.keyed.columns.iter().map(|column| self.dialect.selected(column)).collect();
        let size = |TableColumn { column, .. }: &TableColumn| match column.data_type {
            _ if column.native.is_some() => Some(format!("pg_column_size({})", self.dialect.quote(&column.name))),
            DataType::Text | DataType::Binary => Some(format!("octet_length({})", self.dialect.quote(&column.name))),
            _ => None,
        };
        let sizes: Vec<_> = self.keyed.columns.iter().filter_map(size).chain(["0".to_owned()]).collect();
        format!(
            "SELECT {} FROM {} WHERE greatest({}) <= {}",
            list.join(", "),
            self.dialect.table(&self.keyed.table.id),
            sizes.join(", "),
            self.context.limits.row_bytes
        )
    }

    fn matches(self) -> Result<BooleanBuffer> {
        let mut matches = BooleanBufferBuilder::new(self.rows);
        matches.append_n(self.rows, false);
        self.log.each_bucket(&mut |bucket| {
            let mut input = HashMap::with_capacity(bucket.most_hashes() / 2);
            bucket.each_entry(|(hash, [number])| {
                if number != STORED {
                    input.insert(hash, number);
                } else if let Some(number) = input.get(&hash) {
                    matches.set_bit(*number as usize, true);
                }
                Ok(())
            })
        })?;
        Ok(matches.finish())
    }
}

/// Gives `take` the hash of each row that `query` finds, but for those with a value that its type cannot hold.
fn hash_stored(
    session: &mut dyn Session,
    query: &Bound,
    keys: &[ArrayRef],
    keyed: &Keyed,
    hasher: &RowHasher,
    mut take: impl FnMut(u128) -> Result<()>,
) -> Result<()> {
    session.query(query, keys, &keyed.columns, &mut |rows, faults| {
        let hashes = hasher.hashes(&rows)?.into_iter().enumerate();
        hashes.filter(|(row, _)| !faults.contains(*row)).try_for_each(|(_, hash)| take(hash))
    })
}

/// Of the `unchanged` among `rows`, those with the lowest and the highest value of each column that a sequence may
/// number. They are sent all the same, since a load moves the sequence past the values that it sends.
pub fn extremes(rows: &RecordBatch, unchanged: &BooleanBuffer, fit: &Fit, context: &Context) -> Result<Vec<usize>> {
    let may_be_numbered = |column: &TableColumn| column.has_default && column.column.data_type.is_number();
    let mut extremes = Vec::new();
    if unchanged.count_set_bits() == 0 || !fit.columns().iter().any(may_be_numbered) {
        return Ok(extremes);
    }
    let values = fit.values(rows, &mut Faults::default())?;
    for (column, values) in fit.columns().iter().zip(values.columns()).filter(|(column, _)| may_be_numbered(column)) {
        let mut misfits = Faults::default();
        let whole = Column::new("", DataType::BigInt);
        let numbers = convert(values, column.column.data_type, &whole, context.zone, &mut misfits)?;
        let candidates = || unchanged.set_indices().filter(|row| numbers.is_valid(*row) && !misfits.contains(*row));
        let number = |row: &usize| numbers.as_primitive::<Int64Type>().value(*row);
        extremes.extend(candidates().min_by_key(number));
        extremes.extend(candidates().max_by_key(number));
    }
    Ok(extremes)
}
