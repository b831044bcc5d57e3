//! The values that a driver or a database would change in silence, or could not be sent.

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Float64Type, Int64Type};
use longshore_database::{Capacity, TableColumn};
use longshore_model::Result;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::{ColumnText, TextFormat};

use crate::code_page;
use crate::flavor::{Flavor, Kind};
use crate::mariadb::Limit;

/// Takes a row, the reject's code, and the words that go on from the value.
type Reject<'a> = dyn FnMut(usize, &'static str, &str) + 'a;

pub fn check_values(columns: &[TableColumn], values: &RecordBatch, flavor: &Flavor, faults: &mut Faults) -> Result<()> {
    if flavor.kind == Kind::Sqlite {
        longshore_sqlite::check_values(columns, values, faults)?;
    }
    let utc = TextFormat::standard(Default::default());
    for (target, array) in columns.iter().zip(values.columns()) {
        let shown = ColumnText::new(array, target.column.data_type, &utc)?;
        let reject = &mut |row: usize, code: &'static str, complaint: &str| {
            faults.add(row, Fault::of_value(code, &target.column.name, &shown.to_text(row), complaint));
        };
        match array.data_type() {
            Arrow::Utf8 => check_text(target, array.as_string(), flavor.kind, reject),
            Arrow::Binary => check_bytes(target, array, flavor.kind, reject),
            _ => check_numbers(target, array, flavor.kind, reject)?,
        }
    }
    Ok(())
}

/// The values that are not NULL, with their rows.
fn present<T>(values: impl IntoIterator<Item = Option<T>>) -> impl Iterator<Item = (usize, T)> {
    values.into_iter().enumerate().filter_map(|(row, value)| Some((row, value?)))
}

fn check_text(target: &TableColumn, texts: &StringArray, kind: Kind, reject: &mut Reject<'_>) {
    match (kind, target.capacity) {
        (Kind::Postgres | Kind::Sqlite, _) if texts.value_data().contains(&0) => {
            for (row, _) in present(texts).filter(|(_, text)| text.contains('\0')) {
                reject(row, code::INVALID_VALUE, "has the character NUL; use binary");
            }
        }
        (Kind::Mariadb, _) => {
            let Some(limit) = Limit::of(&target.sql_type) else { return };
            for (row, text) in present(texts) {
                if let Some((code, complaint)) = limit.complaint(text) {
                    reject(row, code, complaint);
                }
            }
        }
        (_, Capacity::CodePage(page)) if !texts.value_data().is_ascii() => {
            let complaint = format!("has a character that code page {page} lacks; make the column an nvarchar");
            for (row, _) in present(texts).filter(|(_, text)| !code_page::holds(page, text)) {
                reject(row, code::INVALID_VALUE, &complaint);
            }
        }
        _ => {}
    }
}

fn check_bytes(target: &TableColumn, array: &ArrayRef, kind: Kind, reject: &mut Reject<'_>) {
    let width = target.sql_type.strip_prefix("binary(").and_then(|rest| rest.strip_suffix(')')?.parse::<usize>().ok());
    let Some(width) = width.filter(|_| kind != Kind::Sqlite) else { return };
    let complaint = format!("would be padded to {width} bytes; make the column a varbinary");
    for (row, _) in present(array.as_binary::<i32>()).filter(|(_, bytes)| bytes.len() < width) {
        reject(row, code::INVALID_VALUE, &complaint);
    }
}

fn check_numbers(target: &TableColumn, array: &ArrayRef, kind: Kind, reject: &mut Reject<'_>) -> Result<()> {
    if kind == Kind::Mariadb && target.sql_type.starts_with("year") {
        let years = cast(array, &Arrow::Int64)?;
        for (row, _) in present(years.as_primitive::<Int64Type>()).filter(|(_, year)| (1..100).contains(year)) {
            reject(row, code::INVALID_VALUE, "would be given a century; write all four digits");
        }
    } else if array.data_type().is_floating() && !matches!(kind, Kind::Postgres | Kind::Sqlite) {
        let doubles = cast(array, &Arrow::Float64)?;
        for (row, _) in present(doubles.as_primitive::<Float64Type>()).filter(|(_, value)| !value.is_finite()) {
            reject(row, code::INVALID_VALUE, "is not a number that this database can store");
        }
    }
    Ok(())
}

/// Finds the rows that do not fit in a message of `packet_bytes`.
pub fn check_sizes(columns: &[TableColumn], values: &RecordBatch, packet_bytes: usize, faults: &mut Faults) {
    // Each value goes with its type and length, and a number or time as text.
    let room = packet_bytes.saturating_sub(64 * (columns.len() + 1));
    if values.get_array_memory_size() <= room {
        return;
    }
    let length = |array: &ArrayRef, row| match array.data_type() {
        Arrow::Utf8 => array.as_string::<i32>().value(row).len(),
        Arrow::Binary => array.as_binary::<i32>().value(row).len(),
        _ => 0,
    };
    for row in 0..values.num_rows() {
        let bytes: usize = values.columns().iter().map(|array| length(array, row)).sum();
        if bytes > room {
            let reason =
                format!("the row has {bytes} bytes; raise the server's max_allowed_packet from {packet_bytes}");
            faults.add(row, Fault::new(code::TOO_LONG, reason));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use longshore_model::{Column, DataType};

    use super::*;

    #[test]
    fn a_row_larger_than_a_packet_is_a_reject() {
        let columns = [TableColumn::new(Column::new("note", DataType::Text), "longtext")];
        let texts = StringArray::from_iter_values([800, 1024, 800].map(|bytes| "x".repeat(bytes)));
        let values = longshore_database::batch_of(vec![Arc::new(texts)]).unwrap();
        let mut faults = Faults::default();
        check_sizes(&columns, &values, 1024, &mut faults);
        assert_eq!(faults.iter().map(|(row, _)| row).collect::<Vec<_>>(), [1]);
    }
}
