//! The jobs of the checks. The engine plans and runs them as any other, but no history records them.

use std::path::PathBuf;
use std::sync::Arc;

use longshore_model::context::Limits;
use longshore_model::messages::{Code, Level, Message};
use longshore_model::parameters::escape;
use longshore_model::state::Purpose;
use longshore_model::{Error, Result};
use longshore_runtime::{Failure, Phases, PlannedStage, plan};
use serde_json::{Map, Value, json};

use super::rows::{self, Columns, ID_AND_NAME, Row};
use super::scratch::{LOCK_TIMEOUT, Scratch, ScratchTable};
use super::verdict::{Checked, Problem, ensure};
use crate::arguments::Resources;
use crate::connectors::{READ_DB, READ_FILE, WRITE_DB, WRITE_FILE, registry};
use crate::script::Script;

/// The names of the stages that read and write.
pub const SOURCE: &str = "source";
pub const TARGET: &str = "target";

/// Both are fixed, so that a test does the same on any machine and takes few connections.
const PARTITIONS: usize = 3;
const MEMORY: usize = 1 << 30;

/// A job that has run, with or without success.
pub struct Run {
    stages: Vec<PlannedStage>,
    messages: Vec<Message>,
}

impl Run {
    fn stage(&self, name: &str) -> Option<&PlannedStage> {
        self.stages.iter().find(|stage| stage.name == name)
    }

    /// What `explain` says of the target under this topic.
    pub fn fact(&self, topic: &str) -> Option<&str> {
        self.stage(TARGET)?.facts.iter().find(|(other, _)| *other == topic).map(|(_, fact)| fact.as_str())
    }

    pub fn warning(&self, code: Code) -> Option<&str> {
        self.messages.iter().find(|message| message.code == code).map(|message| message.text.as_str())
    }

    pub fn rows_read(&self) -> u64 {
        self.stage(SOURCE).map_or(0, |stage| stage.tally.counts().rows_out)
    }

    /// Compares counts of the target, such as `updated`.
    pub fn expect_counts(&self, expected: &[(&str, u64)]) -> Checked {
        let counts = self.stage(TARGET).map(|stage| stage.tally.named_counts()).unwrap_or_default();
        expected.iter().try_for_each(|(name, count)| {
            let found = counts.get(*name).copied().unwrap_or(0);
            ensure(found == *count, format!("the job counts {found} as {name}, not {count}"))
        })
    }
}

impl Scratch {
    /// The stage that reads `rows`.
    pub fn source(&self, columns: Columns<'_>, rows: &[Row]) -> Result<Value> {
        let path = self.file("in.jsonl");
        rows::write(&path, rows)?;
        let columns: Map<_, _> = columns.iter().map(|(name, kind)| ((*name).to_owned(), json!(kind))).collect();
        Ok(json!({"type": READ_FILE, "path": escape(&path.to_string_lossy()), "columns": columns}))
    }

    /// `stage` with the options that lead it to `table`.
    pub fn on_table(&self, table: &ScratchTable, mut stage: Value) -> Value {
        stage["db"] = escape(&self.db).into();
        if stage.get("query").is_none() {
            stage["table"] = escape(&table.name()).into();
        }
        stage
    }

    pub fn reader(&self, table: &ScratchTable, options: Value) -> Value {
        self.database_stage(READ_DB, table, options)
    }

    /// It takes the rows of [`SOURCE`].
    pub fn writer(&self, table: &ScratchTable, mut options: Value) -> Value {
        options["input"] = SOURCE.into();
        self.database_stage(WRITE_DB, table, options)
    }

    fn database_stage(&self, kind: &str, table: &ScratchTable, mut options: Value) -> Value {
        options["type"] = kind.into();
        options["lock_timeout"] = format!("{}s", LOCK_TIMEOUT.as_secs()).into();
        self.on_table(table, options)
    }

    /// The job that writes `rows` to `table`, with these options of `write_db`.
    pub fn job(&self, table: &ScratchTable, columns: Columns<'_>, rows: &[Row], options: Value) -> Result<Value> {
        Ok(json!({"stages": {SOURCE: self.source(columns, rows)?, TARGET: self.writer(table, options)}}))
    }

    /// The same for lines with an id and a name.
    pub fn simple_job(&self, table: &ScratchTable, lines: &[impl AsRef<str>], options: Value) -> Result<Value> {
        self.job(table, ID_AND_NAME, &rows::parse(ID_AND_NAME, lines), options)
    }

    /// Runs that job, which must commit. A reject fails it.
    pub fn write(&mut self, table: &ScratchTable, lines: &[impl AsRef<str>], options: Value) -> Checked<Run> {
        self.run(&self.simple_job(table, lines, options)?)
    }

    /// Runs a job that must commit, and gives the rejects of its target.
    pub fn run_with_rejects(&mut self, job: Value) -> Checked<(Run, Vec<Row>)> {
        self.run_for_rows(job, &format!("{TARGET}.rejects"))
    }

    /// Runs a job that must commit, and gives the rows of `link`.
    pub fn run_for_rows(&mut self, mut job: Value, link: &str) -> Checked<(Run, Vec<Row>)> {
        let path = self.file("out.jsonl");
        job["stages"]["out"] = json!({"type": WRITE_FILE, "input": link, "path": escape(&path.to_string_lossy())});
        Ok((self.run(&job)?, rows::read(&path)?))
    }

    /// The rows of `table`, with these options of `read_db`.
    pub fn read(&mut self, table: &ScratchTable, options: Value) -> Checked<Vec<Row>> {
        let job = json!({"stages": {SOURCE: self.reader(table, options)}});
        self.run_for_rows(job, SOURCE).map(|(_, rows)| rows)
    }

    /// Reads `table`, which must have exactly these rows.
    pub fn expect(&mut self, table: &ScratchTable, lines: &[impl AsRef<str>]) -> Checked {
        rows::expect("the table", &self.read(table, json!({}))?, lines)
    }

    /// Runs a job that must commit.
    pub fn run(&mut self, job: &Value) -> Checked<Run> {
        let (run, ending) = self.attempt(job, || Ok(()))?;
        ending.map_err(|failure| failure.error)?;
        Ok(run)
    }

    /// Runs a job that may fail. An error of `before_commit` fails it once all of its rows are written.
    pub fn attempt(
        &mut self,
        job: &Value,
        before_commit: impl FnOnce() -> Result<()>,
    ) -> Checked<(Run, Result<(), Failure>)> {
        let (job, mut context) = Script::of_job(job, None).load(&Resources::default(), Purpose::Run)?;
        let settings = Arc::get_mut(&mut context).ok_or_else(|| Error::internal("a new context is shared"))?;
        settings.home = Some(self.file("home"));
        settings.spill_folder = self.folder.path().to_owned();
        settings.limits = Limits::new(MEMORY, PARTITIONS, job.stages.len(), None);
        settings.stop = self.stop.child_token();
        settings.cancel = settings.stop.child_token();
        context.check_cancelled()?;

        let plan = plan(&job, registry(), &context).map_err(Problem::NotPlanned)?;
        let stages = plan.stages();
        let ending = plan.run(&mut Phases::default(), before_commit);
        let messages = context.warnings.messages();
        let warnings = messages.iter().filter(|message| message.level == Level::Warning);
        self.notes.extend(warnings.map(|message| format!("warns with {}", message.code)));
        Ok((Run { stages, messages }, ending))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}
