//! The archive of `istool`, `.isx`: a zip with an XMI document for each asset.

use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::iter::repeat;

use longshore_model::{DataType, Error, Result};
use zip::ZipArchive;

use super::xml::{self, Element};
use super::{COMPILED, MAX_BYTES, foreign, joined, number, pins, unescaped, value_files};
use crate::model::{
    CONTAINER, End, Export, Field, Job, JobKind, Link, Parameter, ParameterKind, ParameterSet, Role, Stage, Table,
    sql_type,
};
use crate::properties::Properties;

const MAX_ENTRY_BYTES: u64 = 128 << 20;
const JOBS: [&str; 4] = ["pjb", "qjb", "sjb", "mjb"];

/// The names of the entries only say what they are. Nothing is unpacked to a file.
pub fn read(bytes: &[u8], export: &mut Export) -> Result<()> {
    let damaged = |error: &dyn std::fmt::Display| {
        Error::new(format!("the archive is cut off or damaged: {error}")).help("export it again")
    };
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(&error))?;
    let mut room = MAX_BYTES;
    let mut is_export = false;
    for at in 0..archive.len() {
        let entry = archive.by_index(at).map_err(|error| damaged(&error))?;
        let name = String::from_utf8_lossy(entry.name_raw()).escape_debug().to_string();
        let file = name.rsplit('/').next().unwrap_or_default();
        let kind = file.rsplit_once('.').map_or("", |(_, kind)| kind);
        is_export |= file == "IS-MANIFEST.MF";
        if !JOBS.contains(&kind) && !["psc", "pst", "tbd"].contains(&kind) {
            export.left_out.extend((!["", "MF", "bin", "png", "stp", "dcn"].contains(&kind)).then(|| file.to_owned()));
            continue;
        }
        let most = MAX_ENTRY_BYTES.min(room);
        let mut content = Vec::new();
        let is_too_large = entry.size() > most
            || entry.take(most + 1).read_to_end(&mut content).map_err(|error| damaged(&error))? as u64 > most;
        if is_too_large {
            let limits = format!("{} MiB for an entry and {} GiB in all", MAX_ENTRY_BYTES >> 20, MAX_BYTES >> 30);
            return Err(Error::new(format!("{name} unpacks past the limit of {limits}")).help("export it in parts"));
        }
        (room, is_export) = (room - content.len() as u64, true);
        add(kind, &content, export).map_err(|error| error.context(&name))?;
    }
    if is_export { Ok(()) } else { Err(foreign()) }
}

fn add(kind: &str, content: &[u8], export: &mut Export) -> Result<()> {
    let root = xml::parse(str::from_utf8(content).map_err(|_| Error::new("it is not UTF-8"))?)?;
    match kind {
        "psc" => export.containers.push(job(&root)?),
        "pst" => export.parameter_sets.push(ParameterSet {
            name: text(&root, "name"),
            members: root.named("has_ParameterDef").map(parameter).collect(),
            value_files: value_files(&text(&root, "paramValues")),
        }),
        "tbd" => export.tables.push(Table {
            name: text(&root, "name"),
            description: description(&root),
            columns: root.named("contains_DataField").map(field).collect(),
        }),
        _ => export.jobs.push(job(&root)?),
    }
    Ok(())
}

/// Empty if the attribute is not there.
fn text(element: &Element, name: &str) -> String {
    let value = element.attributes.iter().find(|(own, _)| own == name);
    value.map(|(_, value)| unescaped(value).replace("\r\n", "\n")).unwrap_or_default()
}

fn inner_text(element: &Element, child: &str, name: &str) -> String {
    element.named(child).map(|own| text(own, name)).collect()
}

fn description(element: &Element) -> String {
    joined([&text(element, "shortDescription"), &text(element, "longDescription")])
}

fn add_details(element: &Element, all: &mut Properties) {
    element.attributes.iter().for_each(|(name, _)| all.add_detail(name, &text(element, name)));
    let bags = element.children.iter().filter(|child| child.name.ends_with("_DSMetaBag"));
    for own in bags.flat_map(|bag| &bag.children).filter(|own| !COMPILED.contains(&text(own, "name").as_str())) {
        all.add_detail(&text(own, "name"), &text(own, "value"));
    }
}

/// `values` has the options, of which a link keeps those of both ends apart by their `usage`.
fn properties(element: &Element, values: &Element, usage: Option<&str>) -> Result<Properties> {
    let mut all = Properties::default();
    for own in values.named("has_ParameterVal").filter(|own| usage.is_none_or(|usage| text(own, "usage") == usage)) {
        all.add(&text(own, "parameterName"), &text(own, "valueExpression"))?;
    }
    add_details(element, &mut all);
    Ok(all)
}

fn field(own: &Element) -> Field {
    let [precision, scale, level] =
        ["maximumLength", "fractionDigits", "levelNumber"].map(|key| number(&text(own, key)));
    let scale = scale.max(number(&inner_text(own, "has_DSDataItemProps", "scale")));
    let is_flat = level == 0 && number(&inner_text(own, "has_DSDataItemProps", "occurs")) == 0;
    let derivation = inner_text(own, "hasValue_Derivation", "expression");
    // XMI leaves out an attribute that has its default.
    let kind = Some(text(own, "oDBCType")).filter(|kind| !kind.is_empty()).unwrap_or("Char".to_owned());
    Field {
        name: text(own, "name"),
        data_type: sql_type(&kind, precision, scale, text(own, "isSigned") == "false").filter(|_| is_flat),
        nullable: text(own, "isNullable") != "false",
        is_key: text(own, "isKey") == "true",
        derivation: if derivation.is_empty() { text(own, "sourceColumnID") } else { derivation },
        key_expression: inner_text(own, "hasLookup_Derivation", "expression"),
        is_caseless: text(own, "pKeyIsCaseless") == "1",
        initial: text(own, "initialValue"),
        format: text(own, "aPTFieldProperties"),
    }
}

/// Some links have all their columns in three attributes, with a letter for each name.
fn packed_fields(link: &Element) -> Vec<Field> {
    const LETTERS: [(&str, &str); 8] = [
        ("o", "oDBCType"),
        ("x", "maximumLength"),
        ("f", "fractionDigits"),
        ("l", "levelNumber"),
        ("s", "isSigned"),
        ("i", "isNullable"),
        ("K", "isKey"),
        ("<e", "key"),
    ];
    let [names, sources, details] =
        ["dSFlowVarNames", "dSFlowVarSourceColumnIDs", "dSFlowVarProps"].map(|name| text(link, name));
    let unpack = |((name, source), details): ((&str, &str), Option<&str>)| {
        let pairs: Vec<_> =
            details.unwrap_or_default().split('\u{1e}').filter_map(|pair| pair.split_once('=')).collect();
        let named = |(letter, value): &(&str, &str)| {
            LETTERS
                .iter()
                .find(|(own, _)| own == letter)
                .map(|(_, name)| ((*name).to_owned(), value.replace('\\', "\\\\")))
        };
        let element = Element { attributes: pairs.iter().filter_map(named).collect(), ..Element::default() };
        // What another letter says is not known, so its column cannot be trusted.
        let is_understood = pairs.iter().all(|(letter, value)| {
            ["", "0", "false"].contains(value) || letter.starts_with('<') || "oxflsiK3nydU".contains(letter)
        });
        let own = field(&element);
        Field {
            name: name.to_owned(),
            data_type: own.data_type.filter(|_| is_understood && details.is_some()),
            derivation: source.trim_matches(';').to_owned(),
            key_expression: text(&element, "key"),
            ..own
        }
    };
    let [names, sources, details] = [&names, &sources, &details].map(|list| list.split('\u{1d}'));
    let all = names.zip(sources.chain(repeat(""))).zip(details.map(Some).chain(repeat(None)));
    all.filter(|((name, _), _)| !name.is_empty()).map(unpack).collect()
}

fn parameter(own: &Element) -> Parameter {
    let kind = match (text(own, "extendedType").to_ascii_lowercase().as_str(), text(own, "typeCode").as_str()) {
        ("parameterset", _) => ParameterKind::Set,
        ("encrypted", _) => ParameterKind::Secret,
        (_, "Int32" | "Int64") => ParameterKind::Value(DataType::BigInt),
        (_, "Sfloat" | "Dfloat") => ParameterKind::Value(DataType::AnyDecimal),
        (_, "Date") => ParameterKind::Value(DataType::Date),
        (_, "Time") => ParameterKind::Value(DataType::Time),
        _ => ParameterKind::Value(DataType::Text),
    };
    Parameter { name: text(own, "name"), kind, default: text(own, "defaultValue"), prompt: text(own, "displayCaption") }
}

fn stage(own: &Element) -> Result<Stage> {
    let class = text(own, "stageTypeClassName");
    let kind = text(own, "stageType");
    let mut stage = Stage {
        id: text(own, "internalID"),
        name: text(own, "name"),
        kind: if kind.is_empty() || format!("C{class}") == CONTAINER { format!("C{class}") } else { kind },
        description: description(own),
        properties: properties(own, own, None)?,
        inputs: pins(&text(own, "inputPins")),
        outputs: pins(&text(own, "outputPins")),
        ..Stage::default()
    };
    for variable in own.named("contains_FlowVariable").map(field) {
        match variable.name.as_str() {
            "$LoopCondition" => stage.loop_condition = variable.derivation,
            _ => stage.variables.push(variable),
        }
    }
    if !stage.loop_condition.is_empty() && !stage.variables.is_empty() {
        stage.properties.add("LoopVariables", "which variables belong to the loop cannot be told from an .isx file")?;
    }
    Ok(stage)
}

fn job(root: &Element) -> Result<Job> {
    let mut job = Job {
        name: text(root, "name"),
        kind: JobKind::of_code(&text(root, "dSJobType")),
        category: text(root, "category"),
        remarks: vec![description(root)],
        parameters: root.named("has_ParameterDef").map(parameter).collect(),
        properties: properties(root, root, None)?,
        ..Job::default()
    };
    let mut pins = HashMap::new();
    let mut links = Vec::new();
    let mut open = Vec::from_iter(&root.children);
    open.reverse();
    while let Some(own) = open.pop() {
        for pin in own.children.iter().filter(|pin| ["has_InputPin", "has_OutputPin"].contains(&pin.name.as_str())) {
            pins.insert(text(pin, "id"), (text(own, "internalID"), pin));
        }
        match text(own, "type").rsplit(':').next() {
            Some("DSLinkSDO") => links.push(own),
            Some("DSStageSDO") => job.stages.push(stage(own)?),
            _ => job.remarks.push(text(own, "annotationText")),
        }
        open.extend(own.children.iter().rev());
    }
    for link in links {
        let end = |attribute, usage| {
            let Some((stage, pin)) = pins.get(&text(link, attribute)) else { return Ok(None) };
            let properties = properties(pin, link, Some(usage))?;
            Ok::<_, Error>(Some(End { stage: stage.clone(), pin: text(pin, "internalID"), properties }))
        };
        let from = end("from_OutputPin", "Out")?.unwrap_or_default();
        let to = end("to_InputPin", "In")?.unwrap_or_default();
        let mut columns: Vec<_> = link.named("contains_FlowVariable").collect();
        columns.sort_by_key(|column| number(&text(column, "sequenceNumber")));
        job.links.push(Link {
            name: text(link, "name"),
            description: description(link),
            role: Role::of_code(to.properties.text("linkType")),
            columns: columns.into_iter().map(field).chain(packed_fields(link)).collect(),
            constraint: inner_text(link, "has_FilterConstraint", "filterExpression"),
            from,
            to,
        });
    }
    Ok(job)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_column_that_is_not_understood_stays_without_a_type() {
        let attributes = [("dSFlowVarNames", "a\u{1d}b\u{1d}c"), ("dSFlowVarProps", "o=Integer\u{1d}o=Date\u{1e}Z=1")];
        let attributes = attributes.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let fields = packed_fields(&Element { attributes, ..Element::default() });
        let types: Vec<_> = fields.iter().map(|field| (field.name.as_str(), field.data_type)).collect();
        assert_eq!(types, [("a", Some(DataType::Integer)), ("b", None), ("c", None)]);
    }
}
