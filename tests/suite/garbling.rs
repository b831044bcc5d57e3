//! Seeded jumbles for what reads triggers, lengths of time, schedules and the API's requests.

use longshore_director::api::Purge;
use longshore_job::Document;
use longshore_model::secret::mask_with;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::harness::random::seeded;
use crate::harness::{Sandbox, trials};
use crate::serving::Server;

trials! {
    NoDatabase: [lengths_of_time, triggers, schedules, requests, text_around_passwords],
}

/// Up to `most` of the pieces, which have `|` between them, in any order.
fn jumble(pieces: &'static str, most: usize) -> impl Strategy<Value = String> {
    vec(select(Vec::from_iter(pieces.split('|'))), 0..=most).prop_map(|pieces| pieces.concat())
}

#[track_caller]
fn assert_mixed(taken: usize, all: usize) {
    assert!(taken > all / 50 && taken < all, "{taken} of {all} were taken, which tests only one side");
}

/// What is taken keeps its length on the way to a server.
fn lengths_of_time(_: &Sandbox) {
    let pieces = "1|30|0|999999999|18446744073709551615s|1000ms|1ns|s|m|h|d|y|7d|1h|.5|-|+| |µs|é";
    let read = |text: &Value| serde_json::from_value::<Purge>(json!({"older_than": text})).ok()?.older_than;
    assert!(read(&json!("18446744073709551615s 1000ms")).is_none());
    let texts = seeded(jumble(pieces, 4), 5000);
    let taken = Vec::from_iter(texts.iter().filter_map(|text| read(&json!(text))));
    for span in taken.iter().filter(|span| span.0.as_secs() < 1 << 50) {
        assert_eq!(read(&json!(span)).map(|again| again.0), Some(span.0));
    }
    assert_mixed(taken.len(), texts.len());
}

fn triggers(sandbox: &Sandbox) {
    let trigger = (select(&["a", "a", "a", "b", "A", "", "é"][..]), jumble(".ok|.failed|.otherwise|.always|.| |${", 2));
    let all = seeded(trigger.prop_map(|(step, rest)| format!("{step}{rest}")), 40);
    let mut taken = 0;
    for after in &all {
        let steps = json!({"a": {"type": "sequencer"}, "b": {"type": "sequencer", "after": [after]}});
        sandbox.write("s.yaml", &format!("steps: {steps}"));
        let is_right = ["a", "a.ok", "a.failed", "a.otherwise", "a.always"].contains(&after.as_str());
        sandbox.run("check s.yaml").exits(&[if is_right { 0 } else { 2 }]).never_says("internal error");
        taken += usize::from(is_right);
    }
    assert_mixed(taken, all.len());
}

/// Each is listed or has its trouble, whatever the others are like.
fn schedules(sandbox: &Sandbox) {
    let odd = jumble("*|1|0|7|31|60|256|/|-|,|L|W|#|?|+|MON|DEC|@daily|é", 3);
    let field = prop_oneof![5 => select(&["*", "1", "2-5", "*/2"][..]).prop_map(str::to_owned), 1 => odd];
    let value = prop_oneof![3 => Just("${date}".to_owned()), 1 => jumble("${|}|time|date|:|%yyyy|%Y|%|$|é", 5)];
    let all = seeded((vec(field, 5..=6), value), 200);
    let entries = all.iter().enumerate().map(|(number, (cron, value))| {
        format!(
            "s{number}: {}\n",
            json!({"path": "a.yaml", "cron": cron.join(" "), "params": {"a": value}, "paused": true})
        )
    });
    sandbox.write("jobs/schedules.yaml", &entries.collect::<String>());
    let server = Server::start(sandbox, "jobs");
    let answer = server.ask("/api/schedules", None);
    let count = |key| answer[key].as_array().unwrap_or_else(|| panic!("{answer}")).len();
    assert_eq!(count("schedules") + count("troubles"), all.len());
    assert_mixed(count("schedules"), all.len());
    server.stop();
}

fn requests(sandbox: &Sandbox) {
    const ROUTES: [(&str, bool, &[&str]); 11] = [
        ("runs", false, &["job", "file", "status", "before", "limit"]),
        ("status", false, &["run"]),
        ("log", false, &["run", "search", "level", "after"]),
        ("file", false, &["path"]),
        ("stop", true, &["run"]),
        ("reset", true, &["run"]),
        ("purge", true, &["job", "older_than", "keep"]),
        ("run", true, &["path", "parameters", "resume"]),
        ("save", true, &["path", "text", "revision"]),
        ("inspect", true, &["path", "text", "preview"]),
        ("suggest", true, &["before", "after"]),
    ];
    const JOB: &str = "stages:\n  a: {type: generate, rows: 1, columns: {x: 1 + 'é'}}";
    sandbox.write("jobs/a.yaml", JOB);
    sandbox.run("run jobs/a.yaml").exits(&[2]);
    let part = (0..=JOB.len(), any::<bool>()).prop_map(|(at, is_start)| {
        let (start, end) = JOB.split_at(JOB.floor_char_boundary(at));
        if is_start { start } else { end }.to_owned()
    });
    let value = prop_oneof![
        4 => jumble("a|a.yaml|1|-|9223372036854775807|d|error|%|_|'|/|\0|\u{feff}|é", 2).prop_map(|own| json!(own)),
        2 => part.prop_map(|own| json!(own)),
        1 => select(vec![json!(null), json!(0), json!(-1), json!(u64::MAX), json!([]), json!({}), json!({"run": 1})]),
    ];
    let all = seeded((select(&ROUTES[..]), vec(proptest::option::weighted(0.8, value), 5)), 400);
    let server = Server::start(sandbox, "jobs");
    let mut taken = 0;
    for ((route, is_post, names), values) in &all {
        let fields = names.iter().zip(values).filter_map(|(name, value)| Some(((*name).to_owned(), value.clone()?)));
        let pair = |(name, value): (String, Value)| {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            format!("{name}={}", String::from_iter(text.bytes().map(|byte| format!("%{byte:02X}"))))
        };
        let answer = match is_post {
            true => server.ask(&format!("/api/{route}"), Some(Value::Object(fields.collect()))),
            false => server.ask(&format!("/api/{route}?{}", Vec::from_iter(fields.map(pair)).join("&")), None),
        };
        let text = answer.to_string();
        assert!(!text.contains("internal error") && !text.contains("panicked"), "{route} {values:?}: {text}");
        taken += usize::from(answer.get("help").is_none());
    }
    assert_mixed(taken, all.len());
    server.stop();
}

/// An excerpt marks its place by bytes, so covering must move none.
fn text_around_passwords(_: &Sandbox) {
    let pieces = "params:|api_token:|password|PWD=|default:|odbc:|oracle:|://|:|/|@|;|?|=|{|}|'|\"| |  |\n|\r\n|İ|é|x";
    let texts = seeded(jumble(pieces, 12), 5000);
    let mut changed = 0;
    for text in &texts {
        assert_eq!(mask_with(text, |password| "*".repeat(password.len())).len(), text.len(), "{text:?}");
        let covered = Document::new("", text).text_without_secrets();
        assert_eq!(covered.contains('*'), covered != *text, "{text:?}");
        changed += usize::from(covered != *text);
    }
    assert_mixed(changed, texts.len());
}
