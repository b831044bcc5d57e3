//! An Oracle schema, on the emulator or on a real server, judged through python-oracledb.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::env;
use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};

use regex::Regex;
use serde_json::{Value, json};

use super::{Database, Dialogue, Login, Row};
use crate::harness::dialect::{self, oracle_statements};
use crate::harness::server::ORACLE_FREE;
use crate::harness::{Profile, fetched, repository};

const URL_VARIABLE: &str = "LONGSHORE_TEST_ORACLE";
const RIGHTS: &str = "create session, create table, create view, create sequence, create procedure, create trigger, \
    create synonym, create public synonym, drop public synonym, unlimited tablespace";

/// Python takes longer to start than most tests to run.
static IDLE: Mutex<Vec<Client>> = Mutex::new(Vec::new());
/// By the name of the profile.
static ADMINS: Mutex<BTreeMap<&str, Client>> = Mutex::new(BTreeMap::new());

pub fn oracle_is_emulated() -> bool {
    env::var(URL_VARIABLE).is_err() && env::var("LONGSHORE_TEST_ORACLE_FREE_IMAGE").is_err()
}

fn is_emulated(profile: Profile) -> bool {
    profile == Profile::Oracle12 || oracle_is_emulated()
}

/// A user of its own, with the rights that a loader usually has.
pub struct Oracle {
    profile: Profile,
    login: Login,
    /// Gone only when the schema is being dropped.
    client: RefCell<Option<Client>>,
}

impl Oracle {
    pub fn create(profile: Profile) -> Self {
        let Login { host, port, database, .. } = admin_login(profile);
        let login = Login { host, database, ..Login::new(port) };
        let Login { user, password, .. } = &login;
        as_admin(profile, &format!("create user {user} identified by \"{password}\"")).unwrap();
        as_admin(profile, &format!("grant {RIGHTS} to {user}")).unwrap();
        let mut client = IDLE.lock().unwrap().pop().unwrap_or_else(Client::start);
        client.connect(&login).unwrap();
        Self { profile, login, client: RefCell::new(Some(client)) }
    }

    fn respell(&self, sql: &str) -> String {
        let sql = dialect::ORACLE.respell(sql);
        if self.profile == Profile::Oracle12 { dialect::ORACLE_12.respell(&sql) } else { sql }
    }

    #[track_caller]
    fn run(&self, statement: &str) -> Vec<Row> {
        let answer = self.client.borrow_mut().as_mut().unwrap().ask(&json!({"sql": statement}));
        answer.unwrap_or_else(|error| panic!("{error}\nin: {statement:.1000}"))
    }
}

impl Database for Oracle {
    fn variables(&self) -> Vec<(&'static str, String)> {
        self.login.variables(self.login.url("oracle"))
    }

    fn execute(&self, script: &str) {
        for statement in oracle_statements(&self.respell(script)) {
            self.run(statement);
        }
    }

    fn rows(&self, query: &str) -> Vec<Row> {
        self.run(&self.respell(query))
    }

    /// A name that Oracle has folded is given as it was written.
    fn tables(&self) -> Vec<String> {
        let as_written = |name: String| if name == name.to_uppercase() { name.to_lowercase() } else { name };
        let mut names: Vec<_> = self.query("select table_name from user_tables").into_iter().map(as_written).collect();
        names.sort();
        names
    }

    /// The emulator keeps passwords in memory, and tables on the disk.
    fn reconnect(&self) {
        if let Some(admin) = ADMINS.lock().unwrap().get_mut(self.profile.name()) {
            admin.connect(&admin_login(self.profile)).unwrap();
        }
        let Login { user, password, .. } = &self.login;
        as_admin(self.profile, &format!("alter user {user} identified by \"{password}\"")).unwrap();
        self.client.borrow_mut().as_mut().unwrap().connect(&self.login).unwrap();
    }

    fn is_being_loaded(&self) -> bool {
        let user = &self.login.user;
        let loading = if is_emulated(self.profile) {
            format!(
                "select 1 from pg_locks l join pg_class c on c.oid = l.relation
                 join pg_namespace n on n.oid = c.relnamespace
                 where n.nspname = '{user}' and l.mode = 'RowExclusiveLock' and pg_relation_size(c.oid) > 8192"
            )
        } else {
            format!(
                "select 1 from v$session s join v$transaction t on t.addr = s.taddr
                 where s.username = upper('{user}') and t.used_urec > 10"
            )
        };
        !as_admin(self.profile, &loading).unwrap().is_empty()
    }
}

impl Drop for Oracle {
    fn drop(&mut self) {
        // A user who is logged in cannot be dropped.
        if let Some(mut client) = self.client.take().filter(|_| !std::thread::panicking())
            && client.ask(&json!({"connect": null})).is_ok()
        {
            IDLE.lock().unwrap().push(client);
        }
        let _ = as_admin(self.profile, &format!("drop user {} cascade", self.login.user));
    }
}

fn admin_login(profile: Profile) -> Login {
    static URL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^oracle://([^:]+):(.*)@(.+):(\d+)/(.+)$").unwrap());
    if let (Profile::Oracle, Ok(url)) = (profile, env::var(URL_VARIABLE)) {
        let Some(parts) = URL.captures(&url) else {
            panic!("{URL_VARIABLE} should be oracle://USER:PASSWORD@HOST:PORT/SERVICE")
        };
        let [user, password, host, port, database] = parts.extract().1.map(str::to_owned);
        return Login { host, port: port.parse().unwrap(), database, user, password };
    }
    let server = if is_emulated(profile) { profile.server().unwrap() } else { &ORACLE_FREE };
    let user = "system".to_owned();
    let password = server.admin_password().to_owned();
    Login { database: "FREEPDB1".to_owned(), user, password, ..Login::new(server.port()) }
}

fn as_admin(profile: Profile, statement: &str) -> Result<Vec<Row>, String> {
    let mut admins = ADMINS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut client = match admins.remove(profile.name()) {
        Some(client) => client,
        None => {
            let mut client = Client::start();
            client.connect(&admin_login(profile))?;
            client
        }
    };
    let rows = client.ask(&json!({"sql": statement}))?;
    admins.insert(profile.name(), client);
    Ok(rows)
}

/// `oracle_client.py`, which describes the requests.
struct Client(Dialogue);

impl Client {
    fn start() -> Self {
        let mut command = Command::new(fetched("oracle-venv/bin/python"));
        command.arg(repository("tests/suite/harness/database/oracle_client.py"));
        Self(Dialogue::start(command))
    }

    fn connect(&mut self, Login { host, port, database, user, password }: &Login) -> Result<Vec<Row>, String> {
        self.ask(&json!({"connect": {"user": user, "password": password, "dsn": format!("{host}:{port}/{database}")}}))
    }

    fn ask(&mut self, request: &Value) -> Result<Vec<Row>, String> {
        let text = self.0.ask(&request.to_string(), |text| text.ends_with("}\n"));
        let mut answer: Value = serde_json::from_str(&text).map_err(|_| text)?;
        match answer["error"].as_str() {
            Some(error) => Err(error.to_owned()),
            None => Ok(serde_json::from_value(answer["rows"].take()).unwrap()),
        }
    }
}
