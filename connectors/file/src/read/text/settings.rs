//! The options of a stage that reads text, checked.

use std::fmt::Display;
use std::sync::Arc;

use longshore_model::connector::Stage;
use longshore_model::context::Context;
use longshore_model::messages::Code;
use longshore_model::text::TextFormat;
use longshore_model::{Column, Error, Result};

use crate::format::Format;
use crate::read::options::{Matching, ReadFile};

#[derive(Clone)]
pub struct Settings {
    pub options: ReadFile,
    pub format: Format,
    /// What the options say. Each file may add to it.
    pub text_format: TextFormat,
    pub context: Arc<Context>,
    /// Whether the columns that the table lacks are added to it, and so need types.
    pub fills_new_columns: bool,
    stage: String,
}

impl Settings {
    pub fn new(options: &ReadFile, format: Format, stage: &Stage) -> Result<Self> {
        let text_format = options.text_format(&stage.context)?;
        if options.header == Some(false) && options.matching == Some(Matching::Name) {
            return Err(Error::new("a file without a header has no names to match").help("remove `match`").at("match"));
        }
        if options.columns.as_ref().is_some_and(|columns| columns.is_empty()) {
            return Err(Error::new("no column is named").help("name some in `columns`, or remove it").at("columns"));
        }
        let context = stage.context.clone();
        let fills_new_columns = stage.fills_new_columns;
        let stage = stage.name.clone();
        Ok(Self { options: options.clone(), format, text_format, context, fills_new_columns, stage })
    }

    pub fn has_header(&self) -> bool {
        self.options.header.unwrap_or(true)
    }

    pub fn matches_by_name(&self) -> bool {
        self.has_header() && self.options.matching != Some(Matching::Position)
    }

    pub fn declared_columns(&self) -> Option<Vec<Column>> {
        let columns = self.options.columns.as_ref()?.iter();
        Some(columns.map(|(name, kind)| Column::new(name, kind.data_type).with_nullable(kind.nullable)).collect())
    }

    /// Whether the text is JSON Lines, as XML becomes, and not delimited.
    pub fn is_json(&self) -> bool {
        matches!(self.format, Format::Jsonl | Format::Xml)
    }

    pub fn warn(&self, code: Code, warning: impl Display) {
        self.context.warnings.add(&self.stage, code, warning);
    }
}
