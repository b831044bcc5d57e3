//! What an export holds, whichever format it came in.

use std::collections::HashMap;
use std::rc::Rc;

use longshore_model::{Column, DataType, MAX_DECIMAL_DIGITS};
use serde::Serialize;

use crate::properties::Properties;

#[derive(Default)]
pub struct Export {
    pub jobs: Vec<Job>,
    /// The shared ones.
    pub containers: Vec<Job>,
    pub parameter_sets: Vec<ParameterSet>,
    pub tables: Vec<Table>,
    /// What has no counterpart here, such as a routine, each in a few words.
    pub left_out: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    #[default]
    Parallel,
    Sequence,
    Server,
    Mainframe,
}

impl JobKind {
    pub fn of_code(code: &str) -> Self {
        match code {
            "3" => Self::Parallel,
            "2" => Self::Sequence,
            "1" => Self::Mainframe,
            _ => Self::Server,
        }
    }
}

#[derive(Clone, Default)]
pub struct Job {
    pub name: String,
    pub kind: JobKind,
    /// Its folder in DataStage's repository.
    pub category: String,
    /// Its descriptions and the notes on its canvas.
    pub remarks: Vec<String>,
    pub parameters: Vec<Parameter>,
    pub properties: Properties,
    pub stages: Vec<Stage>,
    pub links: Vec<Link>,
}

#[derive(Clone, Default)]
pub struct Stage {
    pub id: String,
    pub name: String,
    /// As in `PxJoin`.
    pub kind: String,
    pub description: String,
    pub properties: Properties,
    /// The ids of its pins, in the order of its links.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub variables: Vec<Field>,
    pub loop_variables: Vec<Field>,
    pub loop_condition: String,
    /// Inside a shared container: for each of its parameters, that of the job.
    pub aliases: Rc<HashMap<String, String>>,
}

pub const CONTAINER: &str = "CContainerStage";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Stream,
    Reference,
    Reject,
}

impl Role {
    pub fn of_code(code: &str) -> Self {
        match code {
            "2" => Self::Reference,
            "3" => Self::Reject,
            _ => Self::Stream,
        }
    }
}

#[derive(Clone, Default)]
pub struct Link {
    pub name: String,
    pub description: String,
    pub role: Role,
    pub from: End,
    pub to: End,
    pub columns: Vec<Field>,
    pub constraint: String,
}

#[derive(Clone, Default)]
pub struct End {
    /// The id of a stage, or at the edge of a container that of its canvas.
    pub stage: String,
    pub pin: String,
    pub properties: Properties,
}

/// A column, or a variable of a Transformer.
#[derive(Clone, Default)]
pub struct Field {
    pub name: String,
    /// `None` for a type that is not known, a vector, or part of a subrecord.
    pub data_type: Option<DataType>,
    pub nullable: bool,
    pub is_key: bool,
    pub derivation: String,
    /// On a lookup's reference: what it must equal.
    pub key_expression: String,
    pub is_caseless: bool,
    pub initial: String,
    /// Its own format in a file, as in `quote=none`.
    pub format: String,
}

impl Field {
    pub fn column(&self) -> Column {
        Column::new(&self.name, self.data_type.unwrap_or(DataType::Text)).with_nullable(self.nullable)
    }
}

/// The type of ODBC's code or name for one.
pub fn sql_type(kind: &str, precision: u32, scale: u32, is_unsigned: bool) -> Option<DataType> {
    let digits = |count: u32| count.min(MAX_DECIMAL_DIGITS.into()).into();
    Some(match kind.to_ascii_lowercase().as_str() {
        "1" | "-8" | "char" | "nchar" | "wchar" if precision > 0 => DataType::Char(precision),
        "12" | "-9" | "varchar" | "nvarchar" | "wvarchar" if precision > 0 => DataType::Varchar(precision),
        "1" | "-8" | "12" | "-9" | "-1" | "-10" | "0" | "unknown" => DataType::Text,
        name if name.ends_with("char") => DataType::Text,
        "2" | "3" | "numeric" | "decimal" if precision == 0 => DataType::Decimal(MAX_DECIMAL_DIGITS, 10),
        "2" | "3" | "numeric" | "decimal" => DataType::decimal(digits(precision), digits(scale)),
        "4" | "integer" if is_unsigned => DataType::BigInt,
        "5" | "smallint" if is_unsigned => DataType::Integer,
        "4" | "integer" => DataType::Integer,
        "5" | "-6" | "-7" | "smallint" | "tinyint" | "bit" => DataType::SmallInt,
        "-5" | "bigint" => DataType::BigInt,
        "6" | "7" | "float" | "real" => DataType::Real,
        "8" | "double" => DataType::Double,
        "9" | "date" => DataType::Date,
        "10" | "time" => DataType::Time,
        "11" | "timestamp" => DataType::Timestamp,
        "-2" | "-3" | "-4" | "binary" | "varbinary" | "longvarbinary" => DataType::Binary,
        _ => return None,
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ParameterKind {
    Value(DataType),
    Secret,
    Set,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub kind: ParameterKind,
    pub default: String,
    pub prompt: String,
}

#[derive(Default)]
pub struct ParameterSet {
    pub name: String,
    pub members: Vec<Parameter>,
    /// By their names, each with a value for some members.
    pub value_files: Vec<(String, Vec<(String, String)>)>,
}

impl ParameterSet {
    /// With the values of this value file for their defaults, if the set has it.
    pub fn members_with(&self, value_file: &str) -> Vec<Parameter> {
        let chosen = self.value_files.iter().find(|(name, _)| name == value_file);
        let values: HashMap<_, _> = chosen.into_iter().flat_map(|(_, values)| values.iter().cloned()).collect();
        let member = |own: &Parameter| Parameter {
            default: values.get(&own.name).unwrap_or(&own.default).clone(),
            ..own.clone()
        };
        self.members.iter().map(member).collect()
    }
}

pub struct Table {
    /// Its whole path, with backslashes.
    pub name: String,
    pub description: String,
    pub columns: Vec<Field>,
}
