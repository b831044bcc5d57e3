//! The columns of a link.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema as ArrowSchema, SchemaRef as ArrowSchemaRef};
use serde::{Deserialize, Serialize};

use crate::key::SortKey;
use crate::names::{self, NameIndex};
use crate::{DataType, Error, Result};

pub const MAX_COLUMNS: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    /// The source's own type where ours is only a carrier, so that a table made in the same kind of database has it too.
    pub native: Option<NativeType>,
    /// What its text stands for, so that a target which has a type for that can use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meaning: Option<Meaning>,
    /// It has only NULLs and nothing declares its type. It is held as text, and fits wherever another type is needed,
    /// so that a job does not break on the night when its file is empty.
    pub is_untyped: bool,
    /// The bytes of its longest value, where a source has seen them all. It only guides the type of a new column.
    pub longest: Option<usize>,
    /// It is a `smallint` that a database has in place of a boolean, so `true` and `false` are read into it as 1 and 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_booleans: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NativeType {
    pub dialect: String,
    pub sql: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Meaning {
    /// Each value is a whole JSON document, so a string has its quotes.
    Json,
    Uuid,
}

impl Meaning {
    /// That of a column which a database declares so.
    pub fn of_type(sql_type: &str) -> Option<Self> {
        let is_any = |names: [&str; 3]| names.iter().any(|name| name.eq_ignore_ascii_case(sql_type));
        let is_json = is_any(["json", "jsonb", "json_text"]);
        is_json.then_some(Self::Json).or(is_any(["uuid", "uniqueidentifier", "uuid_text"]).then_some(Self::Uuid))
    }

    /// The name of its type, as PostgreSQL has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Uuid => "uuid",
        }
    }
}

impl Column {
    /// A column that allows NULL.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            data_type,
            nullable: true,
            native: None,
            meaning: None,
            is_untyped: false,
            longest: None,
            takes_booleans: false,
        }
    }

    /// Its type as a job file has it.
    pub fn declaration(&self) -> String {
        format!("{}{}", self.data_type, if self.nullable { "" } else { " not null" })
    }

    /// A column that has been given another type than text has none.
    pub fn meaning(&self) -> Option<Meaning> {
        self.meaning.filter(|_| self.data_type.is_text())
    }

    pub fn with_nullable(self, nullable: bool) -> Self {
        Self { nullable, ..self }
    }
}

pub type SchemaRef = Arc<Schema>;

/// One to [`MAX_COLUMNS`] columns with distinct names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Parts")]
pub struct Schema {
    columns: Vec<Column>,
    primary_key: Vec<usize>,
    #[serde(skip)]
    arrow: ArrowSchemaRef,
    blocks: Option<Blocks>,
}

#[derive(Deserialize)]
struct Parts {
    columns: Vec<Column>,
    primary_key: Vec<usize>,
    blocks: Option<Blocks>,
}

impl TryFrom<Parts> for Schema {
    type Error = Error;

    fn try_from(Parts { columns, primary_key, blocks }: Parts) -> Result<Self> {
        Ok(Self { blocks, ..Arc::unwrap_or_clone(Self::with_key(columns, primary_key)?) })
    }
}

/// What is inside the one column of a compressed or encoded link. Each value is an Arrow IPC stream and
/// its checksum, so coded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocks {
    pub coding: Coding,
    pub schema: SchemaRef,
    pub sorted_by: Vec<SortKey>,
}

/// Data sets store these names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coding {
    Gzip,
    Zstd,
    Command,
}

impl Blocks {
    /// The error for something that needs to see the rows. `what` is a phrase such as "a sort".
    pub fn refusal(&self, what: impl std::fmt::Display) -> Error {
        let (state, stage) =
            if self.coding == Coding::Command { ("encoded", "a decode") } else { ("compressed", "an expand") };
        Error::new(format!("{what} cannot work on {state} blocks")).help(format!("put {stage} stage before it"))
    }
}

impl Schema {
    pub fn of_blocks(blocks: Blocks) -> Result<SchemaRef> {
        let plain = Self::new(vec![Column::new("block", DataType::Binary).with_nullable(false)])?;
        Ok(Arc::new(Self { blocks: Some(blocks), ..Arc::unwrap_or_clone(plain) }))
    }

    pub fn blocks(&self) -> Option<&Blocks> {
        self.blocks.as_ref()
    }

    pub fn new(columns: Vec<Column>) -> Result<SchemaRef> {
        Self::with_key(columns, Vec::new())
    }

    /// `primary_key` has the positions of the key of the table that the rows come from.
    pub fn with_key(columns: Vec<Column>, primary_key: Vec<usize>) -> Result<SchemaRef> {
        if !(1..=MAX_COLUMNS).contains(&columns.len()) {
            return Err(Error::new(format!("there are {} columns; a link has 1 to {MAX_COLUMNS}", columns.len())));
        }
        let mut seen = HashSet::new();
        if let Some(twice) = columns.iter().find(|column| !seen.insert(&column.name)) {
            return Err(Error::new(format!("two columns are named {:?}", twice.name)).help("give each its own name"));
        }
        // Arrow's fields all allow NULL: a row that breaks `not null` has to sit in a batch until it is rejected.
        let fields = columns.iter().map(|column| Field::new(&column.name, column.data_type.arrow(), true));
        let arrow = Arc::new(ArrowSchema::new(fields.collect::<Vec<_>>()));
        Ok(Arc::new(Self { columns, primary_key, arrow, blocks: None }))
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn primary_key(&self) -> &[usize] {
        &self.primary_key
    }

    pub fn arrow(&self) -> &ArrowSchemaRef {
        &self.arrow
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// The positions of columns that a user named.
    pub fn positions(&self, wanted: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<usize>> {
        let index = NameIndex::new(self.names());
        let missing =
            |name: &str| Error::new(format!("there is no column {name:?}")).help(names::suggest(name, self.names()));
        wanted.into_iter().map(|name| index.find(name.as_ref()).ok_or_else(|| missing(name.as_ref()))).collect()
    }

    pub fn batch(&self, arrays: Vec<ArrayRef>) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(self.arrow.clone(), arrays)?)
    }
}
