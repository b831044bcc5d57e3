//! The SELECT of a `read_db` stage, and the handing on of its rows.

use arrow::array::{ArrayRef, RecordBatch};
use longshore_model::connector::SourceOutput;
use longshore_model::key::SortKey;
use longshore_model::rejects::Faults;
use longshore_model::{Column, DataType, Error, Result, Schema};

use crate::driver::Dialect;
use crate::split::SplitBy;
use crate::sql::{DerivedTable, has_own_order};
use crate::{Table, TableColumn};

/// What to read. Its SQL has its parameters filled in, is one statement, and has no semicolon.
#[derive(Debug, Clone)]
pub struct Select {
    pub from: Relation,
    pub filter: Option<String>,
    pub order_by: Vec<SortKey>,
    /// How the user wants it read in parallel. Never together with `order_by`.
    pub split: Option<SplitBy>,
    /// Whether to leave out the tables that inherit from its table. It is set only if there are some.
    pub is_only: bool,
    /// Whether it must be read as of the job's one moment, even if that takes its parallelism.
    pub needs_snapshot: bool,
    pub zero_dates_as_null: bool,
}

#[derive(Debug, Clone)]
pub enum Relation {
    Table(Box<Table>),
    Query(String),
}

/// The user's SQL may end in a comment, which only a line end closes.
pub fn enclosed(sql: &str) -> String {
    if sql.contains("--") || sql.contains('#') { format!("({sql}\n)") } else { format!("({sql})") }
}

impl Select {
    pub fn all_of(from: Relation) -> Self {
        Self {
            from,
            filter: None,
            order_by: Vec::new(),
            split: None,
            is_only: false,
            needs_snapshot: true,
            zero_dates_as_null: false,
        }
    }

    /// Those of its table. Only the database can tell those of a query.
    pub fn table_columns(&self) -> Option<Vec<TableColumn>> {
        if let Relation::Table(table) = &self.from { Some(table.columns.clone()) } else { None }
    }

    /// Whether the rows come in an order that the user has asked for. A split would undo a query's own.
    pub fn is_ordered(&self, dialect: &dyn Dialect) -> bool {
        let sorts_itself = matches!(&self.from, Relation::Query(query) if has_own_order(query, dialect.syntax()));
        !self.order_by.is_empty() || (sorts_itself && self.split.is_none())
    }

    /// `expression`, which stands for `column`, with NULL for a zero date if the read asks for that and the column takes it.
    pub fn without_zero_date(&self, dialect: &dyn Dialect, column: &Column, expression: String) -> String {
        let applies = self.zero_dates_as_null && column.data_type.has_date() && column.nullable;
        match dialect.is_zero_date(&dialect.quote(&column.name)).filter(|_| applies) {
            Some(is_zero) => format!("CASE WHEN {is_zero} THEN NULL ELSE {expression} END"),
            None => expression,
        }
    }

    /// The value of `column` as it is read, for a condition or an order.
    pub fn value_of(&self, dialect: &dyn Dialect, column: &Column) -> String {
        self.without_zero_date(dialect, column, dialect.quote(&column.name))
    }

    /// Only the rows that meet `condition` too.
    pub fn narrowed(self, condition: String) -> Self {
        let both = self.filter.as_deref().map(|own| format!("{} AND {}", enclosed(own), enclosed(&condition)));
        Self { filter: both.or(Some(condition)), ..self }
    }

    /// `SELECT list FROM ... WHERE ...`, in no order. `condition` narrows it further.
    pub fn unordered(&self, dialect: &dyn Dialect, list: &str, condition: Option<&str>) -> String {
        let (with, from) = match &self.from {
            Relation::Table(table) if self.is_only => ("", format!("ONLY {}", dialect.table(&table.id))),
            Relation::Table(table) => ("", dialect.table(&table.id)),
            Relation::Query(query) => {
                let needs_order = condition.is_none() && self.order_by.is_empty() && self.split.is_none();
                let DerivedTable { with, select } = DerivedTable::of(query, dialect.syntax(), needs_order);
                (with, format!("{} source", enclosed(&select)))
            }
        };
        let conditions: Vec<_> = self.filter.as_deref().into_iter().chain(condition).map(enclosed).collect();
        let keyword = if conditions.is_empty() { "" } else { " WHERE " };
        format!("{with}SELECT {list} FROM {from}{keyword}{}", conditions.join(" AND "))
    }

    /// The whole statement. `schema` has the columns of the relation.
    pub fn ordered(&self, dialect: &dyn Dialect, list: &str, schema: &Schema) -> Result<String> {
        // SQL Server keeps no order of a derived table, and its values need no conversion in the list.
        let is_whole = self.filter.is_none() && self.order_by.is_empty();
        if let Relation::Query(query) = &self.from
            && is_whole
            && dialect.syntax().transact_sql
        {
            return Ok(query.clone());
        }
        let mut sql = self.unordered(dialect, list, None);
        let positions = schema.positions(self.order_by.iter().map(|key| &key.column)).map_err(|e| e.at("order_by"))?;
        for (index, (key, position)) in self.order_by.iter().zip(positions).enumerate() {
            if key.ebcdic {
                return Err(Error::new("a database cannot sort in EBCDIC order").at("order_by"));
            }
            let column = &schema.columns()[position];
            let mut value = self.value_of(dialect, column);
            if column.data_type.is_text() && column.native.is_none() {
                value = dialect.by_code_point(&if key.caseless { dialect.caseless(&value) } else { value });
            } else if matches!(column.data_type, DataType::Decimal(..) | DataType::AnyDecimal) {
                value = dialect.by_decimal_value(&value);
            }
            let direction = if key.descending { " DESC" } else { "" };
            if column.nullable && !dialect.has_nulls_order() {
                let name = self.value_of(dialect, column);
                let null = u8::from(key.nulls_last);
                value = format!("CASE WHEN {name} IS NULL THEN {null} ELSE {} END, {value}", 1 - null);
            }
            // Leaving the clause out where it means nothing lets the database use an index.
            let nulls = match (column.nullable && dialect.has_nulls_order(), key.nulls_last) {
                (false, _) => "",
                (true, false) => " NULLS FIRST",
                (true, true) => " NULLS LAST",
            };
            sql += &format!("{} {value}{direction}{nulls}", if index == 0 { " ORDER BY" } else { "," });
        }
        Ok(sql)
    }

    /// The option that a fault in the SQL is most likely in.
    pub fn option(&self) -> &'static str {
        match (&self.from, &self.filter) {
            (Relation::Query(_), _) => "query",
            (_, Some(_)) => "where",
            _ => "table",
        }
    }

    /// The same, where the relation by itself is taken to be sound.
    pub fn last_option(&self) -> &'static str {
        if self.filter.is_some() { "where" } else { self.option() }
    }
}

/// A batch whose columns are known by their positions.
pub fn batch_of(arrays: Vec<ArrayRef>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(arrays.into_iter().map(|array| ("", array, true)))?)
}

/// Hands on a batch that was read. A rejected row has NULL for the value that its reason quotes.
pub fn emit(batch: &RecordBatch, faults: &Faults, reject_schema: &Schema, output: &mut dyn SourceOutput) -> Result<()> {
    if !faults.is_empty() {
        output.rejected(faults.bad_rows(batch, reject_schema)?)?;
    }
    output.rows(faults.good_rows(batch)?)
}
