//! The command line.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::builder::RangedU64ValueParser;
use clap::{Args, CommandFactory, FromArgMatches, Parser};
use longshore_director::serve::Serve;
use longshore_job::{Arguments, read_arguments};
use longshore_model::context::Limits;
use longshore_model::{Error, Result};

use crate::cluster::{Cluster, Worker};
use crate::copy::{self, Copy, Describe};
use crate::eval::Eval;
use crate::logging::Logging;
use crate::run::RunFile;
use crate::{dataset, director, functions, state};

const MAX_PARTITIONS: u64 = 1024;
const MIN_MEMORY: ByteSize = ByteSize::kib(64);

const EXIT_STATUSES: &str = "Exit status:
  0  committed, with or without rejects
  1  failed, and nothing was committed
  2  refused before any data moved
  3  failed, and something was or may have been committed";

/// Bulk-load and extract between files and databases: in parallel, exactly, all or nothing.
#[derive(Parser)]
#[command(name = "longshore", version, after_help = EXIT_STATUSES, max_term_width = 120)]
pub enum Command {
    /// Copy a file, table or query to a file or table
    Copy(Copy),
    /// Run a job or a sequence
    Run(RunFile),
    /// Find the mistakes in a job or a sequence; moves and changes nothing
    Check {
        #[command(flatten)]
        job: JobFile,
        #[command(flatten)]
        resources: Resources,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Show a job's plan: partitions, columns, bulk paths, exact SQL, and what is not atomic
    Explain {
        #[command(flatten)]
        job: JobFile,
        /// Print the graph of stages as a Mermaid flowchart
        #[arg(long)]
        mermaid: bool,
        #[command(flatten)]
        resources: Resources,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Show the first rows of a link; writes nothing
    Preview {
        #[command(flatten)]
        job: JobFile,
        /// The link, as STAGE or STAGE.PORT
        #[arg(value_name = "STAGE")]
        link: String,
        #[command(flatten)]
        rows: ShownRows,
        #[command(flatten)]
        resources: Resources,
    },
    /// Print the columns of a file, table or query, as a block to paste into a job
    Describe(Describe),
    /// Compare two files or tables by value
    Diff(crate::diff::Diff),
    /// Turn a DataStage export into job files
    Import(crate::import::Import),
    /// List the tables of a database
    Tables {
        /// A database URL or a name from connections.yaml
        db: String,
        /// The schema [default: where a bare name is looked for]
        #[arg(long, value_name = "NAME")]
        schema: Option<String>,
        /// List views too
        #[arg(long)]
        views: bool,
    },
    /// List the named connections, or test one
    #[command(subcommand)]
    Connections(crate::connections::Action),
    #[command(flatten)]
    Director(director::Action),
    /// Serve the web console and its API, and run the schedules of a folder
    Serve(Serve),
    /// Run the parts of jobs that --workers gives to this machine
    Worker(Worker),
    /// Answer the console's question on standard input
    #[command(hide = true)]
    Inspect,
    /// Restore the indexes and constraints that a killed job left switched off
    Recover {
        /// A database URL or a name from connections.yaml [default: each that a journal names]
        db: Option<String>,
        /// The `state` of the job that was killed, if that is another database [default: DB]
        #[arg(long, value_name = "DB", requires = "db")]
        state: Option<String>,
        /// The `state_table` of that job [default: longshore_state]
        #[arg(long, value_name = "TABLE", requires = "db")]
        state_table: Option<String>,
    },
    /// Show or change the watermarks and key counters that jobs keep
    #[command(subcommand)]
    State(state::Action),
    /// Look at or remove a data set or a lookup file set
    #[command(subcommand)]
    Dataset(dataset::Action),
    /// Compute an expression
    Eval(Eval),
    /// Describe the functions of expressions, in Markdown, or one of them
    Functions {
        #[arg(value_parser = functions::names(), ignore_case = true, hide_possible_values = true)]
        name: Option<String>,
    },
    /// Print the JSON Schema of the job file, for editors
    Schema {
        /// That of a sequence
        #[arg(long)]
        sequence: bool,
        /// Print it as a reference in Markdown
        #[arg(long)]
        markdown: bool,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct JobFile {
    /// The job file
    #[arg(value_name = "JOB")]
    pub path: PathBuf,
    /// Give a parameter its value
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub parameters: Vec<(String, String)>,
    /// A YAML file of parameters, as NAME: VALUE; -p overrides it
    #[arg(long = "params", value_name = "FILE")]
    pub parameter_file: Option<PathBuf>,
}

impl JobFile {
    pub fn arguments(&self) -> Result<Arguments> {
        let from_file = self.parameter_file.as_deref().map(read_arguments).transpose()?;
        Ok(from_file.into_iter().flatten().chain(self.parameters.iter().cloned()).collect())
    }
}

#[derive(Args)]
pub struct ShownRows {
    /// How many rows to show
    #[arg(long = "rows", value_name = "COUNT", default_value_t = 20, value_parser = RangedU64ValueParser::<usize>::from(1..=10_000))]
    pub count: usize,
}

#[derive(Args)]
pub struct ReportFile {
    /// Write the outcome and the counts as JSON; - is standard output
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    pub report: Option<PathBuf>,
}

#[derive(Args, Clone, Default)]
pub struct Resources {
    /// How many partitions work side by side [default: one for each core]
    #[arg(long, value_name = "COUNT", help_heading = "Running", value_parser = RangedU64ValueParser::<usize>::from(1..=MAX_PARTITIONS))]
    partitions: Option<usize>,
    /// The memory budget, such as 2GiB [default: half of what the machine or container has]
    #[arg(long, value_name = "SIZE", help_heading = "Running", value_parser = memory_size)]
    memory: Option<usize>,
    /// Where temporary files go [default: the system's folder for them]
    #[arg(long, value_name = "FOLDER", help_heading = "Running")]
    spill_dir: Option<PathBuf>,
}

impl Resources {
    pub fn partitions(&self) -> usize {
        self.partitions.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// The partitions and the memory, where the user has given them.
    #[cfg(feature = "cluster")]
    pub fn chosen(&self) -> (Option<usize>, Option<usize>) {
        (self.partitions, self.memory)
    }

    /// The same for another process.
    pub fn flags(&self) -> Vec<OsString> {
        let number = |own: usize| own.to_string().into();
        let flags = [
            ("--partitions", self.partitions.map(number)),
            ("--memory", self.memory.map(number)),
            ("--spill-dir", self.spill_dir.clone().map(OsString::from)),
        ];
        flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect()
    }

    pub fn limits(&self, stages: usize) -> Result<Limits> {
        const BATCH_ROWS: &str = "LONGSHORE_BATCH_ROWS";
        let batch_rows = std::env::var(BATCH_ROWS).ok().filter(|text| !text.is_empty()).map(|text| {
            let wrong = |_| Error::new(format!("{BATCH_ROWS} is {text:?}, which is not a whole number from 1 up"));
            text.parse::<NonZeroUsize>().map(usize::from).map_err(wrong)
        });
        let memory = self.memory.unwrap_or_else(|| usize::try_from(machine_memory() / 2).unwrap_or(usize::MAX));
        Ok(Limits::new(memory, self.partitions(), stages, batch_rows.transpose()?))
    }

    pub fn spill_folder(&self) -> Result<PathBuf> {
        match &self.spill_dir {
            Some(folder) if !folder.is_dir() => Err(Error::new(format!("there is no folder {}", folder.display()))
                .help("give --spill-dir a folder that exists")),
            folder => Ok(folder.clone().unwrap_or_else(std::env::temp_dir)),
        }
    }
}

fn machine_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |container| container.total_memory)
}

fn memory_size(text: &str) -> Result<usize, String> {
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= MIN_MEMORY);
    size.and_then(|size| usize::try_from(size.as_u64()).ok())
        .ok_or_else(|| "write a size of at least 64KiB with its unit, as in 512MiB or 2GiB".to_owned())
}

pub fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write NAME=VALUE")
}

pub fn command() -> clap::Command {
    Logging::augment_args(Command::command())
}

pub fn parse() -> Result<(Command, Logging), clap::Error> {
    let matches = command().try_get_matches_from(copy::join_switch_values(std::env::args_os()))?;
    Ok((Command::from_arg_matches(&matches)?, Logging::from_arg_matches(&matches)?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_do_not_clash() {
        super::command().debug_assert();
    }
}
