//! Rows as RFC 4180 has them, with NULL and the empty string kept apart.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use longshore_csv::write_quoted;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::format::all_bytes;
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{DataType, Error, Result, Schema};
use memchr::{memchr, memchr3};

use super::column_style::{ColumnStyle, pad_decimal};
use super::options::{Quoting, WriteFile};
use crate::format::delimiter_of;
use crate::read::doubts::is_doubtful_unquoted;

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Delimited {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub has_header: bool,
    quoting: Quoting,
    for_spreadsheets: bool,
    /// For each column.
    column_styles: Vec<ColumnStyle>,
    /// The bytes that a bare field cannot have.
    special: [bool; 256],
}

struct Field<'a> {
    name: &'a str,
    text: ColumnText<'a>,
    column_style: &'a ColumnStyle,
    always_quoted: bool,
    may_be_a_formula: bool,
    /// False where no value of the batch can have a special byte, which spares looking at each.
    inspected: bool,
    is_first: bool,
    /// Whether each value of the batch is written just as it is spelled.
    is_plain: bool,
}

impl Delimited {
    pub fn new(options: &WriteFile, schema: &Schema) -> Result<Self> {
        let delimiter = options.delimiter.map(|mark| mark.0).or(delimiter_of(&options.path)).unwrap_or(b',');
        let quote = options.quote.unwrap_or_default().0;
        if quote == Some(delimiter) {
            return Err(Error::new("the delimiter and the quote are the same character")
                .help("change `delimiter` or `quote`")
                .at("delimiter"));
        }
        let quoting = match (options.quoting, quote) {
            (quoting, Some(_)) => {
                quoting.unwrap_or(if options.for_spreadsheets { Quoting::Text } else { Quoting::Minimal })
            }
            (None | Some(Quoting::None), None) => Quoting::None,
            (Some(Quoting::Raw), None) => Quoting::Raw,
            (Some(_), None) => {
                return Err(Error::new("quoting needs a quote character").help("remove `quote`").at("quoting"));
            }
        };
        let mut special = [false; 256];
        [delimiter, b'\r', b'\n'].into_iter().chain(quote).for_each(|byte| special[usize::from(byte)] = true);
        let mut null_texts = options.null_text.iter().chain(options.null_texts.values());
        if null_texts.any(|text| text.bytes().any(|byte| special[usize::from(byte)])) {
            return Err(Error::new("the text for NULL has the delimiter, the quote or a line break in it")
                .help("choose another `null_text`")
                .at("null_text"));
        }
        Ok(Self {
            delimiter,
            quote,
            has_header: options.header.unwrap_or(true),
            quoting,
            for_spreadsheets: options.for_spreadsheets,
            column_styles: ColumnStyle::of_each(options, schema)?,
            special,
        })
    }

    pub fn header(&self, schema: &Schema, ending: &str) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        for name in schema.names() {
            let start = out.len();
            out.extend_from_slice(name.as_bytes());
            if self.for_spreadsheets {
                keep_as_text(&mut out, start);
            }
            // Readers recognise the delimiter from the header, and a blank after it.
            let misleads = name.contains([',', ';', '\t', '|'])
                || name.starts_with(' ')
                || is_doubtful_unquoted(name.as_bytes(), start == 0);
            let wants_quotes = match self.quoting {
                Quoting::Text | Quoting::All => true,
                Quoting::Minimal => misleads,
                Quoting::None | Quoting::Raw => false,
            };
            let needs_quotes = self.quoting != Quoting::Raw && (name.is_empty() || self.has_special(name.as_bytes()));
            if wants_quotes || needs_quotes {
                self.enclose(&mut out, start, &mut Vec::new()).ok_or_else(|| {
                    Error::new(format!("the column name {name:?} needs quotes"))
                        .help("rename the column, or change `quoting` or `header`")
                })?;
            }
            out.push(self.delimiter);
        }
        out.pop();
        out.extend_from_slice(ending.as_bytes());
        Ok(out)
    }

    /// Appends the rows that have no fault and get none.
    pub fn write(
        &self,
        batch: &RecordBatch,
        (schema, text_format, ending): (&Schema, &TextFormat, &str),
        faults: &mut Faults,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let fields = schema.columns().iter().zip(batch.columns()).zip(&self.column_styles).enumerate().map(
            |(at, ((column, array), column_style))| {
                let is_first = at == 0;
                let field = Field {
                    name: &column.name,
                    text: ColumnText::new(array, column.data_type, text_format)?,
                    column_style,
                    always_quoted: self.quoting == Quoting::All
                        || (self.quoting == Quoting::Text && column.data_type.is_text()),
                    may_be_a_formula: self.for_spreadsheets && column.data_type.is_text(),
                    inspected: !column_style.null_text.is_empty()
                        || self.may_need_quotes(array, column.data_type, text_format, is_first),
                    is_first,
                    is_plain: false,
                };
                let is_altered = field.always_quoted || field.may_be_a_formula || column_style.padding.is_some();
                let has_empty = array.as_string_opt::<i32>().is_some_and(|all| all.offsets().lengths().any(|n| n == 0));
                let is_plain = !(is_altered || field.inspected || has_empty) && array.null_count() == 0;
                Ok(Field { is_plain, ..field })
            },
        );
        let fields = fields.collect::<Result<Vec<_>>>()?;
        let mut scratch = Vec::new();
        for row in 0..batch.num_rows() {
            let start = out.len();
            if !faults.contains(row) {
                match self.write_row(&fields, row, out, &mut scratch) {
                    Ok(()) => out.extend_from_slice(ending.as_bytes()),
                    Err(field) => {
                        faults.add(row, self.fault(field, row));
                        out.truncate(start);
                    }
                }
            }
        }
        Ok(())
    }

    /// Fails with the field that needs quotes and cannot have them, or is a NULL that cannot be written.
    #[inline]
    fn write_row<'a>(
        &self,
        fields: &'a [Field<'a>],
        row: usize,
        out: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
    ) -> Result<(), &'a Field<'a>> {
        for field in fields {
            if field.is_plain {
                field.text.write(row, out);
            } else if field.text.is_null(row) {
                if field.column_style.rejects_null {
                    return Err(field);
                }
                out.extend_from_slice(&field.column_style.null_text);
            } else {
                let start = out.len();
                field.text.write(row, out);
                if field.may_be_a_formula {
                    keep_as_text(out, start);
                }
                if let Some(padding) = field.column_style.padding {
                    pad_decimal(out, start, padding);
                }
                let value = &out[start..];
                let is_misread = value.is_empty()
                    || (field.inspected && (value == field.column_style.null_text || self.has_special(value)));
                let is_doubtful =
                    field.inspected && self.quoting != Quoting::None && is_doubtful_unquoted(value, field.is_first);
                if (field.always_quoted || is_misread || is_doubtful) && !field.column_style.is_raw {
                    self.enclose(out, start, scratch).ok_or(field)?;
                }
            }
            out.push(self.delimiter);
        }
        out.pop();
        Ok(())
    }

    fn may_need_quotes(&self, array: &ArrayRef, data_type: DataType, text_format: &TextFormat, is_first: bool) -> bool {
        let is_special = |byte: u8| self.special[usize::from(byte)];
        if data_type.is_text() {
            let bytes = all_bytes(array.as_string());
            memchr3(self.delimiter, b'\r', b'\n', bytes).is_some()
                || memchr3(self.quote.unwrap_or(self.delimiter), BYTE_ORDER_MARK[0], b'\\', bytes).is_some()
                || (is_first && memchr(b'#', bytes).is_some())
        } else {
            let formats = [&text_format.date_format, &text_format.time_format, &text_format.timestamp_format];
            let is_spelled_with = |byte: u8| byte.is_ascii_alphanumeric() || b" +-.:\\".contains(&byte);
            (!data_type.is_number() && formats.iter().any(|format| format.is_some()))
                || text_format.decimal_mark.is_some_and(|mark| is_special(mark.byte()))
                || is_spelled_with(self.delimiter)
                || self.quote.is_some_and(is_spelled_with)
        }
    }

    /// A byte order mark counts, since a reader drops one at the start of a file.
    #[inline]
    fn has_special(&self, value: &[u8]) -> bool {
        value.iter().any(|byte| self.special[usize::from(*byte)]) || value.starts_with(BYTE_ORDER_MARK)
    }

    /// Puts quotes around the end of `out`, if they are allowed.
    fn enclose(&self, out: &mut Vec<u8>, start: usize, scratch: &mut Vec<u8>) -> Option<()> {
        let quote = self.quote.filter(|_| self.quoting != Quoting::None)?;
        scratch.clear();
        scratch.extend_from_slice(&out[start..]);
        out.truncate(start);
        write_quoted(scratch, quote, out);
        Some(())
    }

    #[cold]
    fn fault(&self, field: &Field, row: usize) -> Fault {
        if field.text.is_null(row) {
            return Fault::null(field.name);
        }
        let value = field.text.to_text(row);
        let complaint = match value.bytes().find(|byte| self.special[usize::from(*byte)]) {
            Some(byte) if Some(byte) == self.quote => {
                "has the quote character; set quoting to minimal, or quote to none"
            }
            Some(byte) if byte == self.delimiter => "has the delimiter; allow quotes, or set another delimiter",
            Some(_) => "has a line break; allow quotes",
            None if self.has_special(value.as_bytes()) => "starts with a byte order mark; allow quotes",
            None => "would be read as NULL; allow quotes",
        };
        Fault::of_value(code::INVALID_VALUE, field.name, &value, complaint)
    }
}

/// Puts an apostrophe before the end of `out`, if a spreadsheet could take that for a formula.
fn keep_as_text(out: &mut Vec<u8>, start: usize) {
    let text = str::from_utf8(&out[start..]).unwrap_or_default();
    if text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    {
        out.insert(start, b'\'');
    }
}
