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
    cancelled: bool,
    unanswered: bool,
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self(Box::new(Details { message: message.to_string(), ..Details::default() }))
    }

    /// Work that ended because the job was stopped or another stage failed. It never hides that first cause.
    pub fn cancelled() -> Self {
        let mut error = Self::new("the job was stopped");
        error.0.cancelled = true;
        error
    }

    /// A broken assumption of our own.
    pub fn internal(what: impl Display) -> Self {
        Self::new(format!("internal error: {what}")).help("this is a fault in Longshore; please report it")
    }

    /// Marks the failure of a request whose answer never came, so that the server may have carried it out.
    pub fn unanswered(mut self) -> Self {
        self.0.unanswered = true;
        self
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
        self.0.option.iter_mut().take(1).filter(|own| *own == instead_of).for_each(|own| *own = option.to_owned());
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

    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled
    }

    pub fn is_unanswered(&self) -> bool {
        self.0.unanswered
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.help.as_ref().map_or(Ok(()), |help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Error {}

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
