//! The steps that compute: `routine` and `variables`.

use indexmap::IndexMap;
use longshore_expr::{Compiled, Scope};
use longshore_model::connector::CommitFailure;
use longshore_model::context::Context;
use longshore_model::expression::Expression;
use longshore_model::messages::Level;
use longshore_model::parameters::{Parameter, ParameterType, Sql, is_plain_word};
use longshore_model::{ColumnType, DataType, Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Activity, Checking, Outcome, ROUTINE, Task};
use crate::report::Status;
use crate::sequence::outcome::OUTPUT;
use crate::sequence::values::{COMMON_FIELDS, evaluate, sample};

/// Computes an expression, asks a database for one value, or runs statements in one transaction.
#[derive(Deserialize, JsonSchema)]
pub struct Routine {
    /// An expression, whose value is the step's `output`.
    expression: Option<Expression>,
    /// For `query` and `sql`: a database URL, or a name from `connections.yaml`.
    db: Option<String>,
    /// A SELECT of one value, which is the step's `output`.
    query: Option<Sql>,
    /// The type of that value. The default is `text`, in which NULL and no row are empty text.
    returns: Option<ColumnType>,
    /// Statements.
    #[serde(default)]
    sql: Vec<Sql>,
}

fn computed(outcome: Outcome, name: &str, compiled: &Compiled, context: &Context) -> Result<Outcome> {
    match evaluate(compiled)? {
        value if value.is_null() => {
            Err(Error::new(format!("{name} is NULL")).help("give it a value, as with NullToValue"))
        }
        value => Ok(outcome.with(name, compiled.data_type(), value.spelled(context.zone))),
    }
}

impl Routine {
    fn result_type(&self) -> DataType {
        self.returns.map_or(DataType::Text, |own| own.data_type)
    }

    fn ask(&self, db: &str, query: &Sql, task: &Task) -> Result<Outcome> {
        let data_type = self.result_type();
        let value = task.run.setting.host.query(db, query, &task.context)?;
        let nothing = || Error::new("the query gives NULL, or no row").help("make it give a value, as with COALESCE");
        let text = value.or_else(|| data_type.is_text().then(String::new)).ok_or_else(nothing)?;
        let value = Parameter::new(OUTPUT, ParameterType::Value(data_type), &text, task.context.zone)?;
        Ok(Outcome::default().with(OUTPUT, data_type, value.text))
    }
}

impl Activity for Routine {
    const NAME: &'static str = ROUTINE;
    const TAKES_A_PLACE: bool = true;
    const COMMITS: bool = true;

    fn check(self, checking: &Checking) -> Result<Outcome> {
        let data_type = match (&self.expression, &self.db, &self.query, self.sql.is_empty(), self.returns) {
            (Some(expression), None, None, true, None) => {
                Scope::new(checking.context, &[]).value(expression)?.data_type()
            }
            (None, Some(_), Some(_), true, _) | (None, Some(_), None, false, None) => self.result_type(),
            _ => return Err(Error::new("a routine has an `expression`, or `db` with either `query` or `sql`")),
        };
        self.query
            .iter()
            .chain(&self.sql)
            .try_for_each(|sql| checking.context.parameters.substitute(&sql.0).map(drop))?;
        Ok(Outcome::default().with(OUTPUT, data_type, sample(data_type)))
    }

    fn run(self, task: &Task) -> Result<Outcome> {
        let context = &task.context;
        let db = self.db.as_deref().unwrap_or_default();
        let outcome = match (&self.expression, &self.query) {
            (Some(expression), _) => {
                computed(Outcome::default(), OUTPUT, &Scope::new(context, &[]).value(expression)?, context)?
            }
            (_, Some(query)) => self.ask(db, query, task)?,
            _ => {
                let outcome = match task.run.setting.host.execute(db, &self.sql, context, &|| task.committing()) {
                    Ok(()) => Outcome::default(),
                    Err(CommitFailure::NotCommitted(error)) => return Err(error),
                    Err(CommitFailure::Unknown(error)) => Outcome::failed(Status::PartlyCommitted as i32, error),
                };
                task.has_committed(outcome.has_succeeded());
                return Ok(outcome);
            }
        };
        let output = outcome.text_of(OUTPUT).unwrap_or_default();
        task.note_value(OUTPUT, output);
        task.tell(Level::Info, &format!("gives {output}"));
        Ok(outcome)
    }
}

/// Computes values for later steps, which have them as `${STEP.NAME}`.
#[derive(Deserialize, JsonSchema)]
pub struct Variables {
    /// An expression for each name.
    set: IndexMap<String, Expression>,
}

impl Activity for Variables {
    const NAME: &'static str = "variables";
    const TAKES_TIME: bool = false;

    fn check(self, checking: &Checking) -> Result<Outcome> {
        self.set.iter().try_fold(Outcome::default(), |outcome, (name, expression)| {
            if !is_plain_word(name) || COMMON_FIELDS.contains(&name.as_str()) {
                return Err(Error::new(format!("{name:?} cannot name a variable")).at(name).at("set"));
            }
            let data_type = Scope::new(checking.context, &[]).value(expression)?.data_type();
            Ok(outcome.with(name, data_type, sample(data_type)))
        })
    }

    fn run(self, task: &Task) -> Result<Outcome> {
        let scope = Scope::new(&task.context, &[]);
        let context = &task.context;
        let mut outcome = Outcome::default();
        for (name, expression) in &self.set {
            outcome = computed(outcome, name, &scope.value(expression)?, context)?;
            task.note_value(name, outcome.text_of(name).unwrap_or_default());
        }
        Ok(outcome)
    }
}
