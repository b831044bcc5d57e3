//! Building a table aside.

use longshore_database::driver::{Cutover, Dialect, Rename, Renaming, STAGING_PREFIX, Session, quoted};
use longshore_database::{Table, TableId};
use longshore_model::Result;

use super::OracleDatabase;
use crate::dialect::OracleDialect;

impl Renaming for OracleDatabase {
    fn obstacle(&self, table: &Table, is_truncated: bool) -> Result<Option<String>> {
        let obstacle = if is_truncated {
            Some("no copy of a table of Oracle is known to have all of its settings")
        } else if table.id.schema.as_ref() != Some(&self.schema) {
            Some("it is in another schema than the user's")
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
        let (mut securing, mut statements, mut undo) = (Vec::new(), Vec::new(), Vec::new());
        for Rename { staging, table, retired, afterwards } in renames {
            // No old table is dropped while another run could still take its successor for abandoned.
            let ready =
                TableId { name: staging.name.replacen(STAGING_PREFIX, "longshore_ready_", 1), ..staging.clone() };
            securing.push(rename(&staging, &ready.name));
            undo.push(rename(&ready, &staging.name));
            statements.extend(retired.iter().flat_map(|_| OracleDialect.drop_tables(&[&table])));
            statements.push(rename(&ready, &table.name));
            statements.extend(afterwards);
        }
        let calls = securing.iter().chain(&statements).map(|sql| format!("EXECUTE IMMEDIATE {};", quoted(sql)));
        Ok(Box::new(Block { sql: format!("BEGIN {} END;", Vec::from_iter(calls).join(" ")), undo }))
    }
}

/// No one statement exchanges two names, but the server runs a block to its end without the client.
struct Block {
    sql: String,
    /// These give the tables that have not reached their places their staging names again.
    undo: Vec<String>,
}

impl Cutover for Block {
    fn run(self: Box<Self>, session: &mut dyn Session) -> Result<()> {
        session.execute_unstoppable(&self.sql).inspect_err(|error| {
            for statement in self.undo.iter().filter(|_| !error.is_unanswered()) {
                // It fails for a table that never had that name, or no longer has it.
                let _ = session.execute_unstoppable(statement);
            }
        })
    }
}
