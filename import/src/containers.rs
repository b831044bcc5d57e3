//! Containers are written out in the jobs that use them.

use std::collections::HashMap;
use std::rc::Rc;

use longshore_job::MAX_STAGES;
use longshore_model::DataType;

use crate::draft::sole_reference;
use crate::model::{CONTAINER, End, Job, Link, Parameter, ParameterKind, Stage};
use crate::naming::word;

/// The kind of a stage that stands where a link crosses a container's edge.
pub const EDGE: &str = "edge of a container";

/// A container that cannot be written out stays, as a stage that nothing translates.
pub fn flattened(job: &Job, shared: &HashMap<&str, &Job>) -> Job {
    let mut job = job.clone();
    let mut at = 0;
    let mut added = 0;
    while let Some(stage) = job.stages.get(at) {
        at += 1;
        if stage.kind != CONTAINER {
            continue;
        }
        let instance = stage.clone();
        let inner = stage.properties.filled("ContainerName").and_then(|name| shared.get(name));
        // This also ends a container that holds itself.
        added += inner.map_or(1, |inner| inner.stages.len() + inner.links.len() + 1);
        let canvas = match inner {
            _ if added > MAX_STAGES => None,
            Some(inner) => bring_in(&mut job, &instance, inner),
            None => instance.properties.filled("ContainerView").map(str::to_owned),
        };
        if canvas.is_some_and(|canvas| connect(&mut job, &instance, &canvas)) {
            at -= 1;
            job.stages.remove(at);
        }
    }
    job
}

/// Copies a shared container's stages into the job, and gives the id of its canvas there.
fn bring_in(job: &mut Job, instance: &Stage, inner: &Job) -> Option<String> {
    let mut aliases = HashMap::new();
    for own in &inner.parameters {
        let given = instance.properties.get(&own.name).map_or(own.default.as_str(), |given| given.text());
        let outer = match sole_reference(given) {
            _ if own.kind == ParameterKind::Set => continue,
            Some(name) => instance.aliases.get(name).cloned().unwrap_or_else(|| name.to_owned()),
            None if own.kind == ParameterKind::Value(DataType::Text) && given.contains('#') => return None,
            None => {
                let default = if own.kind == ParameterKind::Secret { "" } else { given }.to_owned();
                let name = format!("{}_{}", instance.name, own.name);
                job.parameters.push(Parameter { name: name.clone(), default, ..own.clone() });
                name
            }
        };
        aliases.insert(own.name.clone(), outer);
    }
    let aliases = Rc::new(aliases);
    let prefix = format!("C{}/", job.stages.len() + job.links.len());
    let id = |own: &String| format!("{prefix}{own}");
    job.stages.extend(inner.stages.iter().map(|stage| {
        let mut properties = stage.properties.clone();
        properties.change_each(&mut |name, value| {
            if name.eq_ignore_ascii_case("ContainerView") && !value.is_empty() {
                *value = id(value);
            }
        });
        Stage {
            id: id(&stage.id),
            name: word(&format!("{}_{}", instance.name, stage.name)),
            inputs: stage.inputs.iter().map(id).collect(),
            outputs: stage.outputs.iter().map(id).collect(),
            aliases: aliases.clone(),
            properties,
            ..stage.clone()
        }
    }));
    let end = |own: &End| End { stage: id(&own.stage), pin: id(&own.pin), properties: own.properties.clone() };
    job.links.extend(inner.links.iter().map(|link| Link { from: end(&link.from), to: end(&link.to), ..link.clone() }));
    Some(id(&inner.properties.filled("Container").or(inner.properties.filled("container_")).unwrap_or("V0").to_owned()))
}

/// Joins each link of `instance` to its partner on the container's `canvas`, unless one has none.
fn connect(job: &mut Job, instance: &Stage, canvas: &str) -> bool {
    let mut pairs = Vec::new();
    for (outer, link) in job.links.iter().enumerate() {
        let enters = link.to.stage == instance.id;
        if enters || link.from.stage == instance.id {
            let name =
                if enters { &link.to } else { &link.from }.properties.filled("PartnerLink").unwrap_or(&link.name);
            let is_partner = |own: &Link| own.name == name && if enters { &own.from } else { &own.to }.stage == canvas;
            let Some(inner) = job.links.iter().position(is_partner) else { return false };
            pairs.push(if enters { (outer, inner) } else { (inner, outer) });
        }
    }
    for (before, after) in pairs {
        let id = format!("{}/{}", instance.id, job.links[before].to.pin);
        let inputs = vec![job.links[before].to.pin.clone()];
        let outputs = vec![job.links[after].from.pin.clone()];
        (job.links[before].to.stage, job.links[after].from.stage) = (id.clone(), id.clone());
        job.links[before].role = job.links[after].role;
        job.links[after].columns.iter_mut().for_each(|column| column.derivation.clear());
        let name = format!("{}_{}", instance.name, job.links[after].name);
        job.stages.push(Stage { id, name, kind: EDGE.to_owned(), inputs, outputs, ..Stage::default() });
    }
    job.remarks.push(format!("The container {} is written out here. {}", instance.name, instance.description));
    true
}
