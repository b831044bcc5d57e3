//! Logins to servers that OpenSSH cannot be without root, or without a server for each test.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use russh::keys::PrivateKey;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{self, Auth, ChannelOpenHandle, Msg, Response, Session};
use russh::{Channel, MethodKind, MethodSet, kex};
use russh_sftp::protocol::StatusCode;
use tokio::net::TcpListener;

use crate::harness::Sandbox;
use crate::harness::process::Outcome;
use crate::harness::server::HOST;

const PASSWORD: &str = "sesame";
/// What a job says that has logged in and looked.
const LET_IN: &str = "there is no file";

#[derive(Clone)]
struct Server {
    methods: &'static [MethodKind],
    /// Each round of keyboard-interactive has one of these, or none if it is empty.
    prompts: &'static [&'static str],
    round: usize,
    /// How often it has been told a password.
    tries: Arc<AtomicUsize>,
}

impl Server {
    fn new(methods: &'static [MethodKind], prompts: &'static [&'static str]) -> Self {
        Self { methods, prompts, round: 0, tries: Arc::default() }
    }

    fn refusal(&self) -> Auth {
        Auth::Reject { proceed_with_methods: Some(MethodSet::from(self.methods)), partial_success: false }
    }

    fn is_password(&self, given: &[u8]) -> bool {
        self.tries.fetch_add(1, SeqCst);
        given == PASSWORD.as_bytes()
    }
}

impl server::Handler for Server {
    type Error = russh::Error;

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _session: &mut Session,
    ) -> Result<(), Self::Error> {
        reply.accept().await;
        russh_sftp::server::run(channel.into_stream(), Empty).await;
        Ok(())
    }

    async fn auth_password(&mut self, _user: &str, password: &str) -> Result<Auth, Self::Error> {
        let is_let_in = self.methods.contains(&MethodKind::Password) && self.is_password(password.as_bytes());
        Ok(if is_let_in { Auth::Accept } else { self.refusal() })
    }

    async fn auth_keyboard_interactive<'a>(
        &'a mut self,
        _user: &str,
        _submethods: &str,
        response: Option<Response<'a>>,
    ) -> Result<Auth, Self::Error> {
        if response.into_iter().flatten().any(|answer| !self.is_password(&answer)) {
            return Ok(self.refusal());
        }
        let Some(prompt) = self.prompts.get(self.round) else { return Ok(Auth::Accept) };
        self.round += 1;
        let prompts = Vec::from_iter((!prompt.is_empty()).then_some((Cow::from(*prompt), false)));
        Ok(Auth::Partial { name: "".into(), instructions: "".into(), prompts: prompts.into() })
    }
}

/// An SFTP server without any file.
struct Empty;

impl russh_sftp::server::Handler for Empty {
    type Error = StatusCode;

    fn unimplemented(&self) -> StatusCode {
        StatusCode::NoSuchFile
    }
}

fn read_from(server: &Server, key_exchange: kex::Name, password: &str, sandbox: &Sandbox) -> Outcome {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind((HOST, 0))).unwrap();
    let port = listener.local_addr().unwrap().port();
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&[7; 32]));
    sandbox.write(".ssh/known_hosts", &format!("[{HOST}]:{port} {}\n", key.public_key().to_openssh().unwrap()));

    let mut config = server::Config::default();
    config.keys = vec![key];
    config.methods = server.methods.into();
    config.auth_rejection_time = Default::default();
    config.preferred.kex = vec![key_exchange].into();
    let handler = server.clone();
    runtime.spawn(async move {
        let (socket, _) = listener.accept().await.unwrap();
        server::run_stream(Arc::new(config), socket, handler).await?.await
    });
    sandbox.run(&format!("copy sftp://etl:{password}@{HOST}:{port}/a.csv -"))
}

pub fn the_password_answers_a_keyboard_interactive_prompt(sandbox: &Sandbox) {
    // PAM ends with a round that asks for nothing.
    let server = Server::new(&[MethodKind::KeyboardInteractive], &["Password: ", ""]);
    read_from(&server, kex::CURVE25519, PASSWORD, sandbox).says(LET_IN);
    read_from(&server, kex::CURVE25519, "wrong", sandbox).says("refuses the login");
    assert_eq!(server.tries.load(SeqCst), 2);
}

pub fn the_password_is_told_only_once(sandbox: &Sandbox) {
    let with_code = Server::new(&[MethodKind::KeyboardInteractive], &["Password: ", "Verification code: "]);
    read_from(&with_code, kex::CURVE25519, PASSWORD, sandbox).exits(&[2]).says("Verification code");
    let with_both = Server::new(&[MethodKind::Password, MethodKind::KeyboardInteractive], &["Password: "]);
    read_from(&with_both, kex::CURVE25519, "wrong", sandbox).says("refuses the login");
    assert_eq!([with_code, with_both].map(|server| server.tries.load(SeqCst)), [1, 1]);
}

pub fn servers_without_curve25519_are_reached(sandbox: &Sandbox) {
    let server = Server::new(&[MethodKind::Password], &[]);
    for key_exchange in [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521, kex::DH_G16_SHA512]
    {
        read_from(&server, key_exchange, PASSWORD, sandbox).says(LET_IN);
    }
}
