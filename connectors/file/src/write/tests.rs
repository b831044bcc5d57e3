//! The stage through the connector's traits, on real files.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use longshore_model::connector::{CommitFailure, Connector};
use longshore_model::{Column, Schema};
use rustix::fs::{XattrFlags, getxattr, setxattr};
use serde_json::json;

use super::testing::Job;
use crate::Files;

fn entries(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn only_what_would_be_misread_is_quoted() {
    let table = ["a,b:text|n:integer", "~|1", "|~", "x,y|2", "say \"hi\"|3", "a\rb|4", " NULL |5", "\u{feff}x|6"];
    let expected = "\"a,b\",n\n,1\n\"\",\n\"x,y\",2\n\"say \"\"hi\"\"\",3\n\"a\rb\",4\n NULL ,5\n\"\u{feff}x\",6\n";
    assert_eq!(Job::written(json!({}), &table), expected);
}

#[test]
fn a_name_that_suggests_another_delimiter_is_quoted() {
    assert_eq!(Job::written(json!({}), &["a;b:text| c:text"]), "\"a;b\",\" c\"\n");
}

#[test]
fn the_options_shape_the_text() {
    let table = ["t:text|n:decimal(3,1)|d:date", "NA|-1|2026-01-31", "~|~|~"];
    for (options, expected) in [
        (json!({"quoting": "text"}), "\"t\",\"n\",\"d\"\n\"NA\",-1.0,2026-01-31\n,,\n"),
        (json!({"quoting": "all", "quote": "'", "header": false}), "'NA','-1.0','2026-01-31'\n,,\n"),
        (json!({"null_text": "NA", "line_ending": "crlf"}), "t,n,d\r\n\"NA\",-1.0,2026-01-31\r\nNA,NA,NA\r\n"),
        (json!({"null_text": "-1.0"}), "t,n,d\nNA,\"-1.0\",2026-01-31\n-1.0,-1.0,-1.0\n"),
        (json!({"decimal_mark": ","}), "t,n,d\nNA,\"-1,0\",2026-01-31\n,,\n"),
        (json!({"date_format": "%mmm %d, %yyyy"}), "t,n,d\nNA,-1.0,\"Jan 31, 2026\"\n,,\n"),
        (json!({"delimiter": "-"}), "t-n-d\nNA-\"-1.0\"-\"2026-01-31\"\n--\n"),
    ] {
        assert_eq!(Job::written(options, &table), expected);
    }
}

#[test]
fn what_bare_fields_cannot_carry_is_rejected() {
    let job = Job::new();
    let table = ["n:integer|t:text", "1|a\tb", "2|a\nb", "3|", "4|\"", "5|a,b"];
    let reasons = job.write(json!({"path": "out.tsv", "quoting": "none"}), &table).unwrap();
    assert_eq!(reasons.len(), 4);
    for (reason, cause) in reasons.iter().zip(["delimiter", "line break", "NULL", "quote character"]) {
        assert!(reason.contains(cause), "{reason}");
    }
    assert_eq!(job.text("out.tsv"), "n\tt\n5\ta,b\n");
}

#[test]
fn a_character_that_the_encoding_lacks_or_bends_is_rejected() {
    let job = Job::new();
    for (encoding, rejected, bytes) in [
        ("windows-1252", 1, &b"t\n\xa5\n"[..]),
        ("shift_jis", 1, b"t\n\x82\xa0\n"),
        ("utf-16be", 0, b"\xfe\xff\0t\0\n\0\xa5\0\n\x30\x42\0\n"),
    ] {
        let reasons = job.write(json!({"path": "out", "encoding": encoding}), &["t:text", "¥", "あ"]).unwrap();
        assert_eq!((reasons.len(), fs::read(job.path("out")).unwrap().as_slice()), (rejected, bytes), "{encoding}");
    }
    assert!(job.refusal(json!({"path": "out", "encoding": "latin1"}), &["あ:text"]).contains("lacks"));
}

#[test]
fn json_keeps_digits_and_escapes_text() {
    let table =
        ["\"t:text|n:decimal(22,9)|f:double|b:boolean|x:binary", "a\"\n|9007199254740.123456789|NaN|t|00", "~|~|1|~|~"];
    let expected = concat!(
        r#"{"\"t":"a\"\n","n":9007199254740.123456789,"f":"NaN","b":true,"x":"\\x00"}"#,
        "\n",
        r#"{"\"t":null,"n":null,"f":1,"b":null,"x":null}"#,
        "\n"
    );
    assert_eq!(Job::written(json!({"format": "jsonl"}), &table), expected);
}

#[test]
fn compressed_files_are_whole_also_when_empty_or_appended_to() {
    let job = Job::new();
    for name in ["out.csv.gz", "out.csv.zst"] {
        let content = || {
            let file = fs::File::open(job.path(name)).unwrap();
            let mut text = String::new();
            match name {
                "out.csv.gz" => flate2::read::MultiGzDecoder::new(file).read_to_string(&mut text),
                _ => zstd::Decoder::new(file).unwrap().read_to_string(&mut text),
            }
            .map(|_| text)
        };
        job.write(json!({"path": name, "header": false}), &["n:integer"]).unwrap();
        assert_eq!(content().unwrap(), "");
        for row in ["1", "2"] {
            job.write(json!({"path": name, "mode": "append"}), &["n:integer", row]).unwrap();
        }
        assert_eq!(content().unwrap(), "n\n1\n2\n");
        let whole = fs::read(job.path(name)).unwrap();
        fs::write(job.path(name), &whole[..whole.len() - 2]).unwrap();
        assert!(job.refusal(json!({"path": name, "mode": "append"}), &["n:integer", "3"]).contains("cannot be read"));
    }
}

#[test]
fn appending_follows_the_file_and_refuses_other_columns() {
    let job = Job::new();
    let options = json!({"path": "out.csv", "mode": "append"});
    fs::write(job.path("out.csv"), "\u{feff}\"A\",b\r\n1,2").unwrap();
    job.write(options.clone(), &["a:integer|b:integer", "3|4"]).unwrap();
    assert!(job.refusal(options, &["b:integer|a:integer", "5|6"]).contains("its header has \"A, b\""));
    assert_eq!(job.text("out.csv"), "\u{feff}\"A\",b\r\n1,2\r\n3,4\r\n");
}

#[test]
fn appending_adds_no_row_but_its_own() {
    let job = Job::new();
    let append = |encoding: &str, old: &[u8]| {
        fs::write(job.path("out.csv"), old).unwrap();
        let options = json!({"path": "out.csv", "mode": "append", "header": false, "encoding": encoding});
        job.write(options, &["n:integer", "2"]).map(|_| fs::read(job.path("out.csv")).unwrap())
    };
    assert_eq!(append("utf-16le", b"\xff\xfe").unwrap(), b"\xff\xfe2\0\n\0");
    assert_eq!(append("cp037", b"\xf1\x15").unwrap(), b"\xf1\x15\xf2\x25");
    assert!(append("utf-8", b"1\n\x1a").unwrap_err().message().contains("Ctrl-Z"));
}

#[test]
fn what_another_writes_meanwhile_is_not_overwritten() {
    for mode in ["create", "append"] {
        let job = Job::new();
        let (mut transaction, _) = job.prepared(json!({"path": "out.csv", "mode": mode}), &["n:integer", "1"]).unwrap();
        fs::write(job.path("out.csv"), "theirs").unwrap();
        assert!(matches!(transaction.commit(), Err(CommitFailure::NotCommitted(_))));
        assert_eq!((job.text("out.csv"), entries(job.folder.path()).len()), ("theirs".to_owned(), 1));
    }
}

#[test]
fn a_rollback_leaves_no_file_and_no_folder() {
    let job = Job::new();
    let (mut transaction, _) = job.prepared(json!({"path": "a/b/out.csv"}), &["n:integer", "1"]).unwrap();
    assert_eq!(transaction.roll_back(), None);
    assert_eq!(entries(job.folder.path()), [""; 0]);
}

#[test]
fn options_that_contradict_are_refused() {
    for (options, cause) in [
        (json!({"path": "a.parquet", "delimiter": ";"}), "does not apply to Parquet"),
        (json!({"path": "a.parquet", "mode": "append"}), "cannot be appended"),
        (json!({"path": "a.parquet.gz"}), "not compressed as a whole"),
        (json!({"path": "a.csv", "compression": "snappy"}), "only for Parquet"),
        (json!({"path": "a.csv", "quote": ","}), "the same character"),
        (json!({"path": "a.csv", "quote": "none", "quoting": "all"}), "needs a quote"),
        (json!({"path": "a.csv", "null_text": "a,b"}), "has the delimiter"),
        (json!({"path": "a/"}), "not the name of a file"),
    ] {
        let refusal = Job::new().refusal(options, &["n:integer"]);
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_link_is_followed_and_permissions_are_kept() {
    let job = Job::new();
    symlink("new/real.csv", job.path("link.csv")).unwrap();
    job.write(json!({"path": "link.csv"}), &["n:integer", "1"]).unwrap();
    fs::set_permissions(job.path("new/real.csv"), fs::Permissions::from_mode(0o640)).unwrap();
    job.write(json!({"path": "link.csv"}), &["n:integer", "2"]).unwrap();
    assert!(job.path("link.csv").is_symlink());
    let mode = job.path("new/real.csv").metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((job.text("new/real.csv").as_str(), mode), ("n\n2\n", 0o640));
}

/// As Linux stores it: the owner and the user 4711 may read and write, and the group nothing.
fn access_list() -> Vec<u8> {
    const NOBODY: u32 = u32::MAX;
    let entries: [(u16, u16, u32); 5] =
        [(1, 6, NOBODY), (2, 6, 4711), (4, 0, NOBODY), (16, 6, NOBODY), (32, 0, NOBODY)];
    let bytes =
        entries.map(|(tag, rights, id)| [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    [2_u32.to_le_bytes().to_vec(), bytes.concat()].concat()
}

#[test]
fn a_new_file_has_the_access_control_list_of_the_old_and_no_other() {
    const ACCESS: &str = "system.posix_acl_access";
    let job = Job::new();
    let list_of = |name: &str| {
        let mut value = vec![0; 1024];
        getxattr(job.path(name), ACCESS, &mut value[..]).ok().map(|length| value[..length].to_vec())
    };
    for name in ["listed.csv", "plain.csv", "listed.ds"] {
        job.write(json!({"path": name}), &["n:integer", "1"]).unwrap();
    }
    for name in ["listed.csv", "listed.ds"] {
        setxattr(job.path(name), ACCESS, &access_list(), XattrFlags::empty()).unwrap();
    }
    job.write(json!({"path": "listed.csv"}), &["n:integer", "2"]).unwrap();
    job.write(json!({"path": "listed.csv", "mode": "append"}), &["n:integer", "3"]).unwrap();
    job.write(json!({"path": "listed.ds"}), &["n:integer", "2"]).unwrap();
    let listed: Vec<_> = entries(job.folder.path()).into_iter().filter(|name| name.starts_with("listed")).collect();
    assert!(listed.len() > 2 && listed.iter().all(|name| list_of(name) == Some(access_list())), "{listed:?}");

    setxattr(job.folder.path(), "system.posix_acl_default", &access_list(), XattrFlags::empty()).unwrap();
    job.write(json!({"path": "plain.csv"}), &["n:integer", "2"]).unwrap();
    assert_eq!(list_of("plain.csv"), None);
}

#[test]
fn what_a_reader_would_doubt_is_quoted() {
    let table = ["a:text|b:text", "# x|\\N", "#1|# y"];
    assert_eq!(Job::written(json!({}), &table), "a,b\n\"# x\",\"\\N\"\n#1,# y\n");
    assert_eq!(Job::written(json!({"quote": "none"}), &table), "a,b\n# x,\\N\n#1,# y\n");
}

#[test]
fn one_file_under_two_names_is_refused() {
    let job = Job::new();
    let mut files = Files::default();
    symlink("out.csv", job.path("link.csv")).unwrap();
    let schema = Schema::new(vec![Column::new("n", "text".parse().unwrap())]).unwrap();
    let mut plan = |path| files.target(&serde_json::from_value(json!({"path": path})).unwrap(), &job.stage, &schema);
    assert!(plan("missing/../out.csv").is_ok());
    assert!(plan("link.csv").err().unwrap().message().contains("both write"));
}

#[test]
fn a_pipe_gets_a_small_output_only_at_the_commit() {
    let long = "x".repeat(70_000);
    for (row, commits, length, got_out) in [("x", true, 4, false), ("x", false, 0, false), (&long, false, 70_003, true)]
    {
        let job = Job::new();
        let pipe = job.path("pipe");
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let reader = std::thread::spawn(|| fs::read(pipe).unwrap().len());
        let (mut transaction, _) = job.prepared(json!({"path": "pipe"}), &["t:text", row]).unwrap();
        if commits {
            transaction.commit().unwrap();
        } else {
            assert_eq!(transaction.roll_back().is_some(), got_out);
        }
        assert_eq!(reader.join().unwrap(), length);
    }
}

#[test]
fn a_stopped_job_does_not_wait_for_a_reader() {
    let job = Job::new();
    assert!(Command::new("mkfifo").arg(job.path("pipe")).status().unwrap().success());
    job.stage.context.cancel.cancel();
    assert!(job.write(json!({"path": "pipe"}), &["t:text"]).unwrap_err().is_cancelled());
}
