//! PostgreSQL's SQL.

use longshore_database::driver::{Dialect, KeyLimits, Syntax};
use longshore_database::{TableColumn, TableId, WriteRules};
use longshore_model::{DataType, Error, Result};

use crate::types;

pub struct PostgresDialect {
    bytes_sort_by_code_point: bool,
}

impl PostgresDialect {
    pub fn new(server_encoding: &str) -> Self {
        Self { bytes_sort_by_code_point: ["UTF8", "LATIN1", "SQL_ASCII"].contains(&server_encoding) }
    }

    /// One statement for all, or the foreign keys between them would stand in the way.
    fn on_all(&self, verb: &str, tables: &[&TableId]) -> Vec<String> {
        let names: Vec<_> = tables.iter().map(|table| self.table(table)).collect();
        if names.is_empty() { Vec::new() } else { vec![format!("{verb} {}", names.join(", "))] }
    }
}

impl Dialect for PostgresDialect {
    fn literal(&self, data_type: DataType, text: &str) -> Result<String> {
        if text.contains('\0') {
            return Err(Error::new("PostgreSQL's text cannot hold the character NUL"));
        }
        let prefix = if text.contains('\\') { "E" } else { "" };
        let constant = format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''"));
        // Text stays untyped, so that it compares with a uuid or an enum too.
        let cast = if data_type.is_text() { String::new() } else { format!("::{}", types::sql_name(data_type)) };
        Ok(format!("({constant}{cast})"))
    }

    fn syntax(&self) -> Syntax {
        Syntax { dollar_quotes: true, escape_strings: true, nested_comments: true, ..Syntax::STANDARD }
    }

    fn write_rules(&self) -> &'static WriteRules {
        &WriteRules::POSTGRES
    }

    fn by_code_point(&self, expression: &str) -> String {
        if self.bytes_sort_by_code_point {
            format!("{expression} COLLATE \"C\"")
        } else {
            format!("convert_to({expression}, 'UTF8')")
        }
    }

    fn truncate(&self, tables: &[&TableId]) -> Vec<String> {
        self.on_all("TRUNCATE", tables)
    }

    fn drop_tables(&self, tables: &[&TableId]) -> Vec<String> {
        self.on_all("DROP TABLE", tables)
    }

    /// Text stays untyped, so that it suits a uuid or an enum too. A cast has no size, or it would round.
    fn placeholder(&self, number: usize, own: &TableColumn) -> String {
        match own.column.data_type {
            data_type if data_type.is_text() => format!("${number}"),
            _ => self.typed_placeholder(number, own),
        }
    }

    fn typed_placeholder(&self, number: usize, own: &TableColumn) -> String {
        format!("${number}::{}", types::carrier(own.column.data_type).name())
    }

    fn selected(&self, own: &TableColumn) -> String {
        let name = self.quote(&own.column.name);
        match types::native(&own.column) {
            None => name,
            // A cast to text is not always the type's output function, and IS NULL is also true of a row of NULLs.
            Some(_) => format!("CASE num_nulls({name}) WHEN 0 THEN format('%s', {name}) END AS \"as text\""),
        }
    }

    fn key_limits(&self) -> KeyLimits {
        KeyLimits { keys: 1024, values: 16_384, has_row_values: true }
    }

    fn gather_statistics(&self, table: &TableId) -> Option<String> {
        Some(format!("ANALYZE {}", self.table(table)))
    }

    fn next_values(&self, sequence: &TableId, count: usize) -> Option<String> {
        let name = self.literal(DataType::Text, &self.table(sequence)).ok()?;
        Some(format!("SELECT nextval({name}) FROM generate_series(1, {count})"))
    }

    fn writes_block_readers(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_is_one_value() {
        let literal = |data_type, text| PostgresDialect::new("UTF8").literal(data_type, text);
        assert_eq!(literal(DataType::Text, r"a\' or '1").unwrap(), r"(E'a\\'' or ''1')");
        assert_eq!(literal(DataType::Integer, "-1").unwrap(), "('-1'::integer)");
        assert!(literal(DataType::Text, "a\0").is_err());
    }
}
