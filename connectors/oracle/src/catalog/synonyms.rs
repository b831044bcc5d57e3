//! The table that a name leads to, directly or through synonyms.

use longshore_database::Table;
use longshore_database::TableId;
use longshore_database::catalog::{ask, filled};
use longshore_database::driver::{Reader, quoted};
use longshore_model::names::{NameIndex, fold};
use longshore_model::{Error, Result};

use super::{id, tables};
use crate::dialect::catalog_constant;

/// The owner of the synonyms that hold for all users.
const PUBLIC: &str = "PUBLIC";

struct Synonym {
    id: TableId,
    target: TableId,
    /// The database link, if the target is in another database.
    link: String,
}

impl Synonym {
    fn is_in(&self, schema: &str) -> bool {
        self.id.schema.as_deref() == Some(schema)
    }
}

/// A table or view of `schema`, or the one that a synonym there stands for. As in Oracle's own SQL, a public synonym
/// counts only for a bare name that the schema does not have.
pub fn find(reader: &mut dyn Reader, schema: &str, name: &str, is_bare: bool) -> Result<Option<Table>> {
    let mut own = tables(reader, schema)?;
    if let Some(position) = own.iter().position(|table| table.id.name == name) {
        return Ok(Some(own.swap_remove(position)));
    }
    let synonyms = synonyms(reader, schema, name)?;
    if let Some(private) = synonyms.iter().find(|synonym| synonym.is_in(schema)) {
        return follow(reader, private, schema).map(Some);
    }
    if own.iter().any(|table| fold(&table.id.name) == fold(name)) {
        let position = NameIndex::new(own.iter().map(|table| &table.id.name)).find(name);
        return Ok(position.map(|position| own.swap_remove(position)));
    }
    let Some(public) = synonyms.first().filter(|_| is_bare) else { return Ok(None) };
    let mut table = follow(reader, public, schema)?;
    table.is_behind_public_synonym = table.id.schema.as_deref() != Some(schema);
    Ok(Some(table))
}

/// Those of `schema` and the public ones that have `name` exactly, and then those that have it in upper case.
fn synonyms(reader: &mut dyn Reader, schema: &str, name: &str) -> Result<Vec<Synonym>> {
    let constants = [catalog_constant(schema), catalog_constant(name), quoted(&name.to_uppercase())];
    let synonym = |[owner, name, target_owner, target, link]: [String; 5]| Synonym {
        id: id(&owner, &name),
        target: id(&target_owner, &target),
        link,
    };
    Ok(ask(reader, &filled(sql!("synonym"), &constants))?.into_iter().map(synonym).collect())
}

/// A synonym that leads to no table is an error. Taken for a free name, it would be hidden by a new table, which would
/// get the rows.
fn follow(reader: &mut dyn Reader, first: &Synonym, schema: &str) -> Result<Table> {
    let name = &first.id.name;
    let refusal = |problem: String, remedy: &str| match first.is_in(PUBLIC) {
        true => Error::new(format!("the public synonym {name} {problem}"))
            .help(format!("{remedy}; for a table of your own, write {schema}.{name}")),
        false => Error::new(format!("the synonym {} {problem}", first.id)).help(remedy),
    };
    let mut passed = vec![first.id.clone()];
    let mut target = first.target.clone();
    let mut link = first.link.clone();
    while link.is_empty() {
        if passed.contains(&target) {
            return Err(refusal(format!("leads round a cycle at {target}"), "fix the synonym"));
        }
        let owner = target.schema.as_deref().unwrap_or_default();
        if let Some(table) = tables(reader, owner)?.into_iter().find(|table| table.id == target) {
            return Ok(table);
        }
        let Some(next) = synonyms(reader, owner, &target.name)?.into_iter().find(|next| next.id == target) else {
            let problem = format!("stands for {target}, which is no table or view that this user can see");
            return Err(refusal(problem, "fix the synonym, or have that table granted"));
        };
        passed.push(next.id);
        target = next.target;
        link = next.link;
    }
    Err(refusal(
        format!("leads to another database, over the link {link}"),
        "connect to that database, or read it with `query`",
    ))
}
