//! `connections test --thorough`, which tries a database with ordinary jobs on scratch tables.
//!
//! No check asks which kind of database it has. What one may lack, it learns from the driver's traits or from a refusal.

mod checks;
mod jobs;
mod rows;
mod scratch;
mod verdict;

use checks::Check;
use clap::ValueEnum;
use longshore_director::report::Status;
use longshore_model::Result;
use longshore_model::context::CancellationToken;
use scratch::Scratch;
use verdict::{Finding, Report};

use crate::{output, signals};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Group {
    Types,
    Methods,
    Modes,
    Rejects,
    Rollback,
    Options,
    Reading,
}

impl Group {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// The findings end before the check that a stop has interrupted.
    fn run(self, scratch: &mut Scratch) -> Vec<Finding> {
        let checks: &[Check] = match self {
            Self::Types => return checks::types::run(scratch),
            Self::Methods => checks::methods::CHECKS,
            Self::Modes => checks::modes::CHECKS,
            Self::Rejects => checks::rejects::CHECKS,
            Self::Rollback => checks::rollback::CHECKS,
            Self::Options => checks::options::CHECKS,
            Self::Reading => checks::reading::CHECKS,
        };
        let finding = |(name, check): &Check| {
            let outcome = scratch.unless_stopped(check)?;
            Some(Finding { name, outcome: outcome.map(|()| scratch.notes()) })
        };
        checks.iter().map_while(finding).collect()
    }
}

/// An error means that no check could be started.
pub fn run(db: &str, schema: Option<&str>, only: &[Group]) -> Result<Status> {
    let stop = CancellationToken::new();
    signals::stop_on_signal(stop.clone())?;
    let mut scratch = Scratch::open(db, schema, stop.clone())?;
    output::say(&format!("the names of the scratch tables start with {}", scratch.prefix()));

    let readiness = scratch.check_rights();
    let mut report = Report::default();
    for group in Group::value_variants().iter().filter(|group| only.is_empty() || only.contains(group)) {
        if readiness.is_ok() && !stop.is_cancelled() {
            output::say(&format!("checking {}", group.name()));
            report.add(&group.name(), group.run(&mut scratch));
        }
    }
    let is_stopped = stop.is_cancelled();
    let leftovers = scratch.remove();

    let printed = readiness.and_then(|()| output::print(&report.text(is_stopped)));
    if let Err(error) = &printed {
        output::error(error, None);
    }
    for (table, error) in &leftovers {
        let error = error.clone().context(format!("cannot remove the scratch table {table}"));
        output::error(&error.help("drop it yourself, if it is there"), None);
    }
    Ok(match printed {
        _ if !leftovers.is_empty() => Status::PartlyCommitted,
        Err(_) => Status::Refused,
        Ok(()) if is_stopped || report.has_failures() => Status::Failed,
        Ok(()) => Status::Committed,
    })
}
