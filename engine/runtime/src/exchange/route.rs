//! The partitioners: the one function that gives a row's partition, and the one that moves rows there.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, take_record_batch};
use arrow::datatypes::{DataType as Arrow, Int64Type};
use futures::TryStreamExt;
use longshore_job::PartitionMethod;
use longshore_model::{Error, Result, SchemaRef};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::flow::{Flow, Item, Outlet};
use crate::keys::Keys;
use crate::task_group::TaskGroup;

pub enum Route {
    Hash(Keys),
    Modulus(Keys),
    Range(Keys, Arc<Mutex<Sample>>),
    RoundRobin,
    Random,
    Entire,
}

impl Route {
    /// `None` if rows stay where they are.
    pub fn of(method: PartitionMethod, keys: Option<Keys>) -> Result<Option<Self>> {
        Ok(match method {
            PartitionMethod::Hash => keys.map(Self::Hash),
            PartitionMethod::Modulus => {
                match keys.iter().flat_map(Keys::shared_columns).collect::<Vec<_>>().as_slice() {
                    [key] if key.data_type.is_integer() || key.is_untyped => keys.map(Self::Modulus),
                    _ => {
                        return Err(Error::new("modulus takes one key, which is a whole number")
                            .help("use hash for other keys"));
                    }
                }
            }
            PartitionMethod::Range => keys.map(|keys| Self::Range(keys, Arc::default())),
            PartitionMethod::RoundRobin => Some(Self::RoundRobin),
            PartitionMethod::Random => Some(Self::Random),
            PartitionMethod::Entire => Some(Self::Entire),
            PartitionMethod::Same => None,
        })
    }

    /// Each batch gives every partition a turn, so the rows of a partition keep their order.
    pub fn apply(self, flow: Flow, count: usize, schema: &SchemaRef, task_group: &TaskGroup) -> Flow {
        let mut rows = match &self {
            _ if count == 1 => return flow.in_partitions(1, task_group),
            Self::Range(keys, sample) => {
                let keys = keys.clone();
                let sample = sample.clone();
                let sampled = move |rows: RecordBatch| {
                    std::future::ready(
                        keys.encode(&rows).map(|keys| sample.lock().add(keys.iter().flatten())).map(|()| rows),
                    )
                };
                Flow::of(Box::pin(flow.collect().and_then(sampled))).drained(schema, task_group)
            }
            _ => flow.collect(),
        };
        let (outlets, flow) = Flow::channels(count, true, task_group);
        task_group.spawn_task(async move {
            let mut rows_before = 0;
            while let Some(batch) = rows.try_next().await? {
                for (outlet, share) in outlets.iter().zip(self.shares(&batch, rows_before, count)?) {
                    if share.num_rows() > 0 {
                        outlet.send(Item::Rows(share)).await?;
                    }
                    outlet.send(Item::EndOfTurn).await?;
                }
                rows_before += batch.num_rows() as u64;
            }
            outlets.into_iter().for_each(Outlet::finish);
            Ok(())
        });
        flow
    }

    /// The rows of `batch` for each of `count` partitions.
    fn shares(&self, batch: &RecordBatch, rows_before: u64, count: usize) -> Result<Vec<RecordBatch>> {
        let numbers = rows_before..rows_before + batch.num_rows() as u64;
        let tokens: Vec<u64> = match self {
            Self::Entire => return Ok(vec![batch.clone(); count]),
            Self::RoundRobin => numbers.collect(),
            Self::Random => numbers.map(|number| xxh3_64(&number.to_le_bytes())).collect(),
            Self::Hash(keys) => hashes(keys, batch)?,
            Self::Modulus(keys) => {
                let values = cast(&keys.values(batch)?[0], &Arrow::Int64)?;
                let remainder = |value: Option<i64>| value.unwrap_or(0).rem_euclid(count as i64).cast_unsigned();
                values.as_primitive::<Int64Type>().iter().map(remainder).collect()
            }
            Self::Range(keys, sample) => {
                let bounds = sample.lock().bounds(count);
                let below = |key: &[u8]| bounds.partition_point(|bound| bound.as_slice() <= key) as u64;
                keys.encode(batch)?.iter().flatten().map(below).collect()
            }
        };
        shares(batch, tokens, count)
    }
}

pub fn hashes(keys: &Keys, batch: &RecordBatch) -> Result<Vec<u64>> {
    Ok(keys.encode(batch)?.iter().flatten().map(xxh3_64).collect())
}

/// Divides the rows by the remainders of their tokens.
fn shares(batch: &RecordBatch, tokens: Vec<u64>, count: usize) -> Result<Vec<RecordBatch>> {
    let mut shares = vec![Vec::new(); count];
    (0..).zip(tokens).for_each(|(row, token): (u32, _)| shares[(token % count as u64) as usize].push(row));
    shares.into_iter().map(|rows| Ok(take_record_batch(batch, &UInt32Array::from(rows))?)).collect()
}

/// Keys from all over a link. A row is in it by the hash of its number, so no pattern in the data can skew it.
#[derive(Default)]
pub struct Sample {
    rows: u64,
    /// One row in two to the power of this is kept.
    sparseness: u32,
    kept: Vec<(Vec<u8>, u32)>,
}

impl Sample {
    const MOST: usize = 8192;
    const KEY_BYTES: usize = 256;

    fn add<'a>(&mut self, keys: impl Iterator<Item = &'a [u8]>) {
        for key in keys {
            self.rows += 1;
            let rarity = xxh3_64(&self.rows.to_le_bytes()).trailing_zeros();
            if rarity >= self.sparseness {
                self.kept.push((key[..key.len().min(Self::KEY_BYTES)].to_vec(), rarity));
            }
            if self.kept.len() > Self::MOST {
                self.sparseness += 1;
                self.kept.retain(|(_, rarity)| *rarity >= self.sparseness);
            }
        }
    }

    /// The lowest key of each partition but the first.
    fn bounds(&mut self, count: usize) -> Vec<Vec<u8>> {
        self.kept.sort();
        (1..count).filter_map(|partition| Some(self.kept.get(partition * self.kept.len() / count)?.0.clone())).collect()
    }
}
