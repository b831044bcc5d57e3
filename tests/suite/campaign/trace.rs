//! The system calls by which a job makes things last, and a pause after one of them. Both come from strace.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::process::Command;

use regex::Regex;
use tempfile::NamedTempFile;

const LASTING: &str = "fsync,fdatasync,?rename,renameat,renameat2,linkat,?unlink,unlinkat";
const PAUSE: &str = "150ms";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    name: String,
    /// Among those of its name in its thread, as strace counts them.
    number: usize,
}

pub struct Trace(NamedTempFile);

impl Trace {
    pub fn new() -> Self {
        Self(NamedTempFile::new().unwrap())
    }

    /// The process that this starts becomes `program`, and strace runs beside it.
    pub fn around(&self, program: &str, pause_after: Option<&Call>) -> Command {
        let mut strace = Command::new("strace");
        strace.args(["--daemonize", "--follow-forks", "--seccomp-bpf", "--quiet=all", "--signal=none", "--output"]);
        strace.arg(self.0.path()).arg(format!("--trace={LASTING}"));
        strace
            .args(pause_after.map(|Call { name, number }| format!("--inject={name}:delay_exit={PAUSE}:when={number}")));
        strace.arg(program);
        strace
    }

    pub fn has_paused(&self) -> bool {
        fs::read_to_string(&self.0).unwrap().contains("(DELAYED)")
    }

    pub fn calls(&self) -> Vec<Call> {
        let text = fs::read_to_string(&self.0).unwrap();
        let mut counts = HashMap::new();
        let mut calls = BTreeSet::new();
        for (_, [thread, name]) in
            Regex::new(r"(?m)^(\d+) +(\w+)\(").unwrap().captures_iter(&text).map(|found| found.extract())
        {
            let number = *counts.entry((thread, name)).and_modify(|count| *count += 1).or_insert(1);
            calls.insert(Call { name: name.to_owned(), number });
        }
        calls.into_iter().collect()
    }
}
