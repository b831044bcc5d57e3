//! Orchestrate's schemas, as in `record {delim=','} (id: int32; name: nullable string[max=20];)`.

use std::collections::HashSet;
use std::path::Path;

use longshore_model::{Column, DataType, Error, Result, names};

use crate::Document;

/// The properties of a record or a field, as in `delim=',', quote=none`, in their order.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Format(pub Vec<(String, String)>);

/// The parts of `text` between separators that stand outside all quotes and brackets. Comments are left out.
fn split(text: &str, separator: char) -> Result<Vec<String>> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut depth = 0_usize;
    let mut quote = None;
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        match (quote, c) {
            (Some(_), '\\') => part.extend([c].into_iter().chain(characters.next())),
            (None, '/') if characters.peek() == Some(&'/') => {
                while characters.next_if(|c| !"\r\n".contains(*c)).is_some() {}
            }
            (None, _) if c == separator && depth == 0 => {
                depth += usize::from(c == '(');
                parts.push(std::mem::take(&mut part));
            }
            _ => {
                match (quote, c) {
                    (Some(own), _) if own == c => quote = None,
                    (None, '\'' | '"') => quote = Some(c),
                    (None, '(' | '[' | '{') => depth += 1,
                    (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
                    _ => {}
                }
                part.push(c);
            }
        }
    }
    if quote.is_some() || depth > 0 {
        return Err(Error::new("a quote or a bracket is never closed"));
    }
    parts.push(part);
    Ok(parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).map(str::to_owned).collect())
}

impl Format {
    /// Values keep their quotes, which tell the text `'none'` from the word.
    pub fn parse(text: &str) -> Result<Self> {
        let pair = |part: String| match part.split_once('=') {
            Some((name, value)) => (name.trim().to_ascii_lowercase(), value.trim().to_owned()),
            None => (part.to_ascii_lowercase(), String::new()),
        };
        Ok(Self(split(text, ',')?.into_iter().map(pair).collect()))
    }

    /// The text in a value's quotes, if it has them.
    pub fn unquoted(value: &str) -> Option<String> {
        let inner = ['\'', '"'].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote))?;
        let mut text = String::new();
        let mut rest = inner;
        while let Some((before, after)) = rest.split_once('\\') {
            let code = |digits: Option<&str>, radix| u8::from_str_radix(digits?, radix).ok().map(char::from);
            let (meant, length) = match after.chars().next()? {
                'n' => ('\n', 1),
                'r' => ('\r', 1),
                't' => ('\t', 1),
                'x' => (code(after.get(1..3), 16)?, 3),
                '0'..='7' => code(after.get(..3), 8).map(|own| (own, 3)).or(Some((code(after.get(..1), 8)?, 1)))?,
                other => (other, other.len_utf8()),
            };
            text.extend(before.chars().chain([meant]));
            rest = &after[length..];
        }
        Some(text + rest)
    }
}

/// Ours for one of Orchestrate's types, such as `int32` or `string[max=20]`.
pub fn orchestrate_type(text: &str) -> Option<DataType> {
    let text = text.to_ascii_lowercase().replace(char::is_whitespace, "");
    let (name, sizes) = text.strip_suffix(']').and_then(|text| text.split_once('[')).unwrap_or((&text, ""));
    let mut sizes = sizes.split(',');
    let size = sizes.next().unwrap_or_default();
    Some(match name {
        "int8" | "uint8" | "int16" => DataType::SmallInt,
        "uint16" | "int32" => DataType::Integer,
        "uint32" | "int64" => DataType::BigInt,
        "uint64" => DataType::Decimal(20, 0),
        "sfloat" => DataType::Real,
        "dfloat" => DataType::Double,
        "decimal" if size.is_empty() => DataType::AnyDecimal,
        "decimal" => DataType::decimal(size.parse().ok()?, sizes.next().map_or(Ok(0), str::parse).ok()?),
        "string" | "ustring" if size.is_empty() || size.starts_with("padchar") => DataType::Text,
        "string" | "ustring" => match size.strip_prefix("max=") {
            Some(most) => DataType::Varchar(most.parse().ok()?),
            None => DataType::Char(size.parse().ok()?),
        },
        "raw" => DataType::Binary,
        "date" => DataType::Date,
        "time" => DataType::Time,
        "timestamp" => DataType::Timestamp,
        _ => return None,
    })
}

/// `None` unless `given` is a schema or looks like the name of a file.
pub fn schema_named_by(given: &str, folder: &Path) -> Result<Option<Vec<Column>>> {
    if given.trim_start().starts_with("record") && given.contains('(') {
        return schema(given).map(Some);
    }
    let path = folder.join(given);
    if !given.contains(['.', '/']) && !path.is_file() {
        return Ok(None);
    }
    schema(Document::read(&path)?.text()).map(Some).map_err(|error| error.context(path.display()))
}

fn schema(text: &str) -> Result<Vec<Column>> {
    let foreign = || Error::new("this is not an Orchestrate schema").help("write record (name: type; name: type)");
    let [whole] = <[_; 1]>::try_from(split(text, ';')?).map_err(|_| foreign())?;
    let keyword = whole.get(..6).filter(|word| word.eq_ignore_ascii_case("record"));
    let rest = whole[keyword.ok_or_else(foreign)?.len()..].trim_start();
    // The record's own properties may stand before its fields.
    let fields = split(rest, '(')?.pop();
    let fields = fields.as_deref().and_then(|list| list.strip_suffix(')'));
    let columns = split(fields.ok_or_else(foreign)?, ';')?.into_iter().map(|own| field(&own));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let mut known = HashSet::new();
    match columns.iter().find(|column| !known.insert(column.name.clone())) {
        Some(twice) => Err(Error::new(format!("the schema has the field {:?} twice", twice.name))),
        None => Ok(columns),
    }
}

fn field(text: &str) -> Result<Column> {
    let wrong = |why: &str| Error::new(format!("the field {} {why}", names::quote_value(text)));
    let (name, rest) = text.split_once(':').ok_or_else(|| wrong("has no type"))?;
    let (declaration, properties) = rest.split_once('{').unwrap_or((rest, "}"));
    if !properties.ends_with('}') {
        return Err(wrong("is not followed by a semicolon"));
    }
    let words = declaration.to_ascii_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    let (nullable, kind) = match words.strip_prefix("nullable ") {
        Some(kind) => (true, kind),
        None => (false, words.strip_prefix("not nullable ").unwrap_or(&words)),
    };
    let flat = "vectors, subrecords and tagged fields cannot be read";
    let data_type = orchestrate_type(kind).filter(|_| !name.contains('['));
    let data_type = data_type.ok_or_else(|| wrong("has no type that a column can have").help(flat))?;
    Ok(Column::new(name.trim(), data_type).with_nullable(nullable))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_gives_names_and_types() {
        let text = "// it's a comment\nrecord {delim=';', quote='(', date_format='%dd//%mm'}\n(
            id: not nullable int64 {quote=none};  name : nullable ustring[max=20] {null_field=';'}; // why
            code:string[3]; price:nullable decimal[7, 2]; at:timestamp[microseconds] )";
        let columns = schema(text).unwrap();
        let declared: Vec<_> =
            columns.iter().map(|column| format!("{} {}", column.name, column.declaration())).collect();
        let expected =
            "id bigint not null|name varchar(20)|code char(3) not null|price decimal(7,2)|at timestamp not null";
        assert_eq!(declared.join("|"), expected);
    }

    #[test]
    fn what_is_no_flat_schema_is_refused() {
        for (text, cause) in [
            ("record (a[3]: int32)", "no type that a column can have"),
            ("record (a: subrec (b: int32;))", "no type that a column can have"),
            ("record (a: int32; a: date)", "twice"),
            ("record (a: int32", "never closed"),
            ("id,name", "not an Orchestrate schema"),
        ] {
            assert!(schema(text).unwrap_err().message().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_quoted_value_has_escapes() {
        assert_eq!(Format::unquoted(r"'\t\x1f\001\0\'\\'").unwrap(), "\t\u{1f}\u{1}\0'\\");
        assert_eq!(Format::unquoted("none"), None);
    }
}
