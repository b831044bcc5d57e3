//! A job's parameters, and the `${name}` references to them.

use std::str::FromStr;

use chrono_tz::Tz;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rejects::Faults;
use crate::secret::{Secrets, names_a_secret};
use crate::text::{ColumnText, Pattern, TextFormat, parse_column};
use crate::{Column, DataType, Error, Result, address, names};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParameterType {
    Value(DataType),
    /// The name of a table or column, checked and then put into SQL as it is.
    Identifier,
    /// Put into SQL as it is.
    Sql,
}

impl FromStr for ParameterType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "identifier" => Ok(Self::Identifier),
            "sql" => Ok(Self::Sql),
            _ => text.parse().map(Self::Value),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    pub kind: ParameterType,
    /// The value in its standard spelling.
    pub text: String,
    /// Whether the value must not be shown or stored. The name decides, unless the job says otherwise.
    pub is_secret: bool,
    zone: Tz,
}

impl Parameter {
    pub fn new(name: &str, kind: ParameterType, given: &str, zone: Tz) -> Result<Self> {
        let text = match kind {
            ParameterType::Value(data_type) => respell(name, data_type, given, &TextFormat::standard(zone))?,
            ParameterType::Identifier if !given.split('.').all(is_plain_word) => {
                let value = names::quote_value(given);
                return Err(Error::new(format!("parameter {name:?}: {value} is not an identifier"))
                    .help("an identifier has letters, digits and _, with . between its parts"));
            }
            ParameterType::Identifier | ParameterType::Sql => given.to_owned(),
        };
        Ok(Self { kind, text, is_secret: names_a_secret(name), zone })
    }

    /// The text of a date or time in another format.
    fn formatted(&self, name: &str, format: &str) -> Result<Self> {
        match self.kind {
            ParameterType::Value(data_type) if data_type.has_date() || data_type == DataType::Time => {
                let pattern = Some(format.parse::<Pattern>()?);
                let text_format = TextFormat {
                    date_format: pattern.clone(),
                    time_format: pattern.clone(),
                    timestamp_format: pattern,
                    ..TextFormat::standard(self.zone)
                };
                let text = respell(name, data_type, &self.text, &text_format)?;
                Ok(Self { kind: ParameterType::Value(DataType::Text), text, ..*self })
            }
            _ => Err(Error::new(format!("parameter {name:?} is not a date or time, so it takes no format"))
                .help(format!("declare it as {name}: {{type: date}}"))),
        }
    }
}

pub fn is_plain_word(word: &str) -> bool {
    word.starts_with(|c: char| c.is_alphabetic() || c == '_') && word.chars().all(|c| c.is_alphanumeric() || c == '_')
}

fn respell(name: &str, data_type: DataType, text: &str, text_format: &TextFormat) -> Result<String> {
    let mut faults = Faults::default();
    let reading = TextFormat::unknown(text_format.zone);
    let value = parse_column(&Column::new(name, data_type), &reading, std::iter::once(Some(text)), &mut faults);
    if let Some((_, fault)) = faults.iter().next() {
        let reason = fault.reason.replacen("column", "parameter", 1);
        // A parameter has no option for its format.
        return Err(match reason.rsplit_once("; set ") {
            Some((cause, _)) if data_type.has_date() => Error::new(cause).help("write a date as 2026-01-31"),
            Some((cause, _)) if data_type.is_number() => Error::new(cause).help("write a number as 1234.5"),
            _ => Error::new(reason),
        });
    }
    Ok(ColumnText::new(&value, data_type, text_format)?.to_text(0))
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Parameters(pub IndexMap<String, Parameter>);

impl Parameters {
    /// The value of what stands between `${` and `}`: a name, with an optional `:format`.
    pub fn resolve(&self, reference: &str) -> Result<Parameter> {
        let (name, format) = reference.split_once(':').map_or((reference, None), |(name, format)| (name, Some(format)));
        let parameter = self.0.get(name).ok_or_else(|| {
            let help = names::nearest(name, self.0.keys()).map_or_else(
                || "declare it under params, or write $${ for a literal ${".to_owned(),
                |near| format!("did you mean {near:?}?"),
            );
            Error::new(format!("there is no parameter {name:?}")).help(help)
        })?;
        format.map_or_else(|| Ok(parameter.clone()), |format| parameter.formatted(name, format))
    }

    /// Replaces each reference by its text. That text is not searched again.
    pub fn substitute(&self, template: &str) -> Result<String> {
        self.fill(template, |_, value, _| Ok(value.to_owned()))
    }

    /// The same for an option that may be a URL or an ODBC string, in which each value stays one value.
    pub fn substitute_in_address(&self, template: &str) -> Result<String> {
        self.fill(template, address::embed)
    }

    /// `embed` gets the text so far, a value, and the template's own text after it.
    fn fill(&self, template: &str, embed: impl Fn(&str, &str, &[&str]) -> Result<String>) -> Result<String> {
        let parts = template_parts(template)?;
        let literals: Vec<_> = parts.iter().map(Segment::literal).collect();
        let mut text = String::new();
        for (position, part) in parts.iter().enumerate() {
            match part {
                Segment::Text(literal) => text.push_str(literal),
                Segment::Reference(reference) => {
                    let embedded = embed(&text, &self.resolve(reference)?.text, &literals[position + 1..]);
                    text += &embedded.map_err(|error| error.context(format!("${{{reference}}}")))?;
                }
            }
        }
        Ok(text)
    }

    /// The values of the secret parameters.
    pub fn secrets(&self) -> Secrets {
        let secret = self.0.values().filter(|parameter| parameter.is_secret);
        secret.map(|parameter| parameter.text.as_str()).collect()
    }

    /// `text` without the values of the secret parameters, and without anything that looks like a password.
    pub fn mask(&self, text: &str) -> String {
        self.secrets().mask(text)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Segment<'a> {
    Text(&'a str),
    Reference(&'a str),
}

impl<'a> Segment<'a> {
    /// A reference has no text of its own.
    fn literal(&self) -> &'a str {
        match self {
            Self::Text(text) => text,
            Self::Reference(_) => "",
        }
    }
}

/// Cuts text at its `${...}` references. `$${` stands for a literal `${`.
pub fn template_parts(template: &str) -> Result<Vec<Segment<'_>>> {
    let mut parts = Vec::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("${") {
        parts.push(Segment::Text(before));
        if before.ends_with('$') {
            parts.push(Segment::Text("{"));
            rest = after;
        } else {
            let unclosed = || Error::new("a ${ is never closed").help("add the }, or write $${ for a literal ${");
            let (reference, after) = after.split_once('}').ok_or_else(unclosed)?;
            parts.push(Segment::Reference(reference));
            rest = after;
        }
    }
    parts.push(Segment::Text(rest));
    Ok(parts)
}

/// The template that stands for exactly `text`.
pub fn escape(text: &str) -> String {
    text.replace("${", "$${")
}

/// SQL, in which `${name}` is a value.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename = "Template")]
#[schemars(inline)]
pub struct Sql(pub String);

/// The serde name of an option that resolves its own references, and so gets its text untouched.
pub const TEMPLATE: &str = "Template";

#[cfg(test)]
mod tests {
    use super::*;

    fn parameters() -> Parameters {
        let declared = [("day", DataType::Date, "31 Jan 2026"), ("tricky", DataType::Text, "${day}")];
        let parameter = |(name, data_type, text): (&str, _, _)| {
            (name.to_owned(), Parameter::new(name, ParameterType::Value(data_type), text, Tz::UTC).unwrap())
        };
        Parameters(declared.into_iter().map(parameter).collect())
    }

    #[test]
    fn references_are_resolved_once() {
        let text = parameters().substitute("${day} ${day:%yyyy%mm%dd} ${tricky} $${day} $5").unwrap();
        assert_eq!(text, "2026-01-31 20260131 ${day} ${day} $5");
    }

    #[test]
    fn escaped_text_comes_back_as_it_was() {
        for text in ["${a}", "$${a}", "$$${", "${${", "plain $"] {
            assert_eq!(parameters().substitute(&escape(text)).unwrap(), text);
        }
    }

    #[test]
    fn an_identifier_cannot_carry_sql() {
        let identifier = |text| Parameter::new("t", ParameterType::Identifier, text, Tz::UTC);
        assert!(identifier("mart.orders_2026").is_ok());
        assert!(["t; drop table x", "", "a..b", "1a", "a\"b"].into_iter().all(|text| identifier(text).is_err()));
    }
}
