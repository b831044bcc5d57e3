//! The parameters of an INSERT: one array for each column. An element has the form of a field of binary COPY.

use std::error::Error as StdError;

use bytes::{BufMut, BytesMut};
use longshore_database::TableColumn;
use longshore_database::driver::Run;
use longshore_model::{Error, Result};
use tokio_postgres::types::{IsNull, Oid, ToSql, Type, to_sql_checked};

use crate::types;

/// The select list that makes rows of the arrays.
pub fn unnested(columns: &[TableColumn]) -> String {
    let item = |(number, TableColumn { column, .. }): (usize, &TableColumn)| {
        let cast = types::native(column).map(|native| format!("::{}", types::without_length(native)));
        format!("unnest(${number}::{}[]){}", types::carrier(column.data_type).name(), cast.unwrap_or_default())
    };
    (1..).zip(columns).map(item).collect::<Vec<_>>().join(", ")
}

#[derive(Debug)]
pub struct ColumnArray {
    element_type: Oid,
    count: i32,
    elements: Vec<u8>,
}

pub struct Arrays {
    pub columns: Vec<ColumnArray>,
    pub bytes: usize,
}

impl Arrays {
    pub fn new(columns: &[TableColumn]) -> Self {
        let element_types = columns.iter().map(|column| types::carrier(column.column.data_type).oid());
        let columns = element_types.map(|element_type| ColumnArray { element_type, count: 0, elements: Vec::new() });
        Self { columns: columns.collect(), bytes: 0 }
    }

    pub fn append(&mut self, Run { batch, rows }: &Run) -> Result<()> {
        for bounds in batch.row_starts[rows.start..=rows.end].windows(2) {
            // After the count of fields.
            let mut rest = &batch.wire[bounds[0] + 2..bounds[1]];
            self.bytes += rest.len();
            for column in &mut self.columns {
                let length = rest.first_chunk().map(|length| usize::try_from(i32::from_be_bytes(*length)).unwrap_or(0));
                let field = length.and_then(|length| rest.split_off(..4 + length));
                column.elements.extend_from_slice(field.ok_or_else(|| Error::internal("a packed row is cut short"))?);
                column.count += 1;
            }
        }
        Ok(())
    }
}

impl ToSql for ColumnArray {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn StdError + Sync + Send>> {
        let dimensions = 1;
        let may_have_nulls = 1;
        let first_index = 1;
        for word in [dimensions, may_have_nulls, self.element_type.cast_signed(), self.count, first_index] {
            out.put_i32(word);
        }
        out.put_slice(&self.elements);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
