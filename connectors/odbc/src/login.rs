//! `odbc:CONNECTION_STRING`.

use std::time::Duration;

use longshore_database::driver::{Address, ConnectFailure, Timeouts};
use longshore_model::address::{odbc_password, split_odbc_value};
use longshore_model::secret::{Secret, names_a_secret};
use longshore_model::{Error, Result, names};
use odbc_api::{ConnectionOptions, Environment};

use crate::braces;
use crate::failure::Failure;

pub const PREFIX: &str = "odbc:";

#[derive(Clone)]
pub struct Login {
    /// Each keyword with its value as it is written, braces and all.
    attributes: Vec<(String, Secret)>,
}

/// A value, and what follows it. Some drivers would read text after its braces as a further setting.
fn split_value(text: &str) -> Option<(&str, &str)> {
    let ends_in_braces = |value: &str| {
        let inside = value.trim_end().strip_suffix('}');
        inside.is_some_and(|inside| !inside.replace("}}", "").contains('}'))
    };
    split_odbc_value(text).filter(|(value, _)| !value.starts_with('{') || ends_in_braces(value))
}

impl Login {
    pub fn parse(address: &Address<'_>) -> Result<Self> {
        let wrong = || {
            Error::new("the ODBC connection string is not a list of KEYWORD=VALUE").help(
                "write odbc:DSN=name, or odbc:Driver={name};Server=host;..., with braces around a value that has a ;",
            )
        };
        let mut rest = address.url.expose().strip_prefix(PREFIX).unwrap_or_default();
        let mut attributes = Vec::new();
        while !rest.trim_matches([';', ' ']).is_empty() {
            let (keyword, after) = rest.trim_start_matches([';', ' ']).split_once('=').ok_or_else(wrong)?;
            let value;
            (value, rest) = split_value(after.trim_start()).filter(|_| !keyword.contains(';')).ok_or_else(wrong)?;
            attributes.push((keyword.trim().to_owned(), Secret::new(value)));
        }
        if let Some(given) = &address.password {
            attributes.retain(|(keyword, _)| !["pwd", "password"].contains(&keyword.to_lowercase().as_str()));
            attributes.push(("PWD".to_owned(), Secret::new(odbc_password(given.expose()))));
        }
        if attributes.is_empty() { Err(wrong()) } else { Ok(Self { attributes }) }
    }

    /// The value of `keyword`, without its braces.
    fn value(&self, keyword: &str) -> Option<&str> {
        let (_, value) = self.attributes.iter().find(|(given, _)| given.eq_ignore_ascii_case(keyword))?;
        Some(value.expose().trim().trim_start_matches('{').trim_end_matches('}'))
    }

    /// Adds those of `settings` that the user has not given.
    pub fn with_defaults(mut self, settings: &[(&str, &str)]) -> Self {
        for (keyword, value) in settings {
            if !self.attributes.iter().any(|(given, _)| given.eq_ignore_ascii_case(keyword)) {
                self.attributes.push(((*keyword).to_owned(), Secret::new(*value)));
            }
        }
        self
    }

    /// Puts `settings` in place of any that the user has given.
    pub fn with_fixed(mut self, settings: &[(&str, &str)]) -> Self {
        self.attributes.retain(|(given, _)| !settings.iter().any(|(keyword, _)| given.eq_ignore_ascii_case(keyword)));
        self.with_defaults(settings)
    }

    fn text(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let wanted = self.attributes.iter().filter(|(keyword, _)| is_wanted(keyword));
        wanted.map(|(keyword, value)| format!("{keyword}={}", value.expose())).collect::<Vec<_>>().join(";")
    }

    pub fn name(&self) -> String {
        format!("{PREFIX}{}", self.text(|keyword| !names_a_secret(keyword)))
    }

    /// The driver's file. It is empty if that is not known.
    pub fn library(&self, environment: &Environment) -> String {
        braces::library_of(environment, self.value("driver"), self.value("dsn"))
    }

    /// `first_use` shares the time-out of the login, since no watchdog knows the session yet.
    pub fn connect<T: Send + 'static>(
        &self,
        timeouts: &Timeouts,
        first_use: impl FnOnce(odbc_api::Connection<'static>) -> T + Send + 'static,
    ) -> Result<T, ConnectFailure> {
        let login = self.clone();
        timeouts.connect_in_time(&self.name(), move |timeout| login.log_in(timeout).map(first_use))
    }

    pub fn log_in(&self, timeout: Option<Duration>) -> Result<odbc_api::Connection<'static>, ConnectFailure> {
        let seconds = timeout.and_then(|timeout| timeout.as_secs().try_into().ok());
        let options = ConnectionOptions { login_timeout_sec: seconds, ..Default::default() };
        let environment = odbc_api::environment().map_err(|error| ConnectFailure::Refused(Error::new(error)))?;
        for (keyword, value) in self.attributes.iter().filter(|(_, value)| braces::hides_a_setting(value.expose())) {
            let library = self.library(environment);
            braces::check_driver(keyword, value.expose(), &library).map_err(ConnectFailure::Refused)?;
        }
        // MariaDB's driver reads on past the length that it is given.
        environment.connect_with_connection_string(&(self.text(|_| true) + "\0"), options).map_err(|error| {
            let failure = Failure::from(error);
            let kind = match failure.may_pass() {
                true if failure.is_server_full() => ConnectFailure::Busy,
                true => ConnectFailure::Unreachable,
                false => ConnectFailure::Refused,
            };
            let lacks_driver = failure.lacks_driver();
            let error = Error::from(failure).context(format!("no connection to {}", self.name()));
            if !lacks_driver {
                return kind(error);
            }
            let drivers = environment.drivers().unwrap_or_default();
            let installed = names::list(drivers.iter().map(|driver| &driver.description));
            let installed = if drivers.is_empty() { "there is none" } else { &installed };
            kind(error.help(format!("name a DSN of odbc.ini or a driver of odbcinst.ini; of the latter {installed}")))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn parsed(url: &str, password: Option<&str>) -> Result<Login> {
        let password = password.map(Secret::new);
        Login::parse(&Address { url: &Secret::new(url), password, folder: "".as_ref(), timeouts: Default::default() })
    }

    #[test]
    fn a_password_is_one_value_and_in_no_name() {
        let login = parsed("odbc:Driver={A; B};Pwd={x}};y}; Uid=u;", None).unwrap();
        assert_eq!(login.name(), "odbc:Driver={A; B};Uid=u");
        assert_eq!(
            login.with_defaults(&[("UID", "v"), ("C", "1")]).text(|_| true),
            "Driver={A; B};Pwd={x}};y};Uid=u;C=1"
        );
        assert_eq!(parsed("odbc:DSN=d;PWD=old", Some("a;Uid=b")).unwrap().text(|_| true), "DSN=d;PWD={a;Uid=b}");
        assert!(
            ["odbc:", "odbc:name", "odbc:PWD={x", "odbc:a;b=c", "odbc:a={b} c=d"]
                .iter()
                .all(|url| parsed(url, None).is_err())
        );
    }

    #[test]
    fn a_fixed_setting_beats_the_users() {
        let login = parsed("odbc:DSN=d;auto_reconnect=1", None).unwrap().with_fixed(&[("AUTO_RECONNECT", "0")]);
        assert_eq!(login.text(|_| true), "DSN=d;AUTO_RECONNECT=0");
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_connection_string_is_refused_or_keeps_its_meaning(text in "([a-cé{}=; ]|PWD=){0,16}") {
            if let Ok(login) = parsed(&format!("odbc:{text}"), None) {
                let written = login.text(|_| true);
                prop_assert_eq!(parsed(&format!("odbc:{written}"), None).unwrap().text(|_| true), written);
            }
        }

        #[test]
        fn any_password_is_one_value(password in "[aé{}=;%+ ]{0,8}") {
            let text = parsed("odbc:DSN=d", Some(&password)).unwrap().text(|_| true);
            let login = parsed(&format!("odbc:{text};Uid=u"), None).unwrap();
            prop_assert_eq!(login.name(), "odbc:DSN=d;Uid=u");
            let value = login.attributes[1].1.expose();
            let braced = value.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            prop_assert_eq!(braced.map_or(value.to_owned(), |inner| inner.replace("}}", "}")), password);
        }
    }
}
