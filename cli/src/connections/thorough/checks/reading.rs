//! The ways to read a table, and the stages that keep one.

use longshore_model::names;
use longshore_model::parameters::escape;
use serde_json::{Map, json};

use super::{Check, stored_and};
use crate::connections::thorough::jobs::{SOURCE, TARGET};
use crate::connections::thorough::rows::{self, Columns, ID_AND_NAME};
use crate::connections::thorough::scratch::{STORED, Scratch};
use crate::connections::thorough::verdict::{Checked, ensure};

pub const CHECKS: &[Check] = &[
    ("query with parameters", parameters),
    ("where and order_by", order),
    ("split_by range and modulus", splits),
    ("split_method: rowid", rowid),
    ("lookup", lookup),
    ("incremental, with a state table", incremental),
    ("scd", dimension),
];

/// The database itself compares what was loaded with constants. That finds what no round trip can: a fault of writing
/// that reading undoes, such as a wrong epoch, zone or encoding.
fn parameters(scratch: &mut Scratch) -> Checked {
    const COLUMNS: Columns<'static> = &[
        ("a_bigint", "bigint"),
        ("a_decimal", "decimal(15,2)"),
        ("a_varchar", "varchar(20)"),
        ("a_date", "date"),
        ("a_timestamp", "timestamp"),
        ("a_timestamptz", "timestamptz"),
    ];
    const ROW: &str =
        "-9007199254740993|-1234567.89|Malmö's \\ ; --|1955-06-07|2026-01-02 13:04:05.678901|2026-07-01 23:30:00+02:00";
    let table = scratch.new_table();
    let job = scratch.job(&table, COLUMNS, &rows::parse(COLUMNS, &[ROW]), json!({}))?;
    scratch.run(&job)?;

    let declare =
        |((name, kind), value): (&(&str, &str), &str)| ((*name).into(), json!({"type": kind, "default": value}));
    let parameters: Map<_, _> = COLUMNS.iter().zip(ROW.split('|')).map(declare).collect();
    let tests: Vec<_> = COLUMNS
        .iter()
        .map(|(name, _)| format!("CASE WHEN {name} = ${{{name}}} THEN 'y' ELSE 'n' END AS {name}"))
        .collect();
    let query = format!("SELECT {} FROM {}", tests.join(", "), escape(&table.sql));
    let job = json!({"params": parameters, "stages": {SOURCE: scratch.reader(&table, json!({"query": query}))}});
    let (_, found) = scratch.run_for_rows(job, SOURCE)?;
    let is_unequal = |(name, _): &&(&str, &str)| !matches!(&found[..], [row] if rows::value(row, name) == Some("y"));
    let unequal: Vec<_> = COLUMNS.iter().filter(is_unequal).map(|(_, kind)| kind).collect();
    ensure(unequal.is_empty(), format!("a stored value is not equal to its constant for {}", names::list(&unequal)))
}

/// Text comes by code point, whatever the table's collation.
fn order(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    scratch.write(&table, &["4|NULL", "5|Zero", "6|_"], json!({}))?;
    let found = rows::lines(&scratch.read(&table, json!({"where": "id <> 3", "order_by": ["name asc nulls last"]}))?);
    ensure(found == ["5|Zero", "6|_", "1|one", "2|two", "4|NULL"], format!("the rows came as {}", found.join(", ")))
}

/// Each row must come once, also where the column is NULL or negative.
fn splits(scratch: &mut Scratch) -> Checked {
    let table = scratch.new_table();
    let input: Vec<_> = (-5..15).map(|id| format!("{id}|n{id}")).chain(["NULL|none".to_owned()]).collect();
    scratch.write(&table, &input, json!({}))?;
    ["range", "modulus"].into_iter().try_for_each(|method| {
        let found = scratch.read(&table, json!({"split_by": "id", "split_method": method}))?;
        rows::expect(&format!("the read by {method}"), &found, &input)
    })
}

fn rowid(scratch: &mut Scratch) -> Checked {
    let table = scratch.stored_table()?;
    let found = scratch.read(&table, json!({"split_method": "rowid"}));
    rows::expect("the read", &found.map_err(|problem| problem.unless_lacking("split_method"))?, STORED)
}

fn lookup(scratch: &mut Scratch) -> Checked {
    const WANTED: Columns<'static> = &[("id", "integer")];
    let table = scratch.stored_table()?;
    let source = scratch.source(WANTED, &rows::parse(WANTED, &["3", "9", "1", "NULL"]))?;
    let reference = scratch.on_table(&table, json!({"keys": {"id": "id"}, "on_missing": "drop"}));
    let job =
        json!({"stages": {SOURCE: source, "found": {"type": "lookup", "input": SOURCE, "references": [reference]}}});
    let (_, found) = scratch.run_for_rows(job, "found")?;
    rows::expect("the lookup", &found, &["3|three", "1|one"])
}

fn incremental(scratch: &mut Scratch) -> Checked {
    let source = scratch.stored_table()?;
    let target = scratch.new_table();
    let state = scratch.new_table();
    let job = json!({
        "name": source.id.name,
        "state": escape(&scratch.db),
        "state_table": escape(&state.name()),
        "stages": {
            SOURCE: scratch.reader(&source, json!({"incremental": {"column": "id"}})),
            TARGET: scratch.writer(&target, json!({})),
        },
    });
    scratch.run(&job)?;
    scratch.execute(&[format!("INSERT INTO {} (id, name) VALUES (4, 'four')", source.sql)])?;
    let count = scratch.run(&job)?.rows_read();
    ensure(count == 1, format!("the second run read {}, not the one new row", names::counted(count, "row")))?;
    scratch.expect(&target, &stored_and(&["4|four"]))
}

fn dimension(scratch: &mut Scratch) -> Checked {
    let columns = &[ID_AND_NAME, &[("changed", "date")]].concat();
    let table = scratch.new_table();
    let stage = json!({
        "type": "scd",
        "input": SOURCE,
        "keys": ["id"],
        "surrogate_key": "sk",
        "type2": ["name"],
        "as_of": "changed",
        "flag_values": ["Y", "N"],
    });
    let stage = scratch.on_table(&table, stage);
    for night in [["1|old|2026-01-01", "2|same|2026-01-01"], ["1|new|2026-02-01", "2|same|2026-02-01"]] {
        let source = scratch.source(columns, &rows::parse(columns, &night))?;
        scratch.run(&json!({"stages": {SOURCE: source, TARGET: stage}}))?;
    }
    let found = rows::project(&scratch.read(&table, json!({}))?, &["sk", "id", "name", "is_current"]);
    rows::expect("the dimension", &found, &["1|1|old|N", "2|2|same|Y", "3|1|new|Y"])
}
