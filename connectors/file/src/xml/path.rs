//! The part of XPath that can say where a value is, both to read it and to write it.

use std::fmt::{self, Display};

use indexmap::IndexMap;
use longshore_model::{Error, Result};

use super::{MOST_DEPTH, is_allowed};

pub type Namespaces = IndexMap<String, String>;
pub const DEFAULT: &str = "default";
const XML: &str = "http://www.w3.org/XML/1998/namespace";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name {
    prefix: Option<String>,
    pub local: String,
    /// When it is read, `None` is any.
    pub namespace: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Test {
    /// Among those of its name, from 1.
    Position(usize),
    Attribute(Name, String),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Step {
    pub name: Name,
    pub test: Option<Test>,
}

#[derive(Clone, Default)]
pub struct Path {
    pub is_absolute: bool,
    /// How often it starts with `..`.
    pub ups: usize,
    pub steps: Vec<Step>,
    pub attribute: Option<Name>,
}

/// As XML 1.0 has them, less the colon.
fn is_name(text: &str) -> bool {
    let may_start = |c| {
        matches!(c, 'A'..='Z' | 'a'..='z' | '_' | 'À'..='Ö' | 'Ø'..='ö' | 'ø'..='\u{2ff}' | '\u{370}'..='\u{37d}' | '\u{37f}'..='\u{1fff}')
            || matches!(c, '\u{2c00}'..='\u{2fef}' | '\u{3001}'..='\u{d7ff}' | '\u{f900}'..='\u{fdcf}' | '\u{10000}'..='\u{effff}')
    };
    text.starts_with(may_start)
        && text.chars().all(|c| may_start(c) || matches!(c, '0'..='9' | '-' | '.' | '·' | '\u{300}'..='\u{36f}'))
}

pub fn check_namespaces(namespaces: &Namespaces) -> Result<()> {
    let is_wrong = |(prefix, uri): &(&String, &String)| {
        !is_name(prefix) || prefix.starts_with("xml") || uri.is_empty() || !uri.chars().all(is_allowed)
    };
    let wrong = namespaces.iter().find(is_wrong);
    wrong.map_or(Ok(()), |(prefix, _)| {
        Err(Error::new(format!("{prefix:?} cannot be the prefix of this namespace")).at(prefix).at("namespaces"))
    })
}

impl Name {
    fn parse(text: &str, is_element: bool, namespaces: &Namespaces) -> Result<Self> {
        let (prefix, local) = text.split_once(':').map_or((None, text), |(prefix, local)| (Some(prefix), local));
        if !is_name(local) || text == "xmlns" {
            let help = "write paths such as name, @id, address/city, phone[2], phone[@type='home'] or ../@date";
            return Err(Error::new(format!("{text:?} is not a name in XML")).help(help));
        }
        let unknown =
            |prefix| Error::new(format!("the prefix {prefix:?} has no namespace")).help("add it to `namespaces`");
        let namespace = match prefix {
            Some("xml") => Some(XML.to_owned()),
            Some(prefix) => {
                Some(namespaces.get(prefix).filter(|_| prefix != DEFAULT).ok_or_else(|| unknown(prefix))?.clone())
            }
            None => namespaces.get(DEFAULT).filter(|_| is_element).cloned(),
        };
        Ok(Self { prefix: prefix.map(str::to_owned), local: local.to_owned(), namespace })
    }

    pub fn matches(&self, namespace: &str, local: &str) -> bool {
        self.local == local && self.namespace.as_ref().is_none_or(|own| own == namespace)
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.prefix.iter().try_for_each(|prefix| write!(f, "{prefix}:"))?;
        f.write_str(&self.local)
    }
}

impl Step {
    /// An element that is named by `text` and nothing more.
    pub fn plain(text: &str, namespaces: &Namespaces) -> Result<Self> {
        Ok(Self { name: Name::parse(text, true, namespaces)?, test: None })
    }

    fn parse(text: &str, namespaces: &Namespaces) -> Result<Self> {
        let Some((name, test)) = text.strip_suffix(']').and_then(|text| text.split_once('[')) else {
            return Self::plain(text, namespaces);
        };
        let value = |quoted: &str| {
            ['\'', '"'].into_iter().find_map(|quote| {
                quoted
                    .strip_prefix(quote)?
                    .strip_suffix(quote)
                    .filter(|value| !value.contains(quote))
                    .map(str::to_owned)
            })
        };
        let equality = test.trim().strip_prefix('@').and_then(|test| test.split_once('='));
        let test =
            match (test.trim().parse(), equality.and_then(|(name, quoted)| Some((name.trim(), value(quoted.trim())?))))
            {
                (Ok(position @ 1..), _) => Test::Position(position),
                (_, Some((name, value))) if value.chars().all(is_allowed) => {
                    Test::Attribute(Name::parse(name, false, namespaces)?, value)
                }
                _ => {
                    return Err(Error::new(format!("[{test}] is no test that Longshore knows"))
                        .help("write a position such as [2], or [@name='value']"));
                }
            };
        Ok(Self { test: Some(test), ..Self::plain(name, namespaces)? })
    }
}

impl Path {
    pub fn parse(text: &str, namespaces: &Namespaces) -> Result<Self> {
        let text = text.trim();
        let mut is_in_test = false;
        let mut path = Self { is_absolute: text.starts_with('/'), ..Self::default() };
        let parts = text.strip_prefix('/').unwrap_or(text).split(|character| {
            is_in_test = character == '[' || (is_in_test && character != ']');
            character == '/' && !is_in_test
        });
        for part in parts {
            match (part, part.strip_prefix('@')) {
                _ if path.attribute.is_some() => return Err(Error::new(format!("{text} goes on after an attribute"))),
                _ if path.steps.len() + path.ups >= MOST_DEPTH => {
                    return Err(Error::new(format!("a path has at most {MOST_DEPTH} steps")));
                }
                ("." | "text()", _) => {}
                ("..", _) if path.steps.is_empty() && !path.is_absolute => path.ups += 1,
                (_, Some(name)) => path.attribute = Some(Name::parse(name, false, namespaces)?),
                _ => path.steps.push(Step::parse(part, namespaces)?),
            }
        }
        Ok(path)
    }

    /// The option `row`.
    pub fn of_row(text: &str, namespaces: &Namespaces) -> Result<Self> {
        match Self::parse(text.strip_prefix("//").unwrap_or(text), namespaces) {
            Ok(path) if path.steps.is_empty() || path.ups > 0 || path.attribute.is_some() => {
                Err(Error::new(format!("{text} is not the path of an element")))
            }
            path => path,
        }
        .map_err(|error| error.at("row"))
    }

    /// An entry of the option `paths`, made relative to the row.
    pub fn of_column(column: &str, text: &str, row: Option<&Self>, namespaces: &Namespaces) -> Result<Self> {
        let row = row.filter(|row| row.is_absolute).map(|row| &row.steps);
        let relative = |mut path: Self| {
            if path.is_absolute {
                let row = row.ok_or_else(|| Error::new("a path from the root needs a `row` that starts there too"))?;
                let shared = row.iter().zip(&path.steps).take_while(|(row, own)| row == own).count();
                path =
                    Self { is_absolute: false, ups: row.len() - shared, steps: path.steps.split_off(shared), ..path };
            }
            match row.is_some_and(|row| path.ups >= row.len()) {
                true => Err(Error::new(format!("{text} is outside the root element of `row`"))),
                false => Ok(path),
            }
        };
        Self::parse(text, namespaces).and_then(relative).map_err(|error| error.at(column).at("paths"))
    }
}
