//! A connector that writes. Each of its input links becomes a stage.

use super::{Usage, is_oracle};
use crate::draft::{Attempt, Gap};
use crate::model::Link;
use crate::properties::Properties;
use crate::stages::site::{Input, Site};
use crate::yaml::Map;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Insert,
    Update,
    Delete,
    InsertThenUpdate,
    UpdateThenInsert,
    DeleteThenInsert,
    Load,
    Block,
    InsertNew,
}

/// Where the connectors keep a statement that is the user's alone.
const BLOCKS: [&str; 4] =
    ["SQL/PlSqlStatement", "SQL/UserDefinedSQL/Statements", "SQL/CustomStatements", "SQL/UserDefinedSQL"];

fn mode(site: &mut Site, usage: Usage) -> Attempt<Mode> {
    let has_block = || BLOCKS.iter().any(|path| usage.text(path).len() > 1);
    let mode = match (usage.text("WriteMode"), is_oracle(site)) {
        ("0" | "", _) => return Ok(Mode::Insert),
        ("1", _) => Mode::Update,
        ("2", _) => Mode::Delete,
        ("3", _) => Mode::InsertThenUpdate,
        ("4", _) => Mode::UpdateThenInsert,
        ("5", _) => Mode::DeleteThenInsert,
        ("6", true) => Mode::Load,
        ("8", true) => Mode::Block,
        ("9", true) => Mode::InsertNew,
        (_, false) if has_block() => Mode::Block,
        (other, _) => return Err(site.option_gap("WriteMode", other)),
    };
    if !is_oracle(site) && mode != Mode::Block {
        site.draft.note(
            "The export numbers the write mode, and this takes the number as Oracle's connector does. Check `method`.",
        );
    }
    Ok(mode)
}

/// The user's statements for one row, as one.
fn own_sql(site: &mut Site, usage: Usage, mode: Mode, input: &Input) -> Attempt<String> {
    let mut statement = |path: &str| {
        let own = usage.statement(site, path)?.ok_or_else(|| Gap::new("a connector without a table or SQL", path))?;
        Ok(if mode == Mode::Block { own } else { own.trim_end_matches([';', ' ', '\n']).to_owned() })
    };
    let [insert, update, delete] = ["SQL/InsertStatement", "SQL/UpdateStatement", "SQL/DeleteStatement"];
    // A statement may end in a comment, so its semicolon has a line of its own.
    let (sql, needs_oracle) = match mode {
        Mode::Insert | Mode::Load => (statement(insert)?, false),
        Mode::Update => (statement(update)?, false),
        Mode::Delete => (statement(delete)?, false),
        Mode::Block => {
            (statement(BLOCKS.into_iter().find(|path| usage.text(path).len() > 1).unwrap_or(BLOCKS[0]))?, false)
        }
        Mode::InsertNew => {
            (format!("begin\n{}\n;\nexception when dup_val_on_index then null;\nend;", statement(insert)?), true)
        }
        Mode::DeleteThenInsert => (format!("begin\n{}\n;\n{}\n;\nend;", statement(delete)?, statement(insert)?), true),
        Mode::InsertThenUpdate => (
            format!(
                "begin\n{}\n;\nexception when dup_val_on_index then\n{}\n;\nend;",
                statement(insert)?,
                statement(update)?
            ),
            true,
        ),
        Mode::UpdateThenInsert => (
            format!(
                "begin\n{}\n;\nif sql%rowcount = 0 then\n{}\n;\nend if;\nend;",
                statement(update)?,
                statement(insert)?
            ),
            true,
        ),
    };
    Gap::unless(!needs_oracle || is_oracle(site), || Gap::new("two statements for each row, outside Oracle", &sql))?;
    let lower = sql.to_lowercase();
    if lower.split(';').any(|own| own.split_whitespace().last() == Some("commit")) {
        site.draft
            .note("The SQL commits by itself, so a failure does not undo it. Without COMMIT it commits with the job.");
    }
    if input.flow.is_open
        || input.flow.columns.iter().any(|column| lower.contains(&format!(":{}", column.name.to_lowercase())))
    {
        return Ok(sql);
    }
    // It is run for each row all the same, which takes a column to bind.
    match input.flow.columns.first().filter(|_| is_oracle(site)) {
        Some(own) => Ok(format!(
            "declare\n  each_row varchar2(4000) := :{};\nbegin\n{}\n;\nend;",
            own.name,
            sql.trim_end_matches([';', '/', '\n', ' '])
        )),
        None => Err(Gap::new("SQL for each row that uses no column", sql)),
    }
}

/// Sets `mode`, and gives the user's own statement for the table.
fn table_action(site: &mut Site, usage: Usage, options: &mut Map) -> Attempt<Option<String>> {
    let action = usage.text("TableAction");
    let steps: &[_] = match action {
        "" | "0" => &[],
        "1" => &["Create"],
        "2" => &["Drop", "Create"],
        "3" => &["Truncate"],
        other => return Err(site.option_gap("TableAction", other)),
    };
    let path = |step: &str| format!("TableAction/Generate{step}Statement");
    if let Some(step) = steps.iter().find(|step| usage.text(&path(step)) == "0" && **step != "Truncate") {
        return Err(Gap::new(
            "the user's own statement to create or drop a table",
            usage.text(&format!("{}/{step}Statement", path(step))),
        ));
    }
    let own = match steps {
        ["Truncate"] if usage.text(&path("Truncate")) == "0" => {
            usage.statement(site, &format!("{}/TruncateStatement", path("Truncate")))?
        }
        _ => None,
    };
    let mode = match action {
        "1" if usage.text(&format!("{}/FailOnError", path("Create"))) == "0" => "auto",
        "1" => "create",
        "2" => "replace",
        "3" if own.is_none() => "truncate",
        _ => "append",
    };
    usage.ignore("TableAction");
    Gap::unless(options.has("table") || mode == "append", || {
        Gap::new("a connector without a table or SQL", "TableName")
    })?;
    options.set_if(options.has("table"), "mode", mode);
    options.set_if(["replace", "truncate"].contains(&mode), "allow_empty", true);
    Ok(own)
}

/// A new table is to allow NULL where the link declares that, whatever its rows may be.
fn declare_types(site: &mut Site, input: &mut Input) {
    let mut convert = Map::block();
    input.link.columns.iter().for_each(|column| convert.set(&column.name, column.column().declaration()));
    input.flow.source =
        site.add_helper(&format!("{}_declared", input.link.name), input.read_by("modify").with("convert", convert));
    if input.link.columns.iter().any(|column| column.is_key) {
        site.draft.note("The new table gets no primary key, unless the method is upsert or insert_new.");
    }
}

fn reject_limit(ends: [&Properties; 2]) -> Option<String> {
    ends.into_iter().find_map(|end| match end.is_on("RejectUsesPercentage") {
        true => end.is_on("RejectThreshold").then(|| format!("{}%", end.text("RejectThreshold"))),
        false => end.is_on("RejectNumber").then(|| end.text("RejectNumber").to_owned()),
    })
}

fn target(site: &mut Site, db: &str, mut input: Input, rejects: Option<&Link>) -> Attempt {
    let usage = Usage([&input.link.to.properties, site.options()]);
    let mode = mode(site, usage)?;
    if ["1", "2"].contains(&usage.text("TableAction")) && !input.link.columns.is_empty() {
        declare_types(site, &mut input);
    }
    let mut options = input.read_by("write_db").with("db", db).into_block();
    options.set_some("table", usage.table(site)?);
    let is_generated = mode == Mode::Load || (mode != Mode::Block && usage.is_on("GenerateSQL"));
    let method = match mode {
        _ if !is_generated => "sql",
        Mode::Update => "update",
        Mode::Delete => "delete",
        Mode::InsertThenUpdate | Mode::UpdateThenInsert => "upsert",
        Mode::DeleteThenInsert => "delete_insert",
        Mode::InsertNew => "insert_new",
        Mode::Load => "load",
        Mode::Insert | Mode::Block => "insert",
    };
    options.set("method", method);
    if !["sql", "load", "insert"].contains(&method) {
        options.set(
            "keys",
            input.link.columns.iter().filter(|column| column.is_key).map(|own| &own.name).collect::<Vec<_>>(),
        );
    }
    if method == "delete_insert" {
        site.draft.note("Of several rows with one key all are kept. DataStage may keep only the last.");
    }
    let own_action = table_action(site, usage, &mut options)?;
    usage.add_before_and_after(site, own_action, &mut options)?;
    if options.has("allow_empty") && options.has("before_sql") && usage.is_table_action_first() {
        site.draft
            .note("before_sql runs before the table is emptied, and in DataStage after. Rows that it adds are lost.");
    }
    options.set_some("sql", (!is_generated).then(|| own_sql(site, usage, mode, &input)).transpose()?);
    usage.ignore("SQL GenerateSQL RecordOrdering");
    Gap::unless(options.has("table") || !is_generated, || Gap::new("a connector without a table or SQL", ""))?;
    options.set_some("max_rejects", rejects.and_then(|link| reject_limit([&link.from.properties, site.options()])));
    let name = if site.inputs.len() == 1 {
        site.add(options);
        site.name.clone()
    } else {
        site.add_helper(&format!("{}_{}", site.name, input.link.name), options)
    };
    let port = format!("{name}.rejects");
    let fails = usage.text("Session/FailOnRowErrorPX") != "0";
    match rejects {
        Some(link) => {
            site.draft.note("The reject link gets every row that is refused, whichever conditions were chosen for it.");
            link.from.properties.ignore_all();
            site.deliver_rejects(link, &name, &input)?;
        }
        None if !fails => site.discard(&port),
        // DataStage passes over a key that the table lacks.
        None if method == "update" => site.fail_on(&port, Some("reject_code = 'missing_key'"), "reject_reason"),
        None => {}
    }
    Ok(())
}

pub fn write(site: &mut Site, db: &str) -> Attempt {
    if site.inputs.len() > 1 {
        site.draft.note("Each link is written by itself, parent tables first, and all commit together.");
    }
    for (at, input) in site.inputs.clone().into_iter().enumerate() {
        let is_its =
            |link: &&Link| site.inputs.len() == 1 || link.from.properties.text("RejectFromLink") == at.to_string();
        let rejects = site.outputs.iter().copied().find(is_its);
        target(site, db, input, rejects)?;
    }
    Ok(())
}
