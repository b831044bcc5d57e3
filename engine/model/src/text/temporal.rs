//! Dates, times and timestamps from text.

use super::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND, TIMESTAMPS};
use super::{DateOrder, ParseFailure, Pattern, TextFormat};

/// A date with whatever followed it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    pub days: i32,
    /// Microseconds since midnight.
    pub time: Option<i64>,
    /// Seconds ahead of UTC.
    pub offset: Option<i32>,
}

impl Moment {
    pub fn wall_clock(self) -> i64 {
        i64::from(self.days) * MICROS_PER_DAY + self.time.unwrap_or(0)
    }

    pub fn instant(self) -> Option<i64> {
        Some(self.wall_clock() - i64::from(self.offset?) * MICROS_PER_SECOND)
    }
}

#[inline(always)]
pub fn parse_date(text: &str, text_format: &TextFormat) -> Result<i32, ParseFailure> {
    if let (Some((year, month, day)), 10, None) = (iso_date(text.as_bytes()), text.len(), &text_format.date_format) {
        return calendar::days_of(year, month, day);
    }
    date_in_any_spelling(text, text_format)
}

fn date_in_any_spelling(text: &str, text_format: &TextFormat) -> Result<i32, ParseFailure> {
    let micros =
        wall_clock(parse_moment(text, text_format.date_format.as_ref(), text_format.date_order)?, text_format)?;
    if micros % MICROS_PER_DAY == 0 { Ok((micros / MICROS_PER_DAY) as i32) } else { Err(ParseFailure::Inexact) }
}

pub fn parse_time(text: &str, text_format: &TextFormat) -> Result<i64, ParseFailure> {
    if let Some(format) = &text_format.time_format {
        return format.read_time(text.trim());
    }
    let mut cursor = Cursor(text.trim().as_bytes());
    let time = cursor.time(":")?;
    cursor.end().map(|()| time)
}

/// Text with an offset gives what the clocks of the job's zone showed at that instant.
pub fn parse_timestamp(text: &str, text_format: &TextFormat) -> Result<i64, ParseFailure> {
    wall_clock(parse_moment(text, text_format.timestamp_pattern(), text_format.date_order)?, text_format)
}

/// Text without an offset is in the job's zone.
pub fn parse_timestamp_tz(text: &str, text_format: &TextFormat) -> Result<i64, ParseFailure> {
    let moment = parse_moment(text, text_format.timestamp_pattern(), text_format.date_order)?;
    in_range(moment.instant().map_or_else(|| calendar::instant_of(moment.wall_clock(), text_format.zone), Ok)?)
}

fn wall_clock(moment: Moment, text_format: &TextFormat) -> Result<i64, ParseFailure> {
    in_range(moment.instant().map_or(moment.wall_clock(), |instant| {
        instant + i64::from(calendar::offset_at(instant, text_format.zone)) * MICROS_PER_SECOND
    }))
}

fn in_range(micros: i64) -> Result<i64, ParseFailure> {
    if TIMESTAMPS.contains(&micros) { Ok(micros) } else { Err(ParseFailure::OutOfRange) }
}

impl TextFormat {
    pub fn timestamp_pattern(&self) -> Option<&Pattern> {
        self.timestamp_format.as_ref().or(self.date_format.as_ref())
    }
}

/// Reads a date and an optional time and offset. Without a `format` the date may have its year first or last, `-`, `/`,
/// `.` or blanks between its parts, and an English month name; or be eight digits, year first.
pub fn parse_moment(text: &str, format: Option<&Pattern>, order: Option<DateOrder>) -> Result<Moment, ParseFailure> {
    let text = text.trim();
    if let Some(format) = format {
        let read = format.read_moment(text).and_then(|(moment, rest)| Cursor(rest.as_bytes()).rest_of(moment));
        // One format serves a whole file, whose other columns may be ISO. A format with the year first could clash.
        if read.is_ok() || format.starts_with_year() || iso_date(text.as_bytes()).is_none() {
            return read;
        }
    }
    let mut cursor = Cursor(text.as_bytes());
    let days = cursor.date(order);
    // A value is ambiguous only if the rest of it is sound.
    let moment = cursor.rest_of(Moment { days: days.unwrap_or(0), time: None, offset: None })?;
    days.map(|_| moment)
}

/// The order that this date must have, if it can be read only that way.
pub fn date_order_of(text: &str) -> Option<DateOrder> {
    let reads = |order| parse_moment(text, None, Some(order)).is_ok();
    match (reads(DateOrder::DayFirst), reads(DateOrder::MonthFirst)) {
        (true, false) => Some(DateOrder::DayFirst),
        (false, true) => Some(DateOrder::MonthFirst),
        _ => None,
    }
}

#[inline]
pub(super) fn iso_date(bytes: &[u8]) -> Option<(u32, u32, u32)> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ..] = bytes else { return None };
    // The eight digits are checked together, and then joined in pairs.
    let digits = u64::from_le_bytes([y1, y2, y3, y4, m1, m2, d1, d2]) ^ u64::from_ne_bytes([b'0'; 8]);
    let strays = (digits | digits.wrapping_add(u64::from_ne_bytes([0x76; 8]))) & u64::from_ne_bytes([0x80; 8]);
    let [_, century, _, year, _, month, _, day] = digits.wrapping_mul(10 << 8 | 1).to_le_bytes().map(u32::from);
    (strays == 0).then_some((century * 100 + year, month, day))
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

#[derive(Clone, Copy)]
enum DatePart {
    /// The value and its count of digits.
    Number(u32, usize),
    Month(u32),
}

pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        self.0 = rest;
        taken
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    fn after(&mut self, count: usize) -> &mut Self {
        self.0 = &self.0[count..];
        self
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\u{202f}") {}
    }

    fn end(&self) -> Result<(), ParseFailure> {
        if self.0.is_empty() { Ok(()) } else { Err(ParseFailure::Invalid) }
    }

    /// Up to `most` digits, and at least `least`.
    pub fn number(&mut self, least: usize, most: usize) -> Result<u32, ParseFailure> {
        let (digits, rest) = self.0.split_at(self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count());
        self.0 = rest;
        let value = digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        if digits.len() < least { Err(ParseFailure::Invalid) } else { Ok(value) }
    }

    fn date_part(&mut self) -> Result<DatePart, ParseFailure> {
        let name = self.take_while(u8::is_ascii_alphabetic);
        if name.is_empty() {
            let before = self.0.len();
            return Ok(DatePart::Number(self.number(1, 8)?, before - self.0.len()));
        }
        let is_named =
            |month: &str| month.get(..name.len()).is_some_and(|start| start.as_bytes().eq_ignore_ascii_case(name));
        let month = (1..).zip(MONTHS).find(|(_, month)| name.len() >= 3 && is_named(month));
        month.map(|(number, _)| DatePart::Month(number)).ok_or(ParseFailure::Invalid)
    }

    fn next_date_part(&mut self) -> Result<DatePart, ParseFailure> {
        let separator = self.take_while(|byte| b"-/., ".contains(byte));
        if separator.len() > 2 { Err(ParseFailure::Invalid) } else { self.date_part() }
    }

    fn date(&mut self, order: Option<DateOrder>) -> Result<i32, ParseFailure> {
        use DatePart::{Month, Number};
        let first = self.date_part()?;
        if let Number(compact, 8) = first {
            return calendar::days_of(compact / 10_000, compact / 100 % 100, compact % 100);
        }
        match (first, self.next_date_part()?, self.next_date_part()?) {
            (Number(year, 4), Number(month, 1..=2) | Month(month), Number(day, 1..=2))
            | (Number(day, 1..=2), Month(month), Number(year, 4))
            | (Month(month), Number(day, 1..=2), Number(year, 4)) => calendar::days_of(year, month, day),
            (Number(a, 1..=2), Number(b, 1..=2), Number(year, 4)) => {
                match (order, calendar::days_of(year, b, a), calendar::days_of(year, a, b)) {
                    (Some(DateOrder::DayFirst), days, _) | (Some(DateOrder::MonthFirst), _, days) => days,
                    (None, Ok(one), Ok(other)) if one != other => Err(ParseFailure::AmbiguousOrder),
                    (None, one, other) => one.or(other),
                }
            }
            (Number(_, 1..=2) | Month(_), Number(_, 1..=2) | Month(_), Number(_, 2)) => Err(ParseFailure::TwoDigitYear),
            _ => Err(ParseFailure::Invalid),
        }
    }

    /// The digits after a decimal mark, as microseconds.
    pub fn fraction(&mut self) -> Result<u32, ParseFailure> {
        let before = self.0.len();
        let value = self.number(1, 6)?;
        let micros = value * 10u32.pow((6 - (before - self.0.len())) as u32);
        if self.take_while(u8::is_ascii_digit).iter().all(|digit| *digit == b'0') {
            Ok(micros)
        } else {
            Err(ParseFailure::Inexact)
        }
    }

    /// `sign` stands between its parts.
    fn time(&mut self, sign: &str) -> Result<i64, ParseFailure> {
        let hour = self.number(1, 2)?;
        let minute = if self.eat(sign) { self.number(2, 2)? } else { return Err(ParseFailure::Invalid) };
        let has_seconds = self.eat(sign);
        let second = if has_seconds { self.number(2, 2)? } else { 0 };
        let micros = if has_seconds && (self.eat(".") || self.eat(",")) { self.fraction()? } else { 0 };
        self.skip_blanks();
        let afternoon = if self.eat("am") { Some(false) } else { self.eat("pm").then_some(true) };
        let hour = match afternoon {
            Some(afternoon) if (1..=12).contains(&hour) => hour % 12 + 12 * u32::from(afternoon),
            None if hour < 24 => hour,
            _ => return Err(ParseFailure::Invalid),
        };
        if minute > 59 || second > 59 {
            return Err(ParseFailure::Invalid);
        }
        Ok(i64::from(hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND + i64::from(micros))
    }

    pub fn offset(&mut self) -> Result<Option<i32>, ParseFailure> {
        self.skip_blanks();
        let is_utc = self.eat("z") || self.eat("utc") || self.eat("gmt");
        let sign = if self.eat("+") {
            1
        } else if self.eat("-") {
            -1
        } else {
            return Ok(is_utc.then_some(0));
        };
        let mut parts = [self.number(2, 2)?, 0, 0];
        for part in &mut parts[1..] {
            if self.eat(":") || !self.0.is_empty() {
                *part = self.number(2, 2)?;
            }
        }
        let [hours @ 0..24, minutes @ 0..60, seconds @ 0..60] = parts else { return Err(ParseFailure::Invalid) };
        Ok(Some(sign * (hours * 3600 + minutes * 60 + seconds).cast_signed()))
    }

    /// Reads the time and the offset that `moment` lacks, to the end of the text.
    fn rest_of(&mut self, mut moment: Moment) -> Result<Moment, ParseFailure> {
        if moment.time.is_none() {
            let rest = self.0;
            moment.time = match rest {
                // As Db2 and Oracle write it. A hyphen before 05:00 would be that of an offset.
                [b'-' | b' ', _, _, b'.', _, _, b'.', ..] => Some(self.after(1).time(".")?),
                // As SAS does.
                [b':', _, _, b':', ..] => Some(self.after(1).time(":")?),
                _ if self.eat("t") || self.eat(" ") || self.eat(", ") => {
                    self.skip_blanks();
                    Some(self.time(":")?)
                }
                _ => None,
            };
        }
        if moment.time.is_some() && moment.offset.is_none() {
            moment.offset = self.offset()?;
        }
        self.end().map(|()| moment)
    }
}

#[cfg(test)]
mod tests {
    use chrono_tz::Tz;

    use super::*;

    fn timestamp(text: &str, text_format: &TextFormat) -> Result<String, ParseFailure> {
        parse_timestamp(text, text_format).map(|micros| calendar::date_time_of(micros).to_string())
    }

    #[test]
    fn dates_are_read_in_any_spelling_that_has_one_meaning() {
        let spellings = [
            "2026-01-31",
            "2026/1/31",
            "20260131",
            "31.01.2026",
            "1/31/2026",
            "31-JAN-2026",
            "31JAN2026",
            "January 31, 2026",
            "31. Jan. 2026",
            " 2026-01-31 ",
            "2026-01-31 00:00:00",
            "1/31/2026 12:00 AM",
            "2026-01-31T00:00:00Z",
        ];
        for text in spellings {
            assert_eq!(parse_date(text, &TextFormat::unknown(Tz::UTC)), calendar::days_of(2026, 1, 31), "{text}");
        }
    }

    #[test]
    fn a_date_is_never_guessed() {
        let unknown = TextFormat::unknown(Tz::UTC);
        assert_eq!(parse_date("03/04/2026", &unknown), Err(ParseFailure::AmbiguousOrder));
        assert_eq!(parse_date("03/03/2026", &unknown), calendar::days_of(2026, 3, 3));
        assert_eq!(parse_date("31/01/26", &unknown), Err(ParseFailure::TwoDigitYear));
        assert_eq!(parse_date("2026-01-31 08:00", &unknown), Err(ParseFailure::Inexact));
        assert_eq!(parse_date("0000-01-01", &unknown), Err(ParseFailure::OutOfRange));
        for text in ["2026-02-30", "2026-13-01", "0000-00-00", "2026-01-311", "2026-01", "03/04/2026 x", "é", ""] {
            assert_eq!(parse_date(text, &unknown), Err(ParseFailure::Invalid), "{text}");
        }
        let day_first = TextFormat { date_order: Some(DateOrder::DayFirst), ..unknown };
        assert_eq!(parse_date("03/04/2026", &day_first), calendar::days_of(2026, 4, 3));
        assert_eq!(parse_date("01/31/2026", &day_first), Err(ParseFailure::Invalid));
        assert_eq!(
            ["13/04/2026", "03/04/2026", "2026-04-13"].map(date_order_of),
            [Some(DateOrder::DayFirst), None, None]
        );
    }

    #[test]
    fn fractions_are_kept_or_refused() {
        let utc = TextFormat::unknown(Tz::UTC);
        assert_eq!(timestamp("1955-06-07 08:09:10.25", &utc).unwrap(), "1955-06-07 08:09:10.250");
        assert_eq!(timestamp("2026-01-31T20:09:10,123456000", &utc).unwrap(), "2026-01-31 20:09:10.123456");
        assert_eq!(timestamp("2026-01-31 20:09:10.1234567", &utc), Err(ParseFailure::Inexact));
        assert_eq!(parse_time("8:05 pm", &utc), Ok((20 * 3600 + 300) * MICROS_PER_SECOND));
        assert_eq!(["24:00:00", "23:59:60"].map(|text| parse_time(text, &utc)), [Err(ParseFailure::Invalid); 2]);
    }

    #[test]
    fn only_the_zone_of_the_job_is_applied() {
        let new_york = TextFormat::unknown(Tz::America__New_York);
        assert_eq!(timestamp("2025-03-09 02:30", &new_york).unwrap(), "2025-03-09 02:30:00");
        assert_eq!(timestamp("2025-01-01 00:00+05:45", &new_york).unwrap(), "2024-12-31 13:15:00");
        assert_eq!(parse_timestamp_tz("1970-01-01 00:00", &new_york), Ok(5 * 3600 * MICROS_PER_SECOND));
        assert_eq!(parse_timestamp_tz("2025-03-09 02:30", &new_york), Err(ParseFailure::SkippedTime));
        assert_eq!(parse_timestamp_tz("2025-11-02 01:30", &new_york), Err(ParseFailure::RepeatedTime));
        assert_eq!(parse_timestamp_tz("0001-01-01 00:00+01", &new_york), Err(ParseFailure::OutOfRange));
    }

    #[test]
    fn a_date_format_also_serves_timestamps_and_leaves_iso_alone() {
        let text_format =
            TextFormat { date_format: Some("%dd/%mm/%yyyy".parse().unwrap()), ..TextFormat::unknown(Tz::UTC) };
        assert_eq!(timestamp("03/04/2026 08:05", &text_format).unwrap(), "2026-04-03 08:05:00");
        assert_eq!(timestamp("2026-03-04", &text_format).unwrap(), "2026-03-04 00:00:00");
        assert_eq!(timestamp("03/04/26", &text_format), Err(ParseFailure::Invalid));
    }
}
