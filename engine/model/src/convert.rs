//! The one conversion between types. It keeps a value exactly, or reports its row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, PrimitiveArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Decimal128Type, Int16Type, Int32Type, Int64Type};
use chrono_tz::Tz;

use crate::rejects::{Fault, Faults};
use crate::text::{ColumnText, ParseFailure, TextFormat, number, parse_column};
use crate::{Column, DataType, Result};

/// Whether any value of one type can be a value of the other. A job that needs more is refused.
pub fn is_convertible(from: DataType, to: DataType) -> bool {
    let is_numeric = |data_type: DataType| data_type.is_number() || data_type == DataType::Boolean;
    from == to
        || from.is_text()
        || to.is_text()
        || (is_numeric(from) && is_numeric(to))
        || (from.has_date() && to.has_date())
}

/// The values of `array` as `to` holds them. One that does not fit, a NULL in a `not null` column too, gives a fault.
pub fn convert(array: &ArrayRef, from: DataType, to: &Column, zone: Tz, faults: &mut Faults) -> Result<ArrayRef> {
    if let (false, Some(nulls)) = (to.nullable, array.nulls().filter(|nulls| nulls.null_count() > 0)) {
        (0..array.len()).filter(|row| nulls.is_null(*row)).for_each(|row| faults.add(row, Fault::null(&to.name)));
    }
    let text_format = TextFormat::standard(zone);
    if holds_as_it_is(array, from, to.data_type) {
        return Ok(array.clone());
    }
    if from == DataType::Boolean && to.data_type.is_number() {
        return convert(&cast(array, &Arrow::Int16)?, DataType::SmallInt, to, zone, faults);
    }
    if let Some(scale) = exact_scale(from).filter(|_| exact_scale(to.data_type).is_some()) {
        let text = ColumnText::new(array, from, &text_format)?;
        let parse_failure = |row, parse_failure: ParseFailure| {
            faults.add(row, parse_failure.fault(&to.name, to.data_type, &text.to_text(row), &text_format))
        };
        return between_exact_numbers(array, scale, to.data_type, parse_failure);
    }
    // Every other pair goes through the standard spelling, which is exact both ways. Text of an unknown origin is not
    // taken to have a decimal point.
    let reading = if from.is_text() { TextFormat::unknown(zone) } else { text_format.clone() };
    let text = to_text(array, from, &text_format)?;
    Ok(parse_column(to, &reading, text.iter(), faults))
}

/// [`convert`] for values that must fit.
pub fn convert_all(array: &ArrayRef, from: DataType, to: &Column, zone: Tz) -> Result<ArrayRef> {
    let mut faults = Faults::default();
    let converted = convert(array, from, to, zone, &mut faults)?;
    faults.into_result().map(|()| converted)
}

fn holds_as_it_is(array: &ArrayRef, from: DataType, to: DataType) -> bool {
    match to {
        _ if from == to => true,
        DataType::Text => from.is_text(),
        DataType::Char(length) | DataType::Varchar(length) if from.is_text() => {
            array.as_string::<i32>().offsets().lengths().all(|bytes| bytes <= length as usize)
        }
        _ => false,
    }
}

fn exact_scale(data_type: DataType) -> Option<u8> {
    match data_type {
        DataType::Decimal(_, scale) => Some(scale),
        _ => data_type.is_integer().then_some(0),
    }
}

fn between_exact_numbers(
    array: &ArrayRef,
    scale: u8,
    to: DataType,
    parse_failure: impl FnMut(usize, ParseFailure),
) -> Result<ArrayRef> {
    fn narrowed<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
        wide: &PrimitiveArray<Decimal128Type>,
        scale: u8,
        to: DataType,
        mut parse_failure: impl FnMut(usize, ParseFailure),
    ) -> ArrayRef {
        let (precision, to_scale) =
            if let DataType::Decimal(precision, scale) = to { (precision, scale) } else { (38, 0) };
        let values = wide.iter().enumerate().map(|(row, value)| {
            let value = number::rescale(value.unwrap_or(0), scale, precision, to_scale)
                .and_then(|value| T::Native::try_from(value).map_err(|_| ParseFailure::OutOfRange));
            value.map_err(|why| parse_failure(row, why)).unwrap_or_default()
        });
        Arc::new(PrimitiveArray::<T>::new(values.collect(), wide.nulls().cloned()).with_data_type(to.arrow()))
    }

    let wide = match array.data_type() {
        Arrow::Int16 => array.as_primitive::<Int16Type>().unary(i128::from),
        Arrow::Int32 => array.as_primitive::<Int32Type>().unary(i128::from),
        Arrow::Int64 => array.as_primitive::<Int64Type>().unary(i128::from),
        _ => array.as_primitive::<Decimal128Type>().clone(),
    };
    Ok(match to {
        DataType::SmallInt => narrowed::<Int16Type>(&wide, scale, to, parse_failure),
        DataType::Integer => narrowed::<Int32Type>(&wide, scale, to, parse_failure),
        DataType::BigInt => narrowed::<Int64Type>(&wide, scale, to, parse_failure),
        _ => narrowed::<Decimal128Type>(&wide, scale, to, parse_failure),
    })
}

/// A whole column as text.
pub fn to_text(array: &ArrayRef, data_type: DataType, text_format: &TextFormat) -> Result<StringArray> {
    if data_type.is_text() {
        return Ok(array.as_string().clone());
    }
    let column = ColumnText::new(array, data_type, text_format)?;
    let mut bytes = Vec::new();
    let offsets = OffsetBuffer::from_lengths((0..array.len()).map(|row| {
        let start = bytes.len();
        if !column.is_null(row) {
            column.write(row, &mut bytes);
        }
        bytes.len() - start
    }));
    Ok(StringArray::try_from_binary(BinaryArray::try_new(offsets, bytes.into(), array.nulls().cloned())?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text of the converted value, or the code of its fault.
    fn converted(text: &str, from: &str, to: &str) -> String {
        let text_format = TextFormat::standard(Tz::Europe__Berlin);
        let from = Column::new("c", from.parse().unwrap());
        let to = Column::new("c", to.parse().unwrap());
        assert!(is_convertible(from.data_type, to.data_type));
        let mut faults = Faults::default();
        let array = parse_column(&from, &text_format, [None, Some(text)].into_iter(), &mut faults);
        assert!(faults.is_empty());
        let array = convert(&array, from.data_type, &to, text_format.zone, &mut faults).unwrap();
        assert!(array.is_null(0) && !faults.contains(0));
        let text = ColumnText::new(&array, to.data_type, &text_format).unwrap().to_text(1);
        faults.iter().next().map_or(text, |(_, fault)| fault.code.to_string())
    }

    #[test]
    fn a_value_is_kept_exactly_or_reported() {
        for (text, from, to, expected) in [
            ("32767", "bigint", "smallint", "32767"),
            ("32768", "bigint", "smallint", "out_of_range"),
            ("12", "integer", "decimal(4,2)", "12.00"),
            ("123", "integer", "decimal(4,2)", "out_of_range"),
            ("1.50", "decimal(6,2)", "decimal(3,1)", "1.5"),
            ("1.55", "decimal(6,2)", "decimal(3,1)", "precision_loss"),
            ("7.00", "decimal(6,2)", "integer", "7"),
            ("99999999999999999999", "decimal(38,0)", "decimal(38,30)", "out_of_range"),
            ("0.1", "real", "double", "0.1"),
            ("0.30000000000000004", "double", "decimal(8,2)", "precision_loss"),
            ("NaN", "double", "decimal(8,2)", "invalid_value"),
            ("1e21", "double", "decimal", "1000000000000000000000"),
            ("9007199254740993", "bigint", "double", "precision_loss"),
            ("true", "boolean", "decimal(2,1)", "1.0"),
            ("2", "integer", "boolean", "invalid_value"),
            ("€€€", "text", "varchar(3)", "€€€"),
            ("abc ", "text", "varchar(3)", "too_long"),
            ("abc ", "text", "char(3)", "abc"),
            ("", "text", "integer", "invalid_value"),
            ("1,234", "text", "integer", "ambiguous_value"),
            ("2026-01-31", "date", "timestamptz", "2026-01-31 00:00:00+01:00"),
            ("2026-01-31 00:00:01", "timestamp", "date", "precision_loss"),
            ("2026-07-01 00:00Z", "timestamptz", "timestamp", "2026-07-01 02:00:00"),
        ] {
            assert_eq!(converted(text, from, to), expected, "{text} from {from} to {to}");
        }
    }

    #[test]
    fn null_is_a_fault_where_the_column_forbids_it() {
        let array: ArrayRef = Arc::new(StringArray::from(vec![Some(""), None]));
        let mut faults = Faults::default();
        convert(&array, DataType::Text, &Column::new("c", DataType::Text).with_nullable(false), Tz::UTC, &mut faults)
            .unwrap();
        assert_eq!(
            faults.iter().map(|(row, fault)| (row, fault.code.as_ref())).collect::<Vec<_>>(),
            [(1, "null_value")]
        );
    }
}
