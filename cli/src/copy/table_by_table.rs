//! `copy --table-by-table`: a job for each table, parents first, and a record of those that have committed.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use longshore_database::{Databases, NameCase, TableId, TableName};
use longshore_director::report::Status;
use longshore_model::parameters::escape;
use longshore_model::secret::mask;
use longshore_model::state::id_of;
use longshore_model::{Error, Result, names};
use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Copy, NAME};
use crate::connectors::drivers;
use crate::copy_tables::{Choice, label_of};
use crate::script::{Script, bare_context, home};
use crate::{output, run};

const VERSION: u32 = 1;

/// It is kept from the first commit until the last.
#[derive(Serialize, Deserialize)]
struct Progress {
    version: u32,
    /// By the name in the source.
    tables: BTreeMap<String, Outcome>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    /// Its commit was about to be sent, and nothing more is known.
    InDoubt,
    Committed,
}

/// What is known of a table of the source.
struct Chosen {
    parents: Vec<TableId>,
    /// Whether it is read without those that inherit from it.
    is_only: bool,
    lacks_incremental_column: bool,
}

struct Record {
    path: PathBuf,
    progress: Progress,
}

impl Record {
    /// That of `job`. Which tables are excluded may change between two tries, and so may a password.
    fn open(job: &Value, resumes: bool) -> Result<Self> {
        let mut job = job.clone();
        job["stages"][NAME]["exclude"] = Value::Null;
        let home = home().ok_or_else(|| Error::new("there is no home folder").help("set LONGSHORE_HOME"))?;
        let folder = std::env::current_dir().map_err(Error::new)?;
        let id = id_of(&[&mask(&job.to_string()), &folder.to_string_lossy()]);
        let path = home.join("copies").join(format!("{id}.json"));
        let progress = match (resumes, path.exists()) {
            (true, true) => read(&path).map_err(|error| error.context(format!("cannot read {}", path.display())))?,
            (true, false) => {
                return Err(Error::new("no copy with these arguments has been left unfinished in this folder")
                    .help("give the same arguments as then, or leave out --resume to start afresh"));
            }
            (false, true) => {
                return Err(Error::new(
                    "a copy with these arguments is unfinished, and some of its tables have their rows",
                )
                .help(format!("add --resume to carry it on, or delete {} to copy all tables again", path.display())));
            }
            (false, false) => Progress { version: VERSION, tables: BTreeMap::new() },
        };
        Ok(Self { path, progress })
    }

    fn outcome(&self, table: &TableId) -> Option<Outcome> {
        self.progress.tables.get(&table.to_string()).copied()
    }

    /// Durably, so that no table is loaded twice.
    fn note(&mut self, tables: &[TableId], outcome: Option<Outcome>) -> Result<()> {
        for name in tables.iter().map(TableId::to_string) {
            match outcome {
                Some(outcome) => self.progress.tables.insert(name, outcome),
                None => self.progress.tables.remove(&name),
            };
        }
        self.save().map_err(|error| Error::new(error).context(format!("cannot write {}", self.path.display())))
    }

    fn save(&self) -> std::io::Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec_pretty(&self.progress)?)?;
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        fs::File::open(folder)?.sync_all()
    }
}

fn read(path: &Path) -> Result<Progress> {
    let progress: Progress = serde_json::from_slice(&fs::read(path).map_err(Error::new)?).map_err(Error::new)?;
    if progress.version > VERSION {
        return Err(
            Error::new("a later release of Longshore has written it").help("carry the copy on with that release")
        );
    }
    Ok(progress)
}

impl Copy {
    pub fn run_table_by_table(&self) -> Status {
        self.copy_each_table().unwrap_or_else(|error| output::refuse(&error, None))
    }

    fn copy_each_table(&self) -> Result<Status> {
        let (job, ends) = self.job(str::to_owned)?;
        let stage = &job["stages"][NAME];
        if ["from", "to"]
            .iter()
            .filter_map(|side| stage[side].as_object())
            .flatten()
            .any(|(name, _)| name.contains("_sql"))
        {
            return Err(Error::new("SQL for all tables needs one job for all").help("remove it, or --table-by-table"));
        }
        let mut record = Record::open(&job, self.resume)?;
        let tables = self.chosen_tables(stage)?;
        let mut groups = groups(&tables);
        groups.retain(|group| !group.iter().all(|table| record.outcome(table) == Some(Outcome::Committed)));
        check_can_repeat(&groups, &record, &stage["to"])?;
        for (done, group) in groups.iter().enumerate() {
            let script = Ok(Script::of_job(&job_of(&job, group, &tables), Some(ends)));
            let before = record.outcome(&group[0]);
            let status = run::copy_with(&script, &self.resources, &self.cluster, &mut || {
                record.note(group, Some(Outcome::InDoubt))
            });
            match status {
                Status::Committed => record.note(group, Some(Outcome::Committed))?,
                Status::PartlyCommitted => record.note(group, Some(Outcome::InDoubt))?,
                Status::Failed | Status::Refused => record.note(group, before)?,
            }
            if status == Status::Committed {
                continue;
            }
            if record.progress.tables.is_empty() {
                return fs::remove_file(&record.path).map(|()| status).map_err(Error::new);
            }
            let left = groups[done..].iter().map(Vec::len).sum::<usize>();
            let committed = names::counted((tables.len() - left) as u64, "table");
            output::say(&format!(
                "{committed} of {} committed; to carry on, give the same command with --resume",
                tables.len()
            ));
            return Ok(Status::PartlyCommitted);
        }
        fs::remove_file(&record.path).map(|()| Status::Committed).map_err(Error::new)
    }

    fn chosen_tables(&self, stage: &Value) -> Result<IndexMap<TableId, Chosen>> {
        let db = self.sources.concat();
        let context = bare_context()?;
        let mut databases = Databases::new(drivers());
        let names = if stage["to"]["names"] == "lower" { NameCase::Lower } else { NameCase::Keep };
        let choice =
            Choice { patterns: &self.tables, exclusions: &self.exclude, only: stage["from"]["only"] == "true", names };
        let mut tables = IndexMap::new();
        for (table, is_only) in choice.tables(&db, &mut databases, &context)? {
            let found = databases.table(&db, &table, &context)?.unwrap_or_default();
            let lacks = |column: &String| names::NameIndex::new(found.names()).find(column).is_none();
            let lacks_incremental_column = self.incremental.as_ref().is_some_and(lacks);
            tables.insert(table, Chosen { parents: found.parents, is_only, lacks_incremental_column });
        }
        Ok(tables)
    }
}

/// Parents come first. The tables of a cycle of foreign keys can only commit together.
fn groups(tables: &IndexMap<TableId, Chosen>) -> Vec<Vec<TableId>> {
    let mut graph = DiGraph::<TableId, ()>::new();
    let nodes: HashMap<_, _> = tables.keys().map(|table| (table, graph.add_node(table.clone()))).collect();
    for (child, Chosen { parents, .. }) in tables {
        graph.extend_with_edges(parents.iter().filter_map(|parent| Some((nodes[child], *nodes.get(parent)?))));
    }
    // No pattern tells apart two names that differ only in letter case.
    let mut by_name = HashMap::new();
    for table in tables.keys() {
        if let Some(twin) = by_name.insert(names::fold(&table.to_string()), nodes[table]) {
            graph.extend_with_edges([(twin, nodes[table]), (nodes[table], twin)]);
        }
    }
    tarjan_scc(&graph).into_iter().map(|group| group.into_iter().map(|node| graph[node].clone()).collect()).collect()
}

/// A table whose commit is in doubt may be written again only where that cannot double its rows.
fn check_can_repeat(groups: &[Vec<TableId>], record: &Record, to: &Value) -> Result<()> {
    let is_any = |option: &str, values: &[&str]| to[option].as_str().is_some_and(|value| values.contains(&value));
    let doubles_no_row =
        is_any("mode", &["truncate", "clear"]) || is_any("method", &["sync", "upsert", "insert_new", "delete_insert"]);
    // A table that has been made gets no structure from a second try, and may lack some from the first.
    let can_repeat = is_any("mode", &["replace"]) || (doubles_no_row && to["with"].is_null());
    match groups.iter().flatten().find(|table| !can_repeat && record.outcome(table).is_some()) {
        Some(table) => Err(Error::new(format!("the copy ended while {table} was being committed, so it may have its rows")).help(format!(
            "look at the target. If the table is whole, add it to --exclude; otherwise drop it or undo its rows, and take it out of {}",
            record.path.display()
        ))),
        None => Ok(()),
    }
}

/// `job` for the tables of one `group` alone. Their rejects have a file of their own.
fn job_of(job: &Value, group: &[TableId], tables: &IndexMap<TableId, Chosen>) -> Value {
    let mut job = job.clone();
    let stage = &mut job["stages"][NAME];
    let pattern = |table: &TableId| {
        escape(&TableName { schema: table.schema.clone(), name: glob::Pattern::escape(&table.name) }.spelled())
    };
    stage["tables"] = group.iter().map(pattern).collect();
    stage["exclude"] = json!([]);
    if group.iter().any(|table| tables[table].is_only) {
        stage["from"]["only"] = true.into();
    }
    // A job refuses a column that none of its tables has, but here that holds only of all groups together.
    let lacks_column = |table: &TableId| tables[table].lacks_incremental_column;
    let is_keyed = ["sync", "upsert", "insert_new"].iter().any(|method| stage["to"]["method"] == *method);
    if let Some(from) = stage["from"].as_object_mut()
        && is_keyed
        && group.iter().all(lacks_column)
        && !tables.keys().all(lacks_column)
    {
        from.shift_remove("incremental");
    }
    if let Some(path) = stage["rejects"].as_str() {
        let label = label_of(&group[0]);
        let name = path.rfind('/').map_or(0, |slash| slash + 1);
        let (stem, suffix) = path.split_at(path[name..].find('.').map_or(path.len(), |dot| name + dot));
        stage["rejects"] = format!("{stem}_{label}{suffix}").into();
    }
    job
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read_and_written_alike() {
        let sample = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/formats/copy-progress-1.json"));
        let progress = read(sample).unwrap();
        assert!(progress.tables["public.customer"] == Outcome::Committed);
        assert!(progress.tables["public.orders"] == Outcome::InDoubt);
        assert_eq!(serde_json::to_string_pretty(&progress).unwrap(), fs::read_to_string(sample).unwrap().trim_end());
    }
}
