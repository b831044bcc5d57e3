//! From an expression's text to its checked form.

mod calls;
mod checker;
mod implicit;
mod names;
mod types;

use std::sync::Arc;

use checker::Checker;
pub use implicit::Narrowing;
use longshore_model::context::Context;
use longshore_model::expression::Expression;
use longshore_model::names::{self as text_format, NameIndex};
use longshore_model::{Column, Error, Result};

use crate::node::{Node, Part};
use crate::syntax::{Form, Tree, parse};
use crate::{Compiled, Input, Supplied, Value, functions};

/// Checks the job's own functions, whether or not they are called.
pub fn check_functions(context: &Arc<Context>) -> Result<()> {
    let scope = Scope::new(context, &[]);
    for (name, function) in &context.functions {
        let located = |error: Error| function.value.locate(error, 0..function.value.text.len());
        if functions::find(name).is_some() {
            return Err(located(
                Error::new(format!("there is a function {name} already")).help("give yours another name"),
            ));
        }
        let nulls = vec![Node::constant(Value::Null, None); function.params.len()];
        Checker::new(&scope, &function.value).own_function(name, function, nulls).map_err(located)?;
    }
    Ok(())
}

/// What an expression can name. Errors of compiling point inside the expression; the caller adds `.at(option)`.
#[derive(Clone)]
pub struct Scope {
    context: Arc<Context>,
    columns: Arc<[Column]>,
    column_names: Arc<NameIndex>,
    variables: Vec<Column>,
    supplied: Vec<Supplied>,
    cuts_text: bool,
}

/// An expression that is one call of a function that the caller implements, such as `sum(price * qty)`.
pub struct Call {
    /// The position of its name among those that the caller offered.
    pub function: usize,
    /// Whether it says `distinct`, as in `count(distinct x)`.
    pub distinct: bool,
    /// `count(*)` has none.
    pub arguments: Vec<Compiled>,
}

impl Scope {
    /// These columns, and the job's parameters, functions, time zone and start time.
    pub fn new(context: &Arc<Context>, columns: &[Column]) -> Self {
        let column_names = Arc::new(NameIndex::new(columns.iter().map(|column| &column.name)));
        Self {
            context: context.clone(),
            columns: columns.into(),
            column_names,
            variables: Vec::new(),
            supplied: Vec::new(),
            cuts_text: false,
        }
    }

    /// A scope in which an assignment cuts text to the length of its target.
    pub fn cutting_text(self, cuts_text: bool) -> Self {
        Self { cuts_text, ..self }
    }

    /// Its number, for [`crate::Input::Variable`], is the count of those before it. A name that is in use is refused.
    pub fn add_variable(&mut self, variable: Column) -> Result<()> {
        if self.column_names.find(&variable.name).is_some() || self.variable(&variable.name).is_some() {
            let error = Error::new(format!("{:?} names a column or another variable", variable.name));
            return Err(error.help("give the variable a name of its own"));
        }
        self.variables.push(variable);
        Ok(())
    }

    fn variable(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|variable| text_format::fold(&variable.name) == text_format::fold(name))
    }

    /// A scope in which expressions may use these as well. `LastRowInGroup` with any position allows it for every
    /// column: [`Compiled::reads`] says which are used.
    pub fn supplying(&self, supplied: &[Supplied]) -> Self {
        Self { supplied: [&self.supplied, supplied].concat(), ..self.clone() }
    }

    fn compile(
        &self,
        expression: &Expression,
        check: impl FnOnce(&Checker, &Tree) -> Result<Part>,
    ) -> Result<Compiled> {
        let text = expression.text.trim();
        let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if ['-', '/'].into_iter().any(|mark| text.split(mark).count() == 3 && text.split(mark).all(is_number)) {
            let error = Error::new(format!("{text} looks like a date, and would be computed as a number"));
            let help = format!("write \"'{text}'\" for the string, or put blanks around the signs");
            return Err(expression.locate(error.help(help), 0..expression.text.len()));
        }
        let tree = parse(expression)?;
        Ok(self.compiled(check(&Checker::new(self, expression), &tree)?, &tree, expression))
    }

    fn compiled(&self, node: Part, tree: &Tree, expression: &Expression) -> Compiled {
        let untyped = |name: &String| match self.column_names.find(name) {
            Some(at) => self.columns[at].is_untyped.then_some(Input::Column(at)),
            None => self.variable(name).filter(|at| self.variables[*at].is_untyped).map(Input::Variable),
        };
        Compiled::new(node, &self.columns, names_of(tree).iter().filter_map(untyped).collect(), &expression.text)
    }

    /// The expression, in the type that it has by itself.
    pub fn value(&self, expression: &Expression) -> Result<Compiled> {
        self.compile(expression, |checker, tree| checker.check(tree, None))
    }

    /// The expression as a `boolean`. A number is true unless it is 0.
    pub fn condition(&self, expression: &Expression) -> Result<Compiled> {
        self.compile(expression, |checker, tree| checker.condition(tree))
    }

    /// The expression, converted to the type of `target`. A value that does not fit, NULL for `not null` too, is a
    /// fault that names `target`. Anything but a bare column rounds half away from zero to a decimal's scale.
    pub fn assignment(&self, expression: &Expression, target: &Column) -> Result<Compiled> {
        self.compile(expression, |checker, tree| {
            let value = checker.check(tree, Some(target.data_type))?;
            let value = if self.cuts_text { checker.cut(value, target.data_type)? } else { value };
            checker.assign(value, target).map_err(|error| checker.at(tree, error))
        })
    }

    /// Splits an expression that must be a call of one of `functions`, whose names ignore case.
    pub fn call(&self, expression: &Expression, functions: &[&str]) -> Result<Call> {
        let tree = parse(expression)?;
        let checker = Checker::new(self, expression);
        let Form::Call { name, name_span, distinct, arguments } = &tree.form else {
            let help = format!(
                "write one of {}, as in sum(amount); compute with the results in a transform",
                text_format::list(functions)
            );
            return Err(checker.at(&tree, Error::new("this must be one call of a function").help(help)));
        };
        let function = NameIndex::new(functions).find(name).ok_or_else(|| {
            let error = Error::new(format!("there is no such function here: {name}"))
                .help(text_format::suggest(name, functions));
            expression.locate(error, name_span.clone())
        })?;
        let arguments =
            arguments.iter().map(|argument| Ok(self.compiled(checker.check(argument, None)?, argument, expression)));
        Ok(Call { function, distinct: *distinct, arguments: arguments.collect::<Result<_>>()? })
    }

    /// The columns and variables that an expression mentions, as it spells them. Nothing is checked but its syntax.
    pub fn names_in(expression: &Expression) -> Result<Vec<String>> {
        Ok(names_of(&parse(expression)?))
    }
}

fn names_of(tree: &Tree) -> Vec<String> {
    fn gather(tree: &Tree, names: &mut Vec<String>) {
        if let Form::Name(name) = &tree.form {
            names.push(name.clone());
        }
        tree.parts().iter().for_each(|part| gather(part, names));
    }
    let mut names = Vec::new();
    gather(tree, &mut names);
    names
}
