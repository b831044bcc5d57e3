//! Rows out of a table or query.

mod builder;
mod decode;
pub mod raw;
mod snapshot;
mod split;

use std::sync::Arc;

pub use decode::Decoder;
use longshore_database::driver::postgres_catalog::REFUSE_HIDDEN_ROWS;
use longshore_database::driver::{Database, Dialect};
use longshore_database::split::{ColumnSplit, SplitBy};
use longshore_database::{Query, Readers, Relation, Select, TableColumn};
use longshore_model::connector::{Fact, Progress, Source, Split, Splits};
use longshore_model::distributed::{Distribution, SnapshotLease, SnapshotTicket};
use longshore_model::raw::RawTaker;
use longshore_model::rejects::reject_schema;
use longshore_model::{Column, Error, Result, SchemaRef};
use raw::CopyFormat;
pub use snapshot::Snapshot;
use split::QuerySplit;
use tokio_postgres::types::{Oid, Type};

use crate::connection::Connection;
use crate::dialect::PostgresDialect;
use crate::types;

const LEAST_RANGE_BYTES: i64 = 4 << 20;
/// Each takes one of the server's connections, of which it has a hundred by default.
const MOST_READERS: usize = 8;
/// Before this version, the server scans the whole table for a range of blocks.
const RANGE_SCAN_VERSION: u32 = 14;

/// Checks the SQL and the privileges, and makes it one of the snapshot's reads.
pub fn plan(database: Arc<dyn Database>, select: Select, snapshot: &Snapshot, may_hide_rows: bool) -> Result<Query> {
    let server = &snapshot.server;
    let option = select.option();
    let columns = match &select.from {
        Relation::Table(table) => table.columns.clone(),
        Relation::Query(_) => {
            server.ask(|connection| query_columns(connection, &select, database.dialect())).map_err(|e| e.at(option))?
        }
    };
    let query = Query::new(database, select, columns)?;
    // This reads no row, but it takes the locks.
    let probe = format!("{} LIMIT 0", query.sql);
    let check = |connection: &mut Connection| {
        if !may_hide_rows {
            return Ok(connection.query(&probe, &[])?);
        }
        connection.script(&format!("BEGIN READ ONLY; {REFUSE_HIDDEN_ROWS}"))?;
        let outcome = connection.query(&probe, &[]);
        let ended = connection.script("ROLLBACK");
        Ok(outcome.and_then(|rows| ended.map(|()| rows))?)
    };
    server.ask(check).map_err(|error| error.at(option))?;
    snapshot.add_source(probe);
    Ok(query)
}

pub struct TableSource {
    query: Query,
    by_column: Option<ColumnSplit>,
    dialect: Arc<PostgresDialect>,
    snapshot: Arc<Snapshot>,
    reject_schema: SchemaRef,
    /// Where it gives its rows undecoded.
    raw_format: Option<Arc<CopyFormat>>,
}

impl TableSource {
    pub fn new(query: Query, dialect: Arc<PostgresDialect>, snapshot: Arc<Snapshot>) -> Result<Self> {
        // Ranges of blocks are the default, and divide each partition of a table too.
        let split = query.select.split.as_ref().filter(|split| !matches!(split, SplitBy::Rowid | SplitBy::Partition));
        let by_column = split.map(|split| split.by_column(&query.schema)).transpose()?;
        Ok(Self {
            reject_schema: reject_schema(query.schema.columns())?,
            query,
            by_column,
            dialect,
            snapshot,
            raw_format: None,
        })
    }

    fn partitions(&self) -> usize {
        self.snapshot.server.context.limits.partitions
    }

    fn most_readers(&self, partitions: usize) -> usize {
        let server = &self.snapshot.server;
        let select = &self.query.select;
        let has_ranges = matches!(&select.from, Relation::Table(table) if !table.is_view)
            && select.order_by.is_empty()
            && server.profile.major_version >= RANGE_SCAN_VERSION;
        match self.by_column {
            Some(_) => partitions,
            None if has_ranges => partitions.min(MOST_READERS),
            None => 1,
        }
    }

    /// Takes the snapshot, and gives the statement of each split.
    fn divide(&self, partitions: usize, progress: &Progress) -> Result<Vec<String>> {
        let most = self.most_readers(partitions);
        let mut selects = self.snapshot.hold(|connection| {
            check_types(connection, &self.query)?;
            self.divide_by_blocks(connection, most, progress)
        })?;
        if let Some(split) = &self.by_column {
            selects = self.query.divided(split, most, &mut *self.snapshot.reader()?)?;
        }
        if selects.is_empty() {
            selects.push(self.query.sql.clone());
        }
        Ok(selects)
    }

    fn splits(self, selects: Vec<String>, progress: Progress) -> Splits {
        let source = Arc::new(self);
        let readers = selects.len();
        Box::new(selects.into_iter().map(move |sql| {
            let split = QuerySplit { source: source.clone(), sql, readers, progress: progress.clone() };
            Ok(Box::new(split) as Box<dyn Split>)
        }))
    }

    /// None at all means one read of everything.
    fn divide_by_blocks(&self, connection: &mut Connection, most: usize, progress: &Progress) -> Result<Vec<String>> {
        let Relation::Table(table) = &self.query.select.from else { return Ok(Vec::new()) };
        let size = connection.query_one(sql!("size"), &[(&self.dialect.table(&table.id), Type::TEXT)])?;
        if self.query.select.filter.is_none() {
            progress.set_total(size.get::<i64>("rows")?.unsigned_abs());
        }
        let count = (size.get::<i64>("bytes")? / LEAST_RANGE_BYTES).min(most as i64);
        if count < 2 || !size.get::<bool>("has_ranges")? {
            return Ok(Vec::new());
        }
        Ok(block_ranges(size.get("most_blocks")?, count).map(|range| self.query.narrowed(&range)).collect())
    }
}

impl Source for TableSource {
    fn schema(&self) -> SchemaRef {
        self.query.schema.clone()
    }

    fn reject_schema(&self) -> SchemaRef {
        self.reject_schema.clone()
    }

    fn is_ordered(&self) -> bool {
        self.query.select.is_ordered(&*self.dialect)
    }

    fn max_partitions(&self) -> Option<usize> {
        Some(self.most_readers(self.partitions()))
    }

    fn explain(&self) -> Vec<Fact> {
        let path = match (self.most_readers(self.partitions()), &self.by_column) {
            (1, _) => "a query, in one stream".to_owned(),
            (most, None) => format!("a query, in up to {most} ranges of blocks that share a snapshot"),
            (most, Some(split)) => {
                format!("a query, in up to {most} streams that share a snapshot, {}", split.explain())
            }
        };
        vec![("path", path), ("sql", self.query.sql.clone())]
    }

    fn offer_raw_rows(&mut self, taker: &mut RawTaker<'_>) -> bool {
        let format = Arc::new(CopyFormat { schema: self.schema(), limits: self.snapshot.server.context.limits });
        self.raw_format = taker(format.clone()).then_some(format);
        self.raw_format.is_some()
    }

    fn open(self: Box<Self>, progress: Progress) -> Result<Splits> {
        let selects = self.divide(self.partitions(), &progress)?;
        Ok(self.splits(selects, progress))
    }

    fn distribution(&self) -> Distribution {
        if self.most_readers(2) > 1 {
            Distribution::EveryWorker
        } else {
            Distribution::OneWorker("it is read in one stream")
        }
    }

    /// The ticket has the statement of each split, and then the snapshot's id.
    fn lend(self: Box<Self>, partitions: usize, progress: Progress) -> Result<SnapshotLease> {
        let mut ticket = self.divide(partitions, &progress)?;
        ticket.push(self.snapshot.id());
        Ok((ticket, Some(Box::new(self.snapshot))))
    }

    fn open_lent(self: Box<Self>, mut ticket: SnapshotTicket, progress: Progress) -> Result<Splits> {
        self.snapshot.adopt(ticket.pop().ok_or_else(|| Error::internal("a ticket names no snapshot"))?);
        Ok(self.splits(ticket, progress))
    }
}

/// Binary rows name no types, so a column that was altered after planning would be misread.
pub fn check_types(connection: &mut Connection, query: &Query) -> Result<()> {
    let current = result_columns(connection, &query.sql)?;
    let has_changed = |(planned, (_, oid, modifier)): &(&Column, ResultColumn)| {
        types::of_server(*oid, *modifier).map(|(data_type, _)| data_type) != Some(planned.data_type)
    };
    query.schema.columns().iter().zip(current).find(has_changed).map_or(Ok(()), |(column, _)| {
        Err(Error::new(format!("column {:?} changed after the job was planned", column.name)).help("run the job again"))
    })
}

/// Conditions that divide a table's blocks evenly. The last has no end.
fn block_ranges(blocks: i64, count: i64) -> impl Iterator<Item = String> {
    let edge = move |index: i64| format!("'({},0)'::tid", blocks * index / count);
    (0..count).map(move |index| {
        let end = if index + 1 < count { format!(" AND ctid < {}", edge(index + 1)) } else { String::new() };
        format!("ctid >= {}{end}", edge(index))
    })
}

/// A name, a type and its modifier. For a domain the server gives the base type.
type ResultColumn = (String, Oid, i32);

fn result_columns(connection: &mut Connection, sql: &str) -> Result<Vec<ResultColumn>> {
    let statement = connection.run(async |client| client.prepare(sql).await)?;
    let columns = statement.columns().iter();
    Ok(columns.map(|column| (column.name().to_owned(), column.type_().oid(), column.type_modifier())).collect())
}

pub fn query_columns(connection: &mut Connection, select: &Select, dialect: &dyn Dialect) -> Result<Vec<TableColumn>> {
    let columns = result_columns(connection, &select.unordered(dialect, "*", None))?;
    let (oids, modifiers): (Vec<_>, Vec<_>) = columns.iter().map(|(_, oid, modifier)| (*oid, *modifier)).unzip();
    let type_names =
        connection.query(sql!("type_names"), &[(&oids, Type::OID_ARRAY), (&modifiers, Type::INT4_ARRAY)])?;
    (columns.iter().zip(type_names))
        .map(|((name, oid, modifier), row)| Ok(types::column(name, *oid, *modifier, row.get("name")?)))
        .collect()
}
