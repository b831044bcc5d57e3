//! A sequence file, with its parameters bound. A step's options are read when the values that they use are known.

use chrono_tz::Tz;
use indexmap::IndexMap;
use longshore_model::expression::UserFunction;
use longshore_model::parameters::{Parameters, Segment, is_plain_word, template_parts};
use longshore_model::{Error, Result};
use serde::de::DeserializeOwned;

use crate::deserialize::NodeDeserializer;
use crate::secrets::secret_step_values;
use crate::shared::Shared;
use crate::stage::span_of;
use crate::yaml::{Node, Value};
use crate::{Arguments, Document, Header, Options};

const STEPS: &str = "steps";
const MAX_PARALLEL: &str = "max_parallel";

pub struct Sequence {
    pub name: String,
    pub zone: Tz,
    pub parameters: Parameters,
    pub functions: IndexMap<String, UserFunction>,
    pub max_parallel: Option<std::num::NonZeroUsize>,
    pub steps: Vec<StepSpec>,
    /// The values of steps, each as `STEP.NAME`, that stand where a secret does.
    pub secret_values: Vec<String>,
}

impl Document {
    pub fn is_sequence(&self) -> bool {
        self.text().contains(STEPS) && self.parse().is_ok_and(|root| root.entry(STEPS).is_some())
    }
}

impl Sequence {
    pub fn read(document: &Document, default_name: &str, arguments: &Arguments) -> Result<Self> {
        let root = document.parse()?;
        if let Some(stages) = root.entry("stages") {
            let help = "put the stages in a file of their own, and run that from a step of type job";
            return Err(Error::new("a file has stages or steps, not both").help(help).spanning(Some(stages.key_span)));
        }
        let (name, zone, parameters) = Header::read(&root, &[STEPS, MAX_PARALLEL], arguments)?;
        if let Some(entry) = root.entry("messages").or(root.entry("max_warnings")) {
            let error = Error::new(format!("`{}` is for a job", entry.key))
                .help("put it in the job files, or one that they include");
            return Err(error.spanning(Some(entry.key_span)));
        }
        let steps = StepSpec::all_in(&root)?;
        if steps.is_empty() {
            return Err(root
                .error("the sequence has no steps")
                .help("list them under steps:, each as name: {type: ...}"));
        }
        Ok(Self {
            name: name.unwrap_or_else(|| default_name.to_owned()),
            functions: Shared::read(document, &root, &parameters)?.functions,
            max_parallel: root
                .entry(MAX_PARALLEL)
                .map(|own| NodeDeserializer::new(&own.node, Some(&parameters)).read())
                .transpose()?,
            secret_values: secret_step_values(document, &root, &parameters),
            zone,
            parameters,
            steps,
        })
    }
}

pub struct StepSpec {
    pub name: String,
    /// Those inside it.
    pub steps: Vec<Self>,
    /// Its map without those, standing at its name.
    pub(crate) node: Node,
}

impl StepSpec {
    fn all_in(node: &Node) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for entry in node.entries_of(STEPS)? {
            let own = entry.node.entries("a step")?.iter().filter(|own| own.key != STEPS);
            let node = Node { span: entry.key_span, value: Value::Map(own.cloned().collect()) };
            if !is_plain_word(&entry.key.replace('-', "_")) {
                return Err(node
                    .error(format!("{:?} cannot name a step", entry.key))
                    .help("use letters, digits, _ and -"));
            }
            all.push(Self { name: entry.key.clone(), steps: Self::all_in(&entry.node)?, node });
        }
        Ok(all)
    }

    pub fn read_only<T: DeserializeOwned>(&self, keys: &[&str], parameters: &Parameters) -> Result<T> {
        NodeDeserializer::new(&self.node.only(keys), Some(parameters)).read()
    }

    pub fn options_but<'a>(&'a self, keys: &'a [&'a str], parameters: &'a Parameters) -> Options<'a> {
        Options(NodeDeserializer::new(&self.node, Some(parameters)).ignoring(keys))
    }

    /// Each option on one line, with its references unresolved.
    pub fn written(&self) -> impl Iterator<Item = (&str, String)> {
        self.node.entries("").unwrap_or_default().iter().map(|entry| (entry.key.as_str(), in_one_line(&entry.node)))
    }

    /// Each `${STEP.FIELD}`, with the option that has it.
    pub fn references(&self) -> Vec<(&str, String)> {
        let mut found = Vec::new();
        for (option, text) in self.written() {
            for part in template_parts(&text).unwrap_or_default() {
                let Segment::Reference(reference) = part else { continue };
                found.extend(
                    reference.split(':').next().filter(|name| name.contains('.')).map(|name| (option, name.to_owned())),
                );
            }
        }
        found
    }

    /// The error as this step's, pointing at the option that it names, else at the step.
    pub fn locate(&self, error: Error) -> Error {
        let span = span_of(&self.node, error.option());
        error.in_stage(&self.name).spanning(Some(span))
    }
}

fn in_one_line(node: &Node) -> String {
    match &node.value {
        Value::Empty => String::new(),
        Value::Scalar(scalar) => scalar.text.trim().replace('\n', " "),
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(in_one_line)).join(", ")),
        Value::Map(entries) => {
            let entries = entries.iter().map(|entry| format!("{}: {}", entry.key, in_one_line(&entry.node)));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
    }
}
