//! A `row` or a column that finds nothing in a document. A day may have no rows and many elements are optional, so that
//! fails the job only where the document has something that may have been meant.

use indexmap::IndexSet;
use longshore_model::messages::Code;
use longshore_model::{Error, Result, names};

use super::Mapping;
use crate::read::Tolerance;
use crate::xml::path::Path;

/// Enough to find the one that was meant.
const MOST_NAMES: usize = 1_000;

/// The first of the names that are added.
#[derive(Default)]
pub struct Names(IndexSet<String>);

impl Names {
    pub fn add(&mut self, name: &str) {
        if self.0.len() < MOST_NAMES && !self.0.contains(name) {
            self.0.insert(name.to_owned());
        }
    }
}

/// What a document has, other than what is read from it.
#[derive(Default)]
pub struct Unread {
    /// The values in rows that no column without a path has, named by their elements with `_` between them.
    pub in_rows: Names,
    /// The attributes outside the rows, and the elements there that have no others in them.
    pub outer_values: Names,
    /// The elements outside the rows that have others in them, except the root.
    pub outer_groups: Names,
    /// The elements outside the rows that come several times in one parent.
    pub repeated: Names,
    pub root: String,
}

impl Unread {
    /// For a document that has elements in its root, and no row.
    pub fn report_no_rows(&self, mapping: &Mapping, file: &str) -> Result<()> {
        let meant = mapping.row.as_ref().and_then(|row| self.meant_as_row(row));
        let hint = meant.map(|name| format!("it has {name:?}; check `row` and `namespaces`. "));
        report(mapping, format!("no element of {file} is a `row`"), hint)
    }

    fn meant_as_row(&self, row: &Path) -> Option<&String> {
        let (last, parents) = row.steps.split_last()?;
        if row.is_absolute && row.steps[0].name.local != self.root {
            return Some(&self.root);
        }
        if let Some(namesake) = self.outer_groups.0.get(&last.name.local).or(self.outer_values.0.get(&last.name.local))
        {
            // A test may well leave none of them.
            return row.steps.iter().all(|step| step.test.is_none()).then_some(namesake);
        }
        let is_other = |name: &&String| parents.iter().all(|parent| parent.name.local != **name);
        let near = names::nearest(&last.name.local, self.outer_groups.0.iter().filter(is_other));
        near.or_else(|| self.repeated.0.iter().find(is_other))
    }

    /// For a document that has rows. `is_found` is for each path, and then for each column without one.
    pub fn report_columns(&self, mapping: &Mapping, is_found: &[bool], file: &str) -> Result<()> {
        let Mapping { paths, pathless, .. } = mapping;
        let found_paths = paths.iter().zip(is_found).filter(|(_, is_found)| **is_found);
        let taken: IndexSet<_> = found_paths.map(|((_, path), _)| (path.ups > 0, value_name(path))).collect();
        let free = |is_outer: bool| {
            let names = if is_outer { &self.outer_values } else { &self.in_rows };
            Vec::from_iter(names.0.iter().filter(|name| !taken.contains(&(is_outer, (*name).clone()))))
        };
        let in_rows = free(false);
        let outer = free(true);
        let columns = paths.iter().map(|(column, path)| (column, Some(path)));
        let columns = columns.chain(pathless.iter().map(|column| (column, None)));
        for ((column, path), _) in columns.zip(is_found).filter(|(_, is_found)| !**is_found) {
            let meant = match path {
                Some(path) => meant_by(path, if path.ups > 0 { &outer } else { &in_rows }),
                None => names::nearest(column, &in_rows).copied(),
            };
            let hint = match (meant, in_rows.first()) {
                (Some(name), _) => Some(format!("did you mean {name:?}? ")),
                (None, Some(name)) if !is_found.contains(&true) => {
                    Some(format!("no column does; a row has {name:?}. "))
                }
                _ => None,
            };
            report(mapping, format!("the path of {column:?} finds nothing in {file}"), hint)?;
        }
        Ok(())
    }
}

/// The name that [`Unread`] has for the value of a path.
fn value_name(path: &Path) -> String {
    let elements = path.steps.iter().map(|step| &step.name);
    let parts: Vec<_> = elements.chain(&path.attribute).map(|name| name.local.as_str()).collect();
    let first = if path.ups > 0 { parts.len().saturating_sub(1) } else { 0 };
    parts[first..].join("_")
}

/// A value with a similar name, or with the same name at another depth.
fn meant_by<'a>(path: &Path, values: &[&'a String]) -> Option<&'a String> {
    // A test may well leave none of the elements, and those that it leaves out are no slip.
    if path.steps.iter().any(|step| step.test.is_some()) {
        return None;
    }
    let wanted = value_name(path);
    let is_below = |long: &str, short: &str| long.strip_suffix(short).is_some_and(|start| start.ends_with('_'));
    let at_other_depth = || values.iter().find(|name| is_below(name, &wanted) || is_below(&wanted, name));
    names::nearest(&wanted, values).or_else(at_other_depth).copied()
}

/// With a `hint` at what was meant, it fails the job by default.
fn report(Mapping { stage, missing_keys, .. }: &Mapping, complaint: String, hint: Option<String>) -> Result<()> {
    match (missing_keys, hint) {
        (Some(Tolerance::Ok), _) => {}
        (None, None) => stage.context.warnings.add(&stage.name, Code::PathNotFound, complaint),
        (_, hint) => {
            let help = format!("{}If it may be absent, set `missing_keys` to ok", hint.unwrap_or_default());
            return Err(Error::new(complaint).help(help));
        }
    }
    Ok(())
}
