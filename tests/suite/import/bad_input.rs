//! Exports that are damaged, foreign, hostile, or only saved in another way.

use std::fs::File;

use proptest::collection::vec;
use proptest::prelude::any;
use proptest::sample::{Index, select};

use super::design::{Column, Design, Kind};
use super::{dsx, import, isx};
use crate::harness::random::seeded;
use crate::harness::{Sandbox, trials};

trials! {
    NoDatabase: [
        a_cut_off_or_foreign_file_is_refused,
        nothing_is_written_outside_the_folder,
        sizes_are_limited,
        line_ends_and_encodings_change_nothing,
        a_container_that_holds_itself_is_marked,
        mangled_exports_never_crash,
    ],
}

fn job() -> Design {
    let columns = ["id Integer null", "name VarChar(5) {quote=double}"];
    let mut job =
        Design::around("PxJoin", &["operator=leftouterjoin", "key=id", ">asc\\desc=desc"], &columns, &columns);
    job.options.add(&[".Description=Für alle\nKunden"]);
    job.parameter("Least", "Integer", "1");
    job.stage(
        "Table",
        "OracleConnectorPX",
        &["Connection/Server=dw", "Usage/SQL/SelectStatement=select '#Least#' id from t"],
    );
    job.stage("Derive", "CTransformerStage", &[]).variables = Column::all(&["n Integer = n + Least := 0"]);
    job.stage("Some", "PxFilter", &["where=id > 1 or not id = -2"]);
    job.link("Table read Derive", &columns[..1]).end(&["@Sort=tsort -key id -desc"]);
    job.link("Derive derived Some", &["id Integer null = If read.id > n Then read.id[1,2] Else 'x' : n"]);
    job.link("Some other Work", &columns[..1]);
    job
}

#[track_caller]
fn is_refused(sandbox: &Sandbox, bytes: &[u8], cause: &str) {
    sandbox.write_bytes("export", bytes);
    sandbox.run("import export --out jobs").exits(&[2]).says(cause);
    assert_eq!(sandbox.files(), ["export"]);
}

fn a_cut_off_or_foreign_file_is_refused(sandbox: &Sandbox) {
    for whole in [dsx::export(&[&job()]).into_bytes(), isx::export(&[&job()])] {
        [20, whole.len() / 2, whole.len() - 4]
            .iter()
            .for_each(|length| is_refused(sandbox, &whole[..*length], "cut off"));
    }
    let half = isx::document(&job())[..900].to_owned();
    is_refused(sandbox, &isx::archive([("a.pjb".to_owned(), half)]), "a.pjb: its XML");
    let workbook = isx::archive([("xl/workbook.xml".to_owned(), String::new())]);
    for foreign in [&b""[..], b"id,name\n1,a\n", b"<?xml version='1.0'?><DSExport/>", b"\xff\xd8\xff\0", &workbook] {
        is_refused(sandbox, foreign, "not a DataStage export");
    }
    is_refused(sandbox, dsx::export(&[]).as_bytes(), "has no job");
}

fn nothing_is_written_outside_the_folder(sandbox: &Sandbox) {
    let outside = sandbox.path("outside").display().to_string();
    let names = ["../../outside", &outside, "..", "a\\..\\b", "connections", "Same", "same", "link"];
    let jobs = names.map(|name| Design { name: name.to_owned(), ..job() });
    let others = [Kind::Table, Kind::ParameterSet].map(|kind| {
        let mut design = Design::new("../../../up", kind);
        design.options.add(&[".ParamValues=../../../up\u{1f}a=1"]);
        design
    });
    let all: Vec<_> = jobs.iter().chain(&others).collect();
    sandbox.write("export.dsx", &dsx::export(&all));
    sandbox.write_bytes("export.isx", &isx::export(&all));
    sandbox.write("kept", "as it was");
    sandbox.write("a/b/connections.yaml", "");
    std::os::unix::fs::symlink("../../kept", sandbox.path("a/b/link.yaml")).unwrap();
    for export in ["export.dsx", "export.isx"] {
        sandbox.run(&format!("import {export} --out a/b --force")).succeeds().says("8 of 8 jobs");
    }
    let (inside, others): (Vec<_>, Vec<_>) = sandbox.files().into_iter().partition(|name| name.starts_with("a/b/"));
    assert_eq!(others, ["export.dsx", "export.isx", "kept"]);
    assert_eq!(inside.len(), 11, "{inside:?}");
    assert_eq!(sandbox.read("kept"), "as it was");
}

fn sizes_are_limited(sandbox: &Sandbox) {
    // An entry has its unpacked size 22 bytes into its header, and 24 into its line of the directory.
    let mut archive = isx::archive([("a.pjb".to_owned(), "<a/>".to_owned())]);
    let directory = archive.windows(4).position(|own| own == b"PK\x01\x02").unwrap();
    [22, directory + 24].iter().for_each(|at| archive[*at..][..4].copy_from_slice(&(200_u32 << 20).to_le_bytes()));
    is_refused(sandbox, &archive, "unpacks past the limit of 128 MiB");
    is_refused(sandbox, &isx::archive([("a.pjb".to_owned(), "<a>".repeat(100))]), "over 64 levels");
    let wide = Design::around("PxCopy", &[], &["id Integer"; 10_001], &[]);
    is_refused(sandbox, dsx::export(&[&wide]).as_bytes(), "10001 columns on a link");
    File::create(sandbox.path("export")).unwrap().set_len((1 << 30) + 1).unwrap();
    sandbox.run("import export --out jobs").exits(&[2]).says("larger than the limit of 1 GiB");
}

fn line_ends_and_encodings_change_nothing(sandbox: &Sandbox) {
    import(sandbox, &[&job()]);
    let text = dsx::export(&[&job()]);
    let expected = sandbox.read("job.yaml");
    assert!(expected.contains("# Für alle\n# Kunden\n"), "{expected}");
    let latin =
        text.replace("UTF-8", "CP1252").replace('\n', "\r\n").chars().map(|c| u8::try_from(c).unwrap()).collect();
    let wide = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in
        [latin, wide, (text.replace('\n', "\r") + "\n").into_bytes(), format!("\u{feff}{text}\n\n").into_bytes()]
    {
        sandbox.write_bytes("saved.dsx", &bytes);
        sandbox.run("import saved.dsx --out saved --force").succeeds();
        assert_eq!(sandbox.read("saved/job.yaml"), expected);
    }
}

fn a_container_that_holds_itself_is_marked(sandbox: &Sandbox) {
    let mut shared = Design::new("Nest", Kind::Container);
    shared.stage("Inner", "CContainerStage", &[".ContainerName=Nest"]);
    let job = Design { name: "job".to_owned(), kind: Kind::Parallel, ..shared.clone() };
    super::import_dsx(sandbox, &[&job, &shared])
        .exits(&[1])
        .says("a container that is not in the export, or does not fit");
}

/// Most edits stay inside a value, so that they reach the translators.
fn mangled_exports_never_crash(sandbox: &Sandbox) {
    let insertions =
        select(&["", "é", "'", "#", "(", "{", ".", "-", "0", "99999999999", "\\(2)", "\\", "\n", "|", " Or "][..]);
    let mut statuses = [0; 3];
    for (round, edits) in seeded(vec((any::<Index>(), 0..4_usize, insertions), 1..12), 120).into_iter().enumerate() {
        let is_archive = round % 2 == 0;
        let mut text: Vec<_> =
            if is_archive { isx::document(&job()) } else { dsx::export(&[&job()]) }.chars().collect();
        for (at, length, insertion) in edits {
            let mut is_inside = false;
            let in_values: Vec<_> = (0..text.len()).filter(|at| (is_inside ^= text[*at] == '"', is_inside).1).collect();
            let start = at.get(&in_values) + 1;
            let length = text[start..].iter().take(length).take_while(|c| **c != '"').count();
            text.splice(start..start + length, insertion.chars());
        }
        let text = String::from_iter(text);
        sandbox.write_bytes(
            "export",
            &if is_archive { isx::archive([("a.pjb".to_owned(), text)]) } else { text.into_bytes() },
        );
        let outcome = sandbox.run(&format!("import export --out {round}"));
        outcome.exits(&[0, 1, 2]).never_says("internal error");
        statuses[usize::try_from(outcome.status.code().unwrap()).unwrap()] += 1;
    }
    assert!(statuses.iter().all(|count| *count > 0), "not every outcome was reached: {statuses:?}");
}
