//! Leaving out the rows of an incremental source that are not new, and moving its watermark by the rest.
//!
//! A database's own comparison only narrows the read. What counts as above is decided here, the same for all. Rows above
//! the watermark are new. Rows at it, rows with NULL, the newest rows below it, and rows that an open transaction may yet add
//! to are read again, and the new ones among them are those whose fingerprints the last run did not store.

mod advance;
mod commit;
mod conflicts;
mod ending;
mod fingerprint;
mod hold;
mod level;
mod next_overlap;
mod overlap;
mod reread;
mod sift;

use std::sync::Arc;

use arrow::array::RecordBatch;
pub use commit::MoveWatermark;
use longshore_model::connector::{Discards, Fact, SourceOutput, Stage};
use longshore_model::destination::{Destination, Effect};
use longshore_model::key::SortKey;
use longshore_model::names::NameIndex;
use longshore_model::state::{Fingerprints, Found, OpenWriters, Recent, Record};
use longshore_model::text::parse_value;
use longshore_model::watermark::{TextOrder, Watermark, spelled};
use longshore_model::{DataType, Error, Result, Schema, SchemaRef, names};
use parking_lot::Mutex;

use self::advance::{Advance, Point};
use self::conflicts::Conflicts;
use self::fingerprint::{Collected, Fingerprinter};
use self::next_overlap::NextOverlap;
use self::overlap::KnownRows;
use self::reread::{Known, Reread};
use crate::keys::Keys;

pub struct Increment {
    pub watermark: Arc<Watermark>,
    /// Where the column is in the source's rows, and its type there.
    given: (usize, DataType),
    /// Of that column alone.
    schema: SchemaRef,
    keys: Keys,
    /// With whether rows at it are read.
    floor: Option<(Point, bool)>,
    mark: Option<Point>,
    /// The value below which the rows that are read are those of the overlap.
    overlap_end: Option<Point>,
    /// Whether a row at the watermark is known by its key, and so is the same row whatever else changes.
    knows_rows_by_key: bool,
    fingerprinter: Fingerprinter,
    /// That of the last run, if the source still has its columns.
    stored_fingerprinter: Option<Fingerprinter>,
    /// The same for the overlap.
    overlap_fingerprinter: Option<Fingerprinter>,
    progress: Mutex<Progress>,
    /// A column of text has none, since a database may order it otherwise than the watermark does.
    next_overlap: Mutex<Option<NextOverlap>>,
    stage: Stage,
}

struct Progress {
    overlap: KnownRows,
    /// The rows from the floor, or from the end of the overlap, up to the watermark.
    old: Reread,
    nulls: Reread,
    /// The bytes that waiting rows may yet take.
    room: usize,
    /// One for each keyed target.
    conflicts: Vec<Conflicts>,
    advance: Advance,
    next_nulls: Collected,
    open_writers: Option<OpenWriters>,
    /// Whether a row at or above the watermark has been read.
    has_reached_mark: bool,
    /// The count of rows above it.
    new_rows: u64,
    /// What the watermark moves to, once all rows are read. It stays where no row was.
    reached: Option<(Option<String>, Recent)>,
}

impl Increment {
    pub fn new(watermark: Arc<Watermark>, source: &Schema, stage: &Stage) -> Result<Self> {
        let column = watermark.column.clone().with_nullable(true);
        let position = source.positions([&column.name])?[0];
        let key =
            SortKey { caseless: watermark.options.order == Some(TextOrder::Caseless), ..SortKey::of(&column.name) };
        let schema = Schema::new(vec![column])?;
        let keys = Keys::new(&[key], &schema, stage.context.zone)?;
        let point = |text: &str| point_of(text, &schema, &keys, stage);
        let floor = watermark.floor.as_ref().map(|floor| point(&floor.text).map(|point| (point, floor.is_inclusive)));
        let record = &watermark.entry.record;
        let mark = record.value.as_deref().map(point).transpose();
        let mark = mark.map_err(|error| error.context(record.describe()).at("incremental"))?;

        let key_columns = key_columns(&watermark, source).map_err(|error| error.at("keys").at("incremental"))?;
        let wants_changes = wants_changes(&watermark);
        let identity = key_columns.clone().filter(|_| !wants_changes);
        let knows_rows_by_key = identity.is_some();
        let identity = identity.unwrap_or_else(|| source.names().map(str::to_owned).collect());
        let recent = record.recent.as_ref();
        let stored_fingerprinter =
            recent.and_then(|recent| Fingerprinter::stored(&recent.columns, &recent.types, source));
        let is_stored_by_key = recent.map(|recent| &recent.columns) == key_columns.as_ref();
        let confuses_changes = !wants_changes && !is_stored_by_key;
        let in_record = |error: Error| error.context(record.describe());
        let (old, nulls) = known(&watermark, stored_fingerprinter.is_some(), confuses_changes).map_err(in_record)?;

        let overlap_fingerprinter = watermark.overlap().and_then(|overlap| {
            let (names, families): (Vec<_>, Vec<_>) = overlap.columns.iter().cloned().unzip();
            Fingerprinter::stored(&names, &families, source)
        });
        let known_rows = |stored| KnownRows::new(stored, overlap_fingerprinter.is_some(), point);
        let overlap = watermark.overlap().map(known_rows).transpose().map_err(in_record)?;
        let overlap_end = record.read_from().filter(|_| overlap.is_some()).map(|end| point(end)).transpose()?;
        let room = stage.context.limits.buffer_bytes();
        let (known_by, columns) = overlap::identity(&watermark, source, key_columns.as_deref());
        let next_overlap = NextOverlap::new(known_by, Fingerprinter::new(&columns, source)?, room);

        // Only rows that are listed can be told apart, which also bounds the memory of this.
        let may_deliver_some = overlap.is_some() || old.unseen().or(nulls.unseen()).is_some();
        let targets = watermark.destinations.iter().filter(|_| may_deliver_some);
        let conflicts =
            targets.filter_map(|target| Conflicts::of(target, source).transpose()).collect::<Result<_>>()?;

        let progress = Progress {
            conflicts,
            overlap: overlap.unwrap_or_default(),
            old: Reread::new(old),
            nulls: Reread::new(nulls),
            room,
            advance: Advance { highest: mark.clone(), ..Advance::default() },
            next_nulls: Collected::default(),
            open_writers: None,
            has_reached_mark: false,
            new_rows: 0,
            reached: None,
        };
        Ok(Self {
            given: (position, source.columns()[position].data_type),
            floor: floor.transpose()?,
            fingerprinter: Fingerprinter::new(&identity, source)?,
            progress: Mutex::new(progress),
            next_overlap: Mutex::new(Some(next_overlap).filter(|_| !watermark.column.data_type.is_text())),
            stage: stage.clone(),
            watermark,
            schema,
            keys,
            mark,
            overlap_end,
            knows_rows_by_key,
            overlap_fingerprinter,
            stored_fingerprinter,
        })
    }

    pub fn explain(&self) -> Fact {
        let Watermark { column, floor, entry, options, .. } = &*self.watermark;
        let Record { recent, value, .. } = &entry.record;
        let from = self.overlap_end.as_ref().map(|end| (&end.text, true));
        let mut text = match from.or(floor.as_ref().map(|floor| (&floor.text, floor.is_inclusive))) {
            None => format!("none below any {}, so all rows are read", column.name),
            Some((value, is_inclusive)) => {
                format!("{} {} {value}", column.name, if is_inclusive { "from" } else { "above" })
            }
        };
        match (recent, value) {
            _ if options.lookback.is_some() => {}
            (Some(recent), _) => text += &format!(", less the {} delivered", names::counted(recent.rows.count, "row")),
            (None, Some(_)) => text += ", less the rows at that value",
            (None, None) => {}
        }
        if from.is_some() {
            text += ", and late rows ";
            text += &floor.as_ref().map_or("below it".into(), |floor| format!("back to {}", floor.text));
        }
        ("watermark", text)
    }

    pub fn before<'a>(&'a self, output: &'a mut dyn SourceOutput) -> impl SourceOutput + 'a {
        OnlyNew { increment: self, output }
    }

    fn point(&self, text: &str) -> Result<Point> {
        point_of(text, &self.schema, &self.keys, &self.stage)
    }
}

fn point_of(text: &str, schema: &Schema, keys: &Keys, stage: &Stage) -> Result<Point> {
    let column = &schema.columns()[0];
    let value = parse_value(column, stage.context.zone, text)?;
    let text = spelled(&value, 0, column.data_type)?;
    Ok(Point { key: keys.encode(&schema.batch(vec![value])?)?.value(0).to_vec(), text })
}

/// The columns that identify a row, with the watermark's, in the source's order.
fn key_columns(watermark: &Watermark, source: &Schema) -> Result<Option<Vec<String>>> {
    let named = source.positions(&watermark.options.keys)?;
    let mut positions = if named.is_empty() { source.primary_key().to_vec() } else { named };
    if positions.is_empty() {
        return Ok(None);
    }
    positions.extend(source.positions([&watermark.column.name])?);
    positions.sort_unstable();
    positions.dedup();
    Ok(Some(positions.into_iter().map(|position| source.columns()[position].name.clone()).collect()))
}

/// Whether every target finds a row again by its key.
fn takes_rows_twice(watermark: &Watermark) -> bool {
    watermark.destinations.iter().all(|target| matches!(target.effect, Effect::Merges | Effect::Changes))
}

/// Whether the targets replace all rows of a value at once, as `delete_insert` by day does. They get all rows at the watermark again.
fn replaces_whole_values(watermark: &Watermark) -> bool {
    let has_column = |target: &Arc<Destination>| NameIndex::new(&target.keys).find(&watermark.column.name).is_some();
    takes_rows_twice(watermark)
        && watermark.destinations.iter().any(|target| target.replaces_groups && has_column(target))
}

/// Whether a row that changes and keeps its value in the column is delivered again. An appending target would have it
/// twice. A delivery of changes, which goes by a date, should have it.
fn wants_changes(watermark: &Watermark) -> bool {
    takes_rows_twice(watermark) || (watermark.column.data_type.has_date() && !may_append(watermark))
}

fn may_append(watermark: &Watermark) -> bool {
    watermark.destinations.iter().any(|target| target.effect.may_append())
}

/// What is known of the delivered rows up to the watermark, and of those with NULL.
fn known(watermark: &Watermark, can_match: bool, confuses_changes: bool) -> Result<(Known, Known)> {
    let Watermark { entry, options, floor, .. } = watermark;
    let takes_rows_twice = takes_rows_twice(watermark);
    let of_stored = |stored: &Fingerprints| Known::of(stored, can_match, takes_rows_twice, confuses_changes);
    let all_if = |is_wanted: bool| if is_wanted { Known::DeliverAll } else { Known::DeliverNone };
    let recent = entry.record.recent.as_ref();
    // The first format did not read rows that came later with the watermark's own value, so they may be missing.
    let may_lack_ties = matches!(entry.found, Found::InHome { version: 1, .. });
    let old = match recent {
        _ if options.lookback.is_some() || replaces_whole_values(watermark) => Known::DeliverAll,
        Some(recent) => of_stored(&recent.rows)?,
        None => all_if(may_lack_ties && takes_rows_twice),
    };
    let is_first_run = recent.is_none() && entry.record.value.is_none();
    let nulls = match recent.and_then(|recent| recent.nulls.as_ref()) {
        _ if is_first_run => all_if(floor.is_none()),
        _ if options.skips_nulls() => Known::DeliverNone,
        Some(stored) => of_stored(stored)?,
        None => all_if(takes_rows_twice && options.initial.is_none()),
    };
    Ok((old, nulls))
}

struct OnlyNew<'a> {
    increment: &'a Increment,
    output: &'a mut dyn SourceOutput,
}

impl SourceOutput for OnlyNew<'_> {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        self.increment.take(&rows)?.into_iter().try_for_each(|new| self.output.rows(new))
    }
}

impl Discards for OnlyNew<'_> {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        self.output.rejected(self.increment.rejects_to_report(&rows)?)
    }

    fn filtered(&mut self, count: u64) {
        self.output.filtered(count);
    }
}
