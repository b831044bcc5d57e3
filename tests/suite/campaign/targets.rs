//! What a job's targets hold, and whether the way that it ended is the truth about them.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use regex::Regex;

use super::workload::Workload;
use crate::harness::process::Outcome;
use crate::harness::{Profile, Sandbox};

const FILES: [&str; 2] = ["bad.csv", "out.csv"];

/// A run that has lost its server leaves one to the next.
pub fn is_staging_table(name: &str) -> bool {
    name.starts_with("longshore_staging_")
}

#[derive(Debug, PartialEq)]
pub struct Targets {
    /// By the name of the table or file: its number of rows, and a hash of them.
    rows: BTreeMap<String, (usize, u64)>,
    guards: Vec<String>,
    watermarks: Vec<String>,
    files: Vec<String>,
}

impl Targets {
    pub fn of(sandbox: &Sandbox, workload: &Workload) -> Self {
        // The state's own table names the run that wrote each row, so `state show` speaks for it.
        let tables =
            sandbox.db().tables().into_iter().filter(|name| name != "longshore_state" && !is_staging_table(name));
        let tables = tables.map(|name| (sandbox.db().query(&format!("select * from {name}")), name));
        let files = FILES.into_iter().filter(|name| sandbox.path(name).exists());
        let files = files.map(|name| (sandbox.read(name).lines().map(str::to_owned).collect(), name.to_owned()));
        let summary = |(mut rows, name): (Vec<String>, String)| {
            let mut hasher = DefaultHasher::new();
            rows.sort();
            rows.hash(&mut hasher);
            (name, (rows.len(), hasher.finish()))
        };
        let show = if workload.has_state() { "state show job.yaml" } else { "state show" };
        let state = sandbox.run(show).succeeds().stdout.clone();
        let is_of_the_value = |word: &&str| word.parse::<u64>().is_ok() || word.contains("unsettled");
        Self {
            rows: tables.chain(files).map(summary).collect(),
            guards: sandbox.db().query(&sandbox.profile().guards_query("a_id", "positive")),
            watermarks: state.split_whitespace().filter(is_of_the_value).map(str::to_owned).collect(),
            files: sandbox.files(),
        }
    }

    pub fn guards(&self) -> &[String] {
        &self.guards
    }

    /// The names of the targets that have changed. Each must have changed whole.
    #[track_caller]
    pub fn changed(&self, old: &Self, new: &Self) -> Vec<&str> {
        assert!(self.rows.keys().eq(new.rows.keys()), "the targets are {:?}", self.rows);
        let changed = self.rows.iter().filter(|(name, rows)| old.rows[*name] != **rows);
        let whole =
            changed.inspect(|(name, rows)| assert_eq!(new.rows[*name], **rows, "{name} is neither old nor new"));
        whole.map(|(name, _)| name.as_str()).collect()
    }
}

pub struct Judge<'a> {
    pub old: &'a Targets,
    pub new: &'a Targets,
    pub profile: Profile,
    pub is_sequence: bool,
}

impl Judge<'_> {
    pub fn hear(&self, outcome: &Outcome, found: &Targets) {
        match outcome.status.code() {
            Some(0) => assert_eq!(found, self.new, "{outcome}"),
            Some(1 | 2) => assert_eq!(found, self.old, "{outcome}"),
            Some(3) | None => self.hear_of_a_part(outcome, found),
            Some(_) => panic!("no such exit status is promised\n{outcome}"),
        }
    }

    fn hear_of_a_part(&self, outcome: &Outcome, found: &Targets) {
        let due = self.new.changed(self.old, self.new);
        let changed = found.changed(self.old, self.new);
        let was_killed = outcome.status.code().is_none();
        if !self.is_sequence {
            let tables = |names: &[&str]| names.iter().filter(|name| !FILES.contains(name)).count();
            assert!(changed.is_empty() || tables(&changed) == tables(&due), "only {changed:?} changed\n{outcome}");
        }
        if found.guards != self.old.guards {
            assert_eq!(self.profile.atomic_emptying(), "clear", "only DDL that commits may stand\n{outcome}");
            assert!(was_killed || outcome.stderr.contains("recover"), "{:?} are left\n{outcome}", found.guards);
        }
        for name in due.iter().filter(|_| !was_killed) {
            let subject = match FILES.contains(name) {
                _ if self.is_sequence => format!("the step {}", name.trim_end_matches(".csv")),
                true => format!("file {name}"),
                false => "database [^,]*?".to_owned(),
            };
            let says = |verb| Regex::new(&format!("(?:but|and) {subject} {verb}")).unwrap().is_match(&outcome.stderr);
            let is_true = says("may") || says("was committed") == changed.contains(name);
            assert!(is_true, "{changed:?} changed, which the message does not say of {name}\n{outcome}");
        }
    }
}
