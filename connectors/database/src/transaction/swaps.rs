//! Putting staging tables in their tables' places. It is the last thing before the commit, since it locks out readers.

use std::sync::Arc;

use longshore_model::{Error, Result};

use crate::driver::{Exchange, Session};
use crate::schedule::Writer;
use crate::staging::{Snapshots, StagedRoute, attempt};

/// A staging table that has all of its rows, indexes and checks.
pub struct Ready {
    pub writer: Arc<Writer>,
    pub rows: u64,
    pub snapshots: Snapshots,
}

impl Ready {
    fn route(&self) -> Result<(&StagedRoute, &dyn Exchange)> {
        let route = self.writer.staged.get().and_then(|route| Some((route, &*route.swap.as_ref()?.exchange)));
        route.ok_or_else(|| Error::internal("a swap is not planned"))
    }

    fn warn_of_copy(&self, cause: &str) {
        self.writer.warn_of_route(&format!("the staged rows are copied and not swapped: {cause}"));
    }
}

/// Makes or empties a writer's table.
type Prepare<'a> = dyn FnMut(&Arc<Writer>, &mut dyn Session) -> Result<()> + 'a;

/// Swaps the tables that can be, and copies the rows of the others. Returns the writers whose tables have been swapped.
///
/// `writes_more` is whether the job changes anything besides one such table.
pub fn publish(
    all: Vec<Ready>,
    writes_more: bool,
    session: &mut dyn Session,
    prepare: &mut Prepare<'_>,
) -> Result<Vec<Arc<Writer>>> {
    let mut swapped = Vec::new();
    let mut copied = Vec::new();
    for ready in all {
        let exchange = ready.route()?.1;
        if ready.snapshots.have_ended(exchange, session)? && !exchange.has_waiting_reader(session)? {
            swapped.push(ready)
        } else {
            let others =
                if ready.route()?.0.minds_standby { "a standby's reader may be" } else { "another transaction is" };
            ready.warn_of_copy(&format!("{others} in the way"));
            copied.push(ready)
        }
    }
    // Whatever takes long comes before the first swap.
    for ready in &copied {
        copy(ready, session, prepare)?;
    }
    // The rest is one attempt, because undoing it is the only way to take the foreign keys off a staging table without
    // locking out the readers of their parents.
    let mut unprepared = None;
    let mut swap_all = |session: &mut dyn Session| {
        swapped.iter().try_for_each(|ready| ready.route()?.1.add_last_constraints(session, true))?;
        // A snapshot from after the staging would show the staged rows without the rest of the job.
        for ready in swapped.iter().filter(|_| writes_more) {
            if !ready.snapshots.until_now(ready.route()?.1, session)?.have_ended(ready.route()?.1, session)? {
                return Err(Error::new("another transaction would see the staged rows too early"));
            }
        }
        // A partition goes with its rows.
        for ready in swapped.iter().filter(|ready| ready.writer.plan.as_ref().is_none_or(|plan| plan.scope.is_none())) {
            prepare(&ready.writer, session).inspect_err(|error| unprepared = Some(error.clone()))?;
        }
        swapped.iter().try_for_each(|ready| ready.route()?.1.exchange(session))
    };
    let mut cause = String::new();
    let noting_cause =
        |session: &mut dyn Session| swap_all(session).inspect_err(|error| cause = error.message().to_owned());
    if swapped.is_empty() || attempt(session, noting_cause)?.is_some() {
        for ready in &swapped {
            let (route, _) = ready.route()?;
            let rows = route.swap.as_ref().map_or(&route.target, |swap| &swap.replaced);
            session.note_keys(&route.target, rows, &route.loaded)?;
        }
        return Ok(swapped.into_iter().map(|ready| ready.writer).collect());
    }
    // What keeps a table from being made or emptied would do so again.
    unprepared.map_or(Ok(()), Err)?;
    for ready in &swapped {
        ready.warn_of_copy(&cause);
        copy(ready, session, prepare)?;
    }
    Ok(Vec::new())
}

fn copy(ready: &Ready, session: &mut dyn Session, prepare: &mut Prepare<'_>) -> Result<()> {
    prepare(&ready.writer, session)?;
    let copied = ready.route()?.0.insert_reported(&ready.writer, session, ready.rows);
    copied.map_err(|error| error.in_stage(ready.writer.name()))
}
