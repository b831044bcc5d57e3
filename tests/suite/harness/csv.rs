//! A strict reader of the CSV that the product writes. Unlike most, it tells NULL from the empty string.

use super::database::Row;

pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Row>,
}

impl Table {
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let mut rest = text;
        let mut rows = Vec::new();
        let mut row = Row::new();
        while !rest.is_empty() || !row.is_empty() {
            let Some((value, end, after)) = field(rest) else { panic!("not RFC 4180 at {:?}", format!("{rest:.40}")) };
            row.push(value);
            if end == '\n' {
                rows.push(std::mem::take(&mut row));
            }
            rest = after;
        }
        assert!(!rows.is_empty(), "there is no header");
        let header: Vec<_> = rows.remove(0).into_iter().map(Option::unwrap_or_default).collect();
        assert!(rows.iter().all(|row| row.len() == header.len()), "not every row has the columns {header:?}");
        Self { header, rows }
    }

    /// The rows with only these columns.
    #[track_caller]
    pub fn select(&self, names: &[impl AsRef<str>]) -> Vec<Row> {
        let position = |name: &str| {
            let found = self.header.iter().position(|column| column == name);
            found.unwrap_or_else(|| panic!("no column {name:?} in {:?}", self.header))
        };
        let positions: Vec<_> = names.iter().map(|name| position(name.as_ref())).collect();
        self.rows.iter().map(|row| positions.iter().map(|&at| row[at].clone()).collect()).collect()
    }

    #[track_caller]
    pub fn texts(&self, name: &str) -> Vec<String> {
        self.select(&[name]).concat().into_iter().map(|value| value.expect("a value is NULL")).collect()
    }

    #[track_caller]
    pub fn integers(&self, name: &str) -> Vec<i64> {
        self.texts(name).iter().map(|value| value.parse().unwrap()).collect()
    }
}

/// The first field, the comma or newline that ends it, and the text after that.
fn field(text: &str) -> Option<(Option<String>, char, &str)> {
    let (value, rest) = match text.strip_prefix('"') {
        Some(inside) => {
            let mut close = inside.find('"')?;
            while inside[close + 1..].starts_with('"') {
                close += 2 + inside[close + 2..].find('"')?;
            }
            (Some(inside[..close].replace("\"\"", "\"")), &inside[close + 1..])
        }
        None => {
            let (bare, rest) = text.split_at(text.find([',', '\n', '"'])?);
            ((!bare.is_empty()).then(|| bare.to_owned()), rest)
        }
    };
    let end = rest.chars().next().filter(|end| matches!(end, ',' | '\n'))?;
    Some((value, end, &rest[1..]))
}

/// Names the first difference, because whole lists of rows can be too long to read.
#[track_caller]
pub fn assert_same_rows<T: PartialEq + std::fmt::Debug>(got: &[T], expected: &[T]) {
    if let Some(at) = (0..got.len().max(expected.len())).find(|&at| got.get(at) != expected.get(at)) {
        let show = |rows: &[T]| rows.get(at).map_or("no such row".to_owned(), |row| format!("{row:?}"));
        let counts = format!("got {} rows, expected {}", got.len(), expected.len());
        panic!("{counts}; row {} is\n     {:.1000}\nnot  {:.1000}", at + 1, show(got), show(expected));
    }
}
