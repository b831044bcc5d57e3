//! YAML as a person writes it: with comments, short maps on one line, and quotes only where they are needed.

use longshore_job::quoted;

const WIDTH: usize = 120;

#[derive(Clone)]
pub enum Node {
    Text(String),
    List(Vec<Node>),
    Map(Map),
}

#[derive(Clone, Default)]
pub struct Map {
    pub entries: Vec<Entry>,
    /// It has a line for each entry, even if all would fit on one.
    is_block: bool,
}

#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub node: Node,
    pub above: Vec<String>,
    pub beside: String,
}

impl Entry {
    pub fn new(key: &str, node: Node) -> Self {
        Self { key: key.to_owned(), node, above: Vec::new(), beside: String::new() }
    }
}

macro_rules! as_text {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Node {
            fn from(value: $kind) -> Self {
                Self::Text(value.to_string())
            }
        }
    )*};
}
as_text!(&str, String, &String, bool);

impl From<Map> for Node {
    fn from(map: Map) -> Self {
        Self::Map(map)
    }
}

impl<T: Into<Self>> From<Vec<T>> for Node {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl Node {
    fn is_empty(&self) -> bool {
        match self {
            Self::Text(_) => false,
            Self::List(items) => items.is_empty(),
            Self::Map(map) => map.entries.is_empty(),
        }
    }

    pub fn mentions(&self, words: &str) -> bool {
        match self {
            Self::Text(text) => text.contains(words),
            Self::List(items) => items.iter().any(|item| item.mentions(words)),
            Self::Map(map) => map.entries.iter().any(|entry| entry.node.mentions(words)),
        }
    }

    fn on_one_line(&self) -> Option<String> {
        let joined = |parts: Option<Vec<String>>| Some(parts?.join(", "));
        match self {
            Self::Text(text) => (!text.contains('\n')).then(|| scalar(text, true)),
            Self::List(items) => Some(format!("[{}]", joined(items.iter().map(Self::on_one_line).collect())?)),
            Self::Map(Map { is_block: true, .. }) => None,
            Self::Map(Map { entries, .. }) => {
                let pair = |own: &Entry| {
                    let value = own
                        .node
                        .on_one_line()
                        .filter(|_| own.above.iter().all(String::is_empty) && own.beside.is_empty())?;
                    Some(format!("{}: {value}", scalar(&own.key, true)))
                };
                Some(format!("{{{}}}", joined(entries.iter().map(pair).collect())?))
            }
        }
    }

    /// `lead` is what stands before it on its line, and `beside` the comment that ends that.
    fn write(&self, lead: &str, beside: &str, indent: usize, out: &mut String) {
        let beside = if beside.is_empty() { String::new() } else { format!("  # {}", visible(beside)) };
        match (self, self.on_one_line().filter(|line| lead.len() + line.len() < WIDTH)) {
            (Self::Text(text), _) if is_literal_block(text) => {
                *out += &format!("{lead} |-{beside}\n");
                out.extend(
                    text.split('\n').map(|line| format!("{:1$}{line}\n", "", if line.is_empty() { 0 } else { indent })),
                );
            }
            (Self::Text(text), _) => *out += &format!("{lead} {}{beside}\n", scalar(text, false)),
            (_, Some(line)) => *out += &format!("{lead} {line}{beside}\n"),
            (Self::List(items), _) => {
                *out += &format!("{lead}{beside}\n");
                items.iter().for_each(|item| item.write(&format!("{:indent$}-", ""), "", indent + 2, out));
            }
            (Self::Map(map), _) if lead.trim_start() == "-" => {
                let mut own = String::new();
                map.write(indent, &mut own);
                *out += &format!("{lead} {}", own.trim_start());
            }
            (Self::Map(map), _) => {
                *out += &format!("{lead}{beside}\n");
                map.write(indent, out);
            }
        }
    }
}

impl Map {
    pub fn block() -> Self {
        Self { is_block: true, ..Self::default() }
    }

    /// The options of a stage or a step.
    pub fn of_type(kind: &str) -> Self {
        Self::default().with("type", kind)
    }

    /// An empty list or map is left out.
    pub fn set(&mut self, key: &str, node: impl Into<Node>) {
        self.set_beside(key, node, "");
    }

    pub fn set_beside(&mut self, key: &str, node: impl Into<Node>, comment: &str) {
        let node = Some(node.into()).filter(|node| !node.is_empty());
        self.entries.extend(node.map(|node| Entry { beside: comment.to_owned(), ..Entry::new(key, node) }));
    }

    pub fn set_some(&mut self, key: &str, node: Option<impl Into<Node>>) {
        node.into_iter().for_each(|node| self.set(key, node));
    }

    pub fn set_if(&mut self, holds: bool, key: &str, node: impl Into<Node>) {
        self.set_some(key, holds.then_some(node));
    }

    pub fn with(mut self, key: &str, node: impl Into<Node>) -> Self {
        self.set(key, node);
        self
    }

    pub fn into_block(self) -> Self {
        Self { is_block: true, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|entry| entry.key == key)
    }

    pub fn write(&self, indent: usize, out: &mut String) {
        for entry in &self.entries {
            entry.above.iter().for_each(|text| comment(text, indent, out));
            entry.node.write(&format!("{:indent$}{}:", "", scalar(&entry.key, false)), &entry.beside, indent + 2, out);
        }
    }

    pub fn document(&self, remarks: &[String]) -> String {
        let mut text = String::new();
        remarks.iter().for_each(|remark| comment(remark, 0, &mut text));
        self.write(0, &mut text);
        text
    }
}

fn is_odd(c: char) -> bool {
    c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c)
}

/// On one line, with nothing that could end a comment or steer a terminal.
pub fn visible(text: &str) -> String {
    text.replace(is_odd, " ")
}

fn comment(text: &str, indent: usize, out: &mut String) {
    for paragraph in text.lines().map(visible).filter(|line| !line.trim().is_empty()) {
        let mut line = format!("{:indent$}#", "");
        for word in paragraph.split_whitespace() {
            if line.len() + word.len() >= WIDTH && line.len() > indent + 1 {
                *out += &(std::mem::replace(&mut line, format!("{:indent$}#", "")) + "\n");
            }
            line += &format!(" {word}");
        }
        *out += &(line + "\n");
    }
}

fn is_literal_block(text: &str) -> bool {
    text.contains('\n') && text.trim() == text && !text.contains(|c| is_odd(c) && c != '\n' && c != '\t')
}

fn scalar(text: &str, is_in_brackets: bool) -> String {
    let is_negative = text.strip_prefix('-').is_some_and(|rest| rest.starts_with(|c: char| c.is_alphanumeric()));
    let is_plain = (is_negative || text.starts_with(|c: char| c.is_alphanumeric() || "_$/(".contains(c)))
        && text.trim() == text
        && !text.ends_with(':')
        && ![": ", " #"].iter().any(|mark| text.contains(mark))
        && !text.contains(|c| is_odd(c) || (is_in_brackets && ",[]{}".contains(c)))
        && !(is_in_brackets && text.ends_with(" -"));
    match is_plain {
        true => text.to_owned(),
        false if text.contains(['"', '\\']) && !text.contains(|c| c == '\'' || is_odd(c)) => format!("'{text}'"),
        false => quoted(text),
    }
}

#[cfg(test)]
mod tests {
    use longshore_job::Document;
    use serde_json::{Value, json};

    use super::*;

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            cases: 1000,
            ..Default::default()
        })]

        #[test]
        fn any_text_reads_back(text in "[-a1:#'\", \n\t\\[{$?\\\\]{0,6}|(?s:.){0,12}") {
            let maps = vec![Map::block().with("k", &text)];
            let mut inner = Map::block().with("list", vec![&text, &text]).with("maps", maps);
            inner.set_beside("one", &text, &text);
            let file = tempfile::NamedTempFile::new().unwrap();
            let yaml = Map::default().with(&text, inner).document(std::slice::from_ref(&text));
            std::fs::write(&file, &yaml).unwrap();
            let expected = json!({&text: {"list": [text, text], "maps": [{"k": text}], "one": text}});
            assert_eq!(Document::read_as::<Value>(file.path()).unwrap(), expected, "{yaml}");
        }
    }
}
