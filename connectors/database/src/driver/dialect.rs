//! A database's SQL.

use longshore_model::watermark::{Floor, TextOrder};
use longshore_model::{Column, DataType, Result};

use crate::{TableColumn, TableId, WriteRules};

pub trait Dialect: Send + Sync {
    /// A name as it is written in SQL.
    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn table(&self, table: &TableId) -> String {
        table.schema.iter().chain([&table.name]).map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }

    /// A constant of `data_type`, from its standard spelling, that is one value wherever it stands in a statement.
    fn literal(&self, data_type: DataType, text: &str) -> Result<String>;

    fn syntax(&self) -> Syntax;

    fn write_rules(&self) -> &'static WriteRules {
        &WriteRules::STANDARD
    }

    /// A name of a job as the catalog has it, and the other way round.
    fn catalog_name(&self, name: &str) -> String {
        name.to_owned()
    }

    /// A text expression, such that ORDER BY compares it by code point.
    fn by_code_point(&self, expression: &str) -> String;

    /// A text expression without its letter case.
    fn caseless(&self, expression: &str) -> String {
        format!("lower({expression})")
    }

    /// A decimal expression, such that ORDER BY compares it as a number.
    fn by_decimal_value(&self, expression: &str) -> String {
        expression.to_owned()
    }

    /// Whether a column has no type of its own, so that values go into it in the type that they come in.
    fn takes_any_type(&self, _column: &TableColumn) -> bool {
        false
    }

    /// Empties `tables`, which come children first.
    fn truncate(&self, tables: &[&TableId]) -> Vec<String>;

    /// Whether TRUNCATE works on a table that a foreign key refers to. If not, the caller empties it by DELETE.
    fn truncates_parents(&self) -> bool {
        true
    }

    /// Drops `tables`, which come children first. It never cascades.
    fn drop_tables(&self, tables: &[&TableId]) -> Vec<String> {
        tables.iter().map(|table| format!("DROP TABLE {}", self.table(table))).collect()
    }

    /// Drops a staging table for good.
    fn drop_staging(&self, table: &TableId) -> String {
        format!("DROP TABLE IF EXISTS {}", self.table(table))
    }

    /// Whether any write, and not only TRUNCATE and DROP, locks out readers.
    fn writes_block_readers(&self) -> bool;

    /// Whether a rollback undoes CREATE, DROP, TRUNCATE and ALTER. If not, each is taken to commit the open transaction:
    /// the caller then runs them only before the first row or after the commit, and journals each [`Switch`](super::Switch).
    fn has_transactional_ddl(&self) -> bool {
        true
    }

    /// Whether the database stores `''` as NULL. The caller then makes it NULL before a [`Loader`](super::Loader) or a
    /// comparison sees it, and warns.
    fn empty_text_is_null(&self) -> bool {
        false
    }

    /// Whether trailing blanks mean nothing in a `char(n)`, so that the caller ignores them when it compares.
    fn pads_char(&self) -> bool {
        true
    }

    /// Where the `number`th value of a statement goes, counting from 1 in the order of the text. No number comes twice.
    /// For the method `sql`, `column` is the link's and its `sql_type` is empty.
    fn placeholder(&self, _number: usize, _column: &TableColumn) -> String {
        "?".to_owned()
    }

    /// The same, where the statement does not tell the value's type.
    fn typed_placeholder(&self, number: usize, column: &TableColumn) -> String {
        self.placeholder(number, column)
    }

    /// The same, for a value that is compared with the key `column`.
    fn key_placeholder(&self, number: usize, column: &TableColumn) -> String {
        self.placeholder(number, column)
    }

    /// Where equal values of the key `column` may be stored in several spellings: expressions for the first and the last
    /// of those, each with a placeholder for the value.
    fn key_spellings(&self, _column: &TableColumn) -> Option<[String; 2]> {
        None
    }

    /// Whether the column's values must follow all others in a statement.
    fn is_bound_last(&self, _column: &TableColumn) -> bool {
        false
    }

    /// How a SELECT list names `column`, so that [`Reader::query`](super::Reader::query) can read it exactly.
    fn selected(&self, column: &TableColumn) -> String {
        self.quote(&column.column.name)
    }

    /// A condition that holds if a date or timestamp is all zeros, where the database can store that.
    fn is_zero_date(&self, _expression: &str) -> Option<String> {
        None
    }

    /// Gives `column` a type that can be one of the `key_columns` of the primary key of a table that is to be made.
    fn as_key(&self, _column: &mut TableColumn, _key_columns: usize) {}

    fn key_limits(&self) -> KeyLimits {
        KeyLimits::default()
    }

    fn insert(&self, table: &TableId, columns: &[TableColumn], direct: bool) -> String {
        let names: Vec<_> = columns.iter().map(|column| self.quote(&column.column.name)).collect();
        let values: Vec<_> = columns.iter().zip(1..).map(|(column, number)| self.placeholder(number, column)).collect();
        let verb = self.insert_verb(direct);
        let table = self.table(table);
        format!("{verb} INTO {table} ({}) VALUES ({})", names.join(", "), values.join(", "))
    }

    /// What an INSERT starts with. `direct` is set only if [`Self::has_direct_path`].
    fn insert_verb(&self, _direct: bool) -> &'static str {
        "INSERT"
    }

    /// What an UPDATE starts with.
    fn update_verb(&self) -> &'static str {
        "UPDATE"
    }

    /// Whether there is an INSERT that bypasses the buffer cache, as with Oracle's APPEND_VALUES. The caller sends it
    /// large arrays through [`Session::execute_rows`](super::Session::execute_rows), and commits after each.
    fn has_direct_path(&self) -> bool {
        false
    }

    /// The statement that refreshes the optimizer's statistics, if there is one. It counts as DDL.
    fn gather_statistics(&self, _table: &TableId) -> Option<String> {
        None
    }

    /// Whether ORDER BY takes NULLS FIRST and NULLS LAST.
    fn has_nulls_order(&self) -> bool {
        true
    }

    /// A condition that every value above `floor` meets. Others may meet it too.
    fn above(&self, column: &Column, floor: &Floor) -> Result<String> {
        above_exactly(self, column, floor)
    }

    /// A SELECT of the next `count` values of a sequence, up to 1000, if the database has sequences.
    fn next_values(&self, _sequence: &TableId, _count: usize) -> Option<String> {
        None
    }

    /// The remainder of a whole number, with either sign.
    fn remainder(&self, number: &str, divisor: usize) -> String {
        format!("MOD({number}, {divisor})")
    }
}

/// `text` as a string constant of standard SQL.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// [`Dialect::above`] for a database whose columns keep to their types.
pub fn above_exactly(dialect: &(impl Dialect + ?Sized), column: &Column, floor: &Floor) -> Result<String> {
    let name = dialect.quote(&column.name);
    let value = dialect.literal(column.data_type, &floor.text)?;
    let sign = if floor.is_inclusive { ">=" } else { ">" };
    Ok(match column.data_type.is_text() {
        true => text_above(dialect, &name, &value, floor),
        false => format!("{name} {sign} {value}"),
    })
}

/// The condition that the text `expression` is above `floor`, whose constant is `value`.
pub fn text_above(dialect: &(impl Dialect + ?Sized), expression: &str, value: &str, floor: &Floor) -> String {
    let sign = if floor.is_inclusive { ">=" } else { ">" };
    let by_code_point =
        |left: &str, right: &str| format!("{} {sign} {}", dialect.by_code_point(left), dialect.by_code_point(right));
    match floor.order {
        Some(TextOrder::CodePoint) => by_code_point(expression, value),
        Some(TextOrder::Caseless) => by_code_point(&dialect.caseless(expression), &dialect.caseless(value)),
        None => format!("{} OR {expression} {sign} {value}", by_code_point(expression, value)),
    }
}

/// How many keys one query may ask for.
#[derive(Debug, Clone, Copy)]
pub struct KeyLimits {
    /// Items of an IN list, or terms of an OR.
    pub keys: usize,
    /// Placeholders of a statement.
    pub values: usize,
    /// Whether `(a, b) IN ((?, ?), (?, ?))` works and uses an index. If not, the keys are joined by OR.
    pub has_row_values: bool,
}

impl Default for KeyLimits {
    fn default() -> Self {
        Self { keys: 500, values: 2000, has_row_values: false }
    }
}

/// Where a dialect's quotes and grammar differ from standard SQL's.
#[derive(Debug, Clone, Copy)]
pub struct Syntax {
    /// `$tag$...$tag$`
    pub dollar_quotes: bool,
    /// `E'...\'...'`
    pub escape_strings: bool,
    pub nested_comments: bool,
    /// `[name]` and `` `name` ``
    pub bracket_names: bool,
    /// `` `name` `` alone
    pub backtick_names: bool,
    /// `'...\'...'` in every string
    pub backslash_escapes: bool,
    /// `# comment`. `--` starts one only before a blank, and `/*! ... */` is code.
    pub mysql_comments: bool,
    /// `q'[...]'`
    pub q_quotes: bool,
    /// A statement that starts with BEGIN or DECLARE, or creates a routine, trigger, package or type, runs up to a line
    /// that has only `/` or to the end of the text, and keeps its last semicolon.
    pub blocks: bool,
    /// BEGIN, IF, CASE and the loops hold statements up to their END, and nest, in a routine or a BEGIN NOT ATOMIC.
    pub compounds: bool,
    /// SQL Server's batches and blocks. An ORDER BY in a derived table needs TOP or OFFSET.
    pub transact_sql: bool,
    /// WITH may start a statement, but not a derived table.
    pub outer_with: bool,
    /// An ORDER BY in a derived table is ignored unless it has a LIMIT.
    pub drops_inner_order: bool,
}

impl Syntax {
    pub const STANDARD: Self = Self {
        dollar_quotes: false,
        escape_strings: false,
        nested_comments: false,
        bracket_names: false,
        backtick_names: false,
        backslash_escapes: false,
        mysql_comments: false,
        q_quotes: false,
        blocks: false,
        compounds: false,
        transact_sql: false,
        outer_with: false,
        drops_inner_order: false,
    };
    pub const POSTGRES: Self =
        Self { dollar_quotes: true, escape_strings: true, nested_comments: true, ..Self::STANDARD };
    pub const SQLITE: Self = Self { bracket_names: true, ..Self::STANDARD };
    pub const ORACLE: Self = Self { q_quotes: true, blocks: true, ..Self::STANDARD };
    pub const MARIADB: Self = Self {
        backtick_names: true,
        backslash_escapes: true,
        mysql_comments: true,
        compounds: true,
        drops_inner_order: true,
        ..Self::STANDARD
    };
    pub const SQL_SERVER: Self =
        Self { bracket_names: true, nested_comments: true, transact_sql: true, outer_with: true, ..Self::STANDARD };
}
