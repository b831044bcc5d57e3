//! Keeping the values of secret parameters, and anything that looks like a password, out of what is stored or sent.

use longshore_job::Arguments;
use longshore_model::names;
use longshore_model::secret::{mask, names_a_secret};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const COVER: &str = "***";
/// Covering a shorter value everywhere would garble the text, and give the value away.
pub const SHORTEST: usize = 4;

/// Keys of JSON whose texts are the job's names and our own words, which are read back.
const UNCOVERED: [&str; 10] = ["name", "key", "job", "stage", "from", "to", "port", "type", "status", "started_at"];

/// The longest first, so that none is left half covered.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// With those among `parameters`, also line by line, as JSON and SQL spell them, and as a message cuts them short.
    pub fn and(mut self, parameters: &Arguments) -> Self {
        for (_, value) in parameters.iter().filter(|(name, _)| names_a_secret(name)) {
            let quoted = [Value::from(value.as_str()).to_string(), names::quote_value(value)];
            let quoted = quoted.iter().filter_map(|own| own.trim_end_matches('.').strip_prefix('"')?.strip_suffix('"'));
            let in_sql = [value.replace('\'', "''"), value.replace('\'', "''").replace('\\', "\\\\")];
            let forms = value.lines().map(str::trim).chain([value.as_str()]).chain(quoted);
            let forms = forms.chain(in_sql.iter().map(String::as_str));
            self.0.extend(forms.filter(|own| own.len() >= SHORTEST).map(str::to_owned));
        }
        self.0.sort_by_key(|own| std::cmp::Reverse(own.len()));
        self.0.dedup();
        self
    }

    pub fn cover(&self, text: &str) -> String {
        mask(&self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, COVER))).into_owned()
    }

    pub fn cover_parameter(&self, name: &str, value: &str) -> String {
        if names_a_secret(name) { COVER.to_owned() } else { self.cover(value) }
    }

    /// As JSON, with each text in it covered.
    pub fn cover_all(&self, document: &impl Serialize) -> Value {
        let mut document = serde_json::to_value(document).unwrap_or_default();
        let mut rest = vec![&mut document];
        while let Some(value) = rest.pop() {
            match value {
                Value::String(text) => *text = self.cover(text),
                Value::Array(items) => rest.extend(items),
                Value::Object(entries) => {
                    let is_ours = |key: &str, own: &Value| own.is_string() && UNCOVERED.contains(&key);
                    rest.extend(entries.iter_mut().filter(|(key, own)| !is_ours(key, own)).map(|(_, own)| own));
                }
                _ => {}
            }
        }
        document
    }
}
