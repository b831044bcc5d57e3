//! Tables as users name them and as the catalog describes them.

use std::fmt::{self, Display};
use std::str::FromStr;

use longshore_model::{Column, DataType, Error, Meaning, Result, Schema, SchemaRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::driver::Dialect;

/// `name` or `schema.name`, as a user wrote it. Double quotes protect a part that has a dot.
#[derive(Debug, Clone, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = || {
            Error::new(format!("{:?} is not the name of a table", longshore_model::secret::mask(text)))
                .help("write name or schema.name, with double quotes around a part that has a dot")
        };
        let mut parts = Vec::new();
        let mut rest = Some(text.trim());
        while let Some(unread) = rest {
            let (part, after) = match unread.strip_prefix('"') {
                Some(quoted) => split_quoted(quoted).ok_or_else(wrong)?,
                None => {
                    let (part, after) = unread.split_at(unread.find('.').unwrap_or(unread.len()));
                    (part.trim().to_owned(), after)
                }
            };
            rest = after.strip_prefix('.');
            if part.is_empty() || part.contains('\0') || (rest.is_none() && !after.is_empty()) {
                return Err(wrong());
            }
            parts.push(part);
        }
        match (parts.pop(), parts.pop(), parts.is_empty()) {
            (Some(name), schema, true) => Ok(Self { schema, name }),
            _ => Err(wrong()),
        }
    }
}

/// The text up to the closing quote, with doubled quotes made single, and what follows it.
fn split_quoted(mut text: &str) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (part, after) = text.split_once('"')?;
        name.push_str(part);
        match after.strip_prefix('"') {
            Some(more) => (name, text) = (name + "\"", more),
            None => return Some((name, after)),
        }
    }
}

impl TableName {
    /// As a user has to write it.
    pub fn spelled(&self) -> String {
        let part = |part: &String| match part.contains(['.', '"']) || part.trim() != part {
            true => format!("\"{}\"", part.replace('"', "\"\"")),
            false => part.clone(),
        };
        self.schema.iter().chain([&self.name]).map(part).collect::<Vec<_>>().join(".")
    }
}

impl<'de> Deserialize<'de> for TableName {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.name)
    }
}

/// A table's exact name in the catalog, with its schema wherever the database has schemas.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableId {
    pub schema: Option<String>,
    pub name: String,
}

impl TableId {
    /// From the names that a query of the catalog gives. An empty `schema` is none.
    pub fn from_catalog(schema: &str, name: &str, dialect: &dyn Dialect) -> Self {
        Self { schema: (!schema.is_empty()).then(|| dialect.catalog_name(schema)), name: dialect.catalog_name(name) }
    }
}

impl From<TableId> for TableName {
    fn from(TableId { schema, name }: TableId) -> Self {
        Self { schema, name }
    }
}

impl Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TableName::from(self.clone()).fmt(f)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Table {
    pub id: TableId,
    pub is_view: bool,
    pub columns: Vec<TableColumn>,
    /// Positions in `columns`.
    pub primary_key: Vec<usize>,
    /// A further key of a table that is to be made.
    pub unique: Vec<usize>,
    /// The tables that its foreign keys refer to, itself included if one does.
    pub parents: Vec<TableId>,
    /// The other tables that refer to it.
    pub children: Vec<TableId>,
    /// Whether a trigger sees a row before its constraints do, and so may fill in a NULL.
    pub has_before_trigger: bool,
    /// Like `parents`, by foreign keys that are switched off. Those constrain no row, but still prevent a DROP.
    pub disabled_parents: Vec<TableId>,
    /// Like `children`, by foreign keys that are switched off.
    pub disabled_children: Vec<TableId>,
    /// The columns that are never NULL, because an INSERT puts their default in the place of one.
    pub default_on_null: Vec<String>,
    /// How many of the last `columns` are left out by `SELECT *`. They can be written like any other.
    pub invisible_columns: usize,
    /// Whether each session has rows of its own in it, which go when the session ends.
    pub is_temporary: bool,
    /// Whether a bare name led to it in another schema, by way of a synonym that holds for all users.
    pub is_behind_public_synonym: bool,
}

#[derive(Debug, Clone)]
pub struct TableColumn {
    pub column: Column,
    /// Its type as CREATE TABLE spells it.
    pub sql_type: String,
    /// Whether the database fills it in when an INSERT leaves it out.
    pub has_default: bool,
    /// Computed by the database, which takes no value for it.
    pub is_generated: bool,
    pub capacity: Capacity,
}

/// A limit of a column that its Longshore type does not express. Databases round to these in silence.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Capacity {
    #[default]
    OfItsType,
    /// Of a time or timestamp: 0 to 5.
    FractionDigits(u8),
    /// Of a bare decimal. The scale may be negative, or larger than the precision.
    Digits { precision: i64, scale: i64 },
    /// Of a timestamp that has no seconds.
    WholeMinutes,
    /// Of a timestamp in steps of 1/300 of a second, which are written as milliseconds that end in 0, 3 or 7.
    ThreeHundredths,
    /// Of text that has only the characters of this Windows code page. The connector checks it.
    CodePage(u16),
}

impl Capacity {
    /// Of a time or timestamp that keeps so many digits of a second.
    pub fn of_fraction(digits: Option<u8>) -> Self {
        digits.filter(|digits| *digits < 6).map_or(Self::OfItsType, Self::FractionDigits)
    }

    /// Of a declared decimal, with the type that holds it.
    pub fn of_decimal(precision: i64, scale: i64) -> (DataType, Self) {
        match DataType::decimal(precision, scale) {
            DataType::AnyDecimal if precision > 0 => (DataType::AnyDecimal, Self::Digits { precision, scale }),
            other => (other, Self::OfItsType),
        }
    }

    /// A number of microseconds of which it holds every multiple.
    pub(crate) fn time_unit(self) -> i64 {
        match self {
            Self::FractionDigits(digits) => 10_i64.pow(6_u32.saturating_sub(digits.into())),
            Self::WholeMinutes => 60_000_000,
            Self::ThreeHundredths => 10_000,
            _ => 1,
        }
    }
}

impl TableColumn {
    pub fn new(column: Column, sql_type: impl Into<String>) -> Self {
        let sql_type = sql_type.into();
        Self {
            column: Column { meaning: Meaning::of_type(&sql_type), ..column },
            sql_type,
            has_default: false,
            is_generated: false,
            capacity: Capacity::OfItsType,
        }
    }

    /// As it stands in CREATE TABLE.
    pub fn definition(&self, dialect: &dyn Dialect) -> String {
        let constraint = if self.column.nullable { "" } else { " NOT NULL" };
        format!("{} {}{constraint}", dialect.quote(&self.column.name), self.sql_type)
    }
}

impl Table {
    /// Whether the columns at these positions include a primary key.
    pub fn is_unique_by(&self, positions: &[usize]) -> bool {
        !self.primary_key.is_empty() && self.primary_key.iter().all(|key| positions.contains(key))
    }

    /// A plain table with no keys.
    pub fn new(id: TableId, columns: Vec<TableColumn>) -> Self {
        Self { id, columns, ..Self::default() }
    }

    /// As `SELECT *` gives it. A key that has an invisible column does not hold for the others.
    pub(crate) fn without_invisible_columns(mut self) -> Self {
        let visible = self.columns.len() - std::mem::take(&mut self.invisible_columns);
        self.columns.truncate(visible);
        if self.primary_key.iter().any(|position| *position >= visible) {
            self.primary_key.clear();
        }
        self
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.column.name.as_str())
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        Schema::with_key(self.columns.iter().map(|column| column.column.clone()).collect(), self.primary_key.clone())
    }

    /// Gives the columns of the keys of a table that is to be made the types that keys need.
    pub(crate) fn with_keys(mut self, primary_key: Vec<usize>, unique: Vec<usize>, dialect: &dyn Dialect) -> Self {
        for (key, position) in [&primary_key, &unique].into_iter().flat_map(|key| key.iter().map(move |at| (key, *at)))
        {
            self.columns[position].column.nullable = false;
            dialect.as_key(&mut self.columns[position], key.len());
        }
        Self { primary_key, unique, ..self }
    }

    pub fn create_statement(&self, dialect: &dyn Dialect) -> String {
        self.create_statement_with(&[], dialect)
    }

    /// With further `constraints` after its keys.
    pub(crate) fn create_statement_with(&self, constraints: &[String], dialect: &dyn Dialect) -> String {
        let mut parts: Vec<_> = self.columns.iter().map(|column| column.definition(dialect)).collect();
        for (kind, key) in [("PRIMARY KEY", &self.primary_key), ("UNIQUE", &self.unique)] {
            let list = column_list(dialect, key.iter().map(|position| &self.columns[*position]));
            parts.extend((!key.is_empty()).then(|| format!("{kind} ({list})")));
        }
        parts.extend_from_slice(constraints);
        format!("CREATE TABLE {} ({})", dialect.table(&self.id), parts.join(", "))
    }
}

/// The names of `columns` for SQL, with commas between them.
pub fn column_list<'a>(dialect: &dyn Dialect, columns: impl IntoIterator<Item = &'a TableColumn>) -> String {
    columns.into_iter().map(|column| dialect.quote(&column.column.name)).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_name_has_one_or_two_parts() {
        for (text, schema, name) in [
            ("Order", None, "Order"),
            ("mart.order lines", Some("mart"), "order lines"),
            (r#""a.b"."c""d""#, Some("a.b"), "c\"d"),
            ("a\"b", None, "a\"b"),
        ] {
            let expected = TableName { schema: schema.map(str::to_owned), name: name.to_owned() };
            assert_eq!(text.parse::<TableName>().unwrap(), expected);
            assert_eq!(expected.spelled().parse::<TableName>().unwrap(), expected);
        }
        assert!(["", "a.", ".a", "a.b.c", "\"a", "\"a\"b"].iter().all(|text| text.parse::<TableName>().is_err()));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_name_can_be_spelled(schema in prop::option::of("[aé.\" ]{1,5}"), name in "[aé.\" ]{1,5}") {
            if let Ok(read) = name.parse::<TableName>() {
                prop_assert_eq!(read.spelled().parse::<TableName>().unwrap(), read);
            }
            let table = TableName { schema, name };
            prop_assert_eq!(table.spelled().parse::<TableName>().unwrap(), table);
        }
    }
}
