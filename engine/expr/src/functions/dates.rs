//! Dates. Those that take one also take a timestamp, and use its day.

use chrono::{Datelike, Months, NaiveDate, Weekday};
use longshore_model::rejects::code;
use longshore_model::text::calendar::{DATES, MICROS_PER_DAY, date_of, days_of};

use super::arguments::{Arguments, Fallible};
use super::times::now;
use super::{Function, plain};
use crate::Value;
use crate::value::{Outcome, Problem};

/// The Julian day of 1970-01-01.
const JULIAN_EPOCH: i64 = 2_440_588;

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    plain("CurrentDate() -> date", "The day on which the job started, in its time zone.", "CurrentDate()", |a| date(now(a).div_euclid(MICROS_PER_DAY))),
    plain("DateFromComponents(year: integer, month: integer, day: integer) -> date", "The date of these parts.",
        "DateFromComponents(2026, 1, 31) = 2026-01-31", |a| date(components(a)?)),
    plain("DateFromDaysSince|DateFromDaysSince2(days: integer[, base: date]) -> date", "That many days after the base, or after 1970-01-01.",
        "DateFromDaysSince(31, '2026-01-01') = 2026-02-01", |a| date(a.whole(0).saturating_add(a.whole(1)))),
    plain("DaysSinceFromDate|DaysSinceFromDate2(date, base: date) -> integer", "The days from the base to the date.",
        "DaysSinceFromDate('2026-03-01', '2026-02-01') = 28", |a| Ok((a.whole(0) - a.whole(1)).into())),
    plain("DateOffsetByDays(date, days: integer) -> date", "That many days later.", "DateOffsetByDays('2026-01-31', -31) = 2025-12-31",
        |a| date(a.whole(0).saturating_add(a.whole(1)))),
    plain("DateOffsetByComponents(date, years: integer, months: integer, days: integer) -> date",
        "That much later. A day that the month lacks becomes its last.", "DateOffsetByComponents('2026-01-31', 0, 1, 0) = 2026-02-28",
        |a| date(offset(a.whole(0), a, 1)?)),
    plain("DateFromJulianDay(day: integer) -> date", "The date of a Julian day.", "DateFromJulianDay(2451545) = 2000-01-01",
        |a| date(a.whole(0).saturating_sub(JULIAN_EPOCH))),
    plain("JulianDayFromDate(date) -> integer", "Its Julian day.", "JulianDayFromDate('2000-01-01') = 2451545", |a| Ok((a.whole(0) + JULIAN_EPOCH).into())),
    plain("YearFromDate(date) -> integer", "Its year.", "YearFromDate('2026-01-31') = 2026", |a| part(day(a).year())),
    plain("MonthFromDate(date) -> integer", "Its month.", "MonthFromDate('2026-01-31') = 1", |a| part(day(a).month())),
    plain("MonthDayFromDate(date) -> integer", "Its day of the month.", "MonthDayFromDate('2026-01-31') = 31", |a| part(day(a).day())),
    plain("YeardayFromDate(date) -> integer", "Its day of the year.", "YeardayFromDate('2026-02-01') = 32", |a| part(day(a).ordinal())),
    plain("YearweekFromDate(date) -> integer", "Its ISO week.", "YearweekFromDate('2027-01-01') = 53", |a| part(day(a).iso_week().week())),
    plain("WeekdayFromDate(date[, origin]) -> integer", "The days since the last Sunday, or since that weekday.",
        "WeekdayFromDate('2026-01-31', 'Mon') = 5", |a| part(day(a).weekday().days_since(weekday(a.text_or(1, "Sun"))?))),
    plain("DaysInMonth(date) -> integer", "The length of its month.", "DaysInMonth('2028-02-10') = 29", |a| part(day(a).num_days_in_month())),
    plain("DaysInYear(date) -> integer", "The length of its year.", "DaysInYear('2100-06-01') = 365", |a| part(365 + i32::from(day(a).leap_year()))),
    plain("NextWeekdayFromDate(date, weekday) -> date", "The first such weekday on or after it.",
        "NextWeekdayFromDate('2026-01-31', 'Monday') = 2026-02-02", |a| nth_weekday(a, 1)),
    plain("PreviousWeekdayFromDate(date, weekday) -> date", "The last such weekday on or before it.",
        "PreviousWeekdayFromDate('2026-01-31', 'Monday') = 2026-01-26", |a| nth_weekday(a, -1)),
    plain("NthWeekdayFromDate(date, weekday, count: integer) -> date", "Counts such weekdays from it, backwards if negative.",
        "NthWeekdayFromDate('2026-11-01', 'Thu', 4) = 2026-11-26", |a| nth_weekday(a, a.whole(2))),
    plain("NextValidDate(text) -> text", "An ISO date as it is, or the first day of the next month if its day is past the end of its own.",
        "NextValidDate('2026-02-30') = 2026-03-01", next_valid),
    plain("ConvertDatum(text, years) -> text", "Turns day, month and year round, in a text of digits whose year is `YYYY` or `YY`.",
        "ConvertDatum('310126', 'YY') = 260131", |a| match (a.text(0), a.text(1).len()) {
            (text, years @ (2 | 4)) if text.len() == 4 + years && text.bytes().all(|byte| byte.is_ascii_digit()) => {
                Ok([&text[4..], &text[2..4], &text[..2]].concat().into())
            }
            (text, _) => Err(Problem::invalid(text, &format!("is not DDMM{}", a.text(1)))),
        }),
];

pub fn outside_the_calendar() -> Box<Problem> {
    Problem::new(code::OUT_OF_RANGE, "the result is outside the years 0001 to 9999")
}

fn date(days: i64) -> Outcome<'static> {
    i32::try_from(days).ok().filter(|days| DATES.contains(days)).map(Value::Date).ok_or_else(outside_the_calendar)
}

fn day(a: Arguments<'_>) -> NaiveDate {
    date_of(a.whole(0) as i32)
}

fn part(value: impl Into<i64>) -> Outcome<'static> {
    Ok(value.into().into())
}

/// The days of the year, month and day that are the first three arguments.
pub fn components(a: Arguments<'_>) -> Fallible<i64> {
    let [year, month, day] = [0, 1, 2].map(|at| u32::try_from(a.whole(at)).unwrap_or(0));
    let wrong = |_| Problem::invalid(&format!("{}-{}-{}", a.whole(0), a.whole(1), a.whole(2)), "is not a valid date");
    days_of(year, month, day).map(i64::from).map_err(wrong)
}

/// `days`, moved by the years, months and days that are the arguments from `first` on.
pub fn offset(days: i64, a: Arguments<'_>, first: usize) -> Fallible<i64> {
    let months = a.whole(first).saturating_mul(12).saturating_add(a.whole(first + 1));
    let shift = if months < 0 { NaiveDate::checked_sub_months } else { NaiveDate::checked_add_months };
    let moved =
        u32::try_from(months.unsigned_abs()).ok().and_then(|months| shift(date_of(days as i32), Months::new(months)));
    Ok(i64::from(moved.ok_or_else(outside_the_calendar)?.to_epoch_days()).saturating_add(a.whole(first + 2)))
}

fn weekday(name: &str) -> Fallible<Weekday> {
    name.trim().parse().map_err(|_| Problem::invalid(name, "is not the name of a weekday"))
}

fn nth_weekday(a: Arguments<'_>, count: i64) -> Outcome<'static> {
    let own = day(a).weekday();
    let wanted = weekday(a.text(1))?;
    let nearest = if count < 0 { -i64::from(own.days_since(wanted)) } else { i64::from(wanted.days_since(own)) };
    date((a.whole(0) + nearest).saturating_add((count - count.signum()).saturating_mul(7)))
}

fn next_valid(a: Arguments<'_>) -> Outcome<'_> {
    let parts: Option<Vec<u32>> = a.text(0).split('-').map(|part| part.parse().ok()).collect();
    let days = match parts.as_deref() {
        Some(&[year @ ..10_000, month @ 1..=12, day @ (1..)]) => {
            days_of(year, month, day).or(days_of(year + month / 12, month % 12 + 1, 1)).ok()
        }
        _ => None,
    };
    Ok(Value::Date(days.ok_or_else(|| Problem::invalid(a.text(0), "is not near a date"))?).spelled(a.zone()).into())
}
