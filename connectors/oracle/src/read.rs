//! Readers that all see one SCN, and the ways to divide a table among them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use longshore_database::catalog::{ask, filled};
use longshore_database::driver::{Dialect, Reader};
use longshore_database::pool::Pool;
use longshore_database::split::SplitBy;
use longshore_database::{Division, Query, Readers, Relation, Select, TableId};
use longshore_model::{Error, Result};
use parking_lot::Mutex;

use crate::catalog::about;
use crate::connection::Connection;
use crate::dialect::{OracleDialect, job_name};
use crate::link::Failure;

pub struct Snapshot {
    pool: Arc<Pool<Connection>>,
    /// How many statements the job's reads may come to. A single one agrees with itself.
    statements: AtomicUsize,
    /// Once it is opened: the SCN, if one is needed and can be had.
    moment: Mutex<Option<Option<String>>>,
}

impl Snapshot {
    pub fn new(pool: &Arc<Pool<Connection>>) -> Arc<Self> {
        let (statements, moment) = Default::default();
        Arc::new(Self { pool: pool.clone(), statements, moment })
    }

    pub fn claim(self: &Arc<Self>, is_one_statement: bool) -> Arc<dyn Readers> {
        self.statements.fetch_add(if is_one_statement { 1 } else { 2 }, Relaxed);
        self.clone()
    }

    pub fn has_scn(&self) -> bool {
        matches!(*self.moment.lock(), Some(Some(_)))
    }

    /// `None` without the grant, which many loaders are never given. Their reads then share one connection.
    fn current_scn(&self) -> Result<Option<String>> {
        self.pool.with(|connection| {
            let mut scn = None;
            let sql = "SELECT DBMS_FLASHBACK.GET_SYSTEM_CHANGE_NUMBER FROM dual";
            let mut keep = |digits: Option<&[u8]>| {
                scn = digits.map(|digits| String::from_utf8_lossy(digits).into_owned());
                Ok(())
            };
            match connection.link.query(sql, &[], 1, &mut keep) {
                Err(failure @ Failure::Server(..)) if !failure.is_unreachable() => {}
                other => other?,
            }
            Ok(scn)
        })
    }
}

impl Readers for Snapshot {
    fn open(&self) -> Result<()> {
        let mut moment = self.moment.lock();
        if moment.is_none() {
            *moment = Some(if self.statements.load(Relaxed) > 1 { self.current_scn()? } else { None });
        }
        Ok(())
    }

    fn can_lend(&self) -> bool {
        self.current_scn().is_ok_and(|scn| scn.is_some())
    }

    fn moment(&self) -> Result<String> {
        Ok(self.moment.lock().clone().flatten().unwrap_or_default())
    }

    fn adopt(&self, scn: String) {
        *self.moment.lock() = Some(Some(scn).filter(|scn| !scn.is_empty()));
    }

    /// The whole session goes back, so that views, queries and subqueries do too.
    fn reader(&self) -> Result<Box<dyn Reader>> {
        let mut connection = self.pool.take()?;
        let scn = self.moment.lock().clone().flatten();
        if let Some(scn) = scn {
            connection.link.execute(&format!("BEGIN DBMS_FLASHBACK.ENABLE_AT_SYSTEM_CHANGE_NUMBER({scn}); END;"))?;
        }
        Ok(Box::new(connection))
    }
}

/// With the words that describe it.
pub fn division(query: &Query, count: usize) -> Result<Option<(Division, String)>> {
    let (by_rowid, table) = match (&query.select.split, &query.select.from) {
        (Some(split @ (SplitBy::Rowid | SplitBy::Partition)), Relation::Table(table)) if !table.is_view => {
            (*split == SplitBy::Rowid, table.id.clone())
        }
        (Some(SplitBy::Rowid | SplitBy::Partition), _) => {
            let error = Error::new("only a table has ROWIDs and partitions to split by");
            return Err(error.help("set `split_by` to a column, and remove `split_method`").at("split_method"));
        }
        _ => return query.division_by_column(count),
    };
    let words = if by_rowid { "by ranges of ROWID" } else { "by the table's partitions" };
    let statements =
        Box::new(
            move |query: &Query, count, reader: &mut dyn Reader| {
                if by_rowid { rowid_ranges(query, &table, count, reader) } else { partitions(query, &table, reader) }
            },
        );
    Ok(Some((Division { count, statements }, words.to_owned())))
}

/// The first and last range are open, so the edges need not be right.
fn rowid_ranges(query: &Query, table: &TableId, count: usize, reader: &mut dyn Reader) -> Result<Vec<String>> {
    let starts = ask(reader, &filled(sql!("rowid_edges"), &[OracleDialect.table(table), count.to_string()]))?;
    let edges: Vec<_> = starts.iter().skip(1).map(|[rowid]| format!("CHARTOROWID('{rowid}')")).collect();
    let (Some(first), Some(last)) = (edges.first(), edges.last()) else { return Ok(Vec::new()) };
    let between = edges.windows(2).map(|pair| format!("ROWID >= {} AND ROWID < {}", pair[0], pair[1]));
    let ranges = [format!("ROWID < {first}")].into_iter().chain(between).chain([format!("ROWID >= {last}")]);
    Ok(ranges.map(|range| query.narrowed(&range)).collect())
}

fn partitions(query: &Query, table: &TableId, reader: &mut dyn Reader) -> Result<Vec<String>> {
    let statement = |[name]: &[String; 1]| {
        let rows = format!(
            "SELECT * FROM {} PARTITION ({})",
            OracleDialect.table(table),
            OracleDialect.quote(&job_name(name))
        );
        Select { from: Relation::Query(rows), ..query.select.clone() }.unordered(&OracleDialect, &query.list, None)
    };
    Ok(about(reader, sql!("partitions"), table)?.iter().map(statement).collect())
}
