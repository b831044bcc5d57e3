//! The keys that Oracle cannot give a new table. CREATE TABLE would tell only when the table that it replaces is gone.

use longshore_database::catalog::ask;
use longshore_database::driver::Reader;
use longshore_database::{Table, TableColumn};
use longshore_model::{DataType, Error, Result, names};

use crate::charset::Charset;

const MAX_KEY_COLUMNS: usize = 32;
/// The longest key of an index with the default blocks of 8 KiB (ORA-01450).
const USUAL_KEY_BYTES: usize = 6398;
const LOCAL_ZONE: &str = "TIMESTAMP(6) WITH LOCAL TIME ZONE";

/// No key may have a LOB or a TIMESTAMP WITH TIME ZONE (ORA-02329). The type with the local zone holds the same instants.
pub fn fit(column: &mut TableColumn, key_columns: usize) {
    column.sql_type = match column.column.data_type {
        _ if is_unbounded_text(column) => format!("VARCHAR2({} CHAR)", 1000 / key_columns),
        DataType::Binary => format!("RAW({})", 2000 / key_columns),
        DataType::TimestampTz => LOCAL_ZONE.to_owned(),
        _ => return,
    };
}

fn is_unbounded_text(column: &TableColumn) -> bool {
    column.column.data_type == DataType::Text || column.sql_type == "CLOB"
}

/// What answers a query about the server. Only an unusual key needs one.
pub type Ask<'a> = dyn Fn(&str) -> Result<String> + 'a;

pub fn single_value(reader: &mut dyn Reader, query: &str) -> Result<String> {
    Ok(ask(reader, query)?.pop().map(|[value]| value).unwrap_or_default())
}

pub fn check(table: &Table, charset: &Charset, ask: &Ask<'_>) -> Result<()> {
    for key in [&table.primary_key, &table.unique] {
        let columns: Vec<_> = key.iter().map(|position| &table.columns[*position]).collect();
        if let Some(problem) = problem(&columns, charset, ask)? {
            let list = names::list(columns.iter().map(|column| &column.column.name));
            return Err(Error::new(format!("Oracle cannot make {} with the key {list}: {problem}", table.id)).help(
                "make the table yourself and set `mode` to append or clear, or give the key other columns or types",
            ));
        }
    }
    Ok(())
}

fn problem(columns: &[&TableColumn], charset: &Charset, ask: &Ask<'_>) -> Result<Option<String>> {
    if columns.len() > MAX_KEY_COLUMNS {
        return Ok(Some(format!("a key has at most {MAX_KEY_COLUMNS} columns")));
    }
    let bytes = columns.iter().map(|column| widest(column, charset) + 1).sum::<usize>().saturating_sub(1);
    if bytes > USUAL_KEY_BYTES {
        let block: usize = ask("SELECT MAX(block_size) FROM user_tablespaces")?.parse().unwrap_or(0);
        let most = USUAL_KEY_BYTES * (block / 8192).max(1);
        if bytes > most {
            return Ok(Some(format!("it may take {bytes} bytes, and an index allows {most}")));
        }
    }
    // That type is stored by the clocks of the database's zone, which in a region may show one hour twice.
    if columns.iter().any(|column| column.sql_type == LOCAL_ZONE) {
        let zone = ask("SELECT DBTIMEZONE FROM dual")?;
        if !zone.starts_with(['+', '-']) && !["UTC", "GMT"].contains(&zone.trim_start_matches("Etc/")) {
            return Ok(Some(format!("a timestamptz can be a key only where DBTIMEZONE is a fixed offset, not {zone}")));
        }
    }
    Ok(None)
}

/// The most bytes that a value of the column takes in an index.
fn widest(column: &TableColumn, charset: &Charset) -> usize {
    let (kind, rest) = column.sql_type.split_once('(').unwrap_or((&column.sql_type, ""));
    let length: usize = rest.split([' ', ')']).next().and_then(|digits| digits.parse().ok()).unwrap_or(0);
    match kind {
        "VARCHAR2" => (length * charset.widest_character()).min(4000),
        "CHAR" => (length * charset.widest_character()).min(2000),
        "RAW" => length,
        "NUMBER" => 22,
        _ => 11,
    }
}
