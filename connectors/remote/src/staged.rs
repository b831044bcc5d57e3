//! A file that is on its server, and not yet under its name.

use std::fs::File;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use longshore_model::context::{CancellationToken, Context};
use longshore_model::{Error, Result};

use crate::location::Location;
use crate::server::{Cancellable, Session, Unpublished, check_target, log_in, unless_stopped};

/// What an upload is given to notice a stop in, so that its connection can still remove the file.
const UPLOAD_GRACE: Duration = Duration::from_secs(3);
/// What publishing or discarding is given to finish in once the job has been stopped or has failed.
const ENDING_GRACE: Duration = Duration::from_secs(10);

pub struct Staged {
    /// `None` before the login, and when it cannot be trusted any longer.
    session: Option<Box<dyn Session>>,
    location: Location,
    replaces: bool,
    cancel: CancellationToken,
    aside: Arc<OnceLock<String>>,
    receipts: Vec<String>,
    may_be_published: bool,
}

impl Staged {
    pub fn new(location: &Location, replaces: bool, context: &Context) -> Self {
        Self {
            session: None,
            location: location.clone(),
            replaces,
            cancel: context.cancel.clone(),
            aside: Arc::default(),
            receipts: Vec::new(),
            may_be_published: false,
        }
    }

    pub fn upload(&mut self, file: File) -> Result<()> {
        let location = self.location.clone();
        let replaces = self.replaces;
        let aside = self.aside.clone();
        let cancel = self.cancel.clone();
        let upload = move || {
            let mut session = log_in(&location.account).map_err(|error| error.context("cannot reach its server"))?;
            let receipts = session.upload(&location.on_server(), &mut Cancellable(&file, cancel), &aside);
            let receipts = receipts.map_err(|error| error.context("the upload failed"))?;
            check_target(&mut *session, &location, replaces)?;
            Ok((session, receipts))
        };
        let uploaded = unless_stopped(&self.cancel, UPLOAD_GRACE, upload);
        let (session, receipts) =
            uploaded.map_err(|error| if self.cancel.is_cancelled() { Error::cancelled() } else { error })?;
        self.session = Some(session);
        self.receipts = receipts;
        Ok(())
    }

    pub fn publish(&mut self) -> Result<()> {
        let aside = self.aside.get().cloned().ok_or_else(|| Error::internal("nothing was uploaded"))?;
        let location = self.location.clone();
        let replaces = self.replaces;
        let earlier = self.session.take();
        let mut session = unless_stopped(&self.cancel, ENDING_GRACE, move || {
            // The commit of a database before this may have outlasted the server's limit on idle sessions.
            let earlier = earlier.and_then(|mut session| session.is_open().then_some(session));
            let mut session = earlier.map_or_else(|| log_in(&location.account), Ok)?;
            if !replaces {
                check_target(&mut *session, &location, false)?;
            }
            Ok(session)
        })?;
        let path = self.location.on_server();
        let receipts = std::mem::take(&mut self.receipts);
        let publish = move || Ok(session.publish(&aside, &receipts, &path, replaces));
        let published = unless_stopped(&self.cancel, ENDING_GRACE, publish);
        let published = published.unwrap_or_else(|error| Err(Unpublished::Unknown(error)));
        self.may_be_published = !matches!(published, Err(Unpublished::Refused(_)));
        published.map_err(|(Unpublished::Refused(error) | Unpublished::Unknown(error))| error)
    }

    /// Tells whether it may have been published. What cannot be removed stays under its hidden name.
    pub fn discard(self) -> bool {
        let Self { session, location, cancel, aside, may_be_published, .. } = self;
        if let Some(aside) = aside.get().cloned().filter(|_| !may_be_published) {
            let _ = unless_stopped(&cancel, ENDING_GRACE, move || {
                let path = location.on_server();
                match session.map(|mut session| session.discard(&aside, &path)) {
                    Some(Ok(())) => Ok(()),
                    _ => log_in(&location.account)?.discard(&aside, &path),
                }
            });
        }
        may_be_published
    }
}

pub fn hidden_beside(path: &str) -> String {
    format!("{}.longshore-{:016x}.tmp", &path[..path.rfind('/').map_or(0, |slash| slash + 1)], rand::random::<u64>())
}

/// The folders above `path`, outermost first.
pub fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at]).filter(|folder| !folder.is_empty())
}

/// Replaces a file on a server that renames nothing onto another. For a moment, neither has the name.
pub fn swap(
    aside: &str,
    path: &str,
    mut rename: impl FnMut(&str, &str) -> Result<(), Unpublished>,
) -> Result<String, Unpublished> {
    let old = hidden_beside(path);
    rename(path, &old)?;
    match rename(aside, path) {
        Ok(()) => Ok(old),
        Err(Unpublished::Refused(error)) if rename(&old, path).is_ok() => Err(Unpublished::Refused(error)),
        Err(Unpublished::Refused(error) | Unpublished::Unknown(error)) => {
            Err(Unpublished::Unknown(error.help(format!("the former file is now {old}"))))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_swap_that_is_refused_halfway_puts_the_old_file_back() {
        let mut renames = Vec::new();
        let outcome = swap("in/.new", "in/a.csv", |from, to| {
            renames.push((from.to_owned(), to.to_owned()));
            if from == "in/.new" { Err(Unpublished::Refused(Error::new("no"))) } else { Ok(()) }
        });
        assert!(matches!(outcome, Err(Unpublished::Refused(_))));
        assert_eq!(renames[2], (renames[0].1.clone(), "in/a.csv".to_owned()));
    }
}
