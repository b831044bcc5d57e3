//! Matching a link's columns to a table's.

use longshore_model::convert::is_convertible;
use longshore_model::names::{self, NameIndex};
use longshore_model::tables::NewColumns;
use longshore_model::{Column, DataType, Error, Result, Schema};

use crate::driver::Dialect;
use crate::plan::Plan;
use crate::{Table, TableColumn, WriteDb, WriteMethod};

/// The columns that a stage sends.
pub struct Matched {
    pub columns: Vec<TableColumn>,
    /// The position of each in the link. The column of a `flag` has none.
    pub sources: Vec<usize>,
    /// The value of the last column, where that is the option `absent_flag`.
    pub flag: Option<bool>,
    /// Positions in `columns`.
    pub keys: Vec<usize>,
    /// Positions in `columns`.
    pub not_compared: Vec<usize>,
}

impl Matched {
    pub fn only_keys(&self) -> Self {
        let (columns, sources) = self.keys.iter().map(|key| (self.columns[*key].clone(), self.sources[*key])).unzip();
        Self { columns, sources, flag: None, keys: (0..self.keys.len()).collect(), not_compared: Vec::new() }
    }

    /// With a further `column`, which every row has this `flag` in.
    pub fn flagged(mut self, column: &TableColumn, flag: bool) -> Self {
        self.columns.push(column.clone());
        Self { flag: Some(flag), ..self }
    }
}

/// The positions in `table` of the columns that find its rows. There are none for a method without keys.
pub fn find_keys(options: &WriteDb, table: &Table) -> Result<Vec<usize>> {
    if options.method.change().is_none() {
        return Ok(Vec::new());
    }
    let named = table.schema()?.positions(&options.keys).map_err(|error| error.context(&table.id).at("keys"))?;
    if let Some((_, twice)) = named.iter().enumerate().find(|(at, key)| named[..*at].contains(key)) {
        return Err(Error::new(format!("the key {:?} is given twice", table.columns[*twice].column.name)).at("keys"));
    }
    [named, table.primary_key.clone()].into_iter().find(|keys| !keys.is_empty()).ok_or_else(|| {
        Error::new(format!("this method needs keys, and {} has no primary key", table.id))
            .help("set `keys` to the columns that find a row; a copy of several tables can leave it out by `exclude`")
            .at("method")
    })
}

/// The input's columns that `left_out` names are not written, unless they are keys.
pub fn match_columns(
    input: &Schema,
    left_out: &[String],
    plan: &Plan,
    options: &WriteDb,
    dialect: &dyn Dialect,
) -> Result<Matched> {
    let table = &plan.table;
    let keys = find_keys(options, table)?;
    let method = options.method;
    let mut filled_by = vec![None; table.columns.len()];
    let mut chosen = Vec::new();
    for (source, given) in input.columns().iter().enumerate() {
        let position = plan.columns_of_input[source];
        let is_key = position.is_some_and(|position| keys.contains(&position));
        let is_ignored = position.is_none() && options.new_columns == Some(NewColumns::Ignore);
        if !is_key && (method == WriteMethod::Delete || is_ignored || left_out.contains(&given.name)) {
            continue;
        }
        let position = position.ok_or_else(|| not_in_table(&given.name, input, table).at("table"))?;
        let mut column = table.columns[position].clone();
        if let Some(other) = filled_by[position].replace(&given.name) {
            let name = &given.name;
            let own = &column.column.name;
            return Err(Error::new(format!("{other:?} and {name:?} both match the column {own:?} of {}", table.id))
                .help("rename or drop one of them")
                .at("table"));
        }
        if dialect.takes_any_type(&column) {
            column.column.data_type = given.data_type;
        }
        check_takes(&column, given, table, method.inserts() || !is_key).map_err(|error| error.at("table"))?;
        chosen.push((column, source, is_key));
    }
    chosen.sort_by_key(|(column, ..)| dialect.is_bound_last(column));
    let key_positions = (0..chosen.len()).filter(|at| chosen[*at].2).collect();
    let (columns, sources) = chosen.into_iter().map(|(column, source, _)| (column, source)).unzip();
    let mut matched = Matched { columns, sources, flag: None, keys: key_positions, not_compared: Vec::new() };
    if matched.columns.is_empty() && keys.is_empty() {
        return Err(Error::new(format!("{} has none of the input's columns", table.id))
            .help(format!("see that this is the right table and input; the input has: {}", names::list(input.names())))
            .at("new_columns"));
    }
    matched.not_compared = find_not_compared(&options.not_compared, &matched).map_err(|e| e.at("not_compared"))?;
    if let Some(key) = keys.iter().find(|key| filled_by[**key].is_none()) {
        let name = &table.columns[*key].column.name;
        return Err(Error::new(format!("the input lacks the key {name:?} of {}", table.id))
            .help(format!("add it to the input, or set `keys`; the input has: {}", names::list(input.names())))
            .at("keys"));
    }
    if method == WriteMethod::Update && matched.columns.len() == keys.len() {
        return Err(Error::new("the input has only keys, so there is nothing to update")
            .help("add the columns to set, or set `keys` to fewer")
            .at("method"));
    }
    if method == WriteMethod::Update
        && (0..matched.columns.len()).all(|at| matched.keys.contains(&at) || matched.not_compared.contains(&at))
    {
        return Err(Error::new("no column is compared, so no row would be updated")
            .help("name fewer columns in `not_compared`")
            .at("not_compared"));
    }
    if let Some(position) = plan.absent_flag {
        let flag = &table.columns[position];
        check_takes(flag, &Column::new("", DataType::Boolean), table, true).map_err(|error| error.at("absent_flag"))?;
        filled_by[position] = Some(&flag.column.name);
        matched = matched.flagged(flag, false);
    }
    let unfilled = table.columns.iter().zip(filled_by).filter(|(_, by)| by.is_none()).map(|(column, _)| column);
    let needed: Vec<_> = unfilled
        .filter(|column| !(column.column.nullable || column.has_default || column.is_generated))
        .map(|column| format!("{:?}", column.column.name))
        .collect();
    if method.inserts() && !needed.is_empty() && !table.has_before_trigger {
        let needed = names::list(needed);
        return Err(Error::new(format!(
            "the input lacks {needed}, which {} has as not null with no default",
            table.id
        ))
        .help("add each such column to the input, or give it a default in the table")
        .at("table"));
    }
    Ok(matched)
}

fn find_not_compared(wanted: &[String], matched: &Matched) -> Result<Vec<usize>> {
    let written = || matched.columns.iter().map(|column| &column.column.name);
    let index = NameIndex::new(written());
    let find = |name: &String| match index.find(name) {
        None => Err(Error::new(format!("no column {name:?} is written")).help(names::suggest(name, written()))),
        Some(at) if matched.keys.contains(&at) => {
            Err(Error::new(format!("{name:?} is a key, by which rows are found")).help("remove it from `not_compared`"))
        }
        Some(at) => Ok(at),
    };
    wanted.iter().map(find).collect()
}

fn not_in_table(name: &str, input: &Schema, table: &Table) -> Error {
    let given = NameIndex::new(input.names());
    let help = match names::nearest(name, table.names().filter(|own| given.find(own).is_none())) {
        Some(near) => {
            format!("did you mean {near:?}? Rename the input's column to match, or set `new_columns` to add or ignore")
        }
        None => format!(
            "set `new_columns` to add or ignore, or `drop` it from the input; the table has: {}",
            names::list(table.names())
        ),
    };
    Error::new(format!("the table {} has no column {name:?}", table.id)).help(help)
}

pub fn check_takes(column: &TableColumn, given: &Column, table: &Table, is_written: bool) -> Result<()> {
    let name = &column.column.name;
    let id = &table.id;
    if column.is_generated && is_written {
        return Err(Error::new(format!("the column {name:?} of {id} is generated, so it takes no values"))
            .help("drop it from the input"));
    }
    if !given.is_untyped && !is_convertible(given.data_type, column.column.data_type) {
        let from = given.data_type;
        let to = &column.sql_type;
        return Err(Error::new(format!(
            "the column {name:?} is {from} in the input, which cannot become {to} in {id}"
        ))
        .help("change its type on one side"));
    }
    Ok(())
}
