//! Which types go together, and the conversions that bring them there.

use longshore_model::convert::is_convertible;
use longshore_model::{Column, DataType, Error, MAX_DECIMAL_DIGITS, Result};

use super::checker::Checker;
use crate::Value;
use crate::cast::{Loss, cast};
use crate::functions;
use crate::node::{Action, Node, Operation, Part};

pub fn is_numeric(data_type: DataType) -> bool {
    data_type.is_number() || data_type == DataType::Boolean
}

fn is_temporal(data_type: DataType) -> bool {
    data_type.has_date() || data_type == DataType::Time
}

fn is_text_constant(part: &Part) -> bool {
    matches!(part.as_constant(), Some(Value::Text(_)))
}

/// The type that holds the values of both.
fn common(a: DataType, b: DataType) -> Option<DataType> {
    let number = |own| if own == DataType::Boolean { DataType::SmallInt } else { own };
    let is_float = |own| matches!(own, DataType::Real | DataType::Double);
    Some(match (number(a).shape(), number(b).shape()) {
        _ if a == b => a,
        _ if a.is_text() && b.is_text() => DataType::Text,
        _ if a.has_date() && b.has_date() => {
            if [a, b].contains(&DataType::TimestampTz) {
                DataType::TimestampTz
            } else {
                DataType::Timestamp
            }
        }
        _ if !is_numeric(a) || !is_numeric(b) => return None,
        _ if is_float(a) || is_float(b) => DataType::Double,
        (Some(x), Some(y)) if number(a).is_integer() && number(b).is_integer() => number(if x >= y { a } else { b }),
        (Some(x), Some(y)) => DataType::Decimal((x.0.max(y.0) + x.1.max(y.1)).min(MAX_DECIMAL_DIGITS), x.1.max(y.1)),
        _ => DataType::AnyDecimal,
    })
}

impl Checker<'_> {
    pub fn cast(&self, part: Part, to: DataType, loss: Loss) -> Part {
        match part.data_type {
            Some(own) if own == to => part,
            // One of no type is always NULL, but may fail the job when it is computed.
            _ => self.apply(Operation::Cast(loss, self.zone()), vec![part], Some(to)),
        }
    }

    /// As [`Self::cast`], but a constant that does not fit is a mistake in the job.
    pub fn cast_now(&self, part: Part, to: DataType, loss: Loss) -> Result<Part> {
        match part.as_constant().map(|value| cast(value, to, loss, self.zone()).map(drop)) {
            Some(Err(problem)) => Err(problem.into_error()),
            _ => Ok(self.cast(part, to, loss)),
        }
    }

    pub fn as_number(&self, part: Part) -> Result<Part> {
        let help = match part.data_type {
            Some(DataType::Boolean) => return Ok(self.cast(part, DataType::SmallInt, Loss::None)),
            Some(own) if own.is_text() => "convert it with StringToDecimal or AsInteger; to join text, write :",
            Some(own) if is_temporal(own) => "use a function such as DateOffsetByDays or DaysSinceFromDate",
            Some(DataType::Binary) => "use RawNumAt",
            _ => return Ok(part),
        };
        Err(Error::new(format!("a number is needed here, but this is {}", part.held_as())).help(help))
    }

    /// A string constant becomes a date or a time, and a timestamp gives its part.
    pub fn as_temporal(&self, part: Part, to: DataType) -> Result<Part> {
        let fits = |own: DataType| own == to || (own.has_date() && (to != DataType::Time || own != DataType::Date));
        if part.data_type.is_none_or(fits) || is_text_constant(&part) {
            return self.cast_now(part, to, Loss::Part);
        }
        Err(Error::new(format!("a {to} is needed here, but this is {}", part.held_as()))
            .help("convert it with StringToDate, StringToTime or StringToTimestamp"))
    }

    /// The type of `parts`, where a string constant suits a date or a time. `None` if all are NULL.
    fn common_type(parts: &[Part]) -> Result<Option<DataType>, (DataType, DataType)> {
        let has_temporal = parts.iter().any(|part| part.data_type.is_some_and(is_temporal));
        let mut types =
            parts.iter().filter(|part| !(has_temporal && is_text_constant(part))).filter_map(|part| part.data_type);
        let Some(first) = types.next() else { return Ok(None) };
        types.try_fold(first, |a, b| common(a, b).ok_or((a, b))).map(Some)
    }

    /// Gives all `parts` one type. Where they have none in common, each goes to the `target` by itself.
    pub fn alike(&self, parts: Vec<Part>, target: Option<DataType>) -> Result<Vec<Part>> {
        let suits_all =
            |to: &DataType| parts.iter().all(|part| part.data_type.is_none_or(|own| is_convertible(own, *to)));
        let to = match (Self::common_type(&parts), target.filter(suits_all)) {
            (Ok(None), _) => return Ok(parts),
            (Ok(Some(to)), _) | (Err(_), Some(to)) => to,
            (Err((a, b)), None) => {
                return Err(Error::new(format!("one result is {a}, and another is {b}"))
                    .help("convert one of them, or give the column a `type`"));
            }
        };
        parts.into_iter().map(|part| self.cast_now(part, to, Loss::Rounding)).collect()
    }

    pub fn comparable(&self, parts: [Part; 2]) -> Result<Vec<Part>> {
        let to = Self::common_type(&parts).map_err(|(a, b)| {
            let help = match a.is_text() || b.is_text() {
                true => {
                    "put quotes around a text constant, or convert the text, as with StringToDecimal or StringToDate"
                }
                false => "convert one of them",
            };
            Error::new(format!("{a} cannot be compared with {b}")).help(help)
        })?;
        let is_padded = parts.iter().any(|part| matches!(part.data_type, Some(DataType::Char(_))));
        let convert = |part: Part| match to {
            None => Ok(part),
            _ if is_padded && part.data_type.is_some() => {
                Ok(self.invocation(&functions::UNPADDED, vec![part], Some(DataType::Text)))
            }
            // Exact numbers compare as they are, whatever their sizes.
            Some(to) if to != DataType::Double && to != DataType::Real && part.held_as().is_number() => Ok(part),
            Some(to) => self.cast_now(part, to, if to.is_number() { Loss::Rounding } else { Loss::None }),
        };
        parts.into_iter().map(convert).collect()
    }

    /// No longer than `to` allows, if that is text.
    pub fn cut(&self, part: Part, to: DataType) -> Result<Part> {
        let (DataType::Char(length) | DataType::Varchar(length)) = to else { return Ok(part) };
        if matches!(part.data_type, Some(DataType::Char(own) | DataType::Varchar(own)) if own <= length) {
            return Ok(part);
        }
        let left = functions::find("Left").ok_or_else(|| Error::internal("Left"))?;
        let count = Node::constant(i64::from(length).into(), Some(DataType::BigInt));
        Ok(self.invocation(left, vec![self.cast(part, DataType::Text, Loss::None), count], Some(DataType::Text)))
    }

    pub fn assign(&self, part: Part, target: &Column) -> Result<Part> {
        let to = target.data_type;
        let is_bare = matches!(part.action, Action::Input(crate::Input::Column(_)));
        if let Some(from) = part.data_type.filter(|from| !is_convertible(*from, to)) {
            return Err(
                Error::new(format!("{from} cannot become {to}")).help("use a conversion function, or another type")
            );
        }
        if part.data_type == Some(to) && (target.nullable || !part.nullable) {
            return Ok(part);
        }
        let operation =
            Operation::Assign(target.clone(), if is_bare { Loss::None } else { Loss::Rounding }, self.zone());
        match part.as_constant().map(|value| operation.apply(std::slice::from_ref(value), to).map(drop)) {
            Some(Err(problem)) => Err(problem.into_error()),
            _ => Ok(self.apply(operation, vec![part], Some(to))),
        }
    }
}
