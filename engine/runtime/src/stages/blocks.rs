//! `compress` and `expand`, `encode` and `decode`. Each batch becomes one block, so order and partitions stay.

use std::io::{self, Read, Write};
use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use longshore_model::context::Limits;
use longshore_model::guard::guarded;
use longshore_model::{Blocks, Coding, Error, Result, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;

use super::program::Program;
use super::{ColumnLineage, Design, Inputs, Operator, Outputs, Planning, Port, Processor, StageRun};
use crate::flow::Flow;

/// Room for a batch that ends with the largest row, and for a command that writes it in hexadecimal.
const MOST_BLOCK_BYTES: usize = 4 * Limits::MAX_ROW_BYTES;

/// Turns its rows into compressed blocks, for a data set to store.
#[derive(Deserialize, JsonSchema)]
pub struct Compress {
    /// The default is `zstd`.
    method: Option<Method>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Method {
    Gzip,
    Zstd,
}

/// Turns the blocks of `compress` into their rows.
#[derive(Deserialize, JsonSchema)]
pub struct Expand {}

/// Turns its rows into blocks that a program has encoded, for a data set to store.
#[derive(Deserialize, JsonSchema)]
pub struct Encode {
    /// The program and its arguments. It is run for each block, from standard input to standard output.
    command: Vec<String>,
}

/// Turns the blocks of `encode` into their rows.
#[derive(Deserialize, JsonSchema)]
pub struct Decode {
    /// The program that undoes that of `encode`, and its arguments.
    command: Vec<String>,
}

macro_rules! on_blocks {
    ($($stage:ident $name:literal: $design:expr;)*) => {$(
        impl Processor for $stage {
            const NAME: &'static str = $name;
            const INPUTS: Inputs = Inputs::One;
            const TAKES_BLOCKS: bool = true;

            fn design(self, planning: Planning) -> Result<Design> {
                let design: fn(Self, &Planning) -> Result<Design> = $design;
                design(self, &planning)
            }
        }
    )*};
}

on_blocks! {
    Compress "compress": |own, planning| pack(if let Some(Method::Gzip) = own.method { Coding::Gzip } else { Coding::Zstd }, None, planning);
    Expand "expand": |_, planning| unpack(None, planning);
    Encode "encode": |own, planning| pack(Coding::Command, Some(Program::find(own.command, planning.stage)?), planning);
    Decode "decode": |own, planning| unpack(Some(Program::find(own.command, planning.stage)?), planning);
}

fn pack(coding: Coding, program: Option<Program>, planning: &Planning) -> Result<Design> {
    let Port { schema, sorted_by, is_ordered, .. } = planning.inputs[0].clone();
    let trace = ColumnLineage::computed(0..schema.columns().len(), "the rows, packed into blocks");
    let schema = Schema::of_blocks(Blocks { coding, schema, sorted_by })?;
    Ok(BlockOperator { coding, program, packs: true, schema: schema.clone() }
        .design(Port::main(schema, is_ordered))
        .tracing(0, 0, [trace]))
}

fn unpack(program: Option<Program>, planning: &Planning) -> Result<Design> {
    let input = &planning.inputs[0];
    let Blocks { coding, schema, sorted_by } = match input.schema.blocks() {
        Some(blocks) if (blocks.coding == Coding::Command) == program.is_some() => blocks.clone(),
        Some(blocks) => return Err(blocks.refusal("this stage").at("input")),
        None => return Err(Error::new("the input has rows, not blocks").help("remove the stage").at("input")),
    };
    let port = Port { sorted_by, ..Port::main(schema.clone(), input.is_ordered) };
    let traces = vec![ColumnLineage::computed([0], "unpacked from the blocks"); schema.columns().len()];
    Ok(BlockOperator { coding, program, packs: false, schema }.design(port).tracing(0, 0, traces))
}

struct BlockOperator {
    coding: Coding,
    program: Option<Program>,
    packs: bool,
    /// Of its output.
    schema: SchemaRef,
}

impl BlockOperator {
    fn design(self, port: Port) -> Design {
        Design { facts: self.program.iter().map(Program::explain).collect(), ..Design::new(vec![port], self) }
    }

    fn pack(&self, rows: &RecordBatch, outputs: &mut Outputs) -> Result<()> {
        let mut writer = StreamWriter::try_new(Vec::new(), &rows.schema())?;
        writer.write(rows)?;
        let mut plain = writer.into_inner()?;
        let compressed = |plain: &[u8]| {
            if self.coding == Coding::Zstd {
                return zstd::bulk::compress(plain, 0);
            }
            let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::default());
            gzip.write_all(plain).and_then(|()| gzip.finish())
        };
        // A wrong key or command can give bytes that only look right.
        plain.extend(checksum(&plain));
        let block = match &self.program {
            Some(program) => through(program, plain)?,
            None => compressed(&plain).map_err(Error::internal)?,
        };
        outputs.rows(0, self.schema.batch(vec![Arc::new(BinaryArray::from_iter_values([block]))])?)
    }

    fn unpack(&self, block: &[u8], outputs: &mut Outputs) -> Result<()> {
        let damaged = |cause: String| {
            let help = if self.program.is_some() {
                "check that `command` undoes that of the encode stage"
            } else {
                "write it again"
            };
            Error::new(format!("a block does not give its rows back: {cause}")).help(help)
        };
        let plain = match (&self.program, self.coding) {
            (Some(program), _) => Ok(through(program, block.to_vec())?),
            (_, Coding::Zstd) => zstd::Decoder::new(block).and_then(whole),
            _ => whole(GzDecoder::new(block)),
        };
        let plain = plain.map_err(|error| damaged(error.to_string()))?;
        let stream = plain.split_last_chunk().filter(|(stream, sum)| checksum(stream) == **sum);
        let (stream, _) = stream.ok_or_else(|| damaged("its checksum is wrong".to_owned()))?;
        let batches =
            guarded(|| StreamReader::try_new(stream, None)?.collect::<Result<Vec<_>, _>>()).map_err(damaged)?;
        batches.into_iter().try_for_each(|rows| outputs.rows(0, self.schema.batch(rows.columns().to_vec())?))
    }
}

fn checksum(stream: &[u8]) -> [u8; 8] {
    xxhash_rust::xxh3::xxh3_64(stream).to_le_bytes()
}

fn whole(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match reader.take(MOST_BLOCK_BYTES as u64 + 1).read_to_end(&mut bytes)? {
        ..=MOST_BLOCK_BYTES => Ok(bytes),
        _ => Err(io::Error::other(format!("it is larger than the limit of {} MiB", MOST_BLOCK_BYTES >> 20))),
    }
}

fn through(program: &Program, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let unreadable = |error| Error::new(format!("cannot read the output of {}: {error}", program.name()));
    let output = program.run(
        &[],
        move |input| input.write_all(&bytes).map_err(Error::new),
        |output| whole(output).map_err(unreadable),
    )?;
    if output.is_empty() {
        return Err(Error::new(format!("{} wrote nothing", program.name()))
            .help("make it write to standard output")
            .at("command"));
    }
    Ok(output)
}

impl Operator for BlockOperator {
    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        run.each_batch(inputs, move |rows, outputs| match self.packs {
            true => self.pack(&rows, outputs),
            false => {
                rows.column(0).as_binary::<i32>().iter().flatten().try_for_each(|block| self.unpack(block, outputs))
            }
        })
    }
}
