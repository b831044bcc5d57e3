//! Files as a source that workers can read: all must see the same ones.

use longshore_model::connector::{Fact, Progress, Source, Splits};
use longshore_model::distributed::{Distribution, Payload, SplitMaker};
use longshore_model::key::SortKey;
use longshore_model::pushdown::RowTest;
use longshore_model::{Result, SchemaRef};

use super::Input;

pub struct SharedFiles {
    source: Box<dyn Source>,
    bytes: Option<u64>,
    /// `None` if one of them cannot be shared. No copy of such a one is then kept alive.
    inputs: Option<Vec<Input>>,
}

impl SharedFiles {
    pub fn around(source: Box<dyn Source>, inputs: Vec<Input>) -> Box<dyn Source> {
        let bytes = inputs.iter().map(Input::size).sum();
        Box::new(Self { source, bytes, inputs: inputs.iter().all(|input| input.stamp().is_some()).then_some(inputs) })
    }
}

impl Source for SharedFiles {
    fn schema(&self) -> SchemaRef {
        self.source.schema()
    }

    fn reject_schema(&self) -> SchemaRef {
        self.source.reject_schema()
    }

    fn is_ordered(&self) -> bool {
        self.source.is_ordered()
    }

    fn sorted_by(&self) -> Vec<SortKey> {
        self.source.sorted_by()
    }

    fn other_ports(&self) -> Vec<(String, SchemaRef)> {
        self.source.other_ports()
    }

    fn max_partitions(&self) -> Option<usize> {
        self.source.max_partitions()
    }

    fn explain(&self) -> Vec<Fact> {
        self.source.explain()
    }

    fn stored_bytes(&self) -> Option<u64> {
        self.bytes
    }

    fn reads_regular_files(&self) -> bool {
        self.inputs.is_some()
    }

    fn want(&mut self, columns: &[bool]) {
        self.source.want(columns);
    }

    fn push_down(&mut self, test: RowTest) -> bool {
        self.source.push_down(test)
    }

    fn open(self: Box<Self>, progress: Progress) -> Result<Splits> {
        self.source.open(progress)
    }

    /// Only `keep_partitions` limits the partitions of files.
    fn chooses_partitions(&self) -> bool {
        self.source.chooses_partitions() || self.max_partitions().is_some()
    }

    fn findings(&self) -> Result<Option<Payload>> {
        self.source.findings()
    }

    fn describes_splits(&self) -> bool {
        self.source.describes_splits()
    }

    fn open_described(self: Box<Self>) -> Result<SplitMaker> {
        self.source.open_described()
    }

    fn distribution(&self) -> Distribution {
        match self.inputs {
            Some(_) => self.source.distribution(),
            None => Distribution::Coordinator("a pipe, or a file on a server, is read from one machine"),
        }
    }

    fn fingerprint(&self) -> Vec<String> {
        self.inputs.iter().flatten().filter_map(|input| Some(format!("{} ({})", input.name, input.stamp()?))).collect()
    }
}
