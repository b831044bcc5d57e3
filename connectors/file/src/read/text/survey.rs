//! Looks through a file while the job is planned, to learn its spellings, keys and types.

use std::ops::ControlFlow::{self, Break, Continue};

use indexmap::{IndexMap, IndexSet};
use longshore_model::messages::Code;
use longshore_model::names::NameIndex;
use longshore_model::{Column, DataType, Error, MAX_COLUMNS, Result};
use rayon::prelude::*;

use super::clues::{ColumnFormat, FormatEvidence};
use super::cutter::Chunk;
use super::file::TextFile;
use super::grid::Grid;
use super::guess::Guess;
use super::json::Json;
use super::{Settings, too_many_columns};
use crate::format::Format;
use crate::read::Input;

/// It does not depend on the job's memory or partitions, so neither does what is recognised.
const CHUNK_BYTES: usize = 256 << 10;

/// Reads the first chunk, and goes on only while a value can be read in two ways, or only other columns settle it.
pub fn recognise_formats(file: &TextFile, columns: &[Column], settings: &Settings) -> Result<Vec<ColumnFormat>> {
    let text_format = &settings.text_format;
    let has_marks = text_format.decimal_mark.is_none() && settings.format != Format::Jsonl;
    let needs_mark = |column: &Column| column.data_type.is_number() && has_marks;
    let needs_order = |column: &Column| match column.data_type {
        DataType::Date => text_format.date_format.is_none(),
        other => other.has_date() && text_format.timestamp_pattern().is_none(),
    };
    let look = |all: &mut Vec<FormatEvidence>, grid: &Grid| {
        all.resize(columns.len(), FormatEvidence::default());
        for (at, (column, clues)) in columns.iter().zip(all).enumerate() {
            if needs_mark(column) {
                grid.spelled(at).for_each(|(line, value)| clues.add_number(line, value));
            } else if needs_order(column) {
                grid.filled(at).for_each(|(line, value)| clues.add_date(line, value));
            }
        }
        Ok(())
    };
    let column_formats = |all: &[FormatEvidence]| FormatEvidence::column_formats(all, file.own_delimiter());
    let borrows = |all: &[FormatEvidence]| {
        all.iter()
            .zip(column_formats(all))
            .any(|(clues, column_format)| column_format.is_borrowed && clues.has_doubtful_number())
    };
    let open_question = |all: &[FormatEvidence]| {
        let mut each = all.iter().zip(column_formats(all)).zip(columns);
        each.find_map(|((clues, column_format), column)| file.open_question(clues, column_format, &column.name))
    };
    let mut all = vec![FormatEvidence::default(); columns.len()];
    if columns.iter().any(|column| needs_mark(column) || needs_order(column)) {
        survey(file, settings, look, |later| {
            all.iter_mut().zip(later).for_each(|(clues, later)| clues.merge(later));
            Ok(if open_question(&all).is_some() || borrows(&all) { Continue(()) } else { Break(()) })
        })?;
    }
    open_question(&all).map_or_else(|| Ok(column_formats(&all)), Err)
}

/// The keys in files of JSON Lines, as far as it takes to find one for each of the `count` names in `wanted`.
pub fn find_keys(inputs: &[Input], wanted: &NameIndex, count: usize, settings: &Settings) -> Result<Vec<String>> {
    let is_complete = |keys: &IndexSet<String>| {
        keys.iter().filter_map(|key| wanted.find(key)).collect::<IndexSet<_>>().len() == count
    };
    let mut keys = IndexSet::new();
    for input in inputs {
        let file = TextFile::json(input.clone(), Json::EveryKey, settings)?;
        let look = |found: &mut IndexSet<String>, grid: &Grid| {
            found.extend(grid.names.iter().cloned());
            within_limit(found.len(), &file)
        };
        survey(&file, settings, look, |found| {
            keys.extend(found);
            within_limit(keys.len(), &file).map(|()| if is_complete(&keys) { Break(()) } else { Continue(()) })
        })?;
        if is_complete(&keys) {
            break;
        }
    }
    Ok(keys.into_iter().collect())
}

pub type Guesses = IndexMap<String, Guess>;

/// Adds all values of a file to `all`, and returns the file's format for each column of that.
pub fn infer(file: &TextFile, all: &mut Guesses, settings: &Settings) -> Result<Vec<ColumnFormat>> {
    let look = |guesses: &mut Guesses, grid: &Grid| {
        for (column, name) in grid.names.iter().enumerate() {
            let guess = guesses.entry(name.clone()).or_insert_with(|| Guess::new(&settings.text_format));
            match settings.format {
                Format::Jsonl => guess.add_json(grid, column, &settings.text_format),
                _ => guess.add_delimited(grid, column, &settings.text_format),
            }
        }
        within_limit(guesses.len(), file)
    };
    let mut own = Guesses::new();
    survey(file, settings, look, |later| {
        for (name, guess) in later {
            merge(&mut own, name, guess);
        }
        within_limit(own.len(), file).map(Continue)
    })?;
    let clues: Vec<_> = own.values().map(Guess::clues).collect();
    let mut column_formats = Vec::new();
    for (((name, guess), clues), column_format) in
        own.into_iter().zip(&clues).zip(FormatEvidence::column_formats(&clues, file.own_delimiter()))
    {
        let given = settings.text_format.decimal_mark;
        let mut guess = guess.settle(ColumnFormat {
            mark: given.or(column_format.mark),
            may_be_lists: column_format.may_be_lists && given.is_none(),
            ..column_format
        });
        if let Some(question) = file.open_question(clues, column_format, &name) {
            settings.warn(
                Code::StaysText,
                Error::new(format!("{}, so the column stays text", question.message()))
                    .help(question.help_text().unwrap_or_default()),
            );
            guess.make_text();
        }
        let column = merge(all, name, guess);
        column_formats.resize(all.len(), ColumnFormat::default());
        column_formats[column] = column_format;
    }
    within_limit(all.len(), file).map(|()| column_formats)
}

/// Returns the position of the column.
fn merge(guesses: &mut Guesses, name: String, later: Guess) -> usize {
    match guesses.get_full_mut(&name) {
        Some((position, _, guess)) => {
            guess.merge(later);
            position
        }
        None => guesses.insert_full(name, later).0,
    }
}

fn within_limit(columns: usize, file: &TextFile) -> Result<()> {
    if columns > MAX_COLUMNS { Err(too_many_columns(&file.input.name)) } else { Ok(()) }
}

/// Gathers a `T` from each chunk, in parallel, and hands them to `merge` in the file's order.
fn survey<T: Default + Send>(
    file: &TextFile,
    settings: &Settings,
    look: impl Fn(&mut T, &Grid) -> Result<()> + Sync,
    mut merge: impl FnMut(T) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let gather = |chunk: &Chunk| {
        let mut gathered = T::default();
        file.each_grid(chunk, &settings.context.limits, &mut |grid| look(&mut gathered, &grid)).map(|()| gathered)
    };
    let mut cutter = file.rows(file.input.look()?, settings)?;
    let dialect = file.dialect();
    // The first chunk often settles it, and a pipe should not be kept waiting for more.
    let Some(first) = cutter.next(dialect, CHUNK_BYTES)? else { return Ok(()) };
    if merge(gather(&first)?)?.is_break() {
        return Ok(());
    }
    // Two waves are held at once, and a small one is still in the processor's cache when it is looked at.
    let limits = &settings.context.limits;
    let wave_bytes = (limits.buffer_bytes() / 2).min(8 * CHUNK_BYTES * limits.partitions);
    let mut next_wave = || -> Result<Vec<Chunk>> {
        let mut wave = Vec::new();
        let mut bytes = 0;
        while bytes <= wave_bytes
            && let Some(chunk) = cutter.next(dialect, CHUNK_BYTES)?
        {
            bytes += chunk.bytes.len();
            wave.push(chunk);
        }
        Ok(wave)
    };
    let mut wave = next_wave()?;
    while !wave.is_empty() {
        let (next, gathered) = rayon::join(&mut next_wave, || wave.par_iter().map(gather).collect::<Vec<_>>());
        for gathered in gathered {
            if merge(gathered?)?.is_break() {
                return Ok(());
            }
        }
        wave = next?;
    }
    Ok(())
}
