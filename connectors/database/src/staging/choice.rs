//! Choosing each target's route: the fastest that keeps every promise, and blocks readers no longer than the direct one.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use longshore_model::connector::Fact;
use longshore_model::messages::Code;
use longshore_model::{Error, Result};

use super::{Names, SMALL_INPUT, StagedRoute, staging_table};
use crate::driver::{Copying, Method, Staging, Swap, SwapRequest, first_obstacle};
use crate::options::{Constraints, Indexes, Route};
use crate::plan::{Action, Plan};
use crate::schedule::{Writer, plans};
use crate::write::explain;
use crate::{TableColumn, TableId, WriteDb, WriteMethod, cascades};

const ROUTE_VARIABLE: &str = "LONGSHORE_ROUTE";
/// Sources that are stored in fewer bytes are not worth a look at the catalog. They may be compressed, so this is less
/// than [`SMALL_INPUT`].
const SMALL_SOURCES: u64 = 512 << 10;
/// The default count of writers is that of the partitions, within this range. The server may have more cores than we do.
const DEFAULT_WRITERS: (usize, usize) = (4, 8);
/// The same for a server that shares the job's cores, where more sessions than cores only get in each other's way.
const DEFAULT_LOCAL_WRITERS: (usize, usize) = (2, 8);
/// The most targets of one database that stage their rows at once.
const SIDE_BY_SIDE: usize = 4;

const NO_PARTITION: &str = "the scope is no partition that can be swapped";
const STANDBY_SEES_TOO_EARLY: &str =
    "a standby could show its new rows without the rest of the job, unless `writers` is set";

/// What a stage's options say of its route.
pub struct RouteOptions {
    route: Route,
    /// Whether the stage itself asks for the staged route, and not the environment.
    is_own: bool,
    writers: Option<NonZeroUsize>,
    /// `None` for a method that does more than add rows.
    method: Option<Method>,
    /// An option that asks for the table's indexes or constraints to be dealt with in another way than a swap's.
    contrary_option: Option<&'static str>,
}

impl RouteOptions {
    pub fn of(options: &WriteDb) -> Result<Self> {
        let contrary = [
            (options.indexes == Indexes::Maintain, "indexes: maintain"),
            (options.constraints == Constraints::Keep, "constraints: keep"),
        ];
        Ok(Self {
            route: options.route.map_or_else(route_of_environment, Ok)?,
            is_own: options.route == Some(Route::Staged),
            writers: options.writers,
            method: match options.method {
                WriteMethod::Load => Some(Method::Load),
                WriteMethod::Insert => Some(Method::Insert),
                _ => None,
            },
            contrary_option: contrary.into_iter().find_map(|(is_set, option)| is_set.then_some(option)),
        })
    }
}

fn route_of_environment() -> Result<Route> {
    match std::env::var(ROUTE_VARIABLE).unwrap_or_default().to_lowercase().as_str() {
        "" | "auto" => Ok(Route::Auto),
        "direct" => Ok(Route::Direct),
        "staged" => Ok(Route::Staged),
        other => Err(Error::new(format!("{ROUTE_VARIABLE} is {other:?}")).help("set it to auto, direct or staged")),
    }
}

/// A target whose route is yet to be chosen.
pub struct Candidate {
    pub writer: Arc<Writer>,
    pub route_options: RouteOptions,
    /// The table's columns that it sends.
    pub columns: Vec<TableColumn>,
    /// How its rows go on the direct route, for `explain`.
    pub direct: Vec<Fact>,
}

/// The routes of a job's targets in one database.
pub struct Routes {
    /// By stage, all that `explain` says of it.
    pub facts: Vec<(String, Vec<Fact>)>,
    /// How many of the staged targets may run at once.
    pub side_by_side: usize,
}

/// Sets [`Writer::staged`] of those `candidates` that are to stage their rows. They are all of the job's targets in one
/// database. `has_after_sql` is whether any stage of the job has `after_sql` there.
pub fn choose(candidates: Vec<Candidate>, has_after_sql: bool, names: &mut Names) -> Result<Routes> {
    let writers: Vec<_> = candidates.iter().map(|candidate| candidate.writer.clone()).collect();
    let mut route_planner = RoutePlanner {
        writers: &writers,
        has_after_sql,
        names,
        spare_connections: None,
        obstacles: HashMap::new(),
        runs_code: HashMap::new(),
    };
    let mut choices = Vec::with_capacity(candidates.len());
    for candidate in &candidates {
        choices.push(route_planner.choose(candidate).map_err(|error| error.in_stage(candidate.writer.name()))?);
    }
    let spare = route_planner.spare_connections.unwrap_or(1).max(1);
    let side_by_side = choices.iter().flatten().count().clamp(1, SIDE_BY_SIDE).min(spare);

    let mut facts = Vec::with_capacity(candidates.len());
    for (Candidate { writer, route_options, direct, .. }, choice) in candidates.into_iter().zip(choices) {
        let stage = &writer.user.stage;
        let (route, way) = match choice {
            Ok((mut route, publication)) => {
                let is_local = writer.user.database.staging().is_some_and(|driver| driver.is_on_this_machine());
                let (fewest, most) = if is_local { DEFAULT_LOCAL_WRITERS } else { DEFAULT_WRITERS };
                let default = stage.context.limits.partitions.clamp(fewest, most);
                let allowed = route_options.writers.map_or(spare / side_by_side, NonZeroUsize::get);
                route.most_writers = route.writers.min(allowed);
                route.writers = route_options.writers.map_or(route.most_writers.min(default), |_| route.most_writers);
                let route = writer.staged.get_or_init(|| route);
                (describe(route, &publication), route.explain()?)
            }
            Err(reason) => {
                if route_options.is_own {
                    stage.context.warnings.add(
                        &stage.name,
                        Code::IgnoredOption,
                        format!("the route is direct: {reason}"),
                    );
                }
                (format!("direct: {reason}"), direct)
            }
        };
        facts.push((stage.name.clone(), explain::facts(&writer, route, way)));
    }
    Ok(Routes { facts, side_by_side })
}

fn describe(route: &StagedRoute, publication: &str) -> String {
    let writers = if route.writers == 1 {
        "one writer fills".to_owned()
    } else {
        format!("up to {} writers fill", route.writers)
    };
    let small = format!("; an input of less than {} MiB is written by one", SMALL_INPUT >> 20);
    let small = if route.is_forced || route.writers == 1 { "" } else { &small };
    format!("staged: {writers} a staging table, {publication}{small}")
}

struct RoutePlanner<'a> {
    writers: &'a [Arc<Writer>],
    has_after_sql: bool,
    names: &'a mut Names,
    /// The connections that the job may take for staging, once the server has been asked.
    spare_connections: Option<usize>,
    /// By schema, why it can have no staging table.
    obstacles: HashMap<Option<String>, Option<String>>,
    /// The answers of [`Staging::runs_code`] so far.
    runs_code: HashMap<TableId, bool>,
}

/// The staged route, with words for how it publishes, or else the reason for the direct one.
type Choice = Result<(StagedRoute, String), String>;

impl RoutePlanner<'_> {
    fn choose(&mut self, candidate: &Candidate) -> Result<Choice> {
        let Candidate { writer, route_options, columns, .. } = candidate;
        let direct = |reason: &str| Ok(Err(reason.to_owned()));
        let is_forced = route_options.route == Route::Staged;
        let Some(driver) = writer.user.database.staging() else {
            return direct("this kind of database is written by one connection");
        };
        let (Some(plan), Some(method)) = (&writer.plan, route_options.method) else {
            return direct("the method works on the table's own rows");
        };
        if route_options.route == Route::Direct {
            return direct("`route` says so");
        }
        if writer.publishes_early() {
            return direct("its rows are committed as they come");
        }
        // Until the commit, the lock of ALTER TABLE would keep the staging connections from that table.
        if plans(self.writers).any(|plan| plan.alteration.is_some()) {
            return direct("the job adds or widens columns");
        }
        if !is_forced && writer.user.stage.source_bytes.is_some_and(|bytes| bytes < SMALL_SOURCES) {
            return direct("the input is small");
        }
        let obstacle = match self.job_obstacle(candidate, plan) {
            None => self.neighbour_obstacle(writer, plan, driver)?,
            obstacle => obstacle,
        };
        if let Some(obstacle) = obstacle.as_ref().filter(|_| !is_forced) {
            return direct(obstacle);
        }
        if let Some(own) = columns.iter().find(|column| !driver.can_stage(&plan.table, column)) {
            return direct(&format!("the column {:?} cannot be staged", own.column.name));
        }
        let id = self.names.next(driver.schema_for(&plan.table.id));
        if let Some(obstacle) = self.server_obstacle(driver, &id)? {
            return direct(&obstacle);
        }

        let copy_obstacle =
            obstacle.clone().map_or_else(|| self.copy_obstacle(writer, plan, driver), |own| Ok(Some(own)))?;
        let request = SwapRequest {
            table: &plan.table,
            is_new: plan.makes_table(),
            is_emptied: plan.removes_rows(),
            scope: plan.scope_condition(),
            loaded: columns,
            staging: &id,
        };
        let swap = obstacle.map_or_else(|| driver.swap(&request), |obstacle| Ok(Err(Some(obstacle))))?;
        let minds_standby = swap.as_ref().is_ok_and(|swap| swap.has_standby) && route_options.writers.is_none();
        let is_alone = self.writers.len() == 1 && !self.has_after_sql;
        let swap = if minds_standby && !is_alone { Err(Some(STANDBY_SEES_TOO_EARLY.to_owned())) } else { swap };
        let publication = match (&swap, &copy_obstacle) {
            (Ok(swap), _) if minds_standby => {
                format!("which then becomes {}; more `writers` could show a standby a part of the rows", swap.replaced)
            }
            (Ok(swap), _) => format!("which gets its indexes and constraints and then becomes {}", swap.replaced),
            (Err(obstacle), _) if plan.scope.is_some() => return direct(obstacle.as_deref().unwrap_or(NO_PARTITION)),
            (Err(_), None) => "and one direct-path INSERT SELECT publishes its rows".to_owned(),
            (Err(obstacle), Some(other)) => {
                let obstacle = obstacle.as_ref().unwrap_or(other);
                if !is_forced {
                    return direct(obstacle);
                }
                format!("and one INSERT SELECT publishes its rows, since {obstacle}")
            }
        };
        let route = self.route(candidate, plan, driver, (id, method), swap.ok())?;
        // Only a trigger or a default can see the order. A table that was to be swapped has neither left to do.
        let is_direct = copy_obstacle.is_none();
        let is_sent = |own: &TableColumn| columns.iter().any(|sent| sent.column.name == own.column.name);
        let has_defaults = plan.table.columns.iter().any(|column| column.has_default && !is_sent(column));
        let copying = Copying { is_in_order: route.swap.is_none() && (has_defaults || !is_direct), is_direct };
        let minds_standby = minds_standby && route.swap.is_some();
        let writers = if minds_standby { 1 } else { route.writers };
        Ok(Ok((StagedRoute { copying, minds_standby, writers, ..route }, publication)))
    }

    /// Why the staged rows cannot be copied by a direct path, which has the table to itself and bars any further use
    /// of it in that transaction.
    fn copy_obstacle(&self, writer: &Writer, plan: &Plan, driver: &dyn Staging) -> Result<Option<String>> {
        let obstacles = [
            (writer.no_lock, "a direct path would lock the table"),
            (self.has_after_sql, "`after_sql` could not use the table after a direct path"),
            (
                self.writers.len() > 1 && matches!(plan.action, Action::Keep),
                "two jobs that append to several tables by a direct path could deadlock",
            ),
        ];
        let of_job = || first_obstacle(obstacles);
        Ok(driver.copy_obstacle(&plan.table)?.or_else(of_job))
    }

    /// Why the job itself rules out a swap.
    fn job_obstacle(&self, candidate: &Candidate, plan: &Plan) -> Option<String> {
        let has_own_sql = |writer: &Arc<Writer>| writer.runs_sql_during_the_load();
        let sharers = plans(self.writers).filter(|other| other.table.id == plan.table.id).count();
        let may_truncate = plan.scope.as_ref().is_some_and(|scope| scope.may_truncate);
        let obstacles = [
            (
                matches!(plan.action, Action::Clear) && !may_truncate,
                "`clear` leaves the old rows to readers that began earlier",
            ),
            (sharers > 1, "another stage writes the table too"),
            (self.writers.iter().any(has_own_sql), "the job's own SQL may use or change the table during the load"),
            (self.writers.iter().any(|writer| writer.publishes_early()), "another stage commits before the job ends"),
            (!plan.switches.is_empty(), "its indexes or constraints are switched off"),
            // To drop a table locks out the readers of its parents too.
            (
                self.has_after_sql
                    && (matches!(plan.action, Action::Keep | Action::Clear) || !plan.old_table().parents.is_empty()),
                "a swap would lock out readers while `after_sql` runs",
            ),
        ];
        let contrary = candidate.route_options.contrary_option.filter(|_| !plan.makes_table());
        let obstacle = first_obstacle(obstacles);
        obstacle.or(contrary.map(|option| format!("`{option}` is set")))
    }

    /// Why the job's other targets rule out a swap. They would meet the table as it was, where the direct route shows
    /// them its new rows.
    fn neighbour_obstacle(
        &mut self,
        writer: &Arc<Writer>,
        plan: &Plan,
        driver: &dyn Staging,
    ) -> Result<Option<String>> {
        for other in self.writers.iter().filter(|other| !Arc::ptr_eq(writer, other) && !other.finds_no_table) {
            let Some(Plan { table, .. }) = &other.plan else { continue };
            if !self.runs_code.contains_key(&table.id) {
                self.runs_code.insert(table.id.clone(), driver.runs_code(&table.id)?);
            }
            if self.runs_code.get(&table.id) == Some(&true) {
                return Ok(Some(format!("a trigger or other code of {} may use the table during the load", table.id)));
            }
            if plan.old_table().parents.contains(&table.id) && cascades::takes_keys_away(other)? {
                return Ok(Some(format!("the job deletes or changes keys of its parent {}", table.id)));
            }
        }
        Ok(None)
    }

    fn server_obstacle(&mut self, driver: &dyn Staging, table: &TableId) -> Result<Option<String>> {
        if !self.obstacles.contains_key(&table.schema) {
            self.obstacles.insert(table.schema.clone(), driver.obstacle(table.schema.as_deref())?);
        }
        if let Some(Some(obstacle)) = self.obstacles.get(&table.schema) {
            return Ok(Some(obstacle.clone()));
        }
        // Half of the free connections are left to other users, and to the job's own reads.
        let spare = self.spare_connections.map_or_else(|| driver.free_connections().map(|free| free / 2), Ok)?;
        self.spare_connections = Some(spare);
        Ok((spare == 0).then(|| "the server has no connection to spare".to_owned()))
    }

    fn route(
        &self,
        Candidate { writer, route_options, columns, .. }: &Candidate,
        plan: &Plan,
        driver: &dyn Staging,
        (id, method): (TableId, Method),
        swap: Option<Swap>,
    ) -> Result<StagedRoute> {
        let database = writer.user.database.clone();
        let rules = || swap.iter().flat_map(|swap| swap.checks.iter().chain(&swap.indexes));
        let has_foreign_keys = swap.as_ref().is_some_and(|swap| !swap.orphans.is_empty());
        let is_numbered = swap.is_none() || has_foreign_keys || rules().any(|rule| rule.suspects.is_some());
        let staging = staging_table(id, columns, is_numbered, driver);

        let is_emptied =
            |table: &TableId| plans(self.writers).any(|other| other.table.id == *table && other.removes_rows());
        let old = plan.old_table();
        let existing = (!writer.finds_no_table).then_some(&plan.table.id);
        let stored = plan.table.columns.iter().filter(|column| !column.is_generated);
        Ok(StagedRoute {
            target: plan.table.id.clone(),
            create: swap.as_ref().map_or_else(|| driver.create(&staging, existing), |swap| Ok(swap.create.clone()))?,
            method,
            loader: database.clone().loader(&staging, &staging.columns, method)?,
            writers: if swap.as_ref().is_some_and(|swap| swap.needs_one_writer) { 1 } else { usize::MAX },
            most_writers: 1,
            is_numbered,
            holds_input: is_numbered || rules().next().is_some(),
            copying: Copying::default(),
            minds_standby: false,
            is_forced: route_options.route == Route::Staged,
            is_prepared_alone: swap.is_some() && old.children.is_empty() && !old.parents.iter().any(is_emptied),
            has_late_waits: false.into(),
            loaded: columns.clone(),
            published: if swap.is_some() { stored.cloned().collect() } else { columns.clone() },
            settings: Default::default(),
            may_exist: false.into(),
            journal: None.into(),
            staging,
            swap,
            database,
        })
    }
}
