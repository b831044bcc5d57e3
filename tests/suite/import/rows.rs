//! The stages that choose, change or make rows one by one.

use super::design::Design;
use super::{import, import_and_run, rows_of, run};
use crate::harness::{Sandbox, trials};

trials! {
    NoDatabase: [
        a_filter_takes_null_for_the_least_value,
        a_switch_has_cases_and_a_rest,
        a_copy_maps_each_of_its_links,
        a_modify_converts_renames_and_drops,
        generators_cycle,
        surrogate_keys_go_on_in_the_next_run,
        head_tail_and_sample_choose_rows,
        a_peek_shows_rows,
        a_link_is_partitioned,
    ],
}

const ID: [&str; 1] = ["id Integer null"];

fn a_filter_takes_null_for_the_least_value(sandbox: &Sandbox) {
    let options = ["where=id < 2", ">target=0", "where=id between 1 and 2", ">target=1", "reject=reject"];
    let mut job = Design::around("PxFilter", &options, &ID, &ID);
    job.target("Work second", &ID);
    job.target("Work others", &[]);
    sandbox.write("rows.in", "-\n1\n2\n3\n");
    import_and_run(sandbox, &job);
    assert_eq!(["result", "second", "others"].map(|link| rows_of(sandbox, link).join(" ")), ["- 1", "1 2", "3"]);
    job.stages[0].options.add(&["first=first"]);
    import_and_run(sandbox, &job);
    assert_eq!(rows_of(sandbox, "second"), ["2"]);
}

fn a_switch_has_cases_and_a_rest(sandbox: &Sandbox) {
    let mut job = Design::around("PxSwitch", &["key=id", "case=1=0", "case=2=1", "case=3=0", "discard=4"], &ID, &ID);
    job.target("Work second", &ID);
    sandbox.write("rows.in", "1\n2\n3\n4\n5\n");
    import(sandbox, &[&job]);
    sandbox.run("run job.yaml").exits(&[1]).says("a row has no case");
    job.stages[0].options.add(&["ifNotFound=allow"]);
    job.target("Work others", &[]);
    import_and_run(sandbox, &job);
    assert_eq!(["result", "second", "others"].map(|link| rows_of(sandbox, link).join(" ")), ["1 3", "2", "5"]);
}

fn a_copy_maps_each_of_its_links(sandbox: &Sandbox) {
    let mut job =
        Design::around("PxCopy", &[], &["a Integer", "b VarChar"], &["a VarChar = rows.b", "b Integer = rows.a"]);
    job.target("Work twice", &["x Decimal(3,1) = rows.a", "y Integer = rows.a"]);
    sandbox.write("rows.in", "1,k\n");
    import_and_run(sandbox, &job);
    assert_eq!([rows_of(sandbox, "result"), rows_of(sandbox, "twice")], [["k,1"], [" 01.0,1"]]);
}

fn a_modify_converts_renames_and_drops(sandbox: &Sandbox) {
    let options = [
        "modifyspec=day:date = date_from_string[%dd/%mm/%yyyy](spelled); due = string_from_date[%mmm %dd, %yyyy](due)",
        "modifyspec=n = handle_null(n, -1); code = substring[1,2](word)",
        "modifyspec=DROP extra",
    ];
    let input = ["spelled VarChar", "n Integer null", "word VarChar", "extra Integer", "due Date"];
    sandbox.write("rows.in", "31/01/2026,-,abcd,1,2026-02-03\n");
    let output = ["day Date", "n Integer", "code VarChar", "due VarChar {quote=double}"];
    import_and_run(sandbox, &Design::around("PxModify", &options, &input, &output));
    assert_eq!(rows_of(sandbox, "result"), ["2026-01-31,-1,bc,\"Feb 03, 2026\""]);
}

fn generators_cycle(sandbox: &Sandbox) {
    let made = ["n Integer {cycle={init=10, incr=5, limit=15}}", "letter Char(2)", "day Date"];
    let mut job = Design::job();
    job.parameter("Rows", "Integer", "3");
    job.stage("Rows", "PxRowGenerator", &[]);
    job.stage("More", "PxColumnGenerator", &["selection=explicit", "field=side"]);
    job.link("Rows made More", &made).start(&["records=#Rows#"]);
    job.target(
        "More result",
        &["n Integer", "letter Char(2)", "day Date", "side VarChar {cycle={value='l', value='r'}}"],
    );
    import_and_run(sandbox, &job);
    assert_eq!(rows_of(sandbox, "result"), ["10,aa,1960-01-01,l", "15,bb,1960-01-02,r", "10,cc,1960-01-03,l"]);
}

fn surrogate_keys_go_on_in_the_next_run(sandbox: &Sandbox) {
    let options = ["keysourcetype=file", "sk_id=/state/keys.sk", "output_key=sk"];
    let job = Design::around("PxSurrogateKeyGeneratorN", &options, &ID, &["sk BigInt", "id Integer null"]);
    sandbox.write("rows.in", "7\n8\n");
    import_and_run(sandbox, &job);
    run(sandbox, &job);
    assert_eq!(rows_of(sandbox, "result"), ["3,7", "4,8"]);
    import_and_run(
        sandbox,
        &Design::around("PxSurrogateKeyGenerator", &["key=sk", ">initial=5"], &ID, &["sk Integer = GenerateKey()"]),
    );
    assert_eq!(rows_of(sandbox, "result"), ["5", "6"]);
}

fn head_tail_and_sample_choose_rows(sandbox: &Sandbox) {
    sandbox.write("rows.in", "1\n2\n3\n4\n5\n");
    for (kind, options, expected) in [
        ("PxHead", &["nrecs=2", "skip=1"][..], "2 3"),
        ("PxTail", &["nrecs=2"], "4 5"),
        ("PxSample", &["sample=2"], "1 3 5"),
    ] {
        import_and_run(sandbox, &Design::around(kind, options, &ID, &ID));
        assert_eq!(rows_of(sandbox, "result").join(" "), expected, "{kind}");
    }
}

fn a_peek_shows_rows(sandbox: &Sandbox) {
    sandbox.write("rows.in", "71\n72\n");
    import_and_run(sandbox, &Design::around("PxPeek", &["nrecs=1", "name=name"], &ID, &ID))
        .says("id:71")
        .never_says("id:72");
    assert_eq!(rows_of(sandbox, "result"), ["71", "72"]);
}

fn a_link_is_partitioned(sandbox: &Sandbox) {
    let mut job = Design::around(
        "CTransformerStage",
        &[],
        &["id Integer"],
        &["id Integer = rows.id", "part Integer = @PARTITIONNUM"],
    );
    job.links[0].end(&["@Part/Col=modulus -key id"]);
    job.links[1].end(&["@Sort=tsort -key id -desc"]);
    sandbox.write("rows.in", "3\n4\n5\n");
    import_and_run(sandbox, &job);
    assert_eq!(rows_of(sandbox, "result"), ["5,2", "4,1", "3,0"]);
}
