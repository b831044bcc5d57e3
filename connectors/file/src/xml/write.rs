//! Writing XML. Rows that follow each other share each element above them for as long as its values stay the same.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, new_null_array};
use longshore_model::connector::{Encoder, Fact, Stage};
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{DataType, Error, Result, SchemaRef, names};

use super::is_allowed;
use super::path::{DEFAULT, Path, Step, check_namespaces};
use super::tree::{Cells, Element, attribute};
use crate::format::{Compression, TextEncoding};
use crate::write::{Layout, Output, Packer, Pieces, WriteFile};

pub struct XmlLayout {
    /// From the root down to the row.
    levels: Vec<Element>,
    schema: SchemaRef,
    text_format: TextFormat,
    needs_a_t: Vec<bool>,
    compression: Compression,
}

/// For each level above the row, its text up to the next level.
type Openings = Vec<Vec<u8>>;

/// The rows of a batch, from inside the elements above the first to inside those above the last.
pub struct EncodedRows {
    first: Openings,
    bytes: Vec<u8>,
    last: Openings,
}

impl XmlLayout {
    pub fn new(options: &WriteFile, schema: &SchemaRef, stage: &Stage) -> Result<Self> {
        let namespaces = &options.namespaces;
        check_namespaces(namespaces)?;
        let row =
            Path { is_absolute: true, ..Path::of_row(options.row.as_deref().unwrap_or("/rows/row"), namespaces)? };
        if row.steps.len() < 2 {
            return Err(Error::new("a document has one root element, so rows must be below it")
                .help("write `row` as in /orders/order")
                .at("row"));
        }
        let mut levels: Vec<_> = row.steps.iter().map(Element::new).collect();
        for (prefix, uri) in namespaces {
            attribute(
                &if prefix == DEFAULT { "xmlns".to_owned() } else { format!("xmlns:{prefix}") },
                uri.as_bytes(),
                &mut levels[0].constants,
            );
        }
        let mapped = schema.positions(options.paths.keys()).map_err(|error| error.at("paths"))?;
        let mut is_mapped = vec![false; schema.columns().len()];
        for (at, (column, text)) in mapped.into_iter().zip(&options.paths) {
            let (path, here) =
                (Path::of_column(column, text, Some(&row), namespaces)?, |error: Error| error.at(column).at("paths"));
            let level = &mut levels[row.steps.len() - 1 - path.ups];
            level.add(at, &path).and_then(|()| level.check_unmixed(path.ups > 0 && level.has_text())).map_err(here)?;
            is_mapped[at] = true;
        }
        for (at, name) in schema.names().enumerate().filter(|(at, _)| !is_mapped[*at]) {
            let step =
                Step::plain(name, namespaces).map_err(|error| error.help("give the column a place in `paths`"))?;
            let path = Path { steps: vec![step], ..Path::default() };
            levels[row.steps.len() - 1].add(at, &path).map_err(|error| error.context(format!("column {name:?}")))?;
        }
        let text_format = options.text_format(&stage.context);
        let is_standard = text_format.timestamp_format.is_none() && text_format.date_format.is_none();
        let needs_a_t = schema
            .columns()
            .iter()
            .map(|column| is_standard && column.data_type.has_date() && column.data_type != DataType::Date);
        Ok(Self {
            levels,
            needs_a_t: needs_a_t.collect(),
            schema: schema.clone(),
            text_format,
            compression: options.text_compression()?,
        })
    }

    fn packer(&self) -> Packer {
        Packer::new(TextEncoding::default(), self.compression)
    }

    fn cells<'a>(&'a self, rows: &'a RecordBatch) -> Result<Cells<'a>> {
        let columns = rows
            .columns()
            .iter()
            .zip(self.schema.columns())
            .map(|(values, column)| ColumnText::new(values, column.data_type, &self.text_format));
        Ok(Cells { columns: columns.collect::<Result<_>>()?, needs_a_t: &self.needs_a_t, scratch: Vec::new() })
    }

    fn find_faults(&self, rows: &RecordBatch, faults: &mut Faults) {
        for (column, values) in self.schema.columns().iter().zip(rows.columns()) {
            for (row, value) in values.as_string_opt::<i32>().into_iter().flatten().enumerate() {
                if let Some((value, wrong)) =
                    value.and_then(|value| Some((value, value.chars().find(|own| !is_allowed(*own))?)))
                {
                    faults.add(
                        row,
                        Fault::of_value(
                            code::INVALID_VALUE,
                            &column.name,
                            value,
                            format!("has the character {wrong:?}, which XML lacks"),
                        ),
                    );
                }
            }
        }
    }

    fn openings(&self, cells: &mut Cells, row: usize, openings: &mut Openings) {
        openings.resize(self.levels.len() - 1, Vec::new());
        for (level, text) in self.levels.iter().zip(openings) {
            text.clear();
            level.open(cells, row, text);
        }
    }

    /// Closes and opens what differs. Nothing is open before the first row and after the last.
    fn pass(&self, from: &[Vec<u8>], to: &[Vec<u8>], out: &mut Vec<u8>) -> Result<()> {
        let shared = from.iter().zip(to).take_while(|(from, to)| from == to).count();
        if shared == 0 && !from.is_empty() && !to.is_empty() {
            let columns = names::list(self.levels[0].columns.iter().map(|at| &self.schema.columns()[*at].name));
            return Err(Error::new(format!("the rows differ in {columns}, but there is one root element"))
                .help("change `paths`")
                .at("paths"));
        }
        (shared..from.len()).rev().for_each(|depth| self.levels[depth].close(new_line(depth, out)));
        (shared..to.len()).for_each(|depth| new_line(depth, out).extend_from_slice(&to[depth]));
        Ok(())
    }

    fn encode(&self, rows: &RecordBatch, packer: &mut Packer) -> Result<Option<EncodedRows>> {
        let mut cells = self.cells(rows)?;
        let depth = self.levels.len() - 1;
        let mut first = None;
        let mut last = Vec::new();
        let mut own = Vec::new();
        let mut text = Vec::new();
        for row in 0..rows.num_rows() {
            self.openings(&mut cells, row, &mut own);
            match first {
                None => first = Some(own.clone()),
                Some(_) => self.pass(&last, &own, &mut text)?,
            }
            std::mem::swap(&mut last, &mut own);
            self.levels[depth].open(&mut cells, row, new_line(depth, &mut text));
            self.levels[depth].close(&mut text);
        }
        first.map(|first| Ok(EncodedRows { first, bytes: packer.pack(text)?, last })).transpose()
    }
}

fn new_line(depth: usize, out: &mut Vec<u8>) -> &mut Vec<u8> {
    out.push(b'\n');
    out.resize(out.len() + 2 * depth, b' ');
    out
}

impl Layout for XmlLayout {
    type Piece = Option<EncodedRows>;

    fn explain(&self) -> Vec<Fact> {
        let above = self.levels[1..self.levels.len() - 1].iter().flat_map(|level| &level.columns);
        let keys = names::list(above.map(|at| &self.schema.columns()[*at].name));
        let groups =
            (!keys.is_empty()).then(|| ("groups", format!("rows that follow each other with the same {keys}")));
        [("format", "XML, UTF-8".to_owned())].into_iter().chain(groups).collect()
    }

    fn is_readable(&self) -> bool {
        self.packer().is_plain()
    }

    fn encoder(self: Arc<Self>, _partition: usize) -> Encoder<Self::Piece> {
        let mut packer = self.packer();
        Box::new(move |rows, faults| {
            self.find_faults(rows, faults);
            self.encode(&faults.good_rows(rows)?, &mut packer)
        })
    }

    fn write(&self, pieces: &mut Pieces<Self::Piece>, output: &mut Output) -> Result<()> {
        let mut packer = self.packer();
        let mut open = Vec::new();
        let mut text = br#"<?xml version="1.0" encoding="UTF-8"?>"#.to_vec();
        for piece in pieces {
            let Some(EncodedRows { first, bytes, last }) = piece?.1 else { continue };
            self.pass(&open, &first, &mut text)?;
            if !text.is_empty() {
                output.write(&packer.pack(std::mem::take(&mut text))?)?;
            }
            output.write(&bytes)?;
            open = last;
        }
        if open.is_empty() {
            let nulls = self.schema.batch(
                self.schema.columns().iter().map(|column| new_null_array(&column.data_type.arrow(), 1)).collect(),
            )?;
            self.openings(&mut self.cells(&nulls)?, 0, &mut open);
            open.truncate(1);
            self.pass(&[], &open, &mut text)?;
        }
        self.pass(&open, &[], &mut text)?;
        text.push(b'\n');
        output.write(&packer.pack(text)?)
    }
}
