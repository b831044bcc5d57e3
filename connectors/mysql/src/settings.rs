//! `mysql://user:password@host:port/database?keyword=value`, with the keywords of the `mysql` command.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use longshore_database::driver::Address;
use longshore_database::driver::tls::{TlsOptions, read_roots};
use longshore_model::secret::Secret;
use longshore_model::{Error, Result};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use url::{Host, Url};

const DEFAULT_PORT: u16 = 3306;
const KEYWORDS: [&str; 7] = ["ssl-mode", "ssl-ca", "ssl-crl", "ssl-cert", "ssl-key", "socket", "init-command"];

pub struct Settings {
    /// For messages. It has no password.
    pub name: String,
    pub user: String,
    pub password: Secret,
    pub host: String,
    pub port: u16,
    /// A Unix socket, in place of the host and port.
    pub socket: Option<PathBuf>,
    pub database: Option<String>,
    pub init_command: Option<String>,
    /// `None` where TLS is switched off.
    pub tls: Option<Tls>,
}

pub struct Tls {
    pub config: Arc<ClientConfig>,
    /// Whether a server that does not offer it is refused.
    pub is_required: bool,
    /// Whether the server's certificate is checked.
    pub is_verified: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum SslMode {
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

type Parameters = HashMap<&'static str, String>;

impl Settings {
    pub fn parse(address: &Address<'_>) -> Result<Self> {
        let url = Url::parse(address.url.expose()).map_err(|why| malformed(&format!("a fault ({why})")))?;
        // Either is the sign of a password with a character that ends its part, and the rest of it must not be shown.
        if url.fragment().is_some() || url.path().contains('@') {
            return Err(malformed("a # or an @ out of place"));
        }
        let mut parameters = parameters(url.query().unwrap_or_default())?;
        let host = match url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            Some(host) => shown_part(&host.to_string())?,
            None => return Err(malformed("no host")),
        };
        let user = shown_part(url.username())?;
        if user.is_empty() {
            return Err(malformed("no user"));
        }
        let database = shown_part(url.path().strip_prefix('/').unwrap_or_default())?;
        let password = match &address.password {
            Some(given) => given.clone(),
            None => Secret::new(decoded(url.password().unwrap_or_default())?),
        };
        let port = url.port().unwrap_or(DEFAULT_PORT);
        let socket = parameters.remove("socket").map(|path| address.folder.join(path));
        let shown_host = url.host_str().unwrap_or_default();
        let name = match &socket {
            Some(path) => format!("{}://{user}@{shown_host}/{database}?socket={}", url.scheme(), path.display()),
            None => format!("{}://{user}@{shown_host}:{port}/{database}", url.scheme()),
        };
        // As in the `mysql` command, a Unix socket is encrypted only on demand.
        let tls = tls(&parameters, address.folder)?.filter(|tls| tls.is_required || socket.is_none());
        let database = Some(database).filter(|name| !name.is_empty());
        let init_command = parameters.remove("init-command");
        Ok(Self { name, user, password, host, port, socket, database, init_command, tls })
    }

    /// Where the database is. Stored state goes by it, so it is the same for any user and for either prefix.
    pub fn place(&self) -> String {
        let server = match &self.socket {
            Some(path) => path.display().to_string(),
            None => format!("{}:{}", self.host.to_lowercase(), self.port),
        };
        format!("mysql://{server}/{}", self.database.as_deref().unwrap_or_default())
    }
}

/// A keyword may be written as other programs do, such as `sslMode` or `ssl_mode`.
fn parameters(query: &str) -> Result<Parameters> {
    let mut parameters = Parameters::new();
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (given, value) = parameter.split_once('=').ok_or_else(|| malformed("a parameter without a value"))?;
        let keyword = KEYWORDS.into_iter().find(|keyword| letters(keyword) == letters(given)).ok_or_else(|| {
            Error::new("the MySQL URL has an unknown parameter").help(format!("it takes {}", KEYWORDS.join(", ")))
        })?;
        if parameters.insert(keyword, shown_part(value)?).is_some() {
            return Err(malformed(&format!("{keyword} twice")));
        }
    }
    Ok(parameters)
}

fn letters(word: &str) -> String {
    word.replace(['-', '_'], "").to_lowercase()
}

fn tls(parameters: &Parameters, folder: &Path) -> Result<Option<Tls>> {
    let authority = parameters.get("ssl-ca").map(String::as_str);
    let file = |keyword| parameters.get(keyword).map(|path| folder.join(path));
    let mode = match parameters.get("ssl-mode").map(|mode| letters(mode)).as_deref() {
        None if authority == Some("system") => SslMode::VerifyIdentity,
        None if authority.is_some() => SslMode::VerifyCa,
        None if parameters.contains_key("ssl-cert") => SslMode::Required,
        Some("disabled") => return Ok(None),
        None | Some("preferred") => SslMode::Preferred,
        Some("required") => SslMode::Required,
        Some("verifyca") => SslMode::VerifyCa,
        Some("verifyidentity") => SslMode::VerifyIdentity,
        Some(_) => {
            return Err(Error::new("the MySQL URL has an unknown ssl-mode")
                .help("write disabled, preferred, required, verify_ca or verify_identity"));
        }
    };
    let roots = match authority {
        Some("system") if mode != SslMode::VerifyIdentity => {
            return Err(Error::new("the system's root certificates vouch for any server, so its name must be checked")
                .help("use ssl-mode=verify_identity with ssl-ca=system"));
        }
        Some("system") => Some(rustls_native_certs::load_native_certs().certs),
        Some(path) => Some(read_roots(&folder.join(path))?),
        None if mode >= SslMode::VerifyCa || parameters.contains_key("ssl-crl") => {
            return Err(Error::new("there is no root certificate to check the server's against")
                .help("set ssl-ca to its file, or to system"));
        }
        None => None,
    };
    let identity = match (file("ssl-cert"), file("ssl-key")) {
        (Some(certificate), Some(key)) => Some([certificate, key]),
        (None, None) => None,
        _ => return Err(Error::new("the MySQL URL has only one of ssl-cert and ssl-key").help("give both")),
    };
    let is_verified = roots.is_some();
    let options =
        TlsOptions { roots, revoked: file("ssl-crl"), checks_name: mode == SslMode::VerifyIdentity, identity };
    let config = Arc::new(options.client_config(rustls::DEFAULT_VERSIONS)?);
    // A check of the certificate would mean nothing if the server could avoid it by offering no TLS.
    Ok(Some(Tls { config, is_required: mode >= SslMode::Required || is_verified, is_verified }))
}

fn decoded(part: &str) -> Result<String> {
    let text = percent_decode_str(part).decode_utf8().map_err(|_| malformed("an escape that is not UTF-8"))?;
    if text.contains('\0') { Err(malformed("the character NUL")) } else { Ok(text.into_owned()) }
}

/// A part that may show in messages, the server's too.
fn shown_part(part: &str) -> Result<String> {
    let text = decoded(part)?;
    if ["password=", "pwd="].iter().any(|sign| text.to_lowercase().contains(sign)) {
        return Err(malformed("a password inside another part"));
    }
    Ok(text)
}

fn malformed(what: &str) -> Error {
    Error::new(format!("the MySQL URL has {what}")).help(
        "it takes the user and password, host, port, database and parameters in that order; \
         inside a part, write @ as %40, / as %2F, ? as %3F, # as %23, & as %26 and % as %25",
    )
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn parsed(url: &str) -> Result<Settings> {
        let url = &Secret::new(url);
        Settings::parse(&Address { url, password: None, folder: "jobs".as_ref(), timeouts: Arc::default() })
    }

    #[test]
    fn each_part_is_found_and_decoded() {
        let settings = parsed("mariadb://etl:a%40%2Fb@[::1]/d%20w?sslMode=REQUIRED&init_command=SET @a=1").unwrap();
        assert_eq!(settings.name, "mariadb://etl@[::1]:3306/d w");
        assert_eq!((settings.password.expose(), settings.host.as_str()), ("a@/b", "::1"));
        assert_eq!(settings.init_command.as_deref(), Some("SET @a=1"));
        assert!(settings.tls.is_some_and(|tls| tls.is_required && !tls.is_verified));

        let local = parsed("mysql://etl@localhost?socket=my.sock").unwrap();
        assert_eq!(local.socket, Some("jobs/my.sock".into()));
        assert!(local.database.is_none() && local.tls.is_none());
    }

    #[test]
    fn a_badly_written_url_is_refused_without_its_password() {
        for url in [
            "mysql://etl:hush/hush@db/dw",
            "mysql://etl:12/hush@db/dw",
            "mysql://etl:a@hush/hush@db/dw",
            "mysql://etl:a@hush?hush@db/dw",
            "mysql://etl:a@hush#hush@db/dw",
            "mysql://etl:12?hush=hush@db/dw",
            "mysql://etl:hush",
            "mysql:///etl:hush@db",
            "mysql://etl@db/dw?password=hush",
            "mysql://etl@db/dw&password=hush",
            "mysql://etl:hush%ff@db",
            "mysql://etl:hush@db?ssl-mode=hush",
            "mysql://etl:hush@db?ssl-mode=required&ssl-mode=disabled",
        ] {
            assert!(!parsed(url).err().expect(url).to_string().contains("hush"), "{url}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_url_is_read_or_refused_without_its_password(
            password in "[a1é:@/?&=%#\\[\\]]{0,8}",
            rest in "[a1é:@/?&=%#\\[\\]]{0,12}",
        ) {
            let shown = parsed(&format!("mysql://u:{password}hush@{rest}")).map_or_else(|e| e.to_string(), |s| s.name);
            prop_assert!(!shown.contains("hush"));
        }

        #[test]
        fn any_escaped_part_comes_back(parts in prop::array::uniform3("[a1é:@/?&=%,# \\[]{1,8}")) {
            let [user, password, database] = parts.each_ref().map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
            let found = parsed(&format!("mysql://{user}:{password}@h:1/{database}")).unwrap();
            prop_assert_eq!([found.user, found.password.expose().to_owned(), found.database.unwrap()], parts);
        }
    }
}
