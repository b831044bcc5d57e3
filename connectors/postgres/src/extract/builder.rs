//! The values of one column into an Arrow array.

use std::mem;

use arrow::array::{ArrayData, ArrayRef, BooleanBufferBuilder, make_array};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::ToByteSlice;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::calendar::{self, DATES, MICROS_PER_DAY, TIMES, TIMESTAMPS};
use longshore_model::text::number::{POWERS_OF_TEN, parse_decimal};
use longshore_model::text::{DecimalMark, plain_number};
use longshore_model::{Column, DataType, Result};

use crate::connection::Format;
use crate::numeric::Numeric;
use crate::types::{EPOCH_DAYS, EPOCH_MICROS};

pub struct Builder {
    column: Column,
    pub format: Format,
    /// The values, or for a type of varying size the offset at which each ends.
    slots: MutableBuffer,
    slot_bytes: usize,
    varying: Option<Vec<u8>>,
    null_rows: Vec<usize>,
}

impl Builder {
    pub fn new(column: Column) -> Self {
        let (slot_bytes, varying) = match column.data_type.arrow().primitive_width() {
            Some(width) => (width, None),
            None if column.data_type == DataType::Boolean => (1, None),
            None => (size_of::<i32>(), Some(Vec::new())),
        };
        let mut builder = Self {
            column,
            format: Format::Binary,
            slots: MutableBuffer::new(0),
            slot_bytes,
            varying,
            null_rows: Vec::new(),
        };
        builder.start_batch();
        builder
    }

    pub fn take_decimals_as_text(&mut self) {
        if matches!(self.column.data_type, DataType::Decimal(..) | DataType::AnyDecimal) {
            self.format = Format::Text;
        }
    }

    fn start_batch(&mut self) {
        if self.varying.is_some() {
            self.slots.push(0i32);
        }
    }

    /// The bytes that it takes, or `None` if it is no value of the column's type.
    #[inline]
    pub fn push(&mut self, value: &[u8], row: usize, faults: &mut Faults) -> Option<usize> {
        let long = || Some(i64::from_be_bytes(value.try_into().ok()?));
        let stored = match self.column.data_type {
            DataType::Boolean => self.store(u8::from_be_bytes(value.try_into().ok()?)),
            DataType::SmallInt => self.store(i16::from_be_bytes(value.try_into().ok()?)),
            DataType::Integer | DataType::Real => self.store(i32::from_be_bytes(value.try_into().ok()?)),
            DataType::BigInt | DataType::Double => self.store(long()?),
            DataType::Decimal(precision, scale) if self.format == Format::Text => {
                match plain_number(value, 0..value.len(), Some(DecimalMark::Point)) {
                    Some((digits, places)) if places == usize::from(scale) && fits(digits, precision) => {
                        self.store(i128::from(digits))
                    }
                    _ => self.store_any_spelling(str::from_utf8(value).ok()?, (precision, scale), row, faults),
                }
            }
            DataType::Decimal(precision, scale) => {
                let numeric = Numeric::read(value)?;
                match numeric.to_decimal(precision, scale) {
                    Some(decimal) => self.store(decimal),
                    None => self.reject(&spell_numeric(&numeric), row, faults),
                }
            }
            DataType::AnyDecimal if self.format == Format::Binary => {
                let numeric = Numeric::read(value)?;
                self.store_varying(|bytes| numeric.write_text(bytes))?
            }
            DataType::Char(_) | DataType::Varchar(_) | DataType::Text | DataType::Binary | DataType::AnyDecimal => {
                self.store_varying(|bytes| bytes.extend_from_slice(value))?
            }
            DataType::Date => match i32::from_be_bytes(value.try_into().ok()?) {
                days if DATES.contains(&days.saturating_add(EPOCH_DAYS)) => self.store(days + EPOCH_DAYS),
                i32::MAX => self.reject("infinity", row, faults),
                i32::MIN => self.reject("-infinity", row, faults),
                days => self.reject(&spell_far_day(days.into(), None), row, faults),
            },
            DataType::Time => match long()? {
                micros if TIMES.contains(&micros) => self.store(micros),
                _ => self.reject("24:00:00", row, faults),
            },
            DataType::Timestamp | DataType::TimestampTz => match long()? {
                micros if TIMESTAMPS.contains(&micros.saturating_add(EPOCH_MICROS)) => {
                    self.store(micros + EPOCH_MICROS)
                }
                i64::MAX => self.reject("infinity", row, faults),
                i64::MIN => self.reject("-infinity", row, faults),
                micros => {
                    let text =
                        spell_far_day(micros.div_euclid(MICROS_PER_DAY), Some(micros.rem_euclid(MICROS_PER_DAY)));
                    self.reject(&text, row, faults)
                }
            },
        };
        Some(stored)
    }

    pub fn push_null(&mut self, row: usize, faults: &mut Faults) -> usize {
        if !self.column.nullable {
            faults.add(row, Fault::null(&self.column.name));
        }
        self.null_rows.push(row);
        match &self.varying {
            Some(bytes) => self.slots.push(bytes.len() as i32),
            None => self.slots.extend_zeros(self.slot_bytes),
        }
        self.slot_bytes
    }

    #[inline]
    fn store<T: ToByteSlice>(&mut self, value: T) -> usize {
        self.slots.push(value);
        size_of::<T>()
    }

    #[inline]
    fn store_varying(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Option<usize> {
        let bytes = self.varying.as_mut()?;
        let start = bytes.len();
        write(bytes);
        let end = bytes.len();
        Some(end - start + self.store(end as i32))
    }

    fn store_any_spelling(
        &mut self,
        text: &str,
        (precision, scale): (u8, u8),
        row: usize,
        faults: &mut Faults,
    ) -> usize {
        match parse_decimal(text, Some(DecimalMark::Point), precision, scale) {
            Ok(decimal) => self.store(decimal),
            Err(_) => self.reject(text, row, faults),
        }
    }

    #[cold]
    fn reject(&mut self, value: &str, row: usize, faults: &mut Faults) -> usize {
        let Column { name, data_type, .. } = &self.column;
        let limit = match data_type {
            DataType::Time => "is past the last time of a day".to_owned(),
            DataType::Decimal(..) => format!("is not a value of {data_type}"),
            _ => "is outside the years 0001 to 9999".to_owned(),
        };
        let complaint = format!("{limit}; to keep it, cast the column to text in a query");
        faults.add(row, Fault::of_value(code::OUT_OF_RANGE, name, value, complaint));
        self.push_null(row, faults)
    }

    pub fn finish(&mut self, rows: usize) -> Result<ArrayRef> {
        // The next batch will be much like this one.
        let roomy = |bytes: usize| bytes + bytes / 8;
        let next = MutableBuffer::with_capacity(roomy(self.slots.len()));
        let mut slots = mem::replace(&mut self.slots, next);
        if self.column.data_type == DataType::Boolean {
            slots = MutableBuffer::collect_bool(rows, |row| slots[row] != 0);
        }
        let mut buffers = vec![Buffer::from(slots)];
        if let Some(bytes) = &mut self.varying {
            buffers.push(mem::replace(bytes, Vec::with_capacity(roomy(bytes.len()))).into());
        }
        let validity = (!self.null_rows.is_empty()).then(|| {
            let mut validity = BooleanBufferBuilder::new(rows);
            validity.append_n(rows, true);
            self.null_rows.drain(..).for_each(|row| validity.set_bit(row, false));
            validity.finish().into_inner()
        });
        self.start_batch();
        Ok(make_array(ArrayData::try_new(self.column.data_type.arrow(), rows, validity, 0, buffers, Vec::new())?))
    }
}

#[inline]
fn fits(digits: i64, precision: u8) -> bool {
    i128::from(digits.unsigned_abs()) < POWERS_OF_TEN[usize::from(precision)]
}

#[cold]
fn spell_numeric(numeric: &Numeric<'_>) -> String {
    let mut text = Vec::new();
    numeric.write_text(&mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// A day since 2000 that no type of ours holds, with any time of day, as PostgreSQL spells it.
#[cold]
fn spell_far_day(days: i64, micros: Option<i64>) -> String {
    // The calendar repeats every 400 years, and PostgreSQL's goes much further than chrono's.
    const CYCLE_DAYS: i64 = 146_097;
    let near = calendar::date_of(days.rem_euclid(CYCLE_DAYS) as i32 + EPOCH_DAYS).to_string();
    let (year, month_and_day) = near.split_at(4);
    let year = year.parse().unwrap_or(0) + 400 * days.div_euclid(CYCLE_DAYS);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    let time = micros.map(|micros| format!(" {}", calendar::date_time_of(micros).time()));
    format!("{year:04}{month_and_day}{}{era}", time.unwrap_or_default())
}
