//! Row groups into batches of the stage's columns, and rejects.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use longshore_model::connector::{SourceOutput, Split};
use longshore_model::convert::{convert, to_text};
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::{ColumnText, ParseFailure, TextFormat, parse_column};
use longshore_model::{Column, DataType, NullColumns, Result};
use serde_json::{Map, Value};

use super::SharedRead;
use super::damage::{damaged, guarded};
use super::file::ParquetFile;
use super::types::{Storage, StoredColumn};
use super::values::{Decoded, decode, view_bytes};
use crate::read::{file_names, line_numbers};

/// Row groups of one file, one after another.
#[derive(Clone)]
pub struct RowGroups {
    pub reading: Arc<SharedRead>,
    pub file: Arc<ParquetFile>,
    /// For each column, its position in the file.
    pub positions: Arc<[usize]>,
    pub groups: Range<usize>,
    /// The rows of the file before the row group, and those of that which have been read.
    pub rows_before: i64,
    /// Where a stage needs only the first rows by its keys, the numbers of those of this file.
    pub first_rows: Option<Arc<[usize]>>,
    /// Where only some rows of the group are read: the rows of the file before it, and their places in it.
    pub chosen: Option<(i64, Vec<usize>)>,
    pub nulls: NullColumns,
}

impl Split for RowGroups {
    /// A reader holds a page and a dictionary of each column. That counts where all partitions cannot afford one.
    fn held_bytes(&self) -> usize {
        const PAGE_AND_DICTIONARY: i64 = 2 << 20;
        let limits = self.reading.context.limits;
        let chunks = self.file.row_groups()[self.groups.clone()].iter().take(1).flat_map(|group| group.columns());
        let held: usize = chunks.map(|chunk| chunk.uncompressed_size().clamp(0, PAGE_AND_DICTIONARY) as usize).sum();
        if held * limits.partitions > limits.memory / 4 { held } else { 0 }
    }

    fn pass_over(self: Box<Self>) {
        let groups = self.file.row_groups()[self.groups.clone()].iter();
        groups.for_each(|group| self.reading.progress.advance(group.num_rows().unsigned_abs()));
    }

    fn read(mut self: Box<Self>, output: &mut dyn SourceOutput) -> Result<()> {
        let outcome = self.groups.clone().try_for_each(|group| self.read_group(group, output));
        self.file.check_unchanged().and(outcome)
    }
}

impl RowGroups {
    pub fn read_group(&mut self, group: usize, output: &mut dyn SourceOutput) -> Result<()> {
        let reading = self.reading.clone();
        let file = self.file.clone();
        let positions: Vec<_> = reading.used.iter().map(|column| self.positions[*column]).collect();
        let mut projection = positions.clone();
        projection.sort_unstable();
        projection.dedup();
        let order: Vec<_> = positions.iter().map(|at| projection.partition_point(|other| other < at)).collect();

        let start = self.rows_before;
        let stored = file.row_groups()[group].num_rows();
        let needed = reading.pushdown.as_ref().and_then(|pushdown| pushdown.needed_rows(self, group));
        let expected = needed.as_ref().map_or(stored, |needed| needed.len() as i64);
        if let Some(pushdown) = &reading.pushdown {
            (pushdown.test.count_skipped)((stored - expected).unsigned_abs());
            reading.progress.advance((stored - expected).unsigned_abs());
        }
        let mut reader = file.reader(group, &projection, needed.as_deref(), reading.context.limits)?;
        self.chosen = needed.map(|needed| (start, needed));
        while let Some(batch) = guarded(&file.name, || reader.next().transpose())? {
            reading.context.check_cancelled()?;
            self.emit_within_limits(&batch.project(&order)?, output)?;
            reading.progress.advance(batch.num_rows() as u64);
        }
        if self.rows_before != start + expected {
            return Err(damaged(&file.name, format!("row group {} does not have the rows that it states", group + 1)));
        }
        (self.rows_before, self.chosen) = (start + stored, None);
        Ok(())
    }

    /// The footer gives only the mean size of a row as stored, so the true sizes decide where batches end.
    fn emit_within_limits(&mut self, batch: &RecordBatch, output: &mut dyn SourceOutput) -> Result<()> {
        let limits = self.reading.context.limits;
        let fixed: usize = batch.columns().iter().map(|array| array.data_type().primitive_width().unwrap_or(4)).sum();
        let varying = || batch.columns().iter().filter_map(|array| array.as_binary_view_opt());
        let all = fixed * batch.num_rows() + varying().map(view_bytes).sum::<usize>();
        // A little more than a full batch is better left whole than followed by one that is nearly empty.
        if all <= (limits.batch_bytes * 5 / 4).min(limits.row_bytes) {
            self.emit(batch, output)?;
            self.rows_before += batch.num_rows() as i64;
            return Ok(());
        }
        let mut sizes = vec![fixed; batch.num_rows()];
        for values in varying() {
            sizes.iter_mut().zip(values.iter()).for_each(|(size, value)| *size += value.map_or(0, <[u8]>::len));
        }
        let mut start = 0;
        let mut bytes = 0;
        for (row, size) in sizes.into_iter().enumerate() {
            if size > limits.row_bytes {
                let number = self.number(row - start);
                return Err(limits.row_too_large(format!("{}: row {number}", self.file.name)));
            }
            bytes += size;
            if bytes >= limits.batch_bytes || row + 1 == batch.num_rows() {
                self.emit(&batch.slice(start, row + 1 - start), output)?;
                self.rows_before += (row + 1 - start) as i64;
                (start, bytes) = (row + 1, 0);
            }
        }
        Ok(())
    }

    fn emit(&mut self, batch: &RecordBatch, output: &mut dyn SourceOutput) -> Result<()> {
        let SharedRead { wanted, used, schema, context, .. } = &*self.reading;
        let text_format = TextFormat::standard(context.zone);
        let mut faults = Faults::default();
        let mut originals = Vec::new();
        let mut arrays = Vec::new();
        let mut read = used.iter().zip(batch.columns()).peekable();
        for (position, column) in wanted.columns.iter().enumerate() {
            let Some((_, array)) = read.next_if(|(used, _)| **used == position) else {
                arrays.push(self.nulls.of(&column.data_type.arrow(), batch.num_rows()));
                continue;
            };
            let stored = &self.file.columns[self.positions[position]];
            let (storage, data_type) = decoding(stored, column.data_type);
            let original = decode(array, storage, data_type)?;
            arrays.push(fit(&original, stored, column, &text_format, &mut faults)?);
            originals.push((column, original));
        }
        if self.reading.has_file_column {
            arrays.push(file_names(&self.file.name, batch.num_rows()));
        }
        if self.reading.has_line_column {
            arrays.push(self.numbers(0..batch.num_rows()));
        }
        if !faults.is_empty() {
            let rows = || faults.iter().map(|(row, _)| row);
            let records = rows().map(|row| record(row, &originals, &text_format).map(Some));
            let records = Arc::new(records.collect::<Result<StringArray>>()?);
            let arrays = vec![file_names(&self.file.name, faults.len()), self.numbers(rows()), records];
            output.rejected(faults.describe(arrays, &self.reading.rejects)?)?;
        }
        output.rows(faults.good_rows(&schema.batch(arrays)?)?)
    }

    fn numbers(&self, rows: impl Iterator<Item = usize>) -> ArrayRef {
        line_numbers(rows.map(|row| self.number(row)))
    }

    /// The number in the file of this row of the next batch.
    fn number(&self, row: usize) -> u64 {
        let read_before = self.rows_before + row as i64;
        let place =
            |(start, places): &(i64, Vec<usize>)| Some(start + *places.get((read_before - start) as usize)? as i64);
        self.chosen.as_ref().and_then(place).unwrap_or(read_before).unsigned_abs() + 1
    }
}

/// Some writers do not mark their strings as such, and some mark bytes that are none. The declared type settles it.
fn decoding(stored: &StoredColumn, wanted: DataType) -> (Storage, DataType) {
    match stored.storage {
        Storage::Bytes if wanted.is_text() => (Storage::Text, DataType::Text),
        Storage::Text if wanted == DataType::Binary => (Storage::Bytes, DataType::Binary),
        storage => (storage, stored.decoded),
    }
}

fn fit(
    original: &Decoded,
    stored: &StoredColumn,
    column: &Column,
    text_format: &TextFormat,
    faults: &mut Faults,
) -> Result<ArrayRef> {
    let Decoded { array, data_type, misfits } = original;
    if column.data_type.is_text() && !data_type.is_text() && !misfits.is_empty() {
        let texts = to_text(array, *data_type, text_format)?;
        let texts = texts.iter().enumerate().map(|(row, text)| misfits.get(&row).map(|(_, text)| &**text).or(text));
        return Ok(parse_column(column, text_format, texts, faults));
    }
    for (row, (parse_failure, text)) in misfits {
        let fault = match parse_failure {
            ParseFailure::Invalid => {
                Fault::of_value(code::INVALID_VALUE, &column.name, text, "is not UTF-8; use binary")
            }
            _ => parse_failure.fault(&column.name, *data_type, text, text_format),
        };
        faults.add(*row, fault);
    }
    if stored.data_type == DataType::AnyDecimal && data_type.is_text() {
        // Unlike other text, this is known to have a decimal point.
        return Ok(parse_column(column, text_format, array.as_string::<i32>().iter(), faults));
    }
    convert(array, *data_type, column, text_format.zone, faults)
}

/// A row has no text of its own, so a reject shows its values as a JSON object of strings.
fn record(row: usize, originals: &[(&Column, Decoded)], text_format: &TextFormat) -> Result<String> {
    let mut record = Map::new();
    for (column, Decoded { array, data_type, misfits }) in originals {
        let text = ColumnText::new(array, *data_type, text_format)?;
        let parse_failure = misfits.get(&row).map(|(_, text)| text.clone());
        record.insert(
            column.name.clone(),
            parse_failure.or_else(|| (!text.is_null(row)).then(|| text.to_text(row))).into(),
        );
    }
    Ok(Value::Object(record).to_string())
}
