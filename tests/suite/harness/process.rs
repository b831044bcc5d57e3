//! The binary while it runs, and what it did.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{PATIENCE, wait_until};

/// Killed when dropped, so that a failed test leaves no process.
pub struct Running {
    child: Child,
    arguments: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    password: Option<String>,
    peak_memory: u64,
}

impl Running {
    pub fn spawn(mut command: Command, arguments: &str, redirect: Option<File>, password: Option<String>) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        command.stdout(redirect.unwrap_or_else(|| stdout.reopen().unwrap())).stderr(stderr.reopen().unwrap());
        let child = command.spawn().unwrap();
        Self { child, arguments: arguments.to_owned(), stdout, stderr, password, peak_memory: 0 }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn has_said(&self, words: &str) -> bool {
        fs::read_to_string(&self.stderr).is_ok_and(|said| said.contains(words))
    }

    /// What follows `start` on standard error, up to the end of its line, once that has come.
    #[track_caller]
    pub fn wait_for_words(&mut self, start: &str) -> String {
        let path = self.stderr.path().to_owned();
        let find = || Some(fs::read_to_string(&path).ok()?.split_once(start)?.1.split_once('\n')?.0.to_owned());
        self.wait_until(&format!("it says {start:?}"), || find().is_some());
        find().unwrap()
    }

    /// Waits for something that the binary must bring about before it ends.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        wait_until(what, || {
            if let Some(status) = self.child.try_wait().unwrap() {
                panic!("it ended before {what}\n{}", self.outcome(status));
            }
            holds()
        });
    }

    #[track_caller]
    pub fn wait(self) -> Outcome {
        self.wait_at_most(PATIENCE)
    }

    /// Also checks what holds of every run: no panic, no password shown, no flag that the binary does not know.
    #[track_caller]
    pub fn wait_at_most(mut self, limit: Duration) -> Outcome {
        let started = Instant::now();
        let status = loop {
            self.peak_memory = self.peak_memory.max(high_water_mark(self.child.id()).unwrap_or(0));
            if let Some(status) = self.child.try_wait().unwrap() {
                break status;
            }
            if started.elapsed() > limit {
                self.child.kill().unwrap();
                let status = self.child.wait().unwrap();
                panic!("it had not ended after {limit:?}\n{}", self.outcome(status));
            }
            thread::sleep(Duration::from_millis(5));
        };
        let outcome = self.outcome(status);
        let always_wrong = ["panicked at", "unexpected argument", "unrecognized subcommand"];
        for words in always_wrong.into_iter().chain(self.password.as_deref()) {
            outcome.never_says(words);
        }
        outcome
    }

    fn outcome(&self, status: ExitStatus) -> Outcome {
        let text = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        let stdout = text(&self.stdout);
        let stderr = text(&self.stderr);
        Outcome { arguments: self.arguments.clone(), status, stdout, stderr, peak_memory: self.peak_memory }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Read from /proc, because the `ru_maxrss` of a child starts at its parent's.
fn high_water_mark(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

pub struct Outcome {
    arguments: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// The most resident memory seen, in bytes.
    pub peak_memory: u64,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits(&[0])
    }

    #[track_caller]
    pub fn exits(&self, allowed: &[i32]) -> &Self {
        assert!(self.status.code().is_some_and(|code| allowed.contains(&code)), "expected status {allowed:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.mentions(words), "it should say {words:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn never_says(&self, words: &str) -> &Self {
        assert!(!self.mentions(words), "it should not say {words:?}\n{self}");
        self
    }

    /// On either stream, whatever the letter case and the line breaks.
    fn mentions(&self, words: &str) -> bool {
        let said: Vec<_> = self.stdout.split_whitespace().chain(self.stderr.split_whitespace()).collect();
        said.join(" ").to_lowercase().contains(&words.to_lowercase())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { arguments, status, stdout, stderr, .. } = self;
        write!(out, "$ longshore {arguments}\n{stdout:.1000}{stderr:.3000}[{status}]")
    }
}
