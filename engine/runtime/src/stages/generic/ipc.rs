//! Rows as an Arrow IPC stream. A program may answer in any types whose values fit the stage's columns.

use std::io::{BufRead, BufReader, BufWriter, Read, Write};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType as Arrow, Decimal128Type};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use longshore_model::convert::convert;
use longshore_model::guard::guarded;
use longshore_model::rejects::Faults;
use longshore_model::text::{TextFormat, parse_column};
use longshore_model::{Column, DataType, Result, Schema};

use super::{Batches, ProgramOperator};

pub fn write(schema: &Schema, batches: Batches, to: &mut dyn Write) -> Result<()> {
    let mut writer = StreamWriter::try_new(BufWriter::new(to), schema.arrow())?;
    for rows in batches {
        writer.write(&rows?)?;
    }
    Ok(writer.finish()?)
}

pub fn read(
    operator: &ProgramOperator,
    from: &mut dyn Read,
    send: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let mut from = BufReader::new(from);
    match from.fill_buf().map_err(|error| operator.wrong(error))? {
        [] => return Ok(()),
        [0xff, ..] => {}
        _ => {
            return Err(operator
                .wrong("it is no Arrow IPC stream")
                .help("write the stream format, not the file format, and nothing else"));
        }
    }
    let mut batches = guarded(|| StreamReader::try_new(from, None)).map_err(|cause| operator.wrong(cause))?;
    let positions =
        operator.positions(&batches.schema().fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>())?;
    while let Some(rows) = guarded(|| batches.next().transpose()).map_err(|cause| operator.wrong(cause))? {
        let mut faults = Faults::default();
        let arrays = operator
            .output
            .columns()
            .iter()
            .zip(&positions)
            .map(|(column, at)| fitted(operator, rows.column(*at), column, &mut faults));
        let arrays = arrays.collect::<Result<_>>()?;
        faults.into_result().map_err(|error| operator.wrong(error))?;
        send(operator.output.batch(arrays)?)?;
    }
    Ok(())
}

/// A type whose every value is one of ours passes as it is. The rest go by way of their text, which checks them.
fn fitted(operator: &ProgramOperator, values: &ArrayRef, column: &Column, faults: &mut Faults) -> Result<ArrayRef> {
    use DataType::{BigInt, Binary, Boolean, Double, Integer, Real, SmallInt, Text};
    let zone = operator.stage.context.zone;
    let exactly = CastOptions { safe: false, ..CastOptions::default() };
    let cast = |to| {
        guarded(|| cast_with_options(values, &to, &exactly))
            .map_err(|cause| operator.wrong(format!("column {:?}: {cause}", column.name)))
    };
    let same = [Boolean, SmallInt, Integer, BigInt, Real, Double, Text, Binary]
        .into_iter()
        .find(|own| own.arrow() == *values.data_type());
    match (same, values.data_type(), column.data_type) {
        (Some(own), ..) => convert(values, own, column, zone, faults),
        (_, Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_), _) => {
            convert(&cast(Arrow::Binary)?, Binary, column, zone, faults)
        }
        (_, given, own @ DataType::Decimal(digits, _))
            if *given == own.arrow()
                && values.as_primitive::<Decimal128Type>().validate_decimal_precision(digits).is_ok() =>
        {
            convert(values, own, column, zone, faults)
        }
        _ => {
            Ok(parse_column(column, &TextFormat::standard(zone), cast(Arrow::Utf8)?.as_string::<i32>().iter(), faults))
        }
    }
}
