//! Going through the elements of a document, and writing a line at the end of each row.

use std::collections::{HashMap, HashSet};
use std::io::Write;

use indexmap::IndexMap;
use longshore_model::{Error, MAX_COLUMNS, Result};

use super::missing::Unread;
use super::{Mapping, Others};
use crate::format::Format;
use crate::xml::path::{Name, Step, Test};
use crate::xml::{MOST_DEPTH, SCHEMA_INSTANCE};

pub struct Attribute {
    pub namespace: String,
    pub local: String,
    pub value: String,
}

/// An element that has not ended.
#[derive(Default)]
struct Open {
    namespace: String,
    local: String,
    attributes: Vec<Attribute>,
    /// Among those of its name, from 1.
    position: usize,
    children: HashMap<String, usize>,
    /// Only until it has a child.
    text: String,
    is_mixed: bool,
    /// What each path has found from here, in case this turns out to be where it starts for a row.
    found: HashMap<usize, Found>,
    /// The paths whose value a row below it has been given.
    given: HashSet<usize>,
}

enum Found {
    Value(Option<String>),
    Twice,
    Elements,
}

impl Open {
    /// `@type` is that without a prefix, where there is an `xsi:type` too.
    fn attribute(&self, name: &Name) -> Option<&str> {
        let named = self.attributes.iter().filter(|attribute| name.matches(&attribute.namespace, &attribute.local));
        named.min_by_key(|own| !own.namespace.is_empty()).map(|own| own.value.as_str())
    }

    fn is(&self, step: &Step) -> bool {
        step.name.matches(&self.namespace, &self.local)
            && step.test.as_ref().is_none_or(|test| match test {
                Test::Position(position) => *position == self.position,
                Test::Attribute(name, value) => self.attribute(name) == Some(value),
            })
    }

    fn value(&self) -> Option<&str> {
        let is_nil = |own: &Attribute| {
            own.namespace == SCHEMA_INSTANCE && own.local == "nil" && matches!(own.value.trim(), "true" | "1")
        };
        Some(self.text.as_str()).filter(|_| !self.attributes.iter().any(is_nil))
    }
}

pub struct Walk<'a> {
    mapping: &'a Mapping,
    out: &'a mut dyn Write,
    open: Vec<Open>,
    /// The position in `open` of the row that is being read.
    row: Option<usize>,
    pub rows: u64,
    /// Its values that no path names, and their bytes.
    others: IndexMap<String, Option<String>>,
    bytes: usize,
    /// For each path, and then each column without one, whether any row has had it.
    is_found: Vec<bool>,
    unread: Unread,
    /// The name of the first element in the root.
    first: Option<String>,
    has_root: bool,
}

impl<'a> Walk<'a> {
    pub fn new(mapping: &'a Mapping, out: &'a mut dyn Write) -> Self {
        let (open, row, rows, others, bytes, first, has_root) = Default::default();
        Self {
            is_found: vec![false; mapping.paths.len() + mapping.pathless.len()],
            unread: Unread::default(),
            mapping,
            out,
            open,
            row,
            rows,
            others,
            bytes,
            first,
            has_root,
        }
    }

    fn ends_with(&self, steps: &[Step]) -> bool {
        self.open.len() >= steps.len()
            && self.open.iter().rev().zip(steps.iter().rev()).all(|(open, step)| open.is(step))
    }

    pub fn enter(&mut self, namespace: String, local: &str, attributes: Vec<Attribute>) -> Result<()> {
        let position = match self.open.last_mut() {
            Some(parent) if parent.children.len() < MAX_COLUMNS => {
                parent.is_mixed |= !std::mem::take(&mut parent.text).trim_ascii().is_empty();
                *parent.children.entry(local.to_owned()).and_modify(|count| *count += 1).or_insert(1)
            }
            Some(_) => {
                return Err(Error::new(format!("an element has more than {MAX_COLUMNS} kinds of element in it")));
            }
            None if std::mem::replace(&mut self.has_root, true) => {
                return Err(Error::new("there is a second root element"));
            }
            None => 1,
        };
        self.open.push(Open { namespace, local: local.to_owned(), attributes, position, ..Open::default() });
        let depth = self.open.len();
        if depth > MOST_DEPTH {
            return Err(Error::new(format!("elements are nested deeper than the limit of {MOST_DEPTH}")));
        }
        let first = (depth == 2).then(|| self.first.get_or_insert_with(|| local.to_owned()));
        let is_row = match (&self.mapping.row, first) {
            (None, Some(first)) if first != local => {
                return Err(Error::new(format!("both {first} and {local} are in the root element"))
                    .help("set `row` to the one that is a row"));
            }
            (None, first) => first.is_some(),
            (Some(row), _) => self.ends_with(&row.steps) && (!row.is_absolute || row.steps.len() == depth),
        };
        if is_row && self.row.is_some() {
            return Err(
                Error::new(format!("one {local} is inside another")).help("give `row` its whole path from the root")
            );
        } else if is_row {
            (self.row, self.bytes) = (Some(depth - 1), 0);
        }
        self.follow_paths(true)
    }

    pub fn text(&mut self, text: &str) -> Result<()> {
        let is_blank = text.trim_ascii().is_empty();
        let limits = &self.mapping.stage.context.limits;
        match self.open.last_mut() {
            Some(open) if open.text.len() + text.len() > limits.row_bytes => return Err(limits.row_too_large("a text")),
            Some(open) if open.children.is_empty() => open.text.push_str(text),
            Some(open) => open.is_mixed |= !is_blank,
            None if is_blank => {}
            None => {
                return Err(
                    Error::new("there is text outside the root element").help("if the file is not XML, set `format`")
                );
            }
        }
        Ok(())
    }

    /// Those that end in an attribute of the innermost element, or else in its text.
    fn follow_paths(&mut self, to_attributes: bool) -> Result<()> {
        let mapping = self.mapping;
        let last = self.open.len() - 1;
        for &at in [self.open[last].local.as_str(), ""]
            .map(|name| mapping.by_last_step.get(name))
            .into_iter()
            .flatten()
            .flatten()
        {
            let ((column, path), open) = (&mapping.paths[at], &self.open[last]);
            let Some(start) = last.checked_sub(path.steps.len()).filter(|_| self.ends_with(&path.steps)) else {
                continue;
            };
            let found = match (&path.attribute, to_attributes) {
                (Some(name), true) if open.attribute(name).is_some() => {
                    Found::Value(open.attribute(name).map(str::to_owned))
                }
                (None, false) if open.children.is_empty() => Found::Value(open.value().map(str::to_owned)),
                (None, false) => Found::Elements,
                _ => continue,
            };
            let start = &mut self.open[start];
            if start.given.contains(&at) {
                let error = Error::new(format!("the value of {column:?} comes after rows that it belongs to"));
                return Err(error.help(
                    "a document is read once, from the top: read this with a stage of its own, and join the two",
                ));
            }
            let is_second = start.found.contains_key(&at);
            start.found.insert(at, if is_second { Found::Twice } else { found });
        }
        Ok(())
    }

    /// A value that no path names has the names of the elements from the row down to it, with `_` between them.
    fn take_others(&mut self, row: usize) -> Result<()> {
        let Some(open) = self.open.last() else { return Ok(()) };
        let below: Vec<_> = self.open[row + 1..].iter().map(|open| open.local.as_str()).collect();
        let attributes = open.attributes.iter().filter(|attribute| attribute.namespace != SCHEMA_INSTANCE);
        let has_text =
            open.is_mixed || (open.children.is_empty() && !(below.is_empty() && open.text.trim_ascii().is_empty()));
        let text = has_text.then(|| {
            (if below.is_empty() { open.local.clone() } else { below.join("_") }, open.value(), open.is_mixed)
        });
        let attributes =
            attributes.map(|own| ([&below[..], &[&own.local]].concat().join("_"), Some(own.value.as_str()), false));
        // Those of the row itself come first, as they do in the document.
        let mut place = if below.is_empty() { 0 } else { self.others.len() };
        for (name, value, is_mixed) in text.into_iter().chain(attributes) {
            if let Others::Named(names) = &self.mapping.others {
                let Some(at) = names.find(&name) else {
                    self.unread.in_rows.add(&name);
                    continue;
                };
                self.is_found[self.mapping.paths.len() + at] = true;
            }
            self.bytes += name.len() + value.map_or(0, str::len);
            if is_mixed {
                return Err(
                    Error::new(format!("{name} has both text and elements")).help("name the others in `columns`")
                );
            } else if self.others.contains_key(&name) {
                return Err(twice(&name));
            }
            self.others.shift_insert(place, name, value.map(str::to_owned));
            place += 1;
        }
        let limits = &self.mapping.stage.context.limits;
        if self.bytes > limits.row_bytes { Err(limits.row_too_large("the row")) } else { Ok(()) }
    }

    /// For the innermost element, which is in no row.
    fn note_outer_element(&mut self) {
        let Some(open) = self.open.last() else { return };
        for attribute in &open.attributes {
            self.unread.outer_values.add(&attribute.local);
        }
        if open.position > 1 {
            self.unread.repeated.add(&open.local);
        }
        if self.open.len() == 1 {
            self.unread.root.clone_from(&open.local);
        } else if open.children.is_empty() {
            self.unread.outer_values.add(&open.local);
        } else {
            self.unread.outer_groups.add(&open.local);
        }
    }

    pub fn leave(&mut self) -> Result<()> {
        if !self.open.is_empty() {
            self.follow_paths(false)?;
        }
        match self.row {
            Some(row) => self.take_others(row)?,
            None => self.note_outer_element(),
        }
        self.row.take_if(|row| *row + 1 == self.open.len()).map_or(Ok(()), |row| self.write_row(row))?;
        self.open.pop();
        Ok(())
    }

    fn write_row(&mut self, row: usize) -> Result<()> {
        let mut values = IndexMap::new();
        for (at, (column, path)) in self.mapping.paths.iter().enumerate() {
            let found = row.checked_sub(path.ups).and_then(|start| self.open[start].found.get(&at));
            self.is_found[at] |= found.is_some();
            let value = match found {
                Some(Found::Twice) => return Err(twice(column)),
                Some(Found::Elements) => {
                    return Err(Error::new(format!("the path of {column:?} leads to elements, not to text"))
                        .help("change `paths`"));
                }
                Some(Found::Value(value)) => value.as_deref(),
                None => None,
            };
            values.insert(column, value);
        }
        values.extend(self.others.iter().map(|(name, value)| (name, value.as_deref())));
        serde_json::to_writer(&mut *self.out, &values).map_err(Error::new)?;
        for (at, (_, path)) in
            self.mapping.paths.iter().enumerate().filter(|(_, (_, path))| (1..=row).contains(&path.ups))
        {
            self.open[row - path.ups].given.insert(at);
        }
        self.others.clear();
        self.rows += 1;
        self.out.write_all(b"\n").map_err(Error::new)
    }

    pub fn finish(self, file: &str) -> Result<()> {
        if let Some(open) = self.open.last() {
            return Err(Format::Xml.damaged(file, format!("it ends inside {}", open.local)));
        } else if !self.has_root {
            return Err(Format::Xml.damaged(file, "it has no element"));
        }
        match (self.rows, &self.first) {
            (0, None) => Ok(()),
            (0, Some(_)) => self.unread.report_no_rows(self.mapping, file),
            _ => self.unread.report_columns(self.mapping, &self.is_found, file),
        }
    }
}

fn twice(column: &str) -> Error {
    Error::new(format!("the row has more than one value for {column:?}"))
        .help("set `row` to the element that repeats, or choose one in `paths`, as in phone[1]")
}
