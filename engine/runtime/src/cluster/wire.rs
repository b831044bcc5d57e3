//! A stream of rows and turns as plain batches, which a network or a spool can carry.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt8Array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef as ArrowSchemaRef, UInt8Type};
use futures::future::ready;
use futures::stream::{self, StreamExt, TryStreamExt};
use longshore_model::{Error, Result, SchemaRef};

use super::Batches;
use crate::flow::{Item, Stream};

/// What the last column says of a batch. A marker is a row of NULLs, since an empty batch may get dropped on the way.
const ROWS: u8 = 0;
const END_OF_TURN: u8 = 1;
const END: u8 = 2;

#[derive(Clone)]
pub struct Wire {
    rows: SchemaRef,
    pub schema: ArrowSchemaRef,
}

impl Wire {
    pub fn new(rows: &SchemaRef) -> Self {
        let kind = Arc::new(Field::new("", DataType::UInt8, false));
        let fields = Vec::from_iter(rows.arrow().fields().iter().cloned().chain([kind]));
        Self { rows: rows.clone(), schema: Arc::new(ArrowSchema::new(fields)) }
    }

    fn batch(&self, kind: u8, rows: &RecordBatch) -> Result<RecordBatch> {
        let kinds: ArrayRef = Arc::new(UInt8Array::from_value(kind, rows.num_rows()));
        Ok(RecordBatch::try_new(self.schema.clone(), [rows.columns(), &[kinds]].concat())?)
    }

    fn marker(&self, kind: u8) -> Result<RecordBatch> {
        let nulls = self.rows.arrow().fields().iter().map(|field| new_null_array(field.data_type(), 1));
        self.batch(kind, &self.rows.batch(nulls.collect())?)
    }

    pub fn encode(&self, items: Stream<Item>) -> Batches {
        let wire = self.clone();
        let end_of_turn = self.marker(END_OF_TURN);
        let end = self.marker(END);
        let batches = items.map(move |item| match item? {
            Item::Rows(rows) => wire.batch(ROWS, &rows),
            Item::EndOfTurn => end_of_turn.clone(),
        });
        batches.chain(stream::once(ready(end))).boxed()
    }

    /// Batches that end without their marker were given up by the sender, who says why.
    pub fn decode(&self, batches: Batches) -> Stream<Item> {
        let items = stream::try_unfold((batches, self.rows.clone()), |(mut batches, schema)| async {
            let batch = batches.try_next().await?.ok_or_else(Error::cancelled)?;
            let (kinds, columns) = batch.columns().split_last().ok_or_else(|| Error::internal("a batch is empty"))?;
            let item = match kinds.as_primitive_opt::<UInt8Type>().and_then(|kinds| kinds.values().first().copied()) {
                Some(ROWS) => Item::Rows(schema.batch(columns.iter().map(detached).collect::<Result<_>>()?)?),
                Some(END_OF_TURN) => Item::EndOfTurn,
                Some(END) => return Ok(None),
                _ => return Err(Error::internal("a batch is of no known kind")),
            };
            Ok(Some((item, (batches, schema))))
        });
        items.boxed()
    }
}

/// The arrays of a message share its buffer. A stage that kept one column would hold them all, outside its budget.
fn detached(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(concat(&[array, &array.slice(0, 0) as &dyn Array])?)
}
