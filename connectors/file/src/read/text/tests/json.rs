use crate::read::testing::{Outcome, assert_has, try_read};

fn read(text: &str, options: &str, table: &str) -> Result<Outcome, String> {
    try_read(&[("in.jsonl", text.as_bytes())], options, table)
}

#[test]
fn values_keep_their_digits_and_their_kind() {
    let first = r#"{"n": 12345678901234567890.123456789, "s": "42", "d": "2026-01-31", "o": {"a": [1]}}"#;
    let second = r#"{"s": "\u00e9\"", "b": true, "n": 1E2, "d": null, "o": ""}"#;
    let read = read(&format!("{first}\r\n\n{second}"), "", "").unwrap();
    assert_eq!(read.columns, "n decimal(38,9); s text; d date; o text; b boolean");
    let rows = [r#"12345678901234567890.123456789|42|2026-01-31|{"a": [1]}|~"#, r#"100.000000000|é"|~||true"#];
    assert_eq!((read.rows, read.filtered), (rows.map(String::from).to_vec(), 1));
}

#[test]
fn a_bad_line_takes_no_other_with_it() {
    let lines = [r#"{"a":1}"#, r#"{"a":"#, "7", r#"{"a":2,"a":3}"#, r#"{"a":"\ud800"}"#, r#"{"a":4}{}"#, r#"{"a":5}"#];
    let read = read(&lines.join("\n"), "", "").unwrap();
    assert_eq!(read.rows, ["1", "5"]);
    assert_eq!(read.rejects.len(), 5);
    for (line, reject) in (2..).zip(&read.rejects) {
        assert_has(reject, &[&format!("in.jsonl|{line}|{}|malformed_record", lines[line - 1])]);
    }
}

#[test]
fn a_key_is_left_out_only_by_choice() {
    let text = format!("{}{{\"a\":2,\"late\":3}}\n", format!("{{\"a\":1{}}}\n", " ".repeat(1_000)).repeat(300));
    assert_eq!(read(&text, "", "a integer; late text; absent text").unwrap().columns, "a integer; late text");
    assert_has(&read(&text, "", "a integer").unwrap().rejects[0], &["|301|", "\"late\""]);
    assert_eq!(read(&text, r#""columns": {"A": "integer"}"#, "").unwrap().rows[300], "2");
}

#[test]
fn a_declared_column_that_no_object_has_is_refused_if_another_key_may_be_meant() {
    let columns = r#""columns": {"ID": "integer", "amout": "integer"}"#;
    let mistyped = "{\"id\":1,\"amount\":2}\n";
    let words = ["in.jsonl", "key \"amout\"", "did you mean \"amount\"", "`missing_keys`"];
    assert_has(&read(mistyped, columns, "").unwrap_err(), &words);
    assert_eq!(read(mistyped, &format!(r#"{columns}, "missing_keys": "ok""#), "").unwrap().rows, ["1|~"]);

    let optional = read("{\"id\":1}\n", columns, "").unwrap();
    assert_eq!(optional.rows, ["1|~"]);
    assert_has(&optional.warnings, &["key \"amout\""]);
    assert!(read("{\"id\":1}\n", &format!(r#"{columns}, "missing_keys": "error""#), "").is_err());

    let late = format!("{}{{\"amout\":null}}\n", mistyped.repeat(5_000));
    for text in ["", &late] {
        assert_eq!(read(text, columns, "").unwrap().warnings, "");
    }
}

#[test]
fn what_is_not_json_lines_is_refused() {
    assert_has(&read("[\n{\"a\":1}\n]", "", "").unwrap_err(), &["in.jsonl", "array"]);
    assert_has(&read("{\n  \"a\": 1\n}\n", "", "").unwrap_err(), &["in.jsonl:1", "one object on each line"]);
    assert_has(&read("{\"a\":1}", r#""delimiter": ";""#, "").unwrap_err(), &["`delimiter`"]);
}

#[test]
fn an_optional_key_may_be_absent_beside_keys_that_are_not_read() {
    let text = "{\"id\":1,\"extra\":\"x\"}\n{\"id\":2}\n";
    let optional = read(text, r#""columns": {"id": "bigint", "cancelled_at": "timestamp"}"#, "").unwrap();
    assert_eq!(optional.rows, ["1|~", "2|~"]);
    assert_has(&optional.warnings, &["key \"cancelled_at\""]);
    assert_has(&read(text, r#""columns": {"cancelled_at": "timestamp"}"#, "").unwrap_err(), &["`missing_keys`"]);
}
