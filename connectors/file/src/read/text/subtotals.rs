//! Rows that total the group above them. Loading them would double every sum, so the job fails and names `subtotals`.

use longshore_csv::Records;
use longshore_model::{Error, Result};

use super::batch::FileReader;
use super::sample::values;
use super::sum::Sum;
use super::totals::{CHUNK_BYTES, mentions_a_total};

/// A column in which each labelled row so far has had the sum of its group.
struct Candidate {
    /// The rows since the last label.
    group: Sum,
    matches: u64,
    /// Whether one of those had several terms. Any row may repeat a number of the row above it.
    has_added: bool,
    is_beyond_chance: bool,
}

impl Candidate {
    /// Ends a group at a labelled row. Tells whether the column may still have subtotals.
    fn close(&mut self, stated: &str) -> bool {
        // A total of several groups comes straight after the subtotal of the last one.
        if self.matches > 0 && self.group.terms == 0 {
            return true;
        }
        let Some(sum) = self.group.close(stated).filter(|sum| sum.adds_up(true)) else { return false };
        self.matches += 1;
        self.has_added |= sum.terms > 1;
        self.is_beyond_chance |= sum.is_beyond_chance();
        true
    }
}

/// Reads the file again, for as long as the rows that mention a total in the field `label` add up. `example` has the
/// values of one such row.
pub fn refuse_subtotals(example: &[String], label: usize, reader: &FileReader) -> Result<()> {
    let amounts = example.iter().enumerate().skip(label);
    let groups = amounts.flat_map(|(field, value)| Sum::each_of(field, value));
    let candidate = |group| Candidate { group, matches: 0, has_added: false, is_beyond_chance: false };
    let mut candidates: Vec<_> = groups.map(candidate).collect();
    let mut first_line = None;

    let dialect = reader.file.dialect();
    let mut cutter = reader.file.rows(reader.file.input.look()?, &reader.stage.settings)?;
    let mut fields = Vec::new();
    while !candidates.is_empty()
        && let Some(chunk) = cutter.next(dialect, CHUNK_BYTES)?
    {
        let mut records = Records::new(&chunk.bytes, dialect, chunk.first_line);
        while let Some(record) = records.next(&mut fields) {
            if record.is_comment {
                continue;
            }
            let values = values(&chunk.bytes, &fields, dialect);
            let value = |field: usize| values.get(field).map_or("", |value| &**value);
            if mentions_a_total(value(label)) {
                first_line.get_or_insert(record.line);
                candidates.retain_mut(|candidate| candidate.close(value(candidate.group.field)));
            } else {
                candidates.iter_mut().for_each(|candidate| candidate.group.add(value(candidate.group.field)));
            }
        }
    }
    // A company may be called Total, so with that label one match is not enough.
    let is_named_so = example[label].to_lowercase().replace([' ', '-'], "").contains("subtotal");
    let is_proof = |candidate: &Candidate| {
        candidate.has_added && (candidate.matches > 1 || candidate.is_beyond_chance || is_named_so)
    };
    let Some(line) = first_line.filter(|_| candidates.iter().any(is_proof)) else { return Ok(()) };
    let complaint = format!("{}:{line}: the row looks like a subtotal of the rows above it", reader.file.input.name);
    Err(Error::new(complaint)
        .help("export the rows without subtotals, or set `subtotals` to ok to read those too; a filter can drop them"))
}
