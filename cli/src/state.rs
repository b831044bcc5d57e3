//! `state`: showing and changing the watermarks and counters that jobs keep.

use clap::{Args, Subcommand};
use longshore_director::report::Status;
use longshore_model::context::Context;
use longshore_model::state::{Kept, Kind, Purpose, State};
use longshore_model::text::parse_value;
use longshore_model::watermark::spelled;
use longshore_model::{Column, Error, Result, names};

use crate::arguments::{JobFile, Resources};
use crate::script::{Script, context_in};
use crate::{connectors, output};

const JOB: &str = "The job's name, or its file if nothing is stored yet";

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
    #[command(mut_arg("path", |job| job.help("The job's name or file").index(1)))]
    Reset(Choice),
    /// Carry a watermark over to the source that the job reads now, as when its database has a new address
    #[command(mut_arg("path", |job| job.help("The job's file").index(1)))]
    Move(Choice),
}

enum Change {
    To(Option<String>),
    Move,
}

#[derive(Args)]
pub struct Choice {
    #[command(flatten)]
    job: JobFile,
    /// The stage that keeps it
    #[arg(index = 2)]
    stage: String,
    /// Where the stage has read several sources: a part of the one that is meant, as `show` has it
    #[arg(long, value_name = "TEXT")]
    source: Option<String>,
}

impl Action {
    pub fn run(self) -> Status {
        let (choice, change) = match self {
            Self::Show { job, json } => return crate::finished(show(job.as_ref(), json)),
            Self::Set { choice, value } => (choice, Change::To(Some(value))),
            Self::Reset(choice) => (choice, Change::To(None)),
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

fn show(job: Option<&JobFile>, as_json: bool) -> Result<()> {
    let name_of = |job: &JobFile| match job.path.is_file() {
        true => Script::of_file(job)?.load(&Resources::default(), Purpose::Look).map(|(job, _)| job.name),
        false => Ok(job.path.to_string_lossy().into_owned()),
    };
    let name = job.map(name_of).transpose()?;
    let mut all = Kept::all(&context_in("".as_ref())?)?;
    all.retain(|kept| name.as_ref().is_none_or(|name| kept.job == *name));
    if as_json {
        return output::print(&format!("{:#}\n", serde_json::to_value(&all).map_err(Error::internal)?));
    }
    if all.is_empty() {
        output::say(
            &name.map_or("nothing is stored".to_owned(), |name| format!("nothing is stored for a job {name:?}")),
        );
        return Ok(());
    }
    let row = |kept: &Kept| {
        let doubt =
            kept.pending.as_ref().map_or(" (unsettled)".to_owned(), |pending| format!(" (unsettled, or {pending})"));
        let value =
            format!("{}{}", kept.value.as_deref().unwrap_or("none"), if kept.is_unsettled { &doubt } else { "" });
        vec![kept.job.clone(), kept.stage.clone(), value, kept.describe()]
    };
    let header = ["job", "stage", "value", "what"].map(|name| (name, false));
    output::print(&(output::table(header, all.iter().map(row).collect()) + "\n"))
}

fn set(kept: &Kept, value: Option<&str>, context: &Context) -> Result<()> {
    let column = Column::new("value", kept.data_type.parse()?);
    let value =
        value.map(|text| spelled(&parse_value(&column, context.zone, text)?, 0, column.data_type)).transpose()?;
    kept.claim(context)?;
    let mut changed = kept.settled_at(value.clone());
    // Beside other watermarks, a run must see that this source is meant to have none.
    changed.is_stored = !kept.other_watermarks(context)?.is_empty();
    changed.save(context)?;
    let state = value.map_or("forgotten".to_owned(), |value| format!("now {value}"));
    output::say(&format!("{} is {state}", kept.describe()));
    Ok(())
}

impl Choice {
    fn change(&self, script: Option<&Script>, change: Change) -> Result<()> {
        let mut context = Context { state: State::new(Purpose::Run), ..context_in("".as_ref())? };
        let known = match script {
            Some(script) => {
                let (job, planned) = script.load(&Resources::default(), Purpose::Change)?;
                context.zone = job.zone;
                longshore_runtime::plan(&job, connectors::registry(), &planned).map(|_| planned.state.opened())?
            }
            None => self.of_job(Kept::all(&context)?)?,
        };
        let own = self.of_stage(known)?;
        match change {
            Change::To(value) => set(self.of_source(&own)?, value.as_deref(), &context),
            Change::Move => own.iter().try_for_each(|new| self.carry_over(new, &context)),
        }
    }

    fn carry_over(&self, new: &Kept, context: &Context) -> Result<()> {
        new.claim(context)?;
        if Kept::all(context)?.iter().any(|stored| stored.id == new.id) {
            return Err(Error::new(format!("{} is set already", new.describe()))
                .help("to replace it, forget it first with longshore state reset"));
        }
        let others = new.other_watermarks(context)?;
        if new.kind != Kind::Watermark || others.is_empty() {
            return Err(Error::new(format!("stage {:?} has no watermark of another source", self.stage)));
        }
        let old = self.of_source(&others)?;
        old.claim(context)?;
        let mut moved = old.clone();
        (moved.id, moved.source) = (new.id.clone(), new.source.clone());
        moved.save(context)?;
        // Left behind, it would be out of date if the old address came back.
        old.settled_at(None).save(context)?;
        output::say(&format!("{} is carried over to {}", old.describe(), new.source));
        Ok(())
    }

    fn of_job(&self, all: Vec<Kept>) -> Result<Vec<Kept>> {
        let name = self.job.path.to_string_lossy();
        let (own, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|kept| kept.job == name);
        if own.is_empty() {
            let near = names::nearest(&name, others.iter().map(|kept| &kept.job));
            let help = near.map_or("give the job's file in place of its name".to_owned(), |near| {
                format!("did you mean {near:?}?")
            });
            return Err(
                Error::new(format!("there is no file {name}, and nothing is stored for a job of that name")).help(help)
            );
        }
        Ok(own)
    }

    fn of_stage(&self, known: Vec<Kept>) -> Result<Vec<Kept>> {
        let (own, others): (Vec<_>, Vec<_>) = known.into_iter().partition(|kept| kept.stage == self.stage);
        if own.is_empty() {
            let error = Error::new(format!("no stage {:?} of the job has a watermark or counter", self.stage));
            return Err(if others.is_empty() {
                error
            } else {
                error.help(names::suggest(&self.stage, others.iter().map(|kept| &kept.stage)))
            });
        }
        Ok(own)
    }

    fn of_source<'a>(&self, own: &'a [Kept]) -> Result<&'a Kept> {
        let part = self.source.as_deref().unwrap_or_default();
        let mut meant: Vec<_> = own.iter().filter(|kept| kept.source.contains(part) || kept.id == part).collect();
        // All of one source may be the start of another, as dw is of dw2.
        if meant.len() > 1 {
            meant.retain(|kept| kept.source.ends_with(part));
        }
        match meant[..] {
            [only] => Ok(only),
            _ => Err(Error::new(format!("it is unclear which source of {:?} is meant", self.stage)).help(format!(
                "give --source a part of just one of: {}",
                names::list(own.iter().map(|kept| &kept.source))
            ))),
        }
    }
}
