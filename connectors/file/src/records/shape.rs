//! How a file is cut into records, and a record into cells.

use std::ops::Range;

use longshore_csv::{Dialect, Flaw, Records};
use longshore_model::connector::Fact;
use longshore_model::{Error, Result};

use super::charset::Charset;
use super::field::Field;
use super::options::{Description, RecordFormat, WidthUnit};
use super::types::RecordType;
use crate::format::{Mark, TextEncoding};

pub const MOST_RECORD_BYTES: usize = 1 << 20;
pub const RDW_BYTES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Cells {
    Bytes,
    /// Here and below, the whole file is UTF-8 while its cells are cut.
    Characters,
    Delimited(Dialect),
}

pub struct Shape {
    pub cells: Cells,
    pub format: RecordFormat,
    /// That of every record, where all have one.
    pub length: Option<usize>,
    pub charset: Charset,
    /// That of the file, where it is converted as a whole.
    pub converted: TextEncoding,
}

impl Shape {
    pub fn new(description: &Description, types: &[RecordType]) -> Result<Self> {
        let encoding = description.encoding;
        let is_textual = types.iter().flat_map(|own| &own.fields).all(Field::is_textual);
        let cells = match (description.marks, description.width_unit) {
            (Some(dialect), _) => Cells::Delimited(dialect),
            _ if encoding.is_ebcdic() || encoding.0.is_single_byte() => Cells::Bytes,
            (_, None) if !encoding.0.is_ascii_compatible() => Cells::Characters,
            (_, Some(WidthUnit::Characters)) => Cells::Characters,
            _ => Cells::Bytes,
        };
        let has_lines = description.marks.is_some() || (is_textual && !encoding.is_ebcdic());
        let format =
            description.record_format.unwrap_or(if has_lines { RecordFormat::Lines } else { RecordFormat::Fixed });
        let longest = types.iter().map(|own| own.length).max().unwrap_or(0);
        let length = description.record_length.or((format == RecordFormat::Fixed).then_some(longest));
        let has_bytes = !is_textual || format == RecordFormat::Rdw;
        let faults = [
            (
                matches!(cells, Cells::Delimited(Dialect { delimiter, quote, .. }) if quote == Some(delimiter)),
                "delimiter",
                "the delimiter and the quote are the same character".into(),
            ),
            (
                cells == Cells::Bytes && !encoding.0.is_ascii_compatible(),
                "width_unit",
                format!("widths in {encoding} count characters"),
            ),
            (
                cells == Cells::Characters && has_bytes,
                "width_unit",
                "binary fields and descriptor words need widths in bytes".into(),
            ),
            (
                !is_textual && format == RecordFormat::Lines,
                "record_format",
                "a packed or binary field may hold a line end".into(),
            ),
            (length.is_some_and(|length| length < longest), "record_length", format!("the fields take {longest}")),
            (
                length.is_some_and(|length| length > MOST_RECORD_BYTES),
                "record_length",
                format!("the limit is {MOST_RECORD_BYTES}"),
            ),
            (
                format == RecordFormat::Rdw && length.unwrap_or(longest) + RDW_BYTES > usize::from(u16::MAX),
                "record_format",
                "a descriptor word cannot hold the length of these records".into(),
            ),
        ];
        if let Some((_, option, complaint)) = faults.into_iter().find(|(is_wrong, ..)| *is_wrong) {
            return Err(Error::new(complaint).help(format!("change `{option}`")).at(option));
        }
        let (charset, converted) =
            if cells == Cells::Bytes { (encoding, Default::default()) } else { (Default::default(), encoding) };
        Ok(Self { cells, format, length, charset: Charset(charset), converted })
    }

    #[inline]
    pub fn is_delimited(&self) -> bool {
        matches!(self.cells, Cells::Delimited(_))
    }

    /// Whether it is a blank or the delimiter, which are no value by themselves.
    #[inline]
    pub fn is_spare(&self, byte: u8) -> bool {
        byte == self.charset.blank()
            || matches!(self.cells, Cells::Delimited(Dialect { delimiter, .. }) if delimiter == byte)
    }

    pub fn unit(&self) -> &'static str {
        match self.cells {
            Cells::Bytes => "byte",
            Cells::Characters => "character",
            Cells::Delimited(_) => "field",
        }
    }

    /// Whether a place in a record is its offset.
    pub fn counts_bytes(&self, record: &[u8]) -> bool {
        self.cells == Cells::Bytes || (self.cells == Cells::Characters && record.is_ascii())
    }

    /// The offset at which each character or field starts, and last that at which a further one would.
    pub fn find_places(&self, record: &[u8], most: usize, places: &mut Vec<usize>) -> Option<Flaw> {
        let Cells::Delimited(dialect) = self.cells else {
            let starts = (0..=record.len()).filter(|at| record.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80));
            places.extend(starts.take(most.saturating_add(1)));
            return None;
        };
        places.push(0);
        Records::first_fields(record, dialect, most, |_, end| places.push(end + 1))
    }

    /// Where a field is, or as much of it as the record has. `places` is empty where they count bytes.
    #[inline]
    pub fn cell(&self, record: &[u8], places: &[usize], field: &Field) -> Range<usize> {
        let offset = |place: usize| if places.is_empty() { place } else { places[place.min(places.len() - 1)] };
        let end = (offset(field.end()) - usize::from(self.is_delimited())).min(record.len());
        offset(field.start).min(end)..end
    }

    /// That of the file.
    pub fn encoding(&self) -> TextEncoding {
        if self.cells == Cells::Bytes { self.charset.0 } else { self.converted }
    }

    /// A record for people: as text if it is that, and else its bytes in hexadecimal.
    pub fn show(&self, record: &[u8]) -> String {
        let is_converted = self.converted != TextEncoding::default();
        let text = if is_converted { Some(String::from_utf8_lossy(record)) } else { self.charset.decode(record) };
        let is_readable = |text: &String| !text.contains(|c: char| c.is_control() && !c.is_ascii_whitespace());
        text.map(String::from).filter(is_readable).unwrap_or_else(|| format!("\\x{}", hex::encode(record)))
    }

    pub fn explain(&self, types: &[RecordType]) -> Vec<Fact> {
        let layouts = types.iter().map(|own| ("record", self.describe_type(own)));
        [("format", self.describe())].into_iter().chain(layouts).collect()
    }

    fn describe(&self) -> String {
        let records = match (self.cells, self.format, self.length) {
            (Cells::Delimited(Dialect { delimiter, .. }), ..) => {
                format!("delimited text, delimiter {}", Mark(delimiter))
            }
            (_, RecordFormat::Fixed, Some(length)) => format!("records of {length} {}s with no line ends", self.unit()),
            (_, RecordFormat::Rdw, _) => "records after descriptor words".to_owned(),
            _ => format!("lines with widths in {}s", self.unit()),
        };
        format!("{records}, {}", self.encoding())
    }

    /// With each field's places, counted from 1.
    fn describe_type(&self, own: &RecordType) -> String {
        let field = |field: &Field| match self.cells {
            Cells::Delimited(_) => format!("\n{} {}", field.end(), field.name()),
            _ => format!("\n{}-{} {} {}", field.start + 1, field.end(), field.name(), field.storage),
        };
        own.name.clone().unwrap_or("main".to_owned()) + &own.fields.iter().map(field).collect::<String>()
    }
}
