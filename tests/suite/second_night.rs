//! A table that Longshore made from a file takes that file again, and then has the same values twice.

use proptest::string::string_regex;

use crate::harness::csv::assert_same_rows;
use crate::harness::random::seeded;
use crate::harness::{Profile, Sandbox, trials};

trials! {
    EachDatabase: [a_made_table_takes_its_file_again],
}

const ROWS: usize = 40;
const LONG_DECIMALS: &str = "-?[1-9]\\.[0-9]{4,9}e-?[1-9][0-9]";
const UNUSUAL_TIMES: &str = "[01][0-9]:[0-5][0-9](:[0-5][0-9]\\.[0-9]{3})?";

/// The ways in which files spell each type. Each is a column, whose type is inferred on the first night and comes from
/// the table on the second.
const SPELLINGS: &[&str] = &[
    "true|false",
    "TRUE|False",
    "yes|no",
    "Y|N",
    "t|f",
    "[01]",
    "-?[1-9][0-9]{0,3}",
    "-?[1-9][0-9]{9,17}",
    "[1-9][0-9]{20,30}",
    "0[0-9]{4}",
    "-?[1-9][0-9]{0,6}\\.[0-9]{2}",
    "[1-9][0-9]{0,20}\\.[0-9]{4,10}",
    LONG_DECIMALS,
    "[a-zA-Zé€ ,\"]{1,12}",
    "(19|20)[0-9]{2}-0[1-9]-[12][0-8]",
    "(1[3-9]|2[0-8])/0[1-9]/20[0-9]{2}",
    "[01][0-9]:[0-5][0-9]:[0-5][0-9]",
    UNUSUAL_TIMES,
    "20[0-9]{2}-0[1-9]-1[0-9] 1[0-9]:[0-5][0-9]:[0-5][0-9](\\.[0-9]{1,6})?",
    "20[0-9]{2}-0[1-9]-1[0-9]T1[0-9]:[0-5][0-9]",
    "20[0-9]{2}-0[1-9]-1[0-9]T1[0-9]:[0-5][0-9]:[0-5][0-9](Z|\\+05:45|-08:00)",
    "[0-9A-F]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "",
];

/// Where a database lacks a type, the column is one of text, and so keeps the file's own spelling on the second night.
fn is_kept_as_text(spelling: &str, profile: Profile) -> bool {
    match spelling {
        LONG_DECIMALS => profile.database() == Profile::Mariadb,
        UNUSUAL_TIMES => profile.database() == Profile::Oracle,
        _ => false,
    }
}

fn write_input(sandbox: &Sandbox) {
    let column = |spelling: &&str| seeded(proptest::option::weighted(0.85, string_regex(spelling).unwrap()), ROWS);
    let columns: Vec<_> =
        SPELLINGS.iter().filter(|spelling| !is_kept_as_text(spelling, sandbox.profile())).map(column).collect();
    let field = |value: &Option<String>| match value.as_deref().unwrap_or_default() {
        text if text.contains([',', '"']) => format!(",\"{}\"", text.replace('"', "\"\"")),
        text => format!(",{text}"),
    };
    let line = |row: usize| format!("{row}{}", columns.iter().map(|values| field(&values[row])).collect::<String>());
    let header: String = (0..columns.len()).map(|at| format!(",c{at}")).collect();
    sandbox.write_rows("in.csv", &format!("id{header}"), (0..ROWS).map(line));
}

fn a_made_table_takes_its_file_again(sandbox: &Sandbox) {
    write_input(sandbox);
    let stored = || sandbox.db().rows("select * from t order by id");
    sandbox.run("copy in.csv $DB --table t").succeeds();
    let first_night = stored();
    assert_eq!(first_night.len(), ROWS);
    sandbox.run("copy in.csv $DB --table t --mode clear").succeeds();
    assert_same_rows(&stored(), &first_night);
    sandbox.run("copy in.csv $DB --table t --method upsert --keys id").succeeds().says(&format!("{ROWS} unchanged"));
}
