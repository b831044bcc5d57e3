//! What an ODBC driver would answer by its catalog functions.

use longshore_database::catalog::{ask, filled};
use longshore_database::{Listed, Table, TableId};
use longshore_dialects::add_foreign_key;
use longshore_model::{Error, Result};

use crate::connection::Connection;

/// The tables and views of `schema`, or only those with a `name`.
pub fn tables(connection: &mut Connection, schema: Option<&str>, name: Option<&str>) -> Result<Vec<Listed>> {
    let flavor = connection.flavor;
    let schema = schema.ok_or_else(|| {
        Error::new("the URL names no database").help("add one after the host, or write the table as database.name")
    })?;
    let condition = name.map_or("TRUE".to_owned(), |name| format!("table_name = {}", flavor.text_literal(name)));
    let found = ask(connection, &filled(sql!("mariadb/tables"), &[flavor.text_literal(schema), condition]))?;
    let listed = |[schema, name, kind]: [String; 3]| Listed { id: id(schema, name), is_view: kind == "VIEW" };
    Ok(found.into_iter().map(listed).collect())
}

pub fn add_foreign_keys(connection: &mut Connection, table: &mut Table) -> Result<()> {
    let query = connection.flavor.about(sql!("mariadb/foreign_keys"), &table.id);
    for [parent_schema, parent, child_schema, child] in ask(connection, &query)? {
        let parent = id(parent_schema, parent);
        let child = id(child_schema, child);
        // The catalog may compare names without their letter case.
        if parent == table.id || child == table.id {
            add_foreign_key(table, parent, child);
        }
    }
    Ok(())
}

fn id(schema: String, name: String) -> TableId {
    TableId { schema: Some(schema), name }
}
