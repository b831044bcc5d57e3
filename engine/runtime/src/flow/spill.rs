//! DataFusion's memory pool, and spill files without names, which not even `kill -9` leaves behind.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion_common::Result as FusionResult;
use datafusion_execution::TaskContext;
use datafusion_execution::disk_manager::DiskManagerBuilder;
use datafusion_execution::memory_pool::{FairSpillPool, GreedyMemoryPool, MemoryPool};
use datafusion_execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion_execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use datafusion_physical_plan::SpillManager;
use datafusion_physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::stream::{self, BoxStream, StreamExt};
use longshore_model::context::Context;
use longshore_model::{Error, Result};

use crate::task_group::TaskGroup;

const BLOCK_BYTES: usize = 256 << 10;

/// Stages reserve from half of the budget. The rest is for batches on their way, and for connectors' buffers.
pub fn task_context(context: &Context) -> Result<Arc<TaskContext>> {
    let runtime = runtime(Arc::new(FairSpillPool::new(context.limits.memory / 2)), context)?;
    Ok(Arc::new(TaskContext::default().with_runtime(runtime)))
}

/// For the batches that wait for a slower machine of a cluster. Past an eighth of the budget they wait on disk.
pub fn runtime_of_shuffles(context: &Context) -> Result<Arc<RuntimeEnv>> {
    runtime(Arc::new(GreedyMemoryPool::new(context.limits.memory / 8)), context)
}

fn runtime(pool: Arc<dyn MemoryPool>, context: &Context) -> Result<Arc<RuntimeEnv>> {
    let disk = DiskManagerBuilder::default().with_temp_file_factory(Arc::new(Folder(context.spill_folder.clone())));
    RuntimeEnvBuilder::new().with_memory_pool(pool).with_disk_manager_builder(disk).build_arc().map_err(Error::internal)
}

/// It writes and reads spill files of batches with this `schema`.
pub fn manager(schema: &SchemaRef, task_group: &TaskGroup) -> SpillManager {
    let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
    SpillManager::new(task_group.task_context.runtime_env(), metrics, schema.clone())
}

struct Folder(PathBuf);

impl TempFileFactory for Folder {
    fn create_temp_file(&self, _description: &str) -> FusionResult<Arc<dyn SpillFile>> {
        Ok(Arc::new(Unnamed(Arc::new(tempfile::tempfile_in(&self.0)?))))
    }
}

/// Readers keep positions of their own, so that a queue can be read while it is written.
struct Unnamed(Arc<File>);

impl SpillFile for Unnamed {
    fn size(&self) -> Option<u64> {
        self.0.metadata().ok().map(|metadata| metadata.len())
    }

    fn open_writer(&self) -> FusionResult<Box<dyn SpillWriter>> {
        Ok(Box::new(Writer(BufWriter::with_capacity(BLOCK_BYTES, self.0.clone()))))
    }

    fn read_stream(&self) -> FusionResult<BoxStream<'static, FusionResult<Bytes>>> {
        let file = self.0.clone();
        let mut position = 0;
        let blocks = std::iter::from_fn(move || {
            let mut block = vec![0; BLOCK_BYTES];
            match file.read_at(&mut block, position) {
                Ok(0) => None,
                Ok(count) => {
                    position += count as u64;
                    block.truncate(count);
                    Some(Ok(block.into()))
                }
                Err(error) => Some(Err(error.into())),
            }
        });
        Ok(stream::iter(blocks).boxed())
    }
}

struct Writer(BufWriter<Arc<File>>);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl SpillWriter for Writer {
    fn finish(&mut self) -> FusionResult<()> {
        Ok(self.flush()?)
    }
}
