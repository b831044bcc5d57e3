//! One COPY, on a connection of its own.

use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use longshore_database::emit;
use longshore_model::connector::{Progress, SourceOutput, Split};
use longshore_model::{Error, Result};
use tokio_postgres::error::SqlState;

use super::TableSource;
use super::decode::Decoder;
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
        let schema = &self.source.query.schema;
        let mut decoder = Decoder::new(schema.columns().iter().cloned(), self.source.snapshot.server.context.limits);
        let mut messages = Box::pin(connection.run(async |client| client.copy_out(&self.sql).await)?);
        let mut message = Bytes::new();
        loop {
            let has_ended = connection.run(async |_| {
                while !decoder.is_full() {
                    if message.is_empty() {
                        let Some(next) = messages.try_next().await? else { return Ok(decoder.end().map(|()| true)) };
                        message = next;
                    }
                    match decoder.take(&message) {
                        Ok(rest) => message = message.slice_ref(rest),
                        Err(error) => return Ok(Err(error)),
                    }
                }
                Ok(Ok(false))
            })??;
            let (batch, faults) = decoder.finish_batch()?;
            self.progress.advance(batch.num_rows() as u64);
            emit(&schema.batch(batch.columns().to_vec())?, &faults, &self.source.reject_schema, output)?;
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
