//! The calls that take or give SQL, names and messages, in UTF-8 or in UTF-16.
//!
//! odbc-api makes all of them in UTF-8. MySQL's and Microsoft's drivers have only the UTF-16 forms, and for them the
//! driver manager would turn each byte into a character, so that `city = 'Malmö'` finds no row.

#![allow(unsafe_code, reason = "odbc-api chooses between the two forms when it is compiled, and not for each driver")]

use longshore_dialects::Flavor;
use odbc_api::handles::{AnyHandle, AsStatementRef, Record, SqlResult, SqlText, Statement, StatementImpl};
use odbc_api::sys::{self, Desc, HStmt, InfoType, SqlReturn};
use odbc_api::{Connection, CursorImpl};

use crate::closing::Closing;
use crate::failure::Failure;

// The driver manager that is built in has these, but odbc-sys does not declare them.
unsafe extern "system" {
    fn SQLSetCursorNameW(statement: HStmt, name: *const u16, length: i16) -> SqlReturn;
    fn SQLGetCursorName(statement: HStmt, name: *mut u8, room: i16, length: *mut i16) -> SqlReturn;
}

/// The room for a name or a message, in the units of its encoding.
const ROOM: usize = 2048;

/// Whether the driver keeps text whole in UTF-16, but not in UTF-8. A cursor's name tells, without a round trip.
pub fn needs_utf16(connection: &Connection<'_>) -> Result<bool, Failure> {
    const NAME: &str = "longshore_ж";
    let statement = connection.preallocate()?.into_handle();
    let name = utf16(NAME);
    let mut as_utf8 = [0_u8; ROOM];
    let mut as_utf16 = [0_u16; ROOM];
    // SAFETY: the statement is open, and each call is told no more than the length of its buffer.
    unsafe {
        // A call that the driver lacks leaves its buffer empty.
        let _ = SQLSetCursorNameW(statement.as_sys(), name.as_ptr(), sys::NTS as i16);
        let _ = SQLGetCursorName(statement.as_sys(), as_utf8.as_mut_ptr(), ROOM as i16 - 1, &mut 0);
        let _ = sys::SQLGetCursorNameW(statement.as_sys(), as_utf16.as_mut_ptr(), ROOM as i16 / 2, &mut 0);
    }
    Ok(from_utf16(&as_utf16) == NAME && from_utf8(&as_utf8) != NAME)
}

/// The driver's own version, as in `03.01.0015`, or nothing if it does not tell. odbc-api gives up a connection's handle only for
/// good, so this closes it.
pub fn driver_version(connection: Connection<'_>) -> String {
    let mut handle = Closing::new(connection.into_handle());
    let mut version = [0_u8; ROOM];
    // SAFETY: the handle is connected, and the buffer is larger than the room given.
    let _ = unsafe {
        sys::SQLGetInfo(handle.as_sys(), InfoType::DriverVer, version.as_mut_ptr().cast(), ROOM as i16 - 1, &mut 0)
    };
    let _ = handle.disconnect();
    from_utf8(&version)
}

/// `text` with a terminating zero.
fn utf16(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

fn from_utf16(buffer: &[u16]) -> String {
    String::from_utf16_lossy(buffer.split(|unit| *unit == 0).next().unwrap_or_default())
}

fn from_utf8(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

fn outcome(code: SqlReturn, function: &'static str) -> SqlResult<()> {
    match code {
        SqlReturn::SUCCESS => SqlResult::Success(()),
        SqlReturn::SUCCESS_WITH_INFO => SqlResult::SuccessWithInfo(()),
        SqlReturn::NO_DATA => SqlResult::NoData,
        _ => SqlResult::Error { function },
    }
}

/// The length of `units` without its terminating zero.
fn length(units: &[u16]) -> i32 {
    i32::try_from(units.len() - 1).unwrap_or(sys::NTS as i32)
}

/// # Safety
///
/// All that is bound to `statement` must be alive.
pub unsafe fn execute_directly(statement: &mut impl Statement, sql: &str, flavor: &Flavor) -> SqlResult<()> {
    if !flavor.has_utf16_calls {
        // SAFETY: the caller vouches for what is bound.
        return unsafe { statement.exec_direct(&SqlText::new(sql)) };
    }
    let units = utf16(sql);
    // SAFETY: as above, and the text outlives the call.
    outcome(unsafe { sys::SQLExecDirectW(statement.as_sys(), units.as_ptr(), length(&units)) }, "SQLExecDirect")
}

pub fn prepare(statement: &mut impl Statement, sql: &str, flavor: &Flavor) -> SqlResult<()> {
    if !flavor.has_utf16_calls {
        return statement.prepare(&SqlText::new(sql));
    }
    let units = utf16(sql);
    // SAFETY: the statement is open, and the text outlives the call.
    outcome(unsafe { sys::SQLPrepareW(statement.as_sys(), units.as_ptr(), length(&units)) }, "SQLPrepare")
}

/// Runs the query of `result`, which has no parameters, once more on the same statement.
pub fn run_again<'c>(
    result: CursorImpl<StatementImpl<'c>>,
    sql: &str,
    flavor: &Flavor,
) -> Result<CursorImpl<StatementImpl<'c>>, Failure> {
    let mut statement = result.into_stmt();
    statement.close_cursor().into_result(&statement)?;
    // SAFETY: nothing is bound to the statement, and a query that succeeds leaves a cursor open, as it did before.
    unsafe {
        crate::raw::judge(execute_directly(&mut statement, sql, flavor), &statement, flavor)?;
        Ok(CursorImpl::new(statement))
    }
}

/// A text that describes a result column, such as its name, or nothing if the driver does not tell.
pub fn column_text(result: &mut impl AsStatementRef, column: u16, field: Desc, flavor: &Flavor) -> String {
    let statement = result.as_stmt_ref().as_sys();
    // Both calls count their room in bytes.
    let room = ROOM as i16 - 1;
    if flavor.has_utf16_calls {
        let mut text = [0_u16; ROOM];
        // SAFETY: the handle is open while `result` is borrowed, and the buffer is larger than the room given.
        let _ = unsafe {
            sys::SQLColAttributeW(statement, column, field, text.as_mut_ptr().cast(), room - 1, &mut 0, &mut 0)
        };
        return from_utf16(&text);
    }
    let mut text = [0_u8; ROOM];
    // SAFETY: as above.
    let _ = unsafe { sys::SQLColAttribute(statement, column, field, text.as_mut_ptr().cast(), room, &mut 0, &mut 0) };
    from_utf8(&text)
}

/// One of the driver's records about the last call, counting from 1.
pub fn diagnostic(handle: &impl AnyHandle, number: i16, flavor: &Flavor) -> Option<Record> {
    let mut record = Record::default();
    if !flavor.has_utf16_calls {
        return record.fill_from(handle, number).then_some(record);
    }
    let mut state = [0_u16; 6];
    let mut message = [0_u16; ROOM];
    // SAFETY: the handle is open. A state has five characters and a zero, and the message is told its room.
    let code = unsafe {
        sys::SQLGetDiagRecW(
            handle.handle_type(),
            handle.as_handle(),
            number,
            state.as_mut_ptr(),
            &mut record.native_error,
            message.as_mut_ptr(),
            ROOM as i16 - 1,
            &mut 0,
        )
    };
    record.state.0 = std::array::from_fn(|at| state[at] as u8);
    record.message = from_utf16(&message).into_bytes();
    matches!(code, SqlReturn::SUCCESS | SqlReturn::SUCCESS_WITH_INFO).then_some(record)
}

/// One of the driver's catalog functions.
#[derive(Clone, Copy)]
pub enum Listing {
    Tables,
    Columns,
    PrimaryKey,
    Children,
    Parents,
}

/// `place` is a table's catalog, schema and name. A part that does not apply is empty.
pub fn list<'c>(
    connection: &'c Connection<'_>,
    listing: Listing,
    place: [&str; 3],
    flavor: &Flavor,
) -> Result<CursorImpl<StatementImpl<'c>>, Failure> {
    let statement = connection.preallocate()?;
    if flavor.has_utf16_calls {
        let statement = statement.into_handle();
        crate::raw::judge(list_in_utf16(statement.as_sys(), listing, place), &statement, flavor)?;
        // SAFETY: a catalog function that succeeds leaves a cursor open.
        return Ok(unsafe { CursorImpl::new(statement) });
    }
    let [catalog, schema, name] = place;
    Ok(match listing {
        Listing::Tables => statement.into_tables_cursor(catalog, schema, name, "")?,
        Listing::Columns => statement.into_columns_cursor(catalog, schema, name, "%")?,
        Listing::PrimaryKey => {
            let [catalog, schema] = [catalog, schema].map(|part| Some(part).filter(|part| !part.is_empty()));
            statement.into_primary_keys_cursor(catalog, schema, name)?
        }
        Listing::Children => statement.into_foreign_keys_cursor(catalog, schema, name, "", "", "")?,
        Listing::Parents => statement.into_foreign_keys_cursor("", "", "", catalog, schema, name)?,
    })
}

/// An empty part goes as a null pointer, which means any. An empty string would ask for tables that have no such part.
fn list_in_utf16(statement: HStmt, listing: Listing, place: [&str; 3]) -> SqlResult<()> {
    let any = std::ptr::null();
    let ends = sys::NTS as i16;
    let texts = place.map(utf16);
    let [catalog, schema, name] = texts.each_ref().map(|units| if units.len() > 1 { units.as_ptr() } else { any });
    // SAFETY: the caller's statement is open, and each text ends in a zero and outlives the call.
    let code = unsafe {
        match listing {
            Listing::Tables => sys::SQLTablesW(statement, catalog, ends, schema, ends, name, ends, any, 0),
            Listing::Columns => sys::SQLColumnsW(statement, catalog, ends, schema, ends, name, ends, any, 0),
            Listing::PrimaryKey => sys::SQLPrimaryKeysW(statement, catalog, ends, schema, ends, name, ends),
            Listing::Children => {
                sys::SQLForeignKeysW(statement, catalog, ends, schema, ends, name, ends, any, 0, any, 0, any, 0)
            }
            Listing::Parents => {
                sys::SQLForeignKeysW(statement, any, 0, any, 0, any, 0, catalog, ends, schema, ends, name, ends)
            }
        }
    };
    outcome(code, "a catalog function")
}
