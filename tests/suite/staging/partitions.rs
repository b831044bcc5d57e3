//! A scope that is one partition is swapped, and any other is deleted.

use super::{dump, oid_of, staging_tables};
use crate::harness::{Sandbox, trials};

trials! {
    NativePostgres: [a_partition_is_swapped, a_partition_may_refuse_what_its_table_takes, any_other_scope_is_deleted],
}

const SALES: &str = "
    create table shop (id integer primary key);
    insert into shop values (1);
    create table sales (id integer, sold date, shop integer references shop, amount integer not null check (amount > 0),
                        note text default 'none', primary key (id, sold)) partition by range (sold);
    create index on sales (shop);
    create table january partition of sales for values from ('2026-01-01') to ('2026-02-01');
    create table february partition of sales for values from ('2026-02-01') to ('2026-03-01');
    create index own on february (amount);
    create view totals as select sum(amount) from sales;
    insert into sales values (1, '2026-01-31', 1, 1), (2, '2026-02-01', 1, 1), (3, '2026-02-28', 1, 1)";
const FEBRUARY: &str = "sold >= '2026-02-01' and sold < '2026-03-01'";
const INPUT: &str = "id,sold,shop,amount
4,2026-02-01,1,5
5,2026-01-15,1,5
6,2026-02-02,2,5
7,2026-02-03,1,0
4,2026-02-01,1,6
6,2026-02-02,1,7
8,2026-04-01,1,5
";

/// Returns whether February's partition was swapped.
fn reload(sandbox: &Sandbox, scope: &str, flags: &str) -> bool {
    let old = oid_of(sandbox, "february");
    sandbox.write("in.csv", INPUT);
    sandbox.run(&format!("copy in.csv $DB --table sales --scope \"{scope}\" --rejects bad.csv {flags}")).succeeds();
    assert_eq!(staging_tables(sandbox), [""; 0]);
    oid_of(sandbox, "february") != old
}

fn rows(sandbox: &Sandbox) -> Vec<String> {
    sandbox.db().query("select id, amount, note from sales order by id")
}

fn a_partition_is_swapped(sandbox: &Sandbox) {
    sandbox.db().execute(SALES);
    let before = dump(sandbox);
    assert!(reload(sandbox, FEBRUARY, "--mode truncate --route staged"));
    assert_eq!(dump(sandbox), before);
    assert_eq!(rows(sandbox), ["1|1|none", "4|5|none", "6|7|none"]);
    let rejects = sandbox.read("bad.csv");
    assert_eq!(rejects.lines().count(), 6);

    assert!(!reload(sandbox, FEBRUARY, "--mode truncate --route direct"));
    assert_eq!(rows(sandbox), ["1|1|none", "4|5|none", "6|7|none"]);
    assert_eq!(sandbox.read("bad.csv"), rejects);
}

fn a_partition_may_refuse_what_its_table_takes(sandbox: &Sandbox) {
    sandbox.db().execute(
        "create table t (k integer, v text) partition by list (k);
         create table t1 partition of t for values in (1);
         alter table t1 alter v set not null",
    );
    sandbox.write("in.csv", "k,v\n1,a\n1,\n1,b\n");
    sandbox
        .run("copy in.csv $DB --table t --scope 'k = 1' --mode truncate --route staged --rejects bad.csv")
        .succeeds();
    assert_eq!(sandbox.db().query("select v from t order by v"), ["a", "b"]);
    assert!(sandbox.read("bad.csv").contains("23502"));
}

fn any_other_scope_is_deleted(sandbox: &Sandbox) {
    let db = sandbox.db();
    let staged = "--mode truncate --route staged";
    db.execute(SALES);
    assert!(!reload(sandbox, "sold between '2026-02-01' and '2026-02-27'", staged));
    assert_eq!(rows(sandbox), ["1|1|none", "3|1|none", "4|5|none", "6|7|none"]);
    assert!(!reload(sandbox, "sold >= '2026-02-01'", staged));
    assert!(sandbox.read("bad.csv").contains("no partition of relation"));
    assert!(!reload(sandbox, FEBRUARY, "--mode clear --route staged"));

    db.execute("alter table only sales alter note set default 'new'");
    assert!(!reload(sandbox, FEBRUARY, staged));
    assert_eq!(rows(sandbox), ["1|1|none", "4|5|new", "6|7|new"]);
    assert!(!reload(sandbox, "sold < '2026-03-01'", staged));
    assert_eq!(rows(sandbox), ["4|5|new", "5|5|new", "6|7|new"]);
}
