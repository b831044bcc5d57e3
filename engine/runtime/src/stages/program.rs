//! Another program, run without a shell, with a thread on each of its standard streams.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{self, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

use longshore_model::connector::{Fact, Stage};
use longshore_model::messages::Code;
use longshore_model::{Error, Result, secret};
use parking_lot::Mutex;
use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::task_group::wait;

/// So much of the end of its standard error is shown.
const MESSAGE_BYTES: u64 = 4 << 10;
/// A program whose output is wrong may be about to say why.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub struct Program {
    file: PathBuf,
    words: Vec<String>,
    stage: Stage,
}

impl Program {
    pub fn find(words: Vec<String>, stage: &Stage) -> Result<Self> {
        let name = words.first().map_or("", String::as_str);
        let places = match name.contains('/') {
            true => vec![stage.context.path(name)],
            false => {
                env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|folder| folder.join(name)).collect()
            }
        };
        let found = places.into_iter().find(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok());
        let file = found.and_then(|file| path::absolute(file).ok()).ok_or_else(|| {
            let help = match name.contains(' ') {
                true => "no shell is used, so write the program and its arguments as a list, as in [sort, -u]",
                false => "put it on the PATH or give its path, and let it be executed",
            };
            Error::new(format!("there is no program {name:?}")).help(help).at("command")
        })?;
        Ok(Self { file, words, stage: stage.clone() })
    }

    pub fn name(&self) -> &str {
        &self.words[0]
    }

    pub fn explain(&self) -> Fact {
        ("command", format!("{:?}", self.words))
    }

    /// Runs it once. It may stop reading early: what `feed` writes after that is let go.
    pub fn run<T>(
        &self,
        variables: &[(&str, String)],
        feed: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
        take: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let (context, failed) =
            (&self.stage.context, |error: io::Error| Error::new(format!("cannot run {}: {error}", self.name())));
        let messages = tempfile::tempfile_in(&context.spill_folder).map_err(|error| context.spill_error(error))?;
        crate::restore_huge_pages();
        let mut command = Command::new(&self.file);
        command.arg0(self.name()).args(&self.words[1..]).envs(variables.iter().cloned()).current_dir(context.path("."));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(messages.try_clone().map_err(failed)?);
        let mut child = command.process_group(0).spawn().map_err(failed)?;
        let (stdin, mut stdout) =
            child.stdin.take().zip(child.stdout.take()).ok_or_else(|| Error::internal("a program has no pipes"))?;
        let (process, stop, (outcome, fed)) =
            (Arc::new(Process(Mutex::new(Some(child)))), context.cancel.child_token(), mpsc::channel());

        let watched = process.clone();
        let feeding = process.clone();
        let _stops_at_the_end = stop.clone().drop_guard();
        let watch = move || {
            wait(stop.cancelled());
            watched.kill();
        };
        let feed = move || {
            let mut stdin = IgnoreBrokenPipe(stdin);
            let result = feed(&mut stdin);
            let has_failed = result.is_err();
            // Nobody listens once the program has failed.
            let _ = outcome.send(result);
            // Before its input is closed, so that it never takes a part for the whole.
            if has_failed {
                feeding.kill();
            }
        };
        thread::Builder::new().spawn(watch).and_then(|_| thread::Builder::new().spawn(feed)).map_err(failed)?;

        let taken = take(&mut stdout);
        drop(stdout);
        let status = process.end(taken.is_err().then_some(LAST_WORDS)).map_err(failed)?;
        context.check_cancelled()?;
        let said = last_messages(messages).map_err(failed)?;
        let early = fed.try_recv().ok().transpose()?;
        let is_our_doing =
            taken.is_err() && [Signal::KILL, Signal::PIPE].iter().any(|own| status.signal() == Some(own.as_raw()));
        if !status.success() && !is_our_doing {
            let cause = taken
                .err()
                .filter(|error| !error.is_cancelled())
                .map(|error| format!("before that, {}", error.message()));
            let error = Error::new(format!(
                "{} ended with {status}{}{said}",
                self.name(),
                if said.is_empty() { "" } else { ", and said:\n" }
            ));
            return Err(cause.into_iter().fold(error, Error::help));
        }
        let taken = taken?;
        early.map_or_else(|| fed.recv().map_err(Error::internal)?, Ok)?;
        if !said.is_empty() {
            context.warnings.add(&self.stage.name, Code::ProgramMessage, format!("{} said: {said}", self.name()));
        }
        Ok(taken)
    }
}

/// Empty once it has been waited for, since its number may then be another's.
struct Process(Mutex<Option<Child>>);

impl Process {
    /// With all that it has started.
    fn kill(&self) {
        self.0.lock().iter().for_each(|child| _ = kill_process_group(Pid::from_child(child), Signal::KILL));
    }

    fn end(&self, patience: Option<Duration>) -> io::Result<ExitStatus> {
        let started = Instant::now();
        loop {
            let mut child = self.0.lock();
            if let Some(status) = child.as_mut().map(Child::try_wait).transpose()?.flatten() {
                *child = None;
                return Ok(status);
            }
            drop(child);
            if patience.is_some_and(|patience| started.elapsed() > patience) {
                self.kill();
            }
            thread::sleep((started.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(20)));
        }
    }
}

struct IgnoreBrokenPipe<W>(W);

impl<W: Write> Write for IgnoreBrokenPipe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .write(bytes)
            .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(bytes.len()) } else { Err(error) })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn last_messages(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MESSAGE_BYTES)))?;
    file.take(MESSAGE_BYTES).read_to_end(&mut bytes)?;
    let end = String::from_utf8_lossy(&bytes);
    let messages = if start > 0 { secret::after_cut(&end) } else { &end };
    Ok(messages.trim().replace(|c: char| c.is_control() && c != '\n', " "))
}
