//! Converting all that some exports hold.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use longshore_job::MAX_YAML_BYTES;
use longshore_model::{Error, Result};

use crate::checking::{Checker, Verifier};
use crate::connections::Connections;
use crate::draft::{Draft, Gap, Interface, PathMap, Setting, is_placeholder, parameter_name};
use crate::model::{Export, Job, JobKind, ParameterSet, Table};
use crate::naming::{Names, word};
use crate::report::{JobReport, Report, ranked_blockers};
use crate::yaml::Map;
use crate::{containers, limits, read, secrets, sequence, stages};

pub struct Conversion {
    /// Each path, which lies inside the folder, with its text.
    pub(crate) files: Vec<(String, String)>,
    pub(crate) connections: Connections,
    pub report: Report,
}

pub fn convert(paths: &[PathBuf], path_maps: &[PathMap], verify: Verifier) -> Result<Conversion> {
    let mut export = Export::default();
    for path in paths {
        read::read(path, &mut export).map_err(|error| error.context(path.display()))?;
    }
    if export.jobs.is_empty() && export.tables.is_empty() && export.parameter_sets.is_empty() {
        return Err(Error::new("the export has no job, parameter set or table definition")
            .help("export the jobs with their designs, and with what they depend on"));
    }
    export.jobs.iter().chain(&export.containers).try_for_each(limits::check)?;
    secrets::remove(&mut export);
    let shared: HashMap<_, _> =
        export.containers.iter().map(|container| (container.name.as_str(), container)).collect();
    let mut connections = Connections::default();
    let mut interfaces = HashMap::new();
    let mut names = Names::without(&["connections", "schedules"]);
    let mut files = Vec::new();
    let mut jobs = Vec::new();
    let setting = Setting::new(&export.parameter_sets, path_maps);
    let checker = Checker::new(verify)?;
    for job in called_first(&export.jobs) {
        let (job, file) = (containers::flattened(job, &shared), names.fresh(&job.name) + ".yaml");
        let (text, interface, report) = translate(&job, file, &setting, &mut connections, &interfaces, &checker)?;
        files.push((report.file.clone(), text));
        interfaces.entry(job.name).or_insert(interface);
        jobs.push(report);
    }
    let tables = table_files(&export.tables);
    let values = value_files(&export.parameter_sets, path_maps);
    let report = Report {
        version: 1,
        whole: jobs.iter().filter(|job| job.whole).count(),
        blockers: ranked_blockers(&jobs),
        jobs,
        table_definitions: tables.iter().map(|(name, _)| name.clone()).collect(),
        value_files: values.iter().map(|(name, _)| name.clone()).collect(),
        password_variables: connections.password_variables(),
        left_out: export.left_out,
    };
    Ok(Conversion { files: [files, tables, values].concat(), connections, report })
}

/// A sequence comes after what it runs, so that it knows their files and parameters.
fn called_first(jobs: &[Job]) -> Vec<&Job> {
    let by_name: HashMap<_, _> = jobs.iter().enumerate().rev().map(|(at, job)| (job.name.as_str(), at)).collect();
    let mut ordered = Vec::new();
    let mut seen = HashSet::new();
    let mut open: Vec<_> = (0..jobs.len()).rev().map(|at| (at, false)).collect();
    while let Some((at, is_ready)) = open.pop() {
        if is_ready {
            ordered.push(&jobs[at]);
        } else if seen.insert(at) {
            open.push((at, true));
            let called = jobs[at].stages.iter().filter_map(|stage| by_name.get(stage.properties.text("Jobname")));
            open.extend(called.map(|called| (*called, false)));
        }
    }
    ordered
}

fn translate(
    job: &Job,
    file: String,
    setting: &Setting,
    connections: &mut Connections,
    interfaces: &HashMap<String, Interface>,
    checker: &Checker,
) -> Result<(String, Interface, JobReport)> {
    let mut verbatim = HashMap::new();
    loop {
        let mut draft = Draft::new(job, setting, connections, &verbatim);
        let body = match job.kind {
            JobKind::Sequence => sequence::translate(&mut draft, interfaces),
            _ => stages::translate(&mut draft),
        };
        // SQL that was written before a parameter turned out to be a part of SQL has it as a value.
        let found = draft.parameters.verbatim();
        if found.len() > verbatim.len() {
            verbatim = found;
            continue;
        }
        let mut text = draft.document(&body, &file);
        if draft.gaps.is_empty()
            && let Some(gap) = checker.refusal(&file, &text, &draft.parameters)
        {
            draft.mark(gap);
            text = draft.document(&body, &file);
        }
        if text.len() > MAX_YAML_BYTES {
            draft.mark(Gap::new("a job too large for one file", format!("the limit is {} MiB", MAX_YAML_BYTES >> 20)));
            text = draft.document(&body, &file);
        }
        let name = job.name.clone();
        let kind = job.kind;
        let whole = draft.gaps.is_empty();
        let interface = draft.parameters.interface(&file, whole);
        checker.add_stand_in(&file, &draft.parameters)?;
        let report = JobReport { name, kind, file, whole, untranslated: draft.gaps, notes: draft.notes };
        return Ok((text, interface, report));
    }
}

fn table_files(tables: &[Table]) -> Vec<(String, String)> {
    let mut names = Names::default();
    let file = |table: &Table| {
        let name = names.fresh(table.name.rsplit('\\').next().unwrap_or_default());
        let mut columns = Map::block();
        for field in &table.columns {
            let declaration = field.data_type.map_or("untranslated".to_owned(), |_| field.column().declaration());
            columns.set_beside(&field.name, declaration, &field.format);
        }
        let remarks = [format!("DataStage's table definition {}", table.name), table.description.clone()];
        let lists = Map::block().with("column_lists", Map::block().with(&name, columns));
        (format!("tables/{name}.yaml"), lists.document(&remarks))
    };
    tables.iter().map(file).collect()
}

fn value_files(sets: &[ParameterSet], path_maps: &[PathMap]) -> Vec<(String, String)> {
    let mut names = Names::default();
    let mut files = Vec::new();
    for set in sets {
        for (name, values) in &set.value_files {
            let mut all = Map::block();
            let mut remarks = vec![format!("The values {name} of the parameter set {}, for --params.", set.name)];
            for (member, value) in values {
                let parameter = word(&parameter_name(&format!("{}.{member}", set.name)));
                if is_placeholder(value) {
                    remarks.push(format!("Add {parameter}, which is {value} in DataStage."));
                } else {
                    all.set(&parameter, PathMap::apply(path_maps, value).unwrap_or_else(|| value.clone()));
                }
            }
            let file = format!("params/{}.yaml", names.fresh(&format!("{}_{name}", set.name)));
            files.push((file, all.document(&remarks)));
        }
    }
    files
}
