//! `peek`.

use std::io::Write;
use std::num::NonZeroU64;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use longshore_model::connector::Stage;
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{Column, DataType, Result, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;

use super::selection::{Numbering, Selection};
use super::{
    ColumnLineage, Design, Distribution, Inputs, Operator, Outputs, Planning, Port, Processor, Projection, StageRun,
    only, union,
};
use crate::flow::Flow;

/// Shows some rows, and passes all of them on.
#[derive(Deserialize, JsonSchema)]
pub struct Peek {
    /// How many to show. The default is 10.
    count: Option<u64>,
    /// Shows all, in place of `count`.
    #[serde(default)]
    all: bool,
    /// How many to pass over first.
    #[serde(default)]
    skip: u64,
    /// Shows only every so many rows.
    period: Option<NonZeroU64>,
    /// The columns to show. The default is all.
    #[serde(default)]
    columns: Vec<String>,
    /// The partitions to look at, from 0. Each then counts by itself; by default all rows count together, in order.
    #[serde(default)]
    partitions: Vec<usize>,
    /// What stands between the values. The default is a blank.
    delimiter: Option<String>,
    /// Puts `name:` before each value. The default is true.
    names: Option<bool>,
    /// Where the lines go. The default is `log`.
    #[serde(default)]
    to: Destination,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Destination {
    /// Standard error.
    #[default]
    Log,
    /// The port `lines`, whose one column is `line`.
    Port,
}

impl Processor for Peek {
    const NAME: &'static str = "peek";
    const INPUTS: Inputs = Inputs::One;

    fn design(self, planning: Planning) -> Result<Design> {
        let input = &planning.inputs[0];
        let shown = planning.columns(&self.columns, "columns")?;
        let lines = Schema::new(vec![Column::new("line", DataType::Text).with_nullable(false)])?;
        let mut ports = vec![input.passed_on()];
        if self.to == Destination::Port {
            ports.push(Port::main(lines.clone(), input.is_ordered).named("lines")?);
        }
        let has_effect = self.to == Destination::Log;
        let per_partition = !self.partitions.is_empty();
        let line =
            (self.to == Destination::Port).then(|| ColumnLineage::computed(shown.iter().copied(), "the row as a line"));
        let peeking =
            PeekOperator { options: self, stage: planning.stage.clone(), schema: input.schema.clone(), shown, lines };
        let design = Design { has_effect, ..Design::new(ports, peeking).tracing(1, 0, line) }
            .counting(per_partition)
            .distributed(Distribution::Coordinator("it shows rows"));
        // Lines in the log are no result, and are not worth a sort.
        if has_effect || per_partition { Ok(design) } else { design.with_ordered_inputs(&planning) }
    }
}

struct PeekOperator {
    options: Peek,
    stage: Stage,
    schema: SchemaRef,
    shown: Vec<usize>,
    lines: SchemaRef,
}

impl PeekOperator {
    fn show(
        &self,
        rows: &RecordBatch,
        chosen: impl Iterator<Item = usize>,
        partition: usize,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let options = &self.options;
        let text_format = TextFormat::standard(self.stage.context.zone);
        let column = |at: &usize| {
            let Column { name, data_type, .. } = &self.schema.columns()[*at];
            let label = if options.names == Some(false) { String::new() } else { format!("{name}:") };
            Ok((label, ColumnText::new(rows.column(*at), *data_type, &text_format)?))
        };
        let columns = self.shown.iter().map(column).collect::<Result<Vec<_>>>()?;
        let lines = chosen.map(|row| {
            let values: Vec<_> =
                columns.iter().map(|(label, values)| format!("{label}{}", values.to_text(row))).collect();
            values.join(options.delimiter.as_deref().unwrap_or(" "))
        });
        if options.to == Destination::Port {
            return outputs
                .rows(1, self.lines.batch(vec![Arc::new(StringArray::from_iter_values(lines.collect::<Vec<_>>()))])?);
        }
        if tracing::event_enabled!(tracing::Level::INFO) {
            lines.for_each(|line| tracing::info!(partition, "{line}"));
            return Ok(());
        }
        let place = if options.partitions.is_empty() { String::new() } else { format!(",{partition}") };
        // Data must not steer the terminal.
        let visible =
            |c: char| if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.to_string() };
        let text: String = lines
            .map(|line| format!("{}{place}: {}\n", self.stage.name, line.chars().map(visible).collect::<String>()))
            .collect();
        // With standard error closed there is no one to show them to.
        let _ = std::io::stderr().write_all(text.as_bytes());
        Ok(())
    }
}

impl Operator for PeekOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(vec![union(of_ports[0].len(), &of_ports[..1], self.shown.iter().copied())])
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let Peek { count, all, skip, period, .. } = self.options;
        let selection = Selection { skip, period, count: if all { u64::MAX } else { count.unwrap_or(10) } };
        let peeking = Arc::new(*self);
        run.each_partition(only(inputs)?, |partition| {
            let peeking = peeking.clone();
            let mut numbering = Numbering::default();
            let is_watched = peeking.options.partitions.is_empty() || peeking.options.partitions.contains(&partition);
            move |rows: RecordBatch, outputs: &mut Outputs| {
                let chosen = numbering.choose(&rows, |number| is_watched && selection.has(number));
                peeking.show(&rows, chosen.set_indices(), partition, outputs)?;
                outputs.rows(0, rows)
            }
        })
    }
}
