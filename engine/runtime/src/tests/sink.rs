//! A connector that can only be planned: a target, and a database whose tables are all yet to be made.

use arrow::array::{ArrayRef, RecordBatch};
use longshore_model::connector::{
    Connector, Encoder, Fact, Schedule, Source, Stage, Target, TargetInput, TargetOutput,
};
use longshore_model::destination::Destination;
use longshore_model::reference::{Finder, Reference, ReferenceKey, ReferenceRequest};
use longshore_model::rejects::Faults;
use longshore_model::tables::{Drift, Fitting, Place, Sequence, StoredTable, TableWrite, Tables, TextMap};
use longshore_model::{Column, DataType, Error, Result, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub struct NoOptions {}

pub struct Sink;

struct Table(Vec<Column>);

fn absent<T>() -> Result<T> {
    Err(Error::new("the sink has no such thing"))
}

impl Connector for Sink {
    type Read = NoOptions;
    type Write = NoOptions;
    type Target = Self;

    fn source(&mut self, _: &NoOptions, _: &Stage, _: &[Column]) -> Result<Box<dyn Source>> {
        absent()
    }

    fn destination(&mut self, _: &Self::Write, _: &Stage) -> Result<Destination> {
        absent()
    }

    fn existing_columns(&mut self, _: &NoOptions, _: &Stage) -> Result<Vec<Column>> {
        Ok(Vec::new())
    }

    fn target(&mut self, _: &NoOptions, _: &Stage, _: &SchemaRef) -> Result<Self> {
        Ok(Self)
    }

    fn as_tables(&mut self) -> Option<&mut dyn Tables> {
        Some(self)
    }

    fn table_target(&mut self, _: &TableWrite, _: &Stage, _: &SchemaRef) -> Option<Result<Self>> {
        Some(Ok(Self))
    }

    fn finish(&mut self) -> Result<Schedule> {
        Ok(Schedule::default())
    }
}

impl Target for Sink {
    type Piece = ();

    fn explain(&self) -> Vec<Fact> {
        Vec::new()
    }

    fn encoder(&self, _: usize) -> Encoder<()> {
        Box::new(|_, _| absent())
    }

    fn write(self, _: &mut TargetInput<'_, ()>, _: &mut dyn TargetOutput) -> Result<()> {
        absent()
    }
}

impl Tables for Sink {
    fn reference(&mut self, _: &ReferenceRequest, _: &Stage) -> Result<Box<dyn Reference>> {
        Ok(Box::new(Self))
    }

    fn find(&mut self, _: &Place, _: &Stage) -> Result<Option<Box<dyn StoredTable>>> {
        Ok(None)
    }

    fn alter(&mut self, _: &Place, _: &[Column], _: Drift, _: &Stage) -> Result<Option<Box<dyn StoredTable>>> {
        Ok(None)
    }

    fn design(&mut self, _: &Place, layout: &Schema, _: &[usize], _: &Stage) -> Result<Box<dyn StoredTable>> {
        Ok(Box::new(Table(layout.columns().to_vec())))
    }

    fn sequence(&mut self, _: &str, _: &str, _: &Stage) -> Result<Box<dyn Sequence>> {
        absent()
    }
}

impl Reference for Sink {
    fn schema(&self) -> SchemaRef {
        Schema::new(vec![Column::new("id", DataType::BigInt), Column::new("name", DataType::Text)]).unwrap()
    }

    fn explain(&self) -> Vec<Fact> {
        Vec::new()
    }

    fn open(self: Box<Self>) -> Result<Box<dyn Finder>> {
        absent()
    }
}

impl StoredTable for Table {
    fn identity_of(&self, _: usize) -> Result<Option<std::sync::Arc<dyn TextMap>>> {
        Ok(None)
    }

    fn name(&self) -> String {
        "dim".to_owned()
    }

    fn identity(&self) -> String {
        self.name()
    }

    fn columns(&self) -> Vec<Column> {
        self.0.clone()
    }

    fn primary_key(&self) -> Vec<usize> {
        Vec::new()
    }

    fn time_unit(&self, _: usize) -> i64 {
        1
    }

    fn fitting(&self, _: &Schema, pairs: &[(usize, usize)], _: usize) -> Result<Box<dyn Fitting>> {
        Ok(Box::new(Self(pairs.iter().map(|(_, at)| self.0[*at].clone()).collect())))
    }

    fn rows(&self) -> Result<Box<dyn Source>> {
        absent()
    }

    fn reference(&self, _: &[ReferenceKey]) -> Result<Box<dyn Reference>> {
        absent()
    }

    fn greatest(&self, _: usize) -> Result<Box<dyn Source>> {
        absent()
    }
}

impl Fitting for Table {
    fn may_block(&self) -> bool {
        false
    }

    fn columns(&self) -> Vec<Column> {
        self.0.clone()
    }

    fn values(&self, _: &RecordBatch, _: &mut Faults) -> Result<Vec<ArrayRef>> {
        absent()
    }
}
