//! DataStage converts between types without being asked. This writes those conversions into an expression's text.

use std::ops::Range;

use longshore_model::expression::Expression;
use longshore_model::{DataType, Result};

use super::Scope;
use super::checker::Checker;
use crate::functions::{self, Parameter, Returns};
use crate::node::Part;
use crate::syntax::{Form, Tree, parse};

/// What becomes of the places that a decimal has no room for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Narrowing {
    Round,
    Cut,
}

const TO_NUMBER: &str = "StrToNumOrZero";

impl Scope {
    /// The text of `expression`, with a call wherever DataStage would convert a value, also to `target`. `And` and `Or`
    /// get the brackets that make them go from left to right. The result is not checked as a whole.
    pub fn with_conversions(
        &self,
        expression: &Expression,
        target: Option<DataType>,
        narrowing: Narrowing,
    ) -> Result<String> {
        let mut tree = parse(expression)?;
        let mut writer = Writer { checker: Checker::new(self, expression), narrowing, around: Vec::new() };
        writer.value(&mut tree, target)?;
        Ok(writer.text())
    }
}

struct Writer<'a> {
    checker: Checker<'a>,
    narrowing: Narrowing,
    /// Ranges of the text, inner ones first, with what goes before and after each.
    around: Vec<(usize, usize, String, String)>,
}

fn reader_of(to: DataType) -> Option<&'static str> {
    match to {
        DataType::Date => Some("StringToDate"),
        DataType::Time => Some("StringToTime"),
        DataType::Timestamp | DataType::TimestampTz => Some("StringToTimestamp"),
        _ => (to.is_number() || to == DataType::Boolean).then_some(TO_NUMBER),
    }
}

/// What to put in brackets, so that `a Or b And c` is `(a Or b) And c`.
fn left_to_right(tree: &Tree) -> Vec<Range<usize>> {
    let Form::Any(parts) = &tree.form else { return Vec::new() };
    let bracket = |part: &Tree| match (&part.form, part.parts().first()) {
        (Form::All(_), Some(first)) if first.span.start == part.span.start => Some(parts[0].span.start..first.span.end),
        _ => None,
    };
    parts.iter().skip(1).filter_map(bracket).collect()
}

impl Writer<'_> {
    fn text(&self) -> String {
        let marks =
            self.around.iter().zip(0_i64..).flat_map(|((start, end, before, after), age)| {
                [(*start, true, -age, before), (*end, false, age, after)]
            });
        let mut marks: Vec<_> = marks.collect();
        marks.sort();
        let source = &self.checker.expression.text;
        let mut text = String::new();
        let mut done = 0;
        for (at, _, _, mark) in marks {
            text.extend([&source[done..at], mark]);
            done = at;
        }
        text + &source[done..]
    }

    fn wrap(&mut self, tree: &mut Tree, function: &str, option: Option<&str>) {
        let span = tree.span.clone();
        let after = option.map_or(")".to_owned(), |option| format!(", '{option}')"));
        self.around.push((span.start, span.end, format!("{function}("), after));
        let inner = Tree { form: std::mem::replace(&mut tree.form, Form::Null), span: span.clone() };
        let option = option.map(|option| Tree { form: Form::Text(option.to_owned()), span: span.clone() });
        let arguments = [inner].into_iter().chain(option).collect();
        tree.form = Form::Call { name: function.to_owned(), name_span: span, distinct: false, arguments };
    }

    fn checked(&self, tree: &Tree, target: Option<DataType>) -> Result<Part> {
        self.checker.check(tree, target)
    }

    /// Makes an operand suit a place that needs the kind of `to`.
    fn operand(&mut self, tree: &mut Tree, to: DataType) -> Result<()> {
        let part = self.checked(tree, None)?;
        let (Some(from), is_constant) = (part.data_type, part.as_constant().is_some()) else { return Ok(()) };
        match reader_of(to) {
            Some(reader) if from.is_text() && (reader == TO_NUMBER || !is_constant) => self.wrap(tree, reader, None),
            // A declared decimal is written with all of its digits.
            None if to.is_text() && matches!(from, DataType::Decimal(..)) && matches!(tree.form, Form::Name(_)) => {
                self.wrap(tree, "DecimalToString", None);
            }
            _ => {}
        }
        Ok(())
    }

    fn value(&mut self, tree: &mut Tree, target: Option<DataType>) -> Result<()> {
        if let Form::If(parts) = &mut tree.form {
            let last = parts.len() - 1;
            for (at, part) in parts.iter_mut().enumerate() {
                let is_condition = at % 2 == 0 && at != last;
                self.value(part, if is_condition { Some(DataType::Boolean) } else { target })?;
            }
            return Ok(());
        }
        self.parts(tree)?;
        target.map_or(Ok(()), |target| self.assigned(tree, target))
    }

    fn parts(&mut self, tree: &mut Tree) -> Result<()> {
        let wanted = self.wanted(tree)?;
        let brackets = left_to_right(tree);
        let is_compared = matches!(tree.form, Form::Compare(..) | Form::Between(_) | Form::In(_));
        for (part, wanted) in tree.parts_mut().iter_mut().zip(wanted.into_iter().chain(std::iter::repeat(None))) {
            self.value(part, None)?;
            wanted.map_or(Ok(()), |wanted| self.operand(part, wanted))?;
        }
        self.around
            .extend(brackets.into_iter().map(|bracket| (bracket.start, bracket.end, "(".to_owned(), ")".to_owned())));
        if is_compared {
            let types = tree.parts().iter().map(|part| Ok(self.checked(part, None)?.data_type));
            if let Some(to) = types.collect::<Result<Vec<_>>>()?.into_iter().flatten().find(|own| !own.is_text()) {
                tree.parts_mut().iter_mut().try_for_each(|part| self.operand(part, to))?;
            }
        }
        Ok(())
    }

    /// The kind of value that each part must be.
    fn wanted(&self, tree: &Tree) -> Result<Vec<Option<DataType>>> {
        let count = tree.parts().len();
        let number = Some(DataType::AnyDecimal);
        Ok(match &tree.form {
            Form::Arithmetic(..) | Form::Negate(_) | Form::Not(_) | Form::All(_) | Form::Any(_) => vec![number; count],
            Form::Concatenate(_) => vec![Some(DataType::Text); count],
            Form::Substring(_) => vec![Some(DataType::Text), number.filter(|_| count < 4), number, number],
            Form::Call { name, .. } => {
                let Some(signature) = functions::find(name).map(|function| function.parse()).transpose()? else {
                    return Ok(Vec::new());
                };
                let kind = |parameter: &Parameter| match parameter {
                    Parameter::Number | Parameter::Declared => number,
                    Parameter::Moment => Some(DataType::Timestamp),
                    // StringToDecimal takes a number as it is.
                    Parameter::Type(own) => Some(*own).filter(|_| signature.returns != Returns::Target),
                    Parameter::Any | Parameter::Compiled(_) => None,
                };
                signature.parameters.iter().map(kind).collect()
            }
            _ => Vec::new(),
        })
    }

    fn assigned(&mut self, tree: &mut Tree, to: DataType) -> Result<()> {
        use DataType::{AnyDecimal, Date, Decimal, Double, Real, Time, Timestamp};
        if self.checked(tree, Some(to))?.data_type.is_some_and(|from| from.is_text() || to.is_text()) {
            // An assignment reads dates by itself.
            match self.checked(tree, None).map(|part| part.data_type) {
                Ok(Some(from)) if from.is_text() && matches!(to, DataType::SmallInt | DataType::Integer) => {
                    self.wrap(tree, "StringToInteger", None);
                }
                Ok(_) if reader_of(to).is_none_or(|reader| reader == TO_NUMBER) => self.operand(tree, to)?,
                _ => {}
            }
        }
        let part = self.checked(tree, Some(to))?;
        let (Some(from), is_bare) = (part.data_type, matches!(tree.form, Form::Name(_))) else { return Ok(()) };
        let has_more_places =
            |places| matches!(from, AnyDecimal | Real | Double) || matches!(from, Decimal(_, own) if own > places);
        match to {
            _ if to.is_integer() && has_more_places(0) => self.wrap(tree, "AsInteger", None),
            Decimal(_, places) if has_more_places(places) && self.narrowing == Narrowing::Cut => {
                self.wrap(tree, "DecimalToDecimal", Some("trunc_zero"));
            }
            // What is computed is rounded anyway.
            Decimal(_, places) if has_more_places(places) && is_bare => self.wrap(tree, "DecimalToDecimal", None),
            Double if is_bare && matches!(from, AnyDecimal | Decimal(..) | DataType::BigInt) => {
                self.wrap(tree, "AsDouble", None);
            }
            Real if is_bare && from.is_number() && from != Real => self.wrap(tree, "AsFloat", None),
            Date if from == Timestamp => self.wrap(tree, "TimestampToDate", None),
            Time if from == Timestamp => self.wrap(tree, "TimestampToTime", None),
            _ => {}
        }
        Ok(())
    }
}
