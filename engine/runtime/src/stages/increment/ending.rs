//! What is judged when an incremental source has been read to its end. Each failure here keeps a row from being missed.

use longshore_model::messages::Code;
use longshore_model::state::{Recent, shell_word};
use longshore_model::{DataType, Error, Result, names};

use super::fingerprint::{self, MOST_LISTED};
use super::reread::{Doubt, Known, Reread};
use super::{Increment, Progress, may_append, takes_rows_twice};

/// Most rows that leave never come back, so only this many are remembered.
const MOST_AWAY: usize = 10_000;

impl Increment {
    pub fn finish(&self) -> Result<()> {
        let progress = &mut *self.progress.lock();
        self.warn_of_nulls(&progress.nulls);
        self.judge(progress).map_err(|error| error.at("incremental"))?;
        // A source may be empty for a while, as when it is being reloaded. Its rows are the same ones afterwards.
        if progress.new_rows + progress.overlap.delivered + progress.old.seen + progress.nulls.seen == 0 {
            return Ok(());
        }
        let value = progress.advance.highest.as_ref().map(|highest| highest.text.clone());
        let (from, rows) = progress.advance.next_start();
        // A delivered row that is away for a while is not new when it is back.
        let has_same_start = from.as_ref().map(|from| &from.text) == self.watermark.entry.record.read_from();
        let has_same_keys = self.knows_rows_by_key && self.stored_fingerprinter.as_ref() == Some(&self.fingerprinter);
        for (last, next, is_read_again) in
            [(&progress.old, &mut *rows, has_same_start), (&progress.nulls, &mut progress.next_nulls, true)]
        {
            if let Some(unseen) = last.known.unseen().filter(|_| is_read_again && has_same_keys) {
                let mut unseen = fingerprint::each(unseen);
                unseen.truncate(MOST_AWAY);
                next.add(unseen.len(), &unseen);
            }
        }
        let overlap =
            self.next_overlap.lock().take().map(|next| next.finish(&from, &self.watermark, |text| self.point(text)));
        let (columns, types) = self.fingerprinter.columns().into_iter().unzip();
        let recent = Recent {
            overlap: overlap.transpose()?.flatten(),
            from: from.map(|from| from.text),
            columns,
            types,
            rows: rows.stored(),
            nulls: (!self.watermark.options.skips_nulls()).then(|| progress.next_nulls.stored()),
            open_writers: progress.open_writers.clone(),
        };
        progress.reached = Some((value, recent));
        Ok(())
    }

    fn judge(&self, progress: &Progress) -> Result<()> {
        let name = &self.watermark.column.name;
        if let Some(highest) =
            progress.advance.highest.as_ref().filter(|top| self.watermark.is_in_the_future(&top.text))
        {
            return Err(Error::new(format!(
                "a row has {} in {name:?}, which is in the future, so later runs would miss every row up to then",
                highest.text
            ))
            .help("correct that row in the source, or set `allow_future` if the column does run ahead of the clock"));
        }
        if let Some(mark) =
            self.mark.as_ref().filter(|_| !progress.has_reached_mark && !self.watermark.options.allow_decrease)
            && self.watermark.probe.is_below(&self.watermark.floor_at(mark.text.clone(), true))?
        {
            let set = self.command("set");
            let reset = self.command("reset");
            return Err(Error::new(format!(
                "the watermark {} is above every {name:?} of the source, so new rows below it would be missed",
                mark.text
            ))
            .help(format!(
                "with this run's parameters, run {set} VALUE with the last value that the targets have from the source \
                 as it is now, or empty the targets and run {reset}; if its newest rows were deleted and their values \
                 are never used again, set `allow_decrease`"
            )));
        }
        if progress.open_writers.is_some() && progress.advance.held.is_too_long() && !takes_rows_twice(&self.watermark)
        {
            return Err(Error::new(format!(
                "a transaction is still writing to the source, and its rows could not be found later among more than \
                 {MOST_LISTED} others"
            ))
            .help("run the job again when that transaction has ended, or give its targets a keyed `method`"));
        }
        let mark = self.mark.as_ref().map_or("", |mark| mark.text.as_str());
        // One row at a number or a time is no tie, so another row at that very value is the same one, changed.
        let has_ties = progress.old.seen > 1 || self.watermark.column.data_type == DataType::Date;
        let has_greater = progress.new_rows > 0;
        if let Some((doubt, value)) = progress.overlap.doubt() {
            self.judge_reread(Some(doubt), &format!("with {value} in {name:?}"))?;
        }
        self.judge_reread(progress.old.doubt(has_greater && has_ties), &format!("up to {mark} in {name:?}"))?;
        self.judge_reread(progress.nulls.doubt(has_greater), &format!("with NULL in {name:?}"))?;

        if let Some(target) = progress.conflicts.iter().find(|conflicts| conflicts.has_any()) {
            let harm = if target.replaces_groups {
                "replace the other rows of its group"
            } else {
                "overwrite a newer row of its key"
            };
            return Err(Error::new(format!(
                "a row has come late, with up to {mark} in {name:?}, and by itself it would {harm} in {:?}",
                target.stage
            ))
            .help("set a `lookback` that reaches such rows, so that the others come again with them; a target that appends then needs a job of its own"));
        }

        let is_first_run = self.watermark.entry.record.is_blank();
        let is_undecided = self.watermark.options.skip_nulls.is_none() && may_append(&self.watermark);
        if is_undecided && !is_first_run && progress.nulls.delivered > 0 {
            return Err(Error::new(format!(
                "a new row has NULL in {name:?}: left out it may never arrive, and appended it would come again with its value"
            ))
            .help("set `skip_nulls` to true if such rows get a value later, or to false if they keep their NULL"));
        }
        Ok(())
    }

    /// `which` goes on from "the rows".
    fn judge_reread(&self, doubt: Option<Doubt>, which: &str) -> Result<()> {
        let (message, prevention) = match doubt {
            None => return Ok(()),
            Some(Doubt::NotListed(count)) => (
                format!(
                    "{} came among the rows {which}, and cannot be found: those were more than {MOST_LISTED}, or had \
                     other columns or types",
                    names::counted(count, "new row")
                ),
                "choose a finer column, leave out the day that is not over with `where`, or give a keyed `method` a `lookback`",
            ),
            Some(Doubt::NoKey) => (
                format!("among the rows {which}, some are new and others have changed, and nothing tells which"),
                "set `keys` to the columns that identify a row",
            ),
        };
        let mark = self.mark.as_ref().map_or_else(|| "VALUE".to_owned(), |mark| shell_word(&mark.text));
        Err(Error::new(message).help(format!(
            "bring the targets up to date with those rows, and run {} {mark} with this run's parameters; \
             so that it does not happen again, {prevention}",
            self.command("set")
        )))
    }

    fn warn_of_nulls(&self, nulls: &Reread) {
        let (count, outcome) = match nulls.known {
            Known::DeliverNone if self.watermark.options.skips_nulls() => return,
            Known::DeliverNone => (nulls.seen, "they count as loaded, since nothing shows them to be new"),
            _ if self.watermark.options.skips_nulls() => (nulls.delivered, "later runs will not read such rows"),
            _ => (nulls.delivered, "each run reads all such rows again, to find the new ones"),
        };
        if count > 0 {
            let warning =
                format!("{:?} is NULL in {}; {outcome}", self.watermark.column.name, names::counted(count, "row"));
            self.stage.context.warnings.add(&self.stage.name, Code::NullWatermark, warning);
        }
    }

    fn command(&self, verb: &str) -> String {
        self.stage.context.state.command(verb, &self.stage.name)
    }
}
