//! SQLite's SQL.

use longshore_database::driver::{Dialect, Syntax, quoted, text_above};
use longshore_database::{TableColumn, TableId, WriteRules};
use longshore_model::rejects::Faults;
use longshore_model::text::{ColumnText, TextFormat, parse_column};
use longshore_model::watermark::Floor;
use longshore_model::{Column, DataType, Error, Result};

use crate::{number, types};

/// A function that each reader is given, since `lower` knows only ASCII.
pub const CASELESS: &str = "longshore_caseless";

/// No source has a decimal with more digits after its point: this is PostgreSQL's limit.
const MOST_ZEROS: usize = 16_383;

pub struct SqliteDialect;

/// How values are spelled in the database. Instants are in UTC, so that equal ones are equal text and sort rightly.
pub fn stored_spelling() -> TextFormat {
    TextFormat::standard(Default::default())
}

impl Dialect for SqliteDialect {
    fn literal(&self, data_type: DataType, text: &str) -> Result<String> {
        // After a minus, a bare negative number would start a comment.
        let signed = |text: &str| if text.starts_with('-') { format!("({text})") } else { text.to_owned() };
        let is_float = matches!(data_type, DataType::Real | DataType::Double);
        Ok(match data_type {
            DataType::Boolean => u8::from(text == "true").to_string(),
            _ if data_type.is_number() && text == "NaN" => return Err(Error::new("SQLite has no NaN")),
            _ if data_type.is_number() && text.ends_with("Infinity") => signed(&text.replace("Infinity", "9e999")),
            _ if is_float && !text.contains(['.', 'e']) => signed(&format!("{text}.0")),
            _ if is_float || (data_type.is_number() && number::as_number(text).is_some()) => signed(text),
            DataType::Binary => format!("x{}", quoted(text.trim_start_matches("\\x"))),
            DataType::TimestampTz => {
                let column = Column::new("", data_type);
                let text_format = stored_spelling();
                let instant = parse_column(&column, &text_format, [Some(text)].into_iter(), &mut Faults::default());
                quoted(&ColumnText::new(&instant, data_type, &text_format)?.to_text(0))
            }
            _ if text.contains('\0') => return Err(Error::new("SQL cannot hold a NUL character")),
            _ => quoted(text),
        })
    }

    fn syntax(&self) -> Syntax {
        Syntax::SQLITE
    }

    fn write_rules(&self) -> &'static WriteRules {
        &WriteRules::SQLITE
    }

    fn by_code_point(&self, expression: &str) -> String {
        format!("{expression} COLLATE BINARY")
    }

    fn caseless(&self, expression: &str) -> String {
        format!("{CASELESS}(CAST({expression} AS TEXT))")
    }

    fn by_decimal_value(&self, expression: &str) -> String {
        format!("{expression} COLLATE {}", number::COLLATION)
    }

    fn takes_any_type(&self, column: &TableColumn) -> bool {
        types::data_type(&column.sql_type).is_none()
    }

    /// A bare decimal is stored with the zeros that end it. Its spellings sort next to each other, so an index finds them.
    fn key_spellings(&self, column: &TableColumn) -> Option<[String; 2]> {
        let is_text = types::affinity(&column.sql_type) == types::Affinity::Text;
        (is_text && column.column.data_type == DataType::AnyDecimal).then(|| {
            let shortest = "CASE WHEN instr(v, '.') THEN rtrim(rtrim(v, '0'), '.') ELSE v END".to_owned();
            let longest =
                format!("v || CASE WHEN instr(v, '.') THEN '' ELSE '.' END || printf('%.*c', {MOST_ZEROS}, '0')");
            [shortest, longest].map(|text_format| format!("(SELECT {text_format} FROM (SELECT CAST(? AS TEXT) AS v))"))
        })
    }

    fn truncate(&self, tables: &[&TableId]) -> Vec<String> {
        tables.iter().map(|table| format!("DELETE FROM {}", self.table(table))).collect()
    }

    fn pads_char(&self) -> bool {
        false
    }

    // OR ABORT overrides a table's ON CONFLICT IGNORE or REPLACE, which would lose rows in silence.
    fn insert_verb(&self, _direct: bool) -> &'static str {
        "INSERT OR ABORT"
    }

    fn update_verb(&self) -> &'static str {
        "UPDATE OR ABORT"
    }

    fn gather_statistics(&self, table: &TableId) -> Option<String> {
        Some(format!("ANALYZE {}", self.table(table)))
    }

    /// Dates are stored in many spellings, of which only the day of an ISO one sorts rightly, give or take its zone.
    fn above(&self, column: &Column, floor: &Floor) -> Result<String> {
        let name = self.quote(&column.name);
        let value = self.literal(column.data_type, &floor.text)?;
        let sign = if floor.is_inclusive { ">=" } else { ">" };
        Ok(match column.data_type {
            data_type if data_type.has_date() => {
                format!(
                    "{name} >= date({value}, '-2 days') OR {name} NOT GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*'"
                )
            }
            DataType::Decimal(..) | DataType::AnyDecimal => format!("CAST({name} AS REAL) >= CAST({value} AS REAL)"),
            data_type if data_type.is_text() => text_above(self, &format!("CAST({name} AS TEXT)"), &value, floor),
            _ => format!("{name} {sign} {value}"),
        })
    }

    fn remainder(&self, number: &str, divisor: usize) -> String {
        format!("({number} % {divisor})")
    }

    fn writes_block_readers(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;
    use rusqlite::types::Value;

    use super::*;

    #[test]
    fn sqlite_reads_each_literal_as_its_value() {
        let connection = Connection::open_in_memory().unwrap();
        let text = |text: &str| Value::Text(text.to_owned());
        for (data_type, given, expected) in [
            ("boolean", "true", Value::Integer(1)),
            ("bigint", "-9223372036854775808", Value::Integer(i64::MIN)),
            ("double", "100", Value::Real(100.0)),
            ("double", "-Infinity", Value::Real(f64::NEG_INFINITY)),
            ("decimal(5,2)", "-1.50", Value::Real(-1.5)),
            ("decimal", "0.1234567890123456789", text("0.1234567890123456789")),
            ("binary", "\\x00ff", Value::Blob(vec![0, 255])),
            ("timestamptz", "2026-07-01 02:00:00+02:00", text("2026-07-01 00:00:00+00:00")),
            ("text", "x' or '\\", text("x' or '\\")),
        ] {
            let literal = SqliteDialect.literal(data_type.parse().unwrap(), given).unwrap();
            assert_eq!(connection.query_row(&format!("select {literal}"), [], |row| row.get(0)), Ok(expected));
        }
        assert_eq!(SqliteDialect.literal(DataType::Integer, "-1").unwrap(), "(-1)");
    }
}
