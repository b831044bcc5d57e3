//! Ends every wait for a database, but not the wait for a statement that is only slow.
//!
//! A connection cannot tell a long statement from a stalled network, and a proxy that has stalled still acknowledges
//! TCP's keepalives. So when a call has heard nothing for the silence time-out, a *probe* asks the server over a second
//! connection what that session is doing. The call goes on while the server is at work on it. If the server is waiting
//! for us, or does not answer either, something between us is broken and the call is given up.
//!
//! One probe proves nothing, since the call's answer may be on its way. It takes two, with no byte heard between them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use longshore_model::context::{CancellationToken, Context};
use longshore_model::timeout::DEFAULT_SILENCE;
use longshore_model::{Error, Result};

use super::{ConnectFailure, Timeouts};

/// How long a statement may stay silent where the server does not tell what it is doing, unless a time-out is set.
const DEFAULT_UNEXPLAINED_SILENCE: Duration = Duration::from_secs(6 * 3600);
/// How long a statement may wait for a lock, unless a time-out is set or the database has a shorter one.
const DEFAULT_LOCK_WAIT: Duration = Duration::from_secs(3600);
/// A COMMIT or ROLLBACK may take this many times the silence time-out, even if the server is at work on it.
const SILENCES_FOR_A_COMMIT: u32 = 10;
/// What a statement is given to finish in after a stop, since its outcome is then known.
const STATEMENT_GRACE: Duration = Duration::from_secs(3);
const COMMIT_GRACE: Duration = Duration::from_secs(10);
/// The pause before a second probe, and the least time that any probe is given.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);

/// What the server says of a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Working,
    /// It waits for another session's lock.
    Locked,
    /// It waits for its client, or is gone.
    Idle,
    /// The server answers, and does not tell.
    Unknown,
}

impl Activity {
    /// From the word that a probe's query selects.
    pub fn named(word: &str) -> Self {
        match word {
            "working" => Self::Working,
            "locked" => Self::Locked,
            "idle" => Self::Idle,
            _ => Self::Unknown,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct ProbeRequest {
    /// Whether to have the server end the session, which rolls it back and frees its locks. A probe does so only if it
    /// is sure which session that is.
    pub ends_session: bool,
    /// How long anybody waits for the answer.
    pub limit: Duration,
}

/// Logs in anew, and asks about one session. It runs on a thread of its own, and may block.
pub type Probe = Arc<dyn Fn(ProbeRequest) -> Result<Activity, ConnectFailure> + Send + Sync>;

/// What a call is for decides what a stop does to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// It is given up soon after the job has been stopped or has failed.
    Statement,
    /// It puts something back. After a stop it goes on for as long as the server is at work on it.
    Cleanup,
    /// A COMMIT or a ROLLBACK, which has a deadline whatever the server says.
    EndOfTransaction,
}

/// Watches the calls of one connection.
pub struct Watchdog {
    name: String,
    timeouts: Arc<Timeouts>,
    cancel: CancellationToken,
    stop: CancellationToken,
    probe: Probe,
}

impl Watchdog {
    /// How often a call that waits should [check](Wait::check).
    pub const TICK: Duration = Duration::from_millis(100);

    pub fn new(name: String, timeouts: &Arc<Timeouts>, context: &Context, probe: Probe) -> Self {
        Self { name, timeouts: timeouts.clone(), cancel: context.cancel.clone(), stop: context.stop.clone(), probe }
    }

    pub fn watch(&self, call: Call) -> Wait<'_> {
        // A session refuses ordinary statements once the job is cancelled, so one that starts later puts things back.
        let call = if call == Call::Statement && self.cancel.is_cancelled() { Call::Cleanup } else { call };
        Wait { watchdog: self, call, stopped_at: None, silence: Silence::starting_now() }
    }

    /// Has the server end the session, since a stalled proxy would keep it open with its locks.
    pub fn end_session(&self) {
        if !self.timeouts.is_server_silent.load(Relaxed) {
            let _ = self
                .start_probe(ProbeRequest { ends_session: true, limit: PROBE_INTERVAL })
                .recv_timeout(PROBE_INTERVAL);
        }
    }

    /// The answer is `None` if the server cannot be reached.
    fn start_probe(&self, request: ProbeRequest) -> Receiver<Option<Activity>> {
        let (sender, answer) = mpsc::channel();
        let probe = self.probe.clone();
        let timeouts = self.timeouts.clone();
        let ask = move || match (!timeouts.is_probe_refused.load(Relaxed)).then(|| probe(request)) {
            Some(Ok(activity)) => Some(activity),
            Some(Err(ConnectFailure::Unreachable(_))) => None,
            None | Some(Err(ConnectFailure::Busy(_))) => Some(Activity::Unknown),
            Some(Err(ConnectFailure::Refused(_))) => {
                timeouts.is_probe_refused.store(true, Relaxed);
                Some(Activity::Unknown)
            }
        };
        // Without a thread there is no answer, as from a server that has none.
        let _ = thread::Builder::new().name("probe".to_owned()).spawn(move || sender.send(ask()));
        answer
    }

    fn silence_timeout(&self) -> Duration {
        self.timeouts.silence_timeout().unwrap_or(DEFAULT_SILENCE)
    }

    fn probe_limit(&self) -> Duration {
        let connect = self.timeouts.connect_timeout().unwrap_or(Timeouts::DEFAULT_CONNECT);
        connect.min(self.silence_timeout()).max(PROBE_INTERVAL)
    }
}

/// One call, while it waits.
pub struct Wait<'a> {
    watchdog: &'a Watchdog,
    call: Call,
    stopped_at: Option<Instant>,
    silence: Silence,
}

/// What is known since the last sign of life on the connection itself.
struct Silence {
    since: Instant,
    /// When the last probe ended.
    probed_at: Instant,
    /// When the server was last seen to be at work on the call.
    explained_at: Instant,
    /// A probe that is under way, with its start.
    probe: Option<(Instant, Receiver<Option<Activity>>)>,
    /// Whether a probe has found the session idle or the server gone, and none has found better since.
    is_suspect: bool,
    locked_since: Option<Instant>,
}

impl Silence {
    fn starting_now() -> Self {
        let now = Instant::now();
        Self { since: now, probed_at: now, explained_at: now, probe: None, is_suspect: false, locked_since: None }
    }
}

impl Wait<'_> {
    /// Something has come from the server, or it has taken something.
    pub fn heard(&mut self) {
        self.silence = Silence::starting_now();
    }

    /// Never blocks while the call may go on. After an error the connection must not be used again.
    pub fn check(&mut self) -> Result<()> {
        self.check_deadlines().and_then(|()| self.check_silence()).map_err(|error| {
            self.watchdog.end_session();
            error.unanswered()
        })
    }

    fn check_deadlines(&mut self) -> Result<()> {
        let Watchdog { name, cancel, stop, .. } = self.watchdog;
        let token = if self.call == Call::Statement { cancel } else { stop };
        if token.is_cancelled() {
            self.stopped_at.get_or_insert_with(Instant::now);
        }
        let is_stopped_for = |grace| self.stopped_at.is_some_and(|stopped_at| stopped_at.elapsed() >= grace);
        match self.call {
            Call::Statement if is_stopped_for(STATEMENT_GRACE) => Err(Error::cancelled()),
            Call::EndOfTransaction if is_stopped_for(COMMIT_GRACE) => {
                Err(Error::new(format!("the job was stopped, and {name} has not answered its COMMIT")))
            }
            Call::EndOfTransaction
                if self.silence.since.elapsed() >= self.watchdog.silence_timeout() * SILENCES_FOR_A_COMMIT =>
            {
                Err(self
                    .silent("its COMMIT has not ended")
                    .help("see what holds it up, such as a synchronous standby, or raise `silence_timeout`"))
            }
            _ => Ok(()),
        }
    }

    fn check_silence(&mut self) -> Result<()> {
        let watchdog = self.watchdog;
        let Some((started_at, answer)) = &self.silence.probe else {
            let is_newly_stopped = self.stopped_at.is_some_and(|stopped_at| stopped_at > self.silence.probed_at);
            let is_urgent = self.silence.is_suspect || is_newly_stopped;
            let pause = watchdog.silence_timeout().min(if is_urgent { PROBE_INTERVAL } else { Duration::MAX });
            if self.silence.probed_at.elapsed() >= pause {
                let request = ProbeRequest { ends_session: false, limit: watchdog.probe_limit() };
                self.silence.probe = Some((Instant::now(), watchdog.start_probe(request)));
            }
            return Ok(());
        };
        let limit = if self.stopped_at.is_some() { PROBE_INTERVAL } else { watchdog.probe_limit() };
        let answer = match answer.try_recv() {
            Ok(answer) => answer,
            Err(_) if started_at.elapsed() >= limit => None,
            Err(_) => return Ok(()),
        };
        self.silence.probe = None;
        self.silence.probed_at = Instant::now();
        self.judge(answer)
    }

    fn judge(&mut self, answer: Option<Activity>) -> Result<()> {
        const NETWORK: &str = "check the server, and any proxy or firewall on the way to it";
        let timeouts = &self.watchdog.timeouts;
        match answer {
            None | Some(Activity::Idle) if !self.silence.is_suspect => self.silence.is_suspect = true,
            None => {
                timeouts.is_server_silent.store(true, Relaxed);
                return Err(self.silent("it does not answer a new connection either").help(NETWORK));
            }
            Some(Activity::Idle) => return Err(self.silent("the server is not at work on the call").help(NETWORK)),
            Some(Activity::Working) => self.silence = Silence { since: self.silence.since, ..Silence::starting_now() },
            Some(Activity::Locked) => {
                let locked_since = self.silence.locked_since.unwrap_or_else(Instant::now);
                let limit = self.limit_after_stop(timeouts.lock_timeout().unwrap_or(DEFAULT_LOCK_WAIT));
                if locked_since.elapsed() >= limit {
                    return Err(self
                        .silent("the statement waits for another session's lock")
                        .help("run the job when the other session has finished, or raise `lock_timeout`"));
                }
                let since = self.silence.since;
                self.silence = Silence { since, locked_since: Some(locked_since), ..Silence::starting_now() };
            }
            Some(Activity::Unknown) => {
                let limit = self.limit_after_stop(timeouts.silence_timeout().unwrap_or(DEFAULT_UNEXPLAINED_SILENCE));
                if self.silence.explained_at.elapsed() >= limit {
                    return Err(self.silent("it does not tell whether it is at work on the call").help(
                        "if a statement needs that long, raise `silence_timeout`, or let the user see the server's sessions",
                    ));
                }
            }
        }
        Ok(())
    }

    /// A job that has been stopped waits long only for work that it can see.
    fn limit_after_stop(&self, limit: Duration) -> Duration {
        if self.stopped_at.is_some() { limit.min(self.watchdog.silence_timeout()) } else { limit }
    }

    fn silent(&self, finding: &str) -> Error {
        let seconds = self.silence.since.elapsed().as_secs();
        Error::new(format!("{} has been silent for {seconds} s, and {finding}", self.watchdog.name))
    }
}
