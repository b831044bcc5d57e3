//! The steps of a `.case` file. docs/testing.md describes them.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::Value;

use super::Sandbox;
use super::csv::{Table, assert_same_rows};
use super::process::Outcome;

pub enum Step {
    File { name: String, escaped: bool, compression: Option<Compression> },
    Repeat { name: String, times: usize },
    Cut { name: String, bytes: usize },
    Certificates,
    Env,
    Sql,
    Run { statuses: Vec<i32>, arguments: String },
    Csv { name: String, ordered: bool, some: bool },
    Text { name: String, escaped: bool },
    Json { name: String },
    Query { sql: String },
    Tables,
    Files,
    Absent { name: String },
}

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Step {
    pub fn parse(line: &str) -> Option<Self> {
        let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
        let words: Vec<_> = rest.split_whitespace().collect();
        let name = words.first().copied().unwrap_or_default().to_owned();
        let flags = words.get(1..).unwrap_or_default();
        let flags_among = |known: &[&str]| flags.iter().all(|flag| known.contains(flag));
        Some(match (verb, words.as_slice()) {
            ("@file", [_, ..]) if flags_among(&["escaped", "gzip", "zstd"]) => {
                let compression = flags.contains(&"gzip").then_some(Compression::Gzip);
                let compression = compression.or(flags.contains(&"zstd").then_some(Compression::Zstd));
                Self::File { name, escaped: flags.contains(&"escaped"), compression }
            }
            ("@repeat", [_, times]) => Self::Repeat { name, times: times.parse().ok()? },
            ("@cut", [_, bytes]) => Self::Cut { name, bytes: bytes.parse().ok()? },
            ("@certificates", []) => Self::Certificates,
            ("@env", []) => Self::Env,
            ("@sql", _) => Self::Sql,
            ("@run", [statuses, _, ..]) => Self::Run {
                statuses: statuses.split(',').map(|status| status.parse().ok()).collect::<Option<_>>()?,
                arguments: rest.split_once(' ')?.1.to_owned(),
            },
            ("@csv", [_, ..]) if flags_among(&["ordered", "some"]) => {
                Self::Csv { name, ordered: flags.contains(&"ordered"), some: flags.contains(&"some") }
            }
            ("@text", [_, ..]) if flags_among(&["escaped"]) => Self::Text { name, escaped: !flags.is_empty() },
            ("@json", [_]) => Self::Json { name },
            ("@query", [_, ..]) => Self::Query { sql: rest.to_owned() },
            ("@tables", []) => Self::Tables,
            ("@files", []) => Self::Files,
            ("@absent", [_]) => Self::Absent { name },
            _ => return None,
        })
    }

    pub fn perform(&self, sandbox: &Sandbox, body: &str, partitions: usize) {
        let lines: Vec<_> = body.lines().map(str::to_owned).collect();
        match self {
            Self::File { name, escaped, compression } => {
                let bytes = if *escaped { unescape(body) } else { format!("{body}\n").into_bytes() };
                match compression {
                    Some(compression) => append(sandbox, name, &compression.apply(&bytes)),
                    None => sandbox.write_bytes(name, &bytes),
                }
            }
            Self::Repeat { name, times } => {
                let text: String = (1..=*times).map(|n| body.replace("$N", &n.to_string()) + "\n").collect();
                append(sandbox, name, text.as_bytes());
            }
            Self::Cut { name, bytes } => {
                let whole = sandbox.bytes(name);
                sandbox.write_bytes(name, &whole[..whole.len() - bytes]);
            }
            Self::Certificates => {
                let server = sandbox.profile().server().expect("the profile has no server");
                for name in ["ca.crt", "other-ca.crt", "client.crt", "client.key"] {
                    sandbox.write_bytes(name, &server.file(&format!("tls/{name}")));
                }
            }
            Self::Env => {
                for (name, value) in lines.iter().map(|line| line.split_once('=').expect("expected NAME=VALUE")) {
                    sandbox.set_env(name, value);
                }
            }
            Self::Sql => sandbox.db().execute(body),
            Self::Run { statuses, arguments } => run(sandbox, arguments, partitions, statuses, &lines),
            Self::Csv { name, ordered, some } => {
                compare_csv(&sandbox.csv(name), Table::parse(&format!("{body}\n")), *ordered, *some);
            }
            Self::Text { name, escaped: true } => {
                assert_eq!(sandbox.bytes(name).escape_ascii().to_string(), unescape(body).escape_ascii().to_string());
            }
            Self::Text { name, .. } => assert_eq!(sandbox.read(name), format!("{body}\n")),
            Self::Json { name } => compare_json(&sandbox.json(name), &lines),
            Self::Query { sql } => assert_same_rows(&sandbox.db().query(&sandbox.expand(sql)), &lines),
            Self::Tables => assert_eq!(sandbox.db().tables(), lines),
            Self::Files => assert_eq!(sandbox.files(), lines),
            Self::Absent { name } => assert!(!sandbox.path(name).exists(), "it exists"),
        }
    }
}

impl Compression {
    fn apply(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(bytes).unwrap();
                encoder.finish().unwrap()
            }
            Self::Zstd => zstd::encode_all(bytes, 0).unwrap(),
        }
    }
}

fn append(sandbox: &Sandbox, name: &str, bytes: &[u8]) {
    let before = fs::read(sandbox.path(name)).unwrap_or_default();
    sandbox.write_bytes(name, &[&before, bytes].concat());
}

/// Line breaks are dropped; `\n`, `\r`, `\t`, `\\` and `\xHH` give bytes.
fn unescape(text: &str) -> Vec<u8> {
    let mut source = text.bytes().filter(|&byte| byte != b'\n');
    let mut bytes = Vec::new();
    while let Some(byte) = source.next() {
        bytes.push(match (byte, if byte == b'\\' { source.next() } else { None }) {
            (byte, None) | (_, Some(byte @ b'\\')) => byte,
            (_, Some(b'n')) => b'\n',
            (_, Some(b'r')) => b'\r',
            (_, Some(b't')) => b'\t',
            (_, Some(b'x')) => hex::decode(source.by_ref().take(2).collect::<Vec<_>>()).unwrap()[0],
            (_, Some(other)) => panic!("unknown escape \\{}", char::from(other)),
        });
    }
    bytes
}

/// With that many partitions, if the command moves data and does not choose for itself.
pub fn run_in_partitions(sandbox: &Sandbox, arguments: &str, partitions: usize) -> Outcome {
    let moves_data = arguments.starts_with("run ") || arguments.starts_with("copy ");
    let partitions =
        if arguments.contains("--partitions") { String::new() } else { format!("--partitions {partitions}") };
    sandbox.run(&if moves_data {
        format!("{arguments} {partitions} {}", sandbox.run_flags)
    } else {
        arguments.to_owned()
    })
}

fn run(sandbox: &Sandbox, arguments: &str, partitions: usize, statuses: &[i32], messages: &[String]) {
    let outcome = run_in_partitions(sandbox, arguments, partitions);
    outcome.exits(statuses);
    for message in messages {
        match message.strip_prefix('!') {
            Some(forbidden) => outcome.never_says(forbidden),
            None => outcome.says(message),
        };
    }
}

pub fn compare_csv(got: &Table, mut expected: Table, ordered: bool, some: bool) {
    if !some {
        assert_eq!(got.header, expected.header, "the columns differ");
    }
    let mut rows = got.select(&expected.header);
    if !ordered {
        rows.sort();
        expected.rows.sort();
    }
    assert_same_rows(&rows, &expected.rows);
}

/// Each line is `a.b.c = JSON`. In a list, a part of the path is an element's `name`.
fn compare_json(document: &Value, lines: &[String]) {
    for line in lines {
        let (path, expected) = line.split_once(" = ").expect("expected PATH = JSON");
        let found = path.split('.').try_fold(document, |value, part| match value {
            Value::Array(elements) => elements.iter().find(|element| element["name"] == part),
            _ => value.get(part),
        });
        assert_eq!(found, Some(&serde_json::from_str(expected).unwrap()), "at {path} in {document:#}");
    }
}
