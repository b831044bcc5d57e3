//! Finds the server among the hosts of the settings. Every later connection takes the same route to it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use longshore_database::driver::{ConnectFailure, Timeouts};
use longshore_model::context::{CancellationToken, Context};
use longshore_model::{Error, Result};
use parking_lot::Mutex;

use super::route::{Endpoint, Route};
use super::tls::{SslMode, Tls};
use super::wal_waker::WalWaker;
use super::{Connection, NoEntry};
use crate::settings::{Host, SessionAttributes, Settings};

pub struct Server {
    route: Route,
    pub context: Arc<Context>,
    pub profile: Profile,
    /// The connection that planning uses, and then the first reader or writer: a login costs more than a small job.
    spare: Mutex<Option<Connection>>,
    pub(super) wal_waker: WalWaker,
}

/// What a server says of itself.
pub struct Profile {
    /// Another after each restart.
    pub identity: String,
    pub is_read_only: bool,
    is_standby: bool,
    pub encoding: String,
    pub major_version: u32,
}

impl Profile {
    pub fn of(connection: &mut Connection) -> Result<Self> {
        let row = connection.query_one(sql!("server"), &[])?;
        Ok(Self {
            identity: row.get("identity")?,
            is_read_only: row.get("is_read_only")?,
            is_standby: row.get("is_standby")?,
            encoding: row.get("encoding")?,
            major_version: connection.major_version,
        })
    }

    fn is(&self, wanted: SessionAttributes) -> bool {
        match wanted {
            SessionAttributes::Any => true,
            SessionAttributes::ReadOnly(is_read_only) => self.is_read_only == is_read_only,
            SessionAttributes::Standby(is_standby) => self.is_standby == is_standby,
            SessionAttributes::PreferStandby => self.is_standby,
        }
    }
}

impl Server {
    pub fn find(
        settings: &Arc<Settings>,
        tls: Option<&Tls>,
        timeouts: &Arc<Timeouts>,
        context: &Arc<Context>,
    ) -> Result<Self, ConnectFailure> {
        let mut hosts = settings.hosts.clone();
        if settings.is_balanced {
            let random = RandomState::new();
            hosts.sort_by_key(|host| random.hash_one((&host.name, host.port)));
        }
        let mut second_best = None;
        let mut failures = Vec::new();
        for host in hosts {
            let failure = match Self::at(settings, &host, tls, timeouts, context) {
                Ok(server) if server.profile.is(settings.wanted) => return Ok(server),
                Ok(server) if settings.wanted == SessionAttributes::PreferStandby => {
                    second_best = second_best.or(Some(server));
                    continue;
                }
                Ok(_) => NoEntry::passing(Error::new("it is not what target_session_attrs asks for")),
                Err(failure) => failure,
            };
            failures.push(NoEntry { error: unreached(&settings.name(&host), failure.error), ..failure });
            context.check_cancelled().map_err(ConnectFailure::Refused)?;
        }
        second_best.ok_or_else(|| together(&failures).into())
    }

    fn at(
        settings: &Arc<Settings>,
        host: &Host,
        tls: Option<&Tls>,
        timeouts: &Arc<Timeouts>,
        context: &Arc<Context>,
    ) -> Result<Self, NoEntry> {
        let ways = match tls.filter(|_| host.socket().is_none()) {
            Some(tls) if tls.mode == SslMode::Allow => vec![None, Some(tls)],
            Some(tls) if tls.mode == SslMode::Prefer => vec![Some(tls), None],
            only => vec![only],
        };
        let mut failures = Vec::new();
        for endpoint in endpoints(host).map_err(NoEntry::passing)? {
            for tls in &ways {
                let route = Route {
                    settings: settings.clone(),
                    host: host.clone(),
                    endpoint: endpoint.clone(),
                    tls: tls.cloned(),
                    timeouts: timeouts.clone(),
                    identity: Arc::default(),
                };
                match Connection::open(&route, context, context.cancel.clone()) {
                    Ok(mut connection) => {
                        let profile = Profile::of(&mut connection)?;
                        route.identity.get_or_init(|| profile.identity.clone());
                        let spare = Some(connection).into();
                        let wal_waker = WalWaker::default();
                        return Ok(Self { route, context: context.clone(), profile, spare, wal_waker });
                    }
                    Err(failure) => {
                        let depends_on_tls = failure.depends_on_tls;
                        failures.push(failure);
                        if !depends_on_tls {
                            break;
                        }
                    }
                }
            }
        }
        Err(together(&failures))
    }

    pub fn name(&self) -> String {
        self.route.name()
    }

    /// The same whichever host answers and whoever logs in. The system identifier would not do: copies of a server
    /// share it, and an upgrade changes it.
    pub fn place(&self) -> String {
        let Settings { hosts, database, .. } = &*self.route.settings;
        let spelled = |Host { name, address, port, .. }: &Host| match address {
            Some(address) => format!("{address}:{port}"),
            None if name.starts_with('/') => format!("{name}:{port}"),
            None => format!("{}:{port}", name.to_lowercase()),
        };
        let hosts: BTreeSet<_> = hosts.iter().map(spelled).collect();
        format!("postgres://{}/{database}", Vec::from_iter(hosts).join(","))
    }

    pub fn is_on_this_machine(&self) -> bool {
        match &self.route.endpoint {
            Endpoint::Tcp(address) => address.ip().is_loopback(),
            Endpoint::Unix(_) => true,
        }
    }

    pub fn has_lock_timeout(&self) -> bool {
        self.route.timeouts.lock_timeout().is_some()
    }

    fn connect(&self) -> Result<Connection> {
        self.connect_until(self.context.cancel.clone())
    }

    /// A connection whose calls give up when `stop` fires.
    pub fn connect_until(&self, stop: CancellationToken) -> Result<Connection> {
        Connection::open(&self.route, &self.context, stop)
            .map_err(|NoEntry { error, .. }| unreached(&self.name(), error))
    }

    /// For work that leaves no transaction open.
    pub fn ask<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let spare = self.spare.lock().take();
        let mut connection = spare.map_or_else(|| self.connect(), Ok)?;
        if self.has_lock_timeout() {
            connection.script(&self.route.lock_timeout())?;
        }
        let answer = work(&mut connection);
        if connection.is_open() {
            *self.spare.lock() = Some(connection);
        }
        answer
    }

    /// A connection of the caller's own, on which `statements` have begun a transaction.
    pub fn begin(&self, statements: &str) -> Result<Connection> {
        self.begin_on(None, statements)
    }

    /// The same, on the `idle` connection if there is one.
    pub fn begin_on(&self, idle: Option<Connection>, statements: &str) -> Result<Connection> {
        let spare = idle.or_else(|| self.spare.lock().take());
        let statements = &format!("{statements}; {}", self.route.lock_timeout());
        if let Some(mut connection) = spare {
            let begun = connection.script(statements);
            // If it was closed while it stood idle, nothing is lost.
            if connection.is_open() {
                return Ok(begun.map(|()| connection)?);
            }
        }
        let mut connection = self.connect()?;
        connection.script(statements)?;
        Ok(connection)
    }
}

fn endpoints(host: &Host) -> Result<Vec<Endpoint>> {
    Ok(match (host.socket(), host.address) {
        (Some(path), _) => vec![Endpoint::Unix(path)],
        (_, Some(address)) => vec![Endpoint::Tcp(SocketAddr::new(address, host.port))],
        _ => (host.name.as_str(), host.port).to_socket_addrs().map_err(Error::new)?.map(Endpoint::Tcp).collect(),
    })
}

fn unreached(name: &str, why: Error) -> Error {
    why.context(format!("no connection to {name}"))
}

fn together(failures: &[NoEntry]) -> NoEntry {
    let mut messages: Vec<_> = failures.iter().map(|failure| failure.error.message()).collect();
    messages.dedup();
    let help = failures.iter().rev().find_map(|failure| failure.error.help_text());
    let error = help.into_iter().fold(Error::new(messages.join("; ")), Error::help);
    NoEntry { may_pass: failures.iter().all(|failure| failure.may_pass), ..error.into() }
}
