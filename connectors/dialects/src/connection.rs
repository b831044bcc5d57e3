//! A driver's connection with its session set up.

use arrow::array::{ArrayRef, RecordBatch};
use longshore_database::TableColumn;
use longshore_database::catalog::ask;
use longshore_database::driver::{Attempt, Bound, Found, Reader};
use longshore_model::Result;

use crate::{Client, Failure, Flavor};

pub struct Connection {
    pub client: Box<dyn Client>,
    pub flavor: &'static Flavor,
    /// The server closes the connection on a larger message.
    pub packet_bytes: usize,
}

impl Connection {
    pub(crate) fn set_up(client: Box<dyn Client>, flavor: &'static Flavor) -> Result<Self> {
        let mut connection = Self { client, flavor, packet_bytes: usize::MAX };
        flavor.set_up.iter().try_for_each(|sql| connection.execute(sql))?;
        for [bytes] in flavor.packet_bytes.map(|sql| ask(&mut connection, sql)).transpose()?.unwrap_or_default() {
            connection.packet_bytes = bytes.parse().unwrap_or(usize::MAX);
        }
        Ok(connection)
    }

    pub fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        self.client.execute(sql)
    }

    pub(crate) fn describe(&mut self, sql: &str) -> Result<Vec<TableColumn>, Failure> {
        self.client.describe(sql)
    }

    pub(crate) fn execute_rows(&mut self, statement: &Bound, rows: &RecordBatch) -> Result<Attempt> {
        self.client.execute_rows(statement, rows, self.packet_bytes)
    }
}

impl Reader for Connection {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        self.client.query(sql, keys, columns, found)
    }
}
