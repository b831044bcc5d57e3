//! `functions`, which describes those of the expression language.

use clap::builder::{PossibleValue, PossibleValuesParser};
use longshore_expr::functions::{self, Function, GROUPS};

/// For the shell's completion.
pub fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        functions::all()
            .flat_map(|function| function.names().map(|name| PossibleValue::new(name).help(function.description))),
    )
}

/// All functions as a page of the manual, or one in a few lines.
pub fn described(name: Option<&str>) -> String {
    let other_names =
        |function: &Function| function.names().skip(1).map(|name| format!(" Also `{name}`.")).collect::<String>();
    if let Some(function) = name.and_then(functions::find) {
        return format!(
            "{}\n{}{}\n{}\n",
            function.usage(),
            function.description,
            other_names(function),
            function.example
        );
    }
    let row = |function: &Function| {
        let example =
            function.example.rsplit_once(" = ").map_or(String::new(), |(call, value)| format!("`{call}` is `{value}`"));
        let cells =
            [format!("`{}`", function.usage()), format!("{}{}", function.description, other_names(function)), example];
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    let section = |(title, functions): &(&str, &[Function])| {
        format!(
            "\n## {title}\n\n| function | gives | example |\n| --- | --- | --- |\n{}",
            functions.iter().map(row).collect::<String>()
        )
    };
    const INTRODUCTION: &str = "# Functions

The functions of [expressions](expressions.md). Their names ignore case, and what is in `[]` may be left out. A NULL
argument gives NULL, unless the function is about NULL. A test gives 1 or 0. `longshore functions` writes this page.
";
    INTRODUCTION.to_owned() + &GROUPS.iter().map(section).collect::<String>()
}
