//! What the options of `read_db` come to: the rows to select, and the session and guard that its own SQL calls for.

use std::sync::Arc;

use longshore_model::connector::Stage;
use longshore_model::{Error, Result};

use super::{Guard, OwnSession};
use crate::driver::Database;
use crate::schedule::User;
use crate::steps::{Hooks, Step};
use crate::{ReadDb, Relation, Select};

pub struct SourceHooks {
    pub own: Hooks,
    /// The `after_sql` of the stage that `session` names.
    borrowed_after: Vec<Step>,
}

impl SourceHooks {
    /// `earlier` has the job's other readers of this database, so far.
    pub fn plan(options: &ReadDb, database: &Arc<dyn Database>, earlier: &[User], stage: &Stage) -> Result<Self> {
        let before = (&options.before_sql[..], options.before_sql_file.as_deref());
        let after = (&options.after_sql[..], options.after_sql_file.as_deref());
        let mut own = Hooks::new(before, after, database.dialect(), stage)?;
        let Some(name) = &options.session else {
            own.session = OwnSession::if_needed(database, &own.before, stage)?;
            return Ok(Self { own, borrowed_after: Vec::new() });
        };
        if !own.before.is_empty() {
            let error = Error::new(format!("this stage reads in the session of {name:?}, and so has no `before_sql`"));
            return Err(error.help("move the statements to that stage").at("session"));
        }
        let is_named = |reader: &&User| reader.stage.name == *name && Arc::ptr_eq(&reader.database, database);
        let named = earlier.iter().find(is_named).ok_or_else(|| {
            Error::new(format!("no earlier read_db stage of this `db` is named {name:?}"))
                .help("name a stage that stands above this one, with the same `db`")
                .at("session")
        })?;
        own.session = named.hooks.session.clone();
        Ok(Self { own, borrowed_after: named.hooks.after.clone() })
    }

    /// Holds `after_sql` to the rows of `select`, which is all that the stage reads.
    pub fn guarding(mut self, select: &Select, database: &Arc<dyn Database>, stage: &Stage) -> Result<Hooks> {
        if select.needs_snapshot {
            self.borrowed_after.extend(self.own.after.iter().cloned());
            let session = self.own.session.as_ref();
            self.own.guard = Guard::if_needed(database, session, select, &self.borrowed_after, &stage.name)?;
        }
        Ok(self.own)
    }
}

/// Whether the option `only` makes a difference. Other databases would not know the word.
pub fn is_only(options: &ReadDb, from: &Relation, database: &dyn Database) -> Result<bool> {
    match from {
        _ if !options.only => Ok(false),
        Relation::Table(table) => Ok(database.inheritance()?.iter().any(|[parent, _]| *parent == table.id)),
        Relation::Query(_) => Err(Error::new("`only` is for a table of the catalog")
            .help("remove it, and write ONLY in a `query`")
            .at("only")),
    }
}
