//! From input rows to the layout: their values as the table would store them, so that only true changes differ.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use longshore_expr::Compiled;
use longshore_model::convert::convert;
use longshore_model::rejects::Faults;
use longshore_model::tables::Fitting;
use longshore_model::{Column, DataType, Result, Schema, SchemaRef};

use super::layout::{FROM, Layout, private};
use crate::stages::{NullColumns, Projection, union};

pub enum AsOf {
    Fixed(i64),
    Varying(Compiled),
}

pub struct Intake {
    layout: Arc<Layout>,
    /// The layout's columns, and then the input's.
    pub schema: SchemaRef,
    /// For each table. The values are the first one's.
    fittings: Vec<Box<dyn Fitting>>,
    fitted_types: Vec<DataType>,
    /// For each fitted column, its positions in the input and in the layout.
    filled: Vec<(usize, usize)>,
    as_of: AsOf,
}

impl Intake {
    pub fn new(
        layout: Arc<Layout>,
        input: &Schema,
        fittings: Vec<Box<dyn Fitting>>,
        filled: Vec<(usize, usize)>,
        as_of: AsOf,
    ) -> Result<Self> {
        let given = input
            .columns()
            .iter()
            .map(|column| Column { name: private(format!(" {}", column.name)), ..column.clone() });
        let schema = Schema::new(layout.schema.columns().iter().cloned().chain(given).collect())?;
        let fitted_types = fittings[0].columns().iter().map(|column| column.data_type).collect();
        Ok(Self { layout, schema, fittings, fitted_types, filled, as_of })
    }

    /// The positions of the input's columns that it uses.
    pub fn reads(&self) -> Vec<usize> {
        let dating = if let AsOf::Varying(as_of) = &self.as_of { as_of.columns_read().collect() } else { Vec::new() };
        self.filled.iter().map(|(source, _)| *source).chain(dating).collect()
    }

    /// The columns of [`Self::schema`] that have values, given what is wanted of the input's.
    pub fn has_values(&self, passed_on: &[bool]) -> Projection {
        let own = self.filled.iter().map(|(_, position)| *position).chain([self.layout.stamp(FROM)]);
        let own = own.chain(self.layout.key_columns());
        [&union(self.layout.schema.columns().len(), [], own), passed_on].concat()
    }

    /// Whether [`Self::take`] may wait for the database.
    pub fn may_block(&self) -> bool {
        self.layout.has_identities() || self.fittings.iter().any(|fitting| fitting.may_block())
    }

    /// The rows that have no fault.
    pub fn take(&self, rows: &RecordBatch, nulls: &mut NullColumns, faults: &mut Faults) -> Result<RecordBatch> {
        let Layout { schema, validity, zone, .. } = &*self.layout;
        let mut arrays: Vec<ArrayRef> =
            schema.arrow().fields().iter().map(|field| nulls.of(field.data_type(), rows.num_rows())).collect();
        let values = self.fittings[0].values(rows, faults)?;
        for ((values, from), (_, position)) in values.iter().zip(&self.fitted_types).zip(&self.filled) {
            arrays[*position] = convert(values, *from, &schema.columns()[*position], *zone, faults)?;
        }
        self.layout.identify(&mut arrays)?;
        self.fittings[1..].iter().try_for_each(|fitting| fitting.values(rows, faults).map(drop))?;
        arrays[self.layout.stamp(FROM)] = Arc::new(match &self.as_of {
            AsOf::Fixed(time) => Int64Array::from_value(*time, rows.num_rows()),
            AsOf::Varying(as_of) => validity.starts(&as_of.evaluate(rows, faults)?, as_of.data_type(), faults)?,
        });
        faults.good_rows(&self.schema.batch([&arrays, rows.columns()].concat())?)
    }
}
