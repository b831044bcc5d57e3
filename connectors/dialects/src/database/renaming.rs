//! Building a table of MariaDB or MySQL aside.

use longshore_database::catalog::{ask, filled};
use longshore_database::driver::{
    Claims, Cutover, Dialect, Reader, Rename, Renaming, STAGING_PREFIX, Session, first_obstacle,
};
use longshore_database::{Table, TableId};
use longshore_model::Result;

use super::SqlDatabase;
use crate::mariadb::{Grants, RenameTables};

const RIGHTS: [&str; 8] = ["CREATE", "ALTER", "DROP", "SELECT", "INSERT", "UPDATE", "DELETE", "LOCK TABLES"];

impl SqlDatabase {
    fn lacks(&self, right: &str, table: &TableId) -> Result<bool> {
        let grants = match self.grants.get() {
            Some(grants) => grants,
            None => self.pool.with(Grants::of_user).map(|grants| self.grants.get_or_init(|| grants))?,
        };
        Ok(!grants.include(right, table.schema.as_deref().unwrap_or_default()))
    }

    fn likeness(&self, table: &TableId) -> Result<[String; 3]> {
        let query = self.flavor.about(sql!("mariadb/likeness"), table);
        Ok(self.pool.with(|connection| ask(connection, &query))?.pop().unwrap_or_default())
    }

    /// Without the table's name, and without its counter, which TRUNCATE would reset too.
    fn definition(&self, session: &mut dyn Session, table: &TableId) -> Result<Vec<String>> {
        let shown = ask(session, &format!("SHOW CREATE TABLE {}", self.flavor.table(table)))?;
        let lines = shown.iter().flat_map(|[_name, statement]| statement.lines().skip(1));
        let words = lines.flat_map(|line| line.split(' ')).filter(|word| !word.starts_with("AUTO_INCREMENT="));
        Ok(words.map(str::to_owned).collect())
    }
}

impl Renaming for SqlDatabase {
    fn obstacle(&self, table: &Table, is_truncated: bool) -> Result<Option<String>> {
        for right in RIGHTS {
            if self.lacks(right, &table.id)? {
                return Ok(Some(format!("the user lacks {right} on the whole database")));
            }
        }
        if !is_truncated {
            return Ok(None);
        }
        let [is_plain, checks, _] = self.likeness(&table.id)?;
        let obstacles = [
            (is_plain != "YES", "it is not a plain table of InnoDB"),
            (self.flavor.is_mysql() && checks != "0", "a copy of it would have other names for its checks"),
            (self.may_have_triggers(&table.id)?, "it has a trigger, or the user lacks the right to see one"),
        ];
        Ok(first_obstacle(obstacles))
    }

    fn can_guard(&self, count: usize) -> Result<bool> {
        let number = |text: &String| text.parse::<usize>().unwrap_or(0);
        let limits = "SELECT CAST(@@max_connections AS CHAR), CAST(@@max_user_connections AS CHAR)";
        let (limits, in_use) = self.pool.with(|connection| {
            Ok((ask::<2>(connection, limits)?, ask(connection, "SHOW GLOBAL STATUS LIKE 'Threads_connected'")?))
        })?;
        let [of_server, of_user] = limits.first().map(|limits| limits.each_ref().map(number)).unwrap_or_default();
        let free = of_server.saturating_sub(in_use.first().map_or(0, |[_name, count]| number(count)));
        // Half are left to other users, and to the job's own reads. A user's limit of 0 means none.
        Ok(count <= if of_user == 0 { free } else { free.min(of_user) } / 2)
    }

    fn may_have_triggers(&self, table: &TableId) -> Result<bool> {
        let [_, _, triggers] = self.likeness(table)?;
        Ok(triggers != "0" || self.lacks("TRIGGER", table)?)
    }

    fn create_like(&self, session: &mut dyn Session, table: &TableId, staging: &TableId) -> Result<bool> {
        session.execute(&format!("CREATE TABLE {} LIKE {}", self.flavor.table(staging), self.flavor.table(table)))?;
        Ok(self.definition(session, staging)? == self.definition(session, table)? && !self.may_have_triggers(table)?)
    }

    fn begin(&self, renames: Vec<Rename>) -> Result<Box<dyn Cutover>> {
        Ok(Box::new(RenameTables::begin(&renames, self.flavor, &|| self.connect(&[]))?))
    }
}

fn lock_name(run: u64) -> String {
    format!("'{STAGING_PREFIX}{run}'")
}

impl Claims for SqlDatabase {
    fn claim(&self, run: u64, session: &mut dyn Session) -> Result<Box<dyn Send>> {
        session.execute(&format!("DO GET_LOCK({}, 0)", lock_name(run)))?;
        Ok(Box::new(()))
    }

    /// The name is the only mark, since a comment would stay with the table.
    fn marked(&self, reader: &mut dyn Reader) -> Result<Vec<TableId>> {
        let query = filled(sql!("mariadb/staging_tables"), &[self.flavor.text_literal(STAGING_PREFIX)]);
        Ok(ask(reader, &query)?.into_iter().map(|[schema, name]| TableId { schema: Some(schema), name }).collect())
    }

    fn drop_unclaimed(&self, session: &mut dyn Session, staging: &TableId, run: u64) -> Result<bool> {
        let is_free = format!("SELECT CAST(IS_FREE_LOCK({}) AS CHAR)", lock_name(run));
        if self.lacks("DROP", staging)? || ask(session, &is_free)? != [["1"]] {
            return Ok(false);
        }
        session.execute(&self.flavor.drop_staging(staging)).map(|()| true)
    }
}
