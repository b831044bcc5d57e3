//! One way to one server: its socket, with or without TLS, and the login.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use longshore_database::driver::Timeouts;
use longshore_model::loopback;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, UnixStream};
use tokio_postgres::Config;
use tokio_postgres::config::{self, SslNegotiation};
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};

use super::tls::{SslMode, Tls};
use super::wire::{Socket, Wire};
use crate::settings::{Host, Settings};

/// tokio-postgres and rustls ask for a few KiB at a time, and each would be a system call.
pub const READ_BYTES: usize = 256 << 10;
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

#[derive(Clone)]
pub enum Endpoint {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

#[derive(Clone)]
pub struct Route {
    pub settings: Arc<Settings>,
    pub host: Host,
    pub endpoint: Endpoint,
    pub tls: Option<Tls>,
    pub timeouts: Arc<Timeouts>,
    /// That of the server which the first connection found.
    pub identity: Arc<OnceLock<String>>,
}

impl Route {
    /// The statement that sets the job's time-out, if it has one.
    pub fn lock_timeout(&self) -> String {
        let limit = self.timeouts.lock_timeout();
        limit.map(|limit| format!("SET lock_timeout = {}", limit.as_millis())).unwrap_or_default()
    }

    pub fn name(&self) -> String {
        self.settings.name(&self.host)
    }

    pub async fn dial(&self) -> io::Result<Wire> {
        let buffered = |socket| Box::new(BufReader::with_capacity(READ_BYTES, socket)) as Box<dyn Socket>;
        let mut socket = self.socket().await?;
        let Some(tls) = &self.tls else { return Ok(Wire::new(buffered(socket))) };
        if !tls.is_direct {
            socket.write_all(&SSL_REQUEST).await?;
            // Unbuffered, so that nothing sent before the handshake passes for a part of the session.
            match socket.read_u8().await? {
                b'S' => {}
                b'N' if tls.mode < SslMode::Require => return Ok(Wire::new(buffered(socket))),
                b'N' => return Err(io::Error::other("the server has no TLS, which sslmode asks for")),
                _ => return Err(io::Error::other("the server turned the connection away, or is not PostgreSQL")),
            }
        }
        let Ok(connector) =
            MakeTlsConnect::<Box<dyn Socket>>::make_tls_connect(&mut tls.connector.clone(), &self.host.name);
        match connector.connect(buffered(socket)).await {
            Ok(stream) => Ok(Wire::new(stream)),
            Err(why) => Err(io::Error::new(io::ErrorKind::InvalidData, format!("TLS failed: {why}"))),
        }
    }

    async fn socket(&self) -> io::Result<Box<dyn Socket>> {
        match &self.endpoint {
            Endpoint::Unix(path) => Ok(Box::new(UnixStream::connect(path).await?)),
            Endpoint::Tcp(address) => {
                let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
                loopback::stop_pacing(SockRef::from(&socket), *address);
                let stream = socket.connect(*address).await?;
                stream.set_nodelay(true)?;
                let options = SockRef::from(&stream);
                self.settings.keepalive.iter().try_for_each(|keepalive| options.set_tcp_keepalive(keepalive))?;
                #[cfg(target_os = "linux")]
                options.set_tcp_user_timeout(self.settings.tcp_user_timeout)?;
                Ok(Box::new(stream))
            }
        }
    }

    pub fn login(&self) -> Config {
        let Settings { user, database, application_name, options, channel_binding, .. } = &*self.settings;
        let mut login = Config::new();
        login.user(user).dbname(database).application_name(application_name).channel_binding(*channel_binding);
        // These two make tokio-postgres hand the stream to `Negotiated` without sending anything.
        login.ssl_mode(config::SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
        if let Some(options) = options {
            login.options(options);
        }
        if let Some(password) = &self.host.password {
            login.password(password.expose());
        }
        login
    }
}
