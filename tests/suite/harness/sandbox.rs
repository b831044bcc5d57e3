//! An empty folder, perhaps with an empty database, in which the binary is run as a user would run it.

use std::cell::RefCell;
use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::csv::Table;
use super::database::{Database, Postgres};
use super::process::{Outcome, Running};
use super::server::Server;
use super::{Profile, fetched, need, repository};

pub struct Sandbox {
    profile: Option<Profile>,
    database: Option<Box<dyn Database>>,
    variables: Vec<(&'static str, String)>,
    environment: RefCell<Vec<(String, String)>>,
    /// What a case adds to each `run` and `copy`.
    pub run_flags: String,
    folder: TempDir,
}

impl Sandbox {
    pub fn new(profile: Option<Profile>) -> Self {
        Self::within(&env::temp_dir(), profile)
    }

    pub fn within(parent: &Path, profile: Option<Profile>) -> Self {
        let folder = TempDir::with_prefix_in("longshore-test-", parent).unwrap();
        fs::create_dir(folder.path().join(".home")).unwrap();
        let database = profile.map(|profile| profile.create(folder.path()));
        let variables = database.as_ref().map(|database| database.variables()).unwrap_or_default();
        Self { profile, database, variables, environment: RefCell::default(), run_flags: String::new(), folder }
    }

    pub fn on_postgres(server: &'static Server) -> Self {
        let database = Postgres::create(server, false);
        Self { variables: database.variables(), database: Some(Box::new(database)), ..Self::new(None) }
    }

    pub fn profile(&self) -> Profile {
        self.profile.expect("the test asked for no database")
    }

    pub fn db(&self) -> &dyn Database {
        self.database.as_deref().expect("the test asked for no database")
    }

    pub fn postgres(&self) -> &Postgres {
        self.db().as_postgres().expect("the test did not ask for PostgreSQL")
    }

    /// Fills in `$DB` and the database's other variables.
    pub fn expand(&self, text: &str) -> String {
        self.variables.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("${name}"), value))
    }

    /// Takes the password out of `$DB` and gives it by the environment, so that workers may use that database too.
    pub fn share_postgres(&mut self) {
        self.set_env("PGPASSWORD", &self.expand("$PASSWORD"));
        let url = self.expand("postgres://$USER@$HOST:$PORT/$DATABASE");
        self.variables.iter_mut().filter(|(name, _)| *name == "DB").for_each(|(_, value)| value.clone_from(&url));
    }

    /// Sets a variable for all later runs.
    pub fn set_env(&self, name: &str, value: &str) {
        self.environment.borrow_mut().push((name.to_owned(), value.to_owned()));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Only the owner can read the file, as `.pgpass` and private keys require.
    pub fn write_bytes(&self, name: &str, bytes: &[u8]) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
    }

    pub fn write(&self, name: &str, text: &str) {
        self.write_bytes(name, self.expand(text).as_bytes());
    }

    pub fn write_rows(&self, name: &str, header: &str, rows: impl IntoIterator<Item = String>) {
        let mut file = BufWriter::new(File::create(self.path(name)).unwrap());
        writeln!(file, "{header}").unwrap();
        rows.into_iter().for_each(|row| writeln!(file, "{row}").unwrap());
        file.flush().unwrap();
    }

    /// Without what earlier runs have left there.
    pub fn copy_examples(&self) {
        for path in files_under(&repository("examples")) {
            let name = path.strip_prefix(repository("")).unwrap();
            if !name.iter().any(|part| part == "out") {
                self.write_bytes(name.to_str().unwrap(), &fs::read(&path).unwrap());
            }
        }
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        let text = fs::read_to_string(self.path(name));
        assert!(text.is_ok(), "cannot read {name}: {text:?}");
        text.unwrap()
    }

    #[track_caller]
    pub fn csv(&self, name: &str) -> Table {
        Table::parse(&self.read(name))
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// The names of all files, hidden ones too, but for `LONGSHORE_HOME` and the SQLite database.
    pub fn files(&self) -> Vec<String> {
        let names = files_under(self.folder.path()).into_iter();
        let names = names.map(|path| path.strip_prefix(self.folder.path()).unwrap().display().to_string());
        names.filter(|name| !name.starts_with(".home/") && !name.starts_with("test.db")).collect()
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Outcome {
        self.start(arguments).wait()
    }

    /// The arguments are split as a shell would. `< FILE` and `> FILE` redirect.
    pub fn start(&self, arguments: &str) -> Running {
        self.spawn(Command::new(env!("CARGO_BIN_EXE_longshore")), arguments)
    }

    /// Runs another program, which must succeed, and gives its standard output.
    #[track_caller]
    pub fn judge(&self, program: impl AsRef<OsStr>, arguments: &str) -> String {
        self.spawn(Command::new(program), arguments).wait().succeeds().stdout.clone()
    }

    /// The same for a script in `tests/judges`.
    #[track_caller]
    pub fn python(&self, script: &str, arguments: &str) -> String {
        self.start_python(script, arguments).wait().succeeds().stdout.clone()
    }

    pub fn start_python(&self, script: &str, arguments: &str) -> Running {
        need("python");
        let mut python = Command::new(fetched("judges-venv/bin/python"));
        python.arg(repository("tests/judges").join(script));
        self.spawn(python, arguments)
    }

    /// What a command prints with `--json`.
    #[track_caller]
    pub fn ask(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).succeeds().stdout).unwrap()
    }

    #[track_caller]
    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// No file can grow past the limit: a write fails there, as on a full disk.
    #[track_caller]
    pub fn run_with_file_limit(&self, kibibytes: usize, arguments: &str) -> Outcome {
        let mut shell = Command::new("bash");
        let script = format!("trap '' XFSZ; ulimit -f {kibibytes}; exec \"$0\" \"$@\"");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_longshore")]);
        self.spawn(shell, arguments).wait()
    }

    /// Runs a program that runs the binary, with the arguments after its own.
    pub fn spawn(&self, mut command: Command, arguments: &str) -> Running {
        for (name, _) in env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            let is_setting = ["PG", "LONGSHORE_", "TNS_", "ORACLE_", "AWS_", "LANG", "LC_"]
                .iter()
                .any(|start| upper.starts_with(start));
            if is_setting || upper.ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        command
            .current_dir(self.folder.path())
            .env("HOME", self.folder.path())
            .env("LONGSHORE_HOME", self.path(".home"))
            // With huge pages, a run's peak memory depends on timing by tens of MiB, and each start takes longer.
            .env("MIMALLOC_ALLOW_THP", "0")
            .env("TZ", "America/New_York")
            .envs(self.environment.borrow().clone())
            .stdin(Stdio::null());

        let mut stdout = None;
        let mut words = shlex::split(arguments).expect("a quote is not closed").into_iter();
        while let Some(word) = words.next() {
            match word.as_str() {
                "<" => _ = command.stdin(File::open(self.path(&words.next().unwrap())).unwrap()),
                ">" => stdout = Some(File::create(self.path(&words.next().unwrap())).unwrap()),
                _ => _ = command.arg(self.expand(&word)),
            }
        }
        let password = self.variables.iter().find(|(name, _)| *name == "PASSWORD").map(|(_, value)| value.clone());
        Running::spawn(command, arguments, stdout, password)
    }
}

/// Every file below a folder, in order.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}
