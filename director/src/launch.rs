//! Starting a run in a process of its own. What it is told goes by its standard input, where no one else sees it.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;

use longshore_job::Arguments;
use longshore_model::footprint::FileUse;
use longshore_model::secret::Secrets;
use longshore_model::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::process::{self, last_words};
use crate::waiting::TICK;

#[derive(Default, Serialize, Deserialize)]
pub struct Launch {
    pub parameters: Arguments,
    pub resume: Option<Resume>,
    pub token: Option<String>,
    /// The run of a sequence, and the key of its step.
    pub parent: Option<(i64, String)>,
    /// How many sequences it is inside.
    pub depth: usize,
    pub schedule: Option<String>,
    /// Those of the sequences that it is inside.
    pub secrets: Secrets,
    /// The files that the command line names, and those of the sequences that it is inside.
    pub files: Vec<FileUse>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resume {
    /// The default is the file's last.
    pub run: Option<i64>,
    /// Steps that did not finish, and are to count as done. One in a nested sequence is `OUTER.INNER`.
    pub skip: Vec<String>,
    /// Steps that may have committed, and are to run again.
    pub redo: Vec<String>,
}

impl Resume {
    /// For the run of a nested sequence.
    pub(crate) fn inside(&self, key: &str, run: i64) -> Self {
        let own = |paths: &[String]| {
            paths.iter().filter_map(|path| Some(path.strip_prefix(key)?.strip_prefix('.')?.to_owned())).collect()
        };
        Self { run: Some(run), skip: own(&self.skip), redo: own(&self.redo) }
    }
}

pub fn new_token() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

impl Launch {
    pub fn from_standard_input() -> Result<Self> {
        serde_json::from_reader(io::stdin().lock()).map_err(|error| Error::new(error).context("the launch was cut off"))
    }

    pub(crate) fn command(file: &Path) -> io::Result<Command> {
        let mut command = process::longshore("run")?;
        command.arg("--launch").arg(if file.to_string_lossy().starts_with('-') {
            Path::new(".").join(file)
        } else {
            file.into()
        });
        Ok(command)
    }

    pub(crate) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let text = serde_json::to_vec(self)?;
        let mut child = command.stdin(Stdio::piped()).spawn()?;
        // One that has ended already says why by itself.
        child.stdin.take().into_iter().for_each(|mut input| _ = input.write_all(&text));
        Ok(child)
    }

    /// Starts a run that outlives this process, and gives its number.
    pub(crate) fn detached(mut self, folder: &Path, file: &Path, history: &History) -> Result<i64> {
        let (token, failed) = (self.token.get_or_insert_with(new_token).clone(), |error| {
            Error::new(error).context("cannot start the run")
        });
        let messages = tempfile::tempfile().map_err(failed)?;
        let mut command = Self::command(file).map_err(failed)?;
        command.current_dir(folder).stdout(Stdio::null()).stderr(messages.try_clone().map_err(failed)?);
        let mut child = self.spawn(&mut command).map_err(failed)?;
        let waiter = thread::Builder::new().spawn(move || child.wait()).map_err(failed)?;
        loop {
            let has_ended = waiter.is_finished();
            match history.run_with_token(&token)? {
                Some(run) => return Ok(run.id),
                None if has_ended => return Err(Error::new(last_words(&messages).map_err(failed)?)),
                None => thread::sleep(TICK),
            }
        }
    }
}
