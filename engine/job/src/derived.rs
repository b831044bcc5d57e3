//! Stages that are made from the options of another, which only stands for them. Mistakes still point into the job's file.

use indexmap::IndexMap;
use longshore_model::Result;
use longshore_model::parameters::Parameters;

use crate::yaml::{self, Entry, Node, Span, Value};
use crate::{StageSpec, to_yaml};

/// The options of such a stage so far. A later one takes the place of an earlier one of its name.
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
        self.options.extend(entries.iter().map(|entry| (entry.key.clone(), entry.clone())));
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
