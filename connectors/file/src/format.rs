//! What a file's name says about it, and the format options that reading and writing share.

use std::fmt::{self, Display};
use std::io::{self, Read};
use std::path::Path;
use std::str::FromStr;

use flate2::read::MultiGzDecoder;
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

pub use crate::encoding::TextEncoding;

/// Some systems end a text file with it.
pub const END_OF_FILE: u8 = 0x1a;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// CSV and its kin.
    #[serde(alias = "csv")]
    Delimited,
    /// JSON Lines: one object on each line.
    #[serde(alias = "ndjson")]
    Jsonl,
    /// Apache Parquet.
    Parquet,
    /// Fields in fixed places, as `fields` or `copybook` describes them.
    Fixed,
    /// XML, with an element for each row.
    Xml,
    /// A data set, which keeps the types, order and partitions of a link for another job.
    Dataset,
    /// A lookup file set, which has an index on its `keys`.
    Lookup,
    /// A sheet of an Excel workbook. It can only be read.
    Excel,
    /// A SAS data set. It can only be read.
    Sas,
}

/// An option, whether it is set, and the formats that have a use for it.
pub type OptionUse<'a> = (&'static str, bool, &'a [Format]);

impl Format {
    /// By the file's name, less any suffix of compression. An unknown name is delimited text.
    pub fn of(path: impl AsRef<Path>) -> Self {
        match format_suffix(path.as_ref()).as_str() {
            "jsonl" | "ndjson" | "json" => Self::Jsonl,
            "parquet" | "parq" | "pq" => Self::Parquet,
            "xml" => Self::Xml,
            "ds" => Self::Dataset,
            "lookup" => Self::Lookup,
            "xlsx" | "xlsm" | "xls" => Self::Excel,
            "sas7bdat" => Self::Sas,
            _ => Self::Delimited,
        }
    }

    /// `context` goes on from the format's name.
    pub fn refuse_unused(self, options: &[OptionUse], context: &str) -> Result<()> {
        let unused = options.iter().find(|(_, is_set, users)| *is_set && !users.contains(&self));
        unused.map_or(Ok(()), |(option, ..)| {
            let error = Error::new(format!("{option} does not apply to {self}{context}"));
            Err(error.help(format!("remove `{option}`, or set `format`")).at(*option))
        })
    }

    pub fn damaged(self, file: &str, cause: impl Display) -> Error {
        Error::new(format!("cannot read {file} as {self}: {cause}"))
            .help("if the file is cut off or damaged, get a whole copy; if it is of another kind, set `format`")
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Delimited => "delimited text",
            Self::Jsonl => "JSON Lines",
            Self::Parquet => "Parquet",
            Self::Fixed => "fixed-width records",
            Self::Xml => "XML",
            Self::Dataset => "a data set",
            Self::Lookup => "a lookup file set",
            Self::Excel => "an Excel workbook",
            Self::Sas => "a SAS data set",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// By the file's name.
    pub fn of(path: impl AsRef<Path>) -> Self {
        match suffix(path.as_ref()).as_str() {
            "gz" | "gzip" => Self::Gzip,
            "zst" | "zstd" => Self::Zstd,
            _ => Self::None,
        }
    }

    /// The content of all members.
    pub fn reader(self, stored: Box<dyn Read + Send>) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::None => stored,
            Self::Gzip => Box::new(MultiGzDecoder::new(stored)),
            Self::Zstd => Box::new(zstd::Decoder::new(stored)?),
        })
    }
}

impl Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        })
    }
}

/// The delimiter that a file's name stands for. `.csv` stands for none: such files often have another than the comma.
pub fn delimiter_of(path: impl AsRef<Path>) -> Option<u8> {
    match format_suffix(path.as_ref()).as_str() {
        "tsv" | "tab" => Some(b'\t'),
        "psv" => Some(b'|'),
        _ => None,
    }
}

/// Refuses a name that promises a format which Longshore cannot write, and which would get delimited text.
pub fn refuse_foreign_name(path: impl AsRef<Path>) -> Result<()> {
    const PACKED: [&str; 13] =
        ["7z", "br", "bz2", "lz4", "lzma", "lzo", "rar", "snappy", "tar", "tgz", "xz", "z", "zip"];
    const OTHERS: [&str; 24] = [
        "accdb", "arrow", "avro", "dbf", "docx", "dta", "duckdb", "feather", "geojson", "h5", "hdf5", "htm", "html",
        "ipc", "mdb", "ods", "orc", "pdf", "rds", "sav", "xlsb", "xpt", "yaml", "yml",
    ];
    let suffix = format_suffix(path.as_ref());
    let instead = match suffix.as_str() {
        packed if PACKED.contains(&packed) => "to compress text, end `path` with .gz or .zst",
        other if OTHERS.contains(&other) => "end `path` with .csv, .jsonl, .parquet or .xml",
        _ => return Ok(()),
    };
    Err(Error::new(format!("Longshore cannot write a .{suffix} file"))
        .help(format!("{instead}; if the name is meant to have other content, set `format`"))
        .at("path"))
}

fn suffix(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub fn format_suffix(path: &Path) -> String {
    match Compression::of(path) {
        Compression::None => suffix(path),
        _ => suffix(&path.with_extension("")),
    }
}

/// One ASCII character, or `tab`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Mark(pub u8);

impl FromStr for Mark {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.as_bytes() {
            [b'\n' | b'\r'] => Err(Error::new("a line break ends a record, and cannot be a delimiter or a quote")),
            [byte] => Ok(Self(*byte)),
            _ if text == "\\t" || text.eq_ignore_ascii_case("tab") => Ok(Self(b'\t')),
            _ => Err(Error::new(format!("{text:?} is not one ASCII character"))
                .help("give a single character, such as \";\", or the word tab")),
        }
    }
}

impl TryFrom<String> for Mark {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == b'\t' { f.write_str("tab") } else { write!(f, "{:?}", char::from(self.0)) }
    }
}

/// One ASCII character, or `none`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Quote(pub Option<u8>);

impl Default for Quote {
    fn default() -> Self {
        Self(Some(b'"'))
    }
}

impl TryFrom<String> for Quote {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        if text.is_empty() || text.eq_ignore_ascii_case("none") {
            return Ok(Self(None));
        }
        let mark = text.parse::<Mark>().map_err(|error| error.help("give a single character, or the word none"))?;
        Ok(Self(Some(mark.0)))
    }
}

/// One ASCII character, or `none`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct CommentMark(pub Option<u8>);

impl TryFrom<String> for CommentMark {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Quote::try_from(text).map(|Quote(mark)| Self(mark))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_gives_format_compression_and_delimiter_in_any_case() {
        for (name, expected) in [
            ("-", (Format::Delimited, Compression::None, None)),
            ("a.parquet/b.csv", (Format::Delimited, Compression::None, None)),
            ("A.TSV.GZ", (Format::Delimited, Compression::Gzip, Some(b'\t'))),
            ("a.ndjson.zst", (Format::Jsonl, Compression::Zstd, None)),
            ("a.gz.Parquet", (Format::Parquet, Compression::None, None)),
        ] {
            assert_eq!((Format::of(name), Compression::of(name), delimiter_of(name)), expected, "{name}");
        }
    }

    #[test]
    fn a_mark_is_one_character_or_tab() {
        let marks = [";", "\\t", "TAB", "\t", "||", "§", "\n", ""].map(|text| text.parse().ok().map(|Mark(byte)| byte));
        assert_eq!(marks, [Some(b';'), Some(b'\t'), Some(b'\t'), Some(b'\t'), None, None, None, None]);
    }
}
