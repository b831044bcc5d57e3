//! How far below the watermark a `lookback` reads.

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Int64Type};
use chrono_tz::Tz;

use super::spelled;
use crate::text::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, TIMESTAMPS, date_of, date_time_of};
use crate::text::parse_value;
use crate::{Column, DataType, Error, Result};

/// In microseconds for a column with dates.
pub fn distance(text: &str, data_type: DataType) -> Result<i128> {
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
pub fn below(mark: &str, distance: i128, column: &Column) -> Result<Option<String>> {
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
