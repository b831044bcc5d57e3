use longshore_fuzz::{matching, search};
use proptest::prelude::*;

use crate::*;

const CSV: Dialect = Dialect::new(b',', Some(b'"'));
const TEXTS: &str = "([a é,,\"\n\r#\\\\]|, ?\"[a,\n\r]{0,9}(\"\")?\",|\r\r?\n){0,50}";

/// The line and the fields of each record that is neither empty nor a comment. A flawed one has no fields to compare.
type Table = Vec<(u64, Option<Vec<String>>)>;

fn ours(text: &str, dialect: Dialect, first_line: u64) -> Table {
    let mut records = Records::new(text.as_bytes(), dialect, first_line);
    let mut fields = Vec::new();
    let mut table = Table::new();
    while let Some(record) = records.next(&mut fields) {
        if record.end == record.start || record.is_comment {
            continue;
        }
        assert_eq!(record.line, first_line + count_lines(&text.as_bytes()[..record.start]));
        let value = |field: &Cell| {
            let mut value = String::new();
            dialect.unescape(text, *field, &mut value);
            value
        };
        let values: Vec<_> = fields.iter().map(value).collect();

        let alone = &text.as_bytes()[record.start..record.end];
        let mut one_by_one = Vec::new();
        let flaw = Records::first_fields(alone, dialect, usize::MAX, |field, _| {
            one_by_one.push(String::from_utf8(dialect.value(alone, field).into_owned()).unwrap());
        });
        assert_eq!((&one_by_one, flaw.is_some()), (&values, record.flaw.is_some()));
        table.push((record.line, record.flaw.is_none().then_some(values)));
    }
    table
}

fn by_csv_core(text: &str, dialect: Dialect) -> Vec<Vec<String>> {
    let mut reader = csv_core::ReaderBuilder::new().quoting(dialect.quote.is_some()).build();
    let mut rest = text.as_bytes();
    let mut buffer = vec![0; text.len() + 1];
    let mut table = Vec::new();
    let mut record = Vec::new();
    let mut value = Vec::new();
    loop {
        let (result, read, written) = reader.read_field(rest, &mut buffer);
        rest = &rest[read..];
        value.extend(&buffer[..written]);
        match result {
            csv_core::ReadFieldResult::End => return table,
            csv_core::ReadFieldResult::Field { record_end } => {
                record.push(String::from_utf8(std::mem::take(&mut value)).unwrap());
                table.extend(record_end.then(|| std::mem::take(&mut record)));
            }
            _ => {}
        }
    }
}

fn quotes() -> impl Strategy<Value = Option<u8>> {
    prop_oneof![4 => Just(Some(b'"')), 1 => Just(None)]
}

#[test]
fn the_records_are_those_of_csv_core() {
    search(300, (matching(TEXTS), quotes()), |(text, quote)| {
        let dialect = Dialect { quote, ..CSV };
        let found = ours(&text, dialect, 1);
        let expected = by_csv_core(&text, dialect);
        assert_eq!(found.len(), expected.len());
        for ((_, fields), expected) in found.iter().zip(&expected) {
            assert!(fields.as_ref().is_none_or(|fields| fields == expected), "{fields:?} {expected:?}");
        }
    });
}

#[test]
fn a_cut_at_any_offset_gives_the_same_records() {
    let rarely = || proptest::bool::weighted(0.25);
    let inputs = (matching(TEXTS), quotes(), any::<bool>(), rarely(), rarely());
    search(300, inputs, |(text, quote, is_spaced, has_backslashes, has_comments)| {
        let dialect = Dialect { quote, is_spaced, has_backslashes, comment: has_comments.then_some(b'#'), ..CSV };
        let whole = ours(&text, dialect, 1);
        for least in 0..text.len() {
            let cut = RecordEnds::new(dialect).next(text.as_bytes(), least);
            let mut resumed = RecordEnds::new(dialect);
            let bytewise = (0..=text.len()).find_map(|end| resumed.next(&text.as_bytes()[..end], least));
            assert_eq!(cut, bytewise);
            let (before, after) = text.split_at(cut.map_or(text.len(), |line_break| line_break.end));
            let parts = [ours(before, dialect, 1), ours(after, dialect, 1 + count_lines(before.as_bytes()))];
            assert_eq!(&parts.concat(), &whole);
        }
    });
}

fn row(line: u64, values: &[&str]) -> (u64, Option<Vec<String>>) {
    (line, Some(values.iter().map(|value| (*value).to_owned()).collect()))
}

#[test]
fn a_backslash_escapes_any_character() {
    let text = "a\\,b,\\\\,\"say \\\"é\\\"\"\nx\\\ny\\t\\é,\\\"z\nend\\";
    let expected = [row(1, &["a,b", "\\", "say \"é\""]), row(2, &["x\ny\té", "\"z"]), row(4, &["end\\"])];
    assert_eq!(ours(text, Dialect { has_backslashes: true, ..CSV }, 1), expected);
}

#[test]
fn a_comment_opens_no_quote_and_a_quote_holds_no_comment() {
    let text = "#a,\"b\n1,\"x\n#y\"\r\r\n2,#z";
    let expected = [row(2, &["1", "x\n#y"]), row(4, &["2", "#z"])];
    assert_eq!(ours(text, Dialect { comment: Some(b'#'), ..CSV }, 1), expected);
}
