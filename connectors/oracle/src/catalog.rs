//! Tables as the data dictionary describes them. All names that go in and out are a job's; see [`job_name`].

use longshore_database::catalog::{ask, filled};
use longshore_database::driver::{Dialect, Reader};
use longshore_database::{Table, TableId};
use longshore_model::names::{self, NameIndex};
use longshore_model::{Error, Result};

use crate::dialect::{OracleDialect, catalog_constant, job_name};
use crate::link::Described;
use crate::types;

mod synonyms;

pub use synonyms::find;

/// Asks about a table, whose owner is `$1` and whose name is `$2`.
pub fn about<const N: usize>(reader: &mut dyn Reader, template: &str, table: &TableId) -> Result<Vec<[String; N]>> {
    ask(reader, &filled(template, &[table.schema.as_deref().unwrap_or_default(), &table.name].map(catalog_constant)))
}

pub fn id(owner: &str, name: &str) -> TableId {
    TableId { schema: Some(job_name(owner)), name: job_name(name) }
}

pub fn find_schema(reader: &mut dyn Reader, wanted: &str) -> Result<String> {
    let mut all: Vec<_> = ask(reader, "SELECT username FROM all_users")?.iter().map(|[name]| job_name(name)).collect();
    let position = NameIndex::new(&all).find(wanted);
    let missing = || Error::new(format!("there is no schema {wanted:?}")).help(names::suggest(wanted, &all));
    Ok(all.swap_remove(position.ok_or_else(missing)?))
}

/// The tables and views of `schema`, with no columns yet.
pub fn tables(reader: &mut dyn Reader, schema: &str) -> Result<Vec<Table>> {
    let table = |[name, kind]: &[String; 2]| Table {
        is_view: kind == "VIEW",
        is_temporary: kind == "TEMPORARY",
        ..Table::new(TableId { schema: Some(schema.to_owned()), name: job_name(name) }, Vec::new())
    };
    Ok(ask(reader, &filled(sql!("tables"), &[catalog_constant(schema)]))?.iter().map(table).collect())
}

/// Each identity column, with the words that declare it.
pub fn identities(reader: &mut dyn Reader, table: &TableId) -> Result<Vec<(String, String)>> {
    let declared = |[name, when, on_null]: &[String; 3]| {
        (job_name(name), format!("GENERATED {when}{} AS IDENTITY", if on_null == "YES" { " ON NULL" } else { "" }))
    };
    Ok(about(reader, sql!("identities"), table)?.iter().map(declared).collect())
}

/// Fills in one of [`tables`]. Identities, invisible columns and defaults on NULL came with Oracle 12.
pub fn describe(reader: &mut dyn Reader, mut table: Table, is_12_or_later: bool) -> Result<Table> {
    add_columns(reader, &mut table, is_12_or_later)?;
    let key = about(reader, sql!("primary_key"), &table.id)?;
    let positions = key.iter().map(|[key]| table.names().position(|name| name == job_name(key)));
    table.primary_key = positions.collect::<Option<_>>().unwrap_or_default();
    for [child_owner, child, parent_owner, parent, status] in about(reader, sql!("foreign_keys"), &table.id)? {
        let child = id(&child_owner, &child);
        let parent = id(&parent_owner, &parent);
        match (child == table.id, status == "ENABLED") {
            (true, true) => table.parents.push(parent),
            (true, false) => table.disabled_parents.push(parent),
            (false, true) => table.children.push(child),
            (false, false) => table.disabled_children.push(child),
        }
    }
    table.has_before_trigger = !about::<1>(reader, sql!("triggers"), &table.id)?.is_empty();
    Ok(table)
}

fn add_columns(reader: &mut dyn Reader, table: &mut Table, is_12_or_later: bool) -> Result<()> {
    let identities = if is_12_or_later { identities(reader, &table.id)? } else { Vec::new() };
    let names = [table.id.schema.as_deref().unwrap_or_default(), &table.id.name].map(catalog_constant);
    let of_release = match is_12_or_later {
        true => ["default_on_null", "user_generated = 'YES'"],
        false => ["'NO'", "hidden_column = 'NO'"],
    };
    let query = filled(sql!("columns"), &[names, of_release.map(str::to_owned)].concat());
    for [name, kind, precision, scale, length, nullable, has_default, is_virtual, is_hidden, on_null] in
        ask(reader, &query)?
    {
        let precision = precision.parse().ok();
        let scale = scale.parse().ok();
        let length = length.parse().unwrap_or(0);
        let mut column = match types::column(&Described { name, kind, precision, scale, length }) {
            // The table can be read and written without it.
            Err(_) if is_hidden == "YES" => continue,
            other => other?,
        };
        let identity = identities.iter().find(|(name, _)| *name == column.column.name).map(|(_, words)| words);
        column.column.nullable = nullable == "Y";
        column.has_default = has_default == "Y" || identity.is_some();
        column.is_generated = is_virtual == "YES" || identity.is_some_and(|words| words.contains("ALWAYS"));
        if on_null == "YES" {
            table.default_on_null.push(column.column.name.clone());
        }
        table.invisible_columns += usize::from(is_hidden == "YES");
        table.columns.push(column);
    }
    Ok(())
}

/// Oracle lets a table be dropped from under a view, which works again once a table has the columns that it uses.
pub fn after_replace(reader: &mut dyn Reader, old: &Table, new: &Table) -> Result<Vec<String>> {
    let has = |name: &str| new.names().any(|own| own == name);
    if let Some(lost) = old.names().find(|name| !has(name))
        && let Some([view]) = about(reader, sql!("dependents"), &old.id)?.first()
    {
        return Err(Error::new(format!(
            "replacing {} without {lost:?} could break the view {}",
            old.id,
            job_name(view)
        ))
        .help("keep the table's columns, drop the view, or set `mode` to truncate"));
    }
    let quote = |name: &str| OracleDialect.quote(&job_name(name));
    let grant = |[privilege, column, grantee, is_grantable]: &[String; 4]| {
        let columns = if column.is_empty() { String::new() } else { format!(" ({})", quote(column)) };
        let grantee = if grantee == "PUBLIC" { grantee.clone() } else { quote(grantee) };
        let option = if is_grantable == "YES" { " WITH GRANT OPTION" } else { "" };
        format!("GRANT {privilege}{columns} ON {} TO {grantee}{option}", OracleDialect.table(&new.id))
    };
    let grants = about::<4>(reader, sql!("grants"), &old.id)?;
    Ok(grants.iter().filter(|[_, column, ..]| column.is_empty() || has(&job_name(column))).map(grant).collect())
}
