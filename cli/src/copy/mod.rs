//! `copy`, which is only a short way to write a job.

mod describe;
mod ends;
mod flags;
mod table_by_table;

use std::path::Path;

use clap::Args;
pub use describe::Describe;
use ends::looks_like_sqlite;
pub use ends::{Ends, SOURCE, TARGET, is_database};
pub use flags::join_switch_values;
use flags::{Flags, Side};
use longshore_job::{Arguments, Document, Job, to_yaml};
use longshore_model::parameters::escape;
use longshore_model::secret::mask_with;
use longshore_model::{Error, Result};
use serde_json::{Map, Value, json};

use crate::arguments::{ReportFile, Resources};
use crate::cluster::Cluster;
use crate::connectors::{COPY_TABLES, READ_DB, READ_FILE, WRITE_DB, WRITE_FILE, registry};
use crate::script::{Script, connections};
use crate::{copy_tables, output};

const NAME: &str = "copy";

const MORE_HELP: &str = "Where both ends take an option, --from-OPTION and --to-OPTION choose. A bare --table, \
--max-rejects, time-out or count of retries means both ends, and any other bare flag the source.

Examples:
  longshore copy orders.csv.gz sqlite:dw.db --table orders
  longshore copy orders.csv postgres://etl@db/dw --table mart.orders --mode truncate --rejects bad.csv
  longshore copy erp orders.parquet --query 'select * from orders'
  longshore copy erp dw --table sales.orders --to-table stage.orders
  longshore copy erp dw --tables 'sales.*' --to-schema stage --method sync --incremental last_update
  longshore copy mysql://etl@old/shop postgres://etl@new/shop --tables '*' --with all --names lower";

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
    /// The schema that those tables go to, which is made if it is missing [default: the target's own]
    #[arg(long, value_name = "NAME", requires = "tables")]
    to_schema: Option<String>,
    /// Commit each table by itself, so that a copy which fails can be carried on
    #[arg(long, requires = "tables", conflicts_with_all = ["print_job", "report"])]
    pub table_by_table: bool,
    /// Carry on the last copy with the same arguments, and leave out the tables that it has committed
    #[arg(long, requires = "table_by_table")]
    resume: bool,
    /// Read only the rows whose value in this column is new since the last such copy
    #[arg(long, value_name = "COLUMN")]
    incremental: Option<String>,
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
        copy_tables::check_options(&job)?;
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
        if let Some(column) = &self.incremental {
            if ends.source != READ_DB {
                return Err(Error::new("--incremental is for a source that is a database").help("leave it out"));
            }
            source["incremental"] = json!({"column": escape(column)});
        }
        for (side, option, value) in &self.flags.0 {
            for side in ends.of_flag(*side, option, self.flags.has(Side::From, "query"))? {
                (if side == Side::From { &mut source } else { &mut target })[option] = value.clone();
            }
        }
        let rejects = self.rejects.as_deref().map(|path| escape(&url(path)));
        let stages = match self.tables.is_empty() {
            true => stages_of_one_copy(source, target, rejects),
            false => Map::from_iter([(NAME.to_owned(), self.stage_of_tables(ends, [source, target], rejects)?)]),
        };
        let zone = self.time_zone.iter().map(|zone| ("time_zone".to_owned(), json!(escape(zone))));
        Ok((Value::Object(zone.chain([("stages".to_owned(), stages.into())]).collect()), ends))
    }

    fn stage_of_tables(&self, ends: Ends, mut options: [Value; 2], rejects: Option<String>) -> Result<Value> {
        if (ends.source, ends.target) != (READ_DB, WRITE_DB) {
            return Err(Error::new("--tables copies from one database to another").help("for a file, use --table"));
        }
        if self.flags.has(Side::From, "table")
            || self.flags.has(Side::To, "table")
            || self.flags.has(Side::From, "query")
        {
            return Err(Error::new("--tables takes the place of --table and --query").help("remove those"));
        }
        let escaped = |texts: &[String]| Vec::from_iter(texts.iter().map(|text| escape(text)));
        options.iter_mut().filter_map(Value::as_object_mut).for_each(|options| _ = options.shift_remove("type"));
        let [from, to] = options;
        let mut stage = json!({"type": COPY_TABLES, "tables": escaped(&self.tables), "from": from, "to": to});
        let optional = [
            ("exclude", (!self.exclude.is_empty()).then(|| escaped(&self.exclude).into())),
            ("to_schema", self.to_schema.as_deref().map(|schema| escape(schema).into())),
            ("rejects", rejects.map(Value::from)),
        ];
        for (option, value) in optional {
            value.into_iter().for_each(|value| stage[option] = value);
        }
        Ok(stage)
    }
}

fn stages_of_one_copy(source: Value, mut target: Value, rejects: Option<String>) -> Map<String, Value> {
    if let Some(options) = target.as_object_mut() {
        options.shift_insert(2, "input".to_owned(), SOURCE.into());
    }
    let mut stages = Map::from_iter([(SOURCE.to_owned(), source), (TARGET.to_owned(), target)]);
    if let Some(path) = rejects {
        let file = json!({"type": WRITE_FILE, "input": "rejects", "path": path});
        stages.extend([("rejects".to_owned(), funnel_of_rejects(stages.keys())), ("rejects_file".to_owned(), file)]);
    }
    stages
}

/// The stage that joins the rejects of the `stages` of these names.
pub fn funnel_of_rejects<'a>(stages: impl Iterator<Item = &'a String>) -> Value {
    let inputs = Vec::from_iter(stages.map(|stage| format!("{stage}.rejects")));
    json!({"type": "funnel", "inputs": inputs, "mode": "sequence", "columns": "all"})
}

/// A stage of this `kind`, with its files or its database.
pub fn place(kind: &str, end: &[String], url: impl Fn(&str) -> String) -> Value {
    match end {
        [end] if [READ_DB, WRITE_DB].contains(&kind) => json!({"type": kind, "db": escape(&url(end))}),
        [end] => json!({"type": kind, "path": escape(&url(end))}),
        _ => json!({"type": kind, "path": end.iter().map(|path| escape(&url(path))).collect::<Vec<_>>()}),
    }
}
