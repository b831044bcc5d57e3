//! What can be told of a job or a sequence without its parameters' values: for lists, forms and editors.

use indexmap::IndexMap;
use longshore_model::Result;

use crate::Document;
use crate::parameters::{Declaration, declarations};
use crate::yaml::{Node, Value};

pub struct Outline {
    root: Node,
}

/// A place in a value.
pub struct Cursor<'a> {
    /// The keys that lead there. An item of a list has none.
    pub path: Vec<&'a str>,
    /// The value as it is written, up to the place.
    pub before: &'a str,
}

impl Outline {
    pub fn of(document: &Document) -> Result<Self> {
        document.parse().map(|root| Self { root })
    }

    pub fn parameters(&self) -> Result<IndexMap<String, Declaration>> {
        declarations(&self.root)
    }

    fn node(&self, path: &[&str]) -> Option<&Node> {
        path.iter().try_fold(&self.root, |node, key| Some(&node.entry(key)?.node))
    }

    pub fn keys(&self, path: &[&str]) -> Vec<&str> {
        let entries = self.node(path).and_then(|node| node.entries("").ok());
        entries.unwrap_or_default().iter().map(|entry| entry.key.as_str()).collect()
    }

    pub fn text(&self, path: &[&str]) -> Option<&str> {
        if let Value::Scalar(scalar) = &self.node(path)?.value { Some(&scalar.text) } else { None }
    }

    /// `text` is the document's. `None` where `offset` is in no value, and does not follow one on its line.
    pub fn cursor<'a>(&'a self, text: &'a str, offset: usize) -> Option<Cursor<'a>> {
        let mut node = &self.root;
        let mut path = Vec::new();
        let mut key_end = 0;
        let (start, end) = loop {
            match &node.value {
                Value::Map(entries) => {
                    let entry = entries.iter().rfind(|entry| entry.key_span.0 <= offset)?;
                    (node, key_end) = (&entry.node, entry.key_span.1);
                    path.push(entry.key.as_str());
                }
                Value::List(items) => node = items.iter().rfind(|item| item.span.0 <= offset)?,
                Value::Scalar(_) if node.span.0 <= offset => break node.span,
                _ => break (offset, key_end + text.get(key_end..offset)?.find(": ")? + 1),
            }
        };
        let is_adjacent = offset <= end || text.get(end..offset)?.bytes().all(|byte| byte == b' ');
        let before = text.get(start..offset).filter(|_| is_adjacent)?;
        Some(Cursor { path, before: before.strip_prefix(['"', '\'']).unwrap_or(before) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_has_its_keys_and_the_value_before_it() {
        for (marked, expected) in [
            ("a:\n  b: x + ^\n  c: 1", Some("a.b=x + ")),
            ("a: {b: \"é ^+ 1\", c: 1}", Some("a.b=é ")),
            ("a:\n  - b: ^\n", Some("a.b=")),
            ("a:\n  b^b: 1", None),
            ("a: 1\n^", None),
        ] {
            let document = Document::new("", &marked.replace('^', ""));
            let outline = Outline::of(&document).unwrap();
            let cursor = outline.cursor(document.text(), marked.find('^').unwrap());
            assert_eq!(
                cursor.map(|own| format!("{}={}", own.path.join("."), own.before)).as_deref(),
                expected,
                "{marked}"
            );
        }
    }
}
