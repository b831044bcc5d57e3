//! The options of `read_file`.

use indexmap::IndexMap;
use longshore_csv::Dialect;
use longshore_model::context::Context;
use longshore_model::text::{DecimalMark, Pattern, TextFormat};
use longshore_model::{Column, ColumnType, DataType, Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::format::{CommentMark, Compression, Format, Mark, Quote, TextEncoding};
use crate::records::options::{Fields, RecordFormat, RecordOptions, ShortRecords, When, WidthUnit};

/// Reads files or pipes.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct ReadFile {
    /// A file, a glob, or a list of them, read in turn. `-` is standard input, and a URL is on a server.
    pub path: Vec<String>,
    /// The format of the files. Default: `fixed` with `fields` or `copybook`, else by the name, else delimited text.
    pub format: Option<Format>,
    /// How the files are compressed. Default: by the name.
    pub compression: Option<Compression>,
    /// The columns to read, each with its type. Default: all, with the types of the table that they go to, or else
    /// of their values.
    pub columns: Option<IndexMap<String, ColumnType>>,
    /// How a file's fields are matched to the columns. Default: by name, or by position where there is no header.
    #[serde(rename = "match")]
    pub matching: Option<Matching>,
    /// Whether the first record has the names of the columns. Default: true.
    pub header: Option<bool>,
    /// The number of lines to pass over at the start of each file. Default: a title above the header is recognised.
    pub skip: Option<u64>,
    /// The number of lines to pass over at the end of each file, not counting empty ones. Default: none, but a last row
    /// that totals the others is refused.
    pub skip_footer: Option<u64>,
    /// What happens when rows total the groups above them. Default: error, unless `skip_footer` is 0.
    pub subtotals: Option<Tolerance>,
    /// Whether the record below the header has units, and is passed over. Default: false, but one that seems to is refused.
    pub units_row: Option<bool>,
    /// The character that starts a comment line, or `none`. Default: none, but a row that may be a comment is refused.
    pub comment: Option<CommentMark>,
    /// The character between fields, or `tab`. Default: a comma, semicolon, tab or bar is recognised.
    pub delimiter: Option<Mark>,
    /// The character around a field that holds a delimiter or a line break, or `none`. Default: the double quote.
    pub quote: Option<Quote>,
    /// Whether a backslash escapes the next character. Default: none, but a field that is just `\N` is refused.
    pub escape: Option<Escape>,
    /// Text that means NULL where it is not in quotes, such as `NA`. Default: only an empty field is NULL.
    pub null_text: Option<String>,
    /// Whether a text column that is `not null` has empty text where it would be NULL. Default: the row is a reject.
    #[serde(default)]
    pub empty_text: bool,
    /// Whether text that is longer than its type, and a decimal's surplus places, are cut off. Default: the row is a
    /// reject.
    #[serde(default)]
    pub cut_excess: bool,
    /// The encoding of files that have no byte-order mark, such as `windows-1252`. Default: utf-8.
    pub encoding: Option<TextEncoding>,
    /// The format of dates, such as `%dd/%mm/%yyyy`. Default: any spelling that can be read only one way.
    pub date_format: Option<Pattern>,
    /// The format of times, such as `%hh%nn%ss`. Default: hours, minutes and seconds with colons between them.
    pub time_format: Option<Pattern>,
    /// The format of timestamps, such as `%yyyy%mm%dd%hh%nn%ss`. Default: a date and then a time.
    pub timestamp_format: Option<Pattern>,
    /// The mark before the fraction of a number, a point or a comma. Default: recognised from the values.
    pub decimal_mark: Option<DecimalMark>,
    /// What becomes of a row whose fields are all empty. Default: skip.
    pub empty_rows: Option<EmptyRows>,
    /// What happens when a file is missing, or a glob matches nothing. Default: error.
    #[serde(default)]
    pub missing: Missing,
    /// What happens when a file is empty. Default: error if it should have a header, and else it gives no rows.
    pub empty_files: Option<Tolerance>,
    /// What happens when a column is in no row of JSON Lines or XML. Default: error if it may be there by another name.
    pub missing_keys: Option<Tolerance>,
    /// What happens when an Excel formula was saved without its result. Default: error.
    pub missing_results: Option<Tolerance>,
    /// Whether all rows of a file stay in one partition. Default: false, so that one file is read in parallel.
    #[serde(default)]
    pub keep_partitions: bool,
    /// The name of an added column that has each row's file. Default: none.
    pub file_column: Option<String>,
    /// The name of an added column that has the line on which each row starts. Default: none.
    pub line_column: Option<String>,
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
    /// Further types of record, by name. Each has a port of that name.
    #[serde(default)]
    pub records: IndexMap<String, RecordOptions>,
    /// What separates fixed-width records. Default: `fixed` for EBCDIC or with binary fields, and else `lines`.
    pub record_format: Option<RecordFormat>,
    /// The length of every fixed-width record. Default: as far as its fields go.
    pub record_length: Option<usize>,
    /// What widths count. Default: bytes.
    pub width_unit: Option<WidthUnit>,
    /// What becomes of a record that ends before its last field does. Default: reject.
    pub short_records: Option<ShortRecords>,
    /// The XML element that is a row, as in `order` or `/orders/order`. Default: each one in the root element.
    pub row: Option<String>,
    /// For a column, where it is in XML, as in `@id`, `address/city` or `../@date`. Default: an element of its name.
    #[serde(default)]
    pub paths: IndexMap<String, String>,
    /// The URI of each prefix in those paths. `default` is for names without one.
    #[serde(default)]
    pub namespaces: IndexMap<String, String>,
    /// The sheet of an Excel workbook. Default: the only one that is visible and not empty.
    pub sheet: Option<String>,
}

impl ReadFile {
    /// Whether the records have a declared layout.
    pub fn has_records(&self, format: Format) -> bool {
        let has_types = self.header_record.is_some()
            || self.trailer_record.is_some()
            || !self.records.is_empty()
            || !self.when.is_empty();
        format == Format::Fixed || (format == Format::Delimited && has_types)
    }

    pub fn refuse_unused(&self, format: Format) -> Result<()> {
        use Format::{Delimited, Excel, Fixed, Jsonl, Parquet, Sas, Xml};
        let typed = &[Delimited, Jsonl, Parquet, Fixed, Xml, Excel, Sas];
        let spelled = &[Delimited, Jsonl, Fixed, Xml, Excel];
        let of_a_table: [(_, _, &[_]); 8] = [
            (
                "header",
                self.header == Some(true) || (self.header.is_some() && !self.has_records(format)),
                &[Delimited, Excel],
            ),
            ("skip_footer", self.skip_footer.is_some(), &[Delimited, Jsonl, Excel]),
            ("subtotals", self.subtotals.is_some(), &[Delimited, Excel]),
            ("units_row", self.units_row.is_some(), &[Delimited, Excel]),
            ("empty_text", self.empty_text, &[Delimited]),
            ("cut_excess", self.cut_excess, &[Delimited]),
            ("empty_rows", self.empty_rows.is_some(), &[Delimited, Excel]),
            ("match", self.matching == Some(Matching::Position), &[Delimited, Parquet, Excel, Sas]),
        ];
        format.refuse_unused(&of_a_table, "")?;
        if self.has_records(format) {
            format.refuse_unused(
                &of_a_table.map(|(option, is_set, _)| (option, is_set, &[][..])),
                " with types of record",
            )?;
        }
        let options: &[(_, _, &[_])] = &[
            ("columns", self.columns.is_some(), typed),
            ("file_column", self.file_column.is_some(), typed),
            ("line_column", self.line_column.is_some(), typed),
            ("delimiter", self.delimiter.is_some(), &[Delimited]),
            ("quote", self.quote.is_some(), &[Delimited]),
            ("empty_files", self.empty_files.is_some(), &[Delimited, Jsonl, Fixed, Excel]),
            ("escape", self.escape.is_some(), &[Delimited]),
            ("comment", self.comment.is_some(), &[Delimited]),
            ("missing_keys", self.missing_keys.is_some(), &[Jsonl, Xml]),
            ("missing_results", self.missing_results.is_some(), &[Excel]),
            ("null_text", self.null_text.is_some(), &[Delimited, Fixed, Excel]),
            ("decimal_mark", self.decimal_mark.is_some(), &[Delimited, Fixed, Xml, Excel]),
            ("skip", self.skip.is_some(), &[Delimited, Jsonl, Fixed, Excel]),
            ("encoding", self.encoding.is_some(), &[Delimited, Jsonl, Fixed, Xml]),
            ("date_format", self.date_format.is_some(), spelled),
            ("time_format", self.time_format.is_some(), spelled),
            ("timestamp_format", self.timestamp_format.is_some(), spelled),
            ("fields", !self.fields.is_empty(), &[Fixed]),
            ("copybook", self.copybook.is_some(), &[Fixed]),
            ("layout", !self.layout.is_empty(), &[Fixed]),
            ("record_format", self.record_format.is_some(), &[Fixed]),
            ("record_length", self.record_length.is_some(), &[Fixed]),
            ("width_unit", self.width_unit.is_some(), &[Fixed]),
            ("short_records", self.short_records.is_some(), &[Delimited, Fixed]),
            ("when", !self.when.is_empty(), &[Delimited, Fixed]),
            ("header_record", self.header_record.is_some(), &[Delimited, Fixed]),
            ("trailer_record", self.trailer_record.is_some(), &[Delimited, Fixed]),
            ("records", !self.records.is_empty(), &[Delimited, Fixed]),
            ("row", self.row.is_some(), &[Xml]),
            ("paths", !self.paths.is_empty(), &[Xml]),
            ("namespaces", !self.namespaces.is_empty(), &[Xml]),
            ("sheet", self.sheet.is_some(), &[Excel]),
        ];
        format.refuse_unused(options, "")
    }

    pub fn dialect(&self, delimiter: u8) -> Dialect {
        Dialect {
            has_backslashes: self.escape == Some(Escape::Backslash),
            comment: self.comment.and_then(|CommentMark(mark)| mark),
            ..Dialect::new(delimiter, self.quote.unwrap_or_default().0)
        }
    }

    /// Whether an empty field is empty text. So it is where `\N` is NULL, unless `null_text` is empty.
    pub fn has_bare_empty_text(&self) -> bool {
        self.escape == Some(Escape::Backslash) && self.null_text.as_deref() != Some("")
    }

    pub fn text_format(&self, context: &Context) -> Result<TextFormat> {
        let check = |option, format: &Option<Pattern>, is_whole: fn(&Pattern) -> bool, needs| match format {
            Some(format) if !is_whole(format) => {
                Err(Error::new(format!("the format {format} is not complete")).help(needs).at(option))
            }
            _ => Ok(format.clone()),
        };
        let needs_date = "it needs a year, a month and a day, as in %dd/%mm/%yyyy";
        let needs_time = "it needs an hour, as in %hh%nn";
        Ok(TextFormat {
            decimal_mark: self.decimal_mark,
            date_format: check("date_format", &self.date_format, Pattern::has_date, needs_date)?,
            time_format: check("time_format", &self.time_format, Pattern::has_time, needs_time)?,
            timestamp_format: check("timestamp_format", &self.timestamp_format, Pattern::has_date, needs_date)?,
            ..TextFormat::unknown(context.zone)
        })
    }

    /// Those of `file_column` and `line_column`.
    pub fn added_columns(&self) -> Vec<Column> {
        let added = [(&self.file_column, DataType::Text), (&self.line_column, DataType::BigInt)];
        added.into_iter().filter_map(|(name, data_type)| Some(Column::new(name.as_ref()?, data_type))).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Matching {
    /// By the names in each file's header.
    Name,
    /// The first field is the first column, whatever the header says.
    Position,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EmptyRows {
    /// It is left out, and counted as filtered.
    Skip,
    /// It is a row of NULLs.
    Keep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Escape {
    /// A backslash is an ordinary character.
    None,
    /// As in PostgreSQL's COPY and MySQL's OUTFILE: `\N` is NULL, `\t` a tab, `\n` a line break and `\\` a backslash.
    Backslash,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tolerance {
    /// The job fails.
    Error,
    /// What is not there gives no rows, or NULL.
    Ok,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missing {
    /// The job is refused.
    #[default]
    Error,
    /// It gives no rows.
    Ok,
}
