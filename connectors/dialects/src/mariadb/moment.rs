//! Several snapshots that see some tables alike.
//!
//! The server lets no session adopt another's snapshot. But while a table is locked for reading, no transaction has a change
//! of it to commit. So all snapshots that are taken meanwhile see the same rows in it.

use longshore_database::TableId;
use longshore_database::catalog::ask;
use longshore_database::driver::{Dialect, ReadSession};
use longshore_model::Result;

use crate::connection::Connection;
use crate::failure::Failure;

/// Writers queue behind a request for the lock, so it is soon given up. InnoDB's own lock is for the changes that a foreign
/// key passes on.
const BRIEF_WAITS: &str = "SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1, innodb_table_locks = ON";

/// Has `sessions` take their snapshots. False if `holder`, which is in a transaction, could not lock `tables` for that time.
pub fn take_snapshots_together(
    mut holder: Connection,
    tables: &[&TableId],
    sessions: &mut [Box<dyn ReadSession>],
) -> Result<bool> {
    let locks: Vec<_> = tables.iter().map(|table| format!("{} READ", holder.flavor.table(table))).collect();
    let lock = format!("LOCK TABLES {}", locks.join(", "));
    match holder.execute(BRIEF_WAITS).and_then(|()| holder.execute(&lock)) {
        Ok(()) => {}
        // The user may lack the right, or a transaction that has written may stay open for long.
        Err(Failure::Driver { .. }) => return Ok(false),
        Err(Failure::Other(error)) => return Err(error),
    }
    for session in sessions {
        session.take_snapshot()?;
    }
    // The answer shows that the session, and so its lock, has lasted.
    Ok(holder.execute("UNLOCK TABLES").is_ok())
}

/// Whether a lock keeps all changes out. It does not where they come from other nodes by a way of their own.
pub fn lock_stops_all_writers(connection: &mut Connection) -> Result<bool> {
    let settings =
        ask(connection, "SHOW VARIABLES WHERE variable_name IN ('wsrep_on', 'innodb_read_only', 'version')")?;
    let is_distributed = |value: &str| value == "ON" || value.contains("TiDB") || value.contains("Vitess");
    Ok(!settings.iter().any(|[_name, value]| is_distributed(value)))
}
