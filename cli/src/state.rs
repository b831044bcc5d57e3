//! `state`: showing and changing the watermarks and counters that jobs keep.

use clap::{Args, Subcommand};
use longshore_director::report::Status;
use longshore_model::context::Context;
use longshore_model::state::{Kept, Purpose, State};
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
        let (choice, value) = match self {
            Self::Show { job, json } => return crate::finished(show(job.as_ref(), json)),
            Self::Set { choice, value } => (choice, Some(value)),
            Self::Reset(choice) => (choice, None),
        };
        let script = match choice.job.path.is_file().then(|| Script::of_file(&choice.job)).transpose() {
            Ok(script) => script,
            Err(error) => return output::refuse(&error, None),
        };
        output::SECRETS.get_or_init(|| script.as_ref().map(Script::secrets).unwrap_or_default());
        let changed = choice.change(script.as_ref(), value.as_deref());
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

impl Choice {
    fn change(&self, script: Option<&Script>, value: Option<&str>) -> Result<()> {
        let mut context = Context { state: State::new(Purpose::Run), ..context_in("".as_ref())? };
        let known = match script {
            Some(script) => {
                let (job, planned) = script.load(&Resources::default(), Purpose::Change)?;
                context.zone = job.zone;
                longshore_runtime::plan(&job, connectors::registry(), &planned).map(|_| planned.state.opened())?
            }
            None => self.of_job(Kept::all(&context)?)?,
        };
        let kept = self.of_stage(known)?;
        let column = Column::new("value", kept.data_type.parse()?);
        let value =
            value.map(|text| spelled(&parse_value(&column, context.zone, text)?, 0, column.data_type)).transpose()?;
        kept.claim(&context)?;
        kept.settled_at(value.clone()).save(&context)?;
        output::say(&format!(
            "{} is {}",
            kept.describe(),
            value.map_or("forgotten".to_owned(), |value| format!("now {value}"))
        ));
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

    fn of_stage(&self, known: Vec<Kept>) -> Result<Kept> {
        let (own, others): (Vec<_>, Vec<_>) = known.into_iter().partition(|kept| kept.stage == self.stage);
        if own.is_empty() {
            let error = Error::new(format!("no stage {:?} of the job has a watermark or counter", self.stage));
            return Err(if others.is_empty() {
                error
            } else {
                error.help(names::suggest(&self.stage, others.iter().map(|kept| &kept.stage)))
            });
        }
        let is_meant = |kept: &&Kept| self.source.iter().all(|part| kept.source.contains(part) || kept.id == *part);
        match own.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [only] => Ok(only.clone()),
            _ => Err(Error::new(format!("it is unclear which source of {:?} is meant", self.stage)).help(format!(
                "give --source a part of just one of: {}",
                names::list(own.iter().map(|kept| &kept.source))
            ))),
        }
    }
}
