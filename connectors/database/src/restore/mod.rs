//! Putting back what a rollback does not: indexes and constraints that are off, and tables made in vain.

mod journal;

use arrow::array::AsArray;
use arrow::datatypes::Int32Type;
pub use journal::{Journal, Journalled, journalled};
use longshore_model::connector::CommitFailure;
use longshore_model::context::Context;
use longshore_model::{Column, DataType, Error, Result};

use crate::driver::{Bound, Database, Session, Switch, SwitchKind};
use crate::{TableColumn, TableId};

pub const REMEDY: &str = "it is still off: remove the cause, and then run longshore recover";

/// What became of some journalled switches. Those that were on already are not in it.
#[derive(Default)]
pub struct Recovery {
    /// Each as in "the index i of t".
    pub restored: Vec<String>,
    /// The staging tables that killed runs had left.
    pub dropped: Vec<TableId>,
    /// How many a job that is still running has switched off. They are left to it.
    pub in_use: usize,
    /// Those that are on for new rows only, journals that cannot be read, and staging tables that cannot be dropped.
    pub(crate) flaws: Vec<Error>,
    pub(crate) still_off: Vec<(Switch, Error)>,
}

impl Recovery {
    pub fn troubles(&self) -> impl Iterator<Item = Error> {
        self.still_off.iter().map(|(_, error)| error.clone().help(REMEDY)).chain(self.flaws.iter().cloned())
    }

    /// Goes on past a failure, so that one broken constraint keeps no other off. Returns whether all are on.
    fn restore(&mut self, switches: &[Switch], database: &dyn Database) -> bool {
        let earlier = self.still_off.len();
        for switch in switches.iter().rev() {
            let restored = in_session(database, |session| {
                let is_off = !session.is_restored(switch)?;
                switch.on.iter().filter(|_| is_off).try_for_each(|sql| session.execute(sql)).map(|()| is_off)
            });
            match restored.map_err(|error| error.context(format!("cannot restore {}", describe(switch)))) {
                Ok(was_off) => self.restored.extend(was_off.then(|| describe(switch))),
                Err(error) if !switch.fallback.is_empty() && execute(database, &switch.fallback).is_ok() => {
                    let help = "it is on for new rows only: fix the rows that break it, and then validate it";
                    self.flaws.push(error.help(help));
                }
                Err(error) => self.still_off.push((switch.clone(), error)),
            }
        }
        self.still_off.len() == earlier
    }
}

pub fn describe(switch: &Switch) -> String {
    let kind = if switch.kind == SwitchKind::Index { "index" } else { "constraint" };
    format!("the {kind} {} of {}", switch.name, switch.table)
}

/// Restores what the runs that have ended left off in `database`, the latest first.
pub fn recover(database: &dyn Database, context: &Context) -> Result<Recovery> {
    let mut recovery = Recovery::default();
    for journalled in journalled(context)?.into_iter().rev() {
        match journalled {
            Ok(journalled) if !journalled.is_of(database) => {}
            Ok(journalled) => match journalled.claim()? {
                Ok(journal) => journal.restore_into(&mut recovery, database),
                Err(in_use) => recovery.in_use += in_use,
            },
            Err(error) => recovery.flaws.push(error),
        }
    }
    Ok(recovery)
}

/// Runs and commits `statements`, also after the job has been stopped.
pub fn execute(database: &dyn Database, statements: &[String]) -> Result<()> {
    in_session(database, |session| statements.iter().try_for_each(|sql| session.execute(sql)))
}

/// Whether it was dropped. Another job may have found the table and filled it.
pub fn drop_if_empty(database: &dyn Database, table: &TableId) -> Result<bool> {
    let dialect = database.dialect();
    let number = [TableColumn::new(Column::new("n", DataType::Integer), "integer")];
    let query = Bound::plain(format!("SELECT CASE WHEN COUNT(*) = 0 THEN 0 ELSE 1 END FROM {}", dialect.table(table)));
    in_session(database, |session| {
        let mut is_empty = false;
        session.query(&query, &[], &number, &mut |found, _| {
            is_empty |= found.column(0).as_primitive::<Int32Type>().iter().any(|has_rows| has_rows == Some(0));
            Ok(())
        })?;
        if is_empty {
            dialect.drop_tables(&[table]).iter().try_for_each(|sql| session.execute(sql))?;
        }
        Ok(is_empty)
    })
}

/// Commits what `work` does, also after the job has been stopped.
pub fn in_session<T>(database: &dyn Database, work: impl FnOnce(&mut dyn Session) -> Result<T>) -> Result<T> {
    let mut session = database.begin_unstoppable()?;
    let result = work(&mut *session).and_then(|result| session.prepare().map(|()| result));
    match &result {
        Ok(_) => session.commit().map_err(|(CommitFailure::NotCommitted(e) | CommitFailure::Unknown(e))| e)?,
        Err(_) => session.roll_back(),
    }
    result
}
