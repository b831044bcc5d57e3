//! Indexes and constraints that a killed job had switched off come back.

use std::fs;

use rustix::process::Signal;

use crate::harness::feed::Feed;
use crate::harness::process::Running;
use crate::harness::{Sandbox, repository, trials};

trials! {
    EachDatabase: [the_next_run_restores_after_a_kill],
    Mariadb: [recover_restores_after_a_kill, a_broken_constraint_is_reported_as_committed],
    OdbcMariadb: [a_journal_of_format_1_is_read],
}

const LOAD: &str = "copy in.csv $DB --table t --columns id=integer,note=text --indexes rebuild --constraints disable";

fn guards(sandbox: &Sandbox) -> Vec<String> {
    sandbox.db().query(&sandbox.profile().guards_query("t_id", "positive"))
}

fn create(sandbox: &Sandbox) {
    sandbox.db().execute(
        "create table t (id integer, note text, constraint positive check (id > 0));
         create index t_id on t (id); insert into t values (1, 'old')",
    );
}

fn start_and_hold(sandbox: &Sandbox) -> (Running, Feed) {
    create(sandbox);
    let feed = Feed::start(&sandbox.path("in.csv"));
    let mut job = sandbox.start(LOAD);
    job.wait_until("rows reach the table", || sandbox.db().is_being_loaded());
    feed.hold();
    (job, feed)
}

fn kill(sandbox: &Sandbox, (job, _feed): (Running, Feed)) {
    job.signal(Signal::KILL);
    job.wait();
    fs::remove_file(sandbox.path("in.csv")).unwrap();
    assert_eq!(sandbox.db().query("select note from t"), ["old"]);
}

fn the_next_run_restores_after_a_kill(sandbox: &Sandbox) {
    kill(sandbox, start_and_hold(sandbox));
    sandbox.write("in.csv", "id,note\n2,new\n");
    sandbox.run("copy in.csv $DB --table t").succeeds();
    assert_eq!(guards(sandbox), ["t_id", "positive"]);
}

fn recover_restores_after_a_kill(sandbox: &Sandbox) {
    let held = start_and_hold(sandbox);
    sandbox.run("recover $DB").succeeds().says("running");
    kill(sandbox, held);
    assert_eq!(guards(sandbox), [""; 0]);
    let journal = fs::read_dir(sandbox.path(".home/journal")).unwrap().next().unwrap().unwrap().path();
    assert!(!fs::read_to_string(&journal).unwrap().contains(&sandbox.expand("$PASSWORD")));
    sandbox.run("recover $DB").succeeds().says("t_id").says("positive");
    assert_eq!(guards(sandbox), ["t_id", "positive"]);
    assert!(!journal.exists());
}

fn a_journal_of_format_1_is_read(sandbox: &Sandbox) {
    create(sandbox);
    sandbox.db().execute("drop index t_id on t");
    sandbox.write(".home/journal/1.json", &fs::read_to_string(repository("tests/formats/journal-1.json")).unwrap());
    sandbox.write("connections.yaml", "dw: \"$DB\"\n");
    sandbox.run("recover").succeeds().says("t_id");
    assert_eq!(guards(sandbox), ["t_id", "positive"]);
}

fn a_broken_constraint_is_reported_as_committed(sandbox: &Sandbox) {
    create(sandbox);
    sandbox.write("in.csv", "id,note\n-1,bad\n");
    sandbox.run(LOAD).exits(&[3]).says("positive").says("longshore recover");
    sandbox.db().execute("delete from t where id < 0");
    sandbox.run("recover $DB").succeeds();
    assert_eq!(guards(sandbox), ["t_id", "positive"]);
}
