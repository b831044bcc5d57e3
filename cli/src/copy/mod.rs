//! `copy`, which is only a short way to write a job.

mod describe;
mod ends;
mod flags;
mod tables;

use std::path::Path;

use clap::Args;
pub use describe::Describe;
pub use ends::{Ends, is_database};
use ends::{SOURCE, TARGET, looks_like_sqlite};
pub use flags::join_switch_values;
use flags::{Flags, Side};
use longshore_database::{NameCase, TableName};
use longshore_job::{Arguments, Document, Job, to_yaml};
use longshore_model::parameters::escape;
use longshore_model::secret::mask_with;
use longshore_model::{Error, Result};
use serde_json::{Map, Value, json};

use crate::arguments::{ReportFile, Resources};
use crate::cluster::Cluster;
use crate::connectors::{READ_DB, READ_FILE, WRITE_DB, WRITE_FILE, registry};
use crate::output;
use crate::script::{Script, connections};

const NAME: &str = "copy";

const MORE_HELP: &str = "Where both ends take an option, --from-OPTION and --to-OPTION choose. A bare --table, \
--max-rejects, time-out or count of retries means both ends, and any other bare flag the source.

Examples:
  longshore copy orders.csv.gz sqlite:dw.db --table orders
  longshore copy orders.csv postgres://etl@db/dw --table mart.orders --mode truncate --rejects bad.csv
  longshore copy erp orders.parquet --query 'select * from orders'
  longshore copy erp dw --table sales.orders --to-table stage.orders
  longshore copy erp dw --tables 'sales.*' --to-schema stage";

#[derive(Args)]
#[command(after_help = MORE_HELP)]
pub struct Copy {
    /// A file, a glob, a file's URL, - for standard input, a database URL or a name from connections.yaml
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    /// A file, a file's URL, - for standard output, a database URL or a name from connections.yaml
    target: String,
    /// Copy all tables that match, such as 'sales.*', in one job
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',')]
    tables: Vec<String>,
    /// Leave out those of the tables that match
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',', requires = "tables")]
    exclude: Vec<String>,
    /// The schema that those tables go to [default: the target's own]
    #[arg(long, value_name = "NAME", requires = "tables")]
    to_schema: Option<String>,
    /// Collect the rows that either end rejects, and copy the rest
    #[arg(long, value_name = "FILE")]
    rejects: Option<String>,
    /// The zone of timestamps that name none [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Print the job file that does the same, and copy nothing
    #[arg(long)]
    pub print_job: bool,
    #[command(flatten)]
    flags: Flags<false>,
    #[command(flatten)]
    pub resources: Resources,
    #[command(flatten)]
    pub report: ReportFile,
    #[command(flatten)]
    pub cluster: Cluster,
}

impl Copy {
    pub fn script(&self) -> Result<Script> {
        self.job(str::to_owned).map(|(job, ends)| Script::of_job(&job, Some(ends)))
    }

    pub fn printed_job(&self) -> Result<String> {
        let (job, _) = self.job(|url| {
            let bare = mask_with(url, |_| String::new());
            if bare != url {
                output::warn("the job leaves out the password; connections.yaml can take it from the environment");
            }
            bare.replace(":@", "@")
        })?;
        let text = to_yaml(&job);
        let job = Job::read(&Document::new(NAME, &text), NAME, &Arguments::new())?;
        longshore_runtime::check_options(&job, &registry())?;
        Ok(text)
    }

    fn ends(&self) -> Result<Ends> {
        let connections = connections(Path::new(""))?;
        let is_source = |end: &String| is_database(end, self.flags.has(Side::From, "format"), &connections);
        let sources = self.sources.iter().map(is_source).collect::<Result<Vec<_>>>()?;
        let from_database = sources.contains(&true);
        // A bare --format is the source's if that is a file, and then no licence to overwrite a database.
        let names_its_format = |(side, option, _): &(Option<Side>, &str, Value)| {
            *option == "format"
                && side.map_or(from_database || !looks_like_sqlite(&self.target), |side| side == Side::To)
        };
        let to_database = is_database(&self.target, self.flags.0.iter().any(names_its_format), &connections)?;
        // A glob that the shell expanded, with the target forgotten, would overwrite its last file.
        if sources.len() > 1 && (from_database || !to_database) {
            return Err(Error::new("copy takes one source and one target, or several files and a database")
                .help("put a glob in quotes"));
        }
        Ok(Ends {
            source: if from_database { READ_DB } else { READ_FILE },
            target: if to_database { WRITE_DB } else { WRITE_FILE },
        })
    }

    /// The job, with each URL as `url` gives it.
    fn job(&self, url: impl Fn(&str) -> String) -> Result<(Value, Ends)> {
        let ends = self.ends()?;
        let mut source = place(ends.source, &self.sources, &url);
        let mut target = place(ends.target, std::slice::from_ref(&self.target), &url);
        target["input"] = SOURCE.into();
        for (side, option, value) in &self.flags.0 {
            for side in ends.of_flag(*side, option, self.flags.has(Side::From, "query"))? {
                (if side == Side::From { &mut source } else { &mut target })[option] = value.clone();
            }
        }
        let (mut stages, table_of_stage) = match self.tables.is_empty() {
            true => (Map::from_iter([(SOURCE.to_owned(), source), (TARGET.to_owned(), target)]), Vec::new()),
            false => self.for_each_table(ends, source, target)?,
        };
        if let Some(path) = &self.rejects {
            let inputs: Vec<_> = stages.keys().map(|stage| format!("{stage}.rejects")).collect();
            let mut funnel = json!({"type": "funnel", "inputs": inputs, "mode": "sequence", "columns": "all"});
            if !table_of_stage.is_empty() {
                funnel["label_column"] = "table".into();
                funnel["labels"] = table_of_stage.into();
            }
            let file = json!({"type": WRITE_FILE, "input": "rejects", "path": escape(&url(path))});
            stages.extend([("rejects".to_owned(), funnel), ("rejects_file".to_owned(), file)]);
        }
        let zone = self.time_zone.iter().map(|zone| ("time_zone".to_owned(), json!(escape(zone))));
        Ok((Value::Object(zone.chain([("stages".to_owned(), stages.into())]).collect()), ends))
    }

    /// A copy of `source` and of `target` for each table, and the name of the table of each of those stages.
    fn for_each_table(
        &self,
        ends: Ends,
        mut source: Value,
        mut target: Value,
    ) -> Result<(Map<String, Value>, Vec<String>)> {
        if (ends.source, ends.target) != (READ_DB, WRITE_DB) {
            return Err(Error::new("--tables copies from one database to another").help("for a file, use --table"));
        }
        if self.flags.has(Side::From, "table")
            || self.flags.has(Side::To, "table")
            || self.flags.has(Side::From, "query")
        {
            return Err(Error::new("--tables takes the place of --table and --query").help("remove those"));
        }
        let mut stages = Map::new();
        let mut table_of_stage = Vec::new();
        let choice = tables::Choice {
            patterns: &self.tables,
            exclusions: &self.exclude,
            only: source["only"] == true,
            names: if target["names"] == "lower" { NameCase::Lower } else { NameCase::Keep },
        };
        for (table, is_only) in choice.tables(&self.sources.concat())? {
            table_of_stage.extend([escape(&table.name), escape(&table.name)]);
            let mut label: String = table.name.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
            while stages.contains_key(&format!("{SOURCE}_{label}")) {
                label.push('_');
            }
            let to = TableName { schema: self.to_schema.clone(), name: table.name.clone() };
            source["table"] = escape(&TableName::from(table).spelled()).into();
            (target["input"], target["table"]) = (format!("{SOURCE}_{label}").into(), escape(&to.spelled()).into());
            let has_sql = source.as_object().is_some_and(|options| options.keys().any(|name| name.contains("_sql")));
            for (side, stage) in [(SOURCE, &mut source), (TARGET, &mut target)] {
                let added = stages.entry(format!("{side}_{label}")).or_insert_with(|| stage.clone());
                if side == SOURCE && is_only {
                    added["only"] = true.into();
                }
                // The user's SQL runs once for the job, and not for each table.
                stage.as_object_mut().into_iter().for_each(|options| options.retain(|name, _| !name.contains("_sql")));
            }
            if has_sql {
                source["session"] = format!("{SOURCE}_{label}").into();
            }
        }
        Ok((stages, table_of_stage))
    }
}

/// A stage of this `kind`, with its files or its database.
pub fn place(kind: &str, end: &[String], url: impl Fn(&str) -> String) -> Value {
    match end {
        [end] if [READ_DB, WRITE_DB].contains(&kind) => json!({"type": kind, "db": escape(&url(end))}),
        [end] => json!({"type": kind, "path": escape(&url(end))}),
        _ => json!({"type": kind, "path": end.iter().map(|path| escape(&url(path))).collect::<Vec<_>>()}),
    }
}
