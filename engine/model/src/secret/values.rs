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
    /// Adds a value: whole and line by line, as JSON, SQL, URLs and ODBC strings escape it, and as a message cuts it.
    pub fn add(&mut self, value: &str) {
        let mut spellings = vec![value.to_owned(), value.replace('\'', "''"), value.replace('}', "}}")];
        spellings.push(value.replace('\'', "''").replace('\\', "\\\\"));
        spellings.extend(address::encodings(value));
        for quoted in [Value::from(value).to_string(), names::quote_value(value)] {
            let inner = quoted.trim_end_matches('.').strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            spellings.extend(inner.map(str::to_owned));
        }
        spellings.extend(value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST).map(str::to_owned));
        self.extend(Self { spellings });
    }

    pub fn extend(&mut self, other: Self) {
        self.spellings.extend(other.spellings.into_iter().filter(|spelling| !spelling.is_empty()));
        self.spellings.sort_by_cached_key(|spelling| (Reverse(spelling.len()), spelling.clone()));
        self.spellings.dedup();
    }

    /// `text` without these values, and without anything that looks like a password.
    pub fn mask(&self, text: &str) -> String {
        mask(&self.mask_values(text, |_| MASK.to_owned())).into_owned()
    }

    /// `text` with each of these values replaced by `cover(value)`.
    pub fn mask_values(&self, text: &str, cover: impl Fn(&str) -> String) -> String {
        let mut masked = text.to_owned();
        for spelling in self.spellings.iter().filter(|spelling| text.contains(*spelling)) {
            if spelling.len() >= SHORTEST {
                masked = masked.replace(spelling, &cover(spelling));
                continue;
            }
            for quote in ['\'', '"'] {
                masked =
                    masked.replace(&format!("{quote}{spelling}{quote}"), &format!("{quote}{}{quote}", cover(spelling)));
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
