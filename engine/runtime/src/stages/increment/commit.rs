//! Storing the watermark that a run has reached.
//!
//! Where it is kept in the database of all its targets, it commits with their rows. Otherwise it is marked as unsettled
//! before anything is published and moves after all else has committed, so the next run knows of a crash in between.

use std::cmp::Ordering;
use std::sync::Arc;

use longshore_model::connector::{CommitFailure, CommitPhase, Transaction};
use longshore_model::destination::Destination;
use longshore_model::messages::Code;
use longshore_model::state::Record;
use longshore_model::watermark::{Targets, Watermark};
use longshore_model::{Error, Result};

use super::Increment;
use crate::tally::Tally;

pub struct MoveWatermark {
    pub increment: Arc<Increment>,
    /// The targets that keep their rows and the dated files, by their stored names. One that is empty now has the counts of its stage.
    pub targets: Vec<(String, Option<Arc<Tally>>)>,
    /// The appending targets that a job without a watermark has found empty.
    pub found_empty: Vec<Arc<Destination>>,
}

impl MoveWatermark {
    fn watermark(&self) -> &Watermark {
        &self.increment.watermark
    }

    fn moved(&self) -> Record {
        let found = &self.watermark().entry.record;
        let mut moved = match self.increment.progress.lock().reached.clone() {
            Some((value, recent)) => found.settled_at(value, Some(recent)),
            None => found.settled_at(found.value.clone(), found.recent.clone()),
        };
        let has_rows = |tally: &Option<Arc<Tally>>| tally.as_ref().is_none_or(|tally| tally.counts().rows_out > 0);
        moved.filled = self.targets.iter().filter(|(_, tally)| has_rows(tally)).map(|(name, _)| name.clone()).collect();
        moved.level.clear();
        moved
    }

    /// Follows the commit of the rows. A target that cannot be asked is simply not checked by the next run.
    fn with_level_targets(&self, moved: Record) -> Record {
        let watermark = self.watermark();
        let Some(mark) = moved.value.as_ref().filter(|_| watermark.options.targets == Targets::Kept) else {
            return moved;
        };
        let is_level = |target: &&Arc<Destination>| match self.has_delivered() {
            _ if !target.keeps_rows() || target.sql_removes_rows => false,
            true => matches!(self.increment.compare_target(target, mark), Ok(Some(Ordering::Equal))),
            false => watermark.entry.record.level.contains(&watermark.stored_name(target)),
        };
        let level =
            watermark.destinations.iter().filter(is_level).map(|target| watermark.stored_name(target)).collect();
        Record { level, ..moved }
    }

    fn has_delivered(&self) -> bool {
        let progress = self.increment.progress.lock();
        progress.new_rows + progress.overlap.delivered + progress.old.delivered + progress.nulls.delivered > 0
    }

    fn warn_unless(&self, stored: Result<()>) {
        if let Err(error) = stored {
            self.watermark().context.warnings.add(&self.increment.stage.name, Code::WatermarkNotSaved, error);
        }
    }
}

impl Transaction for MoveWatermark {
    fn describe(&self) -> String {
        self.watermark().entry.record.describe()
    }

    fn phase(&self) -> CommitPhase {
        let Watermark { entry, destinations, .. } = self.watermark();
        // So a failure of a later transaction reports truly that the watermark has moved.
        if entry.commits_with(destinations) { CommitPhase::Database } else { CommitPhase::Afterwards }
    }

    fn begin(&mut self) -> Result<()> {
        // The job has the locks of its tables by now.
        for target in &self.found_empty {
            if target.contents.has_rows()? {
                return Err(Error::new(format!(
                    "another run has filled {} since this one found it empty",
                    target.full_name()
                ))
                .help("runs on several hosts share their watermarks if the job has `state`")
                .in_stage(&target.stage));
            }
        }
        self.increment.hold_back().map_err(|error| error.at("incremental").in_stage(&self.increment.stage.name))?;
        let Watermark { entry, destinations, .. } = self.watermark();
        if destinations.iter().any(|target| target.publishes_early()) {
            entry.write(&entry.record.unsettled(None, None))?;
        }
        Ok(())
    }

    fn before_prepare(&mut self) -> Result<()> {
        let Watermark { entry, destinations, .. } = self.watermark();
        let moved = self.moved();
        if entry.commits_with(destinations) {
            entry.write_by_commit(&moved, destinations)
        } else if self.has_delivered() {
            entry.write_by_commit(&entry.record.unsettled(moved.value, moved.recent), destinations)
        } else {
            Ok(())
        }
    }

    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self) -> Result<(), CommitFailure> {
        let Watermark { entry, destinations, .. } = self.watermark();
        let moved = self.with_level_targets(self.moved());
        if !entry.commits_with(destinations) {
            entry.write(&moved).map_err(CommitFailure::NotCommitted)?;
        } else if !moved.level.is_empty() {
            // The watermark has committed with the rows. Without this, the next run only does not compare the targets.
            let _ = entry.write(&moved);
        }
        self.warn_unless(entry.remove_former());
        Ok(())
    }

    fn roll_back(&mut self) -> Option<String> {
        None
    }

    fn after_clean_failure(&mut self) {
        self.warn_unless(self.watermark().entry.restore());
    }
}
