//! Seeded searches through the parsers of values, formats, types, keys and references.

use std::cell::Cell;

use chrono_tz::Tz;
use longshore_fuzz::{damaged_text, matching, search};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::key::SortKey;
use crate::parameters::{Parameter, ParameterType, Parameters, escape};
use crate::text::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, TIMESTAMPS, date_time_of};
use crate::text::number::{parse_any_decimal, parse_decimal, parse_float, parse_integer};
use crate::text::temporal::{parse_moment, parse_timestamp};
use crate::text::{ColumnText, DateOrder, DecimalMark, ParseFailure, Pattern, TextFormat, parse_value};
use crate::{Column, ColumnType, DataType};

const NUMBER_LIKE: &str =
    "[-+(−]?[0-9]{0,21}([.,' ][0-9]{0,4}){0,3}([eE][-+]?[0-9]{1,5})?[-)]?|[-0-9.,eé ]{0,8}|-?inf|NaN";

fn marks() -> impl Strategy<Value = Option<DecimalMark>> {
    select(&[None, Some(DecimalMark::Point), Some(DecimalMark::Comma)])
}

/// A blank before a number keeps it from the short cuts.
#[test]
fn the_short_cuts_for_numbers_agree_with_the_general_way() {
    search(3_000, (matching(NUMBER_LIKE), marks(), 1..=38_u8, 0..=38_u8), |(text, mark, precision, scale)| {
        let blank = format!(" {text}");
        let scale = scale % (precision + 1);
        assert_eq!(parse_integer::<i64>(&text, mark), parse_integer(&blank, mark));
        assert_eq!(parse_decimal(&text, mark, precision, scale), parse_decimal(&blank, mark, precision, scale));
        let double = |text| parse_float(text, mark).map(f64::to_bits);
        assert_eq!(double(&text), double(&blank));
        if let Ok(bits) = double(&text).map(f64::from_bits) {
            let plain: f64 = parse_any_decimal(&text, mark).unwrap().parse().unwrap();
            assert!(bits == plain || plain.is_nan());
        }
    });
}

#[test]
fn a_number_as_people_write_it_is_itself_or_in_doubt() {
    let marks = select(&[(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u{a0}")]);
    let signs = select(&[("", "", 1_i128), ("+", "", 1), ("-", "", -1), ("", "-", -1), ("(", ")", -1)]);
    search(
        3_000,
        (any::<u64>(), 0..64_u32, 0..6_u32, marks, signs),
        |(digits, shift, scale, (mark, separator), sign)| {
            let digits = digits >> shift;
            let unit = 10_u64.pow(scale);
            let whole = (digits / unit).to_string();
            let groups: Vec<_> =
                whole.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap()).collect();
            let fraction =
                if scale == 0 { String::new() } else { format!("{mark}{:01$}", digits % unit, scale as usize) };
            let text = [sign.0, &groups.join(separator), &fraction, sign.1].concat();
            let (expected, read) =
                (Ok(i128::from(digits) * sign.2), |mark| parse_decimal(&text, mark, 38, scale as u8));
            assert_eq!(
                read(Some(if mark == "." { DecimalMark::Point } else { DecimalMark::Comma })),
                expected,
                "{text}"
            );
            // With no comma in it, a number is taken to have a decimal point.
            if mark == "." || text.contains(',') {
                assert!([expected, Err(ParseFailure::AmbiguousMark)].contains(&read(None)), "{text}");
            }
        },
    );
}

#[test]
fn a_moment_as_people_write_it_is_itself_or_in_doubt() {
    let dates =
        select(&["%Y-%m-%d", "%Y/%-m/%-d", "%Y%m%d", "%d.%m.%Y", "%-m/%-d/%Y", "%d-%b-%Y", "%d%b%Y", "%B %-d, %Y"]);
    let times = select(&[
        " %H:%M:%S%.f",
        "T%H:%M:%S%.6fZ",
        " %-I:%M:%S%.f %p",
        "-%H.%M.%S%.6f",
        " %I.%M.%S%.9f %p",
        ":%H:%M:%S%.f",
    ]);
    search(3_000, (TIMESTAMPS, dates, times), |(micros, date, time)| {
        let text = date_time_of(micros).format(&[date, time].concat()).to_string();
        let unknown = TextFormat::unknown(Tz::UTC);
        assert!([Ok(micros), Err(ParseFailure::AmbiguousOrder)].contains(&parse_timestamp(&text, &unknown)), "{text}");
        let date_order = Some(if date.starts_with("%-m") { DateOrder::MonthFirst } else { DateOrder::DayFirst });
        assert_eq!(parse_timestamp(&text, &TextFormat { date_order, ..unknown }), Ok(micros), "{text}");
    });
}

#[test]
fn what_is_read_as_any_type_is_written_so_that_it_reads_back() {
    let of = |types: &'static str, texts: BoxedStrategy<String>| (select(Vec::from_iter(types.split(' '))), texts);
    let moments = prop_oneof![
        damaged_text("2026-10-25 02:30:00.25+01:00"),
        damaged_text("0001-01-01T00:00:00-0100"),
        damaged_text("31 Dec 9999, 11:59:59 PM"),
        damaged_text("1/31/1890-08.05.00"),
    ];
    let values = prop_oneof![
        of(
            "smallint integer bigint decimal decimal(38,3) decimal(2,2) real double boolean",
            matching(NUMBER_LIKE).boxed()
        ),
        of("date timestamp timestamptz", moments.boxed()),
        of("time", damaged_text("11:59:59.999999 pm").boxed()),
        of("binary char(3) varchar(3) boolean", matching(r"(\\x|0x)?[0-9a-fé ]{0,6}|[tT]rue| n").boxed()),
    ];
    let read = Cell::new(0);
    search(
        5_000,
        (values, select(&[Tz::UTC, Tz::Europe__Berlin, Tz::America__St_Johns])),
        |((data_type, text), zone)| {
            let column = Column::new("c", data_type.parse().unwrap());
            let Ok(value) = parse_value(&column, zone, &text) else { return };
            let written = ColumnText::new(&value, column.data_type, &TextFormat::standard(zone)).unwrap().to_text(0);
            assert_eq!(&parse_value(&column, zone, &written).unwrap(), &value, "{written}");
            read.set(read.get() + 1);
        },
    );
    assert!(read.get() > 500);
}

#[test]
fn any_format_is_refused_or_writes_and_reads_any_text() {
    let tags =
        r"%(yyyy|yy|[0-9+]{4}yy|m{1,4}|d{1,3}|e{1,4}|[EW]|hh?|HH?|nn?|ss?(\.[0-9])?|SSS|aa|%|[-_0.:#39]{0,2}[A-Za-z+])";
    let formats =
        format!(r"({tags}|%\((d|mmm|eeee|ss\.2|yyyy|aa)(,([suvwté]|[-+][0-9]{{1,3}})){{0,2}}\)?|%Y|[-: é0]){{1,7}}");
    search(
        3_000,
        (matching(&formats), TIMESTAMPS, -86_399..86_400, matching("[-0-9: +éJanPM.]{0,12}")),
        |(format, micros, offset, other)| {
            let pattern = match format.parse::<Pattern>() {
                Ok(pattern) => pattern,
                Err(error) => return assert!(error.help_text().is_some()),
            };
            let mut written = Vec::new();
            pattern.write(micros, offset, &mut written);
            let written = String::from_utf8(written).unwrap();
            for text in [&written, &other, &(written.clone() + &other)] {
                let moment = parse_moment(text, Some(&pattern), None).ok();
                assert!(moment.is_none_or(|moment| TIMESTAMPS.contains(&moment.wall_clock())));
                assert!(pattern.read_time(text).ok().is_none_or(|time| (0..MICROS_PER_DAY).contains(&time)));
            }
        },
    );
}

#[test]
fn a_whole_format_reads_what_it_writes_whatever_the_order_of_its_tags() {
    let one = |tags: &'static str| select(Vec::from_iter(tags.split('|')));
    let fields = [
        "%yyyy|%1950yy",
        "%mm|%m|%mmm|%(mmmm,u,-9)|%(m,s)",
        "%dd|%d|%(d,s)",
        "%hh|%h|%HH %aa|%(aa,w)_%H",
        "%nn|%n",
        "%ss.6|%s.9|%ss,%SSSSSS",
    ];
    let tags = (fields.map(one), subsequence(&["%eee", "%e", "%E", "%ddd", "%WW"][..], 0..3))
        .prop_map(|(fields, more)| [&fields[..], &more].concat())
        .prop_shuffle();
    let years = -600_000_000 * MICROS_PER_SECOND..2_500_000_000 * MICROS_PER_SECOND;
    search(2_000, (tags, one("/| |é|-"), years), |(tags, sign, micros)| {
        let pattern = tags.join(sign).parse::<Pattern>().unwrap();
        let mut written = Vec::new();
        pattern.write(micros, 0, &mut written);
        let written = String::from_utf8(written).unwrap();
        assert_eq!(parse_moment(&written, Some(&pattern), None).map(|read| read.wall_clock()), Ok(micros), "{written}");
    });
}

#[test]
fn a_type_reads_back_from_its_name_or_has_a_remedy() {
    let types = "(?i:decimal|(var)?char|text|time(stamp)?|é)? ?(\\(?[-0-9 ]{0,11}(,[0-9]{0,2}){0,2}\\))?( +not null)?";
    search(2_000, matching(types), |text| match text.parse::<ColumnType>() {
        Ok(own) => assert_eq!(serde_json::from_value::<ColumnType>(serde_json::to_value(own).unwrap()).unwrap(), own),
        Err(error) => assert!(error.help_text().is_some()),
    });
}

#[test]
fn a_key_reaches_a_worker_as_it_was() {
    search(2_000, matching("(a|é|`|\\s| | |asc|DESC|nulls|first|last|caseless|ebcdic){0,8}"), |text| {
        match text.parse::<SortKey>() {
            Ok(key) => {
                assert!(text.contains(&key.column));
                assert_eq!(serde_json::from_value::<SortKey>(serde_json::to_value(&key).unwrap()).unwrap(), key);
            }
            Err(error) => assert!(error.message().contains("name")),
        }
    });
}

#[test]
fn any_text_can_be_escaped_and_a_value_is_never_searched_for_references() {
    search(2_000, matching("([$}{:é]|\\$\\{|day|%yyyy|%M){0,8}"), |text| {
        let parameter =
            |data_type, given| Parameter::new("p", ParameterType::Value(data_type), given, Tz::UTC).unwrap();
        let known = [("day", parameter(DataType::Date, "2026-01-31")), ("own", parameter(DataType::Text, &text))];
        let parameters = Parameters(known.into_iter().map(|(name, own)| (name.to_owned(), own)).collect());
        assert_eq!(parameters.substitute(&escape(&text)).unwrap(), text);
        assert_eq!(parameters.substitute("${own}").unwrap(), text);
        assert!(parameters.substitute(&text).err().is_none_or(|error| error.help_text().is_some()));
    });
}
