//! SQL Server's row-level security, which narrows a read in silence, and which only some users may see in the catalog.

use std::collections::HashSet;

use longshore_database::catalog::{ask, filled};
use longshore_database::driver::Dialect;
use longshore_database::row_security::narrowed;
use longshore_database::{Name, Words};
use longshore_model::names::quote_value;
use longshore_model::{Error, Result};

use crate::connection::Connection;

/// A table, view, function or synonym that a read names, or reaches through another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Object {
    /// `None` is the connection's own.
    database: Option<String>,
    /// The parts of its name within that database.
    name: Vec<String>,
}

/// Refuses `statements` if a policy filters anything that they reach, or if one could without this user seeing it.
pub fn check(connection: &mut Connection, statements: &[Words<'_>]) -> Result<()> {
    // Policies came with SQL Server 2016.
    if ask::<1>(connection, "SELECT 'Y' WHERE OBJECT_ID('sys.security_policies') IS NOT NULL")?.is_empty() {
        return Ok(());
    }
    let flavor = connection.flavor;
    let mut waiting = Vec::new();
    let mut in_use = None;
    for statement in statements {
        if statement.starts_with("use") {
            in_use = statement.names().nth(1);
        }
        waiting.extend(objects_in(connection, statement, in_use.as_deref())?);
    }
    let mut seen_objects = HashSet::new();
    let mut seen_databases = HashSet::new();
    while let Some(object) = waiting.pop() {
        if !seen_objects.insert(object.clone()) {
            continue;
        }
        let database = object.database.as_deref();
        if seen_databases.insert(object.database.clone()) {
            check_policies_are_seen(connection, database)?;
        }
        let quoted: Vec<_> = object.name.iter().map(|part| flavor.quote(part)).collect();
        let question = filled(sql!("sqlserver/policy"), &[flavor.text_literal(&quoted.join("."))]);
        for [has_filter, definition, schema] in ask_in(connection, database, &question)? {
            if !has_filter.is_empty() {
                let parts: Vec<_> = object.database.iter().chain(&object.name).map(String::as_str).collect();
                return Err(narrowed(&parts.join(".")));
            }
            for under in objects_in(connection, &Words::of(&definition, flavor.syntax()), database)? {
                // Within a definition, a bare name is looked for in that object's schema and then in dbo.
                if let [name] = &under.name[..] {
                    let within = |schema: &str| Object { name: vec![schema.into(), name.clone()], ..under.clone() };
                    waiting.extend([within(&schema), within("dbo")]);
                }
                waiting.push(under);
            }
        }
    }
    Ok(())
}

/// What `sql` names when it runs in `database`.
fn objects_in(connection: &mut Connection, sql: &Words<'_>, database: Option<&str>) -> Result<Vec<Object>> {
    // These hold the server's own tables and temporary ones, and hardly any user may see their definitions.
    const SYSTEM_DATABASES: [&str; 3] = ["master", "msdb", "tempdb"];
    let tables = sql.tables();
    if sql.has("openquery opendatasource") || tables.iter().any(|name| name.parts.len() > 3) {
        return Err(Error::new("a policy of row security on a linked server could hide rows of the read unseen")
            .help("read from that server itself, or set `allow_hidden_rows`"));
    }
    let flavor = connection.flavor;
    let mut objects = Vec::new();
    for Name { parts: mut name, .. } in tables.into_iter().chain(sql.qualified_calls()) {
        let mut database = database.map(str::to_owned);
        if name.len() > 2 {
            // Such a name may also be a column's, as in `TRIM('x' FROM dbo.t.code)`, or that of a column's method.
            let first = name.remove(0);
            let question = format!("SELECT 'Y' WHERE HAS_DBACCESS({}) = 1", flavor.text_literal(&first));
            if SYSTEM_DATABASES.contains(&&*first.to_lowercase()) || ask::<1>(connection, &question)?.is_empty() {
                continue;
            }
            database = Some(first);
        }
        name.retain(|part| !part.is_empty());
        objects.push(Object { database, name });
    }
    Ok(objects)
}

fn check_policies_are_seen(connection: &mut Connection, database: Option<&str>) -> Result<()> {
    if ask_in::<1>(connection, database, &filled(sql!("sqlserver/unseen_policies"), &[]))?.is_empty() {
        return Ok(());
    }
    let place = database.map_or("the database".into(), |name| format!("the database {}", quote_value(name)));
    let remedy = format!(
        "grant it VIEW DEFINITION on {place}, with no DENY of that right there, or set `allow_hidden_rows` \
         if it is meant to read only the rows that it is shown"
    );
    Err(Error::new("this user cannot see whether a policy of row security hides rows of the read").help(remedy))
}

/// Each database has a catalog and rights of its own, and its own `sp_executesql` runs a query among those.
fn ask_in<const N: usize>(connection: &mut Connection, database: Option<&str>, sql: &str) -> Result<Vec<[String; N]>> {
    let flavor = connection.flavor;
    let Some(database) = database else { return ask(connection, sql) };
    ask(connection, &format!("EXEC {}.sys.sp_executesql {}", flavor.quote(database), flavor.text_literal(sql)))
}
