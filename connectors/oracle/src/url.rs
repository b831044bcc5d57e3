//! `oracle://user:password@host:port/service?option=value`, or `oracle://user@ALIAS`.

use std::path::PathBuf;
use std::time::Duration;

use longshore_database::driver::Address;
use longshore_model::secret::Secret;
use longshore_model::{Error, Result, names};
use percent_encoding::percent_decode_str;

pub const PREFIX: &str = "oracle://";
const OPTIONS: [&str; 4] = ["driver", "protocol", "wallet", "config_dir"];

pub struct Login {
    /// Empty for an external login.
    pub user: String,
    pub password: Option<Secret>,
    /// `host:port/service`, or an alias.
    place: String,
    pub uses_oci: bool,
    pub uses_tls: bool,
    pub wallet: Option<PathBuf>,
    /// Where `tnsnames.ora` is.
    pub config_dir: Option<PathBuf>,
}

impl Login {
    pub fn parse(address: &Address<'_>) -> Result<Self> {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let url = address.url.expose().strip_prefix(PREFIX).unwrap_or_default();
        let (who, rest) = url.rsplit_once('@').unwrap_or(("", url));
        let (user, password) = who.split_once(':').map_or((who, None), |(user, password)| (user, Some(password)));
        let (place, options) = rest.split_once('?').unwrap_or((rest, ""));
        let mut login = Self {
            user: decoded(user),
            password: address.password.clone().or(password.map(|password| Secret::new(decoded(password)))),
            place: decoded(place),
            uses_oci: false,
            uses_tls: false,
            wallet: None,
            config_dir: None,
        };
        for option in options.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=').unwrap_or((option, "")) {
                ("driver", driver @ ("thin" | "oci")) => login.uses_oci = driver == "oci",
                ("protocol", protocol @ ("tcp" | "tcps")) => login.uses_tls = protocol == "tcps",
                ("wallet", folder) => {
                    (login.wallet, login.uses_tls) = (Some(address.folder.join(decoded(folder))), true)
                }
                ("config_dir", folder) => login.config_dir = Some(address.folder.join(decoded(folder))),
                ("driver", _) => return Err(Error::new("the URL's driver is neither thin nor oci")),
                ("protocol", _) => return Err(Error::new("the URL's protocol is neither tcp nor tcps")),
                (name, _) => {
                    return Err(
                        Error::new(format!("an Oracle URL has no option {name:?}")).help(names::suggest(name, OPTIONS))
                    );
                }
            }
        }
        login.check().map(|()| login)
    }

    fn check(&self) -> Result<()> {
        let (problem, help) = match self {
            Self { place, .. } if place.is_empty() => ("names no database", "write oracle://user@host:port/service"),
            Self { uses_oci: true, config_dir: Some(_), .. } => ("has config_dir", "for driver=oci, set TNS_ADMIN"),
            Self { uses_oci: true, uses_tls: true, .. } if self.is_alias() => (
                "asks for TLS, which driver=oci cannot hold an alias to",
                "write host:port/service, or set the protocol and wallet in tnsnames.ora and take them out of the URL",
            ),
            Self { uses_oci: false, user, .. } if user.is_empty() => {
                ("names no user", "write oracle://user@host:port/service; an external login needs ?driver=oci")
            }
            Self { password: None, user, .. } if !user.is_empty() => {
                ("has no password", "give it by password_env in connections.yaml, or as oracle://user:password@...")
            }
            _ => return Ok(()),
        };
        Err(Error::new(format!("the URL {problem}")).help(help))
    }

    fn is_alias(&self) -> bool {
        !self.place.contains(['/', ':'])
    }

    pub fn name(&self) -> String {
        format!("{PREFIX}{}{}{}", self.user, if self.user.is_empty() { "" } else { "@" }, self.place)
    }

    /// An alias, or an address in Oracle's Easy Connect syntax. OCI takes its settings in that, too.
    pub fn connect_string(&self, timeout: Option<Duration>) -> String {
        if self.is_alias() {
            return self.place.clone();
        }
        let wallet = self.wallet.iter().map(|wallet| format!("wallet_location=\"{}\"", wallet.display()));
        let timeout = timeout.map(|timeout| format!("transport_connect_timeout={}", timeout.as_secs()));
        let settings = wallet.chain(timeout).filter(|_| self.uses_oci).collect::<Vec<_>>().join("&");
        let (protocol, mark) = (if self.uses_tls { "tcps://" } else { "" }, if settings.is_empty() { "" } else { "?" });
        format!("{protocol}{}{mark}{settings}", self.place)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn parsed(url: &str) -> Result<Login> {
        Login::parse(&Address {
            url: &Secret::new(url),
            password: None,
            folder: "/job".as_ref(),
            timeouts: Default::default(),
        })
    }

    #[test]
    fn a_url_gives_a_connect_string() {
        for (url, expected) in [
            ("oracle://u:p@h:1521/s", "h:1521/s"),
            ("oracle://u:p@DW?config_dir=net", "DW"),
            ("oracle://u:p@h/s?wallet=w", "tcps://h/s"),
            ("oracle://h/s?driver=oci&wallet=w", "tcps://h/s?wallet_location=\"/job/w\""),
        ] {
            assert_eq!(parsed(url).unwrap().connect_string(None), expected);
        }
    }

    #[test]
    fn oci_takes_no_alias_with_an_option_for_tls() {
        let is_taken = |options: &str| parsed(&format!("oracle://u:p@DW?driver=oci{options}")).is_ok();
        assert_eq!(["", "&protocol=tcps", "&wallet=w"].map(is_taken), [true, false, false]);
    }

    #[test]
    fn a_password_runs_to_the_last_at_sign_and_is_in_no_name() {
        let login = parsed("oracle://etl:$x@:/#?%25@h/s").unwrap();
        assert_eq!((login.name().as_str(), login.password.unwrap().expose()), ("oracle://etl@h/s", "$x@:/#?%"));
        assert!(
            ["oracle://u@h/s", "oracle://h/s", "oracle://u:p@", "oracle://u:p@h/s?drver=oci"]
                .iter()
                .all(|url| parsed(url).is_err())
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_url_is_refused_or_names_a_place(rest in "([ué:@/?&=%,]|%4[01]|driver=oci|wallet=){0,16}") {
            if let Ok(login) = parsed(&format!("{PREFIX}{rest}")) {
                prop_assert!(!login.connect_string(None).is_empty());
            }
        }

        #[test]
        fn any_password_comes_through_and_is_in_no_name(password in "[pé:@/?&=#% ]{0,12}") {
            let login = parsed(&format!("{PREFIX}u:{}@h/s?driver=thin", password.replace('%', "%25"))).unwrap();
            prop_assert_eq!(login.name(), "oracle://u@h/s");
            prop_assert_eq!(login.password.map(|own| own.expose().to_owned()), Some(password));
        }
    }
}
