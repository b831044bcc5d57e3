//! The ways in which a call fails, and which of them refuse a row.

use longshore_database::driver::Refusal;
use longshore_model::rejects::Fault;
use longshore_model::{DatabaseError, Error};

use crate::flavor::{Flavor, Kind};

#[derive(Debug)]
pub enum Failure {
    /// What the database or its driver reports, with the SQLSTATE and the database's own number.
    Driver {
        state: String,
        native: i32,
        message: String,
    },
    Other(Error),
}

impl Failure {
    pub fn is_connection_lost(&self) -> bool {
        matches!(self, Self::Driver { state, .. } if state.starts_with("08") || state.starts_with("HYT"))
    }

    /// Each database files this among the faults of values, but every later row would be refused too.
    fn has_run_out_of_keys(&self, flavor: &Flavor) -> bool {
        matches!(self, Self::Driver { state, native, .. }
            if state == "2200H"
                || (flavor.kind == Kind::Db2 && state == "23522")
                || (flavor.kind == Kind::Mariadb && *native == 167))
    }

    /// Whether the database says that it has rolled the transaction back, as after a deadlock.
    pub fn has_rolled_back(&self) -> bool {
        matches!(self, Self::Driver { state, .. } if state.starts_with("40") && state != "40003")
    }

    /// An error, unless it is about a row's values.
    pub fn into_refusal(self, flavor: &Flavor, row: Option<usize>) -> Result<Refusal, Error> {
        match self {
            _ if self.has_run_out_of_keys(flavor) => Err(self.into()),
            Self::Driver { state, native, message }
                if ["22", "23", "44", "45", "P0001"].iter().any(|class| state.starts_with(class))
                    || flavor.refusals.contains(&native) =>
            {
                let is_orphan = state == "23503" || message.to_lowercase().contains("foreign key");
                Ok(Refusal { row, fault: Fault::new(state, message), is_orphan })
            }
            other => Err(other.into()),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let is_unanswered = failure.is_connection_lost();
        let error = match failure {
            Failure::Driver { state, native, message } => Self::from_database(
                format!("{message} (SQLSTATE {state})"),
                DatabaseError { state: Some(state), number: Some(native.into()) },
            ),
            Failure::Other(error) => error,
        };
        if is_unanswered { error.unanswered() } else { error }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fault_of_a_row_refuses_it() {
        for (system, state, native, is_refusal) in [
            ("SQL Server", "23000", 2627, true),
            ("SQL Server", "42000", 2628, true),
            ("SQL Server", "40001", 1205, false),
            ("SQL Server", "42000", 9002, false),
            ("DB2", "23505", -803, true),
            ("DB2", "23522", -359, false),
            ("DB2", "57011", -964, false),
            ("MySQL", "HY000", 1369, true),
            ("MariaDB", "HY000", 1114, false),
            ("MariaDB", "HY000", 1205, false),
        ] {
            let failure = Failure::Driver { state: state.to_owned(), native, message: String::new() };
            assert_eq!(failure.into_refusal(Flavor::of(system), None).is_ok(), is_refusal, "{system} {native}");
        }
    }

    #[test]
    fn an_unknown_outcome_is_no_rollback() {
        let failure = |state: &str| Failure::Driver { state: state.to_owned(), native: 0, message: String::new() };
        assert_eq!(["40001", "40003", "08007"].map(|state| failure(state).has_rolled_back()), [true, false, false]);
    }
}
