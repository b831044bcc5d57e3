//! Where a job keeps what it carries from one run to the next.

use longshore_model::parameters::Parameters;
use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::deserialize::NodeDeserializer;
use crate::yaml::{Node, Span};

pub const KEYS: [&str; 2] = ["state", "state_table"];

/// A job with incremental reads, key counters or `indexes: rebuild` may have these keys too.
#[derive(Deserialize, JsonSchema)]
pub struct StateOptions {
    /// The database that keeps the job's watermarks, counters and journals: a URL, or a name from `connections.yaml`.
    /// By default they are in `LONGSHORE_HOME`.
    state: Option<String>,
    /// The table there, which is made when it is first needed. The default is `longshore_state`.
    state_table: Option<String>,
}

#[derive(Debug)]
pub struct StatePlace {
    pub db: String,
    pub table: Option<String>,
    span: Option<Span>,
}

impl StatePlace {
    pub(crate) fn read(root: &Node, parameters: &Parameters) -> Result<Option<Self>> {
        let StateOptions { state, state_table } = NodeDeserializer::new(&root.only(&KEYS), Some(parameters)).read()?;
        let span = KEYS.iter().find_map(|key| root.entry(key)).map(|entry| entry.node.span);
        if state.is_none() && state_table.is_some() {
            return Err(Error::new("there is a `state_table`, and no database for it")
                .help("set `state`")
                .spanning(span));
        }
        Ok(state.map(|db| Self { db, table: state_table, span }))
    }

    /// Points `error` at the job's `state`.
    pub fn locate(&self, error: Error) -> Error {
        error.spanning(self.span)
    }
}
