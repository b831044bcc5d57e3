//! A fresh database of each kind, judged through a client that shares no code with the product.

mod mariadb;
mod oracle;
mod postgres;
mod sqlite;

use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::process::{self, Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

pub use self::mariadb::Mariadb;
pub use self::oracle::{Oracle, oracle_is_emulated};
pub use self::postgres::Postgres;
pub use self::sqlite::Sqlite;
pub use super::profile::Constraint;
use super::server::{HOST, new_password};

pub type Row = Vec<Option<String>>;

/// An empty database that lasts until it is dropped.
pub trait Database {
    /// What `$NAME` stands for in a test. `DB` is the URL, and the product must never show `PASSWORD`.
    fn variables(&self) -> Vec<(&'static str, String)>;
    fn execute(&self, script: &str);
    fn rows(&self, query: &str) -> Vec<Row>;
    fn tables(&self) -> Vec<String>;
    /// Whether another session has written rows and not yet committed them.
    fn is_being_loaded(&self) -> bool;
    /// Opens the judge's session anew, as after a restart of the server.
    fn reconnect(&self) {}

    /// For what the test's own user must not be able to do or see.
    fn execute_as_admin(&self, _script: &str) {
        panic!("the harness has no administrator for this database");
    }

    fn as_postgres(&self) -> Option<&Postgres> {
        None
    }

    /// A line for each row, with `|` between its values.
    fn query(&self, query: &str) -> Vec<String> {
        let line = |row: Row| row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|");
        self.rows(query).into_iter().map(line).collect()
    }
}

/// How a test's own user reaches its database on a server.
struct Login {
    host: String,
    port: u16,
    database: String,
    user: String,
    password: String,
}

impl Login {
    /// For a user and a database of one name, which are still to be made. A server may outlast the run.
    fn new(port: u16) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let user = format!("test_{}_{}", process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        Self { host: HOST.to_owned(), port, database: user.clone(), user, password: new_password() }
    }

    fn url(&self, scheme: &str) -> String {
        let Self { host, port, database, user, password } = self;
        format!("{scheme}://{user}:{password}@{host}:{port}/{database}")
    }

    fn odbc_url(&self, driver: &str) -> String {
        let Self { host, port, database, user, password } = self;
        format!("odbc:Driver={{{driver}}};Server={host};Port={port};Database={database};Uid={user};Pwd={password}")
    }

    fn variables(&self, url: String) -> Vec<(&'static str, String)> {
        vec![
            ("DB", url),
            ("HOST", self.host.clone()),
            ("PORT", self.port.to_string()),
            ("DATABASE", self.database.clone()),
            ("USER", self.user.clone()),
            ("PASSWORD", self.password.clone()),
        ]
    }
}

/// A database's client program, which answers what is written to it.
struct Dialogue {
    program: Child,
    answers: BufReader<PipeReader>,
}

impl Dialogue {
    fn start(mut command: Command) -> Self {
        let (answers, output) = io::pipe().unwrap();
        command.stdin(Stdio::piped()).stdout(output.try_clone().unwrap()).stderr(output);
        let name = command.get_program().to_owned();
        let program = command.spawn().unwrap_or_else(|error| panic!("{name:?}: {error}; tests/run installs it"));
        Self { program, answers: BufReader::new(answers) }
    }

    /// All that it prints, on either stream, up to the line with which the answer is whole.
    fn ask(&mut self, question: &str, is_whole: impl Fn(&str) -> bool) -> String {
        // If the program has ended, its last words say why.
        let _ = writeln!(self.program.stdin.as_ref().unwrap(), "{question}");
        let mut answer = String::new();
        while !is_whole(&answer) {
            assert!(self.answers.read_line(&mut answer).unwrap() > 0, "the database's client ended: {answer}");
        }
        answer
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let _ = self.program.kill();
        let _ = self.program.wait();
    }
}
