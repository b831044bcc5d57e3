//! A path on a server: a URL, or `NAME:PATH` below a URL in `connections.yaml`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use longshore_model::context::Context;
use longshore_model::secret::Secret;
use longshore_model::timeout::{DEFAULT_SILENCE, Timeout, silence_from_environment};
use longshore_model::{Error, Result, names};
use percent_encoding::percent_decode_str;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Ftp,
    Ftps,
    Sftp,
    S3,
}

/// Each with its scheme, its usual port and its settings.
const PROTOCOLS: [(Protocol, &str, u16, &[&str]); 4] = [
    (Protocol::Ftp, "ftp://", 21, &["password_env", "silence_timeout"]),
    (Protocol::Ftps, "ftps://", 21, &["password_env", "silence_timeout", "ca"]),
    (Protocol::Sftp, "sftp://", 22, &["password_env", "silence_timeout", "key", "known_hosts"]),
    (Protocol::S3, "s3://", 0, &["password_env", "silence_timeout", "endpoint", "region", "ca"]),
];

#[derive(PartialEq, Eq)]
pub struct Account {
    pub protocol: Protocol,
    /// Or the bucket.
    pub host: String,
    pub port: u16,
    pub user: Option<String>,
    pub password: Option<Secret>,
    settings: BTreeMap<String, String>,
    /// Where the relative paths among the settings start.
    folder: PathBuf,
    /// What comes before a path when it is shown.
    start: String,
}

impl Account {
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    /// How long to wait for a connection, and for each answer.
    pub fn silence_timeout(&self) -> Result<Duration> {
        match self.setting("silence_timeout") {
            Some(text) => Timeout::try_from(text.to_owned()).map(|timeout| timeout.0),
            None => Ok(silence_from_environment()?.unwrap_or(DEFAULT_SILENCE)),
        }
    }

    pub fn file(&self, setting: &str) -> Option<PathBuf> {
        let path = self.setting(setting)?;
        Some(
            path.strip_prefix("~/")
                .and_then(|rest| Some(dirs::home_dir()?.join(rest)))
                .unwrap_or_else(|| self.folder.join(path)),
        )
    }
}

/// It shows without its password and settings.
#[derive(Clone, PartialEq, Eq)]
pub struct Location {
    pub(crate) account: Arc<Account>,
    /// What follows the slash after the host.
    pub(crate) path: String,
}

pub fn is_remote(url: &str) -> bool {
    PROTOCOLS.iter().any(|(_, scheme, ..)| url.starts_with(scheme))
}

/// A URL without its password and settings, or any other path as it is.
pub fn shown(path: &str) -> String {
    let location = Location::of_url(path, PathBuf::new()).ok().flatten();
    location.map_or_else(|| path.to_owned(), |location| location.to_string())
}

fn decoded(text: &str) -> Result<String> {
    let text = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains(char::is_control));
    text.map(Into::into).ok_or_else(|| {
        Error::new("the URL has a control character, or an escape that is not UTF-8")
            .help("write a percent sign as %25")
    })
}

impl Location {
    /// `None` for a path on this machine.
    pub fn parse(text: &str, context: &Context) -> Result<Option<Self>> {
        let named = text.split_once(':').and_then(|(name, path)| Some((context.connections.get(name)?, path)));
        let named = named.filter(|(connection, _)| is_remote(connection.url.expose()) && !is_remote(text));
        let (url, folder) =
            named.map_or((text, &context.folder), |(connection, _)| (connection.url.expose(), &connection.folder));
        let Some(Self { mut account, mut path }) = Self::of_url(url, folder.clone())? else {
            let scheme = text.split_once("://").filter(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphanumeric()));
            let unknown = |(scheme, _)| {
                Error::new(format!("{scheme}:// is no place for files")).help("use ftp://, ftps://, sftp:// or s3://")
            };
            return scheme.map(unknown).map_or(Ok(None), Err);
        };
        if let Some((_, below)) = named {
            let joint = if path.is_empty() || path.ends_with('/') { "" } else { "/" };
            path = format!("{path}{joint}{}", decoded(&below.trim_start_matches('/').replace('%', "%25"))?);
        }
        let variable = account
            .setting("password_env")
            .map(str::to_owned)
            .or(named.and_then(|(connection, _)| connection.password_env.clone()));
        if let Some((variable, account)) = variable.zip(Arc::get_mut(&mut account)) {
            account.password = Some(Secret::from_variable(&variable)?);
        }
        let location = Self { account, path };
        match location.folder_and_name().1 {
            "" => Err(Error::new(format!("{location} names no file")).help("end `path` with a file name")),
            _ => Ok(Some(location)),
        }
    }

    fn of_url(url: &str, folder: PathBuf) -> Result<Option<Self>> {
        let Some((protocol, scheme, usual_port, known)) =
            PROTOCOLS.into_iter().find(|(_, scheme, ..)| url.starts_with(scheme))
        else {
            return Ok(None);
        };
        let (authority, rest) =
            url[scheme.len()..].split_at(url[scheme.len()..].find(['/', '?']).unwrap_or(url.len() - scheme.len()));
        // A question mark is part of a glob, unless a setting follows it.
        let (path, query) = rest.rsplit_once('?').filter(|(_, query)| query.contains('=')).unwrap_or((rest, ""));
        let (login, place) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password)));
        let (host, port) = place
            .rsplit_once(':')
            .filter(|_| !place.ends_with(']'))
            .map_or((place, Some(usual_port)), |(host, port)| (host, port.parse().ok()));
        let Some(port) = port.filter(|_| !host.is_empty()) else {
            return Err(Error::new(format!("the {scheme} URL has no host, or a wrong port"))
                .help("in a password, write / as %2F and ? as %3F"));
        };
        let setting = |pair: &str| match pair.split_once('=').unwrap_or((pair, "")) {
            (name, value) if known.contains(&name) => Ok((name.to_owned(), decoded(value)?)),
            _ if query.contains('@') => {
                Err(Error::new(format!("the {scheme} URL has an unknown setting"))
                    .help("in a password, write ? as %3F"))
            }
            (name, _) => Err(Error::new(format!("{scheme} has no setting {name:?}")).help(names::suggest(name, known))),
        };
        let account = Account {
            start: if user.is_empty() || protocol == Protocol::S3 {
                format!("{scheme}{place}/")
            } else {
                format!("{scheme}{user}@{place}/")
            },
            host: host.trim_matches(['[', ']']).to_owned(),
            user: Some(decoded(user)?).filter(|user| !user.is_empty()),
            password: password.map(decoded).transpose()?.map(Secret::new),
            settings: query.split('&').filter(|pair| !pair.is_empty()).map(setting).collect::<Result<_>>()?,
            protocol,
            port,
            folder,
        };
        Ok(Some(Self { account: Arc::new(account), path: decoded(path.strip_prefix('/').unwrap_or(path))? }))
    }

    /// As curl has it: FTP starts where the login does, and SFTP at the root, or at home with `~/`.
    pub(crate) fn on_server(&self) -> String {
        match (self.account.protocol, self.path.strip_prefix("~/")) {
            (Protocol::Sftp, Some(below_home)) => below_home.to_owned(),
            (Protocol::Sftp, None) => format!("/{}", self.path),
            _ => self.path.clone(),
        }
    }

    /// The folder is empty, or ends with its slash.
    pub(crate) fn folder_and_name(&self) -> (&str, &str) {
        self.path.split_at(self.path.rfind('/').map_or(0, |slash| slash + 1))
    }

    pub(crate) fn beside(&self, name: &str) -> Self {
        Self { account: self.account.clone(), path: format!("{}{name}", self.folder_and_name().0) }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.account.start, crate::ftp::names::shown(&self.path))
    }
}

#[cfg(test)]
mod tests {
    use longshore_fuzz::{matching, search};

    use super::*;

    #[test]
    fn a_url_shows_without_its_secrets_and_gives_the_servers_own_path() {
        for (url, name, on_server) in [
            ("sftp://etl:p%2F@ss@host:2222/in/a%20b.csv?key=k", "sftp://etl@host:2222/in/a b.csv", "/in/a b.csv"),
            ("sftp://[::1]/~/a?.csv", "sftp://[::1]/~/a?.csv", "a?.csv"),
            ("ftp://host//pub/a?.csv?password_env=P", "ftp://host//pub/a?.csv", "/pub/a?.csv"),
            ("s3://id:secret@bucket/day=1/a.csv?region=x", "s3://bucket/day=1/a.csv", "day=1/a.csv"),
        ] {
            let location = Location::of_url(url, PathBuf::new()).unwrap().unwrap();
            assert_eq!((location.to_string().as_str(), location.on_server().as_str()), (name, on_server));
        }
    }

    #[test]
    fn any_escaped_password_and_path_come_back_and_only_the_path_shows() {
        let schemes = proptest::sample::select(&["ftp", "ftps", "sftp", "s3"]);
        search(2_000, (schemes, matching("[ -~é]{0,9}"), matching("[ -~é]{1,9}")), |(scheme, password, path)| {
            let escaped = |text| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC);
            let url = format!("{scheme}://etl:{}@host:7/{}?password_env=P", escaped(&password), escaped(&path));
            let location = Location::of_url(&url, PathBuf::new()).unwrap().unwrap();
            assert_eq!((location.account.password.as_ref().unwrap().expose(), &location.path), (&*password, &path));
            assert!(location.to_string().strip_suffix(&path).unwrap().matches(':').count() == 2);
        });
    }

    #[test]
    fn any_url_is_refused_or_has_no_control_character_for_the_server() {
        let urls = "(s?ftp|s3)://([a@:/?=&%é~*\\[\\]\n]|%0a|%ff|%2F|:22|key=|region=){0,12}";
        search(3_000, matching(urls), |url| match Location::of_url(&url, PathBuf::new()) {
            Ok(location) => {
                let location = location.unwrap();
                let (folder, name) = location.folder_and_name();
                let sent = [&location.on_server(), folder, name, location.account.user.as_deref().unwrap_or_default()];
                assert!(!sent.concat().contains(char::is_control) && location.beside(name) == location);
            }
            Err(error) => assert!(error.help_text().is_some()),
        });
    }

    #[test]
    fn a_line_break_cannot_start_another_command() {
        assert!(Location::of_url("ftp://host/a%0d%0aDELE b", PathBuf::new()).is_err());
    }
}
