//! What a target's mode comes to, given the tables that exist.

use longshore_model::{Column, DataType, Error, Result, Schema, names};

use super::Action;
use crate::columns::find_keys;
use crate::driver::Database;
use crate::{Mode, Table, TableId, TableName, WriteDb, WriteMethod};

/// The columns that the stage fills.
pub fn with_absent_flag(input: &Schema, options: &WriteDb) -> Result<Schema> {
    let Some(name) = &options.absent_flag else { return Ok(input.clone()) };
    if names::NameIndex::new(input.names()).find(name).is_some() {
        return Err(Error::new(format!("the input has a column {name:?}, which this stage fills by itself"))
            .help("drop or rename it in the input, or give `absent_flag` another column")
            .at("absent_flag"));
    }
    let flag = Column::new(name, DataType::Boolean).with_nullable(false);
    let columns = input.columns().iter().cloned().chain([flag]).collect();
    Schema::with_key(columns, input.primary_key().to_vec()).map(std::sync::Arc::unwrap_or_clone)
}

/// A table's name, and whether its schema is yet to be made.
type Place<'a> = (&'a TableName, bool);

fn design(
    database: &dyn Database,
    (name, makes_schema): Place<'_>,
    options: &WriteDb,
    input: &Schema,
) -> Result<Table> {
    if let Some(table) = &options.designed {
        return Ok(table.clone());
    }
    let named = |column: &Column| Column { name: options.names.apply(&column.name), ..column.clone() };
    let columns = Schema::new(input.columns().iter().map(named).collect()).map_err(|error| error.at("names"))?;
    let table = match makes_schema {
        true => {
            database.design_in(&TableId { schema: name.schema.clone(), name: name.name.clone() }, columns.columns())
        }
        false => database.design_table(name, columns.columns()),
    };
    let mut table = table.map_err(|error| error.at("table"))?;
    table.primary_key = input.primary_key().to_vec();
    let key = match options.method {
        WriteMethod::Upsert | WriteMethod::Sync | WriteMethod::InsertNew => find_keys(options, &table)?,
        _ => table.primary_key.clone(),
    };
    let table = table.with_keys(key, Vec::new(), database.dialect());
    database.check_design(&table).map_err(|error| error.at("table"))?;
    Ok(table)
}

pub fn decide(database: &dyn Database, place: Place<'_>, options: &WriteDb, input: &Schema) -> Result<(Table, Action)> {
    let (name, makes_schema) = place;
    let design = |name: &TableName| design(database, (name, makes_schema), options, input);
    let Some(mut table) = find_table(database, name)? else {
        return match options.mode {
            _ if !options.method.inserts() => Err(missing_table(database, name, None)),
            Mode::Auto | Mode::Append if options.scope.is_some() => {
                Err(missing_table(database, name, Some("a `scope` needs the table: make it first")))
            }
            Mode::Auto | Mode::Create | Mode::Replace => Ok((design(name)?, Action::Create)),
            Mode::Append | Mode::Truncate | Mode::Clear => {
                Err(missing_table(database, name, Some("set `mode` to auto to create it")))
            }
        };
    };
    check_temporary(&table, options)?;
    let mode = options.effective_mode();
    let removes_rows =
        matches!(mode, Mode::Replace | Mode::Truncate | Mode::Clear) || options.method == WriteMethod::Sync;
    match mode {
        _ if removes_rows && table.is_behind_public_synonym => {
            let problem = format!("{name} is a public synonym for {}, a table of another schema", table.id);
            Err(Error::new(problem)
                .help(format!(
                    "to empty that table, set `table` to {}; for one of your own, name your schema",
                    table.id
                ))
                .at("table"))
        }
        Mode::Auto | Mode::Append => Ok((table, Action::Keep)),
        Mode::Clear => Ok((table, Action::Clear)),
        Mode::Create => Err(Error::new(format!("{} exists already in {}", table.id, database.name()))
            .help("set `mode` to append to add rows to it, or give the new table another name")
            .at("mode")),
        Mode::Replace | Mode::Truncate if table.is_view => {
            Err(Error::new(format!("{} is a view, which cannot be replaced or truncated", table.id))
                .help("write to the table under it, or set `mode` to clear")
                .at("mode"))
        }
        Mode::Truncate => Ok((table, Action::Truncate)),
        Mode::Replace => {
            table.parents.append(&mut table.disabled_parents);
            table.children.append(&mut table.disabled_children);
            // The new table stands where the old one stood, and under its exact name.
            let new = design(&table.id.clone().into())?;
            let afterwards = database.after_replace(&table, &new).map_err(|error| error.at("mode"))?;
            Ok((new, Action::Replace { old: Box::new(table), afterwards }))
        }
    }
}

/// The rows of a temporary table are of use only to SQL that follows in the same transaction.
fn check_temporary(table: &Table, options: &WriteDb) -> Result<()> {
    if !table.is_temporary {
        return Ok(());
    }
    let (problem, help, option) = if options.mode == Mode::Replace {
        ("`replace` would make an ordinary one", "set `mode` to append", "mode")
    } else if options.after_sql.is_empty() && options.after_sql_file.is_none() {
        (
            "its rows would be gone when the job ends",
            "write to an ordinary table, or use the rows in `after_sql`",
            "table",
        )
    } else if options.commit_every.is_some() || options.direct_path {
        ("a commit may empty it before `after_sql` runs", "remove `commit_every` and `direct_path`", "table")
    } else {
        return Ok(());
    };
    Err(Error::new(format!("{} is a temporary table, and {problem}", table.id)).help(help).at(option))
}

/// The table that a lookup, or a source without a session of its own, names. Only a stage's own `before_sql` can put rows into a temporary one.
pub fn table_to_read(database: &dyn Database, name: &TableName) -> Result<Table> {
    let table = find_table(database, name)?.ok_or_else(|| missing_table(database, name, None))?;
    if table.is_temporary {
        return Err(Error::new(format!("{} is a temporary table, which is empty in every new session", table.id))
            .help("read an ordinary table, or fill this one in the `before_sql` of a read_db stage")
            .at("table"));
    }
    Ok(table.without_invisible_columns())
}

pub fn find_table(database: &dyn Database, name: &TableName) -> Result<Option<Table>> {
    database.find_table(name).map_err(|error| error.at("table"))
}

/// `remedy` is offered where no table has a similar name. Without one, the tables are listed.
fn missing_table(database: &dyn Database, name: &TableName, remedy: Option<&str>) -> Error {
    let tables = match database.tables_beside(name) {
        Ok(tables) => tables,
        Err(error) => return error.context(format!("there is no table {name}")).at("db"),
    };
    let remedy = remedy.filter(|_| names::nearest(&name.name, &tables).is_none());
    Error::new(format!("there is no table {name} in {}", database.name()))
        .help(remedy.map_or_else(|| names::suggest(&name.name, &tables), str::to_owned))
        .at("table")
}
