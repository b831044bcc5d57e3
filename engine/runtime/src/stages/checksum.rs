//! `checksum`.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringBuilder};
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{Column, DataType, Result, Schema, SchemaRef};
use md5::{Digest, Md5};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::Sha256;

use super::{
    ColumnLineage, Design, Distribution, Inputs, Operator, Planning, Port, Processor, Projection, StageRun, union,
};
use crate::flow::Flow;

/// Adds a hash of each row's values, in hexadecimal.
#[derive(Deserialize, JsonSchema)]
pub struct Checksum {
    /// The columns to hash, in this order. The default is all.
    #[serde(default)]
    columns: Vec<String>,
    /// The name of the new column. The default is `checksum`.
    into: Option<String>,
    /// The default is `md5`.
    #[serde(default)]
    algorithm: Algorithm,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Algorithm {
    #[default]
    Md5,
    Sha256,
}

impl Processor for Checksum {
    const NAME: &'static str = "checksum";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        let input = &planning.inputs[0];
        let hashed = planning.columns(&self.columns, "columns")?;
        let data_type = DataType::Char(if self.algorithm == Algorithm::Md5 { 32 } else { 64 });
        let own = Column::new(self.into.as_deref().unwrap_or("checksum"), data_type).with_nullable(false);
        let schema = Schema::with_key([input.schema.columns(), &[own]].concat(), input.schema.primary_key().to_vec());
        let schema = schema.map_err(|error| error.help("name the new column with `into`").at("into"))?;
        let ports = vec![Port { schema: schema.clone(), ..input.passed_on() }];
        let how = if self.algorithm == Algorithm::Md5 { "an MD5 checksum" } else { "a SHA-256 checksum" };
        let at = input.schema.columns().len();
        let trace = ColumnLineage::computed(hashed.iter().copied(), how);
        Ok(Design::new(ports, ChecksumOperator { hashed, schema, algorithm: self.algorithm })
            .tracing(0, at, [trace])
            .distributed(Distribution::EveryWorker))
    }
}

struct ChecksumOperator {
    hashed: Vec<usize>,
    schema: SchemaRef,
    algorithm: Algorithm,
}

impl ChecksumOperator {
    /// Users store these hashes, so what is hashed must never change. docs/stages/checksum.md describes it.
    fn add_hashes(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let utc = TextFormat::standard(Default::default());
        let text = |at: &usize| ColumnText::new(rows.column(*at), self.schema.columns()[*at].data_type, &utc);
        let columns = self.hashed.iter().map(text).collect::<Result<Vec<_>>>()?;
        let mut hashes = StringBuilder::new();
        let mut line = Vec::new();
        let mut value = Vec::new();
        for row in 0..rows.num_rows() {
            line.clear();
            for column in &columns {
                value.clear();
                if column.is_null(row) {
                    line.extend_from_slice(b"\\N")
                } else {
                    column.write(row, &mut value)
                }
                for byte in &value {
                    line.extend(matches!(byte, b'|' | b'\\').then_some(b'\\').into_iter().chain([*byte]));
                }
                line.push(b'|');
            }
            hashes.append_value(match self.algorithm {
                Algorithm::Md5 => hex::encode(Md5::digest(&line)),
                Algorithm::Sha256 => hex::encode(Sha256::digest(&line)),
            });
        }
        self.schema.batch([rows.columns(), &[Arc::new(hashes.finish())]].concat())
    }
}

impl Operator for ChecksumOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(vec![union(of_ports[0].len() - 1, of_ports, self.hashed.iter().copied())])
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        run.each_batch(inputs, move |rows, outputs| outputs.rows(0, self.add_hashes(&rows)?))
    }
}
