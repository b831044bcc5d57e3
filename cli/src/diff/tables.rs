//! `diff --tables`: one comparison for each table, by its primary key.

use std::path::Path;

use longshore_database::{Databases, NameCase, Table, TableId, TableName};
use longshore_model::names::{NameIndex, counted};
use longshore_model::{Error, Result};

use super::Diff;
use crate::connectors::drivers;
use crate::copy::is_database;
use crate::copy_tables::Choice;
use crate::output;
use crate::script::{bare_context, connections};

impl Diff {
    /// Whether all are the same.
    pub(super) fn compare_tables(&self) -> Result<bool> {
        let connections = connections(Path::new(""))?;
        if !is_database(&self.a, false, &connections)? || !is_database(&self.b, false, &connections)? {
            return Err(Error::new("--tables compares two databases").help("for a file, use --table"));
        }
        let context = bare_context()?;
        let mut databases = Databases::new(drivers());
        let choice = Choice { patterns: &self.tables, exclusions: &self.exclude, only: false, names: NameCase::Keep };
        let mut pairs = Vec::new();
        for (id, is_only) in choice.tables(&self.a, &mut databases, &context)? {
            let in_b = TableId { schema: self.to_schema.clone(), name: id.name.clone() };
            let [a, b] = [(&self.a, &id), (&self.b, &in_b)].map(|(db, id)| databases.table(db, id, &context));
            pairs.push((id, a?.zip(b?), is_only));
        }
        drop(databases);
        let has_column = |name: &&String| {
            let tables = pairs.iter().filter_map(|(_, pair, _)| pair.as_ref());
            tables.flat_map(|(a, b)| [a, b]).any(|table| has(table, name))
        };
        if let Some(name) = self.ignore.iter().find(|name| !has_column(name)) {
            return Err(Error::new(format!("--ignore: no table has a column {name:?}")));
        }

        let mut different = 0;
        for (id, pair, is_only) in &pairs {
            let (text, is_same) = match pair {
                Some((a, b)) => self.of_pair(a, b, *is_only).compare().map_err(|error| error.context(id))?,
                None => ("only in A\n".to_owned(), false),
            };
            different += usize::from(!is_same);
            output::print(
                &text.lines().map(|line| format!("{}: {line}\n", id.name.escape_debug())).collect::<String>(),
            )?;
        }
        let all = counted(pairs.len() as u64, "table");
        output::print(&if different == 0 {
            format!("the same: {all}\n")
        } else {
            format!("different: {different} of {all}\n")
        })?;
        Ok(different == 0)
    }

    fn of_pair(&self, a: &Table, b: &Table, is_only: bool) -> Self {
        let ignore = Vec::from_iter(self.ignore.iter().filter(|name| has(a, name) || has(b, name)).cloned());
        let keys = Vec::from_iter(a.primary_key.iter().map(|key| a.columns[*key].column.name.clone()));
        let ignored = NameIndex::new(&ignore);
        let are_compared = keys.iter().all(|key| has(b, key) && ignored.find(key).is_none());
        let options = |table: &Table, own: &[(String, String)]| {
            let name = ("table".to_owned(), TableName::from(table.id.clone()).spelled());
            let only = is_only.then(|| ("only".to_owned(), "true".to_owned()));
            own.iter().cloned().chain([name]).chain(only).collect()
        };
        Self {
            keys: if are_compared { keys } else { Vec::new() },
            for_a: options(a, &self.for_a),
            for_b: options(b, &self.for_b),
            ignore,
            ..self.clone()
        }
    }
}

fn has(table: &Table, column: &str) -> bool {
    NameIndex::new(table.names()).find(column).is_some()
}
