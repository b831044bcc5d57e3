//! Running the steps of a sequence or of one pass of a loop, each on a thread, as soon as its triggers fire.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;

use longshore_expr::Scope;
use longshore_model::context::CancellationToken;
use longshore_model::messages::Level;
use longshore_model::{DataType, Error, Result};

use super::activities::HANDLER;
use super::attempts::Task;
use super::outcome::{Outcome, StepStatus};
use super::plan::{Block, Step};
use super::running::Run;
use super::triggers::{State, TriggerDecision};
use super::values::{Known, Time, context_for, evaluate};
use crate::report::Status;
use crate::waiting::TICK;

struct StepScheduler<'a> {
    run: &'a Run<'a>,
    block: &'a Block<'a>,
    prefix: &'a str,
    stop: &'a CancellationToken,
    /// The whole block is owed to a failure.
    is_astray: bool,
    states: Vec<State>,
    known: Known,
    /// What an exception handler gives, once a step has failed that nothing waits to fail.
    exception: Option<Outcome>,
    outcome: Outcome,
}

impl Run<'_> {
    /// A failure's error starts with its step's key.
    pub fn block(
        &self,
        block: &Block,
        prefix: &str,
        known: Known,
        is_astray: bool,
        stop: &CancellationToken,
    ) -> Outcome {
        let (states, (ends, ended)) = (vec![State::Waiting; block.steps.len()], mpsc::channel());
        let mut scheduler = StepScheduler {
            run: self,
            block,
            prefix,
            stop,
            is_astray,
            states,
            known,
            exception: None,
            outcome: Outcome::default(),
        };
        thread::scope(|scope| {
            while !scheduler.is_over() {
                let mut is_at_rest = true;
                for &at in &block.order {
                    let Some((task, is_astray)) = scheduler.decide(at, &mut is_at_rest) else { continue };
                    let ends = ends.clone();
                    let work = move || {
                        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| task.perform()));
                        let outcome =
                            outcome.unwrap_or_else(|_| Outcome::of_error(&Error::internal("a step panicked")));
                        ends.send((at, outcome, is_astray)).is_ok()
                    };
                    if let Err(error) = thread::Builder::new().spawn_scoped(scope, work) {
                        scheduler.end_running(at, Outcome::of_error(&Error::new(error)), is_astray);
                    }
                }
                if is_at_rest {
                    scheduler.give_up_handlers();
                } else if !scheduler.is_over()
                    && let Ok((at, outcome, is_astray)) = ended.recv_timeout(TICK)
                {
                    scheduler.end_running(at, outcome, is_astray);
                }
            }
        });
        scheduler.outcome
    }
}

impl<'a> StepScheduler<'a> {
    fn is_over(&self) -> bool {
        self.states.iter().all(|state| matches!(state, State::Ended(..)))
    }

    fn task(&self, at: usize, is_astray: bool) -> Task<'a> {
        let step = &self.block.steps[at];
        let key = format!("{}{}", self.prefix, step.spec.name);
        let context = self.run.context.clone();
        Task {
            run: self.run,
            step,
            key,
            context,
            known: Known::new(),
            is_astray: is_astray || self.is_astray,
            stop: self.stop.clone(),
        }
    }

    /// Ends a step that need not run, or gives its task. Clears `is_at_rest` if anything more can come of it.
    fn decide(&mut self, at: usize, is_at_rest: &mut bool) -> Option<(Task<'a>, bool)> {
        let step = &self.block.steps[at];
        *is_at_rest &= !matches!(self.states[at], State::Running);
        let verdict = match (&self.states[at], step.kind.name) {
            (State::Running | State::Ended(..), _) => None,
            _ if self.stop.is_cancelled() => Some(TriggerDecision::Skip(true)),
            (_, HANDLER) => self.exception.as_ref().map(|_| TriggerDecision::Start(true)),
            _ => self.block.verdict(at, &self.states),
        };
        let (TriggerDecision::Start(is_astray) | TriggerDecision::Skip(is_astray)) = *verdict.as_ref()?;
        let mut task = self.task(at, is_astray);
        // A handler that comes earlier in the order may have something to do now.
        *is_at_rest = false;
        let settled = task.restored().or_else(|| {
            match matches!(verdict, Some(TriggerDecision::Start(_))).then(|| self.meets_when(step)) {
                Some(Ok(true)) => None,
                Some(Err(error)) => Some(task.settle(Outcome::of_error(&error))),
                _ => Some(task.settle(Outcome::of(StepStatus::Skipped))),
            }
        });
        if let Some(outcome) = settled {
            if self.stop.is_cancelled() && self.outcome.has_succeeded() && outcome.status == StepStatus::Skipped {
                self.outcome = Outcome::of(StepStatus::Stopped);
            }
            self.end(at, outcome, is_astray);
            return None;
        }
        if step.kind.takes_a_place {
            self.run.free_places.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(1)).ok()?;
        }
        task.known = self.known.clone();
        task.known.extend(
            self.exception.clone().filter(|_| step.kind.name == HANDLER).map(|own| (HANDLER.to_owned(), Arc::new(own))),
        );
        self.states[at] = State::Running;
        Some((task, is_astray))
    }

    fn meets_when(&self, step: &Step) -> Result<bool> {
        let Some(when) = &step.common.when else { return Ok(true) };
        // The values in its other options may exist only if this holds.
        let context =
            context_for(step.spec, Some("when"), &self.known, Time::Running, self.run.context, self.stop.clone())?;
        Ok(evaluate(&Scope::new(&context, &[]).condition(when)?)?.is_true())
    }

    fn end_running(&mut self, at: usize, outcome: Outcome, is_astray: bool) {
        self.run.free_places.fetch_add(self.block.steps[at].kind.takes_a_place.into(), SeqCst);
        self.end(at, outcome, is_astray);
    }

    fn end(&mut self, at: usize, outcome: Outcome, is_astray: bool) {
        let step = &self.block.steps[at];
        let error = outcome.error.clone().unwrap_or_default();
        let key = format!("{}{}", self.prefix, step.spec.name);
        let has_failed = outcome.status == StepStatus::Failed;
        let is_fatal = has_failed && !step.common.may_fail;
        if is_fatal && !step.is_handled && self.exception.is_none() {
            self.exception =
                Some(Outcome::default().with("step", DataType::Text, &key).with("error", DataType::Text, &error));
        } else if has_failed && !is_fatal {
            self.run.tell(Level::Warning, &key, "it failed, and the sequence goes on");
        }
        let own = &mut self.outcome;
        // Also of a step that was stopped, or its loop would be tried again after a time-out.
        let is_in_doubt = own.may_have_committed()
            || ((is_fatal || outcome.status == StepStatus::Stopped) && outcome.may_have_committed());
        match outcome.status {
            _ if is_fatal && own.status != StepStatus::Failed => {
                let has_key = !step.inside.steps.is_empty() && error.starts_with(&format!("{key}["));
                *own = Outcome::failed(outcome.exit_status, if has_key { error } else { format!("{key}: {error}") });
            }
            StepStatus::Stopped if own.has_succeeded() => own.status = StepStatus::Stopped,
            StepStatus::Failed | StepStatus::Warnings if own.status == StepStatus::Ok => {
                own.status = StepStatus::Warnings
            }
            _ => {}
        }
        if is_in_doubt {
            own.exit_status = Status::PartlyCommitted as i32;
        }
        let outcome = Arc::new(outcome);
        self.known.insert(step.spec.name.clone(), outcome.clone());
        self.states[at] = State::Ended(outcome, is_astray || is_fatal);
    }

    /// When nothing is left that could fail.
    fn give_up_handlers(&mut self) {
        for at in (0..self.states.len()).filter(|at| self.block.steps[*at].kind.name == HANDLER) {
            if matches!(self.states[at], State::Waiting) {
                self.end(at, self.task(at, false).settle(Outcome::of(StepStatus::Skipped)), false);
            }
        }
    }
}
