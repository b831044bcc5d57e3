//! The flags of `copy`, made from the options of the four stages that read and write.

use std::ffi::OsString;
use std::sync::LazyLock;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use indexmap::IndexMap;
use longshore_job::Common;
use longshore_model::parameters::escape;
use schemars::JsonSchema;
use serde_json::{Map, Value};

use crate::arguments::name_and_value;
use crate::connectors::{READ_DB, READ_FILE, WRITE_DB, WRITE_FILE, registry};
use crate::schema::{self, Shape, StageOption};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    From,
    To,
}

impl Side {
    pub fn of(kind: &str) -> Self {
        if [READ_FILE, READ_DB].contains(&kind) { Self::From } else { Self::To }
    }
}

pub fn flag_name(side: Option<Side>, option: &str) -> String {
    let prefix = side.map_or("", |side| if side == Side::From { "from-" } else { "to-" });
    format!("{prefix}{}", option.replace('_', "-"))
}

const NOT_FLAGS: [&str; 9] =
    ["db", "path", "partition", "collect", "incremental", "header_record", "trailer_record", "records", "session"];

/// Each option's name, with the stage types that have it and what it means to each.
pub static OPTIONS: LazyLock<IndexMap<String, Vec<(&'static str, StageOption)>>> = LazyLock::new(|| {
    let registry = registry();
    let common = schema::options(&schema::generate(Common::json_schema));
    let mut options = IndexMap::<_, Vec<_>>::new();
    for kind in [READ_DB, WRITE_DB, READ_FILE, WRITE_FILE].into_iter().filter_map(|name| registry.find(name).ok()) {
        let own = schema::options(&schema::generate(kind.schema));
        for option in own.into_iter().chain(common.clone()).filter(|option| !NOT_FLAGS.contains(&&*option.name)) {
            options.entry(option.name.clone()).or_default().push((kind.name, option));
        }
    }
    options
});

const SIDES: [Option<Side>; 3] = [None, Some(Side::From), Some(Side::To)];

/// The flags that were given, bare ones first, with their values as a job file has them.
pub struct Flags<const ONLY_SOURCE: bool>(pub Vec<(Option<Side>, &'static str, Value)>);

impl<const ONLY_SOURCE: bool> Flags<ONLY_SOURCE> {
    pub fn has(&self, side: Side, option: &str) -> bool {
        self.0.iter().any(|(given, name, _)| *name == option && given.is_none_or(|given| given == side))
    }

    /// Each flag, bare ones first, with the uses of its option.
    fn offered() -> impl Iterator<Item = (Option<Side>, &'static [(&'static str, StageOption)])> {
        let flags = SIDES.into_iter().flat_map(|side| OPTIONS.values().map(move |uses| (side, &uses[..])));
        flags.filter(|(side, uses)| {
            !ONLY_SOURCE || (side.is_none() && uses.iter().any(|(kind, _)| Side::of(kind) == Side::From))
        })
    }
}

impl<const ONLY_SOURCE: bool> Args for Flags<ONLY_SOURCE> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::offered().filter_map(|(side, uses)| flag(side, uses)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn flag(side: Option<Side>, uses: &[(&str, StageOption)]) -> Option<Arg> {
    let option = &uses.first()?.1;
    let has = |kind| uses.iter().any(|(user, _)| *user == kind);
    let heading = match (has(READ_DB) || has(WRITE_DB), has(READ_FILE) || has(WRITE_FILE)) {
        (true, false) => "Databases",
        (false, true) => "Files",
        _ => "Databases and files",
    };
    let name = flag_name(side, &option.name);
    let flag = Arg::new(name.clone()).long(name).help_heading(heading).hide(side.is_some());
    let flag = flag.help(first_sentence(&option.description)).long_help(long_help(uses));
    Some(match option.shape {
        Shape::Switch => (flag.value_name("BOOL").value_parser(["true", "false"]).hide_possible_values(true))
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        Shape::Number => flag.value_name("NUMBER"),
        Shape::Text => flag.value_name("VALUE").allow_hyphen_values(true),
        // A comma in SQL does not end it.
        Shape::List if option.name.ends_with("_sql") => flag.value_name("SQL").action(ArgAction::Append),
        Shape::List => flag.value_name("LIST").value_delimiter(',').action(ArgAction::Append),
        Shape::Map => flag.value_name("NAME=VALUE").value_parser(pairs).action(ArgAction::Append),
    })
}

/// `a=1,b=decimal(9,2)`. A comma ends a pair only if another `=` follows it.
fn pairs(text: &str) -> Result<Vec<(String, String)>, &'static str> {
    let parts: Vec<_> = text.split(',').collect();
    let pairs = parts.chunk_by(|_, next| !next.contains('='));
    let wrong = |_| "write pairs with commas between, as in --columns id=bigint,name=text or --rename old=new";
    pairs.map(|parts| name_and_value(parts.join(",").trim_start()).map_err(wrong)).collect()
}

fn first_sentence(text: &str) -> String {
    text.split_once(". ").map_or(text, |(first, _)| first).trim_end_matches('.').to_owned()
}

fn long_help(uses: &[(&str, StageOption)]) -> String {
    let mut meanings = IndexMap::<String, Vec<&str>>::new();
    for (kind, option) in uses {
        let choice = |(name, meaning): &(String, String)| {
            format!("\n- {name}{}{meaning}", if meaning.is_empty() { "" } else { ": " })
        };
        let meaning = option.description.clone() + &option.choices.iter().map(choice).collect::<String>();
        meanings.entry(meaning).or_default().push(kind);
    }
    meanings.iter().map(|(meaning, kinds)| format!("[{}] {meaning}", kinds.join(", "))).collect::<Vec<_>>().join("\n")
}

impl<const ONLY_SOURCE: bool> FromArgMatches for Flags<ONLY_SOURCE> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |(side, uses): (_, &'static [(_, StageOption)])| {
            let option = &uses.first()?.1;
            Some((side, option.name.as_str(), value(matches, &flag_name(side, &option.name), option.shape)?))
        };
        Ok(Self(Self::offered().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

fn value(matches: &ArgMatches, flag: &str, shape: Shape) -> Option<Value> {
    Some(match shape {
        Shape::List => matches.get_many::<String>(flag)?.map(|item| escape(item.trim())).collect(),
        Shape::Map => {
            let pairs = matches.get_many::<Vec<(String, String)>>(flag)?.flatten();
            pairs.map(|(name, value)| (name.clone(), escape(value).into())).collect::<Map<_, _>>().into()
        }
        _ => escape(matches.get_one::<String>(flag)?).into(),
    })
}

/// Turns `--header false` into `--header=false`. A switch takes no other word, so it may stand before a file's name.
pub fn join_switch_values(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let is_switch = |argument: &OsString| {
        let switches =
            OPTIONS.values().filter_map(|uses| uses.first()).filter(|(_, option)| option.shape == Shape::Switch);
        let mut flags =
            switches.flat_map(|(_, option)| SIDES.map(|side| format!("--{}", flag_name(side, &option.name))));
        flags.any(|flag| *argument == *flag)
    };
    let mut joined = Vec::<OsString>::new();
    for argument in arguments {
        match joined.last_mut() {
            Some(last) if (argument == "true" || argument == "false") && is_switch(last) => {
                last.extend(["=".into(), argument]);
            }
            _ => joined.push(argument),
        }
    }
    joined
}
