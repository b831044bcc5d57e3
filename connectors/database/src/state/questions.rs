//! Short questions about the rows of a table or query, in SQL that every database takes.

use longshore_model::watermark::spelled;
use longshore_model::{Error, Result};

use crate::catalog::ask;
use crate::driver::{Bound, Dialect, Reader};
use crate::{Select, TableColumn};

/// Whether a row of `select` meets `condition`. The database stops at the first that does.
pub fn exists(
    reader: &mut dyn Reader,
    dialect: &dyn Dialect,
    select: &Select,
    condition: Option<&str>,
) -> Result<bool> {
    let rows = select.unordered(dialect, "1 AS found", condition);
    // Databases differ on a SELECT without a table, and all give one row for a count.
    let one_row = select.unordered(dialect, "COUNT(*) AS counted", Some("1 = 0"));
    let answer =
        ask(reader, &format!("SELECT CASE WHEN EXISTS ({rows}) THEN '1' ELSE '0' END FROM ({one_row}) one_row"))?;
    Ok(answer.iter().any(|[answer]| answer == "1"))
}

/// `MIN` or `MAX` of `column` over the rows of `select` that meet `condition`, in the standard format.
pub fn extreme(
    reader: &mut dyn Reader,
    dialect: &dyn Dialect,
    select: &Select,
    (function, column): (&str, &TableColumn),
    condition: Option<&str>,
) -> Result<Option<String>> {
    let name = dialect.quote(&column.column.name);
    let inner = select.unordered(dialect, &format!("{function}({name}) AS {name}"), condition);
    let query = Bound::plain(format!("SELECT {} FROM ({inner}) extreme", dialect.selected(column)));
    let result = TableColumn { column: column.column.clone().with_nullable(true), ..column.clone() };
    let mut value = None;
    reader.query(&query, &[], &[result], &mut |found, faults| {
        if let Some((_, fault)) = faults.iter().next() {
            return Err(Error::new(&fault.reason));
        }
        if found.num_rows() > 0 && found.column(0).is_valid(0) {
            value = Some(spelled(found.column(0), 0, column.column.data_type)?);
        }
        Ok(())
    })?;
    Ok(value)
}
