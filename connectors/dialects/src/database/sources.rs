//! Planning a read, and the connections that it gets.

use std::sync::Arc;

use longshore_database::driver::{Database, Reader, SharedSnapshot};
use longshore_database::{Query, Readers, Relation, Select};
use longshore_model::Result;
use longshore_model::connector::Source;

use super::SqlDatabase;
use crate::flavor::Kind;
use crate::mariadb::{PagedReaders, Pages};

impl SqlDatabase {
    pub(super) fn query(self: &Arc<Self>, select: Select) -> Result<Query> {
        let option = select.last_option();
        let probe = select.unordered(self.flavor, "*", Some("1 = 0"));
        let described =
            self.pool.with(|connection| Ok(connection.describe(&probe)?)).map_err(|error| error.at(option))?;
        let columns = if let Relation::Table(table) = &select.from { table.columns.clone() } else { described };
        self.check_for_hidden_rows(&probe).map_err(|error| error.at(option))?;
        Query::new(self.clone(), select, columns)
    }

    pub(super) fn readers(self: &Arc<Self>, query: &Query, is_one_statement: bool) -> Arc<dyn Readers> {
        if self.flavor.kind != Kind::Postgres {
            return self.one_snapshot.claim(self.clone(), self.clone(), &query.select, is_one_statement);
        }
        let snapshot = self.exported_snapshot();
        snapshot.protect(&query.sql);
        snapshot
    }

    pub(super) fn plan_source(self: &Arc<Self>, select: Select) -> Result<Box<dyn Source>> {
        let query = self.query(select)?;
        let (division, words) = query.division_by_column(self.context.limits.partitions)?.unzip();
        let moment = match self.flavor.kind {
            Kind::Postgres => "from one snapshot",
            _ if query.select.needs_snapshot && self.flavor.is_native => {
                "from one snapshot: side by side if the table can be locked for an instant, and otherwise in turn"
            }
            _ if query.select.needs_snapshot => "in turn on one connection, or in one stream if that has no snapshot",
            _ => "each stream as of its own moment",
        };
        let label = self.transport.label();
        let path = words.map_or(format!("{label}, in one stream"), |words| format!("{label}, {words}, {moment}"));
        let mut readers = self.readers(&query, division.is_none());
        if let Some(pages) = self.pages(&query, division.as_ref().map_or(1, |division| division.count))? {
            readers = Arc::new(PagedReaders(readers, Arc::new(pages)));
        }
        Ok(query.source(path, division, readers))
    }

    /// How each of the `streams` of `query` is read in parts, if the driver needs that. Only a table with transactions is sure to
    /// give the same rows in parts, and the parts have no order among them.
    fn pages(&self, query: &Query, streams: usize) -> Result<Option<Pages>> {
        let Relation::Table(table) = &query.select.from else { return Ok(None) };
        let can_be_paged = !table.is_view && query.select.order_by.is_empty();
        if !self.transport.holds_whole_results() || !can_be_paged || !self.is_transactional(table)? {
            return Ok(None);
        }
        Ok(Pages::of(query, table, self.flavor, self.context.limits.memory / 4 / streams.max(1)))
    }
}

/// Each reader has a connection, and a moment, of its own.
impl Readers for SqlDatabase {
    fn open(&self) -> Result<()> {
        Ok(())
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        let for_pages = self.transport.holds_whole_results();
        let one_snapshot = for_pages.then_some("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ");
        Ok(Box::new(self.take_for_reading(one_snapshot.as_slice())?))
    }
}
