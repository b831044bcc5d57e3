//! What PostgreSQL's own driver and ODBC both ask its catalog. Every answer comes as text.

use longshore_model::{DataType, Result};

use crate::catalog::{ask, filled};
use crate::driver::{Dialect, Reader, Relatives, RoundingColumn};
use crate::{Table, TableId};

/// A statement of the transaction that is to read.
pub const REFUSE_HIDDEN_ROWS: &str = include_str!("../../../../sql/postgres/refuse_hidden_rows.sql");
/// A reader waits only behind a session that waits for the snapshot's locks, which the server cannot see is a deadlock.
pub const LIMIT_LOCK_WAIT: &str = "SET LOCAL lock_timeout = '30s'";
pub const KEEP_SNAPSHOT: &str = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ";

pub fn adoption(snapshot: &str) -> Vec<String> {
    vec![KEEP_SNAPSHOT.to_owned(), format!("SET TRANSACTION SNAPSHOT {}", crate::driver::quoted(snapshot))]
}

pub fn search_path(reader: &mut dyn Reader) -> Result<Vec<String>> {
    Ok(ask(reader, "SELECT CAST(unnest(current_schemas(false)) AS text)")?.into_iter().map(|[name]| name).collect())
}

pub fn inheritance(reader: &mut dyn Reader) -> Result<Vec<[TableId; 2]>> {
    let rows = ask(reader, &filled(include_str!("../../../../sql/postgres/inheritance.sql"), &[]))?;
    let id = |schema, name| TableId { schema: Some(schema), name };
    let pair = |[parent_schema, parent, child_schema, child]: [String; 4]| {
        [id(parent_schema, parent), id(child_schema, child)]
    };
    Ok(rows.into_iter().map(pair).collect())
}

pub fn relatives(reader: &mut dyn Reader, table: &TableId, dialect: &dyn Dialect) -> Result<Relatives> {
    let query = about(include_str!("../../../../sql/postgres/relatives.sql"), table, dialect)?;
    let mut relatives = Relatives::default();
    for [schema, name, is_part] in ask(reader, &query)? {
        let list = if is_part == "Y" { &mut relatives.parts } else { &mut relatives.wholes };
        list.push(TableId { schema: Some(schema), name });
    }
    Ok(relatives)
}

pub fn rounding_columns(reader: &mut dyn Reader, table: &Table, dialect: &dyn Dialect) -> Result<Vec<RoundingColumn>> {
    let rows = ask(reader, &about(include_str!("../../../../sql/postgres/rounding.sql"), &table.id, dialect)?)?;
    let column = |[name, condition, has_seconds]: [String; 3]| RoundingColumn {
        name,
        condition,
        has_seconds: has_seconds == "Y",
    };
    Ok(rows.into_iter().map(column).collect())
}

/// Sets the parents and children of `table`.
pub fn link(reader: &mut dyn Reader, table: &mut Table, dialect: &dyn Dialect) -> Result<()> {
    let rows =
        ask::<3>(reader, &about(include_str!("../../../../sql/postgres/foreign_keys.sql"), &table.id, dialect)?)?;
    let with_role = |wanted: &str| {
        let rows = rows.iter().filter(|[role, ..]| role == wanted);
        rows.map(|[_, schema, name]| TableId { schema: Some(schema.clone()), name: name.clone() }).collect()
    };
    table.parents = with_role("parent");
    table.children = with_role("child");
    Ok(())
}

fn about(template: &str, table: &TableId, dialect: &dyn Dialect) -> Result<String> {
    Ok(filled(template, &[dialect.literal(DataType::Text, &dialect.table(table))?]))
}
