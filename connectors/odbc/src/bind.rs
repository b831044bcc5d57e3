//! Arrow's values as ODBC's parameters.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Float64Array, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Float64Type, Int64Type};
use longshore_database::TableColumn;
use longshore_dialects::{Flavor, Kind};
use longshore_model::convert::{convert, to_text};
use longshore_model::rejects::Faults;
use longshore_model::text::TextFormat;
use longshore_model::{Column, DataType, Error, Result};
use odbc_api::buffers::{BoxColumBufferRefMut, BufferDesc};
use odbc_api::parameter::{InputParameter, WithDataType};
use odbc_api::{BindParamDesc, DataType as Odbc, IntoParameter, Utf16String};

/// From this size on, a value is declared as a long one.
const LONG: usize = 4000;

/// One parameter's values. Decimals, dates and times go as text, which every database reads exactly.
pub enum Values {
    Integers(Int64Array),
    /// Declared as bits. MySQL's driver sends any other number as text, which a `BIT` column takes for its bytes.
    Bits(Int64Array),
    Floats(Float64Array),
    Narrow(StringArray),
    Wide(StringArray),
    Bytes(BinaryArray),
}

impl Values {
    pub fn for_column(target: &TableColumn, array: &ArrayRef, flavor: &Flavor) -> Result<Self> {
        let is_year = flavor.kind == Kind::Mariadb && target.sql_type.starts_with("year");
        Ok(match Self::of(&target.column, array, flavor)? {
            // MySQL's driver sends a number as text, and the text 0 would be the year 2000.
            Self::Integers(years) if is_year => {
                Self::Narrow(years.iter().map(|year| year.map(|year| format!("{year:04}"))).collect())
            }
            other => other,
        })
    }

    pub fn of(column: &Column, array: &ArrayRef, flavor: &Flavor) -> Result<Self> {
        let utc = TextFormat::standard(Default::default());
        let data_type = column.data_type;
        let text = |data_type, array: &ArrayRef| to_text(array, data_type, &utc);
        Ok(match (data_type, flavor.kind) {
            (DataType::Binary, _) => Self::Bytes(array.as_binary().clone()),
            _ if data_type.is_text() && flavor.has_wide_text => Self::Wide(array.as_string().clone()),
            // psqlODBC would print a float with too few digits, and give a number a type that a boolean refuses.
            (_, Kind::Postgres) => Self::Narrow(text(data_type, array)?),
            (DataType::Boolean, Kind::Mariadb) => {
                Self::Bits(cast(array, &Arrow::Int64)?.as_primitive::<Int64Type>().clone())
            }
            (DataType::Boolean | DataType::SmallInt | DataType::Integer | DataType::BigInt, _) => {
                Self::Integers(cast(array, &Arrow::Int64)?.as_primitive::<Int64Type>().clone())
            }
            // In a column of doubles, the real 0.1 is to be 0.1.
            (DataType::Real, Kind::Sqlite) => {
                let double = Column::new("", DataType::Double);
                Self::of(&double, &convert(array, data_type, &double, utc.zone, &mut Faults::default())?, flavor)?
            }
            (DataType::Real | DataType::Double, _) => {
                Self::Floats(cast(array, &Arrow::Float64)?.as_primitive::<Float64Type>().clone())
            }
            // The session is in UTC.
            (DataType::TimestampTz, Kind::Mariadb | Kind::Db2 | Kind::Standard) => {
                let micros: ArrayRef = Arc::new(cast(array, &Arrow::Int64)?);
                Self::Narrow(text(DataType::Timestamp, &cast(&micros, &DataType::Timestamp.arrow())?)?)
            }
            _ => Self::Narrow(text(data_type, array)?),
        })
    }

    /// The room that a value takes in an array, in its own units.
    pub fn size(&self, row: usize) -> usize {
        match self {
            Self::Integers(_) | Self::Bits(_) | Self::Floats(_) => 8,
            Self::Narrow(texts) | Self::Wide(texts) => texts.value_length(row) as usize,
            Self::Bytes(bytes) => bytes.value_length(row) as usize,
        }
    }

    pub fn description(&self, size: usize) -> BindParamDesc {
        let length = NonZeroUsize::new(size.max(1));
        let is_long = size >= LONG;
        let (buffer_desc, data_type) = match self {
            Self::Integers(_) => (BufferDesc::I64 { nullable: true }, Odbc::BigInt),
            Self::Bits(_) => (BufferDesc::I64 { nullable: true }, Odbc::Bit),
            Self::Floats(_) => (BufferDesc::F64 { nullable: true }, Odbc::Double),
            Self::Narrow(_) => (
                BufferDesc::Text { max_str_len: size },
                if is_long { Odbc::LongVarchar { length } } else { Odbc::Varchar { length } },
            ),
            Self::Wide(_) => (
                BufferDesc::WText { max_str_len: size },
                if is_long { Odbc::WLongVarchar { length } } else { Odbc::WVarchar { length } },
            ),
            Self::Bytes(_) => (
                BufferDesc::Binary { max_bytes: size.max(1) },
                if is_long { Odbc::LongVarbinary { length } } else { Odbc::Varbinary { length } },
            ),
        };
        BindParamDesc { buffer_desc, data_type }
    }

    /// `buffer` is of this one's [description](Self::description), for a size that suits all `rows`.
    pub fn fill(&self, rows: Range<usize>, buffer: BoxColumBufferRefMut<'_>) -> Result<()> {
        let start = rows.start;
        let count = rows.len();
        let filled = match self {
            Self::Integers(values) | Self::Bits(values) => {
                buffer.as_nullable_slice().map(|mut cells| cells.write(values.slice(start, count).iter()))
            }
            Self::Floats(values) => {
                buffer.as_nullable_slice().map(|mut cells| cells.write(values.slice(start, count).iter()))
            }
            Self::Narrow(texts) => buffer.as_text().map(|mut cells| {
                texts
                    .slice(start, count)
                    .iter()
                    .enumerate()
                    .for_each(|(row, text)| cells.set_cell(row, text.map(str::as_bytes)));
            }),
            Self::Wide(texts) => buffer.as_wide_text().map(|mut cells| {
                let mut units = Vec::new();
                for (row, text) in texts.slice(start, count).iter().enumerate() {
                    units.clear();
                    cells.set_cell(row, text.map(|text| units.extend(text.encode_utf16())).map(|()| &units[..]));
                }
            }),
            Self::Bytes(values) => buffer.as_binary().map(|mut cells| {
                values.slice(start, count).iter().enumerate().for_each(|(row, bytes)| cells.set_cell(row, bytes));
            }),
        };
        filled.ok_or_else(|| Error::internal("a parameter has the wrong kind of buffer"))
    }

    /// One value, for a placeholder of its own.
    pub fn single(&self, row: usize) -> Box<dyn InputParameter> {
        let data_type = self.description(self.size(row)).data_type;
        let text = |texts: &StringArray| texts.is_valid(row).then(|| texts.value(row).to_owned());
        match self {
            Self::Integers(values) | Self::Bits(values) => {
                Box::new(values.is_valid(row).then(|| values.value(row)).into_parameter())
            }
            Self::Floats(values) => Box::new(values.is_valid(row).then(|| values.value(row)).into_parameter()),
            Self::Narrow(texts) => {
                Box::new(WithDataType::new(odbc_api::Narrow(text(texts)).into_parameter(), data_type))
            }
            Self::Wide(texts) => Box::new(text(texts).map(|text| Utf16String::from_str(&text)).into_parameter()),
            Self::Bytes(values) => Box::new(values.is_valid(row).then(|| values.value(row).to_vec()).into_parameter()),
        }
    }
}
