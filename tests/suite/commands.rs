//! The commands that print, the report, and what the repository ships beside the binary.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Sandbox, repository, trials};

trials! {
    NoDatabase: [
        schema_describes_every_stage,
        generated_pages_are_current,
        bash_takes_the_completions,
        report_accounts_for_every_row,
    ],
    EachOracle: [a_public_synonym_empties_no_table_of_another_schema],
    EachDatabase: [the_warehouse_example_loads_any_database],
}

fn schema_describes_every_stage(sandbox: &Sandbox) {
    sandbox.run("schema > schema.json").succeeds();
    let schema = sandbox.json("schema.json");
    assert!(schema["$schema"].is_string() && schema["properties"]["stages"].is_object(), "{schema:#}");
    for word in ["read_file", "write_file", "read_db", "write_db", "null_text", "allow_empty"] {
        assert!(schema.to_string().contains(&format!("\"{word}\"")), "it lacks {word}");
    }
}

fn generated_pages_are_current(sandbox: &Sandbox) {
    for (command, page) in [
        ("schema --markdown", "docs/job-reference.md"),
        ("schema --sequence --markdown", "docs/step-reference.md"),
        ("functions", "docs/functions.md"),
    ] {
        let is_current = sandbox.run(command).succeeds().stdout == fs::read_to_string(repository(page)).unwrap();
        assert!(is_current, "out of date: run `longshore {command} > {page}`");
    }
}

fn bash_takes_the_completions(sandbox: &Sandbox) {
    sandbox.run("completions bash > longshore.bash").succeeds();
    let script = "source \"$0\" && complete -p longshore";
    let sourced = Command::new("bash").args(["-c", script]).arg(sandbox.path("longshore.bash")).output().unwrap();
    assert!(sourced.status.success(), "{sourced:?}");
    assert!(sandbox.read("longshore.bash").contains("--null-text"));
}

fn report_accounts_for_every_row(sandbox: &Sandbox) {
    sandbox.write("in.csv", "id,name\n1,a\nshort\n,\n2,b\n");
    sandbox.run("copy in.csv out.csv --rejects bad.csv --partitions 3 --report run.json").succeeds();
    let report = sandbox.json("run.json");
    assert_eq!(report["partitions"], 3);
    assert!(report["seconds"].is_number() && report["warnings"].is_array(), "{report:#}");
    chrono::DateTime::parse_from_rfc3339(report["started_at"].as_str().unwrap()).unwrap();
    assert_eq!(counts(&report, "source"), [4, 2, 1, 1]);
    assert_eq!(counts(&report, "target"), [2, 2, 0, 0]);
}

/// A stage's rows in, out, filtered and rejected, from a report in which the counts add up but for aggregates.
pub fn counts(report: &Value, name: &str) -> [u64; 4] {
    let of =
        |stage: &Value| ["rows_in", "rows_out", "filtered", "rejected"].map(|count| stage[count].as_u64().unwrap());
    let stages = report["stages"].as_array().unwrap();
    for stage in stages.iter().filter(|stage| stage["type"] != "aggregate") {
        let [rows_in, rows_out, filtered, rejected] = of(stage);
        assert_eq!(rows_in, rows_out + filtered + rejected, "{stage:#}");
    }
    of(stages.iter().find(|stage| stage["name"] == name).expect("no such stage"))
}

/// The tutorial runs it on SQLite, and looks closer.
fn the_warehouse_example_loads_any_database(sandbox: &Sandbox) {
    sandbox.copy_examples();
    for day in ["2026-03-01", "2026-03-02", "2026-03-02"] {
        sandbox
            .run(&format!("run examples/warehouse/nightly.yaml -p day={day} -p dw=$DB --report run.json"))
            .succeeds();
    }
    let report = sandbox.json("run.json");
    let targets = report["stages"].as_array().unwrap().iter().filter(|stage| stage["type"] == "write_db");
    assert_eq!(targets.map(|stage| counts(&report, stage["name"].as_str().unwrap())[1]).collect::<Vec<_>>(), [0; 5]);
    let by_city = "select city, sum(quantity) from fact_sales f join dim_customer c on c.customer_key = f.customer_key \
                   where customer_id = 103 group by city order by city";
    assert_eq!(sandbox.db().query(by_city), ["Edinburgh|8", "Glasgow|3"]);
    assert_eq!(sandbox.db().query("select count(*) from fact_sales"), ["11"]);
}

fn a_public_synonym_empties_no_table_of_another_schema(sandbox: &Sandbox) {
    let other = Sandbox::new(Some(sandbox.profile()));
    let user = sandbox.expand("$USER");
    // All tests share the public synonyms.
    let name = format!("of_{user}");
    let theirs = other.expand(&format!("$USER.{name}"));
    other.db().execute(&format!(
        "create table {name} (id integer); insert into {name} values (7); grant all on {name} to {user};
         create public synonym {name} for {theirs}"
    ));
    let their_rows = || other.db().query(&format!("select id from {theirs} order by id"));
    sandbox.write("in.csv", "id\n1\n");
    let load = |table: &str, mode: &str| sandbox.run(&format!("copy in.csv $DB --table {table} --mode {mode}"));

    for mode in ["truncate", "clear", "replace"] {
        load(&name, mode).exits(&[2]).says("is a public synonym").says(&theirs);
    }
    load(&format!("{user}.{name}"), "truncate").exits(&[2]).says("there is no table");
    assert_eq!(their_rows(), ["7"]);

    load(&name, "auto").succeeds();
    assert_eq!(their_rows(), ["1", "7"]);
    assert_eq!(sandbox.db().tables(), [""; 0]);

    load(&format!("{user}.{name}"), "auto").succeeds();
    load(&name, "truncate").succeeds();
    assert_eq!(sandbox.db().query(&format!("select id from {user}.{name}")), ["1"]);
    assert_eq!(their_rows(), ["1", "7"]);
    other.db().execute(&format!("drop public synonym {name}"));
}
