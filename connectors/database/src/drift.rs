//! Schema drift: what an existing table needs in order to take an input that has gained columns, or wider ones.

use longshore_model::names::{self, NameIndex};
use longshore_model::tables::{Drift, NewColumns, WiderColumns};
use longshore_model::{Column, DataType, Error, Result};

use crate::ddl::Widening;
use crate::driver::Database;
use crate::{NameCase, Table, TableColumn};

/// The types that say no more than their size. An enum or a domain, say, would lose its meaning.
const PLAIN_TYPES: [&str; 25] = [
    "bigint",
    "bpchar",
    "char",
    "character",
    "decimal",
    "decimal_text",
    "float",
    "float4",
    "int",
    "int2",
    "int4",
    "int8",
    "integer",
    "mediumint",
    "nchar",
    "number",
    "numeric",
    "nvarchar",
    "real",
    "smallint",
    "tinyint",
    "varchar",
    "varchar2",
    "nvarchar2",
    "binary_float",
];

/// How a table is altered before its first row.
#[derive(Clone)]
pub struct Alteration {
    pub before: Table,
    pub after: Table,
    pub statements: Vec<String>,
}

impl Alteration {
    /// `None` if `table` stays as it is. A column that is added has its name in the letter `case`.
    pub fn plan(
        database: &dyn Database,
        table: &Table,
        input: &[Column],
        drift: Drift,
        case: NameCase,
    ) -> Result<Option<Self>> {
        let index = NameIndex::new(table.names());
        let adds = drift.new_columns == Some(NewColumns::Add);
        let new = input.iter().filter(|given| adds && index.find(&given.name).is_none());
        let new =
            Vec::from_iter(new.map(|given| Column { name: case.apply(&given.name), nullable: true, ..given.clone() }));
        let alters = drift.wider_columns == Some(WiderColumns::Alter);
        let pairs = input.iter().filter_map(|given| Some((index.find(&given.name).filter(|_| alters)?, given)));
        let widened = widenings(database, table, pairs).map_err(|error| error.at("wider_columns"))?;
        if new.is_empty() && widened.is_empty() {
            return Ok(None);
        }
        if table.is_view {
            let (option, change) = if new.is_empty() { ("wider_columns", "wider") } else { ("new_columns", "new") };
            return Err(Error::new(format!("the input has {change} columns, and {} is a view", table.id))
                .help("write to the table under it")
                .at(option));
        }

        let dialect = database.dialect();
        let mut after = table.clone();
        let mut statements = Vec::new();
        if !widened.is_empty() {
            let pairs: Vec<Widening> =
                widened.iter().map(|(at, wider)| (table.columns[*at].clone(), wider.clone())).collect();
            statements = dialect.write_rules().ddl.widen(table, &pairs, database).map_err(|e| e.at("wider_columns"))?;
            widened.into_iter().for_each(|(position, wider)| after.columns[position] = wider);
        }
        if !new.is_empty() {
            let added = database.design_in(&table.id, &new).map_err(|error| error.at("new_columns"))?.columns;
            let name = dialect.table(&table.id);
            statements
                .extend(added.iter().map(|column| format!("ALTER TABLE {name} ADD {}", column.definition(dialect))));
            after.columns.extend(added);
            // They are no longer the last ones. It matters only to reads, and those use the table as it was.
            after.invisible_columns = 0;
        }
        Ok(Some(Self { before: table.clone(), after, statements }))
    }
}

/// Each of `pairs` has a position in `table` and the input's column for it. Those that need a wider type come back with it.
fn widenings<'a>(
    database: &dyn Database,
    table: &Table,
    pairs: impl Iterator<Item = (usize, &'a Column)>,
) -> Result<Vec<(usize, TableColumn)>> {
    let wider = |(position, given): (usize, &Column)| {
        let stored = &table.columns[position];
        Some((position, Column { data_type: wider_type(stored, given)?, longest: None, ..stored.column.clone() }))
    };
    let (positions, wanted): (Vec<_>, Vec<_>) = pairs.filter_map(wider).unzip();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let dialect = database.dialect();
    let mut widened = Vec::new();
    for (position, mut designed) in positions.into_iter().zip(database.design_in(&table.id, &wanted)?.columns) {
        let stored = &table.columns[position];
        if table.primary_key.contains(&position) {
            dialect.as_key(&mut designed, table.primary_key.len());
        }
        // The database may have no wider type, or only a narrower one for a key.
        let gains = wider_type(stored, &designed.column).is_some() && wider_type(&designed, &stored.column).is_none();
        if gains && dialect.write_rules().ddl.can_widen(stored, &designed) {
            let column = Column { data_type: designed.column.data_type, ..stored.column.clone() };
            widened.push((position, TableColumn { column, has_default: stored.has_default, ..designed }));
        }
    }
    Ok(widened)
}

/// The type of the same kind that holds all values of both, unless `stored` has it already.
pub fn wider_type(stored: &TableColumn, given: &Column) -> Option<DataType> {
    let name = names::fold(stored.sql_type.split(['(', ' ']).next().unwrap_or_default());
    let is_plain = PLAIN_TYPES.contains(&name.as_str()) && stored.column.native.is_none() && !stored.is_generated;
    if !is_plain || given.is_untyped || given.native.is_some() {
        return None;
    }
    match (declared_type(stored), given.data_type) {
        (DataType::Char(own), DataType::Char(length) | DataType::Varchar(length)) => {
            (length > own).then_some(DataType::Char(length))
        }
        (DataType::Varchar(own), DataType::Char(length) | DataType::Varchar(length)) => {
            (length > own).then_some(DataType::Varchar(length))
        }
        (DataType::Varchar(_), DataType::Text) => Some(DataType::Text),
        (own, given) if own.is_number() && given.is_number() => {
            // An integer of five digits does not hold every number of five.
            let holds = |((whole, _), (given_whole, places)): ((u8, u8), (u8, u8))| given_whole < whole && places == 0;
            let is_held = own.is_integer() && own.shape().zip(given.shape()).is_some_and(holds);
            own.common(given).filter(|common| *common != own && !is_held)
        }
        _ => None,
    }
}

/// Oracle's NUMBER(5) is read as an integer, but holds only five digits.
fn declared_type(stored: &TableColumn) -> DataType {
    let digits = stored.sql_type.strip_prefix("NUMBER(").and_then(|sizes| sizes.split([',', ')']).next()?.parse().ok());
    match digits {
        Some(digits) if stored.column.data_type.is_integer() => DataType::decimal(digits, 0),
        _ => stored.column.data_type,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wider_type_holds_both_and_is_of_the_stored_kind() {
        for (stored, sql_type, given, expected) in [
            ("varchar(4)", "character varying(4)", "varchar(12)", Some("varchar(12)")),
            ("varchar(4)", "varchar(4)", "text", Some("text")),
            ("varchar(12)", "varchar(12)", "char(4)", None),
            ("char(2)", "char(2)", "varchar(3)", Some("char(3)")),
            ("varchar(5)", "enum('small')", "text", None),
            ("smallint", "smallint", "bigint", Some("bigint")),
            ("smallint", "smallint", "decimal(4,0)", None),
            ("smallint", "smallint", "decimal(5,0)", Some("decimal(5,0)")),
            ("decimal(9,2)", "numeric(9,2)", "decimal(8,4)", Some("decimal(11,4)")),
            ("decimal(12,2)", "numeric(12,2)", "integer", None),
            ("integer", "NUMBER(5,0)", "integer", Some("decimal(10,0)")),
            ("real", "real", "double", Some("double")),
            ("integer", "integer", "double", None),
            ("integer", "integer", "text", None),
        ] {
            let own = TableColumn::new(Column::new("c", stored.parse().unwrap()), sql_type);
            let wider = wider_type(&own, &Column::new("c", given.parse().unwrap()));
            assert_eq!(wider.map(|wider| wider.to_string()).as_deref(), expected, "{sql_type} and {given}");
        }
    }
}
