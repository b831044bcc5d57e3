//! `serve`: who may ask, its API, its schedules and its console.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::thread;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::director::edit_history;
use crate::harness::process::Running;
use crate::harness::server::{HOST, new_password};
use crate::harness::{Sandbox, need, trials, wait_until};

trials! {
    NoDatabase: [
        only_its_own_pages_with_the_token_may_ask,
        it_stays_inside_its_folder,
        saving_overwrites_no_change_and_no_password,
        the_command_line_works_against_it,
        an_unanswered_start_is_in_doubt,
        schedules_never_overlap,
        schedules_outlast_a_restart,
        the_console_works_in_chromium,
    ],
}

pub struct Server {
    running: Running,
    url: String,
    token: String,
}

impl Server {
    pub fn start(sandbox: &Sandbox, folder: &str) -> Self {
        let token = new_password();
        sandbox.set_env("LONGSHORE_TOKEN", &token);
        let mut running = sandbox.start(&format!("serve {folder} --listen {HOST}:0"));
        let url = format!("http://{}", running.wait_for_words(" at http://").trim_end_matches('/'));
        Self { running, url, token }
    }

    /// It must end well, with no panic and without having shown its token.
    pub fn stop(self) {
        self.running.signal(Signal::TERM);
        self.running.wait().succeeds().never_says(&self.token);
    }

    /// A POST if there is a body.
    fn send(&self, path: &str, headers: &[(&str, &str)], body: Option<Value>) -> (u16, String) {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        let start = ureq::http::Request::builder()
            .uri(format!("{}{path}", self.url))
            .header("content-type", "application/json");
        let request = headers.iter().fold(start, |request, (name, value)| request.header(*name, *value));
        let mut answer = match body {
            Some(body) => agent.run(request.method("POST").body(body.to_string()).unwrap()),
            None => agent.run(request.body(()).unwrap()),
        }
        .unwrap();
        (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap())
    }

    pub fn text(&self, path: &str, body: Option<Value>) -> String {
        self.send(path, &[("authorization", &format!("Bearer {}", self.token))], body).1
    }

    pub fn ask(&self, path: &str, body: Option<Value>) -> Value {
        serde_json::from_str(&self.text(path, body)).unwrap()
    }
}

const ECHO: &str =
    "params: {word: usual}\nsteps:\n  say: {type: command, run: [sh, -c, 'echo $0 $LONGSHORE_TOKEN.', '${word}']}\n";

fn only_its_own_pages_with_the_token_may_ask(sandbox: &Sandbox) {
    sandbox.write("jobs/echo.yaml", ECHO);
    let server = Server::start(sandbox, "jobs");
    let bearer = format!("Bearer {}", server.token);
    let token = ("authorization", bearer.as_str());
    let refusals: [(&[_], _); 5] = [
        (&[], 401),
        (&[("authorization", "Bearer ")], 401),
        (&[token, ("host", "other.example")], 403),
        (&[token, ("origin", "http://other.example")], 403),
        (&[token, ("origin", "null")], 403),
    ];
    for (headers, status) in refusals {
        assert_eq!(server.send("/api/run", headers, Some(json!({"path": "echo.yaml"}))).0, status, "{headers:?}");
        assert_eq!(server.send("/metrics", headers, None).0, status, "{headers:?}");
    }
    assert_eq!(server.send("/api/runs", &[token, ("origin", &server.url)], None), (200, "[]".to_owned()));
    sandbox.run(&format!("serve jobs --listen {HOST}:0")).exits(&[2]).says("another server");
    server.stop();
}

fn it_stays_inside_its_folder(sandbox: &Sandbox) {
    ["outside.yaml", "jobs/.hidden.yaml", "jobs/connections.yaml", "jobs/a.txt", "jobs/in/echo.yaml"]
        .iter()
        .for_each(|name| sandbox.write(name, ECHO));
    symlink("../outside.yaml", sandbox.path("jobs/link.yaml")).unwrap();
    symlink("..", sandbox.path("jobs/up")).unwrap();
    let server = Server::start(sandbox, "jobs");
    let whole = sandbox.path("outside.yaml").display().to_string();
    for path in [
        "../outside.yaml",
        &whole,
        "link.yaml",
        "up/outside.yaml",
        "up/new.yaml",
        ".hidden.yaml",
        "connections.yaml",
        "a.txt",
    ] {
        let answers = [
            server.text(&format!("/api/file?path={path}"), None),
            server.text("/api/run", Some(json!({"path": path}))),
            server.text("/api/inspect", Some(json!({"path": path}))),
            server.text("/api/save", Some(json!({"path": path, "text": ECHO}))),
        ];
        assert!(
            answers.iter().all(|answer| answer.contains("no job file in the server's folder")),
            "{path}: {answers:?}"
        );
    }
    let jobs = server.ask("/api/jobs", None);
    assert_eq!((&jobs[0]["path"], &jobs[1]), (&json!("in/echo.yaml"), &Value::Null));
}

fn saving_overwrites_no_change_and_no_password(sandbox: &Sandbox) {
    sandbox.write("jobs/echo.yaml", ECHO);
    sandbox.write(
        "jobs/secret.yaml",
        &ECHO.replace("word: usual", "word: 'postgres://etl:hunter22@db/dw',\n  api_token: hunter33, pwd: e"),
    );
    let server = Server::start(sandbox, "jobs");
    let revision = server.ask("/api/file?path=echo.yaml", None)["revision"].clone();
    let save = |word| {
        server.text(
            "/api/save",
            Some(json!({"path": "echo.yaml", "text": ECHO.replace("usual", word), "revision": revision})),
        )
    };
    save("first");
    assert!(save("second").contains("has changed") && sandbox.read("jobs/echo.yaml").contains("first"));

    let file = server.ask("/api/file?path=secret.yaml", None);
    let inspection = server.ask("/api/inspect", Some(json!({"path": "secret.yaml"})));
    assert!(
        file["revision"].is_null()
            && file["text"].as_str().unwrap().contains("\nsteps:")
            && inspection["graph"].is_object()
            && !format!("{file}{inspection}").contains("hunter"),
        "{file}{inspection}"
    );
}

fn the_command_line_works_against_it(sandbox: &Sandbox) {
    sandbox.write("jobs/echo.yaml", &format!("name: 'a \"b\"'\n{ECHO}"));
    let server = Server::start(sandbox, "jobs");
    sandbox.set_env("LONGSHORE_HOME", "elsewhere");
    let there = |arguments: &str| sandbox.run(&format!("{arguments} --server {}", server.url));
    there("run echo.yaml -p word=hello --report run.json").succeeds().says("say: hello .");
    assert_eq!(sandbox.json("run.json")["steps"][0]["status"], "ok");
    let metrics = server.text("/metrics", None);
    assert!(metrics.contains("\nlongshore_last_run_succeeded{name=\"a \\\"b\\\"\"} 1\n"), "{metrics}");
    there("run echo.yaml -p wrod=hello").exits(&[2]).says("did you mean \"word\"");
    there("runs --status committed").succeeds().says("a \"b\"").never_says("refused");
    there("log --search hello").succeeds().says("hello .");
    there("stop 1").exits(&[2]).says("not running");
    there("clean").succeeds().says("nothing to clean");
    there("purge --keep 0 --older-than 0s").succeeds().says("removed 2 runs");
    sandbox.set_env("LONGSHORE_TOKEN", "wrong");
    there("runs").exits(&[2]).says("token");
}

fn an_unanswered_start_is_in_doubt(sandbox: &Sandbox) {
    let listener = TcpListener::bind((HOST, 0)).unwrap();
    let run = format!("run job.yaml --server http://{}", listener.local_addr().unwrap());
    let server = thread::spawn(move || {
        for answer in ["", "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\n[]", ""] {
            let (mut client, _) = listener.accept().unwrap();
            BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
            client.write_all(answer.as_bytes()).unwrap();
        }
    });
    sandbox.set_env("LONGSHORE_TOKEN", &new_password());
    sandbox.run(&run).exits(&[2]).says("cannot ask");
    sandbox.run(&run).exits(&[3]).says("may have started");
    server.join().unwrap();
}

fn noting_schedule(sandbox: &Sandbox, options: &str) {
    let script = "echo $0 >> notes; while [ -e hold ]; do sleep 0.02; done";
    sandbox.write(
        "jobs/note.yaml",
        &format!("params: {{at: ''}}\nsteps: {{a: {{type: command, run: [sh, -c, '{script}', '${{at}}']}}}}"),
    );
    sandbox.write(
        "jobs/schedules.yaml",
        &format!(
            "wrong: {{path: note.yaml, cron: often}}\nworse: {{missed: never}}\nown: {{path: note.yaml, {options}}}"
        ),
    );
}

fn notes(sandbox: &Sandbox) -> Vec<String> {
    fs::read_to_string(sandbox.path("jobs/notes")).unwrap_or_default().lines().map(str::to_owned).collect()
}

fn schedules_never_overlap(sandbox: &Sandbox) {
    noting_schedule(sandbox, "cron: '* * * * * *', missed: skip, params: {at: '${time}'}");
    sandbox.write("jobs/hold", "");
    let mut server = Server::start(sandbox, "jobs");
    server.running.wait_for_words("no cron expression");
    server.running.wait_for_words("is skipped");
    assert_eq!(sandbox.ask("runs").as_array().unwrap().len(), 1);
    fs::remove_file(sandbox.path("jobs/hold")).unwrap();
    server.running.wait_until("the next run has come", || notes(sandbox).len() > 1);
    drop(server);
    wait_until("the last run has ended", || sandbox.ask("runs --status running") == json!([]));
}

fn schedules_outlast_a_restart(sandbox: &Sandbox) {
    noting_schedule(
        sandbox,
        "cron: 0 0 1 1 *, time_zone: Asia/Tokyo, missed: all, params: {at: '${previous_date:%mm-%dd} ${date:%yyyy}'}",
    );
    let mut server = Server::start(sandbox, "jobs");
    server.running.wait_for_words("no cron expression");
    let next = server.ask("/api/schedules", None)["schedules"][0]["next"].as_str().unwrap().to_owned();
    let year = next.strip_suffix("-12-31T15:00:00.000Z").unwrap().parse::<i32>().unwrap();
    // The second time, it is as if the server had been killed before it could note the runs that it had started.
    for _ in 0..2 {
        drop(server);
        edit_history(sandbox, &format!("update schedules set handled_until = unixepoch('{}-06-01') * 1000", year - 2));
        server = Server::start(sandbox, "jobs");
        server.running.wait_for_words(&format!(" {year}-01-01 00:00:00 JST"));
        wait_until("the runs have ended", || sandbox.ask("runs --status running") == json!([]));
        assert_eq!(notes(sandbox), [year - 1, year].map(|own| format!("12-31 {own}")));
    }
}

fn the_console_works_in_chromium(sandbox: &Sandbox) {
    need("chromium");
    sandbox.copy_examples();
    let server = Server::start(sandbox, "examples/warehouse");
    let outcome = sandbox.start_python("console.py", &format!("{} {}", server.url, server.token)).wait();
    // Its endless job would outlive a failure.
    sandbox.run("stop endless");
    outcome.succeeds();
}
