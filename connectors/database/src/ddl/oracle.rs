//! Oracle. A schema is a user there, and only CREATE TABLE can make a column an identity.

use longshore_model::{DataType, Result};

use super::{Ddl, Kind, Widening};
use crate::driver::{Database, Dialect, Reader};
use crate::rules::sql;
use crate::structure::{Catalog, Identity, Structure};
use crate::{Table, TableColumn};

pub struct Oracle;

impl Ddl for Oracle {
    fn kind(&self) -> Kind {
        Kind::Oracle
    }

    fn catalog(&self) -> Option<&'static Catalog> {
        Some(&Catalog {
            indexes: sql!("oracle/structure/indexes"),
            foreign_keys: sql!("oracle/structure/foreign_keys"),
            details: &[
                sql!("oracle/structure/checks"),
                sql!("oracle/structure/defaults"),
                sql!("oracle/structure/details"),
            ],
            objects: &[sql!("oracle/structure/objects")],
            names: sql!("oracle/structure/names"),
        })
    }

    fn complete(&self, structure: &mut Structure, table: &Table, _: &mut dyn Reader, _: &dyn Dialect) -> Result<()> {
        structure.indexes.retain(|index| !index.is_primary_key_of(table));
        // An identity shows as a default that draws from a sequence of the system's.
        let identities = structure.defaults.extract_if(.., |(_, default)| default.sql.contains("\"ISEQ$$_"));
        let identity = Identity { next: 1, step: 1, is_always: false };
        structure.identities.extend(identities.map(|(column, _)| (column, identity)));
        Ok(())
    }

    /// A column that has values keeps its character set, cannot become a LOB, and cannot change its kind of number.
    fn can_widen(&self, stored: &TableColumn, wider: &TableColumn) -> bool {
        let kind = |column: &TableColumn| column.sql_type.split('(').next().map(str::to_owned);
        kind(stored) == kind(wider)
    }

    fn widen(&self, table: &Table, columns: &[Widening], database: &dyn Database) -> Result<Vec<String>> {
        let dialect = database.dialect();
        let statement = |(_, wider): &Widening| {
            let name = dialect.quote(&wider.column.name);
            format!("ALTER TABLE {} MODIFY ({name} {})", dialect.table(&table.id), wider.sql_type)
        };
        Ok(columns.iter().map(statement).collect())
    }

    /// Longer ones depend on a setting that a user may not read.
    fn longest_name(&self) -> usize {
        30
    }

    fn has_rule(&self, rule: &str) -> bool {
        rule.starts_with("DEFERRABLE") || ["ON DELETE CASCADE", "ON DELETE SET NULL"].contains(&rule)
    }

    fn can_comment(&self, _column: Option<&TableColumn>, text: &str) -> bool {
        text.len() <= 4000
    }

    fn present(&self, data_type: DataType) -> &'static str {
        if data_type == DataType::Date { "TRUNC(CURRENT_DATE)" } else { "CURRENT_TIMESTAMP" }
    }

    fn set_default(&self, column: &str, default: &str) -> String {
        format!("MODIFY ({column} DEFAULT {default})")
    }
}
