//! `schedules.yaml`, and starting what is due.

use std::path::Path;

use chrono::{DateTime, TimeDelta, Timelike, Utc};
use chrono_tz::Tz;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use longshore_job::{Arguments, Document};
use longshore_model::parameters::{Parameter, ParameterType, Parameters};
use longshore_model::{DataType, Error, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::history::{History, Run, RunFilter, RunStatus};
use crate::launch::Launch;
use crate::report::spelled;

pub const FILE: &str = "schedules.yaml";
/// A run that cannot start within this has been missed.
const PUNCTUAL: TimeDelta = TimeDelta::seconds(60);

#[derive(Deserialize)]
struct Options {
    path: String,
    cron: String,
    time_zone: Option<String>,
    #[serde(default)]
    params: Arguments,
    #[serde(default)]
    missed: Missed,
    #[serde(default)]
    paused: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Missed {
    #[default]
    Latest,
    All,
    Skip,
}

pub struct Schedule {
    name: String,
    options: Options,
    cron: Cron,
    zone: Tz,
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    pub path: String,
    pub cron: String,
    pub in_words: String,
    pub time_zone: String,
    /// `None` while it is paused.
    pub next: Option<String>,
    pub last_run: Option<Run>,
}

impl Schedule {
    /// A faulty one does not keep the others from running.
    pub fn all(folder: &Path) -> Vec<Result<Self>> {
        let path = folder.join(FILE);
        match path.exists().then(|| Document::read_each(&path)).transpose() {
            Ok(all) => {
                let checked = |(name, options): (String, Result<_>)| {
                    Self::new(&name, options?).map_err(|error| error.context(format!("{FILE}: {name}")))
                };
                all.into_iter().flatten().map(checked).collect()
            }
            Err(error) => vec![Err(error)],
        }
    }

    fn new(name: &str, options: Options) -> Result<Self> {
        let cron =
            CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(&options.cron).map_err(
                |error| {
                    Error::new(format!("{:?} is no cron expression: {error}", options.cron))
                        .help("write minute, hour, day, month and weekday, as in 30 2 * * 1-5")
                },
            )?;
        let zone = options.time_zone.as_deref().map_or(Ok(Tz::UTC), longshore_job::zone)?;
        let schedule = Self { name: name.to_owned(), options, cron, zone };
        schedule.after(Utc::now()).ok_or_else(|| Error::new(format!("{:?} never comes", schedule.options.cron)))?;
        schedule.arguments(Utc::now()).map(|_| schedule)
    }

    fn after(&self, moment: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.cron
            .find_next_occurrence(&moment.with_nanosecond(0)?.with_timezone(&self.zone), false)
            .ok()
            .map(|own| own.to_utc())
    }

    /// The time to see to next, if that has come.
    fn due(&self, handled_until: DateTime<Utc>, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let first = self.after(handled_until).filter(|first| *first <= now)?;
        let latest = self.cron.find_previous_occurrence(&now.with_nanosecond(0)?.with_timezone(&self.zone), true).ok();
        Some(latest.filter(|_| self.options.missed != Missed::All).map_or(first, |latest| latest.to_utc().max(first)))
    }

    fn arguments(&self, due: DateTime<Utc>) -> Result<Arguments> {
        let local = due.with_timezone(&self.zone);
        let times = [
            ("date", DataType::Date, local.date_naive().to_string()),
            ("previous_date", DataType::Date, (local.date_naive() - TimeDelta::days(1)).to_string()),
            ("time", DataType::TimestampTz, local.to_rfc3339_opts(chrono::SecondsFormat::Secs, false)),
        ];
        let parameter = |(name, kind, text): (&str, _, String)| {
            Ok((name.to_owned(), Parameter::new(name, ParameterType::Value(kind), &text, self.zone)?))
        };
        let times = Parameters(times.into_iter().map(parameter).collect::<Result<_>>()?);
        let resolved = |(name, own): (&String, &String)| {
            Ok((
                name.clone(),
                times
                    .substitute_in_address(own)
                    .map_err(|error| error.help("a schedule has ${date}, ${previous_date} and ${time}"))?,
            ))
        };
        self.options.params.iter().map(resolved).collect()
    }

    fn file(&self, folder: &Path) -> Result<String> {
        let file = crate::serve::inside(folder, &self.options.path)
            .map_err(|error| error.context(format!("{FILE}: {}", self.name)))?;
        Ok(file.display().to_string())
    }

    pub fn listed(&self, folder: &Path, history: &History) -> Result<Listed> {
        Ok(Listed {
            name: self.name.clone(),
            path: self.options.path.clone(),
            cron: self.options.cron.clone(),
            in_words: self.cron.describe(),
            time_zone: self.zone.name().to_owned(),
            next: self.after(Utc::now()).filter(|_| !self.options.paused).map(spelled),
            last_run: history.last_of_schedule(&self.name, &self.file(folder)?)?,
        })
    }

    /// Starts a run if one is due and none of the file is running. Gives words for what it has done.
    pub fn see_to(&self, folder: &Path, history: &History) -> Result<Option<String>> {
        let (Self { name, options, .. }, now, place) = (self, Utc::now(), folder.to_string_lossy());
        let rule = if options.paused { "paused".to_owned() } else { format!("{} {}", options.cron, self.zone) };
        let until =
            DateTime::from_timestamp_millis(history.handled_until(&place, name, &rule, now.timestamp_millis())?);
        let Some(due) = until.filter(|_| !options.paused).and_then(|until| self.due(until, now)) else {
            return Ok(None);
        };
        let handled = |words: String| {
            history.set_handled(&place, name, &rule, due.timestamp_millis()).map(|()| Some(format!("{name}: {words}")))
        };

        history.notice_crashes()?;
        let running =
            RunFilter { file: Some(self.file(folder)?), status: Some(RunStatus::Running), ..RunFilter::default() };
        let is_busy = !history.runs(&running)?.is_empty();
        let when = due.with_timezone(&self.zone);
        // It tells whether a server started this run, and was killed before it could note that.
        let token = hex::encode(&Sha256::digest(format!("{place}\n{name}\n{due}"))[..16]);
        if let Some(run) = history.run_with_token(&token)? {
            return handled(format!("run {} is that of {when}", run.id));
        } else if options.missed == Missed::Skip && (is_busy || now - due > PUNCTUAL) {
            return handled(format!("the run of {when} is skipped"));
        } else if is_busy {
            return Ok(None);
        }
        let launch = Launch {
            parameters: self.arguments(due)?,
            token: Some(token),
            schedule: Some(name.clone()),
            ..Launch::default()
        };
        handled(match launch.detached(folder, options.path.as_ref(), history) {
            Ok(run) => format!("started run {run}, for {when}"),
            Err(error) => format!("the run of {when} did not start: {error}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(cron: &str, missed: Missed) -> Schedule {
        let params = Arguments::from([("day".to_owned(), "${previous_date:%yyyy%mm%dd} ${time}".to_owned())]);
        let time_zone = Some("Europe/Berlin".to_owned());
        Schedule::new(
            "a",
            Options { path: String::new(), cron: cron.to_owned(), time_zone, params, missed, paused: false },
        )
        .unwrap()
    }

    fn utc(text: &str) -> DateTime<Utc> {
        format!("2026-{text}:00Z").parse().unwrap()
    }

    /// The times in UTC that a server runs, if it looks every `minutes`.
    fn runs(schedule: &Schedule, from: &str, to: &str, minutes: i64) -> Vec<String> {
        let mut handled = utc(from);
        let mut now = utc(from) + TimeDelta::milliseconds(250);
        let mut runs = Vec::new();
        while now < utc(to) {
            now += TimeDelta::minutes(minutes);
            while let Some(due) = schedule.due(handled, now) {
                runs.push(due.format("%d %H:%M").to_string());
                handled = due;
            }
        }
        runs
    }

    #[test]
    fn a_time_that_the_clocks_skip_or_repeat_runs_once() {
        let nightly = schedule("30 2 * * *", Missed::Latest);
        assert_eq!(runs(&nightly, "03-28T00:00", "03-30T12:00", 5), ["28 01:30", "29 01:00", "30 00:30"]);
        assert_eq!(runs(&nightly, "10-24T00:00", "10-26T12:00", 5), ["24 00:30", "25 00:30", "26 01:30"]);
        assert_eq!(
            runs(&schedule("30 2,14 * * *", Missed::Latest), "10-25T00:00", "10-25T20:00", 5),
            ["25 00:30", "25 13:30"]
        );
    }

    #[test]
    fn an_hourly_schedule_keeps_its_pace_when_the_clocks_change() {
        let hourly = schedule("0 * * * *", Missed::Latest);
        assert_eq!(runs(&hourly, "10-24T23:30", "10-25T02:30", 5), ["25 00:00", "25 01:00", "25 02:00"]);
        assert_eq!(runs(&hourly, "03-28T23:30", "03-29T02:30", 5), ["29 00:00", "29 01:00", "29 02:00"]);
    }

    #[test]
    fn after_a_long_pause_the_latest_runs_or_all_do() {
        let after_three_days =
            |missed| runs(&schedule("30 2 * * *", missed), "03-27T12:00", "03-27T13:00", 3 * 24 * 60);
        assert_eq!(after_three_days(Missed::Latest), ["30 00:30"]);
        assert_eq!(after_three_days(Missed::All), ["28 01:30", "29 01:00", "30 00:30"]);
    }

    #[test]
    fn parameters_have_the_time_that_was_due_in_its_zone() {
        let arguments = schedule("30 0 * * *", Missed::Latest).arguments(utc("01-31T23:30")).unwrap();
        assert_eq!(arguments["day"], "20260131 2026-02-01 00:30:00+01:00");
    }
}
