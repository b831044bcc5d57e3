//! An input whose columns are not those of the dimension.

use longshore_model::messages::Code;
use longshore_model::names::{self, NameIndex};
use longshore_model::tables::NewColumns;
use longshore_model::{Column, Error, Result};

use super::fields::Field;
use super::history::{CARRIED, IDENTITY};
use super::options::Scd;
use super::table::Table;
use crate::stages::Planning;

/// Has the tables that were `found` follow the `fields`, as far as the options allow, and takes out the fields that have
/// no place then. `as_of` reads the input's columns at `dates_by`.
pub fn follow(
    options: &Scd,
    fields: &mut Vec<Field>,
    found: &mut [Option<Table>],
    dates_by: &[usize],
    planning: &mut Planning,
) -> Result<()> {
    if options.drift().is_expected() {
        let input = planning.inputs[0].schema.clone();
        for table in found.iter_mut().flatten() {
            // No stored row would be found by a key that is NULL in all, and a column that only dates a row is not stored.
            let may_be_new =
                |field: &Field| field.part != IDENTITY && !(field.part == CARRIED && dates_by.contains(&field.source));
            let stored = fields.iter().filter(|field| may_be_new(field) || table.position(&field.name).is_some());
            let column = |field: &Field| Column { name: field.name.clone(), ..input.columns()[field.source].clone() };
            table.alter(&Vec::from_iter(stored.map(column)), options.drift(), planning)?;
            name_lost_columns(options, fields, table, planning);
        }
    }
    leave_out_unstored(options, fields, found, dates_by, planning)
}

fn name_lost_columns(options: &Scd, fields: &[Field], table: &Table, planning: &Planning) {
    let stamps = options.stamps().into_iter().flatten().map(|stamp| stamp.name);
    let filled = NameIndex::new(fields.iter().map(|field| field.name.clone()).chain(stamps));
    let lost = table.columns.iter().filter(|column| filled.find(&column.name).is_none());
    let lost = Vec::from_iter(lost.map(|column| format!("{:?}", column.name)));
    if !lost.is_empty() {
        planning.warn(Code::LostColumns, format!("the input lacks {} of {}", names::list(lost), table.stored.name()));
    }
}

/// A column in no list that no table has only passes through.
fn leave_out_unstored(
    options: &Scd,
    fields: &mut Vec<Field>,
    found: &[Option<Table>],
    dates_by: &[usize],
    planning: &Planning,
) -> Result<()> {
    let Some(table) = found.iter().flatten().next() else { return Ok(()) };
    let is_unstored = |field: &mut Field| {
        field.part == CARRIED && found.iter().flatten().all(|table| table.position(&field.name).is_none())
    };
    let unstored = fields.extract_if(.., is_unstored).filter(|field| !dates_by.contains(&field.source));
    let unstored: Vec<_> = unstored.map(|field| format!("{:?}", field.name)).collect();
    if unstored.is_empty() {
        return Ok(());
    }
    let lack = format!("{} has no column for {}", table.stored.name(), names::list(unstored));
    match options.new_columns {
        Some(NewColumns::Fail) => {
            return Err(Error::new(lack).help("set `new_columns` to add or ignore").at("new_columns"));
        }
        Some(NewColumns::Add | NewColumns::Ignore) => {}
        None => planning.warn(
            Code::UnstoredColumns,
            format!("{lack}, which is passed on and not stored; `new_columns` can add or ignore it"),
        ),
    }
    Ok(())
}
