//! `#Name#`, by which a property refers to a parameter.

use longshore_model::parameters::escape;

use super::{Attempt, Draft, Gap};

#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Text(&'a str),
    Reference(&'a str),
}

/// The name in a reference that starts `text`.
pub fn leading_reference(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('#')?;
    let length = rest.find(|c: char| !c.is_alphanumeric() && !"_$.".contains(c))?;
    let is_name = rest[length..].starts_with('#') && rest.starts_with(|c: char| c.is_alphabetic() || "_$".contains(c));
    is_name.then(|| &rest[..length])
}

/// The parameter, if `text` is nothing but a reference to it.
pub fn sole_reference(text: &str) -> Option<&str> {
    leading_reference(text).filter(|name| name.len() + 2 == text.len())
}

pub fn pieces(text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut done = 0;
    for (at, _) in text.match_indices('#') {
        if let Some(name) = Some(at).filter(|at| *at >= done).and_then(|at| leading_reference(&text[at..])) {
            pieces.extend([Piece::Text(&text[done..at]), Piece::Reference(name)]);
            done = at + name.len() + 2;
        }
    }
    pieces.push(Piece::Text(&text[done..]));
    pieces.retain(|piece| !matches!(piece, Piece::Text("")));
    pieces
}

impl Draft<'_> {
    /// The name that the parameter has in the job, which inside a shared container is another.
    pub fn outer_name(&self, name: &str) -> String {
        self.stage.and_then(|stage| stage.aliases.get(name)).map_or(name, String::as_str).to_owned()
    }

    /// As an option has it, with `${name}`.
    pub fn template(&mut self, text: &str) -> Attempt<String> {
        let parts = pieces(text);
        // A $ would undo the reference after it.
        let is_undone = |pair: &[Piece]| matches!(pair, [Piece::Text(text), _] if text.ends_with('$'));
        Gap::unless(!parts.windows(2).any(is_undone), || Gap::new("a $ before a parameter", text))?;
        let piece = |piece| match piece {
            Piece::Text(text) => Ok(escape(text)),
            Piece::Reference(name) => self.parameter(name).map(|(reference, _)| reference),
        };
        parts.into_iter().map(piece).collect()
    }

    /// With the defaults of its parameters, for `connections.yaml`. `None` if one has none.
    pub fn with_defaults(&mut self, text: &str) -> Option<String> {
        let piece = |piece| match piece {
            Piece::Text(text) => Some(text.to_owned()),
            Piece::Reference(name) => self.parameters.default_for_connection(&self.outer_name(name)),
        };
        // Each is asked, also after one that has no default.
        pieces(text).into_iter().map(piece).collect::<Vec<_>>().into_iter().collect()
    }
}
