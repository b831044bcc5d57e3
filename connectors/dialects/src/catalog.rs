//! Tables as each database's own catalog describes them. All names that go in and out are a job's.

use longshore_database::catalog::{ask, filled};
use longshore_database::driver::Dialect;
use longshore_database::{Capacity, Listed, Table, TableColumn, TableId};
use longshore_model::{DataType, Result};

use crate::connection::Connection;
use crate::flavor::{Flavor, Kind};
use crate::mariadb;

impl Flavor {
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

pub fn describe(connection: &mut Connection, Listed { id, is_view }: Listed) -> Result<Table> {
    let columns = connection.describe(&format!("SELECT * FROM {} WHERE 1 = 0", connection.flavor.table(&id)))?;
    let mut table = Table { is_view, ..Table::new(id, columns) };
    connection.client.add_constraints(&mut table)?;
    add_what_drivers_lack(connection, &mut table)?;
    Ok(table)
}

/// Notes a foreign key of which `table` is the `parent`, the `child` or both.
pub fn add_foreign_key(table: &mut Table, parent: TableId, child: TableId) {
    let (list, other) = if child == table.id { (&mut table.parents, parent) } else { (&mut table.children, child) };
    if !list.contains(&other) {
        list.push(other);
    }
}

fn add_what_drivers_lack(connection: &mut Connection, table: &mut Table) -> Result<()> {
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
    own.column.meaning = longshore_model::Meaning::of_type(declared);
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

/// The statements that move each of PostgreSQL's sequences past the keys in its column, if that is among the `loaded`.
/// None moves a sequence back, even one that nothing has been drawn from.
pub fn advance_sequences(connection: &mut Connection, table: &TableId, loaded: &[&TableColumn]) -> Result<Vec<String>> {
    let flavor = connection.flavor;
    let query = format!(
        "SELECT column_name, name, CAST(seqmin AS text), CAST(seqmax AS text), CAST(ascends AS text) FROM ({}) own",
        filled(sql!("postgres/sequences"), &flavor.constants(table))
    );
    let advance = |[column, sequence, least, most, ascends]: [String; 5]| {
        loaded.iter().find(|own| own.column.name == column && own.column.data_type.is_number())?;
        let (furthest, reaches) = if ascends == "true" { ("max", ">=") } else { ("min", "<=") };
        let (key, table) = (flavor.quote(&column), flavor.table(table));
        Some(format!(
            "SELECT setval({}, CAST(furthest AS bigint)) FROM {sequence}, \
             (SELECT {furthest}({key}) FROM {table} WHERE {key} BETWEEN {least} AND {most}) keys (furthest) \
             WHERE furthest {reaches} last_value",
            flavor.text_literal(&sequence)
        ))
    };
    Ok(ask(connection, &query)?.into_iter().filter_map(advance).collect())
}

#[cfg(test)]
mod tests {
    use longshore_model::Column;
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
