//! The statements that give a job's new tables their structure, once all rows are in them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use longshore_model::Result;

use super::carry::Carrier;
use super::expression::Translator;
use super::naming::Names;
use super::omissions::{Omissions, report_objects, warn};
use super::parents::Parents;
use super::{Original, Request};
use crate::ddl::Phase;
use crate::plan::Plan;
use crate::schedule::Writer;
use crate::steps::Step;

struct Made<'a> {
    writer: &'a Writer,
    plan: &'a Plan,
    original: &'a Original,
    request: &'a Request,
}

/// `writers` are all of the job's in one database. Each step comes with the name of its stage.
pub fn schedule(writers: &[Arc<Writer>]) -> Result<Vec<(String, Step)>> {
    let Some(first) = writers.first() else { return Ok(Vec::new()) };
    let parents = Parents::new(&*first.user.database, writers);
    let mut by_schema = BTreeMap::<_, Vec<Made>>::new();
    for writer in writers {
        let Some((plan, original)) = writer.plan.as_ref().zip(writer.original.as_ref()) else { continue };
        if let Some(request) = &plan.request {
            by_schema.entry(&plan.table.id.schema).or_default().push(Made { writer, plan, original, request });
        }
    }
    let mut steps = Vec::new();
    for made in by_schema.values() {
        steps.extend(of_schema(made, &parents)?);
    }
    steps.sort_by_key(|(phase, ..)| *phase);
    // What a dialect needs once for all tables, it asks for with each.
    let mut seen = HashSet::new();
    Ok(steps
        .into_iter()
        .filter(|(.., step)| seen.insert(step.sql.clone()))
        .map(|(_, stage, step)| (stage, step))
        .collect())
}

fn of_schema<'a>(made: &'a [Made<'a>], parents: &'a Parents<'a>) -> Result<Vec<(Phase, String, Step)>> {
    let Some(first) = made.first().map(|made| made.writer) else { return Ok(Vec::new()) };
    let database = &*first.user.database;
    let dialect = database.dialect();
    let tables = Vec::from_iter(made.iter().map(|made| &made.plan.table.id));
    let takes_names = made.iter().any(|made| made.request.has_parts());
    let mut names = Names::of_schema(database, if takes_names { &tables } else { &[] })?;
    let mut omissions = Omissions::default();
    let mut steps = Vec::new();
    let mut copied_schemas = BTreeMap::<_, Vec<_>>::new();
    for Made { writer, plan, original, request } in made {
        let structure = match &request.structure {
            Ok(structure) => structure,
            Err(error) => {
                warn(first, format!("the new tables have only their columns and primary keys: {}", error.message()));
                break;
            }
        };
        let translator = Translator { original, copy: &plan.table, dialect, zone: writer.user.stage.context.zone };
        let (names, omissions) = (&mut names, &mut omissions);
        let missing = Vec::new();
        let mut carrier =
            Carrier { translator, request, structure, parents, case: plan.names, names, omissions, missing };
        let additions = carrier.additions().map_err(|error| error.at("with").in_stage(writer.name()))?;
        if !carrier.missing.is_empty() {
            warn(writer, format!("not carried from {}: {}", original.table.id, carrier.missing.join("; ")));
        }
        for (phase, sql) in dialect.write_rules().ddl.additions(&plan.table, &additions, dialect)? {
            let step = Step::of_structure(&sql, format!("give {} {}", plan.table.id, phase.what()));
            steps.push((phase, writer.name().to_owned(), step));
        }
        copied_schemas.entry((original.database.identity(), &original.table.id.schema)).or_default().push(*original);
    }
    omissions.report(first);
    // Whoever copies one table of many does not expect the views beside it.
    for ((_, schema), originals) in copied_schemas {
        let is_only_table = || {
            let tables = originals[0].database.tables(schema.as_deref());
            tables.map(|tables| tables.iter().filter(|table| !table.is_view).count() == 1)
        };
        if originals.len() > 1 || is_only_table()? {
            report_objects(originals[0], first)?;
        }
    }
    Ok(steps)
}
