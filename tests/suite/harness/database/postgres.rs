//! A PostgreSQL database, judged through the text that the server itself makes of each value.

use std::cell::{RefCell, RefMut};

use postgres::{Client, Config, Error, NoTls, SimpleQueryMessage};

use super::{Database, Login, Row};
use crate::harness::PATIENCE;
use crate::harness::server::{HOST, Server};

/// A database and its owner, an ordinary role of the same name.
pub struct Postgres {
    server: &'static Server,
    login: Login,
    through_odbc: bool,
    client: RefCell<Client>,
}

impl Postgres {
    pub fn create(server: &'static Server, through_odbc: bool) -> Self {
        let login = Login::new(server.port());
        let (Login { user, password, .. }, mut admin) = (&login, admin(server).unwrap());
        admin.batch_execute(&format!("create role {user} login password '{password}'")).unwrap();
        admin.batch_execute(&format!("create database {user} owner {user}")).unwrap();
        let client = RefCell::new(open_session(&login));
        Self { server, login, through_odbc, client }
    }

    /// Another connection, for a test that works beside the product.
    pub fn session(&self) -> Client {
        open_session(&self.login)
    }

    /// Runs `script` in this database as the superuser.
    pub fn execute_as_admin(&self, script: &str) {
        let mut config = Config::new();
        config.host(HOST).port(self.login.port).dbname(&self.login.database);
        let mut admin = config.user("postgres").password(self.server.admin_password()).connect(NoTls).unwrap();
        admin.batch_execute(script).unwrap();
    }

    pub fn someone_waits_for_a_lock(&self) -> bool {
        !self.rows("select from pg_stat_activity where usename = current_user and wait_event_type = 'Lock'").is_empty()
    }

    /// Makes whoever inserts into `table` wait in the check of deferred constraints, which comes before the COMMIT.
    pub fn hold_checks(&self, table: &str) {
        self.hold(table, "insert");
    }

    /// The same in the COMMIT itself: the check sets off a second trigger, and defers that again.
    pub fn hold_commits(&self, table: &str) {
        self.hold(table, "update");
        self.execute(&format!(
            "create function relay() returns trigger language plpgsql
                 as 'begin set constraints hold deferred; update {table} set id = id; return null; end';
             create constraint trigger relay after insert on {table} initially deferred
                 for each row execute function relay()"
        ));
    }

    fn hold(&self, table: &str, event: &str) {
        self.execute(&format!(
            "create function hold() returns trigger language plpgsql
                 as 'begin perform pg_advisory_xact_lock(1); return null; end';
             create constraint trigger hold after {event} on {table} initially deferred
                 for each row execute function hold();
             select pg_advisory_lock(1)"
        ));
    }

    /// Returns when the transaction that was held has ended, since dropping a trigger waits for that.
    pub fn release(&self) {
        self.execute("select pg_advisory_unlock(1); drop function if exists hold, relay cascade");
    }

    fn client(&self) -> RefMut<'_, Client> {
        self.client.borrow_mut()
    }
}

fn connect(port: u16, user: &str, password: &str) -> Result<Client, Error> {
    Config::new().host(HOST).port(port).user(user).password(password).dbname(user).connect(NoTls)
}

fn admin(server: &Server) -> Result<Client, Error> {
    connect(server.port(), "postgres", server.admin_password())
}

fn open_session(login: &Login) -> Client {
    let mut client = connect(login.port, &login.user, &login.password).unwrap();
    client.batch_execute(&format!("set statement_timeout = {}", PATIENCE.as_millis())).unwrap();
    client
}

impl Database for Postgres {
    fn variables(&self) -> Vec<(&'static str, String)> {
        let login = &self.login;
        login.variables(if self.through_odbc { login.odbc_url("PostgreSQL Unicode") } else { login.url("postgres") })
    }

    fn execute(&self, script: &str) {
        self.client().batch_execute(script).unwrap();
    }

    fn rows(&self, query: &str) -> Vec<Row> {
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect()),
            _ => None,
        };
        self.client().simple_query(query).unwrap().into_iter().filter_map(row).collect()
    }

    fn tables(&self) -> Vec<String> {
        self.query("select tablename from pg_tables where tableowner = current_user order by 1")
    }

    fn is_being_loaded(&self) -> bool {
        // Between two COPY statements there is no progress to see, but the transaction is open.
        let loading = "select from pg_stat_activity a left join pg_stat_progress_copy p using (pid)
            where usename = current_user and backend_xid is not null
            and (tuples_processed > 0 or state = 'idle in transaction' and query ~* '^(copy|release)' or query ~* '\\minsert ')";
        !self.rows(loading).is_empty()
    }

    fn reconnect(&self) {
        self.client.replace(self.session());
    }

    fn as_postgres(&self) -> Option<&Postgres> {
        Some(self)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Only to free the space: the whole server is thrown away at the end.
        let drop_it = format!("drop database {} with (force)", self.login.database);
        let _ = admin(self.server).and_then(|mut admin| admin.batch_execute(&drop_it));
    }
}
