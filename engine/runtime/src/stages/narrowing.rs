//! Leaving out the columns that nothing wants while rows are sorted or held, and putting NULLs in their place after.

use arrow::array::RecordBatch;
use longshore_model::{Error, NullColumns, Result, Schema, SchemaRef};

#[derive(Clone)]
pub struct Narrowing {
    wide: SchemaRef,
    narrow: SchemaRef,
    kept: Vec<usize>,
    nulls: NullColumns,
}

impl Narrowing {
    /// A link needs a column, so where none is wanted the first stays.
    pub fn new(wide: &SchemaRef, wanted: &[bool]) -> Result<Self> {
        let mut kept: Vec<_> = (0..wanted.len()).filter(|position| wanted[*position]).collect();
        kept.resize(kept.len().max(1), 0);
        let narrow = Schema::new(kept.iter().map(|position| wide.columns()[*position].clone()).collect())?;
        Ok(Self { wide: wide.clone(), narrow, kept, nulls: NullColumns::default() })
    }

    /// That of the narrow rows.
    pub fn schema(&self) -> &SchemaRef {
        &self.narrow
    }

    /// Where a column that is kept is in the narrow rows.
    pub fn narrow_position(&self, position: usize) -> usize {
        self.kept.partition_point(|kept| *kept < position)
    }

    pub fn narrow(&self, wide: &RecordBatch) -> Result<RecordBatch> {
        self.narrow.batch(self.kept.iter().map(|position| wide.column(*position).clone()).collect())
    }

    pub fn widen(&mut self, narrow: &RecordBatch) -> Result<RecordBatch> {
        let array = |(position, field): (usize, &arrow::datatypes::FieldRef)| match self.kept.binary_search(&position) {
            Ok(at) => narrow.columns().get(at).cloned().ok_or_else(|| Error::internal("a narrow batch lacks a column")),
            Err(_) => Ok(self.nulls.of(field.data_type(), narrow.num_rows())),
        };
        self.wide.batch(self.wide.arrow().fields().iter().enumerate().map(array).collect::<Result<_>>()?)
    }
}
