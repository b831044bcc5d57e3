//! The schemas that a job makes. Each commits by itself before the first row, since staging tables are made in it by other
//! connections.

use longshore_model::names::NameIndex;
use longshore_model::{Error, Result};

use crate::catalog::inspect;
use crate::driver::Database;
use crate::restore;

/// Whether `schema` is missing, and could be made.
pub fn is_missing(database: &dyn Database, schema: &str) -> Result<bool> {
    let dialect = database.dialect();
    let Some(query) = dialect.write_rules().ddl.schemas() else { return Ok(false) };
    let names = inspect(database, query)?.into_iter().map(|[name]| dialect.catalog_name(&name));
    Ok(NameIndex::new(names).find(schema).is_none())
}

pub fn create_statement(database: &dyn Database, schema: &str) -> String {
    format!("CREATE SCHEMA {}", database.dialect().quote(schema))
}

#[derive(Default)]
pub struct NewSchemas(Vec<String>);

impl NewSchemas {
    pub fn create(&mut self, database: &dyn Database, schema: &str) -> Result<()> {
        if self.0.iter().any(|made| made == schema) {
            return Ok(());
        }
        match restore::execute(database, &[create_statement(database, schema)]) {
            Ok(()) => self.0.push(schema.to_owned()),
            // Another run may have made it since this one was planned.
            Err(_) if !is_missing(database, schema)? => {}
            Err(error) => return Err(Error::context(error, format!("cannot create the schema {schema:?}"))),
        }
        Ok(())
    }

    /// After a failure. A schema that stays is empty, or has another run's tables.
    pub fn drop_if_empty(self, database: &dyn Database) {
        let dialect = database.dialect();
        for schema in self.0.iter().filter(|_| dialect.write_rules().ddl.drops_only_empty_schemas()) {
            let _ = restore::execute(database, &[format!("DROP SCHEMA {}", dialect.quote(schema))]);
        }
    }
}
