//! Building a table aside.

use longshore_database::driver::{Cutover, Dialect, Rename, Renaming, Session, quoted};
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
        let mut statements = Vec::new();
        for Rename { staging, table, retired, afterwards } in renames {
            statements.extend(retired.iter().flat_map(|_| OracleDialect.drop_tables(&[&table])));
            let new_name = OracleDialect.quote(&table.name);
            statements.push(format!("ALTER TABLE {} RENAME TO {new_name}", OracleDialect.table(&staging)));
            statements.extend(afterwards);
        }
        let calls: Vec<_> = statements.iter().map(|sql| format!("EXECUTE IMMEDIATE {};", quoted(sql))).collect();
        Ok(Box::new(Block(format!("BEGIN {} END;", calls.join(" ")))))
    }
}

/// No one statement exchanges two names, but the server runs a block to its end without the client.
struct Block(String);

impl Cutover for Block {
    fn run(self: Box<Self>, session: &mut dyn Session) -> Result<()> {
        session.execute(&self.0)
    }
}
