use crate::read::testing::{assert_has, csv, refused, try_read};

const TABLE: &str = "id bigint; city text; amount decimal(18,2); sold date";

#[test]
fn a_file_as_people_save_it_gives_the_rows_of_a_clean_one() {
    let clean = "id,city,amount,sold\n1,Bern,1234.50,2026-01-31\n2,Lyon,7.25,2026-02-01\n";
    let german = "id;city;amount;sold\n1;Bern;1.234,50;31.01.2026\n2;Lyon;7,25;01.02.2026\n";
    let saved = [
        clean.to_owned(),
        german.to_owned(),
        format!("Sales, by city\n{german}"),
        format!("\u{feff}{}", clean.trim_end()),
        format!("sep=;\r\n{german}"),
        format!("\n\n{clean}\n,,,\n  \n"),
        format!("Sales\nPrinted: 1 February, 2026\n\n{clean}"),
        format!("Sales,,,\n,,,\n{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace(',', "\t"),
        clean.replace(',', ", ").replace("Bern", "\"Bern\"").replace("city", "\"city\""),
        clean.replace(',', "|").replace('\n', "|\n"),
        clean.replace("-31", "-31,").replace("-01\n", "-01,\n"),
        clean.replace("id,city", " id , city").replace("2026-01-31", "1/31/2026").replace("2026-02-01", "2/1/2026"),
        clean.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect(),
    ];
    for (text, table) in saved.iter().flat_map(|text| [(text, ""), (text, TABLE)]) {
        let read = csv(text, "", table);
        assert_eq!(read.columns, TABLE, "{text:?}");
        assert_eq!(read.rows, ["1|Bern|1234.50|2026-01-31", "2|Lyon|7.25|2026-02-01"], "{text:?}");
    }
}

#[test]
fn what_can_be_read_in_two_ways_names_the_option() {
    refused("a,b;c\nd,e;f\n", "", "", &["in.csv", "`delimiter`"]);
    refused("name\nSmith, John\nDoe, Jane\n", "", "", &["line 2", "`skip`"]);
    assert_eq!(csv("name\nSmith, John\n", r#""delimiter": "tab""#, "").rows, ["Smith, John"]);
    assert_eq!(csv("a \"title\nx,y\np,q\n", r#""skip": 1"#, "").rows, ["p|q"]);
}

#[test]
fn a_space_is_data_unless_every_delimiter_has_one() {
    assert_eq!(csv("a, b\nx, \"y, z\"\nx,  y\nx,\n", "", "").rows, ["x|y, z", "x| y", "x|~"]);
    assert_eq!(csv("sep= \na  b\nx  y\n", "", "").rows, ["x|~|y"]);
    assert_eq!(csv("a, b, c\nx, y,\" z\"\n", "", "").rows, ["x|y| z"]);
    assert_eq!(csv("a,b\nx, y\n", "", "").rows, ["x| y"]);
    assert_eq!(csv("a,\"b, c\"\nx, y\n", "", "").rows, ["x| y"]);
    assert_eq!(csv("a, b\nx, y\nx,y\n", "", "").rows, ["x| y", "x|y"]);
    assert_eq!(csv("a, b\nx, y\n", r#""delimiter": ",""#, "").rows, ["x| y"]);
}

#[test]
fn a_row_is_not_mistaken_for_a_header() {
    assert_eq!(csv("id\n3,4\n5,6\n", "", "").rejects.len(), 2);
    assert_eq!(csv(",n\nx,y\nz,1\n", "", "").columns, "column_1 text; n text");
    assert_eq!(csv("note\nplain\na;b\nplain\n", "", "").rows, ["plain", "a;b", "plain"]);
    refused("1,a\n2,b\nid,name\n3,c\n", r#""columns": {"id": "text"}"#, "", &["no column \"id\""]);
}

#[test]
fn each_bad_record_is_a_reject_with_its_place() {
    let read = csv("id,note\n1,\"a\r\nb\"\n2\n\nx,c\n4,\"d\"e\n5,f,\n6,5\" disk\n", "", "id integer; note text");
    assert_eq!((read.rows, read.filtered), (vec!["1|a\r\nb".to_owned(), "6|5\" disk".to_owned()], 1));
    let places: Vec<_> = read.rejects.iter().map(|reject| reject.rsplit_once('|').unwrap().0).collect();
    let expected = ["4|2|field_count", "6|x,c|invalid_value", "7|4,\"d\"e|malformed_record", "8|5,f,|field_count"];
    assert_eq!(places, expected.map(|place| format!("in.csv|{place}")));
}

#[test]
fn null_and_empty_stay_apart() {
    let text = "n,t\n,a\n\"\",\"\"\nNA,NA\n1,\"NA\"\n2,\n,\n";
    let read = csv(text, r#""null_text": "NA", "empty_rows": "keep""#, "");
    assert_eq!(read.rows, ["~|a", "~|", "~|~", "1|NA", "2|~", "~|~"]);
    assert_eq!(csv("n\n1\n\n2\n", "", "").rows, ["1", "~", "2"]);
    assert_eq!(csv("\n\n", r#""header": false"#, "n text").rows, ["~", "~"]);
}

#[test]
fn each_file_is_matched_by_itself() {
    let files: [(_, &[u8]); 3] = [("a.csv", b"x,y\n1,2\n"), ("b.csv", b"x,y"), ("c.csv", b"Y;X\n4,5;3\n")];
    for keeps in [false, true] {
        let options = format!(r#""file_column": "f", "line_column": "l", "keep_partitions": {keeps}"#);
        assert_eq!(try_read(&files, &options, "").unwrap().rows, ["1|2.0|a.csv|2", "3|4.5|c.csv|2"]);
    }
    assert_eq!(try_read(&files, r#""columns": {"x": "text"}"#, "").unwrap().rows, ["1", "3"]);
    assert_eq!(try_read(&files, r#""match": "position""#, "p text; q text").unwrap().rows, ["1|2", "4,5|3"]);
    let wider = try_read(&[files[0], ("d.csv", b"x,y,z\n1,2,3\n")], "", "");
    assert_has(&wider.unwrap_err(), &["d.csv", "\"z\""]);
    refused("\n", r#""header": false"#, "", &["is empty"]);
    refused("", "", "", &["is empty", "`columns`"]);
    refused("x,x\n1,2\n", r#""match": "position""#, "", &["two columns"]);
}

#[test]
fn bytes_of_another_encoding_fail_with_their_line() {
    refused(b"a\nb\nMalm\xf6\n", "", "", &["in.csv:3", "`encoding`"]);
    refused(b"a\nb\n\x81 \n", r#""encoding": "shift_jis""#, "", &["in.csv:3", "`encoding`"]);
    refused(b"a\0\n\0b\0\n\0", "", "", &["`encoding`"]);
    let utf16: Vec<u8> = "\u{feff}a\nMalmö\n".encode_utf16().flat_map(u16::to_be_bytes).collect();
    for (bytes, options) in [(&utf16[..], ""), (b"a\nMalm\xf6\n", r#""encoding": "windows-1252""#)] {
        assert_eq!(try_read(&[("in.csv", bytes)], options, "").unwrap().rows, ["Malmö"]);
    }
}

#[test]
fn months_name_columns_as_years_do() {
    let text = "name,202601,202602\ns1,12,5\n";
    assert_eq!(csv(text, "", "").rows, ["s1|12|5"]);
    assert_eq!(csv(text, r#""match": "position""#, "a text; b integer; c integer").rows, ["s1|12|5"]);
    refused("name,202601,202613\ns1,12,5\n", "", "", &["`header`"]);
}

#[test]
fn a_first_row_that_counts_up_is_not_lost_by_position() {
    let (text, table) = ("A-100,1,2,3\nA-200,5,1,7\nA-300,4,4,4\n", "a text; b integer; c integer; d integer");
    refused(text, r#""match": "position""#, table, &["in.csv:1", "`header`"]);
    assert_eq!(csv(text, r#""match": "position", "header": false"#, table).rows.len(), 3);
    assert_eq!(csv(text, r#""match": "position", "header": true"#, table).rows.len(), 2);
}
