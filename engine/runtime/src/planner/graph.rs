//! The first pass: each stage's type, options and links, and the order of the stages.

use std::collections::{HashMap, HashSet};

use longshore_job::{Job, Link, StageSpec, topological_order};
use longshore_model::{Error, Result, names};

use crate::registry::{Inputs, Registry, Role, StageType};
use crate::stages::NamedLink;

pub struct Vertex<'a> {
    pub spec: &'a StageSpec,
    pub kind: StageType,
    /// Those under `input` or `inputs` first.
    pub links: Vec<NamedLink>,
}

pub fn vertex<'a>(spec: &'a StageSpec, job: &Job, registry: &Registry) -> Result<Vertex<'a>> {
    let kind = registry.find(&spec.common.kind)?;
    let own_links = (kind.links)(spec.options(&job.parameters))?;
    check_inputs(spec, &kind)?;
    let links = spec.common.links().map(|link| NamedLink::input(link, spec.common.links_key()));
    Ok(Vertex { spec, kind, links: links.chain(own_links).collect() })
}

/// Each stage comes after those that it reads, and otherwise in the file's order.
pub fn upstream_first<'a>(job: &'a Job, registry: &Registry) -> Result<Vec<Vertex<'a>>> {
    let vertices = job.stages.iter().map(|spec| vertex(spec, job, registry).map_err(|error| spec.locate(error)));
    let vertices = vertices.collect::<Result<Vec<_>>>()?;

    let positions: HashMap<_, _> =
        job.stages.iter().enumerate().map(|(position, spec)| (&spec.name, position)).collect();
    let upstream = |Vertex { spec, links, .. }: &Vertex| {
        let position = |named: &NamedLink| {
            let others = job.stages.iter().map(|other| &other.name).filter(|other| **other != spec.name);
            let missing = || spec.locate(named.locate(no_stage(&named.link.stage, others)));
            positions.get(&named.link.stage).copied().ok_or_else(missing)
        };
        links.iter().map(position).collect()
    };
    let order = topological_order(&vertices.iter().map(upstream).collect::<Result<Vec<_>>>()?).map_err(|circle| {
        let names = names::list(circle.iter().map(|position| &job.stages[*position].name));
        let spec = &job.stages[circle[0]];
        spec.locate(Error::new(format!("the links go in a circle, through {names}")).at(spec.common.links_key()))
    })?;
    let mut vertices: Vec<_> = vertices.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|position| vertices[position].take()).collect())
}

/// The stages that lead to `link`, none of which may write.
pub fn leading_to<'a, 'b>(link: &Link, vertices: &'b [Vertex<'a>]) -> Result<Vec<&'b Vertex<'a>>> {
    let mut needed = HashSet::from([&link.stage]);
    let mut scope = Vec::new();
    for vertex @ Vertex { spec, kind, links } in vertices.iter().rev() {
        if !needed.contains(&spec.name) {
            continue;
        }
        if let Role::Target(_) = kind.role {
            let input = names::list(spec.common.links().map(Link::to_string));
            return Err(Error::new(format!("a preview of {link} would have to run {:?}, which writes", spec.name))
                .help(format!("preview its input, {input}")));
        }
        needed.extend(links.iter().map(|named| &named.link.stage));
        scope.push(vertex);
    }
    if scope.is_empty() {
        return Err(no_stage(&link.stage, vertices.iter().map(|vertex| &vertex.spec.name)));
    }
    scope.reverse();
    Ok(scope)
}

fn no_stage<'a>(name: &str, others: impl Iterator<Item = &'a String>) -> Error {
    Error::new(format!("there is no stage {name:?}")).help(names::suggest(name, others))
}

fn check_inputs(spec: &StageSpec, kind: &StageType) -> Result<()> {
    let common = &spec.common;
    let name = kind.name;
    let (message, help) = match (kind.inputs, &common.input, common.inputs.as_slice()) {
        (Inputs::None | Inputs::Named, None, []) | (Inputs::One, Some(_), []) | (Inputs::Optional, _, []) => {
            return Ok(());
        }
        (Inputs::Several, None, [_, ..]) => return Ok(()),
        (Inputs::None, ..) => ("takes no input", "remove it"),
        (Inputs::Named, ..) => ("names its inputs in options of its own", "remove it"),
        (Inputs::One, _, []) => ("needs an input", "set `input` to the stage that it reads"),
        (Inputs::One | Inputs::Optional, ..) => {
            ("takes one input", "set `input` alone; a funnel joins several links into one")
        }
        (Inputs::Several, ..) => ("needs a list of inputs", "set `inputs` alone, as in [first, second]"),
    };
    Err(Error::new(format!("{name} {message}")).help(help).at(common.links_key()))
}
