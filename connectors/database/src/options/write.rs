//! The options of `write_db`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use longshore_model::limit::RowLimit;
use longshore_model::parameters::Sql;
use longshore_model::tables::{Drift, NewColumns, WiderColumns};
use longshore_model::timeout::Timeout;
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::TimeoutOptions;
use super::choices::{Constraints, Duplicates, Indexes, Mode, NameCase, Part, Route, Statistics, WriteMethod};
use crate::drift::Alteration;
use crate::{Table, TableName};

/// Writes to a table, in one transaction with the job's other targets in that database.
#[derive(Default, Deserialize, JsonSchema)]
pub struct WriteDb {
    /// A URL (`sqlite:FILE`, `postgres://user@host:port/database`, `mysql://user@host:port/database`,
    /// `oracle://user@host:port/service`, `odbc:CONNECTION_STRING`) or a name from `connections.yaml`.
    pub db: String,
    /// The table, as `name` or `schema.name`. Only the method `sql` can do without.
    pub table: Option<TableName>,
    /// The letter case of the table's name, and of the columns of a table that is made. The default is `keep`.
    #[serde(default)]
    pub names: NameCase,
    /// How the rows are written. The default is `load`.
    #[serde(default)]
    pub method: WriteMethod,
    /// What happens to the table first. The default is `auto`.
    #[serde(default)]
    pub mode: Mode,
    /// A condition that limits `clear`, `truncate` and `sync` to the rows that meet it, such as those of one month. An input
    /// row that does not meet it is a reject.
    pub scope: Option<Sql>,
    /// The columns by which a method finds the table's rows. The default is the primary key. They become that of a
    /// table made for `upsert`, `sync` or `insert_new`.
    #[serde(default)]
    pub keys: Vec<String>,
    /// Which of several input rows with one key `update`, `upsert` and `sync` take. The default is `last`.
    pub duplicates: Option<Duplicates>,
    /// Columns whose change alone updates no row, such as the time of the load. They are set where another column differs.
    #[serde(default)]
    pub not_compared: Vec<String>,
    /// The job fails if `sync` would delete more rows than this count, or this share of the stored ones.
    pub max_absent: Option<RowLimit>,
    /// A column in which `sync` marks an absent row, in place of deleting it: with true, 1 or Y. The input's rows get false,
    /// 0 or N.
    pub absent_flag: Option<String>,
    /// What becomes of input columns that the table lacks. The default is `fail`.
    pub new_columns: Option<NewColumns>,
    /// What happens where the input declares a column wider than the table does. The default is `fail`.
    pub wider_columns: Option<WiderColumns>,
    /// What a table that is made takes over from the one that its input reads: any of `indexes`, `foreign_keys`, `checks`,
    /// `defaults`, `identity` and `comments`, or `all`. A warning names whatever is not carried.
    pub with: Option<Vec<Part>>,
    /// Makes the table's schema if it is missing.
    #[serde(default)]
    pub create_schema: bool,
    /// The statement, block or procedure call of the method `sql`. `:name` stands for the row's value of that column.
    pub sql: Option<Sql>,
    /// A file with that statement, in place of `sql`.
    pub sql_file: Option<PathBuf>,
    /// How the rows of `load` and `insert` reach the table. The default is `LONGSHORE_ROUTE`, else `auto`.
    pub route: Option<Route>,
    /// The most connections that fill a staging table at once. The default is one for each partition, from 4 to 8,
    /// or from 2 for a server on this machine. There are fewer where the server has few to spare.
    pub writers: Option<NonZeroUsize>,
    /// What happens to the table's indexes during the load. The default is `auto`.
    #[serde(default)]
    pub indexes: Indexes,
    /// What happens to the table's foreign keys and checks during the load. The default is `auto`.
    #[serde(default)]
    pub constraints: Constraints,
    /// What happens to the optimizer's statistics after the load. The default is `keep`.
    #[serde(default)]
    pub statistics: Statistics,
    /// Statements that run in the load's transaction, before the table is emptied and before the first row.
    #[serde(default)]
    pub before_sql: Vec<Sql>,
    /// A file of such statements, in place of `before_sql`.
    pub before_sql_file: Option<PathBuf>,
    /// Statements that run in the load's transaction, after the last row.
    #[serde(default)]
    pub after_sql: Vec<Sql>,
    /// A file of such statements, in place of `after_sql`.
    pub after_sql_file: Option<PathBuf>,
    /// Lets `replace`, `truncate`, `clear` and `sync` leave the table, or its `scope`, empty. By default that fails the job.
    #[serde(default)]
    pub allow_empty: bool,
    /// Lets the rows that are deleted or updated change those that refer to them, by the ON DELETE and ON UPDATE rules
    /// of foreign keys. By default a job that could do so is refused.
    #[serde(default)]
    pub cascade: bool,
    /// Does not wait for other runs that write the table, nor keep them waiting. That is safe only if their rows have
    /// no key in common, and none of them empties the table.
    #[serde(default)]
    pub no_lock: bool,
    /// Commits after each so many input rows. The load is then not atomic: a failure leaves the earlier rows.
    pub commit_every: Option<NonZeroUsize>,
    /// Loads past Oracle's buffer cache, with APPEND_VALUES. Each array of rows commits, so the load is not atomic.
    #[serde(default)]
    pub direct_path: bool,
    /// How long to wait for a connection, as in `30s` or `5m`. The default is `30s`.
    pub connect_timeout: Option<Timeout>,
    /// How often to try again if the database cannot be reached at the start. The default is 0.
    #[serde(default)]
    pub connect_retries: u32,
    /// How long a statement waits for another session's lock. The default is `1h`, or the database's own limit if
    /// that is shorter.
    pub lock_timeout: Option<Timeout>,
    /// How long the server may be silent before it is asked whether it is still at work. If it is not, the job fails.
    /// The default is `1m`.
    pub silence_timeout: Option<Timeout>,
    /// The table to make, where a stage of the engine has designed it.
    #[serde(skip)]
    pub(crate) designed: Option<Table>,
    /// How the table is altered, where a stage of the engine has planned that.
    #[serde(skip)]
    pub(crate) alteration: Option<Alteration>,
}

impl WriteDb {
    /// The option `table`, in the letter case of `names`.
    pub(crate) fn table_name(&self) -> Option<TableName> {
        self.table.clone().map(|table| TableName { name: self.names.apply(&table.name), ..table })
    }

    pub(crate) fn timeouts(&self) -> TimeoutOptions {
        TimeoutOptions {
            connect: self.connect_timeout,
            lock: self.lock_timeout,
            silence: self.silence_timeout,
            retries: self.connect_retries,
        }
    }

    pub(crate) fn drift(&self) -> Drift {
        Drift { new_columns: self.new_columns, wider_columns: self.wider_columns }
    }

    /// The mode as the database sees it: only DELETE can be limited to a scope.
    pub(crate) fn effective_mode(&self) -> Mode {
        if self.scope.is_some() && self.method != WriteMethod::Sync { Mode::Clear } else { self.mode }
    }

    /// Refuses an option that would have no effect, since something else is then likely to be missing.
    pub(crate) fn check(&self) -> Result<()> {
        let method = self.method;
        let no_table = self.table.is_none();
        if no_table && method != WriteMethod::Sql {
            return Err(Error::new("there is no table to write to").help("set `table`"));
        }
        let keyed = "set `method` to upsert, sync, update, insert_new, delete or delete_insert";
        let loads = matches!(method, WriteMethod::Load | WriteMethod::Insert);
        let empties = matches!(self.mode, Mode::Clear | Mode::Truncate);
        let syncs = method == WriteMethod::Sync;
        let to_update = "set `method` to upsert, sync or update";
        let to_sql = "set `method` to sql";
        let to_table = "set `table`";
        let writes_columns = method.writes_columns();
        let to_write = "choose a `method` that inserts the input's rows";
        let idle = [
            ("keys", !self.keys.is_empty() && method.change().is_none(), keyed),
            ("duplicates", self.duplicates.is_some() && !method.updates(), to_update),
            ("not_compared", !self.not_compared.is_empty() && !method.updates(), to_update),
            ("sql", self.sql.is_some() && method != WriteMethod::Sql, to_sql),
            ("sql_file", self.sql_file.is_some() && method != WriteMethod::Sql, to_sql),
            ("direct_path", self.direct_path && !loads, "set `method` to load"),
            ("writers", self.writers.is_some() && self.route == Some(Route::Direct), "remove `route`"),
            ("commit_every", self.commit_every.is_some() && self.direct_path, "remove `direct_path`"),
            ("scope", self.scope.is_some() && !empties && !syncs, "set `mode` to clear or truncate"),
            ("max_absent", self.max_absent.is_some() && !syncs, "set `method` to sync"),
            (
                "max_absent",
                self.max_absent.is_some() && !matches!(self.mode, Mode::Auto | Mode::Append),
                "remove `mode`",
            ),
            ("absent_flag", self.absent_flag.is_some() && !syncs, "set `method` to sync"),
            ("new_columns", self.new_columns.is_some() && !writes_columns, to_write),
            ("wider_columns", self.wider_columns.is_some() && !writes_columns, to_write),
            ("with", self.with.as_ref().is_some_and(|parts| !parts.is_empty()) && !method.inserts(), to_write),
            ("names", no_table && self.names != NameCase::Keep, to_table),
            ("mode", no_table && self.mode != Mode::Auto, to_table),
            ("indexes", no_table && self.indexes == Indexes::Rebuild, to_table),
            ("constraints", no_table && self.constraints == Constraints::Disable, to_table),
            ("statistics", no_table && self.statistics != Statistics::Keep, to_table),
        ];
        if let Some((option, _, remedy)) = idle.into_iter().find(|(_, is_idle, _)| *is_idle) {
            let error = Error::new(format!("the option {option:?} would have no effect"));
            return Err(error.help(format!("remove it, or {remedy}")).at(option));
        }
        if syncs {
            self.check_sync()?;
        } else if self.scope.is_some() && !loads {
            return Err(Error::new("only `load` and `insert` can reload a scope").help("remove `method`").at("scope"));
        }
        let needs_rows = matches!(method, WriteMethod::Update | WriteMethod::Delete);
        match self.mode {
            Mode::Auto | Mode::Append => Ok(()),
            _ if method.inserts() => Ok(()),
            Mode::Truncate | Mode::Clear if !needs_rows => Ok(()),
            _ => Err(Error::new("this method cannot work on a table that the job makes or empties")
                .help("remove `mode`, or set `method` to upsert")
                .at("mode")),
        }
    }

    fn check_sync(&self) -> Result<()> {
        if self.commit_every.is_some() {
            return Err(Error::new("`sync` deletes and writes in one transaction")
                .help("remove `commit_every`, or set `method` to upsert")
                .at("commit_every"));
        }
        if self.no_lock && self.scope.is_none() {
            return Err(Error::new("`sync` would delete the rows of another run")
                .help("remove `no_lock`, or give each run a `scope` of its own")
                .at("no_lock"));
        }
        if self.scope.is_some() && !matches!(self.mode, Mode::Auto | Mode::Append) {
            return Err(Error::new("`sync` keeps the rows outside its scope, and this mode would not")
                .help("remove `mode`")
                .at("mode"));
        }
        Ok(())
    }
}
