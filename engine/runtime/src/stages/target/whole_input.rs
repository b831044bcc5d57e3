//! Guarding a target that deletes what its input lacks, against an input that lacks rows for another reason.

use longshore_model::{Error, Result, names};

use crate::plan::PlannedStage;
use crate::stages::Planning;

/// It has the stages whose rejects would make a key look absent. The default has none, and guards nothing.
#[derive(Default)]
pub struct WholeInput(Vec<PlannedStage>);

impl WholeInput {
    pub fn plan(planning: &Planning) -> Result<Self> {
        // Such a source tells the target all of its keys, also where it is incremental.
        if let Some(source) = planning.stage.direct_input.as_ref().and_then(|input| planning.nodes.get(&input.source)) {
            return Ok(Self(vec![source.stage.clone()]));
        }
        planning.stages_that_lose_rows().map(Self).map_err(|source| {
            Error::new(format!("{source:?} is incremental, so every row that has not changed would be deleted"))
                .help("make it this stage's `input`, with no stage between; read it whole; or set `method` to upsert")
                .at("method")
        })
    }

    /// Called when the input has ended, since only then are the counts upstream final.
    pub fn check(&self) -> Result<()> {
        let mut rejected = self.0.iter().map(|stage| (&stage.name, stage.tally.counts().rejected));
        let Some((stage, count)) = rejected.find(|(_, count)| *count > 0) else { return Ok(()) };
        let rows = names::counted(count, "row");
        Err(Error::new(format!("{stage:?} rejected {rows}, whose keys would be deleted as if they were absent"))
            .help(format!("preview {stage}.rejects shows them; fix them, or set `method` to upsert")))
    }
}
