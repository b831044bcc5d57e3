//! What a stage says of where its columns come from.

use std::collections::HashMap;
use std::sync::Arc;

use longshore_expr::{Compiled, Input};

use super::Design;

/// The position of an input, and that of a column in it.
pub type InputColumn = (usize, usize);

/// By the positions of a port and of its column. A column with none is the first input's of that name, or on a port of
/// rejects the one at that position.
pub type Traces = HashMap<(usize, usize), ColumnLineage>;

#[derive(Clone, Default)]
pub struct ColumnLineage {
    /// Those whose values go into the column, and not those that only filter, sort or match.
    pub from: Arc<[InputColumn]>,
    /// `None` where they are passed on.
    pub how: Option<String>,
}

impl ColumnLineage {
    pub fn passed(from: impl IntoIterator<Item = InputColumn>) -> Self {
        let mut from = Vec::from_iter(from);
        from.sort_unstable();
        from.dedup();
        Self { from: from.into(), how: None }
    }

    /// From these columns of the first input.
    pub fn computed(columns: impl IntoIterator<Item = usize>, how: impl Into<String>) -> Self {
        Self::passed(columns.into_iter().map(|at| (0, at))).by(how)
    }

    /// From no link.
    pub fn made(how: impl Into<String>) -> Self {
        Self::default().by(how)
    }

    /// From the columns of the first input that an expression has.
    pub fn of(value: &Compiled) -> Self {
        let column = |input| if let Input::Column(at) = input { Some(at) } else { None };
        match value.as_column() {
            Some(at) => Self::passed([(0, at)]),
            None => Self::computed(value.origins().filter_map(column), value.text()),
        }
    }

    /// One for each of the `width` columns of an input.
    pub fn each_of(input: usize, width: usize) -> impl Iterator<Item = Self> {
        (0..width).map(move |at| Self::passed([(input, at)]))
    }

    pub fn by(self, how: impl Into<String>) -> Self {
        Self { how: Some(how.into()), ..self }
    }
}

impl Design {
    /// Gives the columns of a port their traces, from the one at `first` on.
    pub fn tracing(mut self, port: usize, first: usize, traces: impl IntoIterator<Item = ColumnLineage>) -> Self {
        self.traces.extend((first..).map(|column| (port, column)).zip(traces));
        self
    }
}
