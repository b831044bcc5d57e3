//! Between text, numbers, dates and bytes.

use std::borrow::Cow;

use longshore_model::text::calendar::MICROS_PER_DAY;
use longshore_model::text::format::written_offset;
use longshore_model::text::{ParseFailure, Pattern, TextFormat};
use longshore_model::{DataType, MAX_DECIMAL_DIGITS};

use super::arguments::{Arguments, Fallible, flag, size};
use super::{Body, Function, patterns, plain, special};
use crate::cast::{Loss, cast, misfit_of, parse, try_cast};
use crate::operators::exact::Rounding;
use crate::value::{Outcome, Problem};
use crate::{Exact, Value};

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    plain("StringToDate(text[, format]) -> date", "Reads a date, in the format or in any spelling that is not ambiguous.",
        "StringToDate('31.01.26', '%dd.%mm.%2000yy') = 2026-01-31", read_text),
    plain("StringToTime(text[, format]) -> time", "Reads a time.", "StringToTime('0805', '%hh%nn') = 08:05:00", read_text),
    plain("StringToTimestamp(text[, format]) -> timestamp", "Reads a timestamp.", "StringToTimestamp('2026-01-31T08:05') = 2026-01-31 08:05:00", read_text),
    plain("DateToString(date[, format]) -> text", "Writes a date.", "DateToString('2026-01-31', '%d %mmm %yyyy') = 31 Jan 2026", write_text),
    plain("TimeToString(time[, format]) -> text", "Writes a time.", "TimeToString('08:05:00', '%hh.%nn') = 08.05", write_text),
    plain("TimestampToString(timestamp: moment[, format]) -> text", "Writes a timestamp.", "TimestampToString('2026-01-31 08:05:00', '%yyyy%mm%dd_%hh') = 20260131_08", write_text),
    plain("TimestampToDate(timestamp) -> date", "The day of a timestamp.", "TimestampToDate('2026-01-31 08:05:00') = 2026-01-31", |a| cast(&a.values[0], a.result, Loss::Part, a.zone())),
    plain("TimestampToTime(timestamp) -> time", "Its time of day.", "TimestampToTime('2026-01-31 08:05:00') = 08:05:00", |a| cast(&a.values[0], a.result, Loss::Part, a.zone())),
    plain("DateToDecimal(date[, format]) -> target_digits", "Its digits as a number, by default `%yyyy%mm%dd`. The point stands where the receiving decimal has it.",
        "DateToDecimal('2026-01-31') = 20260131", write_digits),
    plain("TimeToDecimal(time[, format]) -> target_digits", "The same, by default `%hh%nn%ss`.", "TimeToDecimal('08:05:00') = 80500", write_digits),
    plain("TimestampToDecimal(timestamp[, format]) -> target_digits", "The same, by default both.", "TimestampToDecimal('2026-01-31 08:05:00') = 20260131080500", write_digits),
    plain("DecimalToDate(number[, format]) -> date", "Reads the digits of a number, without its sign and point.", "DecimalToDate(20260131) = 2026-01-31", read_digits),
    plain("DecimalToTime(number[, format]) -> time", "The same for a time.", "DecimalToTime(80500) = 08:05:00", read_digits),
    plain("DecimalToTimestamp(number[, format]) -> timestamp", "The same for a timestamp.", "DecimalToTimestamp(20260131080500) = 2026-01-31 08:05:00", read_digits),
    plain("DecimalToDecimal|DFloatToDecimal(number[, rounding]) -> target",
        "Rounds to the receiving decimal, or to ten places: `round_inf` (a half away from zero, the default), `ceil`, `floor` or `trunc_zero`.",
        "DecimalToDecimal(2 / 3, 'floor') = 0.6666666666", to_decimal),
    plain("StringToDecimal(text[, rounding]) -> target", "The same for a number in text.", "StringToDecimal('12.5') = 12.5000000000", to_decimal),
    plain("DecimalToString(decimal[, option]) -> text", "Its digits, filled with zeros to its precision and scale, which for a constant are 38 and 10; or, with `suppress_zero`, without needless zeros.",
        "DecimalToString(12.50, 'suppress_zero') = 12.5", decimal_text),
    plain("NumToStrFixed|DFloatToStringNoExp(number, places: integer) -> text", "Rounded to exactly that many places.", "NumToStrFixed(2.5, 2) = 2.50",
        |a| Ok(Value::Exact(with_places(a)?).spelled(a.zone()).into())),
    plain("NumToStr(number, places: integer) -> text", "Rounded to at most that many places.", "NumToStr(2.5, 2) = 2.5",
        |a| Ok(Value::Exact(with_places(a)?.trimmed()).spelled(a.zone()).into())),
    plain("AsDouble|DecimalToDFloat(value) -> double", "The nearest double to a number, or to one in text.", "AsDouble('1e3') = 1000", |a| cast(&a.values[0], a.result, Loss::Rounding, a.zone())),
    plain("AsFloat(value) -> real", "The nearest real.", "AsFloat(1 / 3) = 0.33333334", |a| cast(&a.values[0], a.result, Loss::Rounding, a.zone())),
    plain("AsInteger(value) -> bigint", "The whole part of a number, or of one in text.", "AsInteger(-12.96) = -12", |a| {
        let whole = rounded(&cast(&a.values[0], DataType::AnyDecimal, Loss::None, a.zone())?, MAX_DECIMAL_DIGITS, 0, Rounding::TowardZero, a)?;
        whole.as_integer(DataType::BigInt).map(Value::Exact).map_err(|_| Problem::overflow())
    }),
    plain("StrToNumOrNull(text) -> decimal", "The number in it, or NULL.", "NullToValue(StrToNumOrNull('n/a'), -1) = -1", |a| Ok(number_in(a).unwrap_or_default())),
    plain("StrToNumOrZero(text) -> decimal", "The number in it, or 0.", "StrToNumOrZero('1.50') = 1.50", |a| Ok(number_in(a).unwrap_or(0.into()))),
    plain("StringToInteger(text) -> integer", "The whole part of the number in it, or 0. Past the range of an `integer` it gives the nearest, as DataStage does.",
        "StringToInteger('12345678901.5') = 2147483647", nearest_integer),
    plain("Num(text) -> flag", "Whether it is a number.", "Num('-1.5') = 1", |a| flag(number_in(a).is_some())),
    special("IsValid(type, value[, format]) -> flag", "Whether a value converts to a type, named as in a job file or as in DataStage (`int8`, `uint32`, `dfloat`, `decimal[5,2]`). NULL does not.",
        "IsValid('date', '2026-02-30') = 0", Body::SeesNull(is_valid)),
    special("IsValidDate(value) -> flag", "The same for a date.", "IsValidDate('2026-02-28') = 1", Body::SeesNull(|a| converts(a, 0, DataType::Date))),
    special("IsValidTime(value) -> flag", "The same for a time.", "IsValidTime('24:00:00') = 0", Body::SeesNull(|a| converts(a, 0, DataType::Time))),
    special("IsValidTimestamp(value) -> flag", "The same for a timestamp.", "IsValidTimestamp('soon') = 0", Body::SeesNull(|a| converts(a, 0, DataType::Timestamp))),
    special("IsValidDecimal(value) -> flag", "The same for a decimal.", "IsValidDecimal('1.5') = 1", Body::SeesNull(|a| converts(a, 0, DataType::AnyDecimal))),
    plain("StringToUString|UStringToString(text[, map]) -> text", "The text as it is, since all text is Unicode.", "StringToUString('é') = é", |a| Ok(a.text(0).into())),
    plain("StringToRaw(text) -> binary", "Its bytes in UTF-8.", "StringToRaw('é') = \\xc3a9", |a| Ok(Value::Bytes(a.text(0).as_bytes().into()))),
    plain("RawToString(bytes: binary) -> text", "The text that the bytes are in UTF-8.", "RawToString(StringToRaw('é')) = é",
        |a| str::from_utf8(a.bytes(0)).map(Value::from).map_err(|_| Problem::invalid(&a.values[0].spelled(a.zone()), "is not UTF-8"))),
    plain("RawLength(bytes: binary) -> integer", "Their count.", "RawLength(StringToRaw('é')) = 2", |a| size(a.bytes(0).len())),
    plain("RawNumAt(bytes: binary, index: integer) -> integer", "The byte at an index from 0, or 0.", "RawNumAt(StringToRaw('é'), 1) = 169",
        |a| size(usize::try_from(a.whole(1)).ok().and_then(|at| a.bytes(0).get(at)).map_or(0, |byte| usize::from(*byte)))),
];

fn text_format(a: Arguments<'_>, format: Option<Cow<'_, Pattern>>) -> TextFormat {
    let format = format.map(Cow::into_owned);
    TextFormat {
        date_format: format.clone(),
        time_format: format.clone(),
        timestamp_format: format,
        ..TextFormat::standard(a.zone())
    }
}

fn read(a: Arguments<'_>, text: &str, format: Option<Cow<'_, Pattern>>) -> Outcome<'static> {
    let text_format = text_format(a, format);
    parse(text.into(), a.result, false, &text_format)
        .map(Value::into_owned)
        .map_err(|parse_failure| misfit_of(parse_failure, text, a.result, &text_format))
}

fn read_text(a: Arguments<'_>) -> Outcome<'_> {
    read(a, a.text(0), a.format(1)?)
}

fn written(a: Arguments<'_>, format: &Pattern) -> String {
    let mut bytes = Vec::with_capacity(48);
    match a.values[0] {
        Value::Date(days) => format.write(i64::from(days) * MICROS_PER_DAY, 0, &mut bytes),
        Value::Timestamp(micros) => format.write_wall_clock(micros, a.zone(), &mut bytes),
        Value::Instant(micros) => format.write(micros, written_offset(micros, a.zone()), &mut bytes),
        _ => format.write(a.whole(0), 0, &mut bytes),
    }
    String::from_utf8(bytes).unwrap_or_default()
}

fn write_text(a: Arguments<'_>) -> Outcome<'_> {
    Ok(match (a.format(1)?, &a.values[0]) {
        (Some(format), _) => written(a, &format),
        (None, instant @ Value::Instant(_)) => {
            cast(instant, DataType::Timestamp, Loss::None, a.zone())?.spelled(a.zone())
        }
        (None, value) => value.spelled(a.zone()),
    }
    .into())
}

/// The second argument, or else the format in which `of` is only digits.
fn digit_format(a: Arguments<'_>, of: Option<DataType>) -> Fallible<Cow<'_, Pattern>> {
    let own = match of {
        Some(DataType::Date) => "%yyyy%mm%dd",
        Some(DataType::Time) => "%hh%nn%ss",
        _ => "%yyyy%mm%dd%hh%nn%ss",
    };
    a.format(1)?.map_or_else(|| patterns::date_format(own).map(Cow::Owned), Ok)
}

fn write_digits(a: Arguments<'_>) -> Outcome<'_> {
    let (text, (precision, scale)) = (written(a, &*digit_format(a, a.first_type())?), sizes(a.result));
    let digits = text.parse().map_err(|_| Problem::invalid(&text, "is not only digits"))?;
    Exact { digits, scale }.fitted(precision, scale, None).map(Value::Exact).map_err(|_| Problem::overflow())
}

fn read_digits(a: Arguments<'_>) -> Outcome<'_> {
    let format = digit_format(a, Some(a.result))?;
    read(a, &format!("{:01$}", a.exact(0)?.digits.unsigned_abs(), format.sample().len()), Some(format))
}

fn sizes(decimal: DataType) -> (u8, u8) {
    if let DataType::Decimal(precision, scale) = decimal { (precision, scale) } else { (MAX_DECIMAL_DIGITS, 0) }
}

/// Of a number, or of one in text.
pub fn rounded(value: &Value<'_>, precision: u8, scale: u8, rounding: Rounding, a: Arguments<'_>) -> Fallible<Exact> {
    let outcome = match value {
        Value::Exact(number) => number.fitted(precision, scale, Some(rounding)),
        Value::Text(text) => Exact::rounded_from(text, None, precision, scale, rounding),
        _ => Exact::rounded_from(
            &value.spelled(a.zone()),
            TextFormat::standard(a.zone()).decimal_mark,
            precision,
            scale,
            rounding,
        ),
    };
    outcome.map_err(|parse_failure| {
        misfit_of(
            parse_failure,
            &value.spelled(a.zone()),
            DataType::Decimal(precision, scale),
            &TextFormat::standard(a.zone()),
        )
    })
}

fn to_decimal(a: Arguments<'_>) -> Outcome<'_> {
    let rounding = match a.text_or(1, "round_inf").to_ascii_lowercase().as_str() {
        "round_inf" => Rounding::Nearest,
        "ceil" => Rounding::Up,
        "floor" => Rounding::Down,
        "trunc_zero" => Rounding::TowardZero,
        other => return Err(Problem::invalid(other, "is none of round_inf, ceil, floor and trunc_zero")),
    };
    let (precision, scale) = sizes(a.result);
    rounded(&a.values[0], precision, scale, rounding, a).map(Value::Exact)
}

fn with_places(a: Arguments<'_>) -> Fallible<Exact> {
    rounded(&a.values[0], MAX_DECIMAL_DIGITS, a.count(1).min(MAX_DECIMAL_DIGITS.into()) as u8, Rounding::Nearest, a)
}

fn decimal_text(a: Arguments<'_>) -> Outcome<'_> {
    let number = a.exact(0)?;
    let option = a.text(1).to_ascii_lowercase();
    if let Some(other) = option.split(',').map(str::trim).find(|own| !["", "fix_zero", "suppress_zero"].contains(own)) {
        return Err(Problem::invalid(other, "is neither fix_zero nor suppress_zero"));
    }
    if option.contains("suppress_zero") {
        return Ok(Value::Exact(number.trimmed()).spelled(a.zone()).into());
    }
    let digits = Value::Exact(Exact { digits: number.digits.abs(), ..number }).spelled(a.zone());
    let width = usize::from(a.first_type().map_or(0, |own| sizes(own).0)) + usize::from(number.scale > 0);
    Ok(format!("{}{digits:0>width$}", if number.digits < 0 { "-" } else { "" }).into())
}

fn number_in(a: Arguments<'_>) -> Option<Value<'_>> {
    let number = parse(a.text(0).into(), DataType::AnyDecimal, false, &TextFormat::standard(a.zone())).ok();
    number.filter(|_| a.text(0).contains(|c: char| c.is_ascii_digit()))
}

fn nearest_integer(a: Arguments<'_>) -> Outcome<'_> {
    let number = number_in(a).unwrap_or(0.into());
    let whole = match rounded(&number, MAX_DECIMAL_DIGITS, 0, Rounding::TowardZero, a) {
        Ok(whole) => whole.to_double() as i32,
        Err(_) if a.text(0).contains('-') => i32::MIN,
        Err(_) => i32::MAX,
    };
    Ok(i64::from(whole).into())
}

fn converted<'a>(a: Arguments<'a>, at: usize, to: DataType) -> Fallible<Result<Value<'a>, ParseFailure>> {
    Ok(match (&a.values[at], a.format(at + 1)?) {
        (Value::Null, _) => Err(ParseFailure::Invalid),
        (Value::Text(text), format @ Some(_)) => parse(Cow::Borrowed(text), to, false, &text_format(a, format)),
        (value, _) => try_cast(
            value,
            to,
            if matches!(to, DataType::Real | DataType::Double) { Loss::Rounding } else { Loss::None },
            a.zone(),
        ),
    })
}

fn converts(a: Arguments<'_>, at: usize, to: DataType) -> Outcome<'static> {
    flag(converted(a, at, to)?.is_ok())
}

fn is_valid(a: Arguments<'_>) -> Outcome<'_> {
    let name = a.text(0).trim().to_ascii_lowercase().replace('[', "(").replace(']', ")");
    let (is_signed, bits) = name.strip_prefix('u').map_or((true, name.as_str()), |rest| (false, rest));
    if let Some(bits @ (8 | 16 | 32 | 64)) = bits.strip_prefix("int").and_then(|bits| bits.parse::<u8>().ok()) {
        let range = if is_signed { -(1_i128 << (bits - 1))..1 << (bits - 1) } else { 0..1 << bits };
        return flag(
            matches!(converted(a, 1, DataType::Decimal(20, 0))?, Ok(Value::Exact(number)) if range.contains(&number.digits)),
        );
    }
    let own = match name.as_str() {
        "sfloat" => "real",
        "dfloat" => "double",
        "string" | "ustring" => "text",
        "raw" => "binary",
        other => other,
    };
    converts(a, 1, own.parse().map_err(|_| Problem::invalid(a.text(0), "is not a type"))?)
}
