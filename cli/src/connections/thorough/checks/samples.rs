//! The values with which each type is tried, and when one that comes back is the same.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use longshore_model::DataType::{self, *};

pub struct Sample {
    pub name: &'static str,
    pub data_type: DataType,
    pub values: Vec<String>,
    /// Whether a database may lack these values. They may then be rejects, but must never be stored changed.
    pub is_optional: bool,
}

fn required(name: &'static str, data_type: DataType, values: &[&str]) -> Sample {
    Sample { name, data_type, values: values.iter().map(|value| (*value).to_owned()).collect(), is_optional: false }
}

fn optional(name: &'static str, data_type: DataType, values: &[&str]) -> Sample {
    Sample { is_optional: true, ..required(name, data_type, values) }
}

/// The samples of each list share a table. Large values have their own, since drivers read such rows in another way.
pub fn by_table() -> [Vec<Sample>; 4] {
    [numbers(), short_texts(), times(), large_values()]
}

fn numbers() -> Vec<Sample> {
    const NOT_FINITE: &[&str] = &["NaN", "Infinity", "-Infinity"];
    let nines = "9".repeat(38);
    let long = format!("{}.{}", "1234567890".repeat(4), "987654321".repeat(3));
    vec![
        required("boolean", Boolean, &["true", "false"]),
        required("smallint", SmallInt, &["-32768", "32767", "0"]),
        required("integer", Integer, &["-2147483648", "2147483647", "0"]),
        required("bigint", BigInt, &["-9223372036854775808", "9223372036854775807", "9007199254740993"]),
        required("decimal(15,2)", Decimal(15, 2), &["-9999999999999.99", "9999999999999.99", "-0.01", "0.00"]),
        required("decimal(38,0)", Decimal(38, 0), &[&nines, &format!("-{nines}"), "10000"]),
        required("decimal(38,12)", Decimal(38, 12), &["12345678901234567890123456.123456789012", "-0.000000000001"]),
        required("decimal", AnyDecimal, &["-1234567890123456789.012345678901234567", "0.0001", "10000", "0"]),
        optional("decimal of 67 digits", AnyDecimal, &[&long]),
        optional("decimal that is not finite", AnyDecimal, NOT_FINITE),
        required("real", Real, &["3.4028235e38", "-1.1754944e-38", "0.1", "16777215"]),
        required("double", Double, &["1.7976931348623157e308", "-2.2250738585072014e-308", "0.30000000000000004", "0"]),
        optional("double that is subnormal", Double, &["5e-324"]),
        optional("double that is not finite", Double, NOT_FINITE),
    ]
}

fn short_texts() -> Vec<Sample> {
    vec![
        required("char(3)", Char(3), &["abc", "a", " b"]),
        required("varchar(8)", Varchar(8), &["12345678", " a ", " ", "NULL", "00731", "'\";--?:a"]),
        required("varchar with escapes", Varchar(8), &["\\N", "a\\", "\\.", "a\tb", "a\r\nb\n", "%_{}$1"]),
        optional("varchar beyond ASCII", Varchar(5), &["Malmö", "Łódź", "€€€€€", "東京", "e\u{301}"]),
        optional("varchar beyond 16 bits", Varchar(5), &["😀😀😀😀😀"]),
        optional("varchar that is empty", Varchar(5), &[""]),
        optional("varchar with a NUL", Varchar(5), &["a\0b"]),
    ]
}

fn times() -> Vec<Sample> {
    vec![
        required("date", Date, &["0001-01-01", "9999-12-31", "2000-02-29", "1969-12-31"]),
        optional("date that the calendar of 1582 skips", Date, &["1582-10-10"]),
        required("time", Time, &["00:00:00", "23:59:59.999999", "12:00:00.000001", "01:02:03.5"]),
        required(
            "timestamp",
            Timestamp,
            &[
                "0001-01-01 00:00:00",
                "9999-12-31 23:59:59.999999",
                "1969-12-31 23:59:59.000001",
                // The clocks of America and of Europe skip these two.
                "2025-03-09 02:30:00",
                "2025-03-30 02:30:00.25",
            ],
        ),
        required(
            "timestamptz",
            TimestampTz,
            &[
                "0001-01-01 00:00:00+00:00",
                "9999-12-31 23:59:59.999999+00:00",
                "2038-01-19 03:14:08.000001+00:00",
                "2026-01-01 00:15:00+05:45",
                // New York's clocks show this time twice.
                "2025-11-02 01:30:00-04:00",
                "2025-11-02 01:30:00-05:00",
            ],
        ),
    ]
}

fn large_values() -> Vec<Sample> {
    // The long ones pass 32 KiB, where several drivers change their way, and no piece of them equals the next.
    let text = |filler: &str, count| (0..count).map(|number| format!("{number}{filler}")).collect::<String>();
    let bytes = |count: usize| (0..count).fold("\\x".to_owned(), |hex, at| hex + &format!("{:02x}", at % 257 % 256));
    vec![
        required("text", Text, &["1e5", " two\r\nlines ", &text(" ", 8_000)]),
        optional("text beyond ASCII", Text, &[&text("é€😀", 3_000)]),
        optional("text that is empty", Text, &[""]),
        required("binary", Binary, &["\\x00", &bytes(256), &bytes(33_000)]),
        optional("binary that is empty", Binary, &["\\x"]),
    ]
}

/// Whether `found` is the value `given`. A database may keep a type in another one, as a boolean in a number or a date
/// in a timestamp. The engine's own conversions are not used for this, so that a fault in them cannot hide itself.
pub fn is_same(data_type: DataType, given: &str, found: &str) -> bool {
    let plain = |text: &str| -> Option<String> {
        Some(match data_type {
            Boolean => ["false", "true", "0", "1"].iter().position(|word| *word == text).map(|at| at % 2)?.to_string(),
            Decimal(..) | AnyDecimal if text.contains('.') => text.trim_end_matches('0').trim_end_matches('.').into(),
            Real => text.parse::<f32>().ok()?.to_string(),
            Double => text.parse::<f64>().ok()?.to_string(),
            Char(_) => text.trim_end_matches(' ').to_owned(),
            Time => text.parse::<NaiveTime>().ok()?.to_string(),
            Date | Timestamp => local_time(text)?.to_string(),
            TimestampTz => instant(text).or_else(|| local_time(text))?.to_string(),
            _ => text.to_owned(),
        })
    };
    plain(given).is_some_and(|given| Some(given) == plain(found))
}

fn local_time(text: &str) -> Option<NaiveDateTime> {
    let midnight = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN));
    NaiveDateTime::parse_from_str(text, "%F %T%.f").ok().or_else(midnight)
}

fn instant(text: &str) -> Option<NaiveDateTime> {
    DateTime::parse_from_str(text, "%F %T%.f%:z").ok().map(|moment| moment.naive_utc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_values_of_a_sample_pass_for_each_other() {
        for Sample { name, data_type, values, .. } in by_table().iter().flatten() {
            for (given, found) in values.iter().flat_map(|given| values.iter().map(move |found| (given, found))) {
                assert_eq!(is_same(*data_type, given, found), given == found, "{name}: {given:.40} and {found:.40}");
            }
        }
    }

    #[test]
    fn another_spelling_is_the_same_and_the_least_change_is_not() {
        for (data_type, given, same, changed) in [
            (Boolean, "true", "1", "-1"),
            (AnyDecimal, "10000", "10000.00", "1"),
            (Real, "0.1", "0.10000000149011612", "0.10000001"),
            (Double, "0.30000000000000004", "3.0000000000000004e-1", "0.3"),
            (Char(3), " b", " b ", "b"),
            (Varchar(3), "a ", "a ", "a"),
            (Date, "2000-02-29", "2000-02-29 00:00:00", "2000-02-29 00:00:01"),
            (Time, "01:02:03.5", "01:02:03.500000", "01:02:03"),
            (Timestamp, "2025-03-09 02:30:00", "2025-03-09 02:30:00.000", "2025-03-09 02:30:00.000001"),
            (TimestampTz, "2026-01-01 00:15:00+05:45", "2025-12-31 18:30:00", "2026-01-01 00:15:00+00:00"),
        ] {
            assert!(is_same(data_type, given, same) && !is_same(data_type, given, changed), "{data_type}");
        }
    }
}
