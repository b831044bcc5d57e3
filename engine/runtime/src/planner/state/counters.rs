//! Whether a counter is ahead of the keys that its targets hold, so that no key is given twice.

use std::collections::HashMap;
use std::sync::Arc;

use longshore_model::destination::Destination;
use longshore_model::state::Found;
use longshore_model::{Error, Result};

use super::answer;
use crate::lineage::{self, ColumnOrigin};
use crate::plan::Node;
use crate::stages::surrogate::{Counter, StoreCounter};

pub fn check(counter: &Arc<Counter>, stage: &str, nodes: &[Node]) -> Result<StoreCounter> {
    if counter.is_published_early() && counter.entry.is_locked_by_load() {
        return Err(Error::new(
            "keys get out before the commit, and the load's lock would keep their counter from being stored",
        )
        .help("keep the job's `state` in another database, or take the keys from the table with `db` and `table`"));
    }
    // A counter that was reset is meant to start afresh.
    let is_reset = counter.entry.found != Found::Nowhere && counter.entry.record.is_blank();
    for written in written_keys(stage, nodes).into_iter().filter(|_| !is_reset) {
        let target = counter.destinations().iter().find(|target| target.stage == written.stage && target.keeps_rows());
        target.map_or(Ok(()), |target| check_target(counter, target, &written))?;
    }
    Ok(StoreCounter(counter.clone()))
}

fn check_target(counter: &Counter, target: &Destination, written: &WrittenKey) -> Result<()> {
    let record = &counter.entry.record;
    let is_missing = counter.entry.found == Found::Nowhere;
    let is_cheap = target.contents.is_indexed_by(&written.column) && !target.sql_removes_rows;
    let can_ask = written.is_unchanged && target.contents.has_keys_in(&written.column) && (is_missing || is_cheap);
    let next = i64::try_from(counter.first_key()).unwrap_or(i64::MAX);
    let keys = if can_ask { answer(target.contents.keys_from(&written.column, next))? } else { None };
    let (found, greatest) = match keys {
        Some(None) => return Ok(()),
        // Keys further on may be another job's, so only reaching them is a mistake.
        Some(Some((least, greatest))) if least > next && !is_missing => {
            counter.stop_before(least, behind(counter, target, &format!("the key {least}"), &greatest.to_string()));
            return Ok(());
        }
        Some(Some((least, greatest))) => (format!("the key {least}"), greatest.to_string()),
        None if is_missing && answer(target.contents.has_rows())? != Some(false) => {
            ("rows".to_owned(), "THE-GREATEST-KEY".to_owned())
        }
        None => return Ok(()),
    };
    let error = behind(counter, target, &found, &greatest);
    Err(if is_missing { error.context(format!("{} is not stored", record.describe())) } else { error })
}

/// `found` is what the target has.
fn behind(counter: &Counter, target: &Destination, found: &str, greatest: &str) -> Error {
    let command = |verb| counter.context.state.command(verb, &counter.entry.record.stage);
    Error::new(format!(
        "the keys would go on from {}, and {} has {found} already, so a key might be given twice",
        counter.first_key(),
        target.full_name()
    ))
    .help(format!(
        "with this run's parameters, run {} {greatest}, or {} if those rows are removed before the load; \
         with `db` and `table` the keys go on from the table's own",
        command("set"),
        command("reset")
    ))
}

/// A column of a target that the new keys go into.
struct WrittenKey {
    stage: String,
    column: String,
    is_unchanged: bool,
}

fn written_keys(source: &str, nodes: &[Node]) -> Vec<WrittenKey> {
    // By stage, port and column: whether it has the keys as they were drawn.
    let mut carriers = HashMap::<(String, Option<String>, String), bool>::new();
    let mut written = Vec::new();
    for port in lineage::columns(nodes) {
        for column in port.columns {
            let carried = |origin: &ColumnOrigin| {
                carriers.get(&(origin.stage.clone(), origin.port.clone(), origin.column.clone())).copied()
            };
            let is_unchanged = match column.from.iter().filter_map(carried).min() {
                Some(is_unchanged) => is_unchanged && column.how.is_none(),
                None if port.stage == source && column.from.is_empty() => true,
                None => continue,
            };
            if port.is_written {
                written.push(WrittenKey { stage: port.stage.clone(), column: column.name, is_unchanged });
            } else {
                carriers.insert((port.stage.clone(), port.port.clone(), column.name), is_unchanged);
            }
        }
    }
    written
}
