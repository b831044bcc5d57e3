//! The tests that cannot hold on a profile, from `tests/profiles/`. Each is shown as ignored, with its reason.

use std::collections::HashSet;
use std::fs;

use libtest_mimic::{Arguments, Trial};

use super::database::oracle_is_emulated;
use super::sandbox::files_under;
use super::{Profile, repository};

pub struct Exceptions(Vec<Exception>);

pub struct Exception {
    pub reason: String,
    /// Their whole names.
    pub tests: Vec<String>,
    /// One that does not apply to this run must still name real tests.
    pub applies: bool,
}

impl Exception {
    /// An exception of a profile holds for its variants too.
    fn covers(&self, test: &str) -> bool {
        // That profile is the emulator even where `oracle` is a real server.
        let applies = self.applies || test.ends_with(Profile::Oracle12.name());
        applies && names_of(test).iter().any(|name| self.tests.contains(name))
    }
}

/// The whole name of a test, with each name that its profile goes by.
fn names_of(test: &str) -> Vec<String> {
    let on_profile = test.rsplit_once("::").and_then(|(name, last)| {
        let profile = Profile::ALL.into_iter().find(|profile| profile.name() == last)?;
        Some(profile.names().iter().map(|profile| format!("{name}::{profile}")).collect())
    });
    on_profile.unwrap_or_else(|| vec![test.to_owned()])
}

impl Exceptions {
    pub fn of_profiles() -> Self {
        let mut all = Vec::new();
        for path in files_under(&repository("tests/profiles")) {
            let (profile, applies) = match path.file_stem().unwrap().to_str().unwrap() {
                "oracle_emulator" => (Profile::Oracle.name(), oracle_is_emulated()),
                profile => (profile, true),
            };
            all.extend(parse(&fs::read_to_string(&path).unwrap(), profile, applies));
        }
        Self(all)
    }

    pub fn extend(&mut self, more: impl IntoIterator<Item = Exception>) {
        self.0.extend(more);
    }

    /// Marks the excepted tests, and adds one that judges the exceptions themselves.
    pub fn apply(&self, trials: Vec<Trial>) -> Vec<Trial> {
        let faults = self.faults(&trials);
        let judge = move || if faults.is_empty() { Ok(()) } else { Err(faults.join("\n").into()) };
        let is_excepted = |trial: &Trial| self.0.iter().any(|exception| exception.covers(trial.name()));
        let mark = |trial: Trial| if is_excepted(&trial) { trial.with_ignored_flag(true) } else { trial };
        trials.into_iter().map(mark).chain([Trial::test("profiles::each_exception_names_a_test", judge)]).collect()
    }

    /// The reasons for the tests that this run leaves out, to follow its results.
    pub fn describe(&self, trials: &[Trial], arguments: &Arguments) -> String {
        let left_out = trials.iter().filter(|trial| !arguments.is_filtered_out(trial) && arguments.is_ignored(trial));
        let left_out: Vec<_> = left_out.map(Trial::name).filter(|_| !arguments.list).collect();
        let describe = |exception: &Exception| {
            let tests = left_out.iter().filter(|test| exception.covers(test));
            let tests: String = tests.map(|test| format!("    {test}\n")).collect();
            (!tests.is_empty()).then(|| format!("Not run: {}\n{tests}", exception.reason))
        };
        self.0.iter().filter_map(describe).collect()
    }

    fn faults(&self, trials: &[Trial]) -> Vec<String> {
        let names: HashSet<_> = trials.iter().flat_map(|trial| names_of(trial.name())).collect();
        let mut faults = Vec::new();
        for Exception { reason, tests, .. } in &self.0 {
            if tests.is_empty() || reason.is_empty() {
                faults.push(format!("an exception needs both a reason and a test: {reason}{}", tests.join(", ")));
            }
            let unknown = tests.iter().filter(|test| !names.contains(test.as_str()));
            faults.extend(unknown.map(|test| format!("tests/profiles excepts {test}, which is no test")));
        }
        faults
    }
}

/// A reason is one or more lines at the margin, and its tests are indented below it. `#` starts a comment.
fn parse(text: &str, profile: &str, applies: bool) -> Vec<Exception> {
    let lines: Vec<_> = text.lines().map(str::trim_end).filter(|line| !line.trim_start().starts_with('#')).collect();
    let is_test = |line: &&str| line.starts_with(char::is_whitespace);
    let paragraphs = lines.split(|line| line.is_empty());
    let exceptions =
        paragraphs.flat_map(|paragraph| paragraph.chunk_by(|above, below| !is_test(above) || is_test(below)));
    let exception = |lines: &[&str]| {
        let (tests, reason): (Vec<&str>, Vec<&str>) = lines.iter().copied().partition(is_test);
        let tests = tests.iter().map(|test| format!("{}::{profile}", test.trim())).collect();
        Exception { reason: reason.join(" "), tests, applies }
    };
    exceptions.map(exception).collect()
}
