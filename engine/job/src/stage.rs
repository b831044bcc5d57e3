//! One stage of a job file: what all stages have, and the options of its own type.

use std::fmt::{self, Display};
use std::sync::Arc;

use indexmap::IndexMap;
use longshore_model::limit::RowLimit;
use longshore_model::parameters::Parameters;
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::deserialize::NodeDeserializer;
use crate::placement::{Collector, Partitioner};
use crate::yaml::{Entry, Node, Span, Value};

pub const REJECTS: &str = "rejects";

const COMMON_KEYS: [&str; 9] =
    ["type", "input", "inputs", "drop", "rename", "sequential", "partition", "collect", "max_rejects"];

/// Options that any stage takes.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Common {
    #[serde(rename = "type")]
    #[schemars(skip)]
    pub kind: String,
    #[schemars(skip)]
    pub input: Option<Link>,
    #[serde(default)]
    #[schemars(skip)]
    pub inputs: Vec<Link>,
    /// Columns to leave out of the stage's main output, or of what it writes.
    #[serde(default)]
    pub drop: Vec<String>,
    /// New names for columns of the main output, or of what the stage writes, by their old names.
    #[serde(default)]
    pub rename: IndexMap<String, String>,
    /// Runs the stage in one partition.
    #[serde(default)]
    pub sequential: bool,
    /// Which partition each input row goes to: `{method, keys}`. By default the planner does what the stage needs.
    pub partition: Option<Partitioner>,
    /// The order in which rows are taken from the input's partitions: `{method, keys}`. By default it is the link's.
    pub collect: Option<Collector>,
    /// Fails the job when the stage rejects more rows than this: a count, or a share such as `2%`. The default is no
    /// limit, as long as another stage reads the rejects.
    pub max_rejects: Option<RowLimit>,
}

impl Common {
    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.input.iter().chain(&self.inputs)
    }

    /// The key that the links stand under.
    pub fn links_key(&self) -> &'static str {
        if self.input.is_some() { "input" } else { "inputs" }
    }
}

/// `stage` or `stage.port`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(with = "String", inline)]
pub struct Link {
    pub stage: String,
    /// `None` for the main output.
    pub port: Option<String>,
}

impl From<String> for Link {
    fn from(text: String) -> Self {
        match text.split_once('.') {
            Some((stage, port)) => Self { stage: stage.to_owned(), port: Some(port.to_owned()) },
            None => Self { stage: text, port: None },
        }
    }
}

impl Serialize for Link {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.stage)?;
        self.port.iter().try_for_each(|port| write!(f, ".{port}"))
    }
}

#[derive(Debug)]
pub struct StageSpec {
    pub name: String,
    pub common: Common,
    /// The stage's map, standing at its name.
    pub(crate) node: Node,
    pub(crate) column_lists: Arc<[Entry]>,
}

impl StageSpec {
    pub(crate) fn read(entry: &Entry, parameters: &Parameters, column_lists: &Arc<[Entry]>) -> Result<Self> {
        let node = Node { span: entry.key_span, value: entry.node.value.clone() };
        let name = entry.key.clone();
        if name.is_empty() || name.contains(|c: char| c == '.' || c.is_control()) {
            return Err(node.error(format!("{name:?} cannot name a stage")).help("use a name without a dot"));
        }
        node.entries("a stage")?;
        let common = NodeDeserializer::new(&node.only(&COMMON_KEYS), Some(parameters)).read()?;
        Ok(Self { name, common, node, column_lists: column_lists.clone() })
    }

    pub fn options<'a>(&'a self, parameters: &'a Parameters) -> Options<'a> {
        Options(
            NodeDeserializer::new(&self.node, Some(parameters))
                .ignoring(&COMMON_KEYS)
                .with_column_lists(&self.column_lists),
        )
    }

    /// The error as this stage's, pointing at the option that it names, else at the stage.
    pub fn locate(&self, error: Error) -> Error {
        let span = span_of(&self.node, error.option());
        error.in_stage(&self.name).spanning(Some(span))
    }
}

/// A key of the path is a position where the node is a list.
pub(crate) fn span_of(node: &Node, path: &[String]) -> Span {
    if let Some((position, rest)) = path.split_first().and_then(|(key, rest)| Some((key.parse::<usize>().ok()?, rest)))
    {
        match &node.value {
            Value::List(items) => return items.get(position).map_or(node.span, |item| span_of(item, rest)),
            _ if node.entry(&path[0]).is_none() => return span_of(node, rest),
            _ => {}
        }
    }
    match path.split_first().and_then(|(key, rest)| Some((node.entry(key)?, rest))) {
        Some((Entry { node: Node { span, value: Value::Scalar(_) }, .. }, _)) => *span,
        Some((entry, [])) => entry.key_span,
        Some((entry, rest)) => span_of(&entry.node, rest),
        None => node.span,
    }
}

/// The options of a stage's own type, not yet read.
#[derive(Clone, Copy)]
pub struct Options<'a>(pub(crate) NodeDeserializer<'a>);

impl Options<'_> {
    pub fn read<T: DeserializeOwned>(self) -> Result<T> {
        self.0.read()
    }
}
