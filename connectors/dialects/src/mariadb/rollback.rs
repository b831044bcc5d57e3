//! Finding the writes that no rollback undoes, as in MyISAM tables.

use longshore_database::TableId;
use longshore_database::catalog::ask;
use longshore_model::Result;

use super::{split_name, unquoted};
use crate::connection::Connection;

/// The warning "Some non-transactional changed tables couldn't be rolled back".
const PARTIAL_ROLLBACK: &str = "1196";

/// A view counts as transactional unless a table under it is seen not to be. What the user may not see, and what
/// triggers write, is found only by [`last_rollback_was_partial`].
pub fn is_transactional(connection: &mut Connection, table: &TableId) -> Result<bool> {
    let flavor = connection.flavor;
    let mut found = vec![table.clone()];
    let mut next = 0;
    while let Some(table) = found.get(next) {
        for [has_rollback, definition] in ask(connection, &flavor.about(sql!("mariadb/rollback"), table))? {
            if has_rollback == "NO" {
                return Ok(false);
            }
            for named in tables_in(&definition) {
                if !found.contains(&named) {
                    found.push(named);
                }
            }
        }
        next += 1;
    }
    Ok(true)
}

/// What `view` selects from, if the user may see its definition.
pub fn under_view(connection: &mut Connection, view: &TableId) -> Result<Vec<TableId>> {
    let query = connection.flavor.about(sql!("mariadb/rollback"), view);
    Ok(ask(connection, &query)?.iter().flat_map(|[_has_rollback, definition]| tables_in(definition)).collect())
}

/// The server keeps a view's definition with each table as `` `schema`.`name` ``, after FROM, JOIN or a bracket. Some
/// columns look the same, and are then not found in the catalog.
fn tables_in(definition: &str) -> Vec<TableId> {
    let table_at = |(at, _)| {
        let (before, rest) = definition.split_at(at);
        let (schema, rest) = split_name(rest)?;
        let (name, rest) = split_name(rest.strip_prefix('.')?)?;
        let is_table = ["from ", "join ", "("].iter().any(|word| before.ends_with(word)) && !rest.starts_with('.');
        is_table.then(|| TableId { schema: Some(unquoted(schema)), name: unquoted(name) })
    };
    definition.match_indices('`').filter_map(table_at).collect()
}

/// Asked straight after a rollback. It is true once the transaction has changed any such table, even before the
/// savepoint that was rolled back to.
pub fn last_rollback_was_partial(connection: &mut Connection) -> Result<bool> {
    if connection.flavor.shows_warnings {
        return Ok(ask(connection, "SHOW WARNINGS")?.iter().any(|[_level, code]| code == PARTIAL_ROLLBACK));
    }
    connection.execute("GET DIAGNOSTICS CONDITION 1 @longshore_warning = MYSQL_ERRNO")?;
    let is_partial = ask(connection, "SELECT CAST(@longshore_warning AS CHAR)")? == [[PARTIAL_ROLLBACK]];
    if is_partial {
        // Where there is no warning, the variable would keep this value.
        connection.execute("SET @longshore_warning = NULL")?;
    }
    Ok(is_partial)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_names_its_tables() {
        let definition = "select `x`.`a` AS `a`,abs(`d`.`m`.`b`) AS `b` from (`d`.`m` join `e`.`a``b` `x` on(1))";
        let names: Vec<_> = tables_in(definition).iter().map(ToString::to_string).collect();
        assert_eq!(names, ["d.m", "e.a`b"]);
    }
}
