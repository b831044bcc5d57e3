//! A SAS data set as CSV with declared types.

use std::io::Write;
use std::ops::ControlFlow;

use chrono::{DateTime, NaiveTime, TimeDelta};
use indexmap::IndexMap;
use longshore_model::connector::Progress;
use longshore_model::guard::guarded;
use longshore_model::text::DecimalMark;
use longshore_model::{ColumnType, DataType, Error, Result, names};
use sas7bdat::{
    CellValue, Dataset, IoBackendPreference, LogicalType, MojibakePolicy, OpenOptions, Parallelism, SasDateTime,
    StringDecodeOptions, TemporalDecodeOptions, Utf8ValidationMode,
};

use super::converted::{Conversion, for_csv, quoted};
use super::options::EmptyRows;
use super::{Input, ReadFile};
use crate::format::Format;

pub fn as_csv(options: &ReadFile, inputs: Vec<Input>) -> Result<(ReadFile, Vec<Input>)> {
    let mut options = ReadFile {
        skip: Some(0),
        skip_footer: Some(0),
        units_row: Some(false),
        decimal_mark: Some(DecimalMark::Point),
        empty_rows: Some(EmptyRows::Keep),
        ..for_csv(options)
    };
    let is_declared = options.columns.is_some();
    for input in inputs.iter().filter(|_| !is_declared) {
        let own = with_data_set(input, |set| Ok(columns(set)))?;
        if *options.columns.get_or_insert_with(|| own.clone()) != own {
            let error = Error::new(format!(
                "{} has other columns or types than {}: {}",
                input.name,
                inputs[0].name,
                names::list(own.keys())
            ));
            return Err(error.help("name those to read in `columns`"));
        }
    }
    Ok((options, inputs.into_iter().map(|input| input.converted(Sas)).collect()))
}

fn with_data_set<T>(input: &Input, work: impl FnOnce(&Dataset) -> sas7bdat::Result<T>) -> Result<T> {
    // A mapped file would count as memory, and end the process if it were cut short meanwhile.
    let options = OpenOptions::builder().io_backend(IoBackendPreference::Buffered).build();
    input.with_path(|path| {
        guarded(|| work(&Dataset::open_with(path, options)?)).map_err(|cause| Format::Sas.damaged(&input.name, cause))
    })
}

fn columns(set: &Dataset) -> IndexMap<String, ColumnType> {
    let data_type = |stored| match stored {
        LogicalType::Integer | LogicalType::Float => DataType::Double,
        LogicalType::String => DataType::Text,
        LogicalType::Date => DataType::Date,
        LogicalType::DateTime => DataType::Timestamp,
        LogicalType::Time => DataType::Time,
        LogicalType::Bytes => DataType::Binary,
    };
    set.columns()
        .iter()
        .map(|column| (column.name.clone(), ColumnType { data_type: data_type(column.logical_type), nullable: true }))
        .collect()
}

struct Sas;

impl Conversion for Sas {
    fn convert(&self, input: &Input, last_time: Option<Progress>, out: &mut dyn Write) -> Result<()> {
        let texts = StringDecodeOptions::builder()
            .utf8_validation(Utf8ValidationMode::Strict)
            .mojibake_fix(MojibakePolicy::Off);
        // The library's own dates and times have no fractions of a second.
        let moments = TemporalDecodeOptions::builder().decode_dates(false).decode_datetimes(false).decode_times(false);
        let mut line = Vec::new();
        let mut written = Ok(());
        let mut count = 0;
        let due = with_data_set(input, |set| {
            let mut end = |line: &mut Vec<u8>| {
                line.pop();
                line.push(b'\n');
                written = out.write_all(line);
                line.clear();
                if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            set.columns()
                .iter()
                .for_each(|column| spell(&CellValue::Str(&column.name), LogicalType::String, &mut line));
            if end(&mut line).is_continue() {
                let scan = set.scan().with_string_options(texts.build()).with_temporal_options(moments.build());
                scan.with_parallelism(Parallelism::None).visit_rows(|row| {
                    row.iter()
                        .zip(set.columns())
                        .for_each(|(value, column)| spell(value, column.logical_type, &mut line));
                    count += 1;
                    Ok(end(&mut line))
                })?;
            }
            Ok(set.metadata().row_count.saturating_sub(set.metadata().deleted_row_count))
        })?;
        last_time.iter().for_each(|progress| progress.advance(input.size().unwrap_or(0)));
        written.map_err(Error::new)?;
        if count == due {
            Ok(())
        } else {
            Err(Format::Sas.damaged(&input.name, format!("it has {count} of its {due} rows")))
        }
    }
}

/// With the comma after it.
fn spell(value: &CellValue, meaning: LogicalType, line: &mut Vec<u8>) {
    let number = |number: f64| spell_moment(number, meaning).unwrap_or_else(|| number.to_string());
    match value {
        // SAS has no empty text: blanks are its missing value.
        CellValue::Null | CellValue::Str("") => {}
        CellValue::Str(text) => quoted(text, line),
        CellValue::Bytes(bytes) => line.extend(format!("\\x{}", hex::encode(bytes)).bytes()),
        CellValue::Float64(own) => line.extend(number(*own).bytes()),
        CellValue::Int32(own) => line.extend(number((*own).into()).bytes()),
        CellValue::Int64(own) => line.extend(number(*own as f64).bytes()),
        CellValue::Date(own) => line.extend(number(own.days_since_sas_epoch.into()).bytes()),
        CellValue::DateTime(own) => line.extend(number(own.seconds_since_sas_epoch as f64).bytes()),
        CellValue::Time(own) => line.extend(number(own.seconds_since_midnight.into()).bytes()),
    }
    line.push(b',');
}

/// One that is out of range keeps its unit, so that it is rejected and never read as a compact date.
fn spell_moment(number: f64, meaning: LogicalType) -> Option<String> {
    let after = |seconds: f64| {
        let whole = TimeDelta::try_seconds(seconds.floor() as i64)?;
        let start = DateTime::from_timestamp(-SasDateTime::SECONDS_SAS_TO_UNIX, 0)?.naive_utc();
        let fraction = TimeDelta::microseconds(((seconds - seconds.floor()) * 1e6).round() as i64);
        start.checked_add_signed(whole)?.checked_add_signed(fraction)
    };
    let (spelled, unit) = match meaning {
        LogicalType::Date => {
            let moment = after(number * 86_400.0);
            (
                moment.map(|own| if own.time() == NaiveTime::MIN { own.date().to_string() } else { own.to_string() }),
                "days",
            )
        }
        LogicalType::DateTime => (after(number).map(|own| own.to_string()), "seconds"),
        LogicalType::Time => {
            (after(number).filter(|_| (0.0..86_400.0).contains(&number)).map(|own| own.time().to_string()), "seconds")
        }
        _ => return None,
    };
    Some(spelled.unwrap_or_else(|| format!("{number} {unit}")))
}
