//! The JSON Schema of a job, and of a sequence.

use longshore_director::sequence;
use longshore_job::{Common, Definitions, Header, SHORT_FOR, StateOptions};
use longshore_runtime::{Inputs, StageType};
use schemars::JsonSchema;
use serde_json::{Map, Value, json};

use super::{generate, is_of_type, items};
use crate::connectors::registry;

pub fn json() -> Value {
    let stages =
        by_type("The stages, by name.", registry().types().iter().map(|kind| (kind.name, stage(kind))).collect());
    let own = properties(&generate(StateOptions::json_schema)).into_iter().chain([("stages".to_owned(), stages)]);
    file("Longshore job", "stages", Value::Object(own.collect()))
}

pub fn json_of_sequence() -> Value {
    let step = |kind: sequence::StepType| {
        let own = generate(kind.schema);
        let mut all =
            Map::from_iter([("type".to_owned(), json!({"const": kind.name, "description": own["description"]}))]);
        all.extend(properties(&own).into_iter().chain(properties(&generate(sequence::Common::json_schema))));
        all.extend((kind.name == "loop").then(|| ("steps".to_owned(), json!({"$ref": "#/properties/steps"}))));
        (kind.name, json!({"properties": all, "required": items(&own["required"]), "additionalProperties": false}))
    };
    let most = json!({"description": "How many jobs, commands and routines may run at once. The default is 8.", "type": "integer"});
    let steps = by_type("The steps, by name.", sequence::step_types().map(step).into());
    file("Longshore sequence", "steps", json!({"max_parallel": as_written(&most), "steps": steps}))
}

/// A map whose entries each follow the schema that their `type` chooses.
fn by_type(description: &str, types: Vec<(&str, Value)>) -> Value {
    let of_type = |(name, schema): &(&str, Value)| json!({"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": schema});
    json!({
        "description": description,
        "type": "object",
        "minProperties": 1,
        "additionalProperties": {
            "type": "object",
            "required": ["type"],
            "properties": {"type": {"enum": Vec::from_iter(types.iter().map(|(name, _)| name))}},
            "allOf": Vec::from_iter(types.iter().map(of_type)),
        },
    })
}

fn file(title: &str, required: &str, own: Value) -> Value {
    let shared =
        [Header::json_schema, Definitions::json_schema].into_iter().flat_map(|keys| properties(&generate(keys)));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": title,
        "type": "object",
        "required": [required],
        "properties": Map::from_iter(shared.chain(own.as_object().cloned().into_iter().flatten())),
        "additionalProperties": false,
    })
}

fn stage(kind: &StageType) -> Value {
    let own = generate(kind.schema);
    let link = json!({"type": "string", "description": "A link: `stage` or `stage.port`."});
    let links = match kind.inputs {
        Inputs::None | Inputs::Named => None,
        Inputs::One | Inputs::Optional => Some(("input", link)),
        Inputs::Several => Some(("inputs", json!({"type": ["array", "string"], "items": link}))),
    };
    let required: Vec<_> = links
        .iter()
        .filter(|_| kind.inputs != Inputs::Optional)
        .map(|(key, _)| json!(key))
        .chain(items(&own["required"]).to_vec())
        .collect();
    let mut all = Map::from_iter([("type".to_owned(), json!({"const": kind.name, "description": own["description"]}))]);
    all.extend(links.map(|(key, schema)| (key.to_owned(), schema)));
    all.extend(properties(&own).into_iter().chain(properties(&generate(Common::json_schema))));
    json!({"properties": all, "required": required, "additionalProperties": false})
}

fn properties(schema: &Value) -> Map<String, Value> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(|(name, property)| (name.clone(), as_written(property))).collect()
}

/// Allows what a job file does: text needs no quotes, any value may be a parameter, one value is a list of one, and
/// column lists can stand for a map.
fn as_written(schema: &Value) -> Value {
    let Some(mut keywords) = schema.as_object().cloned() else { return schema.clone() };
    keywords.retain(|keyword, _| !["default", "format"].contains(&keyword.as_str()));
    let description = keywords.get("description").cloned().unwrap_or_else(|| json!(""));
    if schema["properties"].is_object() {
        keywords.insert("properties".to_owned(), properties(schema).into());
        keywords.insert("additionalProperties".to_owned(), false.into());
        if let Some(short) = SHORT_FOR.iter().find_map(|short| schema["properties"].get(short)) {
            return json!({"description": description, "anyOf": [keywords, as_written(short)]});
        }
    } else if schema["additionalProperties"].is_object() {
        keywords.insert("additionalProperties".to_owned(), as_written(&schema["additionalProperties"]));
        let part = json!({"anyOf": [keywords, {"type": "string"}]});
        return json!({"description": description, "anyOf": [part, {"type": "array", "items": part}]});
    } else if is_of_type(schema, "array") {
        let item = as_written(&schema["items"]);
        return json!({"description": description, "anyOf": [item, {"type": "array", "items": item}]});
    } else if is_of_type(schema, "string") && schema["enum"].is_null() {
        keywords.insert("type".to_owned(), json!(["string", "number", "boolean", "null"]));
    } else {
        return json!({"description": description, "anyOf": [keywords, {"type": "string", "pattern": "\\$\\{"}]});
    }
    keywords.into()
}
