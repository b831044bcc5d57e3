//! What a source and a target that are linked with no stage between them learn of each other.

use indexmap::IndexMap;
use longshore_job::{Link, StageSpec};
use longshore_model::connector::DirectInput;
use longshore_model::{Column, Result, names};

use super::Planner;
use super::graph::Vertex;
use crate::plan::PortId;
use crate::registry::Role;
use crate::stages::reshape::{Reshape, before_renaming};

impl<'a> Planner<'a> {
    fn readers_of(&self, source: &StageSpec) -> Vec<&'a Vertex<'a>> {
        self.readers.get(&Link::from(source.name.clone())).cloned().unwrap_or_default()
    }

    /// The columns of the existing tables that a source's rows go straight to, less those that the tables disagree on.
    pub(super) fn expected_columns(&mut self, source: &StageSpec) -> Result<Vec<Column>> {
        let mut expected = IndexMap::<String, Option<Column>>::new();
        for Vertex { spec: reader, kind, .. } in self.readers_of(source) {
            let options = reader.options(&self.job.parameters);
            let stage = self.stage(reader);
            let columns = match kind.role {
                Role::Target(connector) => (self.registry.connectors[connector].existing_columns(options, &stage))
                    .map(|columns| before_renaming(columns, &reader.common)),
                _ => (kind.existing_columns)(options, self.planning(&stage, &[], &[])),
            };
            let columns = columns.map_err(|error| error.in_stage(&reader.name))?;
            let earlier = names::NameIndex::new(expected.keys());
            for column in columns {
                match earlier.find(&column.name).map(|position| &mut expected[position]) {
                    Some(known) => drop(known.take_if(|known| known.data_type != column.data_type)),
                    None => drop(expected.insert(column.name.clone(), Some(column))),
                }
            }
        }
        Ok(before_renaming(expected.into_values().flatten().collect(), &source.common))
    }

    pub(super) fn fills_new_columns(&self, source: &StageSpec) -> Result<bool> {
        for Vertex { spec: reader, kind, .. } in self.readers_of(source) {
            let options = reader.options(&self.job.parameters);
            let adds_columns = match kind.role {
                Role::Target(connector) => self.registry.connectors[connector].adds_columns(options),
                _ => (kind.adds_columns)(options),
            };
            if adds_columns.map_err(|error| error.in_stage(&reader.name))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `reshape` is the target's own.
    pub(super) fn direct_input(&self, link: PortId, reshape: Option<&Reshape>) -> Option<DirectInput> {
        let source = &self.nodes[link.node];
        let port = &source.ports[link.port];
        if !matches!(source.role, Role::Source(_)) || port.name.is_some() {
            return None;
        }
        let mut positions = Vec::from_iter(0..port.schema.columns().len());
        for reshape in source.reshape.iter().chain(reshape) {
            positions = reshape.kept().iter().map(|kept| positions[*kept]).collect();
        }
        Some(DirectInput { source: source.stage.name.clone(), positions })
    }
}
