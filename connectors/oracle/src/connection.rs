//! A link with its session set up, in the terms of the shared database layer.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use longshore_database::driver::{Attempt, Bound, Found, Reader, Refusal};
use longshore_database::{TableColumn, TextRows};
use longshore_model::context::{CancellationToken, Context};
use longshore_model::messages::Code;
use longshore_model::rejects::Fault;
use longshore_model::{DataType, Result};

use crate::charset::Charset;
use crate::link::{Failure, Link};
use crate::values::Values;

pub mod lobs;

/// A session that has gone back to an SCN gives this for a statement that uses a database link.
const NOT_IN_FLASHBACK_MODE: u32 = 8182;
/// Oracle's own default is not to wait at all.
const DDL_LOCK_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Connection {
    pub link: Box<dyn Link>,
    context: Arc<Context>,
    /// The database's, once its first connection has asked for it.
    charset: Arc<OnceLock<Charset>>,
}

impl Connection {
    pub fn new(mut link: Box<dyn Link>, context: &Arc<Context>, charset: &Arc<OnceLock<Charset>>) -> Result<Self> {
        // To Oracle even UTC is a region, and the thin driver cannot read a value that names one.
        let zone = if context.zone.name() == "UTC" { "+00:00" } else { context.zone.name() };
        link.execute(&format!("ALTER SESSION SET TIME_ZONE = '{zone}'"))?;
        link.execute("ALTER SESSION SET NLS_SORT = BINARY")?;
        Ok(Self { link, context: context.clone(), charset: charset.clone() })
    }

    /// A session with a token other than the job's puts things back, so the job's stop does not end its statements.
    pub fn heed(&mut self, stop: &CancellationToken) {
        if *stop != self.context.cancel {
            self.link.make_unstoppable();
        }
    }

    pub fn prepare_to_write(&mut self, lock_timeout: Option<Duration>) -> Result<()> {
        let seconds = lock_timeout.unwrap_or(DDL_LOCK_TIMEOUT).as_secs();
        self.link.execute(&format!("ALTER SESSION SET DDL_LOCK_TIMEOUT = {seconds}"))?;
        Ok(self.link.execute("ALTER SESSION SET SKIP_UNUSABLE_INDEXES = TRUE")?)
    }

    pub fn execute_rows(&mut self, statement: &Bound, rows: &RecordBatch) -> Result<Attempt> {
        let values = Values::of(&statement.parameters, rows.columns(), self.charset.get())?;
        match self.link.execute_array(&statement.sql, &values.row_after_row(), statement.parameters.len()) {
            Ok(count) => Ok(Attempt::Inserted(count)),
            Err(Failure::Server(code, message)) if is_about_values(code) => {
                let fault = Fault::new(format!("ORA-{code:05}"), message);
                Ok(Attempt::Refused(Refusal { row: None, fault, is_orphan: matches!(code, 2291 | 2292) }))
            }
            Err(failure) => Err(failure.into()),
        }
    }
}

fn is_about_values(code: u32) -> bool {
    const CONSTRAINTS: [u32; 11] = [1, 1400, 1402, 1407, 2290, 2291, 2292, 14300, 14400, 14401, 14402];
    const SIZES_AND_CONVERSIONS: [u32; 11] = [1426, 1438, 1450, 1461, 1465, 1476, 1722, 6502, 12899, 31011, 40441];
    // Dates and intervals that cannot be read, and RAISE_APPLICATION_ERROR.
    CONSTRAINTS.contains(&code)
        || SIZES_AND_CONVERSIONS.contains(&code)
        || matches!(code, 1830 | 1839..=1867 | 1873..=1878 | 20000..=20999)
}

/// How many rows to ask for in one round trip.
fn rows_per_fetch(columns: &[TableColumn], batch_bytes: usize, has_costly_replies: bool) -> u32 {
    /// A value of any length comes whole with its row, unless it is read by locator.
    const LONG_BYTES: usize = 32 << 10;
    /// Six packets. Around here, parsing a reply again for each packet costs what a further round trip would.
    const COSTLY_REPLY_BYTES: usize = 48 << 10;
    let widest = |column: &TableColumn| match column.column.data_type {
        _ if has_costly_replies && lobs::is_lob(column) => 4000,
        DataType::Text | DataType::Binary if !column.sql_type.is_empty() => LONG_BYTES,
        DataType::Char(length) | DataType::Varchar(length) => length as usize,
        _ => 40,
    };
    // The longer a text may be, the less of that it tends to use.
    let usual = |column: &TableColumn| match column.column.data_type {
        DataType::Char(_) => widest(column),
        DataType::Text | DataType::Binary | DataType::Varchar(_) => widest(column).min(16 + widest(column) / 16),
        _ => 8,
    };
    let mut rows = batch_bytes / columns.iter().map(widest).sum::<usize>().max(1);
    if has_costly_replies {
        rows = rows.min(COSTLY_REPLY_BYTES / columns.iter().map(usual).sum::<usize>().max(1));
    }
    rows.clamp(1, 2000) as u32
}

impl Reader for Connection {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        let fetch = rows_per_fetch(columns, self.context.limits.batch_bytes, self.link.quirks().has_costly_replies);
        let keys = Values::of(&sql.parameters, keys, self.charset.get())?;
        let keys = keys.row_after_row();
        let mut rows = TextRows::new(columns, &self.context);
        let mut joiner = lobs::Joiner::new(columns);
        let has_begun = Cell::new(false);
        let mut take = |cell: Option<&[u8]>| {
            has_begun.set(true);
            joiner.join(cell).map_or(Ok(()), |value| rows.push(value, found))
        };
        match self.link.query(&sql.sql, &keys, fetch, &mut take) {
            Err(Failure::Server(NOT_IN_FLASHBACK_MODE, _)) if !has_begun.get() => {
                let warning = "a read over a database link does not share the moment of the job's other reads";
                self.context.warnings.add("oracle", Code::NoSnapshot, warning);
                self.link.execute("BEGIN DBMS_FLASHBACK.DISABLE; END;")?;
                self.link.query(&sql.sql, &keys, fetch, &mut take)?;
            }
            other => other?,
        }
        rows.flush(found)
    }
}

#[cfg(test)]
mod tests {
    use longshore_model::Column;

    use super::*;

    #[test]
    fn a_reply_is_short_where_it_is_parsed_again_for_each_packet() {
        let rows = |data_type, sql_type, count| {
            let columns = vec![TableColumn::new(Column::new("c", data_type), sql_type); count];
            [false, true].map(|is_costly| rows_per_fetch(&columns, 1 << 20, is_costly))
        };
        assert_eq!(rows(DataType::Integer, "NUMBER(9,0)", 12), [2000, 512]);
        assert_eq!(rows(DataType::Char(100), "CHAR", 5), [2000, 98]);
        assert_eq!(rows(DataType::Text, "CLOB", 1), [32, 184]);
        assert_eq!(rows(DataType::Char(2000), "CHAR", 1000), [1, 1]);
    }
}
