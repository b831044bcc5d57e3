//! Reading a large table in ranges of an integer column, for a driver that holds each result whole.
//!
//! The server first adds up the bytes of the rows, and where they are too many for one result, those of many small ranges.
//! The pages are open at both ends and are read in one snapshot. So each row comes once, wherever their edges are.

use std::sync::Arc;

use arrow::array::ArrayRef;
use longshore_database::catalog::ask;
use longshore_database::driver::{Bound, Dialect, Found, Reader};
use longshore_database::{Query, Readers, Table, TableColumn};
use longshore_model::{DataType, Result};

use crate::Flavor;

/// How many parts a range is measured in.
const PARTS: i128 = 4096;
/// What the driver takes for a row, and for each value apart from its text or bytes.
const ROW_BYTES: usize = 32;
const VALUE_BYTES: usize = 12;

pub struct Pages {
    /// How each statement of the read starts.
    select: String,
    /// What follows that in a statement without a condition.
    from: String,
    key: String,
    /// An expression for the bytes of a row.
    size: String,
    most_bytes: i128,
}

/// The rows whose key is from `low` to `high`.
struct Part {
    low: i128,
    high: i128,
    bytes: i128,
}

impl Pages {
    /// `None` if `table`, which `query` reads, has no integer column.
    pub fn of(query: &Query, table: &Table, flavor: &Flavor, most_bytes: usize) -> Option<Self> {
        // A range of the primary key is found without a scan, and keeps the rows in their usual order.
        let mut candidates = table.primary_key.iter().filter_map(|at| table.columns.get(*at)).chain(&table.columns);
        let key = candidates.find(|stored| {
            let is_whole = matches!(stored.column.data_type, DataType::Decimal(..=20, 0));
            // The server would take a small constant for a year of this century.
            (is_whole || stored.column.data_type.is_integer()) && !stored.sql_type.starts_with("year")
        })?;
        let long = table.columns.iter().map(|stored| &stored.column);
        let long = long.filter(|column| column.data_type.is_text() || column.data_type == DataType::Binary);
        let lengths = long.map(|column| format!(" + COALESCE(OCTET_LENGTH({}), 0)", flavor.quote(&column.name)));
        Some(Self {
            select: format!("SELECT {}", query.list),
            from: format!(" FROM {}", flavor.table(&table.id)),
            key: flavor.quote(&key.column.name),
            size: format!("{}{}", ROW_BYTES + VALUE_BYTES * table.columns.len(), String::from_iter(lengths)),
            most_bytes: most_bytes as i128,
        })
    }

    /// `rows` is a FROM clause, with any conditions in brackets.
    fn narrowed(&self, rows: &str, condition: &str) -> String {
        format!("{rows} {} ({condition})", if rows == self.from { "WHERE" } else { "AND" })
    }

    /// `rest` is what follows the select list.
    fn measure(&self, rest: &str, reader: &mut dyn Reader) -> Result<Vec<Part>> {
        let Self { key, size, .. } = self;
        let list = [format!("MIN({key})"), format!("MAX({key})"), format!("SUM({size})")];
        let list = list.map(|total| format!("CAST({total} + 0 AS CHAR)")).join(", ");
        let part = |[low, high, bytes]: [String; 3]| {
            Some(Part { low: low.parse().ok()?, high: high.parse().ok()?, bytes: bytes.parse().ok()? })
        };
        let mut parts: Vec<_> = ask(reader, &format!("SELECT {list}{rest}"))?.into_iter().filter_map(part).collect();
        parts.sort_by_key(|part| part.low);
        Ok(parts)
    }

    /// The first key of each page of `rows` but the first, ascending.
    fn edges(&self, rows: &str, reader: &mut dyn Reader) -> Result<Vec<i128>> {
        let key = &self.key;
        let mut edges = Vec::new();
        let mut page_bytes = 0;
        // The lowest is last.
        let mut waiting = self.measure(rows, reader)?;
        while let Some(Part { low, high, bytes }) = waiting.pop() {
            if bytes > self.most_bytes && low < high {
                let width = (high - low) / PARTS + 1;
                let within = self.narrowed(rows, &format!("{key} BETWEEN {low} AND {high}"));
                let grouped = format!("{within} GROUP BY (CAST({key} AS DECIMAL(30)) - ({low})) DIV {width}");
                waiting.extend(self.measure(&grouped, reader)?.into_iter().rev());
                continue;
            }
            if page_bytes > 0 && page_bytes + bytes > self.most_bytes {
                edges.push(low);
                page_bytes = 0;
            }
            page_bytes += bytes;
        }
        Ok(edges)
    }

    /// The statements that together give the rows of `rows`. None at all if one result can hold those.
    fn statements(&self, rows: &str, reader: &mut dyn Reader) -> Result<Vec<String>> {
        let key = &self.key;
        let edges = self.edges(rows, reader)?;
        let first = edges.first().map(|edge| format!("{key} < {edge} OR {key} IS NULL"));
        let between = edges.windows(2).map(|pair| format!("{key} >= {} AND {key} < {}", pair[0], pair[1]));
        let last = edges.last().map(|edge| format!("{key} >= {edge}"));
        let conditions = first.into_iter().chain(between).chain(last);
        Ok(conditions.map(|condition| format!("{}{}", self.select, self.narrowed(rows, &condition))).collect())
    }
}

/// Each of its readers is in a transaction that keeps one snapshot.
pub struct PagedReaders(pub Arc<dyn Readers>, pub Arc<Pages>);

impl Readers for PagedReaders {
    fn open(&self) -> Result<()> {
        self.0.open()
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(PagedReader(self.0.reader()?, self.1.clone())))
    }

    fn can_divide(&self) -> bool {
        self.0.can_divide()
    }
}

struct PagedReader(Box<dyn Reader>, Arc<Pages>);

impl Reader for PagedReader {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        let Self(reader, pages) = self;
        // The reader is also asked for the extremes of a split.
        let rows = sql.sql.strip_prefix(&pages.select).filter(|rows| rows.starts_with(&pages.from));
        let statements = rows.map(|rows| pages.statements(rows, &mut **reader)).transpose()?.unwrap_or_default();
        if statements.is_empty() {
            return reader.query(sql, keys, columns, found);
        }
        statements.into_iter().try_for_each(|page| reader.query(&Bound::plain(page), keys, columns, found))
    }
}
