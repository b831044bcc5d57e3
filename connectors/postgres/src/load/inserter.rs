//! Sends packed rows to the server, all of an attempt or none.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::SinkExt;
use futures::future::try_join;
use longshore_database::counts::{RoutedRows, Shortfall};
use longshore_database::driver::{Attempt, Dialect, Inserter, Run};
use longshore_database::{Table, TableColumn};
use longshore_model::{Error, Result};
use tokio_postgres::Statement;
use tokio_postgres::types::Type;

use super::arrays::Arrays;
use super::sequences::Keys;
use super::staged::Applied;
use super::{Load, Path, Savepoint, Staging, refusal};
use crate::catalog;
use crate::connection::{Connection, Failure, Server};
use crate::types::{self, COPY_HEADER, COPY_TRAILER};

/// The server reads a message whole before it parses a row, and this much stays in its cache. It is no whole count of
/// pages, since some processors copy several times slower to an address that is a few bytes further into its page.
const MESSAGE_BYTES: usize = 65_000;
/// Short runs share an INSERT, up to this size.
const STATEMENT_BYTES: usize = 256 << 10;

type Runs<'a> = dyn Iterator<Item = Result<Run>> + 'a;

pub struct TableInserter<'a> {
    load: Load,
    server: &'a Arc<Server>,
    connection: &'a mut Connection,
    savepoint: &'a mut Savepoint,
    keys: &'a mut [Keys],
    statement: Statement,
    shortfall: Shortfall,
    /// Only for a table whose trigger could send rows elsewhere.
    routed: Option<RoutedRows>,
}

impl<'a> TableInserter<'a> {
    pub fn new(
        load: Load,
        table: &Table,
        dialect: &dyn Dialect,
        (server, connection): (&'a Arc<Server>, &'a mut Connection),
        savepoint: &'a mut Savepoint,
        keys: &'a mut [Keys],
    ) -> Result<Self> {
        load.staging.iter().try_for_each(|staging| connection.script(&staging.create))?;
        // Parsing an INSERT locks the table until the commit, and unlike LOCK TABLE suits any table and privilege.
        let lock = format!("INSERT INTO {} DEFAULT VALUES", load.quoted_table);
        let (_, statement) =
            connection.run(async |client| try_join(client.prepare(&lock), client.prepare(&load.sql)).await)?;
        check_columns(&load, connection)?;
        let shortfall = Shortfall::new(&table.id, dialect)?;
        let routed = table.has_before_trigger.then(|| RoutedRows::new(&table.id, dialect)).transpose()?;
        Ok(Self { load, server, connection, savepoint, keys, statement, shortfall, routed })
    }

    /// What has become of `sent` rows, of which the server has counted `stored`. Staged rows are applied first.
    fn conclude(&mut self, sent: u64, stored: u64) -> Result<Attempt, Failure> {
        let applied = self.load.staging.as_ref().map(|staging| staging.run(self.connection, stored)).transpose()?;
        let missing = applied.as_ref().map_or(sent.saturating_sub(stored), |applied| applied.not_inserted);
        let ask = &mut |sql: &str| first_value(self.connection, sql);
        let routed = self.routed.as_mut().map_or(Ok(0), |routed| routed.among(missing, ask))?;
        let Some(Applied { mut tally, is_short, .. }) = applied else { return Ok(Attempt::Inserted(stored + routed)) };
        tally.inserted += routed;
        tally.skipped += missing - routed;
        Ok(self.shortfall.settle(tally, is_short, ask)?)
    }

    fn copy(&mut self, runs: &mut Runs<'_>) -> Result<u64, Failure> {
        let is_binary = self.load.path == Path::BinaryCopy;
        let emptying = if self.load.staging.is_some() { Staging::EMPTY } else { "" };
        let start = &format!("{}; {emptying}", self.savepoint.renew());
        let statement = &self.statement;
        let mut sink = self.connection.run(async |client| {
            let mut sink = Box::pin(try_join(client.batch_execute(start), client.copy_in(statement)).await?.1);
            if is_binary {
                sink.feed(Bytes::from_static(COPY_HEADER)).await?;
            }
            Ok(sink)
        })?;
        let has_failed = self.connection.watch_for_errors();
        let mut is_cut_short = false;
        for run in runs {
            let Run { batch, rows } = run?;
            let mut unsent = batch.wire.slice(batch.row_starts[rows.start]..batch.row_starts[rows.end]);
            self.server.note_copied(unsent.len());
            self.connection.run(async |_| {
                while !unsent.is_empty() && !has_failed() {
                    sink.send(unsent.split_to(unsent.len().min(MESSAGE_BYTES))).await?;
                    // While writes do not block, only this has the runtime look for an answer.
                    tokio::task::yield_now().await;
                }
                Ok(())
            })?;
            is_cut_short = has_failed();
            if is_cut_short {
                break;
            }
        }
        let stored = self.connection.run(async |_| {
            if is_binary {
                sink.feed(Bytes::from_static(COPY_TRAILER)).await?;
            }
            sink.as_mut().finish().await
        })?;
        if is_cut_short {
            return Err(Error::internal("a COPY succeeded after an error").into());
        }
        Ok(stored)
    }

    fn insert_arrays(&mut self, runs: &mut Runs<'_>) -> Result<u64, Failure> {
        let mut start = Some(self.savepoint.renew());
        let mut stored = 0;
        let mut runs = runs.fuse();
        loop {
            let mut arrays = Arrays::new(&self.load.columns);
            while arrays.bytes < STATEMENT_BYTES
                && let Some(run) = runs.next()
            {
                arrays.append(&run?)?;
            }
            if arrays.bytes == 0 && start.is_none() {
                return Ok(stored);
            }
            stored += self.connection.run(async |client| {
                let insert = client.execute_raw(&self.statement, &arrays.columns);
                match start.take() {
                    Some(start) => Ok(try_join(client.batch_execute(start), insert).await?.1),
                    None => insert.await,
                }
            })?;
        }
    }
}

impl Inserter for TableInserter<'_> {
    fn insert(&mut self, runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<Attempt> {
        if let Some(routed) = &mut self.routed {
            self.savepoint.end(self.connection)?;
            routed.start(&mut |sql| first_value(self.connection, sql))?;
        }
        let mut drawn = 0;
        let keys = std::mem::take(&mut self.keys);
        let context = self.load.context.clone();
        let mut furthest = vec![None; keys.len()];
        let mut runs = runs.map(|run| {
            let Run { batch, rows } = run?;
            drawn += rows.len() as u64;
            for (keys, furthest) in keys.iter().zip(&mut furthest) {
                let values = batch.values.column(keys.position).slice(rows.start, rows.len());
                *furthest = keys.furthest_of(*furthest, &values, &context)?;
            }
            Ok(Run { batch, rows })
        });
        let sent = if self.load.path == Path::Arrays { self.insert_arrays(&mut runs) } else { self.copy(&mut runs) };
        self.keys = keys;
        match sent.and_then(|stored| self.conclude(drawn, stored)) {
            Ok(undone @ (Attempt::Again | Attempt::Refused(_))) => Ok(undone),
            Ok(attempt) => {
                *self.savepoint = Savepoint::Keep;
                self.keys.iter_mut().zip(furthest).for_each(|(keys, furthest)| keys.note_stored(furthest));
                Ok(attempt)
            }
            Err(Failure::Other(error)) => Err(error),
            Err(Failure::Statement(error)) => match refusal::of(&error, &self.load.table.name) {
                // With no row named, this may be a COPY that failed as a whole, which ending the savepoint shows.
                Some(refusal) if refusal.row.is_some() || self.load.path != Path::TextCopy => {
                    Ok(Attempt::Refused(refusal))
                }
                Some(refusal) if self.savepoint.end(self.connection).is_ok() => Ok(Attempt::Refused(refusal)),
                _ => Err(Failure::Statement(error).into()),
            },
        }
    }

    fn takes_every_row(&mut self) -> Result<bool> {
        let Load { quoted_table, columns, path, .. } = &self.load;
        let never_null: Vec<_> =
            columns.iter().filter(|sent| !sent.column.nullable).map(|sent| &sent.column.name).collect();
        let count = columns.len() as i64;
        let parameters =
            [(quoted_table as _, Type::TEXT), (&count as _, Type::INT8), (&never_null as _, Type::TEXT_ARRAY)];
        Ok(*path == Path::BinaryCopy
            && !self.connection.query(sql!("staging/takes_every_row"), &parameters)?.is_empty())
    }
}

fn first_value(connection: &mut Connection, sql: &str) -> Result<Option<String>> {
    let rows = connection.run(async |client| client.query_typed(sql, &[]).await)?;
    rows.first().map(|row| row.try_get(0).map_err(Error::internal)).transpose()
}

/// Binary rows name no types, so a column that was altered after planning could take the same bytes for another value.
fn check_columns(load: &Load, connection: &mut Connection) -> Result<()> {
    let form =
        |column: &TableColumn| (column.column.data_type, column.capacity, types::native(&column.column).is_some());
    let current = catalog::columns(connection, &load.quoted_table)?;
    let current: HashMap<_, _> = current.iter().map(|(_, column)| (&column.column.name, form(column))).collect();
    match load.columns.iter().find(|planned| current.get(&planned.column.name) != Some(&form(planned))) {
        None => Ok(()),
        Some(TableColumn { column, .. }) => {
            Err(Error::new(format!("column {:?} of {} changed after the job was planned", column.name, load.table))
                .help("run the job again"))
        }
    }
}
