//! Failing a job whose rejects would go nowhere, and showing the first of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use longshore_job::REJECTS;
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{Error, Result, Schema, SchemaRef, names};

use crate::flow::Flow;
use crate::stages::Projection;
use crate::tally::Tally;
use crate::task_group::TaskGroup;

const SHOWN: usize = 10;
const SHOWN_COLUMNS: usize = 8;
/// How long a job that is bound to fail goes on, to find more rows to show.
const SEARCH: Duration = Duration::from_secs(1);

/// A NULL is not shown in a column that the stage has not `wanted`: its value may have been left out on the way.
/// There is no `stage` where the job cannot read these rejects.
pub fn fail_on_any(
    rejects: Flow,
    schema: SchemaRef,
    wanted: Projection,
    stage: Option<String>,
    tally: Arc<Tally>,
    task_group: &TaskGroup,
) {
    let text_format = TextFormat::standard(task_group.context.zone);
    task_group.spawn_task(async move {
        let mut rejects = rejects.collect();
        let Some(first) = rejects.try_next().await? else { return Ok(()) };
        let mut next = Ok(Ok(Some(first)));
        let mut lines = Vec::new();
        let deadline = tokio::time::Instant::now() + SEARCH;
        let mut count = 0;
        while let Ok(Ok(Some(batch))) = &next {
            count += batch.num_rows();
            for row in 0..batch.num_rows().min(SHOWN - lines.len()) {
                lines.push(describe(batch, row, &schema, &wanted, &text_format)?);
            }
            if count > SHOWN {
                break;
            }
            next = tokio::time::timeout_at(deadline, rejects.try_next()).await;
        }
        let are_all = matches!(next, Ok(Ok(None))) && !tally.has_given_up.load(Relaxed);
        let at_least = if are_all { "" } else { "at least " };
        let rows = names::counted(count as u64, "row");
        let lines = lines.join("\n  ");
        let Some(stage) = stage else {
            return Err(Error::new(format!("the database refused {at_least}{rows}:\n  {lines}"))
                .help("fix the rows or filter them out: a history with a version missing would be wrong"));
        };
        Err(Error::new(format!("rejected {at_least}{rows}, and nothing reads the rejects:\n  {lines}"))
            .help(format!("fix the rows, or the column or constraint that refuses them; to load only the rest, give a stage the input {stage}.{REJECTS}"))
            .at(REJECTS))
    });
}

fn describe(
    batch: &RecordBatch,
    row: usize,
    schema: &Schema,
    wanted: &[bool],
    text_format: &TextFormat,
) -> Result<String> {
    let mut values = Vec::new();
    for (position, (column, array)) in schema.columns().iter().zip(batch.columns()).enumerate() {
        let text = ColumnText::new(array, column.data_type, text_format)?;
        let value = (!text.is_null(row)).then(|| text.to_text(row));
        if value.is_some() || wanted.get(position) != Some(&false) {
            values.push((column.name.as_str(), value));
        }
    }
    let quoted = |value: &Option<String>| value.as_deref().map_or("NULL".to_owned(), names::quote_value);
    Ok(match values.as_slice() {
        [("file", Some(file)), ("line", Some(line)), ("record", record), _, (_, Some(reason))] => {
            format!("{file}:{line}: {reason}\n    record: {}", quoted(record))
        }
        [row @ .., (_, Some(code)), (_, Some(reason))] => {
            let shown = row.iter().take(SHOWN_COLUMNS).map(|(name, value)| format!("{name}={}", quoted(value)));
            let more = if row.len() > SHOWN_COLUMNS { ", ..." } else { "" };
            format!("{reason} ({code})\n    row: {}{more}", shown.collect::<Vec<_>>().join(", "))
        }
        _ => return Err(Error::internal("a reject has no reason")),
    })
}
