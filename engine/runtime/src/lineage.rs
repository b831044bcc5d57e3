//! Where each column of a plan comes from, one stage back.

use std::collections::HashMap;

use longshore_model::{Column, SchemaRef};
use serde::Serialize;

use crate::plan::{Node, Plan};
use crate::registry::Role;
use crate::stages::ColumnLineage;

/// The columns of a port, or those that a target writes.
#[derive(Debug, Clone, Serialize)]
pub struct PortColumns {
    pub stage: String,
    pub port: Option<String>,
    pub is_written: bool,
    pub columns: Vec<TracedColumn>,
}

#[derive(Debug, Clone, Serialize)]
pub struct TracedColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    /// The columns of the stage's inputs whose values go into it.
    pub from: Vec<ColumnOrigin>,
    /// `None` for one that is passed on.
    pub how: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ColumnOrigin {
    pub stage: String,
    pub port: Option<String>,
    pub column: String,
}

impl Plan {
    /// Upstream first. The ports by which a stage feeds the targets that it adds are among them.
    pub fn columns(&self) -> Vec<PortColumns> {
        columns(&self.nodes)
    }
}

pub(crate) fn columns(nodes: &[Node]) -> Vec<PortColumns> {
    let of_node = |node| {
        let tracer = LineageBuilder::new(node, nodes);
        Vec::from_iter(tracer.written().into_iter().chain((0..node.ports.len()).map(|port| tracer.port(port))))
    };
    nodes.iter().flat_map(of_node).collect()
}

struct LineageBuilder<'a> {
    node: &'a Node,
    /// For each column of each input, as the operator gets them.
    origins: Vec<Vec<ColumnOrigin>>,
}

impl<'a> LineageBuilder<'a> {
    fn new(node: &'a Node, nodes: &[Node]) -> Self {
        let reshape = node.reshape.as_ref().filter(|_| matches!(node.role, Role::Target(_)));
        let origins = node.inputs.iter().map(|input| {
            let stage = &nodes[input.node].stage.name;
            let port = nodes[input.node].output(input.port);
            let origin = |at: usize| ColumnOrigin {
                stage: stage.clone(),
                port: port.name.clone(),
                column: port.schema.columns()[at].name.clone(),
            };
            match reshape {
                Some(reshape) => reshape.kept().iter().copied().map(origin).collect(),
                None => (0..port.schema.columns().len()).map(origin).collect(),
            }
        });
        Self { node, origins: origins.collect() }
    }

    fn written(&self) -> Option<PortColumns> {
        let column = |(at, column): &(usize, Column)| self.column(column, &ColumnLineage::passed([(0, *at)]));
        matches!(self.node.role, Role::Target(_)).then(|| PortColumns {
            stage: self.node.stage.name.clone(),
            port: None,
            is_written: true,
            columns: self.node.written.iter().map(column).collect(),
        })
    }

    fn port(&self, port: usize) -> PortColumns {
        let node = self.node;
        let output = self.node.output(port);
        let reshape = node.reshape.as_ref().filter(|_| output.name.is_none());
        let implied = self.implied(&node.ports[port].schema, output.is_rejects());
        let column = |(at, column): (usize, &Column)| {
            let at = reshape.map_or(at, |reshape| reshape.kept()[at]);
            self.column(column, node.traces.get(&(port, at)).unwrap_or(&implied[at]))
        };
        let columns = output.schema.columns().iter().enumerate().map(column).collect();
        PortColumns { stage: node.stage.name.clone(), port: output.name, is_written: false, columns }
    }

    /// The traces of a port's columns where the stage states none.
    fn implied(&self, schema: &SchemaRef, is_rejects: bool) -> Vec<ColumnLineage> {
        if is_rejects {
            let verdict = ["the code of the row's fault", "why the row is rejected"].map(ColumnLineage::made);
            return ColumnLineage::each_of(0, schema.columns().len().saturating_sub(verdict.len()))
                .chain(verdict)
                .collect();
        }
        let first = self.origins.first().into_iter().flatten();
        let positions: HashMap<_, _> = first.map(|origin| origin.column.as_str()).zip(0..).collect();
        schema.names().map(|name| ColumnLineage::passed(positions.get(name).map(|at| (0, *at)))).collect()
    }

    fn column(&self, column: &Column, ColumnLineage { from, how }: &ColumnLineage) -> TracedColumn {
        TracedColumn {
            name: column.name.clone(),
            data_type: column.data_type.to_string(),
            // The rejects of a source have no input to come from.
            from: from.iter().filter_map(|(input, at)| self.origins.get(*input)?.get(*at).cloned()).collect(),
            how: how.clone(),
        }
    }
}
