//! Date and time formats, in DataStage's tags or strftime's.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use std::str::FromStr;
use std::sync::Arc;

use chrono::format::{self, Fixed, Item, Numeric, Pad, Parsed};
use chrono::{Datelike, FixedOffset, NaiveDateTime, NaiveTime, Offset, TimeZone, Timelike, Utc, Weekday};
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::Deserialize;

use super::ParseFailure;
use super::calendar::{self, MICROS_PER_SECOND};
use super::digits::write_padded;
use super::tags::{Step, confusion, datastage_steps, is_name, strftime_steps};
use super::temporal::{Cursor, Moment};
use crate::{Error, Result};

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: Arc<str>,
    steps: Arc<[Step]>,
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_strftime = text.contains("%Y") || text.contains("%M");
        let steps = if is_strftime { strftime_steps(text) } else { datastage_steps(text) };
        let is_field = |step: &Step| !matches!(step, Step::Chrono(Item::OwnedLiteral(_) | Item::OwnedSpace(_)));
        let steps = steps.filter(|steps| steps.iter().any(is_field)).ok_or_else(|| {
            Error::new(format!("{text:?} is not a date or time format"))
                .help("use tags such as %yyyy-%mm-%dd %hh:%nn:%ss, or strftime's %Y-%m-%d %H:%M:%S")
        })?;
        match confusion(text, is_strftime, &steps) {
            Some((complaint, help)) => Err(Error::new(format!("the format {text:?} {complaint}")).help(help)),
            None => Ok(Self { text: text.into(), steps: steps.into() }),
        }
    }
}

impl Pattern {
    /// Whether it is known to write every moment of a day in the same way.
    pub fn shows_only_days(&self) -> bool {
        self.steps.iter().all(|step| {
            matches!(
                step,
                Step::Year
                    | Step::ShortYear(_)
                    | Step::WeekdayFromSunday
                    | Step::Chrono(
                        Item::OwnedLiteral(_)
                            | Item::OwnedSpace(_)
                            | Item::Numeric(Numeric::Year | Numeric::Month | Numeric::Day | Numeric::Ordinal, _)
                    )
            )
        })
    }

    /// Whether it names a whole date, as a format for reading dates must.
    pub fn has_date(&self) -> bool {
        self.read_moment(&self.sample()).is_ok()
    }

    /// The start of 1970 in this format.
    pub fn sample(&self) -> String {
        let mut sample = Vec::new();
        self.write(0, 0, &mut sample);
        String::from_utf8_lossy(&sample).into_owned()
    }

    pub fn has_time(&self) -> bool {
        self.steps.iter().any(Step::is_hour)
    }

    pub(super) fn starts_with_year(&self) -> bool {
        matches!(self.steps.first(), Some(Step::Year))
    }

    fn read<'a>(&self, mut text: &'a str) -> Result<(Parsed, &'a str), ParseFailure> {
        let mut fields = Parsed::new();
        for (at, step) in self.steps.iter().enumerate() {
            let mut cursor = Cursor(text.as_bytes());
            let stored = match step {
                // Chrono would pass over any name, and so lose the zone.
                Step::Chrono(Item::Fixed(Fixed::TimezoneName)) => {
                    fields.set_offset(cursor.offset()?.ok_or(ParseFailure::Invalid)?.into())
                }

                Step::Chrono(item) => format::parse_and_remainder(&mut fields, text, [item].into_iter())
                    .map(|rest| cursor.0 = rest.as_bytes()),
                Step::Name(item, style) => {
                    format::parse_and_remainder(&mut fields, text.trim_start(), [item].into_iter())
                        .map(|rest| cursor.0 = style.after_padding(rest, text.len() - rest.len()).as_bytes())
                }
                Step::WeekdayFromSunday => match cursor.number(1, 1)? {
                    day @ 1..=7 => fields.set_weekday((1..day).fold(Weekday::Sun, |weekday, _| weekday.succ())),
                    _ => return Err(ParseFailure::Invalid),
                },
                Step::Year => fields.set_year(cursor.number(4, 4)?.into()),
                Step::ShortYear(first) => {
                    fields.set_year((first + (cursor.number(2, 2)?.cast_signed() - first).rem_euclid(100)).into())
                }
                Step::Fraction(_) => fields.set_nanosecond(i64::from(cursor.fraction()?) * 1000),
            };
            stored.map_err(|_| ParseFailure::Invalid)?;
            // With no sign between the fields, 130 could be 01:30 as well as 13:00.
            let is_short = step.padded_width().is_some_and(|width| text.len() - cursor.0.len() < width);
            if is_short
                && [at.wrapping_sub(1), at + 1].iter().any(|next| self.steps.get(*next).is_some_and(Step::is_number))
            {
                return Err(ParseFailure::Invalid);
            }
            text = &text[text.len() - cursor.0.len()..];
        }
        Ok((fields, text))
    }

    /// Reads as far as the format goes, and returns the rest of the text too.
    pub fn read_moment<'a>(&self, text: &'a str) -> Result<(Moment, &'a str), ParseFailure> {
        let (fields, rest) = self.read(text)?;
        let date = fields.to_naive_date().map_err(|_| ParseFailure::Invalid)?;
        let days = calendar::days_of(date.year().cast_unsigned(), date.month(), date.day())?;
        let offset = fields.offset();
        let has_time = self.has_time() || fields.minute().or(fields.second()).or(fields.nanosecond()).is_some();
        let time = has_time.then(|| micros_of(fields)).transpose()?;
        Ok((Moment { days, time, offset }, rest))
    }

    pub fn read_time(&self, text: &str) -> Result<i64, ParseFailure> {
        match self.read(text)? {
            (fields, "") => micros_of(fields),
            _ => Err(ParseFailure::Invalid),
        }
    }

    /// Appends what the clocks show at `instant`, where they are `offset` seconds ahead of UTC.
    pub fn write(&self, instant: i64, offset: i32, out: &mut Vec<u8>) {
        let offset = FixedOffset::east_opt(offset).unwrap_or(Utc.fix());
        let clock =
            calendar::date_time_of(instant.saturating_add(i64::from(offset.local_minus_utc()) * MICROS_PER_SECOND));
        for step in self.steps.iter() {
            if let Some((value, width)) = padded_number(step, &clock) {
                write_padded(value, width, out);
                continue;
            }
            let start = out.len();
            // Writing to memory cannot fail, and a moment has every field that an item can ask for.
            let _ = match step {
                Step::Chrono(Item::OwnedLiteral(text) | Item::OwnedSpace(text)) => Appender(out).write_str(text),
                Step::Chrono(item) if needs_offset(item) => {
                    let moment = offset.from_utc_datetime(&calendar::date_time_of(instant));
                    moment.format_with_items([item].into_iter()).write_to(&mut Appender(out))
                }
                Step::Chrono(item) | Step::Name(item, _) => {
                    clock.format_with_items([item].into_iter()).write_to(&mut Appender(out))
                }
                Step::Year => write!(Appender(out), "{:04}", clock.year()),
                Step::ShortYear(_) => write!(Appender(out), "{:02}", clock.year() % 100),
                Step::WeekdayFromSunday => write!(Appender(out), "{}", clock.weekday().number_from_sunday()),
                Step::Fraction(places) => {
                    write!(Appender(out), "{:01$}", clock.nanosecond() / 10u32.pow(9 - *places as u32), places)
                }
            };
            if let Step::Name(_, style) = step {
                style.apply(out, start);
            }
        }
    }

    /// Appends what the clocks of `zone` show. A format that has an offset gets the zone's, or its first of two.
    pub fn write_wall_clock(&self, wall_clock: i64, zone: Tz, out: &mut Vec<u8>) {
        let has_offset =
            zone != Tz::UTC && self.steps.iter().any(|step| matches!(step, Step::Chrono(item) if needs_offset(item)));
        let offset = if has_offset { calendar::offset_of_clocks(wall_clock, zone) } else { 0 };
        self.write(wall_clock - i64::from(offset) * MICROS_PER_SECOND, offset, out);
    }
}

/// The commonest fields with their widths. Chrono takes several times as long to write them.
#[inline]
fn padded_number(step: &Step, clock: &NaiveDateTime) -> Option<(u32, usize)> {
    match step {
        Step::Year => Some((clock.year().try_into().ok()?, 4)),
        Step::Chrono(Item::Numeric(field, Pad::Zero)) => match field {
            Numeric::Month => Some((clock.month(), 2)),
            Numeric::Day => Some((clock.day(), 2)),
            Numeric::Hour => Some((clock.hour(), 2)),
            Numeric::Minute => Some((clock.minute(), 2)),
            Numeric::Second => Some((clock.second(), 2)),
            _ => None,
        },
        _ => None,
    }
}

/// Chrono allocates for each item that it is given an offset for.
fn needs_offset(item: &Item) -> bool {
    match item {
        Item::Numeric(field, _) => *field == Numeric::Timestamp,
        Item::Fixed(field) => !is_name(field),
        _ => false,
    }
}

struct Appender<'a>(&'a mut Vec<u8>);

impl Write for Appender<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

fn micros_of(mut fields: Parsed) -> Result<i64, ParseFailure> {
    if fields.minute().is_none() {
        fields.set_minute(0).map_err(|_| ParseFailure::Invalid)?;
    }
    let time: NaiveTime = fields.to_naive_time().map_err(|_| ParseFailure::Invalid)?;
    match time.nanosecond() {
        // Chrono's way to hold a leap second.
        1_000_000_000.. => Err(ParseFailure::Invalid),
        nanos if nanos % 1000 != 0 => Err(ParseFailure::Inexact),
        nanos => Ok(i64::from(time.num_seconds_from_midnight()) * MICROS_PER_SECOND + i64::from(nanos / 1000)),
    }
}

impl TryFrom<String> for Pattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl JsonSchema for Pattern {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Pattern".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_write_and_read_back() {
        let moment = chrono::DateTime::parse_from_rfc3339("1958-08-09T20:06:58.25Z").unwrap().timestamp_micros();
        for (format, text) in [
            ("%yyyy-%mm-%dd %hh:%nn:%ss.2", "1958-08-09 20:06:58.25"),
            ("%hh%nn%ss.3 %yy%mm%dd", "200658.250 580809"),
            ("%eee %d %mmmm %yyyy, %H:%nn:%ss.%SSS %aa", "Sat 9 August 1958, 8:06:58.250 PM"),
            ("%1950yy%ddd %h.%n.%s.1%SSSSSS", "58221 20.6.58.2250000"),
            ("%(d,s)/%(m,s)/%yyyy %(h,s):%(n,s):%(ss.2,s)", " 9/ 8/1958 20: 6:58.25"),
            ("%dd-%(mmm,u)-%yyyy %(eeee,w,-9)|%(mmmm,+7) %hh%nn%ss.2", "09-AUG-1958 saturday | August 200658.25"),
            ("%yyyy %WW %E %e %ddd %(hh,v):%(nn,v):%ss.2", "1958 32 6 7 221 20:6:58.25"),
            ("%Y-%m-%d %H:%M:%S%.3f %z", "1958-08-09 20:06:58.250 +0000"),
            ("%d/%m/%Y %H:%M:%S%.3f", "09/08/1958 20:06:58.250"),
        ] {
            let pattern: Pattern = format.parse().unwrap();
            let mut written = Vec::new();
            pattern.write(moment, 0, &mut written);
            assert_eq!(String::from_utf8(written).unwrap(), text);
            if !format.contains("%SSSSSS") {
                let (read, rest) = pattern.read_moment(text).unwrap();
                assert_eq!((read.days, read.time, rest), (-4163, Some(72_418_250_000), ""), "{format}");
            }
        }
    }

    #[test]
    fn two_digit_years_count_from_the_cutoff() {
        let year = |format: &str, text| {
            calendar::date_of(format.parse::<Pattern>().unwrap().read_moment(text).unwrap().0.days).year()
        };
        assert_eq!(
            [year("%yy%ddd", "26001"), year("%1950yy%ddd", "26001"), year("%1950yy%ddd", "50001")],
            [1926, 2026, 1950]
        );
    }

    #[test]
    fn what_is_no_format_is_refused() {
        let texts = ["dd/mm/yyyy", "%q", "%Y-%Q", "%", "%é123", "%(d,s", "%(d,x)", "%(dq,s)", "%(mmm,+999)"];
        assert!(texts.iter().all(|text| text.parse::<Pattern>().is_err()));
        assert!(!"%mm/%yyyy".parse::<Pattern>().unwrap().has_date());
    }
}
