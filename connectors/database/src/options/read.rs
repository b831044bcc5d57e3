//! The options of `read_db`.

use std::path::PathBuf;

use crate::options::timeout::Timeout;
use longshore_model::key::SortKey;
use longshore_model::parameters::Sql;
use longshore_model::watermark::Incremental;
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::TimeoutOptions;
use crate::TableName;
use crate::split::SplitBy;

/// Reads a table, a view or a query, as the database was when the job started.
#[derive(Deserialize, JsonSchema)]
pub struct ReadDb {
    /// A URL (`sqlite:FILE`, `postgres://user@host:port/database`, `mysql://user@host:port/database`,
    /// `oracle://user@host:port/service`, `odbc:CONNECTION_STRING`) or a name from `connections.yaml`.
    pub db: String,
    /// The table or view, as `name` or `schema.name`.
    pub table: Option<TableName>,
    /// Leaves out the rows of the tables that inherit from `table`, on PostgreSQL.
    #[serde(default)]
    pub only: bool,
    /// A SELECT, in place of `table`.
    pub query: Option<Sql>,
    /// A condition in the database's SQL.
    #[serde(rename = "where")]
    pub filter: Option<Sql>,
    /// Keys to read in the order of, each `name [asc|desc] [nulls first|last] [caseless]`. Without them the rows have
    /// no order.
    #[serde(default)]
    pub order_by: Vec<SortKey>,
    /// A number, date or timestamp column by which the partitions share the read. Every row is read once, also where
    /// the column is NULL.
    pub split_by: Option<String>,
    /// How the partitions share the read. The default is `range`.
    pub split_method: Option<SplitMethod>,
    /// Reads only what has come since the last run: `{column, initial, lookback}`.
    pub incremental: Option<Incremental>,
    /// Statements that run before the job reads anything. They commit at once, and the read sees what they did, also
    /// to the session.
    #[serde(default)]
    pub before_sql: Vec<Sql>,
    /// A file of such statements, in place of `before_sql`.
    pub before_sql_file: Option<PathBuf>,
    /// Statements that run once every stage has succeeded, and commit with the job. They act on no row that came during
    /// the run: they see the read's snapshot, or else the job fails.
    #[serde(default)]
    pub after_sql: Vec<Sql>,
    /// A file of such statements, in place of `after_sql`.
    pub after_sql_file: Option<PathBuf>,
    /// An earlier `read_db` stage of the same `db`, whose `before_sql` and `after_sql` hold for this read too.
    pub session: Option<String>,
    /// Whether the read keeps to one moment. With `false`, streams that would have to share a connection each take their
    /// own, and `after_sql` may act on rows that were not read. The default is `true`.
    pub snapshot: Option<bool>,
    /// Reads the date `0000-00-00` of MySQL and MariaDB as NULL, except in a primary key. Otherwise its row is a reject.
    #[serde(default)]
    pub zero_dates_as_null: bool,
    /// Reads a table of Oracle or SQL Server although a policy of row security may hide some of its rows.
    #[serde(default)]
    pub allow_hidden_rows: bool,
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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SplitMethod {
    /// Equal ranges between the least and the greatest value of `split_by`. It suits a column with an index.
    Range,
    /// The remainder of `split_by`, a number. It suits values that are spread unevenly.
    Modulus,
    /// Ranges of the rows' physical addresses, where the database has them. It takes no `split_by`.
    Rowid,
    /// The table's own partitions, where the database has them. It takes no `split_by`.
    Partition,
}

impl ReadDb {
    pub(crate) fn timeouts(&self) -> TimeoutOptions {
        TimeoutOptions {
            connect: self.connect_timeout,
            lock: self.lock_timeout,
            silence: self.silence_timeout,
            retries: self.connect_retries,
        }
    }

    pub(crate) fn split(&self) -> Result<Option<SplitBy>> {
        let split = match (self.split_by.clone(), self.split_method) {
            (None, None) => return Ok(None),
            (Some(column), None | Some(SplitMethod::Range)) => SplitBy::Range(column),
            (Some(column), Some(SplitMethod::Modulus)) => SplitBy::Modulus(column),
            (None, Some(SplitMethod::Rowid)) => SplitBy::Rowid,
            (None, Some(SplitMethod::Partition)) => SplitBy::Partition,
            (None, Some(_)) => {
                return Err(Error::new("this way to split needs a column").help("set `split_by`").at("split_method"));
            }
            (Some(_), Some(_)) => {
                return Err(Error::new("this way to split takes no column").help("remove `split_by`").at("split_by"));
            }
        };
        if !self.order_by.is_empty() {
            return Err(Error::new("a read that is split has no order")
                .help("remove `order_by` and sort in a later stage, or do not split the read")
                .at("order_by"));
        }
        Ok(Some(split))
    }
}
