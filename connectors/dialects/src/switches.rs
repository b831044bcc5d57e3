//! What a load can switch off in each database.

use longshore_database::catalog::{ask, filled};
use longshore_database::driver::{Dialect, Switch, SwitchKind, Switching, unsupported};
use longshore_database::{Table, TableId};
use longshore_model::Result;

use crate::connection::Connection;
use crate::flavor::Kind;
use crate::mariadb::{split_name, unquoted};

/// Stands between several statements in one value.
const SEPARATOR: char = '\u{1f}';

pub fn of(connection: &mut Connection, table: &Table, wanted: Switching) -> Result<Vec<Switch>> {
    let flavor = connection.flavor;
    let constants = flavor.constants(&table.id);
    let in_one_text = |sql: &str| {
        format!(
            "SELECT name, is_unique::int, off, array_to_string(\"on\", chr({})) FROM (\n{sql}) own",
            u32::from(SEPARATOR)
        )
    };
    // Each selects a name, 1 if it is unique, and what switches it off and on.
    let queries = match flavor.kind {
        Kind::Mariadb => return of_mariadb(connection, &table.id, wanted),
        Kind::Postgres => [sql!("postgres/constraints"), sql!("postgres/indexes")].map(in_one_text),
        Kind::SqlServer => [sql!("sqlserver/constraints"), sql!("sqlserver/indexes")].map(str::to_owned),
        Kind::Sqlite => [
            "SELECT 'FOREIGN KEY', 0, 'PRAGMA defer_foreign_keys = ON', ''".to_owned(),
            format!(
                "SELECT name, \"unique\", printf('DROP INDEX \"%w\"', name), sql FROM (\n{})",
                sql!("sqlite/indexes").replace("?1", "$3")
            ),
        ],
        Kind::Db2 | Kind::Standard => {
            return Err(unsupported(if wanted.indexes { "rebuilding indexes" } else { "disabling constraints" }));
        }
    };
    let is_a_parent = !table.children.is_empty() || table.parents.contains(&table.id);
    let keeps_unique = wanted.keeps_unique || (flavor.kind == Kind::Sqlite && is_a_parent);
    let kinds = [(wanted.constraints, SwitchKind::Constraint), (wanted.indexes, SwitchKind::Index)];
    let mut switches = Vec::new();
    for ((_, kind), query) in kinds.into_iter().zip(queries).filter(|((is_wanted, _), _)| *is_wanted) {
        for [name, is_unique, off, on] in ask(connection, &filled(&query, &constants))? {
            // Outside quotes, the driver takes PostgreSQL's operator `?` for a placeholder.
            let shielded = |sql: &str| match flavor.kind == Kind::Postgres && sql.contains('?') {
                true => format!("DO $longshore$BEGIN {sql}; END$longshore$"),
                false => sql.to_owned(),
            };
            let on = on.split_terminator(SEPARATOR).map(shielded).collect();
            let switch = Switch { kind, table: table.id.clone(), name, off: vec![off], on, fallback: Vec::new() };
            switches.extend((!(keeps_unique && is_unique == "1")).then_some(switch));
        }
    }
    Ok(switches)
}

/// The lines of SHOW CREATE TABLE, which has a line for each index and constraint, in the words that add it.
fn definitions(connection: &mut Connection, table: &TableId) -> Result<Vec<String>> {
    let sql = format!("SHOW CREATE TABLE {}", connection.flavor.table(table));
    let rows = ask(connection, &sql)?;
    let lines = rows.iter().flat_map(|[_, definition]| definition.lines());
    Ok(lines.filter_map(|line| line.strip_prefix("  ")).map(|line| line.trim_end_matches(',').to_owned()).collect())
}

/// A unique index stays: the rows are committed before it could be built again, and could not be taken back.
fn of_mariadb(connection: &mut Connection, table: &TableId, wanted: Switching) -> Result<Vec<Switch>> {
    let flavor = connection.flavor;
    let needed = ask(connection, &flavor.about(sql!("mariadb/key_columns"), table))?;
    let is_needed =
        |columns: &str| needed.iter().any(|[name]| columns.starts_with(&format!(" ({}", flavor.quote(name))));
    let alter = format!("ALTER TABLE {}", flavor.table(table));
    let switch = |line: &String| {
        let (word, rest) = line.split_once(' ')?;
        let (name, rest) = split_name(rest)?;
        let (kind, what) = match word {
            "KEY" if wanted.indexes && !is_needed(rest) => (SwitchKind::Index, "INDEX"),
            "CONSTRAINT" if wanted.constraints && rest.starts_with(" FOREIGN KEY") => {
                (SwitchKind::Constraint, "FOREIGN KEY")
            }
            "CONSTRAINT" if wanted.constraints => (SwitchKind::Constraint, "CONSTRAINT"),
            _ => return None,
        };
        let off = vec![format!("{alter} DROP {what} {name}")];
        let on = vec![format!("{alter} ADD {line}")];
        let unchecked = ["SET foreign_key_checks = 0".to_owned()].into_iter().chain(on.clone());
        let fallback = unchecked.filter(|_| what == "FOREIGN KEY").collect();
        Some(Switch { kind, table: table.clone(), name: unquoted(name), off, on, fallback })
    };
    Ok(definitions(connection, table)?.iter().filter_map(switch).collect())
}

pub fn is_restored(connection: &mut Connection, Switch { kind, table, name, .. }: &Switch) -> Result<bool> {
    let flavor = connection.flavor;
    let constants = [flavor.constants(table)[0].clone(), flavor.text_literal(name)];
    let is_true = |rows: Vec<[String; 1]>| rows == [["1"]];
    Ok(match flavor.kind {
        Kind::Mariadb => {
            let exists = "SELECT 1 FROM information_schema.tables WHERE table_schema = $1 AND table_name = $2";
            let start =
                format!("{} {} ", if *kind == SwitchKind::Index { "KEY" } else { "CONSTRAINT" }, flavor.quote(name));
            !is_true(ask(connection, &flavor.about(exists, table))?)
                || definitions(connection, table)?.iter().any(|line| line.starts_with(&start))
        }
        Kind::Postgres => is_true(ask(connection, &filled(sql!("postgres/is_restored"), &constants))?),
        Kind::Sqlite if *kind == SwitchKind::Index => {
            is_true(ask(connection, &filled("SELECT 1 FROM sqlite_schema WHERE name = $2", &constants))?)
        }
        _ => false,
    })
}
