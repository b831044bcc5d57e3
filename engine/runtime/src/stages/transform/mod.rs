//! `transform`. Variables and the loop give a [`Frame`](frame::Frame) of rows, and the outputs are computed from that a
//! column at a time. Only a loop, and variables that depend on the row before, go row by row.

mod frame;
mod options;
mod output;
mod passes;
mod position;
mod variables;
mod worker;

use std::sync::Arc;

use longshore_expr::{Compiled, Input, Scope, Supplied};
use longshore_model::connector::Stage;
use longshore_model::{Error, Result, SchemaRef};
pub use options::Transform;
use output::Output;
use position::Positions;
use variables::Variables;
use worker::Transforming;

use super::{
    BatchSizer, Design, Distribution, IN_ORDER, Inputs, Operator, OrderNeed, Outputs, Placement, Planning, Processor,
    Projection, StageRun, Worker, only, union,
};
use crate::flow::Flow;
use crate::keys::Keys;
use crate::sorting::{SortedRows, Sorting};

struct Program {
    stage: Stage,
    input: SchemaRef,
    variables: Variables,
    /// That of the loop.
    condition: Option<Compiled>,
    outputs: Vec<Output>,
    positions: Positions,
    /// What is used of the input.
    wanted: Projection,
}

impl Processor for Transform {
    const NAME: &'static str = "transform";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        use Supplied::{InRowNum, Iteration, LastRow, LastRowInGroup, NumPartitions, PartitionNum};
        let order = [&self.group_by[..], &self.order_by].concat();
        let outputs = self.outputs()?;
        let group = (!self.group_by.is_empty()).then(|| planning.keys(&self.group_by, "group_by")).transpose()?;
        let order = (!order.is_empty()).then(|| planning.keys(&order, "order_by")).transpose()?;
        let input = order.iter().fold(planning.inputs[0].clone(), |input, keys| input.sorted(keys));

        let scope = Scope::new(&planning.stage.context, input.schema.columns()).cutting_text(self.cut_excess);
        let scope = scope.supplying(&[InRowNum, LastRow, LastRowInGroup(0), PartitionNum, NumPartitions]);
        let (variables, scope) = Variables::plan(&self, &scope)?;
        let scope = scope.supplying(if self.repeat.is_some() { &[Iteration] } else { &[] });
        let condition = self.repeat.as_ref().map(|repeat| scope.condition(&repeat.condition)).transpose()?;
        let outputs = outputs
            .into_iter()
            .map(|(name, options)| Output::plan(name, &options, &scope, &input))
            .collect::<Result<Vec<_>>>()?;
        if outputs.iter().any(|output| output.is_otherwise) && outputs.iter().all(|output| output.condition.is_none()) {
            return Err(Error::new("no output has a condition for `otherwise` to follow")
                .help("give another output a `where`")
                .at("outputs"));
        }

        let reads: Vec<_> = variables
            .expressions()
            .chain(&condition)
            .chain(outputs.iter().flat_map(Output::expressions))
            .flat_map(Compiled::reads)
            .collect();
        let supplied: Vec<_> =
            reads.iter().filter_map(|input| if let Input::Supplied(own) = input { Some(*own) } else { None }).collect();
        let is_stateful =
            variables.carry_over || supplied.iter().any(|own| !matches!(own, Iteration | PartitionNum | NumPartitions));
        if is_stateful && self.order_by.is_empty() {
            planning.depends_on_order(&planning.inputs[0], "what the transform remembers");
        }
        let positions = Positions::new(&supplied, group.clone().filter(|_| is_stateful), &input, &planning)?;
        let sorting = order.map(|keys| planning.sorting(&keys)).transpose()?;
        let needs_order = is_stateful && sorting.is_none();
        let mut facts: Vec<_> = sorting.iter().map(|sorting| sorting.explain("as asked")).collect();
        let sees_other_groups = outputs.iter().any(Output::counts_rows) || positions.looks_beyond_the_group();
        // The rows that are saved may take a large part of the budget, which each partition cannot have.
        let saves_rows = supplied.contains(&Supplied::SaveInputRecord);
        let separate_groups = group.clone().filter(|_| is_stateful && !sees_other_groups && !saves_rows);
        let is_sequential = is_stateful && separate_groups.is_none();
        facts.extend(
            is_sequential.then(|| ("path", "in one partition, since a row depends on those around it".to_owned())),
        );
        let placement = match (&sorting, is_stateful) {
            (None, false) if supplied.contains(&PartitionNum) => Placement::Seen,
            (None, false) => Placement::Any,
            _ => Placement::Own(group.map_or(Vec::new(), |keys| keys.names())),
        };
        let distribution = match placement {
            _ if supplied.contains(&NumPartitions) => Distribution::Coordinator("it counts the partitions"),
            Placement::Own(_) => IN_ORDER,
            _ => Distribution::EveryWorker,
        };

        let ports =
            outputs.iter().map(|output| Ok(output.port.clone())).chain([input.rejected()]).collect::<Result<_>>()?;
        let traces: Vec<_> = outputs.iter().map(|output| output.traces(&variables)).collect();
        let stage = planning.stage.clone();
        let wanted = vec![true; input.schema.columns().len()];
        let program = Program { stage, input: input.schema, variables, condition, outputs, positions, wanted };
        let design = Design {
            facts,
            placement,
            distribution,
            max_partitions: is_sequential.then_some(1),
            ..Design::new(ports, TransformOperator { program, sorting, separate_groups, is_stateful })
        };
        let design = if needs_order { design.with_ordered_inputs(&planning)? } else { design };
        Ok(traces.into_iter().enumerate().fold(design, |design, (port, traces)| design.tracing(port, 0, traces)))
    }
}

struct TransformOperator {
    program: Program,
    sorting: Option<Sorting>,
    /// The keys of the groups, if a row depends on those around it, but on none of another group.
    separate_groups: Option<Keys>,
    is_stateful: bool,
}

impl Operator for TransformOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        let Program { variables, condition, outputs, positions, .. } = &self.program;
        let computed =
            variables.expressions().chain(condition).flat_map(Compiled::columns_read).chain(positions.columns_read());
        let of_outputs = outputs.iter().zip(of_ports).flat_map(|(output, wanted)| output.columns_read(wanted));
        self.program.wanted = union(self.program.wanted.len(), of_ports.last(), computed.chain(of_outputs));
        Some(vec![
            self.sorting.as_mut().map_or(self.program.wanted.clone(), |sorting| sorting.want([&self.program.wanted])),
        ])
    }

    fn need_order(&mut self, of_ports: &[OrderNeed]) -> Vec<OrderNeed> {
        vec![if self.is_stateful || self.sorting.is_some() { OrderNeed::All } else { OrderNeed::passed_on(of_ports) }]
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let program = Arc::new(self.program);
        let batch_sizer = BatchSizer::new(run.task_group.context.limits);
        let input = match (self.sorting, self.separate_groups) {
            (Some(sorting), Some(keys)) => {
                let transform = move |range: Vec<SortedRows>, outputs: &mut Outputs| {
                    let mut worker = Transforming::new(&program, 0, 1, batch_sizer);
                    range.into_iter().flatten().try_for_each(|rows| worker.take(rows?, outputs))?;
                    worker.finish(outputs).map(|()| [])
                };
                return run.each_key_range(
                    vec![(sorting.start(only(inputs)?, &run.task_group)?, keys)],
                    transform,
                    |[]| {},
                );
            }
            (Some(sorting), None) => Flow::of(sorting.apply(only(inputs)?, &run.task_group)?),
            (None, _) => only(inputs)?,
        };
        run.each_partition(input, |partition| Transforming::new(&program, partition, run.partitions, batch_sizer))
    }
}
