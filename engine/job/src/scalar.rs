//! A YAML scalar, and where each part of its text stands in the file.

use longshore_model::parameters::is_plain_word;
use longshore_model::{Error, Result};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scalar {
    pub text: String,
    is_quoted: bool,
    /// Offsets in the text, each with the offset in the file. Between them, the two advance together.
    places: Vec<[usize; 2]>,
}

impl Scalar {
    /// `source` is the scalar as it is written, and starts at `start` in the file.
    pub fn new(text: String, is_quoted: bool, source: &str, start: usize) -> Self {
        let mut places = Vec::<[usize; 2]>::new();
        let mut source = source.char_indices().skip(is_quoted.into());
        // Quotes, escapes and folding only add to the source, or put one blank for another.
        for (offset, wanted) in text.char_indices() {
            let is_same = |found: char| found == wanted || (found.is_whitespace() && wanted.is_whitespace());
            let Some((at, _)) = source.find(|(_, found)| is_same(*found) || (*found == '\\' && wanted < ' ')) else {
                break;
            };
            if places.last().is_none_or(|[from, to]| to + offset - from != start + at) {
                places.push([offset, start + at]);
            }
        }
        if places.is_empty() {
            places.push([0, start]);
        }
        Self { text, is_quoted, places }
    }

    pub fn places(&self) -> &[usize] {
        self.places.as_flattened()
    }

    /// YAML takes the quotes of `status: 'OPEN'` for its own, which would turn a string into a column or a number.
    pub fn check_as_expression(&self) -> Result<()> {
        let text = self.text.as_str();
        let is_digits = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == '.' || c == '-');
        if !self.is_quoted || !(is_plain_word(text) || is_digits(text)) {
            return Ok(());
        }
        let bare = match text {
            "" => String::new(),
            _ if is_plain_word(text) => format!("{text} for the column or variable, or "),
            _ if text.parse::<f64>().is_err() => String::new(),
            _ => format!("{text} for the number, or "),
        };
        Err(Error::new(format!("YAML removes these quotes, so it is unclear whether '{text}' is a string"))
            .help(format!("write {bare}\"'{text}'\" for the string")))
    }
}

#[cfg(test)]
mod tests {
    use longshore_model::expression::Expression;

    use super::*;
    use crate::deserialize::NodeDeserializer;
    use crate::yaml::parse;

    fn expression(yaml: &str) -> Result<Expression> {
        NodeDeserializer::new(&parse(yaml, 0).unwrap().entry("e").unwrap().node, None).read()
    }

    #[test]
    fn a_place_in_an_expression_is_found_however_it_is_written() {
        for yaml in [
            "e: é + wrong",
            "e: \"a : \\\"\\t\\\" : wrong\"",
            "e: 'a : ''w'' : wrong'",
            "e: If a\n     Then wrong\n     Else c",
            "e: |\n  If a\n\n  Then wrong\n",
            "e: >-\n  If a\n  Then wrong\n",
        ] {
            let expression = expression(yaml).unwrap();
            let at = expression.text.find("wrong").unwrap();
            let (start, end) = expression.locate(Error::new(""), at..at + 5).span().unwrap();
            assert_eq!(&yaml[start..end], "wrong", "{yaml}");
        }
    }

    #[test]
    fn one_quoted_word_or_number_is_refused() {
        assert!(
            expression("e: 'OPEN'").unwrap_err().to_string().contains("OPEN for the column or variable, or \"'OPEN'\"")
        );
        assert!(["e: \"007\"", "e: ''", "e: '2026-01-31'"].iter().all(|yaml| expression(yaml).is_err()));
        assert!(
            ["e: OPEN", "e: \"'OPEN'\"", "e: '@INROWNUM'", "e: 'a - 1'"].iter().all(|yaml| expression(yaml).is_ok())
        );
    }
}
