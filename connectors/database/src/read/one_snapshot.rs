//! One moment for a job's reads of a database whose connections cannot share a snapshot: they all use one connection.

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
}

struct Claim {
    group: Arc<Mutex<Group>>,
    context: Arc<Context>,
    database: Arc<dyn Database>,
    separate: Arc<dyn Readers>,
    table: Option<Box<Table>>,
    is_one_statement: bool,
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
        let claim =
            Arc::new(Claim { group, context: self.context.clone(), database, separate, table, is_one_statement });
        claim.group.lock().claims.push(Arc::downgrade(&claim));
        claim
    }
}

impl Claim {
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
        let mut session = self.database.read_session()?;
        if !session.take_snapshot()? {
            group.has_no_snapshot = true;
            self.warn("the database has no snapshots, so each source is read in one stream, as of its own moment");
            return Ok(());
        }
        for table in claims.iter().filter_map(|claim| claim.table.as_ref()) {
            if !self.database.is_transactional(table)? {
                let id = &table.id;
                self.warn(&format!("{id} has no transactions, so it is read in one stream, as of its own moment"));
                group.without_transactions.push(id.clone());
            }
        }
        let connection = group.connection.insert(SharedConnection::new(&self.context));
        connection.with(|connection| *connection = Some(session));
        Ok(())
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        let shared = self.group.lock().connection.as_ref().map(SharedConnection::reader);
        shared.map_or_else(|| self.separate.reader(), Ok)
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
