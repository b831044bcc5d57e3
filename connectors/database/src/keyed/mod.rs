//! Writing by key. [`Keyed`] describes the two strategies.

mod absent;
mod bound;
mod combined;
mod compare;
mod duplicates;
mod held;
mod sample;
mod unchanged;

use std::sync::Arc;

pub use absent::{Absent, InputKeys, KeyCounts};
use arrow::array::RecordBatch;
use bound::{BoundInserter, Statements};
use compare::Comparer;
pub use held::HeldInput;
use longshore_model::connector::Fact;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::{Result, Schema, names, replay};

use crate::array::ArrayLoader;
use crate::columns::Matched;
use crate::driver::{Change, Database, Inserter, Keyed, Loader, Packed, Session};
use crate::encode::Encoding;
use crate::load::Load;
use crate::schedule::Writer;
use crate::stored_text::text_rules;
use crate::{Relation, Select, Table, key_spelling, structure};

/// What the rows of one staged window may take. Each window may cost a scan of the table, so they are larger than a load's.
const MOST_WINDOW_BYTES: usize = 64 << 20;

pub struct KeyedWrite {
    database: Arc<dyn Database>,
    keyed: Keyed,
    /// `None` where the connector stages the rows.
    statements: Option<Statements>,
    /// For the partitions. Where the input is always held, it checks the rows and leaves the packing to [`HeldInput`].
    pub loader: Arc<dyn Loader>,
    packer: Arc<dyn Loader>,
    /// For the keys alone. Only for a deletion does its loader suit them.
    pub keys: Encoding,
    /// Its bytes are equal where the table finds keys equal.
    key_comparer: Comparer,
}

impl KeyedWrite {
    pub fn plan(writer: &Writer, table: &Table, change: Change, matched: &Matched, input: &Schema) -> Result<Self> {
        let database = writer.user.database.clone();
        let keyed = Keyed {
            change,
            table: table.clone(),
            columns: matched.columns.clone(),
            keys: matched.keys.clone(),
            not_compared: matched.not_compared.clone(),
        };
        let (loader, statements) = match database.staged_loader(&keyed).map_err(|error| error.at("table"))? {
            Some(loader) => (loader, None),
            None => {
                let mut statements = Statements::new(&keyed, database.dialect());
                statements.are_combined = database.dialect().write_rules().combines_changes
                    && !table.is_view
                    && !structure::has_index_for(&*database, &keyed)?;
                let path = "the stored rows of many keys are fetched and compared, and the changes sent as arrays";
                let sql = statements.explain(database.dialect());
                (ArrayLoader::checking(&database, &keyed.columns, path, sql), Some(statements))
            }
        };
        let keys = Encoding::new(writer, input, matched.only_keys(), loader.clone())?;
        let mut key_comparer = Comparer::new(keys.columns(), database.dialect())?;
        if !writer.finds_no_table {
            let rules = text_rules(&database, table, keys.columns()).map_err(|error| error.at("table"))?;
            key_comparer = key_comparer.with_identities(rules.into_iter().map(|rule| rule.identity).collect());
            if let Some(plan) = writer.plan.as_ref().filter(|plan| plan.emptied().is_none()) {
                let whole = Select::all_of(Relation::Table(Box::new(plan.old_table().clone())));
                key_spelling::check(&*database, &whole, keys.columns())?;
            }
        }
        let packer = loader.clone();
        let loader = match (change, &statements) {
            (Change::Update | Change::Upsert, None) => Arc::new(CheckOnly {
                checker: ArrayLoader::checking(&database, &keyed.columns, "", []),
                packer: loader,
            }),
            _ => loader,
        };
        Ok(Self { database, keyed, statements, loader, packer, keys, key_comparer })
    }

    /// `values` have the columns that it writes, in the table's types.
    pub fn pack(&self, values: RecordBatch, faults: &mut Faults) -> Result<Packed> {
        self.packer.pack(values, faults)
    }

    pub fn change(&self) -> Change {
        self.keyed.change
    }

    fn key_names(&self) -> String {
        names::list(self.keys.columns().iter().map(|key| &key.column.name))
    }

    pub fn explain(&self) -> Fact {
        ("keys", self.key_names())
    }

    /// Tells a load how to treat the rows of this write.
    pub fn adjust(&self, load: &mut Load<'_>) {
        if self.statements.is_none() {
            load.most_bytes = load.most_bytes.max(replay::budget(load.context).min(MOST_WINDOW_BYTES));
        }
        load.absent = (self.change() == Change::Update).then(|| {
            Fault::new(code::MISSING_KEY, format!("{} has no row with this {}", self.keyed.table.id, self.key_names()))
        });
    }

    pub fn with_inserter<T>(
        &self,
        writer: &Writer,
        session: &mut dyn Session,
        work: impl FnOnce(&mut dyn Inserter) -> Result<T>,
    ) -> Result<T> {
        let Some(statements) = &self.statements else { return work(&mut *session.staged_inserter(&self.keyed)?) };
        let dialect = self.database.dialect();
        let aside = writer.aside_in_use().map(|aside| Keyed { table: aside.table.clone(), ..self.keyed.clone() });
        let aside = aside.map(|keyed| (Statements::new(&keyed, dialect), keyed));
        let (statements, keyed) =
            aside.as_ref().map_or((statements, &self.keyed), |(statements, keyed)| (statements, keyed));
        let drop_index = session.index_keys(keyed)?;
        let result = work(&mut BoundInserter::new(session, dialect, keyed, statements, &self.key_comparer)?)?;
        drop_index.iter().try_for_each(|sql| session.execute(sql))?;
        Ok(result)
    }
}

/// Finds the faults that `packer` would, and explains itself as that does.
struct CheckOnly {
    checker: Arc<dyn Loader>,
    packer: Arc<dyn Loader>,
}

impl Loader for CheckOnly {
    fn explain(&self) -> Vec<Fact> {
        self.packer.explain()
    }

    fn pack(&self, values: RecordBatch, faults: &mut Faults) -> Result<Packed> {
        self.checker.pack(values, faults)
    }
}
