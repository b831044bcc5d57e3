//! Times and timestamps. A zoned timestamp is taken by what the clocks of the job's zone show, except where seconds
//! are counted.

use chrono_tz::Tz;
use longshore_model::DataType;
use longshore_model::text::TextFormat;
use longshore_model::text::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND};

use super::arguments::{Arguments, Fallible};
use super::{Function, dates, plain};
use crate::cast::{in_range, misfit_of};
use crate::operators::exact::Rounding;
use crate::value::{Outcome, Problem};
use crate::{Exact, Value};

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    plain("CurrentTimestamp() -> timestamp", "When the job started, to the second.", "CurrentTimestamp()", |a| timestamp(whole_seconds(now(a)))),
    plain("CurrentTimestampMS() -> timestamp", "The same, to the microsecond.", "CurrentTimestampMS()", |a| timestamp(now(a).into())),
    plain("CurrentTime() -> time", "The time of day at which the job started, to the second.", "CurrentTime()", |a| time(whole_seconds(now(a)))),
    plain("CurrentTimeMS() -> time", "The same, to the microsecond.", "CurrentTimeMS()", |a| time(now(a).into())),
    plain("TimeDate() -> text", "When the job started, as in `08:05:00 31 Jan 2026`.", "TimeDate()",
        |a| Ok(calendar::date_time_of(now(a)).format("%H:%M:%S %d %b %Y").to_string().into())),
    plain("HoursFromTime(time) -> integer", "Its hour.", "HoursFromTime('08:05:09') = 8", |a| Ok((seconds(a) / 3600).into())),
    plain("MinutesFromTime(time) -> integer", "Its minute.", "MinutesFromTime('08:05:09') = 5", |a| Ok((seconds(a) / 60 % 60).into())),
    plain("SecondsFromTime(time) -> decimal", "Its second, with any fraction.", "SecondsFromTime('08:05:09.5') = 9.5",
        |a| in_seconds(a.whole(0) % (60 * MICROS_PER_SECOND))),
    plain("MicroSecondsFromTime(time) -> integer", "The fraction of its second, in millionths.", "MicroSecondsFromTime('08:05:09.5') = 500000",
        |a| Ok((a.whole(0) % MICROS_PER_SECOND).into())),
    plain("MidnightSecondsFromTime(time) -> decimal", "The seconds since midnight.", "MidnightSecondsFromTime('01:00:01') = 3601", |a| in_seconds(a.whole(0))),
    plain("TimeFromComponents(hour: integer, minute: integer, second: integer[, microsecond: integer]) -> time", "The time of these parts.",
        "TimeFromComponents(8, 5, 0) = 08:05:00", |a| time(clock(a, 0, a.whole(3))?)),
    plain("TimeFromMidnightSeconds(seconds: number) -> time", "That many seconds after midnight.", "TimeFromMidnightSeconds(90.5) = 00:01:30.5", |a| {
        let micros = Some(micros(a, 0)?).filter(|micros| (0..MICROS_PER_DAY.into()).contains(micros));
        time(micros.ok_or_else(|| Problem::invalid(&a.values[0].spelled(a.zone()), "is not a second of a day"))?)
    }),
    plain("TimeOffsetBySeconds(time, seconds: number) -> time", "That many seconds later, round the clock.", "TimeOffsetBySeconds('23:59:00', 120) = 00:01:00",
        |a| time(i128::from(a.whole(0)) + micros(a, 1)?)),
    plain("TimeOffsetByComponents(time, hours: integer, minutes: integer, seconds: number) -> time", "That much later, round the clock.",
        "TimeOffsetByComponents('08:00:00', -9, 0, 0) = 23:00:00", |a| time(i128::from(a.whole(0)) + span(a, 1)?)),
    plain("TimestampFromDateTime|TimestampFromDate(date[, time]) -> timestamp", "That time on that day, or its start.",
        "TimestampFromDateTime('2026-01-31', '08:05:00') = 2026-01-31 08:05:00", |a| timestamp((a.whole(0) * MICROS_PER_DAY + a.whole(1)).into())),
    plain("TimestampFromTime|TimestampFromTime2(time, base: timestamp) -> timestamp", "That time on the day of the base.",
        "TimestampFromTime('17:00:00', '2026-01-31 08:05:00') = 2026-01-31 17:00:00",
        |a| timestamp((a.whole(1).div_euclid(MICROS_PER_DAY) * MICROS_PER_DAY + a.whole(0)).into())),
    plain("TimestampFromSecondsSince|TimestampFromSecondsSince2|TimestampFromTimet(seconds: number[, base: timestamp]) -> timestamp",
        "That many seconds after the base, or after the start of 1970.", "TimestampFromTimet(86400) = 1970-01-02 00:00:00",
        |a| timestamp(i128::from(a.whole(1)) + micros(a, 0)?)),
    plain("SecondsSinceFromTimestamp|SecondsSinceFromTimestamp2(timestamp: moment, base: moment) -> decimal", "The seconds from the base to it.",
        "SecondsSinceFromTimestamp('2026-01-31 08:05:00', '2026-01-31 08:00:00') = 300", |a| in_seconds(a.whole(0) - a.whole(1))),
    plain("TimetFromTimestamp(timestamp: moment) -> bigint", "The whole seconds since the start of 1970.", "TimetFromTimestamp('1970-01-02 00:00:00') = 86400",
        |a| Ok(a.whole(0).div_euclid(MICROS_PER_SECOND).into())),
    plain("TimestampOffsetBySeconds(timestamp: moment, seconds: number) -> same", "That many seconds later.",
        "TimestampOffsetBySeconds('2026-01-31 23:59:59', 1) = 2026-02-01 00:00:00", |a| like_first(a, timestamp(i128::from(a.whole(0)) + micros(a, 1)?)?)),
    plain("TimestampOffsetByComponents(timestamp, years: integer, months: integer, days: integer, hours: integer, minutes: integer, seconds: number) -> timestamp",
        "That much later.", "TimestampOffsetByComponents('2026-01-31 08:00:00', 1, 0, 0, 0, 30, 0) = 2027-01-31 08:30:00", |a| {
            let days = i128::from(dates::offset(a.whole(0).div_euclid(MICROS_PER_DAY), a, 1)?);
            timestamp(days * i128::from(MICROS_PER_DAY) + i128::from(a.whole(0).rem_euclid(MICROS_PER_DAY)) + span(a, 4)?)
        }),
    plain("ConvertTimeZone(year: integer, month: integer, day: integer, hour: integer, minute: integer, second: integer, from, to) -> text",
        "What the clocks of one zone show when those of another show this. A zone is a name such as `Europe/Oslo`, or one of North America's abbreviations.",
        "ConvertTimeZone(2026, 7, 1, 12, 0, 0, 'UTC', 'Europe/Oslo') = 2026-07-01 14:00:00", convert_zone),
];

/// What the clocks of the job's zone showed at its start.
pub fn now(a: Arguments<'_>) -> i64 {
    clocks_of(a.zone(), a.context().started_at.timestamp_micros())
}

fn clocks_of(zone: Tz, instant: i64) -> i64 {
    instant + i64::from(calendar::offset_at(instant, zone)) * MICROS_PER_SECOND
}

fn whole_seconds(micros: i64) -> i128 {
    (micros - micros.rem_euclid(MICROS_PER_SECOND)).into()
}

fn seconds(a: Arguments<'_>) -> i64 {
    a.whole(0) / MICROS_PER_SECOND
}

fn in_seconds(micros: i64) -> Outcome<'static> {
    Ok(Value::Exact(Exact { digits: micros.into(), scale: 6 }.trimmed()))
}

fn time(micros: i128) -> Outcome<'static> {
    Ok(Value::Time(micros.rem_euclid(MICROS_PER_DAY.into()) as i64))
}

fn timestamp(micros: i128) -> Outcome<'static> {
    i64::try_from(micros)
        .ok()
        .and_then(|micros| in_range(micros).ok())
        .map(Value::Timestamp)
        .ok_or_else(dates::outside_the_calendar)
}

/// A timestamp that was computed from an instant is one.
fn like_first(a: Arguments<'_>, result: Value<'static>) -> Outcome<'static> {
    Ok(match (&a.values[0], result) {
        (Value::Instant(_), Value::Timestamp(micros)) => Value::Instant(micros),
        (_, result) => result,
    })
}

/// An argument that counts seconds.
fn micros(a: Arguments<'_>, at: usize) -> Fallible<i128> {
    Ok(a.exact(at)?.fitted(30, 6, Some(Rounding::Nearest)).map_err(|_| Problem::overflow())?.digits)
}

/// The hours, minutes and seconds that are the arguments from `first` on.
fn span(a: Arguments<'_>, first: usize) -> Fallible<i128> {
    let minutes = i128::from(a.whole(first)) * 60 + i128::from(a.whole(first + 1));
    Ok(minutes * 60 * i128::from(MICROS_PER_SECOND) + micros(a, first + 2)?)
}

/// The same, where they must be a time of day.
fn clock(a: Arguments<'_>, first: usize, fraction: i64) -> Fallible<i128> {
    match ([0, 1, 2].map(|at| a.whole(first + at)), fraction) {
        ([0..24, 0..60, 0..60], 0..MICROS_PER_SECOND) => Ok(span(a, first)? + i128::from(fraction)),
        ([hour, minute, second], _) => {
            Err(Problem::invalid(&format!("{hour}:{minute}:{second}.{fraction}"), "is not a valid time"))
        }
    }
}

fn zone(name: &str) -> Fallible<Tz> {
    const HOURS_BEHIND: [(&str, u8); 8] =
        [("EDT", 4), ("EST", 5), ("CDT", 5), ("CST", 6), ("MDT", 6), ("MST", 7), ("PDT", 7), ("PST", 8)];
    let fixed = HOURS_BEHIND.iter().find(|(known, _)| *known == name).map(|(_, hours)| format!("Etc/GMT+{hours}"));
    fixed.as_deref().unwrap_or(name).parse().map_err(|_| Problem::invalid(name, "is not a time zone"))
}

fn convert_zone(a: Arguments<'_>) -> Outcome<'_> {
    let from = zone(a.text(6))?;
    let to = zone(a.text(7))?;
    let clocks = dates::components(a)? * MICROS_PER_DAY + clock(a, 3, 0)? as i64;
    let skipped = |parse_failure| {
        misfit_of(
            parse_failure,
            &Value::Timestamp(clocks).spelled(from),
            DataType::Timestamp,
            &TextFormat::standard(from),
        )
    };
    Ok(timestamp(clocks_of(to, calendar::instant_of(clocks, from).map_err(skipped)?).into())?.spelled(to).into())
}
