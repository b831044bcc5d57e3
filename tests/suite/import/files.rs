//! Sequential File and Data Set.

use super::design::{Design, Kind};
use super::{import, import_and_run, rows_of, run};
use crate::harness::{Sandbox, trials};

trials! {
    NoDatabase: [
        columns_go_by_position_and_bad_rows_are_discarded,
        bad_rows_are_saved_or_fail_the_job,
        output_has_the_quotes_and_padding_of_datastage,
        a_null_without_a_text_is_not_written,
        a_column_has_its_own_format_null_and_default,
        the_null_of_one_column_is_a_value_in_another,
        a_pattern_reads_several_files_and_a_target_appends,
        fields_have_fixed_widths,
        a_schema_file_gives_the_columns,
        a_data_set_goes_from_job_to_job,
    ],
}

fn copying(columns: &[&str], reading: &[&str], writing: &[&str]) -> Design {
    let mut job = Design::around("PxCopy", &[], columns, columns);
    job.links[0].start(reading);
    job.links[1].end(writing);
    job
}

fn columns_go_by_position_and_bad_rows_are_discarded(sandbox: &Sandbox) {
    let columns = ["id Integer", "name VarChar(3)", "price Decimal(4,1)"];
    sandbox.write("rows.in", "name,id,other\n1,Annika,1.29\nx,Bo,2\n3,Cy\n4,,4\n");
    import_and_run(
        sandbox,
        &copying(&columns, &["firstLineColumnNames=firstLineColumnNames", "rejects=continue"], &[]),
    );
    assert_eq!(rows_of(sandbox, "result"), ["1,Ann, 001.2", "4,, 004.0"]);
}

fn bad_rows_are_saved_or_fail_the_job(sandbox: &Sandbox) {
    sandbox.write("rows.in", "1\nx\n");
    let mut job = copying(&["id Integer"], &["rejects=save"], &[]);
    job.target("Read_rows bad", &[]);
    import_and_run(sandbox, &job);
    assert_eq!([rows_of(sandbox, "result"), rows_of(sandbox, "bad")], [["1"], ["x"]]);
    import(sandbox, &[&copying(&["id Integer"], &["rejects=fail"], &[])]);
    sandbox.run("run job.yaml").exits(&[1]).says("\"x\"");
}

fn output_has_the_quotes_and_padding_of_datastage(sandbox: &Sandbox) {
    let columns = ["id Integer", "bare Integer {quote=none}", "pay Decimal(7,2) null", "count Decimal(4,0)"];
    let format = "@SchemaFormat=final_delim=end, delim='|', null_field='NA', quote=double";
    sandbox.write("rows.in", "1,2,2450,7782\n3,4,-,-5\n");
    import_and_run(sandbox, &copying(&columns, &[], &[format, "firstLineColumnNames=firstLineColumnNames"]));
    let expected = [r#""id"|"bare"|"pay"|"count""#, r#""1"|2|" 02450.00"|" 7782.""#, r#""3"|4|NA|"-0005.""#];
    assert_eq!(rows_of(sandbox, "result"), expected);
}

fn a_null_without_a_text_is_not_written(sandbox: &Sandbox) {
    sandbox.write("rows.in", "1,a\n2,-\n");
    let format = "@SchemaFormat=final_delim=end, delim=',', quote=none";
    import_and_run(sandbox, &copying(&["id Integer", "name VarChar null"], &[], &[format])).says("null_value");
    assert_eq!(rows_of(sandbox, "result"), ["1,a"]);
}

fn a_column_has_its_own_format_null_and_default(sandbox: &Sandbox) {
    let input =
        ["a Date", "b Date {date_format='%dd.%mm.%yyyy'}", "c Integer null {null_field='9'}", "d Integer {default=-1}"];
    let output = ["a Date {date_format='%yyyy%mm%dd'}", "b Date", "c Integer null", "d Integer"];
    sandbox.write("rows.in", "2026-01-31,01.02.2026,9,x\n2026-03-04,05.06.2026,8,7\n");
    import_and_run(sandbox, &Design::around("PxCopy", &[], &input, &output));
    assert_eq!(rows_of(sandbox, "result"), ["20260131,2026-02-01,-,-1", "20260304,2026-06-05,8,7"]);
}

fn the_null_of_one_column_is_a_value_in_another(sandbox: &Sandbox) {
    let format = ["@SchemaFormat=delim=';', decimal_separator=','"];
    for (input, output, rows, expected) in [
        (["a Double null {null_field='0'}", "b Integer"], ["a Double null", "b Integer"], "0;0\n1,5;1\n", "-,0 1.5,1"),
        (["a Char(2) null {null_field='NA'}", "b Char(2)"], ["a Char(2) null", "b Char(2)"], "NA;NA\n", "-,NA"),
    ] {
        let mut job = Design::around("PxCopy", &[], &input, &output);
        job.links[0].start(&format);
        sandbox.write("rows.in", rows);
        import_and_run(sandbox, &job);
        assert_eq!(rows_of(sandbox, "result").join(" "), expected);
    }
    import(sandbox, &[&copying(&["a Integer null", "b VarChar"], &[], &[])]);
    assert!(sandbox.read("job.yaml").contains("Note: \"-\" is read as an empty field also in b,"));
}

fn a_pattern_reads_several_files_and_a_target_appends(sandbox: &Sandbox) {
    let mut job = Design::job();
    job.stage("In", "PxSequentialFile", &[]);
    job.stage("Out", "PxSequentialFile", &[]);
    (job.link("In rows Out", &["id Integer", "number BigInt"]))
        .start(&["selection=pattern", "filepattern=part*.txt", "recordNumberField=number"])
        .end(&["file=result.out", "append\\overwrite=append"]);
    [("part1.txt", "5\n6\n"), ("part2.txt", "7\n"), ("result.out", "4,0\n")]
        .iter()
        .for_each(|(name, text)| sandbox.write(name, text));
    import_and_run(sandbox, &job);
    assert_eq!(rows_of(sandbox, "result"), ["4,0", "5,0", "6,1", "7,0"]);
}

fn fields_have_fixed_widths(sandbox: &Sandbox) {
    let format = ["@SchemaFormat=final_delim=end, delim=none, quote=none"];
    sandbox.write("rows.in", "ab 12\nc  34\n");
    let mut job = Design::around(
        "PxCopy",
        &[],
        &["code Char(3)", "id Integer {width=2}"],
        &["id Integer {width=3}", "code Char(3)"],
    );

    job.links[0].start(&format);
    job.links[1].end(&format);
    import_and_run(sandbox, &job);
    assert_eq!(rows_of(sandbox, "result"), ["12 ab ", "34 c  "]);
}

fn a_schema_file_gives_the_columns(sandbox: &Sandbox) {
    sandbox.write("rows.osh", "record {final_delim=end, delim=','} (id: int32; pay: decimal[3,1];)");
    sandbox.write("rows.in", "1,2.5\n");
    let mut job = copying(&[], &["schemafile=rows.osh", "@RTColumnProp=1"], &[]);
    job.links[1].start(&["@RTColumnProp=1"]);
    import_and_run(sandbox, &job);
    assert_eq!(rows_of(sandbox, "result"), ["1, 02.5"]);
}

fn a_data_set_goes_from_job_to_job(sandbox: &Sandbox) {
    let mut first = Design::job();
    let mut second = Design::new("second", Kind::Parallel);
    first.stage("Set", "PxDataSet", &[]);
    first.source("rows Set", &["id Integer", "day Date"]).end(&["dataset=kept.ds", "datasetmode=>| [ds"]);
    second.stage("Set", "PxDataSet", &[]);
    second.target("Set result", &["day Date"]).start(&["dataset=kept.ds"]);
    sandbox.write("rows.in", "1,2026-01-31\n");
    import(sandbox, &[&first, &second]);
    run(sandbox, &first);
    run(sandbox, &second);
    assert_eq!(rows_of(sandbox, "result"), ["2026-01-31"]);
}
