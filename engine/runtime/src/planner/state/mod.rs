//! The pass that checks each watermark and counter against the targets downstream of it, and has it committed.

mod counters;
mod watermarks;

use std::collections::HashSet;
use std::sync::Arc;

use longshore_job::REJECTS;
use longshore_model::connector::Transaction;
use longshore_model::destination::{Destination, Effect};
use longshore_model::state::{Purpose, Store};
use longshore_model::{Error, Result};

use super::Planner;
use super::graph::Vertex;
use crate::plan::Node;
use crate::registry::Role;
use crate::stages::{KeptTable, NamedLink, PersistentState};

impl Planner<'_> {
    /// Opens the table that the job names for its state.
    pub(super) fn open_state(&mut self) -> Result<Option<Arc<dyn Store>>> {
        let Some(place) = &self.job.state else { return Ok(None) };
        let mut connectors = self.registry.connectors.iter_mut();
        let table =
            connectors.find_map(|connector| connector.state_table(&place.db, place.table.as_deref(), self.context));
        let table = table.transpose().map_err(|error| place.locate(error))?;
        Ok(table.inspect(|table| self.context.state.keep_in(table)))
    }

    /// The targets that the rows of `source` reach. Rejects may well be reported again, so their targets count only where
    /// there is no other, as when a lookup rejects the rows that are new to a table.
    pub(super) fn destinations(&mut self, source: &str) -> Result<Vec<Arc<Destination>>> {
        let mut destinations = self.downstream_targets(source, false)?;
        if destinations.is_empty() {
            destinations = self.downstream_targets(source, true)?;
            for destination in destinations.iter_mut().filter(|destination| destination.effect == Effect::Appends) {
                destination.effect = Effect::AppendsRejects;
            }
        }
        Ok(destinations.into_iter().map(Arc::new).collect())
    }

    fn downstream_targets(&mut self, source: &str, follows_rejects: bool) -> Result<Vec<Destination>> {
        let mut downstream = HashSet::from([source]);
        let mut destinations = Vec::new();
        for vertex in self.vertices {
            let brings_rows = |named: &NamedLink| {
                let is_followed =
                    named.link.port.as_deref() != Some(REJECTS) || (follows_rejects && named.link.stage != source);
                !named.is_reference && is_followed && downstream.contains(named.link.stage.as_str())
            };
            if vertex.links.iter().any(brings_rows) {
                downstream.insert(&vertex.spec.name);
                destinations.extend(self.destination(vertex).map_err(|error| error.in_stage(&vertex.spec.name))?);
            }
        }
        Ok(destinations)
    }

    fn destination(&mut self, Vertex { spec, kind, .. }: &Vertex) -> Result<Option<Destination>> {
        let options = spec.options(&self.job.parameters);
        let stage = self.stage(spec);
        match kind.role {
            Role::Target(connector) => self.registry.connectors[connector].destination(options, &stage).map(Some),
            _ => {
                let Some(KeptTable { place, keys }) = (kind.kept_table)(options)? else { return Ok(None) };
                let mut connectors = self.registry.connectors.iter_mut();
                let table = connectors.find_map(|connector| connector.table_destination(&place, &stage)).transpose()?;
                Ok(table.map(|table| Destination { keys, ..table }))
            }
        }
    }

    /// The targets downstream of each stage that has a counter. They are found while the connectors still plan.
    pub(super) fn bind_counters(&mut self) -> Result<()> {
        if self.shown.is_some() {
            return Ok(());
        }
        let counter = |node: &Node| match &node.lasting {
            PersistentState::Counter(counter) => Some((node.stage.name.clone(), counter.clone())),
            _ => None,
        };
        let counters: Vec<_> = self.nodes.values().filter_map(counter).collect();
        for (stage, counter) in counters {
            counter.bind(self.destinations(&stage)?);
        }
        Ok(())
    }
}

/// A job that is planned for a preview or for a change of its state stores nothing, and so has nothing to check.
pub fn transactions(nodes: &[Node], purpose: Purpose, is_preview: bool) -> Result<Vec<Box<dyn Transaction>>> {
    let mut transactions = Vec::<Box<dyn Transaction>>::new();
    for node in nodes.iter().filter(|_| purpose != Purpose::Change && !is_preview) {
        let in_stage = |error: Error| error.in_stage(&node.stage.name);
        match &node.lasting {
            PersistentState::Nothing => {}
            PersistentState::Watermark(increment) => {
                let checked = watermarks::check(increment, nodes).map_err(|error| in_stage(error.at("incremental")))?;
                transactions.push(Box::new(checked));
            }
            PersistentState::Counter(counter) => {
                transactions.push(Box::new(counters::check(counter, &node.stage.name, nodes).map_err(in_stage)?));
            }
        }
    }
    Ok(transactions)
}

/// `None` where a target does not answer, as for a user who may only insert.
fn answer<T>(asked: Result<T>) -> Result<Option<T>> {
    match asked {
        Err(error) if error.is_cancelled() => Err(error),
        asked => Ok(asked.ok()),
    }
}
