//! Finding the table that a copied foreign key refers to.

use std::collections::HashMap;
use std::sync::Arc;

use longshore_model::Result;
use longshore_model::names::NameIndex;

use super::{ForeignKey, Index, Original, catalog};
use crate::driver::Database;
use crate::options::Part;
use crate::plan::Plan;
use crate::schedule::Writer;
use crate::{Table, TableColumn, TableId, TableName};

pub struct Parent {
    pub id: TableId,
    /// Those that are referred to.
    pub columns: Vec<TableColumn>,
}

/// The tables of one database that could be referred to.
pub struct Parents<'a> {
    database: &'a dyn Database,
    /// Those that the job copies, by the identity of the original's database and its name there.
    copies: HashMap<(String, &'a TableId), (&'a Plan, &'a Original)>,
}

impl<'a> Parents<'a> {
    pub fn new(database: &'a dyn Database, writers: &'a [Arc<Writer>]) -> Self {
        let copies = writers.iter().rev().filter_map(|writer| writer.plan.as_ref().zip(writer.original.as_ref()));
        let copies =
            copies.map(|(plan, original)| ((original.database.identity(), &original.table.id), (plan, original)));
        Self { database, copies: copies.collect() }
    }

    /// That for `key` of `original` in its `copy`: the job's copy of the parent, or else the table of that name beside
    /// the copy. The inner error goes on from "since".
    pub fn of(&self, key: &ForeignKey, original: &Original, copy: &TableId) -> Result<Result<Parent, String>> {
        let found;
        let (table, positions, is_unique) = match self.copies.get(&(original.database.identity(), &key.parent)) {
            Some((plan, parent)) => {
                let positions = parent.positions_in_copy(&key.parent_columns);
                let in_table = |positions: Vec<usize>| positions.iter().map(|at| plan.columns_of_input[*at]).collect();
                let request = plan.request.as_ref().filter(|request| request.wants(Part::Indexes));
                let indexes = request.iter().flat_map(|request| &request.structure).map(|own| &own.indexes[..]).next();
                let is_unique = plan.makes_table().then(|| has_key(indexes.unwrap_or_default(), &key.parent_columns));
                (&plan.table, positions.and_then(in_table), is_unique)
            }
            None => {
                let beside = TableName { schema: copy.schema.clone(), name: key.parent.name.clone() };
                let is_beside = key.parent.schema == original.table.id.schema;
                found = if is_beside && self.may_have_tables()? { self.database.find_table(&beside)? } else { None };
                let Some(table) = found.as_ref().filter(|table| !table.is_view) else {
                    return Ok(Err(format!("{} is not copied", key.parent)));
                };
                let index = NameIndex::new(table.names());
                (table, key.parent_columns.iter().map(|name| index.find(name)).collect(), None)
            }
        };
        let Some::<Vec<usize>>(positions) = positions else {
            return Ok(Err(format!("{} lacks one of its columns", table.id)));
        };
        let columns = Vec::from_iter(positions.iter().map(|position| table.columns[*position].clone()));
        let is_primary = positions.len() == table.primary_key.len() && table.is_unique_by(&positions);
        if !is_primary && !is_unique.map_or_else(|| self.has_stored_key(table, &columns), Ok)? {
            return Ok(Err(format!("{} has no unique key of its columns", table.id)));
        }
        Ok(Ok(Parent { id: table.id.clone(), columns }))
    }

    fn may_have_tables(&self) -> Result<bool> {
        Ok(self.database.file()?.is_none_or(|file| file.exists()))
    }

    fn has_stored_key(&self, table: &Table, columns: &[TableColumn]) -> Result<bool> {
        if self.database.dialect().write_rules().ddl.catalog().is_none() {
            return Ok(false);
        }
        let names = Vec::from_iter(columns.iter().map(|own| own.column.name.clone()));
        Ok(has_key(&catalog::read(self.database, table)?.indexes, &names))
    }
}

/// Whether one of `indexes` makes just these `columns` unique.
fn has_key(indexes: &[Index], columns: &[String]) -> bool {
    let wanted = NameIndex::new(columns);
    let is_key = |index: &Index| {
        index.columns.len() == columns.len() && index.columns.iter().all(|(name, _)| wanted.find(name).is_some())
    };
    indexes.iter().any(|index| index.is_unique && index.is_plain && is_key(index))
}
