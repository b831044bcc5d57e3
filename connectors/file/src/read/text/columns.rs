//! Where a stage's columns come from: `columns`, the table that the rows go to, or the files themselves.

use std::sync::Arc;

use longshore_model::messages::Code;
use longshore_model::names::NameIndex;
use longshore_model::{Column, DataType, Error, Meaning, Result};
use serde::{Deserialize, Serialize};

use super::Settings;
use super::clues::ColumnFormat;
use super::file::{Syntax, TextFile, Unmatched};
use super::guess::Guess;
use super::json::Json;
use super::keys;
use super::layout::Hint;
use super::survey::{self, Guesses};
use crate::format::Format;
use crate::read::Input;

pub struct Plan {
    pub columns: Columns,
    /// Where the types come from, for `explain`.
    pub origin: &'static str,
    pub files: Vec<Planned>,
}

pub enum Planned {
    Ready(TextFile),
    /// A pipe whose writer may be waiting for the inputs before it to be read.
    Later(Input),
}

impl Planned {
    pub fn ready(&self) -> Option<&TextFile> {
        if let Self::Ready(file) = self { Some(file) } else { None }
    }
}

pub struct Columns {
    pub list: Vec<Column>,
    names: Arc<[String]>,
    index: NameIndex,
}

impl Columns {
    fn new(list: Vec<Column>) -> Self {
        let names: Arc<[_]> = list.iter().map(|column| column.name.clone()).collect();
        Self { index: NameIndex::new(names.iter()), list, names }
    }

    /// Columns of these names, with the types of those that `table` has. Whoever writes them refuses the others.
    fn named<'a>(names: impl IntoIterator<Item = &'a String>, table: &[Column]) -> Self {
        let index = NameIndex::new(table.iter().map(|column| &column.name));
        let column = |name: &String| match index.find(name) {
            Some(at) => Column { name: name.clone(), ..table[at].clone() },
            None => Column::new(name, DataType::Text),
        };
        Self::new(names.into_iter().map(column).collect())
    }

    fn hint(&self, settings: &Settings) -> Hint<'_> {
        if settings.matches_by_name() { Hint::Names(&self.index) } else { Hint::Count(self.list.len()) }
    }

    fn of_json(&self, settings: &Settings) -> Json {
        // XML passes as JSON Lines too, but its strings are only the text of its elements.
        let takes_documents =
            |column: &Column| settings.format == Format::Jsonl && column.meaning() == Some(Meaning::Json);
        Json::columns(
            self.names.clone(),
            self.list.iter().map(takes_documents).collect(),
            settings.options.columns.is_some(),
        )
    }

    /// Matches a file to the columns. `None` for one that has no record.
    fn matched(&self, input: Input, settings: &Settings) -> Result<Option<TextFile>> {
        if settings.is_json() {
            let json = self.of_json(settings);
            return TextFile::json(input, json, settings).map(Some);
        }
        Unmatched::open(input, self.hint(settings), settings)?
            .map(|file| file.matched(&self.names, settings))
            .transpose()
    }

    /// Makes a file ready to be read as these columns.
    pub fn prepare(&self, input: Input, settings: &Settings) -> Result<Option<TextFile>> {
        let Some(mut file) = self.matched(input, settings)? else { return Ok(None) };
        file.column_formats = survey::recognise_formats(&file, &self.list, settings)?;
        Ok(Some(file))
    }
}

/// What the coordinator of a cluster has learnt from the values.
#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub columns: Vec<Column>,
    /// For each file that has a record.
    pub column_formats: Vec<Vec<ColumnFormat>>,
}

/// A worker's plan, for which it reads only the start of each file.
pub fn as_found(inputs: Vec<Input>, findings: Findings, settings: &Settings) -> Result<Plan> {
    let columns = Columns::new(findings.columns);
    let files = inputs.into_iter().filter_map(|input| columns.matched(input, settings).transpose());
    let ready = |(file, column_formats): (Result<TextFile>, _)| {
        let mut file = file?;
        file.column_formats = column_formats;
        Ok(Planned::Ready(file))
    };
    let files = files.zip(findings.column_formats).map(ready).collect::<Result<_>>()?;
    Ok(Plan { columns, origin: "from the coordinator", files })
}

pub fn plan(inputs: Vec<Input>, expected: &[Column], settings: &Settings) -> Result<Plan> {
    let added = NameIndex::new(settings.options.added_columns().iter().map(|column| &column.name));
    let table = expected.iter().filter(|column| added.find(&column.name).is_none());
    let table: Vec<_> = table.map(|column| column.clone().with_nullable(true)).collect();
    let (columns, origin) = match settings.declared_columns() {
        Some(declared) => (Columns::new(declared), "declared"),
        None if table.is_empty() => return infer(inputs, settings),
        None => (of_table(&inputs, table, settings)?, "from the table"),
    };
    let mut files = Vec::new();
    let mut seen = Vec::new();
    for input in inputs {
        if input.is_pipe() && seen.iter().any(Input::is_pipe) {
            files.push(Planned::Later(input));
        } else {
            seen.push(input.clone());
            files.extend(columns.prepare(input, settings)?.map(Planned::Ready));
        }
    }
    if settings.format == Format::Jsonl && settings.options.columns.is_some() {
        keys::check_declared(&seen, &columns.list, settings)?;
    }
    Ok(Plan { columns, origin, files })
}

/// The columns of `table` that the files have, or all where they name none.
fn of_table(inputs: &[Input], table: Vec<Column>, settings: &Settings) -> Result<Columns> {
    let table = Columns::new(table);
    let names = match settings.is_json() {
        true => survey::find_keys(inputs, &table.index, table.list.len(), settings)?,
        _ if settings.matches_by_name() => first_header(inputs, table.hint(settings), settings)?,
        _ => Vec::new(),
    };
    // A new key of JSON Lines may be in any object.
    let may_have_new = || settings.is_json() || names.iter().any(|name| table.index.find(name).is_none());
    if settings.fills_new_columns && !names.is_empty() && may_have_new() {
        let inferred = infer(inputs.to_vec(), settings)?.columns.list;
        let new = inferred.iter().filter(|column| table.index.find(&column.name).is_none());
        let typed = Vec::from_iter(table.list.iter().chain(new).cloned());
        return Ok(Columns::named(inferred.iter().map(|column| &column.name), &typed));
    }
    Ok(if names.is_empty() { table } else { Columns::named(&names, &table.list) })
}

fn first_header(inputs: &[Input], hint: Hint, settings: &Settings) -> Result<Vec<String>> {
    let first = inputs.iter().find_map(|input| Unmatched::open(input.clone(), hint, settings).transpose());
    first.transpose()?.map_or(Ok(Vec::new()), Unmatched::into_names)
}

fn infer(inputs: Vec<Input>, settings: &Settings) -> Result<Plan> {
    let header = match settings.is_json() {
        true => None,
        false => match first_header(&inputs, Hint::Nothing, settings)?.as_slice() {
            [] => return Err(no_columns(settings)),
            names => Some(Columns::named(names, &[])),
        },
    };
    let names = header.iter().flat_map(|header| header.names.iter());
    let mut guesses: Guesses = names.map(|name| (name.clone(), Guess::new(&settings.text_format))).collect();
    let mut files = Vec::new();
    for input in inputs {
        let file = match &header {
            Some(header) => header.matched(input, settings)?,
            None => Some(TextFile::json(input, Json::EveryKey, settings)?),
        };
        let Some(mut file) = file else { continue };
        file.column_formats = survey::infer(&file, &mut guesses, settings)?;
        files.push(file);
    }
    if guesses.is_empty() {
        return Err(no_columns(settings));
    }
    let column = |(name, guess): (String, Guess)| {
        let stays_text = |why| settings.warn(Code::StaysText, format!("column {name:?} stays text: {why}"));
        let data_type = guess.data_type().map_err(stays_text).unwrap_or(DataType::Text);
        let meaning = guess.has_only_documents().then_some(Meaning::Json);
        Column {
            meaning,
            is_untyped: guess.has_only_nulls(),
            longest: Some(guess.longest),
            ..Column::new(name, data_type)
        }
    };
    let columns = Columns::new(guesses.into_iter().map(column).collect());
    if header.is_none() {
        let json = columns.of_json(settings);
        files.iter_mut().for_each(|file| file.syntax = Syntax::Json(json.clone()));
    }
    Ok(Plan { columns, origin: "from the values", files: files.into_iter().map(Planned::Ready).collect() })
}

fn no_columns(settings: &Settings) -> Error {
    Error::new(format!(
        "{} is empty or has no record that names a column",
        settings.options.path.iter().map(|path| longshore_remote::shown(path)).collect::<Vec<_>>().join(", ")
    ))
    .help("give the columns in `columns` if the input may be empty")
    .at("path")
}
