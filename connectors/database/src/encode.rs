//! The partitions' part of a load: values into the table's types, checked, and packed.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, nullif, take};
use arrow::datatypes::{DataType as Arrow, Int64Type};
use chrono_tz::Tz;
use longshore_model::connector::Fact;
use longshore_model::context::Context;
use longshore_model::convert::convert;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::text::number::Digits;
use longshore_model::text::{ColumnText, TextFormat, parse_value};
use longshore_model::{Column, DataType, Result, Schema, SchemaRef};

use crate::columns::Matched;
use crate::drift::wider_type;
use crate::driver::{Dialect, Loader, Packed};
use crate::schedule::Writer;
use crate::{Capacity, Table, TableColumn, json_arrays};

pub struct Encoding {
    pub fit: Fit,
    loader: Arc<dyn Loader>,
}

/// The way from a link's values to a table's.
pub struct Fit {
    matched: Matched,
    /// The type that each column has in the input.
    given_types: Vec<DataType>,
    /// The columns as values are checked against them.
    pub checked: SchemaRef,
    text_format: TextFormat,
    empty_is_null: bool,
    /// For each column, whether its faults are to say that it could be widened. It may be empty.
    narrow: Vec<bool>,
}

impl Encoding {
    pub fn new(writer: &Writer, input: &Schema, matched: Matched, loader: Arc<dyn Loader>) -> Result<Self> {
        let table = writer.plan.as_ref().map(|plan| &plan.table);
        let dialect = writer.user.database.dialect();
        let mut fit = Fit::new(input, matched, table, dialect, &writer.user.stage.context)?;
        // Where the first reject fails the job, its reason is all the help that the user gets.
        if table.is_some_and(|table| !table.is_view)
            && !writer.user.stage.rejects_are_read
            && writer.may_advise_widening
        {
            let is_narrow =
                |(stored, source): (&TableColumn, &usize)| wider_type(stored, &input.columns()[*source]).is_some();
            fit.narrow = fit.columns().iter().zip(fit.sources()).map(is_narrow).collect();
        }
        Ok(Self { fit, loader })
    }

    pub fn columns(&self) -> &[TableColumn] {
        self.fit.columns()
    }

    pub fn explain(&self) -> Vec<Fact> {
        self.loader.explain()
    }

    pub fn encode(&self, rows: &RecordBatch, faults: &mut Faults) -> Result<Packed> {
        self.loader.pack(self.fit.values(rows, faults)?, faults)
    }
}

impl Fit {
    pub fn new(
        input: &Schema,
        matched: Matched,
        table: Option<&Table>,
        dialect: &dyn Dialect,
        context: &Context,
    ) -> Result<Self> {
        let may_be_filled = |column: &Column| {
            table.is_some_and(|table| table.has_before_trigger || table.default_on_null.contains(&column.name))
        };
        let checked = matched.columns.iter().map(|stored| {
            let is_nullable = stored.column.nullable || may_be_filled(&stored.column);
            dialect.write_rules().as_written(stored).with_nullable(is_nullable)
        });
        Ok(Self {
            given_types: matched.sources.iter().map(|source| input.columns()[*source].data_type).collect(),
            checked: Schema::new(checked.collect())?,
            matched,
            text_format: TextFormat::standard(context.zone),
            empty_is_null: dialect.empty_text_is_null(),
            narrow: Vec::new(),
        })
    }

    pub fn columns(&self) -> &[TableColumn] {
        &self.matched.columns
    }

    /// The position in the input of each of those.
    pub fn sources(&self) -> &[usize] {
        &self.matched.sources
    }

    /// Whether any row of `input` fits as it is, with its columns in their order.
    pub fn changes_nothing(&self, input: &Schema) -> bool {
        let fits = |((given, checked), stored): ((&Column, &Column), &TableColumn)| {
            given.data_type == checked.data_type
                && (checked.nullable || !given.nullable)
                && stored.capacity == Capacity::OfItsType
                && (!stored.sql_type.ends_with("[]") || given.native == stored.column.native)
        };
        let is_whole = self.sources().iter().copied().eq(0..input.columns().len());
        is_whole && input.columns().iter().zip(self.checked.columns()).zip(self.columns()).all(fits)
    }

    /// The input's values in the table's types.
    pub fn values(&self, rows: &RecordBatch, faults: &mut Faults) -> Result<RecordBatch> {
        let mut values = Vec::with_capacity(self.given_types.len());
        for (position, column) in self.checked.columns().iter().enumerate().take(self.given_types.len()) {
            let given = rows.column(self.matched.sources[position]);
            let given = self.empties(rows, position).map_or(Ok(given.clone()), |empty| nullif(given, &empty))?;
            if let Some(nulls) = given.nulls().filter(|_| self.matched.keys.contains(&position)) {
                let fault = || Fault::new(code::NULL_VALUE, format!("column {:?}: the key is NULL", column.name));
                (0..given.len()).filter(|row| nulls.is_null(*row)).for_each(|row| faults.add(row, fault()));
            }
            let mut own = Faults::default();
            let array = convert(&given, self.given_types[position], column, self.text_format.zone, &mut own)?;
            check_capacity(&array, &self.columns()[position], &self.text_format, &mut own)?;
            for (row, fault) in
                own.iter().filter(|(row, _)| self.narrow.get(position) == Some(&true) && given.is_valid(*row))
            {
                let reason = format!("{} (wider_columns: alter would widen the column)", fault.reason);
                faults.add(row, Fault::new(fault.code.clone(), reason));
            }
            faults.extend(own);
            values.push(json_arrays::fitted(array, &self.columns()[position].sql_type));
        }
        if let Some((flag, column)) = self.matched.flag.zip(self.checked.columns().last()) {
            values.push(flags(flag, column, rows.num_rows())?);
        }
        self.checked.batch(values)
    }

    /// How many of the input's values are empty, and are stored as NULL.
    pub fn count_emptied(&self, rows: &RecordBatch) -> u64 {
        // Undecoded rows have no columns to look at, and come only to a database that keeps empty text.
        if !self.empty_is_null {
            return 0;
        }
        let empties = (0..self.given_types.len()).filter_map(|position| self.empties(rows, position));
        empties.map(|empty| empty.true_count() as u64).sum()
    }

    fn empties(&self, rows: &RecordBatch, position: usize) -> Option<BooleanArray> {
        let given = rows.column(self.matched.sources[position]);
        let to = self.checked.columns()[position].data_type;
        match given.data_type() {
            _ if !self.empty_is_null || !(to.is_text() || to == DataType::Binary) => None,
            Arrow::Binary => Some(BooleanArray::from_unary(given.as_binary::<i32>(), <[u8]>::is_empty)),
            // Read as binary, these are the spellings of no bytes.
            Arrow::Utf8 => Some(BooleanArray::from_unary(given.as_string::<i32>(), |text| {
                text.is_empty() || (to == DataType::Binary && matches!(text, "\\x" | "0x"))
            })),
            _ => None,
        }
    }
}

/// The type that says `flag` to the column of the option `absent_flag`, and its text in that type.
pub fn flag_value(flag: bool, column: &Column) -> (DataType, &'static str) {
    let (data_type, [no, yes]) = match column.data_type {
        DataType::Boolean => (DataType::Boolean, ["false", "true"]),
        number if number.is_number() => (DataType::Integer, ["0", "1"]),
        _ => (DataType::Text, ["N", "Y"]),
    };
    (data_type, if flag { yes } else { no })
}

/// So many `rows` of that value.
pub fn flags(flag: bool, column: &Column, rows: usize) -> Result<ArrayRef> {
    let one = parse_value(column, Tz::UTC, flag_value(flag, column).1)?;
    Ok(take(&one, &UInt32Array::from_value(0, rows), None)?)
}

const ROUNDED: (&str, &str) = (code::PRECISION_LOSS, "would be rounded by");
const TOO_LARGE: (&str, &str) = (code::OUT_OF_RANGE, "is out of range for");

fn check_capacity(array: &ArrayRef, column: &TableColumn, text_format: &TextFormat, faults: &mut Faults) -> Result<()> {
    let text = ColumnText::new(array, column.column.data_type, text_format)?;
    let mut note = |row, (code, complaint)| {
        let complaint = format!("{complaint} {}; give the column more digits", column.sql_type);
        faults.add(row, Fault::of_value(code, &column.column.name, &text.to_text(row), complaint));
    };
    match (column.capacity, array.data_type()) {
        (
            Capacity::FractionDigits(_) | Capacity::WholeMinutes | Capacity::ThreeHundredths,
            Arrow::Time64(_) | Arrow::Timestamp(..),
        ) => {
            let unit = column.capacity.time_unit();
            let has_thirds = column.capacity == Capacity::ThreeHundredths;
            let fits = |rest: i64| rest == 0 || (has_thirds && matches!(rest, 3_000 | 7_000));
            for (row, micros) in cast(array, &Arrow::Int64)?.as_primitive::<Int64Type>().iter().enumerate() {
                if micros.is_some_and(|micros| !fits(micros.rem_euclid(unit))) {
                    note(row, ROUNDED);
                }
            }
        }
        (Capacity::Digits { precision, scale }, Arrow::Utf8) => {
            for (row, number) in array.as_string::<i32>().iter().enumerate() {
                if let Some(parse_failure) = number.and_then(|number| decimal_misfit(number, precision, scale)) {
                    note(row, parse_failure);
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn decimal_misfit(number: &str, precision: i64, scale: i64) -> Option<(&'static str, &'static str)> {
    let Ok(digits) = Digits::read(number, None) else {
        return (number != "NaN").then_some(TOO_LARGE);
    };
    match digits.significant() {
        ("", _) => None,
        (digits, places) if digits.len() as i64 - places > precision - scale => Some(TOO_LARGE),
        (_, places) => (places > scale).then_some(ROUNDED),
    }
}

#[cfg(test)]
mod tests {
    use longshore_model::text::parse_column;

    use super::*;

    fn verdict(data_type: &str, capacity: Capacity, text: &str) -> String {
        let text_format = TextFormat::standard("UTC".parse().unwrap());
        let column = TableColumn { capacity, ..TableColumn::new(Column::new("c", data_type.parse().unwrap()), "t") };
        let mut faults = Faults::default();
        let array = parse_column(&column.column, &text_format, [None, Some(text)].into_iter(), &mut faults);
        check_capacity(&array, &column, &text_format, &mut faults).unwrap();
        assert!(!faults.contains(0));
        faults.iter().next().map_or("fits".to_owned(), |(_, fault)| fault.code.to_string())
    }

    #[test]
    fn a_time_must_fit_the_fraction_digits() {
        assert_eq!(verdict("time", Capacity::FractionDigits(2), "08:05:00.25"), "fits");
        assert_eq!(verdict("time", Capacity::FractionDigits(1), "08:05:00.25"), "precision_loss");
        assert_eq!(verdict("timestamp", Capacity::FractionDigits(0), "1955-06-07 08:09:10"), "fits");
        assert_eq!(verdict("timestamptz", Capacity::FractionDigits(0), "1955-06-07 08:09:10.5Z"), "precision_loss");
    }

    #[test]
    fn a_time_must_be_one_of_the_columns_steps() {
        assert_eq!(verdict("timestamp", Capacity::ThreeHundredths, "1955-06-07 08:09:10.003"), "fits");
        assert_eq!(verdict("timestamp", Capacity::ThreeHundredths, "1955-06-07 08:09:10.998"), "precision_loss");
        assert_eq!(verdict("timestamp", Capacity::WholeMinutes, "1955-06-07 08:09:00"), "fits");
        assert_eq!(verdict("timestamp", Capacity::WholeMinutes, "1955-06-07 08:09:10"), "precision_loss");
    }

    #[test]
    fn a_decimal_must_fit_any_precision_and_scale() {
        for (precision, scale, text, expected) in [
            (2, -3, "99000", "fits"),
            (2, -3, "0", "fits"),
            (2, -3, "99100", "precision_loss"),
            (2, -3, "100000", "out_of_range"),
            (3, 5, "-0.009990", "fits"),
            (3, 5, "0.01", "out_of_range"),
            (3, 5, "0.000001", "precision_loss"),
            (50, 2, "NaN", "fits"),
            (50, 2, "-Infinity", "out_of_range"),
        ] {
            assert_eq!(verdict("decimal", Capacity::Digits { precision, scale }, text), expected, "{text}");
        }
    }
}
