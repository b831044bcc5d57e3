//! The operators' rules.

use std::sync::Arc;

use longshore_model::expression::Expression;
use longshore_model::{DataType, Error, Result};

use super::Scope;
use super::types::is_numeric;
use crate::cast::Loss;
use crate::node::{Action, Node, Operation, Part};
use crate::operators::{Arithmetic, Comparison};
use crate::syntax::{Form, MAX_DEPTH, Tree};
use crate::{Value, functions};

/// The most parts that an expression may have, with the job's own functions written out.
const MAX_SIZE: usize = 100_000;

pub struct Checker<'a> {
    pub scope: &'a Scope,
    pub expression: &'a Expression,
    /// Inside one of the job's functions: its arguments, by their names.
    pub arguments: Option<Vec<(&'a str, Part)>>,
    /// The job's functions that this is inside of.
    pub callers: Vec<&'a str>,
    /// Of the expressions that this is inside of.
    pub depth: std::cell::Cell<usize>,
}

impl<'a> Checker<'a> {
    pub fn new(scope: &'a Scope, expression: &'a Expression) -> Self {
        Self { scope, expression, arguments: None, callers: Vec::new(), depth: 0.into() }
    }

    pub fn at(&self, tree: &Tree, error: Error) -> Error {
        self.expression.locate(error, tree.span.clone())
    }

    /// `target` is the type that the value is going to, from which some functions take their scale.
    pub fn check(&self, tree: &Tree, target: Option<DataType>) -> Result<Part> {
        let too_large = || {
            Error::new(format!(
                "the expression has more than {MAX_SIZE} parts, or nests deeper than {MAX_DEPTH} levels"
            ))
            .help("move parts of it into variables")
        };
        let depth = self.depth.replace(self.depth.get() + 1);
        let node = if depth > MAX_DEPTH { Err(too_large()) } else { self.form(tree, target) };
        self.depth.set(depth);
        // Conversions add levels of their own.
        let node =
            node.and_then(
                |node| if node.size > MAX_SIZE || node.depth > 3 * MAX_DEPTH { Err(too_large()) } else { Ok(node) },
            );
        node.map_err(|error| self.at(tree, error))
    }

    pub fn each(&self, trees: &[Tree]) -> Result<Vec<Part>> {
        trees.iter().map(|tree| self.check(tree, None)).collect()
    }

    fn form(&self, tree: &Tree, target: Option<DataType>) -> Result<Part> {
        let parts = tree.parts();
        match &tree.form {
            Form::Null => Ok(Node::constant(Value::Null, None)),
            Form::Boolean(value) => Ok(Node::constant(Value::Boolean(*value), Some(DataType::Boolean))),
            Form::Number(digits) => self.number(digits),
            Form::Text(text) => self.text(text),
            Form::Parameter(reference) => self.parameter(reference),
            Form::Name(name) => self.name(name),
            Form::System(name) => self.system_variable(name),
            Form::Call { distinct: true, .. } => Err(Error::new("distinct belongs in an aggregate stage")),
            Form::Call { name, name_span, .. } => self.call(name, name_span, parts, target),
            Form::Arithmetic(operator, _) => {
                self.arithmetic(*operator, self.number_of(&parts[0])?, self.number_of(&parts[1])?)
            }
            Form::Negate(_) => self.invoke("Neg", parts, None),
            Form::Compare(..) if parts.iter().any(|part| matches!(part.form, Form::Null)) => {
                Err(Error::new("a comparison with null is never true").help("write `is null` or `is not null`"))
            }
            Form::Compare(comparison, _) => self.comparison(*comparison, &self.check(&parts[0], None)?, &parts[1]),
            Form::Concatenate(_) => {
                Ok(self.apply(Operation::Concatenate(self.zone()), self.each(parts)?, Some(DataType::Text)))
            }
            Form::Substring(_) => match parts.len() {
                2 => self.invoke("Right", parts, None),
                3 => self.invoke("Substrings", parts, None),
                4 => self.invoke("Field", parts, None),
                _ => Err(Error::new("brackets take one to three values").help("write text[start, length]")),
            },
            Form::Not(_) => Ok(self.apply(Operation::Not, vec![self.condition(&parts[0])?], Some(DataType::Boolean))),
            Form::All(_) => {
                Ok(logical(Action::All, parts.iter().map(|part| self.condition(part)).collect::<Result<_>>()?))
            }
            Form::Any(_) => {
                Ok(logical(Action::Any, parts.iter().map(|part| self.condition(part)).collect::<Result<_>>()?))
            }
            Form::IsNull(_) => Ok(self.apply(Operation::IsNull, self.each(parts)?, Some(DataType::Boolean))),
            Form::Between(_) | Form::In(_) => self.range_or_list(&tree.form, parts),
            Form::Like(_) => {
                self.invoke_function(&functions::LIKE, parts, None).and_then(|like| self.as_condition(like))
            }
            Form::If(_) => self.conditional(parts, target),
        }
    }

    pub fn zone(&self) -> chrono_tz::Tz {
        self.scope.context.zone
    }

    /// With constant parts, the result is a constant too, unless it has a fault: that is for the rows that reach it.
    pub fn apply(&self, operation: Operation, parts: Vec<Part>, data_type: Option<DataType>) -> Part {
        let is_volatile = matches!(&operation, Operation::Call(call) if call.is_volatile);
        let constants: Option<Vec<_>> = parts.iter().map(|part| part.as_constant().cloned()).collect();
        if let Some(values) = constants.filter(|_| !is_volatile)
            && let Ok(value) = operation.apply(&values, data_type.unwrap_or(DataType::Text))
        {
            return Node::constant(value.into_owned(), data_type);
        }
        let nullable = match &operation {
            Operation::Call(_) => true,
            other => other.passes_null() && parts.iter().any(|part| part.nullable),
        };
        Node::new(Action::Apply(operation), parts, data_type, nullable)
    }

    fn number_of(&self, tree: &Tree) -> Result<Part> {
        self.as_number(self.check(tree, None)?).map_err(|error| self.at(tree, error))
    }

    fn arithmetic(&self, operator: Arithmetic, a: Part, b: Part) -> Result<Part> {
        let (Some(a_type), Some(b_type)) = (a.data_type, b.data_type) else {
            let result = a.data_type.or(b.data_type);
            return Ok(self.apply(Operation::Arithmetic(operator), vec![a, b], result));
        };
        let has_float = [a_type, b_type].iter().any(|own| matches!(own, DataType::Real | DataType::Double));
        let (parts, result) = match has_float {
            true => ([a, b].map(|part| self.cast(part, DataType::Double, Loss::Rounding)), DataType::Double),
            false => ([a, b], operator.result_type(a_type, b_type)),
        };
        Ok(self.apply(Operation::Arithmetic(operator), parts.into(), Some(result)))
    }

    fn comparison(&self, comparison: Comparison, left: &Part, right: &Tree) -> Result<Part> {
        let parts = self.comparable([left.clone(), self.check(right, None)?])?;
        Ok(self.apply(Operation::Compare(comparison), parts, Some(DataType::Boolean)))
    }

    fn range_or_list(&self, form: &Form, parts: &[Tree]) -> Result<Part> {
        let value = self.check(&parts[0], None)?;
        let (action, comparisons): (_, &[_]) = match form {
            Form::Between(_) => (Action::All, &[Comparison::GreaterOrEqual, Comparison::LessOrEqual]),
            _ => (Action::Any, &[Comparison::Equal]),
        };
        let test = |(other, comparison): (&Tree, &Comparison)| {
            self.comparison(*comparison, &value, other).map_err(|e| self.at(other, e))
        };
        Ok(logical(action, parts[1..].iter().zip(comparisons.iter().cycle()).map(test).collect::<Result<_>>()?))
    }

    pub fn condition(&self, tree: &Tree) -> Result<Part> {
        self.as_condition(self.check(tree, None)?).map_err(|error| self.at(tree, error))
    }

    fn as_condition(&self, part: Part) -> Result<Part> {
        match part.data_type {
            None | Some(DataType::Boolean) => Ok(self.cast(part, DataType::Boolean, Loss::None)),
            Some(data_type) if is_numeric(data_type) => {
                let parts = self.comparable([part, Node::constant(0.into(), Some(DataType::SmallInt))])?;
                Ok(self.apply(Operation::Compare(Comparison::NotEqual), parts, Some(DataType::Boolean)))
            }
            Some(other) => {
                Err(Error::new(format!("a condition is needed here, but this is {other}"))
                    .help("compare it with a value"))
            }
        }
    }

    fn conditional(&self, trees: &[Tree], target: Option<DataType>) -> Result<Part> {
        let is_condition = |at: usize| at.is_multiple_of(2) && at + 1 < trees.len();
        let check = |(at, tree)| if is_condition(at) { self.condition(tree) } else { self.check(tree, target) };
        let mut parts = trees.iter().enumerate().map(check).collect::<Result<Vec<_>>>()?;
        let places: Vec<_> = (0..parts.len()).filter(|at| !is_condition(*at)).collect();
        let results = self.alike(places.iter().map(|at| parts[*at].clone()).collect(), target)?;
        let data_type = results[0].data_type;
        let nullable = results.iter().any(|result| result.nullable);
        places.into_iter().zip(results).for_each(|(at, result)| parts[at] = result);
        Ok(folded(Node::new(Action::If, parts, data_type, nullable)))
    }
}

fn logical(action: Action, parts: Vec<Part>) -> Part {
    let nullable = parts.iter().any(|part| part.nullable);
    folded(Node::new(action, parts, Some(DataType::Boolean), nullable))
}

/// A constant, if all of its parts are.
pub fn folded(node: Part) -> Part {
    struct Nothing;
    impl crate::RowInputs for Nothing {
        fn value(&mut self, _: crate::Input) -> Result<Value<'static>> {
            Err(Error::internal("a constant reads an input"))
        }
    }
    let is_constant = node.parts.iter().all(|part| part.as_constant().is_some());
    let value = is_constant.then(|| crate::evaluate::rows::evaluate(&node, &mut Nothing).ok()).flatten();
    value.map_or_else(|| Arc::clone(&node), |value| Node::constant(value, node.data_type))
}
