//! Where and how to connect, by libpq's rules.

mod files;
mod keywords;
mod url;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use files::PasswordFile;
use keywords::KEYWORDS;
pub use keywords::Values;
use longshore_database::driver::Address;
use longshore_model::messages::{Code, Warnings};
use longshore_model::secret::Secret;
use longshore_model::{Error, Result};
use socket2::TcpKeepalive;
use tokio_postgres::config::ChannelBinding;

const DEFAULT_PORT: u16 = 5432;
/// Where builds of PostgreSQL put their socket.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
/// A writer can idle for as long as a sort takes, and firewalls forget a silent connection.
const DEFAULT_KEEPALIVE_IDLE: Duration = Duration::from_secs(60);

pub struct Settings {
    /// At least one, in the order to try them.
    pub hosts: Vec<Host>,
    pub user: String,
    pub database: String,
    pub application_name: String,
    pub options: Option<String>,
    pub channel_binding: ChannelBinding,
    pub wanted: SessionAttributes,
    pub is_balanced: bool,
    pub connect_timeout: Option<Duration>,
    pub keepalive: Option<TcpKeepalive>,
    pub tcp_user_timeout: Option<Duration>,
}

#[derive(Clone)]
pub struct Host {
    /// A name, an address, or the folder of a Unix socket.
    pub name: String,
    pub address: Option<IpAddr>,
    pub port: u16,
    pub password: Option<Secret>,
}

impl Host {
    pub fn socket(&self) -> Option<PathBuf> {
        (self.address.is_none() && self.name.starts_with('/')).then(|| socket_in(&self.name, self.port))
    }
}

fn socket_in(folder: &str, port: u16) -> PathBuf {
    Path::new(folder).join(format!(".s.PGSQL.{port}"))
}

/// The kind of server that `target_session_attrs` asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum SessionAttributes {
    Any,
    ReadOnly(bool),
    Standby(bool),
    PreferStandby,
}

/// The URL comes first, then the service that it names, then the environment.
pub fn gather(address: &Address<'_>, home: &Path, variable: impl Fn(&str) -> Option<String>) -> Result<Values> {
    let mut values = url::parse(address.url.expose())?;
    values.anchor(address.folder);
    if let Some(password) = &address.password {
        values.set("password", password.expose())?;
    }
    let mut environment = Values::default();
    for (keyword, name) in KEYWORDS.into_iter().filter(|(_, name)| !name.is_empty()) {
        variable(name).map_or(Ok(()), |value| environment.set(keyword, value))?;
    }
    if let Some(service) = values.get("service").or(environment.get("service")) {
        let own = variable("PGSERVICEFILE").map_or_else(|| home.join(".pg_service.conf"), PathBuf::from);
        let shared = variable("PGSYSCONFDIR").unwrap_or_else(|| "/etc/postgresql-common".into());
        values.fill_from(files::service(service, &[own, Path::new(&shared).join("pg_service.conf")])?);
    }
    values.fill_from(environment);
    Ok(values)
}

impl Settings {
    pub fn new(values: &Values, home: &Path, warnings: &Warnings) -> Result<Self> {
        // Each asks for a protection, so none can be passed over in silence.
        let unsupported = ["require_auth", "requirepeer", "sslcrldir", "sslpassword"];
        if let Some(keyword) = unsupported.iter().find(|keyword| values.get(keyword).is_some()) {
            return Err(Error::new(format!("the connection setting {keyword} is not supported")).help("leave it out"));
        }
        values.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;

        let user = (values.get("user").map(str::to_owned).or_else(|| whoami::username().ok()))
            .ok_or_else(|| Error::new("no PostgreSQL user is given").help("name one in the URL, or set PGUSER"))?;
        let database = values.get("dbname").unwrap_or(&user).to_owned();
        let mut hosts = hosts(values)?;
        if values.get("password").is_none() {
            let path = values.path("passfile").unwrap_or_else(|| home.join(".pgpass"));
            let file = PasswordFile::read(&path)
                .inspect_err(|why| warnings.add("postgres", Code::PasswordFile, why))
                .unwrap_or_default();
            for host in &mut hosts {
                let name = if SOCKET_FOLDERS.contains(&host.name.as_str()) { "localhost" } else { &host.name };
                host.password = file.find([name, &host.port.to_string(), &database, &user]).map(Secret::new);
            }
        }

        let bindings = [
            ("disable", ChannelBinding::Disable),
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
        ];
        let kinds = [
            ("any", SessionAttributes::Any),
            ("read-write", SessionAttributes::ReadOnly(false)),
            ("read-only", SessionAttributes::ReadOnly(true)),
            ("primary", SessionAttributes::Standby(false)),
            ("standby", SessionAttributes::Standby(true)),
            ("prefer-standby", SessionAttributes::PreferStandby),
        ];
        let application_name = values.get("application_name").or(values.get("fallback_application_name"));
        Ok(Self {
            hosts,
            user,
            database,
            application_name: application_name.unwrap_or("longshore").to_owned(),
            options: values.get("options").map(str::to_owned),
            channel_binding: values.choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer),
            wanted: values.choice("target_session_attrs", &kinds)?.unwrap_or(SessionAttributes::Any),
            is_balanced: values.choice("load_balance_hosts", &[("disable", false), ("random", true)])? == Some(true),
            connect_timeout: duration(values, "connect_timeout", Duration::from_secs)?,
            keepalive: keepalive(values)?,
            tcp_user_timeout: duration(values, "tcp_user_timeout", Duration::from_millis)?,
        })
    }

    /// The URL of one host, without the password.
    pub fn name(&self, host: &Host) -> String {
        let Host { name, port, .. } = host;
        let name = if name.contains(':') { format!("[{name}]") } else { name.replace('/', "%2F") };
        format!("postgres://{}@{name}:{port}/{}", self.user, self.database)
    }
}

fn hosts(values: &Values) -> Result<Vec<Host>> {
    let names = values.list("host");
    let addresses = values.list("hostaddr");
    let ports = values.list("port");
    let count = names.len().max(addresses.len()).max(1);
    if [names.len(), addresses.len()].iter().any(|given| ![0, count].contains(given))
        || ![0, 1, count].contains(&ports.len())
    {
        return Err(Error::new("the connection settings host, hostaddr and port are lists of different lengths"));
    }
    let wrong = |keyword, what| Error::new(format!("the connection setting {keyword} is not {what}"));
    (0..count)
        .map(|index| {
            let [name, address, port] = [names.get(index), addresses.get(index), ports.get(index).or(ports.first())]
                .map(|value| value.copied().filter(|value| !value.is_empty()));
            let port = port.map_or(Ok(DEFAULT_PORT), str::parse).map_err(|_| wrong("port", "a port number"))?;
            let in_use = || SOCKET_FOLDERS.into_iter().find(|folder| socket_in(folder, port).exists());
            Ok(Host {
                name: name.or(address).or_else(in_use).unwrap_or(SOCKET_FOLDERS[0]).to_owned(),
                address: address.map(str::parse).transpose().map_err(|_| wrong("hostaddr", "an IP address"))?,
                port,
                password: values.get("password").map(Secret::new),
            })
        })
        .collect()
}

/// Zero or less asks for the default.
fn duration(values: &Values, keyword: &str, unit: fn(u64) -> Duration) -> Result<Option<Duration>> {
    Ok(values.number::<i32>(keyword)?.filter(|count| *count > 0).map(|count| unit(count.unsigned_abs().into())))
}

fn keepalive(values: &Values) -> Result<Option<TcpKeepalive>> {
    let idle = duration(values, "keepalives_idle", Duration::from_secs)?;
    let mut keepalive = TcpKeepalive::new().with_time(idle.unwrap_or(DEFAULT_KEEPALIVE_IDLE));
    if let Some(interval) = duration(values, "keepalives_interval", Duration::from_secs)? {
        keepalive = keepalive.with_interval(interval);
    }
    if let Some(count @ 1..) = values.number("keepalives_count")? {
        keepalive = keepalive.with_retries(count);
    }
    Ok((values.number("keepalives")? != Some(0)).then_some(keepalive))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(url: &str, environment: &[(&str, &str)]) -> Result<Vec<String>> {
        let home = tempfile::tempdir().unwrap();
        let services = "[other]\nuser=wrong\n[dw]\n# A comment\nhost=served\ndbname=served\n\n[last]\nport=9";
        std::fs::write(home.path().join(".pg_service.conf"), services).unwrap();
        let variable = |name: &str| environment.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        let address =
            Address { url: &Secret::new(url), password: None, folder: Path::new(""), timeouts: Default::default() };
        let settings = Settings::new(&gather(&address, home.path(), variable)?, home.path(), &Warnings::default())?;
        Ok(settings.hosts.iter().map(|host| settings.name(host)).collect())
    }

    #[test]
    fn the_url_beats_the_service_which_beats_the_environment() {
        let environment = [("PGSERVICE", "dw"), ("PGHOST", "env"), ("PGUSER", "env"), ("PGDATABASE", "env")];
        assert_eq!(names("postgres:///own", &environment).unwrap(), ["postgres://env@served:5432/own"]);
    }

    #[test]
    fn each_host_has_its_own_port_or_the_only_one() {
        assert_eq!(names("postgres://u@a:1,[::1]", &[]).unwrap(), ["postgres://u@a:1/u", "postgres://u@[::1]:5432/u"]);
        assert_eq!(
            names("postgres://u@?host=a,/b&port=2", &[]).unwrap(),
            ["postgres://u@a:2/u", "postgres://u@%2Fb:2/u"]
        );
        assert!(names("postgres://u@?host=a,b,c&port=1,2", &[]).unwrap_err().message().contains("lengths"));
    }

    #[test]
    fn a_protection_that_cannot_be_given_is_refused() {
        assert!(names("postgres://u@a?gssencmode=require", &[]).unwrap_err().message().contains("gssencmode"));
        assert!(names("postgres://u@a", &[("PGREQUIREPEER", "x")]).unwrap_err().message().contains("requirepeer"));
    }
}
