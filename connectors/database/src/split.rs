//! Conditions that divide a read, so that each row meets exactly one whatever its key is.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Float64Type, Int64Type};
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{Column, DataType, Error, Result, Schema};

use crate::driver::Dialect;

/// The options `split_by` and `split_method`. A column is named as the user wrote it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SplitBy {
    Range(String),
    Modulus(String),
    /// Ranges of the rows' physical addresses.
    Rowid,
    /// The table's partitions.
    Partition,
}

/// A split by the values of a column.
#[derive(Debug, Clone)]
pub struct ColumnSplit {
    pub column: Column,
    is_modulus: bool,
}

impl SplitBy {
    /// Finds the column and checks its type. `Rowid` and `Partition` are refused: a connector that has them looks first.
    pub fn by_column(&self, schema: &Schema) -> Result<ColumnSplit> {
        let (Self::Range(name) | Self::Modulus(name)) = self else {
            let error = Error::new("this kind of database cannot split a read in that way");
            return Err(error
                .help("set `split_by` to a column, and `split_method` to range or modulus")
                .at("split_method"));
        };
        let positions = schema.positions([name]).map_err(|error| error.at("split_by"))?;
        let column = schema.columns()[positions[0]].clone();
        let data_type = column.data_type;
        let is_modulus = matches!(self, Self::Modulus(_));
        let (fits, wanted) = match is_modulus {
            true => (
                data_type.is_integer() || matches!(data_type, DataType::Decimal(..) | DataType::AnyDecimal),
                "an integer or decimal",
            ),
            false => (data_type.is_number() || data_type.has_date(), "a number, date or timestamp"),
        };
        if !fits || column.native.is_some() {
            let error = Error::new(format!("a read cannot be split by {:?}, which is {data_type}", column.name));
            return Err(error.help(format!("choose a column that is {wanted}")).at("split_by"));
        }
        Ok(ColumnSplit { column, is_modulus })
    }
}

impl ColumnSplit {
    pub fn explain(&self) -> String {
        format!("by {} of {}", if self.is_modulus { "modulus" } else { "ranges" }, self.column.name)
    }

    /// At most `count` conditions, for [`Select::unordered`](crate::Select::unordered). None at all means one read of
    /// everything. `extreme` is given `MIN(column)` and then `MAX(column)`, and selects it from the relation as an array
    /// of one value of the column's type, NULL if there is none or it cannot be read.
    pub fn conditions(
        &self,
        dialect: &dyn Dialect,
        count: usize,
        mut extreme: impl FnMut(&str) -> Result<ArrayRef>,
    ) -> Result<Vec<String>> {
        if count < 2 {
            return Ok(Vec::new());
        }
        let name = dialect.quote(&self.column.name);
        let is_decimal = matches!(self.column.data_type, DataType::Decimal(..) | DataType::AnyDecimal);
        let mut key = if is_decimal { dialect.by_decimal_value(&name) } else { name.clone() };
        let edges: Vec<String> = if self.is_modulus {
            key = format!("ABS({})", dialect.remainder(&key, count));
            (1..count).map(|edge| edge.to_string()).collect()
        } else {
            let low = extreme(&format!("MIN({key})"))?;
            let high = extreme(&format!("MAX({key})"))?;
            let (data_type, edges) = self.edges(&low, &high, count)?;
            edges.iter().map(|edge| dialect.literal(data_type, edge)).collect::<Result<_>>()?
        };
        // The first and last range are open, so the extremes need not be right.
        let (Some(first), Some(last)) = (edges.first(), edges.last()) else { return Ok(Vec::new()) };
        let between = edges.windows(2).map(|pair| format!("{key} >= {} AND {key} < {}", pair[0], pair[1]));
        let lowest = format!("{key} < {first} OR {} IS NULL", if self.is_modulus { &key } else { &name });
        Ok([lowest].into_iter().chain(between).chain([format!("{key} >= {last}")]).collect())
    }

    /// Evenly spaced whole numbers, days or seconds, ascending and in their standard spelling.
    fn edges(&self, low: &ArrayRef, high: &ArrayRef, count: usize) -> Result<(DataType, Vec<String>)> {
        let data_type = self.column.data_type;
        let unit = if matches!(data_type, DataType::Timestamp | DataType::TimestampTz) { 1_000_000 } else { 1 };
        let (Some(low), Some(high)) = (whole(low, data_type)?, whole(high, data_type)?) else {
            return Ok((data_type, Vec::new()));
        };
        let low = i128::from(low) / unit;
        let high = i128::from(high) / unit;
        let mut edges: Vec<_> = (1..count as i128).map(|part| low + (high - low + 1) * part / count as i128).collect();
        edges.retain(|edge| *edge > low && *edge <= high);
        edges.dedup();
        let edges = Int64Array::from_iter_values(edges.into_iter().map(|edge| (edge * unit) as i64));
        if data_type.is_number() {
            return Ok((DataType::BigInt, edges.values().iter().map(i64::to_string).collect()));
        }
        let whole = cast(&edges, if data_type == DataType::Date { &Arrow::Int32 } else { &Arrow::Int64 })?;
        let edges = cast(&whole, &data_type.arrow())?;
        let text_format = TextFormat::standard(Default::default());
        let text = ColumnText::new(&edges, data_type, &text_format)?;
        Ok((data_type, (0..edges.len()).map(|row| text.to_text(row)).collect()))
    }
}

/// The one value of `array`, as near as a bigint comes.
fn whole(array: &ArrayRef, data_type: DataType) -> Result<Option<i64>> {
    Ok(match data_type.is_number() && !data_type.is_integer() {
        true => cast(array, &Arrow::Float64)?.as_primitive::<Float64Type>().iter().next().flatten().map(|n| n as i64),
        false => cast(array, &Arrow::Int64)?.as_primitive::<Int64Type>().iter().next().flatten(),
    })
}
