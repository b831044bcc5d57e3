//! Writing a conversion into its folder, without harm to what has been mended there.

use std::fs;
use std::io::Write;
use std::path::Path;

use longshore_job::read_connections;
use longshore_model::{Error, Result, names};

use crate::Conversion;

/// It takes the place of a symbolic link, and never writes through one.
fn put(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut aside = tempfile::Builder::new().make_in(folder, |own| fs::File::create_new(own))?;
        // The user may have closed it to others, for the passwords in it.
        if let Some(earlier) = path.metadata().ok().filter(fs::Metadata::is_file) {
            aside.as_file().set_permissions(earlier.permissions())?;
        }
        aside.write_all(text.as_bytes())?;
        aside.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))
}

impl Conversion {
    /// Gives the connections that the folder has already, with another URL. Those stay as they are.
    pub fn write(&self, folder: &Path, overwrites: bool) -> Result<Vec<String>> {
        let differs = |(name, text): &&(String, String)| {
            let path = folder.join(name);
            path.symlink_metadata().is_ok() && !fs::read(path).is_ok_and(|own| own == text.as_bytes())
        };
        let changed: Vec<_> = self.files.iter().filter(differs).map(|(name, _)| name).collect();
        if !changed.is_empty() && !overwrites {
            let message = format!("{} already has another {}", folder.display(), names::list(changed));
            return Err(Error::new(message).help("choose another folder, or overwrite with --force"));
        }
        let known = read_connections([folder])?;
        let path = folder.join("connections.yaml");
        self.files.iter().try_for_each(|(name, text)| put(&folder.join(name), text))?;
        let added = self.connections.text(|name| !known.contains_key(name));
        if !added.is_empty() {
            let earlier = if path.exists() { fs::read_to_string(&path).map_err(Error::new)? } else { String::new() };
            let gap = if earlier.is_empty() || earlier.ends_with('\n') { "" } else { "\n" };
            put(&path, &[&earlier, gap, &added].concat())?;
        }
        let kept =
            known.iter().filter(|(name, own)| self.connections.url_of(name).is_some_and(|url| url != own.url.expose()));
        Ok(kept.map(|(name, _)| name.clone()).collect())
    }
}
