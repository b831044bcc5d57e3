//! The tables that a write through a view may reach.

use longshore_model::Result;

use crate::catalog::inspect;
use crate::driver::Database;
use crate::rules::about;
use crate::{Table, TableId};

/// `table` itself and, if it is a view, all that is under it at any depth.
pub(crate) fn reached(database: &dyn Database, table: &Table) -> Result<Vec<TableId>> {
    let mut found = vec![table.id.clone()];
    let mut next = 0;
    while let Some(view) = found.get(next).filter(|_| table.is_view) {
        for under in database.under_view(view)? {
            if !found.contains(&under) {
                found.push(under);
            }
        }
        next += 1;
    }
    Ok(found)
}

/// [`Database::under_view`] for a database whose catalog lists what a view depends on.
pub fn listed_under(database: &(impl Database + ?Sized), view: &TableId) -> Result<Vec<TableId>> {
    let dialect = database.dialect();
    let Some(query) = dialect.write_rules().under_view else { return Ok(Vec::new()) };
    let id = |[schema, name]: [String; 2]| TableId::from_catalog(&schema, &name, dialect);
    Ok(inspect(database, &about(query, view, dialect)?)?.into_iter().map(id).collect())
}
