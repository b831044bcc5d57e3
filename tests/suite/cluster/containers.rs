//! The cluster of `docker/cluster/compose.yaml`: three workers with addresses of their own, TLS, and PostgreSQL.

use std::process::{self, Command};

use crate::harness::process::Running;
use crate::harness::{Sandbox, need, repository, trials, wait_until};
use crate::image::{Image, docker};

trials! { NoDatabase: [a_load_is_whole_or_undone_when_a_worker_is_killed_or_cut_off] }

const JOB: &str = "params: {times: {type: bigint, default: 1}}
stages:
  rows: {type: read_file, path: in.csv}
  many:
    type: transform
    input: rows
    loop: {while: '@ITERATION <= ${times}'}
    set: {id: id + 0}
  out: {type: write_db, input: many, db: dw, table: t, mode: clear}
";
const ROWS: usize = 100_000;

/// Dropping it removes the containers and their network.
struct Compose<'a> {
    sandbox: &'a Sandbox,
    project: String,
}

impl Compose<'_> {
    fn start(&self, arguments: &str) -> Running {
        let mut compose = Command::new("env");
        compose.args(["--chdir=docker/cluster", "docker-compose", "--project-name", &self.project]);
        self.sandbox.spawn(compose, arguments)
    }

    fn run(&self, arguments: &str) -> String {
        self.start(arguments).wait().succeeds().stdout.trim().to_owned()
    }

    fn workers(&self) -> Vec<String> {
        self.run("ps --quiet worker").lines().map(str::to_owned).collect()
    }

    /// Until its log has the words that many times.
    fn wait_for(&self, container: &str, words: &str, times: usize) {
        wait_until(&format!("a container says {words:?}"), || {
            let log = Command::new("docker").args(["logs", container]).output().unwrap().stderr;
            String::from_utf8_lossy(&log).matches(words).count() >= times
        });
    }
}

impl Drop for Compose<'_> {
    fn drop(&mut self) {
        self.start("--profile on-demand down --volumes --remove-orphans --timeout 1").wait();
    }
}

fn query(postgres: &str, sql: &str) -> String {
    let psql = r#"PGPASSWORD=$ADMIN_PASSWORD psql --host 127.0.0.1 --username postgres --no-align --tuples-only --command "$0""#;
    docker(&["exec", postgres, "sh", "-c", psql, sql]).trim().to_owned()
}

fn a_load_is_whole_or_undone_when_a_worker_is_killed_or_cut_off(sandbox: &Sandbox) {
    need("docker");
    let image = Image::build(sandbox, "cluster", "");
    sandbox.judge("cp", &format!("--recursive {} .", repository("docker").display()));
    sandbox.judge(sandbox.path("docker/cluster/prepare"), "");
    sandbox.set_env("LONGSHORE_IMAGE", image.tag());
    sandbox.set_env("POSTGRES_IMAGE", &need("postgres").unwrap());
    sandbox.write_rows("docker/cluster/data/in.csv", "id,note", (1..=ROWS).map(|id| format!("{id},{id:n>100}")));
    sandbox.write("docker/cluster/data/job.yaml", JOB);

    let compose = Compose { sandbox, project: format!("longshore-test-{}", process::id()) };
    compose.run("up --detach");
    let workers = compose.workers();
    let postgres = compose.run("ps --quiet postgres");
    assert_eq!(workers.len(), 3);
    compose.wait_for(&postgres, "ready to accept connections", 1);
    workers.iter().for_each(|worker| compose.wait_for(worker, "listening on", 1));
    query(&postgres, "create table t (id bigint, note text)");

    compose.run("run --rm -T coordinator run job.yaml");
    workers.iter().for_each(|worker| compose.wait_for(worker, "finished", 1));
    let contents = || query(&postgres, "select count(*), count(distinct id), max(id), max(xmin::text) from t");
    let loaded = contents();
    assert!(loaded.starts_with(&format!("{ROWS}|{ROWS}|{ROWS}|")), "{loaded}");

    let network = format!("{}_default", compose.project);
    for fault in [&["kill", &workers[0]][..], &["network", "disconnect", &network, &workers[1]]] {
        let mut job = compose.start("run --rm -T coordinator run job.yaml -p times=100000");
        let copying =
            "select count(*) from pg_stat_activity where backend_xid is not null and query ~* '^(copy|release)'";
        job.wait_until("rows are being loaded", || query(&postgres, copying) == "1");
        docker(fault);
        job.wait().exits(&[1]).says("lost worker").says("nothing was committed");
        assert_eq!(contents(), loaded, "after docker {fault:?}");
        docker(&["start", &workers[0]]);
        compose.wait_for(&workers[0], "listening on", 2);
    }
}
