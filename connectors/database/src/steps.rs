//! The statements that run before the first row and after the last.

use std::path::Path;
use std::sync::Arc;

use longshore_model::connector::Stage;
use longshore_model::parameters::Sql;
use longshore_model::secret::{Secrets, statement_passwords};
use longshore_model::{Error, Result, names};

use crate::drift::Alteration;
use crate::driver::{Database, Dialect, Switch};
use crate::plan::{Action, Plan};
use crate::read::{Guard, OwnSession};
use crate::restore::describe;
use crate::schedule::{Writer, plans};
use crate::write::cycles::replaced_cycle;
use crate::{Table, TableId, sql};

#[derive(Clone)]
pub struct Step {
    pub sql: String,
    pub is_ddl: bool,
    pub trace: LastingEffect,
    /// Goes on from "cannot".
    purpose: String,
    /// The stage and option that it is written in.
    origin: Option<(String, String)>,
}

/// What is left of a step that has been committed, should the job then fail.
#[derive(Clone)]
pub enum LastingEffect {
    None,
    NewTable(TableId),
    /// Something that cannot be put back, as a sentence.
    Lasting(String),
    /// The same, in a table without rollback: it needs no commit, and no success of the statement.
    Immediate(String),
}

impl Step {
    fn ddl(sql: &str, purpose: String, trace: LastingEffect) -> Self {
        Self { sql: sql.to_owned(), is_ddl: true, trace, purpose, origin: None }
    }

    fn create(table: &Table, trace: LastingEffect, dialect: &dyn Dialect) -> Self {
        Self::ddl(&table.create_statement(dialect), format!("create {}", table.id), trace)
    }

    pub fn of_structure(sql: &str, purpose: String) -> Self {
        Self::ddl(sql, purpose, LastingEffect::None)
    }

    pub fn clear(table: &TableId, is_transactional: bool, dialect: &dyn Dialect) -> Self {
        let trace = match is_transactional {
            true => LastingEffect::Lasting(format!("the old rows of {table} were deleted")),
            false => LastingEffect::Immediate(format!("the old rows of {table} may be gone, since it has no rollback")),
        };
        let sql = format!("DELETE FROM {}", dialect.table(table));
        Self { is_ddl: false, ..Self::ddl(&sql, format!("clear {table}"), trace) }
    }

    /// Deletes the rows of the plan's scope, or else all.
    fn clear_scope(plan: &Plan, dialect: &dyn Dialect) -> Self {
        let mut step = Self::clear(&plan.table.id, plan.is_transactional, dialect);
        if let Some(scope) = &plan.scope {
            step.sql = format!("{} WHERE {}", step.sql, scope.condition);
        }
        step
    }

    pub fn is_users(&self) -> bool {
        self.origin.is_some()
    }

    /// What to say of it when its answer was lost.
    pub fn doubt(&self) -> String {
        format!("the request to {} was not answered, and the server may have carried it out", self.purpose)
    }

    pub fn failure(&self, error: Error) -> Error {
        // The database may repeat a password, and the run does not know those in a file of SQL.
        let passwords: Secrets = statement_passwords(&self.sql).iter().map(String::as_str).collect();
        let error = error.without(&passwords).context(format!("cannot {}", self.purpose));
        self.origin.iter().fold(error, |error, (stage, option)| error.at(option).in_stage(stage))
    }
}

/// A stage's `before_sql` and `after_sql`.
#[derive(Clone, Default)]
pub struct Hooks {
    pub before: Vec<Step>,
    pub after: Vec<Step>,
    /// Of a source whose `before_sql` may change its session.
    pub session: Option<Arc<OwnSession>>,
    /// Of a source whose rows `after_sql` may reach.
    pub guard: Option<Arc<Guard>>,
}

/// The statements given in place, and the file.
type Script<'a> = (&'a [Sql], Option<&'a Path>);

impl Hooks {
    pub fn new(before: Script<'_>, after: Script<'_>, dialect: &dyn Dialect, stage: &Stage) -> Result<Self> {
        let secrets = stage.context.parameters.secrets();
        let steps = |option: &str, (given, file): Script<'_>| -> Result<Vec<Step>> {
            let statements = sql::script(option, given, file, dialect, &stage.context)?;
            let origin = format!("{option}{}", if file.is_some() { "_file" } else { "" });
            let step = |(sql, number): (String, usize)| Step {
                is_ddl: sql::is_ddl(&sql, dialect.syntax()),
                trace: LastingEffect::Lasting(format!(
                    "statements of {option} in stage {:?} were committed",
                    stage.name
                )),
                purpose: format!("run statement {number} of {option}, {}", secrets.quote(&sql)),
                origin: Some((stage.name.clone(), origin.clone())),
                sql,
            };
            Ok(statements.into_iter().zip(1..).map(step).collect())
        };
        Ok(Self { before: steps("before_sql", before)?, after: steps("after_sql", after)?, ..Self::default() })
    }
}

/// What adds and widens columns, before all else.
pub fn alterations(writers: &[Arc<Writer>]) -> Vec<Step> {
    let steps = |Alteration { after, statements, .. }: &Alteration| {
        let trace = LastingEffect::Lasting(format!("{} has its new and wider columns", after.id));
        Vec::from_iter(statements.iter().map(|sql| Step::ddl(sql, format!("alter {}", after.id), trace.clone())))
    };
    plans(writers).filter_map(|plan| plan.alteration.as_ref()).flat_map(steps).collect()
}

/// What runs before the first row. `writers` come parents first.
pub fn preparation(writers: &[Arc<Writer>], switches: &[Switch], dialect: &dyn Dialect) -> Vec<Step> {
    let children_first = |wanted: &dyn Fn(&Plan) -> bool| -> Vec<&TableId> {
        plans(writers).rev().filter(|plan| wanted(plan)).map(|plan| &plan.table.id).collect()
    };
    let create = |plan: &Plan, trace| Step::create(&plan.table, trace, dialect);

    let mut emptying = Vec::new();
    let dropped = children_first(&|plan| matches!(plan.action, Action::Replace { .. }));
    if !dropped.is_empty() {
        let mut statements = dialect.drop_tables(&dropped);
        let around = dialect.write_rules().ddl.around_dropping_a_cycle().filter(|_| replaced_cycle(writers).is_some());
        for [before, after] in around.unwrap_or_default() {
            statements.insert(0, (*before).to_owned());
            statements.push((*after).to_owned());
        }
        emptying.extend(empty("drop", "DROP", &dropped, statements));
    }
    let can_truncate = |plan: &Plan| dialect.truncates_parents() || plan.table.children.is_empty();
    let truncated = children_first(&|plan| matches!(plan.action, Action::Truncate) && can_truncate(plan));
    if !truncated.is_empty() {
        emptying.extend(empty("truncate", "TRUNCATE", &truncated, dialect.truncate(&truncated)));
    }
    let replaced = || plans(writers).filter(|plan| matches!(plan.action, Action::Replace { .. }));
    emptying.extend(replaced().map(|plan| create(plan, LastingEffect::None)));
    for plan in replaced() {
        if let Action::Replace { afterwards, .. } = &plan.action {
            let purpose = format!("replace {}", plan.table.id);
            emptying.extend(afterwards.iter().map(|sql| Step::ddl(sql, purpose.clone(), LastingEffect::None)));
        }
    }

    let new = plans(writers).filter(|plan| matches!(plan.action, Action::Create));
    let new = new.map(|plan| create(plan, LastingEffect::NewTable(plan.table.id.clone()))).collect();
    let before = writers.iter().flat_map(|writer| writer.user.hooks.before.clone()).collect();
    let off = switches.iter().flat_map(|switch| switching(switch, &switch.off, "switch off")).collect();
    let clear = |plan: &Plan| Step::clear_scope(plan, dialect);
    let deletes = |plan: &Plan| match plan.action {
        Action::Truncate => !can_truncate(plan),
        ref other => matches!(other, Action::Clear),
    };
    let clearing = plans(writers).rev().filter(|plan| deletes(plan)).map(clear).collect();
    // DDL that commits goes ahead of the user's SQL, to keep that atomic, unless it removes rows that the SQL may want.
    match emptying.is_empty() && !dialect.has_transactional_ddl() {
        true => [new, off, before, clearing].concat(),
        false => [new, before, emptying, off, clearing].concat(),
    }
}

fn empty(verb: &str, done: &str, tables: &[&TableId], statements: Vec<String>) -> Vec<Step> {
    let list = names::list(tables.iter().map(ToString::to_string));
    let trace = LastingEffect::Lasting(format!("the old rows of {list} are gone: {done} cannot be rolled back"));
    statements.iter().map(|sql| Step::ddl(sql, format!("{verb} {list}"), trace.clone())).collect()
}

/// Replaces one table that nothing refers to, and that was missing when the job was planned.
pub fn replacement(old: &Table, new: &Table, database: &dyn Database) -> Result<Vec<Step>> {
    let dialect = database.dialect();
    let mut steps = empty("drop", "DROP", &[&old.id], dialect.drop_tables(&[&old.id]));
    steps.push(Step::create(new, LastingEffect::None, dialect));
    let afterwards = database.after_replace(old, new)?;
    steps.extend(afterwards.iter().map(|sql| Step::ddl(sql, format!("replace {}", old.id), LastingEffect::None)));
    Ok(steps)
}

pub fn switching_on(switches: &[Switch]) -> Vec<Step> {
    switches.iter().rev().flat_map(|switch| switching(switch, &switch.on, "restore")).collect()
}

fn switching(switch: &Switch, statements: &[String], verb: &str) -> Vec<Step> {
    statements.iter().map(|sql| Step::ddl(sql, format!("{verb} {}", describe(switch)), LastingEffect::None)).collect()
}

/// Once for each table.
pub fn upkeep(writers: &[Arc<Writer>]) -> Vec<Step> {
    let mut steps = Vec::<Step>::new();
    for (sql, purpose) in plans(writers).flat_map(|plan| &plan.upkeep) {
        if steps.iter().all(|step| step.sql != *sql) {
            steps.push(Step::ddl(sql, purpose.clone(), LastingEffect::None));
        }
    }
    steps
}
