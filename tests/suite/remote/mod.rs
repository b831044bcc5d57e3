//! Files on FTP, FTPS, SFTP and S3 servers. What is there is judged in the server's own folder.

mod faults;
mod s3_mock;
mod ssh_mock;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use self::faults::*;
use self::s3_mock::*;
use self::ssh_mock::*;
use crate::harness::sandbox::files_under;
use crate::harness::server::{FTP, HOST, S3, SFTP, Server, new_password};
use crate::harness::{Sandbox, trials};

trials! {
    NoDatabase: [
        over_ftp,
        over_ftps,
        over_sftp,
        over_s3,
        a_file_replaced_by_sftp_keeps_its_permissions,
        a_wrong_password_is_refused,
        an_unknown_certificate_is_refused,
        host_keys_are_checked,
        a_locked_key_opens_with_the_password,
        s3_needs_to_be_told_where_it_is,
        a_stalled_download_fails,
        a_stalled_upload_fails,
        sigterm_ends_a_stalled_upload,
        a_file_that_changes_during_its_download_is_refused,
        an_ftp_glob_reads_a_name_that_is_not_utf8,
        an_ftp_server_without_size_is_read_and_written,
        a_key_that_may_only_put_is_enough,
        completing_an_upload_is_tried_again,
        the_password_answers_a_keyboard_interactive_prompt,
        the_password_is_told_only_once,
        servers_without_curve25519_are_reached,
    ],
}

fn a_file_replaced_by_sftp_keeps_its_permissions(sandbox: &Sandbox) {
    let place = Place::new(sandbox, "sftp");
    let file = place.folder.join("private.csv");
    let upload = format!("copy in.csv {}", place.url("private.csv"));
    sandbox.run(&upload).succeeds();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    sandbox.run(&upload).succeeds();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

/// An empty folder on a server.
struct Place {
    server: &'static Server,
    start: String,
    settings: String,
    folder: PathBuf,
}

impl Place {
    fn new(sandbox: &Sandbox, scheme: &str) -> Self {
        let server = match scheme {
            "sftp" => &SFTP,
            "s3" => &S3,
            _ => &FTP,
        };
        let port = server.port();
        let name = new_password().replace("secret", "folder");
        sandbox.set_env("SECRET", server.admin_password());
        let (start, settings) = match scheme {
            "sftp" => {
                let text = |name| String::from_utf8(server.file(name)).unwrap();
                sandbox.write(".ssh/id_ed25519", &text("key"));
                sandbox.write(".ssh/known_hosts", &format!("[{HOST}]:{port} {}", text("host-key.pub")));
                (format!("sftp://{}@{HOST}:{port}/~", text("user").trim()), String::new())
            }
            "s3" => {
                ("s3://test@files".into(), format!("?password_env=SECRET&ca=ca.crt&endpoint=https://localhost:{port}"))
            }
            "ftps" => (format!("ftps://anonymous@localhost:{port}"), "?password_env=SECRET&ca=ca.crt".into()),
            _ => (format!("ftp://anonymous:{}@{HOST}:{port}", server.admin_password()), String::new()),
        };
        if scheme != "sftp" {
            sandbox.write_bytes("ca.crt", &server.file("ca.crt"));
        }
        let folder = server.local_path("files").join(&name);
        fs::create_dir(&folder).unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        sandbox.write("in.csv", "id\n1\n");
        Self { server, start: format!("{start}/{name}"), settings, folder }
    }

    fn url(&self, path: &str) -> String {
        format!("{}/{path}{}", self.start, self.settings)
    }

    /// Each file with its text, hidden ones too.
    fn files(&self) -> Vec<String> {
        let describe = |path: PathBuf| {
            format!("{}={}", path.strip_prefix(&self.folder).unwrap().display(), fs::read_to_string(&path).unwrap())
        };
        files_under(&self.folder).into_iter().map(describe).collect()
    }

    fn publishes_whole_files(&self, sandbox: &Sandbox) {
        let url = self.url("new/a%20b.csv");
        let upload = |options: &str, status| {
            let outcome = sandbox.run(&format!("copy in.csv {url} {options}"));
            outcome.exits(&[status]).never_says(self.server.admin_password());
            outcome
        };
        upload("--mode create", 0);
        assert_eq!(self.files(), ["new/a b.csv=id\n1\n"]);
        sandbox.write("in.csv", "id\n2\n");
        upload("--mode create", 2).says("already exists");
        upload("--mode append", 2).says("cannot be appended");
        upload("", 0);

        // The second file cannot be prepared, when the first has been uploaded aside.
        let late = self.folder.join("late.csv");
        sandbox.write(
            "job.yaml",
            &format!(
                "stages:
  rows: {{type: generic, command: [sh, -c, 'echo theirs > {}; echo id; echo 3'], columns: {{id: integer}}}}
  first: {{type: write_file, input: rows, path: '{url}'}}
  second: {{type: write_file, input: rows, path: '{}', mode: create}}\n",
                late.display(),
                self.url("late.csv")
            ),
        );
        sandbox.run("run job.yaml").exits(&[1]).says("already exists").never_says(self.server.admin_password());
        assert_eq!(self.files(), ["late.csv=theirs\n", "new/a b.csv=id\n2\n"]);
    }

    fn reads_files_and_globs(&self, sandbox: &Sandbox) {
        for (name, id) in [("day_2.csv", 2), ("day_1.csv", 1), ("other.csv", 3)] {
            fs::write(self.folder.join(name), format!("id\n{id}\n")).unwrap();
        }
        let read = |url: &str| sandbox.run(&format!("copy {url} -"));
        assert_eq!(read(&self.url("day_*.csv")).succeeds().stdout, "id\n1\n2\n");
        read(&self.url("day_3.csv")).exits(&[2]).says("day_3.csv").never_says(self.server.admin_password());
        sandbox.write("connections.yaml", &format!("partner: '{}'\n", self.url("")));
        assert_eq!(read("partner:other.csv").succeeds().stdout, "id\n3\n");
        sandbox.run(&format!("copy partner:other.csv {}", self.url("other.csv"))).exits(&[2]).says("also the input");
        sandbox.run("copy partner:day_*.csv partner:day_all.csv").exits(&[2]).says("narrow the glob");
        sandbox.run(&format!("copy in.csv {}", self.url("typed.parquet"))).succeeds();
        assert_eq!(read("partner:typed.parquet").succeeds().stdout, sandbox.read("in.csv"));
    }

    /// More than one part of an upload to S3.
    fn carries_a_large_file(&self, sandbox: &Sandbox) {
        sandbox.write_rows("large.csv", "id,note", (0..1_800).map(|id| format!("{id},{id:x>10000}")));
        sandbox.run(&format!("copy large.csv {}", self.url("large.csv"))).succeeds();
        assert!(fs::read(self.folder.join("large.csv")).unwrap() == sandbox.bytes("large.csv"), "the upload differs");
        sandbox.run(&format!("copy {} back.csv", self.url("large.csv"))).succeeds();
        assert!(sandbox.bytes("back.csv") == sandbox.bytes("large.csv"), "the download differs");
    }
}

fn over(sandbox: &Sandbox, scheme: &str) {
    Place::new(sandbox, scheme).publishes_whole_files(sandbox);
    Place::new(sandbox, scheme).reads_files_and_globs(sandbox);
    Place::new(sandbox, scheme).carries_a_large_file(sandbox);
}

fn over_ftp(sandbox: &Sandbox) {
    over(sandbox, "ftp");
}

fn over_ftps(sandbox: &Sandbox) {
    over(sandbox, "ftps");
}

fn over_sftp(sandbox: &Sandbox) {
    over(sandbox, "sftp");
}

fn over_s3(sandbox: &Sandbox) {
    over(sandbox, "s3");
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, place: &Place, url: &str, words: &str) {
    sandbox.run(&format!("copy in.csv {url}")).exits(&[2]).says(words);
    assert_eq!(place.files(), [""; 0]);
}

fn a_wrong_password_is_refused(sandbox: &Sandbox) {
    for (scheme, words) in [("ftps", "password"), ("s3", "403")] {
        let place = Place::new(sandbox, scheme);
        sandbox.set_env("SECRET", "wrong");
        assert_refused(sandbox, &place, &place.url("a.csv"), words);
    }
}

fn an_unknown_certificate_is_refused(sandbox: &Sandbox) {
    for scheme in ["ftps", "s3"] {
        let place = Place::new(sandbox, scheme);
        assert_refused(sandbox, &place, &place.url("a.csv").replace("&ca=ca.crt", ""), "certificate");
        assert_refused(sandbox, &place, &place.url("a.csv").replace("localhost", HOST), "certificate");
    }
}

fn host_keys_are_checked(sandbox: &Sandbox) {
    let place = Place::new(sandbox, "sftp");
    let other = String::from_utf8(SFTP.file("key.pub")).unwrap();
    sandbox.write(".ssh/known_hosts", &format!("[{HOST}]:{} {other}", SFTP.port()));
    assert_refused(sandbox, &place, &place.url("a.csv"), "is not the one in");
    fs::remove_file(sandbox.path(".ssh/known_hosts")).unwrap();
    assert_refused(sandbox, &place, &place.url("a.csv"), "ssh-keyscan");
}

fn a_locked_key_opens_with_the_password(sandbox: &Sandbox) {
    let place = Place::new(sandbox, "sftp");
    sandbox.write_bytes("locked", &SFTP.file("locked-key"));
    sandbox.write_bytes("stranger", &SFTP.file("host-key"));
    assert_refused(sandbox, &place, &place.url("a.csv?key=locked"), "cannot read the key");
    assert_refused(sandbox, &place, &place.url("a.csv?key=stranger"), "refuses the login");
    sandbox.run(&format!("copy in.csv {}", place.url("a.csv?key=locked&password_env=SECRET"))).succeeds();
    assert_eq!(place.files(), ["a.csv=id\n1\n"]);
}

fn s3_needs_to_be_told_where_it_is(sandbox: &Sandbox) {
    sandbox.run("copy s3://test:test@files/a.csv -").exits(&[2]).says("neither a region nor an endpoint");
}
