//! A session that starts by reading, and so takes each lock only when a statement needs it.

use longshore_database::driver::{ReadSession, Session};
use longshore_database::{Select, TableColumn};
use longshore_model::Result;

use super::{CreatedFiles, SqliteSession};
use crate::file::{File, read_schema};
use crate::read;

impl SqliteSession {
    pub fn begin_reading(file: File) -> Result<Self> {
        let connection = file.reader()?;
        connection.execute_batch("PRAGMA query_only = OFF; BEGIN").map_err(|error| file.error(error))?;
        Ok(Self { file, connection, made: CreatedFiles::nothing(), begin: "BEGIN" })
    }
}

impl ReadSession for SqliteSession {
    fn schemas(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn describe(&mut self, select: &Select) -> Result<Vec<TableColumn>> {
        read::describe(&self.file, &self.connection, select)
    }

    fn restart(&mut self) -> Result<()> {
        self.execute("COMMIT")?;
        self.connection.execute_batch(self.begin).map_err(|error| self.file.error(error))
    }

    fn take_snapshot(&mut self) -> Result<bool> {
        read_schema(&self.connection).map_err(|error| self.file.error(error))?;
        Ok(true)
    }
}
