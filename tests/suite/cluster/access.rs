//! Who may use a worker, and what it is never told.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::harness::needs::need_cluster;
use crate::harness::workers::Workers;
use crate::harness::{Sandbox, need, repository, trials};

trials! {
    NoDatabase: [off_loopback_a_worker_needs_protection, on_loopback_only_its_user_is_served, tls_and_a_token, mutual_tls],
    Postgres: [no_secret_travels],
}

const TOKEN: &str = "a-token-of-some-length";

/// Gives a worker's flags. Those under `other/` are of another authority.
fn certify(sandbox: &Sandbox) -> String {
    need("openssl");
    sandbox.write("other/token", "another-token-altogether");
    sandbox.write("token", &format!("{TOKEN}\n"));
    for folder in [".", "other"] {
        sandbox.judge("env", &format!("--chdir={folder} {}", repository("docker/certify").display()));
    }
    sandbox.write("in.csv", "id\n3\n1\n2\n");
    let stages = "rows: {type: read_file, path: in.csv}, sorted: {type: sort, input: rows, keys: [id]}";
    sandbox
        .write("job.yaml", &format!("stages: {{{stages}, out: {{type: write_file, input: sorted, path: out.csv}}}}"));
    let [authority, certificate, key] =
        ["ca.crt", "server.crt", "server.key"].map(|name| sandbox.path(name).display().to_string());
    format!("--tls-ca {authority} --tls-cert {certificate} --tls-key {key}")
}

/// Each is refused before it listens.
fn off_loopback_a_worker_needs_protection(sandbox: &Sandbox) {
    need_cluster();
    let tls = certify(sandbox);
    for flags in ["", "--token-file token", &tls] {
        sandbox
            .run(&format!("worker --listen 0.0.0.0:0 {flags}"))
            .exits(&[2])
            .says("needs TLS and a token, or mutual TLS");
    }
    sandbox.write("short", "abc");
    for (flags, words) in [
        ("--token-file short", "at least 16"),
        ("--mutual-tls", "--tls-ca"),
        ("--tls-cert server.crt", "--tls-key"),
        ("--tls-ca server.key", "server.key has no certificate"),
        ("--tls-cert token --tls-key token", "cannot use the TLS files"),
    ] {
        sandbox.run(&format!("worker --listen 127.0.0.1:0 {flags}")).exits(&[2]).says(words);
    }
}

/// The other user keeps the right to pass by permissions, so that it reaches the binary and the test's folder.
fn on_loopback_only_its_user_is_served(sandbox: &Sandbox) {
    need("privileges");
    certify(sandbox);
    let as_another_user = |arguments: &str| {
        let mut command = Command::new("setpriv");
        command.args(["--reuid=65534", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]);
        command.arg(env!("CARGO_BIN_EXE_longshore"));
        sandbox.spawn(command, arguments).wait()
    };
    sandbox.write("job.yaml", &sandbox.read("job.yaml").replace("out.csv", "'-'"));
    let without_token = Workers::start(sandbox, &["", ""]);
    let run_without = format!("run job.yaml {}", without_token.flag());
    sandbox.run(&run_without).succeeds().says("id 1 2 3");
    as_another_user(&run_without).exits(&[2]).says("serves only the user who started it");

    sandbox.set_env("LONGSHORE_CLUSTER_TOKEN", TOKEN);
    let with_token = Workers::start(sandbox, &[""]);
    as_another_user(&format!("run job.yaml {}", with_token.flag())).succeeds().says("id 1 2 3");
}

fn tls_and_a_token(sandbox: &Sandbox) {
    let flags = format!("{} --token-file {}", certify(sandbox), sandbox.path("token").display());
    let workers = Workers::start(sandbox, &[&flags, &flags]);
    let run = |flags: &str| sandbox.run(&format!("run job.yaml {} {flags}", workers.flag()));
    for (flags, words) in [
        ("--tls-ca ca.crt", "the token is missing or wrong"),
        ("--tls-ca ca.crt --token-file other/token", "the token is missing or wrong"),
        ("--tls-ca other/ca.crt --token-file token", "certificate"),
        ("--token-file token", "both sides have TLS"),
    ] {
        run(flags).exits(&[2]).says(words).never_says(TOKEN);
    }
    sandbox.set_env("LONGSHORE_CLUSTER_TOKEN", TOKEN);
    run("--tls-ca ca.crt").succeeds().never_says(TOKEN);
    assert_eq!(sandbox.read("out.csv"), "id\n1\n2\n3\n");
}

fn mutual_tls(sandbox: &Sandbox) {
    let flags = format!("{} --mutual-tls", certify(sandbox));
    let workers = Workers::start(sandbox, &[&flags, &flags]);
    let run = |flags: &str| sandbox.run(&format!("run job.yaml {} --tls-ca ca.crt {flags}", workers.flag()));
    for flags in ["", "--tls-cert other/server.crt --tls-key other/server.key"] {
        run(flags).exits(&[2]).says("cannot reach worker");
    }
    run("--tls-cert server.crt --tls-key server.key").succeeds();
    assert_eq!(sandbox.read("out.csv"), "id\n1\n2\n3\n");
}

/// Gives the port of a relay to the worker, and all that callers have sent through it.
fn tapped(port: &str) -> (u16, Arc<Mutex<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let heard = Arc::<Mutex<Vec<u8>>>::default();
    let result = (listener.local_addr().unwrap().port(), heard.clone());
    let worker = format!("127.0.0.1:{port}");
    thread::spawn(move || {
        let mut caller = listener.accept().unwrap().0;
        let mut worker = TcpStream::connect(worker).unwrap();
        let mut from = worker.try_clone().unwrap();
        let mut to = caller.try_clone().unwrap();
        thread::spawn(move || std::io::copy(&mut from, &mut to));
        let mut bytes = [0; 4096];
        while let Ok(count @ 1..) = caller.read(&mut bytes) {
            heard.lock().unwrap().extend(&bytes[..count]);
            worker.write_all(&bytes[..count]).unwrap();
        }
        worker.shutdown(Shutdown::Both)
    });
    result
}

fn no_secret_travels(sandbox: &Sandbox) {
    sandbox.db().execute("create table t as select 1 as id");
    sandbox.set_env("DW", &sandbox.expand("$PASSWORD"));
    sandbox.write(
        "connections.yaml",
        "dw: {url: 'postgres://$USER@$HOST:$PORT/$DATABASE', password_env: DW}\nold: {url: $DB}",
    );
    sandbox.write(
        "job.yaml",
        "params: {url: $DB, api_token: open-sesame}
stages:
  by_name: {type: read_db, db: dw, table: t}
  by_old_name: {type: read_db, db: old, table: t}
  by_url: {type: read_db, db: '${url}', table: t}
  all: {type: funnel, inputs: [by_name, by_old_name, by_url]}
  signed: {type: transform, input: all, set: {size: 'Len(${api_token})'}}
  bold: {type: transform, input: signed, set: {bold: size * 2}}
  out: {type: write_db, input: bold, db: $DB, table: u}",
    );
    let mut workers = Workers::start(sandbox, &[""]);
    let (port, heard) = tapped(&workers.ports[0]);
    sandbox.run(&format!("run job.yaml --workers 127.0.0.1:{port}")).succeeds();
    assert_eq!(sandbox.db().query("select count(*), min(bold) from u"), ["3|22"]);

    let worker = workers.running.remove(0);
    worker.signal(rustix::process::Signal::TERM);
    worker.wait().succeeds().says("finished").never_says("open-sesame");
    let heard = String::from_utf8_lossy(&heard.lock().unwrap()).into_owned();
    assert!(heard.contains("size * 2") && heard.contains("\"DW\""), "the relay should have heard the plan");
    assert!(!heard.contains("open-sesame") && !heard.contains(&sandbox.expand("$PASSWORD")));
}
