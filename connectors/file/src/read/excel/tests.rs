use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::read::testing::{Outcome, assert_has, try_read};

/// Rows have `|` between their cells. A number is a number, `'` starts text, and `=` a formula's saved result.
pub fn workbook(rows: &[&str], settings: &str) -> Vec<u8> {
    let cell = |value: &str| match (value.strip_prefix('='), value.parse::<f64>()) {
        (Some(result), _) => format!("<c><f>A1</f><v>{result}</v></c>"),
        (_, Ok(_)) => format!("<c><v>{value}</v></c>"),
        _ => format!("<c t=\"inlineStr\"><is><t>{}</t></is></c>", value.trim_start_matches('\'')),
    };
    let rows: String =
        rows.iter().map(|row| format!("<row>{}</row>", row.split('|').map(cell).collect::<String>())).collect();
    let link = |kind: &str, target: &str| {
        let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(r#"<Relationships><Relationship Id="r1" Type="{kinds}/{kind}" Target="{target}"/></Relationships>"#)
    };
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/workbook.xml",
            format!(r#"<workbook><sheets><sheet name="S" sheetId="1" r:id="r1"/></sheets>{settings}</workbook>"#),
        ),
        ("xl/worksheets/sheet1.xml", format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ] {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn read(rows: &[&str], options: &str, table: &str) -> Result<Outcome, String> {
    try_read(&[("in.xlsx", &workbook(rows, ""))], options, table)
}

#[test]
fn a_number_keeps_its_value_beside_text_with_decimal_commas() {
    let rows = ["a|b", "1.659|'1.234,5", "'12.000|1.125"];
    assert_eq!(read(&rows, "", "").unwrap().rows, ["1.659|1234.500", "12000.000|1.125"]);
    assert_eq!(read(&rows, "", "a double; b double").unwrap().rows, ["1.659|1234.5", "12000|1.125"]);
}

#[test]
fn text_with_two_readings_needs_the_mark() {
    let rows = ["a|b", "'1,234|0.5"];
    assert_has(&read(&rows, "", "a integer; b double").unwrap_err(), &["in.xlsx:2", "`decimal_mark`"]);
    assert_eq!(read(&rows, r#""decimal_mark": ".""#, "").unwrap().rows, ["1234|0.5"]);
    assert_eq!(read(&rows, r#""decimal_mark": ",""#, "").unwrap().rows, ["1.234|0.5"]);
}

#[test]
fn text_keeps_its_places() {
    assert_eq!(read(&["section", "1.1", "'1.10"], "", "").unwrap().rows, ["1.1", "1.10"]);
    for price in ["'1.10", "'1.5"] {
        assert_eq!(read(&["price", price, "'2.25"], "", "").unwrap().columns, "price decimal(18,2)");
    }
}

#[test]
fn a_formula_without_a_result_fails_only_where_it_is_read() {
    let rows = ["a|b", "1|2", "2|="];
    assert_has(&read(&rows, "", "").unwrap_err(), &["in.xlsx:3", "\"b\"", "`missing_results`"]);
    assert_eq!(read(&rows, r#""missing_results": "ok""#, "").unwrap().rows, ["1|2", "2|~"]);
    assert_eq!(read(&rows, r#""columns": {"a": "integer"}"#, "").unwrap().rows, ["1", "2"]);
    assert_eq!(read(&rows, r#""skip_footer": 1"#, "").unwrap().rows, ["1|2"]);
}

#[test]
fn zeros_that_wait_for_excel_are_no_results() {
    let waiting = |rows| try_read(&[("in.xlsx", &workbook(rows, r#"<calcPr fullCalcOnLoad="1"/>"#))], "", "");
    assert_has(&waiting(&["a", "=0", "=0"]).unwrap_err(), &["in.xlsx:2", "formula"]);
    assert_eq!(waiting(&["a", "=0", "=5"]).unwrap().rows, ["0", "5"]);
    assert_eq!(read(&["a", "=0", "=0"], "", "").unwrap().rows, ["0", "0"]);
}

#[test]
fn a_sheet_may_end_with_a_total_too() {
    assert_has(&read(&["name|n", "a|5", "b|7", "Total|=12"], "", "").unwrap_err(), &["in.xlsx:4", "`skip_footer`"]);
}
