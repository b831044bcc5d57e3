//! The options of `write_file`. Their doc comments are the job reference and the help of `copy`.

use indexmap::IndexMap;
use longshore_model::context::Context;
use longshore_model::text::{DecimalMark, Pattern, TextFormat};
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::format::{Compression, Format, Mark, Quote, TextEncoding};
use crate::records::options::{Fields, RecordFormat, RecordOptions, When, WidthUnit};

/// Writes a file, which appears whole when the job commits.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct WriteFile {
    /// The file, a URL on a server, or `-` for standard output. Missing folders are made.
    pub path: String,
    /// What happens to a file that exists. The default is `replace`.
    #[serde(default)]
    pub mode: FileMode,
    /// Whether the file may be one that the job reads. The job reads it as it was, and it changes at the commit.
    #[serde(default)]
    pub in_place: bool,
    /// The default is `fixed` with `fields` or `copybook`, and else follows the name: `.jsonl`, `.ndjson`, `.json`,
    /// `.parquet`, `.xml`, `.ds` or `.lookup`. Any other is delimited text.
    pub format: Option<Format>,
    /// By default the file's name decides (`.gz`, `.zst`), and Parquet uses `snappy`.
    pub compression: Option<Codec>,
    /// Whether the first line names the columns. The default is true.
    pub header: Option<bool>,
    /// The character between fields, or `tab`. The default is a tab for `.tsv`, a bar for `.psv`, and else a comma.
    pub delimiter: Option<Mark>,
    /// The character around a quoted field, or `none`. The default is the double quote.
    pub quote: Option<Quote>,
    /// Which fields are quoted. The default is `minimal`.
    pub quoting: Option<Quoting>,
    /// Columns that are written as they are, whatever `quoting` says and whatever they hold.
    #[serde(default)]
    pub unquoted: Vec<String>,
    /// What ends a line. The default is `lf`, or what the file that is appended to has.
    pub line_ending: Option<LineEnding>,
    /// What stands for NULL. The default is an empty field.
    pub null_text: Option<String>,
    /// For a column, what stands for its NULL in place of `null_text`.
    #[serde(default)]
    pub null_texts: IndexMap<String, String>,
    /// Whether a row is a reject if it has a NULL for which neither `null_text` nor `null_texts` gives a text.
    #[serde(default)]
    pub reject_nulls: bool,
    /// Whether a `decimal(p,s)` has a blank or a minus, all of its digits and a point, as DataStage writes it.
    #[serde(default)]
    pub pad_decimals: bool,
    /// The character encoding, such as `windows-1252` or `utf-16le`. The default is `utf-8`.
    pub encoding: Option<TextEncoding>,
    /// How dates are written, also those in timestamps. The default is `%yyyy-%mm-%dd`.
    pub date_format: Option<Pattern>,
    /// How times are written. The default is `%hh:%nn:%ss`, with the fraction of a second if there is one.
    pub time_format: Option<Pattern>,
    /// How timestamps are written. The default is the date, a blank and the time.
    pub timestamp_format: Option<Pattern>,
    /// A point or a comma. The default is the point.
    pub decimal_mark: Option<DecimalMark>,
    /// Whether the file is for a spreadsheet: text that one would take for a formula gets an apostrophe before it.
    #[serde(default)]
    pub for_spreadsheets: bool,
    /// The fields of fixed-width records, in order. With a `copybook`, what is to differ from it.
    #[serde(default)]
    pub fields: Fields,
    /// A COBOL copybook that describes the records.
    pub copybook: Option<String>,
    /// The record in the copybook, or the REDEFINES items to take. Default: the only record, and no redefinition.
    #[serde(default)]
    pub layout: Vec<String>,
    /// What marks a record of the main type: the text, or a list of texts, in each of some fields.
    #[serde(default)]
    pub when: When,
    /// The record that starts a file, or each part of it.
    pub header_record: Option<RecordOptions>,
    /// The record that ends a file, or each part of it.
    pub trailer_record: Option<RecordOptions>,
    /// Further types of record, by name. A row is written as the type whose `when` it meets.
    #[serde(default)]
    pub records: IndexMap<String, RecordOptions>,
    /// What separates fixed-width records. Default: `fixed` for EBCDIC or with binary fields, and else `lines`.
    pub record_format: Option<RecordFormat>,
    /// The length of every fixed-width record. Default: as far as its fields go.
    pub record_length: Option<usize>,
    /// What widths count. Default: bytes.
    pub width_unit: Option<WidthUnit>,
    /// The path of the XML element that is a row. The default is `/rows/row`.
    pub row: Option<String>,
    /// For a column, where it is in XML, as in `@id`, `address/city` or `../@date`. Default: an element of its name.
    #[serde(default)]
    pub paths: IndexMap<String, String>,
    /// The URI of each prefix in those paths. `default` is for names without one.
    #[serde(default)]
    pub namespaces: IndexMap<String, String>,
    /// The columns that a lookup file set is searched by.
    #[serde(default)]
    pub keys: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileMode {
    /// Takes the place of the file, and keeps its permissions.
    #[default]
    Replace,
    /// The file must not exist.
    Create,
    /// Adds rows to the file, or creates it.
    Append,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Codec {
    None,
    Gzip,
    Zstd,
    /// Only for Parquet.
    Snappy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Quoting {
    /// Those that would otherwise be misread.
    Minimal,
    /// Also the header and every value of a text column.
    Text,
    /// Every field but NULL.
    All,
    /// No field. A row that would be misread is a reject.
    None,
    /// No field, even where a row would be misread.
    Raw,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineEnding {
    Lf,
    Crlf,
}

impl LineEnding {
    pub fn text(self) -> &'static str {
        match self {
            Self::Lf => "\n",
            Self::Crlf => "\r\n",
        }
    }
}

impl WriteFile {
    /// Whether the records have a declared layout.
    pub(super) fn has_records(&self, format: Format) -> bool {
        let has_types = self.header_record.is_some()
            || self.trailer_record.is_some()
            || !self.records.is_empty()
            || !self.when.is_empty();
        format == Format::Fixed || (format == Format::Delimited && has_types)
    }

    /// The format, provided that it has a use for every option that is set.
    pub(super) fn checked_format(&self) -> Result<Format> {
        use Format::{Delimited, Excel, Fixed, Jsonl, Lookup, Parquet, Sas, Xml};
        let is_fixed = self.copybook.is_some() || !self.fields.is_empty();
        let format = self.format.unwrap_or_else(|| if is_fixed { Fixed } else { Format::of(&self.path) });
        if matches!(format, Excel | Sas) {
            let help = "write a .csv file; for Excel, set `for_spreadsheets`";
            return Err(Error::new(format!("{format} can be read, but not written")).help(help).at("path"));
        }
        let text = &[Delimited, Jsonl, Fixed, Xml];
        let has_records = self.has_records(format);
        let of_a_table: [(_, _, &[_]); 7] = [
            ("header", self.header == Some(true) || (self.header.is_some() && !has_records), &[Delimited]),
            ("quoting", self.quoting.is_some(), &[Delimited]),
            ("unquoted", !self.unquoted.is_empty(), &[Delimited]),
            ("null_texts", !self.null_texts.is_empty(), &[Delimited]),
            ("reject_nulls", self.reject_nulls, &[Delimited]),
            ("pad_decimals", self.pad_decimals, &[Delimited]),
            ("for_spreadsheets", self.for_spreadsheets, &[Delimited]),
        ];
        format.refuse_unused(&of_a_table, "")?;
        if has_records {
            format.refuse_unused(
                &of_a_table.map(|(option, is_set, _)| (option, is_set, &[][..])),
                " with types of record",
            )?;
        }
        let options: &[(_, _, &[_])] = &[
            ("compression", self.compression.is_some(), &[Delimited, Jsonl, Fixed, Xml, Parquet]),
            ("delimiter", self.delimiter.is_some(), &[Delimited]),
            ("quote", self.quote.is_some(), &[Delimited]),
            ("null_text", self.null_text.is_some(), &[Delimited, Fixed]),
            (
                "encoding",
                self.encoding.is_some_and(|encoding| encoding != TextEncoding::default()),
                &[Delimited, Fixed],
            ),
            ("decimal_mark", self.decimal_mark.is_some(), &[Delimited, Fixed, Xml]),
            ("line_ending", self.line_ending.is_some(), &[Delimited, Jsonl, Fixed]),
            ("date_format", self.date_format.is_some(), text),
            ("time_format", self.time_format.is_some(), text),
            ("timestamp_format", self.timestamp_format.is_some(), text),
            ("fields", !self.fields.is_empty(), &[Fixed]),
            ("copybook", self.copybook.is_some(), &[Fixed]),
            ("layout", !self.layout.is_empty(), &[Fixed]),
            ("record_format", self.record_format.is_some(), &[Fixed]),
            ("record_length", self.record_length.is_some(), &[Fixed]),
            ("width_unit", self.width_unit.is_some(), &[Fixed]),
            ("when", !self.when.is_empty(), &[Delimited, Fixed]),
            ("header_record", self.header_record.is_some(), &[Delimited, Fixed]),
            ("trailer_record", self.trailer_record.is_some(), &[Delimited, Fixed]),
            ("records", !self.records.is_empty(), &[Delimited, Fixed]),
            ("row", self.row.is_some(), &[Xml]),
            ("paths", !self.paths.is_empty(), &[Xml]),
            ("namespaces", !self.namespaces.is_empty(), &[Xml]),
            ("keys", !self.keys.is_empty(), &[Lookup]),
        ];
        format.refuse_unused(options, "")?;
        if self.mode == FileMode::Append && (has_records || ![Delimited, Jsonl].contains(&format)) {
            let what = if has_records { "a file whose records have a layout".to_owned() } else { format.to_string() };
            let error = Error::new(format!("rows cannot be appended to {what}"));
            return Err(error.help("write a new file beside it, and read both with a glob").at("mode"));
        }
        if !text.contains(&format) && Compression::of(&self.path) != Compression::None {
            let help = if format == Parquet {
                "end `path` with .parquet, and set `compression`"
            } else {
                "change the end of `path`"
            };
            return Err(Error::new(format!("{format} is not compressed as a whole")).help(help).at("path"));
        }
        Ok(format)
    }

    pub(crate) fn text_format(&self, context: &Context) -> TextFormat {
        let standard = TextFormat::standard(context.zone);
        TextFormat {
            decimal_mark: self.decimal_mark.or(standard.decimal_mark),
            date_format: self.date_format.clone(),
            time_format: self.time_format.clone(),
            timestamp_format: self.timestamp_format.clone(),
            ..standard
        }
    }

    pub(crate) fn text_compression(&self) -> Result<Compression> {
        match self.compression {
            None => Ok(Compression::of(&self.path)),
            Some(Codec::None) => Ok(Compression::None),
            Some(Codec::Gzip) => Ok(Compression::Gzip),
            Some(Codec::Zstd) => Ok(Compression::Zstd),
            Some(Codec::Snappy) => Err(Error::new("snappy is only for Parquet")
                .help("set `compression` to gzip or zstd")
                .at("compression")),
        }
    }
}
