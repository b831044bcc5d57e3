//! `notify`.

mod mail;
mod webhook;

use longshore_model::context::Context;
use longshore_model::messages::Level;
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{Activity, Checking, Outcome, Task};
use crate::sequence::outcome::StepStatus;
use crate::waiting::unless_stopped;

const MOST_LISTED_STEPS: usize = 100;

/// Sends a mail, calls a webhook, or both.
#[derive(Deserialize, JsonSchema)]
pub struct Notify {
    /// The addresses to mail.
    #[serde(default)]
    to: Vec<String>,
    /// The sender's address. The default is `longshore@` and the first recipient's domain.
    from: Option<String>,
    /// A URL, or a name from `connections.yaml`. The default is the name `smtp`, or else `smtp://localhost`.
    smtp: Option<String>,
    /// A URL, or a name from `connections.yaml`, that gets a POST of JSON: `subject`, `text`, `sequence` and `run`.
    webhook: Option<String>,
    /// The default names the sequence, and a step that has failed.
    subject: Option<String>,
    /// The default says how each step has ended so far.
    text: Option<String>,
    /// Files to attach to the mail, of up to 10 MiB each.
    #[serde(default)]
    attach: Vec<String>,
}

/// No error shows it, since all of a webhook's may be a secret.
fn url(given: &str, schemes: [&str; 2], option: &str, context: &Context) -> Result<Url> {
    let text = context.connections.get(given).map_or(given, |own| own.url.expose());
    Url::parse(text).ok().filter(|url| schemes.contains(&url.scheme()) && url.has_host()).ok_or_else(|| {
        let error = Error::new(format!("`{option}` is neither a name from connections.yaml nor a URL"));
        error.help(format!("start it with {}:// or {}://", schemes[0], schemes[1])).at(option)
    })
}

/// The default subject and text.
fn summary(task: &Task) -> (String, String) {
    let ending = task.run.ending.lock();
    let name = &task.context.job;
    let mut ended =
        Vec::from_iter(ending.steps.values().filter(|step| step.attempts > 0 || step.outcome.error.is_some()));
    ended.retain(|own| !own.outcome.is_running());
    let failed = ended.iter().find(|own| own.outcome.status == StepStatus::Failed);
    let subject =
        failed.map_or_else(|| format!("{name}: {}", task.key), |failed| format!("{name}: {} failed", failed.key));
    let lines = ended.iter().skip(ended.len().saturating_sub(MOST_LISTED_STEPS)).map(|own| {
        format!(
            "{}: {}{}\n",
            own.key,
            own.outcome.status,
            own.outcome.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default()
        )
    });
    let more = task.run.setting.recording.id().map(|run| format!("\nlongshore log {run} has more.\n"));
    (subject, lines.chain(more).collect())
}

impl Activity for Notify {
    const NAME: &'static str = "notify";

    fn check(self, checking: &Checking) -> Result<Outcome> {
        if self.to.is_empty() && self.webhook.is_none() {
            return Err(Error::new("there is no one to notify").help("set `to` or `webhook`"));
        }
        let addresses = self.to.iter().map(|own| (own, "to")).chain(self.from.iter().map(|own| (own, "from")));
        // A parameter may be left empty where `when` tests for that.
        addresses
            .filter(|(own, option)| checking.knows(option) && !own.is_empty())
            .try_for_each(|(own, option)| mail::mailbox(own, option).map(drop))?;
        if !self.to.is_empty() && checking.knows("smtp") {
            mail::server(self.smtp.as_deref(), checking.context)?;
        }
        if let Some(given) = self.webhook.filter(|_| checking.knows("webhook")) {
            webhook::address(&given, checking.context)?;
        }
        Ok(Outcome::default())
    }

    fn run(mut self, task: &Task) -> Result<Outcome> {
        let (recording, context, (subject, text)) = (task.run.setting.recording, task.context.clone(), summary(task));
        let subject = recording.cover(&self.subject.take().unwrap_or(subject)).replace(char::is_control, " ");
        let text = recording.cover(&self.text.take().unwrap_or(text));
        let body =
            serde_json::json!({"subject": subject, "text": text, "sequence": context.job, "run": recording.id()});
        // Either is tried, even if the other fails.
        let send = move || {
            let mailed = mail::send(&self, &subject, &text, &context);
            Ok((mailed, self.webhook.iter().try_for_each(|given| webhook::post(given, &body, &context))))
        };
        let (mailed, posted) = unless_stopped(&task.context.cancel, send)?;
        // A refused recipient is no failure, since another attempt would mail the others twice.
        let warnings = mailed?;
        for warning in &warnings {
            task.tell(Level::Warning, warning);
        }
        posted.map(|()| Outcome::of(if warnings.is_empty() { StepStatus::Ok } else { StepStatus::Warnings }))
    }
}
