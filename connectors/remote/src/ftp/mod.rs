//! FTP in passive and binary mode, and the same with TLS on both connections.

pub mod names;

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use longshore_model::{Error, Result};
use rustls::{ClientConfig, RootCertStore};
use suppaftp::types::FileType;
use suppaftp::{FtpError, Mode, RustlsConnector, RustlsFtpStream, Status};

use crate::location::{Account, Protocol};
use crate::server::{Cancellable, Session, Stamp, Unpublished, is_time_out, silence, socket};
use crate::staged::{folders_above, hidden_beside, swap};
use crate::trust;

struct Ftp(RustlsFtpStream);

pub fn log_in(account: &Account) -> Result<Box<dyn Session>> {
    let timeout = account.silence_timeout()?;
    let control = socket((account.host.as_str(), account.port), timeout).map_err(Error::new)?;
    let server = control.peer_addr().map_err(Error::new)?.ip();
    // Data goes to the same host, whichever address it names: that is often a private one, and could be anyone's.
    let to_the_server =
        move |named: std::net::SocketAddr| socket((server, named.port()), timeout).map_err(FtpError::ConnectionError);
    let mut ftp = RustlsFtpStream::connect_with_stream(control).map_err(failure)?.passive_stream_builder(to_the_server);
    if account.protocol == Protocol::Ftps {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trust::roots(account)?);
        let config = ClientConfig::builder_with_provider(trust::provider())
            .with_safe_default_protocol_versions()
            .map_err(Error::internal)?;
        let connector = RustlsConnector::from(Arc::new(config.with_root_certificates(roots).with_no_client_auth()));
        ftp = ftp.into_secure(connector, &account.host).map_err(failure)?;
    }
    ftp.set_encoding(names::Lossless);
    if server.is_ipv6() {
        ftp.set_mode(Mode::ExtendedPassive);
    }
    let password = account.password.as_ref().map_or("", |password| password.expose());
    ftp.login(account.user.as_deref().unwrap_or("anonymous"), password).map_err(|error| match error {
        FtpError::UnexpectedResponse(_) => failure(error).help("check the user and the password"),
        _ => failure(error),
    })?;
    ftp.transfer_type(FileType::Binary).map_err(failure)?;
    Ok(Box::new(Ftp(ftp)))
}

fn failure(error: FtpError) -> Error {
    match error {
        FtpError::ConnectionError(cause) if is_time_out(&cause) => silence(),
        other => trust::failure(other),
    }
}

/// `None` if the server has no such command, or will not answer it for this path.
fn unless_declined<T>(answer: Result<T, FtpError>) -> Result<Option<T>> {
    match answer {
        Err(FtpError::UnexpectedResponse(response)) if response.status != Status::NotAvailable => Ok(None),
        answer => answer.map(Some).map_err(failure),
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn unless_missing<T>(answer: Result<T, FtpError>) -> Result<Option<T>> {
    match answer {
        Err(FtpError::UnexpectedResponse(response)) if response.status == Status::FileUnavailable => Ok(None),
        answer => answer.map(Some).map_err(failure),
    }
}

impl Ftp {
    /// A server that declines may lack the command, so that alone does not say that there is no such file.
    fn size(&mut self, path: &str) -> Result<Option<u64>> {
        unless_declined(self.0.size(path).map(|size| size as u64))
    }

    fn names_in(&mut self, folder: &str) -> Result<Vec<String>, FtpError> {
        let paths = self.0.nlst(Some(folder).filter(|folder| !folder.is_empty()))?;
        Ok(paths.iter().map(|path| last_part(path).to_owned()).collect())
    }

    /// A list of names does not tell files from folders, but only a folder can be entered.
    fn is_folder(&mut self, path: &str) -> Result<bool> {
        let Some(start) = unless_declined(self.0.pwd())? else { return Ok(false) };
        let is_entered = unless_declined(self.0.cwd(path))?.is_some();
        if is_entered {
            self.0.cwd(start).map_err(failure)?;
        }
        Ok(is_entered)
    }

    fn is_listed(&mut self, path: &str) -> Result<bool> {
        let (folder, name) = path.split_at(path.len() - last_part(path).len());
        match self.names_in(folder) {
            // Some servers answer so for an empty folder.
            Err(FtpError::UnexpectedResponse(response)) if response.status == Status::RequestFileActionIgnored => {
                Ok(false)
            }
            names => Ok(unless_missing(names)?.is_some_and(|names| names.iter().any(|listed| listed == name))),
        }
    }

    fn rename(&mut self, from: &str, to: &str) -> Result<(), Unpublished> {
        self.0.rename(from, to).map_err(|error| match error {
            FtpError::UnexpectedResponse(_) => Unpublished::Refused(failure(error)),
            _ => Unpublished::Unknown(failure(error)),
        })
    }
}

impl Session for Ftp {
    fn list(&mut self, folder: &str, start: &str) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for name in unless_missing(self.names_in(folder))?.into_iter().flatten() {
            let path = format!("{folder}{name}");
            if name.starts_with(start) && !name.is_empty() && (self.size(&path)?.is_some() || !self.is_folder(&path)?) {
                files.push(name);
            }
        }
        Ok(files)
    }

    fn stamp(&mut self, path: &str) -> Result<Option<Stamp>> {
        let size = self.size(path)?;
        // The answer is only compared, so no way of writing a time can be wrong.
        let changed_at = unless_declined(self.0.custom_command(format!("MDTM {path}"), &[Status::File]))?;
        let version = changed_at.map(|response| String::from_utf8_lossy(&response.body).into_owned());
        let is_file = size.is_some() || (version.is_some() || self.is_listed(path)?) && !self.is_folder(path)?;
        Ok(is_file.then_some(Stamp { size, version }))
    }

    fn is_open(&mut self) -> bool {
        unless_declined(self.0.noop()).is_ok()
    }

    fn download(&mut self, path: &str, to: &mut dyn Write) -> Result<()> {
        self.0.retr(path, |from| io::copy(from, to).map(drop).map_err(FtpError::ConnectionError)).map_err(failure)
    }

    fn upload(&mut self, path: &str, from: &mut Cancellable<&File>, aside: &OnceLock<String>) -> Result<Vec<String>> {
        // Those that exist refuse, and any other failure shows at the upload.
        folders_above(path).for_each(|folder| _ = self.0.mkdir(folder));
        let aside = aside.get_or_init(|| hidden_beside(path));
        self.0.put_file(aside, from).map_err(failure)?;
        let size = from.size()?;
        // To the server, a connection that breaks looks like the end of the file.
        match self.size(aside) {
            Ok(Some(arrived)) if arrived != size => {
                Err(Error::new(format!("the server has {arrived} of its {size} bytes")))
            }
            _ => Ok(Vec::new()),
        }
    }

    fn publish(&mut self, aside: &str, _receipts: &[String], path: &str, replaces: bool) -> Result<(), Unpublished> {
        match self.rename(aside, path) {
            Err(Unpublished::Refused(_)) if replaces && matches!(self.is_taken(path), Ok(true)) => {
                swap(aside, path, |from, to| self.rename(from, to)).map(|old| _ = self.0.rm(old))
            }
            renamed => renamed,
        }
    }

    fn discard(&mut self, aside: &str, _path: &str) -> Result<()> {
        self.0.rm(aside).map_err(failure)
    }
}
