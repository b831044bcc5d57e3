//! From the records of a chunk to the batches of the ports.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Int64Type;
use longshore_csv::{BACKSLASH_NULL, Flaw};
use longshore_model::connector::SourceOutput;
use longshore_model::convert::convert;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::{Column, DataType, Error, Result};

use super::Reader;
use super::decode::decode;
use super::framer::Chunk;
use super::section::Section;
use crate::read::doubts::{Doubts, backslash_null, comment_line, looks_like_a_comment, text_after_quote};
use crate::read::{file_names, line_numbers};
use crate::records::field::Field;
use crate::records::options::RecordFormat;
use crate::records::shape::Cells;
use crate::records::totals::Sums;
use crate::records::types::Role;

/// The records of one type in a chunk.
struct Group<'a> {
    reader: &'a Reader,
    chunk: &'a Chunk,
    own: usize,
    /// Their positions in the chunk.
    members: Vec<usize>,
    /// Each with what [`Shape::cell`](crate::records::shape::Shape::cell) needs.
    records: Vec<(&'a [u8], Vec<usize>)>,
    faults: Faults,
}

impl<'a> Group<'a> {
    fn new(reader: &'a Reader, chunk: &'a Chunk, own: usize, members: Vec<usize>) -> Result<Self> {
        let records = Vec::with_capacity(members.len());
        let mut group = Self { reader, chunk, own, records, members, faults: Faults::default() };
        let kind = &reader.types[own];
        for row in 0..group.members.len() {
            let record = chunk.record(group.members[row]);
            let mut places = Vec::new();
            let flaw = match reader.shape.counts_bytes(record) {
                true => None,
                false => reader.shape.find_places(record, usize::MAX, &mut places),
            };
            group.records.push((record, places));
            if let Some(doubt) = group.doubt(row) {
                return Err(doubt.context(format!("{}: {}", chunk.file, chunk.place(group.members[row], 0))));
            }
            if let Some(Flaw::TextAfterQuote(field)) = flaw {
                let fault = Fault::new(code::MALFORMED_RECORD, text_after_quote(field, record));
                group.note(row, &Field::new("", field - 1, 1), &fault);
            } else if group.length(row) != kind.length {
                group.check_length(row, kind.least_length());
            }
        }
        Ok(group)
    }

    /// The second reading of a delimited record, as in any other delimited text.
    #[inline]
    fn doubt(&self, row: usize) -> Option<Error> {
        let Reader { shape, types, options, .. } = self.reader;
        let Cells::Delimited(dialect) = shape.cells else { return None };
        let doubts = Doubts::of(options);
        let (record, places) = &self.records[row];
        let kind = &types[self.own];
        let is_null = |field: &&Field| record[shape.cell(record, places, field)] == *BACKSLASH_NULL.as_bytes();
        if doubts.nulls
            && record.contains(&b'\\')
            && let Some(field) = kind.fields.iter().find(is_null)
        {
            return Some(backslash_null(field.name()));
        }
        let could_be_a_row = self.reader.pads() || self.length(row) == kind.length;
        if doubts.comments
            && kind.role == Role::Detail
            && kind.when.is_empty()
            && could_be_a_row
            && looks_like_a_comment(record)
        {
            return Some(comment_line());
        }
        doubts.about_quotes(record, dialect, |count| types.iter().any(|other| other.length == count))
    }

    fn length(&self, row: usize) -> usize {
        let (record, places) = &self.records[row];
        places.len().checked_sub(1).unwrap_or(record.len())
    }

    fn note(&mut self, row: usize, field: &Field, fault: &Fault) {
        let (record, places) = &self.records[row];
        let place = self.chunk.place(self.members[row], self.reader.shape.cell(record, places, field).start);
        self.faults.add(row, Fault::new(fault.code.clone(), format!("{place}: {}", fault.reason)));
    }

    fn check_length(&mut self, row: usize, least: usize) {
        let (Reader { shape, types, .. }, length) = (self.reader, self.length(row));
        let (own, (record, places)) = (&types[self.own], &self.records[row]);
        let most = shape.length.unwrap_or(own.length);
        let excess = &record[shape.cell(record, places, &Field::new("", most, length.saturating_sub(most)))];
        let is_spare = |byte: &u8| shape.is_spare(*byte);
        let is_short = length < least && !self.reader.pads();
        let Some(last) = own.fields.last().filter(|_| is_short || !excess.iter().all(is_spare)) else { return };
        let field = own.fields.iter().find(|field| field.end() > length).unwrap_or(last);
        let in_characters = str::from_utf8(record).is_ok_and(|text| text.chars().count() == most);
        let hint = match shape.cells {
            Cells::Delimited(_) => "; check the delimiter",
            _ if shape.format == RecordFormat::Lines && record.contains(&b'\r') => {
                "; lines must end with LF or CRLF, not CR"
            }
            Cells::Bytes if in_characters => "; if widths count characters, set width_unit",
            _ if is_short && shape.format == RecordFormat::Lines => {
                "; if blanks at the end have been cut, set short_records to pad"
            }
            _ if !is_short => "; if the rest is of no use, set record_length",
            _ => "",
        };
        let (side, due) = if is_short { ("ends in or before", least) } else { ("goes on after", most) };
        let reason = format!(
            "the record {side} the field {:?}: it has {length} {}s, not {due}{hint}",
            field.name(),
            shape.unit()
        );
        self.note(row, field, &Fault::new(code::MALFORMED_RECORD, reason));
    }

    /// An array for each field that is `wanted`, and for those that count such.
    fn decode(&mut self, wanted: impl Iterator<Item = usize>) -> Result<Vec<Option<ArrayRef>>> {
        let reader = self.reader;
        let mut counts = None;
        let fields = &reader.types[self.own].fields;
        let mut arrays = vec![None; fields.len()];
        let mut is_wanted = vec![false; fields.len()];
        // Then every field is simply where its bytes are.
        let is_even = self
            .records
            .iter()
            .all(|(record, places)| places.is_empty() && record.len() >= reader.types[self.own].length);
        let counter = fields.last().and_then(|last| last.depends_on);
        wanted.chain(counter.map(|(counter, _)| counter)).for_each(|at| is_wanted[at] = true);
        for (at, field) in fields.iter().enumerate().filter(|(at, _)| is_wanted[*at]) {
            let is_there = |row: usize| {
                field
                    .depends_on
                    .zip(counts.as_ref())
                    .is_none_or(|((_, least), counts): (_, &Int64Array)| counts.value(row) >= least as i64)
            };
            let cell = |(row, (record, places)): (usize, &(&'a [u8], Vec<usize>))| {
                is_there(row).then(|| &record[reader.shape.cell(record, places, field)])
            };
            let mut faults = Faults::default();
            let array = match is_even && field.depends_on.is_none() {
                true => decode(
                    field,
                    self.records.iter().map(|(record, _)| Some(&record[field.start..field.end()])),
                    reader,
                    &mut faults,
                ),
                false => decode(field, self.records.iter().enumerate().map(cell), reader, &mut faults),
            }?;
            if let Some((_, most)) = counter.filter(|(counter, _)| *counter == at) {
                counts = Some(self.counts(field, &array, most, &mut faults)?);
            }
            faults.iter().for_each(|(row, fault)| self.note(row, field, fault));
            arrays[at] = Some(array);
        }
        Ok(arrays)
    }

    /// The values of a field that counts up to `most` elements, each checked against its record's length.
    fn counts(&mut self, field: &Field, values: &ArrayRef, most: usize, faults: &mut Faults) -> Result<Int64Array> {
        let reader = self.reader;
        let whole = Column::new(field.name(), DataType::BigInt);
        let counts = convert(values, field.column.data_type, &whole, reader.context.zone, faults)?;
        let counts = counts.as_primitive::<Int64Type>();
        let fields = &reader.types[self.own].fields;
        for (row, count) in counts.values().iter().enumerate() {
            let last = fields.iter().rfind(|field| field.depends_on.is_some_and(|(_, least)| least as i64 <= *count));
            self.check_length(row, last.map_or(0, Field::end));
            if !(0..=most as i64).contains(count) {
                let complaint = format!("is no count of 0 to {most}");
                faults.add(row, Fault::of_value(code::OUT_OF_RANGE, field.name(), &count.to_string(), complaint));
            }
        }
        Ok(counts.clone())
    }

    fn batch(&self, arrays: &[Option<ArrayRef>], carried: &[ArrayRef]) -> Result<RecordBatch> {
        let (Reader { types, schemas, options, .. }, count) = (self.reader, self.members.len());
        let mut columns: Vec<_> = types[self.own].shown.iter().filter_map(|at| arrays[*at].clone()).collect();
        for value in carried {
            columns.push(take(value, &UInt32Array::from_value(0, count), None)?);
        }
        columns.extend(options.file_column.is_some().then(|| file_names(&self.chunk.file, count)));
        columns.extend(options.line_column.is_some().then(|| numbers(self.chunk, self.members.iter().copied())));
        self.faults.good_rows(&schemas[self.own].batch(columns)?)
    }
}

fn numbers(chunk: &Chunk, members: impl Iterator<Item = usize>) -> ArrayRef {
    line_numbers(members.map(|at| chunk.records[at].0))
}

/// A header or a trailer.
#[derive(Clone)]
pub struct End {
    pub own: usize,
    pub row: RecordBatch,
    /// For each field, its one value, and words for where that is.
    pub values: Vec<ArrayRef>,
    pub places: Vec<String>,
}

impl End {
    /// A fault in it fails the job, since the file cannot be judged without it.
    pub fn take_last(chunk: &mut Chunk, own: usize, reader: &Reader) -> Result<Self> {
        let last = chunk.records.len() - 1;
        let kind = &reader.types[own];
        let mut group = Group::new(reader, chunk, own, vec![last])?;
        let arrays = group.decode(0..kind.fields.len())?;
        let (row, (record, places)) = (group.batch(&arrays, &[])?, &group.records[0]);
        let place =
            |field| format!("{}: {}", chunk.file, chunk.place(last, reader.shape.cell(record, places, field).start));
        let places = kind.fields.iter().map(place).collect();
        let name = kind.name.as_deref().unwrap_or_default();
        group.faults.into_result().map_err(|error| {
            error.context(&chunk.file).help(format!("this is read as the {name}; if that is missing, get a whole copy"))
        })?;
        chunk.records.pop();
        Ok(Self { own, row, values: arrays.into_iter().flatten().collect(), places })
    }
}

/// Gives what they add to the totals, and how many were rejected.
pub fn send_details(
    chunk: &Chunk,
    section: &Section,
    reader: &Reader,
    output: &mut dyn SourceOutput,
) -> Result<(Sums, usize)> {
    let details = reader.types.iter().take_while(|own| own.role == Role::Detail).count();
    let unmarked = (0..details).find(|own| reader.marks[*own].is_empty());
    let mut members = vec![Vec::new(); details];
    let mut faults = Faults::default();
    let mut places = Vec::new();
    for at in 0..chunk.records.len() {
        match (0..details).find(|own| reader.is_marked(*own, chunk.record(at), &mut places)).or(unmarked) {
            Some(own) => members[own].push(at),
            None => faults.add(
                at,
                Fault::new(
                    code::MALFORMED_RECORD,
                    format!("{}: the record meets no type's `when`", chunk.place(at, 0)),
                ),
            ),
        }
    }
    let mut sums = vec![0; reader.totals.0.len()];
    for (own, members) in members.into_iter().enumerate().filter(|(_, members)| !members.is_empty()) {
        let mut group = Group::new(reader, chunk, own, members)?;
        let kind = &reader.types[own];
        let arrays = group.decode(kind.shown.iter().copied().chain(reader.totals.fields_of(own)))?;
        let values = |at: usize| {
            Ok((
                arrays[at].clone().ok_or_else(|| Error::internal("a summed field was not read"))?,
                kind.fields[at].column.data_type,
            ))
        };
        reader.totals.add_rows(&mut sums, own, group.members.len(), values)?;
        group.faults.iter().for_each(|(row, fault)| faults.add(group.members[row], fault.clone()));
        let rows = group.batch(&arrays, &section.carried)?;
        if own == 0 { output.rows(rows) } else { output.rows_of(own - 1, rows) }?;
    }
    if !faults.is_empty() {
        let faulty = || faults.iter().map(|(at, _)| at);
        let records = StringArray::from_iter_values(faulty().map(|at| reader.shape.show(chunk.record(at))));
        output.rejected(faults.describe(
            vec![file_names(&chunk.file, faults.len()), numbers(chunk, faulty()), Arc::new(records)],
            &reader.reject_schema,
        )?)?;
    }
    Ok((sums, faults.len()))
}
