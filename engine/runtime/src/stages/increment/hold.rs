//! Holding the next run's start back for the source's open transactions, whose rows may commit below the watermark.

use chrono::{DateTime, SubsecRound, Utc};
use longshore_model::state::OpenWriters;
use longshore_model::watermark::Activity;
use longshore_model::{DataType, Result};

use super::Increment;
use super::advance::Start;

impl Increment {
    /// Called before the read takes its snapshot.
    pub(super) fn hold_back(&self) -> Result<()> {
        let Some(Activity { greatest, writers, oldest_start }) =
            self.watermark.probe.activity(self.watermark.floor.as_ref())?
        else {
            return Ok(());
        };
        let record = &self.watermark.entry.record;
        let start_at = |text: Option<&String>| text.map(|text| self.point(text)).transpose();
        let present_start = start_at(record.read_from())?;
        let greatest = greatest.map(|greatest| greatest.or_else(|| record.value.clone()));

        let mut limits = Vec::<Start>::new();
        if let Some(greatest) = &greatest {
            limits.push(start_at(greatest.as_ref())?);
        }
        if let Some(time) = oldest_start.and_then(|start| self.as_value(start)) {
            limits.push(start_at(Some(&time))?);
        }
        if !writers.is_empty() {
            // Nothing shows which values they have written. They are above what was there before they began.
            let earlier = record.recent.as_ref().and_then(|recent| recent.open_writers.as_ref());
            let have_ended = |earlier: &&OpenWriters| !earlier.transactions.iter().any(|one| writers.contains(one));
            limits.push(match earlier.filter(have_ended) {
                Some(earlier) => start_at(earlier.greatest.as_ref())?,
                None => present_start.clone(),
            });
        }

        let mut progress = self.progress.lock();
        // Of the rows below its present start, the watermark no longer knows which it has delivered.
        progress.advance.hold = limits.into_iter().min().map(|limit| limit.max(present_start));
        let greatest = greatest.unwrap_or_else(|| record.value.clone());
        progress.open_writers = (!writers.is_empty()).then_some(OpenWriters { transactions: writers, greatest });
        Ok(())
    }

    /// The least value that the column has in a row which is stamped with `time`.
    fn as_value(&self, time: DateTime<Utc>) -> Option<String> {
        // A column may keep whole seconds only.
        let time = time.trunc_subsecs(0);
        let local = time.with_timezone(&self.stage.context.zone).naive_local();
        match self.watermark.column.data_type {
            DataType::Date => Some(local.date().to_string()),
            DataType::Timestamp => Some(local.to_string()),
            DataType::TimestampTz => Some(format!("{}+00:00", time.naive_utc())),
            _ => None,
        }
    }
}
