//! `diff`, which compares two files or tables by value. It is a job around a `compare` stage.

mod job;
mod tables;
mod verdict;

use std::path::{Path, PathBuf};

use clap::Args;
use job::{Comparison, Side};
use longshore_director::report::Status;
use longshore_job::Link;
use longshore_model::parameters::escape;
use longshore_model::state::Purpose;
use longshore_model::{Error, Result};
use longshore_runtime::{plan, plan_preview};
use serde_json::json;

use crate::arguments::{Resources, name_and_value};
use crate::connectors::{READ_DB, READ_FILE, registry};
use crate::copy::{is_database, place};
use crate::script::{Script, connections};
use crate::{output, signals};

const MORE_HELP: &str =
    "The order of the rows does not count. The exit status is 0 if both have the same, 1 if not, and 2 if \
they could not be compared.

Examples:
  longshore diff old/sales.txt out/sales.txt
  longshore diff old_dw dw --table mart.sales --keys id --ignore loaded_at
  longshore diff erp dw --tables 'sales.*' --to-schema stage
  longshore diff old.txt new.csv -a header=false -a delimiter=';' --by-position";

#[derive(Args, Clone)]
#[command(after_help = MORE_HELP)]
pub struct Diff {
    /// A file, a glob, a database URL or a name from connections.yaml
    a: String,
    /// The one to compare it with
    b: String,
    /// The columns that pair a row of A with one of B [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    keys: Vec<String>,
    /// Columns that are not to be compared
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Pair the columns by their places, and not by their names
    #[arg(long)]
    by_position: bool,
    /// Compare a column as this type, as in amount=decimal
    #[arg(long = "as", value_name = "COLUMN=TYPE", value_parser = name_and_value)]
    types: Vec<(String, String)>,
    /// The table, in each that is a database
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Compare each table of A that matches, such as 'sales.*', with that of its name in B
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',', conflicts_with_all = ["table", "keys", "types", "out"])]
    tables: Vec<String>,
    /// Leave out those of the tables that match
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',', requires = "tables")]
    exclude: Vec<String>,
    /// The schema that has those tables in B [default: its own]
    #[arg(long, value_name = "NAME", requires = "tables")]
    to_schema: Option<String>,
    /// An option of read_file or read_db for both, as in header=false
    #[arg(short = 'o', long = "option", value_name = "OPTION=VALUE", value_parser = name_and_value)]
    for_both: Vec<(String, String)>,
    /// The same for A alone, as in query='select ...'
    #[arg(short = 'a', long = "a-option", value_name = "OPTION=VALUE", value_parser = name_and_value)]
    for_a: Vec<(String, String)>,
    /// The same for B alone
    #[arg(short = 'b', long = "b-option", value_name = "OPTION=VALUE", value_parser = name_and_value)]
    for_b: Vec<(String, String)>,
    /// How many of the rows that differ to show
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    show: u64,
    /// Write all rows that differ to this file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    resources: Resources,
}

impl Diff {
    pub fn run(&self) -> Status {
        let outcome = match self.tables.is_empty() {
            true => self.compare().and_then(|(text, is_same)| output::print(&text).map(|()| is_same)),
            false => self.compare_tables(),
        };
        match outcome {
            Ok(true) => Status::Committed,
            Ok(false) => Status::Failed,
            Err(error) => output::refuse(&error, None),
        }
    }

    fn side(&self, name: &'static str, source: &String, own: &[(String, String)]) -> Result<Side> {
        let options = || self.for_both.iter().chain(own);
        let has = |wanted: &str| options().any(|(option, _)| option == wanted);
        let is_database = is_database(source, has("format"), &connections(Path::new(""))?)?;
        if source == "-" || Path::new(source).metadata().is_ok_and(|own| !own.is_file() && !own.is_dir()) {
            return Err(
                Error::new(format!("{name} is a pipe, and diff reads it twice")).help("save it to a file first")
            );
        }
        let mut stage =
            place(if is_database { READ_DB } else { READ_FILE }, std::slice::from_ref(source), str::to_owned);
        if let Some(table) = self.table.as_ref().filter(|_| is_database && !has("query")) {
            stage["table"] = escape(table).into();
        }
        options().for_each(|(option, value)| stage[option] = escape(value).into());
        let (job, context) =
            Script::of_job(&json!({"stages": {name: stage}}), None).load(&self.resources, Purpose::Look)?;
        let schema = plan_preview(&job, registry(), &context, &Link::from(name.to_owned()))?.shown_schema()?;
        Ok(Side { name, stage, columns: schema.columns().to_vec() })
    }

    /// What has been found in words, and whether the two are the same.
    fn compare(&self) -> Result<(String, bool)> {
        let sides = [self.side("A", &self.a, &self.for_a)?, self.side("B", &self.b, &self.for_b)?];
        let comparison = Comparison::of(self, sides)?;
        let folder = tempfile::tempdir_in(self.resources.spill_folder()?).map_err(Error::new)?;
        let (job, context) =
            Script::of_job(&comparison.job(self, folder.path()), None).load(&self.resources, Purpose::Look)?;
        signals::stop_on_signal(context.stop.clone())?;
        let plan = plan(&job, registry(), &context)?;
        let stages = plan.stages();
        plan.run(&mut longshore_runtime::Phases::default(), || Ok(())).map_err(|failure| failure.error)?;
        output::warnings(&context);
        verdict::of(&comparison, &stages, folder.path())
    }
}
