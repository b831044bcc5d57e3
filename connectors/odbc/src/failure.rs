//! The ways in which a call of the driver fails.

use longshore_dialects::Failure as Cause;
use longshore_model::Error;

use crate::mysql_states;

/// The dialects' failure, in a type that odbc-api's errors can be turned into.
#[derive(Debug)]
pub struct Failure(pub Cause);

impl Failure {
    /// Whether connecting again may help. Drivers give a wrong password the state of a server that is down.
    pub fn may_pass(&self) -> bool {
        let is_login = |text: &str| {
            ["password", "denied", "authentication", "login failed"].iter().any(|sign| text.contains(sign))
        };
        matches!(&self.0, Cause::Driver { state, message, .. }
            if (self.0.is_connection_lost() || state == "HY000") && !is_login(&message.to_lowercase()))
    }

    /// Whether the server has answered that it takes no more connections. Drivers give that the state of a silent one.
    pub fn is_server_full(&self) -> bool {
        let signs = ["too many", "connection slots", "shutting down"];
        matches!(&self.0, Cause::Driver { message, .. } if signs.iter().any(|sign| message.to_lowercase().contains(sign)))
    }

    pub fn lacks_driver(&self) -> bool {
        matches!(&self.0, Cause::Driver { state, message, .. } if state.starts_with("IM") || message.contains("Can't open lib"))
    }
}

impl From<odbc_api::Error> for Failure {
    fn from(error: odbc_api::Error) -> Self {
        let odbc_api::Error::Diagnostics { record, .. } = &error else { return Error::new(error).into() };
        let text = odbc_api::handles::slice_to_cow_utf8(&record.message);
        // Each layer puts its name in brackets before the message.
        let mut message = text.trim_matches(['\0', '\n', ' ']);
        while let Some((_, rest)) = message.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            message = rest.trim_start();
        }
        let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
        let native = record.native_error;
        let lost_state = mysql_states::state_of(native).filter(|_| text.contains("[MySQL][ODBC"));
        Self(Cause::Driver { state: lost_state.unwrap_or(record.state.as_str()).to_owned(), native, message })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error.into())
    }
}

impl From<Failure> for Cause {
    fn from(Failure(cause): Failure) -> Self {
        cause
    }
}

impl From<Failure> for Error {
    fn from(Failure(cause): Failure) -> Self {
        cause.into()
    }
}
