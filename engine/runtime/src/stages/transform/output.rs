//! One output of a transform.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use longshore_expr::{Compiled, Input, Inputs, Scope, Supplied};
use longshore_model::key::SortKey;
use longshore_model::names::NameIndex;
use longshore_model::rejects::{Fault, Faults};
use longshore_model::{Column, Error, Result, Schema};

use super::frame::Frame;
use super::options::{Derivation, OutputOptions};
use super::variables::Variables;
use crate::stages::{ColumnLineage, Port};

pub struct Output {
    pub port: Port,
    pub condition: Option<Compiled>,
    pub is_otherwise: bool,
    columns: Vec<Source>,
}

enum Source {
    Passed(usize),
    Computed(Compiled),
}

fn derive(name: &str, Derivation { kind, value }: &Derivation, scope: &Scope) -> Result<(Column, Source)> {
    let declared = kind.map(|kind| Column::new(name, kind.data_type).with_nullable(kind.nullable));
    let value = declared.as_ref().map_or_else(|| scope.value(value), |column| scope.assignment(value, column))?;
    Ok((
        declared.unwrap_or_else(|| value.column(name)),
        value.as_column().map_or(Source::Computed(value), Source::Passed),
    ))
}

impl Output {
    pub fn plan(name: Option<String>, options: &OutputOptions, scope: &Scope, input: &Port) -> Result<Self> {
        let output = Self::unnamed(options, scope, input);
        let Some(name) = name else { return output };
        let output = output.map_err(|error| error.at(&name).at("outputs"))?;
        Ok(Self { port: output.port.named(&name).map_err(|error| error.at("outputs"))?, ..output })
    }

    fn unnamed(options: &OutputOptions, scope: &Scope, input: &Port) -> Result<Self> {
        if options.otherwise && options.condition.is_some() {
            return Err(Error::new("an output has either a condition or `otherwise`").at("otherwise"));
        }
        if !options.columns.is_empty() && !options.set.is_empty() {
            return Err(Error::new("an output has either `columns` or `set`")
                .help("`set` keeps the input's columns")
                .at("set"));
        }
        let condition = options.condition.as_ref().map(|condition| scope.condition(condition)).transpose()?;
        let given = input.schema.columns();
        let scope = scope.supplying(&[Supplied::OutRowNum]);
        let passed = given.iter().enumerate().map(|(at, column)| (column.clone(), Source::Passed(at)));
        let mut columns: Vec<_> = passed.filter(|_| options.columns.is_empty()).collect();
        let replaced = NameIndex::new(columns.iter().map(|(column, _)| &column.name));
        for (name, derivation) in options.columns.iter().chain(&options.set) {
            match replaced.find(name) {
                Some(at) => columns[at] = derive(&given[at].name, derivation, &scope)?,
                None => columns.push(derive(name, derivation, &scope)?),
            }
        }
        let renamed = |key: &SortKey| {
            let (column, _) = columns
                .iter()
                .find(|(_, source)| matches!(source, Source::Passed(at) if given[*at].name == key.column))?;
            Some(SortKey { column: column.name.clone(), ..key.clone() })
        };
        let sorted_by = input.sorted_by.iter().map_while(renamed).collect();
        let (columns, sources): (Vec<_>, _) = columns.into_iter().unzip();
        let port = Port { sorted_by, ..Port::main(Schema::new(columns)?, input.is_ordered) };
        Ok(Self { port, condition, is_otherwise: options.otherwise, columns: sources })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Compiled> {
        let computed = self
            .columns
            .iter()
            .filter_map(|source| if let Source::Computed(value) = source { Some(value) } else { None });
        computed.chain(&self.condition)
    }

    /// What is computed is computed whether or not it is `wanted`: which rows are rejected must not depend on that.
    pub fn columns_read(&self, wanted: &[bool]) -> Vec<usize> {
        let passed = self.columns.iter().zip(wanted).filter_map(|(source, is_wanted)| match source {
            Source::Passed(at) if *is_wanted => Some(*at),
            _ => None,
        });
        passed.chain(self.expressions().flat_map(Compiled::columns_read)).collect()
    }

    pub fn traces(&self, variables: &Variables) -> Vec<ColumnLineage> {
        let trace = |source: &Source| match source {
            Source::Passed(at) => ColumnLineage::passed([(0, *at)]),
            Source::Computed(value) => ColumnLineage::computed(variables.columns_behind(value), value.text()),
        };
        self.columns.iter().map(trace).collect()
    }

    pub fn counts_rows(&self) -> bool {
        self.expressions().any(|own| own.reads().contains(&Input::Supplied(Supplied::OutRowNum)))
    }

    /// A row for each of the frame's, which means something where `mask` is set.
    pub fn compute(&self, frame: &mut Frame, mask: &BooleanBuffer, faults: &mut Faults) -> Result<RecordBatch> {
        let array = |(source, column): (&Source, &Column)| -> Result<ArrayRef> {
            let value = match source {
                Source::Passed(at) => return frame.array(Input::Column(*at)),
                Source::Computed(value) => value,
            };
            let mut own = Faults::default();
            let array = value.evaluate_where(mask, frame, &mut own)?;
            for (row, Fault { code, reason }) in own.iter() {
                let named =
                    if reason.starts_with("column ") { String::new() } else { format!("column {:?}: ", column.name) };
                faults.add(row, Fault::new(code.clone(), named + reason));
            }
            Ok(array)
        };
        self.port.schema.batch(self.columns.iter().zip(self.port.schema.columns()).map(array).collect::<Result<_>>()?)
    }
}
