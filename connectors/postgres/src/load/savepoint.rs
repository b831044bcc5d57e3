//! The savepoint around each attempt to insert. Its end goes out with the next request, which saves a round trip.

use longshore_model::{Error, Result};
use tokio_postgres::SimpleQueryMessage;

use crate::connection::Connection;

/// What is to become of the last attempt.
#[derive(Clone, Copy, PartialEq)]
pub enum Savepoint {
    None,
    /// The caller is still at it. It is undone unless the caller keeps it.
    Open,
    Keep,
    Undo,
}

impl Savepoint {
    /// The statements that end the last attempt and begin another.
    pub fn renew(&mut self) -> &'static str {
        match std::mem::replace(self, Self::Undo) {
            Self::None => "SAVEPOINT attempt",
            Self::Keep => "RELEASE attempt; SAVEPOINT attempt",
            Self::Open | Self::Undo => "ROLLBACK TO attempt",
        }
    }

    pub fn end(&mut self, connection: &mut Connection) -> Result<()> {
        let sql = match std::mem::replace(self, Self::None) {
            Self::None => return Ok(()),
            Self::Keep => "RELEASE attempt",
            Self::Open | Self::Undo => "ROLLBACK TO attempt; RELEASE attempt",
        };
        // A COPY that fails before it reads any data is answered twice, and tokio-postgres falls out of step.
        match connection.run(async |client| client.simple_query(sql).await)?.first() {
            Some(SimpleQueryMessage::CommandComplete(_)) => Ok(()),
            _ => Err(Error::new("the connection is out of step with the server")),
        }
    }
}
