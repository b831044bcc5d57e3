//! An order for rows that have none, so that no result depends on which partition was the fastest.
//!
//! A link that is marked as ordered has the same order at any partition count. To keep that true, a stage that sorts an
//! unordered input breaks the ties by the rows' other values, and a stage that needs an order and has no keys sorts such
//! an input by all of its columns. An ordered input is left as it is.

use chrono_tz::Tz;
use longshore_model::key::SortKey;
use longshore_model::{Column, Result, Schema, SchemaRef};

use super::{Design, Operator, Planning, Port, Projection, StageRun};
use crate::flow::Flow;
use crate::keys::Keys;
use crate::sorting::Sorting;

/// The inputs of a stage, each with keys whose bytes compare with those of the others.
pub struct KeyedInputs<'a> {
    pub inputs: &'a [Port],
    pub keys: &'a [Keys],
    pub zone: Tz,
}

impl KeyedInputs<'_> {
    /// The sort of each input by its keys. Where an input has no order, all of its other columns break the ties.
    pub fn sortings(&self) -> Result<Vec<Sorting>> {
        (0..self.inputs.len()).map(|side| self.sorting(side, |_| true)).collect()
    }

    /// The sort of one input by its keys. If it has no order, the columns that pass `breaks_ties` follow those.
    pub fn sorting(&self, side: usize, breaks_ties: impl Fn(usize) -> bool) -> Result<Sorting> {
        let input = &self.inputs[side];
        let keys = &self.keys[side];
        if input.is_ordered {
            return Ok(Sorting::new(input, keys.clone()));
        }
        let mut order = keys.sort_keys();
        // Values of a caseless key may be equal and yet differ.
        let exact_keys = order.iter().zip(keys.positions()).filter(|(key, _)| !key.caseless);
        let exact_keys: Vec<_> = exact_keys.map(|(_, position)| position).collect();
        let names = input.schema.names().enumerate();
        let others = names.filter(|(position, _)| breaks_ties(*position) && !exact_keys.contains(position));
        order.extend(others.map(|(_, name)| SortKey::of(name)));

        let schemas = (0..self.inputs.len()).map(|other| self.with_key_types_of(side, other));
        let schemas = schemas.collect::<Result<Vec<_>>>()?;
        let sides: Vec<_> = schemas.iter().map(|schema| (&order[..], &**schema)).collect();
        Ok(Sorting::new(input, Keys::matching(&sides, self.zone)?.swap_remove(side)))
    }

    /// The columns of input `side`, with its keys typed as those of input `other`. The types on all sides decide how keys
    /// compare, and the longer keys must compare in the same way.
    fn with_key_types_of(&self, side: usize, other: usize) -> Result<SchemaRef> {
        let mut columns = self.inputs[side].schema.columns().to_vec();
        for (position, other_position) in self.keys[side].positions().zip(self.keys[other].positions()) {
            let typed = self.inputs[other].schema.columns()[other_position].clone();
            columns[position] = Column { name: columns[position].name.clone(), ..typed };
        }
        Schema::new(columns)
    }
}

/// The sort of `input` by `keys`. If it has no order, its other columns break the ties.
pub fn sorting_by(input: &Port, keys: &Keys, zone: Tz) -> Result<Sorting> {
    KeyedInputs { inputs: std::slice::from_ref(input), keys: std::slice::from_ref(keys), zone }.sorting(0, |_| true)
}

/// The sort by all columns that gives `input` an order. `None` if it has one.
pub fn sorting_by_values(input: &Port, zone: Tz) -> Result<Option<Sorting>> {
    if input.is_ordered {
        return Ok(None);
    }
    let columns: Vec<_> = input.schema.names().map(SortKey::of).collect();
    Ok(Some(Sorting::new(input, Keys::new(&columns, &input.schema, zone)?)))
}

impl Design {
    /// For a stage that takes all rows on one machine and keeps their order: an input that has none is sorted first.
    pub fn with_ordered_inputs(mut self, planning: &Planning) -> Result<Self> {
        if planning.inputs.iter().all(|input| input.is_ordered) {
            return Ok(self);
        }
        let sortings = planning.inputs.iter().map(|input| sorting_by_values(input, planning.stage.context.zone));
        let sortings = sortings.collect::<Result<Vec<_>>>()?;
        self.facts.extend(sortings.iter().flatten().map(|sorting| sorting.explain("since the rows have no order")));
        for port in &mut self.ports {
            port.is_ordered = true;
        }
        Ok(Self { operator: Box::new(PresortOperator { sortings, operator: self.operator }), ..self })
    }
}

struct PresortOperator {
    /// For each input.
    sortings: Vec<Option<Sorting>>,
    operator: Box<dyn Operator>,
}

impl Operator for PresortOperator {
    /// All columns decide the order, so that it does not change with what a job or a preview uses of them.
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        let mut of_inputs = self.operator.wants(of_ports)?;
        for (wanted, sorting) in of_inputs.iter_mut().zip(&mut self.sortings) {
            if let Some(sorting) = sorting {
                *wanted = sorting.want([&*wanted]);
            }
        }
        Some(of_inputs)
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let sorted = |(input, sorting): (Flow, &Option<Sorting>)| match sorting {
            Some(sorting) => sorting.apply(input, &run.task_group).map(Flow::of),
            None => Ok(input),
        };
        let inputs = inputs.into_iter().zip(&self.sortings).map(sorted).collect::<Result<_>>()?;
        self.operator.start(inputs, run)
    }
}
