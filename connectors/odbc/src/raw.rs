//! The calls that odbc-api does not wrap, or wraps in a way that loses their warnings.

#![allow(
    unsafe_code,
    reason = "odbc-api offers no column's type name, no status of a row, and no statement's warnings"
)]

use odbc_api::handles::{AnyHandle, AsStatementRef, Record, SqlResult, SqlText, Statement, StatementRef};
use odbc_api::sys::{Desc, HStmt, Handle, HandleType, SQLColAttribute, SQLSetStmtAttr, SqlReturn, StatementAttribute};

use crate::failure::Failure;
use crate::flavor::{Flavor, Kind};

/// The database's own name for the type of a result column, or nothing if the driver does not tell.
pub fn type_name(statement: &mut impl AsStatementRef, column: u16) -> String {
    let (mut name, mut length) = ([0_u8; 256], 0);
    // SAFETY: the handle is open while `statement` is borrowed, and the driver writes at most the length given.
    let outcome = unsafe {
        let (handle, buffer) = (statement.as_stmt_ref().as_sys(), name.as_mut_ptr().cast());
        SQLColAttribute(handle, column, Desc::TypeName, buffer, 255, &mut length, &mut 0)
    };
    let name = name.split(|byte| *byte == 0).next().filter(|_| outcome == SqlReturn::SUCCESS);
    String::from_utf8_lossy(name.unwrap_or_default()).into_owned()
}

/// MariaDB's driver passes off any error whose SQLSTATE starts with 01 as a warning, although the statement was undone.
fn judge(outcome: SqlResult<()>, statement: &impl Statement, flavor: &Flavor) -> Result<(), Failure> {
    let (mut record, mut numbers) = (Record::default(), 1..=i16::MAX);
    while matches!(outcome, SqlResult::SuccessWithInfo(()))
        && numbers.next().is_some_and(|at| record.fill_from(statement, at))
    {
        if flavor.refusals.contains(&record.native_error) {
            return Err(odbc_api::Error::Diagnostics { record, function: "SQLExecute" }.into());
        }
    }
    Ok(outcome.on_no_data(|| ()).into_result(statement)?)
}

/// A later statement of a batch shows its error only when its result is asked for.
pub fn execute(connection: &odbc_api::Connection<'_>, sql: &str, flavor: &Flavor) -> Result<(), Failure> {
    let mut statement = connection.preallocate()?;
    let mut statement = statement.as_stmt_ref();
    // SAFETY: nothing is bound to a new statement, so the driver has no pointer to follow.
    let mut outcome = unsafe { statement.exec_direct(&SqlText::new(sql)) };
    while !matches!(outcome, SqlResult::NoData) {
        judge(outcome, &statement, flavor)?;
        // There a result without columns is the last, and the driver crashes if asked for more after some routines.
        if flavor.kind == Kind::Mariadb && statement.num_result_cols().into_result(&statement)? == 0 {
            break;
        }
        // SAFETY: as above.
        outcome = unsafe { statement.more_results() };
    }
    Ok(())
}

/// A prepared statement while an array borrows it.
struct Lent(HStmt);

// SAFETY: it is made only from the handle of an open statement, and does not outlive the borrow of that.
unsafe impl AnyHandle for Lent {
    fn as_handle(&self) -> Handle {
        self.0.as_handle()
    }

    fn handle_type(&self) -> HandleType {
        HandleType::Stmt
    }
}

impl Statement for Lent {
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

/// Runs a prepared statement for `rows` rows. `bind` binds a full array of that many, which lasts as long as its result.
pub fn execute_array<'s, S: AsStatementRef, B>(
    prepared: &'s mut S,
    rows: usize,
    flavor: &Flavor,
    bind: impl FnOnce(&'s mut S) -> Result<odbc_api::ColumnarBulkInserter<StatementRef<'s>, B>, Failure>,
) -> Result<Sent, Failure> {
    const FAILED: u16 = 5;
    let (handle, mut statuses) = (prepared.as_stmt_ref().as_sys(), vec![0_u16; rows]);
    let _array = bind(prepared)?;
    // SAFETY: the handle is open while `prepared` is borrowed, and `_array` keeps the bound buffers alive. The driver
    // writes one status for each row, and only until the pointer is taken back, before `statuses` is read or dropped.
    let (mut statement, count) = unsafe {
        let point_to = |at: *mut u16| SQLSetStmtAttr(handle, StatementAttribute::ParamStatusPtr, at.cast(), 0);
        let mut statement = Lent(handle);
        statement.set_paramset_size(rows).into_result(&statement)?;
        let _ = point_to(statuses.as_mut_ptr());
        let outcome = judge(statement.execute(), &statement, flavor);
        let count = outcome.and_then(|()| Ok(statement.row_count().into_result(&statement)?));
        let _ = point_to(std::ptr::null_mut());
        (statement, count?)
    };
    if statement.num_result_cols().into_result(&statement)? > 0 {
        statement.close_cursor().into_result(&statement)?;
    }
    Ok(if statuses.contains(&FAILED) { Sent::InPart } else { Sent::Whole(count.try_into().ok()) })
}
