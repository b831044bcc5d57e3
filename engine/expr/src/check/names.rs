//! Constants, and what names stand for.

use longshore_model::parameters::ParameterType;
use longshore_model::text::{DecimalMark, TextFormat, number};
use longshore_model::{Column, DataType, Error, Result, names};

use super::checker::Checker;
use crate::cast::parse;
use crate::node::{Action, Node, Part};
use crate::{Exact, Input, Supplied, Value};

const SYSTEM_VARIABLES: [(&str, Supplied); 5] = [
    ("INROWNUM", Supplied::InRowNum),
    ("OUTROWNUM", Supplied::OutRowNum),
    ("ITERATION", Supplied::Iteration),
    ("PARTITIONNUM", Supplied::PartitionNum),
    ("NUMPARTITIONS", Supplied::NumPartitions),
];

impl Checker<'_> {
    pub fn number(&self, text: &str) -> Result<Part> {
        let too_large = || {
            Error::new("this number is out of range")
                .help("an exact number has up to 38 digits; write 1e40 for a double")
        };
        if text.contains(['e', 'E']) {
            let value = text.parse::<f64>().ok().filter(|value| value.is_finite()).ok_or_else(too_large)?;
            return Ok(Node::constant(Value::Double(value), Some(DataType::Double)));
        }
        let plain = number::parse_any_decimal(text, Some(DecimalMark::Point)).map_err(|_| too_large())?;
        let exact = Exact::parse(&plain).ok_or_else(too_large)?;
        let digits = exact.digits.checked_ilog10().map_or(1, |log| log as u8 + 1);
        let mut integers = [DataType::Integer, DataType::BigInt].into_iter();
        let integer = integers.find(|integer| exact.scale == 0 && exact.as_integer(*integer).is_ok());
        Ok(Node::constant(
            Value::Exact(exact),
            integer.or(Some(DataType::Decimal(digits.max(exact.scale), exact.scale))),
        ))
    }

    /// A parameter inside it is text.
    pub fn text(&self, text: &str) -> Result<Part> {
        Ok(Node::constant(self.scope.context.parameters.substitute(text)?.into(), Some(DataType::Text)))
    }

    pub fn parameter(&self, reference: &str) -> Result<Part> {
        let parameter = self.scope.context.parameters.resolve(reference)?;
        let data_type = if let ParameterType::Value(data_type) = parameter.kind { data_type } else { DataType::Text };
        let value = parse(parameter.text.into(), data_type, false, &TextFormat::standard(self.zone()));
        Ok(Node::constant(value.map_err(|_| Error::internal("a parameter does not fit its type"))?, Some(data_type)))
    }

    pub fn name(&self, name: &str) -> Result<Part> {
        let scope = self.scope;
        if let Some(arguments) = &self.arguments {
            let own = || arguments.iter().map(|(name, _)| *name);
            let unknown =
                || Error::new(format!("the function has no parameter {name:?}")).help(names::suggest(name, own()));
            return Ok(arguments[names::NameIndex::new(own()).find(name).ok_or_else(unknown)?].1.clone());
        }
        let (input, Column { data_type, nullable, is_untyped, .. }) =
            match (scope.column_names.find(name), scope.variable(name)) {
                (Some(at), _) => (Input::Column(at), &scope.columns[at]),
                (_, Some(at)) => (Input::Variable(at), &scope.variables[at]),
                _ => return Err(self.unknown(name)),
            };
        Ok(match is_untyped {
            true => Node::constant(Value::Null, None),
            false => Node::new(Action::Input(input), Vec::new(), Some(*data_type), *nullable),
        })
    }

    fn unknown(&self, name: &str) -> Error {
        let known = || self.scope.columns.iter().chain(&self.scope.variables).map(|column| &column.name);
        let help = match names::nearest(name, known()) {
            Some(near) => format!("did you mean {near:?}?"),
            None if self.scope.context.parameters.0.contains_key(name) => {
                format!("write ${{{name}}} for the parameter")
            }
            None if known().next().is_none() => format!("write '{name}' for the text"),
            None => format!("write '{name}' for the text, or {}", names::suggest(name, known())),
        };
        Error::new(format!("there is no column or variable {name:?}")).help(help)
    }

    pub fn system_variable(&self, name: &str) -> Result<Part> {
        let known = || SYSTEM_VARIABLES.iter().map(|(name, _)| *name);
        match (name.to_ascii_uppercase().as_str(), names::NameIndex::new(known()).find(name)) {
            (truth @ ("TRUE" | "FALSE"), _) => {
                Ok(Node::constant(i64::from(truth == "TRUE").into(), Some(DataType::SmallInt)))
            }
            ("NULL", _) => Ok(Node::constant(Value::Null, None)),
            (_, Some(at)) => self.supplied(SYSTEM_VARIABLES[at].1, &format!("@{}", SYSTEM_VARIABLES[at].0)),
            _ => Err(Error::new(format!("there is no system variable @{name}")).help(names::suggest(name, known()))),
        }
    }

    pub fn supplied(&self, supplied: Supplied, name: &str) -> Result<Part> {
        if self
            .scope
            .supplied
            .iter()
            .any(|offered| std::mem::discriminant(offered) == std::mem::discriminant(&supplied))
        {
            return Ok(Node::new(Action::Input(Input::Supplied(supplied)), Vec::new(), Some(DataType::BigInt), false));
        }
        let place = match supplied {
            Supplied::Iteration => "the loop and the outputs of a transform that has a `loop`",
            Supplied::OutRowNum => "the columns of a transform's output",
            Supplied::SaveInputRecord => "the variables of a transform that has a `loop`",
            Supplied::GetSavedInputRecord => "the loop variables of a transform",
            _ => "a transform",
        };
        Err(Error::new(format!("{name} cannot be used here")).help(format!("it belongs in {place}")))
    }
}
