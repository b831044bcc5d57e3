//! A column at a time. A mask says which rows a part is evaluated for; in the others its result means nothing.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::compute::take;
use longshore_model::byte_arrays::{gather, take_rows};
use longshore_model::rejects::Faults;
use longshore_model::{DataType, Result};
use regex::Regex;

use super::kernels;
use super::repeats::Repeats;
use crate::node::{Action, Node, Operation, Part};
use crate::value::Problem;
use crate::{Cells, Inputs, Value, Values};

/// From this many rows on, a batch is faster with a copy of a regular expression of its own.
const ROWS_WORTH_A_COPY: usize = 4096;

pub enum Column<'a> {
    Array(ArrayRef),
    Same(&'a Value<'static>),
}

impl Column<'_> {
    pub fn cells(&self, data_type: DataType) -> Cells<'_> {
        match self {
            Self::Array(array) => Cells::new(array, data_type),
            Self::Same(value) => Cells::same(value),
        }
    }

    pub fn array(&self, data_type: DataType, rows: usize) -> Result<ArrayRef> {
        match self {
            Self::Array(array) => Ok(array.clone()),
            Self::Same(Value::Null) => Ok(new_null_array(&data_type.arrow(), rows)),
            Self::Same(value) => {
                let mut one = Values::new(data_type);
                one.push(value);
                Ok(take(&one.finish()?, &UInt32Array::from(vec![0; rows]), None)?)
            }
        }
    }
}

pub struct Evaluator<'a> {
    pub inputs: &'a mut dyn Inputs,
    pub faults: &'a mut Faults,
}

/// Where a condition has the value `wanted`.
fn rows_with(wanted: bool, condition: &BooleanArray) -> BooleanBuffer {
    let values = if wanted { condition.values().clone() } else { !condition.values() };
    condition.nulls().map_or(values.clone(), |nulls| &values & nulls.inner())
}

impl Evaluator<'_> {
    pub fn array(&mut self, node: &Node, mask: &BooleanBuffer) -> Result<ArrayRef> {
        self.column(node, mask)?.array(node.held_as(), mask.len())
    }

    /// The rows of `mask` for which a condition is true.
    pub fn holds(&mut self, node: &Node, mask: &BooleanBuffer) -> Result<BooleanBuffer> {
        Ok(&rows_with(true, self.array(node, mask)?.as_boolean()) & mask)
    }

    fn column<'n>(&mut self, node: &'n Node, mask: &BooleanBuffer) -> Result<Column<'n>> {
        Ok(Column::Array(match &node.action {
            Action::Constant(value) => return Ok(Column::Same(value)),
            _ if mask.count_set_bits() == 0 => return Ok(Column::Same(&Value::Null)),
            Action::Input(input) => self.inputs.array(*input)?,
            Action::If => self.conditional(node, mask)?,
            Action::All => self.logical(false, &node.parts, mask)?,
            Action::Any => self.logical(true, &node.parts, mask)?,
            Action::FirstNotNull => self.first_not_null(node, mask)?,
            Action::Apply(operation) => {
                let columns = node.parts.iter().map(|part| self.column(part, mask)).collect::<Result<Vec<_>>>()?;
                match kernels::apply(operation, node, &columns, mask.len())? {
                    Some(array) => array,
                    None => match self.apply_once_for_each_value(operation, node, &columns, mask) {
                        Some(array) => array,
                        None => self.apply(operation, node, &columns, mask)?,
                    },
                }
            }
        }))
    }

    /// `None` where few values repeat. It is also so after a fault or an error, which must then be found for each row.
    fn apply_once_for_each_value(
        &mut self,
        operation: &Operation,
        node: &Node,
        columns: &[Column<'_>],
        mask: &BooleanBuffer,
    ) -> Option<ArrayRef> {
        let Repeats { firsts, places } = Repeats::find(operation, node, columns, mask)?;
        let of_firsts = columns.iter().map(|column| match column {
            Column::Array(array) => take_rows(array, &firsts).ok().map(Column::Array),
            Column::Same(value) => Some(Column::Same(value)),
        });
        let of_firsts = of_firsts.collect::<Option<Vec<_>>>()?;
        let mut faults = Faults::default();
        let mut evaluator = Evaluator { inputs: &mut *self.inputs, faults: &mut faults };
        let results = evaluator.apply(operation, node, &of_firsts, &BooleanBuffer::new_set(firsts.len())).ok()?;
        take_rows(&results, &places).ok().filter(|_| faults.is_empty())
    }

    fn apply(
        &mut self,
        operation: &Operation,
        node: &Node,
        columns: &[Column<'_>],
        mask: &BooleanBuffer,
    ) -> Result<ArrayRef> {
        let cells: Vec<_> =
            columns.iter().zip(&node.parts).map(|(column, part)| column.cells(part.held_as())).collect();
        let mut results = Values::new(node.held_as());
        let mut values = vec![Value::Null; cells.len()];
        let (constant, varying): (Vec<_>, Vec<_>) =
            (0..columns.len()).partition(|at| matches!(columns[*at], Column::Same(_)));
        constant.into_iter().for_each(|at| values[at] = cells[at].get(0));
        // A regular expression is much the fastest for the first thread that uses it, but a copy has to warm up again.
        for value in values.iter_mut().filter(|_| mask.len() >= ROWS_WORTH_A_COPY) {
            if let Value::Regex(regex) = value {
                *regex = Arc::new(Regex::clone(regex));
            }
        }
        for (row, is_wanted) in mask.iter().enumerate() {
            if !is_wanted {
                results.push(&Value::Null);
                continue;
            }
            varying.iter().for_each(|at| values[*at] = cells[*at].get(row));
            match operation.apply(&values, node.held_as()).map_err(|problem| *problem) {
                Ok(value) => results.push(&value),
                Err(Problem::Fatal(error)) if !self.faults.contains(row) => return Err(error),
                Err(Problem::Fatal(_)) => results.push(&Value::Null),
                Err(Problem::Fault(fault)) => {
                    self.faults.add(row, fault);
                    results.push(&Value::Null);
                }
            }
        }
        results.finish()
    }

    /// Each branch is computed for its own rows, and one pass then picks each row's value from its branch.
    fn conditional(&mut self, node: &Node, mask: &BooleanBuffer) -> Result<ArrayRef> {
        let mut parts = node.parts.as_slice();
        let mut open = mask.clone();
        let mut branches = vec![new_null_array(&node.held_as().arrow(), 1)];
        let mut picks = vec![(0, 0); mask.len()];
        while open.count_set_bits() > 0 {
            let (chosen, result, rest) = match parts {
                [condition, result, rest @ ..] => (self.holds(condition, &open)?, result, rest),
                _ => (open.clone(), &parts[0], &[][..]),
            };
            open = &open & &!&chosen;
            parts = rest;
            let values = self.column(result, &chosen)?;
            if chosen == *mask {
                return values.array(result.held_as(), mask.len());
            }
            let step = usize::from(matches!(values, Column::Array(_)));
            chosen.set_indices().for_each(|row| picks[row] = (branches.len(), row * step));
            branches.push(values.array(result.held_as(), 1)?);
        }
        gather(&Vec::from_iter(branches.iter().map(AsRef::as_ref)), &picks)
    }

    /// One `decisive` part settles a row: true for `or`, and false for `and`.
    fn logical(&mut self, decisive: bool, parts: &[Part], mask: &BooleanBuffer) -> Result<ArrayRef> {
        let mut open = mask.clone();
        let mut known = BooleanBuffer::new_set(mask.len());
        for part in parts {
            let values = self.array(part, &open)?;
            open = &open & &!&rows_with(decisive, values.as_boolean());
            known = values.nulls().map_or(known.clone(), |nulls| &known & nulls.inner());
        }
        let settled = !&open;
        let nulls = NullBuffer::new(&known | &settled);
        Ok(Arc::new(BooleanArray::new(if decisive { settled } else { open }, Some(nulls))))
    }

    fn first_not_null(&mut self, node: &Node, mask: &BooleanBuffer) -> Result<ArrayRef> {
        let mut merged = self.array(&node.parts[0], mask)?;
        for part in &node.parts[1..] {
            let Some(open) = merged.nulls().map(|nulls| mask & &!nulls.inner()) else { break };
            let values = self.array(part, &open)?;
            merged = zip(&BooleanArray::from(open), &values, &merged)?;
        }
        Ok(merged)
    }
}
