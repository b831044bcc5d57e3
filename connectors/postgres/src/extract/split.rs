//! One COPY, on a connection of its own.

use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use longshore_database::{Query, emit};
use longshore_model::connector::{Progress, SourceOutput, Split};
use longshore_model::{Error, Result};
use tokio_postgres::error::SqlState;

use super::TableSource;
use super::decode::{BatchBuilder, Decoder, Framing};
use super::raw::RawRows;
use crate::connection::{Connection, Failure};

pub struct CopySplit {
    pub source: Arc<TableSource>,
    pub sql: String,
    /// How many splits the source has.
    pub readers: usize,
    pub progress: Progress,
}

impl CopySplit {
    fn copy(&self, connection: &mut Connection, output: &mut dyn SourceOutput) -> Result<(), Failure> {
        let TableSource { query: Query { schema, .. }, reject_schema, raw_format, snapshot, .. } = &*self.source;
        let Some(format) = raw_format else {
            let decoder = Decoder::new(schema.columns().iter().cloned(), snapshot.server.context.limits);
            return self.each_batch(connection, decoder, |decoder| {
                let (batch, faults) = decoder.finish_batch()?;
                self.progress.advance(batch.num_rows() as u64);
                emit(&schema.batch(batch.columns().to_vec())?, &faults, reject_schema, output)
            });
        };
        self.each_batch(connection, RawRows::new(format), |rows| {
            let (batch, may_have_faults) = rows.finish_batch()?;
            self.progress.advance(batch.num_rows() as u64);
            if !may_have_faults {
                return output.rows(batch);
            }
            let (decoded, faults) = format.decode_with_faults(&batch)?;
            output.rejected(faults.bad_rows(&decoded, reject_schema)?)?;
            output.rows(faults.good_rows(&batch)?)
        })
    }

    /// Calls `finish` whenever `batch` is full, and at the end.
    fn each_batch<G: BatchBuilder>(
        &self,
        connection: &mut Connection,
        mut batch: G,
        mut finish: impl FnMut(&mut G) -> Result<()>,
    ) -> Result<(), Failure> {
        let mut messages = Box::pin(connection.run(async |client| client.copy_out(&self.sql).await)?);
        let mut framing = Framing::default();
        let mut message = Bytes::new();
        loop {
            let has_ended = connection.run(async |_| {
                while !batch.is_full() {
                    if message.is_empty() {
                        let Some(next) = messages.try_next().await? else { return Ok(framing.end().map(|()| true)) };
                        message = next;
                    }
                    match framing.take(&message, &mut batch) {
                        Ok(rest) => message = message.slice_ref(rest),
                        Err(error) => return Ok(Err(error)),
                    }
                }
                Ok(Ok(false))
            })??;
            finish(&mut batch)?;
            if has_ended {
                return Ok(());
            }
        }
    }
}

impl Split for CopySplit {
    fn read(self: Box<Self>, output: &mut dyn SourceOutput) -> Result<()> {
        let mut connection = self.source.snapshot.connection(self.readers)?;
        match self.copy(&mut connection, output) {
            Ok(()) => {
                connection.roll_back();
                Ok(())
            }
            Err(Failure::Statement(error)) if *error.code() == SqlState::LOCK_NOT_AVAILABLE => {
                Err(Error::new("another session is waiting for an exclusive lock on a table that this job reads")
                    .help("run the job again when that session has finished"))
            }
            Err(refusal @ Failure::Statement(_)) => Err(refusal.into()),
            Err(Failure::Other(error)) => {
                connection.abandon();
                Err(error)
            }
        }
    }
}
