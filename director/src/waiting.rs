//! Waiting that a stop cuts short.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};

pub const TICK: Duration = Duration::from_millis(20);

pub fn pause(length: Duration, stop: &CancellationToken) -> Result<()> {
    let started = Instant::now();
    while !stop.is_cancelled() {
        let Some(rest) = length.checked_sub(started.elapsed()) else { return Ok(()) };
        thread::sleep(rest.min(TICK));
    }
    Err(Error::cancelled())
}

/// Calls `tick` on a thread of its own, once every `interval` while `work` runs.
pub fn ticking<T>(interval: Duration, mut tick: impl FnMut() + Send, work: impl FnOnce() -> T) -> Result<T> {
    let (running, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let ticker = move || {
            while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                tick();
            }
        };
        thread::Builder::new().spawn_scoped(scope, ticker).map_err(Error::new)?;
        let _running = running;
        Ok(work())
    })
}

/// Does work that needs no undoing, and leaves it behind if it is still waiting, as for a pipe, after the stop.
pub fn unless_stopped<T: Send + 'static>(
    stop: &CancellationToken,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(work()).is_ok()).map_err(Error::new)?;
    loop {
        let was_stopped = stop.is_cancelled();
        match receiver.recv_timeout(Duration::from_millis(200)) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Disconnected) => return Err(Error::internal("a thread panicked")),
            Err(RecvTimeoutError::Timeout) if was_stopped => return Err(Error::cancelled()),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}
