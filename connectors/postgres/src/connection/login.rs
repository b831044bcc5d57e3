//! Opens a connection, and sets up its session so that no default of the server changes a value.

use std::io::ErrorKind;
use std::sync::Arc;

use longshore_database::driver::{ConnectFailure, Timeouts, Watchdog};
use longshore_model::Error;
use longshore_model::context::{CancellationToken, Context};
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::failure::cause;
use super::route::Route;
use super::wire::{Lender, Negotiated, Seen, Wire};
use super::{Connection, ConnectionDriver, Runtime, probe};

const OLDEST_VERSION: u32 = 12;

/// Each with the version that brought it.
const SESSION_SETTINGS: [(u32, &str); 11] = [
    (0, "client_encoding = UTF8"),
    (0, "DateStyle = ISO"),
    (0, "IntervalStyle = postgres"),
    (0, "extra_float_digits = 3"),
    (0, "bytea_output = hex"),
    (0, "standard_conforming_strings = on"),
    (0, "client_min_messages = error"),
    (0, "statement_timeout = 0"),
    (0, "idle_in_transaction_session_timeout = 0"),
    (14, "idle_session_timeout = 0"),
    (17, "transaction_timeout = 0"),
];

pub struct NoEntry {
    pub error: Error,
    /// Whether the server may let us in with TLS if this was without, or the other way round.
    pub depends_on_tls: bool,
    /// Whether trying again later may help.
    pub may_pass: bool,
    /// Whether it was the server that said no.
    pub is_answer: bool,
}

impl NoEntry {
    pub fn passing(error: Error) -> Self {
        Self { may_pass: true, ..error.into() }
    }
}

impl From<Error> for NoEntry {
    fn from(error: Error) -> Self {
        Self { error, depends_on_tls: false, may_pass: false, is_answer: false }
    }
}

impl From<NoEntry> for ConnectFailure {
    fn from(failure: NoEntry) -> Self {
        match failure {
            NoEntry { error, may_pass: false, .. } => Self::Refused(error),
            NoEntry { error, is_answer: true, .. } => Self::Busy(error),
            NoEntry { error, .. } => Self::Unreachable(error),
        }
    }
}

type Halves = (Client, tokio_postgres::Connection<Wire, Wire>);

impl Route {
    pub(super) async fn log_in(&self) -> Result<(Halves, Arc<Seen>, Lender), NoEntry> {
        let wire = self.dial().await.map_err(unreachable)?;
        let seen = wire.seen();
        let lender = wire.lender();
        let halves = self.login().connect_raw(wire, Negotiated).await.map_err(|error| turned_away(&error))?;
        Ok((halves, seen, lender))
    }
}

impl Connection {
    pub fn open(route: &Route, context: &Context, stop: CancellationToken) -> Result<Self, NoEntry> {
        let runtime = Runtime::new()?;
        let limit =
            route.timeouts.connect_timeout().or(route.settings.connect_timeout).unwrap_or(Timeouts::DEFAULT_CONNECT);
        let ((client, connection), seen, lender) = runtime
            .block_on(async { stop.run_until_cancelled(timeout(limit, route.log_in())).await })?
            .ok_or_else(Error::cancelled)?
            .map_err(|_| NoEntry::passing(Error::new(format!("the server did not answer within {limit:?}"))))??;

        let version = connection.parameter("server_version").unwrap_or_default();
        let major_version = version.split(|c: char| !c.is_ascii_digit()).next().and_then(|major| major.parse().ok());
        let major_version = major_version.filter(|major| *major >= OLDEST_VERSION).ok_or_else(|| {
            Error::new(format!("the server is PostgreSQL {version}, and {OLDEST_VERSION} is the oldest supported"))
        })?;
        let pump = ConnectionDriver { connection: Some(connection), last_words: None };
        let probe = probe::of_session(route.clone(), seen.process());
        let watchdog = Watchdog::new(route.name(), &route.timeouts, context, probe);
        let mut connection = Self {
            client,
            pump,
            runtime,
            route: route.clone(),
            watchdog,
            seen,
            lender,
            limits: context.limits,
            stop,
            major_version,
        };

        // Connection poolers pass these on, unlike options at login.
        let known = SESSION_SETTINGS.iter().filter(|(since, _)| major_version >= *since);
        let settings: String = known.map(|(_, setting)| format!("SET {setting}; ")).collect();
        connection.script(&format!("{settings}SET TimeZone = '{}'", context.zone.name())).map_err(Error::from)?;
        Ok(connection)
    }
}

fn unreachable(cause: std::io::Error) -> NoEntry {
    let depends_on_tls = cause.kind() == ErrorKind::InvalidData;
    let help = if depends_on_tls {
        "check sslmode and sslrootcert, and that the host is one that the server's certificate names"
    } else {
        "check the host and port, and that the server is running"
    };
    NoEntry { error: Error::new(cause).help(help), depends_on_tls, may_pass: !depends_on_tls, is_answer: false }
}

fn turned_away(error: &tokio_postgres::Error) -> NoEntry {
    const PASSWORDS: &str = "a password comes from password_env in connections.yaml, the URL, PGPASSWORD or ~/.pgpass";
    let depends_on_tls = error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
    let may_pass = error.is_closed()
        || error
            .code()
            .is_some_and(|code| [SqlState::CANNOT_CONNECT_NOW, SqlState::TOO_MANY_CONNECTIONS].contains(code));
    let is_answer = error.code().is_some();
    let error = match cause(error) {
        cause if cause == "password missing" => Error::new("the server asks for a password").help(PASSWORDS),
        cause if error.code() == Some(&SqlState::INVALID_PASSWORD) => Error::new(cause).help(PASSWORDS),
        // The name of a TLS alert, such as UnknownCA, does not say what it is about.
        cause if cause.contains("alert") => Error::new(format!("the server refused the client certificate: {cause}")),
        cause => Error::new(cause),
    };
    NoEntry { error, depends_on_tls, may_pass, is_answer }
}
