//! Planning a read that depends on its `before_sql`. Planning changes nothing, so the script's settings and
//! definitions run on a connection that is then closed without a commit. Its other statements do not run.

use longshore_model::{Error, Result};

use super::OwnSession;
use crate::driver::ReadSession;
use crate::sql::{Footprint, Name, Words};
use crate::steps::Step;
use crate::{Relation, TableId, TableName, plan};

pub struct Rehearsal {
    pub session: Box<dyn ReadSession>,
    /// What was left out, and may be why a table is missing.
    gap: Option<String>,
}

/// Whether tables that the script makes from a query need their rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    Wanted,
    Unwanted,
}

impl Rehearsal {
    pub fn of(own: &OwnSession, rows: Rows) -> Result<Self> {
        let mut gap = None;
        let mut statements = Vec::new();
        for (step, footprint) in &own.script {
            match stand_in(own, step, footprint, rows)? {
                Some(sql) => statements.push((step, sql)),
                None if matches!(footprint, Footprint::Definition { made: Some(_), .. } | Footprint::Unknown) => {
                    gap = Some(CANNOT_REHEARSE.to_owned());
                }
                None => {}
            }
        }
        // A statement may fail only because an earlier one was left out, so the run itself is left to judge it. A
        // failure can end the transaction, so the rehearsal starts over.
        loop {
            let mut session = own.database.read_session()?;
            let mut outcomes = statements.iter().map(|(_, sql)| session.execute(sql)).enumerate();
            let Some((position, Err(error))) = outcomes.find(|(_, outcome)| outcome.is_err()) else {
                return Ok(Self { session, gap });
            };
            own.stage.context.check_cancelled()?;
            gap = Some(statements.remove(position).0.failure(error).message().to_owned());
        }
    }

    /// Adds to an error of planning what the rehearsal could not do.
    pub fn explain(&self, error: Error) -> Error {
        self.gap.iter().fold(error, Error::help)
    }
}

const CANNOT_REHEARSE: &str = "if before_sql makes what is read, the job cannot be planned without committing that: \
    make it once beforehand, and let before_sql fill it";

/// What runs in the statement's place, if anything can without a lasting effect.
fn stand_in(own: &OwnSession, step: &Step, footprint: &Footprint, rows: Rows) -> Result<Option<String>> {
    let dialect = own.database.dialect();
    let syntax = dialect.syntax();
    let words = Words::of(&step.sql, syntax);
    Ok(match footprint {
        Footprint::Setting => Some(step.sql.clone()),
        Footprint::Definition { .. } if dialect.has_transactional_ddl() => {
            let empty = words.without_data().filter(|_| syntax.dollar_quotes && rows == Rows::Unwanted);
            empty.or_else(|| Some(step.sql.clone()))
        }
        // On MariaDB a temporary table commits nothing, and hides the table of its name.
        Footprint::Definition { made: Some(made), is_temporary } if syntax.mysql_comments => {
            let stays = !is_temporary && words.has("exists") && own.database.find_table(&table_name(made))?.is_some();
            words.as_temporary_table().filter(|_| !stays)
        }
        Footprint::Definition { .. } | Footprint::Shared | Footprint::Unknown => None,
    })
}

pub fn table_name(name: &Name) -> TableName {
    let mut parts = name.parts.iter().rev().cloned();
    let name = parts.next().unwrap_or_default();
    TableName { name, schema: parts.next() }
}

impl OwnSession {
    /// What `name` stands for once the script has run.
    pub fn relation(&self, name: &TableName) -> Result<Relation> {
        let all_of = |table: &str| Relation::Query(format!("SELECT * FROM {table}"));
        let is_meant = |made: &&Name| {
            let schemas = table_name(made).schema.zip(name.schema.as_ref());
            made.folded() == name.name.to_lowercase()
                && schemas.is_none_or(|(made, meant)| made.eq_ignore_ascii_case(meant))
        };
        let mut made = self.script.iter().filter_map(|(_, footprint)| match footprint {
            Footprint::Definition { made, .. } => made.as_ref(),
            _ => None,
        });
        if let Some(made) = made.rfind(is_meant) {
            return Ok(all_of(&made.sql));
        }

        let as_written = TableId { schema: name.schema.clone(), name: name.name.clone() };
        let as_written = all_of(&self.database.dialect().table(&as_written));
        let syntax = self.database.dialect().syntax();
        // The catalog, which other connections ask, does not show what the script alters.
        let alters = |(step, _): &(Step, Footprint)| {
            let words = Words::of(&step.sql, syntax);
            words.starts_with("alter") && words.tables().iter().any(|table| is_meant(&table))
        };
        if self.script.iter().any(alters) {
            return Ok(as_written);
        }
        let schemas = match name.schema {
            Some(_) => Vec::new(),
            None => Rehearsal::of(self, Rows::Unwanted)?.session.schemas()?,
        };
        let mut places: Vec<_> =
            schemas.into_iter().map(|schema| TableName { schema: Some(schema), ..name.clone() }).collect();
        if places.is_empty() {
            places.push(name.clone());
        }
        for place in &places {
            if let Some(table) = plan::find_table(&*self.database, place)? {
                return Ok(Relation::Table(Box::new(table.without_invisible_columns())));
            }
        }
        Ok(as_written)
    }
}
