//! A JSON array as the text that a column of PostgreSQL's arrays takes.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use longshore_model::Meaning;
use serde_json::value::RawValue;

/// PostgreSQL's own limit. A deeper array is left as it is, for the server to refuse.
const MOST_DIMENSIONS: usize = 6;

/// `texts` for a column of this `sql_type`. Only JSON arrays change, and only if that is an array's type.
pub fn fitted(texts: ArrayRef, sql_type: &str) -> ArrayRef {
    let Some((element, values)) = sql_type.strip_suffix("[]").zip(texts.as_string_opt::<i32>()) else { return texts };
    if !values.iter().flatten().any(|text| text.starts_with('[')) {
        return texts;
    }
    let has_documents = Meaning::of_type(element) == Some(Meaning::Json);
    let fit = |text: &str| literal(text, has_documents, MOST_DIMENSIONS).unwrap_or_else(|| text.to_owned());
    Arc::new(values.iter().map(|text| text.map(fit)).collect::<StringArray>())
}

/// `text` as one element in the text of an array.
pub fn quoted_element(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// `None` if `json` is no JSON array.
fn literal(json: &str, has_documents: bool, dimensions: usize) -> Option<String> {
    let element = |value: &RawValue| match value.get() {
        "null" => Some("NULL".to_owned()),
        document if has_documents => Some(quoted_element(document)),
        inner if inner.starts_with('[') => literal(inner, false, dimensions.checked_sub(1)?),
        string if string.starts_with('"') => {
            serde_json::from_str::<String>(string).ok().map(|text| quoted_element(&text))
        }
        other => Some(quoted_element(other)),
    };
    let elements = serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(element);
    Some(format!("{{{}}}", elements.collect::<Option<Vec<_>>>()?.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_element_stays_one_value() {
        let of = |json, has_documents| literal(json, has_documents, MOST_DIMENSIONS);
        assert_eq!(
            of(r#"["a,b", "NULL", null, "\"\\", 1.50]"#, false).unwrap(),
            r#"{"a,b","NULL",NULL,"\"\\","1.50"}"#
        );
        assert_eq!(of("[[1], [2]]", false).unwrap(), r#"{{"1"},{"2"}}"#);
        assert_eq!(of(r#"["a", [1]]"#, true).unwrap(), r#"{"\"a\"","[1]"}"#);
        assert_eq!(of("[2:3]={1,2}", false), None);
        assert_eq!(of(&format!("{}{}", "[".repeat(99), "]".repeat(99)), false), None);
    }
}
