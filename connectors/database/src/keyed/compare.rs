//! Values as bytes that are equal where a database would store the same.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use longshore_model::tables::TextMap;
use longshore_model::{DataType, Result};

use crate::TableColumn;
use crate::driver::Dialect;
use crate::stored_text::REFUSED;

pub struct Comparer {
    converter: RowConverter,
    types: Vec<DataType>,
    pads_char: bool,
    /// For each column, where values are to be equal if the table finds them so.
    identities: Vec<Option<Arc<dyn TextMap>>>,
}

impl Comparer {
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a TableColumn>, dialect: &dyn Dialect) -> Result<Self> {
        let types: Vec<_> = columns.into_iter().map(|column| column.column.data_type).collect();
        let converter = RowConverter::new(types.iter().map(|data_type| SortField::new(data_type.arrow())).collect())?;
        Ok(Self { converter, identities: vec![None; types.len()], types, pads_char: dialect.pads_char() })
    }

    pub fn with_identities(self, identities: Vec<Option<Arc<dyn TextMap>>>) -> Self {
        Self { identities, ..self }
    }

    pub fn has_identities(&self) -> bool {
        self.identities.iter().any(Option::is_some)
    }

    pub fn rows<'a>(&self, arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Rows> {
        self.rows_and_refusals(arrays).map(|(rows, _)| rows)
    }

    /// With the rows comes the count of their values that the database takes for none of their type, as a damaged uuid.
    pub fn rows_and_refusals<'a>(&self, arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Result<(Rows, usize)> {
        let identified = |(array, identity): (&ArrayRef, &Option<Arc<dyn TextMap>>)| match identity {
            Some(identity) => identity.apply(array),
            None => Ok(array.clone()),
        };
        let arrays = arrays.into_iter().zip(&self.identities).map(identified).collect::<Result<Vec<_>>>()?;
        let asked = arrays.iter().zip(&self.identities).filter(|(_, identity)| identity.is_some());
        let answers = asked.flat_map(|(array, _)| array.as_string::<i32>().iter().flatten());
        let refusals = answers.filter(|answer| answer.starts_with(REFUSED)).count();
        let normal = arrays.iter().zip(&self.types).map(|(array, data_type)| -> ArrayRef {
            let trimmed = |trim: fn(&str) -> &str| {
                Arc::new(array.as_string::<i32>().iter().map(|text| text.map(trim)).collect::<StringArray>())
            };
            match data_type {
                DataType::Char(_) if self.pads_char => trimmed(|text| text.trim_end_matches(' ')),
                DataType::AnyDecimal => trimmed(|text| match text.contains('.') {
                    true => text.trim_end_matches('0').trim_end_matches('.'),
                    false => text,
                }),
                // Adding zero takes the sign off -0.
                DataType::Real => Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(|n| n + 0.0)),
                DataType::Double => Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(|n| n + 0.0)),
                _ => array.clone(),
            }
        });
        Ok((self.converter.convert_columns(&normal.collect::<Vec<_>>())?, refusals))
    }
}
