//! The job reference in Markdown.

use longshore_director::sequence;
use longshore_job::{Common, Definitions, Header, StateOptions};
use longshore_model::messages::Code;
use longshore_runtime::Inputs;
use schemars::JsonSchema;
use serde_json::Value;

use super::{Shape, StageOption, alternatives, choices, description, generate, options};
use crate::connectors::registry;

const INTRODUCTION: &str = "# Job reference

Every option of the job file. [Jobs](jobs.md) explains the file as a whole, and `longshore schema --markdown` writes
this page. A list of one may be written as its one value.
";

const CODES: &str = "
## Message codes

`messages` [handles](director.md#messages) them.

| code | means |
| --- | --- |
";
const OF_SEQUENCE: &str = "# Step reference

Every option of a step. [Sequences](sequences.md) explains the file as a whole, and
`longshore schema --sequence --markdown` writes this page.
";

pub fn markdown() -> String {
    let mut text = INTRODUCTION.to_owned();
    text += &section("The job", &generate(Header::json_schema), "");
    text += &section("State", &generate(StateOptions::json_schema), "");
    text += &section("Shared definitions", &generate(Definitions::json_schema), "");
    text += &section("Every stage", &generate(Common::json_schema), "");
    for kind in registry().types() {
        let links = match kind.inputs {
            Inputs::None | Inputs::Named => "",
            Inputs::One => " It reads the link that `input` names.",
            Inputs::Optional => " It may read the link that `input` names.",
            Inputs::Several => " `inputs` is a list of links.",
        };
        text += &section(&format!("`{}`", kind.name), &generate(kind.schema), links);
    }
    let codes = generate(Code::json_schema);
    let codes =
        alternatives(&codes).into_iter().flat_map(choices).map(|(code, meaning)| format!("| `{code}` | {meaning} |\n"));
    text + CODES + &codes.collect::<String>()
}

pub fn markdown_of_sequence() -> String {
    let types = sequence::step_types().map(|kind| section(&format!("`{}`", kind.name), &generate(kind.schema), ""));
    OF_SEQUENCE.to_owned() + &section("Every step", &generate(sequence::Common::json_schema), "") + &types.concat()
}

fn section(title: &str, schema: &Value, more: &str) -> String {
    let rows = rows(schema, "");
    let heading = if rows.is_empty() { "" } else { "\n| option | value | meaning |\n| --- | --- | --- |\n" };
    format!("\n## {title}\n\n{}{more}\n{heading}{rows}", description(schema))
}

/// Each option, and after it those inside it, as `outer.inner`.
fn rows(schema: &Value, prefix: &str) -> String {
    let with_inner = |option: &StageOption| {
        let property = &schema["properties"][&option.name];
        let name = format!("{prefix}{}", option.name);
        let inner = alternatives(property).into_iter().flat_map(|property| {
            [(property, "."), (&property["items"], "[]."), (&property["additionalProperties"], ".NAME.")]
        });
        let inner: String = inner.map(|(schema, joint)| rows(schema, &format!("{name}{joint}"))).collect();
        row(&name, option) + &inner
    };
    options(schema).iter().map(with_inner).collect()
}

fn row(name: &str, option: &StageOption) -> String {
    let choices: Vec<_> = option.choices.iter().map(|(name, _)| format!("`{name}`")).collect();
    let value = match option.shape {
        _ if !choices.is_empty() => &choices.join(", "),
        Shape::Switch => "`true`, `false`",
        Shape::Number => "number",
        Shape::Text => "text",
        Shape::List => "list",
        Shape::Map => "map",
    };
    let described = option.choices.iter().filter(|(_, meaning)| !meaning.is_empty());
    let meanings: String = described.map(|(name, meaning)| format!("<br>`{name}`: {meaning}")).collect();
    let required = if option.is_required { " (required)" } else { "" };
    let meaning = format!("{}{meanings}", option.description).replace('|', "\\|");
    format!("| `{name}`{required} | {value} | {meaning} |\n")
}
