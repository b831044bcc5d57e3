//! Delimited text and JSON Lines. Each batch is spelled, encoded and compressed by itself, so partitions do all three.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use longshore_model::connector::{Encoder, Fact};
use longshore_model::context::Context;
use longshore_model::text::TextFormat;
use longshore_model::{Error, Meaning, Result, SchemaRef};

use super::append::Existing;
use super::delimited::{BYTE_ORDER_MARK, Delimited};
use super::layout::check_meanings;
use super::options::{LineEnding, WriteFile};
use super::{Layout, Output, Packer, Pieces, json};
use crate::format::{Compression, Format, Mark, TextEncoding};

pub struct TextLayout {
    schema: SchemaRef,
    /// `None` for JSON Lines.
    delimited: Option<Delimited>,
    text_format: TextFormat,
    ending: LineEnding,
    encoding: TextEncoding,
    compression: Compression,
    /// In UTF-8.
    header: Vec<u8>,
    has_byte_order_mark: bool,
    /// The file whose content comes first, if there is one by the time of writing.
    appended: Option<PathBuf>,
}

impl TextLayout {
    pub fn new(
        options: &WriteFile,
        format: Format,
        schema: &SchemaRef,
        context: &Context,
        appended: Option<&Path>,
        name: &str,
    ) -> Result<Self> {
        let mut layout = Self {
            schema: schema.clone(),
            delimited: (format == Format::Delimited).then(|| Delimited::new(options, schema)).transpose()?,
            text_format: options.text_format(context),
            ending: LineEnding::Lf,
            encoding: options.encoding.unwrap_or_default(),
            compression: options.text_compression()?,
            header: Vec::new(),
            // Without one, Excel takes UTF-8 for the system's code page.
            has_byte_order_mark: options.encoding.is_some_and(TextEncoding::is_utf16)
                || (options.for_spreadsheets && options.encoding.is_none()),
            appended: appended.map(PathBuf::from),
        };
        let existing = layout.existing(appended, name)?;
        layout.ending = options.line_ending.or(existing.and_then(|file| file.line_ending())).unwrap_or(LineEnding::Lf);
        if let Some(delimited) = layout.with_header() {
            layout.header = delimited.header(schema, layout.ending.text())?;
        }
        let formats = [&options.date_format, &options.time_format, &options.timestamp_format];
        let names = schema.names().filter(|_| layout.with_header().is_some()).map(str::to_owned);
        let nulls = options.null_text.iter().chain(options.null_texts.values()).cloned();
        for text in names.chain(nulls).chain(formats.into_iter().flatten().map(ToString::to_string)) {
            if let Some(complaint) = layout.encoding.complaint(&text) {
                return Err(Error::new(format!("{text:?} {complaint}")).help("set `encoding` to utf-8").at("encoding"));
            }
        }
        Ok(layout)
    }

    fn with_header(&self) -> Option<&Delimited> {
        self.delimited.as_ref().filter(|delimited| delimited.has_header)
    }

    /// The file that is appended to, if it has any text, with its header checked.
    fn existing<'a>(&self, path: Option<&'a Path>, name: &'a str) -> Result<Option<Existing<'a>>> {
        let Some(path) = path else { return Ok(None) };
        let existing = Existing::read(path, name, self.compression, self.encoding, &self.schema)?;
        if let Some((existing, delimited)) = existing.as_ref().zip(self.with_header()) {
            existing.check_header(delimited, &self.schema)?;
        }
        Ok(existing)
    }

    fn packer(&self) -> Packer {
        Packer::new(self.encoding, self.compression)
    }

    /// What comes before the first row: a new file's header, or the line ending that an existing file lacks.
    fn preamble(&self, name: &str) -> Result<Vec<u8>> {
        let text = match self.existing(self.appended.as_deref(), name)? {
            Some(existing) if existing.ends_a_line()? => return Ok(Vec::new()),
            Some(_) => self.ending.text().into(),
            None if self.has_byte_order_mark => [BYTE_ORDER_MARK, &self.header].concat(),
            None => self.header.clone(),
        };
        self.packer().pack(text)
    }
}

impl Layout for TextLayout {
    type Piece = Vec<u8>;

    fn explain(&self) -> Vec<Fact> {
        let format = match &self.delimited {
            Some(delimited) => format!("{}, delimiter {}", Format::Delimited, Mark(delimited.delimiter)),
            None => Format::Jsonl.to_string(),
        };
        let compression =
            if self.compression == Compression::None { String::new() } else { format!(", {}", self.compression) };
        vec![("format", format!("{format}, {}{compression}", self.encoding))]
    }

    fn is_readable(&self) -> bool {
        self.packer().is_plain()
    }

    fn encoder(self: Arc<Self>, _partition: usize) -> Encoder<Vec<u8>> {
        let mut packer = self.packer();
        let mut last_length = 0;
        Box::new(move |batch, faults| {
            let mut text = Vec::with_capacity(last_length + last_length / 8);
            let style = (&*self.schema, &self.text_format, self.ending.text());
            match &self.delimited {
                Some(delimited) => {
                    self.encoding.check(batch, &self.schema, faults);
                    delimited.write(batch, style, faults, &mut text)?;
                }
                None => {
                    check_meanings(batch, &self.schema, &[Meaning::Json], faults);
                    json::write(&faults.good_rows(batch)?, style, &mut text)?;
                }
            }
            last_length = text.len();
            packer.pack(text)
        })
    }

    fn write(&self, pieces: &mut Pieces<Vec<u8>>, output: &mut Output) -> Result<()> {
        output.write(&self.preamble(output.name)?)?;
        for piece in pieces {
            output.write(&piece?.1)?;
        }
        Ok(())
    }
}
