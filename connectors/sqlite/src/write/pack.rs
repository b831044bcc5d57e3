//! Typed values into storage classes, less those that SQLite would store changed.

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};
use longshore_database::driver::{Loader, Packed};
use longshore_database::{Table, TableColumn};
use longshore_model::connector::Fact;
use longshore_model::convert::convert;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::number::POWERS_OF_TEN;
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{Column, DataType, Error, Result, names};
use rusqlite::MAIN_DB;
use rusqlite::types::ValueRef;

use super::insert::Statements;
use super::wire;
use crate::dialect::stored_spelling;
use crate::file::File;
use crate::number::{self, REAL_DIGITS};
use crate::types::{self, Affinity};

pub struct SqliteLoader {
    columns: Vec<TableColumn>,
    statements: Statements,
}

impl SqliteLoader {
    pub fn plan(file: &File, table: &Table, columns: &[TableColumn]) -> Result<Self> {
        let statements = Statements::new(table, columns);
        if file.path.exists() && file.inspect(|connection| connection.is_readonly(MAIN_DB))? {
            return Err(Error::new(format!("{} is read-only", file.name)).help("check the permissions of the file"));
        }
        // A view with no trigger and a foreign key with no unique index to refer to show only in a statement.
        if table.is_view || !table.parents.is_empty() {
            file.inspect(|connection| connection.prepare(&statements.sql(1)).map(drop))?;
        }
        Ok(Self { columns: columns.to_vec(), statements })
    }
}

impl Loader for SqliteLoader {
    fn explain(&self) -> Vec<Fact> {
        let path = format!("a prepared INSERT, {} to a statement", names::counted(self.statements.rows as u64, "row"));
        vec![("path", path), ("sql", self.statements.sql(1))]
    }

    fn pack(&self, values: RecordBatch, faults: &mut Faults) -> Result<Packed> {
        let Wire { bytes, row_starts } = Wire::pack(&self.columns, values.columns(), faults)?;
        Ok(Packed { values, wire: bytes.into(), row_starts })
    }
}

pub struct Wire {
    pub bytes: Vec<u8>,
    /// Where each row starts, and then where the last one ends.
    pub row_starts: Vec<usize>,
}

impl Wire {
    /// A value that has a fault is packed as NULL.
    pub fn pack(columns: &[TableColumn], arrays: &[ArrayRef], faults: &mut Faults) -> Result<Self> {
        let text_format = stored_spelling();
        let rows = arrays.first().map_or(0, |array| array.len());
        let widened = arrays.iter().zip(columns).map(|(array, own)| widen(array, &own.column, &text_format, faults));
        let widened = widened.collect::<Result<Vec<_>>>()?;
        let packers = (widened.iter().zip(columns))
            .map(|((array, data_type), TableColumn { column, sql_type, .. })| {
                let text = ColumnText::new(array, *data_type, &text_format)?;
                let cells = Cells::of(array, *data_type);
                Ok(Packer { name: &column.name, affinity: types::affinity(sql_type), cells, text })
            })
            .collect::<Result<Vec<_>>>()?;
        let mut bytes = Vec::new();
        let mut row_starts = Vec::with_capacity(rows + 1);
        for row in 0..rows {
            row_starts.push(bytes.len());
            for packer in &packers {
                if let Err((code, complaint)) = packer.put(row, &mut bytes) {
                    faults.add(row, Fault::of_value(code, packer.name, &packer.text.to_text(row), complaint));
                    wire::put(ValueRef::Null, &mut bytes);
                }
            }
        }
        row_starts.push(bytes.len());
        bytes.shrink_to_fit();
        Ok(Self { bytes, row_starts })
    }
}

/// SQLite has one size of integer and one of float.
fn widen(
    array: &ArrayRef,
    column: &Column,
    text_format: &TextFormat,
    faults: &mut Faults,
) -> Result<(ArrayRef, DataType)> {
    Ok(match column.data_type {
        DataType::Boolean | DataType::SmallInt | DataType::Integer => {
            (cast(array, &DataType::BigInt.arrow())?, DataType::BigInt)
        }
        DataType::Real => {
            let double = Column::new(&column.name, DataType::Double);
            (convert(array, DataType::Real, &double, text_format.zone, faults)?, DataType::Double)
        }
        other => (array.clone(), other),
    })
}

enum Cells<'a> {
    Integers(&'a [i64]),
    Doubles(&'a [f64]),
    Decimals(&'a [i128], usize),
    AnyDecimals,
    Texts(&'a StringArray),
    Bytes(&'a BinaryArray),
    /// Dates and times, which are kept as text.
    Spelled,
}

impl<'a> Cells<'a> {
    fn of(array: &'a ArrayRef, data_type: DataType) -> Self {
        match data_type {
            DataType::BigInt => Self::Integers(array.as_primitive::<Int64Type>().values()),
            DataType::Double => Self::Doubles(array.as_primitive::<Float64Type>().values()),
            DataType::Decimal(_, scale) => {
                Self::Decimals(array.as_primitive::<Decimal128Type>().values(), scale.into())
            }
            DataType::AnyDecimal => Self::AnyDecimals,
            DataType::Binary => Self::Bytes(array.as_binary()),
            _ if data_type.is_text() => Self::Texts(array.as_string()),
            _ => Self::Spelled,
        }
    }
}

struct Packer<'a> {
    name: &'a str,
    affinity: Affinity,
    cells: Cells<'a>,
    text: ColumnText<'a>,
}

/// A code, and words that go on from the value.
type Complaint = (&'static str, &'static str);

const NOT_A_NUMBER: Complaint = (code::INVALID_VALUE, "cannot be stored as a number by SQLite; use a text column");
const ROUNDED: Complaint =
    (code::PRECISION_LOSS, "would be rounded to 15 digits by SQLite; declare the column as decimal_text(p,s)");
const MADE_A_NUMBER: Complaint =
    (code::INVALID_VALUE, "would be turned into a number by SQLite; declare the column as text");

impl Packer<'_> {
    #[inline]
    fn put(&self, row: usize, wire: &mut Vec<u8>) -> Result<(), Complaint> {
        let stored = match self.cells {
            _ if self.text.is_null(row) => Some(ValueRef::Null),
            Cells::Integers(values) => Some(ValueRef::Integer(values[row])),
            Cells::Doubles(values) if values[row].is_nan() => return Err(NOT_A_NUMBER),
            Cells::Doubles(values) => Some(ValueRef::Real(values[row])),
            Cells::Decimals(..) | Cells::AnyDecimals if self.affinity == Affinity::Text => None,
            Cells::Decimals(values, scale) => match short_decimal(values[row], scale) {
                Some(number) => Some(number),
                None => self.long_decimal(row)?,
            },
            Cells::AnyDecimals => self.long_decimal(row)?,
            Cells::Texts(values)
                if self.affinity == Affinity::Number && number::affinity_changes(values.value(row)) =>
            {
                return Err(MADE_A_NUMBER);
            }
            Cells::Bytes(values) => Some(ValueRef::Blob(values.value(row))),
            Cells::Texts(_) | Cells::Spelled => None,
        };
        match stored {
            Some(value) => wire::put(value, wire),
            None => wire::put_text(wire, |wire| self.text.write(row, wire)),
        }
        Ok(())
    }

    /// `None` where it is kept as text.
    fn long_decimal(&self, row: usize) -> Result<Option<ValueRef<'static>>, Complaint> {
        let text = self.text.to_text(row);
        match number::as_number(&text) {
            None if self.affinity == Affinity::Number => Err(if text == "NaN" { NOT_A_NUMBER } else { ROUNDED }),
            number => Ok(number),
        }
    }
}

/// Both sides of the division are exact doubles, so the result is the double nearest to the decimal.
#[inline]
fn short_decimal(value: i128, scale: usize) -> Option<ValueRef<'static>> {
    if scale > REAL_DIGITS || value.abs() >= POWERS_OF_TEN[REAL_DIGITS] {
        return None;
    }
    let value = value as i64;
    let unit = POWERS_OF_TEN[scale] as i64;
    Some(if value % unit == 0 { ValueRef::Integer(value / unit) } else { ValueRef::Real(value as f64 / unit as f64) })
}
