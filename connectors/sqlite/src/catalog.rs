//! The tables that exist, and those that could.

use longshore_database::driver::Dialect;
use longshore_database::{Listed, Table, TableColumn, TableId};
use longshore_model::names::NameIndex;
use longshore_model::{Column, DataType, Error, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Params, Row};

use crate::dialect::SqliteDialect;
use crate::file::{File, message};
use crate::types;

const TABLES: &str = include_str!("../../../sql/sqlite/tables.sql");
const TABLE: &str = include_str!("../../../sql/sqlite/table.sql");
const COLUMNS: &str = include_str!("../../../sql/sqlite/columns.sql");
const FOREIGN_KEYS: &str = include_str!("../../../sql/sqlite/foreign_keys.sql");
const DEFINITIONS: &str = include_str!("../../../sql/sqlite/definitions.sql");

pub fn all<T>(connection: &Connection, sql: &str, parameters: impl Params) -> rusqlite::Result<Vec<T>>
where
    T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
{
    connection.prepare(sql)?.query_map(parameters, |row| row.try_into())?.collect()
}

fn id(name: String) -> TableId {
    TableId { schema: None, name }
}

pub fn tables(connection: &Connection) -> rusqlite::Result<Vec<Listed>> {
    let tables = all::<(String, bool)>(connection, TABLES, [])?.into_iter();
    let tables = tables.filter(|(name, _)| !name.starts_with("sqlite_"));
    Ok(tables.map(|(name, is_view)| Listed { id: id(name), is_view }).collect())
}

pub fn find_table(connection: &Connection, name: &str) -> rusqlite::Result<Option<Table>> {
    // SQLite's own search ignores the case of ASCII letters only, but is far quicker than a list of all tables.
    let mut tables: Vec<(String, bool, bool)> = all(connection, TABLE, [name])?;
    if tables.is_empty() {
        tables = all(connection, TABLES, [])?;
    }
    let Some(position) = NameIndex::new(tables.iter().map(|(name, ..)| name)).find(name) else { return Ok(None) };
    let (name, is_view, is_strict) = tables.swap_remove(position);
    let mut table = Table { is_view, ..Table::new(id(name.clone()), Vec::new()) };

    let mut key = Vec::new();
    let columns: Vec<(String, String, bool, bool, bool, u32)> = all(connection, COLUMNS, [&name])?;
    for (name, declared, not_null, has_default, is_generated, place_in_key) in columns {
        // Only in a STRICT table does ANY mean that values are left as they are.
        let declared = if is_strict && declared.eq_ignore_ascii_case("any") { String::new() } else { declared };
        let column = Column::new(name, types::data_type(&declared).unwrap_or(DataType::Text)).with_nullable(!not_null);
        key.extend((place_in_key > 0).then_some((place_in_key, table.columns.len())));
        table.columns.push(TableColumn { has_default, is_generated, ..TableColumn::new(column, declared) });
    }
    key.sort_unstable();
    table.primary_key = key.into_iter().map(|(_, position)| position).collect();

    for (child, parent) in all::<(String, String)>(connection, FOREIGN_KEYS, [&name])? {
        if child == name { table.parents.push(id(parent)) } else { table.children.push(id(child)) }
    }
    Ok(Some(table))
}

pub fn design_table(name: String, columns: &[Column]) -> Result<Table> {
    let design = |given: &Column| {
        // "text" in the name gives the affinity under which a document that is a number stays as it is written.
        let of_meaning = given.meaning().map(|meaning| format!("{}_text", meaning.name()));
        let declared = of_meaning.unwrap_or_else(|| types::declaration(given.data_type));
        let column = Column::new(&given.name, types::data_type(&declared).unwrap_or(given.data_type));
        TableColumn::new(column.with_nullable(given.nullable), declared)
    };
    let table = Table::new(id(name), columns.iter().map(design).collect());
    // SQLite is the judge of its own limits, in a database that costs nothing.
    match Connection::open_in_memory().and_then(|trial| trial.execute_batch(&table.create_statement(&SqliteDialect))) {
        Ok(()) => Ok(table),
        Err(error) => Err(Error::new(format!("SQLite cannot create the table {}: {}", table.id, message(&error)))
            .help(
                "a table has at most 2000 columns, whose names differ in more than letter case, \
             and its own name does not start with sqlite_",
            )),
    }
}

/// SQLite lets a table be dropped from under a view. This refuses a replacement that would break one, and returns the
/// statements that check the views again once all of the job's tables are made.
pub fn view_checks(file: &File, old: &Table, new: &Table) -> Result<Vec<String>> {
    let definitions: Vec<(String, bool, String)> = file.inspect(|connection| all(connection, DEFINITIONS, []))?;
    let check = |view: &str| format!("SELECT * FROM {} LIMIT 0", SqliteDialect.quote(view));
    let rehearse = || {
        let copy = Connection::open_in_memory()?;
        for (.., sql) in &definitions {
            // What cannot be copied, such as a table of SQLite's own, only leaves the views on it unchecked.
            let _ = copy.execute(sql, []);
        }
        let views = definitions.iter().filter(|(_, is_view, _)| *is_view).map(|(name, ..)| name);
        let working: Vec<_> = views.filter(|view| copy.prepare(&check(view)).is_ok()).collect();
        // Otherwise a quoted name that has lost its column turns into a string.
        copy.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        let strict: Vec<_> = working.iter().filter(|view| copy.prepare(&check(view)).is_ok()).collect();
        let table = SqliteDialect.table(&old.id);
        let create = new.create_statement(&SqliteDialect);
        copy.execute_batch(&format!("DROP TABLE IF EXISTS {table}; {create}"))?;
        let broken = strict.iter().find_map(|view| Some((view.to_string(), copy.prepare(&check(view)).err()?)));
        Ok((working, broken))
    };
    match rehearse().map_err(|error| file.error(error))? {
        (working, None) => Ok(working.into_iter().map(|view| check(view)).collect()),
        (_, Some((view, error))) => {
            Err(Error::new(format!("replacing {} would break the view {view}: {}", old.id, message(&error)))
                .help("keep the columns that the view uses, drop the view, or set `mode` to truncate"))
        }
    }
}
