//! What the two ends of a `copy` are, and which of them each flag is for.

use std::path::Path;

use indexmap::IndexMap;
use longshore_job::REJECTS;
use longshore_model::context::NamedConnection;
use longshore_model::{Error, Result, names};
use longshore_remote::is_remote;

use super::flags::{OPTIONS, Side, flag_name};
use crate::connectors::drivers;

pub const SOURCE: &str = "source";
pub const TARGET: &str = "target";

/// The stage types of the source and the target.
#[derive(Debug, Clone, Copy)]
pub struct Ends {
    pub source: &'static str,
    pub target: &'static str,
}

impl Ends {
    fn has(self, side: Side, option: &str) -> bool {
        let kind = if side == Side::From { self.source } else { self.target };
        OPTIONS.get(option).is_some_and(|uses| uses.iter().any(|(user, _)| *user == kind))
    }

    /// The ends that a flag sets. `has_query` says that the source needs no table.
    pub fn of_flag(self, side: Option<Side>, option: &str, has_query: bool) -> Result<Vec<Side>> {
        let mut sides = side.map_or(vec![Side::From, Side::To], |side| vec![side]);
        sides.retain(|side| self.has(*side, option));
        match (option, sides.len()) {
            (_, 0) => return Err(self.misplaced(side, option)),
            ("table", 2) if has_query => sides = vec![Side::To],
            // --rejects collects both ends' rejects, so its limit holds for both.
            (
                "table" | "max_rejects" | "connect_timeout" | "connect_retries" | "lock_timeout" | "silence_timeout",
                _,
            ) => {}
            _ => sides.truncate(1),
        }
        Ok(sides)
    }

    fn misplaced(self, side: Option<Side>, option: &str) -> Error {
        let users = OPTIONS.get(option).into_iter().flatten().map(|(user, _)| *user);
        let users = names::list(users.clone().filter(|user| side.is_none_or(|side| Side::of(user) == side)));
        let is_for = if users.is_empty() { "the other end" } else { &users };
        let (Self { source, target }, flag) = (self, flag_name(side, option));
        let help = match option {
            "where" | "query" | "order_by" => {
                "to filter or sort a file, save the job with --print-job, and add a filter or sort stage to it"
            }
            _ if is_for.contains("_db") => {
                "a database is written sqlite:FILE, postgres://user@host/database, or as a name from connections.yaml"
            }
            _ => "leave it out; longshore copy --help says what each flag is for",
        };
        Error::new(format!("--{flag} is for {is_for}, but this copy goes from {source} to {target}")).help(help)
    }

    /// The error's help, with the options that it names as flags.
    pub fn help_in_flags(self, error: &Error) -> Option<String> {
        if error.option() == [REJECTS] {
            let help = "fix the rows, or the column or constraint that refuses them; to load only the rest, add --rejects FILE";
            return Some(help.to_owned());
        }
        let side = if error.stage().is_some_and(|stage| stage.starts_with(TARGET)) { Side::To } else { Side::From };
        let as_flag = |quoted: &str| {
            let (option, value) =
                quoted.split_once(": ").map_or((quoted, None), |(option, value)| (option, Some(value)));
            if ["tables", "exclude", "incremental"].contains(&option) {
                return format!("--{option}");
            }
            let Ok(bare) = self.of_flag(None, option, false) else { return format!("`{quoted}`") };
            let name = flag_name(Some(side).filter(|side| self.has(*side, option) && !bare.contains(side)), option);
            value.map_or(format!("--{name}"), |value| format!("--{name} {value}"))
        };
        let parts = error.help_text()?.split('`').enumerate();
        Some(parts.map(|(position, part)| if position % 2 == 1 { as_flag(part) } else { part.to_owned() }).collect())
    }
}

/// The stages of files say that they cannot reach these, and what they can.
const OF_FILES_ELSEWHERE: [&str; 9] = ["http", "https", "file", "gs", "az", "abfss", "hdfs", "scp", "smb"];

/// As other tools write one: `scott/tiger@orcl`, `jdbc:oracle:thin:...`, `DSN=dw;UID=etl` or `host=db dbname=dw`.
fn is_a_login(end: &str) -> bool {
    const SCHEMES: [&str; 6] = ["jdbc", "postgres", "postgresql", "mysql", "mariadb", "oracle"];
    const KEYWORDS: [&str; 5] = ["dsn=", "driver=", "server=", "host=", "dbname="];
    let path = Path::new(end);
    let lower = end.to_lowercase();
    let is_in_a_folder = path.parent().is_some_and(Path::is_dir);
    let has_password =
        path.extension().is_none() && end.split_once('@').is_some_and(|(login, _)| login.contains([':', '/']));
    let has_scheme =
        |own| lower.strip_prefix(own).is_some_and(|rest: &str| rest.starts_with(':') || rest.starts_with("//"));
    // With one keyword alone it may be a partition's file, as in host=web1/part.csv.
    let has_keywords = KEYWORDS.iter().any(|own| lower.starts_with(own)) && end.contains([';', ' ']);
    (SCHEMES.into_iter().any(has_scheme) || has_keywords || has_password)
        && !is_in_a_folder
        && !path.exists()
        && !end.ends_with('*')
}

pub fn looks_like_sqlite(end: &str) -> bool {
    let extension = Path::new(end).extension().unwrap_or_default();
    ["db", "sqlite", "sqlite3"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// `has_format` says that the user means a file, whatever its name.
pub fn is_database(end: &str, has_format: bool, connections: &IndexMap<String, NamedConnection>) -> Result<bool> {
    let is_named_server = |(name, _)| connections.get::<str>(name).is_some_and(|named| is_remote(named.url.expose()));
    if is_remote(end) || end.split_once(':').is_some_and(is_named_server) {
        return Ok(false);
    }
    let has_prefix = drivers().iter().flat_map(|driver| driver.prefixes()).any(|prefix| end.starts_with(prefix));
    if has_prefix || connections.contains_key(end) {
        return Ok(true);
    }
    if let Some((scheme, _)) = end.split_once("://") {
        return Ok(!OF_FILES_ELSEWHERE.contains(&scheme));
    }
    if !has_format && is_a_login(end) {
        // It is not quoted, since it may have a password.
        return Err(Error::new("one end looks like a database, but is not written as its URL").help(
            "write postgres://user@host/database, oracle://user@host:port/service or odbc:CONNECTION_STRING, \
             or set --format if it is a file",
        ));
    }
    // A mistyped database must not become a file, nor a SQLite file be overwritten with text.
    let is_a_word = end != "-" && !end.contains(['.', '/', '\\', '*']) && !Path::new(end).exists();
    match (has_format, looks_like_sqlite(end), is_a_word) {
        (false, true, _) => Err(Error::new(format!("{end} looks like a SQLite database"))
            .help(format!("write sqlite:{end}, or if it is a plain file set --format, for a target --to-format"))),
        (false, _, true) => {
            let near = names::nearest(end, connections.keys()).map(|near| format!("did you mean {near:?}? "));
            Err(Error::new(format!("there is no file or named connection {end:?}"))
                .help(format!("{}name it in connections.yaml, or write ./{end} for a file", near.unwrap_or_default())))
        }
        _ => Ok(false),
    }
}
