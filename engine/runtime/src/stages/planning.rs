//! What a stage can ask of the planner.

use arrow::array::ArrayRef;
use indexmap::IndexMap;
use longshore_model::connector::Stage;
use longshore_model::key::SortKey;
use longshore_model::messages::Code;
use longshore_model::reference::{Reference, ReferenceKey, ReferenceRequest};
use longshore_model::rejects::Faults;
use longshore_model::tables::{TableWrite, Tables};
use longshore_model::text::{TextFormat, parse_column};
use longshore_model::{Column, Error, Result};

use super::ordering::sorting_by;
use super::{OwnTarget, PersistentState, Port};
use crate::keys::Keys;
use crate::plan::{Node, PlannedStage, PortId};
use crate::registry::AnyConnector;
use crate::sorting::Sorting;

pub struct Planning<'a> {
    pub stage: &'a Stage,
    /// Those under `input` or `inputs`, then those of [`Processor::links`].
    pub inputs: &'a [Port],
    /// Then the stage is to plan no write.
    pub is_preview: bool,
    /// Whether the job asks for one partition.
    pub is_sequential: bool,
    /// Where those come from, among `nodes`.
    pub(crate) links: &'a [PortId],
    pub(crate) nodes: &'a IndexMap<String, Node>,
    pub(crate) connectors: &'a mut [Box<dyn AnyConnector>],
}

impl Planning<'_> {
    pub fn warn(&self, code: Code, warning: impl std::fmt::Display) {
        self.stage.context.warnings.add(&self.stage.name, code, warning);
    }

    /// Warns if `input` has no order, since the one that its values give it may not be what the user has in mind. `what` is
    /// a phrase such as "which row is first".
    pub fn depends_on_order(&self, input: &Port, what: &str) {
        if !input.is_ordered {
            self.warn(
                Code::UnorderedRows,
                format!(
                    "{what} depends on the order of rows that have none, so they are taken in the order of their values; \
                     for another, sort them, or give a read_db its `order_by` and a funnel `mode: sequence`"
                ),
            );
        }
    }

    /// The size of the sources that the input at `position` comes from, if all of them know theirs.
    pub fn source_bytes(&self, position: usize) -> Option<u64> {
        self.nodes[self.links.get(position)?.node].source_bytes
    }

    /// Of the first input, from the option of this name.
    pub fn keys(&self, keys: &[SortKey], option: &str) -> Result<Keys> {
        Keys::new(keys, &self.inputs[0].schema, self.stage.context.zone).map_err(|error| error.at(option))
    }

    /// The sort of the first input by `keys`, which gives the same order at any partition count.
    pub fn sorting(&self, keys: &Keys) -> Result<Sorting> {
        sorting_by(&self.inputs[0], keys, self.stage.context.zone)
    }

    /// The positions of the first input's columns that an option names, or of all if it names none.
    pub fn columns(&self, names: &[String], option: &str) -> Result<Vec<usize>> {
        let schema = &self.inputs[0].schema;
        let named = schema.positions(names).map_err(|error| error.at(option))?;
        Ok(if named.is_empty() { (0..schema.columns().len()).collect() } else { named })
    }

    /// Values of `column` that the job file gives as text.
    pub fn constants(&self, column: &Column, texts: &[String]) -> Result<ArrayRef> {
        let text_format = TextFormat::standard(self.stage.context.zone);
        let mut faults = Faults::default();
        let values = parse_column(column, &text_format, texts.iter().map(|text| Some(text.as_str())), &mut faults);
        faults.into_result().map(|()| values)
    }

    pub fn reference(&mut self, request: &ReferenceRequest) -> Result<Box<dyn Reference>> {
        let stage = self.stage;
        self.tables()?.reference(request, stage)
    }

    pub fn lookup_set(&mut self, path: &str, keys: &[ReferenceKey]) -> Result<Box<dyn Reference>> {
        let found = self.connectors.iter_mut().find_map(|connector| connector.lookup_set(path, keys, self.stage));
        found.ok_or_else(|| Error::internal("no connector has files"))?
    }

    pub fn tables(&mut self) -> Result<&mut dyn Tables> {
        self.connectors.iter_mut().find_map(|connector| connector.as_tables()).ok_or_else(no_databases)
    }

    /// A target that takes `port`, the stage's own at this position. It is named `stage.port`.
    pub fn own_target(&mut self, write: &TableWrite, position: usize, port: &Port) -> Result<OwnTarget> {
        let name = format!("{}.{}", self.stage.name, port.name.as_deref().unwrap_or_default());
        let stage = Stage { name: name.clone(), rejects_are_read: false, ..self.stage.clone() };
        let target = |(connector, own): (usize, &mut Box<dyn AnyConnector>)| {
            Some((connector, own.table_target(write, &stage, port)?))
        };
        let (connector, design) = self.connectors.iter_mut().enumerate().find_map(target).ok_or_else(no_databases)?;
        Ok(OwnTarget { name, port: position, connector, design: design? })
    }

    /// For a stage that takes its input for the whole truth: the stages upstream whose rejects do not reach it. The error
    /// is the name of an incremental source, which leaves out rows in every run.
    pub fn stages_that_lose_rows(&self) -> Result<Vec<PlannedStage>, String> {
        let upstream = self.upstream();
        match upstream.iter().find(|upstream| upstream.is_incremental) {
            Some(source) => Err(source.stage.name.clone()),
            None => Ok(upstream.into_iter().filter(|own| !own.passes_rejects).map(|own| own.stage).collect()),
        }
    }

    /// The stages that lead to this one. A lookup's reference is among them, since a row that it lacks may take others along.
    fn upstream(&self) -> Vec<Upstream> {
        let mut found = IndexMap::<usize, Upstream>::new();
        let mut ports = self.links.to_vec();
        while let Some(PortId { node: position, port }) = ports.pop() {
            let node = &self.nodes[position];
            let upstream = found.entry(position).or_insert_with(|| {
                ports.extend(&node.inputs);
                let is_incremental = matches!(node.lasting, PersistentState::Watermark(_));
                Upstream { stage: node.stage.clone(), is_incremental, passes_rejects: false }
            });
            upstream.passes_rejects |= node.ports[port].is_rejects();
        }
        found.into_values().collect()
    }
}

fn no_databases() -> Error {
    Error::internal("no connector has databases")
}

struct Upstream {
    stage: PlannedStage,
    is_incremental: bool,
    /// Whether its rejects come this way too.
    passes_rejects: bool,
}
