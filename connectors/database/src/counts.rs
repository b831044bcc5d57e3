//! Holding the rows that a write meant to change against those that the database says it changed.

use longshore_model::rejects::Fault;
use longshore_model::{Error, Result};

use crate::TableId;
use crate::catalog::ask;
use crate::driver::{Attempt, Dialect, Reader, Refusal, Tally};
use crate::rules::{Counting, about};

/// The reject code of a row that the database neither changes nor refuses.
const NOT_APPLIED: &str = "not_applied";

/// Runs a query of one text column in the writing session, and gives its first value.
pub type Ask<'a> = dyn FnMut(&str) -> Result<Option<String>> + 'a;

pub(crate) fn first_value(reader: &mut dyn Reader, sql: &str) -> Result<Option<String>> {
    Ok(ask(reader, sql)?.into_iter().next().map(|[value]| value))
}

/// The count of the rows that meet `condition`, in the table with this quoted name.
pub(crate) fn count_rows(reader: &mut dyn Reader, table: &str, condition: Option<&str>) -> Result<u64> {
    let condition = condition.map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
    let count = first_value(reader, &format!("SELECT CAST(COUNT(*) AS char(20)) FROM {table}{condition}"))?;
    count.and_then(|count| count.trim().parse().ok()).ok_or_else(|| Error::internal("a count of rows is no number"))
}

/// Decides what becomes of a keyed write that changed fewer rows than it had found.
pub struct Shortfall {
    table: TableId,
    is_single_writer: bool,
    skips_rows: Option<String>,
    is_second_try: bool,
}

impl Shortfall {
    pub fn new(table: &TableId, dialect: &dyn Dialect) -> Result<Self> {
        let counting = &dialect.write_rules().counting;
        let skips_rows = match counting {
            Counting::Exact { skips_rows: Some(template) } => Some(about(template, table, dialect)?),
            _ => None,
        };
        let is_single_writer = matches!(counting, Counting::SingleWriter);
        Ok(Self { table: table.clone(), is_single_writer, skips_rows, is_second_try: false })
    }

    /// The answer for a call that ended with `tally`. Unless it is `Applied`, the caller undoes the call.
    ///
    /// Another session may have deleted or changed a row meanwhile, and a second try sees that. What falls short again
    /// is the table's own doing if it has a trigger. Otherwise it is refused, so that the rows are sent in ever smaller
    /// parts: those that met another session get through, and those that a policy holds back are rejects.
    pub fn settle(&mut self, tally: Tally, is_short: bool, ask: &mut Ask<'_>) -> Result<Attempt> {
        let is_second_try = std::mem::take(&mut self.is_second_try);
        if !is_short || self.is_single_writer {
            return Ok(Attempt::Applied(tally));
        }
        if !is_second_try {
            self.is_second_try = true;
            return Ok(Attempt::Again);
        }
        if self.skips_rows.as_deref().map(ask).transpose()?.flatten().is_some() {
            return Ok(Attempt::Applied(tally));
        }
        let reason = format!(
            "{} has a row with this key, but the database left it as it was; \
             check that row security lets this user change it",
            self.table
        );
        Ok(Attempt::Refused(Refusal { row: None, fault: Fault::new(NOT_APPLIED, reason), is_orphan: false }))
    }
}

/// Counts the rows that a trigger sends to child tables, which the database leaves out of a statement's count.
#[derive(Default)]
pub struct RoutedRows {
    /// `None` once it is known that the table has no such trigger.
    query: Option<String>,
    before: u64,
}

impl RoutedRows {
    pub fn new(table: &TableId, dialect: &dyn Dialect) -> Result<Self> {
        let query = dialect.write_rules().routed_rows.map(|template| about(template, table, dialect));
        Ok(Self { query: query.transpose()?, before: 0 })
    }

    /// Comes before the statement.
    pub fn start(&mut self, ask: &mut Ask<'_>) -> Result<()> {
        self.before = self.total(ask)?;
        Ok(())
    }

    /// How many of the `missing` rows have arrived in a child table since [`Self::start`].
    pub fn among(&mut self, missing: u64, ask: &mut Ask<'_>) -> Result<u64> {
        if missing == 0 {
            return Ok(0);
        }
        Ok(self.total(ask)?.saturating_sub(self.before).min(missing))
    }

    fn total(&mut self, ask: &mut Ask<'_>) -> Result<u64> {
        let total = self.query.as_deref().map(ask).transpose()?.flatten();
        if total.is_none() {
            self.query = None;
        }
        Ok(total.and_then(|total| total.parse().ok()).unwrap_or(0))
    }
}
