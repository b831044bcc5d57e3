//! Each type goes into a new table in every way that a value can take, and must come back as it was.

use std::collections::HashMap;

use longshore_model::messages::Code;
use longshore_model::rejects::REJECT_REASON;
use longshore_model::{DataType, names};
use serde_json::{Value, json};

use super::samples::{self, Sample};
use crate::connections::thorough::jobs::Run;
use crate::connections::thorough::rows::{self, Row};
use crate::connections::thorough::scratch::{Scratch, ScratchTable};
use crate::connections::thorough::verdict::{Checked, Finding, Problem, ensure};

/// The way by which a value is written. Each has rows of its own.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Load,
    Insert,
    /// The row is loaded with NULLs, and gets its values from an upsert.
    Update,
    /// An upsert inserts the row.
    Upsert,
}

impl Way {
    const ALL: [Self; 4] = [Self::Load, Self::Insert, Self::Update, Self::Upsert];

    fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Upsert => "upsert",
        }
    }

    fn id(self, line: usize) -> String {
        ((self as usize + 1) * 1000 + line).to_string()
    }
}

/// Samples share a table, which saves most of the jobs.
pub fn run(scratch: &mut Scratch) -> Vec<Finding> {
    let of_table = |samples: &Vec<Sample>| match scratch.unless_stopped(|scratch| round_trip(scratch, samples))? {
        Ok(findings) => Some(findings),
        Err(problem) => one_by_one(scratch, samples, problem),
    };
    samples::by_table().iter().map_while(of_table).flatten().collect()
}

/// Tries each sample alone, to find which of them caused the `problem` of their shared table. `None` means a stop.
fn one_by_one(scratch: &mut Scratch, samples: &[Sample], problem: Problem) -> Option<Vec<Finding>> {
    let mut findings = Vec::new();
    for sample in samples {
        let alone = scratch.unless_stopped(|scratch| round_trip(scratch, std::slice::from_ref(sample)))?;
        findings.extend(alone.unwrap_or_else(|problem| vec![Finding { name: sample.name, outcome: Err(problem) }]));
    }
    if !findings.iter().any(Finding::has_failed) {
        findings.push(Finding { name: "the types above in one table", outcome: Err(problem) });
    }
    Some(findings)
}

/// One row of values, with one for each sample.
struct Line<'a> {
    values: Vec<Option<&'a str>>,
    /// The sample whose fault it is if the row is rejected. The row has no other value.
    optional: Option<usize>,
}

/// The required values share lines, the last of which has only NULLs. Each optional value has a line of its own.
fn lines(samples: &[Sample]) -> Vec<Line<'_>> {
    let required = || samples.iter().filter(|sample| !sample.is_optional);
    let shared = |at: usize| {
        let value = |sample| required_value(sample, at);
        Line { values: samples.iter().map(value).collect(), optional: None }
    };
    let most = required().map(|sample| sample.values.len()).max().unwrap_or(0);
    let mut lines: Vec<_> = (0..=most).map(shared).collect();
    for (position, sample) in samples.iter().enumerate().filter(|(_, sample)| sample.is_optional) {
        lines.extend(sample.values.iter().map(|value| Line {
            values: (0..samples.len()).map(|other| (other == position).then_some(value.as_str())).collect(),
            optional: Some(position),
        }));
    }
    lines
}

fn required_value(sample: &Sample, at: usize) -> Option<&str> {
    sample.values.get(at).filter(|_| !sample.is_optional).map(String::as_str)
}

fn column(position: usize) -> String {
    format!("c{position}")
}

/// One table of samples, and what has become of its rows.
struct Trip<'a> {
    table: ScratchTable,
    samples: &'a [Sample],
    lines: Vec<Line<'a>>,
    /// The reason for each rejected id.
    rejected: HashMap<String, String>,
}

fn round_trip(scratch: &mut Scratch, samples: &[Sample]) -> Checked<Vec<Finding>> {
    let mut trip = Trip { table: scratch.new_table(), samples, lines: lines(samples), rejected: HashMap::new() };
    let blanks = (0..trip.lines.len()).map(|line| Row::from([("id".to_owned(), Some(Way::Update.id(line)))]));
    let first = [trip.rows(&[Way::Load]), blanks.collect()].concat();
    let loaded = trip.write(scratch, &first, json!({"mode": "create"}))?;
    let stored = trip.lines.len().saturating_sub(trip.rejected.len()) as u64;
    trip.write(scratch, &trip.rows(&[Way::Insert]), json!({"method": "insert"}))?;
    // The loaded rows come again, and must be found equal to what is stored.
    let last = trip.rows(&[Way::Load, Way::Update, Way::Upsert]);
    let upserted = trip.write(scratch, &last, json!({"method": "upsert", "keys": ["id"]}))?;

    let found = scratch.read(&trip.table, json!({}))?;
    rows::expect("the table", &rows::project(&found, &["id"]), &trip.expected_ids())?;
    let empty_as_null = loaded.warning(Code::EmptyAsNull).filter(|_| scratch.database.dialect().empty_text_is_null());
    let declared = scratch.described(&trip.table)?.columns;
    let findings = samples.iter().enumerate().map(|(position, sample)| {
        let declaration = declared.iter().find(|declared| declared.column.name == column(position));
        let note = declaration.map(|declared| format!("as {}", declared.sql_type)).unwrap_or_default();
        Finding { name: sample.name, outcome: trip.judge(position, &found, empty_as_null.is_some()).map(|()| note) }
    });
    let findings: Vec<_> = findings.collect();
    // A value that was stored changed upsets the counts too, and its own finding tells more.
    if !findings.iter().any(Finding::has_failed) {
        upserted.expect_counts(&[("unchanged", stored)])?;
    }
    Ok(findings)
}

impl Trip<'_> {
    fn rows(&self, ways: &[Way]) -> Vec<Row> {
        let row = |way: Way, number: usize, line: &Line<'_>| {
            let values = line.values.iter().enumerate().map(|(at, value)| (column(at), value.map(str::to_owned)));
            // With the way in it, an updated row differs from its blank even where all its values are NULL.
            let own = [("id".to_owned(), Some(way.id(number))), ("way".to_owned(), Some(way.name().to_owned()))];
            own.into_iter().chain(values).collect()
        };
        ways.iter()
            .flat_map(|way| self.lines.iter().enumerate().map(move |(number, line)| row(*way, number, line)))
            .collect()
    }

    /// Only a row with an optional value may be rejected.
    fn write(&mut self, scratch: &mut Scratch, rows: &[Row], options: Value) -> Checked<Run> {
        let typed: Vec<_> =
            self.samples.iter().enumerate().map(|(at, sample)| (column(at), sample.data_type.to_string())).collect();
        let typed = typed.iter().map(|(name, kind)| (name.as_str(), kind.as_str()));
        let columns: Vec<_> = [("id", "integer"), ("way", "varchar(6)")].into_iter().chain(typed).collect();
        let (run, rejects) = scratch.run_with_rejects(scratch.job(&self.table, &columns, rows, options)?)?;
        for reject in &rejects {
            let [id, reason] = ["id", REJECT_REASON].map(|column| rows::value(reject, column).unwrap_or_default());
            let is_optional = self.places().any(|(way, number, line)| line.optional.is_some() && way.id(number) == id);
            ensure(is_optional && !reason.is_empty(), format!("a row was rejected: {reason}"))?;
            self.rejected.insert(id.to_owned(), reason.to_owned());
        }
        Ok(run)
    }

    /// Each row by its way and its line.
    fn places(&self) -> impl Iterator<Item = (Way, usize, &Line<'_>)> {
        Way::ALL
            .into_iter()
            .flat_map(|way| self.lines.iter().enumerate().map(move |(number, line)| (way, number, line)))
    }

    /// A row whose update is rejected stays as it was loaded.
    fn expected_ids(&self) -> Vec<String> {
        let kept = self
            .places()
            .filter(|(way, number, _)| *way == Way::Update || !self.rejected.contains_key(&way.id(*number)));
        kept.map(|(way, number, _)| way.id(number)).collect()
    }

    /// Compares all values of one sample. `is_empty_null` tells that the job has warned of storing empty values as NULL.
    fn judge(&self, position: usize, found: &[Row], is_empty_null: bool) -> Checked {
        let data_type = self.samples[position].data_type;
        let mut lack = None;
        for (way, number, line) in self.places() {
            let id = way.id(number);
            let row = found.iter().find(|row| rows::value(row, "id") == Some(&id));
            let stored = row.and_then(|row| rows::value(row, &column(position)));
            let mut given = line.values[position];
            if let Some(reason) = self.rejected.get(&id).filter(|_| given.is_some()) {
                let prefix = format!("column {:?}: ", column(position));
                lack.get_or_insert_with(|| reason.strip_prefix(&prefix).unwrap_or(reason).to_owned());
                given = None;
            } else if is_empty_null && given == Some(if data_type == DataType::Binary { "\\x" } else { "" }) {
                lack.get_or_insert_with(|| format!("it is stored as NULL, with the warning {}", Code::EmptyAsNull));
                given = None;
            }
            match (given, stored) {
                (None, None) => {}
                (Some(given), Some(stored)) if samples::is_same(data_type, given, stored) => {}
                _ => return Err(Problem::failed(format!("after {}, {}", way.name(), difference(given, stored)))),
            }
        }
        lack.map_or(Ok(()), |reason| Err(Problem::Unsupported(reason)))
    }
}

/// Long values are shown from just before the place where they part.
fn difference(given: Option<&str>, found: Option<&str>) -> String {
    const CONTEXT: usize = 40;
    let pairs = given.unwrap_or_default().chars().zip(found.unwrap_or_default().chars());
    let skipped = pairs.take_while(|(one, other)| one == other).count().saturating_sub(CONTEXT);
    let [given, found] = [given, found].map(|value| match value {
        Some(text) => names::quote_value(&text.chars().skip(skipped).collect::<String>()),
        None => "NULL".to_owned(),
    });
    let place = if skipped > 0 { format!(", from character {} on", skipped + 1) } else { String::new() };
    format!("{given} came back as {found}{place}")
}
