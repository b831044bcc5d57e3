//! Tables as the server's catalog describes them.

use longshore_database::driver::Dialect;
use longshore_database::driver::postgres_catalog;
use longshore_database::{Listed, Table, TableColumn, TableId, TableName};
use longshore_model::context::Context;
use longshore_model::names::{self, NameIndex};
use longshore_model::{Error, Result};
use tokio_postgres::types::Type;

use crate::bound::UnpreparedReader;
use crate::connection::{Connection, Row};
use crate::types;

/// What the current role may do to a table.
#[derive(Clone, Copy)]
pub struct Access {
    pub may_insert: bool,
    pub may_update: bool,
    pub may_delete: bool,
    pub may_select: bool,
    /// Whether it may make temporary tables.
    pub may_stage: bool,
    pub is_owner: bool,
    pub has_row_security: bool,
    /// Whether a rule rewrites an INSERT, and whether one rewrites any write.
    pub has_insert_rules: bool,
    pub has_rules: bool,
}

pub struct SchemaEntry {
    pub name: String,
    pub may_create: bool,
}

pub fn find(
    connection: &mut Connection,
    dialect: &dyn Dialect,
    name: &TableName,
    context: &Context,
) -> Result<Option<(Table, Access)>> {
    let as_written = TableId { schema: name.schema.clone(), name: name.name.clone() };
    if let Some(exact) = describe(connection, dialect, &as_written, context)? {
        return Ok(Some(exact));
    }
    let tables = tables_beside(connection, name)?;
    let position = NameIndex::new(tables.iter().map(|table| &table.name)).find(&name.name);
    position.map_or(Ok(None), |position| describe(connection, dialect, &tables[position], context))
}

/// The schema that `name` matches, or without one the schema that new tables go to. Failing that, the names of all.
pub fn find_schema(connection: &mut Connection, name: Option<&str>) -> Result<Result<SchemaEntry, Vec<String>>> {
    let rows = connection.query(sql!("schemas"), &[])?;
    let names: Vec<String> = rows.iter().map(|row| row.get("name")).collect::<Result<_>>()?;
    let position = match name {
        Some(name) => NameIndex::new(&names).find(name),
        None => rows.iter().position(|row| row.get("is_default").is_ok_and(|is_default| is_default)),
    };
    Ok(match position {
        Some(found) => Ok(SchemaEntry { name: names[found].clone(), may_create: rows[found].get("may_create")? }),
        None => Err(names),
    })
}

pub fn tables_beside(connection: &mut Connection, name: &TableName) -> Result<Vec<TableId>> {
    let schema = match &name.schema {
        None => None,
        Some(schema) => match find_schema(connection, Some(schema))? {
            Ok(schema) => Some(schema.name),
            Err(_) => return Ok(Vec::new()),
        },
    };
    connection.query(sql!("tables"), &[(&schema, Type::TEXT)])?.iter().map(id_of).collect()
}

pub fn listing(connection: &mut Connection, schema: Option<&str>) -> Result<Vec<Listed>> {
    let known = |name: &str| -> Result<_> {
        let missing = |all| Error::new(format!("there is no schema {name:?}")).help(names::suggest(name, all));
        Ok(find_schema(connection, Some(name))?.map_err(missing)?.name)
    };
    let schema = schema.map(known).transpose()?;
    let mut tables = Vec::new();
    for row in connection.query(sql!("tables"), &[(&schema, Type::TEXT)])? {
        if !row.get::<bool>("relispartition")? {
            tables.push(Listed { id: id_of(&row)?, is_view: row.get("is_view")? });
        }
    }
    Ok(tables)
}

fn id_of(row: &Row) -> Result<TableId> {
    Ok(TableId { schema: Some(row.get("schema")?), name: row.get("name")? })
}

fn describe(
    connection: &mut Connection,
    dialect: &dyn Dialect,
    wanted: &TableId,
    context: &Context,
) -> Result<Option<(Table, Access)>> {
    let Some(row) = connection.query(sql!("table"), &[(&dialect.table(wanted), Type::TEXT)])?.pop() else {
        return Ok(None);
    };
    let id = id_of(&row)?;
    // The server cuts a long name short, and may then find another table.
    if id.name != wanted.name || wanted.schema.is_some() && id.schema != wanted.schema {
        return Ok(None);
    }
    let (numbers, columns): (Vec<_>, _) = columns(connection, &dialect.table(&id))?.into_iter().unzip();
    let key: Vec<i16> = row.get("primary_key")?;
    let mut table = Table {
        is_view: row.get("is_view")?,
        primary_key: key.iter().filter_map(|number| numbers.binary_search(number).ok()).collect(),
        has_before_trigger: row.get("has_before_trigger")?,
        ..Table::new(id, columns)
    };
    if row.get("may_have_foreign_keys")? {
        postgres_catalog::link(&mut UnpreparedReader(connection, context), &mut table, dialect)?;
    }
    let access = Access {
        may_insert: row.get("may_insert")?,
        may_update: row.get("may_update")?,
        may_delete: row.get("may_delete")?,
        may_select: row.get("may_select")?,
        may_stage: row.get("may_stage")?,
        is_owner: row.get("is_owner")?,
        has_row_security: row.get("has_row_security")?,
        has_insert_rules: row.get("has_insert_rules")?,
        has_rules: row.get("has_rules")?,
    };
    Ok(Some((table, access)))
}

/// Each with the server's number for it.
pub fn columns(connection: &mut Connection, quoted_table: &str) -> Result<Vec<(i16, TableColumn)>> {
    let describe = |row: &Row| {
        let base = types::column(row.get("name")?, row.get("type")?, row.get("modifier")?, row.get("base")?);
        let column = TableColumn {
            column: base.column.with_nullable(row.get("nullable")?),
            sql_type: row.get("declared")?,
            has_default: row.get("has_default")?,
            is_generated: row.get("is_generated")?,
            capacity: base.capacity,
        };
        Ok((row.get("number")?, column))
    };
    connection.query(sql!("columns"), &[(&quoted_table, Type::TEXT)])?.iter().map(describe).collect()
}
