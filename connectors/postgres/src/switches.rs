//! The indexes and constraints that a load drops, and makes again.

use longshore_database::driver::{Dialect, Switch, SwitchKind, Switching};
use longshore_database::{Table, TableId};
use longshore_model::Result;
use tokio_postgres::types::Type;

use crate::connection::Connection;

pub fn of(connection: &mut Connection, dialect: &dyn Dialect, table: &Table, wanted: Switching) -> Result<Vec<Switch>> {
    let name = dialect.table(&table.id);
    let mut switches = Vec::new();
    let kinds = [
        (wanted.constraints, SwitchKind::Constraint, sql!("constraints")),
        (wanted.indexes, SwitchKind::Index, sql!("indexes")),
    ];
    for (_, kind, query) in kinds.into_iter().filter(|(is_wanted, ..)| *is_wanted) {
        for row in connection.query(query, &[(&name, Type::TEXT)])? {
            if !(wanted.keeps_unique && row.get("is_unique")?) {
                let name = row.get("name")?;
                let off = vec![row.get("off")?];
                let on = row.get("on")?;
                switches.push(Switch { kind, table: table.id.clone(), name, off, on, fallback: Vec::new() });
            }
        }
    }
    Ok(switches)
}

pub fn is_restored(connection: &mut Connection, dialect: &dyn Dialect, table: &TableId, name: &str) -> Result<bool> {
    let parameters = [(&dialect.table(table) as _, Type::TEXT), (&name as _, Type::TEXT)];
    connection.query_one(sql!("is_restored"), &parameters)?.get("is_restored")
}
