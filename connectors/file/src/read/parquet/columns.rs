//! The columns that the stage reads, and where each file has them.

use longshore_model::convert::is_convertible;
use longshore_model::names::{self, NameIndex};
use longshore_model::{Column, DataType, Error, Result};

use super::file::ParquetFile;
use super::types::{Storage, StoredColumn};
use crate::read::{Matching, ReadFile};

#[derive(Clone)]
pub struct Projection {
    pub columns: Vec<Column>,
    /// Else they are those of the files, which all have to agree.
    declared: bool,
    by_position: bool,
    /// For each column, whether no file has given it a type yet.
    untyped: Vec<bool>,
}

impl Projection {
    pub fn new(options: &ReadFile) -> Self {
        let declared = options.columns.iter().flatten();
        Self {
            columns: declared.map(|(name, it)| Column::new(name, it.data_type).with_nullable(it.nullable)).collect(),
            declared: options.columns.is_some(),
            by_position: options.matching == Some(Matching::Position),
            untyped: Vec::new(),
        }
    }

    /// Checks that `file` can be read, and widens the columns to hold it unless they are declared.
    pub fn admit(&mut self, file: &ParquetFile) -> Result<()> {
        if !self.declared {
            if self.columns.is_empty() {
                let unknown = |stored: &StoredColumn| Column::new(&stored.name, DataType::Text).with_nullable(false);
                self.columns = file.columns.iter().map(unknown).collect();
                self.untyped = vec![true; self.columns.len()];
            }
            let positions = self.find(file)?;
            for ((column, untyped), at) in self.columns.iter_mut().zip(&mut self.untyped).zip(positions) {
                let stored = &file.columns[at];
                column.nullable |= stored.nullable;
                if stored.storage != Storage::Null {
                    column.meaning = stored.meaning.filter(|_| *untyped || column.meaning == stored.meaning);
                    let so_far = if std::mem::take(untyped) { stored.data_type } else { column.data_type };
                    column.data_type = so_far.common(stored.data_type).ok_or_else(|| {
                        let name = &file.name;
                        let here = stored.data_type;
                        Error::new(format!(
                            "{name}: column {:?} is {here}, but {so_far} in the files before",
                            column.name
                        ))
                        .help("give it one type in `columns`")
                    })?;
                }
            }
        }
        self.positions(file).map(drop)
    }

    /// For each column, its position in `file`.
    pub fn positions(&self, file: &ParquetFile) -> Result<Vec<usize>> {
        let positions = self.find(file)?;
        for (column, stored) in self.columns.iter().zip(positions.iter().map(|at| &file.columns[*at])) {
            let file = &file.name;
            let name = &stored.name;
            if stored.storage == Storage::Nested {
                return Err(Error::new(format!(
                    "{file}: column {name:?} is a list, map or struct, which has no type here"
                ))
                .help("name the other columns in `columns`, or flatten it where the file is made"));
            }
            if !is_convertible(stored.decoded, column.data_type) {
                let from = stored.data_type;
                let to = column.data_type;
                return Err(Error::new(format!("{file}: column {name:?} is {from}, which cannot become {to}"))
                    .help(format!("declare it as {from} in `columns`"))
                    .at(&column.name)
                    .at("columns"));
            }
        }
        Ok(positions)
    }

    fn find(&self, file: &ParquetFile) -> Result<Vec<usize>> {
        let stored = || file.columns.iter().map(|column| column.name.as_str());
        let found = file.columns.len();
        let expected = self.columns.len();
        if found != expected && (self.by_position || !self.declared) {
            let found = names::counted(found as u64, "column");
            return Err(Error::new(format!("{} has {found} ({}), not {expected}", file.name, names::list(stored())))
                .help("name the ones to read in `columns`, and `match` them by name"));
        }
        if self.by_position {
            return Ok((0..expected).collect());
        }
        let index = NameIndex::new(stored());
        let last = NameIndex::new(stored().rev());
        let position = |Column { name, .. }: &Column| match index.find(name) {
            Some(at) if last.find(name) == Some(found - 1 - at) => Ok(at),
            Some(_) => Err(Error::new(format!("{} has two columns named {name:?}", file.name))
                .help("give each its own name in `columns`, and set `match` to position")),
            None => {
                Err(Error::new(format!("{} has no column {name:?}", file.name)).help(names::suggest(name, stored())))
            }
        };
        self.columns.iter().map(position).collect()
    }
}
