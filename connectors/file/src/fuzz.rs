//! Seeded searches with whole files, which are also read at two batch sizes that must agree.

use std::cell::Cell;

use longshore_fuzz::{damaged, matching, search};
use proptest::collection::vec;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::read::testing::{Outcome, try_read};
use crate::write::testing::Job;

fn read(name: &str, bytes: &[u8], options: &Value) -> Result<Outcome, String> {
    let options = options.to_string();
    let outcome = try_read(&[(name, bytes)], &options[1..options.len() - 1], "");
    outcome.inspect_err(|message| assert!(!message.contains("internal"), "{message}"))
}

/// The file, unless it is refused or a row is rejected. `table` is as for [`Job::write`].
fn written(name: &str, mut options: Value, table: &[&str]) -> Option<Vec<u8>> {
    let job = Job::new();
    options["path"] = name.into();
    let rejects =
        job.write(options, table).inspect_err(|error| assert!(!error.message().contains("internal"), "{error}"));
    rejects.ok()?.is_empty().then(|| std::fs::read(job.path(name)).unwrap())
}

#[test]
fn any_text_is_refused_or_read_as_the_types_inferred_from_it() {
    let texts = "(sep=.\n)?([aé,;, \"\n\n\r|.0-9e/:+\x1a-]|---|1\\.234|03/04/2026|2026-01-31|08:05|true){0,30}";
    let options = [json!({}), json!({"header": false}), json!({"delimiter": "tab"}), json!({"short_records": "pad"})];
    search(400, (matching(texts), select(options.to_vec())), |(text, options)| {
        match read("in.csv", text.as_bytes(), &options) {
            Ok(read) => {
                let is_malformed = |reject: &String| reject.contains("|field_count|") || reject.contains("|malformed_");
                assert!(read.rejects.iter().all(is_malformed), "{read:?}");
            }
            Err(message) => assert!(message.contains('`'), "{message}"),
        }
    });
}

#[test]
fn text_that_is_written_in_any_format_and_encoding_is_read_back() {
    let formats = vec![
        ("a.csv", json!({"empty_rows": "keep", "delimiter": ","})),
        (
            "a.csv",
            json!({"empty_rows": "keep", "delimiter": " ", "quote": "'", "null_text": "a", "encoding": "utf-16le"}),
        ),
        ("a.tsv", json!({"empty_rows": "keep", "encoding": "cp037"})),
        ("a.csv", json!({"when": {"k": ["k"]}, "encoding": "cp1252"})),
        ("a.jsonl", json!({})),
        ("a.xml", json!({"paths": {"a": "@a"}})),
    ];
    let rows = vec(matching("(~|[-aé,; \"'\n\r\t<&\\\\\u{feff}\u{fffd}]{0,4})\\|(~|[-aé,\"\n ]{0,4})"), 1..4);
    let compared = Cell::new(0);
    search(300, (select(formats), rows), |((name, mut options), rows)| {
        let rows: Vec<_> = rows.iter().map(|row| format!("k|{row}")).collect();
        let table: Vec<_> = ["k:text|a:text|b:text"].into_iter().chain(rows.iter().map(String::as_str)).collect();
        let Some(bytes) = written(name, options.clone(), &table) else { return };
        options["columns"] = json!({"k": "text", "a": "text", "b": "text"});
        assert_eq!(read(name, &bytes, &options).unwrap().rows, rows);
        compared.set(compared.get() + 1);
    });
    assert!(compared.get() > 200);
}

#[test]
fn each_line_of_damaged_json_is_a_row_only_if_it_is_an_object() {
    let whole = r#"{"a": -1.5e2, "b": "é\u00e9\n\ud83d\ude00"}
{"b": null, "c": [1, {"d": true}], "e": "2026-01-31"}
"#;
    search(300, damaged(whole.as_bytes()), |bytes| {
        let Ok(read) = read("in.jsonl", &bytes, &json!({})) else { return };
        let lines = || bytes.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.trim_ascii().is_empty());
        let is_object = |line: &&[u8]| {
            line.trim_ascii().starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok()
        };
        assert_eq!(read.rows.len() + read.rejects.len(), lines().count());
        assert!(read.rows.len() <= lines().filter(is_object).count());
        assert!(read.rejects.iter().all(|reject| reject.contains("|malformed_record|")), "{read:?}");
    });
}

#[test]
fn fields_of_any_layout_are_read_as_they_were_written() {
    let number = (
        select(&["text", "zoned", "packed", "binary", "little_endian"]),
        select(&["none", "trailing", "leading", "trailing_separate", "leading_separate"]),
        1..9,
    );
    let text = (select(&["left", "right"]), select(&[" ", "0", "*"]), 1..6);
    let file = (
        select(&["utf-8", "cp037", "cp1252", "utf-16le"]),
        select(&["lines", "fixed", "rdw"]),
        select(&["bytes", "characters"]),
    );
    let compared = Cell::new(0);
    search(
        400,
        (number, text, file, vec(matching("-?[1-9]\\.[0-9]\\|[aé0*]{1,2}"), 1..3)),
        |(number, text, file, rows)| {
            let options = json!({
                "fields": {
                    "n": {"storage": number.0, "sign": number.1, "width": number.2, "scale": 1},
                    "t": {"align": text.0, "pad": text.1, "width": text.2},
                },
                "encoding": file.0, "record_format": file.1, "width_unit": file.2,
            });
            let table: Vec<_> = ["n:decimal(2,1)|t:text"].into_iter().chain(rows.iter().map(String::as_str)).collect();
            let Some(bytes) = written("a.dat", options.clone(), &table) else { return };
            assert_eq!(read("a.dat", &bytes, &options).unwrap().rows, rows);
            compared.set(compared.get() + 1);
        },
    );
    assert!(compared.get() > 30);
}

#[test]
fn each_damaged_line_of_fixed_widths_is_a_row_or_a_reject() {
    let fields = json!({
        "id": {"width": 3, "type": "integer"}, "name": {"width": 4}, "net": {"width": 5, "scale": 2},
        "day": {"width": 8, "type": "date"}, "signed": {"width": 2, "storage": "zoned"},
    });
    let whole = "001Åsa 0125-202601311}\r\n  2Bo  +0075        42\n".as_bytes();
    search(
        300,
        (damaged(whole), select(&["pad", "reject"]), select(&["bytes", "characters"])),
        |(bytes, short, unit)| {
            let options = json!({"fields": fields, "short_records": short, "width_unit": unit});
            let Ok(read) = read("in.txt", &bytes, &options) else { return };
            let lines = || bytes.split(|byte| *byte == b'\n');
            let filled = lines().filter(|line| line.iter().any(|byte| !b" \r\x1a".contains(byte))).count();
            assert!((filled..=lines().count()).contains(&(read.rows.len() + read.rejects.len())), "{read:?}");
        },
    );
}

#[test]
fn values_are_found_at_the_xml_paths_that_they_were_written_to() {
    let path = "(\\.\\./|/all/group/)?((a|p:b|é)(\\[[12]\\]|\\[@t='[x/\\]]'\\])?/){0,2}(a|c|@c|@p:c|text\\(\\))|[ac/@.:\\[\\]'=1é]{0,6}";
    let compared = Cell::new(0);
    search(300, (matching(path), matching(path)), |(one, other)| {
        let options = json!({"row": "/all/group/row", "paths": {"x": one, "y": other}, "namespaces": {"p": "urn:p"}});
        let rows = ["<one>|&", "two|é"];
        let Some(bytes) = written("a.xml", options.clone(), &["x:text|y:text", rows[0], rows[1]]) else { return };
        // A path without a test also finds the elements that one with a test has written.
        match read("a.xml", &bytes, &options) {
            Ok(read) => assert_eq!(read.rows, rows),
            Err(message) => return assert!(message.contains("`paths`"), "{message}"),
        }
        compared.set(compared.get() + 1);
    });
    assert!(compared.get() > 30);
}

#[test]
fn damaged_xml_is_refused_by_name_or_has_no_reject() {
    let row = "<p:row id='1'><a>é&amp;&#65;</a><b c=\"2\"><![CDATA[<]]></b><!-- - --></p:row>";
    let whole =
        format!("<?xml version='1.0' encoding='UTF-8'?><!DOCTYPE all><all xmlns:p='urn:p'>{row}<?a b?>{row}</all>");
    search(300, damaged(whole.as_bytes()), |bytes| match read("in.xml", &bytes, &json!({})) {
        Ok(read) => assert!(read.rejects.is_empty() && read.rows.len() <= 5, "{read:?}"),
        Err(message) => assert!(message.contains("in.xml") || message.contains("is empty"), "{message}"),
    });
}
