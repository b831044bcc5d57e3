//! What a job and a sequence have in common: a name, parameters, a zone and shared definitions.

use std::num::NonZeroUsize;

use chrono_tz::Tz;
use indexmap::IndexMap;
use longshore_model::parameters::Parameters;
use longshore_model::{Error, Result, names};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::deserialize::NodeDeserializer;
use crate::parameters::{Declaration, bind};
use crate::yaml::Node;
use crate::{Arguments, Document, shared, untranslated};

const VERSION: u32 = 1;
const MAX_RUNS: &str = "max_runs";

/// A job file has these keys beside `stages`, and a sequence beside `steps`.
#[derive(Deserialize, JsonSchema)]
pub struct Header {
    /// The job's name. The default is the file's.
    name: Option<String>,
    /// The version of the job format: 1.
    version: Option<u32>,
    /// Parameters by name, each `{type, default, secret}` or just a default.
    #[serde(skip_deserializing)]
    #[schemars(!skip_deserializing, default, with = "Option<IndexMap<String, Declaration>>")]
    #[expect(dead_code, reason = "it is read before the rest, and stands here for the schema")]
    params: (),
    /// The zone of timestamps that name none, such as `Europe/Berlin`. The default is `UTC`.
    time_zone: Option<String>,
    /// How many runs of this file may be under way at once. The default is 1 for a sequence, and for a job that the
    /// console or its API starts. Other runs of a job have no limit.
    #[serde(skip_deserializing)]
    #[schemars(!skip_deserializing, default, with = "Option<NonZeroUsize>")]
    #[expect(dead_code, reason = "it is read without the parameters, and stands here for the schema")]
    max_runs: (),
}

fn max_runs(root: &Node) -> Result<Option<NonZeroUsize>> {
    root.entry(MAX_RUNS).map(|entry| NodeDeserializer::new(&entry.node, None).read()).transpose()
}

impl Document {
    /// `None` unless the file sets it. One with a mistake is refused when it is read.
    pub fn max_runs(&self) -> Option<NonZeroUsize> {
        self.text().contains(MAX_RUNS).then(|| max_runs(&self.parse().ok()?).ok()?)?
    }
}

impl Header {
    /// Gives the name, the zone and the parameters. `own_keys` are those that the caller reads.
    pub(crate) fn read(
        root: &Node,
        own_keys: &[&str],
        arguments: &Arguments,
    ) -> Result<(Option<String>, Tz, Parameters)> {
        let help = "it is YAML that lists its stages under stages:; a file of data is moved by longshore copy";
        root.entries("a job file").map_err(|error| error.help(help))?;
        untranslated::refuse(root)?;
        max_runs(root)?;
        let at = |key| root.entry(key).map(|entry| entry.node.span);

        // The zone may come from a parameter, and the other parameters are read in that zone.
        let other_keys = [&["params", MAX_RUNS], own_keys, &shared::KEYS].concat();
        let header: Self =
            NodeDeserializer::new(root, Some(&bind(root, arguments, Tz::UTC)?)).ignoring(&other_keys).read()?;
        if let Some(version) = header.version.filter(|version| *version != VERSION) {
            let error = Error::new(format!("this Longshore reads jobs of version {VERSION}, not {version}"));
            return Err(error.spanning(at("version")));
        }
        let zone = header.time_zone.map_or(Ok(Tz::UTC), |name| zone(&name).map_err(|e| e.spanning(at("time_zone"))))?;
        Ok((header.name, zone, bind(root, arguments, zone)?))
    }
}

pub fn zone(name: &str) -> Result<Tz> {
    let zones = || chrono_tz::TZ_VARIANTS.iter();
    zones().find(|zone| zone.name().eq_ignore_ascii_case(name)).copied().ok_or_else(|| {
        let near = names::nearest(name, zones().map(|zone| zone.name()));
        let help = near.map_or("write one such as Europe/Berlin".to_owned(), |near| format!("did you mean {near:?}?"));
        Error::new(format!("{name:?} is not a time zone")).help(help)
    })
}
