//! The stage `copy_tables`, which stands for a `read_db` and a `write_db` for each table that matches. They take its place
//! before the job is planned, so a table that the source has gained is copied without a change to the job.

mod choice;

use std::collections::HashSet;
use std::sync::Arc;

pub use choice::Choice;
use indexmap::IndexMap;
use longshore_database::{Databases, ReadDb, TableId, TableName, WriteDb, WriteMethod};
use longshore_job::{Derivation, Job, MAX_STAGES, StageSpec};
use longshore_model::context::Context;
use longshore_model::names::{self, NameIndex};
use longshore_model::parameters::escape;
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::connectors::{COPY_TABLES, READ_DB, WRITE_DB, WRITE_FILE, drivers};
use crate::copy::{SOURCE, TARGET, funnel_of_rejects};

/// Copies all tables that match from one database to another. It stands for a `read_db` and a `write_db` for each.
#[derive(Deserialize, JsonSchema)]
pub struct CopyTables {
    /// Names or patterns, such as `sales.*`. A view is copied only if it is named.
    tables: Vec<String>,
    /// Leaves out those of the tables that match.
    #[serde(default)]
    exclude: Vec<String>,
    /// The options of each `read_db`, with `db` and without `table`.
    #[serde(rename = "from")]
    #[schemars(with = "Map<String, Value>")]
    _from: IgnoredAny,
    /// The options of each `write_db`, likewise.
    #[serde(rename = "to")]
    #[schemars(with = "Map<String, Value>")]
    _to: IgnoredAny,
    /// The schema that the tables go to. It is made if it is missing. The default is the target's own.
    to_schema: Option<String>,
    /// Further options for single tables, as `{from, to}` by name or pattern. `to` may give a `table`.
    #[serde(default)]
    options: IndexMap<String, OwnOptions>,
    /// A file that collects the rows which either end rejects, each with the name of its table.
    rejects: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct OwnOptions {
    /// Options of the table's `read_db`.
    #[serde(rename = "from", default)]
    #[schemars(with = "Map<String, Value>")]
    _from: IgnoredAny,
    /// Options of its `write_db`.
    #[serde(rename = "to", default)]
    #[schemars(with = "Map<String, Value>")]
    _to: IgnoredAny,
}

/// Puts the stages that each `copy_tables` of `job` stands for in its place.
pub fn expand(job: &mut Job, context: &Arc<Context>) -> Result<()> {
    let mut taken: HashSet<_> = job.stages.iter().map(|stage| stage.name.clone()).collect();
    let mut stages = Vec::new();
    for spec in std::mem::take(&mut job.stages) {
        if spec.common.kind != COPY_TABLES {
            stages.push(spec);
            continue;
        }
        let expanded = Expansion::new(&spec, context).and_then(|expansion| expansion.stages(&mut taken));
        stages.extend(expanded.map_err(|error| spec.locate(error))?);
        if stages.len() > MAX_STAGES {
            let error = Error::new(format!("a job has at most {MAX_STAGES} stages, and each table takes two"));
            return Err(spec.locate(error.help("copy the tables in several jobs").at("tables")));
        }
    }
    job.stages = stages;
    Ok(())
}

/// Finds the slips in the options of each `copy_tables` of `job`, without a look at a database.
pub fn check_options(job: &Job) -> Result<()> {
    for spec in job.stages.iter().filter(|spec| spec.common.kind == COPY_TABLES) {
        let options: CopyTables = spec.options(&job.parameters).read()?;
        for pattern in [None].into_iter().chain(options.options.keys().map(Some)) {
            let [from, to] = ends(spec, pattern.map(String::as_str))?.map(|end| end.stage(&spec.name, &job.parameters));
            from?.options(&job.parameters).read::<ReadDb>()?;
            to?.options(&job.parameters).read::<WriteDb>()?;
        }
    }
    Ok(())
}

/// The options of the read and of the write of a table that has those of these `patterns` too.
fn ends<'a, 'p>(
    spec: &'a StageSpec,
    patterns: impl IntoIterator<Item = &'p str> + Clone,
) -> Result<[Derivation<'a>; 2]> {
    let end = |side, kind| {
        let common = Derivation::of(spec).inheriting(&[side])?;
        let own =
            patterns.clone().into_iter().try_fold(common, |end, pattern| end.inheriting(&["options", pattern, side]));
        own?.with(&json!({"type": kind}))
    };
    Ok([end("from", READ_DB)?, end("to", WRITE_DB)?])
}

struct Expansion<'a> {
    spec: &'a StageSpec,
    context: &'a Arc<Context>,
    options: CopyTables,
    /// Those that all tables have.
    read: ReadDb,
    write: WriteDb,
    databases: Databases,
}

impl<'a> Expansion<'a> {
    fn new(spec: &'a StageSpec, context: &'a Arc<Context>) -> Result<Self> {
        let parameters = &context.parameters;
        let options = spec.options(parameters).read()?;
        let [from, to] = ends(spec, None)?;
        for (side, end) in [("from", &from), ("to", &to)] {
            if end.has(|name| ["table", "query", "input"].contains(&name)) {
                return Err(Error::new("`tables` takes the place of `table`, `query` and `input`")
                    .help("remove those")
                    .at(side));
            }
        }
        let read = from.stage(&spec.name, parameters)?.options(parameters).read()?;
        let write = to.stage(&spec.name, parameters)?.options(parameters).read()?;
        Ok(Self { spec, context, options, read, write, databases: Databases::new(drivers()) })
    }

    fn stages(mut self, taken: &mut HashSet<String>) -> Result<Vec<StageSpec>> {
        let CopyTables { tables, exclude, .. } = &self.options;
        let choice = Choice { patterns: tables, exclusions: exclude, only: self.read.only, names: self.write.names };
        let tables = choice.tables(&self.read.db, &mut self.databases, self.context)?;
        self.check_own_options(&Vec::from_iter(tables.keys()))?;
        let lacking = self.lacking_the_column(&Vec::from_iter(tables.keys()))?;

        let mut stages = Vec::<StageSpec>::new();
        let mut table_of_stage = Vec::new();
        for (table, is_only) in &tables {
            let [source, target] = names_for(table, taken);
            let [from, to] = self.ends_of(table, stages.first().map(|first| &*first.name), lacking.contains(table))?;
            let from = if *is_only { from.with(&json!({"only": true}))? } else { from };
            stages.push(from.stage(&source, &self.context.parameters)?);
            stages.push(to.with(&json!({"input": escape(&source)}))?.stage(&target, &self.context.parameters)?);
            table_of_stage.extend([escape(&table.name), escape(&table.name)]);
        }
        if let Some(path) = &self.options.rejects {
            let mut funnel = funnel_of_rejects(stages.iter().map(|stage| &stage.name));
            funnel["label_column"] = "table".into();
            funnel["labels"] = table_of_stage.into();
            let [funnel_name, file_name] = unique(["rejects", "rejects_file"].map(str::to_owned), taken);
            let file = json!({"type": WRITE_FILE, "input": funnel_name, "path": escape(path)});
            for (name, options) in [(&funnel_name, funnel), (&file_name, file)] {
                stages.push(Derivation::of(self.spec).with(&options)?.stage(name, &self.context.parameters)?);
            }
        }
        Ok(stages)
    }

    /// Options that a slip in a name keeps from their table would go unnoticed.
    fn check_own_options(&self, tables: &[&TableId]) -> Result<()> {
        for pattern in self.options.options.keys() {
            let matches = tables.iter().map(|table| choice::matches(pattern, table)).collect::<Result<Vec<_>>>()?;
            if !matches.contains(&true) {
                let help = names::suggest(pattern, tables.iter().map(|table| &table.name));
                return Err(Error::new(format!("no table that is copied matches {pattern:?}"))
                    .help(help)
                    .at(pattern)
                    .at("options"));
            }
        }
        Ok(())
    }

    /// Those of `tables` that lack the column of the `incremental` which is given for all.
    fn lacking_the_column(&mut self, tables: &[&TableId]) -> Result<HashSet<TableId>> {
        let Some(incremental) = &self.read.incremental else { return Ok(HashSet::new()) };
        let mut lacking = HashSet::new();
        for table in tables {
            let found = self.databases.table(&self.read.db, table, self.context)?;
            if found.is_some_and(|found| NameIndex::new(found.names()).find(&incremental.column).is_none()) {
                lacking.insert((*table).clone());
            }
        }
        if lacking.len() == tables.len() {
            return Err(Error::new(format!("none of the tables has a column {:?}", incremental.column))
                .help("correct its name, or remove `incremental`")
                .at("incremental")
                .at("from"));
        }
        Ok(lacking)
    }

    /// `first` names the read of the first table, unless this is that table.
    fn ends_of(&self, table: &TableId, first: Option<&str>, lacks_the_column: bool) -> Result<[Derivation<'a>; 2]> {
        let [mut from, mut to] = ends(self.spec, None)?;
        // The SQL that is given for all tables runs once for the job.
        let is_sql = |name: &str| name.contains("_sql");
        if let Some(first) = first {
            from = if from.has(is_sql) { from.without(is_sql).with(&json!({"session": escape(first)}))? } else { from };
            to = to.without(is_sql);
        }
        if lacks_the_column && self.repeats_no_row(table)? {
            from = from.without(|name| name == "incremental");
        }
        from = from.with(&json!({"table": escape(&TableName::from(table.clone()).spelled())}))?;
        let name = TableName { schema: self.options.to_schema.clone(), name: table.name.clone() };
        to = to.with(&json!({"table": escape(&name.spelled())}))?;
        // An empty `with` carries nothing, and has what is left behind named.
        for (option, default) in [("create_schema", json!(true)), ("with", json!([]))] {
            to = if to.has(|name| name == option) { to } else { to.with(&json!({option: default}))? };
        }
        for pattern in self.patterns_of(table)? {
            from = from.inheriting(&["options", pattern, "from"])?;
            to = to.inheriting(&["options", pattern, "to"])?;
        }
        Ok([from, to])
    }

    /// Those under `options` that match `table`.
    fn patterns_of(&self, table: &TableId) -> Result<Vec<&str>> {
        let matching = |pattern: &'_ String| choice::matches(pattern, table);
        let all = self.options.options.keys().map(|pattern| Ok(matching(pattern)?.then_some(pattern.as_str())));
        all.filter_map(Result::transpose).collect()
    }

    /// Whether `table` can be read whole each time without harm.
    fn repeats_no_row(&self, table: &TableId) -> Result<bool> {
        let parameters = &self.context.parameters;
        let [_, to] = ends(self.spec, self.patterns_of(table)?)?;
        let write: WriteDb = to.stage(&self.spec.name, parameters)?.options(parameters).read()?;
        Ok(matches!(write.method, WriteMethod::Sync | WriteMethod::Upsert | WriteMethod::InsertNew))
    }
}

/// The name of `table` as a part of the name of a stage or a file.
pub fn label_of(table: &TableId) -> String {
    table.name.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect()
}

/// Those of the read and the write of `table`.
fn names_for(table: &TableId, taken: &mut HashSet<String>) -> [String; 2] {
    let label = label_of(table);
    unique([SOURCE, TARGET].map(|side| format!("{side}_{label}")), taken)
}

fn unique(mut names: [String; 2], taken: &mut HashSet<String>) -> [String; 2] {
    while names.iter().any(|name| taken.contains(name)) {
        names.iter_mut().for_each(|name| name.push('_'));
    }
    taken.extend(names.clone());
    names
}
