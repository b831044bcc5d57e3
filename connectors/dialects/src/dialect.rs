//! The SQL of each flavor.

use std::time::Duration;

use longshore_database::catalog::swap_case;
use longshore_database::driver::{Dialect, KeyLimits, Syntax, above_exactly, quoted};
use longshore_database::{Capacity, TableColumn, TableId, WriteRules};
use longshore_model::watermark::Floor;
use longshore_model::{Column, DataType, Error, Result, names};
use longshore_sqlite::SqliteDialect;

use crate::flavor::{Flavor, Kind};

impl Flavor {
    /// A name of the catalog as a job has it, and the other way round.
    pub fn job_name(&self, name: &str) -> String {
        if self.kind == Kind::Db2 { swap_case(name) } else { name.to_owned() }
    }

    pub fn check_name(&self, name: &str) -> Result<()> {
        let (length, unit) = match self.kind {
            Kind::Mariadb | Kind::SqlServer => (name.encode_utf16().count(), "characters"),
            _ => (name.len(), "bytes"),
        };
        if !(1..=self.longest_name).contains(&length) || name.contains('\0') {
            return Err(Error::new(format!("the database does not allow the name {}", names::quote_value(name)))
                .help(format!("a name has up to {} {unit}; use `rename`, or another `table`", self.longest_name)));
        }
        Ok(())
    }

    pub fn lock_timeout_statement(&self, limit: Duration) -> Option<String> {
        let most = if self.kind == Kind::Db2 { 32_767 } else { u64::MAX };
        self.lock_timeout.map(|template| template.replace("{}", &limit.as_secs().min(most).to_string()))
    }

    pub fn text_literal(&self, text: &str) -> String {
        let quoted = quoted(text);
        match self.kind {
            // Whether a backslash escapes is up to the server's settings.
            Kind::Mariadb if text.contains(['\\', '\0']) => {
                format!("_utf8mb4 X'{}'", text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
            }
            Kind::Postgres if text.contains('\\') => format!("E{}", quoted.replace('\\', "\\\\")),
            Kind::SqlServer => format!("N{quoted}"),
            _ => quoted,
        }
    }

    /// PostgreSQL takes tables that refer to each other only in one statement.
    fn on_all(&self, template: &str, tables: &[&TableId]) -> Vec<String> {
        let names: Vec<_> = tables.iter().map(|table| self.table(table)).collect();
        let names = if self.kind == Kind::Postgres { vec![names.join(", ")] } else { names };
        names.iter().map(|name| template.replace("{}", name)).collect()
    }
}

impl Dialect for Flavor {
    fn quote(&self, name: &str) -> String {
        let (open, close) = self.quotes;
        format!("{open}{}{close}", self.job_name(name).replace(close, &format!("{close}{close}")))
    }

    fn literal(&self, data_type: DataType, text: &str) -> Result<String> {
        let kind = self.kind;
        let quoted = self.text_literal(text);
        Ok(match data_type {
            _ if kind == Kind::Sqlite => return SqliteDialect.literal(data_type, text),
            _ if text.contains('\0') && kind != Kind::Mariadb => {
                return Err(Error::new("SQL cannot hold a NUL character"));
            }
            _ if data_type.is_text() => quoted,
            _ if kind == Kind::Postgres => format!("CAST({quoted} AS {})", (self.declare)(data_type).0),
            DataType::Boolean if kind == Kind::SqlServer => u8::from(text == "true").to_string(),
            DataType::Boolean => text.to_uppercase(),
            _ if data_type.is_number() && text.ends_with(char::is_numeric) => format!("({text})"),
            _ if data_type.is_number() => return Err(Error::new(format!("this database has no {text}"))),
            DataType::Binary if kind == Kind::SqlServer => text.replace("\\x", "0x"),
            DataType::Binary => format!("X'{}'", text.trim_start_matches("\\x")),
            _ if kind == Kind::SqlServer => format!("CAST({quoted} AS {})", (self.declare)(data_type).0),
            // Sessions are in UTC.
            DataType::TimestampTz => {
                format!("TIMESTAMP {}", SqliteDialect.literal(data_type, text)?.replace("+00:00", ""))
            }
            _ => format!("{} {quoted}", data_type.to_string().to_uppercase()),
        })
    }

    fn syntax(&self) -> Syntax {
        self.syntax
    }

    fn write_rules(&self) -> &'static WriteRules {
        match self.kind {
            Kind::Mariadb => &WriteRules::MARIADB,
            Kind::Postgres => &WriteRules::POSTGRES,
            Kind::Sqlite => &WriteRules::SQLITE,
            Kind::SqlServer => &WriteRules::SQL_SERVER,
            Kind::Db2 => &WriteRules::DB2,
            Kind::Standard => &WriteRules::STANDARD,
        }
    }

    fn catalog_name(&self, name: &str) -> String {
        self.job_name(name)
    }

    fn by_code_point(&self, expression: &str) -> String {
        self.by_code_point.replace("{}", expression)
    }

    fn by_decimal_value(&self, expression: &str) -> String {
        if self.kind == Kind::Sqlite { format!("CAST({expression} AS REAL)") } else { expression.to_owned() }
    }

    fn takes_any_type(&self, column: &TableColumn) -> bool {
        self.kind == Kind::Sqlite && SqliteDialect.takes_any_type(column)
    }

    fn truncate(&self, tables: &[&TableId]) -> Vec<String> {
        self.on_all(self.truncate, tables)
    }

    fn truncates_parents(&self) -> bool {
        self.kind == Kind::Postgres
    }

    fn drop_tables(&self, tables: &[&TableId]) -> Vec<String> {
        self.on_all("DROP TABLE {}", tables)
    }

    fn writes_block_readers(&self) -> bool {
        !matches!(self.kind, Kind::Mariadb | Kind::Postgres)
    }

    fn has_transactional_ddl(&self) -> bool {
        self.has_transactional_ddl
    }

    fn pads_char(&self) -> bool {
        self.kind != Kind::Sqlite
    }

    /// Numbers go as text, which MySQL would compare as a double, and Db2 needs the type of a bare placeholder.
    fn key_placeholder(&self, _: usize, own: &TableColumn) -> String {
        let is = |name: &str| own.sql_type.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        match (self.kind, own.column.data_type) {
            // One that is declared with places counts as a decimal, but a list compares what it really stores.
            (Kind::Mariadb, DataType::Decimal(..) | DataType::AnyDecimal) if is("float") => {
                "CAST(? AS FLOAT)".to_owned()
            }
            (Kind::Mariadb | Kind::Db2, sized @ DataType::Decimal(..)) => format!("CAST(? AS {sized})"),
            (Kind::Mariadb, DataType::AnyDecimal) if is("decimal") => match own.capacity {
                Capacity::Digits { precision, scale } => format!("CAST(? AS DECIMAL({precision},{scale}))"),
                _ => "?".to_owned(),
            },
            // The server would take the bytes for the digits of a number.
            (Kind::Mariadb, DataType::Binary) if is("bit") => "CAST(CONV(HEX(?), 16, 10) AS UNSIGNED)".to_owned(),
            _ => "?".to_owned(),
        }
    }

    fn key_spellings(&self, column: &TableColumn) -> Option<[String; 2]> {
        SqliteDialect.key_spellings(column).filter(|_| self.kind == Kind::Sqlite)
    }

    /// The drivers would round these, or hide a value that has no date.
    fn selected(&self, own: &TableColumn) -> String {
        let name = self.quote(&own.column.name);
        match (self.kind, own.column.data_type) {
            (Kind::Sqlite, DataType::Binary) => format!("CAST({name} AS BLOB)"),
            (Kind::Sqlite, DataType::Double) => {
                format!("CASE typeof({name}) WHEN 'real' THEN quote({name}) ELSE {name} || '' END")
            }
            // The driver would cut text at a NUL. This byte is no UTF-8, and so a reject.
            (Kind::Sqlite, data_type) if data_type.is_text() => {
                format!("CASE WHEN instr(CAST({name} AS BLOB), x'00') > 0 THEN x'ff' ELSE {name} END || ''")
            }
            (Kind::Mariadb, DataType::Boolean) => format!("{name} + 0"),
            (Kind::Sqlite, _) => format!("{name} || ''"),
            (Kind::Postgres, data_type) if data_type.has_date() || data_type == DataType::Time => {
                format!("CAST({name} AS text)")
            }
            (Kind::Mariadb, _) if self.is_native => name,
            (Kind::Mariadb, DataType::Real) => format!("CAST({name} AS DOUBLE)"),
            (Kind::Mariadb, data_type) if data_type.has_date() || data_type == DataType::Time => {
                format!("CAST({name} AS CHAR)")
            }
            _ => name,
        }
    }

    /// As a number it is judged alike in every mode of the server.
    fn is_zero_date(&self, expression: &str) -> Option<String> {
        (self.kind == Kind::Mariadb).then(|| format!("{expression} + 0 = 0"))
    }

    fn as_key(&self, own: &mut TableColumn, key_columns: usize) {
        // All of an InnoDB key has 3,072 bytes, and a character may take four.
        let length = (760 / key_columns.max(4)).to_string();
        match (own.column.data_type, self.key_types) {
            (DataType::Text, Some([text, _])) => own.sql_type = text.replace("{}", &length),
            // By its usual collation, keys that differ in case would be one.
            (DataType::Char(..=255) | DataType::Varchar(..=1000), _) if !own.sql_type.contains(" COLLATE ") => {
                own.sql_type.extend(self.exact_collation());
            }
            (DataType::Binary, Some([_, binary])) => own.sql_type = binary.to_owned(),
            _ => {}
        }
    }

    fn key_limits(&self) -> KeyLimits {
        KeyLimits { has_row_values: self.has_row_values, ..KeyLimits::default() }
    }

    fn insert_verb(&self, direct: bool) -> &'static str {
        if self.kind == Kind::Sqlite { SqliteDialect.insert_verb(direct) } else { "INSERT" }
    }

    fn update_verb(&self) -> &'static str {
        if self.kind == Kind::Sqlite { SqliteDialect.update_verb() } else { "UPDATE" }
    }

    fn gather_statistics(&self, table: &TableId) -> Option<String> {
        self.statistics.map(|template| template.replace("{}", &self.table(table)))
    }

    fn above(&self, column: &Column, floor: &Floor) -> Result<String> {
        match self.kind {
            Kind::Sqlite => SqliteDialect.above(column, floor),
            // A `datetime` counts in thirds of a hundredth, so the value that reads as .007 is below that constant.
            Kind::SqlServer if column.data_type == DataType::Timestamp => {
                let value = self.literal(column.data_type, &floor.text)?;
                Ok(format!("{} >= DATEADD(millisecond, -1, {value})", self.quote(&column.name)))
            }
            _ => above_exactly(self, column, floor),
        }
    }

    fn next_values(&self, sequence: &TableId, count: usize) -> Option<String> {
        let name = self.table(sequence);
        let rows = (1..=count).map(|row| format!("({row})")).collect::<Vec<_>>().join(", ");
        Some(match self.kind {
            _ if !self.has_sequences => return None,
            Kind::Postgres => format!("SELECT nextval({}) FROM generate_series(1, {count})", self.text_literal(&name)),
            Kind::Mariadb => format!("SELECT NEXT VALUE FOR {name} FROM (VALUES {rows}) counted"),
            _ => format!("SELECT NEXT VALUE FOR {name} FROM (VALUES {rows}) counted (n)"),
        })
    }

    fn has_nulls_order(&self) -> bool {
        self.has_nulls_order
    }

    fn remainder(&self, number: &str, divisor: usize) -> String {
        match self.kind {
            Kind::Sqlite | Kind::SqlServer => format!("({number} % {divisor})"),
            _ => format!("MOD({number}, {divisor})"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No server of these three is at hand, so their statements are held against their manuals here.
    #[test]
    fn each_database_has_its_own_words() {
        let table = TableId { schema: Some("mart".into()), name: "a]b".into() };
        let columns = [TableColumn::new(Column::new("id", DataType::Integer), "integer")];
        for (system, insert, day, bytes, text) in [
            (
                "Microsoft SQL Server",
                "INSERT INTO [mart].[a]]b] ([id]) VALUES (?)",
                "CAST(N'2026-01-31' AS date)",
                "0x00ff",
                "nvarchar(max)",
            ),
            (
                "DB2/LINUXX8664",
                r#"INSERT INTO "MART"."a]b" ("ID") VALUES (?)"#,
                "DATE '2026-01-31'",
                "X'00ff'",
                "clob(64M)",
            ),
            ("Firebird", r#"INSERT INTO "mart"."a]b" ("id") VALUES (?)"#, "DATE '2026-01-31'", "X'00ff'", "clob"),
        ] {
            let flavor = Flavor::of(system);
            assert_eq!(flavor.insert(&table, &columns, false), insert);
            assert_eq!(flavor.literal(DataType::Date, "2026-01-31").unwrap(), day);
            assert_eq!(flavor.literal(DataType::Binary, "\\x00ff").unwrap(), bytes);
            assert_eq!((flavor.declare)(DataType::Text).0, text);
        }
    }

    #[test]
    fn each_database_has_its_own_limits() {
        let sql_server = Flavor::of("Microsoft SQL Server");
        let db2 = Flavor::of("DB2/LINUXX8664");
        let takes = |flavor: &Flavor| [64, 65, 128, 129].map(|length| flavor.check_name(&"ж".repeat(length)).is_ok());
        assert_eq!((takes(sql_server), takes(db2)), ([true, true, true, false], [true, false, false, false]));
        let day = Duration::from_secs(86_400);
        assert_eq!(db2.lock_timeout_statement(day).unwrap(), "SET CURRENT LOCK TIMEOUT 32767");
        assert_eq!(sql_server.lock_timeout_statement(day).unwrap(), "SET LOCK_TIMEOUT 86400000");
        assert_eq!(Flavor::of("MySQL").next_values(&TableId { schema: None, name: "s".into() }, 1), None);
    }
}
