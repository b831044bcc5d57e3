//! The tables that a job makes, and what a replaced table hands on to its successor.

use std::collections::HashMap;

use longshore_database::driver::Dialect;
use longshore_database::{Table, TableColumn, TableId, TableName};
use longshore_model::{Column, DataType, Error, Result, names};
use tokio_postgres::types::Type;

use crate::connection::{Connection, Failure};
use crate::{catalog, types};

const MAX_NAME_BYTES: usize = 63;
pub const MAX_COLUMNS: usize = 1600;
const MAX_TEXT_LENGTH: u32 = 10_485_760;
const SYSTEM_COLUMNS: [&str; 6] = ["cmax", "cmin", "ctid", "tableoid", "xmax", "xmin"];

pub fn table(connection: &mut Connection, name: &TableName, columns: &[Column]) -> Result<Table> {
    let schema = catalog::find_schema(connection, name.schema.as_deref())?.map_err(|all| match &name.schema {
        Some(schema) => Error::new(format!("there is no schema {schema:?}")).help(names::suggest(schema, all)),
        None => Error::new("no schema of the search path exists").help("write `table` as schema.name"),
    })?;
    if !schema.may_create {
        return Err(Error::new(format!("the user may not create a table in the schema {:?}", schema.name))
            .help("grant CREATE on the schema, or name another in `table`"));
    }
    table_in(connection, TableId { schema: Some(schema.name), name: name.name.clone() }, columns)
}

pub fn table_in(connection: &mut Connection, id: TableId, columns: &[Column]) -> Result<Table> {
    check_name(&id.name).map_err(|error| error.help("choose a shorter name for `table`"))?;
    if columns.len() > MAX_COLUMNS {
        return Err(Error::new(format!("there are {} columns, and PostgreSQL allows {MAX_COLUMNS}", columns.len()))
            .help("leave some out with `drop` on the stage before"));
    }
    columns.iter().try_for_each(check_column)?;

    let mut is_usable = HashMap::new();
    for native in columns.iter().filter_map(types::native) {
        if !is_usable.contains_key(native) {
            is_usable.insert(native, has_type(connection, native)?);
        }
    }
    let design = |column: &Column| match types::native(column).filter(|native| is_usable[native]) {
        Some(native) => TableColumn::new(column.clone(), native),
        // Unlike jsonb, json keeps the order of keys and the spelling of numbers.
        None if let Some(meaning) = column.meaning() => {
            let mut own = types::column(&column.name, 0, -1, meaning.name());
            own.column.nullable = column.nullable;
            own
        }
        None => TableColumn::new(Column { native: None, ..column.clone() }, types::sql_name(column.data_type)),
    };
    Ok(Table::new(id, columns.iter().map(design).collect()))
}

fn check_name(name: &str) -> Result<()> {
    let complaint = match name.len() {
        1..=MAX_NAME_BYTES if !name.contains('\0') => return Ok(()),
        0..=MAX_NAME_BYTES => "is not one that PostgreSQL allows".to_owned(),
        bytes => format!("has {bytes} bytes, and PostgreSQL would cut it to {MAX_NAME_BYTES}"),
    };
    Err(Error::new(format!("the name {} {complaint}", names::quote_value(name))))
}

fn check_column(Column { name, data_type, .. }: &Column) -> Result<()> {
    const RENAME: &str = "give the column another with `rename` on the stage before";
    if SYSTEM_COLUMNS.contains(&name.as_str()) {
        return Err(Error::new(format!("PostgreSQL keeps the name {name:?} for a system column")).help(RENAME));
    }
    if matches!(data_type, DataType::Char(length) | DataType::Varchar(length) if *length > MAX_TEXT_LENGTH) {
        return Err(
            Error::new(format!("column {name:?}: {data_type} is longer than PostgreSQL allows")).help("use text")
        );
    }
    check_name(name).map_err(|error| error.help(RENAME))
}

/// Whether `name` is just a type of this database, and one that passes through as text.
fn has_type(connection: &mut Connection, name: &str) -> Result<bool> {
    if !types::is_self_contained(name) {
        return Ok(false);
    }
    match connection.query(sql!("column_type"), &[(&name, Type::TEXT)]).map(|mut rows| rows.pop()) {
        Ok(Some(row)) => Ok(types::of_server(row.get("oid")?, -1).is_none()),
        Ok(None) | Err(Failure::Statement(_)) => Ok(false),
        Err(Failure::Other(error)) => Err(error),
    }
}

pub fn after_replace(
    connection: &mut Connection,
    dialect: &dyn Dialect,
    old: &Table,
    new: &Table,
) -> Result<Vec<String>> {
    let name = dialect.table(&old.id);
    let obstacles = connection.query(sql!("replace_obstacles"), &[(&name, Type::TEXT)])?;
    if !obstacles.is_empty() {
        let obstacles: Vec<&str> = obstacles.iter().map(|row| row.get("obstacle")).collect::<Result<_>>()?;
        return Err(Error::new(format!("the table {} cannot be replaced: {}", old.id, names::list(obstacles)))
            .help("set `mode` to truncate or clear, which keep the table"));
    }
    let columns: Vec<_> = new.names().collect();
    let grants = connection.query(sql!("replace_grants"), &[(&name, Type::TEXT), (&columns, Type::TEXT_ARRAY)])?;
    grants.iter().map(|row| row.get("sql")).collect()
}
