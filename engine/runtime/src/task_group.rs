//! The threads and tasks of a run. The first to fail stops them all.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use datafusion_execution::TaskContext;
use futures::FutureExt;
use longshore_model::context::Context;
use longshore_model::metrics::{self, Activity, Meter, MeterGuard};
use longshore_model::{Error, Result};
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::flow::{Gate, spill};

/// How long a failed run waits for its threads. One that reads a pipe may never notice that it should stop.
const GRACE: Duration = Duration::from_millis(300);
/// The same for threads that write, whose work has to be over before it is rolled back.
const WRITERS_GRACE: Duration = Duration::from_secs(30);

/// Starts workers. The run lasts until each of them, and each clone of this, is gone.
#[derive(Clone)]
pub struct TaskGroup {
    pub context: Arc<Context>,
    pub task_context: Arc<TaskContext>,
    /// That of the stage whose errors these are.
    pub meter: Option<Arc<Meter>>,
    runtime: Handle,
    errors: UnboundedSender<Error>,
    writers: Arc<AtomicUsize>,
    all_started: Gate,
}

impl TaskGroup {
    pub fn for_stage(&self, stage: &str) -> Self {
        Self { meter: Some(self.context.meters.of(stage)), ..self.clone() }
    }

    /// Counts this thread as busy with the stage, until the result is dropped.
    pub fn enter(&self) -> Option<MeterGuard> {
        self.meter.as_ref().map(|meter| meter.enter(Activity::Busy))
    }

    /// For work that computes and never blocks.
    pub fn spawn_task(&self, work: impl Future<Output = Result<()>> + Send + 'static) {
        let task_group = self.clone();
        self.runtime.spawn(async move {
            let mut work = pin!(AssertUnwindSafe(work).catch_unwind());
            let outcome = poll_fn(|cx| {
                let _entered = task_group.enter();
                work.as_mut().poll(cx)
            });
            let outcome = outcome.await;
            task_group.report(outcome);
        });
    }

    /// A task that waits for something outside the run, and so would not notice by itself that it should stop.
    pub fn spawn_stoppable(&self, work: impl Future<Output = Result<()>> + Send + 'static) {
        let cancel = self.context.cancel.child_token();
        self.spawn_task(
            async move { cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::cancelled())) },
        );
    }

    pub fn spawn_thread(&self, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        let task_group = self.clone();
        let thread = std::thread::Builder::new().name(self.stage().unwrap_or("engine").to_owned());
        let work = move || {
            let entered = task_group.enter();
            let outcome = catch_unwind(AssertUnwindSafe(work));
            drop(entered);
            task_group.report(outcome);
        };
        match thread.spawn(work) {
            Ok(_detached) => Ok(()),
            Err(error) => Err(Error::new(format!("cannot start a thread: {error}")).help("lower --partitions")),
        }
    }

    /// Work that waits for its turn takes no thread meanwhile.
    pub fn spawn_thread_after(
        &self,
        turn: Option<Gate>,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let Some(turn) = turn else { return self.spawn_thread(work) };
        let task_group = self.clone();
        self.spawn_task(
            async move { turn.opened(&task_group.context).await.and_then(|()| task_group.spawn_thread(work)) },
        );
        Ok(())
    }

    /// A thread that a rollback waits for. It starts only once every stage has, so no read sees what it writes.
    pub fn spawn_writer(&self, turn: Option<Gate>, work: impl FnOnce() -> Result<()> + Send + 'static) {
        struct Counted(Arc<AtomicUsize>);
        impl Drop for Counted {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::SeqCst);
            }
        }
        let task_group = self.clone();
        self.spawn_task(async move {
            for gate in turn.iter().chain([&task_group.all_started]) {
                gate.opened(&task_group.context).await?;
            }
            task_group.writers.fetch_add(1, Ordering::SeqCst);
            let counted = Counted(task_group.writers.clone());
            let context = task_group.context.clone();
            task_group.spawn_thread(move || {
                let _counted = counted;
                context.check_cancelled().and_then(|()| work())
            })
        });
    }

    fn stage(&self) -> Option<&str> {
        self.meter.as_deref().map(Meter::stage)
    }

    fn report(self, outcome: std::thread::Result<Result<()>>) {
        if let Err(error) = outcome.unwrap_or_else(|_| Err(Error::internal("a worker panicked"))) {
            // No one listens once the run has been given up.
            let _ = self.errors.send(self.stage().into_iter().fold(error, |error, stage| error.in_stage(stage)));
        }
    }
}

/// Runs `start` and all that it starts. The error is the first cause, not one of its consequences.
pub fn supervise(context: &Arc<Context>, start: impl FnOnce(&TaskGroup) -> Result<()> + Send + 'static) -> Result<()> {
    supervise_with(context, Error::internal("a link ended early, and no stage said why"), start)
}

/// `unexplained` is the error where only consequences were reported.
pub fn supervise_with(
    context: &Arc<Context>,
    unexplained: Error,
    start: impl FnOnce(&TaskGroup) -> Result<()> + Send + 'static,
) -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = (Builder::new_multi_thread().worker_threads(cores.min(context.limits.partitions + 1)))
        .thread_name("partitions")
        .enable_time()
        .build()
        .map_err(|error| Error::new(format!("cannot start the engine's threads: {error}")))?;
    let (errors, mut reported) = unbounded_channel();
    let writers = Arc::new(AtomicUsize::new(0));
    let task_group = TaskGroup {
        context: context.clone(),
        task_context: spill::task_context(context)?,
        meter: None,
        runtime: runtime.handle().clone(),
        errors,
        writers: writers.clone(),
        all_started: Gate::default(),
    };
    let starter = task_group.clone();
    task_group.spawn_thread(move || start(&starter).map(|()| starter.all_started.open()))?;
    drop(task_group);

    let outcome = runtime.block_on(first_cause(&mut reported, unexplained, context));
    if outcome.is_err() {
        context.cancel.cancel();
        let cancelled_at = Instant::now();
        let grace = || if writers.load(Ordering::SeqCst) > 0 { WRITERS_GRACE } else { GRACE };
        while !reported.is_closed() && cancelled_at.elapsed() < grace() {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    runtime.shutdown_background();
    outcome
}

async fn first_cause(reported: &mut UnboundedReceiver<Error>, unexplained: Error, context: &Context) -> Result<()> {
    let mut outcome = Ok(());
    while let Some(error) = context.cancel.run_until_cancelled(reported.recv()).await.ok_or_else(Error::cancelled)? {
        if !error.is_cancelled() {
            return Err(error);
        }
        outcome = Err(unexplained.clone());
    }
    context.check_cancelled().and(outcome)
}

/// Waits on a thread of our own, also inside a driver's runtime, whose budget for tasks must not apply.
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    let _waiting = metrics::doing(Activity::Input);
    futures::executor::block_on(tokio::task::unconstrained(future))
}

#[cfg(test)]
mod tests {
    use longshore_model::context::Limits;

    use super::*;
    use crate::flow::channel;

    fn context() -> Arc<Context> {
        Arc::new(Context::new(Limits::new(1 << 20, 2, 1, None)))
    }

    #[test]
    fn the_cause_is_reported_though_its_consequence_comes_first() {
        let outcome = supervise(&context(), |task_group| {
            let (noticed, has_noticed) = std::sync::mpsc::channel::<()>();
            let (outlet, rows) = channel::<()>(&task_group.context);
            task_group.spawn_thread(move || {
                wait(futures::TryStreamExt::try_collect::<()>(rows)).inspect_err(|_| drop(noticed))
            })?;
            task_group.for_stage("culprit").spawn_thread(move || {
                drop(outlet);
                has_noticed.recv().unwrap_err();
                Err(Error::new("the cause"))
            })
        });
        let error = outcome.unwrap_err();
        assert_eq!((error.stage(), error.message()), (Some("culprit"), "the cause"));
    }

    #[test]
    fn a_panic_fails_the_run_and_a_stuck_reader_does_not_hold_it() {
        let (_never, stuck) = std::sync::mpsc::channel::<()>();
        let outcome = supervise(&context(), move |task_group| {
            task_group.spawn_thread(move || stuck.recv().map_err(Error::new))?;
            task_group.spawn_task(async { panic!("on purpose") });
            Ok(())
        });
        assert!(outcome.unwrap_err().message().contains("panicked"));
    }
}
