//! How each kind of database alters a table, and describes one. The defaults are standard SQL.

mod mariadb;
mod oracle;
mod others;
mod postgres;
mod sqlite;

use longshore_model::{DataType, Result};
pub use mariadb::Mariadb;
pub use oracle::Oracle;
pub use others::{Db2, SqlServer, Standard};
pub use postgres::Postgres;
pub use sqlite::Sqlite;

use crate::driver::{Database, Dialect, Reader};
use crate::structure::{Catalog, Identity, Structure};
use crate::{Table, TableColumn};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Postgres,
    Mariadb,
    Sqlite,
    Oracle,
    Other,
}

/// What a new table gets after its rows. All names, conditions and values are SQL already.
#[derive(Default)]
pub struct Additions {
    /// One for each of the table's.
    pub columns: Vec<ColumnAdditions>,
    pub comment: Option<String>,
    pub indexes: Vec<NewIndex>,
    /// Each name with its condition.
    pub checks: Vec<(String, String)>,
    /// Each name with the clause that follows it.
    pub foreign_keys: Vec<(String, String)>,
}

#[derive(Clone, Default)]
pub struct ColumnAdditions {
    pub default: Option<String>,
    pub identity: Option<Identity>,
    pub comment: Option<String>,
}

pub struct NewIndex {
    pub name: String,
    pub is_unique: bool,
    pub is_constraint: bool,
    /// What follows the table's name in CREATE INDEX, or else the constraint's name.
    pub definition: String,
}

impl Additions {
    fn check_clauses(&self) -> impl Iterator<Item = String> {
        self.checks.iter().map(|(name, condition)| format!("CONSTRAINT {name} CHECK ({condition})"))
    }

    fn foreign_key_clauses(&self) -> impl Iterator<Item = String> {
        self.foreign_keys.iter().map(|(name, clause)| format!("CONSTRAINT {name} {clause}"))
    }
}

/// All of a job's tables go through one before any goes through the next, since a foreign key needs its parent's index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Columns,
    Indexes,
    Constraints,
    /// For a database that does not check the rows against a new constraint by itself.
    Validation,
    End,
}

impl Phase {
    /// It goes on from "cannot give the table".
    pub fn what(self) -> &'static str {
        match self {
            Self::Columns => "its defaults, identity and comments",
            Self::Indexes => "its indexes",
            Self::Constraints | Self::Validation | Self::End => "its constraints",
        }
    }
}

/// A stored column, and the wider one that it is to become.
pub type Widening = (TableColumn, TableColumn);

pub trait Ddl: Sync {
    fn kind(&self) -> Kind {
        Kind::Other
    }

    /// `None` where no structure can be read.
    fn catalog(&self) -> Option<&'static Catalog> {
        None
    }

    /// Adds what the queries of the [`Self::catalog`] cannot tell.
    fn complete(&self, _structure: &mut Structure, _table: &Table, _: &mut dyn Reader, _: &dyn Dialect) -> Result<()> {
        Ok(())
    }

    /// Selects the names of all schemas, where CREATE SCHEMA makes an empty one.
    fn schemas(&self) -> Option<&'static str> {
        None
    }

    /// Whether DROP SCHEMA refuses a schema that has anything in it.
    fn drops_only_empty_schemas(&self) -> bool {
        true
    }

    /// Whether `stored` can take the type of `wider` in its place, with all its values.
    fn can_widen(&self, _stored: &TableColumn, _wider: &TableColumn) -> bool {
        true
    }

    /// The statements that change nothing of these columns but their types.
    fn widen(&self, table: &Table, columns: &[Widening], database: &dyn Database) -> Result<Vec<String>> {
        let dialect = database.dialect();
        let statement = |(_, wider): &Widening| {
            let name = dialect.quote(&wider.column.name);
            format!("ALTER TABLE {} ALTER COLUMN {name} SET DATA TYPE {}", dialect.table(&table.id), wider.sql_type)
        };
        Ok(columns.iter().map(statement).collect())
    }

    /// What comes before and after the DROP of tables whose foreign keys form a cycle. `None` if they cannot be dropped.
    fn around_dropping_a_cycle(&self) -> Option<&'static [[&'static str; 2]]> {
        None
    }

    /// In bytes, for an index or a constraint.
    fn longest_name(&self) -> usize {
        128
    }

    /// Whether two tables of a schema may each have an index of the same name.
    fn names_indexes_by_table(&self) -> bool {
        false
    }

    /// The same for a check or a foreign key.
    fn names_constraints_by_table(&self) -> bool {
        false
    }

    /// Whether ALTER TABLE adds a unique key. If not, a unique index serves.
    fn has_unique_constraints(&self) -> bool {
        true
    }

    /// How an index names `column`, if it can have it.
    fn index_column(&self, column: &TableColumn, dialect: &dyn Dialect) -> Option<String> {
        let sql_type = column.sql_type.to_ascii_lowercase();
        (!sql_type.contains("lob") && !sql_type.contains("(max)")).then(|| dialect.quote(&column.column.name))
    }

    /// Whether a foreign key may join these columns.
    fn can_refer(&self, child: &TableColumn, parent: &TableColumn) -> bool {
        child.column.data_type.family() == parent.column.data_type.family()
    }

    /// Whether a foreign key takes this rule, such as `ON DELETE CASCADE` or `DEFERRABLE`.
    fn has_rule(&self, rule: &str) -> bool {
        ["ON DELETE CASCADE", "ON DELETE SET NULL"].contains(&rule)
    }

    /// Whether the column at `position` can become an identity when it has its rows.
    fn can_number(&self, _table: &Table, _position: usize, _identity: &Identity) -> bool {
        false
    }

    /// Without a column, it is the table's.
    fn can_comment(&self, _column: Option<&TableColumn>, _text: &str) -> bool {
        true
    }

    /// A constant for the places where only a plain one may stand.
    fn string(&self, text: &str, dialect: &dyn Dialect) -> Result<String> {
        dialect.literal(DataType::Text, text)
    }

    /// The default that gives a column of this type the present day or time.
    fn present(&self, data_type: DataType) -> &'static str {
        if data_type == DataType::Date { "CURRENT_DATE" } else { "CURRENT_TIMESTAMP" }
    }

    /// What follows the table's name in the ALTER TABLE that gives a column its default.
    fn set_default(&self, column: &str, default: &str) -> String {
        format!("ALTER COLUMN {column} SET DEFAULT {default}")
    }

    fn additions(&self, table: &Table, additions: &Additions, dialect: &dyn Dialect) -> Result<Vec<(Phase, String)>> {
        Ok(standard_additions(self, table, additions, dialect))
    }
}

/// All but the identities, with one statement for each thing.
fn standard_additions(
    ddl: &(impl Ddl + ?Sized),
    table: &Table,
    additions: &Additions,
    dialect: &dyn Dialect,
) -> Vec<(Phase, String)> {
    let name = dialect.table(&table.id);
    let mut of_columns =
        Vec::from_iter(additions.comment.iter().map(|text| format!("COMMENT ON TABLE {name} IS {text}")));
    for (column, ColumnAdditions { default, comment, .. }) in table.names().zip(&additions.columns) {
        let column = dialect.quote(column);
        of_columns.extend(default.iter().map(|sql| format!("ALTER TABLE {name} {}", ddl.set_default(&column, sql))));
        of_columns.extend(comment.iter().map(|text| format!("COMMENT ON COLUMN {name}.{column} IS {text}")));
    }
    let constraints = additions.check_clauses().chain(additions.foreign_key_clauses());
    let constraints = constraints.map(|clause| (Phase::Constraints, format!("ALTER TABLE {name} ADD {clause}")));
    let of_columns = of_columns.into_iter().map(|sql| (Phase::Columns, sql));
    of_columns.chain(index_statements(ddl, table, additions, dialect)).chain(constraints).collect()
}

fn index_statements(
    ddl: &(impl Ddl + ?Sized),
    table: &Table,
    additions: &Additions,
    dialect: &dyn Dialect,
) -> Vec<(Phase, String)> {
    let table_name = dialect.table(&table.id);
    // Oracle would put an index into the user's own schema, and not into that of its table.
    let schema = table.id.schema.as_ref().filter(|_| ddl.kind() == Kind::Oracle);
    let schema = schema.map(|schema| format!("{}.", dialect.quote(schema))).unwrap_or_default();
    let statement = |NewIndex { name, is_unique, is_constraint, definition }: &NewIndex| match is_constraint {
        true => format!("ALTER TABLE {table_name} ADD CONSTRAINT {name} {definition}"),
        false => {
            let unique = if *is_unique { "UNIQUE " } else { "" };
            format!("CREATE {unique}INDEX {schema}{name} ON {table_name} {definition}")
        }
    };
    additions.indexes.iter().map(|index| (Phase::Indexes, statement(index))).collect()
}
