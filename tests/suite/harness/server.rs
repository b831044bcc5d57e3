//! The servers that a run shares. The first test that needs one starts it. `docker/NAME/serve` sets it up.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{env, fs, io};

use tempfile::{NamedTempFile, TempDir};
use testcontainers::bollard::models::PortBinding;
use testcontainers::core::{Mount, WaitFor};
use testcontainers::runners::SyncRunner;
use testcontainers::{Container, GenericImage, ImageExt};

use super::trials::attempt;
use super::{PATIENCE, fetched, need, repository, wait_until};

pub const HOST: &str = "127.0.0.1";
/// What `docker/serve-locally` logs between two lives of a server.
const CRASHED: &str = "serve-locally: crashed";

pub static POSTGRES: Server = Server::new("postgres", 5432, "database system is ready to accept connections");
/// It never runs in a container.
pub static POSTGRES_18: Server = Server::new("postgres18", 0, "database system is ready to accept connections");
/// Another of those, for the one test that changes what holds for a whole server.
pub static PRIMARY: Server = Server::new("postgres18", 0, "database system is ready to accept connections");
pub static MARIADB: Server = Server::new("mariadb", 3306, "ready for connections");
/// It never runs in a container.
pub static MYSQL: Server = Server::new("mysql", 0, "ready for connections");
pub static MIRROR: Server = Server::new("oracle", 1521, "Mirror listening on");
/// The same emulator, presenting Oracle 12.1. It never runs in a container.
pub static MIRROR_12: Server = Server::new("oracle12", 0, "Mirror listening on");
/// Oracle's own image, or gvenzl/oracle-free. It runs only in a container.
pub static ORACLE_FREE: Server = Server::new("oracle_free", 1521, "DATABASE IS READY TO USE");
/// These three never run in a container, and are ready once they take a connection.
pub static FTP: Server = Server::new("ftp", 0, "");
pub static SFTP: Server = Server::new("sftp", 0, "");
pub static S3: Server = Server::new("s3", 0, "");

pub struct Server {
    pub name: &'static str,
    container_port: u16,
    /// What it logs when it is ready.
    ready: &'static str,
    started: OnceLock<Result<Started, String>>,
}

struct Started {
    port: u16,
    admin_password: String,
    home: Mutex<Option<Home>>,
}

/// Dropping it stops the server.
enum Home {
    Container(Box<Container<GenericImage>>),
    Local(LocalServer),
}

pub fn stop_all() {
    let databases = [&POSTGRES, &POSTGRES_18, &PRIMARY, &MARIADB, &MYSQL, &MIRROR, &MIRROR_12, &ORACLE_FREE];
    for server in databases.into_iter().chain([&FTP, &SFTP, &S3]) {
        if let Some(Ok(started)) = server.started.get() {
            started.home.lock().unwrap_or_else(PoisonError::into_inner).take();
        }
    }
}

impl Server {
    const fn new(name: &'static str, container_port: u16, ready: &'static str) -> Self {
        Self { name, container_port, ready, started: OnceLock::new() }
    }

    pub fn port(&self) -> u16 {
        self.started().port
    }

    pub fn admin_password(&self) -> &str {
        &self.started().admin_password
    }

    /// A file in the server's folder.
    pub fn file(&self, path: &str) -> Vec<u8> {
        match self.started().home.lock().unwrap().as_ref().unwrap() {
            Home::Container(container) => {
                container.copy_file_from(format!("/srv/{}/{path}", self.name), Vec::new()).unwrap()
            }
            Home::Local(local) => fs::read(local.folder.path().join("server").join(path)).unwrap(),
        }
    }

    pub fn local_path(&self, path: &str) -> PathBuf {
        match self.started().home.lock().unwrap().as_ref().unwrap() {
            Home::Container(_) => panic!("{} runs in a container", self.name),
            Home::Local(local) => local.folder.path().join("server").join(path),
        }
    }

    /// From the installed programs, with its files in `parent`. Nothing may have used it yet.
    pub fn start_to_be_crashed(&self, parent: &Path) {
        self.started_in(parent);
        // From the first crash on, its keeper outlives it.
        self.crash_and_restart();
    }

    /// Kills all its processes, and starts it again on the same files.
    pub fn crash_and_restart(&self) {
        let home = self.started().home.lock().unwrap();
        let Some(Home::Local(LocalServer { keeper, log, .. })) = &*home else { panic!("it runs in a container") };
        let said = || String::from_utf8_lossy(&fs::read(log).unwrap()).into_owned();
        let crashes = said().matches(CRASHED).count();
        writeln!(keeper.stdin.as_ref().unwrap()).unwrap();
        wait_until("the server is back", || {
            said().split(CRASHED).nth(crashes + 1).is_some_and(|since| since.contains(self.ready))
        });
    }

    fn started(&self) -> &Started {
        self.started_in(&env::temp_dir())
    }

    fn started_in(&self, parent: &Path) -> &Started {
        let image = need(self.name);
        let start = || {
            let admin_password = new_password();
            let (home, port) = match image {
                Some(image) => self.start_container(&image, &admin_password),
                None => self.start_locally(parent, &admin_password),
            };
            Started { port, admin_password, home: Mutex::new(Some(home)) }
        };
        let started = self.started.get_or_init(|| attempt(start));
        started.as_ref().unwrap_or_else(|error| panic!("the server {} did not start: {error}", self.name))
    }

    fn start_container(&self, image: &str, admin_password: &str) -> (Home, u16) {
        let (name, tag) = image.rsplit_once(':').expect("the image should be NAME:TAG");
        let port = self.container_port;
        let container = GenericImage::new(name, tag)
            .with_wait_for(WaitFor::message_on_either_std(self.ready))
            .with_env_var("ADMIN_PASSWORD", admin_password)
            // What the two images of Oracle Free call it.
            .with_env_var("ORACLE_PASSWORD", admin_password)
            .with_env_var("ORACLE_PWD", admin_password)
            .with_label("longshore-test-run", env::var("LONGSHORE_TEST_RUN").unwrap_or_default())
            .with_mount(Mount::tmpfs_mount(format!("/srv/{}/data", self.name)))
            .with_host_config_modifier(move |config| {
                let loopback = PortBinding { host_ip: Some(HOST.to_owned()), host_port: None };
                config.publish_all_ports = Some(false);
                config.port_bindings = Some(HashMap::from([(format!("{port}/tcp"), Some(vec![loopback]))]));
            })
            // A real Oracle takes minutes.
            .with_startup_timeout(PATIENCE * 4)
            .start()
            .unwrap();
        let port = container.get_host_port_ipv4(port).unwrap();
        (Home::Container(Box::new(container)), port)
    }

    fn start_locally(&self, parent: &Path, admin_password: &str) -> (Home, u16) {
        let folder = TempDir::with_prefix_in(format!("longshore-{}-", self.name), parent).unwrap();
        // Under root the server runs as another user, who must be able to reach its files.
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let port = free_port().unwrap();
        let log = NamedTempFile::new().unwrap();
        let keeper = Command::new(repository("docker/serve-locally"))
            .arg(self.name)
            .arg(folder.path().join("server"))
            .arg(port.to_string())
            .env("ADMIN_PASSWORD", admin_password)
            .env("FETCHED", fetched(""))
            .env("MIRROR_PYTHON", fetched("oracle-venv/bin/python"))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(log.reopen().unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        let mut local = LocalServer { keeper, folder, log };
        wait_until("the server is ready", || {
            let ended = local.keeper.try_wait().unwrap().is_some();
            let said = fs::read_to_string(&local.log).unwrap();
            assert!(!ended, "{said}");
            if self.ready.is_empty() { TcpStream::connect((HOST, port)).is_ok() } else { said.contains(self.ready) }
        });
        (Home::Local(local), port)
    }
}

pub fn new_password() -> String {
    format!("secret{:016x}", RandomState::new().hash_one(()))
}

struct LocalServer {
    /// Stops the server when its standard input closes, which the end of this process ensures.
    keeper: Child,
    folder: TempDir,
    log: NamedTempFile,
}

impl Drop for LocalServer {
    fn drop(&mut self) {
        // `wait` closes standard input first.
        let _ = self.keeper.wait();
    }
}

fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind((HOST, 0))?.local_addr()?.port())
}
