//! SQLite. Its ALTER TABLE changes neither a type nor a constraint. For changes that leave the stored rows as they are, its
//! manual has the table's definition rewritten in the schema, inside the transaction.

use longshore_model::{DataType, Error, Result};

use super::{Additions, Ddl, Kind, Phase, Widening, index_statements};
use crate::catalog::ask;
use crate::driver::{Database, Dialect, Reader, Syntax, quoted};
use crate::rules::sql;
use crate::sql::pieces::{Definition, leading_type, pieces, span};
use crate::structure::{Catalog, Identity, Structure, read_definition};
use crate::{Table, TableColumn};

const UNLOCK: &str = "PRAGMA writable_schema = ON";
/// Only DDL moves the schema's version on, by which other connections know that they have to read it again.
const RELOAD: [&str; 3] =
    ["PRAGMA writable_schema = RESET", "CREATE VIEW longshore_reload AS SELECT 1", "DROP VIEW longshore_reload"];
/// A count that is not 0 fails the statement that puts it here.
const VERDICTS: &str =
    "CREATE TEMP TABLE longshore_verdicts (breaches CONSTRAINT \"some rows do not keep them\" CHECK (breaches = 0))";

pub struct Sqlite;

fn definition_of(table: &Table, reader: &mut dyn Reader) -> Result<String> {
    let query = format!("SELECT sql FROM sqlite_schema WHERE type = 'table' AND name = {}", quoted(&table.id.name));
    let create = ask(reader, &query)?.into_iter().next().map(|[create]| create);
    create.ok_or_else(|| Error::new(format!("{} has no definition", table.id)))
}

/// It changes nothing unless the definition is still the `old` one, since another would be taken for that of other rows.
fn rewriting(table: &Table, old: &str, new: &str) -> String {
    let [name, old, new] = [&table.id.name, old, new].map(quoted);
    format!("UPDATE sqlite_schema SET sql = {new} WHERE type = 'table' AND name = {name} AND sql = {old}")
}

/// Such a column is the row's own number, which SQLite gives to a row that comes without one.
fn is_row_number(table: &Table, position: usize) -> bool {
    table.primary_key == [position] && table.columns[position].sql_type.eq_ignore_ascii_case("integer")
}

impl Ddl for Sqlite {
    fn kind(&self) -> Kind {
        Kind::Sqlite
    }

    fn catalog(&self) -> Option<&'static Catalog> {
        Some(&Catalog {
            indexes: sql!("sqlite/structure/indexes"),
            foreign_keys: sql!("sqlite/structure/foreign_keys"),
            details: &[sql!("sqlite/structure/details")],
            objects: &[sql!("sqlite/structure/objects")],
            names: sql!("sqlite/structure/names"),
        })
    }

    fn complete(
        &self,
        structure: &mut Structure,
        table: &Table,
        reader: &mut dyn Reader,
        _: &dyn Dialect,
    ) -> Result<()> {
        let create = definition_of(table, reader)?;
        read_definition(structure, &create, Syntax::SQLITE);
        for index in &mut structure.indexes {
            let opener = pieces(&index.native, Syntax::SQLITE).into_iter().find(|piece| piece.is("("));
            index.native = opener.map(|opener| index.native[opener.start..].to_owned()).unwrap_or_default();
        }
        let words = pieces(&create, Syntax::SQLITE);
        let has = |word| words.iter().any(|piece| piece.is(word));
        if let Some(key) = table.primary_key.first().filter(|key| is_row_number(table, **key) && !has("WITHOUT")) {
            let query =
                format!("SELECT CAST(seq + 1 AS text) FROM sqlite_sequence WHERE name = {}", quoted(&table.id.name));
            let rows = if has("AUTOINCREMENT") { ask(reader, &query)? } else { Vec::new() };
            let next = rows.first().and_then(|[next]| next.parse().ok()).unwrap_or(1);
            let name = table.columns[*key].column.name.clone();
            structure.identities.push((name, Identity { next, step: 1, is_always: false }));
        }
        Ok(())
    }

    /// A number that is stored as one cannot become one that is kept as text.
    fn can_widen(&self, stored: &TableColumn, wider: &TableColumn) -> bool {
        let is_text = |column: &TableColumn| column.sql_type.to_ascii_lowercase().starts_with("decimal_text");
        is_text(stored) == is_text(wider)
    }

    fn widen(&self, table: &Table, columns: &[Widening], database: &dyn Database) -> Result<Vec<String>> {
        let mut create = String::new();
        database.inspect(&mut |reader| definition_of(table, reader).map(|found| create = found))?;
        let definition = Definition::of(&create, Syntax::SQLITE);
        let mut changes = Vec::new();
        for (stored, wider) in columns {
            let name = &stored.column.name;
            let part = definition.column(name).ok_or_else(|| Error::new(format!("{} has lost {name:?}", table.id)))?;
            // A key that is declared `integer` is stored in another way.
            let new_type = if wider.sql_type == "integer" { "bigint" } else { &wider.sql_type };
            changes.push((span(leading_type(&part[1..])), new_type));
        }
        changes.sort_by_key(|(old_type, _)| std::cmp::Reverse(old_type.start));
        let mut rewritten = create.clone();
        changes.into_iter().for_each(|(old_type, new_type)| rewritten.replace_range(old_type, new_type));
        let update = rewriting(table, &create, &rewritten);
        Ok([UNLOCK.to_owned(), update].into_iter().chain(RELOAD.map(str::to_owned)).collect())
    }

    /// The rows of the last of them would otherwise be orphans in between.
    fn around_dropping_a_cycle(&self) -> Option<&'static [[&'static str; 2]]> {
        Some(&[["PRAGMA defer_foreign_keys = ON", "PRAGMA defer_foreign_keys = OFF"]])
    }

    fn names_constraints_by_table(&self) -> bool {
        true
    }

    fn has_unique_constraints(&self) -> bool {
        false
    }

    fn index_column(&self, column: &TableColumn, dialect: &dyn Dialect) -> Option<String> {
        Some(dialect.quote(&column.column.name))
    }

    fn can_refer(&self, _child: &TableColumn, _parent: &TableColumn) -> bool {
        true
    }

    fn has_rule(&self, _rule: &str) -> bool {
        true
    }

    fn can_number(&self, table: &Table, position: usize, identity: &Identity) -> bool {
        is_row_number(table, position) && identity.step == 1
    }

    fn can_comment(&self, _column: Option<&TableColumn>, _text: &str) -> bool {
        false
    }

    fn string(&self, text: &str, dialect: &dyn Dialect) -> Result<String> {
        let constant = dialect.literal(DataType::Text, text)?;
        Ok(if constant == quoted(text) { constant } else { format!("({constant})") })
    }

    fn additions(&self, table: &Table, additions: &Additions, dialect: &dyn Dialect) -> Result<Vec<(Phase, String)>> {
        let mut statements = index_statements(self, table, additions, dialect);
        let has_defaults = additions.columns.iter().any(|column| column.default.is_some());
        let clauses = Vec::from_iter(additions.check_clauses().chain(additions.foreign_key_clauses()));
        if clauses.is_empty() && !has_defaults {
            return Ok(statements);
        }
        let mut with_defaults = table.clone();
        for (column, own) in with_defaults.columns.iter_mut().zip(&additions.columns) {
            column.sql_type.extend(own.default.iter().map(|sql| format!(" DEFAULT {sql}")));
        }
        let create = with_defaults.create_statement_with(&clauses, dialect);
        statements.extend(
            [UNLOCK.to_owned(), rewriting(table, &table.create_statement(dialect), &create)]
                .map(|sql| (Phase::Constraints, sql)),
        );

        let name = dialect.table(&table.id);
        let orphans = format!("pragma_foreign_key_check({})", quoted(&table.id.name));
        let unchanged = format!("sqlite_schema WHERE name = {} AND sql <> {}", quoted(&table.id.name), quoted(&create));
        let breaches = additions.checks.iter().map(|(_, condition)| format!("{name} WHERE NOT ({condition})"));
        let verdicts = breaches
            .chain([orphans, unchanged])
            .map(|rows| format!("INSERT INTO longshore_verdicts SELECT count(*) FROM {rows}"));
        let validation = RELOAD.into_iter().chain([VERDICTS]).map(str::to_owned).chain(verdicts);
        statements.extend(validation.map(|sql| (Phase::Validation, sql)));
        statements.push((Phase::End, "DROP TABLE temp.longshore_verdicts".to_owned()));
        Ok(statements)
    }
}
