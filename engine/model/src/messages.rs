//! What a run tells the user besides its error, and how seriously the job takes each kind of it.

use std::fmt::{self, Display};

use indexmap::{IndexMap, IndexSet};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, names};

/// A kind of message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// A stage rejected rows, and another read them. This is the one code whose level is info.
    RejectedRows,
    /// A stage rejected rows that the preview does not show.
    PreviewRejects,
    /// A preview numbers new keys from 1, and leaves their sequence alone.
    PreviewKeys,
    /// No stage reads the rows of a stage.
    UnreadRows,
    /// An option has no effect where it stands.
    IgnoredOption,
    /// DataStage's `#name#` stands where `${name}` may be meant.
    ForeignReference,
    /// A result depends on the order of rows that have none.
    UnorderedRows,
    /// Rows had the key of another row.
    DuplicateKeys,
    /// Rows matched several of a lookup's reference, and got the first.
    MultipleMatches,
    /// Masters of a merge had no update, or updates had no master.
    UnmatchedRows,
    /// Changes did not fit the rows that they were applied to, and had no effect.
    UnappliedChanges,
    /// Only the later of two inputs has a column, so a change in it goes unseen.
    UncomparedColumns,
    /// A program that a stage ran wrote to its standard error.
    ProgramMessage,
    /// The type of a column is in doubt, so it stays text.
    StaysText,
    /// The lines above a file's header are taken as a title, or the dashes below it as its underline.
    SkippedTitle,
    /// A file's header looks like a row, or as if it had another delimiter or quote.
    DoubtfulHeader,
    /// `row` or a column's path finds nothing in an XML file, or a column is in no object at the start of JSON Lines.
    PathNotFound,
    /// The target cannot tell an empty value from NULL.
    EmptyAsNull,
    /// A stage has a watermark only for another source, so this one is read from its start.
    NewWatermark,
    /// Rows have NULL in the watermark's column, and later runs will not read such rows.
    NullWatermark,
    /// The last run did not move the watermark, so rows that it may have published are read again.
    ReadAgain,
    /// A watermark could not be saved after a failure.
    WatermarkNotSaved,
    /// Nothing keeps a second run from drawing the same keys.
    NoLock,
    /// A load could not go the way that `explain` shows, and took a slower or less safe one.
    OtherRoute,
    /// The table that the keys go on from does not exist yet.
    NoKeyTable,
    /// A dimension has no column under `type1`, `type2` or `type3`.
    NoTrackedColumns,
    /// A dimension has no place for a column of the input.
    UnstoredColumns,
    /// A table has columns that its input lacks.
    LostColumns,
    /// A table that the job makes lacks something that its original has.
    NotCarried,
    /// After a sync of an incremental source, the table lacks rows that were rejected by earlier runs.
    MissingRows,
    /// The versions of a dimension look as if it needed `intervals: closed`.
    ClosedIntervals,
    /// Rows had the key of an unknown member of a dimension, which is left alone.
    UnknownMember,
    /// Absent keys stayed current, since they would have ended before they started.
    NotExpired,
    /// Something that an earlier run left switched off in a database is on again.
    Restored,
    /// Something that a run switched off in a database may still be off.
    NotRestored,
    /// The upkeep of a table after the commit failed.
    UpkeepFailed,
    /// A sequence is not moved past the keys loaded.
    SequenceBehind,
    /// The reads of a database do not share one moment.
    NoSnapshot,
    /// PostgreSQL's password file is not used.
    PasswordFile,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warning,
    Error,
}

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a job does with the messages of one code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Handling {
    /// They are left out.
    Suppress,
    /// A warning becomes info, which does not count towards `max_warnings`.
    Demote,
    /// Info becomes a warning, and a warning becomes an error, which fails the job before its commit.
    Promote,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Message {
    pub level: Level,
    pub code: Code,
    pub stage: String,
    pub text: String,
}

/// Things that the user should know, and that stop the job only if it says so. Each is kept once.
#[derive(Debug, Default)]
pub struct Warnings {
    handlers: IndexMap<Code, Handling>,
    max_warnings: Option<usize>,
    messages: Mutex<IndexSet<Message>>,
}

impl Warnings {
    pub fn new(handlers: IndexMap<Code, Handling>, max_warnings: Option<usize>) -> Self {
        Self { handlers, max_warnings, messages: Mutex::default() }
    }

    pub fn add(&self, stage: &str, code: Code, text: impl Display) {
        let level = match (self.handlers.get(&code), code) {
            (Some(Handling::Suppress), _) => return,
            (Some(Handling::Demote), _) | (None, Code::RejectedRows) => Level::Info,
            (Some(Handling::Promote), Code::RejectedRows) | (None, _) => Level::Warning,
            (Some(Handling::Promote), _) => Level::Error,
        };
        let message = Message { level, code, stage: stage.to_owned(), text: text.to_string() };
        self.messages.lock().insert(message);
    }

    /// In the order in which they came, so a later call gives the same ones first.
    pub fn messages(&self) -> Vec<Message> {
        self.messages.lock().iter().cloned().collect()
    }

    /// The warnings among them, each after its stage.
    pub fn all(&self) -> Vec<String> {
        self.at(Level::Warning).iter().map(|Message { stage, text, .. }| format!("{stage}: {text}")).collect()
    }

    /// Whether the messages so far let the job go on.
    pub fn verdict(&self) -> Result<()> {
        if let Some(Message { code, stage, text, .. }) = self.at(Level::Error).first() {
            let help = format!("the job promotes {code} to an error: fix the cause, or change `messages`");
            return Err(Error::new(format!("{text} ({code})")).help(help).in_stage(stage));
        }
        let warnings = self.at(Level::Warning);
        let most = self.max_warnings.unwrap_or(usize::MAX);
        let Some(Message { code, stage, text, .. }) = warnings.get(most) else { return Ok(()) };
        let count = names::counted(warnings.len() as u64, "warning");
        Err(Error::new(format!("the job has {count}, more than the limit of {most}; for example: {text} ({code})"))
            .help("fix their causes, demote their codes under `messages`, or raise `max_warnings`")
            .in_stage(stage))
    }

    fn at(&self, level: Level) -> Vec<Message> {
        self.messages.lock().iter().filter(|message| message.level == level).cloned().collect()
    }
}
