//! From the values of a row to the bytes of its record.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, Decimal128Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Decimal128Type, Int64Type};
use longshore_csv::{Dialect, write_quoted};
use longshore_model::convert::{convert, to_text};
use longshore_model::messages::Code;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::calendar::MICROS_PER_SECOND;
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{Column, DataType, Result};

use super::RecordLayout;
use crate::read::doubts::is_doubtful_unquoted;
use crate::records::field::Field;
use crate::records::options::{RecordFormat, Storage};
use crate::records::shape::{Cells, RDW_BYTES};

/// The reject code, and words that go on from the value.
type Complaint = (&'static str, String);

/// The rows of a batch, ready to be written as records of one type.
pub struct RecordEncoder<'a> {
    layout: &'a RecordLayout,
    own: usize,
    fields: Vec<(&'a Field, ColumnText<'a>, Form)>,
    faults: Faults,
    scratch: Vec<u8>,
}

enum Form {
    Text,
    Number(Decimal128Array),
    Bytes(BinaryArray),
}

impl<'a> RecordEncoder<'a> {
    pub fn new(
        layout: &'a RecordLayout,
        own: usize,
        values: &'a [ArrayRef],
        spellings: &'a [TextFormat],
    ) -> Result<Self> {
        let mut faults = Faults::default();
        let zone = layout.stage.context.zone;
        let prepare = |((field, values), text_format): ((&'a Field, &'a ArrayRef), &'a TextFormat)| {
            let from = field.column.data_type;
            if field.implies_whole_seconds(&layout.text_format) {
                reject_fractions(field, values, &layout.text_format, &mut faults)?;
            }
            let form = match (field.storage, field.scale) {
                (Storage::Text, None) => Form::Text,
                (Storage::Bytes, _) => Form::Bytes(
                    convert(values, from, &Column::new(field.name(), DataType::Binary), zone, &mut faults)?
                        .as_binary()
                        .clone(),
                ),
                _ => {
                    let digits = field.has_time().then(|| to_text(values, from, text_format)).transpose()?;
                    let (values, from) =
                        digits.map_or((values.clone(), from), |digits| (Arc::new(digits) as _, DataType::Text));
                    let exact =
                        convert(&values, from, &Column::new(field.name(), field.exact_type()), zone, &mut faults)?;
                    Form::Number(exact.as_primitive::<Decimal128Type>().clone())
                }
            };
            Ok((field, ColumnText::new(values, from, text_format)?, form))
        };
        let fields = layout.types[own].fields.iter().zip(values).zip(spellings).map(prepare).collect::<Result<_>>()?;
        Ok(Self { layout, own, fields, faults, scratch: Vec::new() })
    }

    /// Whether a row has the marks of this type.
    pub fn takes(&self, row: usize) -> bool {
        let has = |(field, texts): &(usize, Vec<String>)| {
            texts.iter().any(|text| text.trim() == self.fields[*field].1.to_text(row).trim())
        };
        self.layout.types[self.own].when.iter().all(has)
    }

    /// After a fault, `out` has the start of a record.
    pub fn write(&mut self, row: usize, out: &mut Vec<u8>) -> Result<(), Fault> {
        self.faults.get(row).map_or(Ok(()), |fault| Err(fault.clone()))?;
        self.check_count(row)?;
        let (RecordLayout { shape, types, ending, .. }, start) = (self.layout, out.len());
        let mut place = 0;
        let mut length = types[self.own].length;
        let mut scratch = std::mem::take(&mut self.scratch);
        out.resize(start + if shape.format == RecordFormat::Rdw { RDW_BYTES } else { 0 }, 0);
        for (field, text, form) in &self.fields {
            let fault =
                |(code, complaint): Complaint| Fault::of_value(code, field.name(), &text.to_text(row), complaint);
            if let Some((counter, least)) = field.depends_on
                && !matches!(&self.fields[counter].2, Form::Number(counts) if counts.value(row) >= least as i128)
            {
                length = length.min(field.start);
                match text.is_null(row) {
                    true => continue,
                    false => {
                        return Err(fault((
                            code::OUT_OF_RANGE,
                            format!("is beyond the count in {:?}", self.fields[counter].0.name()),
                        )));
                    }
                }
            }
            match shape.cells {
                Cells::Delimited(Dialect { delimiter, .. }) => out.extend((place > 0).then_some(delimiter)),
                _ => out.resize(out.len() + field.start - place, shape.charset.blank()),
            }
            scratch.clear();
            match form {
                _ if text.is_null(row) => self.null(field, out),
                Form::Text => {
                    text.write(row, &mut scratch);
                    self.text(field, &scratch, out)
                }
                Form::Number(numbers) => self.number(field, numbers.value(row), out),
                Form::Bytes(values) if values.value(row).len() == field.width => {
                    out.extend_from_slice(values.value(row));
                    Ok(())
                }
                Form::Bytes(_) => Err((code::INVALID_VALUE, format!("has not the {} bytes of its field", field.width))),
            }
            .map_err(fault)?;
            place = field.end();
        }
        self.scratch = scratch;
        out.resize(out.len() + shape.length.unwrap_or(length) - place, shape.charset.blank());
        match shape.format {
            RecordFormat::Lines => out.extend_from_slice(ending),
            RecordFormat::Rdw => {
                let length = ((out.len() - start) as u16).to_be_bytes();
                out[start..start + 2].copy_from_slice(&length);
            }
            RecordFormat::Fixed => {}
        }
        Ok(())
    }

    fn check_count(&self, row: usize) -> Result<(), Fault> {
        let Some((counter, most)) = self.fields.last().and_then(|(last, ..)| last.depends_on) else { return Ok(()) };
        let (field, text, form) = &self.fields[counter];
        match form {
            Form::Number(counts) if text.is_null(row) || !(0..=most as i128).contains(&counts.value(row)) => {
                let complaint = format!("is no count of 0 to {most}");
                Err(Fault::of_value(code::OUT_OF_RANGE, field.name(), &text.to_text(row), complaint))
            }
            _ => Ok(()),
        }
    }

    fn null(&self, field: &Field, out: &mut Vec<u8>) -> Result<(), Complaint> {
        let shape = &self.layout.shape;
        let text = field.null_text.as_deref().filter(|_| field.storage == Storage::Text).unwrap_or_default();
        let bytes = shape.charset.encode(text).unwrap_or_default();
        let end = out.len();
        out.extend_from_slice(&bytes);
        let used = if shape.cells == Cells::Bytes { out.len() - end } else { text.chars().count() };
        match (shape.cells, field.storage, field.width.checked_sub(used)) {
            (Cells::Delimited(_), ..) => Ok(()),
            (_, Storage::Text | Storage::Zoned | Storage::Packed, Some(rest))
                if !field.blank_is_zero || field.column.data_type.has_date() =>
            {
                out.resize(out.len() + rest, shape.charset.blank());
                Ok(())
            }
            _ => Err((code::NULL_VALUE, "cannot be told in this field".to_owned())),
        }
    }

    fn number(&self, field: &Field, number: i128, out: &mut Vec<u8>) -> Result<(), Complaint> {
        let factor = field.factor();
        let start = out.len();
        if factor > 1 && number % factor != 0 {
            return Err((code::PRECISION_LOSS, format!("is no multiple of {factor}")));
        }
        let number = if factor > 1 { number / factor } else { number };
        let Some(codec) = field.codec(self.layout.shape.charset) else {
            return self.text(field, itoa::Buffer::new().format(number).as_bytes(), out);
        };
        out.resize(start + field.width, 0);
        let fits = field.digits.is_none_or(|digits| number.unsigned_abs() < 10_u128.pow(digits.into()))
            && codec.write(number, &mut out[start..]);
        if fits {
            Ok(())
        } else {
            Err((code::OUT_OF_RANGE, "has more digits than its field, or a sign that this lacks".to_owned()))
        }
    }

    fn text(&self, field: &Field, text: &[u8], out: &mut Vec<u8>) -> Result<(), Complaint> {
        let (RecordLayout { shape, stage, .. }, invalid) =
            (self.layout, |complaint: &str| Err((code::INVALID_VALUE, complaint.to_owned())));
        let Ok(text) = simdutf8::basic::from_utf8(text) else { return invalid("is not UTF-8") };
        let Some(bytes) = shape.charset.encode(text).filter(|_| shape.converted.carries(text)) else {
            return invalid(&shape.converted.complaint(text).or(shape.charset.0.complaint(text)).unwrap_or_default());
        };
        let breaks = shape.format == RecordFormat::Lines
            && (text.contains(['\n', '\r']) || (shape.charset.is_ebcdic() && text.contains('\u{85}')));
        let is_null_text = field.null_text.as_deref() == Some(text.trim());
        if let Cells::Delimited(Dialect { delimiter, quote, .. }) = shape.cells {
            let needs_quotes = breaks
                || is_null_text
                || text.is_empty()
                || (quote.is_some() && is_doubtful_unquoted(&bytes, field.start == 0))
                || bytes.iter().any(|byte| *byte == delimiter || Some(*byte) == quote);
            match (needs_quotes, quote) {
                (false, _) => out.extend_from_slice(&bytes),
                (true, None) => return invalid("needs quotes"),
                (true, Some(quote)) => write_quoted(&bytes, quote, out),
            }
            return Ok(());
        }
        let pad = field.padding();
        let is_right_aligned = field.is_right_aligned();
        let is_text = field.column.data_type.is_text() && field.scale.is_none();
        let used = if shape.cells == Cells::Bytes { bytes.len() } else { text.chars().count() };
        let Some(rest) = field.width.checked_sub(used) else {
            return Err((code::TOO_LONG, format!("takes {used} {}s, and its field has {}", shape.unit(), field.width)));
        };
        let edge = if is_right_aligned { text.bytes().next() } else { text.bytes().next_back() };
        let is_zero_filled = pad == b'0' && is_right_aligned && !is_text;
        if breaks || is_null_text {
            return invalid(if breaks { "has a line break" } else { "would be read as NULL" });
        } else if edge == Some(0)
            || (pad != b' ' && !is_zero_filled && (edge == Some(pad) || (pad == b'0' && !is_text && rest > 0)))
        {
            return invalid("cannot be told from its padding");
        } else if text.is_empty() && field.null_text.is_none() && pad == b' ' {
            stage.context.warnings.add(
                &stage.name,
                Code::EmptyAsNull,
                format!("empty text in {:?} is blank, as NULL is; `null_text` tells them apart", field.name()),
            );
        }
        let split = if !is_right_aligned { bytes.len() } else { usize::from(is_zero_filled && text.starts_with('-')) };
        out.extend_from_slice(&bytes[..split]);
        out.resize(out.len() + rest, shape.charset.code(pad));
        out.extend_from_slice(&bytes[split..]);
        Ok(())
    }
}

fn reject_fractions(field: &Field, values: &ArrayRef, text_format: &TextFormat, faults: &mut Faults) -> Result<()> {
    let text = ColumnText::new(values, field.column.data_type, text_format)?;
    let micros = cast(values, &Arrow::Int64)?;
    for (row, micros) in micros.as_primitive::<Int64Type>().iter().enumerate() {
        if micros.is_some_and(|micros| micros % MICROS_PER_SECOND != 0) {
            let complaint =
                "has a fraction of a second; give the field a format that has it, or one that leaves it out";
            faults.add(row, Fault::of_value(code::PRECISION_LOSS, field.name(), &text.to_text(row), complaint));
        }
    }
    Ok(())
}
