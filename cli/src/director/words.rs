//! The history's answers, for a terminal.

use chrono::{DateTime, Local};
use indicatif::HumanCount;
use longshore_director::history::{Cleaned, Details, Entry, Run};
use longshore_director::report::StageReport;
use longshore_runtime::Phases;

use crate::output;
use crate::report::{table_of_stages, table_of_steps, table_of_usage};

fn local(moment: &str) -> String {
    DateTime::parse_from_rfc3339(moment)
        .map_or(moment.to_owned(), |own| own.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string())
}

/// Text that a command or a file has supplied cannot steer the terminal.
fn plain(text: &str) -> String {
    text.replace(|own: char| own.is_control() && own != '\n', " ").replace('\n', "\n    ")
}

pub fn line(Entry { at, level, code, stage, text, .. }: &Entry) -> String {
    let stage = stage.as_ref().map(|own| format!("{own}: "));
    let code = code.as_ref().map(|own| format!(" [{own}]"));
    plain(&format!(
        "{} {:7} {}{text}{}",
        local(at),
        level.to_string(),
        stage.unwrap_or_default(),
        code.unwrap_or_default()
    ))
}

pub fn table_of_runs(runs: &[Run]) -> String {
    let row = |run: &Run| {
        let counts =
            [run.totals.rows_written, run.totals.rejected, run.warnings].map(|own| HumanCount(own).to_string());
        let job = run.parent.map_or(run.job.clone(), |parent| format!("{} (in {parent})", run.job));
        [run.id.to_string(), job, run.status.to_string(), local(&run.started_at), format!("{:.1}", run.seconds)]
            .into_iter()
            .chain(counts)
            .collect()
    };
    let columns =
        ["run", "job", "status", "started", "seconds", "written", "rejected", "warnings"].into_iter().enumerate();
    output::table(columns.map(|(at, name)| (name, !(1..4).contains(&at))), runs.iter().map(row).collect())
}

pub fn describe(details: &Details) -> String {
    let Details { run, stages, steps, committed, report, .. } = details;
    let Phases(phases) = serde_json::from_value(report["phases"].clone()).unwrap_or_default();
    let phases: Vec<_> = phases.iter().map(|(phase, seconds)| format!("{phase} {seconds:.2} s")).collect();
    let parameters = run.parameters.iter().map(|(name, value)| ("parameter", Some(format!("{name}={value}"))));
    let facts = [
        ("run", Some(format!("{} of {}", run.id, run.job))),
        ("status", Some(format!("{}{}", run.status, if run.is_in_doubt { ", and may have committed" } else { "" }))),
        ("started", Some(format!("{}, for {:.1} s", local(&run.started_at), run.seconds))),
        ("phases", (!phases.is_empty()).then(|| phases.join(", "))),
        ("file", run.file.clone()),
        ("step", run.parent.zip(run.step.as_ref()).map(|(parent, step)| format!("{step} of run {parent}"))),
        ("schedule", run.schedule.clone()),
        ("resumes", run.resumes.map(|own| format!("run {own}"))),
        ("error", run.error.clone()),
        ("outcome", (!committed.is_empty()).then(|| committed.join("\n"))),
        (
            "carry on",
            run.file
                .as_ref()
                .filter(|_| run.is_resumable && run.parent.is_none())
                .map(|own| format!("longshore run {own} --resume")),
        ),
    ];
    let facts =
        facts.into_iter().chain(parameters).filter_map(|(topic, text)| Some(format!("{topic:10} {}", plain(&text?))));
    let stages: Vec<StageReport> = serde_json::from_value(stages.clone()).unwrap_or_default();
    let tables = [
        (!stages.is_empty()).then(|| table_of_stages(&stages)),
        table_of_usage(&stages),
        (!steps.is_empty()).then(|| table_of_steps(steps)),
    ];
    Vec::from_iter(facts.chain(tables.into_iter().flatten().map(|table| format!("\n{table}")))).join("\n")
}

pub fn cleaned_in_words(Cleaned { removed, restored, troubles }: &Cleaned) -> String {
    let lines = [("removed", removed), ("restored", restored), ("error:", troubles)];
    let lines = Vec::from_iter(
        lines.into_iter().flat_map(|(verb, all)| all.iter().map(move |own| plain(&format!("{verb} {own}")))),
    );
    if lines.is_empty() { "nothing to clean".to_owned() } else { lines.join("\n") }
}
