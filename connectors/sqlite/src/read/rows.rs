//! The rows of a statement, in batches.

use arrow::array::ArrayRef;
use longshore_database::driver::{Bound, Found};
use longshore_database::{TableColumn, batch_of};
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result};
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::decode::Decoder;
use crate::file::File;
use crate::write::{Wire, bind};

/// What [`Reader::query`](longshore_database::driver::Reader::query) does.
pub fn query(
    (file, connection): (&File, &Connection),
    statement: &Bound,
    keys: &[ArrayRef],
    columns: &[TableColumn],
    found: &mut Found<'_>,
) -> Result<()> {
    let (limits, failed) = (file.context.limits, |error| file.error(error));
    let keys = Wire::pack(&statement.parameters, keys, &mut Faults::default())?;
    let mut statement = connection.prepare_cached(&statement.sql).map_err(failed)?;
    bind(&mut statement, &keys.bytes).map_err(failed)?;
    let mut rows = statement.raw_query();
    let mut decoders: Vec<_> = columns.iter().map(|column| Decoder::new(&column.column, &file.context)).collect();
    let mut earlier_rows = 0;
    let mut has_ended = false;
    while !has_ended {
        let mut faults = Faults::default();
        let mut count = 0;
        let mut bytes = 0;
        while count < limits.batch_rows && bytes < limits.batch_bytes {
            let Some(row) = rows.next().map_err(failed)? else {
                has_ended = true;
                break;
            };
            let start = bytes;
            for (position, decoder) in decoders.iter_mut().enumerate() {
                let changed =
                    |_| Error::new("the columns of the query changed as the job started").help("run it again");
                let value = row.get_ref(position).map_err(changed)?;
                bytes += 8 + if let ValueRef::Text(long) | ValueRef::Blob(long) = value { long.len() } else { 0 };
                if bytes - start > limits.row_bytes {
                    return Err(limits.row_too_large(format!("{}: row {}", file.name, earlier_rows + count + 1)));
                }
                decoder.push(value, count, &mut faults);
            }
            count += 1;
        }
        let arrays = decoders.iter_mut().map(|decoder| decoder.finish(&mut faults)).collect::<Result<_>>()?;
        found(batch_of(arrays)?, faults)?;
        earlier_rows += count;
    }
    Ok(())
}
