//! A job's text, from a file or from `copy`, and what it needs to be planned.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use longshore_job::{Arguments, CONNECTIONS_FILE, Document, Job, Outline, Sequence, read_connections, to_yaml};
use longshore_model::context::{Context, Limits, NamedConnection};
use longshore_model::footprint::{FileUse, Role};
use longshore_model::messages::Warnings;
use longshore_model::secret::Secrets;
use longshore_model::state::{Purpose, State};
use longshore_model::{Result, names};
use serde_json::Value;

use crate::arguments::{JobFile, Resources};
use crate::connectors::COPY_TABLES;
use crate::copy::Ends;
use crate::copy_tables;

pub struct Script {
    pub document: Document,
    pub default_name: String,
    /// Its file, as the user named it.
    pub path: Option<PathBuf>,
    /// Where relative paths start.
    pub folder: PathBuf,
    pub arguments: Arguments,
    /// Its own file, and those that the command line names beside it.
    pub files: Vec<FileUse>,
    /// Set where `copy` wrote the text. The user has never seen it, so errors speak of flags.
    pub ends: Option<Ends>,
}

pub enum Loaded {
    Job(Job),
    Sequence(Sequence),
}

impl Script {
    pub fn of_file(file: &JobFile) -> Result<Self> {
        let mut script = Self::at(&file.path, file.arguments()?)?;
        script.files.extend(file.parameter_file());
        Ok(script)
    }

    pub fn at(path: &Path, arguments: Arguments) -> Result<Self> {
        let document = Document::read(path).map_err(|error| match file_meant_by(path) {
            Some(help) => error.help(help),
            None => error,
        })?;
        Ok(Self::standing_at(path, document, arguments))
    }

    pub fn standing_at(path: &Path, document: Document, arguments: Arguments) -> Self {
        Self {
            document,
            default_name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            path: Some(path.to_owned()),
            folder: path.parent().map(Path::to_owned).unwrap_or_default(),
            arguments,
            files: vec![FileUse::local(path, Role::Definition, "the file of the job or its sequence")],
            ends: None,
        }
    }

    /// One that stands in no file.
    pub fn of_text(document: Document, ends: Option<Ends>) -> Self {
        Self {
            document,
            default_name: "copy".to_owned(),
            path: None,
            folder: PathBuf::new(),
            arguments: Arguments::new(),
            files: Vec::new(),
            ends,
        }
    }

    /// The job that a command stands for.
    pub fn of_job(job: &Value, ends: Option<Ends>) -> Self {
        Self::of_text(Document::new("job", &to_yaml(job)), ends)
    }

    /// Those of its parameters, also where it has a mistake.
    pub fn defaults(&self) -> Arguments {
        let declared = Outline::of(&self.document).and_then(|outline| outline.parameters()).unwrap_or_default();
        declared.into_iter().filter_map(|(name, own)| Some((name, own.default?))).collect()
    }

    pub fn secrets(&self) -> Secrets {
        self.document.secrets(&self.arguments)
    }

    /// Keeps the run's outputs off the files that the script was read from, and off those that Longshore keeps.
    fn add_files(&self, context: &Context) -> Result<()> {
        for file in &self.files {
            context.files.add(file.clone())?;
        }
        for file in self.document.other_files() {
            context.files.add_definition(&file, "a file that the job includes")?;
        }
        for folder in [&self.folder].into_iter().chain(&context.home) {
            context.files.add_definition(&folder.join(CONNECTIONS_FILE), "the file of named connections")?;
        }
        if let Some(home) = &context.home {
            for kept in ["history/runs.db*", "journal/*.json", "state/*.json"] {
                let files = FileUse::local_glob(home, kept, Role::Definition, "what Longshore keeps between runs");
                context.files.add(files)?;
            }
        }
        Ok(())
    }

    fn state(&self, purpose: Purpose) -> State {
        let state = State::new(purpose);
        match &self.path {
            Some(path) => state.of_file(path, self.document.text()),
            None => state,
        }
    }

    pub fn load(&self, resources: &Resources, purpose: Purpose) -> Result<(Job, Arc<Context>)> {
        let mut job = Job::read(&self.document, &self.default_name, &self.arguments)?;
        if job.stages.iter().any(|stage| stage.common.kind == COPY_TABLES) {
            let context = Context { parameters: job.parameters.clone(), ..context_in(&self.folder)? };
            copy_tables::expand(&mut job, &Arc::new(context))?;
        }
        let context = Context {
            job: job.name.clone(),
            state: self.state(purpose),
            zone: job.zone,
            parameters: job.parameters.clone(),
            functions: job.functions.clone(),
            spill_folder: resources.spill_folder()?,
            limits: resources.limits(job.stages.len())?,
            warnings: Warnings::new(job.messages.clone(), job.max_warnings),
            ..context_in(&self.folder)?
        };
        self.add_files(&context)?;
        job.warn_of_foreign_references(&context.warnings);
        Ok((job, Arc::new(context)))
    }

    pub fn load_either(&self, resources: &Resources, purpose: Purpose) -> Result<(Loaded, Arc<Context>)> {
        if !self.document.is_sequence() {
            return self.load(resources, purpose).map(|(job, context)| (Loaded::Job(job), context));
        }
        let sequence = Sequence::read(&self.document, &self.default_name, &self.arguments)?;
        let context = Context {
            job: sequence.name.clone(),
            zone: sequence.zone,
            parameters: sequence.parameters.clone(),
            functions: sequence.functions.clone(),
            spill_folder: resources.spill_folder()?,
            ..context_in(&self.folder)?
        };
        self.add_files(&context)?;
        sequence.warn_of_foreign_references(&context.warnings);
        Ok((Loaded::Sequence(sequence), Arc::new(context)))
    }
}

impl JobFile {
    pub fn parameter_file(&self) -> Option<FileUse> {
        self.parameter_file.as_deref().map(|path| FileUse::local(path, Role::Definition, "the file of parameters"))
    }
}

/// Help for a path at which there is no file.
fn file_meant_by(path: &Path) -> Option<String> {
    if path.is_dir() {
        return Some("name a job's file in that folder".to_owned());
    }
    let folder = path.parent().filter(|_| !path.exists())?;
    let files = Path::new(".").join(folder).read_dir().ok()?.flatten();
    let files = files.filter_map(|entry| entry.file_name().into_string().ok());
    let jobs = files.filter(|name| name.ends_with(".yaml") || name.ends_with(".yml"));
    let near = names::nearest(path.with_extension("yaml").file_name()?.to_str()?, jobs)?;
    Some(format!("did you mean {}?", folder.join(near).display()))
}

/// For a command that has no job, and moves few rows.
pub fn context_in(folder: &Path) -> Result<Context> {
    let context = Context::new(Limits::new(1 << 30, 1, 1, None));
    Ok(Context { folder: folder.to_owned(), home: home(), connections: connections(folder)?, ..context })
}

/// [`context_in`] the working folder.
pub fn bare_context() -> Result<Arc<Context>> {
    context_in(Path::new("")).map(Arc::new)
}

/// The named connections of a job in `folder`.
pub fn connections(folder: &Path) -> Result<IndexMap<String, NamedConnection>> {
    read_connections([folder].into_iter().chain(home().as_deref()))
}

pub fn home() -> Option<PathBuf> {
    let chosen = std::env::var_os("LONGSHORE_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    chosen.or_else(|| Some(dirs::data_dir()?.join("longshore")))
}
