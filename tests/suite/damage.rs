//! Files with seeded damage give rows or a message. Those with checksums never give other rows.

use longshore_fuzz::{damaged, inputs};

use crate::harness::random::seeded;
use crate::harness::{Sandbox, trials};

trials! {
    NoDatabase: [to_a_job_and_the_files_beside_it, to_compressed_text, to_records, to_a_copybook, to_delimited_records, to_xml, to_sets, to_workbooks, to_sas],
}

/// Gives the output of each run that succeeds, and puts the file back.
fn damaging(sandbox: &Sandbox, file: &str, arguments: &str) -> Vec<String> {
    sandbox.run(arguments).succeeds();
    let whole = sandbox.bytes(file);
    let rounds = inputs(40) as usize;
    let mut outputs = Vec::new();
    for bytes in seeded(damaged(&whole), rounds) {
        sandbox.write_bytes(file, &bytes);
        let outcome = sandbox.run(arguments);
        outcome.exits(&[0, 1, 2]).never_says("internal error");
        outputs.extend(outcome.status.success().then_some(outcome.stdout));
    }
    sandbox.write_bytes(file, &whole);
    assert!(outputs.len() < rounds, "no damage to {file} was noticed");
    outputs
}

fn to_a_job_and_the_files_beside_it(sandbox: &Sandbox) {
    sandbox.write("in.csv", "id,day,net\n1,31.01.2026,10.50\n");
    sandbox.write("values.yaml", "day: 2026-01-31\nleast: '1'\n");
    sandbox.write("connections.yaml", "dw: {url: 'sqlite:dw.db'}\n");
    sandbox.write(
        "common.yaml",
        "functions: {Gross: {params: {net: any}, type: 'decimal(9,2)', value: net * 1.19}}
column_lists: {sale: {id: bigint not null, day: date, net: 'decimal(9,2)'}}
messages: {stays_text: promote}\n",
    );
    sandbox.write(
        "job.yaml",
        "include: [common.yaml]
params: {day: {type: date}, least: {type: integer}}
stages:
  sales: {type: read_file, path: in.csv, columns: sale, date_format: '%dd.%mm.%yyyy', encoding: cp1252, max_rejects: 2%}
  priced:
    type: transform
    input: sales
    where: id >= ${least} and day <= ${day}
    set:
      gross: If net > 0 Then Gross(net) Else SetNull()
  sorted: {type: sort, input: priced, keys: [day desc nulls last, id]}
  table: {type: write_db, input: sorted, db: dw, table: 'sales_${day:%yyyy}'}\n",
    );
    for file in ["job.yaml", "common.yaml", "values.yaml", "connections.yaml"] {
        damaging(sandbox, file, "check job.yaml --params values.yaml");
    }
}

fn to_compressed_text(sandbox: &Sandbox) {
    sandbox.write("in.csv", "id,note\n1,one\n2,two\n");
    for file in ["a.csv.gz", "a.csv.zst"] {
        sandbox.run(&format!("copy in.csv {file}")).succeeds();
        damaging(sandbox, file, &format!("copy {file} -"));
    }
}

const FEED: &str = "preview examples/mainframe/feed.yaml feed";

fn to_records(sandbox: &Sandbox) {
    sandbox.copy_examples();
    damaging(sandbox, "examples/mainframe/premiums.dat", FEED);
    sandbox.write("a.cpy", "01 A. 05 N PIC 9. 05 T OCCURS 0 TO 3 DEPENDING ON N. 10 B PIC S9(4) COMP. 10 C PIC X.");
    sandbox.write_bytes("a.dat", &b"\0\x0b\0\x002\0\x01a\xff\xfeb\0\x05\0\x000".repeat(2));
    damaging(sandbox, "a.dat", "copy a.dat - --copybook a.cpy --record-format rdw");
}

fn to_a_copybook(sandbox: &Sandbox) {
    sandbox.copy_examples();
    damaging(sandbox, "examples/mainframe/premiums.cpy", FEED);
}

fn to_delimited_records(sandbox: &Sandbox) {
    sandbox.write("in.csv", "D,1,\"é,\"\"\n\"\r\nD,2,\nT,3\n");
    sandbox.write(
        "job.yaml",
        "stages:
  source:
    {type: read_file, path: in.csv, columns: {kind: text, id: integer, note: text},
     trailer_record: {columns: {kind: text, sum: integer}, when: {kind: T}, totals: {sum: sum(id)}}}
  out: {type: write_file, input: source, path: '-'}\n",
    );
    damaging(sandbox, "in.csv", "run job.yaml");
    damaging(sandbox, "job.yaml", "check job.yaml");
}

fn to_xml(sandbox: &Sandbox) {
    let row = "<p:row id='1'><a>é&amp;&#65;</a><b c=\"2\"><![CDATA[<]]></b><!-- - --></p:row>";
    sandbox.write("in.xml", &format!("<?xml version='1.0' encoding='UTF-8'?><all xmlns:p='urn:p'>{row}{row}</all>"));
    damaging(sandbox, "in.xml", "copy in.xml -");
}

fn to_sets(sandbox: &Sandbox) {
    sandbox.write("in.csv", "id,note\n1,one\n2,two\n");
    sandbox.run("copy in.csv a.ds --partitions 1").succeeds();
    sandbox.run("copy in.csv b.lookup --keys id").succeeds();
    for file in sandbox.files().iter().filter(|name| *name != "in.csv") {
        let set = if file.starts_with("a.ds") { "a.ds" } else { file };
        for output in damaging(sandbox, file, &format!("copy {set} -")) {
            assert_eq!(output, sandbox.read("in.csv"), "from {file}");
        }
    }
}

fn to_workbooks(sandbox: &Sandbox) {
    sandbox.python("workbooks.py", "");
    for file in ["book.xlsx", "book.xls"] {
        damaging(sandbox, file, &format!("copy {file} - --sheet Sales"));
    }
}

fn to_sas(sandbox: &Sandbox) {
    sandbox.python("sas.py", "a.sas7bdat 1 1");
    damaging(sandbox, "a.sas7bdat", "copy a.sas7bdat -");
}
