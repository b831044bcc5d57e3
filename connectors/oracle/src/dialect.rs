//! Oracle's SQL.

use longshore_database::catalog::swap_case;
use longshore_database::driver::{Dialect, KeyLimits, Syntax, quoted};
use longshore_database::{TableColumn, TableId, WriteRules};
use longshore_model::{DataType, Error, Result};

use crate::charset::takes_escapes;
use crate::connection::lobs;
use crate::database::keys;

/// As the SQL Language Reference lists them.
const RESERVED: &str = "access add all alter and any as asc audit between by char check cluster column column_value \
    comment compress connect create current date decimal default delete desc distinct drop else exclusive exists file \
    float for from grant group having identified immediate in increment index initial insert integer intersect into is \
    level like lock long maxextents minus mlslabel mode modify nested_table_id noaudit nocompress not nowait null number \
    of offline on online option or order pctfree prior public raw rename resource revoke row rowid rownum rows select \
    session set share size smallint start successful synonym sysdate table then to trigger uid union unique update user \
    validate values varchar varchar2 view whenever where with";

/// A name of the catalog as a job has it, and the other way round.
pub fn job_name(name: &str) -> String {
    if RESERVED.split(' ').any(|word| word.eq_ignore_ascii_case(name)) { name.to_owned() } else { swap_case(name) }
}

/// A name of a job, as a constant to look for in the catalog.
pub fn catalog_constant(name: &str) -> String {
    quoted(&job_name(name))
}

/// Without a decimal mark, which is a comma in the sessions of some territories.
fn float_text(text: &str) -> String {
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    match digits.split_once('.').zip(exponent.parse::<i64>().ok()) {
        Some(((whole, fraction), exponent)) => format!("{whole}{fraction}e{}", exponent - fraction.len() as i64),
        None => text.replace("Infinity", "INF"),
    }
}

pub struct OracleDialect;

impl Dialect for OracleDialect {
    fn quote(&self, name: &str) -> String {
        match job_name(name) {
            own if own != name && name.starts_with(char::is_lowercase) => name.to_owned(),
            own => format!("\"{}\"", own.replace('"', "\"\"")),
        }
    }

    fn literal(&self, data_type: DataType, text: &str) -> Result<String> {
        Ok(match (data_type, text) {
            (DataType::Boolean, _) => u8::from(text == "true").to_string(),
            (DataType::Real, _) => format!("TO_BINARY_FLOAT({})", quoted(&float_text(text))),
            (DataType::Double, _) => format!("TO_BINARY_DOUBLE({})", quoted(&float_text(text))),
            (DataType::AnyDecimal, "NaN" | "Infinity" | "-Infinity") => {
                return Err(Error::new(format!("NUMBER has no {text}")));
            }
            _ if data_type.is_number() => format!("({text})"),
            (DataType::Binary, _) => format!("HEXTORAW({})", quoted(text.trim_start_matches("\\x"))),
            (DataType::Date, _) => format!("DATE {}", quoted(text)),
            (DataType::Timestamp, _) => format!("TIMESTAMP {}", quoted(text)),
            (DataType::TimestampTz, _) => {
                let (clock, offset) = text.split_at(text.rfind(['+', '-']).unwrap_or(text.len()));
                format!("TIMESTAMP {}", quoted(&format!("{clock} {offset}")))
            }
            _ => quoted(text),
        })
    }

    fn syntax(&self) -> Syntax {
        Syntax::ORACLE
    }

    fn write_rules(&self) -> &'static WriteRules {
        &WriteRules::ORACLE
    }

    fn catalog_name(&self, name: &str) -> String {
        job_name(name)
    }

    /// Each session sorts by bytes.
    fn by_code_point(&self, expression: &str) -> String {
        expression.to_owned()
    }

    fn truncate(&self, tables: &[&TableId]) -> Vec<String> {
        tables.iter().map(|table| format!("TRUNCATE TABLE {}", self.table(table))).collect()
    }

    fn truncates_parents(&self) -> bool {
        false
    }

    /// It leaves nothing in the recycle bin, and passes over a table that is missing.
    fn drop_staging(&self, table: &TableId) -> String {
        let drop = quoted(&format!("DROP TABLE {} PURGE", self.table(table)));
        format!(
            "BEGIN EXECUTE IMMEDIATE {drop}; EXCEPTION WHEN OTHERS THEN IF SQLCODE <> -942 THEN RAISE; END IF; END;"
        )
    }

    fn writes_block_readers(&self) -> bool {
        false
    }

    fn has_transactional_ddl(&self) -> bool {
        false
    }

    fn empty_text_is_null(&self) -> bool {
        true
    }

    fn placeholder(&self, number: usize, column: &TableColumn) -> String {
        match column.column.data_type {
            // The drivers bind an instant as its time in UTC with no zone, which Oracle would take for the session's.
            DataType::TimestampTz => format!("FROM_TZ(:{number}, '+00:00')"),
            _ if takes_escapes(column) => format!("UNISTR(:{number})"),
            _ => format!(":{number}"),
        }
    }

    /// Compared with a TIMESTAMP, a DATE cannot use its index, and compared with a VARCHAR2, a CHAR's padding counts.
    fn key_placeholder(&self, number: usize, column: &TableColumn) -> String {
        match column.column.data_type {
            _ if column.sql_type == "DATE" => format!("CAST(:{number} AS DATE)"),
            DataType::Char(length) if takes_escapes(column) => format!("CAST(UNISTR(:{number}) AS NCHAR({length}))"),
            DataType::Char(length) => format!("CAST(:{number} AS CHAR({length} CHAR))"),
            _ => self.placeholder(number, column),
        }
    }

    /// Oracle refuses a long value that is bound before a LOB's (ORA-24816).
    fn is_bound_last(&self, column: &TableColumn) -> bool {
        column.sql_type.ends_with("LOB") || column.sql_type.starts_with("LONG")
    }

    fn selected(&self, column: &TableColumn) -> String {
        let name = self.quote(&column.column.name);
        match column.sql_type.as_str() {
            _ if lobs::is_lob(column) => lobs::selected(&name, column),
            "JSON" => format!("JSON_SERIALIZE({name} RETURNING CLOB)"),
            "XMLTYPE" => format!("XMLSERIALIZE(CONTENT {name} AS CLOB)"),
            kind if kind.starts_with("INTERVAL") => format!("TO_CHAR({name})"),
            // The thin driver cannot read a zone that is stored as a region's name.
            _ if column.column.data_type == DataType::TimestampTz => format!("SYS_EXTRACT_UTC({name})"),
            _ => name,
        }
    }

    fn as_key(&self, column: &mut TableColumn, key_columns: usize) {
        keys::fit(column, key_columns);
    }

    fn key_limits(&self) -> KeyLimits {
        KeyLimits { keys: 1000, values: 8000, has_row_values: true }
    }

    fn insert_verb(&self, direct: bool) -> &'static str {
        if direct { "INSERT /*+ APPEND_VALUES */" } else { "INSERT" }
    }

    fn next_values(&self, sequence: &TableId, count: usize) -> Option<String> {
        Some(format!(
            "SELECT {}.NEXTVAL FROM (SELECT LEVEL FROM dual CONNECT BY LEVEL <= {count}) levels",
            self.table(sequence)
        ))
    }

    fn has_direct_path(&self) -> bool {
        true
    }

    fn gather_statistics(&self, table: &TableId) -> Option<String> {
        let exact = |name: &str| quoted(&format!("\"{}\"", job_name(name)));
        let owner = table.schema.as_deref().map_or("NULL".to_owned(), exact);
        Some(format!(
            "BEGIN DBMS_STATS.GATHER_TABLE_STATS(ownname => {owner}, tabname => {}); END;",
            exact(&table.name)
        ))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_name_is_quoted_only_where_it_must_be() {
        let names = ["id", "ID", "unitPrice", "select", "DATE", "a b"];
        assert_eq!(
            names.map(|name| OracleDialect.quote(name)).join(" "),
            r#"id "id" "unitPrice" "select" "DATE" "a b""#
        );
        assert_eq!(names.map(|name| job_name(&job_name(name))), names);
    }

    #[test]
    fn a_zone_is_set_apart_in_a_literal() {
        let literal = OracleDialect.literal(DataType::TimestampTz, "2026-01-31 08:05:00.25-05:00").unwrap();
        assert_eq!(literal, "TIMESTAMP '2026-01-31 08:05:00.25 -05:00'");
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_float_needs_no_decimal_mark(value: f64) {
            for text in [format!("{value:e}"), format!("{value:?}")].map(|text| float_text(&text)) {
                prop_assert_eq!((text.contains('.'), text.parse()), (false, Ok(value)));
            }
        }
    }
}
