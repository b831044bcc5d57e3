//! `lookup`.

mod intervals;
mod options;
mod plan;
mod probe;
mod sparse;
mod table;

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use longshore_model::connector::Discards;
use longshore_model::reference::Reference;
use longshore_model::{Error, Result};
pub use options::Lookup;
use parking_lot::Mutex;
use plan::Step;
use probe::{Probing, Rows};
use sparse::Sparse;
use table::Table;

use super::{
    ColumnLineage, Design, Distribution, Inputs, NamedLink, Operator, OrderNeed, Outputs, Placement, Planning, Port,
    Processor, Projection, StageRun, union,
};
use crate::flow::{Flow, Gate};
use crate::task_group::{TaskGroup, wait};

impl Processor for Lookup {
    const NAME: &'static str = "lookup";
    const INPUTS: Inputs = Inputs::One;

    fn links(&self) -> Vec<NamedLink> {
        let option = |number: usize| ["references", &number.to_string(), "input"].map(str::to_owned).to_vec();
        let links = self.references.iter().enumerate().filter_map(|(number, own)| Some((number, own.input.clone()?)));
        links.map(|(number, link)| NamedLink { link, option: option(number), is_reference: true }).collect()
    }

    fn design(self, mut planning: Planning) -> Result<Design> {
        if self.references.is_empty() {
            return Err(Error::new("a lookup needs a reference").at("references"));
        }
        let input = &planning.inputs[0];
        let mut links = planning.inputs.iter().enumerate().skip(1);
        let mut schema = input.schema.clone();
        let mut facts = Vec::new();
        let mut steps = Vec::new();
        let mut traces = Vec::new();
        for (number, options) in self.references.into_iter().enumerate() {
            let link = options.input.as_ref().and_then(|_| links.next());
            let outside = ColumnLineage::made(options.provenance());
            let (step, database) = Step::plan(options, link.map(|(_, port)| port), &schema, &mut planning)
                .map_err(|e| e.at(number.to_string()).at("references"))?;
            facts.extend(database.as_ref().map_or_else(|| vec![step.explain()], |database| database.explain()));
            let trace =
                |at: &usize| link.map_or_else(|| outside.clone(), |(input, _)| ColumnLineage::passed([(input, *at)]));
            traces.extend(step.added.iter().map(trace));
            schema = step.schema.clone();
            steps.push((step, database));
        }
        let ports = vec![Port { schema, ..input.passed_on() }, input.rejected()?];
        let width = input.schema.columns().len();
        let distribution = match steps.iter().any(|(_, database)| database.is_some()) {
            true => Distribution::Coordinator("it asks a database or a lookup file set"),
            false => Distribution::EveryWorker,
        };
        let design = Design::new(ports, LookupOperator { steps, width }).tracing(0, width, traces);
        Ok(Design { facts, placement: Placement::Own(Vec::new()), distribution, ..design })
    }
}

struct LookupOperator {
    /// Each with its database, if it is sparse.
    steps: Vec<(Step, Option<Box<dyn Reference>>)>,
    width: usize,
}

/// The rows that a step searches.
enum Store {
    Whole(Arc<OnceLock<Table>>),
    Sparse(Box<Mutex<Sparse>>),
}

impl Operator for LookupOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        let read = self.steps.iter().flat_map(|(step, _)| step.reads()).filter(|at| *at < self.width);
        let references = self.steps.iter().filter(|(_, database)| database.is_none()).map(|(step, _)| step.wants());
        Some([union(self.width, of_ports, read)].into_iter().chain(references).collect())
    }

    fn need_order(&mut self, of_ports: &[OrderNeed]) -> Vec<OrderNeed> {
        vec![OrderNeed::passed_on(of_ports)]
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let mut inputs = inputs.into_iter();
        let task_group = &run.task_group;
        let mut loaded = Vec::new();
        let mut steps = Vec::new();
        let mut next_input = || inputs.next().ok_or_else(|| Error::internal("a lookup lacks an input"));
        let mut input = next_input()?;
        let schema = self.steps[0].0.input.clone();
        for (step, database) in self.steps {
            let step = Arc::new(step);
            let store = match database {
                Some(database) => Store::Sparse(Mutex::new(Sparse::new(database.open()?, &step, task_group)).into()),
                None => {
                    let (table, gate) = load(next_input()?, step.clone(), task_group)?;
                    loaded.push(gate);
                    Store::Whole(table)
                }
            };
            steps.push((step, store));
        }
        if !loaded.is_empty() {
            input = run.held_until(0, input, Gate::all(loaded, task_group), &schema);
        }
        let limits = task_group.context.limits;
        run.each_batch(vec![input], move |rows: RecordBatch, outputs: &mut Outputs| {
            let mut probing = Probing::new(rows.num_rows(), limits, outputs);
            probing.find_rejects(&steps, &rows)?;
            probing.run(&steps, Rows::all(rows.clone()))?;
            let (faults, dropped) = probing.finish();
            outputs.filtered(dropped);
            outputs.reject(&rows, &faults)
        })
    }
}

/// The gate opens when the table is whole.
fn load(reference: Flow, step: Arc<Step>, task_group: &TaskGroup) -> Result<(Arc<OnceLock<Table>>, Gate)> {
    let mut rows = reference.collect();
    let mut table = Table::new(&step, task_group);
    let place = Arc::<OnceLock<Table>>::default();
    let gate = Gate::default();
    let result = (place.clone(), gate.clone());
    task_group.spawn_thread(move || {
        while let Some(rows) = wait(rows.try_next())? {
            table.add(&step, &rows, |_| true)?;
        }
        table.finish(&step);
        place.get_or_init(|| table);
        gate.open();
        Ok(())
    })?;
    Ok(result)
}
