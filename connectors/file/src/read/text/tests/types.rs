use crate::read::testing::{assert_has, csv, refused};

#[test]
fn inference_loses_nothing() {
    for (values, data_type) in [
        ("1 -9223372036854775808", "bigint"),
        ("1 9223372036854775808", "decimal(38,0)"),
        ("12.50 0.0625 3", "decimal(18,4)"),
        ("1234567890123456 0.001", "decimal(38,3)"),
        ("1e+40 1", "decimal"),
        ("1e+9999", "text"),
        ("1e-05 1.5E3", "decimal(18,5)"),
        ("1,5 1.234,25", "decimal(18,2)"),
        ("1,234.5 1,234", "decimal(18,1)"),
        ("1\u{a0}200 3", "bigint"),
        ("42 00731", "text"),
        ("+41791234567", "text"),
        ("12E3 1234", "text"),
        ("192.168.100.200", "text"),
        ("1.5 1,5", "text"),
        ("true FALSE", "boolean"),
        ("Y N", "text"),
        ("20260131", "bigint"),
        ("2026-01-31 31-Jan-2026", "date"),
        ("2026-01-31 2026-02-30", "text"),
        ("13/01/2026 01/13/2026", "text"),
        ("2026-01-31 2026-01-31T08:00:00.25", "timestamp"),
        ("2026-01-31T08:00:00.1234567", "text"),
        ("2026-01-31T08:00:00Z", "timestamptz"),
        ("08:05 8:05:01", "time"),
        ("\"\"", "text"),
    ] {
        let read = csv(&format!("c\n{}\n", values.replace(' ', "\n")), r#""delimiter": "|""#, "");
        assert_eq!((read.columns, read.rejects), (format!("c {data_type}"), vec![]), "{values}");
    }
}

#[test]
fn what_is_ambiguous_stays_text_with_a_warning() {
    for (value, remedy) in [
        ("1,234", "`decimal_mark`"),
        ("1.234", "`decimal_mark`"),
        ("03/04/2026", "`date_format`"),
        ("31/01/26", "`date_format`"),
        ("1\n2;NA", "`null_text`"),
        ("1\n2;Total", "\"Total\""),
        ("2026-01-31 08:00\n2;2026-01-31 08:00Z", "`columns`"),
    ] {
        let read = csv(&format!("id;c\n1;{value}\n"), "", "");
        assert_eq!(read.columns, "id bigint; c text");
        assert_has(&read.warnings, &["\"c\"", remedy]);
    }
}

#[test]
fn an_option_settles_it() {
    let options = r#""decimal_mark": ",", "date_format": "%dd%mm%yyyy", "time_format": "%hh%nn""#;
    let text = "n;d;t\n1.234;13042026;1230\n";
    assert_eq!(csv(text, options, "").rows, ["1234|2026-04-13|12:30:00"]);
    refused(text, r#""date_format": "%mm/%yyyy""#, "", &["not complete"]);
}

/// More than planning reads at first.
fn filler(row: &str) -> String {
    format!("{row};{}\n", "x".repeat(1_000)).repeat(600)
}

#[test]
fn the_last_row_settles_the_first() {
    let start = format!("d;n;x\n{}", filler("03/04/2026;1.234"));
    let table = "d date; n decimal(18,1); x text";
    for table in ["", table] {
        assert_has(&csv(&format!("{start}04/13/2026;0,5;x\n"), "", table).rows[0], &["2026-03-04|1234.0|"]);
    }
    refused(&start, "", table, &["in.csv:2", "\"d\"", "03/04/2026", "`date_format`"]);
}

#[test]
fn a_late_decimal_comma_does_not_bend_other_numbers() {
    let start = format!("n;x\n{}", filler("1"));
    let table = "n decimal(8,3); x text";
    assert_eq!(csv(&format!("{start}2,5;x\n"), "", table).rows[600], "2.500|x");
    refused(format!("{start}1.234;x\n2,5;x\n"), "", table, &["in.csv:602", "`decimal_mark`"]);
}

#[test]
fn versions_stay_text_and_prices_do_not() {
    let read = csv("id,ver\n1,1.1\n2,1.10\n3,1.9\n", "", "");
    assert_eq!(read.rows, ["1|1.1", "2|1.10", "3|1.9"]);
    assert_has(&read.warnings, &["\"ver\"", "`columns`"]);
    assert_eq!(csv(&format!("v;x\n{}1.9;x\n1.10;x\n", filler("1.1")), "", "").columns, "v text; x text");
    assert_eq!(csv("v\n1.1\n1.10\n1.2\n", "", "").rows, ["1.1", "1.10", "1.2"]);
    for versions in [
        "1.2 1.20 1.3",
        "3.1 3.100 3.25",
        "1.12 1.120",
        "2024.1 2024.10 2025.3",
        "2024.1 2024.100",
        "2024.1 2024.12",
        "2024.01 2024.1 2025.0",
        "2023.52 2024.1 2024.2",
        "1.1 1.10 22.04",
        "22.04 120.10 0.5 120.1",
        "1.9 1.10",
        "3.7 3.10 3.12",
        "2.99 2.100",
        "1.1 1.10 10299.99",
        "1.1 -1 1.10 99999999",
        "1.1 -1.0 1.10",
        "20240101.1 20240101.10",
    ] {
        assert_eq!(csv(&format!("v\n{}\n", versions.replace(' ', "\n")), "", "").rows.join(" "), versions);
    }
    assert_has(&csv("v\n22.04\n3.5\n3.50\n", "", "").warnings, &["3.5 and 3.50 differ"]);
    assert_eq!(csv("v;x\n1,1;x\n1,10;x\n", "", "").columns, "v text; x text");
    assert_has(&csv("v\n3.9\n3.10\n", "", "").warnings, &["3.10 comes after 3.9"]);
    for prices in [
        "1.5 1.25 2",
        "1.9 2.10",
        "1.5 1.20",
        "1.10 1.90",
        "1.0 1.00",
        "1.1 1.10 -1.05",
        "2024.1 2024.75",
        "2024.1 12.12",
    ] {
        assert_eq!(csv(&format!("c\n{}\n", prices.replace(' ', "\n")), "", "").columns, "c decimal(18,2)", "{prices}");
    }
}
