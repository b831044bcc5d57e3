//! Tables as the driver's catalog functions describe them. All names that go in and out are a job's.

use arrow::array::AsArray;
use longshore_database::{Listed, Table, TableColumn, TableId};
use longshore_dialects::{Flavor, Kind, add_foreign_key};
use longshore_model::context::Context;
use longshore_model::{Column, DataType, Result};
use odbc_api::Cursor;

use crate::calls::{self, Listing};
use crate::connection::Connection;
use crate::failure::Failure;
use crate::fetch::fetch;

type Rows<const N: usize> = Vec<[Option<String>; N]>;

/// The first `N` columns of a catalog function's result.
fn rows<const N: usize>(connection: &Connection, listing: Listing, place: [&str; 3]) -> Result<Rows<N>, Failure> {
    let place = place.map(str::to_owned);
    let flavor = connection.flavor;
    let context = connection.context.clone();
    connection.handle.call(move |handle| {
        let cursor = calls::list(handle, listing, place.each_ref().map(String::as_str), flavor)?;
        texts(cursor, flavor, &context)
    })
}

fn texts<const N: usize>(cursor: impl Cursor, flavor: &Flavor, context: &Context) -> Result<Rows<N>, Failure> {
    let columns = vec![TableColumn::new(Column::new("", DataType::Text), ""); N];
    let mut rows = Vec::new();
    fetch(cursor, &columns, flavor, context, &mut |found, _| {
        let mut columns = found.columns().iter().map(|column| column.as_string::<i32>().iter()).collect::<Vec<_>>();
        rows.extend(
            (0..found.num_rows()).map(|_| std::array::from_fn(|at| columns[at].next().flatten().map(str::to_owned))),
        );
        Ok(())
    })?;
    Ok(rows)
}

/// The catalog and the schema that ODBC has for a job's schema. In MariaDB, that is a catalog.
fn place_of(flavor: &Flavor, schema: Option<&str>) -> (String, String) {
    let schema = flavor.job_name(schema.unwrap_or_default());
    if flavor.kind == Kind::Mariadb { (schema, String::new()) } else { (String::new(), schema) }
}

fn id_of(flavor: &Flavor, [catalog, schema, name]: [&Option<String>; 3]) -> TableId {
    let schema = match flavor.kind {
        Kind::Mariadb => catalog.as_deref(),
        Kind::Sqlite => None,
        _ => schema.as_deref().filter(|schema| !schema.is_empty()),
    };
    TableId {
        schema: schema.map(|schema| flavor.job_name(schema)),
        name: flavor.job_name(name.as_deref().unwrap_or_default()),
    }
}

/// The tables and views of `schema`, ignoring its case, or else of all schemas.
pub fn tables(connection: &Connection, schema: Option<&str>) -> Result<Vec<Listed>, Failure> {
    let flavor = connection.flavor;
    let (catalog, _) = place_of(flavor, schema);
    let any_schema = if matches!(flavor.kind, Kind::Mariadb | Kind::Sqlite) { "" } else { "%" };
    let all = rows(connection, Listing::Tables, [&catalog, any_schema, "%"])?;
    let listed = all.iter().filter_map(|[catalog, own_schema, name, kind]| {
        let id = id_of(flavor, [catalog, own_schema, name]);
        let kind = kind.as_deref()?;
        let is_wanted =
            schema.is_none_or(|schema| id.schema.as_deref().is_some_and(|own| own.eq_ignore_ascii_case(schema)));
        let is_system = kind.contains("SYSTEM") || (flavor.kind == Kind::Sqlite && id.name.starts_with("sqlite_"));
        (is_wanted && !is_system && (kind.contains("TABLE") || kind.contains("VIEW")))
            .then(|| Listed { id, is_view: kind.contains("VIEW") })
    });
    Ok(listed.collect())
}

/// As [`Client::add_constraints`](longshore_dialects::Client::add_constraints).
pub fn add_constraints(connection: &Connection, table: &mut Table) -> Result<(), Failure> {
    let flavor = connection.flavor;
    let id = table.id.clone();
    let ((catalog, schema), name) = (place_of(flavor, id.schema.as_deref()), flavor.job_name(&id.name));
    let place = [catalog.as_str(), &schema, &name];
    let position = |table: &Table, column: &Option<String>| {
        table.names().position(|own| Some(&*flavor.job_name(own)) == column.as_deref())
    };

    // MariaDB's own catalog has all of this, and is asked later.
    if flavor.kind != Kind::Mariadb {
        // The name is a pattern here, so other tables may answer too.
        for row in rows::<13>(connection, Listing::Columns, place)? {
            let Some(at) = position(table, &row[3]).filter(|_| id_of(flavor, [&row[0], &row[1], &row[2]]) == id) else {
                continue;
            };
            let own = &mut table.columns[at];
            own.column.nullable = row[10].as_deref() != Some("0");
            own.has_default = row[12].as_deref().is_some_and(|default| !default.is_empty() && default != "NULL");
        }
        let mut key = rows::<5>(connection, Listing::PrimaryKey, place)?;
        key.sort_by_key(|row| row[4].as_ref().and_then(|place| place.parse::<u32>().ok()));
        table.primary_key = key.iter().filter_map(|row| position(table, &row[3])).collect();
    }

    let mut links = rows::<7>(connection, Listing::Children, place)?;
    links.extend(rows(connection, Listing::Parents, place)?);
    for row in &links {
        let parent = id_of(flavor, [&row[0], &row[1], &row[2]]);
        let child = id_of(flavor, [&row[4], &row[5], &row[6]]);
        add_foreign_key(table, parent, child);
    }
    Ok(())
}
