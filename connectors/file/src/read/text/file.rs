//! One text file, once it is known where its rows start and how they are written.

use std::sync::Arc;

use longshore_csv::Dialect;
use longshore_model::context::Limits;
use longshore_model::names::{self, NameIndex, counted};
use longshore_model::{Column, Error, Result};

use super::Settings;
use super::clues::{ColumnFormat, FormatEvidence};
use super::cutter::{Chunk, Cutter};
use super::delimited::Delimited;
use super::grid::Grid;
use super::json::Json;
use super::layout::{self, Hint, Layout};
use crate::format::Format;
use crate::read::changed;
use crate::read::excel::{NO_RESULT, formula_without_result};
use crate::read::input::{Input, Reader};
use crate::read::options::{EmptyRows, Tolerance};
use crate::records::options::ShortRecords;

#[derive(Clone)]
pub enum Syntax {
    Delimited(Delimited),
    Json(Json),
}

pub struct TextFile {
    pub input: Input,
    pub syntax: Syntax,
    /// The title and the header, as planning saw them.
    preamble: Vec<u8>,
    /// By column. It may end before the columns do.
    pub column_formats: Vec<ColumnFormat>,
}

/// A delimited file whose fields are not yet matched to columns.
pub struct Unmatched {
    input: Input,
    layout: Layout,
    preamble: Vec<u8>,
}

impl Unmatched {
    /// `None` for a file that has no record.
    pub fn open(input: Input, hint: Hint, settings: &Settings) -> Result<Option<Self>> {
        let mut cutter = start(&input, input.look()?, settings)?;
        let Some(layout) = layout::recognise(&input.name, &mut cutter, settings, hint)? else {
            if settings.has_header() && settings.options.empty_files != Some(Tolerance::Ok) {
                return Err(Error::new(format!("{} is empty: it lacks even its header", input.name)).help(
                    "get a whole copy; if an empty file means no rows, set `empty_files` to ok, and give `columns` \
                     unless the rows go to a table",
                ));
            }
            return Ok(None);
        };
        if settings.format == Format::Excel && layout.names.iter().any(|name| name == NO_RESULT) {
            return Err(formula_without_result("the header").context(&input.name));
        }
        let preamble = cutter.take(layout.preamble).text(&input.name)?.into();
        Ok(Some(Self { input, layout, preamble }))
    }

    /// The names in the header, as those of the stage's columns.
    pub fn into_names(self) -> Result<Vec<String>> {
        let names = self.layout.names;
        by_name(&names, &names, false).map_err(|error| error.context(&self.input.name)).map(|_| names)
    }

    pub fn matched(self, names: &Arc<[String]>, settings: &Settings) -> Result<TextFile> {
        let Self { input, layout, preamble } = self;
        let positions = if settings.matches_by_name() {
            by_name(&layout.names, names, settings.options.columns.is_some())
        } else {
            by_position(&layout.names, names)
        };
        let is_telling = layout.names.len() > 1 && settings.options.skip.is_none();
        let header = layout.header.filter(|_| is_telling).and_then(|header| preamble.get(header));
        let syntax = Syntax::Delimited(Delimited {
            dialect: layout.dialect,
            width: layout.width,
            used: layout.names.len(),
            names: names.clone(),
            positions: positions.map_err(|error| error.context(&input.name))?,
            null_text: settings.options.null_text.clone(),
            keeps_empty_rows: settings.options.empty_rows == Some(EmptyRows::Keep),
            pads_short_records: settings.options.short_records == Some(ShortRecords::Pad),
            header: header.map(Arc::from),
            has_bare_empty_text: settings.options.has_bare_empty_text(),
            doubts: layout.doubts,
            numeric_fields: layout.numeric_fields,
            has_typed_cells: settings.format == Format::Excel,
        });
        Ok(TextFile { input, syntax, preamble, column_formats: Vec::new() })
    }
}

fn by_position(fields: &[String], columns: &[String]) -> Result<Vec<usize>> {
    if fields.len() == columns.len() {
        return Ok((0..columns.len()).collect());
    }
    let found = counted(fields.len() as u64, "field");
    let wanted = counted(columns.len() as u64, "column");
    Err(Error::new(format!("the header has {found}, for {wanted}")).help("give `columns` one column for each field"))
}

/// Fields are left out only where the user has chosen the columns.
fn by_name(fields: &[String], columns: &[String], may_leave_out: bool) -> Result<Vec<usize>> {
    let index = NameIndex::new(fields);
    let from_the_end = NameIndex::new(fields.iter().rev());
    let mut is_taken = vec![false; fields.len()];
    let mut find = |column: &String| match index.find(column) {
        Some(at) if from_the_end.find(column) != Some(fields.len() - 1 - at) => {
            Err(Error::new(format!("the header has two columns named {column:?}"))
                .help("rename one, or give `columns` and set `match` to position"))
        }
        Some(at) if !std::mem::replace(&mut is_taken[at], true) => Ok(at),
        _ => {
            Err(Error::new(format!("the header has no column {column:?}")).help(match names::nearest(column, fields) {
                Some(near) => format!("it has {near:?}"),
                None => format!(
                    "it has {}; see `header`, `delimiter` and `match`",
                    names::list(fields.iter().map(|field| names::quote_value(field)))
                ),
            }))
        }
    };
    let positions = columns.iter().map(&mut find).collect::<Result<_>>()?;
    match fields.iter().zip(is_taken).find(|(_, is_taken)| !is_taken && !may_leave_out) {
        Some((extra, _)) => Err(Error::new(format!("the header has a column {extra:?}, which the first file lacks"))
            .help("name the columns to read in `columns`")),
        None => Ok(positions),
    }
}

impl TextFile {
    pub fn json(input: Input, json: Json, settings: &Settings) -> Result<Self> {
        let mut cutter = start(&input, input.look()?, settings)?;
        let line = cutter.line();
        let other = match cutter.peek(1 << 10)?.trim_ascii_start() {
            [b'[', ..] => Some(("an array", ".[]")),
            [b'{', b'\n' | b'\r', ..] => Some(("an object that takes several lines", ".")),
            _ => None,
        };
        if let Some((what, filter)) = other {
            return Err(Error::new(format!(
                "{}:{line}: the file starts with {what}, so it is not JSON Lines",
                input.name
            ))
            .help(format!("write one object on each line, as jq -c '{filter}' does")));
        }
        Ok(Self { input, syntax: Syntax::Json(json), preamble: Vec::new(), column_formats: Vec::new() })
    }

    pub fn dialect(&self) -> Dialect {
        match &self.syntax {
            Syntax::Delimited(delimited) => delimited.dialect,
            Syntax::Json(_) => Dialect::LINES,
        }
    }

    /// `None` unless the file itself has one, which then hints at its decimal mark.
    pub fn own_delimiter(&self) -> Option<u8> {
        match &self.syntax {
            Syntax::Delimited(delimited) if !delimited.has_typed_cells => Some(delimited.dialect.delimiter),
            _ => None,
        }
    }

    /// Whether nothing so far tells the decimal mark of this column, though it could be a comma.
    pub fn awaits_a_mark(&self, at: usize, column: &Column, settings: &Settings) -> bool {
        let mark = settings
            .text_format
            .decimal_mark
            .or(self.column_formats.get(at).and_then(|column_format| column_format.mark));
        let allows_commas = self.dialect().delimiter != b',' || settings.format == Format::Excel;
        column.data_type.is_number() && mark.is_none() && allows_commas
    }

    pub fn open_question(&self, clues: &FormatEvidence, column_format: ColumnFormat, column: &str) -> Option<Error> {
        clues.open_question(column_format, &self.input.name, column, self.dialect().delimiter == b';')
    }

    /// A cutter at the first row.
    pub fn rows(&self, bytes: Reader, settings: &Settings) -> Result<Cutter> {
        let mut cutter = start(&self.input, bytes, settings)?;
        if cutter.peek(self.preamble.len())? != self.preamble {
            return Err(changed(&self.input.name));
        }
        cutter.take(self.preamble.len());
        Ok(cutter)
    }

    pub fn each_grid(&self, chunk: &Chunk, limits: &Limits, each: &mut dyn FnMut(Grid) -> Result<()>) -> Result<()> {
        let place = (self.input.name.as_str(), chunk.first_line);
        let text = chunk.text(&self.input.name)?;
        match &self.syntax {
            Syntax::Delimited(delimited) => delimited.each_grid(place, text, limits, each),
            Syntax::Json(json) => json.each_grid(place, text, limits, each),
        }
    }
}

pub fn start(input: &Input, bytes: Reader, settings: &Settings) -> Result<Cutter> {
    let cutter = Cutter::new(input, bytes, settings.options.encoding.unwrap_or_default(), &settings.context)?;
    let mut cutter = cutter.without_footer(settings.options.skip_footer.unwrap_or(0));
    cutter.skip_lines(settings.options.skip.unwrap_or(0)).map(|()| cutter)
}
