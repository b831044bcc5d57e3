//! Rows as text, for showing.

use arrow::array::RecordBatch;
use chrono_tz::Tz;
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{Result, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::stages::Projection;

const SAMPLE_ROWS: usize = 50;
const SAMPLE_COLUMNS: usize = 100;
const SAMPLE_CHARACTERS: usize = 500;

/// Values in their standard spelling. `None` is NULL.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

impl Rows {
    pub fn spelled(schema: &Schema, batches: &[RecordBatch], zone: Tz) -> Result<Self> {
        let mut rows = Vec::new();
        for batch in batches {
            rows.extend(spell(schema, batch, zone, |text| text)?);
        }
        Ok(Self { columns: schema.names().map(str::to_owned).collect(), rows })
    }
}

fn spell(
    schema: &Schema,
    batch: &RecordBatch,
    zone: Tz,
    cut: fn(String) -> String,
) -> Result<Vec<Vec<Option<String>>>> {
    let text_format = TextFormat::standard(zone);
    let columns = schema.columns().iter().zip(batch.columns());
    let texts = columns.map(|(column, array)| ColumnText::new(array, column.data_type, &text_format));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let row = |row| texts.iter().map(|text| (!text.is_null(row)).then(|| cut(text.to_text(row)))).collect();
    Ok((0..batch.num_rows()).map(row).collect())
}

/// The first rejects of a stage, cut to a size that is cheap to keep.
#[derive(Debug)]
pub struct RejectSample {
    /// The positions on the port of the columns of `schema`.
    kept: Vec<usize>,
    schema: SchemaRef,
    wanted: Projection,
    zone: Tz,
    rows: Vec<Vec<Option<String>>>,
}

impl RejectSample {
    /// `port` ends with the code and the reason. `wanted` is what the stage uses of the columns before them.
    pub fn new(port: &Schema, wanted: Projection, zone: Tz) -> Result<Self> {
        let width = port.columns().len();
        let kept: Vec<_> = (0..width).filter(|at| at + 2 < SAMPLE_COLUMNS || at + 2 >= width).collect();
        let schema = Schema::new(kept.iter().map(|at| port.columns()[*at].clone()).collect())?;
        Ok(Self { kept, schema, wanted, zone, rows: Vec::new() })
    }

    pub fn add(&mut self, rejects: &RecordBatch) -> Result<()> {
        let count = rejects.num_rows().min(SAMPLE_ROWS - self.rows.len());
        if count > 0 {
            let cut = |text: String| text.chars().take(SAMPLE_CHARACTERS).collect();
            self.rows.extend(spell(&self.schema, &rejects.project(&self.kept)?.slice(0, count), self.zone, cut)?);
        }
        Ok(())
    }

    /// Adds another machine's sample, as far as there is room and it shows the same columns.
    pub fn join(sample: &mut Option<Rows>, other: &Rows) {
        let Rows { columns, rows } =
            sample.get_or_insert_with(|| Rows { columns: other.columns.clone(), rows: Vec::new() });
        let room = if *columns == other.columns { SAMPLE_ROWS - rows.len() } else { 0 };
        rows.extend(other.rows.iter().take(room).cloned());
    }

    /// A column that is not wanted and has only NULLs is not shown: its values may have been left out on the way.
    pub fn rows(&self) -> Option<Rows> {
        let is_shown = |at: &usize| {
            self.wanted.get(self.kept[*at]) != Some(&false) || self.rows.iter().any(|row| row[*at].is_some())
        };
        let shown: Vec<_> = (0..self.kept.len()).filter(is_shown).collect();
        (!self.rows.is_empty()).then(|| Rows {
            columns: shown.iter().map(|at| self.schema.columns()[*at].name.clone()).collect(),
            rows: self.rows.iter().map(|row| shown.iter().map(|at| row[*at].clone()).collect()).collect(),
        })
    }
}
