//! Planned text files as a source, and their chunks as its splits.

use std::iter;
use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;
use longshore_csv::count_lines;
use longshore_model::connector::{Fact, Progress, Source, SourceOutput, Split, Splits};
use longshore_model::distributed::{Distribution, Payload, SplitMaker};
use longshore_model::{Result, Schema, SchemaRef, names};

use super::batch::FileReader;
use super::columns::{Columns, Findings, Plan, Planned};
use super::cutter::Chunk;
use super::file::{Syntax, TextFile};
use super::grid::most_rows;
use super::totals::Tail;
use super::{Settings, described};
use crate::format::{Format, Mark};
use crate::read::{Input, reject_schema, splits};

/// What all files of a stage have in common.
pub struct Shared {
    pub settings: Settings,
    pub columns: Columns,
    pub schema: SchemaRef,
    pub reject_schema: SchemaRef,
    /// For each column, whether any stage uses its values. Unless it is set, all are used.
    pub used: OnceLock<Vec<bool>>,
}

pub struct TextSource {
    stage: Arc<Shared>,
    origin: &'static str,
    files: Vec<Planned>,
}

impl TextSource {
    pub fn new(Plan { columns, origin, files }: Plan, settings: Settings) -> Result<Self> {
        let schema = Schema::new([columns.list.clone(), settings.options.added_columns()].concat())?;
        let reject_schema = reject_schema()?;
        Ok(Self {
            stage: Arc::new(Shared { settings, columns, schema, reject_schema, used: OnceLock::new() }),
            origin,
            files,
        })
    }

    fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.files.iter().map(|(Planned::Ready(TextFile { input, .. }) | Planned::Later(input))| input)
    }
}

impl Source for TextSource {
    fn schema(&self) -> SchemaRef {
        self.stage.schema.clone()
    }

    fn reject_schema(&self) -> SchemaRef {
        self.stage.reject_schema.clone()
    }

    fn is_ordered(&self) -> bool {
        true
    }

    fn max_partitions(&self) -> Option<usize> {
        self.stage.settings.options.keep_partitions.then_some(self.files.len().max(1))
    }

    fn explain(&self) -> Vec<Fact> {
        let delimiters = self.files.iter().filter_map(|file| match file {
            Planned::Ready(TextFile { syntax: Syntax::Delimited(delimited), .. }) => Some(delimited.dialect.delimiter),
            _ => None,
        });
        let delimiters = delimiters.filter(|_| self.stage.settings.format == Format::Delimited);
        let delimiters: IndexSet<_> = delimiters.map(|delimiter| Mark(delimiter).to_string()).collect();
        let facts = [
            ("path", names::list(self.inputs().map(|input| &input.name))),
            ("format", self.stage.settings.format.to_string()),
            ("delimiter", names::list(delimiters)),
            ("types", self.origin.to_owned()),
        ];
        facts.into_iter().filter(|(_, text)| !text.is_empty()).collect()
    }

    fn distribution(&self) -> Distribution {
        let Shared { settings, columns, .. } = &*self.stage;
        let awaits_a_mark = |file: &Planned| {
            let Planned::Ready(file) = file else { return true };
            columns.list.iter().enumerate().any(|(at, column)| file.awaits_a_mark(at, column, settings))
        };
        if !matches!(settings.format, Format::Delimited | Format::Jsonl | Format::Fixed) {
            Distribution::OneWorker("this format is converted in one pass")
        } else if self.files.iter().any(awaits_a_mark) {
            Distribution::OneWorker("a decimal comma may yet turn up; set `decimal_mark` to read it on all")
        } else {
            Distribution::EveryWorker
        }
    }

    fn findings(&self) -> Result<Option<Payload>> {
        let column_formats = self.files.iter().filter_map(Planned::ready).map(|file| file.column_formats.clone());
        Payload::of(&Findings { columns: self.stage.columns.list.clone(), column_formats: column_formats.collect() })
            .map(Some)
    }

    /// With `keep_partitions` a split is a whole file, which any worker can name.
    fn describes_splits(&self) -> bool {
        !self.stage.settings.options.keep_partitions
    }

    fn open_described(self: Box<Self>) -> Result<SplitMaker> {
        let reader = |file| match file {
            Planned::Ready(file) => Some(Arc::new(FileReader::new(file, self.stage.clone()))),
            Planned::Later(_) => None,
        };
        let readers = Vec::from_iter(self.files.into_iter().map(reader));
        Ok(Arc::new(move |description| {
            let find =
                |file: usize| readers.get(file)?.as_ref().map(|reader| ((file, reader.clone()), &reader.file.input));
            let ((file, reader), chunk) = described::fetch(description, find)?;
            Ok(Box::new(ChunkSplit { file, reader, chunk }))
        }))
    }

    fn want(&mut self, columns: &[bool]) {
        self.stage.used.get_or_init(|| columns.to_vec());
    }

    fn open(self: Box<Self>, progress: Progress) -> Result<Splits> {
        if let Some(total) = self.inputs().map(Input::size).sum() {
            progress.set_total(total);
        }
        let Self { stage, files, .. } = *self;
        let keeps_partitions = stage.settings.options.keep_partitions;
        let files = files.into_iter().enumerate().collect();
        let open = move |(position, file)| parts(position, file, &stage, &progress);
        Ok(if keeps_partitions { splits::whole(files, open) } else { splits::in_turn(files, open) })
    }
}

/// Chunks that give one batch each. `position` is that of the file among the stage's.
fn parts(position: usize, file: Planned, stage: &Arc<Shared>, progress: &Progress) -> Result<Splits> {
    let Shared { settings, columns, .. } = &**stage;
    let file = match file {
        Planned::Ready(file) => Some(file),
        Planned::Later(input) => columns.prepare(input, settings)?,
    };
    let Some(file) = file else { return Ok(Box::new(iter::empty())) };
    let mut cutter = file.rows(file.input.read(progress)?, settings)?;
    let limits = &settings.context.limits;
    let start = cutter.peek(32 << 10)?;
    let line_bytes = start.len() / count_lines(start).max(1) as usize;
    // A little under a full batch, so that a few short records do not leave a second one that is nearly empty.
    let size = (most_rows(limits, columns.list.len()) * line_bytes * 7 / 8).min(limits.batch_bytes);
    let dialect = file.dialect();
    let reader = Arc::new(FileReader::new(file, stage.clone()));
    let mut tail = Tail::of(&reader);
    Ok(Box::new(iter::from_fn(move || match cutter.next(dialect, size) {
        Ok(Some(chunk)) => {
            if let Some(tail) = &mut tail {
                tail.add(&chunk);
            }
            Some(Ok(Box::new(ChunkSplit { file: position, reader: reader.clone(), chunk }) as Box<dyn Split>))
        }
        Ok(None) => tail.take()?.refuse_totals(&reader).err().map(Err),
        Err(error) => Some(Err(error)),
    })))
}

struct ChunkSplit {
    /// The position of its file among the stage's.
    file: usize,
    reader: Arc<FileReader>,
    chunk: Chunk,
}

impl Split for ChunkSplit {
    fn held_bytes(&self) -> usize {
        self.chunk.bytes.len()
    }

    fn read(self: Box<Self>, output: &mut dyn SourceOutput) -> Result<()> {
        self.reader.read(&self.chunk, output)
    }

    fn describe(self: Box<Self>) -> Result<Vec<u8>> {
        described::describe(self.file, &self.chunk)
    }
}
