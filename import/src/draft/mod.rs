//! A job or a sequence while it is being translated, with what is left of it and what is worth a note.

mod expression;
mod parameters;
mod paths;
mod references;
mod sql;
mod where_clause;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

pub use expression::{Checked, Dialect, Term, Vocabulary, literal, none_of, quoted_name};
use longshore_job::UNTRANSLATED;
use longshore_model::context::{Context, Limits};
use longshore_model::names;
pub use parameters::{Interface, MACROS_OF_A_RUN, Parameters, is_placeholder, parameter_name};
pub use paths::PathMap;
pub use references::{Piece, pieces, sole_reference};

use crate::connections::Connections;
use crate::model::{Job, JobKind, ParameterSet, Stage};
use crate::naming::Names;
use crate::properties::{Properties, Property};
use crate::report::Finding;
use crate::secrets::REMOVED;
use crate::yaml::{Entry, Map, Node, visible};

/// Something that cannot be translated.
pub struct Gap {
    /// In words that are the same in every job, since the report counts them.
    pub what: String,
    pub original: String,
}

pub type Attempt<T = ()> = Result<T, Gap>;

impl Gap {
    pub fn new(what: impl Display, original: impl Display) -> Self {
        Self { what: visible(&what.to_string()), original: original.to_string() }
    }

    pub fn option(stage: &Stage, name: &str, value: &str) -> Self {
        Self::new(format!("the option {name} of {}", stage.kind), value)
    }

    pub fn unless(holds: bool, gap: impl FnOnce() -> Self) -> Attempt {
        if holds { Ok(()) } else { Err(gap()) }
    }
}

/// What all jobs of an import share.
pub struct Setting<'a> {
    sets: HashMap<&'a str, &'a ParameterSet>,
    path_maps: &'a [PathMap],
    /// For checking expressions.
    context: Arc<Context>,
}

impl<'a> Setting<'a> {
    pub fn new(sets: &'a [ParameterSet], path_maps: &'a [PathMap]) -> Self {
        let context = Arc::new(Context::new(Limits::new(1 << 30, 1, 1, None)));
        Self { sets: sets.iter().map(|set| (set.name.as_str(), set)).collect(), path_maps, context }
    }
}

pub struct Draft<'a> {
    pub job: &'a Job,
    setting: &'a Setting<'a>,
    pub connections: &'a mut Connections,
    pub parameters: Parameters,
    /// Of the stages or steps.
    pub names: Names,
    /// The one in hand.
    pub stage: Option<&'a Stage>,
    pub gaps: Vec<Finding>,
    pub notes: Vec<Finding>,
    /// How many of each there were before the stage in hand.
    earlier: (usize, usize),
}

/// Bookkeeping, layout and tuning, on any stage, link or activity.
pub const WITHOUT_EFFECT: &str = "Identifier OLEType Readonly Name NextID StageType InputPins OutputPins Partner \
    LinkType Description FullDescription LeftTextPos TopTextPos LinkMinimised ValidationStatus StageVarsMinimised \
    LoopVarsMaximised BlockSize MaxLoopIterations SKKeySourceType MultiRow PartnerLink ContainerType SourceID \
    TransactionSize TXNBehaviour EnableTxGroup";

/// What says which connector a stage is.
pub const OF_ANY_CONNECTOR: &str = "VariantName VariantLibrary VariantVersion SupportedVariants \
    SupportedVariantsLibraries SupportedVariantsVersions Orientation ConnectorName Engine Context Common Java \
    RejectFromLink RejectNumber RejectThreshold RejectUsesPercentage";

impl<'a> Draft<'a> {
    pub fn new(
        job: &'a Job,
        setting: &'a Setting<'a>,
        connections: &'a mut Connections,
        verbatim: &HashMap<String, &'static str>,
    ) -> Self {
        let parameters = Parameters::new(job, setting, verbatim);
        let names = Names::default();
        let (gaps, notes, earlier) = Default::default();
        let mut draft = Self { job, setting, connections, parameters, names, stage: None, gaps, notes, earlier };
        for (option, what) in [("BeforeSubr", "before"), ("AfterSubr", "after")] {
            let call = job.properties.filled(option).map(|call| call.replacen('\\', " ", 1));
            call.into_iter().for_each(|call| draft.mark(Gap::new(format!("a subroutine {what} the job"), call.trim())));
        }
        if let Some(code) = job.properties.filled("JobControlCode").filter(|_| job.kind != JobKind::Sequence) {
            draft.mark(Gap::new("job control code in BASIC", code));
        }
        draft
    }

    fn finding(&self, what: String, original: String) -> Finding {
        Finding { stage: self.stage.map(|stage| stage.name.clone()), what, original }
    }

    pub fn mark(&mut self, Gap { what, original }: Gap) {
        self.gaps.push(self.finding(what, original));
    }

    /// A whole sentence.
    pub fn note(&mut self, sentence: impl Display) {
        let note = self.finding(visible(&sentence.to_string()), String::new());
        if !self.notes[self.earlier.1..].contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn begin(&mut self, stage: &'a Stage) {
        (self.stage, self.earlier) = (Some(stage), (self.gaps.len(), self.notes.len()));
    }

    /// Marks each option that is set and that the translator has not taken.
    pub fn mark_untaken(&mut self, properties: &Properties) {
        let Some(stage) = self.stage else { return };
        properties.ignore(WITHOUT_EFFECT);
        for (path, own) in properties.untaken() {
            self.mark(Gap::option(stage, &path, &own.value));
        }
    }

    /// The options of a stage that has no translation, in the words of the export.
    pub fn original(properties: &Properties) -> String {
        // Longer ones are documents of their own, in which no credential could be told.
        const LONGEST: usize = 4000;
        let line = |(path, own): (String, &Property)| {
            let text = own.text();
            // Nor is it known which part of a foreign login is the credential.
            let is_login = path.starts_with("Connection/") && sole_reference(text).is_none();
            let is_hidden = is_login || text.len() > LONGEST || (text.starts_with('<') && text.len() > REMOVED.len());
            format!("{path}: {}", if is_hidden { "(see the export)" } else { text })
        };
        let is_told = |path: &str| {
            let mut dull = WITHOUT_EFFECT.split(' ').chain(OF_ANY_CONNECTOR.split(' '));
            !dull.any(|name| path.split('/').any(|part| part == name))
        };
        let options = properties.flat().into_iter().filter(|(path, own)| own.is_option && own.is_on() && is_told(path));
        options.map(line).collect::<Vec<_>>().join("\n")
    }

    /// Puts the description, notes and marks of the stage in hand on the one of `entries` that has its name.
    pub fn end(&mut self, name: &str, entries: &mut [Entry]) {
        if entries.iter().any(|entry| entry.node.mentions(REMOVED)) {
            self.mark(Gap::new("a credential in a text", format!("see {REMOVED}")));
        }
        let at = entries.iter().position(|entry| entry.key == name).unwrap_or(0);
        if let (Some(stage), Some(entry)) = (self.stage.take(), entries.get_mut(at)) {
            entry.above.insert(0, stage.description.clone());
            entry.above.extend(self.notes[self.earlier.1..].iter().map(|note| format!("Note: {}", note.what)));
            if let Node::Map(options) = &mut entry.node {
                options.set(UNTRANSLATED, marks(&self.gaps[self.earlier.0..]));
            }
        }
    }

    /// `body` has the stages or the steps.
    pub fn document(&self, body: &Map, file: &str) -> String {
        let (job, of_job) = (self.job, |own: &&Finding| own.stage.is_none());
        let mut remarks = vec![format!("From DataStage: {}\\{}", job.category, job.name)];
        remarks.extend(job.remarks.iter().cloned());
        remarks.extend(self.notes.iter().filter(of_job).map(|note| format!("Note: {}", note.what)));
        let for_connections = self.parameters.for_connections();
        if !for_connections.is_empty() {
            remarks.push(format!("connections.yaml takes the place of {}.", names::list(for_connections)));
        }
        let mut all = Map::block();
        let is_renamed = file.strip_suffix(".yaml") != Some(&job.name);
        all.set_some("name", is_renamed.then(|| longshore_model::parameters::escape(&visible(&job.name))));
        all.set(UNTRANSLATED, marks(self.gaps.iter().filter(of_job)));
        all.set("params", self.parameters.declarations());
        all.entries.extend(body.entries.iter().cloned());
        all.document(&remarks)
    }
}

fn marks<'a>(gaps: impl IntoIterator<Item = &'a Finding>) -> Vec<String> {
    let mark = |Finding { what, original, .. }: &Finding| match original.trim() {
        "" => what.clone(),
        lines if lines.contains('\n') => format!("{what}\n{lines}"),
        line => format!("{what}: {line}"),
    };
    gaps.into_iter().map(mark).collect()
}
