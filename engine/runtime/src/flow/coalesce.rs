//! Changing the size of batches: joining small ones, where each has a cost of its own as on the network, and cutting large ones.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use futures::stream::{self, StreamExt, TryStreamExt};
use longshore_model::{Error, Result};

use super::{Flow, Item, Stream, without_turns};
use crate::sorting::slice_bytes;
use crate::stages::slices;

impl Flow {
    /// The same rows and turns, in batches of at most so many `rows`.
    pub fn sliced(self, rows: usize) -> Self {
        self.map(|| move |batch| Ok(Box::new(slices(batch, rows).map(Ok)) as Box<dyn Iterator<Item = _> + Send>))
            .flatten()
    }

    /// The same rows in no order, in batches of up to so many `rows` and `bytes`. A batch that is larger already stays whole.
    pub fn coalesced(self, rows: usize, bytes: usize) -> Self {
        let partition = |items| {
            let coalescer = Coalescer { input: without_turns(items).fuse(), ahead: None, rows, bytes };
            let next = async |mut own: Coalescer| Ok::<_, Error>(own.next().await?.map(|rows| (Item::Rows(rows), own)));
            stream::try_unfold(coalescer, next).boxed()
        };
        Self { partitions: self.partitions.into_iter().map(partition).collect(), in_turns: false }
    }
}

struct Coalescer {
    input: stream::Fuse<Stream<RecordBatch>>,
    /// The batch that did not fit into the last one.
    ahead: Option<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl Coalescer {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let mut batches = Vec::from_iter(self.ahead.take());
        let mut rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let mut bytes: usize = batches.iter().map(slice_bytes).sum();
        while rows < self.rows
            && bytes < self.bytes
            && let Some(batch) = self.input.try_next().await?
        {
            rows += batch.num_rows();
            bytes += slice_bytes(&batch);
            if (rows > self.rows || bytes > self.bytes) && !batches.is_empty() {
                self.ahead = Some(batch);
                break;
            }
            batches.push(batch);
        }
        Ok(batches.first().map(|first| concat_batches(first.schema_ref(), &batches)).transpose()?)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, AsArray, Int64Array};
    use arrow::datatypes::Int64Type;
    use futures::executor::block_on_stream;

    use super::*;

    #[test]
    fn batches_grow_up_to_either_limit_and_keep_every_row() {
        for (rows, bytes, expected) in [(5, 1000, [4, 9, 5, 1]), (1000, 40, [4, 9, 5, 1]), (4, 1000, [4, 9, 3, 3])] {
            let mut numbers = 0..;
            let batch = |size: usize| {
                let values: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers.by_ref().take(size)));
                Ok(RecordBatch::try_from_iter([("n", values)]).unwrap())
            };
            let flow = Flow::of(stream::iter([2, 2, 9, 3, 2, 1].map(batch)).boxed()).coalesced(rows, bytes);
            let batches: Vec<_> = block_on_stream(flow.collect()).map(Result::unwrap).collect();
            assert_eq!(Vec::from_iter(batches.iter().map(RecordBatch::num_rows)), expected);
            let values = batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values());
            assert!(values.copied().eq(0..19));
        }
    }
}
