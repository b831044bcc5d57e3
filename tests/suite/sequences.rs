//! Sequences that are killed, that run steps side by side, and that notify.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::director::edit_history;
use crate::harness::server::{HOST, new_password};
use crate::harness::{Sandbox, need, repository, trials, wait_until};

trials! {
    NoDatabase: [
        a_kill_at_each_step_is_resumed,
        a_job_that_commits_unseen_is_not_repeated,
        a_job_whose_report_is_lost_counts_as_committed,
        a_job_in_doubt_needs_a_decision,
        a_job_taken_for_failed_needs_a_decision,
        sql_in_doubt_needs_a_decision,
        a_job_that_cannot_be_recorded_commits_nothing,
        a_stopped_job_is_not_tried_again,
        steps_run_side_by_side_up_to_the_limit,
        mail_reaches_the_server,
        mail_logs_in_only_over_tls,
        an_unknown_recipient_keeps_the_mail_from_no_other,
        a_silent_mail_server_fails_the_step,
        a_webhook_gets_json,
    ],
    EachDatabase: [the_warehouse_has_its_night],
}

/// Notes its argument in `notes`, once no file `hold_ARGUMENT` holds it.
const WORK: &str =
    "(touch at_$1; while [ -e hold_$1 ]; do sleep 0.02; done; echo $1 >> notes); printf 'word\\n%s\\n' $1";
const LOAD: &str = "params: {word: {type: text}}
stages:
  rows: {type: generic, command: [sh, work.sh, '${word}'], columns: {word: text}}
  out: {type: write_db, input: rows, db: 'sqlite:test.db', table: t}\n";
const LOAD_AND_TELL: &str = "steps:
  load: {type: job, path: load.yaml, params: {word: a}}
  tell: {type: command, run: [echo, '${load.rows_written} written'], after: [load]}\n";

fn loaded(sandbox: &Sandbox) -> String {
    sandbox.run("copy sqlite:test.db - --table t --header false").succeeds().stdout.replace('\n', " ")
}

fn a_kill_at_each_step_is_resumed(_: &Sandbox) {
    let steps = ["command", "job", "pass1", "pass2", "inner1", "inner2", "last"];
    for held in steps {
        let sandbox = Sandbox::new(None);
        sandbox.write("work.sh", WORK);
        sandbox.write("load.yaml", LOAD);
        sandbox.write(
            "inner.yaml",
            "steps:
  one: {type: job, path: load.yaml, params: {word: inner1}}
  two: {type: command, run: [sh, work.sh, inner2], after: [one]}\n",
        );
        sandbox.write(
            "s.yaml",
            "params: {last: wrong}
steps:
  command: {type: command, run: [sh, work.sh, command]}
  job: {type: job, path: load.yaml, params: {word: job}, after: [command]}
  each: {type: loop, from: 1, to: 2, after: [job], steps: {pass: {type: job, path: load.yaml, params: {word: 'pass${each.item}'}}}}
  inner: {type: job, path: inner.yaml, after: [each]}
  last: {type: job, path: load.yaml, params: {word: '${last}'}, after: [inner]}\n",
        );
        sandbox.write(&format!("hold_{held}"), "");
        let mut running = sandbox.start("run s.yaml -p last=last");
        running.wait_until("the step is reached", || sandbox.path(&format!("at_{held}")).exists());
        running.signal(Signal::KILL);
        running.wait();
        wait_until("its jobs have ended", || sandbox.ask("runs --status running") == json!([]));
        assert_eq!(sandbox.ask("status s")["status"], "crashed");

        fs::remove_file(sandbox.path(&format!("hold_{held}"))).unwrap();
        sandbox.run("run s.yaml --resume").succeeds();
        assert_eq!(Vec::from_iter(sandbox.read("notes").lines()), steps, "after a kill at {held}");
        assert_eq!(loaded(&sandbox), "job pass1 pass2 inner1 last ");
    }
}

/// Leaves the history as a kill does just after the job, run 2, has committed.
fn kill_after_the_commit(sandbox: &Sandbox) {
    sandbox.write("work.sh", WORK);
    sandbox.write("load.yaml", LOAD);
    sandbox.write("s.yaml", LOAD_AND_TELL);
    sandbox.run("run s.yaml").succeeds();
    edit_history(
        sandbox,
        "update runs set status = 'running' where id = 1; delete from steps where key = 'tell';
         update steps set record = json_set(record, '$.status', 'running', '$.values', json('{}'))",
    );
}

fn a_job_that_commits_unseen_is_not_repeated(sandbox: &Sandbox) {
    kill_after_the_commit(sandbox);
    sandbox.run("run s.yaml --resume").succeeds().says("1 written");
    assert_eq!(loaded(sandbox), "a ");
}

fn a_job_whose_report_is_lost_counts_as_committed(sandbox: &Sandbox) {
    sandbox.write("work.sh", &format!("find spill -type f -delete -print > deleted; {WORK}"));
    sandbox.write("load.yaml", LOAD);
    sandbox.write("s.yaml", LOAD_AND_TELL);
    fs::create_dir(sandbox.path("spill")).unwrap();
    sandbox.run("run s.yaml --spill-dir spill").succeeds().says("1 written");
    assert_eq!(sandbox.read("deleted").lines().count(), 1);
}

fn a_job_taken_for_failed_needs_a_decision(sandbox: &Sandbox) {
    kill_after_the_commit(sandbox);
    edit_history(
        sandbox,
        "update steps set is_checkpoint = 0, record = json_set(record, '$.status', 'failed', '$.exit_status', 3)",
    );
    sandbox.run("run s.yaml --resume").exits(&[2]).says("--skip load or --redo load");
}

fn a_job_in_doubt_needs_a_decision(_: &Sandbox) {
    for (decision, rows) in [("skip", "a "), ("redo", "a a ")] {
        let sandbox = Sandbox::new(None);
        kill_after_the_commit(&sandbox);
        edit_history(&sandbox, "update runs set status = 'running' where id = 2");
        sandbox.run("run s.yaml --resume").exits(&[2]).says("may have committed").says("--skip load or --redo load");
        sandbox.run(&format!("run s.yaml --resume --{decision} load")).succeeds();
        assert_eq!(loaded(&sandbox), rows);
    }
}

fn sql_in_doubt_needs_a_decision(sandbox: &Sandbox) {
    sandbox.write("test.db", "");
    sandbox.write("s.yaml", "steps: {make: {type: routine, db: 'sqlite:test.db', sql: create table t (a)}}");
    sandbox.run("run s.yaml").succeeds();
    edit_history(
        sandbox,
        "update runs set status = 'running'; update steps set record = json_set(record, '$.status', 'running', '$.exit_status', 3)",
    );
    sandbox.run("run s.yaml --resume").exits(&[2]).says("--skip make or --redo make");
}

fn a_job_that_cannot_be_recorded_commits_nothing(sandbox: &Sandbox) {
    sandbox.write("work.sh", WORK);
    sandbox.write("load.yaml", LOAD);
    // The sequence keeps the history that it has open, but its job can open none.
    sandbox.write(
        "s.yaml",
        "steps:
  first: {type: job, path: load.yaml, params: {word: a}}
  spoil: {type: command, run: [sh, -c, 'mv .home moved && touch .home'], after: [first]}
  load: {type: job, path: load.yaml, params: {word: b}, after: [spoil]}\n",
    );
    sandbox.run("run s.yaml").exits(&[3]).says("the history cannot be written");
    fs::remove_file(sandbox.path(".home")).unwrap();
    assert_eq!(loaded(sandbox), "a ");
}

fn a_stopped_job_is_not_tried_again(sandbox: &Sandbox) {
    [("work.sh", WORK), ("load.yaml", LOAD), ("hold_a", "")].iter().for_each(|(name, text)| sandbox.write(name, text));
    sandbox
        .write("s.yaml", "steps: {load: {type: job, path: load.yaml, params: {word: a}, retries: 9, retry_delay: 0}}");
    let mut running = sandbox.start("run s.yaml");
    running.wait_until("the job runs", || sandbox.path("at_a").exists());
    sandbox.run("stop load").succeeds();
    running.wait().exits(&[1]).says("load: failed").never_says("attempt");
}

fn steps_run_side_by_side_up_to_the_limit(sandbox: &Sandbox) {
    sandbox.write("work.sh", WORK);
    let step = |name: &str| format!("  {name}: {{type: command, run: [sh, work.sh, {name}]}}\n");
    sandbox.write("s.yaml", &format!("max_parallel: 2\nsteps:\n{}", ["a", "b", "c"].map(step).concat()));
    ["hold_a", "hold_b"].iter().for_each(|name| sandbox.write(name, ""));
    let mut running = sandbox.start("run s.yaml");
    running.wait_until("two have started", || sandbox.path("at_a").exists() && sandbox.path("at_b").exists());
    assert_eq!(sandbox.ask("status")["steps"].as_array().unwrap().len(), 2);
    fs::remove_file(sandbox.path("hold_b")).unwrap();
    running.wait_for_words("c: ok");
    assert_eq!(sandbox.ask("stop s")["status"], "stopped");
    running.wait().exits(&[1]).says("a: stopped");
    assert_eq!(sandbox.read("notes"), "b\nc\n");
}

fn notifying(sandbox: &Sandbox, options: &str) {
    sandbox.write(
        "night.yaml",
        &format!(
            "params: {{api_token: hunter22}}
steps:
  load: {{type: command, run: [sh, -c, 'echo Zürich refuses $T >&2; exit 1'], env: {{T: '${{api_token}}'}}}}
  alert: {{type: notify, after: [load.failed], {options}}}\n"
        ),
    );
}

fn mail_reaches_the_server(sandbox: &Sandbox) {
    let mut server = sandbox.start_python("mail.py", "");
    sandbox.write("connections.yaml", &format!("smtp: smtp://{HOST}:{}\n", server.wait_for_words("listening at ")));
    sandbox.write("bad.csv", "id\nx\n");
    notifying(sandbox, "to: [ops@example.org, Ada <ada@example.org>], attach: [bad.csv]");
    sandbox.run("run night.yaml").exits(&[1]).says("alert: ok").never_says("hunter22");
    let mail = sandbox.json("mail.json");
    assert_eq!(
        (&mail["from"], &mail["to"]),
        (&json!("longshore@example.org"), &json!(["ops@example.org", "ada@example.org"]))
    );
    assert_eq!((&mail["subject"], &mail["attached"]), (&json!("night: load failed"), &json!({"bad.csv": "id\nx\n"})));
    assert!(mail["text"].as_str().unwrap().contains("Zürich refuses ***"), "{mail}");

    notifying(sandbox, r#"to: [ops@example.org], subject: "a\r\nBcc: other@example.org""#);
    sandbox.run("run night.yaml").exits(&[1]);
    assert_eq!(sandbox.json("mail.json")["subject"], "a  Bcc: other@example.org");
}

fn an_unknown_recipient_keeps_the_mail_from_no_other(sandbox: &Sandbox) {
    let mut server = sandbox.start_python("mail.py", "");
    sandbox.write("connections.yaml", &format!("smtp: smtp://{HOST}:{}\n", server.wait_for_words("listening at ")));
    notifying(sandbox, "to: [unknown@example.org]");
    sandbox.run("run night.yaml").says("alert: failed").says("No such user");
    assert!(!sandbox.path("mail.json").exists());
    notifying(sandbox, "to: [ops@example.org, unknown@example.org, ada@example.org]");
    sandbox.run("run night.yaml").says("alert: ok with warnings").says("unknown@example.org did not get the mail");
    assert_eq!(sandbox.json("mail.json")["to"], json!(["ops@example.org", "ada@example.org"]));
}

fn a_silent_mail_server_fails_the_step(sandbox: &Sandbox) {
    let listener = TcpListener::bind((HOST, 0)).unwrap();
    sandbox.set_env("LONGSHORE_SILENCE_TIMEOUT", "1s");
    notifying(sandbox, &format!("to: ops@example.org, smtp: 'smtp://{}'", listener.local_addr().unwrap()));
    sandbox.run("run night.yaml").exits(&[1]).says("alert: failed").says("has been silent");
}

fn mail_logs_in_only_over_tls(sandbox: &Sandbox) {
    need("openssl");
    let password = new_password();
    sandbox.set_env("SECRET", &password);
    sandbox.judge(repository("docker/certify"), "");
    let mut plain = sandbox.start_python("mail.py", "");
    let mut strict = sandbox.start_python("mail.py", &password);
    let [plain, strict] = [&mut plain, &mut strict].map(|server| server.wait_for_words("listening at "));
    for (port, ca, words) in
        [(&plain, "&ca=ca.crt", "STARTTLS"), (&strict, "", "certificate"), (&strict, "&ca=ca.crt", "alert: ok")]
    {
        assert!(!sandbox.path("mail.json").exists());
        notifying(
            sandbox,
            &format!("to: ops@example.org, smtp: 'smtp://etl@localhost:{port}?password_env=SECRET{ca}'"),
        );
        sandbox.run("run night.yaml").exits(&[1]).says(words).never_says(&password);
    }
    assert_eq!(sandbox.json("mail.json")["subject"], "night: load failed");
}

fn a_webhook_gets_json(sandbox: &Sandbox) {
    let listener = TcpListener::bind((HOST, 0)).unwrap();
    let url = format!("http://{}/hooks/private", listener.local_addr().unwrap());
    notifying(sandbox, &format!("webhook: '{url}', text: '\"${{load.status}}\"', retries: 1, retry_delay: 0"));
    let receiver = std::thread::spawn(move || {
        ["503 Busy", "204 No Content"].map(|status| {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let head = Vec::from_iter(stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
            let mut body =
                vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            write!(stream.get_mut(), "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n").unwrap();
            serde_json::from_slice::<Value>(&body).unwrap()
        })
    });
    sandbox.run("run night.yaml").exits(&[1]).says("503").says("alert: ok").never_says("private");
    assert_eq!(
        receiver.join().unwrap()[1],
        json!({"subject": "night: load failed", "text": "\"failed\"", "sequence": "night", "run": 1})
    );
    sandbox.run("status --json").succeeds().never_says("private");
}

fn the_warehouse_has_its_night(sandbox: &Sandbox) {
    sandbox.copy_examples();
    sandbox.run("run examples/warehouse/night.yaml -p dw=$DB").succeeds();
    assert_eq!(
        sandbox.read("examples/warehouse/out/revenue_latest.csv"),
        sandbox.read("examples/warehouse/out/revenue_2026-03-01.csv")
    );
    // The harness looks for the password in all that is printed.
    ["status night --json", "status nightly --json", "log --search e"]
        .iter()
        .for_each(|own| _ = sandbox.run(own).succeeds());
}
