//! What a target needs to know of the `read_db` stage that its rows come straight from.

use std::sync::Arc;

use longshore_model::connector::{DirectInput, Stage};
use longshore_model::{Error, Result, SchemaRef};
use parking_lot::Mutex;

use crate::driver::Database;
use crate::read::{OwnSession, SourceKeys};
use crate::structure::Original;
use crate::{Relation, Select, Table};

pub struct PlannedRead {
    pub database: Arc<dyn Database>,
    /// All rows that it may ever give, also where it is incremental.
    pub select: Select,
    pub schema: SchemaRef,
    pub session: Option<Arc<OwnSession>>,
    pub is_incremental: bool,
    /// Its source reads these too.
    pub keys: Arc<Mutex<Vec<Arc<SourceKeys>>>>,
}

/// A read, as the target that takes its rows sees it.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub read: &'a PlannedRead,
    pub input: &'a DirectInput,
}

impl Origin<'_> {
    /// `None` for a query.
    pub fn original(&self) -> Option<Original> {
        let Relation::Table(table) = &self.read.select.from else { return None };
        Some(Original {
            database: self.read.database.clone(),
            table: (**table).clone(),
            positions: self.input.positions.clone(),
        })
    }

    /// Has the source read the columns at these positions of the target's input from all of its rows.
    pub fn all_keys(&self, keys: &[usize], stage: &Stage) -> Result<Arc<SourceKeys>> {
        let PlannedRead { database, select, schema, session, .. } = self.read;
        let source_name = &self.input.source;
        let positions = Vec::from_iter(keys.iter().map(|key| self.input.positions[*key]));
        let of_keys = match &select.from {
            Relation::Table(table) => {
                let columns = positions.iter().map(|position| table.columns[*position].clone()).collect();
                let table = Table { columns, primary_key: Vec::new(), ..(**table).clone() };
                Select { from: Relation::Table(Box::new(table)), ..select.clone() }
            }
            Relation::Query(_) => {
                let dialect = database.dialect();
                let names =
                    Vec::from_iter(positions.iter().map(|position| dialect.quote(&schema.columns()[*position].name)));
                Select::all_of(Relation::Query(select.unordered(dialect, &names.join(", "), None)))
            }
        };
        let source = match session {
            Some(session) => session.source(of_keys),
            None => database.clone().source(of_keys),
        }?;
        let types = positions.iter().map(|position| schema.columns()[*position].data_type);
        if !types.eq(source.schema().columns().iter().map(|key| key.data_type)) {
            return Err(Error::new(format!("the keys of {source_name:?} have no type of their own"))
                .help("cast them in its query, or read the whole source"));
        }
        let keys = Arc::new(SourceKeys::new(source, &stage.context));
        self.read.keys.lock().push(keys.clone());
        Ok(keys)
    }
}
