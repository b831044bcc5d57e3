//! Files over SFTP.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::OnceLock;
use std::time::Duration;

use longshore_model::{Error, Result};
use russh::ChannelStream;
use russh::client::{Handle, Msg};
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::client::{RawSftpSession, SftpSession};
use russh_sftp::extensions::HardlinkExtension;
use russh_sftp::protocol::{FileAttributes, Packet, StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};

use crate::location::Account;
use crate::server::{Cancellable, Session, Stamp, Unpublished, is_time_out, silence};
use crate::ssh::{self, Guard};
use crate::staged::{folders_above, hidden_beside, swap};

const BLOCK_BYTES: usize = 1 << 20;

struct Sftp {
    files: SftpSession,
    ssh: Handle<Guard>,
    runtime: Runtime,
    timeout: Duration,
}

pub fn log_in(account: &Account) -> Result<Box<dyn Session>> {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().map_err(Error::new)?;
    let timeout = account.silence_timeout()?;
    // A login is many answers, and a key's passphrase takes time to check.
    let connecting = async { tokio::time::timeout(2 * timeout, connect(account)).await };
    let (ssh, files) = runtime.block_on(connecting).map_err(|_| silence())??;
    files.set_timeout(timeout.as_secs());
    Ok(Box::new(Sftp { files, ssh, runtime, timeout }))
}

async fn connect(account: &Account) -> Result<(Handle<Guard>, SftpSession)> {
    let ssh = ssh::log_in(account).await?;
    let files = SftpSession::new(channel(&ssh).await?).await.map_err(failure)?;
    Ok((ssh, files))
}

async fn channel(ssh: &Handle<Guard>) -> Result<ChannelStream<Msg>> {
    let channel = ssh.channel_open_session().await.map_err(Error::new)?;
    channel.request_subsystem(true, "sftp").await.map_err(Error::new).map(|()| channel.into_stream())
}

fn failure(error: SftpError) -> Error {
    if matches!(error, SftpError::Timeout) { silence() } else { Error::new(error) }
}

fn transfer_failure(error: io::Error) -> Error {
    if is_time_out(&error) { silence() } else { Error::new(error) }
}

fn unless_missing<T>(answer: Result<T, SftpError>) -> Result<Option<T>> {
    match answer {
        Err(SftpError::Status(status)) if status.status_code == StatusCode::NoSuchFile => Ok(None),
        answer => answer.map(Some).map_err(failure),
    }
}

fn unpublished(error: SftpError) -> Unpublished {
    if matches!(error, SftpError::Status(_)) {
        Unpublished::Refused(Error::new(error))
    } else {
        Unpublished::Unknown(failure(error))
    }
}

impl Sftp {
    fn rename(&self, from: &str, to: &str) -> Result<(), Unpublished> {
        self.runtime.block_on(self.files.rename(from, to)).map_err(unpublished)
    }

    /// OpenSSH's rename, which replaces a file at once.
    async fn rename_onto(&self, from: &str, to: &str) -> Result<(), Unpublished> {
        let opened = tokio::time::timeout(self.timeout, channel(&self.ssh)).await.unwrap_or_else(|_| Err(silence()));
        let raw = RawSftpSession::new(opened.map_err(Unpublished::Refused)?);
        raw.set_timeout(self.timeout.as_secs());
        raw.init().await.map_err(|error| Unpublished::Refused(Error::new(error)))?;
        // Both requests have two paths.
        let paths = HardlinkExtension { oldpath: from.to_owned(), newpath: to.to_owned() }.try_into();
        match raw
            .extended("posix-rename@openssh.com", paths.map_err(|error| Unpublished::Refused(Error::internal(error)))?)
            .await
        {
            Ok(Packet::Status(status)) if status.status_code == StatusCode::Ok => Ok(()),
            Ok(Packet::Status(status)) => Err(unpublished(status.into())),
            answer => Err(unpublished(answer.err().unwrap_or(SftpError::UnexpectedPacket))),
        }
    }
}

impl Session for Sftp {
    fn list(&mut self, folder: &str, _start: &str) -> Result<Vec<String>> {
        let entries =
            unless_missing(self.runtime.block_on(self.files.read_dir(if folder.is_empty() { "." } else { folder })))?;
        Ok(entries
            .into_iter()
            .flatten()
            .filter(|entry| !entry.file_type().is_dir())
            .map(|entry| entry.file_name())
            .collect())
    }

    fn stamp(&mut self, path: &str) -> Result<Option<Stamp>> {
        Ok(unless_missing(self.runtime.block_on(self.files.metadata(path)))?
            .filter(|found| !found.is_dir())
            .map(|found| Stamp { size: found.size, version: found.mtime.map(|seconds| seconds.to_string()) }))
    }

    fn is_open(&mut self) -> bool {
        matches!(self.runtime.block_on(self.files.metadata(".")), Ok(_) | Err(SftpError::Status(_)))
    }

    fn download(&mut self, path: &str, to: &mut dyn Write) -> Result<()> {
        self.runtime.block_on(async {
            let mut file = self.files.open(path).await.map_err(failure)?;
            let mut block = vec![0; BLOCK_BYTES];
            while let count @ 1.. = file.read(&mut block).await.map_err(transfer_failure)? {
                to.write_all(&block[..count]).map_err(Error::new)?;
            }
            file.close().await.map_err(transfer_failure)
        })
    }

    fn upload(&mut self, path: &str, from: &mut Cancellable<&File>, aside: &OnceLock<String>) -> Result<Vec<String>> {
        self.runtime.block_on(async {
            for folder in folders_above(path) {
                // Those that exist refuse, and any other failure shows at the upload.
                if let Err(SftpError::Timeout) = self.files.create_dir(folder).await {
                    return Err(silence());
                }
            }
            let mut file = self.files.create(aside.get_or_init(|| hidden_beside(path))).await.map_err(failure)?;
            let mut block = vec![0; BLOCK_BYTES];
            // They are set before the first byte, so the rows are never open to more users than the old ones were.
            if let Ok(old) = self.files.metadata(path).await {
                let permissions = old.permissions.map(|mode| mode & 0o7777);
                let kept = file.set_metadata(FileAttributes { permissions, ..FileAttributes::empty() }).await;
                // A server that keeps no permissions refuses, and then has none that could be lost.
                if kept.is_err() && file.metadata().await.is_ok_and(|new| new.permissions != old.permissions) {
                    kept.map_err(|error| failure(error).context("cannot keep the permissions of the old file"))?;
                }
            }
            while let count @ 1.. = from.read(&mut block).map_err(Error::new)? {
                file.write_all(&block[..count]).await.map_err(transfer_failure)?;
            }
            file.flush().await.map_err(transfer_failure)?;
            file.sync_all().await.map_err(failure)?;
            file.close().await.map_err(transfer_failure)?;
            Ok(Vec::new())
        })
    }

    fn publish(&mut self, aside: &str, _receipts: &[String], path: &str, replaces: bool) -> Result<(), Unpublished> {
        let renamed = self.rename(aside, path);
        if !(replaces && matches!(renamed, Err(Unpublished::Refused(_))) && matches!(self.is_taken(path), Ok(true))) {
            return renamed;
        }
        match self.runtime.block_on(self.rename_onto(aside, path)) {
            Err(Unpublished::Refused(_)) => {
                swap(aside, path, |from, to| self.rename(from, to)).map(|old| _ = self.discard(&old, path))
            }
            renamed => renamed,
        }
    }

    fn discard(&mut self, aside: &str, _path: &str) -> Result<()> {
        self.runtime.block_on(self.files.remove_file(aside)).map_err(Error::new)
    }
}
