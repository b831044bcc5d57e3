//! What an incremental source does with each batch.

use arrow::array::{Array, ArrayRef, BinaryArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use longshore_model::convert::convert_all;
use longshore_model::watermark::spelled;
use longshore_model::{DataType, Error, Result};

use super::Increment;
use super::advance::{Advance, Point};
use super::{Progress, fingerprint};

/// Where a row stands against the watermark.
#[derive(Clone, Copy, PartialEq)]
enum RowClass {
    /// The database gave more than was asked for.
    BelowFloor,
    InOverlap,
    /// From the floor, or from the end of the overlap, up to the watermark.
    Old,
    New,
    Null,
}

/// A batch's column, with the bytes by which it compares.
#[derive(Clone)]
pub struct Marks {
    pub values: ArrayRef,
    pub data_type: DataType,
    pub keys: BinaryArray,
    classes: Vec<RowClass>,
}

impl Marks {
    fn rows(&self, is_wanted: impl Fn(usize, RowClass) -> bool) -> Vec<usize> {
        (0..self.classes.len()).filter(|row| is_wanted(*row, self.classes[*row])).collect()
    }

    /// The rows from the floor on.
    fn with_values(&self) -> Vec<usize> {
        self.rows(|_, class| matches!(class, RowClass::InOverlap | RowClass::Old | RowClass::New))
    }
}

impl Increment {
    /// `rows` start with the source's columns.
    fn marks(&self, rows: &RecordBatch) -> Result<Marks> {
        let (position, given_type) = self.given;
        let values =
            convert_all(rows.column(position), given_type, &self.schema.columns()[0], self.stage.context.zone)?;
        let keys = self.keys.encode(&self.schema.batch(vec![values.clone()])?)?;
        let is_below_floor = |key: &[u8]| match &self.floor {
            Some((floor, true)) => key < floor.key.as_slice(),
            Some((floor, false)) => key <= floor.key.as_slice(),
            None => false,
        };
        let class = |row: usize| match keys.value(row) {
            _ if values.is_null(row) => RowClass::Null,
            key if is_below_floor(key) => RowClass::BelowFloor,
            key if self.overlap_end.as_ref().is_some_and(|end| key < end.key.as_slice()) => RowClass::InOverlap,
            key if self.mark.as_ref().is_some_and(|mark| key <= mark.key.as_slice()) => RowClass::Old,
            _ => RowClass::New,
        };
        Ok(Marks {
            classes: (0..keys.len()).map(class).collect(),
            data_type: self.watermark.column.data_type,
            values,
            keys,
        })
    }

    fn point_at(&self, marks: &Marks, row: usize) -> Result<Point> {
        let text = spelled(&marks.values, row, self.watermark.column.data_type)?;
        Ok(Point { key: marks.keys.value(row).to_vec(), text })
    }

    /// A row that the source cannot read is reported until the watermark has passed it, or once if it comes late.
    pub(super) fn rejects_to_report(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let marks = self.marks(rows)?;
        if let Some(next) = &mut *self.next_overlap.lock() {
            next.add_rejects(rows, &marks, &marks.with_values())?;
        }
        let mut is_due: Vec<_> = marks.classes.iter().map(|class| *class != RowClass::BelowFloor).collect();
        let in_overlap = marks.rows(|_, class| class == RowClass::InOverlap);
        let fingerprints = self.overlap_fingerprints(rows, &in_overlap)?;
        let mut progress = self.progress.lock();
        progress.has_reached_mark |= self.reaches_mark(&marks);
        for (row, fingerprint) in in_overlap.into_iter().zip(fingerprints) {
            is_due[row] = !progress.overlap.knows_reject(marks.keys.value(row), fingerprint);
        }
        Ok(filter_record_batch(rows, &is_due.into())?)
    }

    /// The new ones of `rows`, which the watermark then covers.
    pub(super) fn take(&self, rows: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let marks = self.marks(rows)?;
        self.check_order(&marks)?;
        self.remember(rows, &marks)?;
        if marks.classes.iter().all(|class| *class == RowClass::New) {
            return Ok(vec![rows.clone()]);
        }
        self.new_rows(rows, &marks)
    }

    fn reaches_mark(&self, marks: &Marks) -> bool {
        let is_from_mark =
            |row: usize| self.mark.as_ref().is_none_or(|mark| marks.keys.value(row) >= mark.key.as_slice());
        (0..marks.keys.len()).any(|row| marks.values.is_valid(row) && is_from_mark(row))
    }

    /// Where the job names no order for text, the database also gives the rows that are above in its own collation.
    fn check_order(&self, marks: &Marks) -> Result<()> {
        let column = &self.watermark.column;
        let is_in_doubt = column.data_type.is_text() && self.watermark.options.order.is_none();
        let Some((floor, _)) = self.floor.as_ref().filter(|_| is_in_doubt) else { return Ok(()) };
        let is_below = |row: &usize| marks.values.is_valid(*row) && marks.keys.value(*row) < floor.key.as_slice();
        let Some(row) = (0..marks.keys.len()).find(is_below) else { return Ok(()) };
        let value = spelled(&marks.values, row, column.data_type)?;
        Err(Error::new(format!(
            "{value:?} is above the watermark {:?} in the collation of {:?}, and below it by code point, so it is \
             unclear whether that row is new",
            floor.text, column.name
        ))
        .help("set `order` to caseless or code_point, whichever the column grows in")
        .at("incremental"))
    }

    /// Moves the watermark, and collects the fingerprints of the rows that the next run may read again. Rows at the
    /// watermark are hashed outside the lock, so that partitions do not wait for each other.
    fn remember(&self, rows: &RecordBatch, marks: &Marks) -> Result<()> {
        let read = marks.with_values();
        if let Some(next) = &mut *self.next_overlap.lock() {
            next.add(rows, marks, &read)?;
        }
        let top = read.iter().copied().max_by_key(|row| marks.keys.value(*row));
        let top = top.map(|row| self.point_at(marks, row)).transpose()?;

        let mut progress = self.progress.lock();
        progress.has_reached_mark |= self.reaches_mark(marks);
        progress.new_rows += marks.classes.iter().filter(|class| **class == RowClass::New).count() as u64;
        let hold = progress.advance.hold.clone();
        let top = top.filter(|top| progress.advance.reach(top) && !Advance::is_held(&hold, &top.key));
        let are_full =
            [&progress.advance.held, &progress.advance.top, &progress.next_nulls].map(|list| list.is_too_long());
        drop(progress);

        let held: Vec<usize> =
            read.iter().copied().filter(|row| Advance::is_held(&hold, marks.keys.value(*row))).collect();
        let is_at_top = |row: &usize| top.as_ref().is_some_and(|top| marks.keys.value(*row) == top.key);
        let at_top: Vec<usize> = read.iter().copied().filter(is_at_top).collect();
        let nulls = marks.rows(|_, class| class == RowClass::Null && !self.watermark.options.skips_nulls());
        let hash =
            |positions: &[usize], is_full: bool| self.fingerprinter.of(rows, if is_full { &[] } else { positions });
        let held_list = hash(&held, are_full[0])?;
        let top_list = hash(&at_top, are_full[1])?;
        let null_list = hash(&nulls, are_full[2])?;

        let mut progress = self.progress.lock();
        progress.advance.held.add(held.len(), &held_list);
        progress.next_nulls.add(nulls.len(), &null_list);
        // Another partition may have found a greater value meanwhile.
        if top.is_some_and(|top| progress.advance.is_highest(&top)) {
            progress.advance.top.add(at_top.len(), &top_list);
        }
        Ok(())
    }

    fn new_rows(&self, rows: &RecordBatch, marks: &Marks) -> Result<Vec<RecordBatch>> {
        let needs_fingerprints = {
            let progress = self.progress.lock();
            progress.old.known.unseen().or(progress.nulls.known.unseen()).is_some()
        };
        let in_overlap = marks.rows(|_, class| class == RowClass::InOverlap);
        let others = marks.rows(|_, class| matches!(class, RowClass::Old | RowClass::Null));
        let fingerprinter = self.stored_fingerprinter.as_ref().filter(|_| needs_fingerprints);
        let mut again: Vec<_> =
            others.iter().copied().zip(fingerprint::of_or_zero(fingerprinter, rows, &others)?).collect();
        again.extend(in_overlap.iter().copied().zip(self.overlap_fingerprints(rows, &in_overlap)?));
        again.sort_unstable();
        let mut is_new: Vec<bool> = marks.classes.iter().map(|class| *class == RowClass::New).collect();
        let new_between = |start: usize, end: usize, is_new: &[bool]| {
            filter_record_batch(&rows.slice(start, end - start), &BooleanArray::from(is_new[start..end].to_vec()))
        };
        let mut batches = Vec::new();
        let mut start = 0;
        let mut progress = self.progress.lock();
        let Progress { overlap, old, nulls, room, conflicts, .. } = &mut *progress;
        for (row, fingerprint) in again {
            let mut released = Vec::new();
            is_new[row] = match marks.classes[row] {
                RowClass::InOverlap => {
                    overlap.is_new(marks.keys.value(row), (rows, row), fingerprint, room, &mut released)
                }
                RowClass::Null => nulls.is_new((rows, row), fingerprint, room, &mut released),
                _ => old.is_new((rows, row), fingerprint, room, &mut released),
            }?;
            // They go right before this row, so that their place does not depend on the size of the batches.
            if !released.is_empty() {
                batches.push(new_between(start, row, &is_new)?);
                for late in &released {
                    let late_marks = self.marks(late)?;
                    conflicts.iter_mut().try_for_each(|conflicts| conflicts.add(late, &late_marks, &[0], &[true]))?;
                }
                batches.append(&mut released);
                start = row;
            }
        }
        for conflicts in conflicts {
            let is_listed = |class| match class {
                RowClass::InOverlap => true,
                RowClass::Old => self.overlap_end.is_some() || old.known.unseen().is_some(),
                // A row without a value is neither older nor newer than another.
                RowClass::Null => conflicts.replaces_groups && nulls.known.unseen().is_some(),
                RowClass::BelowFloor | RowClass::New => false,
            };
            conflicts.add(rows, marks, &marks.rows(|_, class| is_listed(class)), &is_new)?;
        }
        drop(progress);
        batches.push(new_between(start, rows.num_rows(), &is_new)?);
        Ok(batches)
    }
}
