//! Which file on which server a URL means, however it is spelled.

use longshore_model::Result;
use longshore_model::footprint::{FileUse, Footprint, Role};

use crate::location::{Location, Protocol};

impl Location {
    /// Adds the file to those of the run, and the files on this machine that its login needs.
    pub fn add_to(&self, files: &Footprint, role: Role, purpose: String) -> Result<()> {
        for setting in ["key", "known_hosts", "ca"] {
            if let Some(file) = self.account.file(setting) {
                files.add_definition(&file, &format!("the `{setting}` of a server"))?;
            }
        }
        let account = &self.account;
        let path = self.on_server();
        let host = format!("{}:{}", account.host.to_lowercase(), account.port);
        let (server, path) = match account.protocol {
            // A key is no path: `a//b` and `a/b` are two objects.
            Protocol::S3 => (format!("{host} {}", account.setting("endpoint").unwrap_or_default()), path),
            // Each user may have a home folder, and even a root, of their own.
            _ => (format!("{}@{host}", account.user.as_deref().unwrap_or_default()), normalized(&path)),
        };
        files.add(FileUse::remote(server, path, self.to_string(), role, purpose))
    }
}

/// The path without `.`, `..` and doubled slashes.
fn normalized(path: &str) -> String {
    let mut parts = Vec::<&str>::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/"))
}
