//! The one error type: a cause, the likely fix, and where in the job it belongs.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Something that stops a job.
///
/// The message gives the cause, and the help the remedy. The help names options in backticks, as the job file
/// spells them; `copy` shows those as its flags.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Details {
    message: String,
    help: Option<String>,
    stage: Option<String>,
    option: Vec<String>,
    span: Option<(usize, usize)>,
    kind: ErrorKind,
    source: Option<DatabaseError>,
}

/// What code may go by, so that none has to look at the wording of a message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The job was stopped, or another stage failed.
    Cancelled,
    /// The answer to a request never came, so the server may have carried it out.
    Unanswered,
    /// The job was stopped while it waited for such an answer.
    CancelledUnanswered,
    /// A database refused a statement. [`Error::database_error`] has its codes.
    Database,
    /// An assumption of our own is broken.
    Internal,
    /// Something is wrong with the job, its data or its files.
    #[default]
    Other,
}

/// The codes with which a database refused a statement. They are the source of the [`Error`], which has the message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatabaseError {
    /// The SQLSTATE, which Oracle's own drivers do not give.
    pub state: Option<String>,
    /// The database's own number for the error, which PostgreSQL does not have.
    pub number: Option<i64>,
}

impl Display for DatabaseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("database error")?;
        if let Some(number) = self.number {
            write!(f, " {number}")?;
        }
        self.state.as_ref().map_or(Ok(()), |state| write!(f, " (SQLSTATE {state})"))
    }
}

impl std::error::Error for DatabaseError {}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self(Box::new(Details { message: message.to_string(), ..Details::default() }))
    }

    /// Work that ended because the job was stopped or another stage failed. It never hides that first cause.
    pub fn cancelled() -> Self {
        Self::new("the job was stopped").of_kind(ErrorKind::Cancelled)
    }

    /// A broken assumption of our own.
    pub fn internal(what: impl Display) -> Self {
        Self::new(format!("internal error: {what}"))
            .help("this is a fault in Longshore; please report it")
            .of_kind(ErrorKind::Internal)
    }

    /// A statement that a database has refused.
    pub fn from_database(message: impl Display, source: DatabaseError) -> Self {
        let mut error = Self::new(message).of_kind(ErrorKind::Database);
        error.0.source = Some(source);
        error
    }

    fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Marks the failure of a request whose answer never came, so that the server may have carried it out.
    pub fn unanswered(self) -> Self {
        let kind = if self.is_cancelled() { ErrorKind::CancelledUnanswered } else { ErrorKind::Unanswered };
        self.of_kind(kind)
    }

    pub fn help(mut self, help: impl Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    /// Says what was being done, as in "cannot read a.csv: permission denied".
    pub fn context(mut self, context: impl Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Points at an option of the stage. For a nested one, name the innermost key first: `.at("id").at("columns")`.
    pub fn at(mut self, option: impl Into<String>) -> Self {
        self.0.option.insert(0, option.into());
        self
    }

    /// Points at `option` where it pointed at `instead_of`.
    pub fn redirected(mut self, instead_of: &str, option: &str) -> Self {
        if let Some(outermost) = self.0.option.first_mut().filter(|outermost| *outermost == instead_of) {
            option.clone_into(outermost);
        }
        self
    }

    pub fn in_stage(mut self, stage: &str) -> Self {
        self.0.stage.get_or_insert_with(|| stage.to_owned());
        self
    }

    /// Points at a range of bytes in the YAML file, unless the error already has a more exact one.
    pub fn spanning(mut self, span: Option<(usize, usize)>) -> Self {
        self.0.span = self.0.span.or(span);
        self
    }

    /// For secrets that only the code which failed knows.
    pub fn without(mut self, secrets: &crate::secret::Secrets) -> Self {
        self.0.message = secrets.mask_values(&self.0.message, |_| crate::secret::MASK.to_owned());
        self
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn help_text(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    pub fn stage(&self) -> Option<&str> {
        self.0.stage.as_deref()
    }

    pub fn option(&self) -> &[String] {
        &self.0.option
    }

    pub fn span(&self) -> Option<(usize, usize)> {
        self.0.span
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn database_error(&self) -> Option<&DatabaseError> {
        self.0.source.as_ref()
    }

    pub fn is_cancelled(&self) -> bool {
        matches!(self.kind(), ErrorKind::Cancelled | ErrorKind::CancelledUnanswered)
    }

    pub fn is_unanswered(&self) -> bool {
        matches!(self.kind(), ErrorKind::Unanswered | ErrorKind::CancelledUnanswered)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.help.as_ref().map_or(Ok(()), |help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.database_error().map(|source| source as _)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::internal(error)
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }

    fn invalid_value(found: serde::de::Unexpected<'_>, expected: &dyn serde::de::Expected) -> Self {
        use serde::de::Unexpected::{Signed, Unsigned};
        Self::new(match found {
            Unsigned(0) | Signed(0) => "this must be at least 1".to_owned(),
            Signed(..0) => "this cannot be below 0".to_owned(),
            Unsigned(_) | Signed(_) => "this number is too large".to_owned(),
            _ => format!("{expected} is needed here, not {found}"),
        })
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("{variant:?} is not one of the choices")).help(crate::names::suggest(variant, expected))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("the option {field:?} is missing")).help(format!("set `{field}`"))
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn kind_and_source_outlast_context_and_the_way_from_a_worker() {
        let source = DatabaseError { state: Some("23000".into()), number: Some(1451) };
        let error = Error::from_database("refused", source.clone()).context("cannot drop t").at("mode");
        let error: Error = serde_json::from_str(&serde_json::to_string(&error).unwrap()).unwrap();
        assert_eq!((error.kind(), error.database_error()), (ErrorKind::Database, Some(&source)));
        assert_eq!(error.source().unwrap().to_string(), "database error 1451 (SQLSTATE 23000)");
    }

    #[test]
    fn a_request_that_is_given_up_on_a_stop_is_both_cancelled_and_unanswered() {
        let error = Error::cancelled().unanswered();
        assert!(error.is_cancelled() && error.is_unanswered());
    }
}
