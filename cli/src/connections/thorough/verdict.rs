//! What a check has found, and the table of all findings.

use longshore_director::report::cause;
use longshore_model::{Error, ErrorKind, names};

use crate::output;

pub type Checked<T = ()> = Result<T, Problem>;

/// Why a check did not pass. All but the first count as failures.
#[derive(Clone)]
pub enum Problem {
    /// The database has no such thing, and Longshore has said so in these words.
    Unsupported(String),
    /// A job was refused before any data moved.
    NotPlanned(Error),
    Failed(Error),
}

impl Problem {
    pub fn failed(what: impl std::fmt::Display) -> Self {
        Self::Failed(Error::new(what))
    }

    /// Whether Longshore itself has refused a job for this option. A query that the database refuses is a fault.
    pub fn is_refusal_of(&self, option: &str) -> bool {
        matches!(self, Self::NotPlanned(error) if error.kind() == ErrorKind::Other && error.option() == [option])
    }

    /// For an option that not every database has.
    pub fn unless_lacking(self, option: &str) -> Self {
        match &self {
            Self::NotPlanned(error) if self.is_refusal_of(option) => Self::Unsupported(error.message().to_owned()),
            _ => self,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Fails a check with `complaint` unless the condition `holds`.
pub fn ensure(holds: bool, complaint: impl std::fmt::Display) -> Checked {
    if holds { Ok(()) } else { Err(Problem::failed(complaint)) }
}

pub struct Finding {
    pub name: &'static str,
    /// A check that has passed has a note, which may be empty.
    pub outcome: Checked<String>,
}

impl Finding {
    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Err(Problem::NotPlanned(_) | Problem::Failed(_)))
    }
}

#[derive(Default)]
pub struct Report {
    rows: Vec<Vec<String>>,
    /// The whole message of each failure, since the table would cut it short.
    failures: Vec<String>,
    refused: usize,
}

impl Report {
    pub fn add(&mut self, group: &str, findings: Vec<Finding>) {
        for Finding { name, outcome } in findings {
            let (result, note) = match outcome {
                Ok(note) => ("passed", note),
                Err(Problem::Unsupported(reason)) => {
                    self.refused += 1;
                    ("refused", reason)
                }
                Err(Problem::NotPlanned(error) | Problem::Failed(error)) => {
                    self.failures.push(output::covered(&format!("{group}, {name}: {}\n", cause(&error, None))));
                    ("FAILED", "see below".to_owned())
                }
            };
            // A note is masked before it is cut, since a part of a password would not be found.
            self.rows.push(vec![group.to_owned(), name.to_owned(), result.to_owned(), output::covered(&note)]);
        }
    }

    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn text(&self, is_stopped: bool) -> String {
        let table = output::table(["group", "check", "result", "note"].map(|name| (name, false)), self.rows.clone());
        let failures = if self.has_failures() { format!("{}\n", self.failures.concat()) } else { String::new() };
        let failed = self.failures.len();
        let passed = self.rows.len() - self.refused - failed;
        format!(
            "\n{table}\n\n{failures}{}{}: {passed} passed, {} refused, {failed} failed\n",
            if is_stopped { "stopped after " } else { "" },
            names::counted(self.rows.len() as u64, "check"),
            self.refused
        )
    }
}

#[cfg(test)]
mod tests {
    use longshore_model::DatabaseError;

    use super::*;

    #[test]
    fn only_our_own_refusal_of_the_option_counts_as_a_lack() {
        let is_lacking = |problem: Problem| matches!(problem.unless_lacking("indexes"), Problem::Unsupported(_));
        let of_database = Error::from_database("bad query", DatabaseError { state: None, number: Some(1) });
        assert!(is_lacking(Problem::NotPlanned(Error::new("no such thing").at("indexes"))));
        assert!(!is_lacking(Problem::NotPlanned(Error::new("no such table").at("table"))));
        assert!(!is_lacking(Problem::NotPlanned(of_database.at("indexes"))));
        assert!(!is_lacking(Problem::Failed(Error::new("cannot restore").at("indexes"))));
    }
}
