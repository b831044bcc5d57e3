//! Where new keys come from.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use longshore_model::connector::{Fact, Progress, Source, Stage};
use longshore_model::convert::convert_all;
use longshore_model::messages::Code;
use longshore_model::state::{claim, id_of};
use longshore_model::tables::{Sequence, StoredTable};
use longshore_model::{Column, DataType, Error, Result};

use super::counter::Counter;
use crate::stages::Planning;
use crate::stages::source::ReferenceOutput;

/// Keeps other runs from the table's keys. With nowhere to put a lock the job goes on, since the table is the state.
pub fn claim_table(table: &dyn StoredTable, stage: &Stage) -> Result<()> {
    let id = id_of(&["table", &table.identity()]);
    let what = format!("the keys of {}", table.name());
    if let Err(error) = claim(&stage.context, &stage.name, &id, &what).map_err(|error| error.at("table"))? {
        stage.context.warnings.add(
            &stage.name,
            Code::NoLock,
            format!("nothing keeps a second run from starting: {error}"),
        );
    }
    Ok(())
}

pub enum PlannedSupply {
    Counter(Arc<Counter>),
    /// Above the one value of each of these sources, and not below the number.
    Greatest(Vec<Box<dyn Source>>, i64),
    Sequence(Box<dyn Sequence>),
}

impl PlannedSupply {
    /// A preview draws none of its values, since they could not be given back.
    pub fn sequence(db: &str, name: &str, planning: &mut Planning) -> Result<Self> {
        let stage = planning.stage;
        let sequence = planning.tables()?.sequence(db, name, stage)?;
        if !planning.is_preview {
            return Ok(Self::Sequence(sequence));
        }
        planning
            .warn(Code::PreviewKeys, format!("a preview leaves {} alone, and shows new keys from 1", sequence.name()));
        Ok(Self::Greatest(Vec::new(), 1))
    }

    pub fn explain(&self) -> Fact {
        (
            "new keys",
            match self {
                Self::Counter(counter) => format!("from {}, by a stored counter", counter.first_key()),
                Self::Greatest(sources, start) if sources.is_empty() => format!("from {start}"),
                Self::Greatest(..) => "above the greatest in the table".to_owned(),
                Self::Sequence(sequence) => format!("from {}, which no rollback resets", sequence.name()),
            },
        )
    }

    /// Called when the stage starts, as a source is opened. What it gives waits for the database.
    pub fn open(self) -> Result<impl FnOnce() -> Result<Supply> + Send> {
        let (sources, mut supply) = match self {
            Self::Sequence(sequence) => (Vec::new(), Supply::Sequence(sequence)),
            Self::Counter(counter) => (Vec::new(), Supply::Counting(counter.first_key(), Some(counter))),
            Self::Greatest(sources, start) => (sources, Supply::Counting(start.into(), None)),
        };
        let mut reads = Vec::new();
        for source in sources {
            reads.push((source.schema().columns()[0].data_type, source.open(Progress::default())?));
        }
        Ok(move || {
            for (data_type, splits) in reads {
                let mut note = ReferenceOutput(|rows: RecordBatch| {
                    let keys = convert_all(
                        rows.column(0),
                        data_type,
                        &Column::new("key", DataType::BigInt),
                        Default::default(),
                    )?;
                    keys.as_primitive::<Int64Type>().iter().flatten().for_each(|key| supply.pass(key));
                    Ok(())
                });
                let read = splits.into_iter().try_for_each(|split| split?.read(&mut note));
                read.map_err(|error| error.context("cannot find the table's greatest key"))?;
            }
            Ok(supply)
        })
    }
}

pub enum Supply {
    /// With the next key.
    Counting(i128, Option<Arc<Counter>>),
    Sequence(Box<dyn Sequence>),
}

impl Supply {
    fn pass(&mut self, key: i64) {
        if let Self::Counting(next, _) = self {
            *next = (i128::from(key) + 1).max(*next);
        }
    }

    /// Ascending.
    pub fn draw(&mut self, count: usize) -> Result<Vec<i64>> {
        match self {
            _ if count == 0 => Ok(Vec::new()),
            Self::Sequence(sequence) => sequence.draw(count),
            Self::Counting(next, counter) => {
                let last = i64::try_from(*next + count as i128 - 1)
                    .map_err(|_| Error::new("the keys have reached the end of bigint"))?;
                counter.iter().try_for_each(|counter| counter.use_up_to(last))?;
                let first = std::mem::replace(next, i128::from(last) + 1);
                Ok((first as i64..=last).collect())
            }
        }
    }
}
