//! Inserters that change the meaning of another's answer.

use longshore_model::rejects::Fault;
use longshore_model::{Error, Result};

use crate::driver::{Attempt, Inserter, Refusal, Run, Tally};
use crate::schedule::Writer;

/// Gives `work` the `inserter` as the table of `writer` has to have it used.
pub fn guarded<T>(
    writer: &Writer,
    inserter: &mut dyn Inserter,
    work: impl FnOnce(&mut dyn Inserter) -> Result<T>,
) -> Result<T> {
    match writer.aside_in_use() {
        Some(aside) => work(&mut TableNamingInserter(inserter, &|fault| aside.in_the_tables_name(fault))),
        None if writer.is_transactional() => work(inserter),
        None => work(&mut NoRetryInserter(inserter)),
    }
}

/// For a table without rollback, where sending rows again would store some of them twice.
pub struct NoRetryInserter<'a>(pub &'a mut dyn Inserter);

impl Inserter for NoRetryInserter<'_> {
    fn insert(&mut self, runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<Attempt> {
        match self.0.insert(runs)? {
            Attempt::Refused(refusal) => {
                Err(Error::new(format!("the database refused a row: {}", refusal.fault.reason))
                    .help("only a table that can roll back, such as one of InnoDB, can reject single rows"))
            }
            other => Ok(other),
        }
    }
}

/// For a staging table, whose name means nothing to whoever reads a reject.
pub struct TableNamingInserter<'a>(pub &'a mut dyn Inserter, pub &'a dyn Fn(&Fault) -> Fault);

impl Inserter for TableNamingInserter<'_> {
    fn insert(&mut self, runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<Attempt> {
        Ok(match self.0.insert(runs)? {
            Attempt::Refused(refusal) => Attempt::Refused(Refusal { fault: self.1(&refusal.fault), ..refusal }),
            other => other,
        })
    }
}

/// For the user's statement, which may change any count of rows for each that it is given.
pub struct CountingAffected<I>(pub I);

impl<I: Inserter> Inserter for CountingAffected<I> {
    fn insert(&mut self, runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<Attempt> {
        Ok(match self.0.insert(runs)? {
            Attempt::Inserted(affected) => Attempt::Applied(Tally { affected, ..Tally::default() }),
            other => other,
        })
    }
}
