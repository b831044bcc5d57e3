//! `state`: showing and changing the watermarks and counters that jobs keep.

use std::sync::Arc;

use clap::{Args, Subcommand};
use longshore_database::Databases;
use longshore_director::report::Status;
use longshore_model::context::Context;
use longshore_model::state::{self, Home, Kind, Purpose, Record, State, Store, records_of};
use longshore_model::watermark::standard;
use longshore_model::{Column, Error, Result, names};

use crate::arguments::{JobFile, Resources};
use crate::script::{Script, context_in};
use crate::{connectors, output};

const JOB: &str = "The job's name, or its file if nothing is stored yet or it has `state`";

#[derive(Subcommand)]
pub enum Action {
    /// List what is stored
    #[command(mut_arg("path", |job| job.required(false).help("A job's name or file [default: all jobs]")))]
    Show {
        #[command(flatten)]
        job: Option<JobFile>,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Set a watermark to the last value that has been read, or a counter to the last key that has been used
    #[command(mut_arg("path", |job| job.help(JOB).index(1)))]
    Set {
        #[command(flatten)]
        choice: Choice,
        #[arg(allow_negative_numbers = true, index = 3)]
        value: String,
    },
    /// Forget a watermark or counter, so that the next run starts afresh
    #[command(mut_arg("path", |job| job.help(JOB).index(1)))]
    Reset(Choice),
    /// Settle a watermark where it was, when no row of the run that left it unsettled has arrived
    #[command(mut_arg("path", |job| job.help(JOB).index(1)))]
    Undo(Choice),
    /// Carry a watermark over to the job's present file, source and targets, as when a database has a new address
    #[command(mut_arg("path", |job| job.help("The job's file").index(1)))]
    Move(Choice),
}

enum Change {
    Set(String),
    Reset,
    Undo,
    Move,
}

#[derive(Args)]
pub struct Choice {
    #[command(flatten)]
    job: JobFile,
    /// The stage that keeps it
    #[arg(index = 2)]
    stage: String,
    /// Where the stage has several watermarks: a part of the source or target that is meant, as `show` has it
    #[arg(long, value_name = "TEXT")]
    source: Option<String>,
}

impl Action {
    pub fn run(self) -> Status {
        let (choice, change) = match self {
            Self::Show { job, json } => return crate::finished(show(job.as_ref(), json)),
            Self::Set { choice, value } => (choice, Change::Set(value)),
            Self::Reset(choice) => (choice, Change::Reset),
            Self::Undo(choice) => (choice, Change::Undo),
            Self::Move(choice) => (choice, Change::Move),
        };
        let is_file = choice.job.path.is_file() || matches!(change, Change::Move);
        let script = match is_file.then(|| Script::of_file(&choice.job)).transpose() {
            Ok(script) => script,
            Err(error) => return output::refuse(&error, None),
        };
        output::SECRETS.get_or_init(|| script.as_ref().map(Script::secrets).unwrap_or_default());
        let changed = choice.change(script.as_ref(), change);
        changed.map_or_else(|error| output::refuse(&error, script.as_ref()), |()| Status::Committed)
    }
}

/// Where the records of a job are: in the table that its file names, or else in the home folder.
struct Records {
    context: Arc<Context>,
    store: Arc<dyn Store>,
}

impl Records {
    fn open(script: Option<&Script>, purpose: Purpose) -> Result<Self> {
        let mut table = None;
        let context = match script {
            None => Arc::new(Context { state: State::new(purpose), ..context_in("".as_ref())? }),
            Some(script) => {
                let (job, context) = script.load(&Resources::default(), purpose)?;
                if let Some(place) = &job.state {
                    let opened =
                        Databases::new(connectors::drivers()).open_state(&place.db, place.table.as_deref(), &context);
                    context.state.keep_in(table.insert(opened.map_err(|error| place.locate(error))?));
                }
                context
            }
        };
        Ok(Self { store: table.unwrap_or_else(|| state::store(&context)), context })
    }

    /// Locks the record, and gives its progress if that can be read. It may still be in the first format.
    fn take(&self, record: &Record) -> Result<Option<Record>> {
        state::lock(record, &self.context)?;
        let home = Home::of(&self.context);
        let places: [(&dyn Store, &str); 3] =
            [(&*self.store, &record.id), (&home, &record.id), (&home, &record.source_id)];
        Ok(places.iter().find_map(|(store, id)| store.read(id).ok().flatten()))
    }

    /// Left behind, `former` would fall out of date.
    fn write(&self, record: &Record, former: Option<&Record>) -> Result<()> {
        self.store.write(record)?;
        let Some(former) = former else { return Ok(()) };
        if former.id != record.id {
            self.store.remove(&former.id)?;
        }
        match self.store.database() {
            Some(_) => state::retire(&former.id, record, &self.context),
            None => Ok(()),
        }
    }
}

fn in_home(context: &Context) -> Result<Vec<Record>> {
    let mut all = Home::of(context).all()?.into_iter().collect::<Result<Vec<_>>>()?;
    all.retain(|record| !record.is_blank());
    all.sort_by(|one, other| (&one.job, &one.stage, &one.source).cmp(&(&other.job, &other.stage, &other.source)));
    Ok(all)
}

/// With the targets, which tell two watermarks of one source apart.
fn describe(record: &Record) -> String {
    match record.targets.is_empty() {
        true => record.describe(),
        false => format!("{}, for {}", record.describe(), record.targets.join(" and ")),
    }
}

fn show(job: Option<&JobFile>, as_json: bool) -> Result<()> {
    let script = job.filter(|job| job.path.is_file()).map(Script::of_file).transpose()?;
    output::SECRETS.get_or_init(|| script.as_ref().map(Script::secrets).unwrap_or_default());
    let records = Records::open(script.as_ref(), Purpose::Look)?;
    let context = &records.context;
    let name =
        job.map(|job| if script.is_some() { context.job.clone() } else { job.path.to_string_lossy().into_owned() });
    let mut all = match context.state.table() {
        Some(_) => records_of(&context.job, context)?,
        None => in_home(context)?,
    };
    let is_of_the_file = |record: &Record| record.kind == Kind::Counter || context.state.may_own(record);
    all.retain(|record| name.as_ref().is_none_or(|name| record.job == *name) && is_of_the_file(record));
    if as_json {
        // The fingerprints of rows say nothing to a reader.
        let brief: Vec<_> =
            all.into_iter().map(|record| Record { recent: None, pending_recent: None, ..record }).collect();
        return output::print(&format!("{:#}\n", serde_json::to_value(brief).map_err(Error::internal)?));
    }
    if all.is_empty() {
        output::say(
            &name.map_or("nothing is stored".to_owned(), |name| format!("nothing is stored for a job {name:?}")),
        );
        return Ok(());
    }
    let row = |record: &Record| {
        let doubt = match &record.pending {
            _ if !record.is_unsettled => String::new(),
            Some(pending) => format!(" (unsettled, or {pending})"),
            None => " (unsettled)".to_owned(),
        };
        let value = format!("{}{doubt}", record.value.as_deref().unwrap_or("none"));
        vec![record.job.clone(), record.stage.clone(), value, describe(record)]
    };
    let header = ["job", "stage", "value", "what"].map(|name| (name, false));
    output::print(&(output::table(header, all.iter().map(row).collect()) + "\n"))
}

/// `record` as it is after the change. Where that settles it at one of its two values, it keeps what it knows of the
/// rows at that value.
fn changed(record: &Record, change: &Change, context: &Context) -> Result<Record> {
    let as_before = record.settled_at(record.value.clone(), record.recent.clone());
    let text = match change {
        Change::Set(text) => text,
        Change::Undo if record.is_unsettled => return Ok(as_before),
        Change::Undo => return Err(Error::new(format!("{} is not unsettled", record.describe()))),
        Change::Reset | Change::Move => return Ok(record.unchecked_at(None)),
    };
    let value = Some(standard(text, &Column::new("value", record.data_type.parse()?), context.zone)?);
    Ok(match record.is_unsettled {
        true if value == record.pending => record.settled_at(value, record.pending_recent.clone()),
        true if value == record.value => as_before,
        _ => record.unchecked_at(value),
    })
}

impl Choice {
    fn change(&self, script: Option<&Script>, change: Change) -> Result<()> {
        let known = match script {
            Some(script) => {
                let (job, planned) = script.load(&Resources::default(), Purpose::Change)?;
                longshore_runtime::plan(&job, connectors::registry(), &planned).map(|_| planned.state.opened())?
            }
            None => self.of_job(in_home(&context_in("".as_ref())?)?)?,
        };
        let own = self.of_stage(known)?;
        let records = Records::open(script, Purpose::Run)?;
        if matches!(change, Change::Move) {
            return own.iter().try_for_each(|new| self.carry_over(new, &records));
        }
        let record = self.of_source(&own)?;
        let stored = records.take(record)?;
        let record = stored.clone().map_or_else(|| record.clone(), |stored| record.with_progress_of(stored));
        let record = changed(&record, &change, &records.context)?;
        records.write(&record, stored.as_ref())?;
        let state = record.value.as_ref().map_or("forgotten".to_owned(), |value| format!("now {value}"));
        output::say(&format!("{} is {state}", record.describe()));
        Ok(())
    }

    fn carry_over(&self, new: &Record, records: &Records) -> Result<()> {
        let context = &records.context;
        let old = match records.take(new)?.filter(|stored| !stored.is_blank()) {
            Some(stored) if stored.version == state::VERSION && context.state.may_own(&stored) => {
                return Err(Error::new(format!("{} is set already", new.describe()))
                    .help("to replace it, forget it first with longshore state reset"));
            }
            Some(stored) => stored,
            None => {
                let mut others = records_of(&new.job, context)?;
                others.retain(|other| new.kind == Kind::Watermark && other.is_beside(new));
                if self.source.is_none() && others.iter().any(|other| context.state.may_own(other)) {
                    others.retain(|other| context.state.may_own(other));
                }
                if others.is_empty() {
                    return Err(Error::new(format!("stage {:?} has no other watermark", self.stage)));
                }
                let old = self.of_source(&others)?;
                records.take(old)?.unwrap_or_else(|| old.clone())
            }
        };
        let mut moved = Record { data_type: old.data_type.clone(), ..new.with_progress_of(old.clone()) };
        // A new name is said to stand for an old target, so the next run checks that it has that target's rows.
        let new_names = new.targets.iter().filter(|name| !old.targets.contains(name));
        for known in [&mut moved.filled, &mut moved.level].into_iter().filter(|known| !known.is_empty()) {
            known.extend(new_names.clone().cloned());
        }
        records.write(&moved, Some(&old))?;
        output::say(&format!("{} is carried over, and is now {}", describe(&old), describe(new)));
        Ok(())
    }

    fn of_job(&self, all: Vec<Record>) -> Result<Vec<Record>> {
        let name = self.job.path.to_string_lossy();
        let (own, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|record| record.job == name);
        if own.is_empty() {
            let near = names::nearest(&name, others.iter().map(|record| &record.job));
            let help = near.map_or("give the job's file in place of its name".to_owned(), |near| {
                format!("did you mean {near:?}?")
            });
            return Err(
                Error::new(format!("there is no file {name}, and nothing is stored for a job of that name")).help(help)
            );
        }
        Ok(own)
    }

    fn of_stage(&self, known: Vec<Record>) -> Result<Vec<Record>> {
        let (own, others): (Vec<_>, Vec<_>) = known.into_iter().partition(|record| record.stage == self.stage);
        if own.is_empty() {
            let error = Error::new(format!("no stage {:?} of the job has a watermark or counter", self.stage));
            return Err(if others.is_empty() {
                error
            } else {
                error.help(names::suggest(&self.stage, others.iter().map(|record| &record.stage)))
            });
        }
        Ok(own)
    }

    fn of_source<'a>(&self, own: &'a [Record]) -> Result<&'a Record> {
        let part = self.source.as_deref().unwrap_or_default();
        let mut meant: Vec<_> =
            own.iter().filter(|record| describe(record).contains(part) || record.id == part).collect();
        // All of one name may be the start of another, as dw is of dw2.
        if meant.len() > 1 {
            meant.retain(|record| record.targets.iter().chain([&record.source]).any(|name| name.ends_with(part)));
        }
        match meant[..] {
            [only] => Ok(only),
            _ => Err(Error::new(format!("it is unclear which watermark of {:?} is meant", self.stage))
                .help(format!("give --source a part of just one of: {}", names::list(own.iter().map(describe))))),
        }
    }
}
