//! Row by row: the variables, and the passes of the loop.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use longshore_expr::{Cells, Input, RowInputs, Supplied, Value, Values};
use longshore_model::rejects::{Fault, Faults};
use longshore_model::{DataType, Error, Result};

use super::Program;
use super::frame::Frame;
use super::variables::Variable;
use crate::sorting::{Held, Picks};

/// For one input row, or for each row that it takes from those saved.
const MAX_PASSES: i64 = 1_000_000;

type Row = (Arc<Held>, usize);

pub struct Passes {
    program: Arc<Program>,
    /// By their slots.
    values: Vec<Value<'static>>,
    saved: VecDeque<Row>,
    saved_bytes: usize,
}

/// The frame that is being made.
struct Draft {
    rows: Picks,
    faults: Faults,
    origins: Vec<u32>,
    columns: Vec<(Input, Values)>,
    /// Of the input rows, as often as each has passes.
    spread_bytes: usize,
}

/// What the expressions of one input row read.
struct Current<'a> {
    passes: &'a mut Passes,
    supplied: &'a [(Supplied, Cells<'a>)],
    input: Row,
    /// The input row, or the saved one that has taken its place.
    row: Row,
    /// Its place in the draft, once it has one.
    origin: Option<u32>,
    /// Whether it has yet to be accounted for, here and now.
    is_owed: bool,
    iteration: i64,
    taken: i64,
}

impl Passes {
    pub fn new(program: &Arc<Program>) -> Self {
        let mut passes = Self {
            program: program.clone(),
            values: vec![Value::Null; program.variables.all.len()],
            saved: VecDeque::new(),
            saved_bytes: 0,
        };
        passes.reset(&program.variables.all);
        passes
    }

    fn reset(&mut self, variables: &[Variable]) {
        variables.iter().for_each(|variable| self.values[variable.slot] = variable.initial.clone());
    }

    pub fn check_none_saved(&self) -> Result<()> {
        match self.saved.len() {
            0 => Ok(()),
            count => Err(Error::new(format!("the loop never took {count} of the rows that SaveInputRecord kept"))
                .help("call GetSavedInputRecord in a loop variable, once for each row kept")),
        }
    }

    pub fn run(
        &mut self,
        group_ends: Vec<bool>,
        rows: RecordBatch,
        supplied: &[(Supplied, ArrayRef)],
        send: &mut dyn FnMut(Frame) -> Result<()>,
    ) -> Result<()> {
        let program = self.program.clone();
        let held = Held::new(rows);
        let cells: Vec<_> = supplied.iter().map(|(own, array)| (*own, Cells::new(array, DataType::BigInt))).collect();
        let mut draft = Draft::new(&program, supplied.iter().map(|(own, _)| *own));
        for (row, ends_group) in group_ends.into_iter().enumerate() {
            let input = (held.clone(), row);
            let current = Current {
                passes: self,
                supplied: &cells,
                row: input.clone(),
                input,
                origin: None,
                is_owed: true,
                iteration: 0,
                taken: 0,
            };
            current.run(&program, &mut draft, send)?;
            if ends_group {
                self.check_none_saved()?;
                self.reset(&program.variables.all);
            }
        }
        send(draft.take()?)
    }
}

impl Draft {
    fn new(program: &Program, supplied: impl Iterator<Item = Supplied>) -> Self {
        let variables = program
            .variables
            .all
            .iter()
            .map(|variable| (Input::Variable(variable.slot), Values::new(variable.data_type)));
        let supplied =
            supplied.chain([Supplied::Iteration]).map(|own| (Input::Supplied(own), Values::new(DataType::BigInt)));
        let rows = Picks::new(&program.input, &program.wanted, program.stage.context.limits);
        Self {
            rows,
            faults: Faults::default(),
            origins: Vec::new(),
            columns: variables.chain(supplied).collect(),
            spread_bytes: 0,
        }
    }

    fn bytes(&self) -> usize {
        self.spread_bytes + self.columns.iter().map(|(_, values)| values.bytes()).sum::<usize>()
    }

    fn take(&mut self) -> Result<Frame> {
        let arrays =
            self.columns.iter_mut().map(|(input, values)| Ok((*input, values.finish()?))).collect::<Result<_>>()?;
        let origins = UInt32Array::from(std::mem::take(&mut self.origins));
        let faults = std::mem::take(&mut self.faults);
        self.spread_bytes = 0;
        Ok(Frame { rows: self.rows.take()?, faults, origins: Some(origins), arrays })
    }
}

impl Current<'_> {
    fn run(mut self, program: &Program, draft: &mut Draft, send: &mut dyn FnMut(Frame) -> Result<()>) -> Result<()> {
        let (of_stage, of_loop) = program.variables.all.split_at(program.variables.of_stage);
        self.passes.reset(of_loop);
        let saved = self.passes.saved.len();
        if let Err(fault) = self.compute(of_stage)? {
            self.passes.saved.truncate(saved);
            return self.reject(fault, program, draft, send);
        }
        let Some(condition) = &program.condition else { return self.pass(program, draft, send) };
        loop {
            self.iteration += 1;
            let taken = self.taken;
            let outcome = match condition.evaluate_row(&mut self)? {
                Ok(goes_on) if !goes_on.is_true() => break,
                Ok(_) if self.iteration - taken > MAX_PASSES => {
                    return Err(Error::new(format!("the loop has not ended after {MAX_PASSES} passes for one row"))
                        .help("check its `while`")
                        .at("loop"));
                }
                Ok(_) => self.compute(of_loop)?,
                Err(fault) => Err(fault),
            };
            match outcome {
                Ok(()) => self.pass(program, draft, send)?,
                // The fault of a saved row is that row's alone.
                Err(fault) if self.taken > taken => self.reject(fault, program, draft, send)?,
                Err(fault) => return self.reject(fault, program, draft, send),
            }
        }
        if self.is_owed { self.place(program, draft, send).map(drop) } else { Ok(()) }
    }

    /// After a fault, the variables are as they were.
    fn compute(&mut self, variables: &[Variable]) -> Result<Result<(), Fault>> {
        let Some((Variable { slot, value, .. }, later)) = variables.split_first() else { return Ok(Ok(())) };
        let Some(value) = value else { return self.compute(later) };
        let old = match value.evaluate_row(self)? {
            Ok(new) => std::mem::replace(&mut self.passes.values[*slot], new),
            Err(fault) => return Ok(Err(fault)),
        };
        Ok(self.compute(later)?.inspect_err(|_| self.passes.values[*slot] = old))
    }

    /// The place of the current row in the draft. All passes of one row are in one frame, so that a fault in any of
    /// them holds back the others.
    fn place(
        &mut self,
        program: &Program,
        draft: &mut Draft,
        send: &mut dyn FnMut(Frame) -> Result<()>,
    ) -> Result<u32> {
        if self.origin.is_none() {
            if draft.rows.is_full() || draft.bytes() >= program.stage.context.limits.batch_bytes {
                send(draft.take()?)?;
            }
            draft.rows.push(&self.row.0, self.row.1);
        }
        Ok(*self.origin.get_or_insert(draft.rows.len() as u32 - 1))
    }

    fn reject(
        &mut self,
        fault: Fault,
        program: &Program,
        draft: &mut Draft,
        send: &mut dyn FnMut(Frame) -> Result<()>,
    ) -> Result<()> {
        let origin = self.place(program, draft, send)?;
        draft.faults.add(origin as usize, fault);
        Ok(())
    }

    fn pass(&mut self, program: &Program, draft: &mut Draft, send: &mut dyn FnMut(Frame) -> Result<()>) -> Result<()> {
        let origin = self.place(program, draft, send)?;
        draft.origins.push(origin);
        draft.spread_bytes += self.row.0.row_bytes();
        for (input, values) in &mut draft.columns {
            match input {
                Input::Variable(slot) => values.push(&self.passes.values[*slot]),
                _ => values.push(&self.value(*input)?),
            }
        }
        let limits = program.stage.context.limits;
        if self.iteration % 64 == 0 && draft.bytes() > limits.memory / (4 * limits.partitions) + limits.batch_bytes {
            return Err(Error::new("the passes of the loop for one row do not fit in memory")
                .help("check its `while`, or raise --memory")
                .at("loop"));
        }
        Ok(())
    }
}

impl RowInputs for Current<'_> {
    fn value(&mut self, input: Input) -> Result<Value<'static>> {
        let Passes { program, values, saved, saved_bytes } = &mut *self.passes;
        Ok(match input {
            Input::Column(at) => Cells::new(self.row.0.rows.column(at), program.input.columns()[at].data_type)
                .get(self.row.1)
                .into_owned(),
            Input::Variable(slot) => values[slot].clone(),
            Input::Supplied(Supplied::Iteration) => self.iteration.into(),
            Input::Supplied(Supplied::SaveInputRecord) => {
                *saved_bytes =
                    if saved.is_empty() { 0 } else { *saved_bytes + self.input.0.row_bytes() + size_of::<Row>() };
                if *saved_bytes > program.stage.context.limits.memory / 4 {
                    return Err(Error::new("the rows that SaveInputRecord keeps do not fit in memory")
                        .help("raise --memory, or use an aggregate and a join"));
                }
                saved.push_back(self.input.clone());
                self.is_owed = false;
                (saved.len() as i64).into()
            }
            Input::Supplied(Supplied::GetSavedInputRecord) => {
                self.row = saved.pop_front().ok_or_else(|| {
                    Error::new("GetSavedInputRecord finds no row that was kept").help("let the loop run once for each")
                })?;
                (self.origin, self.taken) = (None, self.taken + 1);
                self.taken.into()
            }
            Input::Supplied(wanted) => {
                let cells = self
                    .supplied
                    .iter()
                    .find(|(own, _)| *own == wanted)
                    .ok_or_else(|| Error::internal("a transform lacks a value"))?;
                cells.1.get(self.input.1).into_owned()
            }
        })
    }
}
