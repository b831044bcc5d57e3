//! Parquet files as a source, with a split for each row group.

mod columns;
mod damage;
mod file;
mod pushdown;
mod rows;
#[cfg(test)]
mod tests;
mod types;
mod values;

use std::sync::Arc;

use longshore_model::connector::{Fact, Progress, Source, Split, Splits, Stage};
use longshore_model::context::Context;
use longshore_model::distributed::Distribution;
use longshore_model::names::{self, counted};
use longshore_model::pushdown::RowTest;
use longshore_model::{Error, NullColumns, Result, Schema, SchemaRef};

use self::columns::Projection;
use self::file::ParquetFile;
use self::pushdown::Pushdown;
use self::rows::RowGroups;
use super::{Input, ReadFile, reject_schema, splits};

/// Reads every footer, so that a file that does not fit is found before any data moves.
pub fn plan(options: &ReadFile, inputs: Vec<Input>, stage: &Stage) -> Result<Box<dyn Source>> {
    let mut wanted = Projection::new(options);
    let mut files = Vec::new();
    let mut rows = 0_u64;
    let mut groups = 0;
    for input in inputs {
        stage.context.check_cancelled()?;
        let file = ParquetFile::open(&input.name, input.seekable()?).map_err(|error| error.at("path"))?;
        wanted.admit(&file)?;
        rows = file.row_groups().iter().fold(rows, |rows, group| rows.saturating_add(group.num_rows().unsigned_abs()));
        groups += file.row_groups().len();
        files.push((input.is_pipe().then_some(file), input));
    }
    if files.is_empty() && options.columns.is_none() {
        return Err(Error::new("there is no file to take the columns from")
            .help("declare them in `columns`")
            .at("path"));
    }
    let reading = SharedRead {
        schema: Schema::new([wanted.columns.clone(), options.added_columns()].concat())?,
        rejects: reject_schema()?,
        used: (0..wanted.columns.len()).collect(),
        wanted,
        has_file_column: options.file_column.is_some(),
        has_line_column: options.line_column.is_some(),
        whole_files: options.keep_partitions,
        context: stage.context.clone(),
        progress: Progress::default(),
        pushdown: None,
    };
    let checks_all = options.columns.is_some() || stage.rejects_are_read;
    Ok(Box::new(ParquetSource { reading, files, rows, groups, checks_all }))
}

/// What all splits share.
#[derive(Clone)]
struct SharedRead {
    wanted: Projection,
    /// The positions of those of its columns that are read from the files.
    used: Vec<usize>,
    schema: SchemaRef,
    rejects: SchemaRef,
    has_file_column: bool,
    has_line_column: bool,
    whole_files: bool,
    context: Arc<Context>,
    progress: Progress,
    pushdown: Option<Arc<Pushdown>>,
}

struct ParquetSource {
    reading: SharedRead,
    /// Only the copy of a pipe stays open until it is read: there may be more files than a process can hold.
    files: Vec<(Option<ParquetFile>, Input)>,
    rows: u64,
    groups: usize,
    /// Whether it reads the columns that no stage uses too.
    checks_all: bool,
}

impl Source for ParquetSource {
    fn schema(&self) -> SchemaRef {
        self.reading.schema.clone()
    }

    fn reject_schema(&self) -> SchemaRef {
        self.reading.rejects.clone()
    }

    fn is_ordered(&self) -> bool {
        true
    }

    fn max_partitions(&self) -> Option<usize> {
        None
    }

    fn explain(&self) -> Vec<Fact> {
        let size = format!("{} in {}", counted(self.rows, "row"), counted(self.groups as u64, "row group"));
        vec![
            ("path", names::list(self.files.iter().map(|(_, input)| &input.name))),
            ("format", format!("Parquet, {size}")),
        ]
    }

    fn distribution(&self) -> Distribution {
        Distribution::EveryWorker
    }

    fn want(&mut self, columns: &[bool]) {
        let mut used: Vec<_> =
            (0..self.reading.wanted.columns.len()).filter(|at| self.checks_all || columns[*at]).collect();
        // The rows are counted in a column.
        used.resize(used.len().max(1), 0);
        self.reading.used = used;
    }

    fn push_down(&mut self, test: RowTest) -> bool {
        self.reading.pushdown = Pushdown::new(test, &self.reading).filter(|_| !self.checks_all).map(Arc::new);
        self.reading.pushdown.is_some()
    }

    fn open(self: Box<Self>, progress: Progress) -> Result<Splits> {
        progress.set_total(self.rows);
        let reading = Arc::new(SharedRead { progress, ..self.reading });
        Ok(splits::in_turn(self.files, move |(open, input)| {
            row_groups(&reading, open.map_or_else(|| ParquetFile::open(&input.name, input.seekable()?), Ok)?)
        }))
    }
}

fn row_groups(reading: &Arc<SharedRead>, file: ParquetFile) -> Result<Splits> {
    let positions: Arc<[usize]> = reading.wanted.positions(&file)?.into();
    let file = Arc::new(file);
    let part = |groups, rows_before| RowGroups {
        reading: reading.clone(),
        file: file.clone(),
        positions: positions.clone(),
        groups,
        rows_before,
        first_rows: None,
        chosen: None,
        nulls: NullColumns::default(),
    };
    let mut rows = 0;
    let each_group = Vec::from_iter(file.row_groups().iter().enumerate().map(|(at, group)| {
        rows += group.num_rows();
        part(at..at + 1, rows - group.num_rows())
    }));
    let first_rows = reading.pushdown.as_ref().and_then(|pushdown| pushdown.first_rows(&each_group)).map(Arc::from);
    let parts = if reading.whole_files { vec![part(0..each_group.len(), 0)] } else { each_group };
    let split = move |part| Ok(Box::new(RowGroups { first_rows: first_rows.clone(), ..part }) as Box<dyn Split>);
    Ok(Box::new(parts.into_iter().map(split)))
}
