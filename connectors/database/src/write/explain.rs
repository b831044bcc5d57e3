//! What `explain` says of a `write_db` stage.

use std::sync::Arc;

use longshore_model::connector::{Fact, NOT_ATOMIC};
use longshore_model::names;

use crate::schedule::Writer;
use crate::steps::{self, Step};
use crate::transaction::schemas;

/// `route` names the route, and `way` has the path and the statements of the rows.
pub fn facts(writer: &Arc<Writer>, route: String, way: Vec<Fact>) -> Vec<Fact> {
    let Writer { user, plan, commit_every, is_direct_path, .. } = &**writer;
    let dialect = user.database.dialect();
    let database = user.database.name();
    let place = plan.as_ref().map(|plan| ("table", format!("{} in {database}", plan.table.id)));
    let alone = std::slice::from_ref(writer);
    let switches = plan.as_ref().map_or(&[][..], |plan| &plan.switches);
    let aside = writer.aside.get().map(Result::as_ref);
    let before = if matches!(aside, Some(Ok(_))) { Vec::new() } else { steps::preparation(alone, switches, dialect) };
    let before = [steps::alterations(alone), before].concat();
    let after = [steps::switching_on(switches), user.hooks.after.clone(), steps::upkeep(alone)].concat();
    let statements = |steps: &[Step]| steps.iter().map(|step| ("sql", step.sql.clone())).collect::<Vec<_>>();

    let mut facts = vec![place.unwrap_or(("database", database)), ("route", route)];
    let new_schema = plan.iter().filter(|plan| plan.makes_schema).find_map(|plan| plan.table.id.schema.as_ref());
    facts.extend(new_schema.map(|schema| ("sql", schemas::create_statement(&*user.database, schema))));
    if let (Some(Ok(_)), Some(plan)) = (aside, plan) {
        facts.push(("built", "under a staging name, and renamed after the commit".to_owned()));
        facts.extend(plan.makes_table().then(|| ("sql", plan.table.create_statement(dialect))));
    }
    facts.extend(aside.and_then(Result::err).map(|obstacle| ("built", format!("in its place, since {obstacle}"))));
    // A table that is swapped is made or emptied when its successor is ready.
    match writer.staged.get().is_some_and(|route| route.swap.is_some()) {
        true => facts.extend([way, statements(&before)].concat()),
        false => facts.extend([statements(&before), way].concat()),
    }
    facts.extend(statements(&after));

    let has_ddl = before.iter().chain(&after).any(|step| step.is_ddl);
    let limits = [
        (has_ddl && !dialect.has_transactional_ddl()).then(|| "this database commits at each DDL statement".into()),
        matches!(aside, Some(Ok(aside)) if !aside.is_atomic)
            .then(|| "it is renamed just after the job's other tables there have committed".into()),
        commit_every.map(|rows| format!("it commits after each {}", names::counted(rows.get() as u64, "row"))),
        is_direct_path.then(|| "each array of the direct path commits".into()),
        (!writer.is_transactional()).then(|| "the table has no rollback".into()),
    ];
    facts.extend(limits.into_iter().flatten().map(|limit| (NOT_ATOMIC, limit)));
    facts
}
