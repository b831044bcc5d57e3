//! `recover`, which restores what killed jobs have left switched off.

use std::sync::Arc;

use indexmap::IndexMap;
use longshore_database::{Databases, Recovery, journalled};
use longshore_director::report::Status;
use longshore_model::Result;
use longshore_model::context::Context;

use crate::connectors::drivers;
use crate::output;
use crate::script::{bare_context, context_in};

/// A database, and where the journals of jobs with `state` are looked for.
pub struct Named {
    pub db: String,
    pub state: Option<String>,
    pub state_table: Option<String>,
}

impl Named {
    fn recover(&self, context: &Arc<Context>) -> Result<Recovery> {
        let mut databases = Databases::new(drivers());
        let table = databases.open_state(self.state.as_ref().unwrap_or(&self.db), self.state_table.as_deref(), context);
        // A database that was not named for its state need not be able to keep any.
        let table = if self.state.is_some() || self.state_table.is_some() { Some(table?) } else { table.ok() };
        if let Some(table) = &table {
            context.state.keep_in(table);
        }
        databases.recover(&self.db, context)
    }
}

/// Without a name, each database that a journal in the home folder names is tried, from the folder of its job.
pub fn recoveries(named: Option<&Named>) -> Result<Vec<Result<Recovery>>> {
    let context = bare_context()?;
    let mut outcomes: Vec<Result<Recovery>> = Vec::new();
    match named {
        Some(named) => outcomes.push(Ok(named.recover(&context)?)),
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
                    error.context(journal.db()).help("run longshore recover DB, and give DB its password")
                })
            }));
        }
    }
    Ok(outcomes)
}

pub fn run(named: Option<&Named>) -> Result<Status> {
    let mut status = Status::Committed;
    let mut is_quiet = true;
    for outcome in recoveries(named)? {
        let troubles = outcome.map_or_else(
            |error| vec![error],
            |recovery| {
                for table in &recovery.dropped {
                    output::say(&format!("dropped the staging table {table}"));
                }
                recovery.restored.iter().for_each(|what| output::say(&format!("restored {what}")));
                if recovery.in_use > 0 {
                    output::say("a job that is still running has indexes or constraints off, and will restore them");
                }
                is_quiet &= recovery.dropped.is_empty() && recovery.restored.is_empty() && recovery.in_use == 0;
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
