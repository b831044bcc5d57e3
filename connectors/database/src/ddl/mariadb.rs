//! MariaDB and MySQL. MODIFY takes a column's whole definition, and forgets whatever that leaves out.

use arrow::array::AsArray;
use longshore_model::{Column, DataType, Error, Result};

use super::{Additions, ColumnAdditions, Ddl, Kind, NewIndex, Phase, Widening};
use crate::driver::{Bound, Database, Dialect, Reader, Syntax};
use crate::rules::sql;
use crate::sql::pieces::{Definition, Piece, leading_type, pieces, span};
use crate::structure::{Catalog, ForeignKey, Identity, Structure, read_definition};
use crate::{Table, TableColumn};

/// An index holds at most 3,072 bytes, so this leaves room for four such columns of utf8mb4.
const INDEXED_CHARACTERS: u32 = 191;
const LONGEST_COMMENT: usize = 1024;

pub struct Mariadb;

/// A binary default stands in it as it is, so it is read as bytes.
fn definition_of(table: &Table, reader: &mut dyn Reader, dialect: &dyn Dialect) -> Result<String> {
    let query = Bound::plain(format!("SHOW CREATE TABLE {}", dialect.table(&table.id)));
    let columns = [DataType::Text, DataType::Binary].map(|data_type| TableColumn::new(Column::new("", data_type), ""));
    let mut create = None;
    reader.query(&query, &[], &columns, &mut |rows, _| {
        let bytes = rows.column(1).as_binary::<i32>().iter().flatten().next();
        create = create.take().or(bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned()));
        Ok(())
    })?;
    create.ok_or_else(|| Error::new(format!("the server does not show the definition of {}", table.id)))
}

/// A definition has a question mark for each character that takes four bytes, and bytes that are no text are lost too.
fn may_be_damaged(default: &str) -> bool {
    default.contains(['?', char::REPLACEMENT_CHARACTER])
}

/// Gives each foreign key the rules that its clause of the table's `definition` has.
fn read_rules(keys: &mut [ForeignKey], definition: &Definition) {
    for key in keys {
        let is_its_clause = |part: &&Vec<Piece>| matches!(&part[..], [word, name, ..] if word.is("CONSTRAINT") && name.value(Syntax::MARIADB) == key.name);
        let clause = definition.parts.iter().find(is_its_clause).map_or(&[][..], Vec::as_slice);
        for (event, rule) in [("DELETE", &mut key.on_delete), ("UPDATE", &mut key.on_update)] {
            let Some(at) = clause.iter().position(|piece| piece.is(event)) else { continue };
            let words = clause[at + 1..].iter().take_while(|piece| !piece.is("ON")).map(|piece| piece.text);
            *rule = Vec::from_iter(words).join(" ");
        }
    }
}

impl Ddl for Mariadb {
    fn kind(&self) -> Kind {
        Kind::Mariadb
    }

    fn catalog(&self) -> Option<&'static Catalog> {
        Some(&Catalog {
            indexes: sql!("mariadb/structure/indexes"),
            foreign_keys: sql!("mariadb/structure/foreign_keys"),
            details: &[sql!("mariadb/structure/details"), sql!("mariadb/structure/collations")],
            objects: &[sql!("mariadb/structure/objects"), sql!("mariadb/structure/routines")],
            names: sql!("mariadb/structure/names"),
        })
    }

    fn complete(
        &self,
        structure: &mut Structure,
        table: &Table,
        reader: &mut dyn Reader,
        dialect: &dyn Dialect,
    ) -> Result<()> {
        let create = definition_of(table, reader, dialect)?;
        read_definition(structure, &create, Syntax::MARIADB);
        read_rules(&mut structure.foreign_keys, &Definition::of(&create, Syntax::MARIADB));
        let damaged = structure.defaults.extract_if(.., |(_, default)| may_be_damaged(&default.sql));
        structure
            .others
            .extend(damaged.map(|(name, _)| format!("the default of {name}, which the server may not show as it is")));
        // The comment of such a column is a part of its type.
        let is_marked =
            |own: &TableColumn| own.column.data_type == DataType::TimestampTz && own.sql_type.starts_with("datetime");
        structure
            .comments
            .retain(|(name, _)| !table.columns.iter().any(|own| own.column.name == *name && is_marked(own)));
        Ok(())
    }

    fn schemas(&self) -> Option<&'static str> {
        Some("SELECT CONCAT(schema_name, '') FROM information_schema.schemata")
    }

    fn drops_only_empty_schemas(&self) -> bool {
        false
    }

    /// A decimal without a size is kept as text here.
    fn can_widen(&self, stored: &TableColumn, wider: &TableColumn) -> bool {
        stored.column.data_type.is_text() == wider.column.data_type.is_text()
    }

    fn widen(&self, table: &Table, columns: &[Widening], database: &dyn Database) -> Result<Vec<String>> {
        let dialect = database.dialect();
        let mut create = String::new();
        database.inspect(&mut |reader| definition_of(table, reader, dialect).map(|found| create = found))?;
        let definition = Definition::of(&create, Syntax::MARIADB);
        let change = |(stored, wider): &Widening| {
            let name = &stored.column.name;
            let part = definition.column(name).ok_or_else(|| Error::new(format!("{} has lost {name:?}", table.id)))?;
            let rest = &part[1 + leading_type(&part[1..]).len()..];
            let default = rest.iter().skip_while(|piece| !piece.is("DEFAULT")).take_while(|piece| !piece.is("COMMENT"));
            if default.into_iter().any(|piece| may_be_damaged(piece.text)) {
                return Err(Error::new(format!("the server may not show the default of {name:?} as it is"))
                    .help(format!("widen the column yourself, to {}", wider.column.data_type)));
            }
            let new_type = &wider.sql_type[span(leading_type(&pieces(&wider.sql_type, Syntax::MARIADB)))];
            Ok(format!("MODIFY {} {new_type} {}", dialect.quote(name), &create[span(rest)]))
        };
        let changes = columns.iter().map(change).collect::<Result<Vec<_>>>()?;
        Ok(vec![format!("ALTER TABLE {} {}", dialect.table(&table.id), changes.join(", "))])
    }

    fn longest_name(&self) -> usize {
        64
    }

    fn names_indexes_by_table(&self) -> bool {
        true
    }

    fn has_unique_constraints(&self) -> bool {
        false
    }

    /// The columns of a unique index have been given the types of keys, so only another index is ever cut short.
    fn index_column(&self, column: &TableColumn, dialect: &dyn Dialect) -> Option<String> {
        let is_long = match column.column.data_type {
            _ if column.sql_type.starts_with("long") => true,
            DataType::Varchar(length) => length > INDEXED_CHARACTERS && !column.sql_type.ends_with("_bin"),
            _ => false,
        };
        let name = dialect.quote(&column.column.name);
        (column.sql_type != "json").then(|| if is_long { format!("{name}({INDEXED_CHARACTERS})") } else { name })
    }

    fn can_refer(&self, child: &TableColumn, parent: &TableColumn) -> bool {
        let [child, parent] = [child.column.data_type, parent.column.data_type];
        child == parent || (child.is_text() && parent.is_text())
    }

    fn has_rule(&self, rule: &str) -> bool {
        ["CASCADE", "SET NULL", "RESTRICT"].iter().any(|action| rule.ends_with(action))
    }

    fn can_number(&self, table: &Table, position: usize, identity: &Identity) -> bool {
        let is_integer = table.columns[position].column.data_type.is_integer();
        is_integer && table.primary_key.first() == Some(&position) && identity.step == 1
    }

    /// A comment in a column's type is what marks its times as UTC.
    fn can_comment(&self, column: Option<&TableColumn>, text: &str) -> bool {
        text.chars().count() <= LONGEST_COMMENT && column.is_none_or(|column| !column.sql_type.contains(" COMMENT "))
    }

    fn string(&self, text: &str, _dialect: &dyn Dialect) -> Result<String> {
        Ok(format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''").replace('\0', "\\0")))
    }

    fn present(&self, data_type: DataType) -> &'static str {
        match data_type {
            DataType::Date => "(CURRENT_DATE)",
            DataType::TimestampTz => "(UTC_TIMESTAMP(6))",
            _ => "CURRENT_TIMESTAMP(6)",
        }
    }

    /// Each ALTER may build the table anew, so there is one for all but the foreign keys.
    fn additions(&self, table: &Table, additions: &Additions, dialect: &dyn Dialect) -> Result<Vec<(Phase, String)>> {
        let mut changes = Vec::new();
        for (column, ColumnAdditions { default, identity, comment }) in table.columns.iter().zip(&additions.columns) {
            // MySQL gives a long text only a default that is an expression.
            let is_long = column.sql_type.starts_with("long") || column.sql_type == "json";
            let default =
                default.iter().map(|sql| if is_long { format!(" DEFAULT ({sql})") } else { format!(" DEFAULT {sql}") });
            let numbering = identity.iter().map(|_| " AUTO_INCREMENT".to_owned());
            let clauses: String =
                default.chain(numbering).chain(comment.iter().map(|text| format!(" COMMENT {text}"))).collect();
            changes.extend((!clauses.is_empty()).then(|| format!("MODIFY {}{clauses}", column.definition(dialect))));
            changes.extend(identity.iter().map(|identity| format!("AUTO_INCREMENT = {}", identity.next.max(1))));
        }
        changes.extend(additions.comment.iter().map(|text| format!("COMMENT = {text}")));
        changes.extend(additions.indexes.iter().map(|NewIndex { name, is_unique, definition, .. }| {
            format!("ADD {}INDEX {name} {definition}", if *is_unique { "UNIQUE " } else { "" })
        }));
        changes.extend(additions.check_clauses().map(|clause| format!("ADD {clause}")));
        let foreign_keys = Vec::from_iter(additions.foreign_key_clauses().map(|clause| format!("ADD {clause}")));
        let statement = |(phase, changes): (Phase, Vec<String>)| {
            (!changes.is_empty())
                .then(|| (phase, format!("ALTER TABLE {} {}", dialect.table(&table.id), changes.join(", "))))
        };
        Ok([(Phase::Indexes, changes), (Phase::Constraints, foreign_keys)].into_iter().filter_map(statement).collect())
    }
}
