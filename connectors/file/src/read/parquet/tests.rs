//! Files of our own and files as other programs write them, read through the connector's traits.

use std::fs::{self, File};
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Int32Type, i256};
use longshore_model::connector::Progress;
use longshore_model::context::Limits;
use longshore_model::{Result, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::data_type::{ByteArrayType, FixedLenByteArrayType, Int96, Int96Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use crate::read::plan;
use crate::read::testing::show;
use crate::write::testing::{Collected, Job};

struct Outcome {
    /// The columns and then the rows, as [`Job::write`] takes them.
    table: Vec<String>,
    rejects: Vec<String>,
    batches: usize,
    splits: usize,
}

fn read(job: &Job, options: Value) -> Result<Outcome> {
    let source = plan(&serde_json::from_value(options).unwrap(), &job.stage, &[])?;
    let schema = source.schema();
    let reject_schema = source.reject_schema();
    let mut output = Collected::default();
    let mut splits = 0;
    for split in source.open(Progress::default())? {
        split?.read(&mut output)?;
        splits += 1;
    }
    let lines = |schema: &SchemaRef, batches: &[RecordBatch]| {
        batches.iter().flat_map(|batch| show(batch, schema)).collect::<Vec<_>>()
    };
    let columns = schema.columns().iter().map(|column| format!("{}:{}", column.name, column.declaration()));
    let table = [vec![columns.collect::<Vec<_>>().join("|")], lines(&schema, &output.rows)].concat();
    Ok(Outcome { table, rejects: lines(&reject_schema, &output.rejects), batches: output.rows.len(), splits })
}

fn refusal(job: &Job, options: Value) -> String {
    read(job, options).err().unwrap().to_string()
}

fn write_arrow(job: &Job, name: &str, group_rows: usize, columns: Vec<(&str, ArrayRef)>) {
    let batch =
        RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, it)| (name, it, true))).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    let mut writer =
        ArrowWriter::try_new(File::create(job.path(name)).unwrap(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

const EVERY_TYPE: [&str; 3] = [
    "a:boolean|b:smallint not null|c:integer|d:bigint|e:decimal(1,0)|f:decimal(38,2)|g:decimal|h:real|i:double|\
     j:char(2)|k:varchar(3) not null|l:text|m:binary|n:date|o:time|p:timestamp|q:timestamptz",
    "true|-32768|1|2|9|-999999999999999999999999999999999999.99|1.234|0.1|NaN|€ ||x|\\x00|0001-01-01|\
     23:59:59.999999|9999-12-31 23:59:59.999999|0001-01-01 00:00:00+00:00",
    "~|0|~|~|~|~|~|~|~|~|abc|~|~|~|~|~|~",
];

#[test]
fn every_type_comes_back_with_every_codec_and_with_no_rows() {
    let job = Job::new();
    for codec in [Value::Null, "none".into(), "gzip".into(), "zstd".into()] {
        for table in [&EVERY_TYPE[..], &EVERY_TYPE[..1]] {
            assert!(job.write(json!({"path": "a.parquet", "compression": codec}), table).unwrap().is_empty());
            assert_eq!(read(&job, json!({"path": ["a.parquet"]})).unwrap().table, table);
        }
    }
}

#[test]
fn other_readers_see_a_bare_decimal_as_a_number() {
    let job = Job::new();
    job.write(json!({"path": "a.parquet"}), &["n:decimal", "1", "0.125"]).unwrap();
    let file = std::fs::File::open(job.path("a.parquet")).unwrap();
    let reader = parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    assert_eq!(reader.schema().field(0).data_type(), &arrow::datatypes::DataType::Decimal128(38, 3));
}

#[test]
fn a_null_never_reaches_a_required_column() {
    let job = Job::new();
    assert_eq!(job.write(json!({"path": "a.parquet"}), &["n:integer not null", "~", "1"]).unwrap().len(), 1);
    assert_eq!(read(&job, json!({"path": ["a.parquet"]})).unwrap().table, ["n:integer not null", "1"]);
}

#[test]
fn row_groups_keep_to_the_memory_limit() {
    let job = Job::with_limits(Limits::new(1 << 20, 1, 1, None));
    let rows: Vec<_> = (0..100).map(|row| format!("{row:010000}")).collect();
    let table: Vec<_> = ["t:text"].into_iter().chain(rows.iter().map(String::as_str)).collect();
    job.write(json!({"path": "a.parquet", "compression": "none"}), &table).unwrap();
    let outcome = read(&job, json!({"path": ["a.parquet"]})).unwrap();
    assert!((4..20).contains(&outcome.splits), "{} row groups", outcome.splits);
    assert_eq!(outcome.table, table);
}

#[test]
fn the_types_of_other_writers_are_widened() {
    let job = Job::new();
    let wide = Decimal256Array::from(vec![i256::from(-5)]).with_precision_and_scale(50, 3).unwrap();
    let columns: Vec<(_, ArrayRef)> = vec![
        ("a", Arc::new(UInt8Array::from(vec![u8::MAX]))),
        ("b", Arc::new(UInt32Array::from(vec![u32::MAX]))),
        ("c", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("d", Arc::new(wide)),
        ("e", Arc::new(Time32MillisecondArray::from(vec![1500]))),
        ("f", Arc::new(TimestampMillisecondArray::from(vec![-1]).with_timezone("Asia/Tokyo"))),
        ("g", Arc::new(DictionaryArray::<Int32Type>::from_iter(["x"]))),
        ("h", Arc::new(NullArray::new(1))),
    ];
    write_arrow(&job, "a.parquet", 9, columns);
    let expected = [
        "a:smallint|b:bigint|c:decimal(20,0)|d:decimal|e:time|f:timestamptz|g:text|h:text",
        "255|4294967295|18446744073709551615|-0.005|00:00:01.5|1969-12-31 23:59:59.999+00:00|x|~",
    ];
    assert_eq!(read(&job, json!({"path": ["a.parquet"]})).unwrap().table, expected);
}

#[test]
fn what_arrow_would_bend_is_decoded_from_its_bytes() {
    let job = Job::new();
    let schema = "message m { required int96 t; required fixed_len_byte_array(12) i (INTERVAL);
                  required fixed_len_byte_array(16) u (UUID); required binary s (UTF8); }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut file =
        SerializedFileWriter::new(File::create(job.path("a.parquet")).unwrap(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    macro_rules! column {
        ($kind:ty, $values:expr) => {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<$kind>().write_batch(&$values, None, None).unwrap();
            column.close().unwrap();
        };
    }
    column!(Int96Type, [(); 2].map(|()| Int96::from(vec![1000, 0, 5_373_484])));
    column!(FixedLenByteArrayType, [(); 2].map(|()| vec![14, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0].into()));
    column!(FixedLenByteArrayType, [(); 2].map(|()| (0..16).collect::<Vec<u8>>().into()));
    column!(ByteArrayType, [vec![b'x'].into(), vec![0xff].into()]);
    group.close().unwrap();
    file.close().unwrap();
    let outcome = read(&job, json!({"path": ["a.parquet"]})).unwrap();
    assert_eq!(outcome.table[1..], ["9999-12-31 00:00:00.000001|P14M2DT0.003S|00010203-0405-0607-0809-0a0b0c0d0e0f|x"]);
    assert!(outcome.rejects[0].ends_with("is not UTF-8; use binary"));
    let as_bytes = read(&job, json!({"path": ["a.parquet"], "columns": {"s": "binary"}})).unwrap();
    assert_eq!(as_bytes.table[1..], ["\\x78", "\\xff"]);
}

#[test]
fn a_value_that_does_not_fit_is_a_reject_and_passes_as_text() {
    let job = Job::new();
    let columns: Vec<(_, ArrayRef)> = vec![
        ("t", Arc::new(TimestampNanosecondArray::from(vec![-1, 1000, 0, 0]))),
        ("d", Arc::new(Date32Array::from(vec![0, 0, 2_932_897, 0]))),
        ("n", Arc::new(Decimal128Array::from(vec![0, 0, 0, 100]).with_precision_and_scale(2, 1).unwrap())),
    ];
    write_arrow(&job, "a.parquet", 3, columns);
    let outcome = read(&job, json!({"path": ["a.parquet"], "file_column": "f", "line_column": "l"})).unwrap();
    assert_eq!(outcome.table[1..], ["1970-01-01 00:00:00.000001|1970-01-01|0.0|a.parquet|2"]);
    let expected = [
        r#"a.parquet|1|{"t":"1969-12-31 23:59:59.999999999","d":"1970-01-01","n":"0.0"}|precision_loss"#,
        r#"a.parquet|3|{"t":"1970-01-01 00:00:00","d":"+10000-01-01","n":"0.0"}|out_of_range"#,
        r#"a.parquet|4|{"t":"1970-01-01 00:00:00","d":"1970-01-01","n":"10.0"}|out_of_range"#,
    ];
    assert_eq!(outcome.rejects.iter().map(|line| line.rsplit_once('|').unwrap().0).collect::<Vec<_>>(), expected);
    let as_text = read(&job, json!({"path": ["a.parquet"], "columns": {"N": "text", "t": "text"}})).unwrap();
    assert_eq!(
        [&as_text.table[1], &as_text.table[4]],
        ["0.0|1969-12-31 23:59:59.999999999", "10.0|1970-01-01 00:00:00"]
    );
}

#[test]
fn files_match_by_name_and_widen_or_are_refused() {
    let job = Job::new();
    job.write(json!({"path": "1.parquet"}), &["n:integer not null|t:char(1)", "1|a"]).unwrap();
    job.write(json!({"path": "2.parquet"}), &["T:text|n:decimal(3,2)", "bc|0.5"]).unwrap();
    let all = json!({"path": ["*.parquet"]});
    assert_eq!(read(&job, all.clone()).unwrap().table, ["n:decimal(12,2)|t:text", "1.00|a", "0.50|bc"]);
    for (columns, cause) in
        [("n:date|t:text", "is date, but"), ("n:integer|x:text", "no column"), ("n:integer", "1 column")]
    {
        job.write(json!({"path": "3.parquet"}), &[columns]).unwrap();
        assert!(refusal(&job, all.clone()).contains(cause), "{cause}");
    }
}

#[test]
fn a_nested_column_is_refused_unless_it_is_left_out() {
    let job = Job::new();
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])]);
    write_arrow(&job, "a.parquet", 9, vec![("l", Arc::new(list)), ("n", Arc::new(Int32Array::from(vec![7])))]);
    assert!(refusal(&job, json!({"path": ["a.parquet"]})).contains("\"l\" is a list"));
    assert_eq!(
        read(&job, json!({"path": ["a.parquet"], "columns": {"n": "bigint"}})).unwrap().table,
        ["n:bigint", "7"]
    );
}

#[test]
fn a_column_that_nothing_uses_is_checked_only_if_it_is_declared_or_the_rejects_are_read() {
    let mut job = Job::new();
    let days: ArrayRef = Arc::new(Date32Array::from(vec![0, i32::MAX]));
    write_arrow(&job, "a.parquet", 9, vec![("day", days), ("n", Arc::new(Int32Array::from(vec![7, 8])))]);
    let mut rows_of_n = |options: Value, rejects_are_read| {
        job.stage.rejects_are_read = rejects_are_read;
        let mut source = plan(&serde_json::from_value(options).unwrap(), &job.stage, &[]).unwrap();
        source.want(&[false, true]);
        let schema = source.schema();
        let mut output = Collected::default();
        source.open(Progress::default()).unwrap().for_each(|split| split.unwrap().read(&mut output).unwrap());
        output.rows.iter().flat_map(|batch| show(batch, &schema)).collect::<Vec<_>>()
    };
    assert_eq!(rows_of_n(json!({"path": ["a.parquet"]}), false), ["~|7", "~|8"]);
    assert_eq!(rows_of_n(json!({"path": ["a.parquet"]}), true), ["1970-01-01|7"]);
    assert_eq!(
        rows_of_n(json!({"path": ["a.parquet"], "columns": {"day": "date", "n": "integer"}}), false),
        ["1970-01-01|7"]
    );
}

#[test]
fn a_long_value_in_a_dictionary_does_not_make_a_large_batch() {
    let job = Job::with_limits(Limits::new(1 << 20, 1, 1, None));
    write_arrow(&job, "a.parquet", 99, vec![("t", Arc::new(StringArray::from(vec!["x".repeat(20_000); 40])))]);
    assert_eq!(read(&job, json!({"path": ["a.parquet"]})).unwrap().batches, 20);
    write_arrow(
        &job,
        "a.parquet",
        99,
        vec![("t", Arc::new(StringArray::from(vec![String::new(), "x".repeat(70_000)])))],
    );
    assert!(refusal(&job, json!({"path": ["a.parquet"]})).contains("row 2 is larger than the limit"));
}

#[test]
fn damage_to_any_byte_gives_every_row_or_a_message() {
    let job = Job::new();
    job.write(json!({"path": "a.parquet", "compression": "none"}), &EVERY_TYPE).unwrap();
    let whole = fs::read(job.path("a.parquet")).unwrap();
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= [0x01, 0x02, 0x10, 0x7f, 0xff][at % 5];
        fs::write(job.path("a.parquet"), bytes).unwrap();
        match read(&job, json!({"path": ["a.parquet"]})) {
            Ok(outcome) => assert_eq!(outcome.table.len() + outcome.rejects.len(), EVERY_TYPE.len(), "byte {at}"),
            Err(error) => assert!(error.message().contains("a.parquet"), "byte {at}: {error}"),
        }
    }
}
