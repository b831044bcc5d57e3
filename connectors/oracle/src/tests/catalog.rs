//! Tables and databases of kinds that the emulator cannot be.

use super::Site;

#[track_caller]
fn assert_says(refusal: &str, words: &str) {
    assert!(refusal.contains(words), "{refusal}");
}

#[test]
fn a_synonym_over_a_link_is_refused_and_does_not_yield_to_a_public_one() {
    let site = Site::new();
    site.server.answer("FROM all_tables", &[]);
    site.server.answer("FROM all_synonyms", &["PUBLIC|T|PROD|T|", "ETL|T|APP|T|ERP"]);
    assert_says(&site.refusal_of_load("mode: auto"), "over the link ERP");
}

#[test]
fn a_cycle_of_synonyms_is_refused() {
    let site = Site::new();
    site.server.answer("FROM all_tables", &[]);
    site.server.answer("IN ('T', 'T')", &["ETL|T|ETL|U|"]);
    site.server.answer("IN ('U', 'U')", &["ETL|U|ETL|T|"]);
    assert_says(&site.refusal_of_load("mode: auto"), "cycle");
}

#[test]
fn a_temporary_table_is_used_only_together_with_sql() {
    let site = Site::new();
    site.server.answer("FROM all_tables", &["T|TEMPORARY"]);
    let merge = "after_sql: ['insert into kept select * from t']";
    assert_says(&site.refusal_of_extract(), "empty in every new session");
    assert_says(&site.refusal_of_load("mode: append"), "gone when the job ends");
    assert_says(&site.refusal_of_load(&format!("mode: replace, {merge}")), "an ordinary one");
    assert_says(&site.refusal_of_load(&format!("commit_every: 2, {merge}")), "a commit may empty it");
    site.load(merge).unwrap();
    let log = site.server.take(&["INSERT", "insert", "COMMIT"]);
    let from_the_rows: Vec<_> = log.iter().skip_while(|sql| !sql.starts_with("INSERT INTO etl.t")).skip(1).collect();
    assert_eq!(from_the_rows, ["insert into kept select * from t", "COMMIT"]);
}

#[test]
fn a_null_is_sent_to_a_column_with_a_default_on_null() {
    let site = Site::new();
    site.set_input("id,n\n1,\n");
    site.server.answer("hidden_column", &["ID|NUMBER|9|0|0|Y||NO|NO|NO", "N|NUMBER|9|0|0|N|Y|NO|NO|NO"]);
    site.load("mode: append").unwrap_err();
    site.server.answer("hidden_column", &["ID|NUMBER|9|0|0|Y||NO|NO|NO", "N|NUMBER|9|0|0|N|Y|NO|NO|YES"]);
    site.load("mode: append").unwrap();
    assert_eq!(site.server.take(&["BOUND"]), [r#"BOUND [Number(Some("1")), Number(None)]"#]);
}

#[test]
fn a_disabled_foreign_key_allows_truncate_but_not_replace() {
    let site = Site::new();
    site.server.answer("r_constraint_name", &["ETL|CHILD|ETL|T|ENABLED"]);
    assert_says(&site.refusal_of_load("mode: truncate"), "etl.child");
    site.server.answer("r_constraint_name", &["ETL|CHILD|ETL|T|DISABLED"]);
    assert_says(&site.refusal_of_load("mode: replace"), "etl.child");
    site.load("mode: truncate").unwrap();
    assert_eq!(site.server.take(&["TRUNCATE", "DELETE"]), ["TRUNCATE TABLE etl.t"]);
}

#[test]
fn a_national_column_takes_characters_that_the_database_lacks() {
    let site = Site::new();
    site.set_input("id\néж\n");
    site.server.answer("nls_database_parameters", &["ETL|WE8MSWIN1252|AL16UTF16"]);
    site.server.answer("hidden_column", &["ID|VARCHAR2|||9|Y||NO|NO|NO"]);
    assert!(site.load("mode: append").unwrap_err().error.to_string().contains("WE8MSWIN1252 lacks"));
    site.server.answer("hidden_column", &["ID|NVARCHAR2|||9|Y||NO|NO|NO"]);
    site.load("mode: append").unwrap();
    let sent = [r#"BOUND [Text(Some("é\\0436"))]"#, "INSERT INTO etl.t (id) VALUES (UNISTR(:1))"];
    assert_eq!(site.server.take(&["BOUND", "INSERT"]), sent);
}

#[test]
fn a_national_character_set_of_utf8_is_written_but_not_misread() {
    let site = Site::new();
    site.server.answer("nls_database_parameters", &["ETL|AL32UTF8|UTF8"]);
    site.extract("").unwrap();
    site.server.answer("hidden_column", &["ID|NVARCHAR2|||9|Y||NO|NO|NO"]);
    site.load("mode: append").unwrap();
    assert_says(&site.refusal_of_extract(), "driver=oci");
    assert_says(&site.refusal_of_load("method: upsert, keys: [id]"), "driver=oci");
}

#[test]
fn a_key_that_cannot_be_made_is_found_before_the_drop() {
    let site = Site::new();
    let replace = |keys: &str| format!("mode: replace, method: upsert, keys: [{keys}]");
    site.set_input("id\n2026-01-31 08:00:00+01:00\n");
    site.server.answer("DBTIMEZONE", &["Europe/Berlin"]);
    assert_says(&site.refusal_of_load(&replace("id")), "not Europe/Berlin");

    let names: Vec<_> = (0..33).map(|number| format!("c{number}")).collect();
    site.set_input(&format!("{}\n{}\n", names.join(","), ["1"; 33].join(",")));
    assert_says(&site.refusal_of_load(&replace(&names.join(","))), "at most 32 columns");
    assert_eq!(site.server.take(&["DROP", "CREATE"]), [""; 0]);
}
