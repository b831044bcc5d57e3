//! One query, on a connection of its own.

use std::sync::Arc;

use longshore_database::{Query, Relation, emit};
use longshore_model::connector::{Progress, SourceOutput, Split};
use longshore_model::{Error, Result};
use tokio_postgres::error::SqlState;

use super::TableSource;
use super::decode::Decoder;
use super::raw::RawRows;
use crate::connection::{Connection, Failure};

pub struct QuerySplit {
    pub source: Arc<TableSource>,
    pub sql: String,
    /// How many splits the source has.
    pub readers: usize,
    pub progress: Progress,
}

impl QuerySplit {
    fn run_query(&self, connection: &mut Connection, output: &mut dyn SourceOutput) -> Result<(), Failure> {
        let TableSource { query: Query { schema, .. }, reject_schema, raw_format, snapshot, .. } = &*self.source;
        let Some(format) = raw_format else {
            let decoder = Decoder::new(schema.columns().iter().cloned(), snapshot.server.context.limits);
            return connection.each_batch(&self.sql, decoder.with_decimals_as_text(), |decoder| {
                let (batch, faults) = decoder.finish_batch()?;
                self.progress.advance(batch.num_rows() as u64);
                emit(&schema.batch(batch.columns().to_vec())?, &faults, reject_schema, output)
            });
        };
        connection.each_batch(&self.sql, RawRows::new(format), |rows| {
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
}

impl Split for QuerySplit {
    fn read(self: Box<Self>, output: &mut dyn SourceOutput) -> Result<()> {
        let mut connection = self.source.snapshot.connection(self.readers)?;
        match self.run_query(&mut connection, output) {
            // A query of the user's may leave something in its session, such as an advisory lock.
            Ok(()) if self.readers == 1 && matches!(self.source.query.select.from, Relation::Table(_)) => {
                self.source.snapshot.keep(connection);
                Ok(())
            }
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
