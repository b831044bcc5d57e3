//! The database connectors. Each test points the import's connection at its own database.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::design::Design;
use super::{import, import_and_run, rows_of};
use crate::harness::{Sandbox, trials};

trials! {
    SqliteAndPostgres: [
        table_actions,
        a_table_action_keeps_its_place_beside_before_sql,
        each_link_of_a_connector_has_its_table,
        the_users_sql_runs_with_before_and_after,
        a_read_has_parameters_that_stay_values,
        a_sparse_lookup_asks_the_table,
        refused_rows_go_to_the_reject_link,
    ],
    EachDatabase: [write_modes],
    Oracle: [
        a_plsql_block_runs_for_each_row,
        two_statements_of_the_user_become_a_block,
        a_date_column_loses_oracles_time_of_day,
        unnamed_items_go_by_order,
    ],
    NoDatabase: [each_connector_gives_its_url, added_connections_stay_private],
}

const COLUMNS: [&str; 2] = ["id Integer key", "name VarChar(9) null"];
const LOGIN: [&str; 2] = ["Connection/DataSource=dw", "Usage/TableName=t"];

/// The import keeps a connection that its folder has.
fn with_table(sandbox: &Sandbox) {
    sandbox.write("connections.yaml", "dw: '$DB'\n");
    sandbox.db().execute("create table t (id integer primary key, name varchar(9))");
    sandbox.db().execute("insert into t values (1, 'old'); insert into t values (2, 'old')");
}

fn writing(kind: &str, options: &[&str]) -> Design {
    let mut job = Design::job();
    job.stage("Table", kind, &LOGIN).options.add(&[&["Usage/GenerateSQL=1"], options].concat());
    job.source("rows Table", &COLUMNS);
    job
}

fn table(sandbox: &Sandbox) -> String {
    sandbox.db().query("select id, name from t order by id").join(" ")
}

fn write_modes(sandbox: &Sandbox) {
    with_table(sandbox);
    for (mode, rows, expected) in [
        (0, "3,a", "1|old 2|old 3|a"),
        (1, "3,b\n9,b", "1|old 2|old 3|b"),
        (2, "2,c\n9,c", "1|old 3|b"),
        (3, "3,d\n4,d", "1|old 3|d 4|d"),
        (4, "4,e\n5,e", "1|old 3|d 4|e 5|e"),
        (5, "5,f", "1|old 3|d 4|e 5|f"),
        (6, "6,g", "1|old 3|d 4|e 5|f 6|g"),
        (9, "6,h\n7,h", "1|old 3|d 4|e 5|f 6|g 7|h"),
    ] {
        sandbox.write("rows.in", rows);
        import_and_run(sandbox, &writing("OracleConnectorPX", &[&format!("Usage/WriteMode={mode}")]));
        assert_eq!(table(sandbox), expected, "mode {mode}");
    }
}

fn table_actions(sandbox: &Sandbox) {
    sandbox.write("connections.yaml", "dw: '$DB'\n");
    for (action, rows, expected) in
        [(1, "1,a", "1|a"), (0, "2,-", "1|a 2|NULL"), (3, "3,c", "3|c"), (2, "4,d", "4|d"), (3, "", "")]
    {
        sandbox.write("rows.in", rows);
        import_and_run(sandbox, &writing("DB2ConnectorPX", &[&format!("Usage/TableAction={action}")]));
        assert_eq!(table(sandbox), expected, "action {action}");
    }
}

fn a_table_action_keeps_its_place_beside_before_sql(sandbox: &Sandbox) {
    with_table(sandbox);
    sandbox.write("rows.in", "3,a\n");
    let before = ["Usage/BeforeAfter=1", "Usage/BeforeAfter/BeforeSQL=insert into t values (0, 'none')"];
    let mut job = writing("ODBCConnectorPX", &[&before[..], &["Usage/TableAction=3"]].concat());
    import(sandbox, &[&job]);
    assert!(sandbox.read("job.yaml").contains("Note: before_sql runs before the table is emptied"));
    job.stages[0].options.add(&[
        "Usage/TableAction/GenerateTruncateStatement=0",
        "Usage/TableAction/GenerateTruncateStatement/TruncateStatement=delete from t",
    ]);
    for (is_first, expected) in [(0, "3|a"), (1, "0|none 3|a")] {
        job.stages[0].options.add(&[&format!("Usage/TableAction/TableActionFirst={is_first}")]);
        import_and_run(sandbox, &job);
        assert_eq!(table(sandbox), expected);
    }
}

fn each_link_of_a_connector_has_its_table(sandbox: &Sandbox) {
    with_table(sandbox);
    let mut job = writing("ODBCConnectorPX", &[]);
    job.source("more Table", &COLUMNS).end(&["Usage/TableName=u", "Usage/TableAction=1"]);
    sandbox.write("rows.in", "3,a\n");
    sandbox.write("more.in", "4,b\n");
    import_and_run(sandbox, &job);
    assert_eq!(table(sandbox), "1|old 2|old 3|a");
    assert_eq!(sandbox.db().query("select id, name from u"), ["4|b"]);
}

fn the_users_sql_runs_with_before_and_after(sandbox: &Sandbox) {
    with_table(sandbox);
    sandbox.write("rows.in", "2,new\n");
    let options = [
        "Usage/GenerateSQL=0",
        "Usage/WriteMode=1",
        "Usage/SQL/UpdateStatement=update t\nset name = upper(ORCHESTRATE.name) where id = ORCHESTRATE.id",
        "Usage/BeforeAfter=1",
        "Usage/BeforeAfter/BeforeSQL=delete from t where id = 1",
        "Usage/BeforeAfter/AfterSQL=insert into t select id + 1, name from t; insert into t values (9, 'a;b')",
    ];
    import_and_run(sandbox, &writing("ODBCConnectorPX", &options));
    assert_eq!(table(sandbox), "2|NEW 3|NEW 9|a;b");
}

fn reading(kind: &str, options: &[&str], columns: &[&str]) -> Design {
    let mut job = Design::job();
    job.stage("Table", kind, &LOGIN).options.add(options);
    job.target("Table result", columns);
    job
}

fn a_read_has_parameters_that_stay_values(sandbox: &Sandbox) {
    with_table(sandbox);
    let query = "Usage/SQL/SelectStatement=select name, id from #Table# where name like '#Start#%' and id >= #Least#";
    let mut job = reading("ODBCConnectorPX", &["Usage/GenerateSQL=0", query], &COLUMNS);
    job.parameter("Table", "String", "t");
    job.parameter("Start", "String", "o");
    job.parameter("Least", "Integer", "2");
    import_and_run(sandbox, &job);
    assert_eq!(rows_of(sandbox, "result"), ["2,old"]);
    assert!(sandbox.read("job.yaml").contains("Note: A parameter is joined to its text by ||."));
    sandbox.run(r#"run job.yaml -p "Start=' or ''='""#).succeeds();
    assert_eq!(sandbox.read("result.out"), "");
    sandbox.run("run job.yaml -p 'Table=t; drop table t'").exits(&[2]);
}

fn a_sparse_lookup_asks_the_table(sandbox: &Sandbox) {
    with_table(sandbox);
    sandbox.write("rows.in", "2\n3\n");
    let query = "Usage/SQL/SelectStatement=select id, name from t where id = ORCHESTRATE.wanted";
    for (options, key) in [
        (["Usage/GenerateSQL=0", query], "id Integer"),
        (["Usage/GenerateSQL=1", query], "id Integer key == rows.wanted"),
    ] {
        let mut job = Design::around(
            "PxLookup",
            &[],
            &["wanted Integer"],
            &["wanted Integer = rows.wanted", "name VarChar(9) null = found.name"],
        );
        job.stage("Table", "OracleConnectorPX", &LOGIN).options.add(&options);
        job.link("Table found Work", &[key, COLUMNS[1]])
            .start(&["lookup\\type=sparse"])
            .end(&[".LinkType=2", ".LookupFail=continue"]);
        import_and_run(sandbox, &job);
        assert_eq!(rows_of(sandbox, "result"), ["2,old", "3,-"]);
        assert!(!sandbox.read("job.yaml").contains("read_db"));
    }
}

fn refused_rows_go_to_the_reject_link(sandbox: &Sandbox) {
    with_table(sandbox);
    let mut job = writing("OracleConnectorPX", &[]);
    job.target("Table bad", &["id Integer", "RejectERRORCODE VarChar"]).start(&["RejectNumber=1"]);
    sandbox.write("rows.in", "2,twice\n3,new\n");
    import_and_run(sandbox, &job);
    assert_eq!(table(sandbox), "1|old 2|old 3|new");
    let bad = rows_of(sandbox, "bad");
    assert!(bad == ["2,23505"] || bad == ["2,SQLITE_CONSTRAINT_PRIMARYKEY"], "{bad:?}");
    sandbox.run("run job.yaml").exits(&[1]).says("max_rejects");
}

fn a_plsql_block_runs_for_each_row(sandbox: &Sandbox) {
    with_table(sandbox);
    sandbox.write("rows.in", "1,a\n2,b\n");
    let block =
        "Usage/SQL/PlSqlStatement=begin\n  update t set name = ORCHESTRATE.name where id = ORCHESTRATE.id;\nend;";
    import_and_run(sandbox, &writing("OracleConnectorPX", &["Usage/WriteMode=8", block]));
    assert_eq!(table(sandbox), "1|a 2|b");
}

fn two_statements_of_the_user_become_a_block(sandbox: &Sandbox) {
    with_table(sandbox);
    sandbox.write("rows.in", "2,a\n3,b\n");
    let options = [
        "Usage/GenerateSQL=0",
        "Usage/WriteMode=5",
        "Usage/SQL/DeleteStatement=delete from t where id = ORCHESTRATE.id;",
        "Usage/SQL/InsertStatement=insert into t values (ORCHESTRATE.id, upper(ORCHESTRATE.name))",
    ];
    import_and_run(sandbox, &writing("OracleConnectorPX", &options));
    assert_eq!(table(sandbox), "1|old 2|A 3|B");
}

fn a_date_column_loses_oracles_time_of_day(sandbox: &Sandbox) {
    sandbox.write("connections.yaml", "dw: '$DB'\n");
    sandbox.db().execute("create table t (seen timestamp); insert into t values (timestamp '2026-01-31 08:05:00')");
    import_and_run(sandbox, &reading("OracleConnectorPX", &["Usage/GenerateSQL=1"], &["seen Date"]));
    assert_eq!(rows_of(sandbox, "result"), ["2026-01-31"]);
}

fn unnamed_items_go_by_order(sandbox: &Sandbox) {
    with_table(sandbox);
    let query = "Usage/SQL/SelectStatement=select count(*), name from t group by name;";
    import_and_run(sandbox, &reading("OracleConnectorPX", &[query], &["Total Integer", "Kind VarChar(9)"]));
    assert_eq!(rows_of(sandbox, "result"), ["2,old"]);
}

fn each_connector_gives_its_url(sandbox: &Sandbox) {
    let mut job = Design::job();
    job.parameter("Place", "String", "erp.example:1521/sales");
    for (name, kind, place) in [
        ("A", "OracleConnectorPX", "Server=#Place#"),
        ("B", "DB2ConnectorPX", "Database=BANK"),
        ("C", "JDBCConnectorPX", "URL=jdbc:postgresql://db.example/dw"),
        ("D", "JDBCConnectorPX", "URL=jdbc:other://db.example"),
    ] {
        let login = [&format!("Connection/{place}"), "Connection/Username=etl", "Connection/Password=x1"];
        job.stage(name, kind, &["Usage/GenerateSQL=1", "Usage/TableName=t"]).options.add(&login);
        job.target(&format!("{name} of_{name}"), &COLUMNS);
    }
    import(sandbox, &[&job]);
    let expected = r#"sales_etl: {url: oracle://etl@erp.example:1521/sales, password_env: SALES_ETL_PASSWORD}
# Db2: the data source must be in odbc.ini.
bank_etl: {url: odbc:DSN=BANK;UID=etl, password_env: BANK_ETL_PASSWORD}
dw_etl: {url: postgres://etl@db.example/dw, password_env: DW_ETL_PASSWORD}
# JDBCConnectorPX: jdbc:other://db.example as etl
d: {url: to be filled in, password_env: D_PASSWORD}
"#;
    assert_eq!(sandbox.read("connections.yaml"), expected);
}

fn added_connections_stay_private(sandbox: &Sandbox) {
    let path = sandbox.path("connections.yaml");
    sandbox.write("connections.yaml", "own: sqlite:own.db");
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
    import(sandbox, &[&writing("ODBCConnectorPX", &[])]);
    assert_eq!(sandbox.read("connections.yaml"), "own: sqlite:own.db\ndw: {url: odbc:DSN=dw}\n");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
