//! The records from a header to its trailer, and the check of the one against the others.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Decimal128Type;
use longshore_model::connector::{Progress, SourceOutput, Split};
use longshore_model::convert::convert_all;
use longshore_model::names::quote_value;
use longshore_model::text::ColumnText;
use longshore_model::{Error, Result};
use parking_lot::Mutex;

use super::Reader;
use super::framer::{Chunk, Framer};
use super::rows::{End, send_details};
use crate::read::Input;
use crate::records::totals::{Sums, add};
use crate::records::types::Role;

pub struct Section {
    /// One value for each carried field.
    pub carried: Vec<ArrayRef>,
    tally: Mutex<Tally>,
}

struct Tally {
    sums: Sums,
    /// Parts that have been handed out, and not read.
    unread: usize,
    rejected: usize,
    trailer: Option<End>,
}

/// A file's splits.
pub struct SectionSplits {
    framer: Framer,
    reader: Arc<Reader>,
    /// `None` where a header has to come next.
    section: Option<Arc<Section>>,
    has_begun: bool,
    places: Vec<usize>,
}

/// Details, and perhaps the header or trailer that follows them.
struct SectionSplit {
    reader: Arc<Reader>,
    chunk: Chunk,
    section: Option<Arc<Section>>,
    end: Option<End>,
}

impl SectionSplits {
    pub fn open(input: Input, reader: Arc<Reader>, progress: &Progress) -> Result<Self> {
        let mut framer = Framer::open(input, reader.clone(), progress)?;
        framer.skip(reader.options.skip.unwrap_or(0))?;
        let section = reader.of_role(Role::Header).is_none().then(|| Section::new(Vec::new(), &reader));
        Ok(Self { framer, reader, section, has_begun: false, places: Vec::new() })
    }

    pub fn next(&mut self) -> Result<Option<Box<dyn Split>>> {
        let reader = self.reader.clone();
        let mut end = None;
        let (limits, [header, trailer]) =
            (&reader.context.limits, [Role::Header, Role::Trailer].map(|role| reader.of_role(role)));
        let is_unmarked = |own: &usize| reader.marks[*own].is_empty();
        let most_rows = limits.batch_rows.min((limits.batch_bytes / (4 * reader.types[0].fields.len())).max(1));
        while end.is_none()
            && self.framer.found.records.len() < most_rows
            && self.framer.held_bytes() < limits.batch_bytes
        {
            let Some(record) = self.framer.advance()? else { break };
            end = header.into_iter().chain(trailer).find(|own| reader.is_marked(*own, record, &mut self.places));
            let is_first = !std::mem::replace(&mut self.has_begun, true);
            end = header.filter(|own| is_unmarked(own) && is_first).or(end);
            if end.is_none() && trailer.as_ref().is_some_and(is_unmarked) && self.framer.is_at_end()? {
                end = trailer;
            }
            let complaint = match (&self.section, end.is_some() && end == header) {
                (None, false) if is_first => "the file has no header before this record",
                (None, false) => "this record follows a trailer, and is no header",
                (Some(_), true) if trailer.is_some() => "the trailer is missing before this header",
                _ => continue,
            };
            let chunk = self.framer.cut();
            let last = chunk.records.len() - 1;
            let due = if self.section.is_some() { trailer } else { header };
            let place = chunk.place(last, 0);
            let record = quote_value(&reader.shape.show(chunk.record(last)));
            let error = Error::new(format!("{}: {place}: {complaint}{}", chunk.file, reader.marks_in_words(due)));
            return Err(error.help(format!("the record is {record}; check `when`, `delimiter`, `encoding` and `skip`")));
        }
        if self.framer.found.records.is_empty() && self.framer.found.empty_lines == 0 {
            let missing = if self.has_begun { trailer.filter(|_| self.section.is_some()) } else { header.or(trailer) };
            let Some(own) = missing else { return Ok(None) };
            let name = reader.types[own].name.as_deref().unwrap_or_default();
            let error =
                self.framer.error(0, format!("the file ends without its {name}{}", reader.marks_in_words(missing)));
            return Err(error.help("it may be cut off, or still being written: get a whole copy"));
        }

        let mut chunk = self.framer.cut();
        let section = self.section.clone();
        let end = end.map(|own| End::take_last(&mut chunk, own, &reader)).transpose()?;
        section.iter().for_each(|section| section.tally.lock().unread += 1);
        match (&end, &section) {
            (Some(end), _) if Some(end.own) == header => {
                self.section =
                    Some(Section::new(reader.carried.iter().map(|at| end.values[*at].clone()).collect(), &reader));
            }
            (Some(end), Some(section)) => (section.tally.lock().trailer, self.section) = (Some(end.clone()), None),
            _ => {}
        }
        Ok(Some(Box::new(SectionSplit { reader, chunk, section, end })))
    }
}

impl Reader {
    fn marks_in_words(&self, own: Option<usize>) -> String {
        let marks = own.into_iter().flat_map(|own| self.types[own].when.iter().map(move |mark| (own, mark)));
        marks
            .take(1)
            .map(|(own, (field, texts))| {
                format!(", which has {:?} in {:?}", texts.join(" or "), self.types[own].fields[*field].name())
            })
            .collect()
    }
}

impl Split for SectionSplit {
    fn held_bytes(&self) -> usize {
        self.chunk.bytes.len()
    }

    fn read(self: Box<Self>, output: &mut dyn SourceOutput) -> Result<()> {
        output.filtered(self.chunk.empty_lines);
        if let Some(section) = &self.section {
            let (sums, rejected) = send_details(&self.chunk, section, &self.reader, output)?;
            section.add(&sums, rejected, &self.reader)?;
        }
        self.end.map_or(Ok(()), |end| output.rows_of(end.own - 1, end.row))
    }
}

impl Section {
    fn new(carried: Vec<ArrayRef>, reader: &Reader) -> Arc<Self> {
        Arc::new(Self {
            carried,
            tally: Mutex::new(Tally { sums: reader.totals.at_start(), unread: 0, rejected: 0, trailer: None }),
        })
    }

    /// Whichever part is read last checks the totals.
    fn add(&self, sums: &[i128], rejected: usize, reader: &Reader) -> Result<()> {
        let tally = &mut *self.tally.lock();
        add(&mut tally.sums, sums)?;
        (tally.unread, tally.rejected) = (tally.unread - 1, tally.rejected + rejected);
        let Some(trailer) = tally.trailer.as_ref().filter(|_| tally.unread == 0) else { return Ok(()) };
        for (total, sum) in reader.totals.0.iter().zip(&tally.sums) {
            let column = &reader.types[trailer.own].fields[total.field].column;
            let said = &trailer.values[total.field];
            let exact = convert_all(said, column.data_type, &total.column(), reader.context.zone);
            if exact.is_ok_and(|exact| exact.as_primitive::<Decimal128Type>().iter().eq([Some(*sum)])) {
                continue;
            }
            let said = ColumnText::new(said, column.data_type, &reader.text_format)?.to_text(0);
            let found = ColumnText::new(&total.array(*sum), total.column().data_type, &reader.text_format)?.to_text(0);
            let place = &trailer.places[total.field];
            let formula = &total.formula;
            let help = match tally.rejected {
                0 => "records are missing, doubled or changed: get a whole copy of the file",
                _ => {
                    "some records were rejected, and a value that cannot be read is missing from its sum; preview the rejects"
                }
            };
            return Err(Error::new(format!(
                "{place}: the trailer has {said} in {:?}, but {formula} is {found}",
                column.name
            ))
            .help(help));
        }
        Ok(())
    }
}
