//! The options of records that `read_file` and `write_file` share.

use std::fmt::{self, Display};

use indexmap::IndexMap;
use longshore_csv::Dialect;
use longshore_model::ColumnType;
use longshore_model::text::{Pattern, TextFormat};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::format::{Mark, TextEncoding};

pub type Fields = IndexMap<String, FieldOptions>;
pub type Columns = IndexMap<String, ColumnType>;
pub type When = IndexMap<String, Vec<String>>;

/// A number alone is short for the width.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct FieldOptions {
    /// How many bytes or characters it takes.
    pub width: Option<usize>,
    /// Where it starts, counting from 1. The default is just after the field before it.
    pub start: Option<usize>,
    /// Its type when it is read. The default is that of the table that it goes to, or else suits its storage.
    #[serde(rename = "type")]
    pub column_type: Option<ColumnType>,
    /// How its value is stored. The default is `text`.
    pub storage: Option<Storage>,
    /// The count of its digits that follow an implied decimal point.
    pub scale: Option<u8>,
    /// Where a zoned number has its sign. `none` is for any unsigned number. The default is `trailing`.
    pub sign: Option<Sign>,
    /// The side that text is on. The default is `right` for numbers, and else `left`.
    pub align: Option<Align>,
    /// What fills the rest. The default is a blank, or 0 with a `scale`.
    pub pad: Option<Mark>,
    /// The format of a date or time. Dates in numbers, or in eight characters, have `%yyyy%mm%dd`.
    pub format: Option<Pattern>,
    /// What stands for NULL in text. The default is blanks.
    pub null_text: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    Text,
    /// A digit in each byte, as COBOL's DISPLAY.
    Zoned,
    /// Two digits in each byte and then a sign, as COMP-3.
    Packed,
    /// An integer of up to 8 bytes with the highest first, as COMP.
    Binary,
    /// The same with the lowest first.
    LittleEndian,
    /// The bytes as they are, in a `binary` column.
    Bytes,
}

impl Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    None,
    Trailing,
    Leading,
    TrailingSeparate,
    LeadingSeparate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Align {
    Left,
    Right,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RecordFormat {
    /// A line end follows each.
    Lines,
    /// All have one length, and nothing stands between them.
    Fixed,
    /// Each follows a record descriptor word: its length in two bytes, which counts the word too, and two zeros.
    Rdw,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WidthUnit {
    Bytes,
    Characters,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ShortRecords {
    Reject,
    /// The rest is taken as blank.
    Pad,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct RecordOptions {
    /// What marks such a record: the text, or a list of texts, in each of some fields.
    #[serde(default)]
    pub when: When,
    /// Its fields, as in the stage's own `fields`.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    pub fields: Fields,
    /// Its record in the copybook, as in the stage's own `layout`.
    #[serde(default)]
    pub layout: Vec<String>,
    /// Its columns with their types. In delimited text these are its fields, in order.
    pub columns: Option<Columns>,
    /// Fields of a header that each of the following rows has too. When written, a change in them starts a new header.
    #[serde(default)]
    pub carry: Vec<String>,
    /// Fields of a trailer that must equal `count()`, `count(all)`, `count(TYPE)`, `sum(COLUMN)` or `sum(TYPE.COLUMN)`.
    #[serde(default)]
    pub totals: IndexMap<String, String>,
    /// What is written in the other fields of a header or trailer.
    #[serde(default)]
    pub values: IndexMap<String, String>,
}

/// What either stage says of its records.
pub struct Description<'a> {
    /// Set for delimited text.
    pub marks: Option<Dialect>,
    pub main: RecordOptions,
    pub copybook: Option<&'a str>,
    pub header: Option<&'a RecordOptions>,
    pub trailer: Option<&'a RecordOptions>,
    pub others: &'a IndexMap<String, RecordOptions>,
    pub record_format: Option<RecordFormat>,
    pub record_length: Option<usize>,
    pub width_unit: Option<WidthUnit>,
    pub encoding: TextEncoding,
    pub null_text: Option<&'a str>,
    pub text_format: TextFormat,
}
