//! `command`.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use indexmap::IndexMap;
use longshore_model::messages::Level;
use longshore_model::{DataType, Error, Result, secret};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Activity, Checking, Outcome, Task};
use crate::process::{self, Group, KEPT_BYTES, last_words_between_secrets};
use crate::sequence::outcome::{OUTPUT, OUTPUT_IS_CUT, StepStatus};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

/// Runs a program in the sequence's folder. The last 64 KiB of its standard output are the step's `output`.
#[derive(Deserialize, JsonSchema)]
pub struct RunCommand {
    /// The program and its arguments. No shell is used.
    run: Vec<String>,
    /// Variables for its environment, which unlike arguments other users cannot see.
    #[serde(default)]
    env: IndexMap<String, String>,
    /// Exit statuses that mean success with warnings.
    #[serde(default)]
    warn_on: Vec<i32>,
}

impl Activity for RunCommand {
    const NAME: &'static str = "command";
    const TAKES_A_PLACE: bool = true;

    fn check(self, checking: &Checking) -> Result<Outcome> {
        match &self.run[..] {
            [] => Err(Error::new("there is no program").at("run")),
            [line] if line.contains(' ') && !checking.context.path(line).exists() => {
                let help = "no shell is used, so write the program and its arguments as a list, as in [mv, a, b]";
                Err(Error::new(format!("there is no program {:?}", secret::mask(line))).help(help).at("run"))
            }
            _ => Ok(Outcome::default()),
        }
    }

    fn run(self, task: &Task) -> Result<Outcome> {
        let (context, (name, arguments)) =
            (&task.context, self.run.split_first().ok_or_else(|| Error::internal("no program"))?);
        let run = || -> io::Result<_> {
            let output = tempfile::tempfile_in(&context.spill_folder)?;
            let messages = tempfile::tempfile_in(&context.spill_folder)?;
            let mut command = process::command(if name.contains('/') {
                std::path::absolute(context.path(name))?
            } else {
                name.into()
            });
            command.args(arguments).envs(&self.env).current_dir(context.path("."));
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(messages.try_clone()?);
            let status = Group::around(&mut command)?.wait(&mut command.spawn()?, &context.cancel, Some(GRACE))?;
            let secrets = task.run.setting.recording.secrets();
            let end = |file| last_words_between_secrets(file, &secrets);
            Ok((status, end(&output)?, output.metadata()?.len() > KEPT_BYTES, end(&messages)?))
        };
        let ((status, was_signalled), output, is_cut, messages) =
            run().map_err(|error| Error::new(format!("cannot run {name}: {error}")))?;
        task.note_value(OUTPUT, &output);
        for said in [&output, &messages].into_iter().filter(|said| !said.is_empty()) {
            task.tell(Level::Info, &said.replace(|c: char| c.is_control() && c != '\n' && c != '\t', " "));
        }
        let exit_status = status.code().or(status.signal().map(|own| 128 + own)).unwrap_or(1);
        let words = format!("{name} ended with {status}");
        let outcome = match exit_status {
            // It may have ended well in answer to the signal, with its work half done.
            _ if was_signalled => Outcome::failed(exit_status, words),
            0 => Outcome::default(),
            _ if self.warn_on.contains(&exit_status) => {
                task.tell(Level::Warning, &words);
                Outcome { exit_status, ..Outcome::of(StepStatus::Warnings) }
            }
            _ => Outcome::failed(
                exit_status,
                messages
                    .lines()
                    .last()
                    .iter()
                    .fold(words, |words, last| format!("{words}: {}", last.replace(char::is_control, " "))),
            ),
        };
        if outcome.may_have_committed() && !outcome.has_succeeded() {
            task.has_committed(false);
        }
        let outcome = outcome.with(OUTPUT, DataType::Text, output);
        Ok(if is_cut { outcome.with(OUTPUT_IS_CUT, DataType::Boolean, true) } else { outcome })
    }
}
