//! A stream of rows and turns as plain batches, which a DataFusion plan or a spool can carry.
//!
//! Each batch gets two more columns. The route is what a shuffle hashes. The tag has the batch's sender and its kind.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt8Array, UInt16Array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef as ArrowSchemaRef, UInt8Type, UInt16Type};
use datafusion_physical_plan::Partitioning;
use datafusion_physical_plan::expressions::Column;
use datafusion_physical_plan::metrics::Time;
use datafusion_physical_plan::repartition::BatchPartitioner;
use futures::stream::{self, StreamExt, TryStreamExt};
use longshore_model::{Error, Result, SchemaRef};

use super::Batches;
use crate::flow::{Item, Stream};

const ROUTE: &str = "route";
/// The tag's low bits are the kind. The six others are enough for the most workers that a run can have.
const KIND_BITS: u8 = 2;

/// A marker is a row of NULLs, since an empty batch gets dropped on the way.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Rows,
    EndOfTurn,
    End,
    /// Rows that are all of their turn, which saves a message for its end.
    Turn,
}

/// How a shuffle divides the batches of a boundary among so many tasks.
pub fn shuffle_partitioning(tasks: usize) -> Partitioning {
    Partitioning::Hash(vec![Arc::new(Column::new(ROUTE, 0))], tasks)
}

/// For each receiver, a value of the route column that DataFusion's hash sends there.
///
/// Hashing the keys themselves would not do. Keys that the engine takes for equal may differ, as caseless ones do, and
/// markers have no keys but must reach every receiver.
#[derive(Clone)]
pub struct Routes(Arc<[u16]>);

impl Routes {
    pub fn to(receivers: usize) -> Result<Self> {
        // With so many, the chance that a receiver gets none is nil.
        const CANDIDATES_EACH: usize = 64;
        let candidates: ArrayRef = Arc::new(UInt16Array::from_iter_values((0..).take(receivers * CANDIDATES_EACH)));
        let mut routes = vec![None; receivers];
        let note = |receiver: usize, batch: RecordBatch| {
            routes[receiver] = batch.column(0).as_primitive::<UInt16Type>().values().first().copied();
            Ok(())
        };
        let candidates = RecordBatch::try_from_iter([(ROUTE, candidates)])?;
        BatchPartitioner::try_new(shuffle_partitioning(receivers), Time::new(), 0, 1)
            .and_then(|mut partitioner| partitioner.partition(candidates, note))
            .map_err(Error::internal)?;
        routes.into_iter().collect::<Option<_>>().map(Self).ok_or_else(|| Error::internal("no route leads to a worker"))
    }

    pub fn all(&self) -> &[u16] {
        &self.0
    }

    /// That of the receiver whose number is the remainder of `token`.
    pub fn of(&self, token: u64) -> u16 {
        self.0[(token % self.0.len() as u64) as usize]
    }

    /// The high bits decide, which takes no division, and leaves the low ones to a worker's own partitions.
    #[inline]
    pub fn of_hash(&self, hash: u64) -> u16 {
        self.0[((hash >> 32) as usize * self.0.len()) >> 32]
    }
}

#[derive(Clone)]
pub struct Wire {
    rows: SchemaRef,
    sender: u8,
    pub schema: ArrowSchemaRef,
}

impl Wire {
    pub fn new(rows: &SchemaRef, sender: usize) -> Self {
        let own = [Field::new(ROUTE, DataType::UInt16, false), Field::new("tag", DataType::UInt8, false)];
        let fields = Vec::from_iter(own.into_iter().map(Arc::new).chain(rows.arrow().fields().iter().cloned()));
        Self { rows: rows.clone(), sender: sender as u8, schema: Arc::new(ArrowSchema::new(fields)) }
    }

    fn batch(&self, kind: Kind, columns: &[ArrayRef], routes: UInt16Array) -> Result<RecordBatch> {
        let tags = UInt8Array::from_value(self.sender << KIND_BITS | kind as u8, routes.len());
        let own: [ArrayRef; 2] = [Arc::new(routes), Arc::new(tags)];
        Ok(RecordBatch::try_new(self.schema.clone(), [&own, columns].concat())?)
    }

    pub fn rows(&self, rows: &RecordBatch, route: u16) -> Result<RecordBatch> {
        self.batch(Kind::Rows, rows.columns(), UInt16Array::from_value(route, rows.num_rows()))
    }

    pub fn turn(&self, rows: &RecordBatch, route: u16) -> Result<RecordBatch> {
        if rows.num_rows() == 0 {
            return self.marker(Kind::EndOfTurn, &[route]);
        }
        self.batch(Kind::Turn, rows.columns(), UInt16Array::from_value(route, rows.num_rows()))
    }

    /// With a route for each row.
    pub fn routed(&self, rows: &RecordBatch, routes: impl Iterator<Item = u16>) -> Result<RecordBatch> {
        self.batch(Kind::Rows, rows.columns(), UInt16Array::from_iter_values(routes))
    }

    /// It has a row for each of `routes`.
    pub fn marker(&self, kind: Kind, routes: &[u16]) -> Result<RecordBatch> {
        let nulls = self.rows.arrow().fields().iter().map(|field| new_null_array(field.data_type(), routes.len()));
        self.batch(kind, &Vec::from_iter(nulls), routes.to_vec().into())
    }

    /// For one receiver.
    pub fn encode(&self, items: Stream<Item>) -> Batches {
        let wire = self.clone();
        let end = self.marker(Kind::End, &[0]);
        let batches = items.map(move |item| match item? {
            Item::Rows(rows) => wire.rows(&rows, 0),
            Item::EndOfTurn => wire.marker(Kind::EndOfTurn, &[0]),
        });
        batches.chain(stream::iter([end])).boxed()
    }

    /// The sender and the kind of a batch.
    pub fn tag_of(batch: &RecordBatch) -> Result<(usize, Kind)> {
        let tags = batch.columns().get(1).and_then(|tags| tags.as_primitive_opt::<UInt8Type>());
        // DataFusion does not join the batches of an unbounded plan, and rows must not be misread if it ever does.
        let tags =
            tags.map(|tags| tags.values()).filter(|tags| tags.get(1..) == tags.get(..tags.len().saturating_sub(1)));
        let tag = tags.and_then(|tags| tags.first()).ok_or_else(|| Error::internal("a batch has not one tag"))?;
        let kind = [Kind::Rows, Kind::EndOfTurn, Kind::End, Kind::Turn].get(usize::from(tag & ((1 << KIND_BITS) - 1)));
        Ok((usize::from(tag >> KIND_BITS), *kind.ok_or_else(|| Error::internal("a batch is of no known kind"))?))
    }

    /// Batches that end without the end marker of each of their `senders` were given up by one, who says why.
    pub fn decode(&self, batches: Batches, senders: usize) -> Stream<Item> {
        let next = |(mut batches, mut senders, schema): (Batches, usize, SchemaRef)| async move {
            while senders > 0 {
                let batch = batches.try_next().await?.ok_or_else(Error::cancelled)?;
                let rows = || schema.batch(batch.columns()[2..].iter().map(detached).collect::<Result<_>>()?);
                let items = match Self::tag_of(&batch)?.1 {
                    Kind::Rows => vec![Item::Rows(rows()?)],
                    Kind::Turn => vec![Item::Rows(rows()?), Item::EndOfTurn],
                    Kind::EndOfTurn => vec![Item::EndOfTurn],
                    Kind::End => {
                        senders -= 1;
                        continue;
                    }
                };
                return Ok(Some((stream::iter(items).map(Ok), (batches, senders, schema))));
            }
            Ok::<_, Error>(None)
        };
        stream::try_unfold((batches, senders, self.rows.clone()), next).try_flatten().boxed()
    }
}

/// The arrays of a message share its buffer. A stage that kept one column would hold them all, outside its budget.
fn detached(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(concat(&[array, &array.slice(0, 0) as &dyn Array])?)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::Routes;

    #[test]
    fn every_count_of_workers_has_a_route_to_each() {
        for workers in 1..=64 {
            assert_eq!(HashSet::<&u16>::from_iter(Routes::to(workers).unwrap().all()).len(), workers);
        }
    }
}
