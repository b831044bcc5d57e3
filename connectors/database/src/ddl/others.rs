//! The databases that only ODBC reaches. They can be given a structure, but theirs cannot be read.

use longshore_model::{DataType, Result};

use super::{Ddl, Widening};
use crate::catalog::inspect;
use crate::driver::Database;
use crate::rules::about;
use crate::{Table, TableColumn};

pub struct Standard;

impl Ddl for Standard {}

pub struct Db2;

impl Ddl for Db2 {
    /// A table that has been widened otherwise takes no rows until it has been reorganized.
    fn can_widen(&self, stored: &TableColumn, wider: &TableColumn) -> bool {
        [stored, wider].iter().all(|column| matches!(column.column.data_type, DataType::Varchar(_)))
    }

    fn can_comment(&self, _column: Option<&TableColumn>, text: &str) -> bool {
        text.len() <= 254
    }
}

pub struct SqlServer;

impl Ddl for SqlServer {
    fn schemas(&self) -> Option<&'static str> {
        Some("SELECT name FROM sys.schemas")
    }

    /// A column loses its collation and its NOT NULL unless they are said again.
    fn widen(&self, table: &Table, columns: &[Widening], database: &dyn Database) -> Result<Vec<String>> {
        const COLLATIONS: &str = "SELECT name, collation_name FROM sys.columns WHERE object_id = OBJECT_ID($1) AND collation_name IS NOT NULL";
        let dialect = database.dialect();
        let collations = inspect(database, &about(COLLATIONS, &table.id, dialect)?)?;
        let statement = |(stored, wider): &Widening| {
            let collation = collations.iter().find(|[column, _]| *column == stored.column.name);
            let collation = collation.map(|[_, name]| format!(" COLLATE {name}")).unwrap_or_default();
            let sql_type = wider.sql_type.split(" COLLATE ").next().unwrap_or_default();
            let nulls = if stored.column.nullable { "NULL" } else { "NOT NULL" };
            let name = dialect.quote(&stored.column.name);
            format!("ALTER TABLE {} ALTER COLUMN {name} {sql_type}{collation} {nulls}", dialect.table(&table.id))
        };
        Ok(columns.iter().map(statement).collect())
    }

    fn can_refer(&self, child: &TableColumn, parent: &TableColumn) -> bool {
        child.sql_type == parent.sql_type
    }

    fn has_rule(&self, rule: &str) -> bool {
        rule.starts_with("ON ") && !rule.ends_with("RESTRICT")
    }

    fn can_comment(&self, _column: Option<&TableColumn>, _text: &str) -> bool {
        false
    }

    fn present(&self, data_type: DataType) -> &'static str {
        match data_type {
            DataType::Date => "CAST(SYSDATETIME() AS date)",
            DataType::TimestampTz => "SYSDATETIMEOFFSET()",
            _ => "SYSDATETIME()",
        }
    }

    fn set_default(&self, column: &str, default: &str) -> String {
        format!("ADD DEFAULT {default} FOR {column}")
    }
}
