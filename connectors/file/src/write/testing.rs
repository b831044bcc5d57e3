//! For tests: rows through the stage, into a folder of their own.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_model::connector::{
    Connector, Discards, Encoded, SourceOutput, Stage, Target, TargetOutput, Transaction,
};
use longshore_model::context::{Context, Limits};
use longshore_model::convert::to_text;
use longshore_model::rejects::Faults;
use longshore_model::text::{TextFormat, parse_column};
use longshore_model::{Column, ColumnType, Result, Schema, SchemaRef};
use serde_json::Value;
use tempfile::TempDir;

use crate::Files;

#[derive(Default)]
pub struct Collected {
    pub rows: Vec<RecordBatch>,
    pub rejects: Vec<RecordBatch>,
    pub written: u64,
}

impl Discards for Collected {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        self.rejects.push(rows);
        Ok(())
    }

    fn filtered(&mut self, count: u64) {
        assert_eq!(count, 0, "rows were filtered");
    }
}

impl SourceOutput for Collected {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        self.rows.push(rows);
        Ok(())
    }
}

impl TargetOutput for Collected {
    fn written(&mut self, count: u64) {
        self.written += count;
    }
}

pub struct Job {
    pub folder: TempDir,
    pub stage: Stage,
}

impl Job {
    pub fn new() -> Self {
        Self::with_limits(Limits::new(1 << 30, 2, 2, None))
    }

    pub fn with_limits(limits: Limits) -> Self {
        let folder = TempDir::new().unwrap();
        let context = Arc::new(Context { folder: folder.path().into(), ..Context::new(limits) });
        Self { folder, stage: Stage { rejects_are_read: true, ..Stage::alone("stage", context) } }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The lines of `table` are the columns and then the rows, with `|` between cells and `~` for NULL.
    /// Each row is a batch.
    pub fn prepared(&self, options: Value, table: &[&str]) -> Result<(Box<dyn Transaction>, Collected)> {
        let column = |cell: &str| {
            let (name, declared) = cell.split_once(':').unwrap();
            let declared: ColumnType = declared.parse().unwrap();
            Column::new(name, declared.data_type).with_nullable(declared.nullable)
        };
        let schema = Schema::new(table[0].split('|').map(column).collect())?;
        let mut files = Files::default();
        let target = files.target(&serde_json::from_value(options).unwrap(), &self.stage, &schema)?;
        let mut transaction = files.finish()?.transactions.remove(0);
        let mut encode = target.encoder(0);
        let mut input = table[1..].iter().map(|line| {
            let rows = self.row(&schema, line);
            let mut faults = Faults::default();
            Ok(Encoded { piece: encode(&rows, &mut faults)?, rows, faults })
        });
        let mut output = Collected::default();
        target.write(&mut input, &mut output)?;
        assert_eq!(output.written as usize + output.rejects.len(), table.len() - 1);
        transaction.prepare().map(|()| (transaction, output))
    }

    fn row(&self, schema: &SchemaRef, line: &str) -> RecordBatch {
        let arrays = schema.columns().iter().zip(line.split('|')).map(|(column, cell)| {
            let cells = [(cell != "~").then_some(cell)].into_iter();
            parse_column(column, &TextFormat::standard(self.stage.context.zone), cells, &mut Faults::default())
        });
        schema.batch(arrays.collect()).unwrap()
    }

    /// Commits, and returns the reasons of the rejects.
    pub fn write(&self, options: Value, table: &[&str]) -> Result<Vec<String>> {
        let (mut transaction, output) = self.prepared(options, table)?;
        transaction.commit().unwrap();
        let reason = |rows: &RecordBatch| {
            let reasons = rows.columns().last().unwrap();
            to_text(reasons, "text".parse().unwrap(), &TextFormat::standard(self.stage.context.zone))
                .unwrap()
                .value(0)
                .into()
        };
        Ok(output.rejects.iter().map(reason).collect())
    }

    pub fn written(mut options: Value, table: &[&str]) -> String {
        let job = Self::new();
        options["path"] = "out".into();
        assert_eq!(job.write(options, table).unwrap(), [""; 0]);
        job.text("out")
    }

    pub fn refusal(&self, options: Value, table: &[&str]) -> String {
        self.write(options, table).unwrap_err().to_string()
    }
}
