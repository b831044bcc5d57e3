//! What may come next in an expression.

use longshore_expr::functions;
use longshore_job::{Document, Outline};
use longshore_model::Result;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ServerState;
use crate::api::routes;
use crate::sequence::{Common, step_types};

const OPERATORS: [(&str, &str); 20] = [
    ("+", "plus"),
    ("-", "minus"),
    ("*", "times"),
    ("/", "divided by"),
    ("||", "joins text"),
    ("=", "equals"),
    ("<>", "differs from"),
    ("<", "is less than"),
    ("<=", "is at most"),
    (">", "is more than"),
    (">=", "is at least"),
    ("And", "both hold"),
    ("Or", "either holds"),
    ("Is Null", "has no value"),
    ("Is Not Null", "has a value"),
    ("In", "is one of a list"),
    ("Between", "is within two bounds"),
    ("Like", "matches a pattern"),
    ("Then", "follows the condition of an If"),
    ("Else", "follows the value of a Then"),
];
const WORDS_BEFORE_A_VALUE: [&str; 10] = ["if", "then", "else", "and", "or", "not", "is", "in", "between", "like"];
const OF_A_TRANSFORM: [&str; 5] = ["@INROWNUM", "@OUTROWNUM", "@ITERATION", "@PARTITIONNUM", "@NUMPARTITIONS"];

routes! {
    POST "suggest": Suggest => Suggestions;
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suggest {
    /// The file's text, up to the cursor and from there on.
    before: String,
    after: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Suggestions {
    /// The start of a word before the cursor, which an item replaces.
    typed: String,
    /// Set where a column of this stage's input may come next.
    columns_of: Option<String>,
    items: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
struct Item {
    text: String,
    kind: String,
    detail: String,
}

fn item(text: impl Into<String>, kind: &str, detail: impl Into<String>) -> Item {
    Item { text: text.into(), kind: kind.to_owned(), detail: detail.into() }
}

/// Whether the option that `path` leads to takes an expression.
fn is_expression(schema: &Value, path: &[&str]) -> bool {
    let alternatives = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let inner = match path.split_first() {
        Some((key, rest)) => (schema["properties"].get(key).or(schema.get("additionalProperties")), rest),
        None => (schema["properties"].get("value"), path),
    };
    (path.is_empty() && schema["contentMediaType"].is_string())
        || alternatives.chain(schema.get("items")).any(|own| is_expression(own, path))
        || inner.0.is_some_and(|own| is_expression(own, inner.1))
}

/// The word that is being typed, and whether a value is due there rather than an operator. `None` inside a string.
fn what_is_due(before: &str) -> Option<(&str, bool)> {
    let quote = |open: Option<char>, own: char| {
        if open == Some(own) { None } else { open.or("'\"".contains(own).then_some(own)) }
    };
    if before.chars().fold(None, quote).is_some() {
        return None;
    }
    let without_word = |text| str::trim_end_matches(text, |c: char| c.is_alphanumeric() || "_@${.".contains(c));
    let (earlier, typed) = before.split_at(without_word(before).len());
    let (start, last) = earlier.trim_end().split_at(without_word(earlier.trim_end()).len());
    let follows_a_value = match last {
        "" => start.ends_with([')', ']', '}', '\'', '"', '`']),
        word => !WORDS_BEFORE_A_VALUE.contains(&word.to_lowercase().as_str()),
    };
    Some((typed, !follows_a_value))
}

impl Suggest {
    pub(super) fn answer(self, server_state: &ServerState) -> Result<Suggestions> {
        Ok(self.suggestions(server_state).unwrap_or_default())
    }

    fn suggestions(&self, server_state: &ServerState) -> Option<Suggestions> {
        let document = Document::new("", &format!("{}{}", self.before, self.after));
        let outline = Outline::of(&document).ok()?;
        let cursor = outline.cursor(document.text(), self.before.len())?;
        // Steps may be inside each other.
        let depth = cursor.path.chunks_exact(2).take_while(|pair| ["stages", "steps"].contains(&pair[0])).count() * 2;
        let (owner, option) = cursor.path.split_at(depth);
        let kind = outline.text(&[owner, &["type"]].concat())?;
        let is_stage = owner.first()? == &"stages";
        let own = match is_stage {
            true => server_state.host.registry().find(kind).ok()?.schema,
            false => step_types().into_iter().find(|step_type| step_type.name == kind)?.schema,
        };
        let generator = || SchemaSettings::draft07().with(|own| own.inline_subschemas = true).into_generator();
        let mut schemas = [own]
            .into_iter()
            .chain((!is_stage).then_some(<Common as schemars::JsonSchema>::json_schema as fn(&mut _) -> _));
        schemas.any(|schema| is_expression(schema(&mut generator()).as_value(), option)).then_some(())?;

        let (typed, is_value_due) = what_is_due(cursor.before)?;
        let mut items = Vec::new();
        if is_value_due {
            let variables =
                [&["variables"][..], &["loop", "variables"]].map(|path| outline.keys(&[owner, path].concat()));
            items.extend(variables.into_iter().flatten().map(|name| item(name, "variable", "")));
            items.extend(
                outline.keys(&["params"]).into_iter().map(|name| item(format!("${{{name}}}"), "parameter", "")),
            );
            items.extend(outline.keys(&["functions"]).into_iter().map(|name| item(format!("{name}("), "function", "")));
            items.extend(["If", "Not"].map(|word| item(word, "operator", "")));
            items.extend(
                OF_A_TRANSFORM.into_iter().filter(|_| kind == "transform").map(|name| item(name, "variable", "")),
            );
            let named = functions::all().filter_map(|own| Some((own.names().next()?, own)));
            items.extend(named.map(|(name, own)| {
                item(format!("{name}("), "function", format!("{}. {}", own.usage(), own.description))
            }));
        } else {
            items.extend(OPERATORS.map(|(sign, meaning)| item(sign, "operator", meaning)));
        }
        items.retain(|item| item.text.to_lowercase().starts_with(&typed.to_lowercase()));
        Some(Suggestions {
            typed: typed.to_owned(),
            columns_of: owner.last().filter(|_| is_value_due && is_stage).map(|own| (*own).to_owned()),
            items,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_followed_by_an_operator_and_an_operator_by_a_value() {
        for (before, expected) in [
            ("", Some(("", true))),
            ("amount * Ro", Some(("Ro", true))),
            ("amount ", Some(("", false))),
            ("Len('é') a", Some(("a", false))),
            ("If ${day} ", Some(("", false))),
            ("a > 1.5 And ${d", Some(("${d", true))),
            ("a || 'it", None),
        ] {
            assert_eq!(what_is_due(before), expected, "{before}");
        }
    }
}
