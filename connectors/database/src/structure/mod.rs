//! What a table has besides its columns and primary key, and how a copy of it comes to have the same.
//!
//! Each kind of database describes a table as a [`Structure`]. When all stages are planned, so that it is known which
//! parents are copied too, that is put into the target's terms. Whatever has none is named in a warning.

mod carry;
mod catalog;
mod expression;
mod naming;
mod omissions;
mod parents;
mod schedule;

use std::sync::Arc;

pub use catalog::{Catalog, has_index_for, has_unique_index, read_definition};
use longshore_model::names::NameIndex;
use longshore_model::{Error, Result};
pub use schedule::schedule;

use crate::driver::Database;
use crate::options::Part;
use crate::{Table, TableId};

#[derive(Default)]
pub struct Structure {
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// Each with its name, which may be empty.
    pub checks: Vec<(String, Expression)>,
    /// By column, as are the next two.
    pub defaults: Vec<(String, Expression)>,
    pub identities: Vec<(String, Identity)>,
    /// For those identities whose next value only their sequence tells, its quoted name.
    pub sequences: Vec<(String, String)>,
    /// That of the table has no column's name.
    pub comments: Vec<(String, String)>,
    /// What no copy gets, each as a phrase such as "the trigger audit".
    pub others: Vec<String>,
}

pub struct Index {
    pub name: String,
    /// Each with whether it descends.
    pub columns: Vec<(String, bool)>,
    pub is_unique: bool,
    pub is_constraint: bool,
    /// What follows the table's name in CREATE INDEX, or a constraint's name, for the same kind of database. It may be empty.
    pub native: String,
    /// Whether its columns say all there is to it.
    pub is_plain: bool,
}

impl Index {
    /// Oracle lists that index like any other.
    pub fn is_primary_key_of(&self, table: &Table) -> bool {
        let key = table.primary_key.iter().map(|position| &table.columns[*position].column.name);
        self.columns.iter().map(|(name, _)| name).eq(key)
    }
}

pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    pub parent: TableId,
    pub parent_columns: Vec<String>,
    /// In the words of standard SQL, as are the next two.
    pub on_delete: String,
    pub on_update: String,
    pub deferral: String,
}

pub struct Expression {
    pub sql: String,
    /// Whether it uses a function, type or sequence that only its own database is known to have.
    pub needs_own_objects: bool,
}

#[derive(Clone, Copy)]
pub struct Identity {
    /// The value that the source would give next.
    pub next: i64,
    pub step: i64,
    pub is_always: bool,
}

/// The table that a target's rows come from, with no stage between.
#[derive(Clone)]
pub struct Original {
    pub database: Arc<dyn Database>,
    pub table: Table,
    /// For each column of the target's input, its position in `table`.
    pub positions: Vec<usize>,
}

impl Original {
    /// The position in the target's input of the column that has this name here.
    pub fn position_in_copy(&self, name: &str) -> Option<usize> {
        let own = NameIndex::new(self.table.names()).find(name)?;
        self.positions.iter().position(|position| *position == own)
    }

    fn positions_in_copy<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Option<Vec<usize>> {
        names.into_iter().map(|name| self.position_in_copy(name)).collect()
    }
}

/// What a table that the job makes is to have of its original.
pub struct Request {
    parts: Vec<Part>,
    /// An error says why it is not known, where no part is asked for.
    structure: Result<Structure>,
}

impl Request {
    pub fn new(parts: &[Part], original: &Original) -> Result<Self> {
        let structure = catalog::read(&*original.database, &original.table);
        match structure.map_err(|error| error.context(format!("cannot read the structure of {}", original.table.id))) {
            Err(error) if !parts.is_empty() || error.is_cancelled() => Err(error.at("with")),
            structure => Ok(Self { parts: parts.to_vec(), structure }),
        }
    }

    pub fn has_parts(&self) -> bool {
        !self.parts.is_empty()
    }

    fn wants(&self, part: Part) -> bool {
        self.parts.contains(&part) || self.parts.contains(&Part::All)
    }

    /// The positions in the copy of the columns of each unique index and foreign key. They need the types of keys.
    pub fn keys(&self, original: &Original) -> Vec<Vec<usize>> {
        let Ok(Structure { indexes, foreign_keys, .. }) = &self.structure else { return Vec::new() };
        let unique = indexes.iter().filter(|index| index.is_unique && index.is_plain && self.wants(Part::Indexes));
        let unique = unique.map(|index| original.positions_in_copy(index.columns.iter().map(|(name, _)| name)));
        let referring = foreign_keys.iter().filter(|_| self.wants(Part::ForeignKeys));
        unique.chain(referring.map(|key| original.positions_in_copy(&key.columns))).flatten().collect()
    }
}

pub fn no_original() -> Error {
    Error::new("only a table that is copied has a structure to take over")
        .help("make this stage's `input` a read_db stage that has a `table`, or remove `with`")
        .at("with")
}
