//! SQL outside any job: statements in a transaction of their own, and a query for one value.

use std::sync::Arc;

use arrow::array::RecordBatch;
use longshore_model::connector::{CommitFailure, Discards, Progress, SourceOutput};
use longshore_model::context::Context;
use longshore_model::parameters::Sql;
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::timeout::Timeout;
use longshore_model::{Error, Result};

use crate::connections::Connections;
use crate::driver::{Database, Driver};
use crate::options::TimeoutOptions;
pub use crate::restore::in_session;
use crate::{Relation, Select, sql};

/// Logs in to `db` as a job does, and changes nothing.
pub fn open(
    drivers: Vec<Box<dyn Driver>>,
    db: &str,
    lock_timeout: Option<Timeout>,
    context: &Arc<Context>,
) -> Result<Arc<dyn Database>> {
    Connections::new(drivers).open(db, TimeoutOptions { lock: lock_timeout, ..TimeoutOptions::default() }, context)
}

pub fn execute(
    drivers: Vec<Box<dyn Driver>>,
    db: &str,
    given: &[Sql],
    context: &Arc<Context>,
    before_commit: &dyn Fn() -> Result<()>,
) -> Result<(), CommitFailure> {
    let mut has_committed = false;
    let prepared = || {
        let database = open(drivers, db, None, context)?;
        let dialect = database.dialect();
        let mut session = database.begin()?;
        for statement in sql::script("sql", given, None, dialect, context)? {
            if !has_committed && !dialect.has_transactional_ddl() && sql::is_ddl(&statement, dialect.syntax()) {
                before_commit()?;
                has_committed = true;
            }
            session.execute(&statement).map_err(|error| {
                error.context(format!("cannot run {}", context.parameters.secrets().quote(&statement)))
            })?;
        }
        session
            .prepare()
            .and_then(|()| context.check_cancelled())
            .and_then(|()| before_commit())
            .map(|()| (session, database))
    };
    match prepared() {
        Ok((session, _open)) => session.commit(),
        Err(error) if has_committed => {
            Err(CommitFailure::Unknown(error.help("this database commits at DDL, so the statements up to that stay")))
        }
        Err(error) => Err(CommitFailure::NotCommitted(error)),
    }
}

/// In its standard spelling. `None` is NULL, or no row.
pub fn query(drivers: Vec<Box<dyn Driver>>, db: &str, query: &Sql, context: &Arc<Context>) -> Result<Option<String>> {
    let database = open(drivers, db, None, context)?;
    let source =
        database.clone().source(Select::all_of(Relation::Query(sql::render(query, database.dialect(), context)?)))?;
    let schema = source.schema();
    let mut only = OnlyRow(None);
    let [column] = schema.columns() else {
        return Err(Error::new(format!("the query gives {} columns, not one", schema.columns().len())));
    };
    source.open(Progress::default())?.try_for_each(|split| split?.read(&mut only))?;
    let (Some(row), text_format) = (only.0, TextFormat::standard(context.zone)) else { return Ok(None) };
    let value = ColumnText::new(row.column(0), column.data_type, &text_format)?;
    Ok((!value.is_null(0)).then(|| value.to_text(0)))
}

struct OnlyRow(Option<RecordBatch>);

impl SourceOutput for OnlyRow {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        match rows.num_rows() {
            0 => Ok(()),
            1 if self.0.replace(rows).is_none() => Ok(()),
            _ => Err(Error::new("the query gives more than one row")),
        }
    }
}

impl Discards for OnlyRow {
    fn rejected(&mut self, _: RecordBatch) -> Result<()> {
        Err(Error::new("the query gives a value that its type cannot hold").help("cast it to text"))
    }

    fn filtered(&mut self, _: u64) {}
}
