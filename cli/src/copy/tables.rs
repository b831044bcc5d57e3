//! The tables that `--tables` chooses.

use glob::{MatchOptions, Pattern};
use indexmap::{IndexMap, IndexSet};
use longshore_database::{Databases, TableId, TableName};
use longshore_model::{Error, Result, names};

use crate::connectors::drivers;
use crate::script::bare_context;

/// Each pattern is `name` or `schema.name`, where the name may have `*`, `?` and `[...]`. Only its own name chooses a view.
/// With each table comes whether it is to be read without those that inherit from it, which `only` asks for all.
pub fn chosen(db: &str, patterns: &[String], only: bool) -> Result<IndexMap<TableId, bool>> {
    let mut databases = Databases::new(drivers());
    let context = bare_context()?;
    let mut chosen = IndexSet::new();
    for pattern in patterns {
        let TableName { schema, name } = pattern.parse()?;
        let glob =
            Pattern::new(&name).map_err(|error| Error::new(format!("{pattern:?} is not a pattern: {}", error.msg)))?;
        let all = databases.tables(db, schema.as_deref(), &context)?;
        let any_case = MatchOptions::default();
        let matching: Vec<_> = (all.iter())
            .filter(|table| {
                table.id.name.eq_ignore_ascii_case(&name)
                    || (!table.is_view && glob.matches_with(&table.id.name, any_case))
            })
            .map(|table| table.id.clone())
            .collect();
        if matching.is_empty() {
            let help = names::suggest(&name, all.iter().map(|table| &table.id.name));
            return Err(Error::new(format!("no table matches {pattern:?}")).help(help));
        }
        chosen.extend(matching);
    }
    let mut seen = IndexSet::new();
    match chosen.iter().find(|table| !seen.insert(&table.name)) {
        Some(twice) => {
            Err(Error::new(format!("two of the tables are named {:?}", twice.name)).help("copy each schema by itself"))
        }
        None if only => Ok(chosen.into_iter().map(|table| (table, true)).collect()),
        None => {
            let inheritance = databases.inheritance(db, &context)?;
            chosen.iter().map(|table| Ok((table.clone(), has_chosen_heirs(table, &chosen, &inheritance)?))).collect()
        }
    }
}

/// Whether the tables that inherit from `table` are copied by themselves. If only some are, a read of `table` would
/// either repeat their rows or leave out those of the others.
fn has_chosen_heirs(table: &TableId, chosen: &IndexSet<TableId>, inheritance: &[[TableId; 2]]) -> Result<bool> {
    let mut descendants = IndexSet::new();
    let mut parents = vec![table];
    while let Some(next) = parents.pop() {
        let children = inheritance.iter().filter(|[parent, _]| parent == next).map(|[_, child]| child);
        parents.extend(children.filter(|child| descendants.insert(*child)));
    }
    let (with, without): (Vec<_>, Vec<_>) =
        descendants.into_iter().partition(|descendant| chosen.contains(*descendant));
    match (with.first(), without.first()) {
        (Some(with), Some(without)) => {
            Err(Error::new(format!("{without} inherits from {table} as {with} does, but is not among the tables"))
                .help("add it to --tables, or set --only to copy just the rows that each table holds itself"))
        }
        (with, _) => Ok(with.is_some()),
    }
}
