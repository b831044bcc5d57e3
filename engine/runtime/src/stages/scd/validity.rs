//! How a table spells when a version holds. Inside the stage a time is microseconds since 1970, as a tick.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, UInt8Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType as Arrow, Date32Type, Int64Type, Schema as ArrowSchema};
use chrono_tz::Tz;
use longshore_expr::Compiled;
use longshore_model::context::Context;
use longshore_model::convert::{convert, to_text};
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::calendar::{DATES, MICROS_PER_DAY, MICROS_PER_SECOND, offset_at};
use longshore_model::text::{ColumnText, TextFormat, parse_value};
use longshore_model::{Column, DataType, Error, Result};

use super::history::OPEN;
use super::options::{Intervals, Scd, TimeStep, is_none};
use crate::stages::Planning;

const LAST_DAY: i64 = *DATES.end() as i64 * MICROS_PER_DAY;

pub struct Validity {
    /// The type of both ends.
    pub time: Column,
    /// Every start is a multiple of it.
    unit: i64,
    /// How far before the next start a version ends.
    pub step: i64,
    /// `None` is NULL.
    open_end: Option<i64>,
    zone: Tz,
}

impl Validity {
    /// `unit` is the finest that the columns hold.
    pub fn new(options: &Scd, time: Column, unit: i64, as_of: Option<DataType>, zone: Tz) -> Result<Self> {
        let unit = if time.data_type == DataType::Date { MICROS_PER_DAY } else { unit };
        let step = match (options.intervals, options.time_step) {
            (Intervals::HalfOpen, _) => 0,
            (_, None) if as_of == Some(DataType::Date) && time.data_type != DataType::TimestampTz => MICROS_PER_DAY,
            (_, None) => unit.max(MICROS_PER_SECOND),
            (_, Some(TimeStep::Day)) => MICROS_PER_DAY,
            (_, Some(TimeStep::Second)) => MICROS_PER_SECOND,
            (_, Some(TimeStep::Millisecond)) => 1000,
            (_, Some(TimeStep::Microsecond)) => 1,
        };
        if (1..unit).contains(&step) || (step == MICROS_PER_DAY && time.data_type == DataType::TimestampTz) {
            let message = format!("the {} column {:?} cannot go by such steps", time.data_type, time.name);
            return Err(Error::new(message).help("remove `time_step`").at("time_step"));
        }
        let mut validity = Self { time, unit: unit.max(step), step, open_end: Some(LAST_DAY), zone };
        if let Some(text) = options.open_end.as_deref() {
            let end = (!is_none(text)).then(|| validity.parse(text)).transpose();
            validity.open_end = end.map_err(|error| error.help("write a date or timestamp, or none").at("open_end"))?;
        }
        Ok(validity)
    }

    pub fn parse(&self, text: &str) -> Result<i64> {
        Ok(self
            .ticks(&parse_value(&self.time, self.zone, text)?, self.time.data_type, &mut Faults::default())?
            .value(0))
    }

    pub fn ticks(&self, values: &ArrayRef, from: DataType, faults: &mut Faults) -> Result<Int64Array> {
        let values = convert(values, from, &self.time, self.zone, faults)?;
        Ok(match values.as_primitive_opt::<Date32Type>() {
            Some(days) => days.unary(|days| i64::from(days) * MICROS_PER_DAY),
            None => cast(&values, &Arrow::Int64)?.as_primitive::<Int64Type>().clone(),
        })
    }

    pub fn times(&self, ticks: Int64Array) -> Result<ArrayRef> {
        Ok(match self.time.data_type {
            DataType::Date => Arc::new(ticks.unary::<_, Date32Type>(|tick| tick.div_euclid(MICROS_PER_DAY) as i32)),
            data_type => Arc::new(
                ticks
                    .reinterpret_cast::<arrow::datatypes::TimestampMicrosecondType>()
                    .with_data_type(data_type.arrow()),
            ),
        })
    }

    pub fn spell(&self, tick: i64) -> Result<String> {
        let time = self.times(Int64Array::from(vec![tick]))?;
        Ok(ColumnText::new(&time, self.time.data_type, &TextFormat::standard(self.zone))?.to_text(0))
    }

    /// The times from which rows hold. One at which no version can start gets a fault.
    pub fn starts(&self, values: &ArrayRef, from: DataType, faults: &mut Faults) -> Result<Int64Array> {
        let ticks = self.ticks(values, from, faults)?;
        for (row, tick) in ticks.iter().enumerate() {
            let parse_failure = |code, complaint: &str| {
                Ok::<_, Error>(Fault::new(code, format!("as_of: {} {complaint}", self.spell(ticks.value(row))?)))
            };
            let fault = match tick {
                None => Fault::new(code::NULL_VALUE, "as_of: the value is NULL"),
                Some(tick) if tick % self.unit != 0 => {
                    parse_failure(code::PRECISION_LOSS, "is finer than the dimension's intervals")?
                }
                Some(tick) if tick >= self.open_end.unwrap_or(LAST_DAY) => {
                    parse_failure(code::OUT_OF_RANGE, "is not before the open end")?
                }
                Some(_) => continue,
            };
            faults.add(row, fault);
        }
        Ok(ticks)
    }

    /// The value of an expression that reads no column.
    pub fn constant(&self, expression: &Compiled) -> Result<i64> {
        let mut faults = Faults::default();
        let nothing = RecordBatch::new_empty(Arc::new(ArrowSchema::empty()));
        let value = expression.evaluate_where(&BooleanBuffer::new_set(1), &mut &nothing, &mut faults)?;
        let tick = self.starts(&value, expression.data_type(), &mut faults)?.value(0);
        faults.into_result().map(|()| tick)
    }

    pub fn run_start(&self, context: &Context) -> i64 {
        let instant = context.started_at.timestamp_micros();
        let offset = if self.time.data_type == DataType::TimestampTz { 0 } else { offset_at(instant, self.zone) };
        let tick = instant + i64::from(offset) * MICROS_PER_SECOND;
        tick - tick.rem_euclid(self.unit)
    }

    pub fn read_end(&self, stored: Option<i64>) -> Option<i64> {
        if stored == self.open_end { Some(OPEN) } else { stored.map(|end| end + self.step) }
    }

    /// What is only shown has no NULL for an open end, so that a range can find it.
    pub fn written_end(&self, end: i64, is_shown: bool) -> Option<i64> {
        if end == OPEN { self.open_end.or(is_shown.then_some(LAST_DAY)) } else { Some(end - self.step) }
    }
}

pub struct Flag {
    pub column: Column,
    /// That of the current version, and that of the others.
    values: ArrayRef,
}

impl Flag {
    pub fn new(column: Column, given: &[String], planning: &Planning) -> Result<Self> {
        let default = match column.data_type {
            DataType::Boolean => ["true", "false"],
            data_type if data_type.is_number() => ["1", "0"],
            _ => ["Y", "N"],
        };
        let texts = if given.is_empty() { default.map(String::from).to_vec() } else { given.to_vec() };
        if !matches!(&texts[..], [yes, no] if yes != no) {
            let help = "write that of the current version, and then that of the others, as in [Y, N]";
            return Err(Error::new("a flag has two different values").help(help).at("flag_values"));
        }
        let values = planning.constants(&column, &texts).map_err(|error| error.at("flag_values"))?;
        Ok(Self { column, values })
    }

    /// NULL is not current. A value that is neither of the two gives NULL.
    pub fn read(&self, stored: &ArrayRef) -> Result<BooleanArray> {
        let text = |values| to_text(values, self.column.data_type, &TextFormat::standard(Tz::UTC));
        let own = text(&self.values)?;
        let stored = text(stored)?;
        let meaning = |flag: &str| (0..2).find(|at| own.value(*at) == flag.trim_end_matches(' ')).map(|at| at == 0);
        Ok(stored.iter().map(|flag| flag.map_or(Some(false), meaning)).collect())
    }

    pub fn write(&self, flags: impl Iterator<Item = Option<bool>>) -> Result<ArrayRef> {
        Ok(take(&self.values, &flags.map(|flag| flag.map(|flag| u8::from(!flag))).collect::<UInt8Array>(), None)?)
    }
}
