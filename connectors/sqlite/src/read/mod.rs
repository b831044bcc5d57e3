//! Reading a table or a query.

mod decode;
mod rows;
mod snapshot;
mod survey;

use std::sync::Arc;

use longshore_database::{Query, Relation, Select, TableColumn, column_list};
use longshore_model::{Column, DataType, Error, Result};
pub use rows::query;
use rusqlite::{Connection, Statement};
pub use snapshot::{Snapshot, SqliteReader};

use crate::database::SqliteDatabase;
use crate::dialect::SqliteDialect;
use crate::file::File;
use crate::types;

pub fn plan(database: &Arc<SqliteDatabase>, select: Select) -> Result<Query> {
    let file = &database.file;
    let columns =
        file.with_reader(|connection| describe(file, connection, &select)).map_err(|error| error.at("db"))??;
    Query::new(database.clone(), select, columns)
}

pub fn describe(file: &File, connection: &Connection, select: &Select) -> Result<Vec<TableColumn>> {
    let (mut columns, list) = match &select.from {
        Relation::Table(table) => (table.columns.clone(), column_list(&SqliteDialect, &table.columns)),
        Relation::Query(query) => {
            // By itself, because as a subquery it would have two columns of one name renamed.
            let statement = prepare(file, connection, query).map_err(|error| error.at("query"))?;
            let column = |own: rusqlite::Column| {
                TableColumn::new(Column::new(own.name(), DataType::Text), own.decl_type().unwrap_or_default())
            };
            (statement.columns().map(column).collect(), "*".to_owned())
        }
    };
    let option = select.last_option();
    let sql = select.unordered(&SqliteDialect, &list, None);
    let mut statement = prepare(file, connection, &sql).map_err(|error| error.at(option))?;
    let declared: Vec<_> = columns.iter().map(|column| types::data_type(&column.sql_type)).collect();
    let types = survey::settle(&mut statement, &declared).map_err(|error| file.error(error).at(select.option()))?;
    columns.iter_mut().zip(types).for_each(|(own, data_type)| own.column.data_type = data_type);
    Ok(columns)
}

fn prepare<'a>(file: &File, connection: &'a Connection, sql: &str) -> Result<Statement<'a>> {
    let statement = connection.prepare(sql).map_err(|error| file.error(error))?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(Error::new("the query is not a SELECT").help("a source only reads"));
    }
    if statement.parameter_count() > 0 {
        let placeholder = statement.parameter_name(1).unwrap_or("?");
        return Err(Error::new(format!("the SQL has the placeholder {placeholder}, which nothing fills in"))
            .help("write a parameter of the job as ${name}"));
    }
    Ok(statement)
}
