//! The tables that patterns choose.

use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use indexmap::{IndexMap, IndexSet};
use longshore_database::{Databases, Listed, NameCase, TableId, TableName};
use longshore_model::context::Context;
use longshore_model::{Error, Result, names};

pub struct Choice<'a> {
    pub patterns: &'a [String],
    pub exclusions: &'a [String],
    /// Whether every table is to be read without those that inherit from it.
    pub only: bool,
    /// How the target names the tables.
    pub names: NameCase,
}

impl Choice<'_> {
    /// With each table comes whether it is to be read without those that inherit from it.
    pub fn tables(
        &self,
        db: &str,
        databases: &mut Databases,
        context: &Arc<Context>,
    ) -> Result<IndexMap<TableId, bool>> {
        let mut matched = IndexSet::new();
        for text in self.patterns {
            let pattern = TablePattern::new(text)?;
            let all = databases.tables(db, pattern.schema.as_deref(), context)?;
            let is_chosen = |table: &&Listed| {
                pattern.is_name_of(&table.id) || (!table.is_view && pattern.matches_name_of(&table.id))
            };
            let matching: Vec<_> = all.iter().filter(is_chosen).map(|table| table.id.clone()).collect();
            if matching.is_empty() {
                let help = names::suggest(&pattern.name, all.iter().map(|table| &table.id.name));
                return Err(Error::new(format!("no table matches {text:?}")).help(help));
            }
            matched.extend(matching);
        }
        let inheritance = if self.only { Vec::new() } else { databases.inheritance(db, context)? };
        // The rows of a child table that is excluded must not come with its parent's, though no pattern chooses it.
        let exclusions = self.exclusions.iter().map(|text| TablePattern::new(text)).collect::<Result<Vec<_>>>()?;
        let children = inheritance.iter().map(|[_, child]| child);
        matched.extend(children.filter(|child| exclusions.iter().any(|pattern| pattern.matches(child))).cloned());
        let chosen = self.without_exclusions(&exclusions, &matched)?;
        self.check_names_differ(&chosen)?;
        let entry =
            |table: &TableId| Ok((table.clone(), self.only || has_matched_children(table, &matched, &inheritance)?));
        chosen.into_iter().map(entry).collect()
    }

    fn without_exclusions<'t>(
        &self,
        exclusions: &[TablePattern],
        matched: &'t IndexSet<TableId>,
    ) -> Result<Vec<&'t TableId>> {
        let mut chosen = Vec::from_iter(matched);
        for (text, pattern) in self.exclusions.iter().zip(exclusions) {
            // A slip in a name would copy the very table that has to stay out.
            if !pattern.has_wildcards() && !matched.iter().any(|table| pattern.matches(table)) {
                let help = names::suggest(&pattern.name, matched.iter().map(|table| &table.name));
                return Err(Error::new(format!("{text:?} is excluded, but is not among the tables"))
                    .help(help)
                    .at("exclude"));
            }
            chosen.retain(|table| !pattern.matches(table));
        }
        if chosen.is_empty() {
            return Err(Error::new("every table is excluded").help("give `exclude` narrower patterns").at("exclude"));
        }
        Ok(chosen)
    }

    fn check_names_differ(&self, tables: &[&TableId]) -> Result<()> {
        let mut by_name = IndexMap::new();
        for table in tables {
            let name = self.names.apply(&table.name);
            if let Some(other) = by_name.insert(name.clone(), table) {
                return Err(Error::new(format!("two of the tables are named {name:?}: {other} and {table}"))
                    .help("copy each schema by itself, or leave one out with `exclude`"));
            }
        }
        Ok(())
    }
}

/// Whether `pattern` matches `table`.
pub fn matches(pattern: &str, table: &TableId) -> Result<bool> {
    Ok(TablePattern::new(pattern)?.matches(table))
}

/// `name` or `schema.name`, where the name may have `*`, `?` and `[...]`. Letter case does not matter.
struct TablePattern {
    schema: Option<String>,
    name: String,
    glob: Pattern,
}

impl TablePattern {
    fn new(text: &str) -> Result<Self> {
        let TableName { schema, name } = text.parse()?;
        let glob =
            Pattern::new(&name).map_err(|error| Error::new(format!("{text:?} is not a pattern: {}", error.msg)))?;
        Ok(Self { schema, name, glob })
    }

    fn has_wildcards(&self) -> bool {
        self.name.contains(['*', '?', '['])
    }

    fn is_name_of(&self, table: &TableId) -> bool {
        table.name.eq_ignore_ascii_case(&self.name)
    }

    fn matches_name_of(&self, table: &TableId) -> bool {
        self.is_name_of(table) || self.glob.matches_with(&table.name, MatchOptions::default())
    }

    /// Without a schema, it matches in all.
    fn matches(&self, table: &TableId) -> bool {
        let is_in = |schema: &String| table.schema.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(schema));
        self.schema.as_ref().is_none_or(is_in) && self.matches_name_of(table)
    }
}

/// Whether the tables that inherit from `table` are dealt with by themselves. If only some are, a read of `table` would
/// either repeat their rows or leave out those of the others.
fn has_matched_children(table: &TableId, matched: &IndexSet<TableId>, inheritance: &[[TableId; 2]]) -> Result<bool> {
    let mut descendants = IndexSet::new();
    let mut parents = vec![table];
    while let Some(next) = parents.pop() {
        let children = inheritance.iter().filter(|[parent, _]| parent == next).map(|[_, child]| child);
        parents.extend(children.filter(|child| descendants.insert(*child)));
    }
    let (with, without): (Vec<_>, Vec<_>) =
        descendants.into_iter().partition(|descendant| matched.contains(*descendant));
    match (with.first(), without.first()) {
        (Some(with), Some(without)) => {
            Err(Error::new(format!("{without} inherits from {table} as {with} does, but is not among the tables"))
                .help("add it to `tables`, or set `only` to copy just the rows that each table holds itself"))
        }
        (with, _) => Ok(with.is_some()),
    }
}
