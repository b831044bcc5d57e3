//! Functions, column lists and message handlers, from the job file and the files that it includes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use longshore_model::expression::UserFunction;
use longshore_model::messages::{Code, Handling};
use longshore_model::parameters::Parameters;
use longshore_model::{Column, ColumnType, Error, Result, names};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Document;
use crate::deserialize::NodeDeserializer;
use crate::orchestrate::schema_named_by;
use crate::scalar::Scalar;
use crate::yaml::{Entry, Node, Value};

pub const KEYS: [&str; 5] = ["include", "functions", "column_lists", "messages", "max_warnings"];
const MAX_FILES: usize = 100;

/// A job file may have these keys too, and a file that it includes has only these.
#[derive(Deserialize, JsonSchema)]
pub struct Definitions {
    /// YAML files whose definitions the job uses. A relative path starts at the file that names it.
    #[serde(default)]
    include: Vec<String>,
    /// Functions for expressions, by name, each `{params, value}`.
    #[serde(default)]
    functions: IndexMap<String, UserFunction>,
    /// Lists of columns, by name. Where a stage takes a map of columns, it takes such a name too, or a list of names
    /// and maps.
    #[serde(default, rename = "column_lists")]
    #[schemars(with = "IndexMap<String, IndexMap<String, ColumnType>>")]
    _column_lists: serde::de::IgnoredAny,
    /// For a message's code: `suppress`, `demote` or `promote`. A file overrides those that it includes.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, Handling>")]
    messages: IndexMap<Code, Handling>,
    /// More warnings than this fail the job. The default is no limit.
    max_warnings: Option<usize>,
}

#[derive(Default)]
pub struct Shared {
    pub functions: IndexMap<String, UserFunction>,
    pub column_lists: Vec<Entry>,
    pub messages: IndexMap<Code, Handling>,
    pub max_warnings: Option<usize>,
    files: HashSet<PathBuf>,
}

impl Shared {
    pub fn read(document: &Document, root: &Node, parameters: &Parameters) -> Result<Self> {
        let mut shared = Self::default();
        shared.add(document, document.folder(), &root.only(&KEYS), parameters)?;
        shared.add_schemas(document, root, parameters)?;
        Ok(shared)
    }

    /// An Orchestrate schema that stands for a source's `columns` is a column list, named by its text or its file.
    fn add_schemas(&mut self, document: &Document, root: &Node, parameters: &Parameters) -> Result<()> {
        let folder = document.folder();
        let text_of = |stage: &Entry, key| match &stage.node.entry(key)?.node {
            node @ Node { value: Value::Scalar(scalar), .. } => Some((scalar.text.clone(), node.span)),
            _ => None,
        };
        for stage in root.entries_of("stages")? {
            let is_source = text_of(stage, "type").is_some_and(|(kind, _)| ["read_file", "generic"].contains(&&*kind));
            let Some((key, span)) = text_of(stage, "columns").filter(|_| is_source) else { continue };
            if self.column_lists.iter().any(|list| list.key == key) {
                continue;
            }
            let here = |error: Error| error.in_stage(&stage.key).spanning(Some(span));
            let given = parameters.substitute(&key).map_err(here)?;
            let Some(columns) = schema_named_by(&given, folder).map_err(here)? else { continue };
            if folder.join(&given).is_file() {
                document.note_file(folder.join(&given));
            }
            let column = |column: &Column| {
                let value = Value::Scalar(Scalar::new(column.declaration(), false, "", span.0));
                Entry { key: column.name.clone(), key_span: span, node: Node { span, value } }
            };
            let value = Value::Map(columns.iter().map(column).collect());
            self.column_lists.push(Entry { key, key_span: span, node: Node { span, value } });
        }
        Ok(())
    }

    fn add(&mut self, document: &Document, folder: &Path, root: &Node, parameters: &Parameters) -> Result<()> {
        let Definitions { include, functions, messages, max_warnings, .. } =
            NodeDeserializer::new(root, Some(parameters)).read()?;
        for path in include.iter().map(|path| folder.join(path)) {
            let here = |error: Error| error.spanning(root.entry("include").map(|entry| entry.node.span));
            if !self.files.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                continue;
            }
            if self.files.len() > MAX_FILES {
                return Err(here(Error::new(format!("a job includes at most {MAX_FILES} files"))));
            }
            let included = document.include(&path).map_err(here)?;
            self.add(document, path.parent().unwrap_or(folder), &included, parameters)?;
        }
        let twice = |entry: &Entry| {
            Error::new(format!("{:?} is defined twice", entry.key)).help("keep one").spanning(Some(entry.key_span))
        };
        let mut known: HashSet<_> = self.functions.keys().map(|name| names::fold(name)).collect();
        if let Some(entry) = root.entries_of("functions")?.iter().find(|entry| !known.insert(names::fold(&entry.key))) {
            return Err(twice(entry));
        }
        self.functions.extend(functions);
        self.messages.extend(messages);
        self.max_warnings = max_warnings.or(self.max_warnings);
        let known: HashSet<_> = self.column_lists.iter().map(|list| list.key.clone()).collect();
        for list in root.entries_of("column_lists")? {
            list.node.entries("a column list")?;
            if known.contains(&list.key) {
                return Err(twice(list));
            }
            self.column_lists.push(list.clone());
        }
        Ok(())
    }
}

/// The entries of a map, of the column list that `node` names, or of a list of those.
pub fn entries<'a>(node: &'a Node, lists: &'a [Entry]) -> Result<Vec<&'a Entry>> {
    let own = |node: &'a Node| match &node.value {
        Value::Scalar(name) if !lists.is_empty() => {
            let unknown = || {
                let help = names::suggest(&name.text, lists.iter().map(|list| &list.key));
                node.error(format!("{:?} is neither a map nor a column list", name.text)).help(help)
            };
            lists.iter().find(|list| list.key == name.text).ok_or_else(unknown)?.node.entries("this")
        }
        _ => node.entries("this"),
    };
    let Value::List(parts) = &node.value else { return Ok(own(node)?.iter().collect()) };
    let mut all = Vec::new();
    let mut keys = HashSet::new();
    for part in parts {
        for entry in own(part)? {
            if !keys.insert(&entry.key) {
                return Err(part.error(format!("{:?} is given twice", entry.key)).help("keep one"));
            }
            all.push(entry);
        }
    }
    Ok(all)
}
