//! From the arrays that Arrow decodes to ours, with every value checked against its type.

use std::collections::BTreeMap;
use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryViewArray, ByteView, Int64Array, MAX_INLINE_VIEW_LEN, StringArray,
    new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Decimal128Type, Decimal256Type, Int64Type};
use longshore_model::byte_arrays::{checked_text, from_parts};
use longshore_model::text::ParseFailure;
use longshore_model::text::calendar::{self, DATES, MICROS_PER_DAY, TIMES, TIMESTAMPS};
use longshore_model::text::number::POWERS_OF_TEN;
use longshore_model::{DataType, Result};

use super::types::Storage;

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const JULIAN_DAY_OF_1970: i128 = 2_440_588;

pub struct Decoded {
    pub array: ArrayRef,
    pub data_type: DataType,
    /// By row, the values that `array` has as NULL because the type cannot hold them, each with its text.
    pub misfits: Misfits,
}

type Misfits = BTreeMap<usize, (ParseFailure, String)>;

pub fn decode(array: &ArrayRef, storage: Storage, data_type: DataType) -> Result<Decoded> {
    let mut misfits = Misfits::new();
    let fixed = || array.as_fixed_size_binary().iter();
    let array = match storage {
        Storage::Plain | Storage::Bytes => cast(array, &data_type.arrow())?,
        Storage::Null | Storage::Nested => new_null_array(&data_type.arrow(), array.len()),
        Storage::Text => text(&without_views(array)?, &mut misfits),
        Storage::Uuid => Arc::new(StringArray::from_iter(fixed().map(|value| value.map(uuid)))),
        Storage::Interval => Arc::new(StringArray::from_iter(fixed().map(|value| value.map(interval)))),
        Storage::Decimal => decimals(array, &mut misfits),
        Storage::WideDecimal => wide_decimals(array),
        Storage::Int96 => moments(fixed().map(|value| value.map(int96)), data_type, &mut misfits)?,
        Storage::Ticks(nanos) => ticks(array, nanos, data_type, &mut misfits)?,
    };
    Ok(Decoded { array, data_type, misfits })
}

/// A view is a length of four bytes, and then a value of up to twelve, or else where a longer one is.
fn without_views(array: &ArrayRef) -> Result<BinaryArray> {
    let Some(values) = array.as_binary_view_opt() else { return Ok(cast(array, &Arrow::Binary)?.as_binary().clone()) };
    let views = values.views();
    let buffers =
        Vec::from_iter([views.inner()].into_iter().chain(values.data_buffers()).map(|buffer| buffer.as_slice()));
    let nulls = values.nulls();
    // Which values are NULL or long has no pattern that a processor could learn, so there is no branch on that.
    let part = |(row, view): (usize, &u128)| {
        let ByteView { length, buffer_index, offset, .. } = ByteView::from(*view);
        let length = select_unpredictable(nulls.is_some_and(|nulls| nulls.is_null(row)), 0, length);
        let is_long = length > MAX_INLINE_VIEW_LEN;
        let buffer = select_unpredictable(is_long, buffer_index as usize + 1, 0);
        let start = select_unpredictable(is_long, offset as usize, row * size_of::<u128>() + size_of::<u32>());
        (buffers[buffer], start..start + length as usize)
    };
    from_parts(views.iter().enumerate().map(part), view_bytes(values), values.nulls().cloned())
}

/// The length of all values, or a little more where a NULL has one.
pub fn view_bytes(values: &BinaryViewArray) -> usize {
    values.lengths().map(|length| length as usize).sum()
}

fn text(bytes: &BinaryArray, misfits: &mut Misfits) -> ArrayRef {
    Arc::new(checked_text(bytes.clone()).unwrap_or_else(|| {
        let mut checked = |row, bytes| {
            let parse_failure =
                |_| misfits.insert(row, (ParseFailure::Invalid, String::from_utf8_lossy(bytes).into_owned()));
            str::from_utf8(bytes).map_err(parse_failure).ok()
        };
        bytes.iter().enumerate().map(|(row, bytes)| checked(row, bytes?)).collect()
    }))
}

fn uuid(bytes: &[u8]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes.try_into().unwrap_or_default()));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

fn words(bytes: &[u8]) -> [u32; 3] {
    std::array::from_fn(|at| bytes.as_chunks().0.get(at).copied().map_or(0, u32::from_le_bytes))
}

/// As ISO 8601 spells a duration.
fn interval(bytes: &[u8]) -> String {
    let [months, days, millis] = words(bytes);
    format!("P{months}M{days}DT{}.{:03}S", millis / 1000, millis % 1000)
}

/// The nanoseconds since 1970.
fn int96(bytes: &[u8]) -> i128 {
    let [low, high, day] = words(bytes);
    let time = i128::from(high.cast_signed()) << 32 | i128::from(low);
    (i128::from(day.cast_signed()) - JULIAN_DAY_OF_1970) * 86_400 * NANOS_PER_SECOND + time
}

/// Nothing makes a writer keep to the precision that it states.
fn decimals(array: &ArrayRef, misfits: &mut Misfits) -> ArrayRef {
    let values = array.as_primitive::<Decimal128Type>();
    let limit = POWERS_OF_TEN[usize::from(values.precision())].unsigned_abs();
    for (row, value) in values.values().iter().enumerate() {
        if value.unsigned_abs() >= limit && values.is_valid(row) {
            misfits.insert(row, (ParseFailure::OutOfRange, with_point(value.to_string(), values.scale())));
        }
    }
    if misfits.is_empty() {
        return array.clone();
    }
    Arc::new(values.null_if_overflow_precision(values.precision()).with_data_type(array.data_type().clone()))
}

fn wide_decimals(array: &ArrayRef) -> ArrayRef {
    let texts: StringArray = match array.as_primitive_opt::<Decimal256Type>() {
        Some(values) => values.iter().map(|value| Some(with_point(value?.to_string(), values.scale()))).collect(),
        None => {
            let values = array.as_primitive::<Decimal128Type>();
            values.iter().map(|value| Some(with_point(value?.to_string(), values.scale()))).collect()
        }
    };
    Arc::new(texts)
}

fn with_point(integer: String, scale: i8) -> String {
    let Ok(scale @ 1..) = usize::try_from(scale) else { return integer };
    let (sign, digits) = integer.split_at(usize::from(integer.starts_with('-')));
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{sign}{whole}.{fraction}")
}

/// The nanoseconds of one tick of our own array, and the least and greatest count of them.
fn scale_of(data_type: DataType) -> (i64, i64, i64) {
    match data_type {
        DataType::Date => (MICROS_PER_DAY * 1000, (*DATES.start()).into(), (*DATES.end()).into()),
        DataType::Time => (1000, *TIMES.start(), *TIMES.end()),
        _ => (1000, *TIMESTAMPS.start(), *TIMESTAMPS.end()),
    }
}

fn ticks(array: &ArrayRef, nanos: i64, data_type: DataType, misfits: &mut Misfits) -> Result<ArrayRef> {
    let narrow = if array.data_type().primitive_width() == Some(4) { &cast(array, &Arrow::Int32)? } else { array };
    let counts = cast(narrow, &Arrow::Int64)?;
    let counts = counts.as_primitive::<Int64Type>();
    let (_, least, greatest) = scale_of(data_type);
    let are_in_range = counts.values().iter().fold(true, |all, count| all & (least..=greatest).contains(count));
    if *array.data_type() == data_type.arrow() && are_in_range {
        return Ok(array.clone());
    }
    moments(counts.iter().map(|count| Some(i128::from(count?) * i128::from(nanos))), data_type, misfits)
}

fn moments(nanos: impl Iterator<Item = Option<i128>>, data_type: DataType, misfits: &mut Misfits) -> Result<ArrayRef> {
    let (tick, least, greatest) = scale_of(data_type);
    let counted = |nanos: i128| match i64::try_from(nanos.div_euclid(tick.into())) {
        Ok(count) if !(least..=greatest).contains(&count) => Err(ParseFailure::OutOfRange),
        Ok(count) if i128::from(count) * i128::from(tick) == nanos => Ok(count),
        Ok(_) => Err(ParseFailure::Inexact),
        Err(_) => Err(ParseFailure::OutOfRange),
    };
    let counts = Int64Array::from_iter(nanos.enumerate().map(|(row, nanos)| {
        let nanos = nanos?;
        counted(nanos).map_err(|parse_failure| misfits.insert(row, (parse_failure, moment_text(nanos, data_type)))).ok()
    }));
    let counts: ArrayRef = if data_type == DataType::Date { cast(&counts, &Arrow::Int32)? } else { Arc::new(counts) };
    Ok(cast(&counts, &data_type.arrow())?)
}

/// With every digit, also where none of our types can hold it.
fn moment_text(nanos: i128, data_type: DataType) -> String {
    /// Past about 250,000 years, the calendar has no date.
    const MOST_SECONDS: u128 = 8_000_000_000_000;
    let seconds = nanos.div_euclid(NANOS_PER_SECOND);
    let fraction = format!(".{:09}", nanos.rem_euclid(NANOS_PER_SECOND));
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    if data_type == DataType::Time && seconds >= 0 {
        return format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    if data_type == DataType::Time || seconds.unsigned_abs() > MOST_SECONDS {
        return format!("{} seconds", with_point(nanos.to_string(), 9).trim_end_matches('0').trim_end_matches('.'));
    }
    let moment = calendar::date_time_of(seconds as i64 * 1_000_000);
    match data_type {
        DataType::Date => moment.date().to_string(),
        DataType::TimestampTz => format!("{moment}{fraction}+00:00"),
        _ => format!("{moment}{fraction}"),
    }
}
