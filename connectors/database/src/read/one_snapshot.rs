//! One moment for a job's reads of a database whose connections cannot share a snapshot: they all use one connection.
//! Only the splits of a table may have further ones, where the database can start several that see that table alike.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use longshore_model::Result;
use longshore_model::context::Context;
use longshore_model::messages::Code;
use parking_lot::Mutex;

use super::{Readers, SharedConnection};
use crate::driver::{Database, ReadSession, Reader};
use crate::{Relation, Select, Table, TableId};

/// The reads own the connection, so that its locks end with the last of them.
pub struct OneSnapshot {
    context: Arc<Context>,
    group: Mutex<Weak<Mutex<Group>>>,
}

#[derive(Default)]
struct Group {
    claims: Vec<Weak<Claim>>,
    is_open: bool,
    has_no_snapshot: bool,
    /// The tables that a snapshot does not cover.
    without_transactions: Vec<TableId>,
    /// `None` where each read has a connection of its own.
    connection: Option<Arc<SharedConnection<dyn ReadSession>>>,
    /// The connections that splits take in turn. They have the moment of `connection`, which is among them, for the
    /// tables that are split.
    of_splits: VecDeque<Arc<SharedConnection<dyn ReadSession>>>,
}

struct Claim {
    group: Arc<Mutex<Group>>,
    context: Arc<Context>,
    database: Arc<dyn Database>,
    separate: Arc<dyn Readers>,
    table: Option<Box<Table>>,
    is_one_statement: bool,
    /// Whether it is read in splits that look at no other table.
    has_plain_splits: bool,
}

impl OneSnapshot {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), group: Mutex::default() }
    }

    /// The readers of `select`. They are those of `separate`, which gives each a connection, if those see one moment.
    pub fn claim(
        &self,
        database: Arc<dyn Database>,
        separate: Arc<dyn Readers>,
        select: &Select,
        is_one_statement: bool,
    ) -> Arc<dyn Readers> {
        if !select.needs_snapshot {
            return separate;
        }
        let mut shared = self.group.lock();
        let group = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&group);
        let table = if let Relation::Table(table) = &select.from { Some(table.clone()) } else { None };
        let has_plain_splits = select.split.is_some()
            && table.as_ref().is_some_and(|table| !table.is_view)
            && select.filter.as_deref().is_none_or(looks_only_at_its_row);
        let context = self.context.clone();
        let claim = Arc::new(Claim { group, context, database, separate, table, is_one_statement, has_plain_splits });
        claim.group.lock().claims.push(Arc::downgrade(&claim));
        claim
    }
}

/// Whether a condition is sure to have no subquery and to call no function, either of which may read another table.
fn looks_only_at_its_row(condition: &str) -> bool {
    let condition = condition.to_lowercase();
    let only_groups = |(at, _)| {
        let before = condition[..at].trim_end_matches([' ', '(']);
        before.is_empty() || [" and", " or", " not", " in", "=", "<", ">"].iter().any(|word| before.ends_with(word))
    };
    let has_query = condition.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "table");
    !has_query && !condition.contains("select") && condition.match_indices('(').all(only_groups)
}

impl Claim {
    /// Sessions for the splits of `claims`, or none.
    fn sessions_for_splits(&self, claims: &[Arc<Claim>]) -> Result<Vec<Box<dyn ReadSession>>> {
        const MOST_SESSIONS: usize = 16;
        let mut tables = Vec::new();
        for table in claims.iter().filter(|claim| claim.has_plain_splits).filter_map(|claim| claim.table.as_ref()) {
            if !tables.contains(&&table.id) {
                tables.push(&table.id);
            }
        }
        let count = self.context.limits.partitions.min(MOST_SESSIONS);
        if tables.is_empty() || count < 2 {
            return Ok(Vec::new());
        }
        Ok(self.database.sessions_at_one_moment(&tables, count)?.unwrap_or_default())
    }

    fn warn(&self, warning: &str) {
        self.context.warnings.add(&self.database.name(), Code::NoSnapshot, warning);
    }
}

impl Readers for Claim {
    fn open(&self) -> Result<()> {
        self.separate.open()?;
        let mut group = self.group.lock();
        if std::mem::replace(&mut group.is_open, true) || self.database.readers_share_a_moment() {
            return Ok(());
        }
        let claims: Vec<_> = group.claims.iter().filter_map(Weak::upgrade).collect();
        // A job's only statement agrees with itself.
        if claims.len() == 1 && self.is_one_statement {
            return Ok(());
        }
        let mut sessions = self.sessions_for_splits(&claims)?;
        if sessions.is_empty() {
            let mut session = self.database.read_session()?;
            if !session.take_snapshot()? {
                group.has_no_snapshot = true;
                self.warn("the database has no snapshots, so each source is read in one stream, as of its own moment");
                return Ok(());
            }
            sessions.push(session);
        }
        for table in claims.iter().filter_map(|claim| claim.table.as_ref()) {
            if !self.database.is_transactional(table)? {
                let id = &table.id;
                self.warn(&format!("{id} has no transactions, so it is read in one stream, as of its own moment"));
                group.without_transactions.push(id.clone());
            }
        }
        for session in sessions {
            let connection = SharedConnection::new(&self.context);
            connection.with(|connection| *connection = Some(session));
            group.of_splits.push_back(connection);
        }
        group.connection = group.of_splits.back().cloned();
        Ok(())
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        let mut group = self.group.lock();
        let in_turn = group.of_splits.pop_front_if(|_| self.has_plain_splits);
        group.of_splits.extend(in_turn.clone());
        let shared = in_turn.or_else(|| group.connection.clone());
        drop(group);
        shared.map_or_else(|| self.separate.reader(), |connection| Ok(connection.reader()))
    }

    fn can_lend(&self) -> bool {
        self.separate.can_lend()
    }

    fn moment(&self) -> Result<String> {
        self.separate.moment()
    }

    fn adopt(&self, moment: String) {
        self.separate.adopt(moment);
    }

    fn can_divide(&self) -> bool {
        let group = self.group.lock();
        // A query may read a table without transactions, and on one connection it would gain no speed.
        let is_covered = match &self.table {
            Some(table) => !group.without_transactions.contains(&table.id),
            None => group.connection.is_none(),
        };
        is_covered && !group.has_no_snapshot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subquery_or_a_function_may_read_another_table() {
        let plain = ["id > 7", "(a = 1 OR b IN (2, 3)) AND (`id` >= (5))"];
        let others =
            ["id in (SELECT id from u)", "id in (TABLE u)", "is_wanted(id)", "f /**/ (id)", "`f` (id)", "margin(id)"];
        assert!(plain.into_iter().all(looks_only_at_its_row));
        assert!(!others.into_iter().any(looks_only_at_its_row));
    }
}
