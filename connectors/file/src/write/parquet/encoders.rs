//! The threads that encode a row group. Each has some of the columns, and may be a few batches behind the others, so no core
//! waits for the slowest column of each batch.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, Scope};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema};
use bytes::Bytes;
use longshore_model::context::Limits;
use longshore_model::metrics;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::writer::SerializedRowGroupWriter;

use super::pages::Pages;

/// Columns differ much in their cost. With more threads than cores, the system evens that out.
const THREADS_PER_PARTITION: usize = 4;
const BATCHES_UNDER_WAY: usize = 4;

/// What encodes one column of one row group.
pub enum ColumnWriter {
    Own(Box<Pages>),
    Library(Box<ArrowColumnWriter>),
}

impl ColumnWriter {
    fn add(&mut self, field: &Field, array: &ArrayRef) -> Result<()> {
        match self {
            Self::Own(pages) => pages.add(array),
            Self::Library(writer) => compute_leaves(field, array)?.iter().try_for_each(|leaf| writer.write(leaf)),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Own(pages) => pages.bytes(),
            Self::Library(writer) => writer.memory_size(),
        }
    }

    fn close(self) -> Result<Chunk> {
        match self {
            Self::Own(pages) => pages.close().map(|(bytes, summary)| Chunk::Own(bytes, summary)),
            Self::Library(writer) => writer.close().map(Chunk::Library),
        }
    }
}

/// One column of one row group, encoded.
pub enum Chunk {
    Own(Bytes, ColumnCloseResult),
    Library(ArrowColumnChunk),
}

impl Chunk {
    pub fn append_to(self, group: &mut SerializedRowGroupWriter<'_, impl Write + Send>) -> Result<()> {
        match self {
            Self::Own(bytes, summary) => group.append_column(&bytes, summary),
            Self::Library(chunk) => chunk.append_to_row_group(group),
        }
    }
}

enum Request {
    Begin(Vec<ColumnWriter>),
    Add(RecordBatch),
    End,
}

enum Reply {
    /// With the bytes by which its columns have grown since the group began.
    Added(usize),
    Ended(Vec<Chunk>),
}

/// Columns are dealt to the threads in turn. Dropping this ends them.
pub struct Encoders {
    threads: Vec<(Sender<Request>, Receiver<Result<Reply>>)>,
    /// The rows of each batch that has been sent and not answered.
    under_way: VecDeque<usize>,
    /// The rows of the group that have been answered, and their size.
    encoded: (usize, usize),
}

impl Encoders {
    pub fn start<'scope>(scope: &'scope Scope<'scope, '_>, fields: &'scope Schema, limits: Limits) -> Result<Self> {
        let count = (THREADS_PER_PARTITION * limits.partitions).min(fields.fields().len());
        let start = |first: usize| {
            let (to_thread, requests) = channel();
            let (to_writer, replies) = channel();
            let positions = Vec::from_iter((first..fields.fields().len()).step_by(count));
            let work = metrics::inherit(move || serve(&positions, fields, &requests, &to_writer));
            thread::Builder::new().name("parquet".to_owned()).spawn_scoped(scope, work)?;
            Ok((to_thread, replies))
        };
        Ok(Self { threads: (0..count).map(start).collect::<Result<_>>()?, under_way: VecDeque::new(), encoded: (0, 0) })
    }

    pub fn begin_group(&mut self, writers: Vec<ColumnWriter>) -> Result<()> {
        let mut shares: Vec<_> = self.threads.iter().map(|_| Vec::new()).collect();
        for (position, writer) in writers.into_iter().enumerate() {
            shares[position % self.threads.len()].push(writer);
        }
        self.encoded = (0, 0);
        self.send(shares.into_iter().map(Request::Begin))
    }

    /// Returns about how large the group is with `batch`. That does not depend on timing, so neither does the file.
    pub fn add(&mut self, batch: RecordBatch) -> Result<usize> {
        self.under_way.push_back(batch.num_rows());
        self.send(std::iter::repeat(batch).map(Request::Add))?;
        // The first batch is awaited, since it tells how large a row is.
        while self.under_way.len() > BATCHES_UNDER_WAY || (self.encoded.0 == 0 && !self.under_way.is_empty()) {
            self.await_batch()?;
        }
        let (rows, bytes) = self.encoded;
        Ok(bytes + self.under_way.iter().sum::<usize>() * (bytes / rows.max(1)))
    }

    /// The chunks, in the order of the columns.
    pub fn end_group(&mut self) -> Result<Vec<Chunk>> {
        self.send(std::iter::repeat_with(|| Request::End))?;
        while !self.under_way.is_empty() {
            self.await_batch()?;
        }
        let mut shares = Vec::new();
        for (_, replies) in &self.threads {
            let Reply::Ended(chunks) = receive(replies)? else { return Err(lost_thread()) };
            shares.push(chunks.into_iter());
        }
        Ok((0..shares.len()).cycle().map_while(|thread| shares[thread].next()).collect())
    }

    fn send(&self, requests: impl Iterator<Item = Request>) -> Result<()> {
        self.threads
            .iter()
            .zip(requests)
            .try_for_each(|((thread, _), request)| thread.send(request).map_err(|_| lost_thread()))
    }

    fn await_batch(&mut self) -> Result<()> {
        let mut bytes = 0;
        for (_, replies) in &self.threads {
            let Reply::Added(share) = receive(replies)? else { return Err(lost_thread()) };
            bytes += share;
        }
        self.encoded = (self.encoded.0 + self.under_way.pop_front().unwrap_or(0), bytes);
        Ok(())
    }
}

fn receive(replies: &Receiver<Result<Reply>>) -> Result<Reply> {
    metrics::idle(|| replies.recv()).map_err(|_| lost_thread())?
}

fn lost_thread() -> ParquetError {
    ParquetError::General("a thread that encodes columns has failed".to_owned())
}

fn serve(positions: &[usize], fields: &Schema, requests: &Receiver<Request>, replies: &Sender<Result<Reply>>) {
    let mut columns = Vec::new();
    let memory = |columns: &[ColumnWriter]| columns.iter().map(ColumnWriter::bytes).sum::<usize>();
    let mut empty_bytes = 0;
    while let Ok(request) = metrics::idle(|| requests.recv()) {
        let reply = match request {
            Request::Begin(writers) => {
                columns = writers;
                empty_bytes = memory(&columns);
                continue;
            }
            Request::Add(batch) => {
                let added = (positions.iter().zip(&mut columns))
                    .try_for_each(|(position, writer)| writer.add(fields.field(*position), batch.column(*position)));
                added.map(|()| Reply::Added(memory(&columns).saturating_sub(empty_bytes)))
            }
            Request::End => columns.drain(..).map(ColumnWriter::close).collect::<Result<_>>().map(Reply::Ended),
        };
        // Nobody listens once the job has failed, and then the requests end too.
        let _ = replies.send(reply);
    }
}
