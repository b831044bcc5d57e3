//! The code pages of SQL Server's `char` and `varchar` columns.

use longshore_database::catalog::filled;
use longshore_database::{Capacity, TableColumn};
use longshore_dialects::Flavor;
use odbc_api::{Cursor, Nullable};

use crate::closing::Closing;
use crate::failure::Failure;
use crate::raw;

/// Gives those `columns` of the query `sql` that are not Unicode their code page.
pub fn add_to(
    columns: &mut [TableColumn],
    sql: &str,
    connection: &odbc_api::Connection<'_>,
    flavor: &Flavor,
) -> Result<(), Failure> {
    if !columns.iter().any(|column| ["char", "varchar", "text"].contains(&column.sql_type.as_str())) {
        return Ok(());
    }
    let question = filled(sql!("sqlserver/code_pages"), &[flavor.text_literal(sql)]);
    let Some(mut answer) = raw::query(connection, &question, &[], flavor)?.map(Closing::new) else { return Ok(()) };
    while let Some(mut row) = answer.next_row()? {
        let mut position = 0_i32;
        let mut code_page = Nullable::<i32>::null();
        row.get_data(1, &mut position)?;
        row.get_data(2, &mut code_page)?;
        let column = usize::try_from(position.saturating_sub(1)).ok().and_then(|at| columns.get_mut(at));
        let code_page = code_page.into_opt().and_then(|number| u16::try_from(number).ok());
        if let Some((column, code_page)) = column.zip(code_page) {
            column.capacity = Capacity::CodePage(code_page);
        }
    }
    Ok(())
}
