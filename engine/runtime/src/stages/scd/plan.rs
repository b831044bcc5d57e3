//! Fitting the options, the input and the tables to each other.

use std::sync::Arc;

use longshore_expr::{Compiled, Scope};
use longshore_model::expression::Expression;
use longshore_model::{Column, DataType, Error, Result, Schema};

use super::drift;
use super::fields::{Field, fields};
use super::history::{IDENTITY, Rules, TYPE_3};
use super::intake::{AsOf, Intake};
use super::layout::{FLAG, FROM, Identity, Layout, SURROGATE, Slot, TO, private};
use super::options::{OnAbsent, Owned, Scd};
use super::table::{NewTable, Table};
use super::traces::traces;
use super::validity::{Flag, Validity};
use crate::stages::surrogate::claim_table;
use crate::stages::{ColumnLineage, Planning};

pub struct Dimension {
    pub layout: Arc<Layout>,
    pub rules: Rules,
    pub intake: Intake,
    /// The one with the versions comes first.
    pub tables: Vec<Mapped>,
    /// Whether a key has trailing blanks that a database's own comparison may count.
    pub has_padded_key: bool,
    /// By position in the layout.
    pub traces: Vec<ColumnLineage>,
}

pub struct Mapped {
    pub table: Table,
    /// For each of its columns, the position in the layout and whether the stage writes it.
    pub places: Vec<Option<(usize, bool)>>,
}

impl Mapped {
    /// Its column that is at this position of the layout.
    pub fn column_at(&self, position: usize) -> Option<usize> {
        self.places.iter().position(|place| place.is_some_and(|(own, _)| own == position))
    }
}

impl Dimension {
    pub fn plan(options: &Scd, planning: &mut Planning) -> Result<Self> {
        let input = planning.inputs[0].schema.clone();
        let context = planning.stage.context.clone();
        let as_of = dating(options.as_of.as_ref(), "as_of", Scope::new(&context, input.columns()))?;
        let dates_by: Vec<_> = as_of.iter().flat_map(Compiled::columns_read).collect();
        let (mut fields, versioned) = fields(options, &input, &dates_by)?;
        let found = options.places().into_iter().map(|(place, option)| Table::find(&place, option, planning));
        let mut found = found.collect::<Result<Vec<_>>>()?;
        drift::follow(options, &mut fields, &mut found, &dates_by, planning)?;

        let mut stamps = options.stamps();
        let lacks = |table: &Table, stamp: usize| stamps[stamp].iter().all(|own| table.position(&own.name).is_none());
        if options.needs_validity().is_none()
            && found[0].as_ref().is_some_and(|table| lacks(table, FROM) && lacks(table, TO))
        {
            stamps[FROM..].fill(None);
        }
        let given_type = as_of.as_ref().filter(|as_of| !as_of.column("").is_untyped).map(Compiled::data_type);
        let tables = complete(options, found, &fields, &stamps, given_type, planning)?;
        let stamped = stamp_positions(&tables, &stamps)?;
        let validity = validity(options, &tables[0], &stamped[0], given_type, planning)?;
        let flag = stamped[0][FLAG].map(|at| Flag::new(tables[0].columns[at].clone(), &options.flag_values, planning));

        let position = |table: &Table| fields.iter().map(|field| table.need(&field.name, field.option)).collect();
        let positions: Vec<Vec<usize>> = tables.iter().map(position).collect::<Result<_>>()?;
        let key_count = options.keys.len();
        let fitting = |(table, positions): (&Table, &Vec<usize>)| {
            let pairs = fields.iter().zip(positions).filter(|(field, _)| !field.is_previous());
            let pairs: Vec<_> = pairs.map(|(field, position)| (field.source, *position)).collect();
            table.stored.fitting(&input, &pairs, key_count).map_err(|error| error.redirected("table", table.option))
        };
        let fittings = tables.iter().zip(&positions).map(fitting).collect::<Result<Vec<_>>>()?;

        let mut slots = slots(&fields, &input, fittings[0].columns(), &tables, &positions);
        let is_foreign = |at: &usize| !positions[0].contains(at) && !stamped[0].contains(&Some(*at));
        let foreign: Vec<_> = (0..tables[0].columns.len()).filter(is_foreign).collect();
        let slot = |at: &usize| Slot { column: tables[0].columns[*at].clone(), part: IDENTITY, is_padded: false };
        let identities = identities(&tables[0], &positions[0][..key_count], &slots)?;
        let identity_slot = |Identity { key, .. }: &Identity| Slot {
            column: Column::new(private(format!("key {key}")), DataType::Text),
            part: IDENTITY,
            is_padded: slots[*key].is_padded,
        };
        let added: Vec<_> = identities.iter().map(identity_slot).chain(foreign.iter().map(slot)).collect();
        let added_count = added.len();
        let first_foreign = key_count + identities.len();
        slots.splice(key_count..key_count, added);
        let slot_of = |field: usize| if field < key_count { field } else { field + added_count };
        let parts = TYPE_3 + 2 * options.type3.len();
        let layout = Layout::new(&slots, key_count, identities, parts, validity, flag.transpose()?, context.zone)?;
        let layout = Arc::new(layout);

        let map = |(number, table): (usize, Table)| {
            let mut places = vec![None; table.columns.len()];
            let own = positions[number].iter().enumerate().map(|(field, at)| (*at, slot_of(field)));
            let stamps =
                stamped[number].iter().enumerate().filter_map(|(stamp, at)| Some(((*at)?, layout.stamp(stamp))));
            own.chain(stamps).for_each(|(at, position)| places[at] = Some((position, true)));
            let foreign = foreign.iter().zip(first_foreign..).filter(|_| number == 0);
            foreign.for_each(|(at, position)| places[*at] = Some((position, false)));
            Mapped { table, places }
        };
        let placed = fields.iter().enumerate().map(|(at, field)| (slot_of(at), field));
        let traces = traces(&layout, &tables[0].stored.name(), placed, as_of.as_ref());
        let (rules, as_of) = timing(options, as_of, &layout, versioned, planning)?;
        let filled = fields
            .iter()
            .enumerate()
            .filter(|(_, field)| !field.is_previous())
            .map(|(at, field)| (field.source, slot_of(at)));
        Ok(Self {
            intake: Intake::new(layout.clone(), &input, fittings, filled.collect(), as_of)?,
            tables: tables.into_iter().enumerate().map(map).collect(),
            has_padded_key: slots[..key_count].iter().any(|slot| slot.is_padded),
            layout,
            rules,
            traces,
        })
    }
}

/// `keys` has the table's position of each of the first `slots`.
fn identities(table: &Table, keys: &[usize], slots: &[Slot]) -> Result<Vec<Identity>> {
    let mut identities = Vec::new();
    for (key, position) in keys.iter().enumerate().filter(|(key, _)| slots[*key].column.data_type.is_text()) {
        let map = table.stored.identity_of(*position).map_err(|error| error.redirected("table", table.option))?;
        identities.extend(map.map(|map| Identity { key, map }));
    }
    Ok(identities)
}

fn dating(expression: Option<&Expression>, option: &str, scope: Scope) -> Result<Option<Compiled>> {
    match expression.map(|expression| scope.value(expression)).transpose().map_err(|error| error.at(option))? {
        Some(value) if !value.data_type().has_date() && !value.data_type().is_text() => {
            Err(Error::new(format!("this is {}, and must be a date or timestamp", value.data_type())).at(option))
        }
        value => Ok(value),
    }
}

/// Designs the tables that are missing, and claims all.
fn complete(
    options: &Scd,
    mut found: Vec<Option<Table>>,
    fields: &[Field],
    stamps: &[Option<Owned>; 4],
    as_of: Option<DataType>,
    planning: &mut Planning,
) -> Result<Vec<Table>> {
    for (number, (place, option)) in options.places().into_iter().enumerate() {
        if found[number].is_some() {
            continue;
        }
        let time = Some(as_of.unwrap_or(DataType::Timestamp)).filter(|_| number == 0 && stamps[FROM].is_some());
        if time.is_some_and(DataType::is_text) {
            return Err(Error::new(
                "this is text, so it is unclear whether a new table is to have dates or timestamps",
            )
            .help("give its column or parameter a type, or convert it with StringToDate or StringToTimestamp")
            .at("as_of"));
        }
        let model = found.iter().flatten().find(|table| table.source.is_some());
        found[number] = Some(NewTable { options, fields, stamps, model, time }.design(&place, option, planning)?);
    }
    let tables: Vec<_> = found.into_iter().flatten().collect();
    if matches!(&tables[..], [history, main] if history.stored.identity() == main.stored.identity()) {
        return Err(Error::new("this is the table itself")
            .help("name another, or remove the option")
            .at("history_table"));
    }
    let claim =
        |table: &Table| claim_table(&*table.stored, planning.stage).map_err(|e| e.redirected("table", table.option));
    tables.iter().try_for_each(claim).map(|()| tables)
}

/// Where each table has the stamps. A history may lack the surrogate key, and the table beside it has only that.
fn stamp_positions(tables: &[Table], stamps: &[Option<Owned>; 4]) -> Result<Vec<[Option<usize>; 4]>> {
    let of_table = |(number, table): (usize, &Table)| {
        let mut positions = [None; 4];
        for (stamp, own) in stamps.iter().enumerate().filter_map(|(stamp, own)| Some((stamp, own.as_ref()?))) {
            positions[stamp] = match (stamp, number) {
                (SURROGATE, 0) if tables.len() > 1 => table.position(&own.name),
                (SURROGATE, _) | (_, 0) => Some(table.need(&own.name, own.option)?),
                _ => None,
            };
            let Some(Column { name, data_type, is_untyped, .. }) = positions[stamp].map(|at| &table.columns[at]) else {
                continue;
            };
            let need = match stamp {
                _ if *is_untyped => continue,
                SURROGATE if !data_type.is_number() => "whole numbers",
                FROM | TO if !data_type.has_date() && !data_type.is_text() => "dates or timestamps",
                _ => continue,
            };
            let message =
                format!("the column {name:?} of {} is {data_type}, and must take {need}", table.stored.name());
            return Err(Error::new(message).at(own.option));
        }
        Ok(positions)
    };
    tables.iter().enumerate().map(of_table).collect()
}

fn validity(
    options: &Scd,
    table: &Table,
    stamped: &[Option<usize>; 4],
    as_of: Option<DataType>,
    planning: &Planning,
) -> Result<Validity> {
    let own = stamped[FROM].map(|at| &table.columns[at]);
    let types = own.map(|own| own.data_type).into_iter().chain(as_of);
    let data_type = types.into_iter().find(|data_type| data_type.has_date()).unwrap_or(DataType::Timestamp);
    let unit = stamped[FROM..=TO].iter().flatten().map(|at| table.stored.time_unit(*at)).max().unwrap_or(1);
    let time = Column::new(own.map_or("as_of", |own| &own.name), data_type);
    Validity::new(options, time, unit, as_of, planning.stage.context.zone)
}

/// A slot for each field, in the type that the first table holds it in. `fitted` has all but the previous values.
fn slots(
    fields: &[Field],
    input: &Schema,
    fitted: Vec<Column>,
    tables: &[Table],
    positions: &[Vec<usize>],
) -> Vec<Slot> {
    let mut slots = Vec::<Slot>::new();
    let mut fitted = fitted.into_iter();
    for (at, field) in fields.iter().enumerate() {
        let given = &input.columns()[field.source];
        let stored = &tables[0].columns[positions[0][at]];
        let own = match slots.last().filter(|_| field.is_previous()) {
            Some(own) => own.column.clone(),
            None => fitted.next().filter(|_| !given.is_untyped).unwrap_or_else(|| stored.clone()),
        };
        let alike = (0..fields.len())
            .filter(|other| *other == at || (field.part >= TYPE_3 && fields[*other].source == field.source));
        let mut columns = alike
            .flat_map(|at| tables.iter().zip(positions).map(move |(table, own)| &table.columns[own[at]]))
            .chain([given]);
        let is_padded = columns.any(|column| matches!(column.data_type, DataType::Char(_)));
        slots.push(Slot { column: Column { name: stored.name.clone(), ..own }, part: field.part, is_padded });
    }
    slots
}

fn timing(
    options: &Scd,
    as_of: Option<Compiled>,
    layout: &Layout,
    versioned: Vec<usize>,
    planning: &Planning,
) -> Result<(Rules, AsOf)> {
    let validity = &layout.validity;
    let context = &planning.stage.context;
    let as_of = match as_of {
        None => AsOf::Fixed(validity.run_start(context)),
        Some(fixed) if fixed.reads().is_empty() => AsOf::Fixed(validity.constant(&fixed).map_err(|e| e.at("as_of"))?),
        Some(varying) => AsOf::Varying(varying),
    };
    let expire_at = match (dating(options.expire_at.as_ref(), "expire_at", Scope::new(context, &[]))?, &as_of) {
        (Some(given), _) => validity.constant(&given).map_err(|error| error.at("expire_at"))?,
        (None, AsOf::Fixed(time)) => *time,
        (None, AsOf::Varying(_)) => validity.run_start(context),
    };
    let first_from = options.first_valid_from.as_deref().map(|text| validity.parse(text)).transpose();
    let rules = Rules {
        parts: layout.parts.len(),
        versioned,
        first_from: first_from.map_err(|error| error.at("first_valid_from"))?,
        expire_at: (options.on_absent == OnAbsent::Expire).then_some(expire_at),
        has_empty_intervals: validity.step == 0,
    };
    Ok((rules, as_of))
}
