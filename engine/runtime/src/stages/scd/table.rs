//! A table of the dimension, found or designed.

use longshore_model::connector::Source;
use longshore_model::names::{self, NameIndex};
use longshore_model::tables::{Drift, Place, StoredTable};
use longshore_model::{Column, DataType, Error, Result, Schema};

use super::fields::Field;
use super::history::IDENTITY;
use super::options::{Owned, Scd};
use crate::stages::Planning;

pub struct Table {
    pub place: Place,
    /// The option that names it.
    pub option: &'static str,
    pub stored: Box<dyn StoredTable>,
    /// `None` if it is yet to be made.
    pub source: Option<Box<dyn Source>>,
    /// As they are read, and then those that the run adds.
    pub columns: Vec<Column>,
    names: NameIndex,
}

impl Table {
    fn new(place: &Place, option: &'static str, stored: Box<dyn StoredTable>, source: Option<Box<dyn Source>>) -> Self {
        let columns = source.as_ref().map_or_else(|| stored.columns(), |source| source.schema().columns().to_vec());
        let names = NameIndex::new(columns.iter().map(|column| &column.name));
        Self { place: place.clone(), option, stored, source, columns, names }
    }

    pub fn find(place: &Place, option: &'static str, planning: &mut Planning) -> Result<Option<Self>> {
        let stage = planning.stage;
        let with_rows =
            |stored: Box<dyn StoredTable>| stored.rows().map(|rows| Self::new(place, option, stored, Some(rows)));
        let found = planning.tables()?.find(place, stage).and_then(|stored| stored.map(with_rows).transpose());
        found.map_err(|error| error.redirected("table", option))
    }

    /// Plans the columns that the table gains or widens for those of `input`.
    pub fn alter(&mut self, input: &[Column], drift: Drift, planning: &mut Planning) -> Result<()> {
        let stage = planning.stage;
        let altered = planning.tables()?.alter(&self.place, input, drift, stage);
        if let Some(stored) = altered.map_err(|error| error.redirected("table", self.option))? {
            self.columns.extend(stored.columns().into_iter().skip(self.columns.len()));
            self.names = NameIndex::new(self.columns.iter().map(|column| &column.name));
            self.stored = stored;
        }
        Ok(())
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.names.find(name)
    }

    /// The position of a column that `option` names.
    pub fn need(&self, name: &str, option: &str) -> Result<usize> {
        self.position(name).ok_or_else(|| {
            let similar = names::suggest(name, self.columns.iter().map(|column| &column.name));
            let help = match option {
                "valid_from" | "valid_to" => format!("name its column under `{option}`; {similar}"),
                "current_flag" => format!("name its column under `current_flag`, or set that to none; {similar}"),
                "type1" | "type2" | "type3" => format!("set `new_columns` to add if it is new; {similar}"),
                _ => similar,
            };
            Error::new(format!("the table {} has no column {name:?}", self.stored.name())).help(help).at(option)
        })
    }
}

/// What a missing table is made of.
pub struct NewTable<'a> {
    pub options: &'a Scd,
    pub fields: &'a [Field],
    pub stamps: &'a [Option<Owned>; 4],
    /// The other table of a type 4 dimension, if that exists.
    pub model: Option<&'a Table>,
    /// The type of a version's start and end. The table that has no versions has none.
    pub time: Option<DataType>,
}

impl NewTable<'_> {
    pub fn design(&self, place: &Place, option: &'static str, planning: &mut Planning) -> Result<Table> {
        let input = &planning.inputs[0].schema;
        let stage = planning.stage;
        let own = |stamp: usize, data_type| {
            self.stamps[stamp].as_ref().map(|owned| Column::new(&owned.name, data_type).with_nullable(stamp == 2))
        };
        let mut columns = Vec::from_iter(own(0, DataType::BigInt));
        let mut fields = Vec::from_iter(self.fields);
        let has_surrogate = !columns.is_empty();
        let mut keys = Vec::new();
        fields.sort_by_key(|field| field.source);
        for field in fields {
            let modelled = self.model.and_then(|model| Some(&model.columns[model.position(&field.name)?]));
            let column =
                Column { name: field.name.clone(), ..modelled.unwrap_or(&input.columns()[field.source]).clone() };
            keys.extend((field.part == IDENTITY).then_some(columns.len()));
            columns.push(column.with_nullable(field.part != IDENTITY));
        }
        if let Some(time) = self.time {
            let longest = self.options.flag_values.iter().map(|value| value.chars().count().max(1) as u32).max();
            keys.push(columns.len());
            columns.extend(
                [own(1, time), own(2, time), own(3, longest.map_or(DataType::Boolean, DataType::Varchar))]
                    .into_iter()
                    .flatten(),
            );
        }
        let (primary, unique) = if has_surrogate && option == "table" { (vec![0], keys) } else { (keys, Vec::new()) };
        let layout = Schema::with_key(columns, primary)?;
        let stored = planning.tables()?.design(place, &layout, &unique, stage);
        Ok(Table::new(place, option, stored.map_err(|error| error.redirected("table", option))?, None))
    }
}
