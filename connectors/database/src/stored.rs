//! A table that a stage of the engine keeps.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use longshore_model::connector::Source;
use longshore_model::context::Context;
use longshore_model::reference::{Reference, ReferenceKey};
use longshore_model::rejects::Faults;
use longshore_model::tables::{Fitting, StoredTable};
use longshore_model::{Column, Result, Schema, names};

use crate::columns::{Matched, check_takes};
use crate::driver::Database;
use crate::encode::Fit;
use crate::{Relation, Select, Table, TableColumn};

pub struct Stored {
    pub database: Arc<dyn Database>,
    pub table: Table,
    pub context: Arc<Context>,
}

impl Stored {
    fn select(&self) -> Select {
        Select::all_of(Relation::Table(Box::new(self.table.clone())))
    }
}

impl StoredTable for Stored {
    fn name(&self) -> String {
        self.table.id.to_string()
    }

    fn identity(&self) -> String {
        format!("{} of {}", names::fold(&self.name()), self.database.identity())
    }

    fn columns(&self) -> Vec<Column> {
        let column = |own: &TableColumn| Column {
            is_untyped: self.database.dialect().takes_any_type(own),
            ..own.column.clone()
        };
        self.table.columns.iter().map(column).collect()
    }

    fn primary_key(&self) -> Vec<usize> {
        self.table.primary_key.clone()
    }

    fn time_unit(&self, column: usize) -> i64 {
        self.table.columns[column].capacity.time_unit()
    }

    fn fitting(&self, input: &Schema, pairs: &[(usize, usize)], keys: usize) -> Result<Box<dyn Fitting>> {
        let dialect = self.database.dialect();
        let column = |(source, position): &(usize, usize)| {
            let (given, mut own) = (&input.columns()[*source], self.table.columns[*position].clone());
            if dialect.takes_any_type(&own) {
                own.column.data_type = given.data_type;
            }
            check_takes(&own, given, &self.table, true).map(|()| own).map_err(|error| error.at("table"))
        };
        let matched = Matched {
            columns: pairs.iter().map(column).collect::<Result<_>>()?,
            sources: pairs.iter().map(|(source, _)| *source).collect(),
            keys: (0..keys).collect(),
        };
        let fit = Fit::new(input, matched, Some(&self.table), dialect, &self.context)?;
        Ok(Box::new(Checking { fit, database: self.database.clone() }))
    }

    fn rows(&self) -> Result<Box<dyn Source>> {
        self.database.clone().source(self.select())
    }

    fn reference(&self, keys: &[ReferenceKey]) -> Result<Box<dyn Reference>> {
        self.database.clone().reference(self.select(), keys)
    }

    fn greatest(&self, column: usize) -> Result<Box<dyn Source>> {
        let (dialect, Column { name, data_type, .. }) = (self.database.dialect(), &self.table.columns[column].column);
        let name = dialect.quote(name);
        // Where numbers are kept as text, MAX would put 9 above 10, so all of them are read.
        let is_ordered = data_type.is_integer() || (data_type.is_number() && dialect.by_decimal_value(&name) == name);
        let list = if is_ordered { format!("MAX({name}) AS {name}") } else { name };
        let query = self.select().unordered(dialect, &list, None);
        self.database.clone().source(Select::all_of(Relation::Query(query)))
    }
}

struct Checking {
    fit: Fit,
    database: Arc<dyn Database>,
}

impl Fitting for Checking {
    fn columns(&self) -> Vec<Column> {
        self.fit.checked.columns().to_vec()
    }

    fn values(&self, rows: &RecordBatch, faults: &mut Faults) -> Result<Vec<ArrayRef>> {
        let values = self.fit.values(rows, faults)?;
        self.database.check_values(self.fit.columns(), &values, faults)?;
        Ok(values.columns().to_vec())
    }
}
