//! The ways in which the product reaches a database. A test that is written once runs on each.

use std::env;
use std::path::Path;

use super::database::{Database, Mariadb, Oracle, Postgres, Sqlite};
use super::need;
use super::server::{MARIADB, MIRROR, MIRROR_12, MYSQL, POSTGRES, POSTGRES_18, Server};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Profile {
    Sqlite,
    Postgres,
    Oracle,
    Mariadb,
    OdbcPostgres,
    OdbcSqlite,
    Postgres18,
    Mysql,
    Oracle12,
    NativeMariadb,
    NativeMysql,
}

pub enum Constraint {
    Check,
    ForeignKey,
    Unique,
}

impl Profile {
    pub const ALL: [Self; 11] = [
        Self::Sqlite,
        Self::Postgres,
        Self::Oracle,
        Self::Mariadb,
        Self::OdbcPostgres,
        Self::OdbcSqlite,
        Self::Postgres18,
        Self::Mysql,
        Self::Oracle12,
        Self::NativeMariadb,
        Self::NativeMysql,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
            Self::Oracle => "oracle",
            Self::Mariadb => "mariadb",
            Self::OdbcPostgres => "odbc_postgres",
            Self::OdbcSqlite => "odbc_sqlite",
            Self::Postgres18 => "postgres18",
            Self::Mysql => "mysql",
            Self::Oracle12 => "oracle12",
            Self::NativeMariadb => "native_mariadb",
            Self::NativeMysql => "native_mysql",
        }
    }

    /// A variant is a profile on another release of its server, or through another driver. It runs the cases of its
    /// base, and shares its exceptions. Any other profile is its own base.
    pub fn base(self) -> Self {
        match self {
            Self::Postgres18 => Self::Postgres,
            Self::Mysql | Self::NativeMariadb | Self::NativeMysql => Self::Mariadb,
            Self::Oracle12 => Self::Oracle,
            other => other,
        }
    }

    pub fn is_odbc(self) -> bool {
        matches!(self, Self::Mariadb | Self::Mysql | Self::OdbcPostgres | Self::OdbcSqlite)
    }

    /// Its own name, its base's, and those of the groups that it is in.
    pub fn names(self) -> Vec<&'static str> {
        let groups: &[_] = match self {
            Self::Mariadb => &["odbc", "odbc_mariadb"],
            Self::Mysql => &["odbc", "odbc_mariadb", "odbc_mysql"],
            Self::OdbcPostgres | Self::OdbcSqlite => &["odbc"],
            Self::NativeMariadb => &["native"],
            Self::NativeMysql => &["native", "mysql"],
            _ => &[],
        };
        [&[self.name(), self.base().name()], groups].concat()
    }

    /// The profiles that have this among their [names](Self::names).
    pub fn named(name: &str) -> Option<Vec<Self>> {
        let named: Vec<_> = Self::ALL.into_iter().filter(|profile| profile.names().contains(&name)).collect();
        (!named.is_empty()).then_some(named)
    }

    /// What follows its URL, so that a relay can read the traffic.
    pub fn without_tls(self) -> &'static str {
        match self {
            Self::Postgres => "?sslmode=disable",
            Self::NativeMariadb | Self::NativeMysql => "?ssl-mode=disabled",
            _ => "",
        }
    }

    /// The first profile that has the same kind of database behind it.
    pub fn database(self) -> Self {
        match self.base() {
            Self::OdbcPostgres => Self::Postgres,
            Self::OdbcSqlite => Self::Sqlite,
            other => other,
        }
    }

    /// For Oracle it is the emulator.
    pub fn server(self) -> Option<&'static Server> {
        match self {
            Self::Sqlite | Self::OdbcSqlite => None,
            Self::Postgres | Self::OdbcPostgres => Some(&POSTGRES),
            Self::Oracle => Some(&MIRROR),
            Self::Mariadb | Self::NativeMariadb => Some(&MARIADB),
            Self::Mysql | Self::NativeMysql => Some(&MYSQL),
            Self::Postgres18 => Some(&POSTGRES_18),
            Self::Oracle12 => Some(&MIRROR_12),
        }
    }

    /// It gives the names of this index and this CHECK, if they are in force. SQLite cannot lose a CHECK.
    pub fn guards_query(self, index: &str, check: &str) -> String {
        match self.database() {
            Self::Sqlite => format!("select name from sqlite_schema where name = '{index}' union all select '{check}'"),
            Self::Postgres => format!(
                "select relname from pg_class where relname = '{index}'
                 union all select conname from pg_constraint where conname = '{check}' and convalidated"
            ),
            Self::Oracle => format!(
                "select lower(index_name) from user_indexes where index_name = upper('{index}') and status = 'VALID'
                 union all select lower(constraint_name) from user_constraints
                 where constraint_name = upper('{check}') and status = 'ENABLED'"
            ),
            _ => format!(
                "select index_name from information_schema.statistics
                 where table_schema = database() and index_name = '{index}'
                 union all select constraint_name from information_schema.check_constraints
                 where constraint_schema = database() and constraint_name = '{check}'"
            ),
        }
    }

    /// The mode that empties a table inside the load's transaction. Oracle and MariaDB commit a TRUNCATE.
    pub fn atomic_emptying(self) -> &'static str {
        if matches!(self.base(), Self::Oracle | Self::Mariadb) { "clear" } else { "truncate" }
    }

    /// The database's own code for a row that breaks such a constraint.
    pub fn code_for(self, broken: Constraint) -> &'static str {
        let [check, foreign_key, unique] = match self {
            Self::Sqlite => ["SQLITE_CONSTRAINT_CHECK", "SQLITE_CONSTRAINT_FOREIGNKEY", "SQLITE_CONSTRAINT_UNIQUE"],
            Self::Postgres | Self::OdbcPostgres | Self::Postgres18 => ["23514", "23503", "23505"],
            Self::Oracle | Self::Oracle12 => ["ORA-02290", "ORA-02291", "ORA-00001"],
            Self::Mariadb | Self::NativeMariadb => ["23000"; 3],
            Self::Mysql | Self::NativeMysql => ["HY000", "23000", "23000"],
            Self::OdbcSqlite => ["HY000"; 3],
        };
        match broken {
            Constraint::Check => check,
            Constraint::ForeignKey => foreign_key,
            Constraint::Unique => unique,
        }
    }

    /// The driver, and the client through which a test judges the database.
    pub fn need_client(self) {
        let client = match self {
            Self::Sqlite | Self::Postgres | Self::Postgres18 => return,
            Self::OdbcPostgres | Self::OdbcSqlite => self.name(),
            Self::Oracle | Self::Oracle12 => "oracle_client",
            Self::Mariadb | Self::NativeMariadb | Self::NativeMysql => "mariadb_client",
            Self::Mysql => "mysql_client",
        };
        need(client);
    }

    pub fn create(self, folder: &Path) -> Box<dyn Database> {
        self.need_client();
        let through_odbc = self.is_odbc();
        match self {
            Self::Sqlite | Self::OdbcSqlite => Box::new(Sqlite { path: folder.join("test.db"), through_odbc }),
            Self::Postgres | Self::OdbcPostgres => Box::new(Postgres::create(&POSTGRES, through_odbc)),
            Self::Postgres18 => Box::new(Postgres::create(&POSTGRES_18, through_odbc)),
            Self::Oracle | Self::Oracle12 => Box::new(Oracle::create(self)),
            Self::Mariadb | Self::NativeMariadb => Box::new(Mariadb::create(through_odbc)),
            Self::Mysql | Self::NativeMysql => Box::new(Mariadb::create_on_mysql(through_odbc)),
        }
    }
}

/// What the partition count changes is mostly above the drivers, so the slower profiles take one count.
pub fn partition_counts(profile: Option<Profile>) -> Vec<usize> {
    match (env::var("LONGSHORE_TEST_PARTITIONS"), profile) {
        (Ok(counts), _) => {
            counts.split(',').map(|count| count.parse().expect("expected counts, as in 1,2,7")).collect()
        }
        (_, None | Some(Profile::Sqlite | Profile::Postgres)) => vec![1, 2, 7],
        _ => vec![2],
    }
}
