//! Refusing a read that row security may make partial, on a database that cannot be told to refuse it.

use longshore_model::connector::Stage;
use longshore_model::messages::Code;
use longshore_model::{Error, Result, names};

use super::OwnSession;
use crate::driver::Database;
use crate::sql::{Name, Words};
use crate::{Relation, Select, TableId, TableName, views};

/// It passes a read whose `session` has chosen the rows, since that is how a policy is meant to be used.
pub fn check(database: &dyn Database, select: &Select, session: Option<&OwnSession>, stage: &Stage) -> Result<()> {
    if session.is_some_and(OwnSession::chooses_rows) {
        return Ok(());
    }
    if let Some(right) = database.right_to_see_policies()? {
        let doubt = Error::new("this user cannot see whether a policy of row security hides rows of the read");
        let remedy = format!("grant it {right}, or set `allow_hidden_rows`");
        stage.context.warnings.add(&stage.name, Code::UnseenPolicies, doubt.help(remedy));
    }
    let narrowed = database.narrowed_tables()?;
    if narrowed.is_empty() {
        return Ok(());
    }
    let (mut read, mut texts) = (Vec::new(), Vec::from_iter(select.filter.as_deref()));
    match &select.from {
        Relation::Table(table) => read.extend(views::reached(database, table)?),
        Relation::Query(query) => texts.push(query),
    }
    for name in texts.into_iter().flat_map(|sql| Words::of(sql, database.dialect().syntax()).tables()) {
        read.extend(named_by(&name, database, &narrowed)?);
    }
    let Some(table) = read.iter().find(|table| narrowed.contains(table)) else { return Ok(()) };
    let remedy = "connect as a user that it exempts, choose the rows in `before_sql`, or set `allow_hidden_rows`";
    let problem = format!("a policy of row security may hide rows of {}", names::quote_value(&table.to_string()));
    Err(Error::new(problem).help(remedy).at(select.option()))
}

/// There are none if it is the name of a WITH clause, or of something in another database.
fn named_by(name: &Name, database: &dyn Database, narrowed: &[TableId]) -> Result<Vec<TableId>> {
    let mut parts = name.parts.iter().rev().cloned();
    let name = TableName { name: parts.next().unwrap_or_default(), schema: parts.next() };
    match database.find_table(&name) {
        Ok(found) => found.map_or(Ok(Vec::new()), |table| views::reached(database, &table)),
        // The name may be a column's, so this is no failure. It may also be a table that the catalog cannot describe.
        Err(_) => Ok(narrowed.iter().filter(|table| table.name.eq_ignore_ascii_case(&name.name)).cloned().collect()),
    }
}
