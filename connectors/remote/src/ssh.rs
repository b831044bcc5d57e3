//! Logging in to an SSH server whose host key is known.

use std::path::PathBuf;
use std::sync::Arc;

use longshore_model::{Error, Result, names};
use russh::client::{self, AuthResult, Handle, KeyboardInteractiveAuthResponse};
use russh::keys::known_hosts::known_host_keys_path;
use russh::keys::{HashAlg, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate, load_secret_key};
use russh::{MethodKind, Preferred, kex};

use crate::location::Account;
use crate::server::socket;

const USUAL_KEYS: [&str; 3] = ["id_ed25519", "id_ecdsa", "id_rsa"];
/// OpenSSH offers these too, and a server in FIPS mode has no others. They come after the library's own choice.
const MORE_KEY_EXCHANGES: [kex::Name; 5] =
    [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521, kex::DH_G16_SHA512, kex::DH_G18_SHA512];
/// A server may go on asking for nothing.
const MOST_ROUNDS_OF_PROMPTS: usize = 8;

/// The keys that the server may show, and the file that has them.
pub struct Guard(Vec<PublicKey>, PathBuf);

/// Ours, or the library's in our form.
#[derive(Debug)]
pub struct Failure(Error);

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Self {
        Self(Error::new(error))
    }
}

impl client::Handler for Guard {
    type Error = Failure;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Failure> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        let fingerprint = key.fingerprint(HashAlg::Sha256);
        let file = self.1.display();
        let error = match &self.0[..] {
            known if known.iter().any(|known| known.key_data() == key.key_data()) => return Ok(true),
            [] => Error::new(format!("its host key {fingerprint} is not in {file}"))
                .help("confirm that with its owner, and add it with ssh-keyscan"),
            _ => Error::new(format!("its host key {fingerprint} is not the one in {file}"))
                .help("this may be another server: ask its owner before you change the file"),
        };
        Err(Failure(error))
    }
}

pub async fn log_in(account: &Account) -> Result<Handle<Guard>> {
    let user =
        account.user.as_deref().ok_or_else(|| Error::new("no user is named").help("write sftp://USER@HOST/PATH"))?;
    let mut ssh = connect(account).await?;
    if is_let_in(&mut ssh, user, account).await? {
        return Ok(ssh);
    }
    Err(Error::new(format!("it refuses the login of {user}")).help("check the password, or add ?key=FILE to the URL"))
}

fn in_ssh_folder(name: &str) -> PathBuf {
    dirs::home_dir().unwrap_or_default().join(".ssh").join(name)
}

async fn connect(account: &Account) -> Result<Handle<Guard>> {
    let file = account.file("known_hosts").unwrap_or_else(|| in_ssh_folder("known_hosts"));
    let known = known_host_keys_path(&account.host, account.port, &file)
        .map_err(|error| Error::new(format!("cannot read {}: {error}", file.display())))?;
    let known: Vec<_> = known.into_iter().map(|(_, key)| key).collect();
    // A server with several keys must show one of a kind that is known.
    let mut kinds = Preferred::default().key.into_owned();
    kinds.sort_by_key(|kind| {
        !known.iter().any(|key| key.algorithm() == *kind || (key.algorithm().is_rsa() && kind.clone().is_rsa()))
    });
    let timeout = account.silence_timeout()?;
    let mut config = client::Config::default();
    config.keepalive_interval = Some(timeout);
    config.preferred.key = kinds.into();
    config.preferred.kex.to_mut().extend(MORE_KEY_EXCHANGES);
    let socket = socket((account.host.as_str(), account.port), timeout)
        .and_then(|socket| socket.set_nonblocking(true).and_then(|()| tokio::net::TcpStream::from_std(socket)));
    client::connect_stream(Arc::new(config), socket.map_err(Error::new)?, Guard(known, file))
        .await
        .map_err(|Failure(error)| error)
}

async fn is_let_in(ssh: &mut Handle<Guard>, user: &str, account: &Account) -> Result<bool> {
    let password = account.password.as_ref().map(|password| password.expose());
    let read = |file: &PathBuf| {
        load_secret_key(file, None).or_else(|error| password.map_or(Err(error), |_| load_secret_key(file, password)))
    };
    let keys = match (account.file("key"), password) {
        // With a key, the password is its passphrase, and is not for the server to see.
        (Some(file), _) => {
            let unreadable = |error| Error::new(format!("cannot read the key in {}: {error}", file.display()));
            vec![read(&file).map_err(unreadable)?]
        }
        (None, Some(password)) => return takes_password(ssh, user, password).await,
        (None, None) => USUAL_KEYS.map(in_ssh_folder).iter().filter_map(|file| read(file).ok()).collect(),
    };
    for key in keys {
        let hash = match key.algorithm().is_rsa() {
            true => ssh.best_supported_rsa_hash().await.map_err(Error::new)?.flatten(),
            false => None,
        };
        let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
        if ssh.authenticate_publickey(user, key).await.map_err(Error::new)?.success() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A server that has refused the password is not told it again in another way, since each try counts towards a lockout.
async fn takes_password(ssh: &mut Handle<Guard>, user: &str, password: &str) -> Result<bool> {
    match ssh.authenticate_password(user, password).await.map_err(Error::new)? {
        AuthResult::Success => Ok(true),
        AuthResult::Failure { remaining_methods: methods, .. }
            if methods.contains(&MethodKind::KeyboardInteractive) && !methods.contains(&MethodKind::Password) =>
        {
            takes_password_at_a_prompt(ssh, user, password).await
        }
        AuthResult::Failure { .. } => Ok(false),
    }
}

/// The method keyboard-interactive. The password answers its first hidden prompt, and there is no answer to any other.
async fn takes_password_at_a_prompt(ssh: &mut Handle<Guard>, user: &str, password: &str) -> Result<bool> {
    let mut unused_password = Some(password.to_owned());
    let mut reply = ssh.authenticate_keyboard_interactive_start(user, None::<String>).await.map_err(Error::new)?;
    for _ in 0..MOST_ROUNDS_OF_PROMPTS {
        let KeyboardInteractiveAuthResponse::InfoRequest { prompts, .. } = &reply else { break };
        let answer = |prompt: &client::Prompt| {
            unused_password.take_if(|_| !prompt.echo).ok_or_else(|| {
                Error::new(format!("its login asks {}, which a job cannot answer", names::quote_value(&prompt.prompt)))
                    .help("check the password, or ask its owner for a login by key, and add ?key=FILE to the URL")
            })
        };
        let answers = prompts.iter().map(answer).collect::<Result<_>>()?;
        reply = ssh.authenticate_keyboard_interactive_respond(answers).await.map_err(Error::new)?;
    }
    Ok(matches!(reply, KeyboardInteractiveAuthResponse::Success))
}
