//! A bounded pool of blocking connections, made as they are needed.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use longshore_model::context::Context;
use longshore_model::{Error, Result};

use crate::driver::{ConnectFailure, Timeouts};

type Connect<C> = Box<dyn Fn() -> Result<C, ConnectFailure> + Send + Sync>;

pub struct Pool<C: Send + 'static> {
    slots: r2d2::Pool<Slots<C>>,
    connect: Connect<C>,
    context: Arc<Context>,
}

/// r2d2 retries a failed login until its time is up, which locks accounts. So it only hands out slots, and the thread
/// that takes an empty one connects.
struct Slots<C>(PhantomData<fn() -> C>);

impl<C: Send + 'static> r2d2::ManageConnection for Slots<C> {
    type Connection = Option<C>;
    type Error = Infallible;

    fn connect(&self) -> Result<Option<C>, Infallible> {
        Ok(None)
    }

    fn is_valid(&self, _: &mut Option<C>) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, slot: &mut Option<C>) -> bool {
        slot.is_none()
    }
}

impl<C: Send + 'static> Pool<C> {
    /// Makes the first connection, with retries, and keeps it.
    pub fn open(
        timeouts: &Timeouts,
        context: &Arc<Context>,
        connect: impl Fn() -> Result<C, ConnectFailure> + Send + Sync + 'static,
    ) -> Result<Self> {
        let first = timeouts.first_connection(context, &connect)?;
        let builder = r2d2::Pool::builder().min_idle(Some(0)).idle_timeout(None).max_lifetime(None);
        let most = u32::try_from(context.limits.partitions).unwrap_or(u32::MAX).saturating_add(2);
        let slots = builder.max_size(most).build_unchecked(Slots(PhantomData));
        let pool = Self { slots, connect: Box::new(connect), context: context.clone() };
        *pool.slot()? = Some(first);
        Ok(pool)
    }

    fn slot(&self) -> Result<r2d2::PooledConnection<Slots<C>>> {
        loop {
            self.context.check_cancelled()?;
            if let Ok(slot) = self.slots.get_timeout(Duration::from_millis(100)) {
                return Ok(slot);
            }
        }
    }

    /// Lends a connection, and waits while all are lent: two more than the job has partitions. A connection whose `work`
    /// fails is closed. `work` must not wait for another stage, as handing on rows does: use [`Self::take`] for that.
    pub fn with<T>(&self, work: impl FnOnce(&mut C) -> Result<T>) -> Result<T> {
        let mut slot = self.slot()?;
        let mut connection = slot.take().map_or_else(|| (self.connect)(), Ok)?;
        let result = work(&mut connection)?;
        *slot = Some(connection);
        Ok(result)
    }

    /// A connection of the caller's own, for a session, a finder or a split: an idle one, or else a new one. It never
    /// waits for another to be returned, and works after the job is stopped, when things are put back.
    pub fn take(&self) -> Result<C> {
        let idle = self.slots.try_get().and_then(|mut slot| slot.take());
        idle.map_or_else(|| (self.connect)().map_err(Error::from), Ok)
    }
}
