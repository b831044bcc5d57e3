//! The objects of JSON Lines as grids. A value keeps its own text, so a number keeps every digit.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexSet;
use longshore_csv::{Cell, Kind, line_break_length};
use longshore_model::context::Limits;
use longshore_model::names::{NameIndex, quote_value};
use longshore_model::rejects::{Fault, code};
use longshore_model::{MAX_COLUMNS, Result};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::flat_json::find_values;
use super::grid::{Grid, Row, most_rows};
use super::too_many_columns;

/// How the keys of objects give columns.
#[derive(Clone)]
pub enum Json {
    /// Each grid has a column for every key in it.
    EveryKey,
    Columns {
        names: Arc<[String]>,
        index: Arc<NameIndex>,
        /// For each column, whether it takes a string as a JSON document, with its quotes.
        takes_documents: Arc<[bool]>,
        ignores_other_keys: bool,
    },
}

impl Json {
    pub fn columns(names: Arc<[String]>, takes_documents: Arc<[bool]>, ignores_other_keys: bool) -> Self {
        Self::Columns { index: Arc::new(NameIndex::new(names.iter())), names, takes_documents, ignores_other_keys }
    }

    pub fn each_grid(
        &self,
        (file, first_line): (&str, u64),
        text: &str,
        limits: &Limits,
        each: &mut dyn FnMut(Grid) -> Result<()>,
    ) -> Result<()> {
        let mut lines = lines(text).zip(first_line..).peekable();
        while lines.peek().is_some() {
            let mut filler = Filler::new(self, text);
            while filler.grid.rows.len() < most_rows(limits, filler.grid.columns.len())
                && let Some((record, line)) = lines.next()
            {
                if record.len() > limits.row_bytes {
                    return Err(limits.row_too_large(format!("{file}:{line}: the record")));
                }
                filler.add(record, line);
                if filler.members.len().max(filler.found.len()) > MAX_COLUMNS {
                    return Err(too_many_columns(format!("{file}:{line}")));
                }
            }
            if let Self::EveryKey = self {
                filler.grid.names = filler.found.into_iter().collect();
            }
            each(filler.grid)?;
        }
        Ok(())
    }
}

pub fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = memchr::memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len());
        let (line, rest) = Some(text).filter(|text| !text.is_empty())?.split_at(end);
        text = &rest[line_break_length(rest.as_bytes())..];
        Some(line)
    })
}

struct Filler<'a> {
    json: &'a Json,
    grid: Grid<'a>,
    members: Vec<(Key<'a>, &'a RawValue)>,
    /// The keys of the last object with their columns. The next most likely has the same, in the same order.
    last_keys: Vec<(Cow<'a, str>, Option<usize>)>,
    /// How many of `last_keys` the shortcut looks for. It is 0 after an object with a fault, or with an escape in a
    /// key.
    expected_keys: usize,
    values: Vec<Range<usize>>,
    found: IndexSet<String>,
}

impl<'a> Filler<'a> {
    fn new(json: &'a Json, text: &'a str) -> Self {
        let grid = match json {
            Json::EveryKey => Grid::new(text, &Arc::default(), 0),
            Json::Columns { names, .. } => Grid::new(text, names, 0),
        };
        Self {
            json,
            grid,
            members: Vec::new(),
            last_keys: Vec::new(),
            expected_keys: 0,
            values: Vec::new(),
            found: IndexSet::new(),
        }
    }

    fn add(&mut self, record: &'a str, line: u64) {
        if record.trim_ascii().is_empty() {
            self.grid.empty_rows += 1;
            return;
        }
        let start = self.offset_of(record);
        let row = self.grid.rows.len();
        if self.add_expected_values(record).is_none() {
            self.grid.columns.iter_mut().for_each(|column| column.truncate(row));
            let outcome = self.add_values(record);
            let is_plain = outcome.is_ok() && self.members.iter().all(|(key, _)| matches!(key.0, Cow::Borrowed(_)));
            self.expected_keys = if is_plain { self.members.len() } else { 0 };
            if let Err(fault) = outcome {
                self.grid.columns.iter_mut().for_each(|column| column.truncate(row));
                self.grid.faults.add(row, fault);
            }
        }
        self.grid.columns.iter_mut().for_each(|column| column.resize(row + 1, Cell::NULL));
        self.grid.rows.push(Row { line, record: start..start + record.len() });
    }

    /// `None` if the record needs the parser. Some of its values may have been added then.
    fn add_expected_values(&mut self, record: &'a str) -> Option<()> {
        let keys = self.last_keys[..self.expected_keys].iter().map(|(key, _)| key.as_bytes());
        find_values(record.as_bytes(), keys, &mut self.values)?;
        for member in 0..self.expected_keys {
            // This also checks the escapes of a value that has no column.
            let cell = self.cell(record.get(self.values[member].clone())?, self.last_keys[member].1)?;
            if let Some(column) = self.last_keys[member].1 {
                self.grid.columns[column].push(cell);
            }
        }
        Some(())
    }

    fn add_values(&mut self, record: &'a str) -> Result<(), Fault> {
        self.members.clear();
        let mut parser = serde_json::Deserializer::from_str(record);
        parser.deserialize_map(Members(&mut self.members)).and_then(|()| parser.end()).map_err(not_an_object)?;
        let row = self.grid.rows.len();
        for member in 0..self.members.len() {
            let fault = |filler: &Self, code, complaint: &str| {
                Fault::new(code, format!("the key {} {complaint}", quote_value(&filler.members[member].0.0)))
            };
            let Some(column) = self.column_of(member) else {
                if let Json::Columns { ignores_other_keys: true, .. } = self.json {
                    continue;
                }
                return Err(fault(self, code::FIELD_COUNT, "has no column; set columns to choose the keys to read"));
            };
            if self.grid.columns[column].len() > row {
                return Err(fault(self, code::MALFORMED_RECORD, "appears twice"));
            }
            let cell = self.cell(self.members[member].1.get(), Some(column));
            let cell =
                cell.ok_or_else(|| fault(self, code::MALFORMED_RECORD, "has half a surrogate pair in its value"))?;
            self.grid.columns[column].push(cell);
        }
        Ok(())
    }

    fn column_of(&mut self, member: usize) -> Option<usize> {
        let key = &self.members[member].0.0;
        if let Some((_, column)) = self.last_keys.get(member).filter(|(last, _)| last == key) {
            return *column;
        }
        let column = match self.json {
            Json::Columns { index, .. } => index.find(key),
            Json::EveryKey => self.found.get_index_of(key.as_ref()).or_else(|| {
                self.grid.columns.push(vec![Cell::NULL; self.grid.rows.len()]);
                Some(self.found.insert_full(key.to_string()).0)
            }),
        };
        match self.last_keys.get_mut(member) {
            Some(last) => *last = (key.clone(), column),
            None => self.last_keys.push((key.clone(), column)),
        }
        column
    }

    fn cell(&mut self, value: &str, column: Option<usize>) -> Option<Cell> {
        let start = self.offset_of(value);
        let end = self.offset_of(value) + value.len();
        Some(match value.as_bytes() {
            b"null" => Cell::NULL,
            [b'"', ..] if self.takes_documents(column) => {
                serde_json::from_str::<&RawValue>(value).ok().map(|_| Cell::new(start, end, Kind::Bare))?
            }
            [b'"', inside @ .., b'"']
                if inside.iter().fold(false, |has_escapes, byte| has_escapes | (*byte == b'\\')) =>
            {
                let value: String = serde_json::from_str(value).ok()?;
                Grid::escaped(&mut self.grid.unescaped, |out| out.push_str(&value))
            }
            [b'"', ..] => Cell::new(start + 1, end - 1, Kind::Quoted),
            _ => Cell::new(start, end, Kind::Bare),
        })
    }

    fn takes_documents(&self, column: Option<usize>) -> bool {
        matches!((self.json, column), (Json::Columns { takes_documents, .. }, Some(column)) if takes_documents[column])
    }

    fn offset_of(&self, part: &str) -> usize {
        part.as_ptr().addr() - self.grid.text.as_ptr().addr()
    }
}

fn not_an_object(error: serde_json::Error) -> Fault {
    let reason = if error.is_data() {
        "the line is not a JSON object".to_owned()
    } else {
        format!("the line is not valid JSON: {}", error.to_string().replace(" at line 1 column ", " at byte "))
    };
    Fault::new(code::MALFORMED_RECORD, reason)
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Collects the members of one object, up to one more than [`MAX_COLUMNS`].
struct Members<'a, 'b>(&'b mut Vec<(Key<'a>, &'a RawValue)>);

impl<'a> Visitor<'a> for Members<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while self.0.len() <= MAX_COLUMNS
            && let Some(member) = object.next_entry()?
        {
            self.0.push(member);
        }
        Ok(())
    }
}
