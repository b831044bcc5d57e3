//! Every wait for a database ends, with a true status, and a statement that is only slow is waited for.

pub mod relay;

use libtest_mimic::Trial;
use rustix::process::Signal;

use self::relay::{Extent, Point, Relay};
use crate::harness::process::Running;
use crate::harness::trials::{Needs, in_sandboxes};
use crate::harness::{Profile, Sandbox};

type Test = (&'static str, fn(&Sandbox), &'static [Needs]);

const SERVERS: &[Needs] = &[Needs::Postgres, Needs::OdbcPostgres, Needs::Mariadb, Needs::Oracle];

pub fn trials() -> Vec<Trial> {
    macro_rules! on {
        ($test:ident, $needs:expr) => {
            (stringify!($test), $test, $needs)
        };
    }
    let tests: &[Test] = &[
        on!(a_stalled_load_fails_and_frees_its_locks, SERVERS),
        on!(a_stalled_network_fails_the_load, &[Needs::Postgres, Needs::Mariadb]),
        on!(a_stalled_read_fails, SERVERS),
        on!(a_stalled_plan_is_refused, SERVERS),
        on!(a_commit_that_never_arrives, SERVERS),
        on!(a_commit_that_is_never_answered, SERVERS),
        on!(a_truncate_that_is_never_answered_is_exit_3, &[Needs::Mariadb, Needs::Oracle]),
        on!(a_renaming_that_is_never_answered_is_exit_3, &[Needs::Mariadb, Needs::Oracle]),
        on!(a_slow_statement_is_waited_for, SERVERS),
        on!(the_wait_for_a_row_lock_ends, &[Needs::Oracle]),
        on!(sigterm_ends_a_stalled_load, SERVERS),
        on!(stop_ends_a_stalled_commit, &[Needs::Postgres, Needs::Oracle]),
        on!(a_steps_timeout_ends_a_stalled_commit, &[Needs::Mariadb]),
        on!(a_commit_that_is_held_up_has_a_deadline, &[Needs::Postgres]),
    ];
    let trials_of = |&(name, test, needs): &Test| {
        let name = format!("stalling::{name}");
        Vec::from_iter(needs.iter().flat_map(|needs| in_sandboxes(&name, *needs, test)))
    };
    tests.iter().flat_map(trials_of).collect()
}

/// The value that is loaded or read.
const ROW: &str = "tripwire";
/// The statement, or Oracle's call 14 at the start of a packet, after the row.
const COMMIT: &[&str] = &[ROW, r"(?is-u)(?:[^ \w]|; )commit(?:[;\x00]|$)|^.{10}\x03\x0e"];
const LOAD: &str = "copy in.csv dw --table t --mode clear";

/// Makes a table with an old row, an input with a new one, and the connection `dw`, which goes through the relay.
fn prepare(sandbox: &Sandbox, point: Point, extent: Extent) -> Relay {
    sandbox.db().execute("create table t (note varchar(20)); insert into t values ('old')");
    sandbox.write("in.csv", &format!("note\n{ROW}\n"));
    let port = sandbox.expand("$PORT");
    let relay = Relay::start(port.parse().unwrap(), point, extent);
    let url = (sandbox.expand("$DB"))
        .replace(&format!(":{port}/"), &format!(":{}/", relay.port))
        .replace(&format!("Port={port};"), &format!("Port={};", relay.port));
    // The relay reads the traffic.
    sandbox.write("connections.yaml", &format!("dw: '{url}{}'\n", sandbox.profile().without_tls()));
    sandbox.set_env("PGSSLMODE", "disable");
    relay
}

fn notes(sandbox: &Sandbox) -> Vec<String> {
    sandbox.db().query("select note from t")
}

fn start_until_stalled(sandbox: &Sandbox, arguments: &str, relay: &Relay) -> Running {
    let mut job = sandbox.start(arguments);
    job.wait_until("its connection stalls", || relay.has_stalled());
    job
}

fn a_stalled_load_fails_and_frees_its_locks(sandbox: &Sandbox) {
    let relay = prepare(sandbox, Point::Request(&[ROW]), Extent::OneConnection);
    sandbox.run(&format!("{LOAD} --silence-timeout 2s")).exits(&[1]).says("is not at work");
    assert_eq!(notes(sandbox), ["old"]);
    // Oracle lets no ordinary user end a session, so there the locks last as long as the relay.
    let _still_stalled = (sandbox.profile() != Profile::Oracle).then_some(relay);
    sandbox.run("copy in.csv $DB --table t --mode clear --lock-timeout 20s").succeeds();
    assert_eq!(notes(sandbox), [ROW]);
}

fn a_stalled_network_fails_the_load(sandbox: &Sandbox) {
    let _relay = prepare(sandbox, Point::Request(&[ROW]), Extent::AllConnections);
    sandbox.run(&format!("{LOAD} --silence-timeout 2s")).exits(&[1]).says("does not answer a new connection");
    assert_eq!(notes(sandbox), ["old"]);
}

fn a_stalled_read_fails(sandbox: &Sandbox) {
    let _relay = prepare(sandbox, Point::Answer(&[ROW]), Extent::OneConnection);
    sandbox.db().execute(&format!("insert into t values ('{ROW}')"));
    sandbox.run("copy dw out.csv --table t --silence-timeout 2s").exits(&[1]).says("has been silent");
    assert!(!sandbox.path("out.csv").exists());
}

/// `tables` has no option, so the environment sets its time-out.
fn a_stalled_plan_is_refused(sandbox: &Sandbox) {
    let _relay = prepare(sandbox, Point::Answer(&["(?i)tripwire"]), Extent::OneConnection);
    sandbox.db().execute("create table tripwire (id integer)");
    sandbox.set_env("LONGSHORE_SILENCE_TIMEOUT", "2s");
    sandbox.run("tables dw").exits(&[2]).says("has been silent");
    sandbox.set_env("LONGSHORE_SILENCE_TIMEOUT", "soon");
    sandbox.run("tables dw").exits(&[2]).says("LONGSHORE_SILENCE_TIMEOUT").says("not a time-out");
}

/// Only PostgreSQL can be asked what became of a transaction.
fn status_if_asked(sandbox: &Sandbox, status: i32) -> i32 {
    if sandbox.profile() == Profile::Postgres { status } else { 3 }
}

fn a_commit_that_never_arrives(sandbox: &Sandbox) {
    let relay = prepare(sandbox, Point::Request(COMMIT), Extent::OneConnection);
    sandbox.run(&format!("{LOAD} --silence-timeout 2s")).exits(&[status_if_asked(sandbox, 1)]).says("has been silent");
    assert!(relay.has_stalled());
    assert_eq!(notes(sandbox), ["old"]);
}

fn a_commit_that_is_never_answered(sandbox: &Sandbox) {
    let relay = prepare(sandbox, Point::AnswerTo(COMMIT), Extent::OneConnection);
    sandbox.run(&format!("{LOAD} --silence-timeout 2s")).exits(&[status_if_asked(sandbox, 0)]);
    assert!(relay.has_stalled());
    assert_eq!(notes(sandbox), [ROW]);
}

fn a_truncate_that_is_never_answered_is_exit_3(sandbox: &Sandbox) {
    let _relay = prepare(sandbox, Point::AnswerTo(&["TRUNCATE TABLE"]), Extent::OneConnection);
    // With SQL of the job's own, the table is truncated in its place.
    let outcome =
        sandbox.run("copy in.csv dw --table t --mode truncate --after-sql 'delete from t' --silence-timeout 2s");
    outcome.exits(&[3]).says("may have").never_says("nothing was committed");
    assert_eq!(notes(sandbox), [""; 0]);
}

fn a_renaming_that_is_never_answered_is_exit_3(sandbox: &Sandbox) {
    let _relay = prepare(sandbox, Point::AnswerTo(&["RENAME T"]), Extent::OneConnection);
    let outcome = sandbox.run("copy in.csv dw --table t --mode replace --silence-timeout 2s");
    outcome.exits(&[3]).never_says("nothing was committed");
    assert_eq!(notes(sandbox), [ROW]);
}

fn a_slow_statement_is_waited_for(sandbox: &Sandbox) {
    sandbox.write("in.csv", "note\nnew\n");
    let sleep = match sandbox.profile().base() {
        Profile::Mariadb => "do sleep(5)",
        Profile::Oracle => "begin dbms_session.sleep(5); end;",
        _ => "select pg_sleep(5)",
    };
    sandbox.run(&format!("copy in.csv $DB --table t --after-sql '{sleep}' --silence-timeout 1s")).succeeds();
    assert_eq!(notes(sandbox), ["new"]);
}

/// Oracle has no limit of its own for that.
fn the_wait_for_a_row_lock_ends(sandbox: &Sandbox) {
    let relay = prepare(sandbox, Point::Request(&[ROW]), Extent::OneConnection);
    let _holder = start_until_stalled(sandbox, &format!("{LOAD} --silence-timeout 1h"), &relay);
    let waiter = "copy in.csv $DB --table t --before-sql 'delete from t' --lock-timeout 2s --silence-timeout 1s";
    sandbox.run(waiter).exits(&[1]).says("waits for another session's lock");
    assert_eq!(notes(sandbox), ["old"]);
}

/// From here on the time-outs are far away, so that only the stop can end the job.
fn never_time_out(sandbox: &Sandbox) {
    sandbox.set_env("LONGSHORE_SILENCE_TIMEOUT", "1h");
}

fn sigterm_ends_a_stalled_load(sandbox: &Sandbox) {
    let relay = prepare(sandbox, Point::Request(&[ROW]), Extent::OneConnection);
    never_time_out(sandbox);
    let job = start_until_stalled(sandbox, LOAD, &relay);
    job.signal(Signal::TERM);
    job.wait().exits(&[1]).says("nothing was committed");
    assert_eq!(notes(sandbox), ["old"]);
    sandbox.run("status --json").succeeds().says("stopped").never_says("running");
}

fn stop_ends_a_stalled_commit(sandbox: &Sandbox) {
    let relay = prepare(sandbox, Point::AnswerTo(COMMIT), Extent::AllConnections);
    never_time_out(sandbox);
    let job = start_until_stalled(sandbox, LOAD, &relay);
    sandbox.run("stop 1");
    job.wait().exits(&[3]).says("may or may not have been committed");
    assert_eq!(notes(sandbox), [ROW]);
    sandbox.run("status --json").succeeds().says("partly_committed").never_says("running");
}

fn a_steps_timeout_ends_a_stalled_commit(sandbox: &Sandbox) {
    let relay = prepare(sandbox, Point::AnswerTo(COMMIT), Extent::OneConnection);
    never_time_out(sandbox);
    sandbox.run(&format!("{LOAD} --print-job > load.yaml")).succeeds();
    sandbox.write("night.yaml", "steps:\n  load: {type: job, path: load.yaml, timeout: 10s, retries: 1}\n");
    let outcome = start_until_stalled(sandbox, "run night.yaml", &relay).wait();
    outcome.exits(&[3]).says("timed out").says("may have been committed").never_says("attempt 1 failed");
    assert_eq!(notes(sandbox), [ROW]);
}

/// The server is alive and at the COMMIT, which waits for something that never comes.
fn a_commit_that_is_held_up_has_a_deadline(sandbox: &Sandbox) {
    sandbox.db().execute("create table t (id integer)");
    sandbox.write("in.csv", "id\n1\n");
    sandbox.postgres().hold_commits("t");
    sandbox.run("copy in.csv $DB --table t --silence-timeout 1s").exits(&[1]).says("its COMMIT has not ended");
    sandbox.postgres().release();
    assert_eq!(sandbox.db().query("select count(*) from t"), ["0"]);
}
