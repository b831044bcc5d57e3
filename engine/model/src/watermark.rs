//! How far an incremental source has been read. It moves after all else has committed.
//!
//! Before anything is published it is marked as unsettled, so the next run knows of a crash in between.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Int64Type};
use chrono_tz::Tz;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::connector::{CommitFailure, CommitPhase, Stage, Transaction};
use crate::context::Context;
use crate::messages::Code;
use crate::state::{Kept, Kind, Purpose, id_of};
use crate::text::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, TIMESTAMPS, date_of, date_time_of};
use crate::text::{ColumnText, Spelling, parse_value};
use crate::{Column, DataType, Error, Result};

/// Reads only the rows that have come since the last run that committed.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Incremental {
    /// A column whose value grows with each new or changed row. A run reads the rows above its greatest value so far.
    pub column: String,
    /// The first run reads only the rows above this value. By default it reads all.
    pub initial: Option<String>,
    /// Reads again from this far below the watermark, for rows that commit late: a number, or a time such as `30s`,
    /// `10m`, `2h` or `3d`. The rows must go to keyed methods.
    pub lookback: Option<String>,
}

/// The least value to read.
pub struct Floor {
    /// In the standard spelling.
    pub text: String,
    pub is_inclusive: bool,
}

/// What an incremental stage reads.
pub struct Origin {
    /// The table or query, with its condition.
    pub rows: String,
    /// Of the database. It is equal for all spellings that are known to be the same.
    pub address: String,
    /// The database, for messages.
    pub name: String,
}

pub struct Watermark {
    pub column: Column,
    /// `None` reads everything.
    pub floor: Option<Floor>,
    pub looks_back: bool,
    /// As the run found it.
    pub kept: Kept,
    context: Arc<Context>,
    reached: Mutex<Option<String>>,
    publishes_early: AtomicBool,
}

/// One value, as it is stored.
pub fn spelled(value: &ArrayRef, row: usize, data_type: DataType) -> Result<String> {
    Ok(ColumnText::new(value, data_type, &Spelling::standard(Tz::UTC))?.to_text(row))
}

impl Watermark {
    /// Errors point inside `options`.
    pub fn open(options: &Incremental, column: &Column, origin: &Origin, stage: &Stage) -> Result<Self> {
        let (context, data_type) = (&stage.context, column.data_type);
        if matches!(data_type, DataType::Boolean | DataType::Real | DataType::Double | DataType::Time)
            || (column.native.is_some() && data_type.is_text())
        {
            let kind = column.native.as_ref().map_or(data_type.to_string(), |native| native.sql.clone());
            return Err(Error::new(format!("{:?} is {kind}, which cannot be a watermark", column.name))
                .help("choose a column that is an integer, decimal, date, timestamp, text or binary")
                .at("column"));
        }
        let id = id(&context.job, &stage.name, &column.name, &origin.rows, &origin.address);
        let source = format!("{} in {} of {}", column.name, origin.rows, origin.name);
        let kept = Kept::open(stage, Kind::Watermark, id, &source, data_type)?;
        let standard = |text: &str| spelled(&parse_value(column, context.zone, text)?, 0, data_type);
        let initial = options.initial.as_deref().map(standard).transpose().map_err(|error| error.at("initial"))?;
        let distance = options.lookback.as_deref().map(|text| distance(text, data_type)).transpose()?;
        let mark = kept.value.as_deref().map(standard).transpose().map_err(|error| {
            let help = "if the column's type has changed, give the value with longshore state set";
            Error::new(error.message()).context(kept.describe()).help(help).at("column")
        })?;
        if !kept.is_stored && context.state.purpose() != Purpose::Change {
            check_new_source(&kept, &origin.address, context)?;
        }
        let floor = match (mark, distance) {
            (Some(mark), Some(distance)) => {
                below(&mark, distance, column)?.map(|text| Floor { text, is_inclusive: true })
            }
            (mark, _) => mark.or(initial).map(|text| Floor { text, is_inclusive: false }),
        };
        Ok(Self {
            column: column.clone(),
            floor,
            looks_back: distance.is_some(),
            reached: Mutex::new(kept.value.clone()),
            kept,
            context: context.clone(),
            publishes_early: AtomicBool::new(false),
        })
    }

    /// `value` is above the stored one, and above any that came before.
    pub fn reach(&self, value: String) {
        *self.reached.lock() = Some(value);
    }

    pub fn note_early_publishing(&self) {
        self.publishes_early.store(true, Relaxed);
    }

    fn unsettle(&self, pending: Option<String>) -> Result<()> {
        self.kept.unsettled(pending).save(&self.context)
    }
}

fn id(job: &str, stage: &str, column: &str, rows: &str, address: &str) -> String {
    id_of(&["watermark", job, stage, &format!("{rows} of {address}"), column])
}

/// Only its id records the address, so that is made again from each way to read its words.
fn is_at(kept: &Kept, address: &str) -> bool {
    kept.source.split_once(" in ").is_some_and(|(column, rest)| {
        rest.match_indices(" of ").any(|(end, _)| id(&kept.job, &kept.stage, column, &rest[..end], address) == kept.id)
    })
}

/// Nothing tells a database that has a new address from another one, so the user has to.
fn check_new_source(kept: &Kept, address: &str, context: &Context) -> Result<()> {
    let others = kept.other_watermarks(context)?;
    if let Some(Kept { source, .. }) = others.iter().find(|other| !is_at(other, address)) {
        let command = |verb: &str| format!("longshore state {verb} JOB.yaml {:?}", kept.stage);
        let (carry, reset) = (command("move"), command("reset"));
        return Err(Error::new(format!(
            "this source has no watermark at {address}, so its rows might be read twice: the stage has one at another \
             address, for {source}"
        ))
        .help(format!(
            "with this run's parameters, run {carry} to carry that over, or {reset} to start afresh in another database"
        )));
    }
    if let Some(Kept { source, .. }) = others.first() {
        let warning = format!("this source has no watermark, and is read from its start; there is one for {source}");
        context.warnings.add(&kept.stage, Code::NewWatermark, warning);
    }
    Ok(())
}

/// In microseconds for a column with dates.
fn distance(text: &str, data_type: DataType) -> Result<i128> {
    let (units, help): (&[(&str, i64)], _) = match data_type {
        _ if data_type.is_number() => (&[("", 1)], "write a whole number"),
        _ if data_type.has_date() => (
            &[
                ("s", MICROS_PER_SECOND),
                ("m", 60 * MICROS_PER_SECOND),
                ("h", 3600 * MICROS_PER_SECOND),
                ("d", MICROS_PER_DAY),
            ],
            "write whole seconds, minutes, hours or days, as in 30s, 10m, 2h or 3d",
        ),
        _ => (&[], "remove `lookback`, or choose a column with numbers or dates"),
    };
    let in_unit = |(suffix, unit): &(&str, i64)| {
        Some(i128::from(text.trim().strip_suffix(suffix)?.trim().parse::<u64>().ok()?) * i128::from(*unit))
    };
    let distance = if text.trim() == "0" { Some(0) } else { units.iter().find_map(in_unit) };
    distance.ok_or_else(|| Error::new(format!("{text:?} is no distance in a {data_type}")).help(help).at("lookback"))
}

/// `None` where that is below all values of the column.
fn below(mark: &str, distance: i128, column: &Column) -> Result<Option<String>> {
    let data_type = column.data_type;
    let text = if distance == 0 {
        Some(mark.to_owned())
    } else if data_type.is_number() {
        let (whole, fraction) = mark.split_once('.').unwrap_or((mark, ""));
        let rounding = i128::from(whole.starts_with('-') && !fraction.is_empty());
        whole.parse::<i128>().ok().and_then(|whole| whole.checked_sub(distance + rounding)).map(|low| low.to_string())
    } else {
        let count = cast(&parse_value(column, Tz::UTC, mark)?, &Arrow::Int64)?.as_primitive::<Int64Type>().value(0);
        let micros = i128::from(count) * if data_type == DataType::Date { MICROS_PER_DAY.into() } else { 1 };
        let low = i64::try_from(micros - distance).ok().filter(|low| TIMESTAMPS.contains(low));
        low.map(|low| match data_type {
            DataType::Date => date_of(low.div_euclid(MICROS_PER_DAY) as i32).to_string(),
            _ => date_time_of(low).to_string(),
        })
    };
    text.and_then(|text| parse_value(column, Tz::UTC, &text).ok()).map(|low| spelled(&low, 0, data_type)).transpose()
}

impl Transaction for Arc<Watermark> {
    fn describe(&self) -> String {
        self.kept.describe()
    }

    fn phase(&self) -> CommitPhase {
        CommitPhase::Afterwards
    }

    fn begin(&mut self) -> Result<()> {
        if self.publishes_early.load(Relaxed) { self.unsettle(None) } else { Ok(()) }
    }

    fn prepare(&mut self) -> Result<()> {
        let reached = self.reached.lock().clone();
        if reached == self.kept.value { Ok(()) } else { self.unsettle(reached) }
    }

    fn commit(&mut self) -> Result<(), CommitFailure> {
        self.kept.settled_at(self.reached.lock().clone()).save(&self.context).map_err(CommitFailure::NotCommitted)
    }

    fn roll_back(&mut self) -> Option<String> {
        None
    }

    fn after_clean_failure(&mut self) {
        if let Err(error) = self.kept.save(&self.context) {
            self.context.warnings.add(&self.kept.stage, Code::WatermarkNotSaved, error);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_lookback_is_refused_or_gives_a_floor_that_is_not_above_the_mark() {
        let marks = proptest::sample::select(&[
            ("bigint", "-9223372036854775807"),
            ("decimal", "0.5"),
            ("date", "0001-03-01"),
            ("timestamp", "9999-12-31 23:59:59"),
        ]);
        longshore_fuzz::search(1_000, (marks, " ?[-+]?[0-9]{0,21} ?[smhdé]?"), |((data_type, mark), text)| {
            let column = Column::new("c", data_type.parse().unwrap());
            let Ok(distance) = distance(&text, column.data_type) else { return };
            let Some(floor) = below(mark, distance, &column).unwrap() else { return };
            match column.data_type.is_number() {
                true => assert!(floor.parse::<f64>().unwrap() <= mark.parse().unwrap()),
                false => assert!(*floor <= *mark),
            }
        });
    }

    #[test]
    fn a_lookback_never_falls_short() {
        for (data_type, mark, lookback, expected) in [
            ("bigint", "9007199254740993", "2", Some("9007199254740991")),
            ("smallint", "5", "40000", None),
            ("decimal(9,2)", "-0.50", "1", Some("-2.00")),
            ("date", "2026-03-01", "1h", Some("2026-02-28")),
            ("date", "0001-01-02", "3d", None),
            ("timestamp", "2026-01-31 10:00:00.000001", "10m", Some("2026-01-31 09:50:00.000001")),
            ("timestamptz", "2026-01-31 10:00:00+00:00", "1 d", Some("2026-01-30 10:00:00+00:00")),
            ("text", "b", "0", Some("b")),
        ] {
            let column = Column::new("c", data_type.parse().unwrap());
            let floor = below(mark, distance(lookback, column.data_type).unwrap(), &column).unwrap();
            assert_eq!(floor.as_deref(), expected, "{lookback} below {mark}");
        }
        assert!(distance("10", DataType::Date).is_err() && distance("1h", DataType::Integer).is_err());
    }
}
