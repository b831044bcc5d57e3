//! Keeping track of what a rollback will not undo.

use std::collections::BTreeMap;
use std::sync::Arc;

use longshore_model::connector::CommitFailure;
use longshore_model::{Result, names};

use crate::driver::{Dialect, Session};
use crate::locks::Locks;
use crate::steps::{LastingEffect, Step};
use crate::{TableId, sql};

/// A savepoint that a commit inside a procedure would take away.
const WITNESS: &str = "longshore_witness";

#[derive(Default)]
pub struct Trail {
    /// In the open transaction.
    pending: Marks,
    committed: Marks,
    /// Whether anything has committed before the end.
    pub has_committed: bool,
    /// Whether DDL that commits got no answer, so that the server may have done it, or may do it yet.
    pub has_unanswered_ddl: bool,
    /// Whether the open transaction has the [`WITNESS`].
    has_witness: bool,
    /// The locks that have to be taken again after each commit.
    pub lapsing_locks: Option<Arc<Locks>>,
}

#[derive(Default)]
struct Marks {
    sentences: Vec<String>,
    new_tables: Vec<TableId>,
    /// By stage.
    rows: BTreeMap<String, u64>,
}

impl Marks {
    fn say(&mut self, sentence: String) {
        if !self.sentences.contains(&sentence) {
            self.sentences.push(sentence);
        }
    }
}

impl Trail {
    pub fn run(&mut self, steps: &[Step], session: &mut dyn Session, dialect: &dyn Dialect) -> Result<()> {
        for step in steps {
            // Such a statement commits before it starts, even if it then fails, and again when it ends.
            let commits = step.is_ddl && !dialect.has_transactional_ddl();
            if commits {
                self.commit();
            }
            if step.is_users() {
                self.watch(&step.sql, session, dialect)?;
            }
            if let LastingEffect::Immediate(sentence) = &step.trace {
                self.note_for_good(sentence.clone());
            }
            tracing::debug!(sql = step.sql, "runs a statement");
            if let Err(error) = session.execute(&step.sql) {
                if commits && error.is_unanswered() {
                    self.has_unanswered_ddl = true;
                    self.note_for_good(step.doubt());
                }
                return Err(step.failure(error));
            }
            match &step.trace {
                LastingEffect::None | LastingEffect::Immediate(_) => {}
                LastingEffect::NewTable(table) => self.pending.new_tables.push(table.clone()),
                LastingEffect::Lasting(sentence) => self.pending.say(sentence.clone()),
            }
            if commits {
                self.commit();
            }
        }
        Ok(())
    }

    /// Comes before a statement of the user's. Where DDL commits, so may any procedure, and nothing tells of it.
    pub fn watch(&mut self, statement: &str, session: &mut dyn Session, dialect: &dyn Dialect) -> Result<()> {
        if !self.has_witness && !dialect.has_transactional_ddl() && sql::runs_a_procedure(statement, dialect.syntax()) {
            session.execute(&format!("SAVEPOINT {WITNESS}"))?;
            self.has_witness = true;
        }
        Ok(())
    }

    pub fn roll_back(&mut self, mut session: Box<dyn Session>) {
        self.check_witness(&mut *session);
        session.roll_back();
    }

    /// The same, but it gives the session back, if that is still of use, so that its locks last.
    pub fn roll_back_and_keep(&mut self, mut session: Box<dyn Session>) -> Option<Box<dyn Session>> {
        self.check_witness(&mut *session);
        if session.execute_unstoppable("ROLLBACK").is_ok() {
            return Some(session);
        }
        session.roll_back();
        None
    }

    fn check_witness(&mut self, session: &mut dyn Session) {
        let undo = format!("ROLLBACK TO SAVEPOINT {WITNESS}");
        if std::mem::take(&mut self.has_witness) && session.execute_unstoppable(&undo).is_err() {
            self.has_committed = true;
            self.note_for_good(
                "a procedure or block that the job ran may have committed the work up to then".to_owned(),
            );
        }
        if session.has_lasting_changes() {
            self.note_for_good("what the job wrote to a table without rollback stays".to_owned());
        }
    }

    /// Something that a rollback undoes, until the next commit.
    pub fn note(&mut self, sentence: String) {
        self.pending.say(sentence);
    }

    /// Something that no rollback undoes.
    pub fn note_for_good(&mut self, sentence: String) {
        self.committed.say(sentence);
    }

    /// So many more of the stage's input rows have been dealt with.
    pub fn note_rows(&mut self, stage: &str, count: u64) {
        *self.pending.rows.entry(stage.to_owned()).or_default() += count;
    }

    /// The stage has written its last row. DDL, or another stage, may yet commit them before the job ends.
    pub fn note_all_rows(&mut self, stage: &str) {
        self.note(all_rows(stage));
    }

    /// Commits before the end of the job.
    pub fn checkpoint(&mut self, session: &mut dyn Session) -> Result<()> {
        let outcome = session.checkpoint();
        self.early_commit(outcome)?;
        self.lapsing_locks.iter().try_for_each(|locks| locks.after_checkpoint(session))
    }

    pub fn early_commit(&mut self, outcome: Result<(), CommitFailure>) -> Result<()> {
        match outcome {
            Ok(()) => self.commit(),
            Err(CommitFailure::NotCommitted(error)) => return Err(error),
            Err(CommitFailure::Unknown(error)) => {
                self.has_committed = true;
                self.note_for_good("the answer to a commit was lost: look before you run the job again".to_owned());
                return Err(error);
            }
        }
        Ok(())
    }

    fn commit(&mut self) {
        let Marks { sentences, new_tables, rows } = std::mem::take(&mut self.pending);
        sentences.into_iter().for_each(|sentence| self.committed.say(sentence));
        self.committed.new_tables.extend(new_tables);
        rows.into_iter().for_each(|(stage, count)| *self.committed.rows.entry(stage).or_default() += count);
        (self.has_committed, self.has_witness) = (true, false);
    }

    /// What has been committed: sentences, and the tables that were made.
    pub fn into_committed(self) -> (Vec<String>, Vec<TableId>) {
        let Marks { mut sentences, new_tables, mut rows } = self.committed;
        rows.retain(|stage, _| !sentences.contains(&all_rows(stage)));
        sentences.extend(rows.iter().map(|(stage, count)| {
            format!("stage {stage:?} has committed the first {} of its input", names::counted(*count, "row"))
        }));
        (sentences, new_tables)
    }
}

fn all_rows(stage: &str) -> String {
    format!("stage {stage:?} has committed all of its rows")
}
