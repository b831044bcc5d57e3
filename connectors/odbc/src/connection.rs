//! A connection of an ODBC driver, as the dialects use it.

use std::ops::Deref;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use longshore_database::catalog::ask;
use longshore_database::driver::{
    Attempt, Bound, ConnectFailure, Found, Reader, Refusal, Threaded, Timeouts, Watchdog,
};
use longshore_database::{Listed, Table, TableColumn};
use longshore_dialects::{Client, Failure as Cause, Flavor, Kind};
use longshore_model::context::Context;
use longshore_model::rejects::Fault;
use longshore_model::{Error, Result};
use odbc_api::Cursor;

use crate::bind::Values;
use crate::closing::Closing;
use crate::failure::Failure;
use crate::fetch::fetch;
use crate::login::Login;
use crate::raw::{self, Sent};
use crate::{calls, catalog, code_page, probe, types};

/// Each value of an array takes the room of the longest, so an array ends early where that would be more than this.
const ARRAY_BYTES: usize = 4 << 20;

pub struct Connection {
    /// A driver's calls cannot be interrupted, so they run on a thread that can be left behind.
    pub handle: Threaded<Handle>,
    pub flavor: &'static Flavor,
    pub context: Arc<Context>,
    /// Whether its transactions are begun and ended by SQL, unknown to the driver.
    hides_transactions: bool,
}

impl Connection {
    pub fn open(
        login: &Login,
        flavor: &'static Flavor,
        timeouts: &Arc<Timeouts>,
        context: &Arc<Context>,
    ) -> Result<Self, ConnectFailure> {
        let login_of_probe = login.clone();
        let (handle, probe) = login.connect(timeouts, move |raw| {
            let probe = probe::of_session(&raw, login_of_probe, flavor);
            (Handle { raw: Closing::new(raw), flavor }, probe)
        })?;
        let watchdog = Watchdog::new(login.name(), timeouts, context, probe);
        let handle = Threaded::start(handle, watchdog).map_err(ConnectFailure::Refused)?;
        let mut connection = Self { handle, flavor, context: context.clone(), hides_transactions: false };
        if flavor.kind == Kind::Postgres {
            connection.check_encoding().map_err(ConnectFailure::Refused)?;
        }
        Ok(connection)
    }

    fn end_hidden_transaction(&mut self, ending: &'static str) -> Result<(), Cause> {
        let end = move |handle: &mut Handle| {
            [ending, "BEGIN"].into_iter().try_for_each(|sql| raw::execute(handle, sql, handle.flavor))
        };
        Ok(self.handle.end_transaction(end)?)
    }

    /// psqlODBC looks for quotes by the encoding that it connected with. In some, a byte of UTF-8 would hide the next.
    fn check_encoding(&mut self) -> Result<()> {
        let Some([encoding]) = ask(self, sql!("postgres/clashing_encoding"))?.pop() else { return Ok(()) };
        Err(Error::new(format!("the ODBC driver is set to the encoding {encoding}, in which it cannot pass on UTF-8"))
            .help("set PGCLIENTENCODING=UTF8 in the environment, and no client_encoding in ConnSettings"))
    }
}

impl Client for Connection {
    fn product(&mut self) -> Result<String> {
        Ok(self.handle.call(|handle| handle.database_management_system_name().map_err(Failure::from))?)
    }

    fn execute(&mut self, sql: &str) -> Result<(), Cause> {
        let sql = sql.to_owned();
        self.handle.call(move |handle| Ok(raw::execute(handle, &sql, handle.flavor)?))
    }

    fn describe(&mut self, sql: &str) -> Result<Vec<TableColumn>, Cause> {
        let sql = sql.to_owned();
        self.handle.call(move |handle| {
            let mut result = raw::query(handle, &sql, &[], handle.flavor)?.ok_or_else(no_result)?;
            if handle.flavor.is_mysql() {
                // Its driver keeps pointers to the types' names in a list that moves as it grows, and so gives wrong
                // names or crashes. The second time, that list has room.
                result = calls::run_again(result, &sql, handle.flavor)?;
            }
            let mut result = Closing::new(result);
            let mut columns = types::describe(&mut *result, handle.flavor)?;
            drop(result);
            if handle.flavor.kind == Kind::SqlServer {
                code_page::add_to(&mut columns, &sql, handle, handle.flavor)?;
            }
            Ok(columns)
        })
    }

    fn execute_rows(&mut self, statement: &Bound, rows: &RecordBatch, packet_bytes: usize) -> Result<Attempt> {
        let statement = statement.clone();
        let rows = rows.clone();
        self.handle.call(move |handle| handle.execute_rows(&statement, &rows, packet_bytes))
    }

    fn begin(&mut self) -> Result<(), Cause> {
        Ok(self.handle.call(|handle| handle.set_autocommit(false).map_err(Failure::from))?)
    }

    /// SQLite's driver streams a result only while it knows of no transaction.
    fn begin_reading(&mut self) -> Result<(), Cause> {
        self.hides_transactions = self.flavor.kind == Kind::Sqlite;
        if self.hides_transactions { self.execute("BEGIN") } else { self.begin() }
    }

    fn commit(&mut self) -> Result<(), Cause> {
        if self.hides_transactions {
            return self.end_hidden_transaction("COMMIT");
        }
        Ok(self.handle.end_transaction(|handle| handle.commit().map_err(Failure::from))?)
    }

    fn roll_back(&mut self) -> Result<(), Cause> {
        if self.hides_transactions {
            return self.end_hidden_transaction("ROLLBACK");
        }
        Ok(self.handle.end_transaction(|handle| handle.rollback().map_err(Failure::from))?)
    }

    fn make_unstoppable(&mut self) {
        self.handle.make_unstoppable();
    }

    fn tables(&mut self, schema: Option<&str>) -> Result<Vec<Listed>> {
        Ok(catalog::tables(self, schema)?)
    }

    fn add_constraints(&mut self, table: &mut Table) -> Result<()> {
        Ok(catalog::add_constraints(self, table)?)
    }
}

/// The driver's connection, as its own thread has it.
pub struct Handle {
    raw: Closing<odbc_api::Connection<'static>>,
    flavor: &'static Flavor,
}

impl Deref for Handle {
    type Target = odbc_api::Connection<'static>;

    fn deref(&self) -> &Self::Target {
        &self.raw
    }
}

impl Handle {
    fn values(&self, statement: &Bound, arrays: &[ArrayRef]) -> Result<Vec<Values>> {
        statement
            .parameters
            .iter()
            .zip(arrays)
            .map(|(own, array)| Values::for_column(own, array, self.flavor))
            .collect()
    }

    /// Of an array, MariaDB's driver does not even warn where the server's error has the SQLSTATE of a warning.
    fn hidden_error(&self) -> Result<(), Failure> {
        let asked = self.flavor.shows_warnings.then(|| raw::query(self, "SHOW ERRORS", &[], self.flavor));
        let Some(mut errors) = asked.transpose()?.flatten() else { return Ok(()) };
        let Some(mut error) = errors.next_row()? else { return Ok(()) };
        let mut native = 0;
        let mut message = Vec::new();
        error.get_data(2, &mut native)?;
        error.get_text(3, &mut message)?;
        Err(Failure(Cause::Driver {
            state: "01000".to_owned(),
            native,
            message: String::from_utf8_lossy(&message).into_owned(),
        }))
    }

    fn execute_rows(&self, statement: &Bound, rows: &RecordBatch, packet_bytes: usize) -> Result<Attempt> {
        let values = self.values(statement, rows.columns())?;
        let count = rows.num_rows();
        // psqlODBC puts the rows of an array on one line, where a closing comment would hide all but the first.
        let mut prepared = raw::prepare(self, &format!("{}\n", statement.sql), self.flavor)?;
        // SQLite's driver would give each binary value of an array the length of the first.
        let one_at_a_time =
            self.flavor.kind == Kind::Sqlite && values.iter().any(|value| matches!(value, Values::Bytes(_)));
        let mut start = 0;
        let mut changed = 0;
        let most_bytes = ARRAY_BYTES.min(packet_bytes / 2);
        while start < count {
            let (end, sizes) = next_array(&values, start, if one_at_a_time { start + 1 } else { count }, most_bytes);
            let descriptions = values.iter().zip(&sizes).map(|(values, size)| values.description(*size));
            let sent = raw::execute_array(&mut prepared, end - start, descriptions, self.flavor, |array| {
                values.iter().enumerate().try_for_each(|(at, values)| values.fill(start..end, array.column_mut(at)))
            });
            let sent = sent.and_then(|sent| match sent {
                Sent::Whole(counted) if counted < Some(end - start) => self.hidden_error().map(|()| sent),
                _ => Ok(sent),
            });
            match sent {
                Ok(Sent::Whole(counted)) => {
                    changed += counted.filter(|_| self.flavor.counts_arrays).unwrap_or(end - start)
                }
                // Sent by itself, the row will fail with a reason.
                Ok(Sent::InPart) => {
                    let fault = Fault::new("HY000", "the database refused the row, and gave no reason");
                    return Ok(Attempt::Refused(Refusal { row: None, fault, is_orphan: false }));
                }
                // Drivers that send an array in bulk mark all of its rows, so the status cannot name one.
                Err(Failure(cause)) => return cause.into_refusal(self.flavor, None).map(Attempt::Refused),
            }
            start = end;
        }
        Ok(Attempt::Inserted(changed as u64))
    }
}

fn no_result() -> Error {
    Error::new("the query is not a SELECT").help("a source only reads")
}

/// Where the array that starts at `start` ends, and the largest size of each of its parameters.
fn next_array(values: &[Values], start: usize, count: usize, most_bytes: usize) -> (usize, Vec<usize>) {
    let mut sizes: Vec<_> = values.iter().map(|values| values.size(start)).collect();
    for row in start + 1..count {
        let grown = || sizes.iter().zip(values).map(|(size, values)| values.size(row).max(*size));
        if grown().sum::<usize>() * (row + 1 - start) > most_bytes {
            return (row, sizes);
        }
        sizes.iter_mut().zip(values).for_each(|(size, values)| *size = values.size(row).max(*size));
    }
    (count, sizes)
}

impl Reader for Connection {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        let sql = sql.clone();
        let keys = keys.to_vec();
        let columns = columns.to_vec();
        let context = self.context.clone();
        self.handle.stream(
            move |handle, emit| {
                let values = handle.values(&sql, &keys)?;
                let count = keys.first().map_or(0, |keys| keys.len());
                let parameters: Vec<_> =
                    (0..count).flat_map(|row| values.iter().map(move |values| values.single(row))).collect();
                let cursor = raw::query(handle, &sql.sql, &parameters, handle.flavor)?;
                let mut hand_over = |rows, faults| emit((rows, faults));
                Ok(fetch(cursor.ok_or_else(no_result)?, &columns, handle.flavor, &context, &mut hand_over)?)
            },
            &mut |(rows, faults)| found(rows, faults),
        )
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Some drivers commit when they disconnect.
        let _ = self.raw.rollback();
    }
}
