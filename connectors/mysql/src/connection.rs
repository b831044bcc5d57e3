//! A connection under its watchdog, as the dialects use it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch};
use longshore_database::driver::{Attempt, Bound, Call, ConnectFailure, Found, Probe, Reader, Timeouts, Watchdog};
use longshore_database::{Listed, Table, TableColumn};
use longshore_dialects::probe::{activity_in, question_about};
use longshore_dialects::{Client, Failure, Flavor, Loaded};
use longshore_model::context::Context;
use longshore_model::{Error, Result};
use mysql_common::constants::Command;

use crate::protocol::{Answer, Link, Patience, log_in};
use crate::settings::Settings;
use crate::write::{Parameters, Statements, execute_rows};
use crate::{catalog, read};

/// A piece of a file that is larger gains no speed, and the server must hold it whole.
const FILE_PACKET_BYTES: usize = 64 << 10;

pub struct Connection {
    link: Link,
    watchdog: Watchdog,
    kind_of_statements: Call,
    statements: Statements,
    context: Arc<Context>,
    pub flavor: &'static Flavor,
}

impl Connection {
    pub fn open(
        settings: &Arc<Settings>,
        timeouts: &Arc<Timeouts>,
        context: &Arc<Context>,
    ) -> Result<Self, ConnectFailure> {
        let of_login = settings.clone();
        // The session's name shares the time-out of the login, since no watchdog knows it yet.
        let (mut link, probe) = timeouts.connect_in_time(&settings.name, move |limit| {
            let limit = limit.unwrap_or(Timeouts::DEFAULT_CONNECT) + Duration::from_secs(1);
            let mut link = log_in(&of_login, limit)?;
            let probe = probe_of(&mut link, of_login, limit);
            Ok((link, probe))
        })?;
        link.limit_rows(&context.limits);
        let mut connection = Self {
            flavor: Flavor::of_mysql_protocol(&link.version),
            link,
            watchdog: Watchdog::new(settings.name.clone(), timeouts, context, probe),
            kind_of_statements: Call::Statement,
            statements: Statements::default(),
            context: context.clone(),
        };
        // A server may be set to start its sessions in a transaction.
        for sql in settings.init_command.as_deref().into_iter().chain(["SET autocommit = 1"]) {
            connection.execute(sql).map_err(|failure| {
                ConnectFailure::Refused(Error::from(failure).context(format!("no connection to {}", settings.name)))
            })?;
        }
        Ok(connection)
    }

    fn run(&mut self, call: Call, sql: &str) -> Result<(), Failure> {
        let mut exchange = self.link.exchange(Patience::Watched(self.watchdog.watch(call)))?;
        self.statements.before(sql, &mut exchange);
        exchange.execute(sql).map(drop)
    }
}

/// The probe for the session of `link`, which `settings` have just opened.
fn probe_of(link: &mut Link, settings: Arc<Settings>, limit: Duration) -> Probe {
    let flavor = Flavor::of_mysql_protocol(&link.version);
    let question = question_about(flavor, &mut |sql| first_row(link, sql, limit));
    Arc::new(move |request| {
        let mut link = log_in(&settings, request.limit)?;
        let answer = question.as_ref().and_then(|question| first_row(&mut link, question, request.limit));
        // The session may have ended by itself just now.
        let activity = activity_in(answer, request, |ending| drop(first_row(&mut link, ending, request.limit)));
        quit(&mut link);
        Ok(activity)
    })
}

fn first_row(link: &mut Link, sql: &str, limit: Duration) -> Option<[String; 2]> {
    let mut exchange = link.exchange(Patience::Until(Instant::now() + limit)).ok()?;
    exchange.send(Command::COM_QUERY, sql.as_bytes());
    let Answer::Columns(_) = exchange.answer().ok()? else { return None };
    let row = read::texts_of(exchange.row().ok()??);
    exchange.finish().ok().and(row)
}

/// It does not wait for the rest of a result. The server rolls back and ends the session in any case when the socket closes.
fn quit(link: &mut Link) {
    if link.is_idle() {
        let _ = link.exchange(Patience::Until(Instant::now())).and_then(|mut exchange| exchange.quit());
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        quit(&mut self.link);
    }
}

impl Reader for Connection {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        let mut exchange = self.link.exchange(Patience::Watched(self.watchdog.watch(self.kind_of_statements)))?;
        // Some statements that ask the catalog cannot be prepared. Other values come exactly, and sooner, in binary.
        let is_binary = !keys.is_empty() || columns.iter().any(|wanted| !wanted.column.data_type.is_text());
        if is_binary {
            let statement = self.statements.prepared(&sql.sql, &mut exchange)?;
            let rows = 0..keys.first().map_or(0, |keys| keys.len());
            let request = Parameters::new(&sql.parameters, keys)?.request(statement, rows)?;
            exchange.send(Command::COM_STMT_EXECUTE, &request);
        } else {
            exchange.send(Command::COM_QUERY, sql.sql.as_bytes());
        }
        let Answer::Columns(sent) = exchange.answer()? else { return Err(no_result()) };
        let mut rows = read::Rows::new(&sent, is_binary, columns, &self.context.limits)?;
        while let Some(row) = exchange.row()? {
            rows.push(row, found)?;
        }
        exchange.finish()?;
        rows.flush(found)
    }
}

fn no_result() -> Error {
    Error::new("the query is not a SELECT").help("a source only reads")
}

impl Client for Connection {
    fn product(&mut self) -> Result<String> {
        Ok(if self.flavor.is_mysql() { "MySQL" } else { "MariaDB" }.to_owned())
    }

    fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        self.run(self.kind_of_statements, sql)
    }

    fn describe(&mut self, sql: &str) -> Result<Vec<TableColumn>, Failure> {
        let mut exchange = self.link.exchange(Patience::Watched(self.watchdog.watch(self.kind_of_statements)))?;
        exchange.send(Command::COM_QUERY, sql.as_bytes());
        let Answer::Columns(columns) = exchange.answer()? else { return Err(no_result().into()) };
        exchange.finish()?;
        Ok(columns.iter().map(read::described).collect())
    }

    fn execute_rows(&mut self, statement: &Bound, rows: &RecordBatch, packet_bytes: usize) -> Result<Attempt> {
        let mut exchange = self.link.exchange(Patience::Watched(self.watchdog.watch(self.kind_of_statements)))?;
        let attempt = execute_rows(&mut exchange, &mut self.statements, self.flavor, statement, rows, packet_bytes);
        drop(exchange);
        // The server would go on with the statements that it has been sent, and keep its locks meanwhile.
        if !self.link.is_idle() && attempt.as_ref().is_err_and(|error| error.database_error().is_some()) {
            self.watchdog.end_session();
        }
        attempt
    }

    fn load(
        &mut self,
        sql: &str,
        parts: &[&[u8]],
        packet_bytes: usize,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Loaded, Failure> {
        let mut exchange = self.link.exchange(Patience::Watched(self.watchdog.watch(self.kind_of_statements)))?;
        exchange.load(sql, parts, (packet_bytes / 2).clamp(1, FILE_PACKET_BYTES))?;
        meanwhile();
        let done = exchange.outcome()?;
        Ok(Loaded { rows: done.changed_rows, has_warnings: done.warnings > 0 })
    }

    fn begin(&mut self) -> Result<(), Failure> {
        self.execute("SET autocommit = 0")
    }

    fn commit(&mut self) -> Result<(), Failure> {
        self.run(Call::EndOfTransaction, "COMMIT")
    }

    fn roll_back(&mut self) -> Result<(), Failure> {
        self.run(Call::EndOfTransaction, "ROLLBACK")
    }

    fn make_unstoppable(&mut self) {
        self.kind_of_statements = Call::Cleanup;
    }

    fn tables(&mut self, schema: Option<&str>) -> Result<Vec<Listed>> {
        catalog::tables(self, schema, None)
    }

    fn tables_like(&mut self, schema: Option<&str>, name: &str) -> Result<Vec<Listed>> {
        let same = catalog::tables(self, schema, Some(name))?;
        if same.iter().any(|table| table.id.name == name) { Ok(same) } else { self.tables(schema) }
    }

    fn add_constraints(&mut self, table: &mut Table) -> Result<()> {
        catalog::add_foreign_keys(self, table)
    }
}
