//! The greeting, TLS, and the proof of the password.

use std::time::{Duration, Instant};

use longshore_database::driver::ConnectFailure;
use longshore_dialects::Failure;
use longshore_model::Error;
use longshore_model::guard::guarded;
use mysql_common::constants::{CapabilityFlags as Capabilities, MariadbCapabilities, UTF8MB4_GENERAL_CI};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use mysql_common::scramble::{scramble_native, scramble_sha256};

use super::exchange::{ERROR, OK, server_error};
use super::wire::{Patience, Wire};
use super::{Link, garbled};
use crate::settings::Settings;

/// Several statements in one text are not among them, and an UPDATE counts only the rows that it changes.
const CAPABILITIES: Capabilities = Capabilities::CLIENT_PROTOCOL_41
    .union(Capabilities::CLIENT_SECURE_CONNECTION)
    .union(Capabilities::CLIENT_LONG_FLAG)
    .union(Capabilities::CLIENT_TRANSACTIONS)
    .union(Capabilities::CLIENT_LOCAL_FILES)
    .union(Capabilities::CLIENT_MULTI_RESULTS)
    .union(Capabilities::CLIENT_PS_MULTI_RESULTS)
    .union(Capabilities::CLIENT_PLUGIN_AUTH);
const ARRAYS: MariadbCapabilities = MariadbCapabilities::MARIADB_CLIENT_STMT_BULK_OPERATIONS;
const LARGEST_PACKET: u32 = 1 << 30;

const MORE_DATA: u8 = 0x01;
const SWITCH_PLUGIN: u8 = 0xfe;
/// No scheme that is known here takes more.
const MOST_ROUNDS: usize = 8;

/// The server's errors for too many connections, of all users or of this one, and for a shutdown.
const BUSY: [i32; 4] = [1040, 1053, 1203, 1226];

/// Gives up after `limit`.
pub fn log_in(settings: &Settings, limit: Duration) -> Result<Link, ConnectFailure> {
    let patience = Patience::Until(Instant::now() + limit);
    let explained = |error: Error| error.context(format!("no connection to {}", settings.name));
    let wire = Wire::connect(settings, limit).map_err(|why| ConnectFailure::Unreachable(explained(Error::new(why))))?;
    Login { settings, wire, patience, is_encrypted: false }.run().map_err(|failure| match failure {
        Failure::Driver { native, .. } if BUSY.contains(&native) => ConnectFailure::Busy(explained(failure.into())),
        Failure::Other(error) if error.is_unanswered() => ConnectFailure::Unreachable(explained(error)),
        other => ConnectFailure::Refused(explained(other.into())),
    })
}

struct Login<'a> {
    settings: &'a Settings,
    wire: Wire,
    patience: Patience<'a>,
    is_encrypted: bool,
}

/// A way to prove the password, with the server's random bytes for it.
struct Challenge {
    plugin: AuthPlugin<'static>,
    nonce: Vec<u8>,
}

impl Login<'_> {
    fn run(mut self) -> Result<Link, Failure> {
        let packet = self.receive()?;
        // The parser panics on some lengths.
        let greeting = guarded(|| ParseBuf(&packet).parse::<HandshakePacket<'_>>(())).map_err(|_| garbled())?;
        let offered = greeting.capabilities();
        if greeting.protocol_version() != 10 || !offered.contains(Capabilities::CLIENT_PROTOCOL_41) {
            return Err(garbled().into());
        }
        // MariaDB clears the oldest flag to say that it has further ones.
        let is_extended = !offered.contains(Capabilities::CLIENT_LONG_PASSWORD);
        let extended =
            if is_extended { greeting.mariadb_ext_capabilities() & ARRAYS } else { MariadbCapabilities::empty() };
        let mut capabilities = offered & (CAPABILITIES | Capabilities::CLIENT_LONG_PASSWORD);
        let Settings { user, database, .. } = self.settings;
        capabilities.set(Capabilities::CLIENT_CONNECT_WITH_DB, database.is_some());
        self.choose_encryption(offered, &mut capabilities, extended)?;

        // The server's default need not be the user's plugin. It asks again if that is another.
        let plugin = match greeting.auth_plugin() {
            Some(AuthPlugin::CachingSha2Password) => AuthPlugin::CachingSha2Password,
            _ => AuthPlugin::MysqlNativePassword,
        };
        let challenge = Challenge { plugin, nonce: greeting.nonce() };
        let response = HandshakeResponse::new(
            Some(self.first_proof(&challenge)?),
            // Any version that has utf8mb4 makes it ask for that.
            (8, 0, 0),
            Some(user.as_bytes()),
            database.as_ref().map(String::as_bytes),
            Some(challenge.plugin.clone()),
            capabilities,
            None,
            LARGEST_PACKET,
        );
        self.send(&response.with_mariadb_ext_capabilities(extended));
        self.authenticate(challenge)?;
        Ok(Link::new(self.wire, greeting.server_version_str().into_owned(), extended.contains(ARRAYS)))
    }

    fn choose_encryption(
        &mut self,
        offered: Capabilities,
        capabilities: &mut Capabilities,
        extended: MariadbCapabilities,
    ) -> Result<(), Error> {
        let Some(tls) = &self.settings.tls else { return Ok(()) };
        if !offered.contains(Capabilities::CLIENT_SSL) {
            let refusal = Error::new("the server does not offer TLS").help("give it a certificate, or change ssl-mode");
            return if tls.is_required { Err(refusal) } else { Ok(()) };
        }
        capabilities.insert(Capabilities::CLIENT_SSL);
        let request = SslRequest::new(*capabilities, LARGEST_PACKET, UTF8MB4_GENERAL_CI as u8);
        self.send(&request.with_mariadb_capabilities(extended));
        self.wire.encrypt(&tls.config, &self.settings.host, &mut self.patience).map_err(|error| {
            error.context("TLS has failed").help("check the server's certificate, and the URL's ssl-mode and ssl-ca")
        })?;
        self.is_encrypted = true;
        Ok(())
    }

    fn authenticate(&mut self, mut challenge: Challenge) -> Result<(), Failure> {
        const IS_CACHED: u8 = 3;
        const NEEDS_PASSWORD: u8 = 4;
        const ASK_FOR_KEY: u8 = 2;
        for _ in 0..MOST_ROUNDS {
            let packet = self.receive()?;
            let is_caching = challenge.plugin == AuthPlugin::CachingSha2Password;
            let reply = match packet.as_slice() {
                [OK, ..] => return Ok(()),
                [SWITCH_PLUGIN, ..] => {
                    let request = ParseBuf(&packet).parse::<AuthSwitchRequest<'_>>(()).map_err(|_| garbled())?;
                    let plugin = request.auth_plugin().into_owned();
                    challenge = Challenge { plugin, nonce: request.plugin_data().to_vec() };
                    self.first_proof(&challenge)?
                }
                [MORE_DATA, IS_CACHED] if is_caching => continue,
                [MORE_DATA, NEEDS_PASSWORD] if is_caching && self.is_private() => self.password_as_text(),
                [MORE_DATA, NEEDS_PASSWORD] if is_caching => vec![ASK_FOR_KEY],
                [MORE_DATA, key @ ..] if is_caching => self.encrypted_password(&challenge.nonce, key)?,
                _ => break,
            };
            self.wire.queue(&reply);
        }
        Err(garbled().into())
    }

    fn first_proof(&self, Challenge { plugin, nonce }: &Challenge) -> Result<Vec<u8>, Error> {
        let password = self.settings.password.expose().as_bytes();
        let is_verified = self.is_encrypted && self.settings.tls.as_ref().is_some_and(|tls| tls.is_verified);
        match plugin {
            // An empty password has an empty proof.
            AuthPlugin::MysqlNativePassword => Ok(scramble_native(nonce, password).map(Vec::from).unwrap_or_default()),
            AuthPlugin::CachingSha2Password => Ok(scramble_sha256(nonce, password).map(Vec::from).unwrap_or_default()),
            AuthPlugin::MysqlClearPassword if is_verified || self.settings.socket.is_some() => {
                Ok(self.password_as_text())
            }
            AuthPlugin::MysqlClearPassword => Err(Error::new("the server asks for the password as plain text")
                .help("set ssl-ca, so that it goes only to a server whose certificate has been checked")),
            other => {
                let name = String::from_utf8_lossy(other.as_bytes());
                Err(Error::new(format!(
                    "the server asks for the authentication plugin {name:?}, which Longshore lacks"
                ))
                .help("give the user caching_sha2_password or mysql_native_password, or connect through ODBC"))
            }
        }
    }

    /// Whether nobody can listen in.
    fn is_private(&self) -> bool {
        self.is_encrypted || self.settings.socket.is_some()
    }

    fn password_as_text(&self) -> Vec<u8> {
        [self.settings.password.expose().as_bytes(), &[0]].concat()
    }

    /// `key` is the server's public one, of RSA.
    fn encrypted_password(&self, nonce: &[u8], key: &[u8]) -> Result<Vec<u8>, Error> {
        let masked = self.password_as_text().into_iter().zip(nonce.iter().cycle()).map(|(byte, mask)| byte ^ mask);
        let masked: Vec<_> = masked.collect();
        // It panics on a key that is none, and on a password that is longer than the key.
        guarded(|| Ok::<_, Error>(mysql_common::crypto::encrypt(&masked, key)))
            .map_err(|_| Error::new("the password cannot be encrypted with the server's key").help("use TLS"))
    }

    fn send(&mut self, message: &impl MySerialize) {
        let mut payload = Vec::new();
        message.serialize(&mut payload);
        self.wire.queue(&payload);
    }

    fn receive(&mut self) -> Result<Vec<u8>, Failure> {
        let packet = self.wire.receive(&mut self.patience)?;
        match self.wire.bytes(packet) {
            [ERROR, details @ ..] => Err(server_error(details)),
            other => Ok(other.to_vec()),
        }
    }
}
