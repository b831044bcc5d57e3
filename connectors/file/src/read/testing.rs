//! For tests: whole files through the stage, each at several batch sizes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_model::connector::{Discards, Progress, SourceOutput, Stage};
use longshore_model::context::{Context, Limits};
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{Column, Result, SchemaRef};

use crate::read::{ReadFile, plan};

pub const MEMORY: usize = 16 << 20;

/// Rows have `|` between their values, and `~` for NULL.
#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub columns: String,
    pub rows: Vec<String>,
    pub rejects: Vec<String>,
    pub filtered: u64,
    pub warnings: String,
}

struct Collector {
    schemas: [SchemaRef; 2],
    batch_rows: usize,
    outcome: Outcome,
}

pub fn show(batch: &RecordBatch, schema: &SchemaRef) -> Vec<String> {
    let text_format = TextFormat::standard(Context::new(Limits::new(MEMORY, 1, 1, None)).zone);
    let columns = batch.columns().iter().zip(schema.columns());
    let columns: Vec<_> =
        columns.map(|(array, column)| ColumnText::new(array, column.data_type, &text_format).unwrap()).collect();
    let value = |column: &ColumnText, row| if column.is_null(row) { "~".to_owned() } else { column.to_text(row) };
    (0..batch.num_rows()).map(|row| columns.iter().map(|c| value(c, row)).collect::<Vec<_>>().join("|")).collect()
}

impl Discards for Collector {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        self.outcome.rejects.extend(show(&rows, &self.schemas[1]));
        Ok(())
    }

    fn filtered(&mut self, count: u64) {
        self.outcome.filtered += count;
    }
}

impl SourceOutput for Collector {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        assert!(rows.num_rows() <= self.batch_rows);
        self.outcome.rows.extend(show(&rows, &self.schemas[0]));
        Ok(())
    }
}

/// `options` are the members of a JSON object, and `table` is a list such as "id integer; name text".
pub fn try_read(files: &[(&str, &[u8])], options: &str, table: &str) -> Result<Outcome, String> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let comma = if options.is_empty() { "" } else { "," };
    let options: ReadFile = serde_json::from_str(&format!(r#"{{"path": ["*"] {comma} {options}}}"#)).unwrap();
    let table = table.split("; ").filter_map(|column| column.split_once(' '));
    let table: Vec<_> = table.map(|(name, data_type)| Column::new(name, data_type.parse().unwrap())).collect();
    let read = |batch_rows| -> Result<Outcome> {
        let limits = Limits::new(MEMORY, 2, 2, batch_rows);
        let context = Arc::new(Context { folder: folder.path().into(), ..Context::new(limits) });
        let source = plan(&options, &Stage { rejects_are_read: true, ..Stage::alone("s", context.clone()) }, &table)?;
        let schemas = [source.schema(), source.reject_schema()];
        let columns = schemas[0].columns().iter().map(|column| format!("{} {}", column.name, column.data_type));
        let outcome = Outcome { columns: columns.collect::<Vec<_>>().join("; "), ..Outcome::default() };
        let mut collector = Collector { schemas, batch_rows: limits.batch_rows, outcome };
        source.open(Progress::default())?.try_for_each(|split| split?.read(&mut collector))?;
        Ok(Outcome { warnings: context.warnings.all().join("\n"), ..collector.outcome })
    };
    let is_small = files.iter().all(|(_, bytes)| bytes.len() < 10_000);
    let [whole, in_pieces] =
        [None, Some(if is_small { 1 } else { 100 })].map(|rows| read(rows).map_err(|error| error.to_string()));
    assert_eq!(whole, in_pieces);
    whole
}

#[track_caller]
pub fn csv(text: &str, options: &str, table: &str) -> Outcome {
    try_read(&[("in.csv", text.as_bytes())], options, table).unwrap()
}

#[track_caller]
pub fn refused(text: impl AsRef<[u8]>, options: &str, table: &str, words: &[&str]) {
    assert_has(&try_read(&[("in.csv", text.as_ref())], options, table).unwrap_err(), words);
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{text:?} lacks one of {words:?}");
}
