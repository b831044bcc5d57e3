//! The variables of the stage and of its loop: their types, and whether any remembers the row before.

use std::collections::HashSet;

use longshore_expr::{Compiled, Input, Scope, Supplied, Value};
use longshore_model::names::fold;
use longshore_model::{Column, DataType, Error, MAX_DECIMAL_DIGITS, Result};

use super::options::{self, Transform};

pub struct Variable {
    /// Its number in the scope.
    pub slot: usize,
    pub data_type: DataType,
    pub initial: Value<'static>,
    pub value: Option<Compiled>,
}

pub struct Variables {
    /// In the order of their evaluation: those of the stage, and then those of the loop.
    pub all: Vec<Variable>,
    pub of_stage: usize,
    /// Whether one of the stage's is read before it is computed, and so has the value of the row before.
    pub carry_over: bool,
}

/// A variable as it is written.
struct Written<'a> {
    name: &'a str,
    options: &'a options::Variable,
    /// Where it stands, innermost key first.
    path: &'static [&'static str],
    is_read_early: bool,
    /// The type that it must be given before its value can be checked.
    known_type: Option<DataType>,
}

impl Written<'_> {
    fn locate(&self, error: Error) -> Error {
        self.path.iter().fold(error.at(self.name), |error, key| error.at(*key))
    }

    fn column(&self, data_type: DataType) -> Column {
        Column::new(self.name, data_type).with_nullable(self.options.kind.is_none_or(|kind| kind.nullable))
    }
}

/// The type for a variable that builds on its own value, as a running total does.
fn roomy(data_type: DataType) -> DataType {
    match data_type {
        DataType::Decimal(_, scale) => DataType::Decimal(MAX_DECIMAL_DIGITS, scale),
        _ if data_type.is_integer() => DataType::BigInt,
        _ if data_type.is_text() => DataType::Text,
        other => other,
    }
}

impl Variables {
    /// With the scope that has them all.
    pub fn plan(options: &Transform, scope: &Scope) -> Result<(Self, Scope)> {
        let mut written = written(options, scope)?;
        let of_stage = options.variables.len();
        // A type that is guessed from `initial` is widened to that of the value, which may in turn widen with it.
        const ROUNDS: usize = 4;
        for round in 1.. {
            let mut widened = false;
            let mut widen = |own: &mut Written<'_>, found: DataType| {
                let wider = if round < ROUNDS {
                    roomy(found)
                } else if found.is_number() {
                    DataType::AnyDecimal
                } else {
                    return;
                };
                widened |= round <= ROUNDS && own.known_type.replace(wider) != Some(wider);
            };
            let (all, scope) = compile(&mut written, (of_stage, options.repeat.is_some()), scope, &mut widen)?;
            if !widened {
                let carry_over = written[..of_stage].iter().any(|own| own.is_read_early && own.options.value.is_some());
                return Ok((Self { all, of_stage, carry_over }, scope));
            }
        }
        Err(Error::internal("the types of variables do not settle"))
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Compiled> {
        self.all.iter().flat_map(|variable| &variable.value)
    }

    /// The input's columns that go into a value, also by way of variables, which may read each other in a circle.
    pub fn columns_behind(&self, value: &Compiled) -> Vec<usize> {
        let mut open = Vec::from_iter(value.origins());
        let mut seen = HashSet::new();
        let mut columns = Vec::new();
        while let Some(input) = open.pop() {
            match input {
                Input::Column(at) => columns.push(at),
                Input::Variable(slot) if seen.insert(slot) => {
                    let variable = self.all.iter().find(|variable| variable.slot == slot);
                    open.extend(variable.iter().flat_map(|variable| &variable.value).flat_map(Compiled::origins));
                }
                _ => {}
            }
        }
        columns
    }
}

fn written<'a>(options: &'a Transform, scope: &Scope) -> Result<Vec<Written<'a>>> {
    let of_stage = options.variables.iter().map(|variable| (variable, &["variables"][..]));
    let of_loop =
        options.repeat.iter().flat_map(|repeat| &repeat.variables).map(|own| (own, &["variables", "loop"][..]));
    let mut mentioned = Vec::new();
    let mut all = Vec::new();
    for ((name, own), path) in of_stage.chain(of_loop) {
        let names = own.value.iter().map(Scope::names_in).collect::<Result<Vec<_>>>()?.concat();
        mentioned.extend(names.iter().map(|name| fold(name)));
        let is_read_early = own.value.is_none() || mentioned.contains(&fold(name));
        let mut own =
            Written { name, options: own, path, is_read_early, known_type: own.kind.map(|kind| kind.data_type) };
        if is_read_early && own.known_type.is_none() {
            let initial = own.options.initial.as_ref().map(|initial| scope.value(initial)).transpose()?;
            let initial = initial.or_else(|| own.options.value.as_ref().and_then(|value| scope.value(value).ok()));
            let unknown = || {
                Error::new(format!("the type of {name:?} is needed before its value is known"))
                    .help("give it a `type` or an `initial`")
            };
            own.known_type = Some(roomy(initial.ok_or_else(|| own.locate(unknown()))?.data_type()));
        }
        all.push(own);
    }
    Ok(all)
}

/// `widen` is told of each variable without a `type` whose value has another type than was guessed.
fn compile(
    written: &mut [Written<'_>],
    (of_stage, has_loop): (usize, bool),
    base: &Scope,
    widen: &mut dyn FnMut(&mut Written<'_>, DataType),
) -> Result<(Vec<Variable>, Scope)> {
    let mut scope = base.clone();
    let mut slots = vec![None; written.len()];
    let mut all = Vec::new();
    let mut count = 0;
    let mut add = |scope: &mut Scope, own: &Written<'_>, column: Column| {
        count += 1;
        scope.add_variable(column.with_nullable(true)).map(|()| count - 1).map_err(|error| own.locate(error))
    };
    let in_stage: &[_] = if has_loop { &[Supplied::SaveInputRecord] } else { &[] };
    for (range, supplied) in
        [(0..of_stage, in_stage), (of_stage..written.len(), &[Supplied::Iteration, Supplied::GetSavedInputRecord])]
    {
        for (own, slot) in written[range.clone()].iter().zip(&mut slots[range.clone()]) {
            *slot = own.known_type.map(|data_type| add(&mut scope, own, own.column(data_type))).transpose()?;
        }
        for (own, slot) in written[range.clone()].iter_mut().zip(&slots[range]) {
            let inner = scope.supplying(supplied);
            let mut value = own
                .options
                .value
                .as_ref()
                .map(|value| match own.options.kind {
                    Some(kind) => inner.assignment(value, &own.column(kind.data_type)),
                    None => inner.value(value),
                })
                .transpose()?;
            let found = value.as_ref().map(|value| value.column(own.name));
            let column = own
                .known_type
                .map(|data_type| own.column(data_type))
                .or(found.clone())
                .ok_or_else(|| Error::internal("a variable has no type"))?;
            if let Some((found, expression)) =
                found.zip(own.options.value.as_ref()).filter(|(found, _)| found.data_type != column.data_type)
            {
                value = Some(inner.assignment(expression, &column)?);
                Some(found).filter(|found| !found.is_untyped).into_iter().for_each(|found| widen(own, found.data_type));
            }
            let initial = own.options.initial.as_ref().map(|initial| base.assignment(initial, &column)).transpose()?;
            let varying = || own.locate(Error::new("an initial value must be a constant").at("initial"));
            let initial =
                initial.map_or(Ok(Value::Null), |initial| initial.as_constant().cloned().ok_or_else(varying))?;
            let data_type = column.data_type;
            let slot = slot.map_or_else(|| add(&mut scope, own, column), Ok)?;
            all.push(Variable { slot, data_type, initial, value });
        }
    }
    Ok((all, scope))
}
