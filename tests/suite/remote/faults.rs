//! Servers that stall, lack a command, or have a file that changes.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::SystemTime;

use rustix::process::Signal;

use super::Place;
use crate::harness::Sandbox;
use crate::harness::server::HOST;
use crate::stalling::relay::{Extent, Point, Relay};

/// More than any login takes, and less than [`large_file`].
const PAST_THE_LOGIN: usize = 50_000;

fn large_file() -> String {
    format!("id\n{}", "1234567\n".repeat(40_000))
}

impl Place {
    /// The same folder, by way of `relay`.
    fn through(mut self, relay: &Relay, sandbox: &Sandbox) -> Self {
        let direct = format!(":{}", self.server.port());
        let relayed = format!(":{}", relay.port);
        self.start = self.start.replace(&direct, &relayed);
        self.settings = self.settings.replace(&direct, &relayed);
        if self.start.starts_with("sftp") {
            let key = String::from_utf8(self.server.file("host-key.pub")).unwrap();
            sandbox.write(".ssh/known_hosts", &format!("[{HOST}]{relayed} {key}"));
        }
        self
    }
}

fn stalling(sandbox: &Sandbox, scheme: &str, point: Point) -> (Place, Relay) {
    let place = Place::new(sandbox, scheme);
    let relay = Relay::start(place.server.port(), point, Extent::OneConnection);
    (place.through(&relay, sandbox), relay)
}

pub fn a_stalled_download_fails(sandbox: &Sandbox) {
    sandbox.set_env("LONGSHORE_SILENCE_TIMEOUT", "3s");
    let halfway = Point::AnswerAfter(PAST_THE_LOGIN);
    for (scheme, point) in [("ftp", Point::Request(&["RETR"])), ("sftp", halfway), ("s3", halfway)] {
        let (place, relay) = stalling(sandbox, scheme, point);
        fs::write(place.folder.join("a.csv"), large_file()).unwrap();
        sandbox.run(&format!("copy {} out.csv", place.url("a.csv"))).exits(&[2]).says("has been silent");
        assert!(relay.has_stalled() && !sandbox.path("out.csv").exists());
    }
}

pub fn a_stalled_upload_fails(sandbox: &Sandbox) {
    let halfway = Point::RequestAfter(PAST_THE_LOGIN);
    for (scheme, point) in [("ftp", Point::AnswerTo(&["STOR"])), ("sftp", halfway), ("s3", halfway)] {
        let (place, relay) = stalling(sandbox, scheme, point);
        sandbox.write("in.csv", &large_file());
        let url = format!("{}{}silence_timeout=3s", place.url("a.csv"), if scheme == "s3" { '&' } else { '?' });
        sandbox.run(&format!("copy in.csv {url}")).exits(&[1]).says("has been silent");
        assert!(relay.has_stalled());
        assert_eq!(place.files(), [""; 0]);
    }
}

pub fn sigterm_ends_a_stalled_upload(sandbox: &Sandbox) {
    sandbox.set_env("LONGSHORE_SILENCE_TIMEOUT", "1h");
    let (place, relay) = stalling(sandbox, "sftp", Point::RequestAfter(PAST_THE_LOGIN));
    sandbox.write("in.csv", &large_file());
    let mut job = sandbox.start(&format!("copy in.csv {}", place.url("a.csv")));
    job.wait_until("its connection stalls", || relay.has_stalled());
    job.signal(Signal::TERM);
    job.wait().exits(&[1]).says("nothing was committed");
    assert_eq!(place.files(), [""; 0]);
}

/// Its size stays the same.
pub fn a_file_that_changes_during_its_download_is_refused(sandbox: &Sandbox) {
    for scheme in ["ftp", "sftp"] {
        let place = Place::new(sandbox, scheme);
        let path = place.folder.join("a.csv");
        fs::write(&path, large_file()).unwrap();
        File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let total = AtomicUsize::new(0);
        let relay = Relay::meddling(place.server.port(), move |bytes| {
            if bytes.starts_with(b"RETR") || total.fetch_add(bytes.len(), SeqCst) > PAST_THE_LOGIN {
                File::options().write(true).open(&path).unwrap().write_all(b"id\n7654321\n").unwrap();
            }
        });
        let url = place.through(&relay, sandbox).url("a.csv");
        sandbox.run(&format!("copy {url} out.csv")).exits(&[2]).says("changed while it was downloaded");
    }
}

pub fn an_ftp_glob_reads_a_name_that_is_not_utf8(sandbox: &Sandbox) {
    let place = Place::new(sandbox, "ftp");
    fs::write(place.folder.join("day_a.csv"), "id\n1\n").unwrap();
    fs::write(place.folder.join(OsStr::from_bytes(b"day_\xe9.csv")), "id\n2\n").unwrap();
    fs::create_dir(place.folder.join("day_folder.csv")).unwrap();
    assert_eq!(sandbox.run(&format!("copy {} -", place.url("day_*.csv"))).succeeds().stdout, "id\n1\n2\n");

    // SFTP's library cannot ask for such a name, so there it is a refusal.
    let place = Place::new(sandbox, "sftp");
    fs::write(place.folder.join(OsStr::from_bytes(b"day_\xe9.csv")), "id\n2\n").unwrap();
    sandbox.run(&format!("copy {} - --missing ok", place.url("day_*.csv"))).exits(&[2]).says("cannot download");
}

pub fn an_ftp_server_without_size_is_read_and_written(sandbox: &Sandbox) {
    let relay = Relay::meddling(Place::new(sandbox, "ftp").server.port(), |bytes| {
        if bytes.starts_with(b"SIZE ") || bytes.starts_with(b"MDTM ") {
            bytes[0] = b'X';
        }
    });
    Place::new(sandbox, "ftp").through(&relay, sandbox).publishes_whole_files(sandbox);
    let place = Place::new(sandbox, "ftp").through(&relay, sandbox);
    fs::create_dir(place.folder.join("day_folder.csv")).unwrap();
    place.reads_files_and_globs(sandbox);
}
