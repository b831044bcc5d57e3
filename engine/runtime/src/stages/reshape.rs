//! `drop` and `rename`, which any stage takes.

use arrow::array::RecordBatch;
use longshore_job::Common;
use longshore_model::key::SortKey;
use longshore_model::names::NameIndex;
use longshore_model::{Column, Error, Result, Schema, SchemaRef};

use super::{Port, Projection};
use crate::flow::Flow;

pub struct Reshape {
    from: SchemaRef,
    to: SchemaRef,
    /// The position in `from` of each column of `to`.
    kept: Vec<usize>,
}

impl Reshape {
    /// `None` if the columns stay as they are.
    pub fn of(port: &Port, options: &Common) -> Result<Option<Self>> {
        if options.drop.is_empty() && options.rename.is_empty() {
            return Ok(None);
        }
        let from = port.schema.clone();
        let mut columns: Vec<_> = from.columns().iter().cloned().map(Some).collect();
        for position in from.positions(&options.drop).map_err(|error| error.at("drop"))? {
            columns[position] = None;
        }
        let renamed = from.positions(options.rename.keys()).map_err(|error| error.at("rename"))?;
        for (position, (old, new)) in renamed.into_iter().zip(&options.rename) {
            let both = || Error::new(format!("the column {old:?} is both dropped and renamed")).at(old).at("rename");
            columns[position].as_mut().ok_or_else(both)?.name.clone_from(new);
        }
        let kept: Vec<_> = (0..columns.len()).filter(|position| columns[*position].is_some()).collect();
        let key: Option<_> = from.primary_key().iter().map(|position| kept.binary_search(position).ok()).collect();
        let to = Schema::with_key(columns.into_iter().flatten().collect(), key.unwrap_or_default())
            .map_err(|error| error.at(if kept.is_empty() { "drop" } else { "rename" }))?;
        Ok(Some(Self { from, to, kept }))
    }

    pub fn alter(&self, port: &mut Port) {
        let renamed = |key: &SortKey| {
            let at = self.kept.iter().position(|position| self.from.columns()[*position].name == key.column)?;
            Some(SortKey { column: self.to.columns()[at].name.clone(), ..key.clone() })
        };
        port.sorted_by = port.sorted_by.iter().map_while(renamed).collect();
        port.schema = self.to.clone();
    }

    /// The position before of each column after.
    pub fn kept(&self) -> &[usize] {
        &self.kept
    }

    /// What is wanted of the columns before, given what is wanted of them after.
    pub fn wants(&self, after: &[bool]) -> Projection {
        let mut before = vec![false; self.from.columns().len()];
        self.kept.iter().zip(after).for_each(|(position, wanted)| before[*position] = *wanted);
        before
    }

    pub fn apply(&self, flow: Flow) -> Flow {
        flow.map(|| {
            let to = self.to.clone();
            let kept = self.kept.clone();
            move |rows: RecordBatch| to.batch(kept.iter().map(|position| rows.column(*position).clone()).collect())
        })
    }
}

/// `columns` under the names that they have before `options` renames them.
pub fn before_renaming(mut columns: Vec<Column>, options: &Common) -> Vec<Column> {
    let old_names = NameIndex::new(options.rename.keys());
    let new_names = NameIndex::new(options.rename.values());
    columns.retain_mut(|column| match new_names.find(&column.name).and_then(|index| options.rename.get_index(index)) {
        Some((old, _)) => {
            column.name.clone_from(old);
            true
        }
        None => old_names.find(&column.name).is_none(),
    });
    columns
}
