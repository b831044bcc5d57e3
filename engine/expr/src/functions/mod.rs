//! The built-in functions. Each is declared once, and the checker, the manual and completion all come from that.

mod arguments;
mod conversions;
mod dates;
mod fields;
mod logic;
mod numbers;
mod patterns;
mod searching;
mod signature;
mod text;
mod times;

use std::sync::Arc;

pub(crate) use arguments::Arguments;
use longshore_model::DataType;
use longshore_model::context::Context;
pub(crate) use patterns::LIKE;
pub(crate) use signature::{Parameter, Returns, Signature};
pub(crate) use text::UNPADDED;

use crate::Supplied;
use crate::node::Part;
use crate::value::Outcome;

pub struct Function {
    /// As in `Left|Other(text, count: integer[, fill]) -> text`: its names, its parameters and its result. A parameter
    /// without a type is named for its type, or is text.
    pub signature: &'static str,
    pub description: &'static str,
    /// An expression, and after ` = ` its value. One without that gives nothing that is the same in every run.
    pub example: &'static str,
    pub(crate) body: Body,
}

type Kernel = for<'a> fn(Arguments<'a>) -> Outcome<'a>;

#[derive(Clone, Copy)]
pub(crate) enum Body {
    /// It gives NULL if an argument is NULL.
    Plain(Kernel),
    SeesNull(Kernel),
    /// It is called for each row, although its arguments are constant or NULL.
    Volatile(Kernel),
    /// The first argument that is not NULL, or else what this makes for the first argument's type.
    FirstNotNull(Option<fn(Option<DataType>) -> Part>),
    Supplied(Supplied),
}

const fn plain(signature: &'static str, description: &'static str, example: &'static str, kernel: Kernel) -> Function {
    special(signature, description, example, Body::Plain(kernel))
}

const fn special(signature: &'static str, description: &'static str, example: &'static str, body: Body) -> Function {
    Function { signature, description, example, body }
}

pub const GROUPS: [(&str, &[Function]); 9] = [
    ("Text", text::FUNCTIONS),
    ("Searching and comparing text", searching::FUNCTIONS),
    ("Fields and replacing", fields::FUNCTIONS),
    ("Patterns", patterns::FUNCTIONS),
    ("Dates", dates::FUNCTIONS),
    ("Times and timestamps", times::FUNCTIONS),
    ("Conversion", conversions::FUNCTIONS),
    ("Numbers", numbers::FUNCTIONS),
    ("NULL, bits and the stage", logic::FUNCTIONS),
];

pub fn all() -> impl Iterator<Item = &'static Function> {
    GROUPS.iter().flat_map(|(_, functions)| *functions)
}

pub fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.names().any(|own| own.eq_ignore_ascii_case(name)))
}

/// A function at one place in an expression.
pub(crate) struct Invocation {
    function: &'static Function,
    first_type: Option<DataType>,
    is_padded: bool,
    context: Arc<Context>,
    pub passes_null: bool,
    pub is_volatile: bool,
}

impl Invocation {
    pub fn new(function: &'static Function, parts: &[Part], context: &Arc<Context>) -> Self {
        let first_type = parts.first().and_then(|part| part.data_type);
        let is_padded = parts.iter().any(|part| part.is_padded());
        let passes_null = !matches!(function.body, Body::SeesNull(_) | Body::Volatile(_));
        let is_volatile = matches!(function.body, Body::Volatile(_));
        Self { function, first_type, is_padded, context: context.clone(), passes_null, is_volatile }
    }

    #[inline]
    pub fn run<'a>(&self, arguments: Arguments<'a>) -> Outcome<'a> {
        let (Body::Plain(kernel) | Body::SeesNull(kernel) | Body::Volatile(kernel)) = self.function.body else {
            return Err(longshore_model::Error::internal("a function has no body").into());
        };
        kernel(arguments).map_err(|problem| problem.within(self.function.name()))
    }
}
