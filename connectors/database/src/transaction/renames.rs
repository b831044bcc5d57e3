//! Making the tables that are [built aside](crate::aside), and putting them in their places.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use longshore_model::connector::CommitFailure;
use longshore_model::{Error, Result, names};

use crate::TableId;
use crate::driver::{Cutover, Database, Rename, Session};
use crate::plan::Action;
use crate::restore::{self, Journal};
use crate::schedule::Writer;

const REMEDY: &str =
    "this takes three further connections, and one more for each further table; `mode: clear` takes none";

#[derive(Default)]
pub struct Renames {
    cutover: Option<Box<dyn Cutover>>,
    /// The staging tables that may exist, and the names for the old tables, children first.
    staging: Vec<TableId>,
    retired: Vec<TableId>,
    /// The tables that they are for, each with whether it exists already.
    tables: Vec<(TableId, bool)>,
    /// It tells `longshore clean` in which database to look.
    journal: Option<Journal>,
}

impl Renames {
    /// Makes the tables on a connection of its own, so that the job's transaction and locks go on.
    pub fn begin(&mut self, writers: &[Arc<Writer>], database: &dyn Database) -> Result<()> {
        let Some(renaming) = database.renaming() else { return Ok(()) };
        let mut renames = Vec::new();
        let mut session = None;
        for writer in writers.iter().rev() {
            let (Some(Ok(aside)), Some(plan)) = (writer.aside.get(), &writer.plan) else { continue };
            let table = &plan.table.id;
            let staging = &aside.table.id;
            let session = match &mut session {
                Some(session) => session,
                none => {
                    self.journal = Journal::point_to(database, writer.connection.clone(), &writer.user.stage.context);
                    none.insert(
                        database.begin().map_err(|error| error.context("cannot build a table aside").help(REMEDY))?,
                    )
                }
            };
            self.staging.push(staging.clone());
            let made = match plan.action {
                Action::Truncate => renaming.create_like(&mut **session, table, staging),
                _ => session.execute(&aside.table.create_statement(database.dialect())).map(|()| true),
            };
            if !made.map_err(|error| error.context(format!("cannot create {table}")).in_stage(writer.name()))? {
                self.staging.pop();
                writer
                    .warn_of_route(&format!("{table} is truncated in its place, since a copy of it is not its equal"));
                session.execute(&database.dialect().drop_staging(staging))?;
                continue;
            }
            aside.is_in_use.store(true, Relaxed);
            self.retired.extend(aside.retired.clone());
            self.tables.push((table.clone(), aside.retired.is_some()));
            renames.push(Rename {
                staging: staging.clone(),
                table: table.clone(),
                retired: aside.retired.clone(),
                afterwards: if let Action::Replace { afterwards, .. } = &plan.action {
                    afterwards.clone()
                } else {
                    Vec::new()
                },
            });
        }
        if !renames.is_empty() {
            self.cutover = Some(
                renaming
                    .begin(renames)
                    .map_err(|error| error.context("cannot hold back other writers").help(REMEDY))?,
            );
        }
        Ok(())
    }

    pub fn are_pending(&self) -> bool {
        self.cutover.is_some()
    }

    /// Commits `session` and renames the tables. `writes_more` is whether that commit changes any other table.
    pub fn commit(
        &mut self,
        session: &mut dyn Session,
        writes_more: bool,
        database: &dyn Database,
    ) -> Result<(), CommitFailure> {
        let list = names::list(self.tables.iter().map(|(table, _)| table.to_string()));
        let cutover = self.cutover.take().ok_or_else(|| Error::internal("no table is to be renamed"));
        let mut cutover = cutover.map_err(CommitFailure::NotCommitted)?;
        cutover.check(session).map_err(CommitFailure::NotCommitted)?;
        match session.checkpoint() {
            Err(CommitFailure::Unknown(error)) if !writes_more => return Err(CommitFailure::NotCommitted(error)),
            outcome => outcome?,
        }
        let Err(error) = cutover.run(session) else { return Ok(()) };
        let is_in_doubt = error.is_unanswered() || error.is_cancelled();
        let error = error.context(format!("cannot put the new rows of {list} in place"));
        match !is_in_doubt && self.nothing_has_moved(database) {
            true if writes_more => {
                Err(CommitFailure::Unknown(error.help("the job's other tables there have their new rows")))
            }
            true => Err(CommitFailure::NotCommitted(error)),
            false => {
                // The request may still be at work, or have dropped a table. The next run clears up.
                self.staging.clear();
                self.retired.clear();
                self.journal = None;
                Err(CommitFailure::Unknown(error))
            }
        }
    }

    fn nothing_has_moved(&self, database: &dyn Database) -> bool {
        let old = self.tables.iter().filter(|(_, existed)| *existed).map(|(table, _)| table);
        self.staging.iter().chain(old).all(|table| matches!(database.find_table(&table.clone().into()), Ok(Some(_))))
    }

    /// Drops what is left under a staging name. What stays is left to the next run.
    pub fn clear_up(&mut self, are_renamed: bool, database: &dyn Database) -> Result<()> {
        self.cutover = None;
        let staging = std::mem::take(&mut self.staging);
        let retired = std::mem::take(&mut self.retired);
        let left = if are_renamed { retired } else { staging };
        let journal = self.journal.take();
        if !left.is_empty() {
            restore::execute(
                database,
                &Vec::from_iter(left.iter().map(|table| database.dialect().drop_staging(table))),
            )?;
        }
        journal.into_iter().for_each(Journal::discard);
        Ok(())
    }
}
