//! What is peculiar to the native driver of MySQL and MariaDB: TLS, logins, LOAD DATA, and snapshots for splits.

use std::io::{self, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError, RwLock, mpsc};
use std::thread;
use std::time::Duration;

use crate::harness::server::HOST;
use crate::harness::steps::Step;
use crate::harness::{PATIENCE, Sandbox, trials};
use crate::stalling::relay::Relay;

trials! {
    NoDatabase: [another_protocol_is_an_error],
    Native: [
        certificates_are_checked,
        a_server_without_tls_is_refused_on_request,
        a_wrong_password_is_not_tried_again,
        what_load_data_would_bend_is_judged_by_insert,
        without_local_infile_rows_go_by_insert,
        a_server_never_gets_a_local_file,
        splits_run_side_by_side_from_one_snapshot,
        splits_take_turns_beside_an_open_transaction,
    ],
    NativeMysql: [a_password_that_the_server_has_not_cached_is_proved],
}

/// Held for writing while a server has `local_infile` off. To any other test that only changes how rows are sent.
static LOCAL_INFILE: RwLock<()> = RwLock::new(());

/// What has passed between the job and its server, which it reaches as the connection `dw`.
struct Tap {
    traffic: Arc<Mutex<Vec<u8>>>,
    _relay: Relay,
}

impl Tap {
    fn start(sandbox: &Sandbox, meddle: impl Fn(&mut [u8]) + Send + Sync + 'static) -> Self {
        let traffic = Arc::<Mutex<Vec<u8>>>::default();
        let seen = traffic.clone();
        let relay = Relay::meddling(port(sandbox), move |bytes| {
            meddle(bytes);
            seen.lock().unwrap().extend_from_slice(bytes);
        });
        let url = url_at(&format!("{HOST}:{}", relay.port));
        sandbox.write("connections.yaml", &format!("dw: '{url}?ssl-mode=disabled'\nencrypted: '{url}'\n"));
        Self { traffic, _relay: relay }
    }

    fn count(&self, text: &str) -> usize {
        String::from_utf8_lossy(&self.traffic.lock().unwrap()).matches(text).count()
    }
}

fn port(sandbox: &Sandbox) -> u16 {
    sandbox.expand("$PORT").parse().unwrap()
}

fn url_at(address: &str) -> String {
    format!("mysql://$USER:$PASSWORD@{address}/$DATABASE")
}

fn position_of(text: &str, bytes: &[u8]) -> Option<usize> {
    bytes.windows(text.len()).position(|window| window == text.as_bytes())
}

/// The server at another address of the loopback network, which its certificate does not name.
fn under_another_name(port: u16) -> String {
    let listener = TcpListener::bind("127.0.0.2:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect((HOST, port)).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
        }
    });
    address
}

fn certificates_are_checked(sandbox: &Sandbox) {
    Step::Certificates.perform(sandbox, "", 1);
    sandbox.db().execute("create table visible (id integer)");
    let tables = |url: &str, parameters: &str| sandbox.run(&format!("tables {url}?{parameters}"));
    let misnamed = url_at(&under_another_name(port(sandbox)));
    tables("$DB", "ssl-mode=verify_identity&ssl-ca=ca.crt").succeeds().says("visible");
    tables(&misnamed, "ssl-ca=ca.crt").succeeds().says("visible");
    tables(&misnamed, "ssl-mode=verify_identity&ssl-ca=ca.crt").exits(&[2]).says("not valid for name");
    for parameters in ["ssl-ca=other-ca.crt", "ssl-mode=preferred&ssl-ca=other-ca.crt"] {
        tables("$DB", parameters).exits(&[2]).says("invalid peer certificate");
    }
    tables("$DB", "ssl-mode=verify_ca").exits(&[2]).says("no root certificate");

    let tap = Tap::start(sandbox, |_| ());
    sandbox.run("tables encrypted").succeeds().says("visible");
    assert_eq!(tap.count("visible"), 0, "without any setting, the traffic was not encrypted");
    sandbox.run("tables dw").succeeds();
    assert!(tap.count("visible") > 0);

    sandbox.db().execute_as_admin(&sandbox.expand("alter user $USER require x509"));
    tables("$DB", "ssl-ca=ca.crt").exits(&[2]).says("Access denied");
    tables("$DB", "ssl-ca=ca.crt&ssl-cert=client.crt&ssl-key=client.key").succeeds().says("visible");
}

fn a_server_without_tls_is_refused_on_request(sandbox: &Sandbox) {
    const CLIENT_SSL: u8 = 0x08;
    Step::Certificates.perform(sandbox, "", 1);
    // In the greeting, the flags are 14 bytes after the end of the version.
    let relay = Relay::meddling(port(sandbox), |bytes| {
        if let [_, _, 0, 0, 10, greeting @ ..] = bytes {
            greeting[position_of("\0", greeting).unwrap() + 15] &= !CLIENT_SSL;
        }
    });
    let url = url_at(&format!("{HOST}:{}", relay.port));
    sandbox.run(&format!("tables {url}")).succeeds();
    for parameters in ["ssl-mode=required", "ssl-ca=ca.crt", "ssl-mode=preferred&ssl-ca=ca.crt"] {
        sandbox.run(&format!("tables {url}?{parameters}")).exits(&[2]).says("does not offer TLS");
    }
}

fn a_wrong_password_is_not_tried_again(sandbox: &Sandbox) {
    let copy = "copy mysql://$USER:not-the-one@$HOST:$PORT/$DATABASE out.csv --table t --connect-retries 3";
    sandbox.run(copy).exits(&[2]).says("Access denied").never_says("not-the-one").never_says("tries");
}

/// The server then needs the password itself: under TLS, under its public key, or on its Unix socket.
fn a_password_that_the_server_has_not_cached_is_proved(sandbox: &Sandbox) {
    let tap = Tap::start(sandbox, |_| ());
    let socket = sandbox.profile().server().unwrap().local_path("socket");
    for db in ["encrypted", "dw", &format!("$DB?socket={}", socket.display())] {
        sandbox.db().execute_as_admin(&sandbox.expand("alter user $USER identified by '$PASSWORD'"));
        sandbox.run(&format!("tables {db}")).succeeds();
    }
    assert_eq!((tap.count("BEGIN PUBLIC KEY"), tap.count(&sandbox.expand("$PASSWORD"))), (1, 0));
}

fn another_protocol_is_an_error(sandbox: &Sandbox) {
    let greetings: [&[u8]; 4] = [b"SSH-2.0-OpenSSH\r\n", b"\0\0\0\0", b"\x03\0\0\0\x0a8\0", b"\x01\0\0\0\xff"];
    for greeting in greetings {
        let listener = TcpListener::bind((HOST, 0)).unwrap();
        let job = sandbox.start(&format!("tables mysql://u:p@{}/d", listener.local_addr().unwrap()));
        let (mut client, _) = listener.accept().unwrap();
        client.write_all(greeting).unwrap();
        job.wait().exits(&[2]).says("not of MySQL's protocol");
    }
}

/// Left to itself, LOAD DATA would clamp, replace, skip or empty a value of each row after the first.
fn what_load_data_would_bend_is_judged_by_insert(sandbox: &Sandbox) {
    let _allowed = LOCAL_INFILE.read().unwrap_or_else(PoisonError::into_inner);
    sandbox.db().execute(
        "create table parent (id integer primary key); insert into parent values (1);
         create table t (id integer primary key, tiny tinyint, amount decimal(3,1) unsigned, parent integer,
           latin varchar(9) character set latin1, instant TIMESTAMP null, small integer check (small < 9),
           foreign key (parent) references parent (id))",
    );
    let tap = Tap::start(sandbox, |_| ());
    let load = |bad: &str| {
        sandbox.write("in.csv", &format!("id,tiny,amount,parent,latin,instant,small\n1,1,1.5,1,é,,1\n{bad}"));
        sandbox.run("copy in.csv dw --table t --mode clear --rejects bad.csv").succeeds();
        assert_eq!(sandbox.db().query("select * from t"), ["1|1|1.5|1|é|NULL|1"], "{bad}");
        sandbox.csv("bad.csv").select(&["reject_reason".to_owned()])
    };
    assert!(load("").is_empty());
    assert_eq!((tap.count("LOAD DATA"), tap.count("INSERT INTO")), (1, 0));
    let refused = [
        ("2,200,,,,,", "Out of range"),
        ("2,,-1,,,,", "Out of range"),
        ("2,,,7,,,", "foreign key"),
        ("2,,,,東京,,", "latin"),
        ("2,,,,,2999-01-01 00:00:00,", "Incorrect datetime"),
        ("2,,,,,,9", "constraint"),
        ("1,2,,,,,", "Duplicate entry"),
    ];
    for (bad, reason) in refused {
        let before = tap.count("LOAD DATA");
        let reasons = format!("{:?}", load(bad));
        assert!(reasons.to_lowercase().contains(&reason.to_lowercase()), "{bad}: {reasons}");
        assert!(tap.count("LOAD DATA") > before, "{bad}");
    }
}

fn without_local_infile_rows_go_by_insert(sandbox: &Sandbox) {
    let _alone = LOCAL_INFILE.write().unwrap_or_else(PoisonError::into_inner);
    let allow = |value| sandbox.db().execute_as_admin(&format!("set global local_infile = {value}"));
    sandbox.write_rows("in.csv", "id,note", (1..=5000).map(|id| format!("{id},row {id}")));
    let tap = Tap::start(sandbox, |_| ());
    sandbox.run("copy in.csv dw --table t --print-job > job.yaml").succeeds();
    sandbox.run("explain job.yaml").succeeds().says("LOAD DATA LOCAL");
    allow("OFF");
    let [explained, loaded] = ["explain job.yaml", "run job.yaml"].map(|command| sandbox.run(command));
    allow("ON");
    explained.succeeds().says("local_infile off").never_says("LOAD DATA");
    loaded.succeeds();
    assert_eq!(sandbox.db().query("select count(*), sum(id) from t where note = 'row ' || id"), ["5000|12502500"]);
    assert_eq!(tap.count("LOAD DATA"), 0);
    assert!(tap.count("INSERT INTO") > 0);
}

fn a_server_never_gets_a_local_file(sandbox: &Sandbox) {
    let _allowed = LOCAL_INFILE.read().unwrap_or_else(PoisonError::into_inner);
    sandbox.db().execute("create table t (note varchar(20))");
    sandbox.write("in.csv", "note\noffered\n");
    sandbox.write("local.txt", "private\n");
    // The server then asks for that file in place of ours.
    let tap = Tap::start(sandbox, |bytes| {
        if let Some(at) = position_of("'longshore'", bytes) {
            bytes[at..at + 11].copy_from_slice(b"'local.txt'");
        }
    });
    sandbox.run("copy in.csv dw --table t").succeeds();
    assert_eq!(tap.count("local.txt"), 2);
    let own_sql = "--after-sql \"load data local infile 'local.txt' into table t\"";
    sandbox.run(&format!("copy in.csv dw --table t {own_sql}")).exits(&[1]).says("asks for a local file");
    assert_eq!(sandbox.db().query("select note from t"), ["offered"]);
    assert_eq!(tap.count("private"), 0);
}

const SNAPSHOT: &str = "WITH CONSISTENT SNAPSHOT";
const SPLIT_READ: &str = "copy dw out.csv --table t --split-by place --partitions 3";
/// It moves the rows of the first split to the last, and those of the last to the first.
const SWAP: &str = "update t set place = 31 - place";

fn fill_for_splits(sandbox: &Sandbox) {
    let rows: Vec<_> = (1..=30).map(|id| format!("({id}, {id})")).collect();
    sandbox
        .db()
        .execute(&format!("create table t (id integer, place integer); insert into t values {}", rows.join(", ")));
}

fn assert_read_before_the_swap(sandbox: &Sandbox) {
    let mut rows: Vec<_> = sandbox.read("out.csv").lines().skip(1).map(str::to_owned).collect();
    rows.sort_by_key(|row| (row.len(), row.clone()));
    assert_eq!(rows, Vec::from_iter((1..=30).map(|id| format!("{id},{id}"))));
}

/// Another session tries to commit between the first snapshot and the second.
fn splits_run_side_by_side_from_one_snapshot(sandbox: &Sandbox) {
    fill_for_splits(sandbox);
    let (between, is_between) = mpsc::channel();
    let snapshots = Mutex::new(0);
    let tap = Tap::start(sandbox, move |bytes| {
        if position_of(SNAPSHOT, bytes).is_some() {
            let mut count = snapshots.lock().unwrap();
            *count += 1;
            if *count == 2 {
                between.send(()).unwrap();
                thread::sleep(Duration::from_secs(1));
            }
        }
    });
    let job = sandbox.start(SPLIT_READ);
    is_between.recv_timeout(PATIENCE).unwrap();
    sandbox.db().execute(SWAP);
    job.wait().succeeds();
    assert_eq!(tap.count(SNAPSHOT), 3);
    assert_read_before_the_swap(sandbox);
}

fn splits_take_turns_beside_an_open_transaction(sandbox: &Sandbox) {
    fill_for_splits(sandbox);
    let tap = Tap::start(sandbox, |_| ());
    sandbox.db().execute(&format!("start transaction; {SWAP}"));
    sandbox.run(SPLIT_READ).succeeds().never_says("no_snapshot");
    assert_eq!((tap.count("LOCK TABLES"), tap.count(SNAPSHOT)), (1, 1));
    assert_read_before_the_swap(sandbox);
}
