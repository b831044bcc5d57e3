//! The options `partition` and `collect`: a job's own say in how rows move between partitions.

mod collect;
mod route;

use chrono_tz::Tz;
use longshore_job::{CollectMethod, Collector, Common, PartitionMethod, Partitioner};
use longshore_model::connector::Fact;
use longshore_model::key::SortKey;
use longshore_model::{Error, Result, SchemaRef, names};

use self::route::Route;
pub use self::route::hashes;
use crate::flow::Flow;
use crate::keys::Keys;
use crate::sorting::Sorting;
use crate::stages::Port;
use crate::stages::ordering::sorting_by;
use crate::task_group::TaskGroup;

/// What happens to one link: it is partitioned, and then collected.
pub struct Exchange {
    schema: SchemaRef,
    partitioner: Option<(PartitionMethod, Option<Keys>)>,
    /// `None` where rows stay in their partitions.
    route: Option<Route>,
    collector: Option<Collecting>,
}

enum Collecting {
    Any,
    Ordered,
    RoundRobin,
    /// It has no sorting where the rows are in that order already.
    SortMerge {
        keys: Keys,
        sorting: Option<Sorting>,
    },
}

impl Exchange {
    pub fn of(options: &Common, port: &Port, zone: Tz) -> Result<Option<Self>> {
        let mut exchange = Self { schema: port.schema.clone(), partitioner: None, route: None, collector: None };
        if let Some(Partitioner { method, keys }) = &options.partition {
            let has_keys = matches!(method, PartitionMethod::Hash | PartitionMethod::Modulus | PartitionMethod::Range);
            let keys = keys_of(keys, has_keys, port, zone).map_err(|error| error.at("partition"))?;
            exchange.route = Route::of(*method, keys.clone()).map_err(|error| error.at("keys").at("partition"))?;
            exchange.partitioner = Some((*method, keys));
        }
        if let Some(Collector { method, keys }) = &options.collect {
            let keys =
                keys_of(keys, *method == CollectMethod::SortMerge, port, zone).map_err(|error| error.at("collect"))?;
            exchange.collector = Some(match (method, keys) {
                (_, Some(keys)) => {
                    let is_sorted = exchange.route.is_none() && port.is_ordered && port.is_sorted_by(&keys.sort_keys());
                    let link = Port::main(port.schema.clone(), port.is_ordered);
                    Collecting::SortMerge {
                        sorting: (!is_sorted).then(|| sorting_by(&link, &keys, zone)).transpose()?,
                        keys,
                    }
                }
                (CollectMethod::Ordered, _) => Collecting::Ordered,
                (CollectMethod::RoundRobin, _) => Collecting::RoundRobin,
                _ => Collecting::Any,
            });
        }
        Ok((exchange.partitioner.is_some() || exchange.collector.is_some()).then_some(exchange))
    }

    pub fn alter(&self, port: &mut Port) {
        match &self.collector {
            Some(Collecting::SortMerge { keys, .. }) => (port.is_ordered, port.sorted_by) = (true, keys.sort_keys()),
            Some(Collecting::Any) => (port.is_ordered, port.sorted_by) = (false, Vec::new()),
            None if self.route.is_none() => {}
            _ => port.sorted_by.clear(),
        }
    }

    pub fn method(&self) -> Option<PartitionMethod> {
        self.partitioner.as_ref().map(|(method, _)| *method)
    }

    pub fn moves_rows(&self) -> bool {
        self.route.is_some() || self.collector.is_some()
    }

    pub fn placing_keys(&self) -> Vec<String> {
        self.partitioner.iter().flat_map(|(_, keys)| keys).flat_map(Keys::names).collect()
    }

    pub fn want_keys(&self, wanted: &mut [bool]) {
        let merged = match &self.collector {
            Some(Collecting::SortMerge { keys, sorting }) => {
                Some(sorting.as_ref().map_or(keys, |sorting| &sorting.keys))
            }
            _ => None,
        };
        let keys = self.partitioner.iter().flat_map(|(_, keys)| keys).chain(merged);
        keys.flat_map(Keys::positions).for_each(|position| wanted[position] = true);
    }

    /// Whether the partitions between the partitioner and the collector show, given whether those after both do.
    fn shows_route(&self, is_seen: bool) -> bool {
        self.collector
            .as_ref()
            .map_or(is_seen, |collector| matches!(collector, Collecting::Ordered | Collecting::RoundRobin))
    }

    pub fn shows_input(&self, is_seen: bool) -> bool {
        self.route.is_none() && self.shows_route(is_seen)
    }

    /// Gives up a route that would change nothing, and says what is left.
    pub fn settle(&mut self, is_seen: bool, stage_regroups: bool) -> Vec<Fact> {
        let copies_rows = self.method() == Some(PartitionMethod::Entire) && !stage_regroups;
        let is_needless = !copies_rows && !self.shows_route(is_seen);
        let note = match self.route.take_if(|_| is_needless) {
            Some(_) if stage_regroups => "; left out, because the stage places its rows itself",
            Some(_) => "; left out, because no result depends on a row's partition",
            None => "",
        };
        let listed = |keys: &Keys| format!(" on {}", names::list(keys.sort_keys().iter().map(SortKey::to_string)));
        let partition = self.partitioner.iter().map(|(method, keys)| {
            ("partition", format!("{}{}{note}", method.name(), keys.as_ref().map(listed).unwrap_or_default()))
        });
        let collect = self.collector.iter().map(|collector| match collector {
            Collecting::Any => "any order".to_owned(),
            Collecting::Ordered => "ordered; later partitions are spooled".to_owned(),
            Collecting::RoundRobin => "round_robin; the partitions are spooled".to_owned(),
            Collecting::SortMerge { keys, sorting: None } => {
                format!("sort_merge{}; the rows are in that order", listed(keys))
            }
            Collecting::SortMerge { keys, .. } => format!("sort_merge{}; each partition is sorted first", listed(keys)),
        });
        partition.chain(collect.map(|text| ("collect", text))).collect()
    }

    /// `partitions` are the stage's. A collector takes its rows from all of the job's.
    pub fn apply(self, mut flow: Flow, partitions: usize, task_group: &TaskGroup) -> Result<Flow> {
        if let Some(route) = self.route {
            let count = if self.collector.is_some() { task_group.context.limits.partitions } else { partitions };
            flow = route.apply(flow, count, &self.schema, task_group);
        }
        let rows = match self.collector {
            None | Some(Collecting::SortMerge { sorting: None, .. }) => return Ok(flow),
            Some(Collecting::Any) => return Ok(Flow { in_turns: false, ..flow }),
            Some(Collecting::Ordered) => collect::ordered(flow, &self.schema, task_group),
            Some(Collecting::RoundRobin) => collect::round_robin(flow, &self.schema, task_group),
            Some(Collecting::SortMerge { sorting: Some(sorting), .. }) => sorting.apply(flow, task_group)?,
        };
        Ok(Flow::deal(rows, partitions, task_group))
    }
}

fn keys_of(keys: &[SortKey], are_needed: bool, port: &Port, zone: Tz) -> Result<Option<Keys>> {
    match (are_needed, keys) {
        (true, _) => Keys::new(keys, &port.schema, zone).map(Some),
        (false, []) => Ok(None),
        (false, _) => Err(Error::new("this method takes no keys").help("remove `keys`")),
    }
    .map_err(|error| error.at("keys"))
}
