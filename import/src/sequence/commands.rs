//! Execute Command. DataStage pastes values into the command line; here they reach the shell as variables.

use longshore_model::parameters::escape;

use super::Sequence;
use crate::draft::{Attempt, Gap, Piece, pieces};
use crate::naming::word;
use crate::properties::Properties;
use crate::yaml::Map;

/// The quote that is open after `text`.
fn open_quote(mut quote: Option<char>, text: &str) -> Option<char> {
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        match (quote, c) {
            (None | Some('"'), '\\') => _ = characters.next(),
            (None, '\'' | '"') => quote = Some(c),
            (Some(own), _) if own == c => quote = None,
            _ => {}
        }
    }
    quote
}

impl Sequence<'_, '_> {
    pub(super) fn command(&mut self, given: &Properties) -> Attempt<Map> {
        let program = given.filled("Path").or_else(|| given.resembling(&["command"]));
        let program = program.ok_or_else(|| Gap::new("an activity without a command", ""))?;
        let line = [program, given.resembling(&["param", "argument"]).unwrap_or_default()].join(" ");
        let mut script = String::new();
        let mut variables = Map::default();
        let mut quote = None;
        for piece in pieces(line.trim()) {
            match piece {
                Piece::Text(text) => {
                    quote = open_quote(quote, text);
                    script += text;
                }
                Piece::Reference(name) => {
                    // The prefix keeps it apart from PATH and its likes.
                    let variable = format!("DS_{}", word(name).replace(|c: char| !c.is_ascii(), "_"));
                    if !variables.has(&variable) {
                        variables.set(&variable, self.reference(name)?);
                    }
                    script += &match quote {
                        None => format!("\"${variable}\""),
                        Some('"') => format!("${{{variable}}}"),
                        Some(_) => format!("'\"${variable}\"'"),
                    };
                    self.draft.note("Each value is one word to the shell, whatever it holds.");
                }
            }
        }
        let run = vec!["sh".to_owned(), "-c".to_owned(), escape(&script)];
        Ok(Map::block().with("type", "command").with("run", run).with("env", variables))
    }
}
