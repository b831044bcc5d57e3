//! What jobs keep survives crashes and releases, and keeps two runs apart.

use std::fs;

use longshore_model::state::id_of;
use rustix::process::Signal;

use crate::harness::feed::Feed;
use crate::harness::{Sandbox, repository, trials};

trials! {
    Postgres: [
        a_crash_at_the_commit_doubles_no_row,
        after_such_a_crash_a_keyed_load_reads_again,
        with_state_in_the_target_a_crash_leaves_nothing_unsettled,
        a_crash_with_only_ties_is_settled_either_way,
    ],
    Sqlite: [a_second_run_on_a_dimension_is_refused, a_watermark_of_format_1_carries_on, a_moved_job_carries_on],
    EachDatabase: [two_hosts_load_each_row_once, two_first_runs_without_shared_state_load_once],
    NoDatabase: [a_killed_run_never_gives_a_key_twice, a_counter_of_each_format_is_read],
}

/// The server finishes the COMMIT of a job that is killed before it can move its watermark.
fn crash_at_the_commit(sandbox: &Sandbox, header: &str, method: &str) {
    let job = format!(
        "{header}\nstages:\n  fresh: {{type: read_db, db: \"$DB\", table: events, incremental: {{column: id}}}}\n  \
         load: {{type: write_db, input: fresh, db: \"$DB\", table: loaded, {method}}}\n"
    );
    sandbox.write("job.yaml", &job);
    sandbox
        .db()
        .execute("create table events (id integer); create table loaded (id integer); insert into events values (1)");
    sandbox.run("run job.yaml").succeeds();
    sandbox.db().execute("insert into events values (2), (3)");
    sandbox.postgres().hold_commits("loaded");
    let mut job = sandbox.start("run job.yaml");
    job.wait_until("it commits", || sandbox.postgres().someone_waits_for_a_lock());
    sandbox.run("run job.yaml").exits(&[2]).says("already running");
    sandbox.run("state set job.yaml fresh 7").exits(&[2]).says("already running");
    job.signal(Signal::KILL);
    job.wait();
    sandbox.postgres().release();
    assert_eq!(sandbox.db().query("select id from loaded order by id"), ["1", "2", "3"]);
    sandbox.db().execute("insert into events values (4)");
}

fn a_crash_at_the_commit_doubles_no_row(sandbox: &Sandbox) {
    crash_at_the_commit(sandbox, "", "method: load");
    sandbox
        .run("run job.yaml")
        .exits(&[2])
        .says(r#"state set "job" "fresh" "3""#)
        .says(r#"state set "job" "fresh" "1""#);
    sandbox.run("state show").succeeds().says("unsettled");
    let arrived = sandbox.db().query("select max(id) from loaded").concat();
    sandbox.run(&format!("state set job.yaml fresh {arrived}")).succeeds();
    sandbox.run("run job.yaml").succeeds();
    assert_eq!(sandbox.db().query("select id from loaded order by id"), ["1", "2", "3", "4"]);
}

fn after_such_a_crash_a_keyed_load_reads_again(sandbox: &Sandbox) {
    crash_at_the_commit(sandbox, "", "method: insert_new, keys: [id]");
    sandbox.run("run job.yaml").succeeds().says("read again");
    assert_eq!(sandbox.db().query("select id from loaded order by id"), ["1", "2", "3", "4"]);
    sandbox.run("state show").succeeds().never_says("unsettled");
}

fn with_state_in_the_target_a_crash_leaves_nothing_unsettled(sandbox: &Sandbox) {
    crash_at_the_commit(sandbox, "state: \"$DB\"", "method: load");
    sandbox.set_env("LONGSHORE_HOME", "second");
    sandbox.run("state show job.yaml").succeeds().never_says("unsettled");
    sandbox.run("run job.yaml").succeeds();
    assert_eq!(sandbox.db().query("select id from loaded order by id"), ["1", "2", "3", "4"]);
}

/// The watermark's value is the same before and after such a run, so `state set` cannot say that its rows were lost.
fn a_crash_with_only_ties_is_settled_either_way(sandbox: &Sandbox) {
    let stages = "fresh: {type: read_db, db: \"$DB\", table: events, incremental: {column: n}}\n  \
                  load: {type: write_db, input: fresh, db: \"$DB\", table: loaded}";
    sandbox.write("job.yaml", &format!("stages:\n  {stages}\n"));
    let db = sandbox.db();
    db.execute("create table events (id integer primary key, n integer); create table loaded (id integer, n integer)");
    db.execute("insert into events values (1, 7)");
    sandbox.run("run job.yaml").succeeds();
    for (id, has_arrived) in [(2, false), (3, true)] {
        db.execute(&format!("insert into events values ({id}, 7)"));
        if has_arrived {
            sandbox.postgres().hold_commits("loaded")
        } else {
            sandbox.postgres().hold_checks("loaded")
        }
        let mut job = sandbox.start("run job.yaml");
        job.wait_until("it is held", || sandbox.postgres().someone_waits_for_a_lock());
        job.signal(Signal::KILL);
        job.wait();
        sandbox.postgres().release();
        sandbox.run("run job.yaml").exits(&[2]).says(r#"state set "job" "fresh" "7""#).says("state undo");
        sandbox.run(if has_arrived { "state set job fresh 7" } else { "state undo job fresh" }).succeeds();
        sandbox.run("run job.yaml").succeeds();
    }
    assert_eq!(db.query("select id from loaded order by id"), ["1", "2", "3"]);
}

/// Each round starts two runs at once, each with a home of its own. The first round also has to make the state's table.
fn two_hosts_load_each_row_once(sandbox: &Sandbox) {
    let stages = "fresh: {type: read_db, db: \"$DB\", table: events, incremental: {column: id}}\n  \
                  keyed: {type: surrogate_key, input: fresh, column: sk}\n  \
                  load: {type: write_db, input: keyed, db: \"$DB\", table: loaded}";
    sandbox.write("job.yaml", &format!("state: \"$DB\"\nstages:\n  {stages}\n"));
    sandbox.db().execute("create table events (id integer); create table loaded (id integer, sk integer)");
    for round in 1..=3 {
        sandbox.db().execute(&format!("insert into events values ({round})"));
        let runs = ["first", "second"].map(|host| {
            sandbox.set_env("LONGSHORE_HOME", &format!("{host}-{round}"));
            sandbox.start("run job.yaml")
        });
        let outcomes = runs.map(|run| run.wait());
        for failed in outcomes.iter().filter(|outcome| !outcome.status.success()) {
            failed.exits(&[1, 2]);
        }
        assert!(outcomes.iter().any(|outcome| outcome.status.success()), "{}\n{}", outcomes[0], outcomes[1]);
    }
    assert_eq!(sandbox.db().query("select id, sk from loaded order by id"), ["1|1", "2|2", "3|3"]);
}

fn two_first_runs_without_shared_state_load_once(sandbox: &Sandbox) {
    sandbox.write("job.yaml", APPENDING);
    sandbox
        .db()
        .execute("create table events (id integer); create table loaded (id integer); insert into events values (1)");
    let runs = ["first", "second"].map(|host| {
        sandbox.set_env("LONGSHORE_HOME", host);
        sandbox.start("run job.yaml")
    });
    for outcome in runs.map(|run| run.wait()) {
        outcome.exits(&[0, 1, 2]);
    }
    assert_eq!(sandbox.db().query("select id from loaded"), ["1"]);
}

const APPENDING: &str = "params: {dw: \"$DB\"}\nstages:\n  \
    fresh: {type: read_db, db: \"$DB\", table: events, incremental: {column: id}}\n  \
    load: {type: write_db, input: fresh, db: \"${dw}\", table: loaded}\n";

fn a_watermark_of_format_1_carries_on(sandbox: &Sandbox) {
    sandbox.db().execute("create table events (id integer); insert into events values (1), (2), (3)");
    sandbox.db().execute("create table loaded (id integer); insert into loaded values (1), (2)");
    let address = format!("sqlite:{}", sandbox.path("test.db").canonicalize().unwrap().display());
    let id = id_of(&["watermark", "job", "fresh", &format!("events of {address}"), "id"]);
    let sample = fs::read_to_string(repository("tests/formats/watermark-1.json")).unwrap();
    sandbox.write(&format!(".home/state/{id}.json"), &sample.replace("$ID", &id));
    sandbox.write("job.yaml", APPENDING);

    sandbox.run("run job.yaml -p dw=sqlite:trial.db").exits(&[2]).says("is missing").says("real targets first");
    sandbox.run("run job.yaml").succeeds();
    sandbox.run("run job.yaml -p dw=sqlite:trial.db").succeeds();
    sandbox.run("run job.yaml").succeeds();
    assert_eq!(sandbox.db().query("select id from loaded order by id"), ["1", "2", "3"]);
    let stored = sandbox.ask("state show");
    let versions: Vec<_> = stored.as_array().unwrap().iter().map(|record| record["version"].as_u64()).collect();
    assert_eq!(versions, [Some(2); 2]);
}

fn a_moved_job_carries_on(sandbox: &Sandbox) {
    sandbox.db().execute("create table events (id integer); insert into events values (1)");
    sandbox.write("old/job.yaml", APPENDING);
    sandbox.run("run old/job.yaml").succeeds();
    fs::remove_dir_all(sandbox.path("old")).unwrap();
    sandbox.write("new/job.yaml", &format!("# It has been edited too.\n{APPENDING}"));
    sandbox.db().execute("insert into events values (2)");
    sandbox.run("run new/job.yaml").succeeds();
    assert_eq!(sandbox.db().query("select id from loaded order by id"), ["1", "2"]);
}

fn job_with(stage: &str) -> String {
    format!(
        "params: {{path: in.csv}}\nstages:\n  source: {{type: read_file, path: \"${{path}}\", columns: {{id: integer, note: text}}}}\n  \
         keyed: {{input: source, {stage}}}\n  out: {{type: write_file, input: keyed, path: \"-\", drop: [id, note]}}\n"
    )
}

fn a_second_run_on_a_dimension_is_refused(sandbox: &Sandbox) {
    let job = job_with("type: scd, db: \"$DB\", table: dim, keys: [id], surrogate_key: sk, type2: [note]");
    ["job.yaml", "other.yaml"].into_iter().for_each(|name| sandbox.write(name, &job));
    sandbox.write("one.csv", "id,note\n1,a\n");
    let feed = Feed::start(&sandbox.path("in.csv"));
    let mut first = sandbox.start("run job.yaml");
    let is_locked = |entry: fs::DirEntry| {
        use std::os::unix::fs::MetadataExt;
        fs::read_to_string("/proc/locks").unwrap().contains(&format!(":{} ", entry.metadata().unwrap().ino()))
    };
    first.wait_until("it has its lock", || {
        fs::read_dir(sandbox.path(".home/state")).into_iter().flatten().flatten().any(is_locked)
    });
    feed.hold();
    sandbox.run("run other.yaml -p path=one.csv").exits(&[2]).says("already running");
    sandbox.run("check other.yaml -p path=one.csv").succeeds();
    first.signal(Signal::KILL);
    first.wait();
    sandbox.run("run other.yaml -p path=one.csv").succeeds();
}

fn a_killed_run_never_gives_a_key_twice(sandbox: &Sandbox) {
    sandbox.write("job.yaml", &job_with("type: surrogate_key, column: sk"));
    let feed = Feed::start(&sandbox.path("in.csv"));
    let mut first = sandbox.start("run job.yaml > first.csv");
    first.wait_until("keys have got out", || sandbox.read("first.csv").lines().count() > 2);
    first.signal(Signal::KILL);
    first.wait();
    drop(feed);
    sandbox.write("one.csv", "id,note\n1,a\n");
    sandbox.run("run job.yaml -p path=one.csv > second.csv").succeeds();
    let greatest = |name| sandbox.read(name).lines().filter_map(|line| line.parse::<i64>().ok()).max().unwrap();
    assert!(greatest("second.csv") > greatest("first.csv"));
}

fn a_counter_of_each_format_is_read(sandbox: &Sandbox) {
    sandbox.write("job.yaml", &job_with("type: surrogate_key, column: sk"));
    sandbox.write("in.csv", "id,note\n1,a\n");
    let path = format!(".home/state/{}.json", id_of(&["counter", "job", "keyed"]));
    for name in ["state-1.json", "state-2.json"] {
        sandbox.write(&path, &fs::read_to_string(repository("tests/formats").join(name)).unwrap());
        assert_eq!(sandbox.run("run job.yaml").succeeds().stdout, "sk\n42\n");
        assert_eq!(sandbox.run("run job.yaml").succeeds().stdout, "sk\n43\n");
    }
    sandbox.write(&path, &sandbox.read(&path).replace("\"version\": 2", "\"version\": 3"));
    sandbox.run("run job.yaml").exits(&[2]).says("format 3");
}
