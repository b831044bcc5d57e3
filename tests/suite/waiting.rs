//! Time-outs, and the retries of a first connection.

use std::net::TcpListener;
use std::time::Duration;

use crate::harness::{Profile, Sandbox, need, trials};

trials! {
    NoDatabase: [a_silent_server_times_out, only_an_unreachable_server_is_tried_again],
    EachDatabase: [a_lock_times_out],
}

/// Far longer than the time-outs that are set, and shorter than the defaults.
const SOON: Duration = Duration::from_secs(25);

fn urls(listener: &TcpListener) -> [String; 4] {
    need("mariadb_client");
    let port = listener.local_addr().unwrap().port();
    [
        format!("postgres://u:p@127.0.0.1:{port}/d"),
        format!("mysql://u:p@127.0.0.1:{port}/d"),
        format!("oracle://u:p@127.0.0.1:{port}/d"),
        format!("'odbc:Driver={{MariaDB Unicode}};Server=127.0.0.1;Port={port};Uid=u'"),
    ]
}

fn a_silent_server_times_out(sandbox: &Sandbox) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for url in urls(&listener) {
        let job = sandbox.start(&format!("copy {url} out.csv --table t --connect-timeout 1s"));
        job.wait_at_most(SOON).exits(&[2]).says("127.0.0.1");
    }
}

fn only_an_unreachable_server_is_tried_again(sandbox: &Sandbox) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let hanging_up = urls(&listener);
    std::thread::spawn(move || listener.incoming().for_each(drop));
    for url in hanging_up {
        sandbox.run(&format!("copy {url} out.csv --table t --connect-retries 1")).exits(&[2]).says("after 2 tries");
    }
    let no_driver = sandbox.start("copy odbc:Driver=absent out.csv --table t --connect-retries 9");
    no_driver.wait_at_most(SOON).exits(&[2]).says("odbcinst.ini").never_says("tries");
}

fn a_lock_times_out(sandbox: &Sandbox) {
    sandbox.db().execute("create table t (id integer); insert into t values (1)");
    sandbox.write("in.csv", "id\n2\n");
    // Each statement on SQLite has a connection of its own.
    let is_sqlite = sandbox.profile().database() == Profile::Sqlite;
    let holder = is_sqlite.then(|| rusqlite::Connection::open(sandbox.path("test.db")).unwrap());
    let execute =
        |sql| holder.as_ref().map_or_else(|| sandbox.db().execute(sql), |own| own.execute_batch(sql).unwrap());
    execute("begin");
    execute("update t set id = 3");
    let job = sandbox.start("copy in.csv $DB --table t --mode truncate --lock-timeout 1s");
    job.wait_at_most(SOON).exits(&[1, 2]).says("lock");
    execute("rollback");
    assert_eq!(sandbox.db().query("select id from t"), ["1"]);
}
