//! What holds of a dimension after any nights, and at any size.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::option::weighted;

use crate::harness::random::seeded;
use crate::harness::{Profile, Sandbox, trials};

trials! {
    EachDatabase: [late_rows_in_any_order, full_extracts, a_history_table, closed_intervals_with_no_end],
    SqliteAndPostgres: [a_small_delta_reads_only_its_keys],
    Sqlite: [a_dimension_of_ten_times_the_memory],
}

const OPEN: u32 = u32::MAX;

#[derive(Debug, Clone, PartialEq)]
struct Version {
    surrogate: String,
    from: u32,
    to: u32,
    is_current: bool,
    /// The columns of types 1, 2 and 3, and the previous value.
    values: Vec<String>,
}

type Dimension = BTreeMap<String, Vec<Version>>;

fn date(day: u32) -> String {
    (chrono::NaiveDate::from_ymd_opt(2026, 1, 1).unwrap() + chrono::Days::new(day.into())).to_string()
}

struct Nights {
    options: &'static str,
    /// Otherwise all rows of a night have its date.
    has_late_rows: bool,
    table: &'static str,
}

impl Nights {
    fn dimension(&self, lines: Vec<String>) -> Dimension {
        let day = |text: &str| (0..100).find(|day| text.starts_with(&date(*day)));
        let mut all = Dimension::new();
        let step = u32::from(self.options.contains("closed"));
        for line in lines {
            let fields: Vec<_> = line.split('|').collect();
            let from = day(fields[2]).unwrap();
            let to = day(fields[3]).map_or(OPEN, |day| day + step);
            let values = fields[5..].iter().map(ToString::to_string).collect();
            let version = Version { surrogate: fields[1].to_owned(), from, to, is_current: fields[4] == "Y", values };
            all.entry(fields[0].to_owned()).or_default().push(version);
        }
        all.values_mut().for_each(|versions| versions.sort_by_key(|version| version.from));
        all
    }

    fn check(&self, sandbox: &Sandbox) {
        const COLUMNS: [&str; 9] =
            ["id", "sk", "valid_from", "valid_to", "is_current", "one", "two", "three", "former"];
        let expires = self.options.contains("expire");
        let job = |shows: bool| {
            format!(
                "params: {{day: {{type: date}}}}\nstages:
  source: {{type: read_file, path: in.csv, columns: {{id: integer, one: integer, two: integer, three: integer, seen: date}}}}
  dim: {{type: scd, input: source, db: \"$DB\", table: dim, keys: [id], surrogate_key: sk, flag_values: [Y, N],
        type1: [one], type2: [two], type3: {{three: former}}, as_of: seen, {}}}
  keyed: {{type: write_file, input: dim, path: keyed.csv}}\n{}",
                self.options,
                if shows { "  shown: {type: write_file, input: dim.versions, path: versions.csv}\n" } else { "" }
            )
        };
        let lines = |name: &str, columns: &[&str]| -> Vec<String> {
            let line = |row: Vec<Option<String>>| {
                row.into_iter().map(|value| value.unwrap_or("NULL".into())).collect::<Vec<_>>().join("|")
            };
            sandbox.csv(name).select(columns).into_iter().map(line).collect()
        };
        let stored =
            || self.dimension(sandbox.db().query(&format!("select {} from {}", COLUMNS.join(", "), self.table)));
        let value = || weighted(0.8, 0..2_u8);
        let count = if matches!(sandbox.profile(), Profile::Sqlite | Profile::Postgres) { 12 } else { 4 };
        let mut before = Dimension::new();
        for (night, rows) in (0..).zip(seeded(vec((0..12_u8, [value(), value(), value()], 0..12_u32), 5..25), count)) {
            let today = 12 + 3 * night;
            let seen = |age: u32| if self.has_late_rows { today - age } else { today };
            let spelled = |value: Option<u8>, null: &str| value.map_or(null.to_owned(), |value| value.to_string());
            let line = |(id, values, age): &(u8, [Option<u8>; 3], u32)| {
                format!("{id},{},{}", values.map(|value| spelled(value, "")).join(","), date(seen(*age)))
            };
            sandbox.write_rows("in.csv", "id,one,two,three,seen", rows.iter().map(line));
            sandbox.set_env("LONGSHORE_BATCH_ROWS", ["1", "3", "1000"][night as usize % 3]);
            let run = |shows: bool| {
                sandbox.write("job.yaml", &job(shows));
                sandbox
                    .run(&format!(
                        "run job.yaml -p day={} --partitions {} --report run.json",
                        date(today),
                        1 + night % 4
                    ))
                    .succeeds();
                if shows {
                    assert_eq!(self.dimension(lines("versions.csv", &COLUMNS)), stored(), "the port, on night {night}");
                }
                (stored(), lines("keyed.csv", &["id", "seen", "sk"]))
            };
            let (after, keyed) = run(night % 2 == 0);
            assert_eq!(run(night % 2 == 1), (after.clone(), keyed.clone()), "the rerun of night {night}");
            let report = sandbox.json("run.json");
            let mut targets = report["stages"].as_array().unwrap().iter().filter(|stage| stage["type"] == "write_db");
            assert!(targets.all(|target| target["rows_in"] == 0), "the rerun of night {night} wrote: {report:#}");

            let latest: BTreeMap<_, _> =
                rows.iter().map(|(id, values, age)| ((id.to_string(), seen(*age)), values)).collect();
            assert_eq!(keyed.len(), rows.len());
            for ((id, day), values) in &latest {
                let version = after[id].iter().find(|own| (own.from..own.to).contains(day)).expect("no version holds");
                assert_eq!(version.values[1], spelled(values[1], "NULL"), "key {id} on day {day}: {:?}", after[id]);
                let own = format!("{id}|{}|{}", date(*day), version.surrogate);
                assert!(keyed.contains(&own), "{own} is not in {keyed:?}");
                if !self.has_late_rows {
                    assert_eq!(
                        [&version.values[0], &version.values[2]],
                        [0, 2].map(|at| spelled(values[at], "NULL")).each_ref()
                    );
                }
            }
            for (id, versions) in &after {
                let is_alive = !expires || latest.keys().any(|(own, _)| own == id);
                assert_is_a_history(id, versions, before.get(id).map_or(&[], Vec::as_slice), is_alive);
            }
            if self.table == "dim" {
                let surrogates: Vec<_> = after.values().flatten().map(|version| &version.surrogate).collect();
                assert_eq!(BTreeSet::from_iter(&surrogates).len(), surrogates.len());
            } else {
                let line = |(id, versions): (_, &Vec<Version>)| {
                    versions.last().map(|own| format!("{id}|{}|{}", own.surrogate, own.values.join("|")))
                };
                let current = sandbox.db().query("select id, sk, one, two, three, former from dim");
                assert_eq!(BTreeSet::from_iter(current), after.iter().filter_map(line).collect());
            }
            before = after;
        }
    }
}

/// `before` has the key's versions of the night before.
fn assert_is_a_history(id: &str, versions: &[Version], before: &[Version], is_alive: bool) {
    let shown = format!("{id}: {versions:?}");
    assert_eq!(versions.iter().filter(|version| version.is_current).count(), usize::from(is_alive), "{shown}");
    assert!(
        versions.iter().all(|version| version.from <= version.to && version.is_current == (version.to == OPEN)),
        "{shown}"
    );
    assert!(versions.is_sorted_by(|one, next| one.to <= next.from && one.values[0] == next.values[0]), "{shown}");
    for old in before {
        assert!(
            versions.iter().any(|version| (&version.surrogate, version.from) == (&old.surrogate, old.from)),
            "{old:?} is gone"
        );
    }
}

fn late_rows_in_any_order(sandbox: &Sandbox) {
    Nights { options: "on_absent: keep", has_late_rows: true, table: "dim" }.check(sandbox);
}

fn full_extracts(sandbox: &Sandbox) {
    Nights { options: r#"on_absent: expire, expire_at: "${day}""#, has_late_rows: false, table: "dim" }.check(sandbox);
}

fn a_history_table(sandbox: &Sandbox) {
    let options = r#"history_table: history, on_absent: expire, expire_at: "${day}""#;
    Nights { options, has_late_rows: true, table: "history" }.check(sandbox);
}

fn closed_intervals_with_no_end(sandbox: &Sandbox) {
    Nights { options: "intervals: closed, open_end: none", has_late_rows: true, table: "dim" }.check(sandbox);
}

/// `rows` generates the input.
fn job_on(rows: &str, options: &str) -> String {
    format!(
        "params: {{day: {{type: date}}}}\nstages:\n  rows: {{type: generate, {rows}}}\n  dim: {{type: scd, input: rows, \
         db: \"$DB\", table: dim, keys: [id], surrogate_key: sk, type2: [note], as_of: \"${{day}}\", {options}}}\n"
    )
}

/// Another key is broken, which only a run that reads it can tell.
fn a_small_delta_reads_only_its_keys(sandbox: &Sandbox) {
    let run = |rows: usize, note: u8, options: &str| {
        sandbox
            .write("job.yaml", &job_on(&format!("rows: {rows}, columns: {{id: '@INROWNUM', note: {note}}}"), options));
        sandbox.run(&format!("run job.yaml -p day=2026-01-0{note}"))
    };
    run(30_000, 1, "read: auto").succeeds();
    sandbox.db().execute("update dim set is_current = false where id = 30000");
    run(3_000, 2, "read: auto").succeeds();
    run(25_000, 3, "read: keys").succeeds();
    run(3_000, 4, "read: all").exits(&[1]).says("id=30000");
    run(25_000, 4, "read: auto").exits(&[1]).says("id=30000");
    assert_eq!(sandbox.db().query("select count(*), count(distinct sk) from dim"), ["58000|58000"]);
}

fn a_dimension_of_ten_times_the_memory(sandbox: &Sandbox) {
    const BUDGET_MIB: u64 = 16;
    let run = |rows: usize, day: u8| {
        let note = format!("Str('x', 1000) : (If Mod(@INROWNUM, 10) = 0 Then {day} Else 0)");
        let rows = format!("rows: {rows}, columns: {{id: \"Mod(@INROWNUM * 7919, 1000003)\", note: \"{note}\"}}");
        sandbox.write("job.yaml", &job_on(&rows, "on_absent: expire"));
        sandbox
            .run(&format!("run job.yaml -p day=2026-01-0{day} --memory {BUDGET_MIB}MiB --partitions 2"))
            .succeeds()
            .peak_memory
            >> 20
    };
    // Otherwise the allocator holds freed memory for a second, which is more of it on a faster machine.
    sandbox.set_env("MIMALLOC_PURGE_DELAY", "0");
    let idle = run(1, 1);
    let busy = run(170_000, 2).max(run(170_000, 3));
    // SQLite has its caches.
    assert!(busy <= idle + BUDGET_MIB * 5, "it took {busy} MiB, and {idle} MiB with hardly any data");
    assert_eq!(sandbox.db().query("select count(*), sum(is_current) from dim"), ["187000|170000"]);
}
