//! A machine that is lost, or that sees other files, fails the job and changes nothing.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write, copy, sink};
use std::process::Command;

use rustix::process::Signal;

use crate::harness::needs::need_cluster;
use crate::harness::process::Running;
use crate::harness::workers::Workers;
use crate::harness::{Sandbox, need, trials};

trials! {
    NoDatabase: [a_worker_that_is_not_there_is_a_refusal, files_are_checked_first, a_file_that_grows_fails_the_job, clean_removes_an_unfinished_output,
        a_worker_keeps_nothing_of_a_run],
    Postgres: [a_killed_worker, a_frozen_worker, a_killed_coordinator, a_frozen_coordinator, a_stopped_job],
}

/// It would run for days.
fn endless_load(sandbox: &Sandbox) -> (Workers, Running) {
    sandbox.db().execute("create table t (id bigint); insert into t values (-1)");
    sandbox.write(
        "job.yaml",
        "stages:
  rows: {type: generate, rows: 1000000000000, columns: {id: '@INROWNUM'}}
  table: {type: write_db, input: rows, db: $DB, table: t, mode: clear}
  file: {type: write_file, input: rows, path: out.csv}",
    );
    let workers = Workers::start(sandbox, &["", ""]);
    let mut job = sandbox.start(&format!("run job.yaml --partitions 1 {}", workers.flag()));
    job.wait_until("rows are being loaded", || sandbox.db().is_being_loaded());
    (workers, job)
}

fn nothing_has_changed(sandbox: &Sandbox) {
    assert_eq!(sandbox.db().query("select id from t"), ["-1"]);
    assert_eq!((sandbox.db().tables(), sandbox.files()), (vec!["t".to_owned()], vec!["job.yaml".to_owned()]));
}

fn a_lost_worker(sandbox: &Sandbox, signal: Signal) {
    let (mut workers, job) = endless_load(sandbox);
    workers.running[1].signal(signal);
    job.wait().exits(&[1]).says(&format!("lost worker localhost:{}", workers.ports[1])).says("nothing was committed");
    nothing_has_changed(sandbox);
    workers.running[0].wait_for_words(": stopped");
}

fn a_killed_worker(sandbox: &Sandbox) {
    a_lost_worker(sandbox, Signal::KILL);
}

fn a_frozen_worker(sandbox: &Sandbox) {
    a_lost_worker(sandbox, Signal::STOP);
}

fn a_lost_coordinator(sandbox: &Sandbox, signal: Signal) {
    let (mut workers, job) = endless_load(sandbox);
    job.signal(signal);
    workers.running.iter_mut().for_each(|worker| drop(worker.wait_for_words(": stopped")));
    drop(job);
    sandbox.run("clean").succeeds();
    nothing_has_changed(sandbox);

    sandbox.write("in.csv", "id\n5\n");
    sandbox.run(&format!("copy in.csv $DB --table t {}", workers.flag())).succeeds();
    assert_eq!(sandbox.db().query("select id from t order by id"), ["-1", "5"]);
}

fn a_killed_coordinator(sandbox: &Sandbox) {
    a_lost_coordinator(sandbox, Signal::KILL);
}

fn a_frozen_coordinator(sandbox: &Sandbox) {
    a_lost_coordinator(sandbox, Signal::STOP);
}

/// Without /proc a file cannot be given a name later, and so has one from the start, as it does on NFS.
fn clean_removes_an_unfinished_output(sandbox: &Sandbox) {
    need("privileges");
    let rows = "rows: {type: generate, rows: 1000000000000, columns: {id: 1}}";
    sandbox.write("job.yaml", &format!("stages: {{{rows}, out: {{type: write_file, input: rows, path: out.csv}}}}"));
    let workers = Workers::start(sandbox, &[""]);
    let mut without_proc = Command::new("unshare");
    let script = r#"mount -t tmpfs none /proc && exec "$0" "$@""#;
    without_proc.args(["--map-root-user", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_longshore")]);
    let mut job =
        sandbox.spawn(without_proc, &format!("run job.yaml --memory 64MiB --spill-dir .home {}", workers.flag()));
    let has_rows = |name: &String| name.ends_with(".tmp") && sandbox.path(name).metadata().unwrap().len() > 0;
    job.wait_until("the output has rows", || sandbox.files().iter().any(has_rows));
    drop(job);
    sandbox.run("clean").succeeds().says(".tmp");
    assert_eq!(sandbox.files(), ["job.yaml"]);
}

fn a_stopped_job(sandbox: &Sandbox) {
    let (mut workers, job) = endless_load(sandbox);
    job.signal(Signal::TERM);
    job.wait().exits(&[1]).says("the job was stopped");
    nothing_has_changed(sandbox);
    workers.running.iter_mut().for_each(|worker| drop(worker.wait_for_words(": stopped")));
}

fn a_worker_that_is_not_there_is_a_refusal(sandbox: &Sandbox) {
    sandbox.write("in.csv", "id\n1\n");
    let mut workers = Workers::start(sandbox, &["", ""]);
    let gone = workers.running.remove(1);
    gone.signal(Signal::TERM);
    gone.wait().succeeds();
    // What has its port now hangs up on every call.
    let listener = std::net::TcpListener::bind(format!("127.0.0.1:{}", workers.ports[1])).unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    (sandbox.run(&format!("copy in.csv out.csv {}", workers.flag())).exits(&[2]))
        .says(&format!("cannot reach worker localhost:{}", workers.ports[1]));
}

/// The link leads to each process's own working folder, as a disk that is not shared does.
fn files_are_checked_first(sandbox: &Sandbox) {
    need_cluster();
    std::os::unix::fs::symlink("/proc/self/cwd", sandbox.path("own")).unwrap();
    sandbox.write("in.csv", "id\n1\n");
    sandbox.write("there/other.csv", "id\n1\n");
    let stages = "rows: {type: read_file, path: own/in.csv}, out: {type: write_file, input: rows, path: out.csv}";
    sandbox.write("job.yaml", &format!("stages: {{{stages}}}"));
    let mut there = Command::new("env");
    there.args(["--chdir=there", env!("CARGO_BIN_EXE_longshore")]);
    let mut worker = sandbox.spawn(there, "worker --listen 127.0.0.1:0");
    let address = worker.wait_for_words("listening on ");
    let refused = |words: &str| {
        for command in ["check", "run"] {
            (sandbox.run(&format!("{command} job.yaml --workers {address}")).exits(&[2]))
                .says(&format!("worker {address}: {words}"))
                .says("at the same path")
                .says("job.yaml:1");
        }
    };
    refused("there is no file");
    sandbox.write("there/in.csv", "id\n22\n");
    refused("it sees own/in.csv (6 bytes");
    assert!(!sandbox.path("out.csv").exists());
}

/// Until the test reads the output, the workers are held in the middle of the file.
fn a_file_that_grows_fails_the_job(sandbox: &Sandbox) {
    sandbox.write_rows("in.csv", "id,note", (0..60_000).map(|id| format!("{id},{id:n>1000}")));
    assert!(Command::new("mkfifo").arg(sandbox.path("pipe")).status().unwrap().success());
    let workers = Workers::start(sandbox, &["", ""]);
    let mut job = sandbox.start(&format!("copy in.csv pipe --memory 16MiB {}", workers.flag()));
    job.wait_until("it has started", || workers.running[0].has_said("started"));
    let mut output = File::open(sandbox.path("pipe")).unwrap();
    output.read_exact(&mut [0]).unwrap();
    OpenOptions::new().append(true).open(sandbox.path("in.csv")).unwrap().write_all(b"1,late\n").unwrap();
    copy(&mut output, &mut sink()).unwrap();
    job.wait().exits(&[3]).says("in.csv changed while the job ran");
}

/// The sort shuffles between the workers, and the rows of `peek` come through the coordinator's tunnel.
fn a_worker_keeps_nothing_of_a_run(sandbox: &Sandbox) {
    sandbox.write(
        "job.yaml",
        "stages:
  rows: {type: generate, rows: 500, columns: {id: '@INROWNUM'}}
  seen: {type: peek, input: rows}
  sorted: {type: sort, input: seen, keys: [id]}
  out: {type: write_file, input: sorted, path: out.csv}",
    );
    let mut workers = Workers::start(sandbox, &["", ""]);
    let descriptors = format!("/proc/{}/fd", workers.running[0].id());
    let sockets = || {
        let links = std::fs::read_dir(&descriptors).unwrap().filter_map(|entry| entry.ok()?.path().read_link().ok());
        links.filter(|link| link.to_string_lossy().starts_with("socket:")).count()
    };
    let at_the_start = sockets();
    for _ in 0..3 {
        sandbox.run(&format!("run job.yaml {}", workers.flag())).succeeds();
    }
    workers.running[0].wait_until("its connections are closed", || sockets() == at_the_start);
}
