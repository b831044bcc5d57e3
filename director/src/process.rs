//! The processes that a sequence or the server starts.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use longshore_model::context::CancellationToken;
use longshore_model::secret::{Secrets, after_cut};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use crate::waiting::TICK;

pub const TOKEN_VARIABLE: &str = "LONGSHORE_TOKEN";
pub const KEPT_BYTES: u64 = 64 << 10;

/// In a process group of its own, so that a stop reaches all that it starts, and Ctrl-C only its starter.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    longshore_runtime::restore_huge_pages();
    let mut command = Command::new(program);
    command.process_group(0).env_remove(TOKEN_VARIABLE);
    command
}

pub fn longshore(subcommand: &str) -> io::Result<Command> {
    // The file may have been replaced by an upgrade since.
    let own = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = command(own);
    command.arg0("longshore").arg(subcommand);
    Ok(command)
}

/// A process group that gets SIGTERM when this process ends, however that happens: its leader waits for a pipe to close.
pub struct Group {
    leader: Child,
}

impl Group {
    pub fn around(member: &mut Command) -> io::Result<Self> {
        let mut leader = command("/bin/sh");
        leader
            .args(["-c", "trap '' TERM; read _; kill -s TERM 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let group = Self { leader: leader.spawn()? };
        member.process_group(group.leader.id().cast_signed());
        Ok(group)
    }

    /// A stop sends SIGTERM, and after `grace` SIGKILL. Tells whether it came to that.
    pub fn wait(
        self,
        child: &mut Child,
        stop: &CancellationToken,
        grace: Option<Duration>,
    ) -> io::Result<(ExitStatus, bool)> {
        let started = Instant::now();
        let group = Pid::from_child(&self.leader);
        while !stop.is_cancelled() && child.try_wait()?.is_none() {
            std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(1), TICK));
        }
        if let Some(status) = child.try_wait()? {
            return Ok((status, false));
        }
        kill_process_group(group, Signal::TERM)?;
        drop(self);
        let asked_at = Instant::now();
        while let Some(grace) = grace
            && child.try_wait().is_ok()
            && test_kill_process_group(group).is_ok()
        {
            if asked_at.elapsed() > grace {
                // They may have ended just now.
                let _ = kill_process_group(group, Signal::KILL);
                break;
            }
            std::thread::sleep(TICK);
        }
        Ok((child.wait()?, true))
    }
}

impl Drop for Group {
    /// What a command has left running on purpose stays.
    fn drop(&mut self) {
        let _ = self.leader.kill().and_then(|()| self.leader.wait());
    }
}

/// The end of what a process has written to a file.
pub fn last_words(file: &File) -> io::Result<String> {
    last_bytes(file, KEPT_BYTES)
}

/// [`last_words`] of a program that masks nothing itself. Half a secret is not found later, so where the start is cut
/// off, the text starts only where it is masked just as it would be with all that came before it.
pub fn last_words_between_secrets(file: &File, secrets: &Secrets) -> io::Result<String> {
    /// Each try masks the whole text.
    const MOST_TRIES: usize = 200;
    let end = last_words(file)?;
    if file.metadata()?.len() <= KEPT_BYTES {
        return Ok(end);
    }
    let masked = secrets.mask(&last_bytes(file, 2 * KEPT_BYTES)?);
    let mut starts = std::iter::successors(Some(end.as_str()), |rest| Some(after_cut(rest))).skip(1).take(MOST_TRIES);
    Ok(starts.find(|rest| masked.ends_with(&secrets.mask(rest))).unwrap_or_default().to_owned())
}

fn last_bytes(mut file: &File, count: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(count)))?;
    file.take(count).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
}
