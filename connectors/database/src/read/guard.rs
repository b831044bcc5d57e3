//! Keeps a source's `after_sql` from acting on rows that the source has not read.
//!
//! Where it can, that SQL runs as of the read's snapshot. Otherwise the source's rows are read again, and the job fails
//! if they are no longer those that it read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::RecordBatch;
use longshore_model::{Error, Result, secret};
use parking_lot::Mutex;

use super::fingerprint::Fingerprint;
use super::rehearsal::table_name;
use super::{OwnSession, Query};
use crate::driver::{Bound, Database, Reader, SharedSnapshot};
use crate::sql::{Footprint, Name, Words};
use crate::steps::Step;
use crate::{Relation, Select, Table};

/// What gives another value each time that a query runs.
const VOLATILE: &str = "now current_date current_time current_timestamp localtime localtimestamp clock_timestamp \
    statement_timestamp transaction_timestamp sysdate systimestamp getdate getutcdate sysdatetime utc_timestamp curdate \
    unix_timestamp 'now' rand random uuid gen_random_uuid newid sys_guid nextval rownum row_number";
/// Other sessions may commit between the two reads of one comparison.
const COMPARISONS: usize = 3;

pub struct Guard {
    pub stage: String,
    pub database: Arc<dyn Database>,
    session: Option<Arc<OwnSession>>,
    query: Query,
    /// The positions of the columns whose values are compared.
    compared: Vec<usize>,
    /// The tables that the read names, in lower case.
    pub tables: Vec<String>,
    /// Whether the read names a view, which may show any table.
    has_view: bool,
    /// Whether `after_sql` names one of `tables`, and does not merely have the chance to reach one.
    is_named: bool,
    /// Held until it is known whether `after_sql` can run as of it.
    pub snapshot: Mutex<Option<Arc<dyn SharedSnapshot>>>,
    /// Off where `after_sql` runs as of the snapshot.
    pub is_comparing: AtomicBool,
    read: Mutex<Fingerprint>,
}

impl Guard {
    /// `None` if no statement of `after` can reach what `select` reads.
    pub fn if_needed(
        database: &Arc<dyn Database>,
        session: Option<&Arc<OwnSession>>,
        select: &Select,
        after: &[Step],
        stage: &str,
    ) -> Result<Option<Arc<Self>>> {
        if after.is_empty() {
            return Ok(None);
        }
        let syntax = database.dialect().syntax();
        let (mut tables, found) = tables_of(select, &**database)?;
        // No other session knows of a table that the stage's own script makes.
        for (_, footprint) in session.iter().flat_map(|session| &session.script) {
            if let Footprint::Definition { made: Some(made), .. } = footprint
                && !found.iter().any(|table| table.is_view)
            {
                tables.retain(|table| *table != made.folded());
            }
        }
        let has_view = found.iter().any(|table| table.is_view);
        let all_words: Vec<_> = after.iter().map(|step| Words::of(&step.sql, syntax)).collect();
        if tables.is_empty() || !all_words.iter().any(|words| reaches(words, &tables, has_view)) {
            return Ok(None);
        }
        let empties = |words: &Words| {
            let drops = words.starts_with("drop") && words.has("table");
            (drops || words.starts_with("truncate")) && names_any(words, &tables)
        };
        if let Some(position) = all_words.iter().position(empties) {
            let statement = secret::quote(&after[position].sql);
            return Err(Error::new(format!("{statement} would also remove rows that come during the run, unread"))
                .help("use DELETE; if no other session writes to the table, set `snapshot: false`")
                .at("after_sql"));
        }

        let select = Select { order_by: Vec::new(), split: None, ..select.clone() };
        let columns = match session {
            Some(session) => session.describe(&select)?,
            None => database.read_session()?.describe(&select).map_err(|error| error.at(select.last_option()))?,
        };
        let is_volatile = matches!(&select.from, Relation::Query(query) if Words::of(query, syntax).has(VOLATILE));
        let is_stored =
            |name: &str| found.iter().flat_map(Table::names).any(|stored| stored.eq_ignore_ascii_case(name));
        let compared = (0..columns.len()).filter(|at| !is_volatile || is_stored(&columns[*at].column.name)).collect();
        Ok(Some(Arc::new(Self {
            stage: stage.to_owned(),
            database: database.clone(),
            session: session.cloned(),
            query: Query::new(database.clone(), select, columns)?,
            compared,
            is_named: all_words.iter().any(|words| names_any(words, &tables)),
            tables,
            has_view,
            snapshot: Mutex::new(database.clone().shared_snapshot()),
            is_comparing: AtomicBool::new(true),
            read: Mutex::default(),
        })))
    }

    pub fn is_reached_by(&self, step: &Step) -> bool {
        reaches(&Words::of(&step.sql, self.database.dialect().syntax()), &self.tables, self.has_view)
    }

    pub fn is_locked_by(&self, step: &Step) -> bool {
        let words = Words::of(&step.sql, self.database.dialect().syntax());
        words.starts_with("alter lock") && names_any(&words, &self.tables)
    }

    pub fn note_rows(&self, rows: &RecordBatch) -> Result<()> {
        if self.is_comparing.load(Relaxed) {
            self.note(Fingerprint::of(rows, &self.compared)?);
        }
        Ok(())
    }

    pub fn note_rejects(&self, count: usize) {
        self.note(Fingerprint::of_count(count));
    }

    fn note(&self, more: Fingerprint) {
        let mut read = self.read.lock();
        *read = read.plus(more);
    }

    /// For a moment at which the job has changed none of the source's rows, and `job` keeps other writers out.
    pub fn check_before(&self, job: &mut dyn Reader) -> Result<()> {
        if self.fingerprint(job)? == *self.read.lock() { Ok(()) } else { Err(self.has_changed()) }
    }

    /// For a statement that commits what it does.
    pub fn check_committed(&self) -> Result<()> {
        if self.committed()? == *self.read.lock() { Ok(()) } else { Err(self.has_changed()) }
    }

    /// For after `job` has run the SQL, and before it commits. Another connection still sees each row that the SQL has
    /// changed as it was, and no one else can change those. So no row can slip in between the SQL and this check.
    pub fn check_after(&self, job: &mut dyn Reader) -> Result<()> {
        let read = *self.read.lock();
        for _ in 0..COMPARISONS {
            let committed = self.committed()?;
            if committed == read {
                return Ok(());
            }
            // The job's own connection need not see what the stage's does.
            if self.session.is_some() {
                break;
            }
            let left = self.fingerprint(job)?;
            let has_removed_what_was_read = left.plus(read) == committed;
            if has_removed_what_was_read || (left == committed && !self.is_named) {
                return Ok(());
            }
        }
        Err(self.has_changed())
    }

    fn committed(&self) -> Result<Fingerprint> {
        match &self.session {
            Some(session) => session.afresh(|session| self.fingerprint(session)),
            None => self.fingerprint(&mut *self.database.read_session()?),
        }
    }

    fn fingerprint(&self, reader: &mut dyn Reader) -> Result<Fingerprint> {
        let mut sum = Fingerprint::default();
        let outcome = reader.query(&Bound::plain(&self.query.sql), &[], &self.query.columns, &mut |rows, faults| {
            let sound = Fingerprint::of(&faults.good_rows(&rows)?, &self.compared)?;
            sum = sum.plus(sound).plus(Fingerprint::of_count(faults.len()));
            Ok(())
        });
        outcome.map_err(|error| error.context("cannot read the rows again for after_sql").in_stage(&self.stage))?;
        Ok(sum)
    }

    fn has_changed(&self) -> Error {
        Error::new("the source's rows changed during the run, so after_sql could act on rows that were not read")
            .help(
                "run the job again. Where rows keep coming, mark a batch in `before_sql`, and name that mark in \
                 `where` and in `after_sql`",
            )
            .at("after_sql")
            .in_stage(&self.stage)
    }
}

/// The names of the tables that `select` reads, and those of them that the catalog has.
fn tables_of(select: &Select, database: &dyn Database) -> Result<(Vec<String>, Vec<Table>)> {
    let mut tables = Vec::new();
    let mut found = Vec::new();
    let query = match &select.from {
        Relation::Table(table) => {
            tables.push(table.id.name.to_lowercase());
            found.push((**table).clone());
            None
        }
        Relation::Query(query) => Some(query),
    };
    for sql in query.into_iter().chain(&select.filter) {
        for name in Words::of(sql, database.dialect().syntax()).tables() {
            if !tables.contains(&name.folded()) {
                tables.push(name.folded());
                // Not all of these words are tables, nor their first parts schemas.
                found.extend(database.find_table(&table_name(&name)).ok().flatten());
            }
        }
    }
    Ok((tables, found))
}

fn names_any(statement: &Words, tables: &[String]) -> bool {
    statement.tables().iter().map(Name::folded).any(|name| tables.contains(&name))
}

fn reaches(statement: &Words, tables: &[String], has_view: bool) -> bool {
    let is_about_rows = !statement.starts_with("alter analyze comment grant lock optimize reindex revoke vacuum");
    let changes_rows = statement.has("update delete merge");
    is_about_rows
        && (names_any(statement, tables) || (has_view && changes_rows) || statement.footprint() == Footprint::Unknown)
}
