//! Where the columns of the dimension come from.

use longshore_expr::Compiled;

use super::fields::Field;
use super::layout::{FLAG, FROM, Layout, SURROGATE, TO};
use crate::stages::ColumnLineage;

/// By position in the layout. `fields` has each with its position; the other columns are only in `table`.
pub fn traces<'a>(
    layout: &Layout,
    table: &str,
    fields: impl Iterator<Item = (usize, &'a Field)>,
    as_of: Option<&Compiled>,
) -> Vec<ColumnLineage> {
    let mut traces = vec![ColumnLineage::made(format!("from the table {table}")); layout.schema.columns().len()];
    for (position, field) in fields {
        let own = ColumnLineage::passed([(0, field.source)]);
        traces[position] = if field.is_previous() { own.by("the value before the last change") } else { own };
    }
    let start = as_of.map_or_else(|| ColumnLineage::made("the start of the run"), ColumnLineage::of);
    traces[layout.stamp(SURROGATE)] = ColumnLineage::made(format!("the surrogate key in the table {table}"));
    traces[layout.stamp(TO)] = start.clone().by("the end of the version");
    traces[layout.stamp(FROM)] = start;
    traces[layout.stamp(FLAG)] = ColumnLineage::made("whether the version is current");
    traces
}
