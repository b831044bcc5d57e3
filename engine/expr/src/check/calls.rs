//! Calls: of the built-in functions, and of the job's own.

use std::ops::Range;

use longshore_model::expression::UserFunction;
use longshore_model::names::{self, NameIndex};
use longshore_model::{Column, ColumnType, DataType, Error, MAX_DECIMAL_DIGITS, Result};

use super::checker::{Checker, folded};
use crate::cast::Loss;
use crate::functions::{self, Body, Function, Invocation, Parameter, Returns, Signature};
use crate::node::{Action, Node, Operation, Part};
use crate::syntax::{Tree, parse};
use crate::{Input, Supplied, Value};

/// What DataStage takes a decimal to be where nothing declares it.
const UNDECLARED: DataType = DataType::Decimal(MAX_DECIMAL_DIGITS, 10);

impl<'a> Checker<'a> {
    pub fn call(&self, name: &str, name_span: &Range<usize>, trees: &[Tree], target: Option<DataType>) -> Result<Part> {
        let own = &self.scope.context.functions;
        if let Some((name, function)) = NameIndex::new(own.keys()).find(name).and_then(|at| own.get_index(at)) {
            return self.own_function(name, function, self.each(trees)?);
        }
        let Some(function) = functions::find(name) else {
            let help = crate::instead_of(name, own.keys().cloned());
            return Err(self
                .expression
                .locate(Error::new(format!("there is no function {name}")).help(help), name_span.clone()));
        };
        self.invoke_function(function, trees, target)
    }

    /// Its body takes the place of the call.
    pub fn own_function(&self, name: &'a str, function: &'a UserFunction, values: Vec<Part>) -> Result<Part> {
        if self.callers.contains(&name) {
            return Err(
                Error::new(format!("the function {name} calls itself")).help("use a transform's `loop` to repeat")
            );
        }
        if values.len() != function.params.len() {
            let wanted = names::counted(function.params.len() as u64, "argument");
            let given = values.len();
            return Err(Error::new(format!("{name} takes {wanted}, not {given}"))
                .help(format!("write {name}({})", names::list(function.params.keys()))));
        }
        let declared =
            |name: &str, ColumnType { data_type, nullable }| Column::new(name, data_type).with_nullable(nullable);
        let argument = |((name, kind), value): ((&'a String, &String), Part)| {
            let column = (kind != "any").then(|| kind.parse().map(|kind| declared(name, kind))).transpose()?;
            // A function is also checked by itself, with NULL for each argument.
            let column =
                column.map(|column| if value.data_type.is_none() { column.with_nullable(true) } else { column });
            Ok((name.as_str(), column.map_or(Ok(value.clone()), |column| self.assign(value, &column))?))
        };
        let inner = Checker {
            scope: self.scope,
            expression: &function.value,
            arguments: Some(function.params.iter().zip(values).map(argument).collect::<Result<_>>()?),
            callers: [&self.callers[..], &[name]].concat(),
            depth: self.depth.clone(),
        };
        let value = inner.check(&parse(&function.value)?, function.result.map(|result| result.data_type))?;
        let is_null = value.as_constant().is_some_and(Value::is_null);
        let result =
            function.result.map(|result| declared(name, ColumnType { nullable: result.nullable || is_null, ..result }));
        result.map_or(Ok(value.clone()), |column| inner.assign(value, &column))
    }

    pub fn invoke(&self, name: &str, trees: &[Tree], target: Option<DataType>) -> Result<Part> {
        self.invoke_function(functions::find(name).ok_or_else(|| Error::internal(name))?, trees, target)
    }

    pub fn invoke_function(
        &self,
        function: &'static Function,
        trees: &[Tree],
        target: Option<DataType>,
    ) -> Result<Part> {
        let Signature { parameters, required, repeats, returns } = function.parse()?;
        if trees.len() < required || (trees.len() > parameters.len() && !repeats) {
            let error = Error::new(format!(
                "{} cannot take {}",
                function.name(),
                names::counted(trees.len() as u64, "argument")
            ));
            return Err(error.help(format!("write {}", function.usage())));
        }
        let kinds = parameters.iter().chain(parameters.last().into_iter().cycle());
        let values = trees.iter().map(|tree| self.check(tree, target.filter(|_| returns == Returns::Alike)));
        let values = values.collect::<Result<Vec<_>>>()?;
        let is_zoned = values.iter().any(|value| value.data_type == Some(DataType::TimestampTz));
        let argument = |((tree, value), kind): ((&Tree, Part), &Parameter)| {
            self.argument(value, *kind, is_zoned).map_err(|error| self.at(tree, error))
        };
        let mut parts = trees.iter().zip(values).zip(kinds).map(argument).collect::<Result<Vec<_>>>()?;
        if let Body::FirstNotNull(fallback) = function.body {
            parts.extend(fallback.map(|fallback| fallback(parts[0].data_type)));
        }
        let of_target = |otherwise| target.filter(|target| matches!(target, DataType::Decimal(..))).or(Some(otherwise));
        let data_type = match returns {
            Returns::Type(data_type) => Some(data_type),
            Returns::Null => None,
            Returns::Alike => {
                parts = self.alike(parts, target)?;
                parts[0].data_type
            }
            Returns::First => parts[0].data_type,
            Returns::Number => parts[0].data_type.map(|own| match own {
                DataType::Real | DataType::Double => DataType::Double,
                DataType::Decimal(..) | DataType::AnyDecimal => DataType::AnyDecimal,
                _ => DataType::BigInt,
            }),
            Returns::Target => of_target(UNDECLARED),
            Returns::TargetDigits => of_target(DataType::Decimal(20, 0)),
        };
        match function.body {
            Body::FirstNotNull(_) => {
                let nullable = parts.iter().all(|part| part.nullable);
                Ok(folded(Node::new(Action::FirstNotNull, parts, data_type, nullable)))
            }
            Body::Supplied(Supplied::LastRowInGroup(_)) => match parts[0].action {
                Action::Input(Input::Column(at)) => self.supplied(Supplied::LastRowInGroup(at), function.name()),
                // A column that has only NULLs is one group.
                Action::Constant(Value::Null) => self.supplied(Supplied::LastRow, function.name()),
                _ => Err(self.at(&trees[0], Error::new("LastRowInGroup takes the name of a column"))),
            },
            Body::Supplied(supplied) => self.supplied(supplied, function.name()),
            _ => Ok(self.invocation(function, parts, data_type)),
        }
    }

    pub fn invocation(&self, function: &'static Function, parts: Vec<Part>, data_type: Option<DataType>) -> Part {
        let call = Invocation::new(function, &parts, &self.scope.context);
        self.apply(Operation::Call(call), parts, data_type)
    }

    fn argument(&self, value: Part, kind: Parameter, is_zoned: bool) -> Result<Part> {
        match kind {
            Parameter::Any => Ok(value),
            Parameter::Number => self.as_number(value),
            Parameter::Moment if is_zoned => self.as_temporal(value, DataType::TimestampTz),
            Parameter::Moment => self.as_temporal(value, DataType::Timestamp),
            Parameter::Declared => {
                let value = self.as_number(value)?;
                let is_declared =
                    value.as_constant().is_none() && matches!(value.data_type, Some(DataType::Decimal(..)));
                Ok(if is_declared { value } else { self.cast(value, UNDECLARED, Loss::Rounding) })
            }
            Parameter::Type(DataType::Text) if value.held_as().is_text() => Ok(value),
            Parameter::Type(DataType::Text) => Ok(self.cast(value, DataType::Text, Loss::None)),
            Parameter::Type(DataType::Binary) if value.data_type.is_some_and(|own| own != DataType::Binary) => {
                Err(Error::new(format!("bytes are needed here, but this is {}", value.held_as()))
                    .help("use StringToRaw"))
            }
            Parameter::Type(DataType::Binary) => Ok(value),
            Parameter::Type(to) if to.is_number() => self.cast_now(self.as_number(value)?, to, Loss::Rounding),
            Parameter::Type(to) => self.as_temporal(value, to),
            // It is compiled here if it is a constant, and otherwise for each row.
            Parameter::Compiled(compile) => match value.as_constant() {
                _ if !value.held_as().is_text() => {
                    Err(Error::new(format!("text is needed here, but this is {}", value.held_as())))
                }
                Some(Value::Text(text)) => {
                    Ok(Node::constant(compile(text).map_err(|problem| problem.into_error())?, Some(DataType::Text)))
                }
                _ => Ok(value),
            },
        }
    }
}
