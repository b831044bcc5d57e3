//! After each of many random nights, a copy of several tables is equal to its source, also where a run was killed first.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::any;
use rustix::process::Signal;

use crate::harness::random::seeded;
use crate::harness::{Sandbox, trials};

trials! {
    SqliteAndPostgres: [random_nights_end_with_equal_tables],
}

const NIGHTS: usize = 12;
const COPY: &str = "copy $DB sqlite:dw.db --tables * --method sync --incremental changed --new-columns add --with all";
const DIFF: &str = "diff $DB sqlite:dw.db --tables *";

/// The statement of one change on `night`. Lines refer to orders, and only orders have the column `changed`.
fn change((kind, id): (u8, u8), night: usize) -> String {
    match kind {
        0..=2 => format!("insert into orders (id, v, changed) values ({id}, 'n', {night}) on conflict do nothing"),
        3..=4 => format!("update orders set v = 'u{night}', changed = {night} where id = {id}"),
        5 => format!("delete from lines where parent = {id}; delete from orders where id = {id}"),
        6..=7 => {
            format!("insert into lines (id, parent) select id, id from orders where id = {id} on conflict do nothing")
        }
        _ => format!("delete from lines where id = {id}"),
    }
}

fn random_nights_end_with_equal_tables(sandbox: &Sandbox) {
    let source = sandbox.db();
    source.execute(
        "create table orders (id integer primary key, v text, changed integer);
         create table lines (id integer primary key, parent integer not null references orders (id));
         insert into orders values (-1, 'stays', 0); insert into lines values (-1, -1);",
    );
    let nights = seeded((vec((0..9_u8, 0..40_u8), 0..60), any::<bool>(), 0..400_u64), NIGHTS);
    for ((changes, gains_a_column, milliseconds_to_live), night) in nights.into_iter().zip(1..) {
        let mut statements = Vec::from_iter(changes.into_iter().map(|own| change(own, night)));
        if gains_a_column {
            statements.push(format!(
                "alter table orders add c{night} integer; update orders set c{night} = id, changed = {night} where id % 3 = 0;
                 alter table lines add c{night} text; update lines set c{night} = 'new' where id % 2 = 0"
            ));
        }
        // The watermark must never fall.
        statements.push(format!("update orders set changed = {night} where id = -1"));
        source.execute(&statements.join(";\n"));

        let mut doomed = sandbox.start(COPY);
        std::thread::sleep(Duration::from_millis(milliseconds_to_live));
        if !doomed.has_ended() {
            doomed.signal(Signal::KILL);
        }
        doomed.wait();
        sandbox.run(COPY).succeeds();
        sandbox.run(DIFF).succeeds().says("the same: 2 tables");
    }
}
