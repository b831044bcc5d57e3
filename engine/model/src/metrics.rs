//! Where each stage's time and memory go.
//!
//! A thread works for one stage at a time, and knows which, so code at any depth can say that it is waiting without being
//! handed a meter. A stage's meter counts how many of its threads are at each activity. Its clocks run while any is, so
//! no time grows with the count of partitions, and none exceeds that of the run.

use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Busy,
    /// Waiting for a database, or for a server of files.
    Server,
    /// Waiting for another run to let go of a table.
    Lock,
    /// Waiting for a later stage to take rows.
    Output,
    /// Waiting for rows.
    Input,
}

const ACTIVITIES: usize = 5;

/// What a stage has taken so far. This is a part of the report's format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub busy_seconds: f64,
    pub input_wait_seconds: f64,
    pub output_wait_seconds: f64,
    pub lock_wait_seconds: f64,
    pub server_wait_seconds: f64,
    /// The most that it has held of the memory budget.
    pub peak_memory_bytes: u64,
    pub spilled_bytes: u64,
}

impl Usage {
    /// The larger of each figure.
    fn max(self, other: Self) -> Self {
        Self {
            busy_seconds: self.busy_seconds.max(other.busy_seconds),
            input_wait_seconds: self.input_wait_seconds.max(other.input_wait_seconds),
            output_wait_seconds: self.output_wait_seconds.max(other.output_wait_seconds),
            lock_wait_seconds: self.lock_wait_seconds.max(other.lock_wait_seconds),
            server_wait_seconds: self.server_wait_seconds.max(other.server_wait_seconds),
            peak_memory_bytes: self.peak_memory_bytes.max(other.peak_memory_bytes),
            spilled_bytes: self.spilled_bytes.max(other.spilled_bytes),
        }
    }
}

/// The meters of a run, by stage.
#[derive(Debug, Default)]
pub struct Meters(Mutex<HashMap<String, Arc<Meter>>>);

impl Meters {
    pub fn of(&self, stage: &str) -> Arc<Meter> {
        let new = || Arc::new(Meter { stage: stage.to_owned(), ..Meter::default() });
        self.0.lock().entry(stage.to_owned()).or_insert_with(new).clone()
    }
}

#[derive(Debug, Default)]
pub struct Meter {
    stage: String,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// By activity, how many threads and tasks are at it.
    counts: [usize; ACTIVITIES],
    /// By activity, up to `since`.
    times: [Duration; ACTIVITIES],
    since: Option<Instant>,
    memory_bytes: u64,
    peak_memory_bytes: u64,
    spilled_bytes: u64,
    of_workers: Usage,
}

impl State {
    /// Brings the clocks up to `now`. While one thread of a stage gets on, the others often wait for it, so a wait for a
    /// link counts only while nothing else happens. Rows that cannot leave keep new ones from being taken, so a wait for
    /// the output is the cause where there are both.
    fn advance(&mut self, now: Instant) {
        use Activity::{Busy, Input, Lock, Output, Server};
        let elapsed = self.since.replace(now).map_or(Duration::ZERO, |since| now.saturating_duration_since(since));
        let is_at = |activity: &Activity| self.counts[*activity as usize] > 0;
        let own = [Busy, Server, Lock].into_iter().filter(is_at);
        let link = [Output, Input].into_iter().find(is_at).filter(|_| own.clone().next().is_none());
        for activity in own.chain(link) {
            self.times[activity as usize] += elapsed;
        }
    }

    fn usage(&self) -> Usage {
        let seconds = |activity: Activity| self.times[activity as usize].as_millis() as f64 / 1000.0;
        let own = Usage {
            busy_seconds: seconds(Activity::Busy),
            input_wait_seconds: seconds(Activity::Input),
            output_wait_seconds: seconds(Activity::Output),
            lock_wait_seconds: seconds(Activity::Lock),
            server_wait_seconds: seconds(Activity::Server),
            peak_memory_bytes: self.peak_memory_bytes,
            spilled_bytes: self.spilled_bytes,
        };
        own.max(self.of_workers)
    }
}

thread_local! {
    static CURRENT: RefCell<Option<Counted>> = const { RefCell::new(None) };
}

impl Meter {
    /// That of the stage which this thread works for.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(|current| current.as_ref().map(|counted| counted.meter.clone()))
    }

    pub fn stage(&self) -> &str {
        &self.stage
    }

    /// Has this thread work for the stage until the result is dropped.
    pub fn enter(self: &Arc<Self>, activity: Activity) -> MeterGuard {
        let before = CURRENT.replace(Some(self.count(activity)));
        MeterGuard { before: before.map(|counted| (counted.meter.clone(), counted.activity)), thread: PhantomData }
    }

    /// Counts an activity that belongs to no thread, such as a task's wait, until the result is dropped.
    pub fn count(self: &Arc<Self>, activity: Activity) -> Counted {
        self.change(|counts| counts[activity as usize] += 1);
        Counted { meter: self.clone(), activity }
    }

    fn change(&self, change: impl FnOnce(&mut [usize; ACTIVITIES])) {
        let mut state = self.state.lock();
        state.advance(Instant::now());
        change(&mut state.counts);
    }

    pub fn reserve(&self, bytes: usize) {
        let mut state = self.state.lock();
        state.memory_bytes += bytes as u64;
        state.peak_memory_bytes = state.peak_memory_bytes.max(state.memory_bytes);
    }

    pub fn release(&self, bytes: usize) {
        let mut state = self.state.lock();
        state.memory_bytes = state.memory_bytes.saturating_sub(bytes as u64);
    }

    /// Takes in what the stage has used on a worker. Each figure is that of the machine with the most.
    pub fn absorb(&self, usage: Usage) {
        let mut state = self.state.lock();
        state.of_workers = state.of_workers.max(usage);
    }

    pub fn usage(&self) -> Usage {
        let mut state = self.state.lock();
        state.advance(Instant::now());
        state.usage()
    }
}

#[must_use]
pub struct Counted {
    meter: Arc<Meter>,
    activity: Activity,
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.meter.change(|counts| counts[self.activity as usize] -= 1);
    }
}

/// When it is dropped, the thread goes back to what it was doing.
#[must_use]
pub struct MeterGuard {
    before: Option<(Arc<Meter>, Activity)>,
    /// It must be dropped on the thread that made it.
    thread: PhantomData<*const ()>,
}

impl Drop for MeterGuard {
    fn drop(&mut self) {
        CURRENT.set(self.before.take().map(|(meter, activity)| meter.count(activity)));
    }
}

/// Says what this thread does for its stage, until the result is dropped.
#[must_use]
pub fn doing(activity: Activity) -> Option<MeterGuard> {
    Meter::current().map(|meter| meter.enter(activity))
}

/// For a thread that waits for another of its stage.
pub fn idle<T>(wait: impl FnOnce() -> T) -> T {
    let _waiting = doing(Activity::Input);
    wait()
}

/// Has `work` count for this thread's stage on whichever thread does it.
pub fn inherit<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let meter = Meter::current();
    move || {
        let _entered = meter.map(|meter| meter.enter(Activity::Busy));
        work()
    }
}

/// Counts bytes that this thread's stage has written to the spill folder.
pub fn spilled(bytes: usize) {
    let Some(meter) = Meter::current() else { return };
    let is_first = {
        let mut state = meter.state.lock();
        state.spilled_bytes += bytes as u64;
        state.spilled_bytes == bytes as u64
    };
    if is_first {
        tracing::debug!("began to spill");
    }
}

#[cfg(test)]
mod tests {
    use super::Activity::{Busy, Input, Lock, Output, Server};
    use super::*;

    /// The seconds of each activity after one second in which threads are at `activities`.
    fn after_a_second(activities: &[Activity]) -> [u64; ACTIVITIES] {
        let start = Instant::now();
        let mut state = State { since: Some(start), ..State::default() };
        for activity in activities {
            state.counts[*activity as usize] += 1;
        }
        state.advance(start + Duration::from_secs(1));
        state.times.map(|time| time.as_secs())
    }

    #[test]
    fn a_wait_for_a_link_counts_only_while_nothing_else_happens() {
        assert_eq!(after_a_second(&[Busy, Busy, Input, Output]), [1, 0, 0, 0, 0]);
        assert_eq!(after_a_second(&[Busy, Server, Lock]), [1, 1, 1, 0, 0]);
        assert_eq!(after_a_second(&[Input, Output]), [0, 0, 0, 1, 0]);
        assert_eq!(after_a_second(&[Input, Input]), [0, 0, 0, 0, 1]);
        assert_eq!(after_a_second(&[]), [0; ACTIVITIES]);
    }

    #[test]
    fn a_thread_counts_for_one_stage_at_a_time() {
        let meters = Meters::default();
        let counts = |stage: &str| meters.of(stage).state.lock().counts;
        let outer = meters.of("write").enter(Busy);
        let waiting = doing(Input);
        let inner = meters.of("read").enter(Busy);
        spilled(7);
        assert_eq!([counts("write"), counts("read")], [[0; ACTIVITIES], [1, 0, 0, 0, 0]]);
        drop(inner);
        assert_eq!([counts("write"), counts("read")], [[0, 0, 0, 0, 1], [0; ACTIVITIES]]);
        drop(waiting);
        drop(outer);
        assert!(Meter::current().is_none() && counts("write") == [0; ACTIVITIES]);
        assert_eq!(meters.of("read").usage().spilled_bytes, 7);
    }
}
