//! A Filter's where clause, in which NULL is a value below or above all others.

use super::expression::Word;
use super::{Attempt, Gap};

/// Makes each comparison of a column that may be NULL true or false, as the Filter stage does.
pub fn with_nulls_in_order(words: Vec<Word>, nulls_last: bool) -> Attempt<Vec<Word>> {
    let is = |word: &Word, keyword: &str| word.text.eq_ignore_ascii_case(keyword);
    let is_negated = words.windows(2).any(|pair| is(&pair[1], "not") && !is(&pair[0], "is"))
        || words.first().is_some_and(|own| is(own, "not"));
    let mut done = Vec::<Word>::new();
    for mut word in words {
        if done.last().is_some_and(|sign| sign.text == "-") && word.text.starts_with(|c: char| c.is_ascii_digit()) {
            word = done.pop().map_or(word.text.clone(), |sign| sign.text + &word.text).into();
        }
        let [.., left, sign] = done.as_slice() else {
            done.push(word);
            continue;
        };
        if is(sign, "like") && word.text.contains(['.', '*', '^', '[', '+', '?', '|', '\\']) {
            return Err(Gap::new("a pattern in a Filter", "it may be a regular expression"));
        }
        let is_comparison = sign.text.chars().all(|c| "<>=!".contains(c));
        if !is_comparison || !(left.may_be_null || word.may_be_null) || word.text == "-" {
            done.push(word);
            continue;
        }
        let holds = |less: bool| sign.text.contains(['!', if less != nulls_last { '<' } else { '>' }]);
        let a = &left.text;
        let b = &word.text;
        let plain = format!("{} {} {}", left.text, sign.text, word.text);
        let guarded = |column: &String, if_null: bool| match if_null {
            true => format!("({column} is null or {plain})"),
            false if is_negated => format!("({column} is not null and {plain})"),
            false => plain.clone(),
        };
        let text = match (left.may_be_null, word.may_be_null) {
            (true, false) => guarded(a, holds(true)),
            (false, _) => guarded(b, holds(false)),
            (true, true) => {
                let both = sign.text.contains('=') && sign.text != "!=";
                let first = holds(true);
                let second = holds(false);
                format!(
                    "(If {a} is null Then (If {b} is null Then {both} Else {first}) \
                     Else If {b} is null Then {second} Else {plain})"
                )
            }
        };
        let follows_a_blank = left.follows_a_blank;
        done.truncate(done.len() - 2);
        done.push(Word { follows_a_blank, ..text.into() });
    }
    Ok(done)
}

impl From<String> for Word {
    fn from(text: String) -> Self {
        Self { text, follows_a_blank: true, may_be_null: false }
    }
}
