//! Names for the indexes and constraints of copies. One kind of database wants them unique in a table, and another in a
//! whole schema.

use std::collections::HashSet;

use longshore_model::{Result, names};

use crate::catalog::inspect;
use crate::driver::Database;
use crate::rules::about;
use crate::{NameCase, TableId};

/// Those of one schema.
pub struct Names {
    /// In lower case. One that is unique only in its table has the table's name before it.
    taken: HashSet<(String, String)>,
    longest: usize,
}

impl Names {
    /// `made` are the tables that the job makes in the schema. Any old ones of their names are gone by then.
    pub fn of_schema(database: &dyn Database, made: &[&TableId]) -> Result<Self> {
        let dialect = database.dialect();
        let ddl = dialect.write_rules().ddl;
        let is_made = |name: &str| made.iter().any(|table| table.name == dialect.catalog_name(name));
        let mut taken = Vec::new();
        // A SQLite file that does not exist yet cannot be asked.
        let exists = database.file()?.is_none_or(|file| file.exists());
        if let (Some(catalog), Some(any), true) = (ddl.catalog(), made.first(), exists) {
            let rows = inspect(database, &about(catalog.names, any, dialect)?)?;
            taken.extend(rows.into_iter().filter(|[_, table]| !is_made(table)).map(|[name, _]| name));
        }
        taken.extend(made.iter().flat_map(|table| [table.name.clone(), format!("{}_pkey", table.name)]));
        let taken = taken.iter().map(|name| (String::new(), names::fold(name))).collect();
        Ok(Self { taken, longest: ddl.longest_name() })
    }

    /// `wanted` if that is free, and else a name that starts with the table's. `fallback` ends that of one which has none.
    pub fn take(
        &mut self,
        wanted: &str,
        table: &TableId,
        (fallback, case): (&str, NameCase),
        is_local: bool,
    ) -> String {
        let has_name =
            !wanted.is_empty() && !["sqlite_", "sys_c"].iter().any(|own| names::fold(wanted).starts_with(own));
        let qualified = format!("{}_{}", table.name, if has_name { wanted } else { fallback });
        let numbered = (2..).map(|number| (qualified.as_str(), format!("_{number}")));
        let plain =
            has_name.then_some(wanted).into_iter().chain([qualified.as_str()]).map(|stem| (stem, String::new()));
        let scope = if is_local { table.name.as_str() } else { "" };
        let mut candidates = plain.chain(numbered).map(|(stem, suffix)| {
            let stem = case.apply(stem);
            format!("{}{suffix}", &stem[..stem.floor_char_boundary(self.longest - suffix.len())])
        });
        candidates.find(|name| self.taken.insert((scope.to_owned(), names::fold(name)))).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_taken_gets_its_table_and_then_a_number() {
        let mut names = Names { taken: HashSet::new(), longest: 12 };
        let table = TableId { schema: None, name: "städte".into() };
        let mut take = |wanted| names.take(wanted, &table, ("key", NameCase::Lower), false);
        let taken = ["By_Name", "by_name", "by_name", "", "sqlite_autoindex_1"].map(&mut take);
        assert_eq!(taken, ["by_name", "städte_by_n", "städte_by_2", "städte_key", "städte_ke_2"]);
    }
}
