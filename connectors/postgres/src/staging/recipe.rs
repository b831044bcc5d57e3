//! Planning a staging table that is to take a table's place.

use longshore_database::driver::{Dialect, ROW_NUMBER, Rule, Swap, SwapRequest};
use longshore_database::{Table, TableColumn, TableId};
use longshore_model::{DataType, Result};
use tokio_postgres::types::Type;

use super::StagingTables;
use super::exchange::TableExchange;
use super::partition::Partition;
use crate::connection::{Connection, Row};
use crate::design::MAX_COLUMNS;

/// What a staging table must have in order to be a table's equal. All text is SQL, except names.
#[derive(Default)]
struct Layout {
    is_unlogged: bool,
    /// `None` for the one that new tables go to.
    tablespace: Option<String>,
    options: Vec<String>,
    has_statistics: bool,
    columns: Vec<LaidOutColumn>,
    indexes: Vec<Index>,
    /// Each is an ADD CONSTRAINT, here with the condition for a row that breaks it.
    checks: Vec<(String, String)>,
    foreign_keys: Vec<String>,
    /// For each of those, the condition for a row called `staged` that breaks it.
    orphans: Vec<String>,
    /// Where it is one that is swapped, and not the table itself.
    partition: Option<Partition>,
}

#[derive(Default)]
struct LaidOutColumn {
    name: String,
    definition: String,
    /// Each follows `ALTER COLUMN name`.
    settings: Vec<String>,
    default: Option<String>,
    /// Whether the default can differ from one row to the next.
    is_volatile: bool,
    has_domain_default: bool,
}

#[derive(Default)]
struct Index {
    name: String,
    is_unique: bool,
    tablespace: Option<String>,
    /// From USING on.
    definition: String,
    keys: Vec<String>,
    predicate: Option<String>,
    nulls_are_equal: bool,
}

pub fn plan(tables: &StagingTables, request: &SwapRequest<'_>) -> Result<Result<Swap, String>> {
    let dialect = &*tables.dialect;
    if request.table.columns.len() >= MAX_COLUMNS {
        return Ok(Err("it has as many columns as a table can have".to_owned()));
    }
    let layout = match request.is_new {
        true => Ok(Layout::of_design(request.table, dialect)),
        false => tables.server.ask(|connection| Layout::of_catalog(connection, request, dialect))?,
    };
    layout.map_or_else(|obstacle| Ok(Err(obstacle)), |layout| layout.into_swap(tables, request).map(Ok))
}

impl Layout {
    fn of_design(table: &Table, dialect: &dyn Dialect) -> Self {
        let column = |own: &TableColumn| LaidOutColumn {
            name: own.column.name.clone(),
            definition: own.definition(dialect),
            ..LaidOutColumn::default()
        };
        let index = |(key, suffix): (&Vec<usize>, &str)| {
            let keys: Vec<_> =
                key.iter().map(|position| dialect.quote(&table.columns[*position].column.name)).collect();
            let definition = format!("USING btree ({})", keys.join(", "));
            Index { name: format!("{}_{suffix}", table.id.name), is_unique: true, definition, keys, ..Index::default() }
        };
        let keys =
            [(&table.primary_key, "pkey"), (&table.unique, "key")].into_iter().filter(|(key, _)| !key.is_empty());
        Self {
            columns: table.columns.iter().map(column).collect(),
            indexes: keys.map(index).collect(),
            ..Self::default()
        }
    }

    fn of_catalog(
        connection: &mut Connection,
        request: &SwapRequest<'_>,
        dialect: &dyn Dialect,
    ) -> Result<Result<Self, String>> {
        let of_scope = request.scope.map(|scope| Partition::of_scope(connection, &request.table.id, scope, dialect));
        let partition = match of_scope.transpose()?.transpose() {
            Ok(partition) => partition,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let replaced = replaced(partition.as_ref(), request);
        let name = dialect.table(replaced);
        let staging = dialect.table(request.staging);
        let table = [(&name as _, Type::TEXT)];
        let both = [(&name as _, Type::TEXT), (&staging as _, Type::TEXT), (&partition.is_some() as _, Type::BOOL)];
        if let Some(row) = connection.query(sql!("staging/swap_obstacles"), &both)?.first() {
            return Ok(Err(format!("{replaced} cannot be swapped: {}", row.get::<&str>("obstacle")?)));
        }
        let storage = connection.query_one(sql!("staging/storage"), &table)?;
        if !request.is_emptied && !storage.get::<bool>("is_empty")? {
            return Ok(Err(format!("{} is not empty", request.table.id)));
        }
        let mut layout = Self {
            is_unlogged: storage.get("is_unlogged")?,
            tablespace: storage.get("tablespace")?,
            options: storage.get("options")?,
            has_statistics: storage.get("has_statistics")?,
            columns: connection.query(sql!("staging/columns"), &table)?.iter().map(column).collect::<Result<_>>()?,
            indexes: connection.query(sql!("staging/indexes"), &table)?.iter().map(index).collect::<Result<_>>()?,
            partition,
            ..Self::default()
        };
        for row in connection.query(sql!("staging/constraints"), &table)? {
            let addition =
                format!("ADD CONSTRAINT {} {}", dialect.quote(row.get("name")?), row.get::<&str>("definition")?);
            match row.get("breach")? {
                Some(breach) => layout.checks.push((addition, breach)),
                None => layout.foreign_keys.push(addition),
            }
        }
        for row in connection.query(sql!("orphans"), &table)? {
            layout.orphans.push(row.get("condition")?);
        }
        Ok(Ok(layout))
    }

    fn into_swap(self, tables: &StagingTables, request: &SwapRequest<'_>) -> Result<Swap> {
        let dialect = &*tables.dialect;
        let staging = dialect.table(request.staging);
        let row_number = dialect.quote(ROW_NUMBER);
        let replaced = replaced(self.partition.as_ref(), request).clone();
        let suspects = format!("SELECT {row_number}::text, ctid::text FROM {staging}");
        let breaching = |condition: &String| format!("{suspects} staged WHERE {condition}");
        let outsiders = self.partition.iter().map(|partition| format!("{suspects} {}", partition.outside_scope()));
        let orphans: Vec<_> = outsiders.chain(self.orphans.iter().map(breaching)).collect();

        // One statement adds all checks, so that the rows are read once.
        let (additions, breaches): (Vec<_>, Vec<_>) = self.checks.into_iter().unzip();
        let checks = (!additions.is_empty()).then(|| Rule {
            add: vec![format!("ALTER TABLE {staging} {}", additions.join(", "))],
            suspects: Some(breaching(&breaches.join(" OR "))),
        });
        let mut names = Vec::new();
        let mut indexes = Vec::new();
        for (number, index) in self.indexes.iter().enumerate() {
            // No name is the start of another, since they are replaced in messages one after another.
            let name = format!("{}_{number}_index", request.staging.name);
            indexes.push(index.rule(&name, &staging, dialect)?);
            names.push((name, index.name.clone()));
        }
        names.push((request.staging.name.clone(), replaced.name.clone()));

        let mut definitions: Vec<_> = self.columns.iter().map(|column| column.definition.clone()).collect();
        if checks.is_some() || !orphans.is_empty() || self.indexes.iter().any(|index| index.is_unique) {
            definitions.push(format!("{row_number} bigint"));
        }
        let kind = if self.is_unlogged { "UNLOGGED TABLE" } else { "TABLE" };
        let mut create = Vec::from_iter(in_tablespace(self.tablespace.as_deref(), dialect)?);
        create.extend(tables.create_with(request.staging, kind, &definitions, &self.options)?);

        let mut needs_one_writer = false;
        let mut fixed_defaults = Vec::new();
        for column in self.columns {
            let alter = format!("ALTER TABLE {staging} ALTER {}", dialect.quote(&column.name));
            create.extend(column.settings.iter().map(|setting| format!("{alter} {setting}")));
            if request.loaded.iter().any(|loaded| loaded.column.name == column.name) {
                continue;
            }
            match column.default {
                Some(default) if column.is_volatile => {
                    needs_one_writer |= default.contains("nextval(");
                    create.push(format!("{alter} SET DEFAULT {default}"));
                }
                Some(default) => fixed_defaults.push((alter, default)),
                None => needs_one_writer |= column.has_domain_default,
            }
        }
        let standby = tables.server.ask(|connection| connection.query_one(sql!("staging/has_standby"), &[]))?;
        Ok(Swap {
            create,
            needs_one_writer,
            has_standby: standby.get("has_standby")?,
            has_statistics: self.has_statistics,
            checks: checks.into_iter().collect(),
            indexes,
            orphans,
            names,
            exchange: Box::new(TableExchange {
                dialect: tables.dialect.clone(),
                table: dialect.table(&replaced),
                partition: self.partition,
                is_new: request.is_new,
                is_emptied: request.is_emptied,
                fixed_defaults,
                foreign_keys: self.foreign_keys,
                staging,
            }),
            replaced,
        })
    }
}

fn replaced<'a>(partition: Option<&'a Partition>, request: &SwapRequest<'a>) -> &'a TableId {
    partition.map_or(&request.table.id, |partition| &partition.id)
}

impl Index {
    fn rule(&self, name: &str, staging: &str, dialect: &dyn Dialect) -> Result<Rule> {
        let kind = if self.is_unique { "UNIQUE INDEX" } else { "INDEX" };
        let mut add = Vec::from_iter(in_tablespace(self.tablespace.as_deref(), dialect)?);
        add.push(format!("CREATE {kind} {} ON {staging} {}", dialect.quote(name), self.definition));

        let keys = self.keys.join(", ");
        let has_no_null = (!self.nulls_are_equal).then(|| format!("num_nulls({keys}) = 0"));
        let conditions =
            Vec::from_iter(self.predicate.iter().map(|predicate| format!("({predicate})")).chain(has_no_null));
        let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
        let number = dialect.quote(ROW_NUMBER);
        let later_of_each_key = format!(
            "SELECT number::text, address::text FROM (SELECT {number}, ctid, \
             row_number() OVER (PARTITION BY {keys} ORDER BY {number}) FROM {staging}{filter}) \
             ranked (number, address, place) WHERE place > 1"
        );
        Ok(Rule { add, suspects: self.is_unique.then_some(later_of_each_key) })
    }
}

/// The statement after which this transaction makes tables and indexes in `tablespace`. An empty name is the database's own.
fn in_tablespace(tablespace: Option<&str>, dialect: &dyn Dialect) -> Result<Option<String>> {
    let name = tablespace.map(|name| dialect.literal(DataType::Text, name)).transpose()?;
    Ok(name.map(|name| format!("SELECT set_config('default_tablespace', {name}, true)")))
}

fn column(row: &Row) -> Result<LaidOutColumn> {
    Ok(LaidOutColumn {
        name: row.get("name")?,
        definition: row.get("definition")?,
        settings: row.get("settings")?,
        default: row.get("default")?,
        is_volatile: row.get("is_volatile")?,
        has_domain_default: row.get("has_domain_default")?,
    })
}

fn index(row: &Row) -> Result<Index> {
    Ok(Index {
        name: row.get("name")?,
        is_unique: row.get("is_unique")?,
        tablespace: row.get("tablespace")?,
        definition: row.get("definition")?,
        keys: row.get("keys")?,
        predicate: row.get("predicate")?,
        nulls_are_equal: row.get("nulls_are_equal")?,
    })
}
