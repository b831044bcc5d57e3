//! Arrow's values as the parameters of a prepared statement.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use longshore_database::TableColumn;
use longshore_model::text::calendar::MICROS_PER_DAY;
use longshore_model::text::format::{write_date, write_decimal, write_float, write_text, write_time};
use longshore_model::{Error, Result, Typed};
use mysql_common::constants::ColumnType;
use mysql_common::io::BufMutExt;

use crate::protocol::Prepared;

/// No number, date or time takes more, with its type and length.
const SCALAR_BYTES: usize = 48;

/// Appends a value that is not NULL as the text which the server reads exactly, or as its bytes.
#[inline(always)]
pub fn write_value(values: Typed<'_>, row: usize, out: &mut Vec<u8>) {
    match values {
        Typed::Boolean(values) => out.push(b'0' + u8::from(values.value(row))),
        Typed::SmallInt(values) => write_decimal(values[row].into(), 0, b'.', out),
        Typed::Integer(values) => write_decimal(values[row].into(), 0, b'.', out),
        Typed::BigInt(values) => write_decimal(values[row].into(), 0, b'.', out),
        Typed::Decimal(values, scale) => write_decimal(values[row], scale.into(), b'.', out),
        // The server reads a double first, and from the shortest digits of a real would round twice.
        Typed::Real(values) => write_float(f64::from(values[row]), b'.', out),
        Typed::Double(values) => write_float(values[row], b'.', out),
        Typed::AnyDecimal(values) | Typed::Text(values) => write_text(values, row, out),
        Typed::Binary(values) => out.extend_from_slice(values.value(row)),
        Typed::Date(values) => write_date(values[row], out),
        Typed::Time(values) => write_time(values[row], out),
        // The session is in UTC.
        Typed::Timestamp(values) | Typed::TimestampTz(values) => {
            write_date(values[row].div_euclid(MICROS_PER_DAY) as i32, out);
            out.push(b' ');
            write_time(values[row].rem_euclid(MICROS_PER_DAY), out);
        }
    }
}

/// A column for each placeholder of a row.
pub struct Parameters<'a>(Vec<(&'a ArrayRef, Typed<'a>)>);

impl<'a> Parameters<'a> {
    pub fn new(columns: &[TableColumn], arrays: &'a [ArrayRef]) -> Result<Self> {
        let typed = |(array, bound): (_, &TableColumn)| Ok((array, Typed::checked(array, bound.column.data_type)?));
        arrays.iter().zip(columns).map(typed).collect::<Result<_>>().map(Self)
    }

    /// The most bytes that `row` takes in a request.
    pub fn size(&self, row: usize) -> usize {
        let length = |(_, values): &(_, Typed<'_>)| match values {
            Typed::AnyDecimal(texts) | Typed::Text(texts) => texts.value(row).len(),
            Typed::Binary(bytes) => bytes.value(row).len(),
            _ => 0,
        };
        self.0.iter().map(|column| SCALAR_BYTES + length(column)).sum()
    }

    /// The arguments of COM_STMT_EXECUTE, with `rows` filling the placeholders one after another.
    pub fn request(&self, statement: Prepared, rows: Range<usize>) -> Result<Vec<u8>> {
        const NO_CURSOR: u8 = 0;
        const HAS_TYPES: u8 = 1;
        let count = rows.len() * self.0.len();
        check_count(statement, count)?;
        let mut request = [&statement.id.to_le_bytes()[..], &[NO_CURSOR], &1_u32.to_le_bytes()].concat();
        if count == 0 {
            return Ok(request);
        }
        let nulls_at = request.len();
        request.resize(nulls_at + count.div_ceil(8), 0);
        request.push(HAS_TYPES);
        rows.clone().for_each(|_| self.write_types(&mut request));
        for (bit, (row, (array, values))) in rows.flat_map(|row| self.0.iter().map(move |own| (row, own))).enumerate() {
            if array.is_null(row) {
                request[nulls_at + bit / 8] |= 1 << (bit % 8);
            } else {
                write_parameter(*values, row, &mut request);
            }
        }
        Ok(request)
    }

    /// The arguments of MariaDB's COM_STMT_BULK_EXECUTE, which runs the statement once for each of `rows`.
    pub fn array_request(&self, statement: Prepared, rows: Range<usize>) -> Result<Vec<u8>> {
        const HAS_TYPES: u16 = 128;
        check_count(statement, self.0.len())?;
        let mut request = [&statement.id.to_le_bytes()[..], &HAS_TYPES.to_le_bytes()].concat();
        self.write_types(&mut request);
        for row in rows {
            for (array, values) in &self.0 {
                let is_null = array.is_null(row);
                request.push(is_null.into());
                if !is_null {
                    write_parameter(*values, row, &mut request);
                }
            }
        }
        Ok(request)
    }

    fn write_types(&self, out: &mut Vec<u8>) {
        const IS_SIGNED: u8 = 0;
        for (_, values) in &self.0 {
            let code = match values {
                Typed::Boolean(_) | Typed::SmallInt(_) | Typed::Integer(_) | Typed::BigInt(_) => {
                    ColumnType::MYSQL_TYPE_LONGLONG
                }
                Typed::Real(_) | Typed::Double(_) => ColumnType::MYSQL_TYPE_DOUBLE,
                Typed::Decimal(..) => ColumnType::MYSQL_TYPE_NEWDECIMAL,
                Typed::Binary(_) => ColumnType::MYSQL_TYPE_BLOB,
                _ => ColumnType::MYSQL_TYPE_VAR_STRING,
            };
            out.extend([code as u8, IS_SIGNED]);
        }
    }
}

fn check_count(statement: Prepared, count: usize) -> Result<()> {
    if statement.parameters == count {
        return Ok(());
    }
    Err(Error::new(format!("the statement has {} placeholders, and is given {count} values", statement.parameters))
        .help("take out each ? that is outside quotes"))
}

/// In the form that [`Parameters::write_types`] announces.
#[inline]
fn write_parameter(values: Typed<'_>, row: usize, out: &mut Vec<u8>) {
    match values {
        Typed::Boolean(values) => out.extend(i64::from(values.value(row)).to_le_bytes()),
        Typed::SmallInt(values) => out.extend(i64::from(values[row]).to_le_bytes()),
        Typed::Integer(values) => out.extend(i64::from(values[row]).to_le_bytes()),
        Typed::BigInt(values) => out.extend(values[row].to_le_bytes()),
        Typed::Real(values) => out.extend(f64::from(values[row]).to_le_bytes()),
        Typed::Double(values) => out.extend(values[row].to_le_bytes()),
        Typed::AnyDecimal(texts) | Typed::Text(texts) => out.put_lenenc_str(texts.value(row).as_bytes()),
        Typed::Binary(bytes) => out.put_lenenc_str(bytes.value(row)),
        // The text of these is short enough for its length to be one byte.
        _ => {
            let length_at = out.len();
            out.push(0);
            write_value(values, row, out);
            out[length_at] = (out.len() - length_at - 1) as u8;
        }
    }
}
