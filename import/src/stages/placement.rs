//! The partitioning and the sort of an input link, and a stage's execution mode.

use longshore_model::key::SortKey;

use super::keys::{columns_of, key_of, keys_in, spelled};
use super::site::Site;
use crate::draft::{Attempt, Gap};
use crate::model::Role;
use crate::yaml::Map;

/// The planner brings the rows of their keys together.
const KEYED: [&str; 7] =
    ["PxJoin", "PxMerge", "PxAggregator", "PxSort", "PxRemDup", "PxChangeCapture", "PxChangeApply"];

/// Puts a sort before each input that needs one, and gives the options that any stage takes.
pub fn prepare(site: &mut Site) -> Attempt<Map> {
    let is_keyed = KEYED.contains(&site.stage.kind.as_str());
    let mut common = Map::default();
    let own_keys: Vec<_> = site.options().all("key").filter(|_| is_keyed).map(key_of).collect();
    for at in 0..site.inputs.len() {
        let input = site.inputs[at].clone();
        let settings = &input.link.to.properties;
        let sort = settings.text("Sort");
        let method = settings.text("Part/Col");
        let keys = keys_in(sort).ok_or_else(|| Gap::new("a link's sort", sort))?;
        let is_unique = settings.text("SortAdv").contains("-unique");
        let placement = placement(method).ok_or_else(|| Gap::new("a link's partitioning", method))?;
        let helper = if !keys.is_empty() && (is_unique || !own_keys.starts_with(&keys)) {
            // One sort of all rows also brings equal keys together.
            let mut options = input.read_by("sort").with("keys", spelled(&keys));
            options.set_if(is_unique, "unique", true);
            Some(("sorted", options))
        } else {
            match placement.filter(|_| !is_keyed && input.link.role != Role::Reference) {
                Some((key, own)) if site.inputs.len() == 1 => {
                    common.set(key, own);
                    None
                }
                own => own.map(|(key, own)| ("placed", input.read_by("copy").with(key, own))),
            }
        };
        if let Some((what, options)) = helper {
            site.inputs[at].flow.source = site.add_helper(&format!("{}_{what}", input.link.name), options);
        }
    }
    common.set_if(site.options().text("Execmode") == "seq", "sequential", true);
    Ok(common)
}

/// `partition` or `collect` with its value, unless the planner's choice is as good.
fn placement(method: &str) -> Option<Option<(&'static str, Map)>> {
    let with = |key, name: &str, keys: fn(&[SortKey]) -> Vec<String>| {
        let given = keys_in(method.split(" -sample").next()?)?;
        Some(Some((key, Map::default().with("method", name).with("keys", keys(&given)))))
    };
    match method.split_whitespace().next().unwrap_or("auto") {
        // Db2's own partitioning only speeds its load.
        "auto" | "same" | "db2part" => Some(None),
        name @ ("hash" | "modulus" | "range" | "random" | "entire") => with("partition", name, columns_of),
        "roundrobin" => with("partition", "round_robin", columns_of),
        "roundrobin_coll" => with("collect", "round_robin", columns_of),
        "ordered" => with("collect", "ordered", columns_of),
        "sortmerge" => with("collect", "sort_merge", spelled),
        _ => None,
    }
}
