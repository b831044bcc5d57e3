//! The keys of a stage, and those of a link's sort.

use longshore_model::key::SortKey;

use super::site::Site;
use crate::draft::{Attempt, Gap};
use crate::properties::Property;

pub fn key_of(own: &Property) -> SortKey {
    let choices = &own.children;
    SortKey {
        column: own.text().to_owned(),
        descending: choices.chooses("desc"),
        nulls_last: choices.text("nulls") == "last",
        caseless: choices.chooses("ci"),
        ebcdic: choices.is_on("ebcdic"),
    }
}

pub fn spelled(keys: &[SortKey]) -> Vec<String> {
    keys.iter().map(ToString::to_string).collect()
}

pub fn columns_of(keys: &[SortKey]) -> Vec<String> {
    keys.iter().map(|key| key.column.clone()).collect()
}

/// Of an operator's options, as in `tsort -key day -desc -nulls last`. `None` if they have a word that is not known.
pub fn keys_in(options: &str) -> Option<Vec<SortKey>> {
    let mut keys = Vec::new();
    let mut words = options.split_whitespace().skip(1);
    while let Some(word) = words.next() {
        match (word, keys.last_mut()) {
            ("-key", _) => keys.push(SortKey::of(words.next()?.trim_matches(['\'', '"']))),
            ("-asc" | "-cs" | "-sorted" | "-clustered", _) => {}
            ("-desc", Some(key)) => key.descending = true,
            ("-ci", Some(key)) => key.caseless = true,
            ("-ebcdic", Some(key)) => key.ebcdic = true,
            ("-nulls", Some(key)) => key.nulls_last = words.next()? == "last",
            _ => return None,
        }
    }
    Some(keys)
}

impl Site<'_, '_> {
    /// At least one, and all inputs have them.
    pub fn keys(&mut self) -> Attempt<Vec<SortKey>> {
        let mut keys: Vec<_> = self.options().all("key").map(key_of).collect();
        Gap::unless(!keys.is_empty(), || Gap::new("a stage without a key", ""))?;
        for key in &mut keys {
            key.column = self.draft.template(&key.column)?;
            let mut closed = self.inputs.iter().filter(|input| !input.flow.is_open && !key.column.contains("${"));
            closed.try_for_each(|input| input.flow.needed(&key.column).map(drop))?;
        }
        Ok(keys)
    }
}
