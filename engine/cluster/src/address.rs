//! From `--workers` to the workers' addresses: listed, in a file, or behind a DNS name.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::net::{IpAddr, ToSocketAddrs};

use longshore_model::{Error, Result, secret};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

pub const DEFAULT_PORT: u16 = 7400;
/// Every worker talks to every other.
const MOST_WORKERS: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    /// As a URL has it.
    host: String,
    port: u16,
    /// The name that its certificate must have.
    pub(crate) certified_as: String,
}

impl Address {
    /// `list` has `HOST[:PORT]`, `@FILE` and `dns:NAME[:PORT]`, between commas. A repeated address counts once.
    pub fn all_of(list: &str) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            match (entry.strip_prefix('@'), entry.strip_prefix("dns:").filter(|name| name.parse::<u16>().is_err())) {
                (Some(file), _) => found.extend(Self::in_file(file)?),
                (_, Some(name)) => found.extend(Self::parse(name)?.resolved()?),
                _ => found.push(Self::parse(entry)?),
            }
        }
        let mut seen = HashSet::new();
        found.retain(|address| seen.insert(address.clone()));
        if !(1..=MOST_WORKERS).contains(&found.len()) {
            return Err(Error::new(format!(
                "a run has 1 to {MOST_WORKERS} workers, and --workers names {}",
                found.len()
            )));
        }
        Ok(found)
    }

    /// Grid schedulers repeat a host for each slot, or put more columns after it.
    fn in_file(path: &str) -> Result<Vec<Self>> {
        let text = std::fs::read_to_string(path).map_err(|error| Error::new(format!("cannot read {path}: {error}")))?;
        let mut found = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'))) {
            let entries = line.split('#').take(1).flat_map(|listed| listed.split([',', ';']));
            for first in entries.filter_map(|entry| entry.split_whitespace().next()) {
                found.push(Self::parse(first).map_err(|error| error.context(format!("{path}:{number}")))?);
            }
        }
        Ok(found)
    }

    fn parse(text: &str) -> Result<Self> {
        // Ports are told from the host by a scheme that has no default port.
        let is_plain = text.chars().all(|c| c.is_alphanumeric() || "-_.:[]".contains(c));
        let url = Url::parse(&format!("worker://{text}")).ok().filter(|url| is_plain && url.port() != Some(0));
        let host = url.as_ref().and_then(|url| Host::parse(url.host_str()?).ok());
        // To a URL, 4 and 10.0.1 are short for addresses, and 010 is 8.
        let is_as_written = |(url, host): &(Url, Host)| match host {
            Host::Ipv4(ip) => url.host_str() == Some(&ip.to_string()),
            Host::Domain(name) => name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)),
            Host::Ipv6(_) => true,
        };
        let Some((url, host)) = url.zip(host).filter(is_as_written) else {
            let shown = secret::quote(text);
            return Err(Error::new(format!("{shown} is not the address of a worker")).help(format!(
                "write HOST or HOST:PORT, as in etl1,etl2:{DEFAULT_PORT}, or @FILE for a file of them"
            )));
        };
        let host = host.to_string();
        let port = url.port().unwrap_or(DEFAULT_PORT);
        Ok(Self { certified_as: host.trim_matches(['[', ']']).to_owned(), host, port })
    }

    /// A machine with both kinds of address is one worker, so those of IPv6 count only if there is no other.
    fn resolved(self) -> Result<Vec<Self>> {
        let found = (self.certified_as.as_str(), self.port).to_socket_addrs();
        let found = found.map_err(|error| Error::new(format!("cannot find the workers of {}: {error}", self.host)))?;
        let mut hosts: Vec<_> = found.map(|socket| socket.ip()).collect();
        hosts.sort();
        let has_ipv4 = hosts.iter().any(IpAddr::is_ipv4);
        let host = |ip: IpAddr| if ip.is_ipv4() { ip.to_string() } else { format!("[{ip}]") };
        Ok(hosts
            .into_iter()
            .filter(|ip| ip.is_ipv4() == has_ipv4)
            .map(|ip| Self { host: host(ip), ..self.clone() })
            .collect())
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use longshore_model::names;

    use super::*;

    fn listed(list: &str) -> Result<String> {
        Address::all_of(list).map(|found| names::list(found.iter().map(Address::to_string)))
    }

    #[test]
    fn a_list_has_each_worker_once() {
        assert_eq!(listed("a, B:80,[::1]:9,a:7400,dns:81,").unwrap(), "a:7400, b:80, [::1]:9, dns:81");
        assert_eq!(listed("dns:localhost:9").unwrap(), "127.0.0.1:9");
        assert_eq!(Address::all_of("dns:localhost").unwrap()[0].certified_as, "localhost");
    }

    #[test]
    fn what_is_no_address_is_refused() {
        for list in ["", "4", "a:port", "a:70000", "http://a", "etl:pw@a", "a b", "::1", "10.0.1", "a#b", "a{b", "a:0"]
        {
            assert!(listed(list).is_err(), "{list}");
        }
        let many = Vec::from_iter((0..=MOST_WORKERS).map(|number| format!("w{number}"))).join(",");
        assert!(listed(&many).unwrap_err().message().contains("1 to 64"));
    }

    /// No list has `dns:` or starts with `@`, so that no name is looked up and no file is read.
    #[test]
    fn what_is_taken_can_be_dialled_and_reads_back() {
        let lists =
            r"(a|B|etl1|7400|0|65536|10\.0\.0\.1|0x7f|\[::1\]|%41|a@|[-.:,\[\] \n\r#;_{/é\u{feff}\u{ff0f}\x00]){0,5}";
        longshore_fuzz::search(6000, longshore_fuzz::matching(lists), |list| {
            for address in Address::all_of(&list).iter().flatten().map(Address::to_string) {
                assert!(format!("http://{address}").parse::<tonic::transport::Uri>().is_ok(), "{address}");
                assert_eq!(listed(&address).unwrap(), address);
            }
        });
    }

    #[test]
    fn a_file_is_read_as_schedulers_and_people_write_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| {
            std::fs::write(&file, text).unwrap();
            listed(&format!("@{}", file.path().display()))
        };
        for text in
            ["a\na\nb\n", "\u{feff}# tonight\r\nA\r\n\r\n b # spare\r\n", "a 4 all.q@a UNDEFINED\nb 2", "a, b", "a\rb"]
        {
            assert_eq!(read(text).unwrap(), "a:7400, b:7400", "{text:?}");
        }
        assert!(read("a\r\nb:x").unwrap_err().message().contains(":2: \"b:x\" is not the address"));
    }
}
