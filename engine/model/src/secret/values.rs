//! Secrets whose values are known, and which are therefore found wherever they stand.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{MASK, mask};
use crate::{address, names};

/// Masking a shorter value everywhere would garble the text, and so give the value away. It is masked only in quotes.
const SHORTEST: usize = 4;

/// Keys of JSON whose texts are the job's names and our own words, which are read back.
const UNMASKED_KEYS: [&str; 10] = ["name", "key", "job", "stage", "from", "to", "port", "type", "status", "started_at"];

/// It has no `Debug`, so that it cannot be printed by mistake.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets {
    /// Each way in which a secret may be written. The longest comes first, so that none is left half masked.
    spellings: Vec<String>,
}

impl Secrets {
    /// Adds a value: whole and line by line, as JSON, SQL, URLs, ODBC strings and Python escape it, and as a message
    /// quotes those.
    pub fn add(&mut self, value: &str) {
        let mut spellings = vec![value.to_owned(), value.replace('\'', "''"), value.replace('}', "}}")];
        spellings.push(value.replace('\'', "''").replace('\\', "\\\\"));
        spellings.push(value.replace('\\', "\\\\").replace('\'', "\\'"));
        // MariaDB gets such a value in hexadecimal.
        spellings.extend(value.contains(['\\', '\0']).then(|| hex::encode(value)));
        spellings.extend(address::encodings(value));
        spellings.push(value.replace(|c: char| c.is_control() && c != '\n', " "));
        let mut all_quoted: Vec<_> = spellings.iter().map(|text_format| format!("{text_format:?}")).collect();
        let json = Value::from(value).to_string();
        let in_ascii = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        all_quoted.extend([json.encode_utf16().map(in_ascii).collect(), json]);
        for quoted in all_quoted {
            let inner = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            spellings.extend(inner.map(str::to_owned));
        }
        spellings.extend(value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST).map(str::to_owned));
        self.extend(Self { spellings });
    }

    pub fn extend(&mut self, other: Self) {
        self.spellings.extend(other.spellings.into_iter().filter(|text_format| !text_format.is_empty()));
        self.spellings.sort_by_cached_key(|text_format| (Reverse(text_format.len()), text_format.clone()));
        self.spellings.dedup();
    }

    /// `text` without these values, and without anything that looks like a password.
    pub fn mask(&self, text: &str) -> String {
        mask(&self.mask_values(text, |_| MASK.to_owned())).into_owned()
    }

    /// `text` for a message. It is masked before it is cut short and escaped.
    pub fn quote(&self, text: &str) -> String {
        names::quote_value(&self.mask(text))
    }

    /// The length of the longest start of a secret that `text` ends with.
    fn start_at_end_of(&self, text: &str) -> Option<usize> {
        let is_at_end = |start: &&str| {
            text.strip_suffix(*start).is_some_and(|before| start.len() >= SHORTEST || before.ends_with('\''))
        };
        let starts = self
            .spellings
            .iter()
            .flat_map(|text_format| (1..=text_format.len()).filter_map(move |length| text_format.get(..length)));
        starts.filter(is_at_end).map(str::len).max()
    }

    /// Code that quotes a value need not know the run's secrets, and so may have cut through one.
    fn mask_cut_values(&self, text: &str, cover: impl Fn(&str) -> String) -> String {
        let mut masked = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once(names::CUT) {
            let (kept, start) = before.split_at(before.len() - self.start_at_end_of(before).unwrap_or(0));
            masked += kept;
            if !start.is_empty() {
                masked += &cover(start);
            }
            masked += names::CUT;
            rest = after;
        }
        masked + rest
    }

    /// `text` with each of these values replaced by `cover(value)`.
    pub fn mask_values(&self, text: &str, cover: impl Fn(&str) -> String) -> String {
        let mut masked = self.mask_cut_values(text, &cover);
        for text_format in self.spellings.iter().filter(|text_format| text.contains(*text_format)) {
            if text_format.len() >= SHORTEST {
                masked = masked.replace(text_format, &cover(text_format));
                continue;
            }
            for quote in ['\'', '"'] {
                masked = masked
                    .replace(&format!("{quote}{text_format}{quote}"), &format!("{quote}{}{quote}", cover(text_format)));
            }
        }
        masked
    }

    /// The document as JSON, with each text in it masked.
    pub fn mask_all(&self, document: &impl Serialize) -> Value {
        let mut document = serde_json::to_value(document).unwrap_or_default();
        let mut rest = vec![&mut document];
        while let Some(value) = rest.pop() {
            match value {
                Value::String(text) => *text = self.mask(text),
                Value::Array(items) => rest.extend(items),
                Value::Object(entries) => {
                    let is_ours = |key: &str, value: &Value| value.is_string() && UNMASKED_KEYS.contains(&key);
                    rest.extend(entries.iter_mut().filter(|(key, value)| !is_ours(key, value)).map(|(_, value)| value));
                }
                _ => {}
            }
        }
        document
    }
}

impl<'a> FromIterator<&'a str> for Secrets {
    fn from_iter<I: IntoIterator<Item = &'a str>>(values: I) -> Self {
        let mut secrets = Self::default();
        for value in values {
            secrets.add(value);
        }
        secrets
    }
}
