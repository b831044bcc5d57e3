//! Rows with the same carried values, between one header and one trailer.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{partition, take};
use longshore_model::connector::{Encoder, Fact};
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::TextFormat;
use longshore_model::{Error, Result};

use super::RecordLayout;
use super::cells::RecordEncoder;
use crate::records::totals::{Sums, add};
use crate::records::types::Role;
use crate::write::{Layout, Output, Packer, Pieces};

/// A section, or as much of it as one batch has.
pub struct EncodedRows {
    /// Its first row.
    first: Vec<ArrayRef>,
    bytes: Vec<u8>,
    sums: Sums,
}

impl RecordLayout {
    fn spellings(&self, own: usize) -> Vec<TextFormat> {
        self.types[own].fields.iter().map(|field| field.text_format(&self.text_format)).collect()
    }

    fn encode(&self, rows: &RecordBatch, faults: &mut Faults, packer: &mut Packer) -> Result<Vec<EncodedRows>> {
        let details = 0..self.types.iter().take_while(|own| own.role == Role::Detail).count();
        let values = details
            .clone()
            .map(|own| self.values(own, rows.columns(), rows.num_rows(), &[]))
            .collect::<Result<Vec<_>>>()?;
        let spellings: Vec<_> = details.clone().map(|own| self.spellings(own)).collect();
        let mut pens = details
            .clone()
            .map(|own| RecordEncoder::new(self, own, &values[own], &spellings[own]))
            .collect::<Result<Vec<_>>>()?;
        let mut marked_first = Vec::from_iter(details);
        marked_first.sort_by_key(|own| self.types[*own].when.is_empty());
        let carried: Vec<_> = self.carried.iter().map(|at| rows.column(*at).clone()).collect();
        let ranges = if carried.is_empty() { vec![0..rows.num_rows(); 1] } else { partition(&carried)?.ranges() };

        let mut stretches = Vec::new();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            let first = rows.slice(range.start, 1).columns().to_vec();
            let mut bytes = Vec::new();
            let mut written = vec![Vec::new(); pens.len()];
            for row in range {
                let start = bytes.len();
                let own = marked_first.iter().copied().find(|own| pens[*own].takes(row));
                let own = own.ok_or_else(|| Fault::new(code::CONDITION_NOT_MET, "the row meets no type's `when`"));
                if let Err(fault) =
                    own.and_then(|own| pens[own].write(row, &mut bytes).map(|()| written[own].push(row as u32)))
                {
                    faults.add(row, fault);
                    bytes.truncate(start);
                }
            }
            let mut sums = Sums::new();
            for (own, rows) in written.into_iter().map(UInt32Array::from).enumerate() {
                let values = |field: usize| {
                    Ok((take(&values[own][field], &rows, None)?, self.types[own].fields[field].column.data_type))
                };
                self.totals.add_rows(&mut sums, own, rows.len(), values)?;
            }
            if !bytes.is_empty() {
                stretches.push(EncodedRows { first, bytes: packer.pack(bytes)?, sums });
            }
        }
        Ok(stretches)
    }

    fn packer(&self) -> Packer {
        Packer::new(self.shape.converted, self.compression)
    }

    /// The header or the trailer, if there is one.
    fn write_end(&self, role: Role, first: &[ArrayRef], sums: &[i128], output: &mut Output) -> Result<()> {
        let Some(own) = self.types.iter().position(|own| own.role == role) else { return Ok(()) };
        let values = self.values(own, first, 1, sums)?;
        let spellings = self.spellings(own);
        let mut bytes = Vec::new();
        let written = RecordEncoder::new(self, own, &values, &spellings)?.write(0, &mut bytes);
        written.map_err(|fault| self.types[own].locate(Error::new(fault.reason)))?;
        output.write(&self.packer().pack(bytes)?)
    }
}

impl Layout for RecordLayout {
    type Piece = Vec<EncodedRows>;

    fn explain(&self) -> Vec<Fact> {
        self.shape.explain(&self.types)
    }

    fn is_readable(&self) -> bool {
        self.packer().is_plain()
            && !self.shape.charset.is_ebcdic()
            && self.types.iter().flat_map(|own| &own.fields).all(|field| field.is_textual())
    }

    fn least_row_bytes(&self) -> usize {
        let ends = self.types.iter().flat_map(|own| &own.fields).map(|field| field.end());
        ends.chain(self.shape.length).max().unwrap_or(0)
    }

    fn encoder(self: Arc<Self>, _partition: usize) -> Encoder<Self::Piece> {
        let mut packer = self.packer();
        Box::new(move |rows, faults| self.encode(rows, faults, &mut packer))
    }

    fn write(&self, pieces: &mut Pieces<Self::Piece>, output: &mut Output) -> Result<()> {
        // A compressed file of no bytes would not be one.
        output.write(&self.packer().pack(Vec::new())?)?;
        let mut open: Option<(Vec<ArrayRef>, Sums)> = None;
        for piece in pieces {
            for EncodedRows { first, bytes, sums } in piece?.1 {
                let ended = open.take_if(|(own, _)| self.carried.iter().any(|at| *own[*at] != *first[*at]));
                ended.into_iter().try_for_each(|(first, sums)| self.write_end(Role::Trailer, &first, &sums, output))?;
                if open.is_none() {
                    self.write_end(Role::Header, &first, &[], output)?;
                }
                add(&mut open.get_or_insert((first, self.totals.at_start())).1, &sums)?;
                output.write(&bytes)?;
            }
        }
        let nulls =
            || Vec::from_iter(self.input.columns().iter().map(|column| new_null_array(&column.data_type.arrow(), 1)));
        if open.is_none() {
            self.write_end(Role::Header, &nulls(), &[], output)?;
        }
        let (first, sums) = open.unwrap_or_else(|| (nulls(), self.totals.at_start()));
        self.write_end(Role::Trailer, &first, &sums, output)
    }
}
