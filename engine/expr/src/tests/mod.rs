//! Each expression here is evaluated in every way: as a constant, a column at a time, and a row at a time.

mod fuzz;

use std::sync::Arc;

use arrow::array::RecordBatch;
use chrono_tz::Tz;
use longshore_model::context::{Context, Limits};
use longshore_model::expression::{Expression, UserFunction};
use longshore_model::rejects::Faults;
use longshore_model::text::{ColumnText, TextFormat, parse_column};
use longshore_model::{Column, DataType, Error, Result, Schema};

use crate::{Cells, Compiled, Input, RowInputs, Scope, Value, functions};

const COLUMNS: [(&str, &str, [Option<&str>; 4]); 13] = [
    ("n", "bigint", [Some("7"), Some("0"), None, Some("9223372036854775807")]),
    ("small", "smallint", [Some("-32768"), Some("2"), Some("3"), None]),
    ("price", "decimal(6,2)", [Some("10.05"), Some("-0.50"), Some("9999.99"), None]),
    ("any size", "decimal", [Some("1.50"), Some("NaN"), None, Some("-3")]),
    ("x", "double", [Some("0.5"), Some("-0"), Some("1e308"), None]),
    ("name", "text", [Some("Åsa"), Some(""), None, Some("12")]),
    ("code", "char(3)", [Some("a  "), Some("b"), None, Some("a")]),
    ("day", "date", [Some("2026-01-31"), Some("9999-12-31"), None, Some("0001-01-01")]),
    ("ok", "boolean", [Some("true"), Some("false"), None, Some("true")]),
    ("r", "real", [Some("0.1"), Some("-3.4e38"), Some("Infinity"), None]),
    ("clock", "time", [Some("08:05:00.25"), Some("23:59:59.999999"), Some("00:00"), None]),
    ("at", "timestamp", [Some("1969-12-31 23:59:59.5"), Some("9999-12-31 23:59:59"), Some("0001-01-01"), None]),
    ("instant", "timestamptz", [Some("2026-10-25 01:30Z"), Some("9999-12-31 23:59Z"), None, Some("0001-01-01 00:00Z")]),
];

fn input() -> (Scope, Vec<Column>, RecordBatch) {
    let own = |params: &[(&str, &str)], value: &str| UserFunction {
        params: params.iter().map(|(name, kind)| ((*name).to_owned(), (*kind).to_owned())).collect(),
        result: None,
        value: Expression::new(value),
    };
    let functions = [("twice", own(&[("v", "any")], "v + v")), ("again", own(&[], "again()"))];
    let functions = functions.into_iter().map(|(name, function)| (name.to_owned(), function)).collect();
    let context = Arc::new(Context { functions, ..Context::new(Limits::new(1 << 24, 1, 1, None)) });
    let columns = COLUMNS.map(|(name, data_type, _)| Column::new(name, data_type.parse().unwrap())).to_vec();
    let array = |(column, (.., cells)): (&Column, (_, _, [_; 4]))| {
        parse_column(column, &TextFormat::standard(Tz::UTC), cells.into_iter(), &mut Faults::default())
    };
    let batch = Schema::new(columns.clone()).unwrap().batch(columns.iter().zip(COLUMNS).map(array).collect()).unwrap();
    (Scope::new(&context, &columns), columns, batch)
}

struct Row<'a>(&'a [Column], &'a RecordBatch, usize);

impl RowInputs for Row<'_> {
    fn value(&mut self, input: Input) -> Result<Value<'static>> {
        let Input::Column(at) = input else { return Err(Error::internal("only columns are known")) };
        Ok(Cells::new(self.1.column(at), self.0[at].data_type).get(self.2).into_owned())
    }
}

fn compile(text: &str, target: Option<&str>) -> Result<Compiled> {
    let ((scope, ..), expression) = (input(), Expression::new(text));
    match target {
        Some(target) => scope.assignment(&expression, &Column::new("target", target.parse().unwrap())),
        None => scope.value(&expression),
    }
}

/// For each row its value, or the code of its fault after a `!`. Both evaluators must agree.
fn outcomes(compiled: &Compiled) -> Result<Vec<String>> {
    let ((_, columns, batch), mut faults, text_format) = (input(), Faults::default(), TextFormat::standard(Tz::UTC));
    let array = compiled.evaluate(&batch, &mut faults)?;
    let text = ColumnText::new(&array, compiled.data_type(), &text_format)?;
    let outcome = |row| {
        let fault = faults.iter().find(|(at, _)| *at == row).map(|(_, fault)| format!("!{}", fault.code));
        let by_column = fault.unwrap_or_else(|| text.to_text(row));
        let by_row = compiled.evaluate_row(&mut Row(&columns, &batch, row))?;
        let by_row = by_row.map_or_else(|fault| format!("!{}", fault.code), |value| value.spelled(Tz::UTC));
        // A real and a double turn to an exponent at different sizes.
        let is_same_real = compiled.data_type() == DataType::Real
            && by_row.parse::<f64>().is_ok_and(|own| by_column.parse() == Ok(own));
        assert!(by_row == by_column || is_same_real, "row {row}: {by_row} and {by_column}");
        Ok(by_column)
    };
    (0..batch.num_rows()).map(outcome).collect()
}

fn first(text: &str, target: Option<&str>) -> String {
    compile(text, target)
        .and_then(|compiled| outcomes(&compiled))
        .unwrap_or_else(|error| panic!("{text}: {error}"))
        .remove(0)
}

#[test]
fn datastage_gives_the_same() {
    for line in include_str!("../datastage_examples.tsv").lines().filter(|line| !line.starts_with('#')) {
        let fields: Vec<_> = line.split('\t').collect();
        let expected = fields[1];
        let digits = fields.get(2).and_then(|digits| digits.parse::<usize>().ok());
        let value = first(fields[0], fields.get(2).copied().filter(|_| digits.is_none()));
        let rounded = |text: &str, digits: usize| format!("{:.*e}", digits - 1, text.parse::<f64>().unwrap());
        match (digits, expected.starts_with(['"', '\''])) {
            (Some(digits), _) => assert_eq!(rounded(&value, digits), rounded(expected, digits), "{line}"),
            (_, true) => assert_eq!(value, expected[1..expected.len() - 1], "{line}"),
            _ => assert_eq!(value, expected.replace("null", "NULL"), "{line}"),
        }
    }
}

#[test]
fn each_function_has_a_true_example_and_its_own_names() {
    for function in functions::all() {
        assert!(function.names().all(|name| functions::find(name).unwrap().signature == function.signature));
        assert!(function.parse().is_ok() && function.description.ends_with('.'), "{}", function.signature);
        if let Some((example, expected)) = function.example.rsplit_once(" = ") {
            assert_eq!(first(example, None), expected, "{example}");
        }
    }
}

#[test]
fn each_row_gets_its_value_or_its_own_fault() {
    for (text, target, expected) in [
        ("n + 1", None, "8|1|NULL|!out_of_range"),
        ("-small", None, "!out_of_range|-2|-3|NULL"),
        ("price * small", None, "-329318.40|-1.00|29999.97|NULL"),
        ("1 / n", Some("decimal(5,2)"), "0.14|!division_by_zero|NULL|0.00"),
        ("If n = 0 Then 0 Else 7 / n", Some("decimal(3,1)"), "1.0|0.0|NULL|0.0"),
        ("n <> 0 and 7 / n = 1", None, "true|false|NULL|false"),
        ("price", Some("decimal(5,1)"), "!precision_loss|-0.5|!precision_loss|NULL"),
        ("price + 0", Some("decimal(5,1)"), "10.1|-0.5|!out_of_range|NULL"),
        ("`any size` * 2", None, "3.00|!out_of_range|NULL|-6"),
        ("(1 / 3) * (1 / 7) + 1000000 + n * 0", Some("decimal(12,4)"), "1000000.0476|1000000.0476|NULL|1000000.0476"),
        ("(1 / 3) * (1 / 7) / 0.00000001 + n * 0", Some("decimal(12,2)"), "4761904.76|4761904.76|NULL|4761904.76"),
        ("x * 10", None, "5|-0|!out_of_range|NULL"),
        ("x = 0", None, "false|true|false|NULL"),
        ("name", Some("integer"), "!invalid_value|!invalid_value|NULL|12"),
        ("name : '-' || small : day[1, 4]", None, "Åsa--327682026|-29999|NULL|NULL"),
        ("code = 'a'", None, "true|false|NULL|true"),
        ("NullIf(code, 'a')", None, "NULL|b|NULL|NULL"),
        ("(AsFloat(0.1) = r) : AsFloat(0.1)", None, "true0.1|false0.1|false0.1|NULL"),
        ("name not like '_s%'", None, "false|true|NULL|true"),
        ("day between '2026-01-01' and '2026-12-31'", None, "true|false|NULL|false"),
        ("DateOffsetByDays(day, 1)", None, "2026-02-01|!out_of_range|NULL|0001-01-02"),
        ("small in (2, null)", None, "NULL|true|NULL|NULL"),
        ("not ok or n is null and true", None, "false|true|true|false"),
        ("ok + IsNull(name)", None, "1|0|NULL|1"),
        ("NullToValue(price, 1 / (small - 2))", Some("decimal(6,2)"), "10.05|-0.50|9999.99|NULL"),
        ("If ok Then 'yes' Else n", Some("text"), "yes|0|NULL|yes"),
        ("TWICE(twice(small))", None, "-131072|8|12|NULL"),
        ("Str('x', n)", None, "xxxxxxx||NULL|!too_long"),
        ("'it''s ' : \"a\"", None, "it's a|it's a|it's a|it's a"),
    ] {
        let outcome = compile(text, target).and_then(|compiled| outcomes(&compiled));
        assert_eq!(
            outcome.map(|rows| rows.join("|")).map_err(|error| error.to_string()),
            Ok(expected.to_owned()),
            "{text}"
        );
    }
}

#[test]
fn a_mistake_points_at_its_place_and_names_the_remedy() {
    for (text, place, words) in [
        ("1 + prise", "prise", "did you mean \"price\""),
        ("Upcas(name)", "Upcas", "did you mean UpCase"),
        ("1 + name", "name", "StringToDecimal"),
        ("If ok Then 1", "", "every If has an Else"),
        ("day > '2026-02-30' or ok", "day > '2026-02-30'", "not a valid date"),
        ("Left(name)", "Left(name)", "Left(text, count)"),
        ("2026-01-31", "2026-01-31", "looks like a date"),
        ("ok or name <> NULL", "name <> NULL", "never true"),
        ("name = 'a", "'", "never closed"),
        ("RegexMatch(name, 'a)(b')", "'a)(b'", "not a regular expression"),
        ("If ok Then day Else 1", "If ok Then day Else 1", "date, and another is integer"),
        ("@ITERATION", "@ITERATION", "loop"),
        ("again()", "again()", "calls itself"),
    ] {
        let error = compile(text, None).err().unwrap();
        let (start, end) = error.span().unwrap();
        assert!(
            text[start..end] == *place && error.to_string().contains(words),
            "{text}: {error} at {}",
            &text[start..end]
        );
    }
}

#[test]
fn nesting_has_a_limit_and_chains_have_none() {
    let nested = |depth: usize| format!("{}n{}", "(1 - ".repeat(depth), ")".repeat(depth));
    assert_eq!(first(&nested(98), None), "7");
    for text in [
        nested(100_000),
        "-".repeat(100_000) + "n",
        "n".to_owned() + &"+1".repeat(100_000),
        "twice(".repeat(60) + "n" + &")".repeat(60),
    ] {
        assert!(compile(&text, None).err().unwrap().message().contains("deeper than"));
    }
    let chain: String = (0..2_000).rev().map(|n| format!("If n = {n} Then 'is {n}' Else ")).collect();
    assert_eq!(first(&(chain + "'none'"), None), "is 7");
}

#[test]
fn a_forced_error_fails_the_job_wherever_a_row_reaches_it() {
    for (text, target) in [
        ("If n = 0 Then ForceError('zero') Else 1", None),
        ("If n <> 0 Then day Else ForceError('zero')", Some("timestamp")),
        ("If n = 0 Then ForceError('zero') Else SetNull()", Some("integer")),
        ("If n = 0 Then ForceError('zero') + 1 Else 1", None),
        ("If n = 0 Then Len(ForceError('zero')) Else 1", None),
        ("If n = 0 Then n > ForceError('zero') Else true", None),
        ("NullToValue(n, ForceError('zero'))", None),
        ("n <> 0 or ForceError('zero')", None),
    ] {
        let error = outcomes(&compile(text, target).unwrap()).expect_err(text);
        assert!(error.to_string().contains("zero"), "{text}: {error}");
    }
    let error = outcomes(&compile("If n is null Then ForceError('none: ' : n) Else 1", None).unwrap()).unwrap_err();
    assert!(error.message().contains("ForceError"), "{error}");
}

#[test]
fn a_call_gives_the_same_where_its_argument_repeats() {
    let (_, _, batch) = input();
    let rows = arrow::array::UInt32Array::from_iter_values((0..400).map(|row| row * 7 % 4));
    let repeated = arrow::compute::take_record_batch(&batch, &rows).unwrap();
    for text in [
        "UpCase(name)",
        "Len(code)",
        "if ok then Reverse(name) else 'no'",
        "DateToString(day, '%dd.%mm.%yyyy')",
        "TimestampToString(at, '%dd.%mm.%yyyy')",
        "StringToDate(name)",
        "NullToEmpty(name)",
    ] {
        let compiled = compile(text, None).unwrap();
        let [(once, faults_once), (all, faults)] = [&batch, &repeated].map(|batch| {
            let mut faults = Faults::default();
            (compiled.evaluate(batch, &mut faults).unwrap(), faults)
        });
        assert_eq!(&all, &arrow::compute::take(&once, &rows, None).unwrap(), "{text}");
        assert_eq!(faults.len(), 100 * faults_once.len(), "{text}");
    }
}

#[test]
fn moments_of_one_day_are_apart_unless_the_format_has_only_days() {
    let (scope, columns, batch) = input();
    let at = columns.iter().position(|column| column.name == "at").unwrap();
    let hours =
        arrow::array::TimestampMicrosecondArray::from_iter_values((-100..100).map(|row| row % 2 * 3_600_000_000));
    let mut arrays: Vec<_> =
        batch.columns().iter().map(|array| arrow::array::new_null_array(array.data_type(), 200)).collect();
    arrays[at] = Arc::new(hours);
    let rows = RecordBatch::try_new(batch.schema(), arrays).unwrap();
    for (format, expected) in [("%dd", ["01", "31", "01"]), ("%dd %hh", ["01 00", "31 23", "01 01"])] {
        let compiled = scope.value(&Expression::new(format!("TimestampToString(at, '{format}')"))).unwrap();
        let texts = compiled.evaluate(&rows, &mut Faults::default()).unwrap();
        assert_eq!([0, 1, 199].map(|row| arrow::array::AsArray::as_string::<i32>(&texts).value(row)), expected);
    }
}
