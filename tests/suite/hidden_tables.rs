//! Writes that reach a table which the catalog does not show to the user.

use crate::harness::{Sandbox, trials};

trials! {
    EachMariadb: [a_view_that_hides_its_table_is_not_cleared_unasked],
}

fn a_view_that_hides_its_table_is_not_cleared_unasked(sandbox: &Sandbox) {
    let db = sandbox.db();
    db.execute(
        "create table p (id integer primary key); insert into p values (1);
         create table c (p integer, foreign key (p) references p (id) on delete cascade); insert into c values (1)",
    );
    db.execute_as_admin(&sandbox.expand(
        "create view $DATABASE.v as select id from $DATABASE.p; revoke show view on $DATABASE.* from $DATABASE",
    ));
    sandbox.write("in.csv", "id\n2\n");
    let clear = "copy in.csv $DB --table v --mode clear";
    sandbox.run(clear).exits(&[2]).says("which table is under the view");
    assert_eq!(db.query("select count(*) from c"), ["1"]);
    sandbox.run(&format!("{clear} --cascade")).succeeds();
    assert_eq!(db.query("select count(*) from c"), ["0"]);
}
