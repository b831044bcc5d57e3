//! Generated values of every type come back unchanged from each database and each file format.

use proptest::prelude::*;
use proptest::{num, option};

use crate::harness::csv::assert_same_rows;
use crate::harness::database::Row;
use crate::harness::random::seeded;
use crate::harness::{Profile, Sandbox, trials};

trials! {
    NoDatabase: [
        through_csv,
        through_gzip,
        through_zstd,
        through_json_lines,
        through_parquet,
        through_xml,
        through_a_data_set,
        through_a_lookup_set,
        through_blocks_and_programs,
        through_fixed_widths,
        through_records_with_a_trailer,
    ],
    EachOracle: [lobs_of_any_size_are_read_whole],
    EachProfile: [through_a_load, through_an_insert],
}

const ROWS: usize = 400;

/// A type, its extreme values, and a source of others, all spelled as Longshore writes them.
type Kind = (&'static str, &'static [&'static str], BoxedStrategy<String>);

fn kinds() -> Vec<Kind> {
    const DATE: &str = "([0-9]{3}[1-9]|[1-9][0-9]{3})-(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])";
    const TIME: &str = "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\\.[0-9]{0,5}[1-9])?";
    let like = |pattern: &str| proptest::string::string_regex(pattern).unwrap().boxed();
    fn text<T: ToString>(values: impl Strategy<Value = T> + 'static) -> BoxedStrategy<String> {
        values.prop_map(|value| value.to_string()).boxed()
    }
    let real = num::f32::POSITIVE | num::f32::NEGATIVE | num::f32::NORMAL | num::f32::SUBNORMAL;
    let double = num::f64::POSITIVE | num::f64::NEGATIVE | num::f64::NORMAL | num::f64::SUBNORMAL;
    vec![
        ("boolean", &[], text(any::<bool>())),
        ("smallint", &["-32768", "32767"], text(any::<i16>())),
        ("integer", &["-2147483648", "2147483647"], text(any::<i32>())),
        ("bigint", &["-9223372036854775808", "9223372036854775807"], text(any::<i64>())),
        ("decimal(15,2)", &["0.00", "-0.01", "9999999999999.99"], like("-?[1-9][0-9]{0,12}\\.[0-9]{2}")),
        ("decimal(38,0)", &["0", "-99999999999999999999999999999999999999"], like("-?[1-9][0-9]{0,37}")),
        ("decimal(38,12)", &["0.000000000001", "10000.000000000000"], like("-?[1-9][0-9]{0,25}\\.[0-9]{12}")),
        ("decimal", &["0", "0.0001", "10000"], like("-?[1-9][0-9]{0,44}(\\.[0-9]{0,30}[1-9])?")),
        ("real", &["0", "0.1", "3.4028235e38"], real.prop_map(|value| format!("{value:e}")).boxed()),
        ("double", &["0", "0.1", "1.7976931348623157e308"], double.prop_map(|value| format!("{value:e}")).boxed()),
        ("char(3)", &[], like("[a-zé€😀]{3}")),
        ("varchar(5)", &["", " ", "NULL", "00731"], like("[a-z é€😀]{0,5}")),
        ("text", &["", "\\N", "\\.", "\r\n", "1e5"], like("([a-z,;\"'\\\\\t\r\n ]|[^\\x00]){0,30}")),
        ("text", &[], like("[a-z€]{250,600}")),
        ("binary", &["\\x", "\\x00"], like("\\\\x([0-9a-f]{2}){0,20}")),
        ("date", &["0001-01-01", "9999-12-31", "1582-10-10", "2000-02-29"], like(DATE)),
        ("time", &["00:00:00", "23:59:59.999999"], like(TIME)),
        ("timestamp", &["0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"], like(&format!("{DATE} {TIME}"))),
        (
            "timestamptz",
            &["0001-01-01 00:00:00+00:00", "9999-12-31 23:59:59.999999+00:00"],
            like(&format!("{DATE} {TIME}\\+00:00")),
        ),
    ]
}

/// The input: a column `id`, then `c0`, `c1` and so on, one of each type.
struct Sample {
    types: Vec<&'static str>,
    rows: Vec<Row>,
}

impl Sample {
    fn write(sandbox: &Sandbox) -> Self {
        Self::write_only(sandbox, |_, _| true)
    }

    /// With NULL for each value that is not `wanted`.
    fn write_only(sandbox: &Sandbox, wanted: impl Fn(&str, &str) -> bool) -> Self {
        let mut sample = Self { types: Vec::new(), rows: (0..ROWS).map(|id| vec![Some(id.to_string())]).collect() };
        for (name, extremes, others) in kinds() {
            let extremes = extremes.iter().map(|value| Some((*value).to_owned()));
            let values = extremes.chain(seeded(option::weighted(0.9, others), ROWS));
            sample
                .rows
                .iter_mut()
                .zip(values)
                .for_each(|(row, value)| row.push(value.filter(|value| wanted(name, value))));
            sample.types.push(name);
        }
        let field = |value: &Option<String>| match value {
            Some(text) if text.is_empty() || text == "\\N" || text.contains([',', '"', '\r', '\n']) => {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
            _ => value.clone().unwrap_or_default(),
        };
        let lines = sample.rows.iter().map(|row| row.iter().map(field).collect::<Vec<_>>().join(","));
        sandbox.write_rows("in.csv", &sample.each_column("id", |name, _| name.to_owned()).replace(' ', ""), lines);
        sample
    }

    /// A comma-separated list, from each column's name and type.
    fn each_column(&self, first: &str, item: impl Fn(&str, &str) -> String) -> String {
        let items = self.types.iter().enumerate().map(|(at, kind)| item(&format!("c{at}"), kind));
        [first.to_owned()].into_iter().chain(items).collect::<Vec<_>>().join(", ")
    }

    /// A source stage that reads a text file as these types.
    fn reader(&self, path: &str) -> String {
        let columns = self.each_column("id: integer", |name, kind| format!("{name}: \"{kind}\""));
        format!("type: read_file, path: {path}, columns: {{{columns}}}")
    }

    #[track_caller]
    fn assert_equals(&self, rows: Vec<Row>) {
        self.assert_alike(rows, exact);
    }

    #[track_caller]
    fn assert_alike(&self, mut rows: Vec<Row>, plain: fn(&str, &str) -> String) {
        rows.sort_by_key(|row| row[0].as_ref().map(|id| id.parse::<usize>().unwrap()));
        for (at, &kind) in self.types.iter().enumerate() {
            let value = |row: &Row| (kind, row[at + 1].as_ref().map(|text| plain(kind, text)));
            let column = |rows: &[Row]| rows.iter().map(value).collect::<Vec<_>>();
            assert_same_rows(&column(&rows), &column(&self.rows));
        }
    }
}

/// The text itself, but for floats, which have several right spellings.
fn exact(kind: &str, text: &str) -> String {
    match kind {
        "real" => (text.parse::<f64>().unwrap() as f32).to_string(),
        "double" => text.parse::<f64>().unwrap().to_string(),
        _ => text.to_owned(),
    }
}

/// The value, however a client spells it, and in whichever type stands in for one that a database lacks.
fn by_value(kind: &str, text: &str) -> String {
    let short = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    match kind {
        "boolean" => ["1", "t", "true"].contains(&text).to_string(),
        "date" => text.trim_end_matches(" 00:00:00").to_owned(),
        "time" | "timestamp" | "timestamptz" => short(text.trim_end_matches("+00:00").trim_end_matches("+00")),
        _ if kind.starts_with("decimal") => short(text),
        _ => exact(kind, text),
    }
}

/// Oracle has no empty text, no numbers of more than 20 pairs of digits, and no 10 October 1582.
fn fits_oracle(kind: &str, value: &str) -> bool {
    !["", "\\x", "1582-10-10"].contains(&value) && (kind != "decimal" || value.len() <= 38)
}

fn run_stages(sandbox: &Sandbox, source: &str, target: &str) {
    sandbox.write("job.yaml", &format!("stages:\n  source: {{{source}}}\n  target: {{input: source, {target}}}\n"));
    sandbox.run("run job.yaml --partitions 3").succeeds();
}

fn through_text_file(sandbox: &Sandbox, path: &str) {
    let sample = Sample::write(sandbox);
    run_stages(sandbox, &sample.reader("in.csv"), &format!("type: write_file, path: {path}"));
    run_stages(sandbox, &sample.reader(path), "type: write_file, path: out.csv");
    sample.assert_equals(sandbox.csv("out.csv").rows);
}

fn through_csv(sandbox: &Sandbox) {
    through_text_file(sandbox, "between.csv");
}

fn through_gzip(sandbox: &Sandbox) {
    through_text_file(sandbox, "between.csv.gz");
    assert!(std::fs::read(sandbox.path("between.csv.gz")).unwrap().starts_with(b"\x1f\x8b"), "it is not gzip");
}

fn through_zstd(sandbox: &Sandbox) {
    through_text_file(sandbox, "between.csv.zst");
    assert!(
        zstd::decode_all(std::fs::File::open(sandbox.path("between.csv.zst")).unwrap()).unwrap().starts_with(b"id,")
    );
}

fn through_json_lines(sandbox: &Sandbox) {
    through_text_file(sandbox, "between.jsonl");
    for (id, line) in sandbox.read("between.jsonl").lines().enumerate() {
        assert_eq!(serde_json::from_str::<serde_json::Value>(line).unwrap()["id"], id);
    }
}

fn through_typed_file(sandbox: &Sandbox, path: &str, options: &str) {
    let sample = Sample::write(sandbox);
    run_stages(sandbox, &sample.reader("in.csv"), &format!("type: write_file, path: {path}, {options}"));
    sandbox.run(&format!("copy {path} out.csv")).succeeds();
    sample.assert_equals(sandbox.csv("out.csv").rows);
}

fn through_parquet(sandbox: &Sandbox) {
    through_typed_file(sandbox, "between.parquet", "");
}

fn through_a_data_set(sandbox: &Sandbox) {
    through_typed_file(sandbox, "between.ds", "");
}

fn through_a_lookup_set(sandbox: &Sandbox) {
    through_typed_file(sandbox, "between.lookup", "keys: [id]");
}

fn through_layout(sandbox: &Sandbox, sample: &Sample, path: &str, options: &str) {
    run_stages(sandbox, &sample.reader("in.csv"), &format!("type: write_file, path: {path}, {options}"));
    run_stages(sandbox, &format!("{}, {options}", sample.reader(path)), "type: write_file, path: out.csv");
    sample.assert_equals(sandbox.csv("out.csv").rows);
}

fn through_xml(sandbox: &Sandbox) {
    let is_lacking = |c: char| (c < ' ' && !"\t\r\n".contains(c)) || "\u{fffe}\u{ffff}".contains(c);
    let sample = Sample::write_only(sandbox, |_, value| !value.contains(is_lacking));
    through_layout(sandbox, &sample, "between.xml", "");
    let attributes = sample.each_column("id: ../@id", |name, _| format!("{name}: '@{name}'"));
    through_layout(sandbox, &sample, "between.xml.gz", &format!("row: /a/b/c, paths: {{{attributes}}}"));
}

fn through_fixed_widths(sandbox: &Sandbox) {
    let layouts = [
        ("", "width_unit: characters, record_format: fixed"),
        ("", "encoding: utf-16le, record_format: fixed"),
        ("zoned", "encoding: cp1140"),
        ("packed", "record_format: rdw"),
    ];
    for (storage, options) in layouts {
        let is_lacking = |c: char| options.contains("cp1140") && c != '€' && (c > 'ÿ' || c == '¤');
        let sample = Sample::write_only(sandbox, |kind, value| {
            let is_too_long = kind == "decimal(38,0)" || kind == "decimal(38,12)";
            !(value.ends_with(' ') || value.contains(is_lacking) || (storage == "packed" && is_too_long))
        });
        let fields = sample.each_column("id: 4", |name, kind| {
            let scale = kind.split_once(',').map_or("0", |(_, scale)| scale.trim_end_matches(')'));
            let is_exact = kind.contains("int") || kind.starts_with("decimal(");
            match storage {
                "zoned" if is_exact => format!("{name}: {{width: 38, storage: zoned, scale: {scale}}}"),
                "packed" if is_exact => format!("{name}: {{width: 19, storage: packed, scale: {scale}}}"),
                _ => format!("{name}: {{width: {}, null_text: '?!'}}", if kind == "text" { 1800 } else { 80 }),
            }
        });
        through_layout(sandbox, &sample, "between.dat", &format!("{options}, fields: {{{fields}}}"));
    }
}

fn through_records_with_a_trailer(sandbox: &Sandbox) {
    let trailer = "{columns: {rows: integer, sum: 'decimal(38,2)'}, totals: {rows: count(), sum: sum(c4)}}";
    through_layout(sandbox, &Sample::write(sandbox), "between.csv.zst", &format!("trailer_record: {trailer}"));
}

fn through_blocks_and_programs(sandbox: &Sandbox) {
    let sample = Sample::write(sandbox);
    let stages = format!(
        "stages:
  a: {{{}}}
  b: {{type: compress, input: a, method: gzip}}
  c: {{type: encode, input: b, command: [base64]}}
  d: {{type: decode, input: c, command: [base64, -d]}}
  e: {{type: expand, input: d}}
  f: {{type: generic, input: e, command: [cat]}}
  g: {{type: generic, input: f, command: [cat], format: arrow}}
  out: {{type: write_file, input: g, path: out.csv}}\n",
        sample.reader("in.csv")
    );
    sandbox.write("job.yaml", &stages);
    sandbox.run("run job.yaml --partitions 3").succeeds();
    sample.assert_equals(sandbox.csv("out.csv").rows);
}

fn through_a_table(sandbox: &Sandbox, method: &str) {
    let profile = sandbox.profile();
    let sample =
        Sample::write_only(sandbox, |kind, value| profile.base() != Profile::Oracle || fits_oracle(kind, value));
    let target = format!("type: write_db, db: \"$DB\", table: t, method: {method}");
    run_stages(sandbox, &sample.reader("in.csv"), &target);
    sandbox.run("copy $DB out.csv --table t").succeeds();
    let has_every_type = [Profile::Sqlite, Profile::Postgres].contains(&profile.database());
    sample.assert_alike(sandbox.csv("out.csv").rows, if has_every_type { exact } else { by_value });

    // A round trip cannot see a fault that reading undoes, such as a wrong epoch.
    let columns = sample.each_column("id", |name, kind| match (profile.base(), kind) {
        // Its client shows six digits of a float.
        (Profile::Mariadb, "real") => format!("cast({name} as double)"),
        _ => name.to_owned(),
    });
    sample.assert_alike(sandbox.db().rows(&format!("select {columns} from t")), by_value);
}

fn through_a_load(sandbox: &Sandbox) {
    through_a_table(sandbox, "load");
}

fn through_an_insert(sandbox: &Sandbox) {
    through_a_table(sandbox, "insert");
}

/// The sizes stand at the limit of those that come with their row, and past one piece of those read by locator. Of the
/// last two texts, one has a character of two UTF-16 units across any end that a piece may have.
fn lobs_of_any_size_are_read_whole(sandbox: &Sandbox) {
    let texts = ["é".repeat(999), "é".repeat(1000), "😀".repeat(50_000), format!("a{}", "😀".repeat(50_000))];
    let bytes =
        [1999, 2000, 1, 250_001].map(|size| (0..size).map(|at| format!("{:02x}", at % 251)).collect::<String>());
    let rows = texts.iter().zip(&bytes).enumerate().map(|(id, (text, bytes))| format!("{id},{text},\\x{bytes}"));
    sandbox.write_rows("in.csv", "id,c,b", rows);
    sandbox.db().execute("create table t (id integer primary key, c clob, b blob)");
    sandbox.run("copy in.csv $DB --table t").succeeds();
    sandbox.run("copy $DB out.csv --table t --order-by id").succeeds();
    assert!(sandbox.read("out.csv") == sandbox.read("in.csv"), "the LOBs came back changed");
    sandbox.run("copy in.csv $DB --table t --method upsert").succeeds().says("4 unchanged");
}
