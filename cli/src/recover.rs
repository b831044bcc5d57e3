//! `recover`, which restores what killed jobs have left switched off.

use std::sync::Arc;

use indexmap::IndexMap;
use longshore_database::{Databases, Recovery, journalled};
use longshore_director::report::Status;
use longshore_model::Result;

use crate::connectors::drivers;
use crate::output;
use crate::script::{bare_context, context_in};

/// Without `db`, each database that a journal names is tried, from the folder of its job.
pub fn recoveries(db: Option<&str>) -> Result<Vec<Result<Recovery>>> {
    let context = bare_context()?;
    let mut outcomes: Vec<Result<Recovery>> = Vec::new();
    match db {
        Some(db) => outcomes.push(Ok(Databases::new(drivers()).recover(db, &context)?)),
        None => {
            let mut by_database = IndexMap::new();
            for journal in journalled(&context)? {
                match journal {
                    Ok(journal) => drop(by_database.insert(journal.identity().to_owned(), journal)),
                    Err(error) => outcomes.push(Err(error)),
                }
            }
            outcomes.extend(by_database.values().map(|journal| {
                let context = Arc::new(context_in(journal.folder())?);
                Databases::new(drivers()).recover(journal.db(), &context).map_err(|error| {
                    error.context(journal.db()).help("name the database with its password: longshore recover DB")
                })
            }));
        }
    }
    Ok(outcomes)
}

pub fn run(db: Option<&str>) -> Result<Status> {
    let (mut status, mut is_quiet) = (Status::Committed, true);
    for outcome in recoveries(db)? {
        let troubles = outcome.map_or_else(
            |error| vec![error],
            |recovery| {
                recovery.restored.iter().for_each(|what| output::say(&format!("restored {what}")));
                if recovery.in_use > 0 {
                    output::say("a job that is still running has indexes or constraints off, and will restore them");
                }
                is_quiet &= recovery.restored.is_empty() && recovery.in_use == 0;
                recovery.troubles().collect()
            },
        );
        troubles.iter().for_each(|error| output::error(error, None));
        status = if troubles.is_empty() { status } else { Status::Failed };
    }
    if is_quiet && status == Status::Committed {
        output::say("nothing to restore");
    }
    Ok(status)
}
