//! The little that the connector needs of a driver.

mod oci;
mod thin;

use std::fmt::{Display, LowerExp};
use std::io::Write;
use std::time::Duration;

use chrono::NaiveDateTime;
use longshore_database::driver::ConnectFailure;
use longshore_model::text::format::write_padded;
use longshore_model::{DatabaseError, Error};

use crate::url::Login;

/// One connection, which never commits by itself.
pub trait Link: Send {
    fn execute(&mut self, sql: &str) -> Result<(), Failure>;

    /// Runs `sql` for each `width` of `values`, of which there are some. Returns the count of rows changed.
    fn execute_array(&mut self, sql: &str, values: &[Value<'_>], width: usize) -> Result<u64, Failure>;

    /// The columns of a query that has no rows.
    fn describe(&mut self, sql: &str) -> Result<Vec<Described>, Failure>;

    /// Gives `cell` each value, row after row, as text: digits, or an ISO date and time, in UTC if it has a zone.
    /// RAW and BLOB are bytes. A fetch brings up to `rows`.
    fn query(&mut self, sql: &str, values: &[Value<'_>], rows: u32, cell: &mut Cells<'_>) -> Result<(), Failure>;

    fn commit(&mut self) -> Result<(), Failure>;

    fn roll_back(&mut self) -> Result<(), Failure>;

    /// Makes its statements go on when the job is stopped. Those of a driver always do.
    fn make_unstoppable(&mut self) {}

    /// The server's, as in (12, 2).
    fn version(&self) -> Result<(u32, u32), Failure>;

    /// The driver's name, with its version unless it is built in.
    fn driver(&self) -> Result<String, Failure>;

    fn quirks(&self) -> Quirks;
}

/// What the connector must work around in a driver.
#[derive(Debug, Clone, Copy, Default)]
pub struct Quirks {
    /// Whether the time to parse a reply grows with the square of its size. LOBs are then read by locator, in pieces.
    pub has_costly_replies: bool,
    /// Whether it takes the national character set for UTF-16, whatever that is.
    pub reads_only_utf16: bool,
}

pub type Cells<'a> = dyn FnMut(Option<&[u8]>) -> Result<(), Error> + 'a;

/// A value to bind. All of one placeholder are of one kind.
#[derive(Debug, Clone, Copy)]
pub enum Value<'a> {
    Boolean(Option<bool>),
    /// Plain digits that NUMBER can hold.
    Number(Option<&'a str>),
    Float(Option<f32>),
    Double(Option<f64>),
    Text(Option<&'a str>),
    Bytes(Option<&'a [u8]>),
    Timestamp(Option<NaiveDateTime>),
}

/// A column, in the terms of the data dictionary.
#[derive(Debug, Default)]
pub struct Described {
    pub name: String,
    /// Such as `VARCHAR2` or `TIMESTAMP(6) WITH TIME ZONE`.
    pub kind: String,
    pub precision: Option<i64>,
    pub scale: Option<i64>,
    pub length: u32,
}

impl Described {
    /// From a driver's account of a NUMBER, in which a precision of 0 is none and a scale of -127 is that of a FLOAT.
    fn number(name: &str, precision: u8, scale: i8) -> Self {
        let (kind, scale) = if scale == -127 { ("FLOAT", None) } else { ("NUMBER", Some(scale.into())) };
        let sizes = (precision > 0).then_some((Some(precision.into()), scale));
        let (kind, (precision, scale)) = sizes.map_or(("NUMBER", (None, None)), |sizes| (kind, sizes));
        Self { name: name.to_owned(), kind: kind.to_owned(), precision, scale, length: 0 }
    }
}

#[derive(Debug)]
pub enum Failure {
    /// The number after `ORA-`, and the whole message.
    Server(u32, String),
    /// The server could not be reached, or is no longer.
    Network(String),
    Other(Error),
}

impl Failure {
    /// Whether the session is gone, or never was, for a reason that may pass.
    pub fn is_unreachable(&self) -> bool {
        const LOST_OR_DOWN: [u32; 13] = [18, 20, 28, 1012, 1033, 1034, 1089, 1090, 1092, 1109, 3113, 3114, 3135];
        const OF_THE_LISTENER: [u32; 11] =
            [12170, 12514, 12516, 12518, 12519, 12520, 12528, 12537, 12541, 12543, 12547];
        match self {
            Self::Server(code, _) => LOST_OR_DOWN.contains(code) || OF_THE_LISTENER.contains(code),
            Self::Network(_) => true,
            Self::Other(_) => false,
        }
    }

    /// Whether the server or its listener has answered that it takes no more sessions.
    fn is_server_full(&self) -> bool {
        matches!(self, Self::Server(18 | 20 | 12516 | 12518..=12520, _))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let is_unanswered = failure.is_unreachable();
        let (code, message) = match failure {
            Failure::Other(error) => return error,
            Failure::Network(message) => return Self::new(format!("the connection failed: {message}")).unanswered(),
            Failure::Server(code, message) => (code, message),
        };
        let help = match code {
            54 | 30006 => Some("run the job when the other session has finished, or raise `lock_timeout`"),
            1466 => Some("the table was made or altered just before the job started: run it again"),
            1555 => Some("the read outlasted the database's undo: raise UNDO_RETENTION, or read less at a time"),
            1882 => Some("the server does not know the job's `time_zone`: use an older name of that zone"),
            _ => None,
        };
        let error = Self::from_database(message, DatabaseError { state: None, number: Some(code.into()) });
        let error = help.into_iter().fold(error, Self::help);
        if is_unanswered { error.unanswered() } else { error }
    }
}

pub fn connect(login: &Login, timeout: Option<Duration>) -> Result<Box<dyn Link>, ConnectFailure> {
    let link = if login.uses_oci { oci::connect(login, timeout) } else { thin::connect(login, timeout) };
    link.map_err(|failure| {
        let kind = match failure.is_unreachable() {
            true if failure.is_server_full() => ConnectFailure::Busy,
            true => ConnectFailure::Unreachable,
            false => ConnectFailure::Refused,
        };
        kind(Error::from(failure).context(format!("no connection to {}", login.name())))
    })
}

/// Without the line that points to Oracle's help.
fn message_of(text: &str) -> String {
    text.lines().filter(|line| !line.starts_with("Help: ")).collect::<Vec<_>>().join(" ").trim().to_owned()
}

/// The year may be one that no type of ours holds.
fn spell_timestamp(year: i32, [month, day, hour, minute, second]: [u32; 5], nanoseconds: u32, out: &mut Vec<u8>) {
    if year < 0 {
        out.push(b'-');
    }
    write_padded(year.unsigned_abs(), 4, out);
    for (separator, part) in [(b'-', month), (b'-', day), (b' ', hour), (b':', minute), (b':', second)] {
        out.push(separator);
        write_padded(part, 2, out);
    }
    if nanoseconds > 0 {
        out.push(b'.');
        write_padded(nanoseconds, 9, out);
    }
}

fn spell_float(value: impl LowerExp + Into<f64> + Copy, out: &mut Vec<u8>) {
    match value.into() {
        f64::INFINITY => out.extend_from_slice(b"Infinity"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-Infinity"),
        _ => spell(format_args!("{value:e}"), out),
    }
}

fn spell(value: impl Display, out: &mut Vec<u8>) {
    // Writing to memory cannot fail.
    let _ = write!(out, "{value}");
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut text = Vec::new();
        write(&mut text);
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn a_timestamp_keeps_its_era_and_every_digit_of_its_fraction() {
        let at = |year, nanoseconds| spelled(|out| spell_timestamp(year, [1, 31, 8, 0, 59], nanoseconds, out));
        assert_eq!(at(1, 0), "0001-01-31 08:00:59");
        assert_eq!(at(2026, 1), "2026-01-31 08:00:59.000000001");
        assert_eq!(at(-44, 999_999_999), "-0044-01-31 08:00:59.999999999");
    }

    #[test]
    fn a_float_has_its_shortest_digits_or_its_name() {
        let floats = [0.1, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
        assert_eq!(
            floats.map(|value| spelled(|out| spell_float(value, out))),
            ["1e-1", "Infinity", "-Infinity", "NaN"]
        );
    }
}
