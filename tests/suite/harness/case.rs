//! Finds the `.case` files and runs each on every database, at several partition counts, on both routes, and some on
//! workers.

use std::path::Path;
use std::sync::Arc;
use std::{env, fs};

use libtest_mimic::Trial;

use super::needs::trial;
use super::profile::partition_counts;
use super::sandbox::files_under;
use super::steps::Step;
use super::trials::{Needs, attempt, name_on};
use super::workers::Workers;
use super::{Profile, Sandbox, repository};

/// The cases under these folders run on two workers too. `LONGSHORE_TEST_ON_WORKERS` can name others.
const ON_WORKERS: &str = "stages,dimensions,load";

pub fn trials() -> Vec<Trial> {
    let tests = repository("tests");
    let folders = env::var("LONGSHORE_TEST_ON_WORKERS").unwrap_or(ON_WORKERS.to_owned());
    let mut all = Vec::new();
    for path in files_under(&tests.join("cases")) {
        let file = path.strip_prefix(&tests).unwrap();
        let name = file.with_extension("").display().to_string().replace('/', "::");
        match Case::parse(file, &fs::read_to_string(&path).unwrap()).map(Arc::new) {
            Ok(case) => {
                let is_shared = folders.split(',').any(|folder| file.starts_with(Path::new("cases").join(folder)));
                for &profile in &case.profiles {
                    let alone = case.clone();
                    let shared = case.clone();
                    let run = move || {
                        partition_counts(profile).into_iter().try_for_each(|own| alone.run(profile, own, Way::Plain))
                    };
                    all.push(trial(name_on(&name, profile), run));
                    // With a password in their URL, only the coordinator would talk to the other databases.
                    if is_shared && matches!(profile, None | Some(Profile::Sqlite | Profile::Postgres)) {
                        let name = name_on(&name.replacen("cases", "cluster::cases", 1), profile);
                        all.push(trial(name, move || shared.run(profile, 2, Way::OnWorkers)));
                    }
                    // The input of a case is small, so by itself it takes the direct route.
                    if profile.is_some_and(|profile| also_runs_staged(profile, file)) {
                        let name = name_on(&format!("staged::{name}"), profile);
                        let case = case.clone();
                        all.push(trial(name, move || case.run(profile, 2, Way::Staged)));
                    }
                }
            }
            Err(fault) => all.push(Trial::test(name, move || Err(fault.into()))),
        }
    }
    all
}

/// The emulator is slow, so it stages only the cases that are about loading.
fn also_runs_staged(profile: Profile, file: &Path) -> bool {
    profile == Profile::Postgres || (profile == Profile::Oracle && file.starts_with("cases/load"))
}

/// A case that stands in no file of its own.
pub fn run_on_sqlite(text: &str) -> Result<(), String> {
    Case::parse(Path::new(""), text)?.run(Some(Profile::Sqlite), 1, Way::Plain)
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Plain,
    OnWorkers,
    Staged,
}

struct Case {
    profiles: Vec<Option<Profile>>,
    steps: Vec<Placed>,
}

struct Placed {
    /// The file, the line number and that line.
    place: String,
    step: Step,
    body: String,
    /// Where it is left out.
    not_on: Vec<Profile>,
}

impl Case {
    fn parse(file: &Path, text: &str) -> Result<Self, String> {
        let is_step = |line: &str| line.strip_prefix('@').is_some_and(|verb| verb.starts_with(char::is_alphabetic));
        let mut profiles = if text.contains("$DB") { Needs::EachProfile } else { Needs::NoDatabase }.profiles();
        let mut steps = Vec::new();
        let mut not_on = Vec::new();
        let mut lines = (1..).zip(text.split('\n')).skip_while(|(_, line)| !is_step(line)).peekable();
        while let Some((number, line)) = lines.next() {
            let body = std::iter::from_fn(|| lines.next_if(|(_, line)| !is_step(line)).map(|(_, line)| line));
            let body = body.collect::<Vec<_>>().join("\n").trim_end_matches('\n').to_owned();
            let place = format!("tests/{}:{number}: {line}", file.display());
            let (verb, names) = line.split_once(' ').unwrap_or((line, ""));
            if matches!(verb, "@only" | "@on" | "@unless" | "@sql") && !names.is_empty() {
                let named: Option<Vec<_>> = names.split_whitespace().map(Profile::named).collect();
                let named = named.ok_or(format!("{place}: unknown profile"))?.concat();
                let is_named = |profile: &Profile| {
                    named.contains(profile) || names.split_whitespace().any(|name| name == profile.database().name())
                };
                match verb {
                    "@only" => profiles = named.iter().copied().map(Some).collect(),
                    "@unless" => not_on.extend(Profile::ALL.into_iter().filter(is_named)),
                    _ => not_on.extend(Profile::ALL.into_iter().filter(|profile| !is_named(profile))),
                }
                if verb != "@sql" {
                    continue;
                }
            }
            let step = Step::parse(line).ok_or(format!("{place}: unknown step"))?;
            steps.push(Placed { place, step, body, not_on: std::mem::take(&mut not_on) });
        }
        let case = Self { profiles, steps };
        let runs = |&profile: &_| case.steps_on(profile).any(|placed| matches!(placed.step, Step::Run { .. }));
        if !case.profiles.iter().all(runs) {
            return Err(format!("tests/{}: on some profile it never runs the binary", file.display()));
        }
        Ok(case)
    }

    fn steps_on(&self, profile: Option<Profile>) -> impl Iterator<Item = &Placed> {
        self.steps.iter().filter(move |placed| profile.is_none_or(|profile| !placed.not_on.contains(&profile)))
    }

    fn run(&self, profile: Option<Profile>, partitions: usize, way: Way) -> Result<(), String> {
        let mut sandbox = attempt(|| sandbox_for(profile, partitions))?;
        // Workers write to a table only on the staged route.
        if way == Way::OnWorkers && profile == Some(Profile::Postgres) {
            // A case that is about where the password comes from must not find one in its environment.
            if !self.steps.iter().any(|placed| placed.body.contains("PGPASS")) {
                sandbox.share_postgres();
            }
            sandbox.set_env("LONGSHORE_ROUTE", "staged");
        }
        let workers = (way == Way::OnWorkers).then(|| attempt(|| Workers::start(&sandbox, &[""; 2]))).transpose()?;
        if way == Way::Staged {
            sandbox.set_env("LONGSHORE_ROUTE", "staged");
        }
        sandbox.run_flags = workers.as_ref().map(Workers::flag).unwrap_or_default();
        for Placed { place, step, body, .. } in self.steps_on(profile) {
            attempt(|| step.perform(&sandbox, &sandbox.expand(body), partitions))
                .map_err(|failure| format!("{place}\nwith --partitions {partitions}, {failure}"))?;
        }
        Ok(())
    }
}

/// Batches are tiny above one partition, so that a few rows are enough to reach them all.
pub fn sandbox_for(profile: Option<Profile>, partitions: usize) -> Sandbox {
    let sandbox = Sandbox::new(profile);
    if partitions > 1 {
        sandbox.set_env("LONGSHORE_BATCH_ROWS", "2");
    }
    sandbox
}
