//! Reading a table's [`Structure`] from its database.

use longshore_model::{Error, Result};

use super::{Expression, ForeignKey, Identity, Index, Structure};
use crate::catalog::ask;
use crate::driver::{Database, Dialect, Keyed, Reader, Syntax};
use crate::rules::about;
use crate::sql::pieces::{Definition, Piece, after_group, span};
use crate::{Table, TableId};

/// The queries of one kind of database. Each takes what those of [`WriteRules`](crate::WriteRules) take.
pub struct Catalog {
    /// For each column of each index: the index, the column, `unique`, `constraint` or `exclusion`, Y if it descends,
    /// [`Index::native`], and Y if it [is plain](Index::is_plain).
    pub indexes: &'static str,
    /// For each column of each key: the key, the column, the parent's schema, name and column, both rules and the deferral.
    pub foreign_keys: &'static str,
    /// Each row starts with its kind and a name. A `check` or `default` goes on with its expression, and Y if that needs
    /// objects of its database; an `identity` with its next value, Y for ALWAYS and its step; a `comment` with its text; a
    /// `sequence` with its quoted name.
    /// Any other row is named to the user.
    pub details: &'static [&'static str],
    /// The kind and name of each thing in the schema that is no table.
    pub objects: &'static [&'static str],
    /// Each name in the schema that a new index or constraint must avoid, with the table that it belongs to.
    pub names: &'static str,
}

pub fn read(database: &dyn Database, table: &Table) -> Result<Structure> {
    let dialect = database.dialect();
    let ddl = dialect.write_rules().ddl;
    let unknown = || Error::new("Longshore does not know this kind of database's catalog").help("remove `with`");
    let catalog = ddl.catalog().ok_or_else(unknown)?;
    let mut structure = Structure::default();
    if table.is_view {
        return Ok(structure);
    }
    database.inspect(&mut |reader| {
        structure = Structure {
            indexes: indexes(reader, &about(catalog.indexes, &table.id, dialect)?, dialect)?,
            foreign_keys: foreign_keys(reader, &about(catalog.foreign_keys, &table.id, dialect)?, dialect)?,
            ..Structure::default()
        };
        for query in catalog.details {
            add_details(&mut structure, ask(reader, &about(query, &table.id, dialect)?)?, dialect);
        }
        ddl.complete(&mut structure, table, reader, dialect)
    })?;
    Ok(structure)
}

/// Whether `table` is known to have one besides that of its primary key.
pub fn has_unique_index(database: &dyn Database, table: &Table) -> Result<bool> {
    Ok(known_indexes(database, table)?.iter().any(|index| index.is_unique && !index.is_primary_key_of(table)))
}

/// Whether an index of the table is known to start with one of the keys.
pub fn has_index_for(database: &dyn Database, Keyed { table, columns, keys, .. }: &Keyed) -> Result<bool> {
    let is_key = |name: &str| keys.iter().any(|at| columns[*at].column.name == name);
    let starts_with_key = |index: &Index| index.columns.first().is_some_and(|(name, _)| is_key(name));
    Ok(table.primary_key.first().is_some_and(|at| is_key(&table.columns[*at].column.name))
        || known_indexes(database, table)?.iter().any(starts_with_key))
}

fn known_indexes(database: &dyn Database, table: &Table) -> Result<Vec<Index>> {
    let dialect = database.dialect();
    let Some(catalog) = dialect.write_rules().ddl.catalog() else { return Ok(Vec::new()) };
    let query = about(catalog.indexes, &table.id, dialect)?;
    let mut all = Vec::new();
    database.inspect(&mut |reader| indexes(reader, &query, dialect).map(|found| all = found))?;
    Ok(all)
}

fn indexes(reader: &mut dyn Reader, query: &str, dialect: &dyn Dialect) -> Result<Vec<Index>> {
    let rows = ask::<6>(reader, query)?;
    let index = |rows: &[[String; 6]]| {
        let [name, _, kind, _, native, _] = &rows[0];
        let column = |[_, column, _, descends, ..]: &[String; 6]| (dialect.catalog_name(column), descends == "Y");
        Index {
            name: dialect.catalog_name(name),
            columns: rows.iter().map(column).collect(),
            is_unique: kind == "unique" || kind == "constraint",
            is_constraint: kind == "constraint" || kind == "exclusion",
            native: native.clone(),
            is_plain: rows.iter().all(|[.., is_plain]| is_plain == "Y"),
        }
    };
    Ok(rows.chunk_by(|first, second| first[0] == second[0]).map(index).collect())
}

fn foreign_keys(reader: &mut dyn Reader, query: &str, dialect: &dyn Dialect) -> Result<Vec<ForeignKey>> {
    let rows = ask::<8>(reader, query)?;
    let key = |rows: &[[String; 8]]| {
        let [name, _, schema, parent, _, on_delete, on_update, deferral] = &rows[0];
        let names = |position: usize| rows.iter().map(|row| dialect.catalog_name(&row[position])).collect();
        ForeignKey {
            name: dialect.catalog_name(name),
            columns: names(1),
            parent: TableId::from_catalog(schema, parent, dialect),
            parent_columns: names(4),
            on_delete: on_delete.clone(),
            on_update: on_update.clone(),
            deferral: deferral.clone(),
        }
    };
    Ok(rows.chunk_by(|first, second| first[0] == second[0]).map(key).collect())
}

fn add_details(structure: &mut Structure, rows: Vec<[String; 5]>, dialect: &dyn Dialect) {
    for [kind, name, value, flag, step] in rows {
        let own_name = dialect.catalog_name(&name);
        let expression = || Expression { sql: value.trim().to_owned(), needs_own_objects: flag == "Y" };
        match kind.trim() {
            "check" => structure.checks.push((own_name, expression())),
            "default" => structure.defaults.push((own_name, expression())),
            "comment" => structure.comments.push((own_name, value)),
            "sequence" => structure.sequences.push((own_name, value)),
            "identity" => match value.parse().ok().zip(step.parse().ok()) {
                Some((next, step)) => {
                    structure.identities.push((own_name, Identity { next, step, is_always: flag == "Y" }));
                }
                None => structure.others.push(format!("the identity of {name}, which has run out")),
            },
            _ => structure.others.push(name),
        }
    }
}

/// Adds what only the statement that would `create` the table tells, as MariaDB and SQLite give it.
pub fn read_definition(structure: &mut Structure, create: &str, syntax: Syntax) {
    let definition = Definition::of(create, syntax);
    let option = |name: &str| {
        let at = definition.options.iter().position(|piece| piece.is(name))?;
        definition.options.get(at + 2).map(|value| value.value(syntax))
    };
    structure.comments.extend(option("COMMENT").map(|text| (String::new(), text)));
    if definition.options.iter().any(|piece| piece.is("PARTITION")) {
        structure.others.push("its partitions".to_owned());
    }
    let next = option("AUTO_INCREMENT").and_then(|next| next.parse().ok()).unwrap_or(1);
    let expression = |pieces: &[Piece]| Expression { sql: create[span(pieces)].to_owned(), needs_own_objects: false };
    for part in &definition.parts {
        let column = definition.column_of(part);
        let mut name = String::new();
        let mut at = usize::from(column.is_some());
        while let [word, rest @ ..] = &part[at..] {
            let first = rest.first();
            match (word.text.to_ascii_uppercase().as_str(), column.clone()) {
                ("CONSTRAINT", _) => name = first.map(|name| name.value(syntax)).unwrap_or_default(),
                ("CHECK", _) if rest.iter().any(|piece| piece.is("ENFORCED")) => {
                    structure.others.push(format!("the check {name}, which is not enforced"));
                }
                ("CHECK", _) => {
                    structure.checks.push((std::mem::take(&mut name), expression(&rest[..after_group(rest, 0)])));
                }
                ("DEFAULT", Some(column)) if !part[at - 1].is("SET") => {
                    structure.defaults.push((column, expression(default_value(rest))));
                }
                ("AUTO_INCREMENT", Some(column)) => {
                    structure.identities.push((column, Identity { next, step: 1, is_always: false }));
                }
                ("COMMENT", Some(column)) if syntax.backtick_names => {
                    structure.comments.extend(first.map(|text| (column, text.value(syntax))));
                }
                ("UPDATE", Some(column)) if syntax.backtick_names => {
                    structure.others.push(format!("the ON UPDATE of {column}"));
                }
                ("ENUM" | "SET", Some(column)) if at == 1 => {
                    structure.others.push(format!("the list of values of {column}"));
                }
                ("COLLATE", Some(column)) if !syntax.backtick_names => {
                    structure.others.push(format!("the collation of {column}"));
                }
                ("CONFLICT", _) if !syntax.backtick_names => structure.others.push("its ON CONFLICT clause".to_owned()),
                ("PRIMARY", None) if part.iter().any(|piece| piece.is("COLLATE")) => {
                    structure.others.push("the collation of its primary key".to_owned());
                }
                ("DEFERRED", _) if part[at.saturating_sub(1)].is("INITIALLY") => {
                    structure.others.push("the deferral of a foreign key".to_owned());
                }
                _ => {}
            }
            at = after_group(part, at);
        }
    }
}

/// The value at the start of `pieces`. It ends at the first space outside brackets that does not follow a sign.
fn default_value<'a, 'b>(pieces: &'b [Piece<'a>]) -> &'b [Piece<'a>] {
    let mut end = after_group(pieces, 0);
    while pieces.get(end).is_some_and(|next| next.start == pieces[end - 1].end() || pieces[end - 1].is_any(&["-", "+"]))
    {
        end = after_group(pieces, end);
    }
    &pieces[..end]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_gives_its_checks_defaults_and_comments() {
        let create = "CREATE TABLE `t` (
            `id` int(11) NOT NULL AUTO_INCREMENT COMMENT 'it''s the key',
            `default` decimal(4,2) DEFAULT -4.99 CHECK (`default` < 5),
            `at` timestamp(6) NOT NULL DEFAULT current_timestamp(6) ON UPDATE current_timestamp(6),
            PRIMARY KEY (`id`), KEY `i` (`at`) COMMENT 'no column',
            CONSTRAINT `positive` CHECK (`id` > 0)
        ) ENGINE=InnoDB AUTO_INCREMENT=17 DEFAULT CHARSET=utf8mb4 COMMENT='all'";
        let mut structure = Structure::default();
        read_definition(&mut structure, create, Syntax::MARIADB);
        let texts = |list: &[(String, Expression)]| {
            Vec::from_iter(list.iter().map(|(name, expression)| format!("{name}: {}", expression.sql)))
        };
        assert_eq!(texts(&structure.checks), [": (`default` < 5)", "positive: (`id` > 0)"]);
        assert_eq!(texts(&structure.defaults), ["default: -4.99", "at: current_timestamp(6)"]);
        assert_eq!(structure.identities[0].1.next, 17);
        assert_eq!(structure.comments, [("".into(), "all".into()), ("id".into(), "it's the key".into())]);
        assert_eq!(structure.others, ["the ON UPDATE of at"]);
    }
}
