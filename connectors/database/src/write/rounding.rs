//! Rejects text that the server would round or cut on its way into a type that only the server can parse.
//!
//! The server itself is asked, for many values at once. It has a connection of its own, since an answer may be an error.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::Int64Type;
use longshore_model::connector::Encoded;
use longshore_model::rejects::{Fault, code};
use longshore_model::{Column, DataType, Result};

use crate::TableColumn;
use crate::driver::{Bound, Database, Packed, ReadSession, Reader, RoundingColumn};
use crate::json_arrays::quoted_element;
use crate::schedule::Writer;

/// The columns of one target that need the check, each with its position among those that the target sends.
pub struct Rounding(Vec<(usize, TableColumn, RoundingColumn)>);

impl Rounding {
    pub fn plan(writer: &Writer, sent: &[TableColumn]) -> Result<Self> {
        let table = writer.plan.as_ref().filter(|plan| !plan.makes_table()).map(|plan| &plan.table);
        let is_text = |column: &TableColumn| column.column.data_type.is_text();
        // The method `sql` sends the link's columns, which have no SQL type.
        let passes_through = |column: &TableColumn| is_text(column) && !is_plain_text(&column.sql_type);
        let Some(table) = table.filter(|_| sent.iter().any(passes_through)) else { return Ok(Self(Vec::new())) };
        let place = |rounding: RoundingColumn| {
            let position =
                sent.iter().position(|column| column.column.name == rounding.name && passes_through(column))?;
            Some((position, sent[position].clone(), rounding))
        };
        Ok(Self(writer.user.database.rounding_columns(table)?.into_iter().filter_map(place).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives what adds the faults to each batch. It connects when it first has a question.
    pub fn checker<'a>(
        &'a self,
        database: &'a dyn Database,
    ) -> impl FnMut(Result<Encoded<Packed>>) -> Result<Encoded<Packed>> + 'a {
        let mut judge = Judge { database, session: None, tried: HashSet::new() };
        move |batch| {
            let mut batch = batch?;
            for (position, column, rounding) in &self.0 {
                let texts = batch.piece.values.column(*position).as_string::<i32>();
                let sound = sound_values(texts, |row| batch.faults.contains(row));
                let mut changed = judge.changed(&rounding.condition, &sound)?;
                changed.extend(sound.iter().filter(|text| rounding.has_seconds && has_seven_places(text)));
                if changed.is_empty() {
                    continue;
                }
                let complaint = format!("would be rounded or cut by {}", column.sql_type);
                for (row, text) in texts.iter().enumerate() {
                    if let Some(text) = text.filter(|text| changed.contains(text)) {
                        batch.faults.add(row, Fault::of_value(code::PRECISION_LOSS, &rounding.name, text, &complaint));
                    }
                }
            }
            Ok(batch)
        }
    }
}

/// It saves most loads a question to the catalog.
fn is_plain_text(sql_type: &str) -> bool {
    let name = sql_type.split('(').next().unwrap_or_default();
    ["", "text", "varchar", "bpchar", "character", "character varying"].contains(&name) && !sql_type.ends_with(']')
}

/// Each once.
fn sound_values(texts: &StringArray, is_faulty: impl Fn(usize) -> bool) -> Vec<&str> {
    let sound = texts.iter().enumerate().filter(|(row, _)| !is_faulty(*row)).filter_map(|(_, text)| text);
    sound.collect::<HashSet<_>>().into_iter().collect()
}

/// Whether a fraction goes beyond microseconds.
fn has_seven_places(text: &str) -> bool {
    let beyond_six =
        |fraction: &str| fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0');
    text.split('.').skip(1).any(beyond_six)
}

struct Judge<'a> {
    database: &'a dyn Database,
    session: Option<Box<dyn ReadSession>>,
    /// The conditions that are known to work, so that an error from one is about a value.
    tried: HashSet<String>,
}

impl Judge<'_> {
    /// Those of `texts` that meet `condition`. One that the server cannot parse is left for the load to reject.
    fn changed<'t>(&mut self, condition: &str, texts: &[&'t str]) -> Result<HashSet<&'t str>> {
        let mut changed = HashSet::new();
        if condition.is_empty() || texts.is_empty() {
            return Ok(changed);
        }
        let session = match &mut self.session {
            Some(session) => session,
            none => {
                let session = none.insert(self.database.read_session()?);
                session.execute("SAVEPOINT question")?;
                session
            }
        };
        let parameter = TableColumn::new(Column::new("values", DataType::Text), "");
        let array = self.database.dialect().placeholder(1, &parameter);
        let question = Bound {
            sql: format!(
                "SELECT number FROM unnest(CAST(CAST({array} AS text) AS text[])) WITH ORDINALITY given (value, number) \
                 WHERE {condition}"
            ),
            parameters: Arc::new([parameter]),
        };
        if self.tried.insert(condition.to_owned()) {
            matching(&mut **session, &question, &[])?;
        }
        let mut parts = vec![texts];
        while let Some(part) = parts.pop() {
            match matching(&mut **session, &question, part) {
                Ok(found) => changed.extend(found),
                Err(error) => {
                    // Only a connection that is still alive can do this.
                    session.execute("ROLLBACK TO SAVEPOINT question").map_err(|_| error)?;
                    if part.len() > 1 {
                        let (first, second) = part.split_at(part.len() / 2);
                        parts.extend([first, second]);
                    }
                }
            }
        }
        Ok(changed)
    }
}

/// Sends `texts` as one array. The answer has their numbers, from 1.
fn matching<'t>(reader: &mut dyn Reader, question: &Bound, texts: &[&'t str]) -> Result<Vec<&'t str>> {
    let array = format!("{{{}}}", texts.iter().copied().map(quoted_element).collect::<Vec<_>>().join(","));
    let array: ArrayRef = Arc::new(StringArray::from(vec![array]));
    let answer = TableColumn::new(Column::new("number", DataType::BigInt), "bigint");
    let mut found = Vec::new();
    reader.query(question, &[array], &[answer], &mut |rows, _| {
        let numbers = rows.column(0).as_primitive::<Int64Type>().iter().flatten();
        found.extend(numbers.filter_map(|number| texts.get(usize::try_from(number - 1).ok()?)));
        Ok(())
    })?;
    Ok(found)
}
