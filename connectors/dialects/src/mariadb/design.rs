//! Whether a new table can be made. That must be known before `replace` drops the old one, since DDL commits.

use longshore_database::Table;
use longshore_database::catalog::ask;
use longshore_database::driver::Dialect;
use longshore_model::{Error, Result};

use crate::connection::Connection;
use crate::failure::Failure;

/// The server's errors for the limits of a table, a name, a key, a column's length, the count of columns and a row.
const LIMITS: [i32; 11] = [1005, 1059, 1060, 1070, 1071, 1074, 1103, 1117, 1118, 1166, 1300];

pub fn check_design(connection: &mut Connection, table: &Table) -> Result<()> {
    let checked = check_key(connection, table).and_then(|()| check_limits(connection, table));
    checked.map_err(|error| error.context(format!("cannot create {}", table.id)))
}

fn check_key(connection: &mut Connection, table: &Table) -> Result<()> {
    if !table.primary_key.is_empty() {
        return Ok(());
    }
    let settings = ask(connection, sql!("mariadb/key_settings"))?;
    let is_on = |wanted: &str| settings.iter().any(|[name, value]| name == wanted && value == "ON");
    let demand = ["sql_require_primary_key", "innodb_force_primary_key"].into_iter().find(|name| is_on(name));
    match demand.filter(|_| !is_on("sql_generate_invisible_primary_key")) {
        None => Ok(()),
        Some(setting) => Err(Error::new(format!("it would have no primary key, and the server has {setting} on"))
            .help("set `method` to upsert and name its `keys`, or make the table yourself and load into that")),
    }
}

/// The limits depend on the engine and the settings, so the server judges a temporary table of the same design.
fn check_limits(connection: &mut Connection, table: &Table) -> Result<()> {
    let flavor = connection.flavor;
    match connection.execute(&table.create_statement(flavor).replacen("CREATE", "CREATE TEMPORARY", 1)) {
        Ok(()) => Ok(connection.execute(&format!("DROP TEMPORARY TABLE {}", flavor.table(&table.id)))?),
        Err(failure @ Failure::Driver { native, .. }) if LIMITS.contains(&native) => Err(Error::from(failure)
            .help("change the columns with `drop` and `rename`, give them smaller types, or make the table yourself")),
        // The user need not have the right to make one.
        Err(_) => Ok(()),
    }
}
