//! Everything that is printed. Messages go to standard error, with secrets masked, and nothing that a
//! file or a database has supplied can steer the terminal.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::OnceLock;

use comfy_table::{CellAlignment, Table};
use longshore_director::report::{Status, cause};
use longshore_model::context::Context;
use longshore_model::messages::Level;
use longshore_model::secret::Secrets;
use longshore_model::{Error, Result, names};
use serde_json::{Value, json};

use crate::logging;
use crate::script::Script;

/// Those of the run, once its parameters are known.
pub static SECRETS: OnceLock<Secrets> = OnceLock::new();

/// To standard output, whose reader is free to stop early.
pub fn print(text: &str) -> Result<()> {
    write_output(&names::printable(text))
}

/// The same for a value, which another program must get exactly.
pub fn print_value(text: &str) -> Result<()> {
    if io::stdout().is_terminal() { print(text) } else { write_output(text) }
}

fn write_output(text: &str) -> Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(error).context("cannot write to standard output"))
        }
        _ => Ok(()),
    }
}

pub fn say(text: &str) {
    if logging::is_json() {
        return logging::write(tracing::Level::INFO, &json!({"message": text}));
    }
    write_message(&names::printable(&covered(text)));
}

/// A warning that belongs to no stage.
pub fn warn(text: &str) {
    if logging::is_json() {
        return logging::write(tracing::Level::WARN, &json!({"message": text}));
    }
    say(&format!("warning: {text}"));
}

pub fn write_message(text: &str) {
    // With standard error closed there is no one to tell, and the exit status must still be true.
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn covered(text: &str) -> String {
    SECRETS.get().unwrap_or(&Secrets::default()).mask(text)
}

pub fn covered_json(document: &Value) -> Value {
    SECRETS.get().unwrap_or(&Secrets::default()).mask_all(document)
}

pub fn warnings(context: &Context) {
    for own in context.warnings.messages().iter().filter(|message| message.level == Level::Warning) {
        if logging::is_json() {
            let fields = json!({"stage": own.stage, "message": own.text, "code": own.code.to_string()});
            logging::write(tracing::Level::WARN, &fields);
        } else {
            say(&format!("warning: {}: {} [{}]", own.stage, own.text, own.code));
        }
    }
}

/// The error's cause, with its place and stage, and its remedy.
pub fn describe(error: &Error, script: Option<&Script>) -> (String, Option<String>) {
    match script {
        Some(Script { ends: Some(ends), .. }) => (cause(error, None), ends.help_in_flags(error)),
        _ => (cause(error, script.map(|script| &script.document)), error.help_text().map(str::to_owned)),
    }
}

pub fn error(error: &Error, script: Option<&Script>) {
    let (cause, help) = describe(error, script);
    if logging::is_json() {
        return logging::write(tracing::Level::ERROR, &json!({"stage": error.stage(), "message": cause, "help": help}));
    }
    say(&format!("error: {cause}"));
    let in_color = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let file = script.filter(|script| script.ends.is_none());
    let secrets = SECRETS.get().cloned().unwrap_or_default();
    // The excerpt is masked and harmless as it comes, and its own escapes are its colors.
    if let Some(excerpt) = file.and_then(|script| script.document.excerpt(error, &secrets, in_color)) {
        write_message(&excerpt);
    }
    help.iter().for_each(|help| say(&format!("help: {help}")));
}

pub fn refuse(reason: &Error, script: Option<&Script>) -> Status {
    error(reason, script);
    Status::Refused
}

/// Help, the version, or a fault in the command line, which may quote a URL.
pub fn usage(error: &clap::Error) -> ExitCode {
    if let Some(reason) = crate::misuse::explained(error) {
        return refuse(&reason, None).into();
    } else if error.use_stderr() && logging::is_json() {
        return refuse(&Error::new(error.render().to_string().trim_end()), None).into();
    } else if error.use_stderr() {
        say(error.render().to_string().trim_end());
        return Status::Refused.into();
    }
    error.print().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// `columns` has each one's name, and whether it is aligned to the right.
pub fn table<'a>(columns: impl IntoIterator<Item = (&'a str, bool)>, rows: Vec<Vec<String>>) -> String {
    let (names, to_the_right): (Vec<_>, Vec<_>) = columns.into_iter().map(|(name, right)| (cell(name), right)).unzip();
    let mut table = Table::new();
    table.load_preset("     ──            ").set_header(names);
    table.add_rows(rows.iter().map(|row| row.iter().map(|text| cell(text))));
    for (column, _) in table.column_iter_mut().zip(to_the_right).filter(|(_, right)| *right) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}

/// One short line that cannot steer the terminal.
fn cell(text: &str) -> String {
    const WIDEST: usize = 120;
    let visible = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let cut = text.chars().nth(WIDEST).map(|_| "…".to_owned());
    text.chars().take(WIDEST).map(visible).chain(cut).collect()
}
