//! What a write has to know of each kind of database: how to keep other runs away, how far its counts can be trusted,
//! and what its tables do by themselves. A native driver and ODBC share these.

use longshore_model::{Column, DataType, Result};

use crate::catalog::filled;
use crate::ddl::{self, Ddl};
use crate::driver::Dialect;
use crate::{TableColumn, TableId};

/// A query from `sql/`.
macro_rules! sql {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../sql/", $name, ".sql"))
    };
}
pub(crate) use sql;

/// Each query takes a table's quoted name, its schema and its name as `$1` to `$3`.
pub struct WriteRules {
    pub(crate) ddl: &'static dyn Ddl,
    pub(crate) locking: Locking,
    /// The words after a SELECT that lock its rows or fail at once, where [`Self::locking`] has no lock on a name.
    pub(crate) row_lock: Option<&'static str>,
    /// Where other sessions can be seen, one query for the second in which the oldest open transaction began, and one
    /// for the transactions that have written to a table which this one has read.
    pub(crate) open_transactions: Option<[&'static str; 2]>,
    pub(crate) counting: Counting,
    /// Whether a CASE can give placeholders as its results, so that one UPDATE serves many keys that have no index.
    pub(crate) combines_changes: bool,
    /// Selects the count of rows that the transaction has put into the tables that inherit from this one. It selects
    /// nothing if no trigger could send a row there.
    pub(crate) routed_rows: Option<&'static str>,
    /// Selects a row for each column that a foreign key refers to: the schema and name of the referring table, the
    /// column, and the rules for a deletion and for an update, in the words of standard SQL.
    pub(crate) references: &'static str,
    /// Selects the schema and name of each table or view that a view selects from.
    pub(crate) under_view: Option<&'static str>,
    /// Whether a view takes writes without a trigger.
    pub(crate) views_pass_writes_on: bool,
    /// Whether the driver may list only the tables that refer to a primary key, and not those that refer to another.
    pub(crate) hides_children: bool,
    pub(crate) text_columns: TextColumns,
    pub(crate) row_list: RowList,
    /// Selects, for each foreign key that is checked at once against another table, the condition that holds for a row
    /// called `staged` without a parent, and Y if the table judges each row by itself. It is given where the refusal of
    /// an orphan does not name its row.
    pub(crate) orphans: Option<&'static str>,
    /// How the catalog spells the number that a new table has in place of a boolean.
    boolean_stand_in: Option<&'static str>,
}

/// How a run keeps others away from a table. No kind blocks a reader.
pub(crate) enum Locking {
    None,
    /// A lock on a number, which lasts as long as the session.
    Advisory(fn(number: i64, is_shared: bool) -> AdvisoryLock),
    /// `LOCK TABLE`, with the words that follow the table's name. Each commit releases it.
    Table {
        exclusive: &'static str,
        shared: Option<&'static str>,
    },
    /// A lock on a file beside the database's.
    File,
}

/// A request that never waits.
pub(crate) struct AdvisoryLock {
    pub statement: Option<String>,
    /// Selects 1 if the session then has the lock.
    pub query: String,
}

/// What it means if a statement changes fewer rows than were found for it.
pub(crate) enum Counting {
    /// No other session can write meanwhile, so a trigger has skipped them. Rows of a view are not counted at all.
    SingleWriter,
    /// Another session may have changed them. The query selects a row if the table may also skip rows on purpose.
    Exact { skips_rows: Option<&'static str> },
    /// Nothing, since the count leaves out rows that kept their values, or is not given. So rows are locked when they
    /// are looked up, by these words after the table's name and after the condition.
    Inexact { after_table: &'static str, after_condition: &'static str },
}

/// Where to learn which columns store text in a form of their own, or find different texts equal.
pub(crate) enum TextColumns {
    None,
    Catalog {
        /// Selects each such column's name and two expressions of the text `v`, either of which may be NULL: the
        /// value that would be stored, and a text that is the same for all values that the column finds equal.
        query: &'static str,
        /// A relation `given` with a row for each placeholder: its position as the text `n`, and its value as `v`.
        given: fn(placeholders: &[String]) -> String,
    },
    /// No catalog names a column's collation, but a query shows it.
    Sqlite,
}

/// How a query spells rows of bound values.
pub(crate) enum RowList {
    /// VALUES, with each value cast to its column's type.
    TypedValues,
    /// A SELECT for each row, which ends with these words.
    Selects(&'static str),
    /// They are put into a temporary table, since a bound value would not compare as a stored one does. These words
    /// follow its name. Unless it `has_collations`, it still needs the table's own columns above it.
    Temporary { options: &'static str, has_collations: bool },
}

impl WriteRules {
    pub const STANDARD: Self = Self {
        ddl: &ddl::Standard,
        locking: Locking::None,
        row_lock: None,
        open_transactions: None,
        counting: Counting::Inexact { after_table: "", after_condition: "" },
        combines_changes: false,
        routed_rows: None,
        references: sql!("standard/references"),
        under_view: None,
        views_pass_writes_on: true,
        hides_children: false,
        text_columns: TextColumns::None,
        row_list: RowList::TypedValues,
        orphans: None,
        boolean_stand_in: None,
    };
    pub const POSTGRES: Self = Self {
        ddl: &ddl::Postgres,
        locking: Locking::Advisory(postgres_lock),
        row_lock: None,
        open_transactions: Some([sql!("postgres/oldest_transaction"), sql!("postgres/open_writers")]),
        counting: Counting::Exact { skips_rows: Some(sql!("postgres/skips_rows")) },
        combines_changes: false,
        routed_rows: Some(sql!("postgres/routed_rows")),
        references: sql!("postgres/references"),
        under_view: Some(sql!("postgres/under_view")),
        views_pass_writes_on: true,
        hides_children: false,
        text_columns: TextColumns::Catalog {
            query: sql!("postgres/text_columns"),
            given: |placeholders| values_list(placeholders, "text"),
        },
        row_list: RowList::TypedValues,
        orphans: Some(sql!("postgres/orphans")),
        boolean_stand_in: None,
    };
    pub const SQLITE: Self = Self {
        ddl: &ddl::Sqlite,
        locking: Locking::File,
        row_lock: None,
        open_transactions: None,
        counting: Counting::SingleWriter,
        combines_changes: false,
        routed_rows: None,
        references: sql!("sqlite/references"),
        under_view: None,
        views_pass_writes_on: false,
        hides_children: false,
        text_columns: TextColumns::Sqlite,
        row_list: RowList::Temporary { options: "", has_collations: false },
        orphans: None,
        boolean_stand_in: None,
    };
    /// `DBMS_LOCK` would outlast a commit, but an ordinary user may not call it.
    pub const ORACLE: Self = Self {
        ddl: &ddl::Oracle,
        locking: Locking::Table { exclusive: "IN EXCLUSIVE MODE NOWAIT", shared: Some("IN ROW EXCLUSIVE MODE NOWAIT") },
        row_lock: Some("FOR UPDATE NOWAIT"),
        open_transactions: None,
        counting: Counting::Exact { skips_rows: None },
        combines_changes: false,
        routed_rows: None,
        references: sql!("oracle/references"),
        under_view: Some(sql!("oracle/under_view")),
        views_pass_writes_on: true,
        hides_children: false,
        text_columns: TextColumns::Catalog {
            query: sql!("oracle/text_columns"),
            given: |placeholders| union(placeholders, " FROM dual"),
        },
        row_list: RowList::Selects(" FROM dual"),
        orphans: None,
        boolean_stand_in: Some("NUMBER(1,0)"),
    };
    pub const MARIADB: Self = Self {
        ddl: &ddl::Mariadb,
        locking: Locking::Advisory(mariadb_lock),
        row_lock: None,
        open_transactions: None,
        counting: Counting::Inexact { after_table: "", after_condition: " FOR UPDATE" },
        combines_changes: true,
        routed_rows: None,
        references: sql!("mariadb/references"),
        under_view: None,
        views_pass_writes_on: true,
        hides_children: true,
        text_columns: TextColumns::Catalog {
            query: sql!("mariadb/text_columns"),
            given: |placeholders| union(placeholders, ""),
        },
        row_list: RowList::Temporary { options: " ENGINE = InnoDB", has_collations: true },
        orphans: None,
        boolean_stand_in: Some("tinyint(1)"),
    };
    pub const SQL_SERVER: Self = Self {
        ddl: &ddl::SqlServer,
        locking: Locking::Advisory(sql_server_lock),
        row_lock: None,
        open_transactions: None,
        counting: Counting::Inexact { after_table: " WITH (UPDLOCK)", after_condition: "" },
        combines_changes: false,
        routed_rows: None,
        references: sql!("sqlserver/references"),
        under_view: Some(sql!("sqlserver/under_view")),
        views_pass_writes_on: true,
        hides_children: true,
        text_columns: TextColumns::Catalog {
            query: sql!("sqlserver/text_columns"),
            given: |placeholders| values_list(placeholders, "nvarchar(max)"),
        },
        row_list: RowList::Selects(""),
        orphans: None,
        boolean_stand_in: None,
    };
    /// Its exclusive lock would block readers. Of two runs that both hold the shared one, Db2 rolls one back.
    pub const DB2: Self = Self {
        ddl: &ddl::Db2,
        locking: Locking::Table { exclusive: "IN SHARE MODE", shared: None },
        references: sql!("db2/references"),
        ..Self::STANDARD
    };

    /// The column as values that are written to it must fit it.
    pub(crate) fn as_written(&self, stored: &TableColumn) -> Column {
        Column { takes_booleans: self.boolean_stand_in == Some(&stored.sql_type), ..stored.column.clone() }
    }
}

/// One of the queries of [`WriteRules`], for `table`.
pub(crate) fn about(template: &str, table: &TableId, dialect: &dyn Dialect) -> Result<String> {
    let schema = dialect.catalog_name(table.schema.as_deref().unwrap_or_default());
    let names = [dialect.table(table), schema, dialect.catalog_name(&table.name)];
    let constants: Vec<_> = names.iter().map(|name| dialect.literal(DataType::Text, name)).collect::<Result<_>>()?;
    Ok(filled(template, &constants))
}

fn values_list(placeholders: &[String], text_type: &str) -> String {
    let row = |(position, placeholder)| format!("('{position}', CAST({placeholder} AS {text_type}))");
    format!("(VALUES {}) given (n, v)", placeholders.iter().enumerate().map(row).collect::<Vec<_>>().join(", "))
}

fn union(placeholders: &[String], from: &str) -> String {
    let row = |(position, placeholder)| format!("SELECT '{position}' AS n, {placeholder} AS v{from}");
    format!("({}) given", placeholders.iter().enumerate().map(row).collect::<Vec<_>>().join(" UNION ALL "))
}

fn postgres_lock(number: i64, is_shared: bool) -> AdvisoryLock {
    let function = if is_shared { "pg_try_advisory_lock_shared" } else { "pg_try_advisory_lock" };
    AdvisoryLock { statement: None, query: format!("SELECT CASE WHEN {function}({number}) THEN '1' ELSE '0' END") }
}

/// `GET_LOCK` has no shared mode. So a table has several locks, of which a run needs any one, or else all.
fn mariadb_lock(number: i64, is_shared: bool) -> AdvisoryLock {
    const SLOTS: usize = 32;
    let slots: Vec<_> = (0..SLOTS).map(|slot| format!("GET_LOCK('longshore {number} {slot}', 0)")).collect();
    let condition = slots.join(if is_shared { " OR " } else { " AND " });
    AdvisoryLock { statement: None, query: format!("SELECT CASE WHEN {condition} THEN '1' ELSE '0' END") }
}

fn sql_server_lock(number: i64, is_shared: bool) -> AdvisoryLock {
    let name = format!("'longshore {number}'");
    let mode = if is_shared { "Shared" } else { "Exclusive" };
    AdvisoryLock {
        statement: Some(format!("EXEC sp_getapplock {name}, '{mode}', 'Session', 0")),
        query: format!("SELECT CASE APPLOCK_MODE('public', {name}, 'Session') WHEN '{mode}' THEN '1' ELSE '0' END"),
    }
}
