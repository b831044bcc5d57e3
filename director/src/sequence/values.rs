//! `${STEP.FIELD}`: what a step knows of those before it. Each such value becomes a parameter.

use std::collections::HashMap;
use std::sync::Arc;

use longshore_expr::{Compiled, Input, RowInputs};
use longshore_job::{Arguments, Outline, StepSpec};
use longshore_model::context::{CancellationToken, Context};
use longshore_model::parameters::{Parameter, ParameterType};
use longshore_model::{DataType, Error, Result, names};

use super::outcome::{OUTPUT, Outcome, StepStatus};

/// By the step's name.
pub type Known = HashMap<String, Arc<Outcome>>;

pub const COMMON_FIELDS: [&str; 4] = ["status", "exit_status", "error", OUTPUT];
pub const JOB_COUNTS: [&str; 4] = ["rows_read", "rows_written", "rejected", "warnings"];
pub const STAGE_COUNTS: [&str; 11] = [
    "rows_in",
    "rows_out",
    "filtered",
    "rejected",
    "inserted",
    "updated",
    "deleted",
    "new",
    "changed",
    "expired",
    "unchanged",
];
/// Among the samples of a job step whose stages are not known before it runs.
pub const ANY_STAGE: &str = "*";

/// While a sequence is checked, a step's outcome has a sample of each value that it will have.
#[derive(Clone, Copy, PartialEq)]
pub enum Time {
    Checking,
    Running,
}

fn value_of(outcome: &Outcome, field: &str, time: Time) -> Result<(DataType, String)> {
    let is_count =
        JOB_COUNTS.contains(&field) || field.split_once('.').is_some_and(|(_, own)| STAGE_COUNTS.contains(&own));
    Ok(match (field, outcome.values.get(field)) {
        (_, Some(value)) => {
            let withheld =
                || Error::new("it had a secret, which was not recorded").help("give its step `checkpoint: false`");
            (value.data_type.parse()?, value.text.clone().ok_or_else(withheld)?)
        }
        ("status", _) => (DataType::Text, outcome.status.to_string()),
        ("exit_status", _) => (DataType::Integer, outcome.exit_status.to_string()),
        ("error" | OUTPUT, _) => {
            (DataType::Text, outcome.error.clone().filter(|_| field != OUTPUT).unwrap_or_default())
        }
        _ if is_count && (time == Time::Running || outcome.values.contains_key(ANY_STAGE)) => {
            (DataType::BigInt, "0".to_owned())
        }
        _ if time == Time::Running => {
            return Err(Error::new(format!("it has no value, since its step is {}", outcome.status)));
        }
        _ => {
            let fields = outcome.values.keys().map(String::as_str).chain(COMMON_FIELDS);
            return Err(Error::new("its step has no such value").help(names::suggest(field, fields)));
        }
    })
}

/// The sequence's context, with the values that a step refers to, in all options or `only` in one.
pub fn context_for(
    spec: &StepSpec,
    only: Option<&str>,
    known: &Known,
    time: Time,
    base: &Context,
    stop: CancellationToken,
) -> Result<Arc<Context>> {
    let mut parameters = base.parameters.clone();
    let not_ended = Outcome::of(StepStatus::Running);
    for (option, reference) in
        spec.references().into_iter().filter(|(option, _)| only.is_none_or(|only| only == *option))
    {
        let (step, field) = reference.split_once('.').unwrap_or_default();
        let value = value_of(known.get(step).map_or(&not_ended, |own| own), field, time);
        let parameter = value.and_then(|(data_type, text)| {
            Parameter::new(&reference, ParameterType::Value(data_type), &text, base.zone)
        });
        let parameter = parameter.map_err(|error| error.context(format!("${{{reference}}}")).at(option))?;
        parameters.0.insert(reference, parameter);
    }
    Ok(Arc::new(Context {
        job: base.job.clone(),
        folder: base.folder.clone(),
        home: base.home.clone(),
        zone: base.zone,
        functions: base.functions.clone(),
        connections: base.connections.clone(),
        spill_folder: base.spill_folder.clone(),
        cancel: stop.child_token(),
        stop,
        parameters,
        ..Context::new(base.limits)
    }))
}

/// Any value of a type.
pub fn sample(data_type: DataType) -> &'static str {
    match data_type {
        DataType::Boolean => "true",
        DataType::Binary => "\\x00",
        DataType::Time => "00:00:00",
        DataType::Date => "2000-01-01",
        DataType::Decimal(digits, scale) if digits == scale => "0",
        _ if data_type.has_date() => "2000-01-01 00:00:00",
        _ => "1",
    }
}

/// For each parameter of a job that `needs_one`, a value of its type.
pub fn sample_arguments(outline: &Outline, needs_one: impl Fn(&str, bool) -> bool) -> Result<Arguments> {
    let mut samples = Arguments::new();
    for (name, own) in outline.parameters()?.into_iter().filter(|(name, own)| needs_one(name, own.default.is_some())) {
        let text = if let Ok(ParameterType::Value(data_type)) = own.parameter_type() { sample(data_type) } else { "x" };
        samples.insert(name, own.default.unwrap_or_else(|| text.to_owned()));
    }
    Ok(samples)
}

struct NoRow;

impl RowInputs for NoRow {
    fn value(&mut self, _: Input) -> Result<longshore_expr::Value<'static>> {
        Err(Error::internal("an expression reads a row, but there is none"))
    }
}

/// For an expression that stands outside any job.
pub fn evaluate(compiled: &Compiled) -> Result<longshore_expr::Value<'static>> {
    compiled.evaluate_row(&mut NoRow)?.map_err(|fault| Error::new(fault.reason))
}
