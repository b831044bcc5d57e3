//! The user's SQL. DataStage pastes a parameter's text into it; here that is a value wherever it can be.

use longshore_model::parameters::escape;

use super::references::leading_reference;
use super::{Attempt, Draft, Piece, pieces};
use crate::model::Stage;

const BOUND: &str = "ORCHESTRATE.";

fn is_in_a_name(c: char) -> bool {
    c.is_alphanumeric() || "_$.".contains(c)
}

impl Draft<'_> {
    /// With `:column` for `ORCHESTRATE.column`.
    pub fn sql(&mut self, text: &str) -> Attempt<String> {
        let mut sql = String::new();
        let mut rest = text.trim();
        while let Some(first) = rest.chars().next() {
            let through =
                |skip: usize, end: &str| rest[skip..].find(end).map_or(rest.len(), |at| skip + at + end.len());
            let follows_a_name = sql.ends_with(is_in_a_name) || sql.ends_with('}');
            let length = if rest.starts_with("--") || rest.starts_with("/*") {
                let length = through(2, if first == '-' { "\n" } else { "*/" });
                sql += &rest[..length];
                length
            } else if first == '\'' {
                let mut length = through(1, "'");
                while rest[length..].starts_with('\'') {
                    length = through(length + 1, "'");
                }
                sql += &self.sql_text(&rest[..length])?;
                length
            } else if let Some(name) = leading_reference(rest).filter(|name| !follows_a_name || self.is_parameter(name))
            {
                let length = name.len() + 2;
                let is_part = follows_a_name || rest[length..].starts_with(|c| is_in_a_name(c) || c == '#' || c == '"');
                sql += &self.parameter(name)?.0;
                self.parameters.make_verbatim(&self.outer_name(name), is_part);
                length
            } else if !follows_a_name && rest.get(..BOUND.len()).is_some_and(|own| own.eq_ignore_ascii_case(BOUND)) {
                let after = &rest[BOUND.len()..];
                let name = after.split(|c: char| !c.is_alphanumeric() && !"_$#".contains(c)).next().unwrap_or_default();
                sql += &if name.contains('#') { format!(":\"{name}\"") } else { format!(":{name}") };
                BOUND.len() + name.len()
            } else {
                sql += if rest.starts_with("${") { "$$" } else { &rest[..first.len_utf8()] };
                first.len_utf8()
            };
            rest = &rest[length..];
        }
        Ok(sql)
    }

    fn is_parameter(&mut self, name: &str) -> bool {
        self.parameters.has(&self.outer_name(name))
    }

    /// A constant in its quotes.
    fn sql_text(&mut self, quoted: &str) -> Attempt<String> {
        let Some(inner) = quoted.strip_prefix('\'').and_then(|own| own.strip_suffix('\'')) else {
            return Ok(escape(quoted));
        };
        // Each with whether it goes between quotes.
        let mut parts = Vec::<(String, bool)>::new();
        for piece in pieces(inner) {
            let (text, is_text) = match piece {
                Piece::Text(text) => (escape(text), true),
                Piece::Reference(name) => match self.parameter(name) {
                    Ok((reference, _)) => (reference, self.parameters.is_bare_in_sql(&self.outer_name(name))),
                    Err(_) => (format!("#{name}#"), true),
                },
            };
            match parts.last_mut() {
                Some((last, true)) if is_text => *last += &text,
                _ => parts.push((text, is_text)),
            }
        }
        let parts: Vec<_> =
            parts.into_iter().map(|(own, is_text)| if is_text { format!("'{own}'") } else { own }).collect();
        let may_be_any = |stage: &Stage| ["ODBCConnectorPX", "JDBCConnectorPX"].contains(&stage.kind.as_str());
        if parts.len() > 1 && self.stage.is_some_and(may_be_any) {
            self.note("A parameter is joined to its text by ||. For MariaDB, MySQL or SQL Server, write concat().");
        }
        Ok(match parts.as_slice() {
            [] => "''".to_owned(),
            [one] => one.clone(),
            _ => format!("({})", parts.join(" || ")),
        })
    }
}
