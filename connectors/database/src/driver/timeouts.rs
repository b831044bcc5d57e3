//! How long to wait for a database.

use std::time::{Duration, Instant};

use longshore_model::context::Context;
use longshore_model::{Error, Result};
use parking_lot::Mutex;

/// The time-outs of one URL. Any stage that uses it may shorten them while the job is planned, so read each when it is
/// needed. `None` leaves it to the URL, and then to the driver's default.
#[derive(Debug, Default)]
pub struct Timeouts {
    connect: Mutex<Option<Duration>>,
    lock: Mutex<Option<Duration>>,
    retries: Mutex<u32>,
}

#[derive(Debug)]
pub enum ConnectFailure {
    /// No answer, or a server that is starting or full. Trying again may help.
    Unreachable(Error),
    /// Anything else. A wrong password, tried again, locks the account.
    Refused(Error),
}

impl From<ConnectFailure> for Error {
    fn from(failure: ConnectFailure) -> Self {
        let (ConnectFailure::Unreachable(error) | ConnectFailure::Refused(error)) = failure;
        error
    }
}

impl Timeouts {
    pub fn connect_timeout(&self) -> Option<Duration> {
        *self.connect.lock()
    }

    /// Gives up on `connect` after the time-out, which it is told. A driver's own may end once the socket is open.
    pub fn connect_in_time<T: Send + 'static>(
        &self,
        name: &str,
        connect: impl FnOnce(Option<Duration>) -> Result<T, ConnectFailure> + Send + 'static,
    ) -> Result<T, ConnectFailure> {
        let Some(timeout) = self.connect_timeout() else { return connect(None) };
        let (sender, answer) = std::sync::mpsc::channel();
        let attempt = std::thread::Builder::new().spawn(move || drop(sender.send(connect(Some(timeout)))));
        attempt.map_err(|error| ConnectFailure::Refused(Error::new(error)))?;
        let late = || Error::new(format!("no connection to {name}: no answer in {} s", timeout.as_secs()));
        answer.recv_timeout(timeout).unwrap_or_else(|_| Err(ConnectFailure::Unreachable(late())))
    }

    /// The longest that a statement waits for another session's lock. It is at least a second.
    pub fn lock_timeout(&self) -> Option<Duration> {
        *self.lock.lock()
    }

    /// Keeps the shorter of each time-out, and the larger count of retries.
    pub fn limit(&self, connect: Option<Duration>, lock: Option<Duration>, retries: u32) {
        for (known, asked) in [(&self.connect, connect), (&self.lock, lock)] {
            let mut known = known.lock();
            *known = known.iter().copied().chain(asked).min();
        }
        let mut known = self.retries.lock();
        *known = retries.max(*known);
    }

    /// Retries with growing pauses. No later connection is ever retried: by then the job holds snapshots and locks.
    pub fn first_connection<T>(
        &self,
        context: &Context,
        mut connect: impl FnMut() -> Result<T, ConnectFailure>,
    ) -> Result<T> {
        const LONGEST_PAUSE: Duration = Duration::from_secs(30);
        let (retries, mut pause) = (*self.retries.lock(), Duration::from_secs(1));
        for _ in 0..retries {
            match connect() {
                Err(ConnectFailure::Unreachable(_)) => {}
                outcome => return Ok(outcome?),
            }
            let start = Instant::now();
            while start.elapsed() < pause {
                context.check_cancelled()?;
                std::thread::sleep(Duration::from_millis(50));
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        connect().map_err(|failure| match failure {
            ConnectFailure::Unreachable(error) if retries > 0 => {
                error.context(format!("after {} tries", u64::from(retries) + 1))
            }
            other => other.into(),
        })
    }
}
