//! How long to wait for a database.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use longshore_model::context::Context;
use longshore_model::timeout::{Timeout, silence_from_environment};
use longshore_model::{Error, Result};
use parking_lot::Mutex;

use crate::options::TimeoutOptions;

/// The time-outs of one URL. Any stage that uses it may shorten them while the job is planned, so read each when it is
/// needed. `None` leaves it to the URL, and then to the default.
#[derive(Default)]
pub struct Timeouts {
    options: Mutex<TimeoutOptions>,
    /// It holds where no stage sets one.
    silence_of_environment: Option<Duration>,
    /// Whether the server has let a time-out pass. What is left to put back then fails at once, and not piece by piece.
    pub(super) is_server_silent: AtomicBool,
    /// Whether the server has refused the login of a probe. Trying it every minute would lock the account.
    pub(super) is_probe_refused: AtomicBool,
}

#[derive(Debug)]
pub enum ConnectFailure {
    /// No answer. Trying again may help.
    Unreachable(Error),
    /// The server answers that it is full, or is starting or stopping. Trying again may help.
    Busy(Error),
    /// Anything else. A wrong password, tried again, locks the account.
    Refused(Error),
}

impl From<ConnectFailure> for Error {
    fn from(failure: ConnectFailure) -> Self {
        let (ConnectFailure::Unreachable(error) | ConnectFailure::Busy(error) | ConnectFailure::Refused(error)) =
            failure;
        error
    }
}

impl Timeouts {
    pub const DEFAULT_CONNECT: Duration = Duration::from_secs(30);

    pub(crate) fn from_environment() -> Result<Self> {
        Ok(Self { silence_of_environment: silence_from_environment()?, ..Self::default() })
    }

    pub fn connect_timeout(&self) -> Option<Duration> {
        self.options.lock().connect.map(|timeout| timeout.0)
    }

    /// The longest that a statement waits for another session's lock. It is at least a second.
    pub fn lock_timeout(&self) -> Option<Duration> {
        self.options.lock().lock.map(|timeout| timeout.0)
    }

    /// How long a call may hear nothing before the [`Watchdog`](super::Watchdog) looks into it.
    pub(super) fn silence_timeout(&self) -> Option<Duration> {
        self.options.lock().silence.map(|timeout| timeout.0).or(self.silence_of_environment)
    }

    /// Keeps the shorter of each time-out, and the larger count of retries.
    pub(crate) fn limit(&self, asked: TimeoutOptions) {
        let shorter = |known: Option<Timeout>, asked| known.into_iter().chain(asked).min_by_key(|timeout| timeout.0);
        let known = &mut *self.options.lock();
        known.connect = shorter(known.connect, asked.connect);
        known.lock = shorter(known.lock, asked.lock);
        known.silence = shorter(known.silence, asked.silence);
        known.retries = known.retries.max(asked.retries);
    }

    /// Gives up on `connect` after the time-out, since a driver's own may end once the socket is open. `connect` is told
    /// a time-out that the job has set.
    pub fn connect_in_time<T: Send + 'static>(
        &self,
        name: &str,
        connect: impl FnOnce(Option<Duration>) -> Result<T, ConnectFailure> + Send + 'static,
    ) -> Result<T, ConnectFailure> {
        if self.is_server_silent.load(Relaxed) {
            let error = Error::new(format!("no connection to {name}: it has stopped answering"));
            return Err(ConnectFailure::Unreachable(error));
        }
        let timeout = self.connect_timeout();
        let (sender, answer) = std::sync::mpsc::channel();
        let attempt = std::thread::Builder::new().spawn(move || drop(sender.send(connect(timeout))));
        attempt.map_err(|error| ConnectFailure::Refused(Error::new(error)))?;
        let limit = timeout.unwrap_or(Self::DEFAULT_CONNECT);
        answer.recv_timeout(limit).unwrap_or_else(|_| {
            self.is_server_silent.store(true, Relaxed);
            let error = Error::new(format!("no connection to {name}: no answer in {} s", limit.as_secs()));
            Err(ConnectFailure::Unreachable(error.help("check the server and the network, or raise `connect_timeout`")))
        })
    }

    /// Retries with growing pauses. No later connection is ever retried: by then the job holds snapshots and locks.
    pub fn first_connection<T>(
        &self,
        context: &Context,
        mut connect: impl FnMut() -> Result<T, ConnectFailure>,
    ) -> Result<T> {
        const LONGEST_PAUSE: Duration = Duration::from_secs(30);
        let retries = self.options.lock().retries;
        let mut pause = Duration::from_secs(1);
        for _ in 0..retries {
            match connect() {
                Err(ConnectFailure::Unreachable(_) | ConnectFailure::Busy(_)) => {}
                outcome => return Ok(outcome?),
            }
            self.is_server_silent.store(false, Relaxed);
            let start = Instant::now();
            while start.elapsed() < pause {
                context.check_cancelled()?;
                std::thread::sleep(Duration::from_millis(50));
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        connect().map_err(|failure| match failure {
            ConnectFailure::Unreachable(error) | ConnectFailure::Busy(error) if retries > 0 => {
                error.context(format!("after {} tries", u64::from(retries) + 1))
            }
            other => other.into(),
        })
    }
}
