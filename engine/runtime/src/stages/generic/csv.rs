//! The one spelling of CSV that a program is given and gives: NULL is an empty field, and empty text is in quotes.

use std::borrow::Cow;
use std::io::{ErrorKind, Read, Write};

use arrow::array::RecordBatch;
use longshore_csv::{Dialect, Flaw, RecordEnds, Records, write_quoted};
use longshore_model::rejects::Faults;
use longshore_model::text::{ColumnText, TextFormat, parse_column};
use longshore_model::{Error, Result, Schema};

use super::{Batches, ProgramOperator};

const DIALECT: Dialect = Dialect::new(b',', Some(b'"'));
const READ_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub fn write(operator: &ProgramOperator, schema: &Schema, batches: Batches, to: &mut dyn Write) -> Result<()> {
    let text_format = TextFormat::standard(operator.stage.context.zone);
    let mut text = Vec::new();
    let mut value = Vec::new();
    let mut put = |text: &mut Vec<u8>| {
        let written = to.write_all(text);
        text.clear();
        written.map_err(Error::new)
    };
    let width = schema.columns().len();
    let field = |value: Option<&[u8]>, at: usize, text: &mut Vec<u8>| {
        match value {
            Some(value) if value.is_empty() || value.iter().any(|byte| b",\"\r\n".contains(byte)) => {
                write_quoted(value, b'"', text);
            }
            _ => text.extend_from_slice(value.unwrap_or_default()),
        }
        text.push(if at + 1 == width { b'\n' } else { b',' });
    };
    schema
        .names()
        .enumerate()
        .filter(|_| operator.has_header)
        .for_each(|(at, name)| field(Some(name.as_bytes()), at, &mut text));
    put(&mut text)?;
    for rows in batches {
        let rows = rows?;
        let columns = schema.columns().iter().zip(rows.columns());
        let columns = columns
            .map(|(column, values)| ColumnText::new(values, column.data_type, &text_format))
            .collect::<Result<Vec<_>>>()?;
        for row in 0..rows.num_rows() {
            for (at, column) in columns.iter().enumerate() {
                value.clear();
                let is_there = (!column.is_null(row)).then(|| column.write(row, &mut value));
                field(is_there.map(|()| &value[..]), at, &mut text);
            }
        }
        put(&mut text)?;
    }
    Ok(())
}

/// What the program writes, cut at the ends of records.
struct Output<'a> {
    operator: &'a ProgramOperator,
    bytes: &'a mut dyn Read,
    /// It starts at the start of a record.
    buffer: Vec<u8>,
    has_ended: bool,
}

impl<'a> Output<'a> {
    fn new(operator: &'a ProgramOperator, bytes: &'a mut dyn Read) -> Result<Self> {
        let mut output = Self { operator, bytes, buffer: Vec::new(), has_ended: false };
        while output.buffer.len() < BYTE_ORDER_MARK.len() && !output.has_ended {
            output.fill()?;
        }
        if output.buffer.starts_with(BYTE_ORDER_MARK) {
            output.buffer.drain(..BYTE_ORDER_MARK.len());
        }
        Ok(output)
    }

    /// The text of at most `most` records, and about a batch's bytes. `None` at the end.
    fn next(&mut self, most: usize) -> Result<Option<String>> {
        let limits = self.operator.stage.context.limits;
        let mut ends = RecordEnds::new(DIALECT);
        let mut count = 0;
        let mut end = 0;
        while count < most && end < limits.batch_bytes {
            let line_break = ends.next(&self.buffer, 0);
            let record_end = line_break.as_ref().map_or(self.buffer.len(), |line_break| line_break.start);
            if record_end - end > limits.row_bytes {
                return Err(limits.row_too_large(format!("a row from {}", self.operator.program.name())));
            }
            match line_break {
                Some(line_break) => {
                    end = line_break.end;
                    count += 1;
                }
                None if self.has_ended => {
                    end = self.buffer.len();
                    break;
                }
                None => self.fill()?,
            }
        }
        let text = String::from_utf8(self.buffer.drain(..end).collect());
        Ok(Some(text.map_err(|_| self.operator.wrong("it is not UTF-8"))?).filter(|text| !text.is_empty()))
    }

    fn fill(&mut self) -> Result<()> {
        let filled = self.buffer.len();
        self.buffer.resize(filled + READ_BYTES, 0);
        let count = loop {
            match self.bytes.read(&mut self.buffer[filled..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                count => break count.map_err(|error| self.operator.wrong(error))?,
            }
        };
        self.buffer.truncate(filled + count);
        self.has_ended = count == 0;
        Ok(())
    }
}

/// The values of all records in `text`, one after another. `check` gets the count of each record's fields.
fn values<'a>(
    operator: &ProgramOperator,
    text: &'a str,
    mut check: impl FnMut(usize, Option<Flaw>) -> Result<()>,
) -> Result<Vec<Option<Cow<'a, str>>>> {
    let mut records = Records::new(text.as_bytes(), DIALECT, 1);
    let mut fields = Vec::new();
    let mut values = Vec::new();
    while let Some(record) = records.next(&mut fields) {
        // An empty line is NULL where there is one column, and else no row.
        if record.start == record.end && operator.output.columns().len() > 1 {
            continue;
        }
        check(fields.len(), record.flaw)?;
        values.extend(fields.iter().map(|field| {
            if !DIALECT.has_escapes(text.as_bytes(), *field) {
                return (!field.is_null()).then(|| Cow::Borrowed(&text[field.range()]));
            }
            let mut value = String::new();
            DIALECT.unescape(text, *field, &mut value);
            Some(Cow::Owned(value))
        }));
    }
    Ok(values)
}

fn check_quotes(operator: &ProgramOperator, flaw: Option<Flaw>, place: impl FnOnce() -> String) -> Result<()> {
    match flaw {
        None => Ok(()),
        Some(Flaw::Unclosed(_)) => Err(operator.wrong("a quote is never closed")),
        Some(Flaw::TextAfterQuote(field)) => {
            Err(operator.wrong(format!("field {field} of {} goes on after its closing quote", place())))
        }
    }
}

/// The position of each column among the fields. `None` if the program has written nothing.
fn header(operator: &ProgramOperator, output: &mut Output) -> Result<Option<Vec<usize>>> {
    while let Some(text) = output.next(1)? {
        let names = values(operator, &text, |_, flaw| check_quotes(operator, flaw, || "the header".to_owned()))?;
        if !names.is_empty() {
            let names: Vec<_> = names.into_iter().map(|name| name.unwrap_or_default().into_owned()).collect();
            return operator.positions(&names).map(Some);
        }
    }
    Ok(None)
}

pub fn read(
    operator: &ProgramOperator,
    from: &mut dyn Read,
    send: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    const BYTES_OF_A_VALUE: usize = 8;
    let context = &operator.stage.context;
    let width = operator.output.columns().len();
    let mut output = Output::new(operator, from)?;
    let positions = if operator.has_header { header(operator, &mut output)? } else { Some((0..width).collect()) };
    let Some(positions) = positions else { return Ok(()) };
    let most_rows = (context.limits.batch_bytes / BYTES_OF_A_VALUE / width.max(1)).clamp(1, context.limits.batch_rows);
    let text_format = TextFormat::standard(context.zone);
    let mut row = 0;
    while let Some(text) = output.next(most_rows)? {
        let sent = row;
        let values = values(operator, &text, |found, flaw| {
            row += 1;
            check_quotes(operator, flaw, || format!("row {row}"))?;
            if found == width {
                Ok(())
            } else {
                Err(operator.wrong(format!("row {row} has {found} fields, not {width}")))
            }
        })?;
        if values.is_empty() {
            continue;
        }
        let mut faults = Faults::default();
        let columns = operator.output.columns().iter().zip(&positions).map(|(column, at)| {
            let texts = values[*at..].iter().step_by(width).map(Option::as_deref);
            let texts = texts.map(|text| text.filter(|text| column.data_type.is_text() || !text.is_empty()));
            parse_column(column, &text_format, texts, &mut faults)
        });
        let arrays = columns.collect();
        if let Some((faulty, fault)) = faults.iter().next() {
            return Err(operator.wrong(format!("row {}: {}", sent + faulty + 1, fault.reason)));
        }
        send(operator.output.batch(arrays)?)?;
    }
    Ok(())
}
