//! How far an incremental source has been read, and where the next read starts.

mod lookback;
mod options;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use chrono::{DateTime, Days, Utc};
use chrono_tz::Tz;
pub use options::{Incremental, Targets, TextOrder};

use crate::connector::Stage;
use crate::context::Context;
use crate::destination::Destination;
use crate::state::{Entry, Kind, Overlap, Record, id_of};
use crate::text::{ColumnText, TextFormat, parse_value};
use crate::{Column, DataType, Error, Result};

/// The least value to read.
#[derive(Clone)]
pub struct Floor {
    /// In the standard format.
    pub text: String,
    pub is_inclusive: bool,
    /// For text. Without one, the rows that are above in the column's own collation are wanted too.
    pub order: Option<TextOrder>,
}

/// What an incremental stage reads.
pub struct Origin {
    /// The table or query, with its condition.
    pub rows: String,
    /// Of the database. It is equal for all URLs that are known to be the same.
    pub address: String,
    /// The database, for messages.
    pub name: String,
    pub probe: Box<dyn SourceProbe>,
}

/// Asks the source's database, outside the read.
pub trait SourceProbe: Send + Sync {
    /// Waits a moment for the transactions that are writing to the source, and tells of those that stay open. It is
    /// called before the read takes its snapshot. `None` where the database does not show them.
    fn activity(&self, floor: Option<&Floor>) -> Result<Option<Activity>>;

    /// Whether the source has rows, and all are below `mark`. It is asked only if the read found none from `mark` on.
    fn is_below(&self, mark: &Floor) -> Result<bool>;
}

/// What other sessions may yet commit below the greatest value that the read sees.
pub struct Activity {
    /// The greatest value from the floor on, from before the wait. A transaction that began later writes none below it.
    /// The outer `None` means that it could not be asked for.
    pub greatest: Option<Option<String>>,
    /// The transactions that were writing to the source all through the wait.
    pub writers: Vec<String>,
    /// When the oldest open transaction began. It may yet write rows that carry that time.
    pub oldest_start: Option<DateTime<Utc>>,
}

pub struct Watermark {
    pub column: Column,
    pub options: Incremental,
    /// `None` reads everything.
    pub floor: Option<Floor>,
    pub entry: Entry,
    /// The targets that the source's rows go to.
    pub destinations: Vec<Arc<Destination>>,
    pub probe: Box<dyn SourceProbe>,
    pub context: Arc<Context>,
}

/// One value, as it is stored.
pub fn spelled(value: &ArrayRef, row: usize, data_type: DataType) -> Result<String> {
    Ok(ColumnText::new(value, data_type, &TextFormat::standard(Tz::UTC))?.to_text(row))
}

/// A value that a user or a record gives, as it is stored.
pub fn standard(text: &str, column: &Column, zone: Tz) -> Result<String> {
    spelled(&parse_value(column, zone, text)?, 0, column.data_type)
}

impl Watermark {
    /// Errors point inside `options`.
    pub fn open(options: &Incremental, column: &Column, origin: Origin, stage: &Stage) -> Result<Self> {
        let context = &stage.context;
        let data_type = column.data_type;
        if matches!(data_type, DataType::Boolean | DataType::Real | DataType::Double | DataType::Time)
            || (column.native.is_some() && data_type.is_text())
        {
            let kind = column.native.as_ref().map_or(data_type.to_string(), |native| native.sql.clone());
            return Err(Error::new(format!("{:?} is {kind}, which cannot be a watermark", column.name))
                .help("choose a column that is an integer, decimal, date, timestamp, text or binary")
                .at("column"));
        }
        if options.order.is_some() && !data_type.is_text() {
            let error = Error::new(format!("{:?} is {data_type}, and `order` is for text", column.name));
            return Err(error.help("remove it").at("order"));
        }
        let mut watermark = Self {
            column: column.clone(),
            options: options.clone(),
            floor: None,
            entry: open_entry(options, column, &origin, stage)?,
            destinations: stage.destinations.clone(),
            probe: origin.probe,
            context: context.clone(),
        };
        watermark.floor = watermark.find_floor()?;
        Ok(watermark)
    }

    pub fn floor_at(&self, text: String, is_inclusive: bool) -> Floor {
        Floor { text, is_inclusive, order: self.options.order }
    }

    /// Where the first run starts.
    pub fn initial(&self) -> Result<Option<Floor>> {
        let initial = self.options.initial.as_deref().map(|text| standard(text, &self.column, self.context.zone));
        Ok(initial.transpose().map_err(|error| error.at("initial"))?.map(|text| self.floor_at(text, false)))
    }

    /// The rows below the watermark that the last run stored. A `lookback` takes their place, and they are of no use
    /// once the column's values have another meaning.
    pub fn overlap(&self) -> Option<&Overlap> {
        let overlap = self.entry.record.recent.as_ref()?.overlap.as_ref()?;
        (self.options.lookback.is_none() && overlap.value_type == self.column.data_type.family()).then_some(overlap)
    }

    fn find_floor(&self) -> Result<Option<Floor>> {
        let record = &self.entry.record;
        let initial = self.initial()?;
        let distance = self.options.lookback.as_deref().map(|text| lookback::distance(text, self.column.data_type));
        let distance = distance.transpose()?;
        let (from, is_inclusive) = match self.overlap() {
            Some(Overlap { from: None, .. }) => return Ok(None),
            Some(overlap) => (overlap.from.as_ref(), !overlap.excludes_from),
            None => (record.read_from(), true),
        };
        let Some(from) = from else { return Ok(initial) };
        let from = standard(from, &self.column, self.context.zone).map_err(|error| {
            let help = "if the column's type has changed, give the value with longshore state set";
            Error::new(error.message()).context(record.describe()).help(help).at("column")
        })?;
        let from = lookback::below(&from, distance.unwrap_or(0), &self.column)?;
        Ok(from.map(|text| self.floor_at(text, is_inclusive)))
    }

    /// The target's name in the record.
    pub fn stored_name(&self, target: &Destination) -> String {
        self.context.parameters.mask(&target.stored_name(self.context.state.database().as_deref()))
    }

    /// Whether the read takes rows with NULL in the column.
    pub fn reads_nulls(&self) -> bool {
        self.floor.is_none() || !self.options.skips_nulls()
    }

    /// Whether `value`, in the standard format, is a date that no row can have been changed on yet. Tomorrow is allowed,
    /// since it has begun in some time zone.
    pub fn is_in_the_future(&self, value: &str) -> bool {
        let too_late = self.context.started_at.date_naive() + Days::new(2);
        self.column.data_type.has_date() && !self.options.allow_future && *value >= *too_late.to_string()
    }
}

fn open_entry(options: &Incremental, column: &Column, origin: &Origin, stage: &Stage) -> Result<Entry> {
    let context = &stage.context;
    let source_id = source_id(&context.job, &stage.name, &column.name, &origin.rows, &origin.address);
    let destinations = if options.targets == Targets::Varying { &[][..] } else { &stage.destinations };
    let identify = |state_database: Option<&str>| {
        let name = |destination: &Arc<Destination>| destination.lasting_name(state_database);
        let targets: BTreeSet<String> = destinations.iter().map(name).collect();
        let parts = ["watermark", &source_id].into_iter().chain(targets.iter().map(String::as_str));
        (id_of(&parts.collect::<Vec<_>>()), targets)
    };
    let (id, targets) = identify(context.state.database().as_deref());
    let (id_in_home, _) = identify(None);
    let source = format!("{} in {} of {}", column.name, origin.rows, origin.name);
    let blank = Record {
        source_id: source_id.clone(),
        address: context.parameters.mask(&origin.address),
        targets: targets.iter().map(|name| context.parameters.mask(name)).collect(),
        ..Record::blank(Kind::Watermark, id, &source, column.data_type, stage)
    };
    Entry::open(blank, &[id_in_home, source_id], context)
}

fn source_id(job: &str, stage: &str, column: &str, rows: &str, address: &str) -> String {
    id_of(&["watermark", job, stage, &format!("{rows} of {address}"), column])
}

/// Whether the source of `other` is in the database of `own`.
pub fn has_same_address(other: &Record, own: &Record) -> bool {
    if other.version > 1 {
        return other.address == own.address;
    }
    // In the first format only the id holds the address, so that is made again from each way to read the description.
    other.source.split_once(" in ").is_some_and(|(column, rest)| {
        let id_with = |rows| source_id(&other.job, &other.stage, column, rows, &own.address);
        rest.match_indices(" of ").any(|(end, _)| id_with(&rest[..end]) == other.id)
    })
}
