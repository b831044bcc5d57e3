//! A password goes in by every way, also mistyped, and comes out by none. `cluster::access` has the workers.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::sandbox::files_under;
use crate::harness::{Sandbox, trials};
use crate::serving::Server;

trials! {
    NoDatabase: [in_the_url_of_a_database, in_the_url_of_a_file, in_a_faulty_file, in_a_parameter, for_a_notice, in_a_login],
    Postgres: [a_login_gives_the_user_and_the_password],
    EachDatabase: [through_a_sequence_and_its_processes],
}

/// Each password has these at its ends, so that one which is half covered is found too.
const PARTS: [&str; 2] = ["hunter", "zebra"];
const AWKWARD: &str = "hunter$x@:/#'y zebra";

#[track_caller]
fn assert_clean(place: &str, text: &str) {
    let line = text.split(['\n', '\0']).find(|line| PARTS.iter().any(|part| line.contains(part)));
    assert!(line.is_none(), "{place} shows a password: {line:?}");
}

#[track_caller]
fn run(sandbox: &Sandbox, arguments: &str, statuses: &[i32]) {
    let outcome = sandbox.run(arguments);
    assert_clean(arguments, &format!("{}\n{}", outcome.exits(statuses).stdout, outcome.stderr));
}

/// The history and all else in `LONGSHORE_HOME`, and the reports and rejects, which go to `out/`.
fn stored(sandbox: &Sandbox) -> Vec<(String, String)> {
    let folders = [".home", "out"].map(|name| sandbox.path(name));
    let files = folders.iter().filter(|folder| folder.exists()).flat_map(|folder| files_under(folder));
    let text = |path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    files.map(|path| (path.display().to_string(), text(path))).collect()
}

/// Each way to look at a file in `jobs/`, and to run it.
fn try_out(sandbox: &Sandbox, server: &Server, file: &str, flags: &str, statuses: &[i32]) {
    for command in ["check", "explain", "run --report out/run.json"] {
        run(sandbox, &format!("{command} jobs/{file} {flags}"), statuses);
    }
    assert_clean("the report", &sandbox.read("out/run.json"));
    assert_clean("/api/file", &server.text(&format!("/api/file?path={file}"), None));
    assert_clean("/api/inspect", &server.text("/api/inspect", Some(json!({"path": file}))));
    assert_clean("/api/status", &server.text("/api/status", None));
}

fn start_server(sandbox: &Sandbox) -> Server {
    sandbox.write("jobs/in.csv", "id\n1\n");
    Server::start(sandbox, "jobs")
}

fn nothing_is_kept(sandbox: &Sandbox, server: &Server) {
    assert!(sandbox.ask("runs")[0].is_object(), "no run was recorded");
    ["runs --json", "status", "log --search e"].iter().for_each(|command| run(sandbox, command, &[0]));
    for route in ["/api/runs", "/api/log?search=e", "/api/jobs", "/api/schedules", "/metrics"] {
        assert_clean(route, &server.text(route, None));
    }
    stored(sandbox).iter().for_each(|(name, text)| assert_clean(name, text));
}

/// The port of a server that hangs up on everyone.
fn rude_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    port
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap().into_owned()
}

fn in_the_url_of_a_database(sandbox: &Sandbox) {
    let server = start_server(sandbox);
    let host = format!("127.0.0.1:{}", rude_server());
    let stages =
        |db: &str| format!("stages:\n  s:\n    type: read_db\n    db: {db}\n    table: t\n    connect_retries: 0\n");
    sandbox.write("jobs/given.yaml", &format!("params: {{dw: {{}}}}\n{}", stages("${dw}")));
    sandbox.write("jobs/named.yaml", &stages("dw"));
    for url in [
        format!("postgres://etl:{AWKWARD}@{host}/dw"),
        format!("postgres://{host}/dw?password=hunter;@zebra"),
        format!("postgres:/etl:hunter@{host}/dw"),
        format!("oracle://etl:{AWKWARD}@{host}/dw"),
        format!("oracle://etl/hunter@{host}/dw"),
        format!("jdbc:oracle:thin:etl/hunter@{host}/dw"),
        "odbc:DSN=absent;PWD=hunter & zebra;UID=etl".to_owned(),
        "odbc:DSN=absent;PWD={hunter}};zebra};AuthToken=zebra".to_owned(),
        "odbc:DSN=absent;PWD=hunter;zebra;UID=etl".to_owned(),
        "DSN=absent;PWD=hunter zebra".to_owned(),
    ] {
        let word = quoted(&url);
        let scalar = json!(url).to_string();
        run(sandbox, &format!("copy {word} out/t.csv --table t --connect-retries 0 --rejects out/bad.csv"), &[2]);
        run(sandbox, &format!("copy jobs/in.csv {word} --table t --print-job"), &[0, 2]);
        run(sandbox, &format!("run jobs/given.yaml -p dw={word}"), &[2]);
        sandbox.write("jobs/connections.yaml", &format!("dw: {scalar}"));
        run(sandbox, "run jobs/named.yaml", &[2]);
        sandbox.write("jobs/written.yaml", &stages(&scalar));
        try_out(sandbox, &server, "written.yaml", "", &[2]);
    }
    run(sandbox, "copy etl/hunter@orcl out/t.csv", &[2]);
    nothing_is_kept(sandbox, &server);
}

fn job_reading(db: &str) -> String {
    format!(
        "params: {{a: {{}}}}
stages:
  rows: {{type: read_db, db: '{db}', query: select 1 as id, connect_retries: 0}}
  file: {{type: write_file, input: rows, path: one.csv}}"
    )
}

fn in_a_login(sandbox: &Sandbox) {
    let server = start_server(sandbox);
    let host = format!("127.0.0.1:{}", rude_server());
    for (db, value) in [
        (format!("postgres://${{a}}@{host}/dw"), format!("etl:{AWKWARD}")),
        (format!("oracle://${{a}}@{host}/dw"), "etl/hunter".to_owned()),
        ("postgres://${a}".to_owned(), format!("etl:hunter@{host}/dw")),
    ] {
        sandbox.write("jobs/job.yaml", &job_reading(&db));
        try_out(sandbox, &server, "job.yaml", &format!("-p a={}", quoted(&value)), &[2]);
    }
    nothing_is_kept(sandbox, &server);
}

fn a_login_gives_the_user_and_the_password(sandbox: &Sandbox) {
    sandbox.write("job.yaml", &job_reading(&sandbox.expand("postgres://^@$HOST:$PORT/$DATABASE").replace('^', "${a}")));
    sandbox.run("run job.yaml -p a=$USER:$PASSWORD --report out/run.json").succeeds();
    assert_eq!(sandbox.read("one.csv"), "id\n1\n");
    run(sandbox, "run job.yaml -p a=$USER:hunter/zebra", &[2]);
    for (place, text) in stored(sandbox) {
        assert_clean(&place, &text.replace(&sandbox.expand("$PASSWORD"), PARTS[0]));
    }
}

fn in_the_url_of_a_file(sandbox: &Sandbox) {
    let server = start_server(sandbox);
    let host = format!("127.0.0.1:{}", rude_server());
    for url in [
        format!("ftp://etl:hunter$x@:#'zebra@{host}/a.csv"),
        format!("ftp://etl:hunter/zebra@{host}/a.csv"),
        format!("ftp://{host}?hunter=zebra@{host}/a.csv"),
        format!("ftp://etl@{host}/a.csv?password=hunter"),
        format!("sftp://etl:hunter#zebra@{host}/a.csv"),
        format!("s3://id:hunter/zebra@bucket/a.csv?endpoint=http://{host}"),
        format!("s3://bucket/a.csv?endpoint=http://{host}&secret=hunter"),
    ] {
        run(sandbox, &format!("copy jobs/in.csv {} --print-job", quoted(&url)), &[0, 2]);
        sandbox.write("jobs/job.yaml", &format!("stages:\n  s: {{type: read_file, path: {}}}", json!(url)));
        try_out(sandbox, &server, "job.yaml", "", &[2]);
    }
    nothing_is_kept(sandbox, &server);
}

/// The lines around a mistake are shown.
fn in_a_faulty_file(sandbox: &Sandbox) {
    let server = start_server(sandbox);
    for text in [
        "params:\n  api_token: hunter zebra\n  day: {type: never}\nstages:",
        "params:\n  db_password:\n    default: 'hunter''zebra'\n    typ: text\nstages:",
        "params: {day: 1, client_secret: {type: integer, default: hunter}}\nstages: [",
        "params:\n  api_token: |\n    hunter\n    zebra\n wrong: 1\nstages:",
        "params:\n  db_password: \"hunter zebra\nstages:\n  s: {}",
        "stages:\n  s:\n    type: read_db\n    password: hunter zebra",
        "stages:\n  s: {type: read_db, db: postgres://etl:hunter,zebra@localhost/dw}",
        "steps:\n  s: {type: command, rnu: [ls], env: {API_TOKEN: hunter}}",
        "steps:\n  s: {type: notify, subjet: a, webhook: 'https://localhost/services/hunter'}",
    ] {
        sandbox.write("jobs/job.yaml", text);
        try_out(sandbox, &server, "job.yaml", "", &[2]);
    }
    sandbox.write("jobs/job.yaml", "stages: {s: {type: read_db, db: dw, table: t}}");
    for text in
        ["dw: {url: 'sqlite:a', password: hunter}", "dw: {url: 'sqlite:a', password_env: hunter!}", "dw: \"hunter"]
    {
        sandbox.write("jobs/connections.yaml", text);
        try_out(sandbox, &server, "job.yaml", "", &[2]);
    }
    nothing_is_kept(sandbox, &server);

    sandbox.write(
        "jobs/plain.yaml",
        "params:\n  db_password: {type: text}\n  api_token:\n    type: text\nstages:\n  secrets:\n    columns: {token: text}",
    );
    let file = server.ask("/api/file?path=plain.yaml", None);
    assert!(file["revision"].is_string(), "a file without a secret can be saved: {file}");
}

fn in_a_parameter(sandbox: &Sandbox) {
    let server = start_server(sandbox);
    sandbox.run("copy jobs/in.csv sqlite:jobs/dw.db --table t").succeeds();
    for (kind, rest, status) in [
        ("integer", "stages: {s: {type: read_file, path: in.csv}}", 2),
        ("text", "stages: {s: {type: read_file, path: '${api_token}'}}", 2),
        ("text", "stages: {s: {type: read_db, db: 'sqlite:dw.db', query: 'select ${api_token} as a'}}", 0),
        ("text", "steps: {s: {type: command, run: [printenv, A], env: {A: '${api_token}'}}}", 0),
        ("text", "steps: {s: {type: command, run: [echo, '${api_token}']}}", 0),
    ] {
        sandbox.write("jobs/job.yaml", &format!("params: {{api_token: {{type: {kind}}}}}\n{rest}"));
        for value in [AWKWARD.to_owned(), format!("hunter{:x>200}", "zebra")] {
            try_out(sandbox, &server, "job.yaml", &format!("-p api_token={}", quoted(&value)), &[status]);
        }
    }
    run(sandbox, "run jobs/job.yaml api_token=hunter", &[2]);
    nothing_is_kept(sandbox, &server);
}

fn for_a_notice(sandbox: &Sandbox) {
    let server = start_server(sandbox);
    let host = format!("127.0.0.1:{}", rude_server());
    for options in [
        format!("to: ops@example.org, smtp: 'smtp://etl:hunter%20zebra@{host}'"),
        format!("to: ops@example.org, smtp: 'smtp://etl:hunter/zebra@{host}'"),
        format!("to: ops@example.org, smtp: 'smtp://{host}?hunter@{host}'"),
        format!("webhook: 'http://etl:hunter@{host}/services/zebra'"),
    ] {
        sandbox.write("jobs/tell.yaml", &format!("steps:\n  s: {{type: notify, {options}}}"));
        try_out(sandbox, &server, "tell.yaml", "", &[0, 1, 2]);
    }
    nothing_is_kept(sandbox, &server);
}

/// Here the login works, and the harness looks for its password in what each run prints.
fn through_a_sequence_and_its_processes(sandbox: &Sandbox) {
    assert!(Command::new("mkfifo").arg(sandbox.path("held.csv")).status().unwrap().success());
    sandbox.write("in.csv", "id\n1\nx\n");
    sandbox.write(
        "job.yaml",
        "params: {dw: {}, file: {}, api_token: {}}
stages:
  rows: {type: read_file, path: '${file}', columns: {id: integer}}
  table: {type: write_db, input: rows, db: '${dw}', table: t}
  bad: {type: write_file, input: rows.rejects, path: out/bad.csv}",
    );
    let step = |file| format!("type: job, path: job.yaml, params: {{dw: '${{dw}}', file: {file}, api_token: hunter}}");
    let steps = format!("load: {{{}}}, held: {{after: load, {}}}", step("in.csv"), step("held.csv"));
    sandbox.write("night.yaml", &format!("params: {{dw: {{}}}}\nsteps: {{{steps}}}"));
    let mut night = sandbox.start("run night.yaml -p dw=$DB --report out/night.json");
    night.wait_until("its second job runs", || sandbox.ask("runs").as_array().unwrap().len() == 3);

    let mut places = command_lines_below(night.id());
    assert!(places.iter().any(|(_, line)| line.contains("job.yaml")), "{places:?}");
    night.signal(Signal::TERM);
    night.wait().exits(&[3]).never_says("hunter");
    assert_eq!(sandbox.db().query("select id from t"), ["1"]);
    places.extend(stored(sandbox));
    for (place, text) in places {
        assert_clean(&place, &text.replace(&sandbox.expand("$PASSWORD"), PARTS[0]));
    }
}

fn command_lines_below(parent: u32) -> Vec<(String, String)> {
    let line = |folder: std::path::PathBuf| {
        let is_child = fs::read_to_string(folder.join("status")).ok()?.contains(&format!("\nPPid:\t{parent}\n"));
        Some((folder.display().to_string(), is_child.then(|| fs::read_to_string(folder.join("cmdline")).ok())??))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| line(entry.path())).collect()
}
