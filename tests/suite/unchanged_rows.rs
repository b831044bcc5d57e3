//! Leaving out unchanged rows early gives the same tables, rejects and counts as sending or sorting them all.

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::Value;

use crate::harness::random::seeded;
use crate::harness::{Sandbox, trials};

trials! {
    Postgres: [an_upsert_ends_as_if_it_had_sent_every_row, a_window_of_updates_meets_another_session],
    SqliteAndPostgres: [a_dimension_ends_as_if_every_key_had_been_sorted],
}

/// The counts of each stage in the last report, but for a stage named `reader` and the links to it.
fn counts(sandbox: &Sandbox) -> Vec<Value> {
    let report = sandbox.json("run.json");
    let stages = report["stages"].as_array().unwrap().iter().filter(|stage| stage["name"] != "reader");
    let fields = ["name", "rows_in", "rows_out", "filtered", "rejected", "counts"];
    let counts = stages.flat_map(|stage| fields.map(|field| stage[field].clone()));
    let counts: Vec<_> = counts.chain([report["warnings"].clone()]).collect();
    assert!(counts.iter().any(|count| count["unchanged"].is_u64()), "{report:#}");
    counts
}

const STORED_ROWS: usize = 24_000;
/// The sequence counts the values of a domain that reach the server.
const TYPES: &str = "
    create collation caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    create sequence sent;
    create domain counted as integer check (nextval('sent') > 0)";
const TABLE: &str = "
    drop table if exists t;
    create table t (code text collate caseless, id counted, padded char(4), note text collate caseless, amount numeric,
                    price numeric(9,2) check (price >= 0), ratio float8, token uuid, day date, unique (code, id));
    insert into t select 'k' || n % 7, n, 'ab', case when n % 5 > 0 then 'note' end, 1.50, n, 0,
                         'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', case when n % 500 = 0 then date 'infinity' end
                  from generate_series(1, $ROWS) n;
    analyze t;
    alter sequence sent restart";
/// A column and another value for it. Some are the stored value in another format, and some are refused.
const EDITS: [(usize, &str); 17] = [
    (0, "K1"),
    (0, ""),
    (1, "-1"),
    (2, "ab  "),
    (2, " ab"),
    (2, "abcde"),
    (3, "NOTE"),
    (3, "note "),
    (3, "\"\""),
    (3, ""),
    (4, "1.5"),
    (5, "0.001"),
    (6, "-0"),
    (6, "NaN"),
    (7, "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"),
    (7, "b0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    (8, "2026-01-01"),
];

/// The stored row with this number as a line of the input, with an edit if there is one of that number.
fn line(number: usize, edit: usize) -> String {
    let code = format!("k{}", number % 7);
    let id = number.to_string();
    let note = if number.is_multiple_of(5) { "" } else { "note" };
    let mut fields = [&code, &id, "ab", note, "1.50", &id, "0", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", ""];
    // The server takes long to find a row that it refuses, so there are few.
    if number % 9_000 == 1_000 {
        fields[5] = "-1";
    }
    if let Some((column, value)) = EDITS.get(edit) {
        fields[*column] = value;
    }
    fields.join(",")
}

fn an_upsert_ends_as_if_it_had_sent_every_row(sandbox: &Sandbox) {
    sandbox.db().execute(TYPES);
    let rounds = [
        ("method: upsert, duplicates: last", "--partitions 2"),
        ("method: update, duplicates: first", "--partitions 1 --memory 16MiB"),
        ("method: upsert, duplicates: reject", "--partitions 3 --memory 16MiB"),
    ];
    let edits = vec(prop_oneof![1 => 0..EDITS.len(), 30 => Just(usize::MAX)], STORED_ROWS + 300);
    let repeats = vec((1..STORED_ROWS, 0..2 * EDITS.len()), 300);
    for ((options, flags), (edits, repeats)) in rounds.into_iter().zip(seeded((edits, repeats), rounds.len())) {
        let lines = (1..).zip(edits).skip(100).chain(repeats).map(|(number, edit)| line(number, edit));
        sandbox.write_rows("in.csv", "code,id,padded,note,amount,price,ratio,token,day", lines);
        let run = |more_options: &str| {
            sandbox.db().execute(&TABLE.replace("$ROWS", &STORED_ROWS.to_string()));
            let job = format!(
                "stages:
  source: {{type: read_file, path: in.csv,
           columns: {{code: text, id: text, padded: text, note: text, amount: text, price: text, ratio: text, token: text, day: text}}}}
  target: {{type: write_db, input: source, db: \"$DB\", table: t, keys: [code, id], {options}{more_options}}}
  bad: {{type: write_file, input: target.rejects, path: bad.csv}}\n"
            );
            sandbox.write("job.yaml", &job);
            sandbox.run(&format!("run job.yaml --report run.json {flags}")).succeeds();
            let table = sandbox.db().query("select t::text from t order by 1");
            let sent: usize = sandbox.db().query("select last_value from sent")[0].parse().unwrap();
            (table, sandbox.read("bad.csv"), counts(sandbox), sent)
        };
        let (table, rejects, counts, sent) = run("");
        // With `commit_every`, every row is sent.
        let (plain_table, plain_rejects, plain_counts, plain_sent) = run(", commit_every: 1000000");
        assert_eq!(counts, plain_counts, "{options}");
        assert_eq!(rejects, plain_rejects, "{options}");
        assert!(table == plain_table, "the tables differ with {options}");
        assert!(sent < plain_sent / 2, "{options}: {sent} and {plain_sent} rows");
    }
}

/// Most of the window's rows are updates, so the server updates before it compares.
fn a_window_of_updates_meets_another_session(sandbox: &Sandbox) {
    sandbox.db().execute(
        "create table t (id integer primary key, n integer); insert into t select id, 0 from generate_series(1, 6000) id",
    );
    sandbox.write_rows("in.csv", "id,n", (1..=7_000).map(|id| format!("{id},{}", u8::from(id > 500))));
    let mut other = sandbox.postgres().session();
    other
        .batch_execute("begin; delete from t where id = 1001; update t set n = id - 1001 where id in (1002, 1003)")
        .unwrap();
    let mut run = sandbox.start("copy in.csv $DB --table t --method upsert");
    run.wait_until("the upsert waits for a row", || sandbox.postgres().someone_waits_for_a_lock());
    other.batch_execute("commit").unwrap();
    run.wait().succeeds().says("1,001 inserted, 5,498 updated, 501 unchanged");
    assert_eq!(sandbox.db().query("select count(*), sum(n) from t"), ["7000|6500"]);
}

fn a_dimension_ends_as_if_every_key_had_been_sorted(sandbox: &Sandbox) {
    const KEYS: usize = 1_500;
    const NIGHTS: usize = 5;
    let option_sets = [
        r#"on_absent: expire, expire_at: "${day}", max_absent: 40%"#,
        "intervals: closed, open_end: none, unknown_members: [3, 5]",
    ];
    // For each key: what becomes of it tonight, and a number to do that with.
    let nights = seeded(vec((0..24_u8, 0..3_u8), KEYS), NIGHTS * option_sets.len());
    for (options, nights) in option_sets.into_iter().zip(nights.chunks(NIGHTS)) {
        sandbox.db().execute("drop table if exists quick; drop table if exists plain");
        // The columns of types 1, 2 and 3, the one in no list, and the day. A value of 0 is NULL.
        let mut latest = vec![[1_u8; 5]; KEYS];
        for (night, events) in (0..).zip(nights) {
            let today = 10 + 3 * night;
            let mut lines = Vec::new();
            for (id, (values, &(event, number))) in latest.iter_mut().zip(events).enumerate() {
                let mut send = |values: &[u8; 5]| {
                    let text = |value: &u8| if *value == 0 { String::new() } else { value.to_string() };
                    let texts: Vec<_> = values[..4].iter().map(text).collect();
                    lines.push(format!("{id},{},2026-01-{:02}", texts.join(","), values[4]));
                };
                match event {
                    // One value changes: today, at the time of the last row, or earlier than that.
                    0..12 => {
                        values[usize::from(event % 4)] = number;
                        values[4] = [today, values[4], 2 + number][usize::from(event / 4)];
                    }
                    12 => continue,
                    13 => send(&[number, number, number, number, today - number]),
                    14..18 => values[4] = today,
                    _ => {}
                }
                send(values);
            }
            sandbox.write_rows("in.csv", "id,one,two,three,carried,seen", lines);
            let run = |table: &str, reader: &str| {
                let job = format!(
                    "params: {{day: {{type: date}}}}\nstages:
  source: {{type: read_file, path: in.csv,
           columns: {{id: integer, one: integer, two: char(3), three: text, carried: integer, seen: date}}}}
  dim: {{type: scd, input: source, db: \"$DB\", table: {table}, keys: [id], surrogate_key: sk, type1: [one], type2: [two],
        type3: {{three: former}}, as_of: seen, {options}}}\n{reader}"
                );
                sandbox.write("job.yaml", &job);
                let flags = ["--partitions 1", "--partitions 3 --memory 4MiB"][usize::from(night % 2)];
                sandbox.run(&format!("run job.yaml -p day=2026-01-{today} --report run.json {flags}")).succeeds();
                (counts(sandbox), sandbox.db().query(&format!("select * from {table} order by sk")))
            };
            let (counts, table) = run("quick", "");
            // With a reader of the main port, every key is sorted.
            let (plain_counts, plain_table) =
                run("plain", "  reader: {type: write_file, input: dim, path: keyed.csv}\n");
            assert_eq!(counts, plain_counts, "night {night} with {options}");
            assert!(table == plain_table, "the tables differ after night {night} with {options}");
        }
    }
}
