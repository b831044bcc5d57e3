//! A full disk or a lost connection fails the job and changes nothing.

use crate::harness::proxy::{Fault, Proxy};
use crate::harness::refresh::Refresh;
use crate::harness::{Sandbox, feed, trials};

trials! {
    NoDatabase: [a_full_disk_leaves_the_old_file_in_every_format],
    EachDatabase: [a_full_disk_leaves_the_table_too],
    Sqlite: [a_full_disk_under_the_database_is_not_a_reject],
    Postgres: [
        a_source_that_closes_between_rows_is_not_the_end_of_the_data,
        a_query_that_fails_after_some_rows_has_the_servers_reason,
    ],
}

fn a_full_disk_leaves_the_old_file_in_every_format(sandbox: &Sandbox) {
    sandbox.write_rows("in.csv", "id", (1..=20_000_u64).map(|id| id.pow(4).to_string()));
    let outputs = ["out.csv", "out.csv.gz", "out.csv.zst", "out.jsonl", "out.parquet"];
    for output in outputs {
        sandbox.write(output, "old\n");
        sandbox.run_with_file_limit(16, &format!("copy in.csv {output}")).exits(&[1]).says(output).says("too large");
        assert_eq!(sandbox.read(output), "old\n");
    }
    assert_eq!(sandbox.files(), [&["in.csv"], &outputs[..]].concat());
}

fn a_full_disk_leaves_the_table_too(sandbox: &Sandbox) {
    let refresh = Refresh::prepare(sandbox, "$DB", sandbox.profile().atomic_emptying());
    refresh.write_input(2_000);
    sandbox.run_with_file_limit(256, "run job.yaml").exits(&[1]);
    refresh.assert_rolled_back();
}

fn a_full_disk_under_the_database_is_not_a_reject(sandbox: &Sandbox) {
    sandbox.db().execute("create table t (id integer, note text); insert into t values (-1, 'old')");
    sandbox.write_rows("in.csv", feed::HEADER, (1..=20_000).map(feed::row));
    sandbox
        .run_with_file_limit(256, "copy in.csv $DB --table t --mode clear --rejects bad.csv")
        .exits(&[1])
        .says("disk");
    assert_eq!(sandbox.db().query("select id from t"), ["-1"]);
    assert_eq!(sandbox.files(), ["in.csv"]);
}

fn a_source_that_closes_between_rows_is_not_the_end_of_the_data(sandbox: &Sandbox) {
    sandbox.db().execute(
        "create table source as select id, repeat('x', 500) as note from generate_series(1, 30000) id; analyze source;
         create table target as select -1 as id, 'old' as note",
    );
    for partitions in [1, 3] {
        let proxy = Proxy::start(Fault::CloseAfterRows(15_000));
        let options = format!("--table source --to-table target --mode clear --partitions {partitions}");
        let outcome = sandbox.run(&format!("copy {} $DB {options}", proxy.url()));
        assert!(proxy.has_struck(), "{outcome}");
        outcome.exits(&[1]).says("connection");
        assert_eq!(sandbox.db().query("select id from target"), ["-1"]);
    }
}

fn a_query_that_fails_after_some_rows_has_the_servers_reason(sandbox: &Sandbox) {
    for (late_value, reason) in [
        ("1 / (id - 50000)", "division by zero (SQLSTATE 22012)"),
        (
            "pg_terminate_backend(pg_backend_pid())::int",
            "was lost: terminating connection due to administrator command",
        ),
    ] {
        let query = format!("select case when id = 50000 then {late_value} end as n from generate_series(1, 90000) id");
        sandbox.run(&format!("copy $DB out.csv --query '{query}'")).exits(&[1]).says(reason);
        assert_eq!(sandbox.files(), [""; 0]);
    }
}
