//! A MariaDB or MySQL database, judged through the `mariadb` command.

use std::cell::RefCell;
use std::env;
use std::process::Command;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Database, Dialogue, Login, Row};
use crate::harness::server::{HOST, MARIADB, MYSQL, Server};
use crate::harness::trials::attempt;
use crate::harness::{PATIENCE, dialect, fetched};

/// A database, and a user of the same name who has rights on it alone.
pub struct Mariadb {
    product: Product,
    login: Login,
    through_odbc: bool,
    session: RefCell<Session>,
}

#[derive(Clone, Copy, PartialEq)]
enum Product {
    Mariadb,
    Mysql,
}

impl Product {
    fn server(self) -> &'static Server {
        match self {
            Self::Mariadb => &MARIADB,
            Self::Mysql => &MYSQL,
        }
    }

    /// A name in `odbcinst.ini`, or a library.
    fn driver(self) -> String {
        match self {
            Self::Mariadb => "MariaDB Unicode".to_owned(),
            Self::Mysql => env::var("LONGSHORE_TEST_MYSQL_DRIVER")
                .unwrap_or_else(|_| fetched("mysql-odbc/lib/libmyodbc9w.so").display().to_string()),
        }
    }

    /// The setting that ends a statement of the judge's once the suite's patience does.
    fn time_limit(self) -> String {
        match self {
            Self::Mariadb => format!("max_statement_time = {}", PATIENCE.as_secs()),
            Self::Mysql => {
                format!("max_execution_time = {}, lock_wait_timeout = {}", PATIENCE.as_millis(), PATIENCE.as_secs())
            }
        }
    }
}

impl Mariadb {
    pub fn create(through_odbc: bool) -> Self {
        Self::create_on(Product::Mariadb, through_odbc)
    }

    pub fn create_on_mysql(through_odbc: bool) -> Self {
        Self::create_on(Product::Mysql, through_odbc)
    }

    fn create_on(product: Product, through_odbc: bool) -> Self {
        let login = Login::new(product.server().port());
        let Login { user, password, .. } = &login;
        let mut admin = Session::admin(product.server());
        admin.run(&format!(
            "create database {user}; create user {user} identified by '{password}'; grant all on {user}.* to {user}"
        ));
        if product == Product::Mysql {
            // A test can then change for its own session what a site sets for the whole server.
            admin.run(&format!("grant session_variables_admin on *.* to {user}"));
        }
        Self { product, session: RefCell::new(Session::of_judge(product, &login)), login, through_odbc }
    }
}

impl Database for Mariadb {
    fn execute_as_admin(&self, script: &str) {
        Session::admin(self.product.server()).run(script);
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        self.login.variables(match self.product {
            _ if self.through_odbc => self.login.odbc_url(&self.product.driver()),
            Product::Mariadb => self.login.url("mariadb"),
            Product::Mysql => self.login.url("mysql"),
        })
    }

    fn execute(&self, script: &str) {
        self.rows(script);
    }

    fn rows(&self, query: &str) -> Vec<Row> {
        let query = dialect::MARIADB.respell(query);
        let query = if self.product == Product::Mysql { with_foreign_keys_apart(&query) } else { query };
        self.session.borrow_mut().run(&query)
    }

    fn tables(&self) -> Vec<String> {
        self.query(
            "select table_name from information_schema.tables
             where table_schema = database() and table_type = 'BASE TABLE' order by binary table_name",
        )
    }

    fn reconnect(&self) {
        self.session.replace(Session::of_judge(self.product, &self.login));
    }

    fn is_being_loaded(&self) -> bool {
        // `innodb_trx` would tell, but it is not refreshed while someone keeps reading it.
        self.tables().iter().any(|table| {
            let count = |isolation: &str| -> u64 {
                let query = format!("set transaction isolation level {isolation}; select count(*) from \"{table}\"");
                self.query(&query).concat().parse().unwrap()
            };
            count("read uncommitted") > count("read committed")
        })
    }
}

impl Drop for Mariadb {
    fn drop(&mut self) {
        // Only to free the space: the whole server is thrown away at the end.
        let drop_it = format!("rollback; unlock tables; set lock_wait_timeout = 1; drop database {}", self.login.user);
        if !std::thread::panicking() {
            let _ = attempt(|| self.execute(&drop_it));
        }
    }
}

/// MySQL ignores a REFERENCES that is part of a column's definition. A key with no column named refers to `id`.
fn with_foreign_keys_apart(sql: &str) -> String {
    static INLINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\w+)( integer(?: not null| primary key)?)( constraint \w+)? references (\w+)(?: ?\((\w+)\))?")
            .unwrap()
    });
    let apart = |found: &Captures| {
        let column = &found[1];
        let declaration = &found[2];
        let parent = &found[4];
        let name = found.get(3).map_or("", |name| name.as_str());
        let key = found.get(5).map_or("id", |key| key.as_str());
        format!("{column}{declaration},{name} foreign key ({column}) references {parent} ({key})")
    };
    INLINE.replace_all(sql, apart).into_owned()
}

struct Session(Dialogue);

impl Session {
    fn open(port: u16, user: &str, password: &str) -> Self {
        let mut command = Command::new("mariadb");
        // Of its formats only XML tells NULL from any text.
        command.args(["--no-defaults", "--xml", "--force", "--unbuffered", "--binary-mode", "--binary-as-hex"]);
        command.args(["--default-character-set=utf8mb4", "--host", HOST, "--user", user]);
        command.arg(format!("--port={port}")).env("MYSQL_PWD", password);
        Self(Dialogue::start(command))
    }

    fn of_judge(product: Product, Login { port, user, password, .. }: &Login) -> Self {
        let mut session = Self::open(*port, user, password);
        // The product's sessions keep the server's own mode.
        let mode = "strict_all_tables,ansi_quotes,pipes_as_concat,no_backslash_escapes";
        session.run(&format!("use {user};\nset sql_mode = '{mode}', {}", product.time_limit()));
        session
    }

    fn admin(server: &Server) -> Self {
        Self::open(server.port(), "admin", server.admin_password())
    }

    fn run(&mut self, script: &str) -> Vec<Row> {
        static FIELD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"<field name="[^"]*"(?:>([^<]*)<| xsi)"#).unwrap());
        const END: &str = "<field name=\"end_of_answer\">1</field>\n  </row>\n</resultset>\n";
        let ending = if script.contains("delimiter ") { "delimiter ;" } else { ";" };
        let answer = self.0.ask(&format!("{script}\n{ending}\nselect 1 as end_of_answer;"), |text| text.ends_with(END));
        assert!(!answer.lines().any(|line| line.starts_with("ERROR ")), "{answer:.2000}");
        let row = |xml| FIELD.captures_iter(xml).map(|field| field.get(1).map(|text| spell(text.as_str()))).collect();
        let mut rows: Vec<_> = answer.split("<row>").skip(1).map(row).collect();
        rows.pop();
        rows
    }
}

/// As PostgreSQL would, so that one expectation serves both.
fn spell(xml: &str) -> String {
    static BINARY: LazyLock<Regex> = LazyLock::new(|| Regex::new("^0x([0-9A-F]{2})*$").unwrap());
    static FRACTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^[0-9 :-]+:[0-9]{2}\.[0-9]+$").unwrap());
    if BINARY.is_match(xml) {
        format!("\\{}", xml[1..].to_lowercase())
    } else if FRACTION.is_match(xml) {
        xml.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        xml.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
    }
}
