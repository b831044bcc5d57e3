//! What lies around the stages: parameters, containers, paths, credentials, marks and the report.

use serde_json::json;

use super::design::{Column, Design, Kind};
use super::{dsx, import, import_and_run, import_dsx, isx, rows_of, run};
use crate::harness::{Sandbox, trials};

trials! {
    NoDatabase: [
        a_job_keeps_its_names_and_descriptions,
        a_parameter_set_gives_parameters_and_value_files,
        a_shared_container_is_written_out_for_each_use,
        a_table_definition_is_a_column_list,
        absolute_paths_become_parameters,
        no_credential_is_carried_over,
        an_encrypted_parameter_stays_a_secret,
        what_is_not_translated_is_marked_refused_and_ranked,
        a_mended_job_is_not_overwritten,
    ],
}

const ID: [&str; 1] = ["id Integer"];
const TRANSFORMER: &str = "CTransformerStage";

fn a_job_keeps_its_names_and_descriptions(sandbox: &Sandbox) {
    let mut job = Design::around(
        TRANSFORMER,
        &[".Description=Doubles them."],
        &ID,
        &["id Integer = rows.id", "twice BigInt = rows.id * By"],
    );
    job.options.add(&[".Description=A small job."]);
    job.parameter("By", "Integer", "2");
    import(sandbox, &[&job]);
    assert_eq!(sandbox.read("job.yaml"), include_str!("job.yaml"));
}

fn a_parameter_set_gives_parameters_and_value_files(sandbox: &Sandbox) {
    let mut set = Design::new("Shop", Kind::ParameterSet);
    set.parameter("City", "String", "Bern");
    set.options.add(&[".ParamValues=Test\u{1f}City=Chur\u{1e}Live\u{1f}City=$PROJDEF"]);
    let mut job = Design::around(TRANSFORMER, &[], &ID, &["city VarChar = Shop.City"]);
    job.parameter("Shop", "ParameterSet", "(As pre-defined)");
    sandbox.write("rows.in", "1\n");
    import(sandbox, &[&job, &set]);
    run(sandbox, &job);
    assert_eq!(rows_of(sandbox, "result"), ["Bern"]);
    sandbox.run("run job.yaml --params params/Shop_Test.yaml").succeeds();
    assert_eq!(rows_of(sandbox, "result"), ["Chur"]);
    assert!(sandbox.read("params/Shop_Live.yaml").ends_with("# Add Shop_City, which is $PROJDEF in DataStage.\n"));
    job.parameters[0][2] = "Test".to_owned();
    import(sandbox, &[&job, &set]);
    assert!(sandbox.read("job.yaml").contains("Shop_City: Chur"));
}

fn a_shared_container_is_written_out_for_each_use(sandbox: &Sandbox) {
    let mut shared = Design::new("Scale", Kind::Container);
    shared.parameter("By", "Integer", "1");
    shared.stage("Times", TRANSFORMER, &[]);
    shared.link(" enter Times", &ID);
    shared.link("Times leave ", &["id Integer = enter.id * By"]);
    let mut job = Design::job();
    job.parameter("Factor", "Integer", "10");
    job.stage("First", "CContainerStage", &[".ContainerName=Scale", "By=2"]);
    job.stage("Second", "CContainerStage", &[".ContainerName=Scale", "By=#Factor#"]);
    job.source("rows First", &ID).end(&[".PartnerLink=enter"]);
    job.link("First between Second", &ID).start(&[".PartnerLink=leave"]).end(&[".PartnerLink=enter"]);
    job.target("Second result", &ID).start(&[".PartnerLink=leave"]);
    import_dsx(sandbox, &[&job]).exits(&[1]).says("a container that is not in the export");
    sandbox.write("rows.in", "3\n");
    import(sandbox, &[&job, &shared]);
    run(sandbox, &job);
    assert_eq!(rows_of(sandbox, "result"), ["60"]);
}

fn a_table_definition_is_a_column_list(sandbox: &Sandbox) {
    let mut table = Design::new("Saved\\Shop\\Sale", Kind::Table);
    table.columns = Column::all(&["id Integer", "paid Decimal(5,2) null"]);
    import(sandbox, &[&table]);
    assert_eq!(sandbox.read("tables/Sale.yaml"), sandbox.read("isx/tables/Sale.yaml"));
    sandbox.write("in.csv", "id,paid\n01,2.5\n");
    let stages =
        "{in: {type: read_file, path: in.csv, columns: Sale}, out: {type: write_file, input: in, path: out.csv}}";
    sandbox.write("own.yaml", &format!("include: [tables/Sale.yaml]\nstages: {stages}"));
    sandbox.run("run own.yaml").succeeds();
    assert_eq!(sandbox.read("out.csv"), "id,paid\n1,2.50\n");
}

fn absolute_paths_become_parameters(sandbox: &Sandbox) {
    let mut job = Design::job();
    job.parameter("Home", "String", "/data/etl/out");
    job.stage("In", "PxSequentialFile", &[]);
    job.stage("Out", "PxSequentialFile", &[]);
    job.link("In rows Out", &ID).start(&["file=C:\\Feeds\\Daily\\a.txt"]).end(&["file=#Home#/b.txt"]);
    sandbox.write("export.dsx", &dsx::export(&[&job]));
    sandbox
        .run(r"import export.dsx --out jobs --map-path 'c:\feeds=../in' --map-path /data=x --map-path /data/etl=..")
        .succeeds();
    sandbox.write("in/Daily/a.txt", "1\n");
    sandbox.write("other/a.txt", "2\n");
    sandbox.run("run jobs/job.yaml").succeeds();
    assert_eq!(sandbox.read("out/b.txt"), "1\n");
    sandbox.run("run jobs/job.yaml -p daily_dir=../other").succeeds();
    assert_eq!(sandbox.read("out/b.txt"), "2\n");
}

fn an_encrypted_parameter_stays_a_secret(sandbox: &Sandbox) {
    let mut job = Design::around(TRANSFORMER, &[], &ID, &["size Integer = Len(Coded)"]);
    job.parameter("Coded", "Encrypted", "hush1");
    sandbox.write("rows.in", "1\n");
    import(sandbox, &[&job]);
    sandbox.run("run job.yaml -p Coded=hush2").succeeds();
    assert_eq!(rows_of(sandbox, "result"), ["5"]);
    sandbox.run("status").succeeds().says("Coded=***");
}

fn no_credential_is_carried_over(sandbox: &Sandbox) {
    let mut set = Design::new("Login", Kind::ParameterSet);
    set.parameter("Word", "String", "hush1");
    set.options.add(&[".ParamValues=Live\u{1f}Word=hush2"]);
    let mut job = Design::job();
    job.parameter("Login", "ParameterSet", "");
    job.parameter("Coded", "Encrypted", "hush3");
    job.options
        .add(&[".Description=Log in with sqlplus etl/hush4@dw", ".BeforeSubr=DSU.ExecSH\\load --password hush5"]);
    for (name, kind, secret) in [
        ("A", "OracleConnectorPX", "Connection/Password={iisenc}hush6"),
        ("B", "OracleConnectorPX", "Connection/Password=#Login.Word#"),
        ("C", "JDBCConnectorPX", "Connection/URL=jdbc:db2://db.example/dw:password=hush7;"),
        ("D", "OtherConnectorPX", "Connection/secret_key=hush8"),
        ("E", "OtherConnectorPX", "Connection/Anything=hush9"),
    ] {
        job.stage(name, kind, &["Usage/GenerateSQL=1", "Usage/TableName=t", secret, "@Password=hush0"]);
        job.target(&format!("{name} of_{name}"), &ID);
    }
    sandbox.write("export.dsx", &dsx::export(&[&job, &set]));
    sandbox.write_bytes("export.isx", &isx::export(&[&job, &set]));
    for format in ["dsx", "isx"] {
        sandbox
            .run(&format!("import export.{format} --out {format} --report {format}/report.json"))
            .exits(&[1])
            .never_says("hush");
    }
    let written: Vec<_> = sandbox.files().into_iter().filter(|name| name.contains('/')).collect();
    assert_eq!(written.len(), 8, "{written:?}");
    written.iter().for_each(|name| assert!(!sandbox.read(name).contains("hush"), "{name}\n{}", sandbox.read(name)));
}

fn what_is_not_translated_is_marked_refused_and_ranked(sandbox: &Sandbox) {
    let named = |name: &str, job: Design| Design { name: name.to_owned(), ..job };
    let jobs = [
        named("whole", Design::around("PxCopy", &[], &ID, &ID)),
        named("stage", Design::around("PxOdd", &["depth=7"], &ID, &ID)),
        named("again", Design::around("PxOdd", &[], &ID, &ID)),
        named("option", Design::around("PxCopy", &["twist=left"], &ID, &ID)),
        named("function", Design::around(TRANSFORMER, &[], &ID, &["id Integer = OurOwn(rows.id)"])),
        Design::new("server", Kind::Server),
    ];
    import_dsx(sandbox, &Vec::from_iter(&jobs))
        .exits(&[1])
        .says("1 of 6 jobs converted whole")
        .says("2 the stage type PxOdd");
    let report = sandbox.json("report.json");
    assert_eq!(report["whole"], 1);
    assert_eq!(report["blockers"][0], json!({"what": "the stage type PxOdd", "jobs": ["stage", "again"]}));
    assert_eq!(
        report["jobs"][3]["untranslated"],
        json!([{"stage": "Work", "what": "the option twist of PxCopy", "original": "left"}])
    );
    sandbox.write("rows.in", "1\n");
    for (job, original) in
        [("stage", "depth: 7"), ("option", "left"), ("function", "OurOwn(rows.id)"), ("server", "not a parallel job")]
    {
        assert!(sandbox.read(&format!("{job}.yaml")).contains(original), "{job}");
        for command in ["check", "run"] {
            sandbox.run(&format!("{command} {job}.yaml")).exits(&[2]).says("the import left this untranslated");
        }
    }
    let marked = sandbox.read("option.yaml");
    sandbox.write(
        "option.yaml",
        &marked.lines().filter(|line| !line.contains("untranslated")).collect::<Vec<_>>().join("\n"),
    );
    sandbox.run("check option.yaml").succeeds();
}

fn a_mended_job_is_not_overwritten(sandbox: &Sandbox) {
    sandbox.write("rows.in", "1\n");
    import_and_run(sandbox, &Design::around("PxCopy", &[], &ID, &ID));
    sandbox.run("import export.dsx --out .").succeeds();
    sandbox.write("job.yaml", "mended");
    sandbox.run("import export.dsx --out .").exits(&[2]).says("job.yaml").says("--force");
    assert_eq!(sandbox.read("job.yaml"), "mended");
}
