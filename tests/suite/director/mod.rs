//! The history of runs, and the operator's commands.

mod overlaps;

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use self::overlaps::*;
use crate::harness::feed::Feed;
use crate::harness::process::Running;
use crate::harness::{Sandbox, repository, trials};

trials! {
    NoDatabase: [
        a_run_is_recorded_without_its_secrets,
        a_run_is_watched_and_stopped,
        a_name_stops_no_run_of_several,
        a_killed_run_has_crashed_and_is_cleaned,
        twenty_at_once_are_all_recorded,
        a_load_needs_no_history,
        old_runs_are_purged_with_their_steps,
        a_job_that_may_have_committed_is_not_resumed,
        a_refused_run_keeps_a_secret_default,
        the_stored_sample_opens_and_resumes,
        a_sequence_runs_once_at_a_time,
        sequences_that_start_together_run_once,
        steps_of_one_run_may_share_a_sequence,
        a_double_click_starts_one_run,
        a_refused_schedule_has_a_last_run,
        every_committed_step_is_named,
    ],
}

pub fn edit_history(sandbox: &Sandbox, sql: &str) {
    fs::create_dir_all(sandbox.path(".home/history")).unwrap();
    rusqlite::Connection::open(sandbox.path(".home/history/runs.db")).unwrap().execute_batch(sql).unwrap();
}

fn each(key: &str, list: &Value) -> Value {
    list.as_array().unwrap().iter().map(|own| own[key].clone()).collect()
}

const JOB: &str = "params: {day: {type: date, default: 2026-01-31}, erp: '', api_token: ''}
stages:
  source: {type: read_file, path: in.csv, columns: {id: integer, note: text}}
  out: {type: write_file, input: source, path: 'out${api_token}.csv'}
  bad: {type: write_file, input: source.rejects, path: bad.csv}\n";

fn a_run_is_recorded_without_its_secrets(sandbox: &Sandbox) {
    sandbox.write("job.yaml", JOB);
    sandbox.run("run job.yaml").exits(&[2]);
    sandbox.write("in.csv", "id,note\n1,a\nx,b\n3,c\n");
    sandbox.run("run job.yaml -p erp=postgres://etl:hunter22@db/erp -p api_token=hunter33").succeeds();
    assert_eq!(each("status", &sandbox.ask("runs")), json!(["committed", "refused"]));
    let run = sandbox.ask("status job.yaml");
    assert_eq!(run["parameters"], json!({"day": "2026-01-31", "erp": "postgres://etl:***@db/erp", "api_token": "***"}));
    assert_eq!(run["stages"][0]["links"], json!({"": 2, "rejects": 1}));
    assert_eq!(run["stages"][0]["rejects"]["rows"][0][2], "x,b");
    sandbox.run("log 1 --level error").succeeds().says("in.csv").never_says("started");
    sandbox.run("status jbo").exits(&[2]).says("did you mean \"job\"");
    for file in fs::read_dir(sandbox.path(".home/history")).unwrap() {
        assert!(!String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).contains("hunter"));
    }
}

fn start_held_run(sandbox: &Sandbox) -> (Running, Feed) {
    sandbox.write("job.yaml", JOB);
    let feed = Feed::start(&sandbox.path("in.csv"));
    let mut running = sandbox.start("run job.yaml --spill-dir .");
    running.wait_until("its counts show", || sandbox.ask("runs")[0]["rows_written"].as_u64() > Some(0));
    feed.hold();
    (running, feed)
}

fn a_run_is_watched_and_stopped(sandbox: &Sandbox) {
    let (running, _feed) = start_held_run(sandbox);
    sandbox.run("status").succeeds().says("running").says("write_file");
    assert_eq!(sandbox.ask("purge --keep 0")["purged"], 0);
    let following = sandbox.start("log --follow --json");
    assert_eq!(sandbox.ask("stop job")["status"], "stopped");
    running.wait().exits(&[1]).says("nothing was committed");
    following.wait().succeeds().says("\"started\"").says("stopped, after");
    assert_eq!(sandbox.ask("runs")[0]["rows_written"], 0);
    sandbox.run("stop 1").exits(&[2]).says("not running");
    assert_eq!(sandbox.files(), ["in.csv", "job.yaml"]);
}

fn a_name_stops_no_run_of_several(sandbox: &Sandbox) {
    sandbox.write("wait.yaml", "max_runs: 2\nsteps: {arrive: {type: wait_for_file, path: never.csv, timeout: 1h}}");
    let [first, second] = [1, 2].map(|count| {
        let mut running = sandbox.start("run wait.yaml");
        running.wait_until("it is recorded", || sandbox.ask("runs")[0]["id"] == count);
        running
    });
    sandbox.run("stop wait").exits(&[2]).says("the number of a run: 1, 2");
    assert_eq!(sandbox.ask("stop 2")["status"], "stopped");
    assert_eq!(sandbox.ask("stop wait")["id"], 1);
    [first, second].map(|running| running.wait()).iter().for_each(|ended| _ = ended.exits(&[1]));
}

fn a_killed_run_has_crashed_and_is_cleaned(sandbox: &Sandbox) {
    let (running, _feed) = start_held_run(sandbox);
    sandbox.write(&format!("longshore-{}-download", running.id()), "");
    sandbox.write("longshore-1-download", "");
    assert_eq!(sandbox.ask("clean")["removed"], json!([]));
    running.signal(Signal::KILL);
    running.wait();
    let run = sandbox.ask("status");
    assert_eq!((&run["status"], &run["is_in_doubt"]), (&json!("crashed"), &json!(false)));
    assert_eq!((&run["rows_written"], &run["committed"]), (&json!(0), &json!(["nothing was committed"])));
    // Where the file system has no unnamed files, each unfinished output goes too, with the link to it.
    let unfinished = sandbox.files().iter().filter(|name| name.ends_with(".tmp")).count();
    assert_eq!(sandbox.ask("clean")["removed"].as_array().unwrap().len(), 2 + 2 * unfinished);
    assert_eq!(sandbox.files(), ["in.csv", "job.yaml", "longshore-1-download"]);
}

fn twenty_at_once_are_all_recorded(sandbox: &Sandbox) {
    sandbox.write("in.csv", "id\n1\n");
    let all = Vec::from_iter((0..20).map(|number| sandbox.start(&format!("copy in.csv out{number}.csv"))));
    all.into_iter().for_each(|running| _ = running.wait().succeeds().never_says("warning"));
    assert_eq!(each("status", &sandbox.ask("runs --limit 99")), json!(vec!["committed"; 20]));
}

/// A file stands where the folder should be, which stops root too.
fn a_load_needs_no_history(sandbox: &Sandbox) {
    sandbox.write(".home/history", "");
    sandbox.write("job.yaml", JOB);
    sandbox.write("in.csv", "id,note\n1,a\n");
    sandbox.write(
        "s.yaml",
        "steps: {a: {type: job, path: job.yaml}, b: {type: routine, expression: '${a.rows_read}', after: a}}",
    );
    sandbox.run("run s.yaml").succeeds().says("warning: this run is not recorded").says("gives 1");
    assert_eq!(sandbox.read("out.csv"), "id,note\n1,a\n");
}

fn old_runs_are_purged_with_their_steps(sandbox: &Sandbox) {
    sandbox.write("job.yaml", JOB);
    sandbox.write("s.yaml", "steps: {a: {type: job, path: job.yaml}}");
    ["", "", "--resume"].iter().for_each(|flag| _ = sandbox.run(&format!("run s.yaml {flag}")).exits(&[1]));
    edit_history(sandbox, "update runs set seen_at = 0 where id < 5");
    sandbox.run("purge").exits(&[2]).says("--older-than");
    sandbox.run("purge --older-than 30").exits(&[2]).says("30d for days");
    assert_eq!(each("id", &sandbox.ask("runs s.yaml")), json!([5, 3, 1]));
    assert_eq!(sandbox.ask("purge s.yaml --older-than 30d")["purged"], 2);
    assert_eq!(sandbox.ask("purge --keep 1")["purged"], 0);
    assert_eq!(each("id", &sandbox.ask("runs")), json!([6, 5, 4, 3]));
}

fn a_job_that_may_have_committed_is_not_resumed(sandbox: &Sandbox) {
    sandbox.write("job.yaml", &JOB.replace(".csv'}", ".csv', mode: append}"));
    sandbox.write("in.csv", "id,note\n1,a\n");
    sandbox.run("run job.yaml").succeeds();
    for status in ["running", "partly_committed"] {
        edit_history(sandbox, &format!("update runs set status = '{status}' where id = 1"));
        sandbox.run("status 1").succeeds().never_says("--resume");
        sandbox.run("run job.yaml --resume").exits(&[2]).says("may have committed");
    }
    assert_eq!(sandbox.read("out.csv"), "id,note\n1,a\n");
    edit_history(sandbox, "update runs set status = 'failed' where id = 1");
    sandbox.run("run job.yaml --resume").succeeds();
}

fn a_refused_run_keeps_a_secret_default(sandbox: &Sandbox) {
    sandbox.write("job.yaml", &JOB.replace("api_token: ''", "api_token: {type: integer, default: hunter22}"));
    sandbox.run("run job.yaml").exits(&[2]).says("api_token").never_says("hunter");
    sandbox.run("status --json").succeeds().never_says("hunter");
}

/// Its sequence has run a job, and then failed in the second pass of a loop.
fn the_stored_sample_opens_and_resumes(sandbox: &Sandbox) {
    let sample = |name: &str| fs::read_to_string(repository("tests/formats/history-1").join(name)).unwrap();
    ["s.yaml", "job.yaml"].iter().for_each(|name| sandbox.write(name, &sample(name)));
    edit_history(
        sandbox,
        &sample("runs.sql").replace("/jobs/", &sandbox.path("").canonicalize().unwrap().join("").display().to_string()),
    );
    sandbox.run("status 2").succeeds().says("committed").says("generate 3 3");
    sandbox.run("log 1").succeeds().says("each[2].pass: failed");
    sandbox.write("b", "");
    sandbox.run("run s.yaml --resume").succeeds().says("3 rows for stored").says("each[1].pass: finished before");
    edit_history(sandbox, "pragma user_version = 99");
    sandbox.run("runs").exits(&[2]).says("format 99");
}
