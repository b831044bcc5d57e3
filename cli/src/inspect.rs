//! What the console shows of a job that is being looked at or edited: its mistakes, graph, columns and first rows.

use std::path::Path;
use std::sync::Arc;

use longshore_director::serve::Inspect;
use longshore_director::{Graph, sequence};
use longshore_job::{Document, Job, Link, Outline};
use longshore_model::context::Context;
use longshore_model::messages::Level;
use longshore_model::state::Purpose;
use longshore_model::{Error, Result, names};
use longshore_runtime::{PortColumns, Rows, check_options, links, plan, plan_preview};
use serde::Serialize;

use crate::arguments::Resources;
use crate::connectors::registry;
use crate::host::Program;
use crate::script::{Loaded, Script};
use crate::{look, output};

const PREVIEW_ROWS: usize = 50;

#[derive(Default, Serialize)]
struct Inspection {
    diagnostics: Vec<Diagnostic>,
    graph: Option<Graph>,
    columns: Vec<PortColumns>,
    preview: Option<Rows>,
}

#[derive(Serialize)]
struct Diagnostic {
    level: Level,
    message: String,
    help: Option<String>,
    stage: Option<String>,
    /// In UTF-16 units, as a browser counts.
    range: Option<[usize; 2]>,
}

pub fn answer() -> Result<()> {
    let request: Inspect = serde_json::from_reader(std::io::stdin().lock()).map_err(Error::new)?;
    let path = Path::new(&request.path);
    let document =
        request.text.as_ref().map_or_else(|| Document::read(path), |text| Ok(Document::standing_at(path, text)))?;
    let mut script = Script::standing_at(path, document, request.parameters.clone());
    let mut inspection = Inspection::default();
    let secrets = script.secrets();
    if let Err(error) = inspection.fill(&mut script, &request) {
        let text = script.document.text();
        let range = script.document.range(&error);
        let message =
            if range.is_some() { error.message().to_owned() } else { output::describe(&error, Some(&script)).0 };
        let range = range.map(|(start, end)| [start, end].map(|at| text[..at].encode_utf16().count()));
        let help = error.help_text().map(str::to_owned);
        let stage = error.stage().map(str::to_owned);
        inspection.diagnostics.insert(0, Diagnostic { level: Level::Error, message, help, stage, range });
    }
    // The rows are data, which is shown as it is.
    let preview = inspection.preview.take();
    let mut answer = secrets.mask_all(&inspection);
    answer["preview"] = serde_json::json!(preview);
    output::print(&answer.to_string())
}

impl Inspection {
    fn note(&mut self, level: Level, stage: Option<String>, message: String) {
        self.diagnostics.push(Diagnostic { level, message, help: None, stage, range: None });
    }

    fn fill(&mut self, script: &mut Script, request: &Inspect) -> Result<()> {
        let outline = Outline::of(&script.document)?;
        let declared = outline.parameters()?;
        script.arguments.retain(|name, _| declared.contains_key(name));
        let missing = sequence::sample_arguments(&outline, |name, has_default| {
            !has_default && !script.arguments.contains_key(name)
        })?;
        script.arguments.extend(missing.clone());
        let (loaded, context) = script.load_either(&Resources::default(), Purpose::Look)?;
        let job = match loaded {
            Loaded::Job(job) => job,
            Loaded::Sequence(own) => {
                self.graph = Some(sequence::Plan::new(&own, request.path.as_ref(), &context, &Program)?.graph());
                return Ok(());
            }
        };
        self.graph = Some(Graph::of_job(&job, &registry()));
        if !missing.is_empty() {
            self.note(
                Level::Info,
                None,
                format!("Only the options are checked, until there is a value for {}.", names::list(missing.keys())),
            );
            return check_options(&job, &registry());
        }
        let outcome = match &request.preview {
            Some(link) => self.preview(&job, &link.clone().into(), &context),
            None => self.plan(&job, &context),
        };
        context
            .warnings
            .messages()
            .into_iter()
            .for_each(|message| self.note(message.level, Some(message.stage), message.text));
        outcome
    }

    fn preview(&mut self, job: &Job, link: &Link, context: &Arc<Context>) -> Result<()> {
        self.preview =
            Some(look::first_rows(plan_preview(job, registry(), context, link)?, link, PREVIEW_ROWS, context)?.1);
        Ok(())
    }

    fn plan(&mut self, job: &Job, context: &Arc<Context>) -> Result<()> {
        let whole = plan(job, registry(), context).inspect_err(|error| {
            // The columns that reach a faulty stage are what its author needs next.
            let faulty = links(job, &registry()).into_iter().find(|(name, _)| Some(name.as_str()) == error.stage());
            let inputs = faulty.into_iter().flat_map(|(_, inputs)| inputs);
            self.columns.extend(
                inputs.flat_map(|own| plan_preview(job, registry(), context, &own.link)).flat_map(|own| own.columns()),
            );
        })?;
        (self.graph, self.columns) = (Some(Graph::of_plan(&whole.stages())), whole.columns());
        Ok(())
    }
}
