//! The ways in which a call to the server fails, and their messages.

use std::error::Error as _;

use longshore_database::driver::HIDDEN_ROWS;
use longshore_model::{DatabaseError, Error};
use tokio_postgres::error::{DbError, Severity, SqlState};

pub enum Failure {
    /// The server turned a statement down, and the connection lives on.
    Statement(Box<DbError>),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Other(error) => error,
            Failure::Statement(error) => {
                let state = error.code().code();
                let source = DatabaseError { state: Some(state.to_owned()), number: None };
                let described = Self::from_database(format!("{} (SQLSTATE {state})", reason(&error)), source);
                // Longshore never cascades.
                match error.hint().filter(|hint| !hint.contains("CASCADE")) {
                    _ if error.routine() == Some("check_enable_rls") => described.help(HIDDEN_ROWS),
                    Some(hint) => described.help(hint),
                    None if *error.code() == SqlState::LOCK_NOT_AVAILABLE => {
                        described.help("run the job when the other session has finished, or raise `lock_timeout`")
                    }
                    None => described,
                }
            }
        }
    }
}

pub fn ends_the_session(error: &DbError) -> bool {
    matches!(error.parsed_severity(), Some(Severity::Fatal | Severity::Panic))
}

/// The server's own words.
pub fn reason(error: &DbError) -> String {
    error.detail().map_or_else(|| error.message().to_owned(), |detail| format!("{}: {detail}", error.message()))
}

/// tokio-postgres names only the kind of an error, and keeps the rest in its source.
pub fn cause(error: &tokio_postgres::Error) -> String {
    (error.as_db_error().map(reason))
        .unwrap_or_else(|| error.source().map_or_else(|| error.to_string(), ToString::to_string))
}
