//! The `params` of a job, and the values that a run gives them.

use std::path::Path;

use chrono_tz::Tz;
use indexmap::IndexMap;
use longshore_model::parameters::{Parameter, ParameterType, Parameters, is_plain_word};
use longshore_model::secret::names_a_secret;
use longshore_model::{DataType, Error, Result, names};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Document;
use crate::deserialize::NodeDeserializer;
use crate::secrets::{find_password_references, passwords_of_logins};
use crate::yaml::{Entry, Node, Value};

/// Values for parameters, by name.
pub type Arguments = IndexMap<String, String>;

/// A YAML file of `name: value`.
pub fn read_arguments(path: &Path) -> Result<Arguments> {
    Document::read_as(path)
}

/// A value alone is short for a text parameter with that default.
#[derive(Deserialize, Serialize, JsonSchema)]
#[schemars(inline, extend("type" = ["object", "string", "number", "boolean"]))]
pub struct Declaration {
    /// A column type, `identifier` (a checked name in SQL) or `sql` (put into SQL as it is). The default is `text`.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Without one, the parameter is required.
    pub default: Option<String>,
    /// Whether its value is kept out of all that is shown and stored. The default is true if its name marks a secret,
    /// or if it stands where a password does.
    pub secret: Option<bool>,
}

/// The `params` of a job or a sequence. Each says whether it is a secret, also where the file does not.
pub fn declarations(root: &Node) -> Result<IndexMap<String, Declaration>> {
    let mut passwords = Vec::new();
    find_password_references(root, &mut passwords);
    let read = |Entry { key: name, key_span, node }: &Entry| {
        let mut declaration = Declaration::read(node).map_err(|error| error.spanning(Some(*key_span)))?;
        declaration.secret.get_or_insert_with(|| names_a_secret(name) || passwords.contains(name));
        Ok((name.clone(), declaration))
    };
    root.entries_of("params")?.iter().map(read).collect()
}

pub fn bind(root: &Node, arguments: &Arguments, zone: Tz) -> Result<Parameters> {
    let declared = root.entries_of("params")?;
    let known = || declared.iter().map(|entry| &entry.key);
    if let Some(unknown) = arguments.keys().find(|name| known().all(|known| known != *name)) {
        return Err(Error::new(format!("the job has no parameter {unknown:?}")).help(names::suggest(unknown, known())));
    }
    let bind_one = |(entry, declaration): (&Entry, &Declaration)| {
        let parameter = parameter(&entry.key, declaration, arguments.get(&entry.key), zone);
        let mut parameter = parameter.map_err(|error| error.spanning(Some(entry.key_span)))?;
        parameter.is_secret |= !passwords_of_logins(root, &entry.key, &parameter.text).is_empty();
        Ok((entry.key.clone(), parameter))
    };
    declared.iter().zip(declarations(root)?.values()).map(bind_one).collect::<Result<_>>().map(Parameters)
}

impl Declaration {
    fn read(node: &Node) -> Result<Self> {
        let reading = NodeDeserializer::new(node, None);
        match node.value {
            Value::Map(_) | Value::Empty => reading.read(),
            _ => Ok(Self { kind: None, default: Some(reading.read()?), secret: None }),
        }
    }

    pub fn is_secret(&self) -> bool {
        self.secret == Some(true)
    }

    pub fn parameter_type(&self) -> Result<ParameterType> {
        self.kind.as_ref().map_or(Ok(ParameterType::Value(DataType::Text)), |kind| kind.parse())
    }
}

fn parameter(name: &str, declaration: &Declaration, given: Option<&String>, zone: Tz) -> Result<Parameter> {
    if !is_plain_word(name) {
        return Err(Error::new(format!("{name:?} cannot name a parameter")).help("use letters, digits and _"));
    }
    let missing = || Error::new(format!("the parameter {name:?} has no value")).help(format!("pass -p {name}=VALUE"));
    let text = given.or(declaration.default.as_ref()).ok_or_else(missing)?;
    let mut parameter = Parameter::new(name, declaration.parameter_type()?, text, zone)?;
    parameter.is_secret = declaration.is_secret();
    Ok(parameter)
}
