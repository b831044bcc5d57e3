//! libpq's connection keywords, and their values as gathered from the URL, the service file and the environment.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use longshore_model::{Error, Result, names};

/// Each with its environment variable, if it has one.
pub const KEYWORDS: [(&str, &str); 36] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("client_encoding", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcompression", ""),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslpassword", ""),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

/// No message quotes a value or an unknown keyword: in a badly written URL, either may be a piece of the password.
#[derive(Default)]
pub struct Values(HashMap<&'static str, String>);

impl Values {
    /// The keywords whose values are files.
    pub const FILES: [&str; 5] = ["passfile", "sslcert", "sslcrl", "sslkey", "sslrootcert"];

    pub fn set(&mut self, keyword: &str, value: impl Into<String>) -> Result<()> {
        let known = KEYWORDS.iter().map(|(known, _)| *known);
        let Some(keyword) = known.clone().find(|known| *known == keyword) else {
            let help = names::suggest(keyword, known);
            return Err(Error::new("a connection setting has an unknown name").help(help));
        };
        self.0.insert(keyword, value.into());
        Ok(())
    }

    pub fn fill_from(&mut self, weaker: Self) {
        for (keyword, value) in weaker.0 {
            self.0.entry(keyword).or_insert(value);
        }
    }

    /// Makes relative paths start at `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        for keyword in Self::FILES {
            if let Some(path) = self.0.get_mut(keyword).filter(|path| !["", "system"].contains(&path.as_str())) {
                *path = folder.join(&path).to_string_lossy().into_owned();
            }
        }
    }

    /// An empty value asks for the default.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn list(&self, keyword: &str) -> Vec<&str> {
        self.get(keyword).map_or_else(Vec::new, |list| list.split(',').map(str::trim).collect())
    }

    pub fn path(&self, keyword: &str) -> Option<PathBuf> {
        self.get(keyword).map(PathBuf::from)
    }

    pub fn number<T: FromStr>(&self, keyword: &str) -> Result<Option<T>> {
        let wrong = |_| Error::new(format!("the connection setting {keyword} is not a whole number"));
        self.get(keyword).map(|text| text.trim().parse().map_err(wrong)).transpose()
    }

    pub fn choice<T: Copy>(&self, keyword: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(keyword) else { return Ok(None) };
        let chosen = choices.iter().find(|(name, _)| *name == value).ok_or_else(|| {
            Error::new(format!("the connection setting {keyword} has a value that is not supported"))
                .help(names::suggest(value, choices.iter().map(|(name, _)| name)))
        })?;
        Ok(Some(chosen.1))
    }
}
