//! `describe`, which takes a source as `copy` does.

use std::path::Path;

use clap::Args;
use longshore_director::report::Status;
use longshore_job::{Link, to_yaml};
use longshore_model::Result;
use longshore_model::state::Purpose;
use longshore_runtime::plan_preview;
use serde_json::{Map, json};

use super::ends::{SOURCE, is_database};
use super::flags::{Flags, Side};
use super::{Ends, place};
use crate::arguments::Resources;
use crate::connectors::{READ_DB, READ_FILE, registry};
use crate::output;
use crate::script::{Script, connections};

#[derive(Args)]
pub struct Describe {
    /// A file, a glob, - for standard input, a database URL or a name from connections.yaml
    #[arg(value_name = "SOURCE")]
    source: String,
    #[command(flatten)]
    flags: Flags<true>,
    #[command(flatten)]
    resources: Resources,
}

impl Describe {
    pub fn run(&self) -> Status {
        let script = match self.script() {
            Ok(script) => script,
            Err(error) => return output::refuse(&error, None),
        };
        match self.columns(&script).and_then(|block| output::print(&block)) {
            Ok(()) => Status::Committed,
            Err(error) => output::refuse(&error, Some(&script)),
        }
    }

    fn script(&self) -> Result<Script> {
        let is_database =
            is_database(&self.source, self.flags.has(Side::From, "format"), &connections(Path::new(""))?)?;
        let ends = Ends { source: if is_database { READ_DB } else { READ_FILE }, target: "a description" };
        let mut source = place(ends.source, std::slice::from_ref(&self.source), str::to_owned);
        for (side, option, value) in &self.flags.0 {
            ends.of_flag(*side, option, false)?;
            source[option] = value.clone();
        }
        Ok(Script::of_job(&json!({"stages": {SOURCE: source}}), Some(ends)))
    }

    fn columns(&self, script: &Script) -> Result<String> {
        let (job, context) = script.load(&self.resources, Purpose::Look)?;
        let plan = plan_preview(&job, registry(), &context, &Link::from(SOURCE.to_owned()));
        output::warnings(&context);
        let schema = plan?.shown_schema()?;
        let columns = schema.columns().iter().map(|column| (column.name.clone(), column.declaration().into()));
        Ok(to_yaml(&json!({"columns": Map::from_iter(columns)})))
    }
}
