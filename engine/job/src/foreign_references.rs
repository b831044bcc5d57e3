//! DataStage's `#name#`, which is plain text here.

use longshore_model::messages::{Code, Warnings};
use longshore_model::parameters::Parameters;

use crate::yaml::Node;
use crate::{Job, Sequence, StepSpec};

impl Job {
    pub fn warn_of_foreign_references(&self, warnings: &Warnings) {
        self.stages.iter().for_each(|stage| warn(&stage.name, &stage.node, &self.parameters, warnings));
    }
}

impl Sequence {
    pub fn warn_of_foreign_references(&self, warnings: &Warnings) {
        warn_in_steps(&self.steps, &self.parameters, warnings);
    }
}

fn warn_in_steps(steps: &[StepSpec], parameters: &Parameters, warnings: &Warnings) {
    for step in steps {
        warn(&step.name, &step.node, parameters, warnings);
        warn_in_steps(&step.steps, parameters, warnings);
    }
}

fn warn(owner: &str, options: &Node, parameters: &Parameters, warnings: &Warnings) {
    let enclosed = options.texts().into_iter().filter_map(|text| Some(text.split_once('#')?.1.rsplit_once('#')?.0));
    for name in enclosed.flat_map(|text| text.split('#')).filter(|name| parameters.0.contains_key(*name)) {
        warnings.add(
            owner,
            Code::ForeignReference,
            format!("#{name}# stays as it is; write ${{{name}}} for the parameter"),
        );
    }
}
