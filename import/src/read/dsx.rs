//! The Designer's export, `.dsx`.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use encoding_rs::{Encoding, WINDOWS_1252};
use longshore_model::{DataType, Error, Result};

use super::blocks::{Block, Blocks};
use super::{COMPILED, foreign, joined, number, pins, value_files};
use crate::model::{
    CONTAINER, End, Export, Field, Job, JobKind, Link, Parameter, ParameterKind, ParameterSet, Role, Stage, Table,
    sql_type,
};
use crate::properties::Properties;

pub fn read(bytes: &[u8], export: &mut Export) -> Result<()> {
    let (text, encoding, is_damaged) = declared_encoding(bytes)?.decode(bytes);
    if is_damaged {
        return Err(Error::new(format!("its text is not valid {}", encoding.name()))
            .help("set CharacterSet in its header to the encoding that it was saved in"));
    }
    let text = with_line_feeds(text);
    let mut blocks = Blocks::of(&text);
    while let Some(block) = blocks.next()? {
        let in_job = |error: Error| error.context(block.text("Identifier"));
        let records = block.blocks.iter().filter(|block| block.kind == "DSRECORD");
        match block.kind {
            "DSJOB" => export.jobs.push(job(&block).map_err(in_job)?),
            "DSSHAREDCONTAINER" => export.containers.push(job(&block).map_err(in_job)?),
            "DSPARAMETERSETS" => export.parameter_sets.extend(records.map(parameter_set)),
            "DSTABLEDEFS" => export.tables.extend(records.map(table)),
            // A job has a copy of its data connections, and the rest is DataStage's own.
            "HEADER" | "DSEXECJOB" | "DSSTAGETYPES" | "DSDATACONNECTIONS" | "DSDATATYPES" => {}
            "DSROUTINES" => {
                export.left_out.extend(records.map(|own| format!("the routine {}", own.text("Identifier"))))
            }
            other => export.left_out.push(format!("a block of the kind {other}")),
        }
    }
    Ok(())
}

/// The first line shows whether a CR alone ends a line. Elsewhere it is a part of a value.
fn with_line_feeds(text: Cow<str>) -> Cow<str> {
    let first = text.trim_start().lines().next().unwrap_or_default();
    if first.trim_end().contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text }
}

fn declared_encoding(bytes: &[u8]) -> Result<&'static Encoding> {
    let (start, ..) = WINDOWS_1252.decode(&bytes[..bytes.len().min(4096)]);
    if !start.trim_start().starts_with("BEGIN HEADER") {
        return Err(foreign());
    }
    let name = start.split_once("CharacterSet").and_then(|(_, rest)| rest.split('"').nth(1)).unwrap_or("CP1252");
    let label = match name.to_ascii_uppercase().as_str() {
        "ENGLISH" => "windows-1252",
        "CP874" => "windows-874",
        "CP932" => "shift_jis",
        "CP936" => "gbk",
        "CP949" => "euc-kr",
        "CP950" => "big5",
        "CP65001" => "utf-8",
        _ => name,
    };
    Encoding::for_label(label.as_bytes()).ok_or_else(|| Error::new(format!("its character set {name:?} is not known")))
}

fn description(record: &Block) -> String {
    joined([&record.text("Description"), &record.text("FullDescription")])
}

/// The plain keys of a stage are its bookkeeping, and those of an activity its options.
fn properties(record: &Block) -> Result<Properties> {
    let mut all = Properties::default();
    let is_activity = record.text("OLEType").starts_with("CJS");
    let collections: HashSet<_> = record.blocks.iter().map(|block| block.collection).collect();
    for (key, value) in record.values() {
        if is_activity && !collections.contains(key) { all.add(key, &value)? } else { all.add_detail(key, &value) }
    }
    for member in &record.blocks {
        let name = member.text("Name");
        match member.collection {
            "MetaBag" if COMPILED.contains(&name.as_str()) => {}
            "MetaBag" => all.add_detail(&name, &member.text("Value")),
            "Columns" | "Parameters" | "StageVars" | "LoopVars" | "LoopCondition" => {}
            _ => {
                let values = ["Value", "Expression", "DisplayValue"].map(|key| member.text(key));
                all.add(&name, values.iter().find(|value| !value.is_empty()).unwrap_or(&values[0]))?;
            }
        }
    }
    Ok(all)
}

fn field(own: &Block) -> Field {
    let [precision, scale, variable_scale, level, occurs] =
        ["Precision", "Scale", "ColScale", "LevelNo", "Occurs"].map(|key| number(&own.text(key)));
    let is_unsigned = own.text("ExtendedPrecision") == "1";
    let data_type = sql_type(&own.text("SqlType"), precision, scale.max(variable_scale), is_unsigned);
    Field {
        name: own.text("Name"),
        data_type: data_type.filter(|_| level == 0 && occurs == 0),
        nullable: own.text("Nullable") != "0",
        is_key: number(&own.text("KeyPosition")) > 0,
        derivation: own.text("Derivation") + &own.text("Expression"),
        key_expression: own.text("KeyExpression"),
        is_caseless: own.text("PKeyIsCaseless") == "1",
        initial: own.text("InitialValue"),
        format: own.text("APTFieldProp"),
    }
}

fn parameter(own: &Block) -> Parameter {
    let kind = match own.text("ParamType").as_str() {
        "1" => ParameterKind::Secret,
        "2" => ParameterKind::Value(DataType::BigInt),
        "3" => ParameterKind::Value(DataType::AnyDecimal),
        "6" => ParameterKind::Value(DataType::Date),
        "7" => ParameterKind::Value(DataType::Time),
        "13" => ParameterKind::Set,
        _ => ParameterKind::Value(DataType::Text),
    };
    Parameter { name: own.text("Name"), kind, default: own.text("Default"), prompt: own.text("Prompt") }
}

fn parameter_set(record: &Block) -> ParameterSet {
    ParameterSet {
        name: record.text("Identifier"),
        members: record.members("Parameters").map(parameter).collect(),
        value_files: value_files(&record.text("ParamValues")),
    }
}

fn table(record: &Block) -> Table {
    let columns = record.members("Columns").map(field).collect();
    Table { name: record.text("Identifier"), description: description(record), columns }
}

fn stage(record: &Block) -> Result<Stage> {
    let class = record.text("OLEType");
    let kind = record.text("StageType");
    Ok(Stage {
        id: record.text("Identifier"),
        name: record.text("Name"),
        kind: if kind.is_empty() || class == CONTAINER { class } else { kind },
        description: description(record),
        properties: properties(record)?,
        inputs: pins(&record.text("InputPins")),
        outputs: pins(&record.text("OutputPins")),
        variables: record.members("StageVars").map(field).collect(),
        loop_variables: record.members("LoopVars").map(field).collect(),
        loop_condition: record.members("LoopCondition").map(|own| own.text("Expression")).collect(),
        ..Stage::default()
    })
}

fn job(block: &Block) -> Result<Job> {
    let mut job = Job { name: block.text("Identifier"), ..Job::default() };
    let records: HashMap<_, _> = block.blocks.iter().map(|record| (record.text("Identifier"), record)).collect();
    let record = |id: &str| {
        records
            .get(id)
            .copied()
            .ok_or_else(|| Error::new(format!("the record {id:?} is missing")).help("export it again"))
    };
    let root = record("ROOT")?;
    (job.kind, job.category) = (JobKind::of_code(&root.text("JobType")), root.text("Category"));
    (job.parameters, job.properties) = (root.members("Parameters").map(parameter).collect(), properties(root)?);
    job.remarks.push(description(root));
    for own in
        block.blocks.iter().filter(|block| block.text("Identifier") != "ROOT" && block.text("Partner").is_empty())
    {
        match own.text("OLEType").as_str() {
            "CAnnotation" => job.remarks.push(own.text("AnnotationText")),
            "CContainerView" => {}
            // A pin that is linked to nothing.
            class if ["Input", "Output", "Pin"].iter().any(|end| class.ends_with(end)) && !class.ends_with("Stage") => {
            }
            _ => job.stages.push(stage(own)?),
        }
        for pin in pins(&own.text("OutputPins")) {
            let output = record(&pin)?;
            let partner = output.text("Partner");
            let Some((to_stage, to_pin)) = partner.split_once('|') else { continue };
            let input = record(to_pin)?;
            let columns = if output.members("Columns").next().is_some() { output } else { input }.members("Columns");
            job.links.push(Link {
                name: output.text("Name"),
                description: joined([&description(output), &description(input)]),
                role: Role::of_code(&input.text("LinkType")),
                from: End { stage: own.text("Identifier"), pin, properties: properties(output)? },
                to: End { stage: to_stage.to_owned(), pin: to_pin.to_owned(), properties: properties(input)? },
                columns: columns.map(field).collect(),
                constraint: output.text("Constraint"),
            });
        }
    }
    Ok(job)
}
