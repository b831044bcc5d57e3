//! `eval`, for trying the expression language.

use std::sync::Arc;

use clap::Args;
use longshore_director::report::Status;
use longshore_director::sequence::evaluate;
use longshore_expr::{Scope, Value};
use longshore_job::Document;
use longshore_model::context::Context;
use longshore_model::expression::Expression;
use longshore_model::{Column, ColumnType};

use crate::output;
use crate::script::{Script, context_in};

#[derive(Args)]
pub struct Eval {
    /// The expression, such as "UpCase('a') : 1 + 2"
    #[arg(value_name = "EXPRESSION", allow_hyphen_values = true)]
    text: String,
    /// The type of the column that is to receive it
    #[arg(long = "type", value_name = "TYPE", value_parser = str::parse::<ColumnType>)]
    kind: Option<ColumnType>,
    /// The job's time zone
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = longshore_job::zone)]
    time_zone: chrono_tz::Tz,
}

impl Eval {
    pub fn run(&self) -> Status {
        let compiled = context_in("".as_ref()).and_then(|context| {
            let scope = Scope::new(&Arc::new(Context { zone: self.time_zone, ..context }), &[]);
            let expression = Expression::new(&self.text);
            let column = self.kind.map(|kind| Column::new("result", kind.data_type).with_nullable(kind.nullable));
            column.map_or_else(|| scope.value(&expression), |column| scope.assignment(&expression, &column))
        });
        let compiled = match compiled {
            Ok(compiled) => compiled,
            Err(error) => {
                return output::refuse(&error, Some(&Script::of_text(Document::new("expression", &self.text), None)));
            }
        };
        let value = evaluate(&compiled);
        let shown = |value| {
            if let (Value::Double(value), longshore_model::DataType::Real) = (&value, compiled.data_type()) {
                (*value as f32).to_string()
            } else {
                value.spelled(self.time_zone)
            }
        };
        match value.and_then(|value| output::print_value(&(shown(value) + "\n"))) {
            Ok(()) => Status::Committed,
            Err(error) => {
                output::error(&error, None);
                Status::Failed
            }
        }
    }
}
