//! One run of a file at a time, and what the history says of runs that have ended badly.

use std::{fs, thread};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::process::Running;
use crate::harness::{Sandbox, wait_until};
use crate::serving::Server;

/// Its command notes that it has started, and lasts while the file `hold` does.
const HELD: &str = "steps:
  work: {type: command, run: [sh, -c, 'echo started >> notes; while [ -e hold ]; do sleep 0.02; done']}\n";

fn starts(sandbox: &Sandbox) -> usize {
    fs::read_to_string(sandbox.path("notes")).unwrap_or_default().lines().count()
}

fn start_held(sandbox: &Sandbox, arguments: &str, count: usize) -> Running {
    sandbox.write("hold", "");
    let mut running = sandbox.start(arguments);
    running.wait_until("its command runs", || starts(sandbox) == count);
    running
}

fn release(sandbox: &Sandbox) {
    fs::remove_file(sandbox.path("hold")).unwrap();
}

pub fn a_sequence_runs_once_at_a_time(sandbox: &Sandbox) {
    sandbox.write("night.yaml", HELD);
    sandbox.write("outer.yaml", "steps: {inner: {type: job, path: night.yaml}}");
    let first = start_held(sandbox, "run night.yaml", 1);
    sandbox.run("run ./night.yaml").exits(&[2]).says("night.yaml is running already, as run 1").says("max_runs");
    sandbox.run("run outer.yaml").exits(&[1]).says("running already");

    // One that was killed is in nobody's way.
    first.signal(Signal::KILL);
    first.wait();
    sandbox.write("night.yaml", &format!("max_runs: 2\n{HELD}"));
    let allowed = [2, 3].map(|count| start_held(sandbox, "run night.yaml", count));
    sandbox.run("run night.yaml").exits(&[2]).says("running already");
    release(sandbox);
    for running in allowed {
        running.wait().succeeds();
    }
    assert_eq!(starts(sandbox), 3);
}

pub fn sequences_that_start_together_run_once(sandbox: &Sandbox) {
    sandbox.write("night.yaml", HELD);
    sandbox.write("hold", "");
    let mut all = [(); 4].map(|()| sandbox.start("run night.yaml"));
    wait_until("all but one have ended", || all.iter_mut().map(Running::has_ended).filter(|ended| *ended).count() == 3);
    release(sandbox);
    let mut statuses = all.map(|running| running.wait().status.code().unwrap());
    statuses.sort_unstable();
    assert_eq!((statuses, starts(sandbox)), ([0, 2, 2, 2], 1));
}

pub fn steps_of_one_run_may_share_a_sequence(sandbox: &Sandbox) {
    sandbox.write("night.yaml", HELD);
    sandbox.write("middle.yaml", "steps: {deep: {type: job, path: night.yaml}}");
    sandbox.write("outer.yaml", "steps: {east: {type: job, path: night.yaml}, west: {type: job, path: middle.yaml}}");
    let running = start_held(sandbox, "run outer.yaml", 2);
    release(sandbox);
    running.wait().succeeds();
}

pub fn a_double_click_starts_one_run(sandbox: &Sandbox) {
    let command = "[sh, -c, 'while [ -e hold ]; do sleep 0.02; done; echo id; echo 1']";
    let rows = format!("rows: {{type: generic, command: {command}, columns: {{id: integer}}}}");
    let out = "out: {type: write_file, input: rows, path: out.csv, mode: append}";
    sandbox.write("job.yaml", &format!("stages: {{{rows}, {out}}}"));
    sandbox.write("hold", "");
    let server = Server::start(sandbox, ".");
    let answers = thread::scope(|scope| {
        let clicks = [(); 2].map(|()| scope.spawn(|| server.text("/api/run", Some(json!({"path": "job.yaml"})))));
        clicks.map(|click| click.join().unwrap())
    });
    release(sandbox);
    wait_until("the run has ended", || sandbox.ask("runs --status running") == json!([]));
    assert_eq!(answers.iter().filter(|answer| answer.contains("running already")).count(), 1, "{answers:?}");
    assert_eq!(sandbox.read("out.csv"), "id\n1\n");
}

pub fn a_refused_schedule_has_a_last_run(sandbox: &Sandbox) {
    sandbox.write("jobs/faulty.yaml", "stages: {rows: {type: unknown}}");
    let every_second = |name| format!("{name}: {{path: {name}.yaml, cron: '* * * * * *'}}\n");
    sandbox.write("jobs/schedules.yaml", &["absent", "faulty"].map(every_second).concat());
    let server = Server::start(sandbox, "jobs");
    wait_until("both show their refusal", || {
        let schedules = &server.ask("/api/schedules", None)["schedules"];
        [0, 1].iter().all(|at| schedules[at]["last_run"]["status"] == "refused")
    });
    server.stop();
    wait_until("the last run has ended", || sandbox.ask("runs --status running") == json!([]));
}

pub fn every_committed_step_is_named(sandbox: &Sandbox) {
    let rows = "rows: {type: generate, rows: 2, columns: {id: '@INROWNUM'}}";
    sandbox.write("job.yaml", &format!("stages: {{{rows}, out: {{type: write_file, input: rows, path: out.csv}}}}"));
    let each = "each: {type: loop, from: 1, to: 7, steps: {load: {type: job, path: job.yaml}}}";
    sandbox.write("night.yaml", &format!("{}  {each}\n", HELD.replace("type:", "after: each, type:")));
    for (count, signal, words) in [(1, Signal::TERM, "was committed"), (2, Signal::KILL, "had finished")] {
        let running = start_held(sandbox, "run night.yaml", count);
        running.signal(signal);
        running.wait();
        let status = sandbox.run("status night");
        for pass in 1..=7 {
            status.says(&format!("the step each[{pass}].load {words}"));
        }
        assert_eq!(sandbox.ask("status night")["rows_written"], 14);
    }
    release(sandbox);
}
