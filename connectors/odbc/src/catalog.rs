//! Tables as the driver's catalog functions describe them. All names that go in and out are a job's.

use arrow::array::AsArray;
use longshore_database::catalog::{ask, filled};
use longshore_database::driver::Dialect;
use longshore_database::{Capacity, Listed, Table, TableColumn, TableId};
use longshore_model::context::Context;
use longshore_model::{Column, DataType, Result};
use odbc_api::Cursor;

use crate::calls::{self, Listing};
use crate::connection::Connection;
use crate::failure::Failure;
use crate::fetch::fetch;
use crate::flavor::{Flavor, Kind};
use crate::mariadb;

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

impl Flavor {
    /// The catalog and the schema that ODBC has for a job's schema. In MariaDB, that is a catalog.
    fn place(&self, schema: Option<&str>) -> (String, String) {
        let schema = self.job_name(schema.unwrap_or_default());
        if self.kind == Kind::Mariadb { (schema, String::new()) } else { (String::new(), schema) }
    }

    fn id(&self, [catalog, schema, name]: [&Option<String>; 3]) -> TableId {
        let schema = match self.kind {
            Kind::Mariadb => catalog.as_deref(),
            Kind::Sqlite => None,
            _ => schema.as_deref().filter(|schema| !schema.is_empty()),
        };
        TableId {
            schema: schema.map(|schema| self.job_name(schema)),
            name: self.job_name(name.as_deref().unwrap_or_default()),
        }
    }

    /// `template` with the table's schema and name as `$1` and `$2`.
    pub fn about(&self, template: &str, table: &TableId) -> String {
        filled(template, &self.constants(table)[1..])
    }

    /// The table's quoted name, its schema and its name.
    pub fn constants(&self, table: &TableId) -> [String; 3] {
        let schema = self.job_name(table.schema.as_deref().unwrap_or_default());
        [self.table(table), schema, self.job_name(&table.name)].map(|text| self.text_literal(&text))
    }
}

/// The tables and views of `schema`, ignoring its case, or else of all schemas.
pub fn tables(connection: &Connection, schema: Option<&str>) -> Result<Vec<Listed>, Failure> {
    let flavor = connection.flavor;
    let (catalog, _) = flavor.place(schema);
    let any_schema = if matches!(flavor.kind, Kind::Mariadb | Kind::Sqlite) { "" } else { "%" };
    let all = rows(connection, Listing::Tables, [&catalog, any_schema, "%"])?;
    let listed = all.iter().filter_map(|[catalog, own_schema, name, kind]| {
        let id = flavor.id([catalog, own_schema, name]);
        let kind = kind.as_deref()?;
        let is_wanted =
            schema.is_none_or(|schema| id.schema.as_deref().is_some_and(|own| own.eq_ignore_ascii_case(schema)));
        let is_system = kind.contains("SYSTEM") || (flavor.kind == Kind::Sqlite && id.name.starts_with("sqlite_"));
        (is_wanted && !is_system && (kind.contains("TABLE") || kind.contains("VIEW")))
            .then(|| Listed { id, is_view: kind.contains("VIEW") })
    });
    Ok(listed.collect())
}

pub fn describe(connection: &mut Connection, Listed { id, is_view }: Listed) -> Result<Table, Failure> {
    let flavor = connection.flavor;
    let columns = connection.describe(&format!("SELECT * FROM {} WHERE 1 = 0", flavor.table(&id)))?;
    let mut table = Table { is_view, ..Table::new(id.clone(), columns) };
    let ((catalog, schema), name) = (flavor.place(id.schema.as_deref()), flavor.job_name(&id.name));
    let place = [catalog.as_str(), &schema, &name];
    let position = |table: &Table, column: &Option<String>| {
        table.names().position(|own| Some(&*flavor.job_name(own)) == column.as_deref())
    };

    // MariaDB's own catalog has all of this, and is asked later.
    if flavor.kind != Kind::Mariadb {
        // The name is a pattern here, so other tables may answer too.
        for row in rows::<13>(connection, Listing::Columns, place)? {
            let Some(at) = position(&table, &row[3]).filter(|_| flavor.id([&row[0], &row[1], &row[2]]) == id) else {
                continue;
            };
            let own = &mut table.columns[at];
            own.column.nullable = row[10].as_deref() != Some("0");
            own.has_default = row[12].as_deref().is_some_and(|default| !default.is_empty() && default != "NULL");
        }
        let mut key = rows::<5>(connection, Listing::PrimaryKey, place)?;
        key.sort_by_key(|row| row[4].as_ref().and_then(|place| place.parse::<u32>().ok()));
        table.primary_key = key.iter().filter_map(|row| position(&table, &row[3])).collect();
    }

    let mut links = rows::<7>(connection, Listing::Children, place)?;
    links.extend(rows(connection, Listing::Parents, place)?);
    for row in &links {
        let parent = flavor.id([&row[0], &row[1], &row[2]]);
        let child = flavor.id([&row[4], &row[5], &row[6]]);
        let (list, other) = if child == id { (&mut table.parents, parent) } else { (&mut table.children, child) };
        if !list.contains(&other) {
            list.push(other);
        }
    }
    add_what_odbc_lacks(connection, &mut table)?;
    Ok(table)
}

fn add_what_odbc_lacks(connection: &mut Connection, table: &mut Table) -> Result<()> {
    let flavor = connection.flavor;
    let constants = flavor.constants(&table.id);
    let generated = flavor.generated.map(|template| ask(connection, &filled(template, &constants))).transpose()?;
    for [name, takes_no_value] in generated.unwrap_or_default() {
        for own in table.columns.iter_mut().filter(|column| column.column.name == flavor.job_name(&name)) {
            (own.has_default, own.is_generated) = (true, takes_no_value == "Y");
        }
    }
    match flavor.kind {
        Kind::Postgres => {
            let columns = filled(sql!("postgres/columns"), &constants);
            let sql =
                format!("SELECT base, CASE WHEN nullable THEN 'Y' ELSE 'N' END FROM (\n{columns}) own ORDER BY number");
            for (column, [base_type, is_nullable]) in table.columns.iter_mut().zip(ask(connection, &sql)?) {
                column.column.nullable = is_nullable == "Y";
                // The driver gives the type "char" as a char(1), which would hide that it holds one byte.
                column.sql_type =
                    if column.column.data_type.is_text() { base_type.clone() } else { column.sql_type.clone() };
                size_as_declared(column, &base_type);
            }
            longshore_database::driver::postgres_catalog::link(connection, table, flavor)?;
        }
        Kind::Mariadb => mariadb::complete_table(connection, table)?,
        Kind::Sqlite => {
            let sql = sql!("sqlite/columns").replace("?1", "$3");
            for (own, [_, declared, not_null, has_default, is_generated, _]) in
                table.columns.iter_mut().zip(ask(connection, &filled(&sql, &constants))?)
            {
                let data_type = longshore_sqlite::types::data_type(&declared).unwrap_or(DataType::Text);
                (own.column.data_type, own.column.nullable, own.sql_type) = (data_type, not_null == "0", declared);
                (own.has_default, own.is_generated) = (has_default == "1", is_generated == "1");
            }
        }
        _ => {}
    }
    Ok(())
}

/// From PostgreSQL's own spelling of the type.
fn size_as_declared(own: &mut TableColumn, declared: &str) {
    let Some((name, sizes)) =
        declared.split_once(')').filter(|(_, rest)| rest.is_empty()).and_then(|(sized, _)| sized.split_once('('))
    else {
        return;
    };
    match (name, sizes.split(',').filter_map(|size| size.parse::<i64>().ok()).collect::<Vec<_>>().as_slice()) {
        ("numeric", &[precision, scale]) => {
            (own.column.data_type, own.capacity) = Capacity::of_decimal(precision, scale)
        }
        ("character", &[length @ (1..)]) => own.column.data_type = DataType::Char(length as u32),
        ("character varying", &[length @ (1..)]) => own.column.data_type = DataType::Varchar(length as u32),
        _ => {}
    }
    own.sql_type = declared.to_owned();
}

/// The statements that give the successor of `table` its grants.
pub fn grants(connection: &mut Connection, table: &TableId) -> Result<Vec<String>> {
    let flavor = connection.flavor;
    let grant = |[privilege, grantee, is_grantable]: [String; 3]| {
        let grantee =
            if grantee.eq_ignore_ascii_case("public") { grantee } else { flavor.quote(&flavor.job_name(&grantee)) };
        let option = if is_grantable == "YES" { " WITH GRANT OPTION" } else { "" };
        format!("GRANT {privilege} ON {} TO {grantee}{option}", flavor.table(table))
    };
    let rows = flavor.grants.map(|template| ask(connection, &flavor.about(template, table))).transpose();
    let rows =
        rows.map_err(|error| error.context("cannot list the grants to keep").help("set `mode` to truncate or clear"))?;
    Ok(rows.into_iter().flatten().map(grant).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_declaration_gives_a_type_that_exists(
            declared in "(numeric|double|character|enum)\\((-?[0-9]{1,3}|é)(,-?[0-9]{1,3})?\\)?( unsigned|\\[\\])?",
        ) {
            let mut own = TableColumn::new(Column::new("c", DataType::Text), "");
            size_as_declared(&mut own, &declared);
            prop_assert_eq!(own.column.data_type.to_string().parse().ok(), Some(own.column.data_type));
        }
    }
}
