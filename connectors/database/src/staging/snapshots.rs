//! Keeping a swap from a transaction that would see the staging table half filled.
//!
//! The writers commit one after another, and rejects are deleted later still. A snapshot that is taken in between has
//! some of those commits and not the others, and would show that mixture under the table's name after a swap.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use longshore_model::Result;

use crate::driver::{Exchange, Session};

const LONGEST_WAIT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Snapshots {
    /// The transactions that had one before the first staged row was committed, and so see none.
    earlier: HashSet<String>,
    in_between: HashSet<String>,
    /// Whether a standby may have more, of which it can never be known that they have ended.
    has_unseen: bool,
    commits: usize,
}

impl Snapshots {
    pub fn before_first_commit(exchange: &dyn Exchange, session: &mut dyn Session, has_unseen: bool) -> Result<Self> {
        let earlier = exchange.snapshot_holders(session)?.into_iter().collect();
        Ok(Self { earlier, in_between: HashSet::new(), has_unseen, commits: 0 })
    }

    /// Follows each commit that changes the staged rows.
    pub fn after_commit(&mut self, exchange: &dyn Exchange, session: &mut dyn Session) -> Result<()> {
        self.commits += 1;
        let holders = exchange.snapshot_holders(session)?;
        self.in_between.extend(holders.into_iter().filter(|holder| !self.earlier.contains(holder)));
        Ok(())
    }

    /// With all that have been taken since the first commit, and are still in use.
    pub fn until_now(&self, exchange: &dyn Exchange, session: &mut dyn Session) -> Result<Self> {
        let mut all = self.clone();
        all.after_commit(exchange, session).map(|()| all)
    }

    /// Whether all that were taken in between are gone, now or after a short wait.
    pub fn have_ended(&self, exchange: &dyn Exchange, session: &mut dyn Session) -> Result<bool> {
        if self.has_unseen && self.commits > 1 {
            return Ok(false);
        }
        let started = Instant::now();
        while !self.in_between.is_empty()
            && exchange.snapshot_holders(session)?.iter().any(|holder| self.in_between.contains(holder))
        {
            if started.elapsed() > LONGEST_WAIT {
                return Ok(false);
            }
            std::thread::sleep(PAUSE);
        }
        Ok(true)
    }
}
