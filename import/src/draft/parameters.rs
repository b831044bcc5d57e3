//! The parameters of a job, with those of its sets, DataStage's macros, and those made for folders.

use std::collections::HashMap;

use indexmap::IndexMap;
use longshore_job::Arguments;
use longshore_model::DataType;
use longshore_model::secret::names_a_secret;

use super::{Attempt, Draft, Gap, PathMap, Setting};
use crate::model::{Job, Parameter, ParameterKind};
use crate::naming::Names;
use crate::yaml::Map;

struct Declared {
    name: String,
    data_type: DataType,
    default: Option<String>,
    remark: String,
    is_secret: bool,
    is_used: bool,
    is_for_connection: bool,
    /// `identifier` or `sql`, for one that is a part of SQL and not a value in it.
    verbatim: Option<&'static str>,
}

#[derive(Default)]
pub struct Parameters {
    /// By DataStage's names, as in `Set.Member`.
    all: IndexMap<String, Declared>,
    names: Names,
    /// Those that the export lacks.
    unknown_sets: Vec<String>,
    known_verbatim: HashMap<String, &'static str>,
}

/// What a sequence must know of a job that it runs.
pub struct Interface {
    pub file: String,
    pub is_whole: bool,
    /// By DataStage's names. `None` for one that the job no longer has.
    pub parameters: IndexMap<String, Option<String>>,
}

/// Macros whose values only a run knows, so that they become required parameters.
pub const MACROS_OF_A_RUN: [&str; 5] =
    ["DSProjectName", "DSHostName", "DSJobStartDate", "DSJobStartTime", "DSJobStartTimestamp"];

/// Whether it only stands for a setting of DataStage's project or environment, which no export has.
pub fn is_placeholder(value: &str) -> bool {
    ["$PROJDEF", "$ENV", "$UNSET"].contains(&value)
}

pub fn parameter_name(name: &str) -> String {
    name.replace('$', "")
}

impl Declared {
    /// A value that was passed for one that is not would have no effect, so the job must refuse it.
    fn is_kept(&self) -> bool {
        self.is_used || !(self.is_secret || self.is_for_connection)
    }
}

impl Parameters {
    pub(super) fn new(job: &Job, setting: &Setting, verbatim: &HashMap<String, &'static str>) -> Self {
        let mut all = Self { known_verbatim: verbatim.clone(), ..Self::default() };
        for own in &job.parameters {
            match (own.kind, setting.sets.get(own.name.as_str())) {
                (ParameterKind::Set, None) => all.unknown_sets.push(format!("{}.", own.name)),
                (ParameterKind::Set, Some(set)) => {
                    for member in set.members_with(&own.default) {
                        all.add(&format!("{}.{}", set.name, member.name), &member, setting);
                    }
                }
                _ => all.add(&own.name, own, setting),
            }
        }
        all
    }

    fn add(&mut self, source: &str, own: &Parameter, setting: &Setting) {
        let data_type = if let ParameterKind::Value(data_type) = own.kind { data_type } else { DataType::Text };
        let is_secret = own.kind == ParameterKind::Secret;
        let is_the_projects = is_placeholder(&own.default);
        let has_default = !is_secret && !is_the_projects && (data_type == DataType::Text || !own.default.is_empty());
        let default = PathMap::apply(setting.path_maps, &own.default).unwrap_or_else(|| own.default.clone());
        let prompt = own.prompt.trim_matches([' ', '=', ':']);
        let remark = if is_the_projects {
            &own.default
        } else if prompt == own.name {
            ""
        } else {
            prompt
        };
        let declared = self.declare(source, source, has_default.then_some(default), remark);
        (declared.data_type, declared.is_secret) = (data_type, is_secret);
    }

    fn declare(&mut self, source: &str, name: &str, default: Option<String>, remark: &str) -> &mut Declared {
        self.all.entry(source.to_owned()).or_insert_with(|| Declared {
            name: self.names.fresh(&parameter_name(name)),
            data_type: DataType::Text,
            default,
            remark: remark.to_owned(),
            is_secret: false,
            is_used: false,
            is_for_connection: false,
            verbatim: self.known_verbatim.get(source).copied(),
        })
    }

    fn find(&mut self, source: &str) -> Option<&mut Declared> {
        if self.unknown_sets.iter().any(|set| source.starts_with(set)) {
            return Some(self.declare(source, source, None, "its parameter set is not in the export"));
        }
        self.all.get_mut(source)
    }

    pub fn has(&mut self, source: &str) -> bool {
        self.find(source).is_some()
    }

    pub(super) fn default_for_connection(&mut self, source: &str) -> Option<String> {
        let own = self.find(source)?;
        own.is_for_connection = true;
        own.default.clone()
    }

    /// A reference to one whose default is this folder.
    pub(super) fn of_folder(&mut self, folder: &str, name: &str, default: String, remark: &str) -> String {
        let own = self.declare(folder, name, Some(default), remark);
        own.is_used = true;
        format!("${{{}}}", own.name)
    }

    /// Makes it a part of SQL, unless it is a number. Gives its type if that is new.
    pub(super) fn make_verbatim(&mut self, source: &str, is_in_a_name: bool) -> Option<&'static str> {
        let own = self.find(source).filter(|own| own.verbatim.is_none())?;
        let default = own.default.as_deref().unwrap_or_default();
        let is_name = default.split('.').all(longshore_model::parameters::is_plain_word);
        own.verbatim = match own.data_type {
            _ if own.data_type.is_number() && !is_in_a_name => None,
            DataType::Text if !is_in_a_name && default.parse::<i64>().is_ok() => Some("decimal"),
            _ if is_name || (is_in_a_name && own.default.is_none()) => Some("identifier"),
            _ => Some("sql"),
        };
        own.verbatim
    }

    /// Whether SQL gets its text without quotes.
    pub(super) fn is_bare_in_sql(&self, source: &str) -> bool {
        self.all.get(source).is_some_and(|own| matches!(own.verbatim, Some("identifier" | "sql")))
    }

    pub fn verbatim(&self) -> HashMap<String, &'static str> {
        self.all.iter().filter_map(|(source, own)| Some((source.clone(), own.verbatim?))).collect()
    }

    pub(super) fn for_connections(&self) -> Vec<&String> {
        self.all.iter().filter(|(_, own)| !own.is_kept()).map(|(source, _)| source).collect()
    }

    pub fn declarations(&self) -> Map {
        let mut all = Map::block();
        for own in self.all.values().filter(|own| own.is_kept()) {
            let kind = own.verbatim.map_or(own.data_type.to_string(), str::to_owned);
            let remark = match own.verbatim {
                _ if !own.is_used => "no stage uses it",
                Some("sql") => "it goes into SQL as it is",
                _ => &own.remark,
            };
            match &own.default {
                None if own.is_used && own.is_secret && !names_a_secret(&own.name) => {
                    all.set_beside(&own.name, Map::of_type(&kind).with("secret", true), remark);
                }
                None if !own.is_used => all.set_beside(&own.name, "", remark),
                Some(default) if kind == "text" => all.set_beside(&own.name, default, remark),
                Some(default) => all.set_beside(&own.name, Map::of_type(&kind).with("default", default), remark),
                None => all.set_beside(&own.name, Map::of_type(&kind), remark),
            }
        }
        all
    }

    /// A value for each that must have one. Text and numbers get `digits`.
    pub fn samples(&self, digits: &str) -> Arguments {
        let sample = |own: &Declared| match own.data_type {
            _ if own.verbatim == Some("identifier") => "x",
            DataType::Date => "2000-01-01",
            DataType::Time => "00:00:00",
            _ => digits,
        };
        let needed = self.all.values().filter(|own| own.is_used && own.default.as_ref().is_none_or(String::is_empty));
        needed.map(|own| (own.name.clone(), sample(own).to_owned())).collect()
    }

    pub fn interface(&self, file: &str, is_whole: bool) -> Interface {
        let names = self.all.iter().map(|(source, own)| (source.clone(), own.is_kept().then(|| own.name.clone())));
        Interface { file: file.to_owned(), is_whole, parameters: names.collect() }
    }
}

impl Draft<'_> {
    /// Its `${name}`, and its type.
    pub fn parameter(&mut self, name: &str) -> Attempt<(String, DataType)> {
        let source = self.outer_name(name);
        let default = match source.as_str() {
            "DSJobName" => Some(Some(self.job.name.clone())),
            "DSJobInvocationId" | "DSJobController" => Some(Some(String::new())),
            other => MACROS_OF_A_RUN.contains(&other).then_some(None),
        };
        if let Some(default) = default {
            self.parameters.declare(&source, &source, default, "a macro of DataStage");
        }
        let own = self.parameters.find(&source).ok_or_else(|| Gap::new("a name that the job does not define", name))?;
        own.is_used = true;
        let data_type = match own.verbatim {
            Some("decimal") => DataType::AnyDecimal,
            Some(_) => DataType::Text,
            None => own.data_type,
        };
        Ok((format!("${{{}}}", own.name), data_type))
    }
}
