use crate::read::testing::{assert_has, csv, refused, try_read};

const TYPED: &str = r#""columns": {"a": "text", "b": "text", "c": "text"}, "when": {"a": ["1", "2", "3"]}"#;

#[test]
fn stray_quotes_that_join_rows_are_refused_wherever_they_are() {
    let joined = "1,\"Harbour,1977\n2,Low Tide,1978\n3,12\",1983\n";
    for delimiter in [",", ";", "\t", "|"] {
        let text = format!("id,title,year\n{}{joined}", "7,plain,1970\n".repeat(200)).replace(',', delimiter);
        refused(&text, "", "", &["in.csv:202", "join 3 lines", "`quote`"]);
        assert_eq!(csv(&text, r#""quote": "none""#, "").rows.len(), 203);
        assert_eq!(csv(&text, r#""quote": "\"""#, "").rows.len(), 201);
    }
    refused(joined, TYPED, "", &["in.csv: record 1", "join 3 lines"]);
}

#[test]
fn text_of_several_lines_is_one_value() {
    for text in [
        "id,address\n1,\"12 Main St\nSpringfield, IL\"\n",
        "id,name,address\n1,Bob,\"12 Main St\nApt 4, Springfield, IL\"\n",
        "name,town,address\nBob,Bern,\"Main St\nWest, Springfield, IL\"\n",
        "id,note\n1,\"a\n2,b\"\n",
        "id\tnote\n1\t\"one\ntwo\"\n",
        "id\tnote\n1\t\"say \"\"a\"\"\n2\tb\"\n",
        "\"id\"\t\"note\"\n1\t\"a\n2\tb\"\n",
    ] {
        let read = csv(text, "", "");
        assert_eq!((read.rows.len(), read.rejects.len()), (1, 0), "{text:?}");
    }
}

#[test]
fn a_backslash_null_is_refused_until_an_option_says_what_it_is() {
    let text = "a\tb\n1\t\\N\n2\tx\\ty\\\\\n3\t\n";
    refused(text, "", "", &["in.csv:2", "\"b\"", "`escape`", "`null_text`"]);
    assert_eq!(csv(text, r#""escape": "backslash""#, "").rows, ["1|~", "2|x\ty\\", "3|"]);
    assert_eq!(csv(text, r#""escape": "backslash", "null_text": """#, "").rows[2], "3|~");
    assert_eq!(csv(text, r#""null_text": "\\N""#, "").rows, ["1|~", "2|x\\ty\\\\", "3|~"]);
    assert_eq!(csv(text, r#""escape": "none""#, "").rows[0], "1|\\N");
    assert_eq!(csv(text, r#""columns": {"a": "integer"}"#, "").rows, ["1", "2", "3"]);
    assert_eq!(csv("a,b\n\"\\N\",C:\\New\n", "", "").rows, ["\\N|C:\\New"]);

    assert_eq!(csv("a,b\n1,\"\"\n2,\n3,\\N\n", "", "").rows, ["1|", "2|~", "3|\\N"]);

    refused("1,\\N,x\n", TYPED, "", &["in.csv: record 1", "`escape`"]);
    let escaped = format!(r##"{TYPED}, "escape": "backslash", "comment": "#""##);
    assert_eq!(csv("1,\\N,x\\,y\n# \"a\n2,,\"\\\"\"\n", &escaped, "").rows, ["1|~|x,y", "2||\""]);
}

#[test]
fn a_quote_between_tabs_and_backslashes_needs_the_option() {
    let text = "a\tb\n1\t\"Heroes\"\n";
    refused(text, r#""escape": "backslash""#, "", &["in.csv:2", "`quote`"]);
    assert_eq!(csv(text, r#""escape": "backslash", "quote": "none""#, "").rows, ["1|\"Heroes\""]);
    assert_eq!(csv("a,b\n1,\"say \\\"hi\\\"\"\n", r#""escape": "backslash""#, "").rows, ["1|say \"hi\""]);
}

#[test]
fn a_comment_is_never_taken_for_a_row_or_the_header() {
    for (text, line) in [
        ("#log\nname\tn\n#morning\nx\t1\n#noon\n#evening\n", 1),
        ("# made by x, version two\nname,n\nx,1\n", 1),
        ("name,n\nx,1\n# so far, so \"good\n", 3),
    ] {
        refused(text, "", "", &[&format!("in.csv:{line}"), "`comment`"]);
        let read = csv(text, r##""comment": "#""##, "");
        assert_eq!((read.columns.as_str(), read.rows), ("name text; n bigint", vec!["x|1".to_owned()]));
    }
    assert_has(&csv("a,b,c\n1,2,3\n# note\n4,5,6\n", "", "").rejects[0], &["set comment"]);
    assert_eq!(csv("a,b\n# x,1\n", r#""comment": "none""#, "").rows, ["# x|1"]);
}

#[test]
fn a_value_may_start_with_a_hash() {
    for text in
        ["#,name\n#1,x\n# 2,y\n", "# of items,name\n3,x\n4,y\n", "tag\n#rust\n#csv\n", "#id,rgb\n1,#fff\n2,#000\n"]
    {
        assert_eq!(csv(text, "", "").rows.len(), 2, "{text:?}");
    }
}

#[test]
fn two_returns_before_a_line_feed_end_one_line() {
    assert_eq!(csv("a\r\r\n1\r\r\n2\r\r\n", r#""line_column": "l""#, "").rows, ["1|2", "2|3"]);
    assert_eq!(csv("1,x,y\r\r\n2,x,y\r3,x,y", TYPED, "").rows, ["1|x|y", "2|x|y", "3|x|y"]);
    assert_eq!(csv("ab\r\r\ncd\r\r\n", r#""fields": {"a": {"width": 2}}"#, "").rows, ["ab", "cd"]);
    let json = try_read(&[("in.jsonl", b"{\"a\":1}\r\r\n{\"a\":2}\r\r\n")], r#""line_column": "l""#, "").unwrap();
    assert_eq!(json.rows, ["1|1", "2|2"]);
}

#[test]
fn a_file_that_lacks_its_header_is_no_file_without_rows() {
    let files: [(_, &[u8]); 2] = [("a.csv", b"x\n1\n"), ("b.csv", b"\xef\xbb\xbf\r\n")];
    for table in ["", "x integer"] {
        assert_has(&try_read(&files, "", table).unwrap_err(), &["b.csv is empty", "`empty_files`"]);
        assert_eq!(try_read(&files, r#""empty_files": "ok""#, table).unwrap().rows, ["1"]);
    }
    assert!(csv("x\n", "", "x integer").rows.is_empty());
    assert!(csv("", r#""header": false"#, "x integer").rows.is_empty());
    refused("", r#""fields": {"x": {"width": 1}}, "empty_files": "error""#, "", &["in.csv is empty"]);
}

#[test]
fn a_header_that_comes_again_is_a_reject() {
    let text = "\u{feff}id,name\n1,x\n\u{feff}id,name\n2,y\n";
    let read = csv(text, "", "");
    assert_eq!((read.columns.as_str(), read.rows.len()), ("id bigint; name text", 2));
    assert_has(&read.rejects[0], &["in.csv|3|", "repeats the header"]);
    assert_eq!(csv(text, r#""skip": 0"#, "").rows.len(), 3);
}

#[test]
fn a_value_that_needs_its_quotes_does_not_hide_stray_ones() {
    let start = "id,name,q\n1,\"Smith, J\",1\n";
    refused(format!("{start}2,\"Big Al,2\n3,bob,3\n4,pipe 3\",4\n5,e,5\n"), "", "", &["in.csv:3", "join 3 lines"]);
    assert_eq!(csv(&format!("{start}2,\"Flat 2, Rose Court\n12, High St\",x\n"), "", "").rows.len(), 2);
    assert_eq!(csv("a\tb\n\"x\ty\"\tz\nx\t\"one\ntwo\tthree\"\n", "", "").rows.len(), 2);
}

#[test]
fn a_line_with_the_values_of_a_row_is_no_comment() {
    let read = csv("question,answer\n# of employees,40\nrevenue,100\n", "", "");
    assert_eq!(read.rows, ["# of employees|40", "revenue|100"]);
    for text in ["id,n\n1,5\n# so far,5\n", "name,n\nx,5\n# as of January 5, 2026\n"] {
        refused(text, "", "", &["in.csv:3", "`comment`"]);
    }
}
