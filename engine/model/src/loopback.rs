//! TCP between two programs on one machine.

use std::net::SocketAddr;

use socket2::SockRef;

/// Has a socket send without pacing if `address` is on loopback. It must not have connected or accepted yet.
///
/// Many hosts use BBR, which spaces its packets with a timer. Loopback has no queue to protect, and those timers take
/// a few percent of the cores that both programs share. Any user may choose Reno, which does not pace.
#[cfg(target_os = "linux")]
pub fn stop_pacing(socket: SockRef<'_>, address: SocketAddr) {
    if address.ip().is_loopback() {
        // A kernel that refuses is only slower.
        _ = socket.set_tcp_congestion(b"reno");
    }
}

#[cfg(not(target_os = "linux"))]
pub fn stop_pacing(_socket: SockRef<'_>, _address: SocketAddr) {}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_listener_on_loopback_accepts_connections_that_do_not_pace() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        stop_pacing((&listener).into(), address);
        let _caller = TcpStream::connect(address).unwrap();
        let (accepted, _) = listener.accept().unwrap();
        assert!(SockRef::from(&accepted).tcp_congestion().unwrap().starts_with(b"reno"));
    }
}
