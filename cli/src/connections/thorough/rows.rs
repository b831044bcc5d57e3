//! Rows as the checks write and compare them, and the files of JSON Lines by which they enter and leave a job.

use std::fs;
use std::path::Path;

use indexmap::IndexMap;
use longshore_model::{Error, Result, names};
use serde_json::value::RawValue;

use super::verdict::{Checked, Problem};

/// Each column's value as text. `None` is NULL.
pub type Row = IndexMap<String, Option<String>>;

/// The names and types of a job's input.
pub type Columns<'a> = &'a [(&'a str, &'a str)];

/// Those of most tables.
pub const ID_AND_NAME: Columns<'static> = &[("id", "integer"), ("name", "varchar(10)")];

const NULL: &str = "NULL";

/// The rows of lines such as `1|one` and `2|NULL`.
pub fn parse(columns: Columns<'_>, lines: &[impl AsRef<str>]) -> Vec<Row> {
    let row = |line: &str| {
        let values = line.split('|').map(|value| (value != NULL).then(|| value.to_owned()));
        columns.iter().map(|(name, _)| (*name).to_owned()).zip(values).collect()
    };
    lines.iter().map(|line| row(line.as_ref())).collect()
}

pub fn value<'a>(row: &'a Row, column: &str) -> Option<&'a str> {
    row.get(column)?.as_deref()
}

/// The reverse of [`parse`], in the order of the rows.
pub fn lines(rows: &[Row]) -> Vec<String> {
    let line = |row: &Row| row.values().map(|value| value.as_deref().unwrap_or(NULL)).collect::<Vec<_>>().join("|");
    rows.iter().map(line).collect()
}

/// The rows with only these columns.
pub fn project(rows: &[Row], columns: &[&str]) -> Vec<Row> {
    let cell = |row: &Row, column: &str| (column.to_owned(), value(row, column).map(str::to_owned));
    rows.iter().map(|row| columns.iter().map(|column| cell(row, column)).collect()).collect()
}

/// The order does not count, and how often a row occurs does. `what` names the rows, as in "the table".
pub fn expect(what: &str, found: &[Row], expected: &[impl AsRef<str>]) -> Checked {
    let mut extra = lines(found);
    let mut missing = Vec::new();
    for line in expected.iter().map(AsRef::as_ref) {
        match extra.iter().position(|other| other == line) {
            Some(position) => drop(extra.remove(position)),
            None => missing.push(line.to_owned()),
        }
    }
    let complaint = |(lines, verb): (Vec<String>, &str)| {
        let count = names::counted(lines.len() as u64, "row");
        lines.first().map(|first| format!("{verb} {count}, such as {}", names::quote_value(first)))
    };
    let complaints: Vec<_> = [(missing, "lacks"), (extra, "wrongly has")].into_iter().filter_map(complaint).collect();
    if complaints.is_empty() { Ok(()) } else { Err(Problem::failed(format!("{what} {}", complaints.join(", and ")))) }
}

pub fn write(path: &Path, rows: &[Row]) -> Result<()> {
    let lines = rows.iter().map(|row| serde_json::to_string(row).map(|line| line + "\n"));
    let text = lines.collect::<Result<String, _>>().map_err(Error::internal)?;
    fs::write(path, text).map_err(|error| Error::new(error).context(format!("cannot write {}", path.display())))
}

pub fn read(path: &Path) -> Result<Vec<Row>> {
    let cannot = |error: &dyn std::fmt::Display| Error::new(error).context(format!("cannot read {}", path.display()));
    // A number is kept as it is written, since parsing it would lose digits.
    let text_of = |raw: &RawValue| match raw.get() {
        "null" => Ok(None),
        text if text.starts_with('"') => serde_json::from_str(text),
        text => Ok(Some(text.to_owned())),
    };
    let row = |line| {
        let object: IndexMap<String, &RawValue> = serde_json::from_str(line)?;
        object.into_iter().map(|(name, raw)| Ok((name, text_of(raw)?))).collect::<serde_json::Result<Row>>()
    };
    let text = fs::read_to_string(path).map_err(|error| cannot(&error))?;
    text.lines().map(|line| row(line).map_err(|error| cannot(&error))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_the_same_in_any_order_but_not_in_any_number() {
        let found = parse(ID_AND_NAME, &["1|a", "2|NULL", "1|a"]);
        assert!(expect("it", &found, &["2|NULL", "1|a", "1|a"]).is_ok());
        for wrong in [&["1|a", "2|NULL"][..], &["1|a", "1|a", "2|"], &["1|a", "1|a", "2|NULL", "2|NULL"]] {
            assert!(expect("it", &found, wrong).is_err(), "{wrong:?}");
        }
    }
}
