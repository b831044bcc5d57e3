//! Drawing keys from a database's sequence.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use longshore_model::convert::convert_all;
use longshore_model::tables::Sequence;
use longshore_model::{Column, DataType, Error, Result};

use crate::driver::{Bound, Database, Session, unsupported};
use crate::{TableColumn, TableId, TableName};

const MOST_TO_A_QUERY: usize = 1000;

pub struct StoredSequence {
    database: Arc<dyn Database>,
    id: TableId,
    /// Its own, since reads change nothing and the job's transaction may not have begun.
    session: Option<Box<dyn Session>>,
}

impl StoredSequence {
    pub fn plan(database: Arc<dyn Database>, written: &str) -> Result<Self> {
        let TableName { schema, name } = written.parse()?;
        // Without quotes, a name in capitals is the usual one in every database.
        let is_usual = !written.contains('"') && !written.contains(char::is_lowercase);
        let folded = |part: String| if is_usual { part.to_lowercase() } else { part };
        let sequence = Self { database, id: TableId { schema: schema.map(folded), name: folded(name) }, session: None };
        sequence.database.check_statement(&sequence.statement(1)?)?;
        Ok(sequence)
    }

    fn statement(&self, count: usize) -> Result<Bound> {
        let sql = self.database.dialect().next_values(&self.id, count);
        sql.map(Bound::plain).ok_or_else(|| unsupported("a sequence").help("remove `sequence`"))
    }

    fn draw_into(&mut self, count: usize, keys: &mut Vec<i64>) -> Result<()> {
        let statement = self.statement(count)?;
        let key = Column::new("key", DataType::BigInt);
        let session = match &mut self.session {
            Some(session) => session,
            none => none.insert(self.database.begin()?),
        };
        session.query(&statement, &[], &[TableColumn::new(key.clone(), "")], &mut |found, faults| {
            faults.into_result()?;
            let values =
                convert_all(found.column(0), key.data_type, &key.clone().with_nullable(false), Default::default())?;
            keys.extend(values.as_primitive::<Int64Type>().values());
            Ok(())
        })
    }
}

impl Sequence for StoredSequence {
    fn name(&self) -> String {
        format!("the sequence {}", self.id)
    }

    fn draw(&mut self, count: usize) -> Result<Vec<i64>> {
        let mut keys = Vec::with_capacity(count);
        for start in (0..count).step_by(MOST_TO_A_QUERY) {
            let drawn = self.draw_into(MOST_TO_A_QUERY.min(count - start), &mut keys);
            drawn.map_err(|error| error.context(format!("cannot draw from {}", self.name())).at("sequence"))?;
        }
        keys.sort_unstable();
        keys.dedup();
        match keys.len() == count {
            true => Ok(keys),
            false => Err(Error::new(format!("{} gave {} different values for {count}", self.name(), keys.len()))),
        }
    }
}
