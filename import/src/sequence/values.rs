//! The expressions of a sequence, and what they know of its activities.

use std::collections::HashMap;

use longshore_model::DataType;

use super::Sequence;
use super::activities::listed_items;
use crate::draft::{Attempt, Checked, Dialect, Piece, Term, Vocabulary, literal, pieces};
use crate::yaml::Map;

const STATUSES: [(&str, &str); 5] = [
    ("DSJS.RUNOK", "1"),
    ("DSJS.RUNWARN", "2"),
    ("DSJS.RUNFAILED", "3"),
    ("DSJS.CRASHED", "96"),
    ("DSJS.STOPPED", "97"),
];

/// DataStage's number for how a job ended.
pub fn status_function() -> Map {
    let value = "If status = 'ok' Then 1 Else If status = 'warnings' Then 2 Else If status = 'failed' Then 3 Else 97";
    let function = Map::block().with("params", Map::default().with("status", "text")).with("value", value);
    Map::block().with("JobStatus", function)
}

impl Sequence<'_, '_> {
    /// As in `Activity.$ReturnValue`.
    fn term(&self, name: &str) -> Option<(String, DataType)> {
        if let Some((_, number)) = STATUSES.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)) {
            return Some(((*number).to_owned(), DataType::Integer));
        }
        // In a command's output, a field mark stands for the end of a line.
        if ["@FM", "@AM"].contains(&name) {
            return Some(("Char(10)".to_owned(), DataType::Text));
        }
        let (activity, field) = name.split_once('.')?;
        let at = *self.places.get(activity)?;
        let (stage, value) = (&self.stages[at], |field: &str| format!("${{{}.{field}}}", self.names[at]));
        Some(match (field, stage.kind.as_str()) {
            ("$JobStatus", _) => (format!("JobStatus({})", value("status")), DataType::Integer),
            ("$JobName", _) => (literal(stage.properties.text("Jobname")), DataType::Text),
            ("$ReturnValue", "CExecCommandActivity" | "CWaitFileActivity") => (value("exit_status"), DataType::Integer),
            ("$ReturnValue" | "$CommandOutput", _) => (value("output"), DataType::Text),
            ("$Counter", _) if listed_items(&stage.properties).is_some() => (value("item"), DataType::Text),
            ("$Counter", _) => (value("item"), DataType::BigInt),
            ("$ErrMessage", _) => (value("error"), DataType::Text),
            ("$ErrSource", _) => (value("step"), DataType::Text),
            (_, "CUserVarsActivity") if !field.contains('$') => (value(field), DataType::Text),
            _ => return None,
        })
    }

    pub(super) fn expression(&mut self, source: &str, target: DataType) -> Attempt<Checked> {
        let names = source.split(|c: char| !c.is_alphanumeric() && !"_$.@".contains(c));
        let terms: HashMap<_, _> = names.filter_map(|name| Some((name, self.term(name)?))).collect();
        let find = |name: &str| terms.get(name).map(|(text, data_type)| Term::Value(text.clone(), *data_type));
        let checked =
            self.draft.expression(source, &Vocabulary { dialect: Dialect::Sequence, find: &find }, Some(target))?;
        self.tests_status |= checked.text.contains("JobStatus(");
        Ok(checked)
    }

    pub(super) fn condition(&mut self, source: &str) -> Attempt<String> {
        self.expression(source, DataType::Boolean).map(|own| own.text)
    }

    /// The `${...}` for what a `#Name#` names.
    pub(super) fn reference(&mut self, name: &str) -> Attempt<String> {
        match self.term(name).filter(|(own, _)| own.starts_with("${")) {
            Some((own, _)) => Ok(own),
            None => self.draft.parameter(name).map(|(own, _)| own),
        }
    }

    pub(super) fn template(&mut self, text: &str) -> Attempt<String> {
        let piece = |piece| match piece {
            Piece::Text(text) => self.draft.template(text),
            Piece::Reference(name) => self.reference(name),
        };
        pieces(text).into_iter().map(piece).collect()
    }
}

/// An expression as an option has it, if it is one constant or one reference.
pub fn as_template(expression: &str) -> Option<&str> {
    let constant =
        expression.strip_prefix('\'').and_then(|own| own.strip_suffix('\'')).filter(|own| !own.contains('\''));
    let is_reference = expression.starts_with("${") && expression.find('}') == Some(expression.len() - 1);
    constant.or((is_reference || expression.parse::<i64>().is_ok()).then_some(expression))
}
