//! Stages that are made from the options of another, which only stands for them. Mistakes still point into the job's file.

use indexmap::IndexMap;
use longshore_model::Result;
use longshore_model::parameters::Parameters;

use crate::yaml::{self, Entry, Node, Span, Value};
use crate::{StageSpec, to_yaml};

/// The options of such a stage so far. A later one takes the place of an earlier one of its name, unless it only
/// adds to that.
#[derive(Clone)]
pub struct Derivation<'a> {
    origin: &'a StageSpec,
    options: IndexMap<String, Entry>,
}

impl<'a> Derivation<'a> {
    pub fn of(origin: &'a StageSpec) -> Self {
        Self { origin, options: IndexMap::new() }
    }

    /// Adds those of the map at `path` in the origin, if there is one.
    pub fn inheriting(mut self, path: &[&str]) -> Result<Self> {
        let node = path.iter().try_fold(&self.origin.node, |node, key| node.entry(key).map(|entry| &entry.node));
        let entries = node.map(|node| node.entries(path.last().unwrap_or(&""))).transpose()?.unwrap_or_default();
        for entry in entries {
            let mut entry = entry.clone();
            if let Some(earlier) = self.options.get(&entry.key) {
                entry.node.value = combined(earlier, &entry)?;
            }
            self.options.insert(entry.key.clone(), entry);
        }
        Ok(self)
    }

    /// Adds those of a JSON object, in whose texts `${` is escaped.
    pub fn with(mut self, options: &serde_json::Value) -> Result<Self> {
        let mut node = yaml::parse(&to_yaml(options), 0)?;
        place(&mut node, self.origin.node.span);
        self.options.extend(node.entries("options")?.iter().map(|entry| (entry.key.clone(), entry.clone())));
        Ok(self)
    }

    pub fn without(mut self, is_left_out: impl Fn(&str) -> bool) -> Self {
        self.options.retain(|name, _| !is_left_out(name));
        self
    }

    pub fn has(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.options.keys().any(|name| is_wanted(name))
    }

    pub fn stage(self, name: &str, parameters: &Parameters) -> Result<StageSpec> {
        let span = self.origin.node.span;
        let node = Node { span, value: Value::Map(self.options.into_values().collect()) };
        StageSpec::read(&Entry { key: name.to_owned(), key_span: span, node }, parameters, &self.origin.column_lists)
    }
}

/// A column that is dropped, a row that is left out and a statement that has to run stay so, whatever else is set.
fn combined(earlier: &Entry, later: &Entry) -> Result<Value> {
    let items = |entry: &Entry| match &entry.node.value {
        Value::List(items) => items.clone(),
        _ => vec![entry.node.clone()],
    };
    match later.key.as_str() {
        "drop" | "before_sql" | "after_sql" => Ok(Value::List([items(earlier), items(later)].concat())),
        "rename" => Ok(Value::Map([earlier.node.entries("rename")?, later.node.entries("rename")?].concat())),
        "where" | "scope" | "before_sql_file" | "after_sql_file" => {
            let error = later.node.error(format!("`{}` is set twice for one table", later.key));
            Err(error.help("give it once, with all that is to hold for that table"))
        }
        _ => Ok(later.node.value.clone()),
    }
}

fn place(node: &mut Node, span: Span) {
    node.span = span;
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(|item| place(item, span)),
        Value::Map(entries) => {
            for entry in entries {
                entry.key_span = span;
                place(&mut entry.node, span);
            }
        }
        Value::Empty | Value::Scalar(_) => {}
    }
}
