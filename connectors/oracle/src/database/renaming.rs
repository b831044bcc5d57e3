//! Building a table aside.

use longshore_database::catalog::ask;
use longshore_database::driver::{Cutover, Dialect, Rename, Renaming, STAGING_PREFIX, Session, quoted};
use longshore_database::{Table, TableId};
use longshore_model::Result;

use super::OracleDatabase;
use crate::catalog;
use crate::dialect::OracleDialect;

/// The error that the block raises where another session has written to an old table.
const TABLE_HAS_CHANGED: i64 = 20000;

const UNCLOSABLE: &str = "SELECT table_name FROM all_tables \
                          WHERE owner = $1 AND table_name = $2 AND (read_only = 'YES' OR duration IS NOT NULL)";

impl Renaming for OracleDatabase {
    fn obstacle(&self, table: &Table, is_truncated: bool) -> Result<Option<String>> {
        let obstacle = if is_truncated {
            Some("no copy of a table of Oracle is known to have all of its settings")
        } else if table.id.schema.as_ref() != Some(&self.schema) {
            Some("it is in another schema than the user's")
        } else if !self.pool.with(|connection| catalog::about::<1>(connection, UNCLOSABLE, &table.id))?.is_empty() {
            Some("it is read-only or temporary")
        } else {
            (!self.has_room_in(&self.schema)?).then_some("the user's quota may not hold the old rows and the new")
        };
        Ok(obstacle.map(str::to_owned))
    }

    fn may_have_triggers(&self, table: &TableId) -> Result<bool> {
        self.has_triggers(table)
    }

    fn begin(&self, renames: Vec<Rename>) -> Result<Box<dyn Cutover>> {
        let rename = |table: &TableId, name: &str| {
            format!("ALTER TABLE {} RENAME TO {}", OracleDialect.table(table), OracleDialect.quote(name))
        };
        let mut block = Block::default();
        let mut moves = Vec::new();
        for Rename { staging, table, retired, afterwards } in renames {
            // No old table is dropped while another run could still take its successor for abandoned.
            let ready =
                TableId { name: staging.name.replacen(STAGING_PREFIX, "longshore_ready_", 1), ..staging.clone() };
            block.statements.push(rename(&staging, &ready.name));
            block.undo.push(rename(&ready, &staging.name));
            moves.extend(retired.iter().flat_map(|_| OracleDialect.drop_tables(&[&table])));
            moves.push(rename(&ready, &table.name));
            moves.extend(afterwards);
            block.old.extend(retired.map(|_| (table, String::new())));
        }
        block.statements.extend(moves);
        Ok(Box::new(block))
    }
}

/// No one statement exchanges two names, but the server runs a block to its end without the client.
///
/// The commit before it releases the old tables, and a write that has waited for that goes to them. So the block first
/// closes them to writers, and gives up if their rows are no longer the same.
#[derive(Default)]
struct Block {
    /// Each with the digest of its rows, from while it was still locked.
    old: Vec<(TableId, String)>,
    statements: Vec<String>,
    /// These give the tables that have not reached their places their staging names again.
    undo: Vec<String>,
}

fn digest(table: &TableId) -> String {
    format!("SELECT COUNT(*) || '/' || NVL(SUM(ORA_HASH(ROWID)), 0) FROM {}", OracleDialect.table(table))
}

impl Block {
    fn sql(&self) -> String {
        let call = |sql: &str| format!("EXECUTE IMMEDIATE {}", quoted(sql));
        let set = |table: &TableId, state: &str| format!("ALTER TABLE {} {state}", OracleDialect.table(table));
        let unchanged = |(table, before): &(TableId, String)| {
            let problem = format!("another session has written to {table} meanwhile, and its rows would be lost");
            let query = call(&digest(table));
            let before = quoted(before);
            let problem = quoted(&problem);
            format!(
                "{query} INTO found; IF found <> {before} THEN RAISE_APPLICATION_ERROR(-{TABLE_HAS_CHANGED}, {problem}); END IF"
            )
        };
        let closing = self.old.iter().map(|(table, _)| call(&set(table, "READ ONLY")));
        let body = closing.chain(self.old.iter().map(unchanged)).chain(self.statements.iter().map(|sql| call(sql)));
        // Each of these fails for a table that never got that far.
        let undo = self.old.iter().map(|(table, _)| set(table, "READ WRITE")).chain(self.undo.iter().cloned());
        let undo = undo.map(|sql| format!("BEGIN {}; EXCEPTION WHEN OTHERS THEN NULL; END; ", call(&sql)));
        let body = Vec::from_iter(body).join("; ");
        let undo = String::from_iter(undo);
        format!("DECLARE found VARCHAR2(100); BEGIN {body}; EXCEPTION WHEN OTHERS THEN {undo}RAISE; END;")
    }
}

impl Cutover for Block {
    fn check(&mut self, session: &mut dyn Session) -> Result<()> {
        for (table, rows) in &mut self.old {
            [*rows] = ask(session, &digest(table))?.pop().unwrap_or_default();
        }
        Ok(())
    }

    fn run(self: Box<Self>, session: &mut dyn Session) -> Result<()> {
        session.execute_unstoppable(&self.sql()).map_err(|error| {
            match error.database_error().is_some_and(|source| source.number == Some(TABLE_HAS_CHANGED)) {
                true => error
                    .help("run the job again, or set `mode` to clear, which lets such a write wait for the new rows"),
                false => error,
            }
        })
    }
}
