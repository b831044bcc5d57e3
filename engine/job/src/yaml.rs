//! YAML as a tree that keeps each scalar's source text and each node's place.

use std::collections::{HashMap, HashSet};

use longshore_model::{Error, Result};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput};
use serde::{Deserialize, Serialize};

use crate::scalar::Scalar;

pub const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 32;

/// A range of bytes.
pub type Span = (usize, usize);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Node {
    pub span: Span,
    pub value: Value,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Value {
    /// Nothing was written.
    Empty,
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub node: Node,
}

impl Node {
    /// `what` names this node in the error for one that is not a map.
    pub fn entries(&self, what: &str) -> Result<&[Entry]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Empty => Ok(&[]),
            Value::List(_) => Err(self
                .error(format!("{what} must be a map, not a list"))
                .help("give each item a name in place of its -, as in name: value")),
            _ => {
                Err(self.error(format!("{what} must be a map")).help("write key: value, with a blank after the colon"))
            }
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries("").ok()?.iter().find(|entry| entry.key == key)
    }

    /// Those of the map under `key`, if there is one.
    pub fn entries_of(&self, key: &str) -> Result<&[Entry]> {
        self.entry(key).map_or(Ok(&[]), |entry| entry.node.entries(key))
    }

    /// This map, with only the entries that have one of `keys`.
    pub fn only(&self, keys: &[&str]) -> Self {
        let entries = self.entries("").unwrap_or_default().iter().filter(|entry| keys.contains(&entry.key.as_str()));
        Self { span: self.span, value: Value::Map(entries.cloned().collect()) }
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::new(message).spanning(Some(self.span))
    }

    /// Those of its scalars and keys.
    pub fn texts(&self) -> Vec<&str> {
        match &self.value {
            Value::Empty => Vec::new(),
            Value::Scalar(scalar) => vec![&scalar.text],
            Value::List(items) => items.iter().flat_map(Self::texts).collect(),
            Value::Map(entries) => {
                entries.iter().flat_map(|entry| [vec![&*entry.key], entry.node.texts()].concat()).collect()
            }
        }
    }

    /// Its size once aliases are expanded, and its depth.
    fn extent(&self) -> (usize, usize) {
        let around = |(size, depth): (usize, usize), (inner_size, inner_depth): (usize, usize)| {
            (size + inner_size, depth.max(inner_depth + 1))
        };
        match &self.value {
            Value::Empty => (1, 0),
            Value::Scalar(scalar) => (scalar.text.len() + 1, 0),
            Value::List(items) => items.iter().map(Self::extent).fold((1, 1), around),
            Value::Map(entries) => {
                let keys = entries.iter().map(|entry| entry.key.len()).sum::<usize>();
                entries.iter().map(|entry| entry.node.extent()).fold((keys + 1, 1), around)
            }
        }
    }
}

/// Places count from `base`.
pub fn parse(text: &str, base: usize) -> Result<Node> {
    let offsets = if text.is_ascii() { Vec::new() } else { text.char_indices().map(|(offset, _)| offset).collect() };
    let parser = Parser::new_from_str(text);
    let mut reader = Reader { text, base, offsets, parser, anchors: HashMap::new(), copied: 0 };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(root.unwrap_or(Node { span: (base, base), value: Value::Empty })),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, span) => match (reader.node(event, span, 0)?, &root) {
                (Node { value: Value::Empty, .. }, _) => {}
                (node, None) => root = Some(node),
                (node, Some(_)) => return Err(node.error("a second YAML document starts here").help("remove the ---")),
            },
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    base: usize,
    /// The byte offset of each character, which is what the parser counts. Empty where the two are the same.
    offsets: Vec<usize>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    /// How much has been copied for anchors and aliases.
    copied: usize,
}

impl<'a> Reader<'a> {
    fn offset(&self, marker: Marker) -> usize {
        self.base
            + match self.offsets.as_slice() {
                [] => marker.index().min(self.text.len()),
                offsets => offsets.get(marker.index()).copied().unwrap_or(self.text.len()),
            }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                let start = self.offset(span.start);
                Ok((event, (start, self.offset(span.end).max(start))))
            }
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Ok((Event::StreamEnd, (self.base + self.text.len(), self.base + self.text.len()))),
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node> {
        let wrong = |message: &str| Error::new(message).spanning(Some(span));
        let too_deep = || wrong(&format!("the YAML is nested deeper than the limit of {MAX_DEPTH} levels"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let (value, anchor) = match event {
            Event::Scalar(.., Some(_)) | Event::SequenceStart(_, Some(_)) | Event::MappingStart(_, Some(_)) => {
                return Err(wrong("a value that starts with ! is a YAML tag").help("put the value in quotes"));
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, _) if text.is_empty() => (Value::Empty, anchor),
            Event::Scalar(text, style, anchor, _) => {
                let is_quoted = matches!(style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted);
                let source = self.text.get(span.0 - self.base..span.1 - self.base).unwrap_or_default();
                (Value::Scalar(Scalar::new(text.into_owned(), is_quoted, source, span.0)), anchor)
            }
            Event::SequenceStart(anchor, _) => (self.list(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(depth + 1)?, anchor),
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).ok_or_else(|| wrong("an alias cannot stand inside its anchor"))?;
                if depth + node.extent().1 > MAX_DEPTH {
                    return Err(too_deep());
                }
                return Self::copy(node, &mut self.copied, span);
            }
            _ => return Err(wrong("a value is missing")),
        };
        let node = Node { span, value };
        if anchor != 0 {
            self.anchors.insert(anchor, Self::copy(&node, &mut self.copied, span)?);
        }
        Ok(node)
    }

    fn copy(node: &Node, copied: &mut usize, span: Span) -> Result<Node> {
        *copied += node.extent().0;
        if *copied > MAX_BYTES {
            let message =
                format!("with its aliases expanded, the file is larger than the limit of {} MiB", MAX_BYTES >> 20);
            return Err(Error::new(message).spanning(Some(span)));
        }
        Ok(node.clone())
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::List(items)),
                (event, span) => items.push(self.node(event, span, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value> {
        let mut entries = Vec::<Entry>::new();
        let mut keys = HashSet::new();
        loop {
            let (key, key_span) = match self.next()? {
                (Event::MappingEnd, _) => return Ok(Value::Map(entries)),
                (Event::Scalar(key, ..), span) => (key.into_owned(), span),
                (_, span) => {
                    let help = "put a value that starts with { or [ in quotes";
                    return Err(Error::new("a key must be text").help(help).spanning(Some(span)));
                }
            };
            let (event, span) = self.next()?;
            let mut node = self.node(event, span, depth)?;
            if matches!(node.value, Value::Empty) {
                node.span = key_span;
                if !self.text[key_span.1 - self.base..].trim_start().starts_with(':') {
                    return Err(without_colon(&node, &key, entries.last()));
                }
            }
            if !keys.insert(key.clone()) {
                return Err(Error::new(format!("{key:?} is given twice")).help("keep one").spanning(Some(key_span)));
            }
            entries.push(Entry { key, key_span, node });
        }
    }

    fn syntax_error(&self, error: &ScanError) -> Error {
        let at = self.offset(*error.marker());
        let line = self.text.lines().nth(error.marker().line().saturating_sub(1)).unwrap_or_default();
        let help = match error.info() {
            info if info.contains("recursion") => {
                return Error::new("the YAML is nested too deeply").spanning(Some((at, at)));
            }
            _ if line.trim_start_matches(' ').starts_with('\t') => "indent with blanks, not tabs",
            _ if self
                .text
                .lines()
                .take(error.marker().line())
                .any(|line| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}')) =>
            {
                "this line or one above has a no-break space, as text from a web page does: type a plain one"
            }
            info if info.contains("mapping values") => {
                "YAML takes a colon and a blank for the end of a key: put the whole value in quotes, or fix the indentation"
            }
            info if info.contains("escape") => "inside double quotes a \\ starts an escape: use single quotes",
            info if info.contains("flow") && line.contains("${") => {
                "inside {} or [], put a value with ${...} in quotes"
            }
            _ => "check the indentation, and put quotes around a value that has : # , { } [ ] or starts with a sign",
        };
        Error::new(format!("this is not valid YAML: {}", error.info())).help(help).spanning(Some((at, at)))
    }
}

/// A key with no colon is what is left when a comma cuts a value inside `{}`, as in `{a: decimal(12,2)}`.
fn without_colon(node: &Node, key: &str, previous: Option<&Entry>) -> Error {
    match previous.map(|entry| &entry.node) {
        Some(Node { span, value: Value::Scalar(_) }) if !key.contains(':') || key.ends_with(')') => {
            Error::new("inside {}, a comma ends a value, so this one is cut in two")
                .help("put the whole value in quotes, as in \"decimal(12,2)\"")
                .spanning(Some((span.0.min(node.span.0), node.span.1)))
        }
        _ => node.error("this key has no value").help("write key: value, with a blank after the colon"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Node> {
        super::parse(text, 0)
    }

    fn scalar<'a>(node: &'a Node, key: &str) -> &'a str {
        match &node.entry(key).unwrap().node.value {
            Value::Scalar(scalar) => &scalar.text,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn scalars_keep_their_source_text() {
        let root = parse("a: 007\nb: NULL\nc: 1.50\nd: no\ne: ''\nf: &x 0x10\ng: *x").unwrap();
        let texts = ["a", "b", "c", "d", "e", "g"].map(|key| scalar(&root, key));
        assert_eq!(texts, ["007", "NULL", "1.50", "no", "", "0x10"]);
    }

    #[test]
    fn spans_count_bytes_after_any_characters() {
        let text = "# größe €\n'é': \"ü\" # ö\nblock: |\n  äö\nplain: äö ü\nkey: value";
        let (start, end) = parse(text).unwrap().entry("key").unwrap().node.span;
        assert_eq!(&text[start..end], "value");
    }

    #[test]
    fn each_trap_has_its_own_message() {
        for (text, expected) in [
            ("columns: {a: decimal(12,2), b: text}", "comma ends a value"),
            ("s: {query: select a, b from t}", "comma ends a value"),
            ("s: {type:read_file}", "blank after the colon"),
            ("name: first : last", "whole value in quotes"),
            ("s: {db: ${dw}}", "${...} in quotes"),
            ("path: \"C:\\data\\q.csv\"", "single quotes"),
            ("a:\n\tb: c", "not tabs"),
            ("a:\u{a0}1\nb: 2", "no-break space"),
            ("a: 1\na: 2", "twice"),
            ("where: !x", "tag"),
            ("a: 1\n---\nb: 2", "second YAML document"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.to_string().contains(expected) && error.span().is_some(), "{text}: {error}");
        }
    }

    #[test]
    fn deep_nesting_and_swelling_aliases_are_refused() {
        for deep in ["[".repeat(100_000), "- ".repeat(100_000)] {
            assert!(parse(&deep).unwrap_err().message().contains("nested"));
        }
        let chain = |item: fn(usize) -> String| {
            (1..40).fold("a0: &a0 [x]\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} [{}]\n", item(n - 1)))
        };
        assert!(parse(&chain(|n| format!("*a{n}"))).unwrap_err().message().contains("nested"));
        assert!(parse(&chain(|n| format!("*a{n},").repeat(30))).unwrap_err().message().contains("4 MiB"));
    }

    #[test]
    fn an_error_in_any_text_points_inside_it() {
        longshore_fuzz::search(2_000, longshore_fuzz::matching("[-a€:,#&*!|>'\"%?{}\\[\\] \n\t\r]{0,24}"), |text| {
            if let Err(error) = parse(&text) {
                let (start, end) = error.span().unwrap();
                assert!(text.get(start..end).is_some());
            }
        });
    }
}
