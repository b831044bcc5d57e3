//! Days and microseconds since 1970, as Arrow counts them.

use std::ops::RangeInclusive;

use chrono::{DateTime, LocalResult, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;

use super::ParseFailure;

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// 0001-01-01 to 9999-12-31.
pub const DATES: RangeInclusive<i32> = -719_162..=2_932_896;
pub const TIMESTAMPS: RangeInclusive<i64> =
    *DATES.start() as i64 * MICROS_PER_DAY..=(*DATES.end() as i64 + 1) * MICROS_PER_DAY - 1;
pub const TIMES: RangeInclusive<i64> = 0..=MICROS_PER_DAY - 1;

/// The next two count from 1 March of the year 0, so that a leap day ends its year. Every date that is read or written
/// passes through one of them, where a call of chrono would show in the time of a job.
const DAYS_BEFORE_1970: i32 = 719_468;

#[inline]
pub fn days_of(year: u32, month: u32, day: u32) -> Result<i32, ParseFailure> {
    if !(1..=9999).contains(&year) {
        return Err(if (1..=12).contains(&month) { ParseFailure::OutOfRange } else { ParseFailure::Invalid });
    }
    const DAYS_IN_MONTH: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let is_in_every_year = DAYS_IN_MONTH.get(month as usize).is_some_and(|days| day.wrapping_sub(1) < u32::from(*days));
    if !is_in_every_year && NaiveDate::from_ymd_opt(year.cast_signed(), month, day).is_none() {
        return Err(ParseFailure::Invalid);
    }
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (month * 153 + 2) / 5 + day - 1;
    Ok(days.cast_signed() - DAYS_BEFORE_1970)
}

/// The year, month and day of one of [`DATES`].
#[inline]
pub fn fields_of(days: i32) -> (u32, u32, u32) {
    // In quarter days, every century and every year in one has the same length.
    let quarters = (days.clamp(*DATES.start(), *DATES.end()) + DAYS_BEFORE_1970).cast_unsigned() * 4 + 3;
    let in_century = (quarters % 146_097) | 3;
    let year = quarters / 146_097 * 100 + in_century / 1461;
    let in_year = in_century % 1461 / 4;
    let month = (in_year * 5 + 2) / 153;
    let day = (in_year * 5 + 2) % 153 / 5 + 1;
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

#[inline]
pub fn date_of(days: i32) -> NaiveDate {
    NaiveDate::from_epoch_days(days).unwrap_or(NaiveDate::MAX)
}

pub fn date_time_of(micros: i64) -> NaiveDateTime {
    DateTime::from_timestamp_micros(micros).map_or(NaiveDateTime::MAX, |instant| instant.naive_utc())
}

/// The seconds by which `zone` is ahead of UTC at an instant.
pub fn offset_at(instant: i64, zone: Tz) -> i32 {
    if zone == Tz::UTC { 0 } else { zone.offset_from_utc_datetime(&date_time_of(instant)).fix().local_minus_utc() }
}

/// The same when its clocks show `wall_clock`: the first time, where that is twice.
pub fn offset_of_clocks(wall_clock: i64, zone: Tz) -> i32 {
    let offset = zone.offset_from_local_datetime(&date_time_of(wall_clock)).earliest();
    offset.map_or_else(|| offset_at(wall_clock, zone), |offset| offset.fix().local_minus_utc())
}

/// The instant at which the clocks of `zone` show `wall_clock`.
pub fn instant_of(wall_clock: i64, zone: Tz) -> Result<i64, ParseFailure> {
    if zone == Tz::UTC {
        return Ok(wall_clock);
    }
    match zone.offset_from_local_datetime(&date_time_of(wall_clock)) {
        LocalResult::Single(offset) => Ok(wall_clock - i64::from(offset.fix().local_minus_utc()) * MICROS_PER_SECOND),
        LocalResult::Ambiguous(..) => Err(ParseFailure::RepeatedTime),
        LocalResult::None => Err(ParseFailure::SkippedTime),
    }
}

#[cfg(test)]
mod tests {
    use chrono::Datelike;

    use super::*;

    #[test]
    fn every_date_agrees_with_chrono() {
        for days in DATES {
            let date = date_of(days);
            let year = date.year().cast_unsigned();
            let month = date.month();
            let day = date.day();
            assert_eq!((fields_of(days), days_of(year, month, day)), ((year, month, day), Ok(days)));
        }
        for (year, month, day) in [(1900, 2, 29), (2026, 4, 31), (2026, 0, 1), (2026, 13, 1), (2026, 1, 0)] {
            assert_eq!(days_of(year, month, day), Err(ParseFailure::Invalid));
        }
    }

    #[test]
    fn the_range_is_the_years_1_to_9999() {
        assert_eq!(days_of(1, 1, 1).unwrap()..=days_of(9999, 12, 31).unwrap(), DATES);
        assert_eq!(date_time_of(*TIMESTAMPS.end()).to_string(), "9999-12-31 23:59:59.999999");
    }
}
