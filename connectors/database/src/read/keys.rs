//! The keys of all rows of an incremental source, by which a sync tells a row that is gone from one that has not changed.
//!
//! They are read as further splits of that source, and so as of the same moment as its rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_model::connector::{Discards, Progress, Source, SourceOutput, Split, Splits};
use longshore_model::context::Context;
use longshore_model::replay::{Kept, Replay};
use longshore_model::{Error, Result};
use parking_lot::Mutex;

/// It has all keys once its source has ended.
pub struct SourceKeys {
    context: Arc<Context>,
    /// Until it is opened.
    source: Mutex<Option<Box<dyn Source>>>,
    keys: Mutex<Kept>,
}

impl SourceKeys {
    pub fn new(source: Box<dyn Source>, context: &Arc<Context>) -> Self {
        // A job may have many tables whose keys all wait for their turns.
        let keys = Replay::on_disk(context).detach().into();
        Self { context: context.clone(), source: Some(source).into(), keys }
    }

    pub fn explain(&self) -> Option<String> {
        let facts = self.source.lock().as_ref()?.explain();
        facts.into_iter().find(|(topic, _)| *topic == "sql").map(|(_, sql)| sql)
    }

    /// They give no rows.
    pub fn open(self: Arc<Self>) -> Result<Splits> {
        let source = self.source.lock().take().ok_or_else(|| Error::internal("keys are read twice"))?;
        let wrap = move |split| Box::new(KeySplit { split, keys: self.clone() }) as Box<dyn Split>;
        Ok(Box::new(source.open(Progress::default())?.map(move |split| split.map(&wrap))))
    }

    pub fn take(&self) -> Replay<'_> {
        std::mem::take(&mut *self.keys.lock()).attach(&self.context)
    }
}

struct KeySplit {
    split: Box<dyn Split>,
    keys: Arc<SourceKeys>,
}

impl Split for KeySplit {
    fn read(self: Box<Self>, _output: &mut dyn SourceOutput) -> Result<()> {
        self.split.read(&mut &*self.keys)
    }
}

impl SourceOutput for &SourceKeys {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        self.context.check_cancelled()?;
        let mut kept = self.keys.lock();
        let mut keys = std::mem::take(&mut *kept).attach(&self.context);
        keys.push(rows)?;
        *kept = keys.detach();
        Ok(())
    }
}

impl Discards for &SourceKeys {
    fn rejected(&mut self, _rows: RecordBatch) -> Result<()> {
        Err(Error::new("a key cannot be read, so its row would be deleted as if it were absent")
            .help("a preview of this stage's rejects, without `incremental`, shows the row; correct it"))
    }

    fn filtered(&mut self, _count: u64) {}
}
