//! Designs as a `.dsx` file.

use super::design::{Column, Design, Kind, Options, Stage};

const SQL_TYPES: &str =
    "Char=1 Decimal=3 Integer=4 SmallInt=5 Double=8 Date=9 Time=10 Timestamp=11 VarChar=12 BigInt=-5";
const PARAMETER_TYPES: &str = "String=0 Encrypted=1 Integer=2 Date=6 ParameterSet=13";

fn code<'a>(codes: &'a str, name: &'a str) -> &'a str {
    codes.split(' ').find_map(|own| own.strip_prefix(name)?.strip_prefix('=')).unwrap_or(name)
}

fn keys<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let escaped = |c: char| match c {
        '\\' | '"' => format!("\\{c}"),
        _ if c.is_control() => format!("\\({:X})", u32::from(c)),
        _ => c.to_string(),
    };
    let line = |(key, value): (&str, &str)| match value.contains('\n') && !value.contains('\u{1}') {
        true => format!("   {key} =+=+=+=\n{value}\n=+=+=+=\n"),
        false => format!("   {key} \"{}\"\n", value.chars().map(escaped).collect::<String>()),
    };
    pairs.into_iter().map(line).collect()
}

fn block(kind: &str, body: &str) -> String {
    format!("BEGIN {kind}\n{body}END {kind}\n")
}

fn collection(name: &str, members: impl IntoIterator<Item = String>) -> String {
    let members: String = members.into_iter().map(|member| block("DSSUBRECORD", &member)).collect();
    if members.is_empty() { members } else { keys([(name, "CCollection")]) + &members }
}

fn record(id: &str, class: &str, name: &str, options: &Options, rest: &str) -> String {
    let pair = |(name, value)| keys([("Name", name), ("Value", value)]);
    let parts = [
        keys([("Identifier", id), ("OLEType", class), ("Name", name)]),
        keys(options.marked('.')),
        collection(
            "Properties",
            options.properties().iter().map(|(name, value)| keys([("Name", &**name), ("Value", value)])),
        ),
        collection("MetaBag", options.marked('@').map(pair)),
    ];
    block("DSRECORD", &(parts.concat() + rest))
}

fn columns(name: &str, all: &[Column]) -> String {
    let (scale, value) = if name == "Columns" { ("Scale", "Derivation") } else { ("ColScale", "Expression") };
    let column = |own: &Column| {
        keys([
            ("Name", own.name.as_str()),
            ("SqlType", code(SQL_TYPES, &own.kind)),
            ("Precision", &own.precision),
            (scale, &own.scale),
            ("Nullable", if own.nullable { "1" } else { "0" }),
            ("KeyPosition", if own.is_key { "1" } else { "0" }),
            ("APTFieldProp", &own.format),
            (value, &own.derivation),
            ("KeyExpression", &own.key_expression),
            ("InitialValue", &own.initial),
        ])
    };
    collection(name, all.iter().map(column))
}

fn stage(design: &Design, Stage { name, kind, options, variables, repeat }: &Stage) -> String {
    let class = match kind.as_str() {
        "CTransformerStage" | "CContainerStage" => kind.clone(),
        _ if design.kind == Kind::Sequence => kind.replacen('C', "CJS", 1),
        _ => "CCustomStage".to_owned(),
    };
    let pins = [0, 1].map(|side| design.pins_at(name, side));
    let mut rest = keys([("StageType", kind.as_str()), ("OutputPins", &pins[0]), ("InputPins", &pins[1])]);
    rest += &columns("StageVars", variables);
    if let Some((condition, variables)) = repeat {
        rest += &collection("LoopCondition", [keys([("Name", "$LoopCondition"), ("Expression", condition)])]);
        rest += &columns("LoopVars", variables);
    }
    record(&design.id(name), &class, name, options, &rest)
}

fn pin(design: &Design, at: usize, side: usize) -> String {
    let link = &design.links[at];
    let partner = format!("{}|{}", design.id(&link.stages[1 - side]), design.pin(at, 1 - side));
    let rest = keys([("Partner", partner.as_str())]) + &columns("Columns", if side == 0 { &link.columns } else { &[] });
    record(&design.pin(at, side), ["CCustomOutput", "CCustomInput"][side], &link.name, &link.options[side], &rest)
}

fn asset(design: &Design) -> String {
    let Design { name, options, .. } = design;
    let parameter = |[name, kind, default]: &[String; 3]| {
        keys([("Name", name.as_str()), ("ParamType", code(PARAMETER_TYPES, kind)), ("Default", default)])
    };
    let parameters = collection("Parameters", design.parameters.iter().map(parameter));
    let kind = match design.kind {
        Kind::ParameterSet => {
            return block("DSPARAMETERSETS", &record(name, "CParameterSet", name, options, &parameters));
        }
        Kind::Table => {
            return block(
                "DSTABLEDEFS",
                &record(name, "CMetaTable", name, options, &columns("Columns", &design.columns)),
            );
        }
        Kind::Container => "DSSHAREDCONTAINER",
        _ => "DSJOB",
    };
    let mut body = keys([("Identifier", name.as_str())]);
    body += &record("ROOT", "CJobDefn", name, options, &(keys([("JobType", design.job_type())]) + &parameters));
    body +=
        &record("V0", "CContainerView", "Job", &Options::default(), &keys([("OutputPins", &*design.pins_at("", 0))]));
    body.extend(design.stages.iter().map(|own| stage(design, own)));
    body.extend((0..design.links.len()).flat_map(|at| [0, 1].map(|side| pin(design, at, side))));
    block(kind, &body)
}

pub fn export(designs: &[&Design]) -> String {
    block("HEADER", &keys([("CharacterSet", "UTF-8")])) + &designs.iter().copied().map(asset).collect::<String>()
}
