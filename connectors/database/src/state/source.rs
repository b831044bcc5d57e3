//! A read of the rows from a watermark on, and what the watermark asks of its source besides.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::DateTime;
use longshore_model::connector::Stage;
use longshore_model::context::Context;
use longshore_model::watermark::{Activity, Floor, Incremental, Origin, SourceProbe, Watermark};
use longshore_model::{Column, Result, Schema};

use super::questions::{exists, extreme};
use crate::catalog::ask;
use crate::driver::{Database, Reader};
use crate::{Relation, Select, TableColumn};

/// Most transactions end within moments. Once they have, the next run need not read their range again.
const WAIT_FOR_WRITERS: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);

/// The watermark of all that `select` reads, and the part of that which may be new. `schema` has the columns of `select`.
pub fn narrow(
    select: Select,
    schema: &Schema,
    (options, has_before_sql): (&Incremental, bool),
    database: &Arc<dyn Database>,
    stage: &Stage,
) -> Result<(Select, Arc<Watermark>)> {
    let position = schema.positions([&options.column]).map_err(|error| error.at("column").at("incremental"))?[0];
    let column = &schema.columns()[position];
    let mut rows = match &select.from {
        Relation::Table(table) => table.id.to_string(),
        Relation::Query(query) => format!("({query})"),
    };
    rows.extend(select.filter.iter().map(|filter| format!(" where {filter}")));
    let probe = Probe {
        database: database.clone(),
        select: select.clone(),
        column: column.clone(),
        has_before_sql,
        context: stage.context.clone(),
    };
    let origin = Origin { rows, address: database.lasting_identity(), name: database.name(), probe: Box::new(probe) };
    let watermark = Watermark::open(options, column, origin, stage).map_err(|error| error.at("incremental"))?;
    let Some(floor) = &watermark.floor else { return Ok((select, Arc::new(watermark))) };

    let dialect = database.dialect();
    let mut condition = dialect.above(column, floor)?;
    if column.nullable && watermark.reads_nulls() {
        condition += &format!(" OR {} IS NULL", select.value_of(dialect, column));
    }
    Ok((select.narrowed(condition), Arc::new(watermark)))
}

struct Probe {
    database: Arc<dyn Database>,
    select: Select,
    column: Column,
    /// Then another session may see other rows than the read does, or may not find its tables at all.
    has_before_sql: bool,
    context: Arc<Context>,
}

impl Probe {
    /// An error that `before_sql` may explain gives `otherwise`.
    fn or_without_session<T>(&self, asked: Result<T>, otherwise: T) -> Result<T> {
        match asked {
            Err(error) if self.has_before_sql && !error.is_cancelled() => Ok(otherwise),
            asked => asked,
        }
    }

    fn watch(&self, floor: Option<&Floor>, [oldest_start, writers]: [&str; 2]) -> Result<Activity> {
        let dialect = self.database.dialect();
        let mut reader = self.database.read_session()?;
        // Either question locks the source's tables, and by those locks the writers of the same tables are found.
        let data_type = self.column.data_type;
        let greatest = if !self.has_before_sql && (data_type.is_number() || data_type.has_date()) {
            let condition = floor.map(|floor| dialect.above(&self.column, floor)).transpose()?;
            let column = TableColumn::new(self.column.clone(), "");
            Some(extreme(&mut *reader, dialect, &self.select, ("MAX", &column), condition.as_deref())?)
        } else {
            exists(&mut *reader, dialect, &self.select, Some("1 = 0"))?;
            None
        };
        let seconds = ask(&mut *reader, oldest_start)?.pop().and_then(|[seconds]| seconds.parse().ok());
        Ok(Activity {
            greatest,
            oldest_start: seconds.and_then(|seconds| DateTime::from_timestamp(seconds, 0)),
            writers: self.lasting_writers(&mut *reader, writers)?,
        })
    }

    fn lasting_writers(&self, reader: &mut dyn Reader, query: &str) -> Result<Vec<String>> {
        let start = Instant::now();
        let mut writers: Vec<[String; 1]> = ask(reader, query)?;
        while !writers.is_empty() && start.elapsed() < WAIT_FOR_WRITERS {
            self.context.check_cancelled()?;
            std::thread::sleep(PAUSE);
            let still_open = ask(reader, query)?;
            writers.retain(|writer| still_open.contains(writer));
        }
        Ok(writers.into_iter().flatten().collect())
    }

    fn has_only_rows_below(&self, mark: &Floor) -> Result<bool> {
        let dialect = self.database.dialect();
        let mut reader = self.database.read_session()?;
        // Rows come and go under a condition or a session's settings, so a table is judged whole.
        let is_narrowed = self.select.filter.is_some() || self.has_before_sql;
        let whole = Select::all_of(self.select.from.clone());
        if is_narrowed && exists(&mut *reader, dialect, &whole, Some(&dialect.above(&self.column, mark)?))? {
            return Ok(false);
        }
        let has_value = format!("{} IS NOT NULL", self.select.value_of(dialect, &self.column));
        exists(&mut *reader, dialect, &self.select, Some(&has_value))
    }
}

impl SourceProbe for Probe {
    fn activity(&self, floor: Option<&Floor>) -> Result<Option<Activity>> {
        let Some(queries) = self.database.dialect().write_rules().open_transactions else { return Ok(None) };
        let activity = self.watch(floor, queries).map_err(|error| error.context("cannot look for open transactions"));
        self.or_without_session(activity.map(Some), None)
    }

    fn is_below(&self, mark: &Floor) -> Result<bool> {
        self.or_without_session(self.has_only_rows_below(mark), false)
    }
}
