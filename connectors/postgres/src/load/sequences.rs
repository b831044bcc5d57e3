//! Moves identity and serial sequences past the keys that were loaded into their columns.

use std::ops::RangeInclusive;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use longshore_database::TableColumn;
use longshore_model::context::Context;
use longshore_model::convert::convert;
use longshore_model::messages::Code;
use longshore_model::rejects::Faults;
use longshore_model::{Column, DataType, Result};
use tokio_postgres::types::{Oid, Type};

use crate::connection::Connection;

#[derive(Default)]
pub struct Sequences(Vec<Keys>);

/// The keys loaded into one column that a sequence numbers.
pub struct Keys {
    /// Among the columns loaded.
    pub position: usize,
    data_type: DataType,
    sequence: Oid,
    quoted_sequence: String,
    /// The sequence never reaches a key outside this.
    range: RangeInclusive<i64>,
    ascends: bool,
    furthest: Option<i64>,
}

impl Sequences {
    pub fn of_table(
        &mut self,
        connection: &mut Connection,
        quoted_table: &str,
        columns: &[TableColumn],
        context: &Context,
    ) -> Result<&mut [Keys]> {
        let first = self.0.len();
        let may_be_numbered = |column: &TableColumn| column.has_default && column.column.data_type.is_number();
        if !columns.iter().any(may_be_numbered) {
            return Ok(&mut []);
        }
        for row in connection.query(sql!("sequences"), &[(&quoted_table, Type::TEXT)])? {
            let (name, quoted_sequence): (&str, String) = (row.get("column_name")?, row.get("name")?);
            let numbered = |column: &TableColumn| column.column.name == name && may_be_numbered(column);
            let Some(position) = columns.iter().position(numbered) else { continue };
            if !row.get::<bool>("may_move")? {
                let warning = format!("the sequence {quoted_sequence} is not moved past the keys loaded");
                context.warnings.add(
                    "postgres",
                    Code::SequenceBehind,
                    format!("{warning}; grant SELECT and UPDATE on it"),
                );
                continue;
            }
            self.0.push(Keys {
                position,
                data_type: columns[position].column.data_type,
                sequence: row.get("oid")?,
                quoted_sequence,
                range: row.get("seqmin")?..=row.get("seqmax")?,
                ascends: row.get("ascends")?,
                furthest: None,
            });
        }
        Ok(&mut self.0[first..])
    }

    /// A sequence is not transactional, so this comes as late as it can. It never moves one back.
    pub fn move_past_keys(&mut self, connection: &mut Connection) -> Result<()> {
        for Keys { sequence, quoted_sequence, ascends, furthest, .. } in &std::mem::take(&mut self.0) {
            let Some(key) = furthest else { continue };
            let reaches = if *ascends { ">=" } else { "<=" };
            let sql = format!("SELECT setval($1, $2) FROM {quoted_sequence} WHERE $2 {reaches} last_value");
            connection.query(&sql, &[(sequence, Type::OID), (key, Type::INT8)])?;
        }
        Ok(())
    }
}

impl Keys {
    /// Of `known` and `values`, the key that the sequence would reach last.
    pub fn furthest_of(&self, known: Option<i64>, values: &ArrayRef, context: &Context) -> Result<Option<i64>> {
        let mut misfits = Faults::default();
        let keys = convert(values, self.data_type, &Column::new("", DataType::BigInt), context.zone, &mut misfits)?;
        let keys = keys.as_primitive::<Int64Type>().iter().enumerate().filter(|(row, _)| !misfits.contains(*row));
        Ok(self.last_reached(keys.filter_map(|(_, key)| key).chain(known)))
    }

    pub fn note_stored(&mut self, key: Option<i64>) {
        self.furthest = self.last_reached(self.furthest.into_iter().chain(key));
    }

    /// Notes the keys that a table has in a column. The names are quoted.
    pub fn note_column(&mut self, connection: &mut Connection, table: &str, column: &str) -> Result<()> {
        let furthest = if self.ascends { "max" } else { "min" };
        let query = format!("SELECT {furthest}({column})::bigint AS key FROM {table} WHERE {column} BETWEEN $1 AND $2");
        let row = connection.query_one(&query, &[(self.range.start(), Type::INT8), (self.range.end(), Type::INT8)])?;
        self.note_stored(row.get("key")?);
        Ok(())
    }

    fn last_reached(&self, keys: impl Iterator<Item = i64>) -> Option<i64> {
        let reachable = keys.filter(|key| self.range.contains(key));
        if self.ascends { reachable.max() } else { reachable.min() }
    }
}
