//! tokio-postgres behind blocking calls.
//!
//! Each connection has a runtime that runs on the caller's thread, and only during a call, so rows cross no thread.

mod failure;
mod login;
mod probe;
mod route;
mod rows;
mod server;
mod tls;
mod wal_waker;
mod wire;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use failure::cause;
pub use failure::{Failure, reason};
use futures::FutureExt;
use login::NoEntry;
use longshore_database::driver::{Call, Wait, Watchdog};
use longshore_model::context::{CancellationToken, Limits};
use longshore_model::metrics::{self, Activity};
use longshore_model::{Error, Result};
use route::Route;
pub use rows::{Format, TakesRows};
pub use server::{Profile, Server};
pub use tls::Tls;
use tokio::time::timeout;
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{CancelToken, Client};
use wire::{Lender, Negotiated, Seen, Wire};

/// How long a stopped job waits for the server to stop too.
const STOPPING_TIME: Duration = Duration::from_secs(3);

pub type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub struct Connection {
    // The fields drop in this order: without its client, the pump says goodbye to the server.
    client: Client,
    pump: ConnectionDriver,
    runtime: Runtime,
    route: Route,
    watchdog: Watchdog,
    seen: Arc<Seen>,
    lender: Lender,
    limits: Limits,
    stop: CancellationToken,
    major_version: u32,
}

impl Connection {
    /// Runs `work` to its end, or until the job is stopped. Requests that it makes side by side are pipelined.
    pub fn run<T>(
        &mut self,
        work: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Failure> {
        // This driver heeds a stop by itself, so to the watchdog all its statements are of the kind that goes on.
        self.run_as(Call::Cleanup, work)
    }

    /// Runs a statement that commits, also if the job is stopped meanwhile.
    pub fn commit(&mut self, sql: &str) -> Result<(), Failure> {
        let stop = self.stop_with(CancellationToken::new());
        let outcome = self.run_as(Call::EndOfTransaction, async |client| client.batch_execute(sql).await);
        self.stop_with(stop);
        outcome
    }

    fn run_as<T>(
        &mut self,
        call: Call,
        work: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Failure> {
        if self.stop.is_cancelled() {
            return Err(Error::cancelled().into());
        }
        let Self { client, pump, runtime, route, watchdog, seen, stop, .. } = self;
        let _waiting = metrics::doing(Activity::Server);
        let outcome = runtime.block_on(async {
            let mut work = pin!(pump.drive(work(client)));
            let outcome = stop.run_until_cancelled(watched(&mut work, watchdog.watch(call), seen)).await;
            if outcome.is_none() {
                // A request that overtakes its statement has no effect, so it is repeated.
                let insist = async {
                    while request_cancel(route, client.cancel_token()).await.is_some()
                        && timeout(STOPPING_TIME / 10, &mut work).await.is_err()
                    {}
                };
                let _ = timeout(STOPPING_TIME, insist).await;
            }
            outcome
        })?;
        match outcome.ok_or_else(Error::cancelled)? {
            Ok(answer) => answer.map_err(|error| self.explain(&error)),
            Err(given_up) => {
                self.pump.connection = None;
                Err(given_up.into())
            }
        }
    }

    fn explain(&mut self, error: &tokio_postgres::Error) -> Failure {
        if let Some(refusal) = error.as_db_error().filter(|error| !failure::ends_the_session(error)) {
            return Failure::Statement(Box::new(refusal.clone()));
        }
        self.pump.connection = None;
        let why = self.pump.last_words.clone().filter(|_| error.is_closed()).unwrap_or_else(|| cause(error));
        Error::new(format!("the connection to {} was lost: {why}", self.route.name())).unanswered().into()
    }

    /// Statements of our own, in one round trip.
    pub fn script(&mut self, sql: &str) -> Result<(), Failure> {
        self.run(async |client| client.batch_execute(sql).await)
    }

    pub fn query(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, Failure> {
        Ok(self.run(async |client| client.query_typed(sql, parameters).await)?.into_iter().map(Row).collect())
    }

    pub fn query_one(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Row> {
        self.query(sql, parameters)?.pop().ok_or_else(|| Error::new("the catalog changed while it was read"))
    }

    pub fn is_open(&self) -> bool {
        self.pump.connection.is_some()
    }

    /// Tells whether the server has sent an error from now on, even one that no call has returned yet.
    pub fn watch_for_errors(&self) -> impl Fn() -> bool + use<> {
        let seen = self.seen.clone();
        seen.error.store(false, Relaxed);
        move || seen.error.load(Relaxed)
    }

    /// Makes `stop` the token that ends its calls, and returns the one that did.
    fn stop_with(&mut self, stop: CancellationToken) -> CancellationToken {
        std::mem::replace(&mut self.stop, stop)
    }

    /// Ends a statement whose rows are no longer wanted. The server would notice only when it next sends one.
    pub fn abandon(self) {
        let request = request_cancel(&self.route, self.client.cancel_token());
        let _ = self.runtime.block_on(async { timeout(STOPPING_TIME, request).await });
    }

    /// Waits briefly, so that the locks are gone when the job ends. Closing rolls back in any case.
    pub fn roll_back(mut self) {
        self.stop_with(CancellationToken::new());
        let is_late =
            self.run(async |client| Ok(timeout(STOPPING_TIME, client.batch_execute("ROLLBACK")).await.is_err()));
        if matches!(is_late, Ok(true)) {
            self.watchdog.end_session();
        }
    }
}

/// The outcome of `work`, unless the watchdog gives it up first.
async fn watched<T>(mut work: impl Future<Output = T> + Unpin, mut wait: Wait<'_>, seen: &Seen) -> Result<T> {
    loop {
        if let Ok(outcome) = timeout(Watchdog::TICK, &mut work).await {
            return Ok(outcome);
        }
        if seen.traffic.swap(false, Relaxed) {
            wait.heard();
        }
        wait.check()?;
    }
}

async fn request_cancel(route: &Route, token: CancelToken) -> Option<()> {
    token.cancel_query_raw(route.dial().await.ok()?, Negotiated).await.ok()
}

/// The half of a tokio-postgres connection that moves the bytes.
struct ConnectionDriver {
    connection: Option<tokio_postgres::Connection<Wire, Wire>>,
    last_words: Option<String>,
}

impl ConnectionDriver {
    async fn drive<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            let _working = metrics::doing(Activity::Busy);
            self.poll(cx);
            // What the work has queued goes out now, and not at the next call.
            work.as_mut().poll(cx).map(|outcome| {
                self.poll(cx);
                outcome
            })
        })
        .await
    }

    fn poll(&mut self, cx: &mut task::Context<'_>) {
        if let Some(Poll::Ready(end)) = self.connection.as_mut().map(|connection| connection.poll_unpin(cx)) {
            self.last_words = end.err().as_ref().map(cause);
            // This fails the requests that wait for an answer.
            self.connection = None;
        }
    }
}

impl Drop for ConnectionDriver {
    fn drop(&mut self) {
        self.poll(&mut task::Context::from_waker(Waker::noop()));
    }
}

/// Unlike tokio's own, this may be dropped inside another runtime.
struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    fn new() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self(Some(runtime.map_err(Error::new)?)))
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        Ok(self.0.as_ref().ok_or_else(|| Error::internal("a closed connection is used"))?.block_on(work))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

/// A row of one of our own queries.
pub struct Row(tokio_postgres::Row);

impl Row {
    pub fn get<'a, T: FromSql<'a>>(&'a self, column: &str) -> Result<T> {
        self.0.try_get(column).map_err(|error| Error::internal(format!("{column}: {}", cause(&error))))
    }
}
