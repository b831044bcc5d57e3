//! Which user of this machine is at the other end of a connection over loopback.
//!
//! A worker reads whatever its user can. Without a token or a caller's certificate it therefore serves only that user.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tonic::Status;

/// The kernel's lists of TCP sockets, each with its owner.
const SOCKET_TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
/// A table is read in pieces, and may leave a socket out while others come and go.
const ATTEMPTS: usize = 5;

/// The addresses from which the worker's own user has connected.
#[derive(Default)]
pub struct OwnUser(Mutex<HashSet<SocketAddr>>);

impl OwnUser {
    /// Called for each new connection, before any of its requests is read.
    pub fn note(&self, connection: &TcpStream) -> io::Result<()> {
        let caller = connection.peer_addr()?;
        let worker = connection.local_addr()?;
        let owner = (0..ATTEMPTS).find_map(|_| owner_of(caller, worker));
        if owner == Some(rustix::process::geteuid().as_raw()) {
            self.0.lock().insert(caller);
        } else {
            // The port may have been that of the worker's user before.
            self.0.lock().remove(&caller);
        }
        Ok(())
    }

    pub fn admit(&self, caller: Option<SocketAddr>) -> Result<(), Status> {
        if caller.is_some_and(|caller| self.0.lock().contains(&caller)) {
            return Ok(());
        }
        Err(Status::unauthenticated(
            "it has no token, and so serves only the user who started it; give both the same LONGSHORE_CLUSTER_TOKEN",
        ))
    }
}

fn owner_of(caller: SocketAddr, worker: SocketAddr) -> Option<u32> {
    SOCKET_TABLES.iter().find_map(|table| owner_in(File::open(table).ok()?, caller, worker))
}

/// The user whose socket leads from `caller` to `worker`. The kernel is slow to write a table, so no more is read than that takes.
fn owner_in(table: File, caller: SocketAddr, worker: SocketAddr) -> Option<u32> {
    let is_at = |written: &str, at: SocketAddr| parse_address(written) == Some((at.ip().to_canonical(), at.port()));
    BufReader::new(table).lines().map_while(Result::ok).find_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, local, remote, _, _, _, _, user, _, inode, ..] = fields[..] else { return None };
        // A socket that has been closed has no inode, and is listed as root's.
        (inode != "0" && is_at(local, caller) && is_at(remote, worker)).then(|| user.parse().ok())?
    })
}

/// The kernel writes an address as words of 32 bits in the machine's byte order, all in hexadecimal.
fn parse_address(written: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = written.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(version_4) => IpAddr::from(version_4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_has_its_owner_until_it_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let worker = listener.local_addr().unwrap();
        let connection = TcpStream::connect(worker).unwrap();
        let caller = connection.local_addr().unwrap();
        assert_eq!(owner_of(caller, worker), Some(rustix::process::geteuid().as_raw()));
        drop(connection);
        assert_eq!(owner_of(caller, worker), None);
    }
}
