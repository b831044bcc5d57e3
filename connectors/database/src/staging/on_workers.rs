//! What the coordinator of a cluster and its workers say to each other when the workers fill a staging table.
//!
//! 1. The coordinator makes the table, and sends [`Instructions`].
//! 2. Each worker stages its share, keeps it if rows may yet turn out to be rejects, and replies with [`Counts`].
//! 3. When all have, they are told to commit, and reply when they have.
//! 4. The coordinator judges the table as on one machine, and may [`Recall`] rows to send them again itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use longshore_model::distributed::{Payload, TargetWorkers};
use longshore_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::leftovers::run_of;
use super::{HeldRows, Rows, StagedRoute, StagingWriters, refuses_staged_rows, staging_table};
use crate::driver::{Database, Method};
use crate::load::Batches;
use crate::{TableColumn, TableId};

#[derive(Serialize, Deserialize)]
pub struct Instructions {
    staging: TableId,
    /// The name and type of each column that is sent.
    columns: Vec<(String, String)>,
    method: Method,
    /// For each worker.
    writers: usize,
    is_numbered: bool,
    names: Vec<(String, String)>,
    pub holds_input: bool,
    /// About how large the input of each worker is, where the sources tell their size.
    pub share_bytes: u64,
}

fn described(columns: &[TableColumn]) -> Vec<(String, String)> {
    columns.iter().map(|column| (column.column.name.clone(), column.sql_type.clone())).collect()
}

impl Instructions {
    pub fn new(route: &StagedRoute, workers: usize, source_bytes: Option<u64>) -> Self {
        Self {
            staging: route.staging.id.clone(),
            columns: described(&route.loaded),
            method: route.method,
            writers: (route.writers / workers).max(1),
            is_numbered: route.is_numbered,
            names: route.real_names(),
            holds_input: route.holds_input,
            share_bytes: source_bytes.unwrap_or(0) / workers as u64,
        }
    }

    /// On a worker that has planned to send these `columns`.
    pub fn into_writers(self, database: &Arc<dyn Database>, columns: &[TableColumn]) -> Result<StagingWriters> {
        let Self { staging, method, writers: count, is_numbered, names, .. } = self;
        // A caller must not have a worker write to a table that others see.
        run_of(&staging.name).ok_or_else(|| Error::new(format!("{staging} is no staging table")))?;
        let driver = database.staging().filter(|_| described(columns) == self.columns);
        let driver = driver.ok_or_else(|| Error::new("it would send other columns than the coordinator"))?;
        let staging = staging_table(staging, columns, is_numbered, driver);
        let loader = database.clone().loader(&staging, &staging.columns, method)?;
        Ok(StagingWriters { database: database.clone(), staging, method, loader, count, is_numbered, names })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Counts {
    pub rows: u64,
    /// Those of `rows` that have not been staged.
    pub faulty: u64,
    /// The empty values that became NULL.
    pub emptied: u64,
}

impl Counts {
    pub fn of_all(workers: &mut dyn TargetWorkers) -> Result<Self> {
        let mut sum = Self::default();
        for reply in workers.hear_all()? {
            let Self { rows, faulty, emptied } = reply.read()?;
            sum = Self { rows: sum.rows + rows, faulty: sum.faulty + faulty, emptied: sum.emptied + emptied };
        }
        Ok(sum)
    }
}

#[derive(Serialize, Deserialize)]
pub enum Recall {
    All,
    /// The rows that have not been staged, and those with these ordinals.
    SetAside(BTreeSet<u64>),
}

/// The input on the workers' disks.
pub struct HeldByWorkers<'a> {
    route: &'a StagedRoute,
    workers: &'a mut dyn TargetWorkers,
    /// The rows that they send back.
    recalled: &'a mut Batches<'a>,
    counts: Counts,
    suspects: BTreeSet<u64>,
}

impl<'a> HeldByWorkers<'a> {
    pub fn new(
        route: &'a StagedRoute,
        workers: &'a mut dyn TargetWorkers,
        recalled: &'a mut Batches<'a>,
        counts: Counts,
    ) -> Self {
        Self { route, workers, recalled, counts, suspects: BTreeSet::new() }
    }

    fn recall(self, recall: &Recall) -> Result<Rows<'a>> {
        self.workers.tell_all(Payload::of(recall)?)?;
        Ok(Box::new(self.recalled.map(|batch| Ok(batch?.rows))))
    }
}

impl<'a> HeldRows<'a> for HeldByWorkers<'a> {
    fn set_aside(&mut self, ordinal: u64) -> Result<()> {
        self.suspects.insert(ordinal);
        Ok(())
    }

    fn staged_count(&self) -> u64 {
        self.counts.rows.saturating_sub(self.counts.faulty + self.suspects.len() as u64)
    }

    fn has_rows_set_aside(&self) -> bool {
        self.staged_count() < self.counts.rows
    }

    fn all_rows(self) -> Result<Rows<'a>> {
        if self.route.holds_input { self.recall(&Recall::All) } else { Err(refuses_staged_rows(&self.route.target)) }
    }

    fn rows_set_aside(mut self) -> Result<Rows<'a>> {
        let suspects = std::mem::take(&mut self.suspects);
        self.recall(&Recall::SetAside(suspects))
    }
}
