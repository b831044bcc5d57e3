//! The stages that use one database, and how they take turns.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use longshore_model::connector::{Schedule, Stage, Wait};
use longshore_model::context::Context;
use longshore_model::messages::Code;
use longshore_model::{Error, Result, Schema, names};

use crate::aside::{self, Aside};
use crate::columns::find_keys;
use crate::driver::{Bound, Change, Database};
use crate::locks::{Locks, Reads};
use crate::plan::{Action, Plan};
use crate::read::Admission;
use crate::staging::{self, Candidate, Names, StagedRoute};
use crate::steps::Hooks;
use crate::structure::{self, Original};
use crate::transaction::{LockOrder, Shared, Work};
use crate::write::cycles;
use crate::{Mode, Table, TableId, WriteDb, WriteMethod, cascades};

/// A stage that reads or writes.
pub struct User {
    pub stage: Stage,
    pub database: Arc<dyn Database>,
    pub hooks: Hooks,
}

/// One `write_db` stage.
pub struct Writer {
    pub user: User,
    /// The option `db`, if it is a name from `connections.yaml`.
    pub connection: Option<String>,
    /// The method `sql` may have no table.
    pub plan: Option<Plan>,
    pub commit_every: Option<NonZeroUsize>,
    pub is_direct_path: bool,
    /// Whether its method is `sql`.
    pub runs_own_sql: bool,
    pub mode: Mode,
    /// What its method does by key.
    pub change: Option<Change>,
    /// The input's columns that it sets in rows which exist.
    pub updated: Vec<String>,
    /// Whether its table is one that the job makes, and so not yet in the catalog.
    pub finds_no_table: bool,
    pub cascade: bool,
    pub no_lock: bool,
    pub lock_timeout: Option<Duration>,
    /// The columns of the input that are left out, because its table computes them as the source's did.
    pub computed: Vec<String>,
    /// The table that its rows come straight from.
    pub original: Option<Original>,
    /// Whether the user has left `wider_columns` unset, in a stage that takes it.
    pub may_advise_widening: bool,
    /// Whether its foreign keys are off, so that it can be filled before parents that also refer to it.
    pub opens_cycle: bool,
    /// Set once all stages are planned, if it takes that route.
    pub staged: OnceLock<StagedRoute>,
    /// Set then too, if its table would be made or emptied by DDL that commits. An error says why that has to be.
    pub aside: OnceLock<Result<Aside, String>>,
}

impl Writer {
    /// `earlier` has the job's other targets in this database, so far.
    pub fn new(
        database: Arc<dyn Database>,
        options: &WriteDb,
        stage: &Stage,
        (input, original): (&Schema, Option<Original>),
        earlier: &[Arc<Self>],
    ) -> Result<Self> {
        let others = earlier.iter().filter_map(|writer| Some((writer.name(), writer.plan.as_ref()?)));
        let source = (input, original.as_ref());
        let plan = options.table_name().map(|name| Plan::new(&*database, &name, options, stage, source, others));
        let plan = plan.transpose()?;
        let is_made =
            |table: &Table| plans(earlier).chain(&plan).any(|plan| plan.table.id == table.id && plan.makes_table());
        let before = (&options.before_sql[..], options.before_sql_file.as_deref());
        let after = (&options.after_sql[..], options.after_sql_file.as_deref());
        let mut writer = Self {
            finds_no_table: plan.as_ref().is_none_or(|plan| is_made(&plan.table)),
            updated: plan.as_ref().map_or(Ok(Vec::new()), |plan| updated_columns(&plan.table, options, input))?,
            may_advise_widening: options.wider_columns.is_none() && options.method.writes_columns(),
            plan,
            original,
            user: User { hooks: Hooks::new(before, after, database.dialect(), stage)?, stage: stage.clone(), database },
            connection: stage.context.connections.contains_key(&options.db).then(|| options.db.clone()),
            commit_every: options.commit_every,
            is_direct_path: options.direct_path,
            runs_own_sql: options.method == WriteMethod::Sql,
            mode: options.effective_mode(),
            change: options.method.change(),
            cascade: options.cascade,
            no_lock: options.no_lock,
            lock_timeout: options.lock_timeout.map(|limit| limit.0),
            computed: Vec::new(),
            opens_cycle: false,
            staged: OnceLock::new(),
            aside: OnceLock::new(),
        };
        cycles::open(&mut writer, earlier)?;
        writer.leave_out_computed_columns(input)?;
        if options.drift().is_expected() || options.method == WriteMethod::Sync {
            writer.name_lost_columns();
        }
        Ok(writer)
    }

    fn leave_out_computed_columns(&mut self, input: &Schema) -> Result<()> {
        let Some((plan, original)) = self.plan.as_ref().zip(self.original.as_ref()) else { return Ok(()) };
        if plan.makes_table() || !original.table.columns.iter().any(|column| column.is_generated) {
            return Ok(());
        }
        let here = names::NameIndex::new(self.user.database.computed_columns(&plan.table)?);
        let there = original.database.computed_columns(&original.table)?;
        let there = there.iter().filter_map(|name| original.position_in_copy(name));
        let names = there.map(|position| input.columns()[position].name.clone());
        self.computed = names.filter(|name| here.find(name).is_some()).collect();
        Ok(())
    }

    fn name_lost_columns(&self) {
        let Some(Plan { table, columns_of_input, absent_flag, .. }) = &self.plan else { return };
        let mut is_lost = Vec::from_iter(table.columns.iter().map(|column| !column.is_generated));
        columns_of_input.iter().chain([absent_flag]).flatten().for_each(|position| is_lost[*position] = false);
        let lost = Vec::from_iter(
            table.names().zip(is_lost).filter(|(_, is_lost)| *is_lost).map(|(name, _)| format!("{name:?}")),
        );
        if !lost.is_empty() {
            let warning = format!("the input lacks {} of {}, which is not written", names::list(lost), table.id);
            self.user.stage.context.warnings.add(self.name(), Code::LostColumns, warning);
        }
    }

    pub fn name(&self) -> &str {
        &self.user.stage.name
    }

    /// Whether it has `before_sql` or the method `sql`, either of which may use any table.
    pub fn runs_sql_during_the_load(&self) -> bool {
        self.runs_own_sql || !self.user.hooks.before.is_empty()
    }

    pub fn warn_of_route(&self, warning: &str) {
        self.user.stage.context.warnings.add(self.name(), Code::OtherRoute, warning);
    }

    pub fn is_transactional(&self) -> bool {
        self.plan.as_ref().is_none_or(|plan| plan.is_transactional)
    }

    /// Whether other sessions may see its rows before the job commits.
    pub fn publishes_early(&self) -> bool {
        self.is_direct_path || self.commit_every.is_some() || !self.is_transactional()
    }

    /// The user's own SQL may take any lock.
    pub fn locks_out_readers(&self) -> bool {
        let locks = |plan: &Plan| matches!(plan.action, Action::Replace { .. } | Action::Truncate);
        self.user.database.dialect().writes_block_readers()
            || !self.user.hooks.before.is_empty()
            || self
                .plan
                .as_ref()
                .is_some_and(|plan| locks(plan) || !plan.switches.is_empty() || plan.alteration.is_some())
    }

    pub fn refers_to(&self, other: &Self) -> bool {
        let (Some(own), Some(other)) = (&self.plan, &other.plan) else { return false };
        other.table.id != own.table.id && own.old_table().parents.contains(&other.table.id)
    }

    pub fn deletes_by_key(&self) -> bool {
        self.change == Some(Change::Delete) || self.plan.as_ref().is_some_and(Plan::deletes_absent_rows)
    }

    fn only_deletes(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.only_deletes)
    }

    /// Tables are filled parents first, and rows are deleted from a parent when its children are done.
    fn follows(&self, other: &Self) -> bool {
        (!self.opens_cycle && self.refers_to(other) && !other.only_deletes())
            || (self.only_deletes() && other.refers_to(self))
    }
}

fn updated_columns(table: &Table, options: &WriteDb, input: &Schema) -> Result<Vec<String>> {
    if !options.method.updates() {
        return Ok(Vec::new());
    }
    let keys = find_keys(options, table)?;
    let columns = names::NameIndex::new(table.names());
    let updated = input.names().filter(|name| columns.find(name).is_some_and(|position| !keys.contains(&position)));
    Ok(updated.map(str::to_owned).collect())
}

pub fn plans(writers: &[Arc<Writer>]) -> impl DoubleEndedIterator<Item = &Plan> {
    writers.iter().filter_map(|writer| writer.plan.as_ref())
}

pub struct Users {
    pub identity: String,
    /// Whether a writer commits their transaction before the job's end.
    pub commits_early: Arc<AtomicBool>,
    pub readers: Vec<User>,
    /// Upstream first.
    pub writers: Vec<Arc<Writer>>,
    /// One for each of the writers.
    pub candidates: Vec<Candidate>,
    /// Those of the method `sql`.
    pub statements: Vec<(Arc<Writer>, Bound)>,
    pub admission: Arc<Admission>,
    pub reads: Reads,
    pub shared: Arc<Shared>,
}

impl Users {
    /// Those of `database` among `all`, which has one entry for each database, however many URLs lead to it.
    pub fn of<'a>(all: &'a mut Vec<Self>, database: &dyn Database, context: &Arc<Context>) -> &'a mut Self {
        let identity = database.identity();
        let position = all.iter().position(|users| users.identity == identity).unwrap_or_else(|| {
            all.push(Self::new(identity, context));
            all.len() - 1
        });
        &mut all[position]
    }

    fn new(identity: String, context: &Arc<Context>) -> Self {
        let (readers, writers, statements, shared) = Default::default();
        Self {
            identity,
            commits_early: Arc::default(),
            readers,
            writers,
            candidates: Vec::new(),
            statements,
            reads: Reads::default(),
            admission: Arc::new(Admission::new(context)),
            shared,
        }
    }

    pub fn add_to(mut self, schedule: &mut Schedule, lock_order: &LockOrder) -> Result<()> {
        self.writers.iter().try_for_each(|writer| check_children(writer, &self.writers))?;
        self.writers.iter().try_for_each(|writer| cascades::check(writer, &self.writers))?;
        self.check_statements()?;
        self.warn_of_separate_moments();
        let writers = in_turns(&self.writers);
        cycles::check_replacement(&writers)?;
        let mut users = self.readers.iter().chain(writers.iter().map(|writer| &writer.user));
        let has_after_sql = users.any(|user| !user.hooks.after.is_empty());
        let mut run = 0;
        let structure = structure::schedule(&writers)?;
        if let Some(first) = writers.first() {
            let mut names = Names::new(&*first.user.database);
            aside::choose(&writers, has_after_sql, &mut names)?;
            let routes = staging::choose(std::mem::take(&mut self.candidates), has_after_sql, &mut names)?;
            schedule.facts.extend(routes.facts);
            schedule
                .facts
                .extend(structure.iter().map(|(stage, step)| (stage.clone(), vec![("sql", step.sql.clone())])));
            schedule.waits.extend(waits(&self.readers, &writers, routes.side_by_side));
            run = names.run;
        }
        let locks = Locks::plan(&writers, &self.reads)?;
        let structure = structure.into_iter().map(|(_, step)| step).collect();
        let work = Work::new(self.readers, writers, locks, structure, run);
        schedule.transactions.extend(work.into_iter().flat_map(|work| self.shared.transactions(work, lock_order)));
        Ok(())
    }

    /// A session of a stage's own has the moment of the other reads only where it can adopt their snapshot.
    fn warn_of_separate_moments(&self) {
        let Some(own) = self.readers.iter().find_map(|reader| reader.hooks.session.as_ref()) else { return };
        let is_apart = |reader: &&User| !reader.hooks.session.as_ref().is_some_and(|other| Arc::ptr_eq(own, other));
        if let Some(apart) = self.readers.iter().find(is_apart).filter(|_| !own.shares_snapshot()) {
            let warning = format!(
                "its before_sql needs a connection of its own, so it does not read as of the same moment as {}; \
                 a read_db stage can join it by `session`",
                apart.stage.name
            );
            own.stage.context.warnings.add(&own.stage.name, Code::NoSnapshot, warning);
        }
    }

    /// They can be judged only where the job makes nothing that they might use.
    fn check_statements(&self) -> Result<()> {
        let mut users = self.readers.iter().chain(self.writers.iter().map(|writer| &writer.user));
        if users.any(|user| !user.hooks.before.is_empty())
            || plans(&self.writers).any(|plan| plan.makes_table() || plan.alteration.is_some())
        {
            return Ok(());
        }
        self.statements.iter().try_for_each(|(writer, statement)| {
            writer.user.database.check_statement(statement).map_err(|error| error.at("sql").in_stage(writer.name()))
        })
    }
}

/// `writers` come in the order of their turns. Up to `side_by_side` of them stage their rows before their turn.
fn waits(readers: &[User], writers: &[Arc<Writer>], side_by_side: usize) -> Vec<Wait> {
    let wait = |writer: &Writer, until: &str, reason: &str| Wait {
        stage: writer.name().to_owned(),
        until: until.to_owned(),
        reason: reason.to_owned(),
        is_late: writer.staged.get().inspect(|route| route.has_late_waits.store(true, Relaxed)).is_some(),
    };
    let mut waits = Vec::new();
    // The first writer prepares every table, so it takes the locks of all. And where reads have no snapshot in
    // common, one that starts late would see rows that are published early.
    let waits_for_reads = |writer: &Arc<Writer>| writer.locks_out_readers() || writer.publishes_early();
    if let Some(first) = writers.first().filter(|_| writers.iter().any(waits_for_reads)) {
        waits.extend(readers.iter().map(|reader| wait(first, &reader.stage.name, "writing would lock out that read")));
    }
    for (earlier, later) in writers.iter().zip(writers.iter().skip(1)) {
        let reason = match (later.follows(earlier), later.only_deletes()) {
            (true, false) => "a table is filled after those that it refers to",
            (true, true) => "rows are deleted after those that refer to them",
            (false, _) => "targets in one transaction take turns",
        };
        waits.push(wait(later, earlier.name(), reason));
    }
    let staged: Vec<_> = writers.iter().filter(|writer| writer.staged.get().is_some()).collect();
    for (earlier, later) in staged.iter().zip(staged.iter().skip(side_by_side)) {
        waits.push(Wait { is_late: false, ..wait(later, earlier.name(), "only so many tables are staged at once") });
    }
    waits
}

/// DROP needs every table that refers to this one gone. TRUNCATE needs each gone, or truncated with it.
fn check_children(writer: &Writer, writers: &[Arc<Writer>]) -> Result<()> {
    let Some(plan) = &writer.plan else { return Ok(()) };
    let (old, verb) = match &plan.action {
        Action::Replace { old, .. } => (&**old, "replace"),
        Action::Truncate => (&plan.table, "truncate"),
        Action::Keep | Action::Create | Action::Clear => return Ok(()),
    };
    let makes_way = |other: &Plan| {
        matches!((&plan.action, &other.action), (_, Action::Replace { .. }) | (Action::Truncate, Action::Truncate))
    };
    let is_emptied = |table: &TableId| plans(writers).any(|other| other.table.id == *table && makes_way(other));
    let mut in_the_way = Vec::new();
    for child in &old.children {
        // A partition is emptied with its table.
        if !is_emptied(child) && !writer.user.database.relatives(child)?.wholes.iter().any(is_emptied) {
            in_the_way.push(child.to_string());
        }
    }
    if in_the_way.is_empty() {
        return Ok(());
    }
    let children = names::list(in_the_way);
    Err(Error::new(format!("cannot {verb} {}: a foreign key refers to it from {children}", old.id))
        .help(format!("{verb} {children} in the same job, or set `mode` to clear"))
        .at("mode")
        .in_stage(writer.name()))
}

/// Moves the targets that each [follows](Writer::follows) ahead of it, and otherwise keeps the order, so that a stage
/// stays behind one whose rejects it takes. In a cycle of foreign keys the table that came first goes last.
fn in_turns(writers: &[Arc<Writer>]) -> Vec<Arc<Writer>> {
    fn place(next: usize, writers: &[Arc<Writer>], seen: &mut [bool], order: &mut Vec<Arc<Writer>>) {
        if std::mem::replace(&mut seen[next], true) {
            return;
        }
        for (position, _) in writers.iter().enumerate().filter(|(_, other)| writers[next].follows(other)) {
            place(position, writers, seen, order);
        }
        order.push(writers[next].clone());
    }

    let mut seen = vec![false; writers.len()];
    let mut order = Vec::new();
    (0..writers.len()).for_each(|next| place(next, writers, &mut seen, &mut order));
    order
}
