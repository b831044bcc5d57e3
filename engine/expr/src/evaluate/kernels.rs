//! Short cuts for the most common operations. They handle no fault: where any row has one, the general way is taken.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Datum, Decimal128Array, Int64Array, Scalar, StringArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::kernels::cmp;
use arrow::compute::{is_null, not};
use longshore_model::byte_arrays::checked_text;
use longshore_model::text::format::{SPARE_ROOM, all_bytes, write_text};
use longshore_model::{DataType, Result, Typed};

use super::columns::Column;
use crate::cast::Loss;
use crate::node::{Node, Operation};
use crate::operators::Comparison;
use crate::operators::exact::Rounding;
use crate::{Exact, Value};

/// The short cut also joins the rows that no one asks for, which could make much of little.
const MOST_JOINED_BYTES: usize = 4 << 20;

pub fn apply(operation: &Operation, node: &Node, columns: &[Column<'_>], rows: usize) -> Result<Option<ArrayRef>> {
    let (types, result): (Vec<_>, _) = (node.parts.iter().map(|part| part.held_as()).collect(), node.held_as());
    let are_exact = types.iter().all(|data_type| data_type.shape().is_some());
    let nulls = columns.iter().fold(None, |nulls, column| match column {
        Column::Array(array) => NullBuffer::union(nulls.as_ref(), array.nulls()),
        Column::Same(_) => nulls,
    });
    let keeps_nulls = operation.passes_null() || nulls.as_ref().is_none_or(|nulls| nulls.null_count() == 0);
    Ok(match (operation, columns) {
        _ if columns.iter().any(|column| matches!(column, Column::Same(Value::Null))) => None,
        (Operation::IsNull, [Column::Array(array)]) => Some(Arc::new(is_null(array)?)),
        (Operation::Not, [Column::Array(array)]) => Some(Arc::new(not(array.as_boolean())?)),
        (Operation::Cast(..) | Operation::Assign(..), [Column::Array(array)])
            if keeps_nulls && (types[0] == result || (types[0].is_text() && result == DataType::Text)) =>
        {
            Some(array.clone())
        }
        (Operation::Cast(loss, _) | Operation::Assign(_, loss, _), [column]) if keeps_nulls && are_exact => {
            let cells = column.cells(types[0]);
            let rounding = (*loss != Loss::None).then_some(Rounding::Nearest);
            exact_numbers(rows, result, nulls, |row| match result {
                DataType::Decimal(precision, scale) => cells.exact(row)?.fitted(precision, scale, rounding).ok(),
                _ => cells.exact(row)?.as_integer(result).ok(),
            })
        }
        (Operation::Arithmetic(operator), [a, b]) if are_exact => {
            let a = a.cells(types[0]);
            let b = b.cells(types[1]);
            exact_numbers(rows, result, nulls, |row| operator.of_exact(a.exact(row)?, b.exact(row)?, result))
        }
        (Operation::Compare(comparison), [Column::Array(array), Column::Same(Value::Exact(constant))])
            if let Some(holds) = compare_with_constant(*comparison, Typed::of(array, types[0]), *constant) =>
        {
            Some(Arc::new(BooleanArray::new(holds, nulls)))
        }
        (Operation::Compare(comparison), [a, b]) if are_exact => {
            let a = a.cells(types[0]);
            let b = b.cells(types[1]);
            let holds = |row| a.exact(row).zip(b.exact(row)).is_some_and(|(a, b)| comparison.holds(a.compare(b)));
            Some(Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, holds), nulls)))
        }
        (Operation::Concatenate(_), _) if types.iter().all(|data_type| data_type.is_text()) => {
            concatenated(columns, rows, nulls)
        }
        // Arrow orders floats by their bits, and would take bare decimals for text.
        (Operation::Compare(comparison), [a @ Column::Array(_), b]) if !types[0].is_number() => {
            Some(Arc::new(compare(*comparison, &*datum(a, types[0])?, &*datum(b, types[1])?)?))
        }
        _ => None,
    })
}

#[inline]
fn exact_numbers(
    rows: usize,
    of: DataType,
    nulls: Option<NullBuffer>,
    value: impl Fn(usize) -> Option<Exact>,
) -> Option<ArrayRef> {
    if !matches!(of, DataType::BigInt | DataType::Decimal(..)) {
        return None;
    }
    let mut digits = Vec::with_capacity(rows);
    for row in 0..rows {
        digits.push(match value(row) {
            Some(number) => number.digits,
            None => nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)).then_some(0)?,
        });
    }
    Some(match of {
        DataType::BigInt => Arc::new(Int64Array::new(digits.iter().map(|digits| *digits as i64).collect(), nulls)),
        _ => Arc::new(Decimal128Array::new(digits.into(), nulls).with_data_type(of.arrow())),
    })
}

/// `None` unless the values are exact numbers with at least the constant's places.
fn compare_with_constant(comparison: Comparison, values: Typed<'_>, constant: Exact) -> Option<BooleanBuffer> {
    fn each<T: Copy + Into<i128>>(comparison: Comparison, values: &[T], constant: i128) -> BooleanBuffer {
        let [below, equal, above] =
            [Ordering::Less, Ordering::Equal, Ordering::Greater].map(|order| comparison.holds(order));
        BooleanBuffer::collect_bool(values.len(), |row| {
            let value = values[row].into();
            (value < constant) & below | (value == constant) & equal | (value > constant) & above
        })
    }
    let scale = if let Typed::Decimal(_, scale) = values { scale } else { 0 };
    let constant = constant.plus(Exact { digits: 0, scale }).filter(|scaled| scaled.scale == scale)?.digits;
    match values {
        Typed::SmallInt(values) => Some(each(comparison, values, constant)),
        Typed::Integer(values) => Some(each(comparison, values, constant)),
        Typed::BigInt(values) => Some(each(comparison, values, constant)),
        Typed::Decimal(values, _) => Some(each(comparison, values, constant)),
        _ => None,
    }
}

enum Piece<'a> {
    Each(&'a StringArray),
    Same(&'a str),
}

fn concatenated(columns: &[Column<'_>], rows: usize, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
    let mut parts = Vec::new();
    let mut size = 0_usize;
    for column in columns {
        let (part, bytes) = match column {
            Column::Array(array) => array.as_string_opt().map(|texts| (Piece::Each(texts), all_bytes(texts).len()))?,
            Column::Same(Value::Text(text)) => (Piece::Same(text), text.len().checked_mul(rows)?),
            Column::Same(_) => return None,
        };
        size = size.checked_add(bytes).filter(|size| *size <= MOST_JOINED_BYTES)?;
        parts.push(part);
    }
    let mut bytes = Vec::with_capacity(size + SPARE_ROOM);
    let mut ends = Vec::with_capacity(rows + 1);
    ends.push(0);
    for row in 0..rows {
        for part in parts.iter().filter(|_| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))) {
            match part {
                Piece::Each(texts) => write_text(texts, row, &mut bytes),
                Piece::Same(constant) => bytes.extend_from_slice(constant.as_bytes()),
            }
        }
        ends.push(bytes.len() as i32);
    }
    Some(Arc::new(checked_text(BinaryArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), nulls).ok()?)?))
}

fn datum(column: &Column<'_>, data_type: DataType) -> Result<Box<dyn Datum>> {
    Ok(match column {
        Column::Array(array) => Box::new(array.clone()),
        Column::Same(_) => Box::new(Scalar::new(column.array(data_type, 1)?)),
    })
}

fn compare(comparison: Comparison, a: &dyn Datum, b: &dyn Datum) -> Result<BooleanArray> {
    let kernel = match comparison {
        Comparison::Equal => cmp::eq,
        Comparison::NotEqual => cmp::neq,
        Comparison::Less => cmp::lt,
        Comparison::LessOrEqual => cmp::lt_eq,
        Comparison::Greater => cmp::gt,
        Comparison::GreaterOrEqual => cmp::gt_eq,
    };
    Ok(kernel(a, b)?)
}
