//! Finding the partition that a scope stands for.
//!
//! The server's planner shows that no other partition can have a row of the scope. That this one has no other rows is
//! not proved but looked up.

use longshore_database::TableId;
use longshore_database::driver::Dialect;
use longshore_model::{Error, Result};
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::types::Type;

use crate::connection::Connection;

/// All text is SQL.
pub struct Partition {
    pub id: TableId,
    /// The table that it is attached to.
    pub parent: String,
    /// The condition that its rows meet.
    pub bounds: String,
    scope: String,
    /// The name by which that may call the table.
    alias: String,
}

impl Partition {
    /// Or else why there is none that can be swapped.
    pub fn of_scope(
        connection: &mut Connection,
        table: &TableId,
        scope: &str,
        dialect: &dyn Dialect,
    ) -> Result<Result<Self, String>> {
        let name = dialect.table(table);
        let explain = format!("EXPLAIN (VERBOSE, FORMAT JSON) SELECT FROM {name} WHERE {scope}");
        let answer = connection.run(async |client| client.simple_query(&explain).await)?;
        let plan = answer.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0),
            _ => None,
        });
        let plan = plan.ok_or_else(|| Error::new("the server did not explain a query"))?;
        let found = connection.query(sql!("staging/partition"), &[(&name, Type::TEXT), (&plan, Type::TEXT)])?;
        let Some(row) = found.first() else { return Ok(Err("the scope is not one partition".to_owned())) };
        let partition = Self {
            id: TableId { schema: row.get("schema")?, name: row.get("name")? },
            parent: row.get("parent")?,
            bounds: row.get("bounds")?,
            scope: scope.to_owned(),
            alias: dialect.quote(&table.name),
        };
        if let Some(obstacle) = row.get::<Option<&str>>("obstacle")? {
            return Ok(Err(format!("{} cannot be swapped: {obstacle}", partition.id)));
        }
        // Rights on a table do not extend to its partitions, and then it cannot be swapped either.
        Ok(match connection.query(&partition.other_row(dialect), &[]) {
            Ok(rows) if rows.is_empty() => Ok(partition),
            Ok(_) => Err(format!("{} has rows outside the scope", partition.id)),
            Err(_) => Err(format!("{} cannot be read", partition.id)),
        })
    }

    /// What follows the name of a table with its columns, in a query for the rows outside the scope.
    pub fn outside_scope(&self) -> String {
        format!("{} WHERE {} IS NOT TRUE", self.alias, self.scope)
    }

    /// Selects a row if `staging` has one in the scope for which there is no partition.
    pub fn stray(&self, staging: &str) -> String {
        format!("SELECT ''::text FROM {staging} {} WHERE {} AND NOT ({}) LIMIT 1", self.alias, self.scope, self.bounds)
    }

    /// Selects a row if it has one outside the scope.
    pub fn other_row(&self, dialect: &dyn Dialect) -> String {
        format!("SELECT ''::text FROM {} {} LIMIT 1", dialect.table(&self.id), self.outside_scope())
    }
}
