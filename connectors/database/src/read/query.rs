//! Sources and sparse references for any driver that has a [`Reader`].

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use longshore_model::connector::{Fact, Progress, Source, SourceOutput, Split, Splits};
use longshore_model::distributed::{Distribution, SnapshotLease, SnapshotTicket};
use longshore_model::reference::{Finder, Reference, ReferenceKey};
use longshore_model::rejects::reject_schema;
use longshore_model::{Error, Result, Schema, SchemaRef};

use crate::driver::{Bound, Database, Reader};
use crate::split::ColumnSplit;
use crate::{KeyMatch, Relation, Select, TableColumn, emit};

/// One source's or reference's claim on a database.
pub trait Readers: Send + Sync {
    /// Fixes the moment that the readers see. It is called once, and before any target has written.
    fn open(&self) -> Result<()>;

    /// Called once for each split.
    fn reader(&self) -> Result<Box<dyn Reader>>;

    /// Whether the read may be divided, now that it is open. Statements that each see a moment of their own would miss a
    /// row that moves from one split to another, or have it twice.
    fn can_divide(&self) -> bool {
        true
    }

    /// Whether readers on other machines could see the moment of these. It is asked before they are open.
    fn can_lend(&self) -> bool {
        false
    }

    /// What names the moment, now that they are open. It is empty where they have none in common.
    fn moment(&self) -> Result<String> {
        Ok(String::new())
    }

    /// Called on a worker before [`Self::open`], with the coordinator's [`Self::moment`].
    fn adopt(&self, _moment: String) {}
}

/// A way to read a query in splits.
pub struct Division {
    /// How many are wanted on one machine.
    pub count: usize,
    pub statements: Box<Statements>,
}

/// Gives the statement of each split, for a count of those. None at all means one read of everything.
type Statements = dyn FnOnce(&Query, usize, &mut dyn Reader) -> Result<Vec<String>> + Send;

/// A SELECT whose columns are known.
#[derive(Clone)]
pub struct Query {
    database: Arc<dyn Database>,
    pub select: Select,
    pub(super) columns: Vec<TableColumn>,
    pub schema: SchemaRef,
    reject_schema: SchemaRef,
    /// The select list.
    pub list: String,
    /// The statement that reads all of it.
    pub sql: String,
}

impl Query {
    pub fn new(database: Arc<dyn Database>, select: Select, mut columns: Vec<TableColumn>) -> Result<Self> {
        let key = if let Relation::Table(table) = &select.from { table.primary_key.clone() } else { Vec::new() };
        let dialect = database.dialect();
        for (position, TableColumn { column, .. }) in columns.iter_mut().enumerate() {
            let may_be_zero = column.data_type.has_date() && dialect.is_zero_date(&column.name).is_some();
            column.nullable |= select.zero_dates_as_null && may_be_zero && !key.contains(&position);
        }
        let schema = Schema::with_key(columns.iter().map(|column| column.column.clone()).collect(), key)
            .map_err(|error| error.at(select.option()))?;
        let selected =
            |stored: &TableColumn| select.without_zero_date(dialect, &stored.column, dialect.selected(stored));
        let list = columns.iter().map(selected).collect::<Vec<_>>().join(", ");
        let sql = select.ordered(dialect, &list, &schema)?;
        let reject_schema = reject_schema(schema.columns())?;
        Ok(Self { database, select, columns, schema, reject_schema, list, sql })
    }

    /// The statement for the rows that meet `condition`.
    pub fn narrowed(&self, condition: &str) -> String {
        self.select.unordered(self.database.dialect(), &self.list, Some(condition))
    }

    /// The statements of up to `count` splits.
    pub fn divided(&self, split: &ColumnSplit, count: usize, reader: &mut dyn Reader) -> Result<Vec<String>> {
        let dialect = self.database.dialect();
        let column = self.columns.iter().find(|column| column.column.name == split.column.name);
        let column = column.ok_or_else(|| Error::internal("a split has no column"))?;
        let column = TableColumn { column: column.column.clone().with_nullable(true), ..column.clone() };
        let extreme = |aggregate: &str| {
            let inner =
                self.select.unordered(dialect, &format!("{aggregate} AS {}", dialect.quote(&column.column.name)), None);
            let sql = Select::all_of(Relation::Query(inner)).unordered(dialect, &dialect.selected(&column), None);
            let mut value = new_null_array(&column.column.data_type.arrow(), 1);
            reader.query(&Bound::plain(sql), &[], std::slice::from_ref(&column), &mut |rows, _| {
                rows.columns().iter().filter(|array| !array.is_empty()).for_each(|array| value = array.clone());
                Ok(())
            })?;
            Ok(value)
        };
        Ok(split.conditions(dialect, count, extreme)?.iter().map(|condition| self.narrowed(condition)).collect())
    }

    /// The division that [`Select::split`] asks for, into `count` splits, and the words that describe it.
    pub fn division_by_column(&self, count: usize) -> Result<Option<(Division, String)>> {
        let Some(split) = self.select.split.as_ref().map(|split| split.by_column(&self.schema)).transpose()? else {
            return Ok(None);
        };
        let words = split.explain();
        let statements: Box<Statements> = Box::new(move |query, count, reader| query.divided(&split, count, reader));
        Ok(Some((Division { count, statements }, words)))
    }

    /// `path` is for `explain`. Without a `division` there is one reader.
    pub fn source(self, path: String, division: Option<Division>, readers: Arc<dyn Readers>) -> Box<dyn Source> {
        Box::new(QuerySource { query: Arc::new(self), path, division, readers })
    }

    pub fn reference(self, keys: &[ReferenceKey], readers: Arc<dyn Readers>) -> Result<Box<dyn Reference>> {
        Ok(Box::new(QueryReference { keys: KeyMatch::new(&self.columns, keys)?, query: self, readers }))
    }
}

struct QuerySource {
    query: Arc<Query>,
    path: String,
    division: Option<Division>,
    readers: Arc<dyn Readers>,
}

impl QuerySource {
    fn splits(self) -> Result<Vec<QuerySplit>> {
        let Self { query, division, readers, .. } = self;
        let division = division.filter(|_| readers.can_divide());
        let mut first = division.is_some().then(|| readers.reader()).transpose()?;
        let divide = |(division, reader): (Division, _)| (division.statements)(&query, division.count, reader);
        let divided =
            division.zip(first.as_deref_mut().map(|reader| reader as &mut dyn Reader)).map(divide).transpose()?;
        let statements = divided.filter(|all| !all.is_empty()).unwrap_or_else(|| vec![query.sql.clone()]);
        let split = |sql| QuerySplit { query: query.clone(), sql, reader: first.take(), readers: readers.clone() };
        Ok(statements.into_iter().map(split).collect())
    }
}

impl Source for QuerySource {
    fn schema(&self) -> SchemaRef {
        self.query.schema.clone()
    }

    fn reject_schema(&self) -> SchemaRef {
        self.query.reject_schema.clone()
    }

    fn is_ordered(&self) -> bool {
        self.query.select.is_ordered(self.query.database.dialect())
    }

    fn max_partitions(&self) -> Option<usize> {
        self.division.is_none().then_some(1)
    }

    fn explain(&self) -> Vec<Fact> {
        vec![("path", self.path.clone()), ("sql", self.query.sql.clone())]
    }

    fn open(self: Box<Self>, _progress: Progress) -> Result<Splits> {
        self.readers.open()?;
        // Dividing takes a connection, so it waits until the first split is wanted.
        Ok(Box::new(std::iter::once(self).flat_map(|source| match source.splits() {
            Ok(splits) => splits.into_iter().map(|split| Ok(Box::new(split) as Box<dyn Split>)).collect(),
            Err(error) => vec![Err(error)],
        })))
    }

    fn distribution(&self) -> Distribution {
        if self.division.is_none() {
            Distribution::Coordinator("it is read in one stream")
        } else if self.query.select.needs_snapshot && !self.readers.can_lend() {
            Distribution::Coordinator("other machines could not read as of the same moment")
        } else if self.query.database.server_name().is_none() {
            Distribution::Coordinator("it cannot be told whether a worker reaches the same database")
        } else {
            Distribution::EveryWorker
        }
    }

    /// A name such as that of a DSN may lead to another server on another machine.
    fn fingerprint(&self) -> Vec<String> {
        Vec::from_iter(self.query.database.server_name().map(|name| format!("the server {name}")))
    }

    /// The ticket has the statement of each split, and then the moment.
    fn lend(mut self: Box<Self>, partitions: usize, _progress: Progress) -> Result<SnapshotLease> {
        let readers = self.readers.clone();
        readers.open()?;
        let moment = readers.moment()?;
        if moment.is_empty() && self.query.select.needs_snapshot {
            return Err(Error::new("the database no longer gives a moment for the workers to read as of")
                .help("run the job again"));
        }
        self.division.iter_mut().for_each(|division| division.count = partitions);
        let ticket = self.splits()?.into_iter().map(|split| split.sql).chain([moment]).collect();
        Ok((ticket, Some(Box::new(readers))))
    }

    fn open_lent(self: Box<Self>, mut ticket: SnapshotTicket, _progress: Progress) -> Result<Splits> {
        let Self { query, readers, .. } = *self;
        readers.adopt(ticket.pop().ok_or_else(|| Error::internal("a ticket names no moment"))?);
        readers.open()?;
        let split = move |sql| QuerySplit { query: query.clone(), sql, reader: None, readers: readers.clone() };
        Ok(Box::new(ticket.into_iter().map(move |sql| Ok(Box::new(split(sql)) as Box<dyn Split>))))
    }
}

struct QuerySplit {
    query: Arc<Query>,
    sql: String,
    reader: Option<Box<dyn Reader>>,
    readers: Arc<dyn Readers>,
}

impl Split for QuerySplit {
    fn read(self: Box<Self>, output: &mut dyn SourceOutput) -> Result<()> {
        let Self { query, sql, reader, readers } = *self;
        reader.map_or_else(|| readers.reader(), Ok)?.query(
            &Bound::plain(sql),
            &[],
            &query.columns,
            &mut |rows, faults| {
                emit(&query.schema.batch(rows.columns().to_vec())?, &faults, &query.reject_schema, output)
            },
        )
    }
}

struct QueryReference {
    query: Query,
    keys: KeyMatch,
    readers: Arc<dyn Readers>,
}

impl Reference for QueryReference {
    fn schema(&self) -> SchemaRef {
        self.query.schema.clone()
    }

    fn explain(&self) -> Vec<Fact> {
        let database = self.query.database.name();
        let dialect = self.query.database.dialect();
        let path = format!("sparse, in {database}, up to {} keys to a query", self.keys.most_keys(dialect));
        vec![("path", path), ("sql", self.query.narrowed(&self.keys.condition(dialect, 2, 1)))]
    }

    fn open(self: Box<Self>) -> Result<Box<dyn Finder>> {
        self.readers.open()?;
        Ok(Box::new(QueryFinder { reference: self, reader: None }))
    }
}

struct QueryFinder {
    reference: Box<QueryReference>,
    reader: Option<Box<dyn Reader>>,
}

impl Finder for QueryFinder {
    fn find(&mut self, keys: &[ArrayRef], found: &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let QueryReference { query, keys: key_match, readers } = &*self.reference;
        let reader = match &mut self.reader {
            Some(reader) => reader,
            none => none.insert(readers.reader()?),
        };
        key_match.ask(query.database.dialect(), keys, |condition, keys| {
            let statement = Bound { sql: query.narrowed(&condition.sql), parameters: condition.parameters.clone() };
            reader.query(&statement, keys.columns(), &query.columns, &mut |rows, faults| match faults.iter().next() {
                None => found(query.schema.batch(rows.columns().to_vec())?),
                Some((_, fault)) => Err(Error::new(&fault.reason).context("cannot read the reference")),
            })
        })
    }

    fn most_keys(&self) -> usize {
        self.reference.keys.most_keys(self.reference.query.database.dialect())
    }
}
