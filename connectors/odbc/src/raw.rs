//! Running statements, with all of their results and warnings. odbc-api looks only at the first result.

#![allow(unsafe_code, reason = "odbc-api offers no status of a row, no later result, and no statement's warnings")]

use longshore_dialects::{Flavor, Kind};
use odbc_api::buffers::BoxColumnBuffer;
use odbc_api::handles::{AnyHandle, Record, SqlResult, Statement, StatementImpl, StatementRef};
use odbc_api::parameter::{InputParameter, WithDataType};
use odbc_api::sys::{HStmt, Handle, HandleType, SQLSetStmtAttr, StatementAttribute};
use odbc_api::{BindParamDesc, ColumnarBulkInserter, Connection, CursorImpl, InOrder, ParameterCollectionRef};

use crate::calls;
use crate::failure::Failure;

/// Finds an error also among the warnings of a call that succeeded.
pub fn judge(outcome: SqlResult<()>, statement: &impl Statement, flavor: &Flavor) -> Result<(), Failure> {
    let mut records = (1..=i16::MAX).map_while(|number| calls::diagnostic(statement, number, flavor));
    let (function, error) = match outcome {
        SqlResult::SuccessWithInfo(()) => ("SQLExecute", records.find(|record| is_error(record, flavor))),
        SqlResult::Error { function } => {
            let mut all: Vec<_> = records.collect();
            // What a procedure printed comes before the error that ended it.
            let first_error = all.iter().position(|record| is_error(record, flavor)).unwrap_or(0);
            if all.is_empty() {
                return Err(odbc_api::Error::NoDiagnostics { function }.into());
            }
            (function, Some(all.swap_remove(first_error)))
        }
        _ => return Ok(()),
    };
    error.map_or(Ok(()), |record| Err(odbc_api::Error::Diagnostics { record, function }.into()))
}

/// A driver reports an error as a warning where the rest of an array or batch went on. MariaDB's does so for any whose
/// SQLSTATE starts with 01, although the statement was undone.
fn is_error(record: &Record, flavor: &Flavor) -> bool {
    let has_error_state = !matches!(record.state.0, [b'0', b'0' | b'1' | b'2', ..]);
    // These two give notices the states of errors.
    let state_tells = !matches!(flavor.kind, Kind::Postgres | Kind::Sqlite);
    (has_error_state && state_tells) || flavor.refusals.contains(&record.native_error)
}

/// Runs a statement, and discards its results.
pub fn execute(connection: &Connection<'_>, sql: &str, flavor: &Flavor) -> Result<(), Failure> {
    let mut statement = connection.preallocate()?.into_handle();
    // SAFETY: nothing is bound to a new statement, so the driver has no pointer to follow.
    unsafe {
        let outcome = calls::execute_directly(&mut statement, sql, flavor);
        drain(outcome, &mut statement, flavor)
    }
}

/// Goes through every result. A later statement of a batch shows its error only when its result is asked for, and on
/// SQL Server it may not have run until then.
///
/// # Safety
///
/// All that is bound to `statement` must be alive.
unsafe fn drain(first: SqlResult<()>, statement: &mut impl Statement, flavor: &Flavor) -> Result<(), Failure> {
    judge(first, statement, flavor)?;
    // A first statement that changes no row gives "no data", although others may follow it.
    if first == SqlResult::NoData && flavor.kind != Kind::SqlServer {
        return Ok(());
    }
    loop {
        // There a result without columns is the last, and the driver crashes if asked for more after some routines.
        if flavor.kind == Kind::Mariadb && statement.num_result_cols().into_result(statement)? == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for what is bound.
        match unsafe { statement.more_results() } {
            SqlResult::NoData => return Ok(()),
            outcome => judge(outcome, statement, flavor)?,
        }
    }
}

/// Runs a statement, and gives its first result if that has columns.
pub fn query<'c>(
    connection: &'c Connection<'_>,
    sql: &str,
    mut parameters: &[Box<dyn InputParameter>],
    flavor: &Flavor,
) -> Result<Option<CursorImpl<StatementImpl<'c>>>, Failure> {
    let mut statement = connection.preallocate()?.into_handle();
    // SAFETY: the driver reads the parameters only while the statement runs, and they are borrowed for longer.
    let outcome = unsafe {
        parameters.bind_parameters_to(&mut statement)?;
        calls::execute_directly(&mut statement, sql, flavor)
    };
    judge(outcome, &statement, flavor)?;
    let has_columns = statement.num_result_cols().into_result(&statement)? > 0;
    // SAFETY: a result with columns has an open cursor.
    Ok(has_columns.then(|| unsafe { CursorImpl::new(statement) }))
}

pub fn prepare<'c>(connection: &'c Connection<'_>, sql: &str, flavor: &Flavor) -> Result<StatementImpl<'c>, Failure> {
    let mut statement = connection.preallocate()?.into_handle();
    judge(calls::prepare(&mut statement, sql, flavor), &statement, flavor)?;
    Ok(statement)
}

/// A prepared statement while an array borrows it.
struct BorrowedStatement(HStmt);

// SAFETY: it is made only from the handle of an open statement, and does not outlive the borrow of that.
unsafe impl AnyHandle for BorrowedStatement {
    fn as_handle(&self) -> Handle {
        self.0.as_handle()
    }

    fn handle_type(&self) -> HandleType {
        HandleType::Stmt
    }
}

impl Statement for BorrowedStatement {
    fn as_sys(&self) -> HStmt {
        self.0
    }

    fn end_cursor_scope(&mut self) -> SqlResult<()> {
        self.close_cursor()
    }
}

/// What became of an array that the driver calls a success.
pub enum Sent {
    /// With the count of rows changed, if the driver tells.
    Whole(Option<usize>),
    /// Some of its rows were refused.
    InPart,
}

pub type Array<'s> = ColumnarBulkInserter<StatementRef<'s>, WithDataType<BoxColumnBuffer>>;

/// Runs a prepared statement for `rows` rows. `fill` gets a buffer of that many for each of `parameters`.
pub fn execute_array(
    prepared: &mut StatementImpl<'_>,
    rows: usize,
    parameters: impl Iterator<Item = BindParamDesc>,
    flavor: &Flavor,
    fill: impl FnOnce(&mut Array<'_>) -> longshore_model::Result<()>,
) -> Result<Sent, Failure> {
    const FAILED: u16 = 5;
    let handle = prepared.as_sys();
    let buffer =
        |parameter: BindParamDesc| WithDataType::new(parameter.buffer_desc.column_buffer(rows), parameter.data_type);
    let buffers: Vec<_> = parameters.map(buffer).collect();
    let order = InOrder::new(buffers.len());
    // SAFETY: the statement is prepared, and new buffers hold no length that is out of their bounds.
    let mut array = unsafe { ColumnarBulkInserter::new(prepared.as_stmt_ref(), buffers, order)? };
    array.set_num_rows(rows);
    fill(&mut array)?;

    let mut statement = BorrowedStatement(handle);
    let mut statuses = vec![0_u16; rows];
    // SAFETY: the handle is open while `prepared` is borrowed, and `array` keeps the bound buffers alive. The driver
    // writes one status for each row, and only until the pointer is taken back, before `statuses` is read or dropped.
    let count = unsafe {
        let point_to = |at: *mut u16| SQLSetStmtAttr(handle, StatementAttribute::ParamStatusPtr, at.cast(), 0);
        statement.set_paramset_size(rows).into_result(&statement)?;
        let _ = point_to(statuses.as_mut_ptr());
        let count = run_array(&mut statement, flavor);
        let _ = point_to(std::ptr::null_mut());
        count?
    };
    Ok(if statuses.contains(&FAILED) { Sent::InPart } else { Sent::Whole(count) })
}

/// Gives the count of rows changed, if the driver tells. It leaves no result open, even after a failure.
///
/// # Safety
///
/// All that is bound to `statement` must be alive.
unsafe fn run_array(statement: &mut BorrowedStatement, flavor: &Flavor) -> Result<Option<usize>, Failure> {
    // SAFETY: the caller vouches for what is bound.
    let outcome = unsafe { statement.execute() };
    if flavor.has_result_for_each_row {
        // SAFETY: as above.
        let drained = unsafe { drain(outcome, statement, flavor) };
        if drained.is_err() {
            // The driver must be done with the buffers before they are dropped.
            // SAFETY: the handle is open.
            let _ = unsafe { odbc_api::sys::SQLFreeStmt(statement.0, odbc_api::sys::FreeStmtOption::Close) };
        }
        return drained.map(|()| None);
    }
    judge(outcome, statement, flavor)?;
    let mut count = statement.row_count().into_result(statement)?;
    if flavor.kind == Kind::Postgres {
        // There each row of the array has a count of its own.
        // SAFETY: as above.
        while let outcome = unsafe { statement.more_results() }
            && outcome != SqlResult::NoData
        {
            judge(outcome, statement, flavor)?;
            count += statement.row_count().into_result(statement)?;
        }
        return Ok(count.try_into().ok());
    }
    if statement.num_result_cols().into_result(statement)? > 0 {
        statement.close_cursor().into_result(statement)?;
    }
    Ok(count.try_into().ok())
}
