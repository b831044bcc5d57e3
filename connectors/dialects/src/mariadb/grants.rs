//! The rights that the user has on every table of a database, whatever its name.

use longshore_database::catalog::ask;
use longshore_model::Result;

use super::{split_name, unquoted};
use crate::connection::Connection;

/// Only SHOW GRANTS includes the rights of the user's roles.
pub struct Grants(Vec<String>);

impl Grants {
    pub fn of_user(connection: &mut Connection) -> Result<Self> {
        Ok(Self(ask(connection, "SHOW GRANTS")?.into_iter().map(|[line]| line).collect()))
    }

    pub fn include(&self, right: &str, schema: &str) -> bool {
        let has_line = |verb: &str| self.0.iter().any(|line| covers(line, verb, right, schema).unwrap_or(false));
        has_line("GRANT ") && !has_line("REVOKE ")
    }
}

/// `None` for a line of another form.
fn covers(line: &str, verb: &str, right: &str, schema: &str) -> Option<bool> {
    let (rights, object) = line.strip_prefix(verb)?.split_once(" ON ")?;
    let is_there = object.starts_with("*.* ") || {
        let (pattern, rest) = split_name(object)?;
        rest.starts_with(".* ") && is_like(schema.as_bytes(), unquoted(pattern).as_bytes())
    };
    Some(is_there && rights.split(", ").any(|given| given == right || given == "ALL PRIVILEGES"))
}

/// A `%` that is not at the end is taken for itself, so the answer errs only towards fewer rights.
fn is_like(name: &[u8], pattern: &[u8]) -> bool {
    match (pattern, name) {
        ([], _) => name.is_empty(),
        ([b'%'], _) => true,
        ([b'_', pattern @ ..], [_, name @ ..]) => is_like(name, pattern),
        ([b'\\', wanted, pattern @ ..] | [wanted, pattern @ ..], [first, name @ ..]) => {
            wanted == first && is_like(name, pattern)
        }
        (_, []) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_grant_on_a_whole_database_counts() {
        let grants = Grants(
            [
                "GRANT SELECT, LOCK TABLES ON *.* TO `etl`@`%`",
                "REVOKE SELECT ON `hr`.* FROM `etl`@`%`",
                "GRANT ALL PRIVILEGES ON `dw\\_%`.* TO `loaders`",
                "GRANT DROP ON `erp`.`orders` TO `etl`@`%`",
                "GRANT `loaders` TO `etl`@`%`",
            ]
            .map(str::to_owned)
            .into(),
        );
        assert!(grants.include("LOCK TABLES", "erp") && grants.include("DROP", "dw_eu"));
        assert!(!grants.include("DROP", "erp") && !grants.include("DROP", "dwxeu") && !grants.include("SELECT", "hr"));
    }
}
