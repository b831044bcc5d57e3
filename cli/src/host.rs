//! What this program lends the Director.

use std::path::PathBuf;
use std::sync::Arc;

use longshore_database::routine;
use longshore_director::Host;
use longshore_model::Result;
use longshore_model::connector::CommitFailure;
use longshore_model::context::Context;
use longshore_model::parameters::Sql;
use longshore_runtime::Registry;

use crate::connectors::{drivers, registry};
use crate::{output, recover, script};

pub struct Program;

impl Host for Program {
    fn home(&self) -> Option<PathBuf> {
        script::home()
    }

    fn registry(&self) -> Registry {
        registry()
    }

    fn execute(
        &self,
        db: &str,
        statements: &[Sql],
        context: &Arc<Context>,
        before_commit: &dyn Fn() -> Result<()>,
    ) -> Result<(), CommitFailure> {
        routine::execute(drivers(), db, statements, context, before_commit)
    }

    fn query(&self, db: &str, query: &Sql, context: &Arc<Context>) -> Result<Option<String>> {
        routine::query(drivers(), db, query, context)
    }

    fn recover(&self) -> Vec<Result<String>> {
        let items = |outcome: Result<longshore_database::Recovery>| match outcome {
            Ok(own) => own.restored.iter().cloned().map(Ok).chain(own.troubles().map(Err)).collect(),
            Err(error) => vec![Err(error)],
        };
        recover::recoveries(None).unwrap_or_else(|error| vec![Err(error)]).into_iter().flat_map(items).collect()
    }

    fn say(&self, text: &str) {
        output::say(text);
    }
}
