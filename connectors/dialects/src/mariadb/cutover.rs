//! Renaming tables so that no other session's row goes with an old one.
//!
//! During the load a guard holds each old table's lock for reading, and writers queue behind it. A guard lets go only
//! when the RENAME has joined that queue. The server serves it first, and the writers then find the new table.

use std::thread;
use std::time::{Duration, Instant};

use longshore_database::driver::{Cutover, Dialect, Rename, Session};
use longshore_model::{Error, Result};

use crate::connection::Connection;
use crate::failure::Failure;

const PAUSE: Duration = Duration::from_millis(1);
/// If the scout fails, the RENAME is taken to have joined every queue after this long.
const BLIND_WAIT: Duration = Duration::from_secs(1);
/// MariaDB's and MySQL's errors for a read that has waited too long.
const TIMED_OUT: [i32; 2] = [1205, 3024];

pub struct RenameTables {
    statement: String,
    /// For each table, children first: what drops its old one, and the moves that would put that back.
    endings: Vec<(Option<String>, String)>,
    /// Each with the quoted name of its table. None has two, since it could only let go of both at once.
    guards: Vec<(Connection, String)>,
    /// It is in no transaction, and finds out where the RENAME waits.
    scout: Option<Connection>,
}

impl RenameTables {
    pub fn begin(renames: &[Rename], dialect: &dyn Dialect, connect: &dyn Fn() -> Result<Connection>) -> Result<Self> {
        let mut moves = Vec::new();
        let mut old = Vec::new();
        let mut endings = Vec::new();
        for Rename { staging, table, retired, .. } in renames {
            let table = dialect.table(table);
            moves.extend(retired.iter().map(|retired| format!("{table} TO {}", dialect.table(retired))));
            moves.push(format!("{} TO {table}", dialect.table(staging)));
            let back = retired.iter().map(|retired| format!(", {} TO {table}", dialect.table(retired)));
            let back = format!("{table} TO {}{}", dialect.table(staging), String::from_iter(back));
            endings.push((retired.as_ref().map(|retired| dialect.drop_staging(retired)), back));
            old.extend(retired.as_ref().map(|_| table));
        }
        // These connections are idle for as long as the load takes.
        let connect = || -> Result<Connection> {
            let mut connection = connect()?;
            Ok(connection.execute("SET wait_timeout = 2147483").map(|()| connection)?)
        };
        let mut guards = Vec::new();
        for table in old {
            let mut guard = connect()?;
            let locked = guard.execute(&format!("LOCK TABLES {table} READ"));
            locked.map_err(|failure| Error::from(failure).context(format!("cannot lock {table}")))?;
            guards.push((guard, table));
        }
        let mut scout = (!guards.is_empty()).then(connect).transpose()?;
        scout.iter_mut().for_each(|scout| scout.client.make_unstoppable());
        Ok(Self { statement: format!("RENAME TABLE {}", moves.join(", ")), endings, guards, scout })
    }
}

/// A reader is held up only by a request for the table's exclusive lock.
fn is_awaited(table: &str, scout: &mut Connection, since: Instant) -> bool {
    let read = match scout.flavor.is_mysql() {
        true => format!("SELECT /*+ MAX_EXECUTION_TIME(100) */ 1 FROM {table} LIMIT 0"),
        false => format!("SET STATEMENT lock_wait_timeout = 0 FOR SELECT 1 FROM {table} LIMIT 0"),
    };
    match scout.execute(&read) {
        Ok(()) => false,
        Err(Failure::Driver { native, .. }) if TIMED_OUT.contains(&native) => true,
        Err(_) => since.elapsed() > BLIND_WAIT,
    }
}

impl Cutover for RenameTables {
    fn check(&mut self, _session: &mut dyn Session) -> Result<()> {
        let mut connections = self.guards.iter_mut().map(|(guard, _)| guard).chain(&mut self.scout);
        Ok(connections.try_for_each(|connection| connection.execute("SELECT 1"))?)
    }

    fn run(self: Box<Self>, session: &mut dyn Session) -> Result<()> {
        let Self { statement, endings, mut guards, scout } = *self;
        let Some(mut scout) = scout else { return session.execute_unstoppable(&statement) };
        let started = Instant::now();
        thread::scope(|scope| {
            let renaming = thread::Builder::new().spawn_scoped(scope, || session.execute_unstoppable(&statement));
            let renaming = renaming.map_err(|error| Error::new(format!("cannot start a thread: {error}")))?;
            while !guards.is_empty() && !renaming.is_finished() {
                thread::sleep(PAUSE);
                // To close a connection releases its locks.
                guards.retain(|(_, table)| !is_awaited(table, &mut scout, started));
            }
            renaming.join().map_err(|_| Error::internal("a renaming panicked"))?
        })?;
        drop_old_tables(&endings, session)
    }
}

/// A foreign key in a database that the user cannot see has followed its old table, and shows only when that is
/// dropped. Then the tables that still have their old ones get them back.
fn drop_old_tables(endings: &[(Option<String>, String)], session: &mut dyn Session) -> Result<()> {
    for (position, (drop, _)) in endings.iter().enumerate() {
        let Some(Err(error)) = drop.as_ref().map(|sql| session.execute_unstoppable(sql)) else { continue };
        if !is_about_a_foreign_key(&error) {
            // The rows are in place, and the caller tries again.
            return Ok(());
        }
        let back: Vec<_> = endings[position..].iter().map(|(_, moves)| moves.as_str()).collect();
        session.execute_unstoppable(&format!("RENAME TABLE {}", back.join(", ")))?;
        return Err(error.help("a table that this user cannot see refers to it; set `mode` to clear"));
    }
    Ok(())
}

/// MariaDB has the state of a broken constraint for it. MySQL has no state of its own, and a number instead.
fn is_about_a_foreign_key(error: &Error) -> bool {
    const CANNOT_DROP_PARENT: i64 = 3730;
    error
        .database_error()
        .is_some_and(|source| source.state.as_deref() == Some("23000") || source.number == Some(CANNOT_DROP_PARENT))
}
