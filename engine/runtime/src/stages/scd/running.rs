//! The stage at run time: take the input in, read the dimension, and let the merger go through both.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use longshore_model::connector::Stage;
use longshore_model::limit::RowLimit;
use longshore_model::messages::Code;
use longshore_model::rejects::Faults;
use longshore_model::{Error, Result, Schema, SchemaRef, names};

use super::digest::Side;
use super::history::Rules;
use super::intake::Intake;
use super::integrity::IntegrityCheck;
use super::layout::Layout;
use super::memory::{SORT_BYTES, SPOOL_BYTES, limited_to};
use super::merger::{MergedTable, Merger, PassThrough};
use super::reading::{Opened, StoredRowsReader};
use super::rows::{Rows, UnknownMembers};
use super::unchanged::{LeftOut, Prefilter};
use super::version_batches::{Shape, VersionBatches};
use crate::flow::{Flow, Stream, channel};
use crate::plan::PlannedStage;
use crate::sorting::{Cursor, Picks, Sorter, Sorting};
use crate::stages::surrogate::PlannedSupply;
use crate::stages::{NullColumns, Operator, Outputs, Port, Projection, StageRun, only, union};
use crate::task_group::{TaskGroup, wait};

pub struct PlannedTable {
    pub reading: StoredRowsReader,
    pub integrity: IntegrityCheck,
    pub inserts: Option<Shape>,
    pub updates: Option<Shape>,
    /// Set once an update changes more than a version's end and flag.
    pub changes_values: Arc<AtomicBool>,
}

pub struct ScdOperator {
    pub layout: Arc<Layout>,
    pub rules: Rules,
    pub intake: Arc<Intake>,
    pub tables: Vec<PlannedTable>,
    pub shown: Shape,
    pub supply: Option<PlannedSupply>,
    /// Up to this many rows, only the input's keys are read, unless the versions are shown.
    pub most_asked_for: usize,
    pub unknown_members: UnknownMembers,
    pub max_absent: Option<RowLimit>,
    /// The stages whose rejects would make a key look absent.
    pub upstream: Vec<PlannedStage>,
    pub is_preview: bool,
    pub input: SchemaRef,
    /// What is wanted of the input's columns on the main port.
    pub passed_on: Projection,
    pub stage: Stage,
}

/// An input batch, its faults, and its good rows in the layout.
type Taken = (RecordBatch, Faults, RecordBatch);

impl Operator for ScdOperator {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        let width = self.input.columns().len();
        self.passed_on = union(width, [&of_ports[0]], []);
        Some(vec![union(width, [&of_ports[0], &of_ports[super::REJECTS]], self.intake.reads())])
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let Self { layout, rules, intake, shown, input, passed_on, stage, upstream, is_preview, .. } = *self;
        let task_group = run.task_group.clone();
        let limits = stage.context.limits;
        // Both ports have their rows in key order, so a reader of either needs every key sorted.
        let has_readers = run.is_read[0] || run.is_read[shown.port];
        let has_one_stored_table = matches!(&self.tables[..], [table] if table.reading.exists());
        let spooling_crew = limited_to(SPOOL_BYTES, &task_group)?;
        let mut prefilter = (has_one_stored_table && !has_readers)
            .then(|| Prefilter::new(&layout, self.unknown_members.clone(), &spooling_crew));
        let sorting_crew = limited_to(SORT_BYTES, &task_group)?;
        let mut sorted = |side: Side, flow, schema: &SchemaRef, wanted: Projection| {
            let mut sorting = Sorting::new(&Port::main(schema.clone(), false), layout.keys.clone());
            let wanted = sorting.want([&wanted]);
            let flow = match &mut prefilter {
                Some(prefilter) => prefilter.apply(side, flow, schema, &wanted)?,
                None => flow,
            };
            sorting.apply(flow, &sorting_crew).map(|rows| Rows::new(rows, &layout, &task_group))
        };
        let version_batches =
            |shape: Option<Shape>| shape.map(|shape| VersionBatches::new(shape, &layout, limits)).transpose();
        let shown = version_batches(run.is_read[shown.port].then_some(shown))?;
        let most_asked_for = if shown.is_some() { 0 } else { self.most_asked_for };

        let mut opened = Vec::new();
        let mut tables = Vec::new();
        for PlannedTable { reading, integrity, inserts, updates, changes_values } in self.tables {
            let (own, flow) = reading.open(most_asked_for > 0, &task_group)?;
            let rows = sorted(Side::Stored, flow, &layout.schema, vec![true; layout.schema.columns().len()])?;
            opened.push(own);
            tables.push(MergedTable {
                rows,
                integrity,
                inserts: version_batches(inserts)?,
                updates: version_batches(updates)?,
                changes_values,
            });
        }
        let take = || {
            let intake = intake.clone();
            let mut nulls = NullColumns::default();
            move |rows: RecordBatch| {
                let mut faults = Faults::default();
                intake.take(&rows, &mut nulls, &mut faults).map(|good| (rows, faults, good))
            }
        };
        // What may wait for the database is left to the stage's own thread.
        let taken = match intake.may_block() {
            true => only(inputs)?.in_parallel(&task_group).map(take).collect(),
            false => only(inputs)?.map(take).in_parallel(&task_group).collect(),
        };
        let (to_sort, good_rows) = channel(&stage.context);
        let given = sorted(Side::Input, Flow::of(good_rows), &intake.schema, intake.has_values(&passed_on))?;
        let passing = PassThrough {
            schema: run.ports[0].schema.clone(),
            picks: Picks::new(&input, &passed_on, limits),
            keys: Vec::new(),
        };
        let supply = self.supply.map(PlannedSupply::open).transpose()?;
        let tally = run.tally.clone();
        let unknown_members = self.unknown_members;
        let mut max_absent = self.max_absent;

        run.alone(move |outputs: &mut Outputs| {
            let supply = supply.map(|supply| supply()).transpose()?;
            let mut key_collector = KeyCollector {
                opened,
                keys: Some(Sorter::new(&task_group)),
                room: most_asked_for,
                layout: &layout,
                task_group: &task_group,
            };
            let count = take_in(taken, &mut key_collector, outputs, |rows| wait(to_sort.send(rows)))?;
            to_sort.finish();
            if rules.expire_at.is_some() {
                let rejected = upstream.iter().map(|stage| (&stage.name, &stage.tally)).chain([(&stage.name, &tally)]);
                let whole = check_whole(
                    count,
                    rejected.map(|(name, tally)| (name, tally.counts().rejected)),
                    tally.counts().rejected > 0 && !stage.rejects_are_read,
                );
                match whole {
                    // A preview expires nothing, and is how the rejects are seen.
                    Err(error) if is_preview => {
                        let warning = format!("a run would fail: {}", error.message());
                        stage.context.warnings.add(&stage.name, Code::PreviewRejects, warning);
                        max_absent = None;
                    }
                    whole => whole?,
                }
            }
            key_collector.finish()?;
            let left_out = match prefilter {
                Some(prefilter) => prefilter.judge(&rules, &mut tables[0].integrity)?,
                None => LeftOut::default(),
            };
            tally.add_output(left_out.unchanged);
            Merger {
                layout,
                rules,
                input: given,
                tables,
                passing,
                shown,
                supply,
                unknown_members,
                max_absent,
                stage,
                undrawn: 0,
                counts: left_out.into(),
            }
            .run(outputs)
        })
    }
}

/// Gives the count of good rows.
fn take_in(
    mut taken: Stream<Taken>,
    key_collector: &mut KeyCollector,
    outputs: &mut Outputs,
    mut sort: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<usize> {
    let mut count = 0;
    key_collector.read_all_if_full()?;
    while let Some((rows, faults, good)) = wait(taken.try_next())? {
        outputs.reject(&rows, &faults)?;
        if good.num_rows() > 0 {
            count += good.num_rows();
            key_collector.note(&good)?;
            sort(good)?;
        }
    }
    Ok(count)
}

fn check_whole<'a>(
    count: usize,
    mut rejected: impl Iterator<Item = (&'a String, u64)>,
    fails_anyway: bool,
) -> Result<()> {
    match rejected.find(|(_, count)| *count > 0) {
        // The job is to fail with the rejects themselves.
        _ if fails_anyway => Ok(()),
        Some((stage, count)) => Err(Error::new(format!(
            "{stage:?} rejected {}, whose keys would expire as if they were absent",
            names::counted(count, "row")
        ))
        .help(format!("preview {stage}.rejects shows them; fix them, or set `on_absent: keep`"))),
        None if count == 0 => Err(Error::new("the input is empty, and every key would expire")
            .help("check the source, or set `on_absent: keep`")),
        None => Ok(()),
    }
}

/// Collects the input's keys, until there are so many that reading everything is the faster way.
struct KeyCollector<'a> {
    opened: Vec<Opened>,
    keys: Option<Sorter>,
    room: usize,
    layout: &'a Layout,
    task_group: &'a TaskGroup,
}

impl KeyCollector<'_> {
    fn note(&mut self, rows: &RecordBatch) -> Result<()> {
        self.room = self.room.saturating_sub(rows.num_rows());
        self.read_all_if_full()?;
        let Some(keys) = &mut self.keys else { return Ok(()) };
        keys.push(&rows.project(&Vec::from_iter(self.layout.key_columns()))?, self.layout.keys.encode(rows)?)
    }

    fn read_all_if_full(&mut self) -> Result<()> {
        if self.room > 0 {
            return Ok(());
        }
        self.keys = None;
        self.opened.drain(..).try_for_each(|opened| opened.read_all(self.task_group))
    }

    fn finish(mut self) -> Result<()> {
        let Some(keys) = self.keys else { return Ok(()) };
        let count = self.layout.key_columns().len();
        let context = &self.task_group.context;
        let mut cursor = Cursor::of_sorter(keys, self.layout.keys.clone())?;
        let schema = Schema::new(self.layout.schema.columns()[..count].to_vec())?;
        let mut picks = Picks::new(&schema, &vec![true; count], context.limits);
        let mut key = Vec::new();
        while cursor.copy_key(&mut key) {
            cursor.each_row(&key, |held, row, [is_first, _]| {
                if is_first {
                    picks.push(held, row);
                }
                Ok(())
            })?;
            if picks.is_full() || cursor.key().is_none() {
                context.check_cancelled()?;
                let keys = picks.take()?;
                self.opened.iter_mut().try_for_each(|opened| opened.read_keys(&keys))?;
            }
        }
        self.opened.into_iter().for_each(Opened::finish);
        Ok(())
    }
}
