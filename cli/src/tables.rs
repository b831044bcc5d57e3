//! `tables`.

use longshore_database::{Databases, TableName};
use longshore_model::Result;

use crate::connectors::drivers;
use crate::output;
use crate::script::bare_context;

/// One name to a line, as `table` takes it.
pub fn list(db: &str, schema: Option<&str>, with_views: bool) -> Result<()> {
    let tables = Databases::new(drivers()).tables(db, schema, &bare_context()?)?;
    let shown = tables.into_iter().filter(|table| with_views || !table.is_view);
    let mut lines: Vec<_> = shown.map(|table| TableName::from(table.id).spelled() + "\n").collect();
    lines.sort();
    output::print(&lines.concat())
}
