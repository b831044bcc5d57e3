//! Sequential File and Data Set.

mod format;
mod reading;
mod writing;

use super::mapping::{assumed_offers, unmapped};
use super::site::Site;
use crate::draft::{Attempt, Gap};
use crate::yaml::Map;

pub fn sequential_file(site: &mut Site) -> Attempt {
    if site.inputs.is_empty() { reading::read(site) } else { writing::write(site) }
}

/// DataStage takes any name for plain text, where we go by its end.
fn insist_on_text(paths: &[String], options: &mut Map) {
    let has_end = |ends: &[&str]| paths.iter().any(|path| ends.iter().any(|end| path.to_lowercase().ends_with(end)));
    let others = [".json", ".jsonl", ".ndjson", ".parquet", ".xml", ".ds", ".lookup", ".xls", ".xlsx", ".xlsm", "}"];
    options.set_if(has_end(&others) && !options.has("fields"), "format", "delimited");
}

pub fn data_set(site: &mut Site) -> Attempt {
    let (end, mut options) = match site.inputs.len() {
        0 => (&site.main_output()?.from.properties, Map::of_type("read_file")),
        _ => site.only_input().map(|input| (&input.link.to.properties, input.read_by("write_file")))?,
    };
    let path = site.draft.path(end.filled("dataset").ok_or_else(|| Gap::new("a stage without a file", ""))?)?;
    options.set("path", &path);
    options.set_if(!path.ends_with(".ds"), "format", "dataset");
    if site.inputs.is_empty() {
        let link = unmapped(site.main_output()?);
        site.draft.note("It reads a data set that Longshore has written. DataStage's own cannot be read.");
        site.add(options);
        return site.deliver(&link, &site.name.clone(), &assumed_offers(&link), true);
    }
    match end.text("datasetmode").split_whitespace().next() {
        None | Some(">|") => {}
        Some(">") => options.set("mode", "create"),
        Some(_) => return Err(Gap::new("appending to a data set", format!("{path}; write another, and read both"))),
    }
    site.add(options);
    Ok(())
}
