//! The connector behind `read_db` and `write_db`.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use longshore_model::connector::{Connector, Schedule, Source, Stage};
use longshore_model::context::Context;
use longshore_model::destination::{Destination, Effect};
use longshore_model::parameters::Sql;
use longshore_model::reference::{Reference, ReferenceRequest};
use longshore_model::secret::holds_password;
use longshore_model::state::{Found, Store};
use longshore_model::tables::{Drift, NewColumns, Place, Sequence, StoredTable, TableWrite, Tables};
use longshore_model::{Column, Error, Result, Schema, SchemaRef};

use crate::columns::find_keys;
use crate::connections::Connections;
use crate::drift::Alteration;
use crate::driver::{Database, Driver};
use crate::options::TimeoutOptions;
use crate::plan;
use crate::read::planning::{self, SourceHooks};
use crate::read::{OwnSession, TableSource, row_security};
use crate::reads::{Origin, PlannedRead};
use crate::restore::{self, Recovery};
use crate::schedule::{User, Users, Writer};
use crate::sequence::StoredSequence;
use crate::state::{self, StateTable};
use crate::steps::Hooks;
use crate::stored::Stored;
use crate::transaction::LockOrder;
use crate::{
    KeyMatch, Listed, Mode, NameCase, ReadDb, Relation, Select, Table, TableColumn, TableId, TableName, TableTarget,
    WriteDb, WriteMethod, key_spelling, sql, staging,
};

/// Every database of one job.
pub struct Databases {
    connections: Connections,
    users: Vec<Users>,
    designed: Vec<(Place, Table)>,
    /// Each until the first write to its table is planned.
    altered: Vec<(Place, Alteration)>,
    /// By stage.
    reads: HashMap<String, PlannedRead>,
}

impl Databases {
    pub fn new(drivers: Vec<Box<dyn Driver>>) -> Self {
        let (users, designed, altered, reads) = Default::default();
        Self { connections: Connections::new(drivers), users, designed, altered, reads }
    }

    /// The tables and views of `schema`, or of where a bare name is looked for.
    pub fn tables(&mut self, db: &str, schema: Option<&str>, context: &Arc<Context>) -> Result<Vec<Listed>> {
        self.connections.open(db, TimeoutOptions::default(), context)?.tables(schema)
    }

    /// `None` if there is no such table.
    pub fn table(&mut self, db: &str, table: &TableId, context: &Arc<Context>) -> Result<Option<Table>> {
        self.connections.open(db, TimeoutOptions::default(), context)?.find_table(&table.clone().into())
    }

    /// Each table that inherits from another, after that other.
    pub fn inheritance(&mut self, db: &str, context: &Arc<Context>) -> Result<Vec<[TableId; 2]>> {
        self.connections.open(db, TimeoutOptions::default(), context)?.inheritance()
    }

    /// Drops the staging tables that runs which have ended left in `db`, and restores what they left switched off.
    pub fn recover(&mut self, db: &str, context: &Arc<Context>) -> Result<Recovery> {
        let database = self.connections.open(db, TimeoutOptions::default(), context)?;
        let mut dropped = Vec::new();
        let removal = database
            .inspect(&mut |reader| staging::remove_abandoned(&*database, reader).map(|tables| dropped = tables));
        let mut recovery = restore::recover(&*database, context)?;
        recovery.dropped = dropped;
        // A staging table that stays must not keep an index or a constraint off.
        recovery.flaws.extend(removal.err());
        Ok(recovery)
    }

    /// The table in `db` that keeps a job's state. It need not exist yet.
    pub fn open_state(&mut self, db: &str, table: Option<&str>, context: &Arc<Context>) -> Result<Arc<dyn Store>> {
        let database = self.connections.open(db, TimeoutOptions::default(), context)?;
        // Transactions commit in the order in which their databases are first used, and the state's has to be the first.
        self.users_of(&*database, context);
        let table = StateTable::plan(database, &table.unwrap_or(state::DEFAULT_NAME).parse()?);
        Ok(Arc::new(table.map_err(|error| error.context("cannot keep the job's state"))?))
    }

    fn open(&mut self, db: &str, timeouts: TimeoutOptions, stage: &Stage) -> Result<Arc<dyn Database>> {
        self.connections.open(db, timeouts, &stage.context).map_err(|error| error.at("db"))
    }

    fn users_of(&mut self, database: &dyn Database, context: &Arc<Context>) -> &mut Users {
        Users::of(&mut self.users, database, context)
    }

    /// A source without a watermark may append only to empty tables, so two first runs must not fill one side by side.
    fn lock_for_first_run(&mut self, source: &Stage) {
        for target in source.destinations.iter().filter(|target| target.effect == Effect::Appends) {
            let users = self.users.iter_mut().find(|users| Some(&users.identity) == target.database.as_ref());
            if let Some(users) = users {
                users.reads.note_checked(&target.stage);
            }
        }
    }

    /// For a stage of the engine.
    fn open_to_read(&mut self, db: &str, stage: &Stage) -> Result<Arc<dyn Database>> {
        let database = self.open(db, TimeoutOptions::default(), stage)?;
        let readers = &mut self.users_of(&*database, &stage.context).readers;
        if !readers.iter().any(|reader| reader.stage.name == stage.name) {
            readers.push(User { stage: stage.clone(), database: database.clone(), hooks: Hooks::default() });
        }
        Ok(database)
    }
}

fn table_name(written: &str) -> Result<TableName> {
    written.parse().map_err(|error: Error| error.at("table"))
}

impl Tables for Databases {
    fn reference(&mut self, request: &ReferenceRequest, stage: &Stage) -> Result<Box<dyn Reference>> {
        let database = self.open_to_read(&request.db, stage)?;
        let table = request.table.as_deref().map(table_name).transpose()?;
        let select = select(&*database, table.as_ref(), request.query.as_ref(), request.filter.as_ref(), None, stage)?;
        if !request.allow_hidden_rows {
            row_security::check(&*database, &select, None)?;
        }
        self.users_of(&*database, &stage.context).reads.note(&select.from);
        let reference = database.clone().reference(select.clone(), &request.keys)?;
        // Only a declared type makes a column one of dates, so none of these is untyped.
        let typed = |column: &Column| TableColumn::new(column.clone(), column.data_type.to_string());
        let columns: Vec<_> = reference.schema().columns().iter().map(typed).collect();
        key_spelling::check(&*database, &select, KeyMatch::new(&columns, &request.keys)?.columns())?;
        Ok(reference)
    }

    fn find(&mut self, place: &Place, stage: &Stage) -> Result<Option<Box<dyn StoredTable>>> {
        let database = self.open_to_read(&place.db, stage)?;
        let table = plan::find_table(&*database, &table_name(&place.table)?)?;
        let Some(table) = table else { return Ok(None) };
        self.users_of(&*database, &stage.context).reads.note_kept(&table.id);
        Ok(Some(Box::new(Stored::found(database, table, stage.context.clone()))))
    }

    fn alter(
        &mut self,
        place: &Place,
        input: &[Column],
        drift: Drift,
        stage: &Stage,
    ) -> Result<Option<Box<dyn StoredTable>>> {
        let database = self.open_to_read(&place.db, stage)?;
        let Some(table) = plan::find_table(&*database, &table_name(&place.table)?)? else { return Ok(None) };
        let Some(alteration) = Alteration::plan(&*database, &table, input, drift, NameCase::Keep)? else {
            return Ok(None);
        };
        self.altered.push((place.clone(), alteration.clone()));
        Ok(Some(Box::new(Stored::altered(database, alteration, stage.context.clone()))))
    }

    fn design(
        &mut self,
        place: &Place,
        layout: &Schema,
        unique: &[usize],
        stage: &Stage,
    ) -> Result<Box<dyn StoredTable>> {
        let database = self.open_to_read(&place.db, stage)?;
        let table = database.design_table(&table_name(&place.table)?, layout.columns()).map_err(|e| e.at("table"))?;
        let table = table.with_keys(layout.primary_key().to_vec(), unique.to_vec(), database.dialect());
        database.check_design(&table).map_err(|error| error.at("table"))?;
        self.designed.push((place.clone(), table.clone()));
        self.users_of(&*database, &stage.context).reads.note_kept(&table.id);
        Ok(Box::new(Stored::designed(database, table, stage.context.clone())))
    }

    fn sequence(&mut self, db: &str, name: &str, stage: &Stage) -> Result<Box<dyn Sequence>> {
        let sequence = StoredSequence::plan(self.open_to_read(db, stage)?, name);
        Ok(Box::new(sequence.map_err(|error| error.at("sequence"))?))
    }
}

fn select(
    database: &dyn Database,
    table: Option<&TableName>,
    query: Option<&Sql>,
    filter: Option<&Sql>,
    session: Option<&OwnSession>,
    stage: &Stage,
) -> Result<Select> {
    let render = |sql, option: &str| sql::render(sql, database.dialect(), &stage.context).map_err(|e| e.at(option));
    let from = match (table, query) {
        (Some(name), None) => match session {
            Some(session) => session.relation(name)?,
            None => Relation::Table(Box::new(plan::table_to_read(database, name)?)),
        },
        (None, Some(query)) => Relation::Query(render(query, "query")?),
        (None, None) => return Err(Error::new("there is nothing to read").help("set `table` or `query`")),
        (Some(_), Some(_)) => {
            let error = Error::new("a table and a query are both given");
            return Err(error.help("remove either `table` or `query`").at("query"));
        }
    };
    let filter = filter.map(|filter| render(filter, "where")).transpose()?;
    Ok(Select { filter, ..Select::all_of(from) })
}

impl Connector for Databases {
    type Read = ReadDb;
    type Write = WriteDb;
    type Target = TableTarget;

    fn source(&mut self, options: &ReadDb, stage: &Stage, _expected: &[Column]) -> Result<Box<dyn Source>> {
        let split = options.split()?;
        let database = self.open(&options.db, options.timeouts(), stage)?;
        let hooks = SourceHooks::plan(options, &database, &self.users_of(&*database, &stage.context).readers, stage)?;
        let session = hooks.own.session.clone();
        let table = options.table.as_ref();
        let query = options.query.as_ref();
        let filter = options.filter.as_ref();
        let mut select = select(&*database, table, query, filter, session.as_deref(), stage)?;
        if !options.allow_hidden_rows {
            row_security::check(&*database, &select, session.as_deref())?;
        }
        select.is_only = planning::is_only(options, &select.from, &*database)?;
        select.needs_snapshot = options.snapshot.unwrap_or(true);
        select.zero_dates_as_null = options.zero_dates_as_null;
        let whole = select.clone();
        let plan_source = |select| match &session {
            Some(session) => session.source(select),
            None => database.clone().source(select),
        };
        let mut watermark = None;
        if let Some(incremental) = &options.incremental {
            let schema = plan_source(select.clone())?.schema();
            let has_before_sql = session.is_some() || !hooks.own.before.is_empty();
            let (narrowed, opened) = state::narrow(select, &schema, (incremental, has_before_sql), &database, stage)?;
            if opened.entry.found == Found::Nowhere {
                self.lock_for_first_run(stage);
            }
            select = narrowed;
            watermark = Some(opened);
        }
        let hooks = hooks.guarding(&select, &database, stage)?;
        self.users_of(&*database, &stage.context).reads.note(&select.from);
        let stored_bytes = match &select.from {
            Relation::Table(table) if session.is_none() && !table.is_view => database.stored_bytes(table)?,
            _ => None,
        };
        let source = plan_source(Select { order_by: options.order_by.clone(), split, ..select })?;
        let users = self.users_of(&*database, &stage.context);
        let mut source = TableSource::new(source, &hooks, users.admission.clone());
        let named = stage.context.connections.get(&options.db);
        source.has_password = holds_password(named.map_or(&options.db, |named| named.url.expose()));
        source.stored_bytes = stored_bytes;
        (source.watermark, source.identity) = (watermark, database.identity());
        users.readers.push(User { stage: stage.clone(), database: database.clone(), hooks });
        let is_incremental = options.incremental.is_some();
        let read = PlannedRead {
            database,
            select: whole,
            schema: source.schema(),
            session,
            is_incremental,
            keys: source.keys.clone(),
        };
        self.reads.insert(stage.name.clone(), read);
        Ok(Box::new(source))
    }

    fn is_incremental(&self, options: &ReadDb) -> bool {
        options.incremental.is_some()
    }

    fn needs_whole_input(&self, options: &WriteDb) -> bool {
        options.method == WriteMethod::Sync
    }

    fn adds_columns(&self, options: &WriteDb) -> bool {
        options.new_columns == Some(NewColumns::Add)
    }

    fn destination(&mut self, options: &WriteDb, stage: &Stage) -> Result<Destination> {
        options.check()?;
        let database = self.open(&options.db, options.timeouts(), stage)?;
        let commits_early = self.users_of(&*database, &stage.context).commits_early.clone();
        Ok(Destination { commits_early, ..state::of_writer(database, options, stage)? })
    }

    fn table_destination(&mut self, place: &Place, stage: &Stage) -> Option<Result<Destination>> {
        Some(self.open(&place.db, TimeoutOptions::default(), stage).and_then(|database| {
            let commits_early = self.users_of(&*database, &stage.context).commits_early.clone();
            Ok(Destination { commits_early, ..state::of_stored_table(database, &table_name(&place.table)?, stage)? })
        }))
    }

    fn state_table(&mut self, db: &str, table: Option<&str>, context: &Arc<Context>) -> Option<Result<Arc<dyn Store>>> {
        Some(self.open_state(db, table, context))
    }

    fn existing_columns(&mut self, options: &WriteDb, stage: &Stage) -> Result<Vec<Column>> {
        let Some(name) = options.table_name().filter(|_| !matches!(options.mode, Mode::Create | Mode::Replace)) else {
            return Ok(Vec::new());
        };
        let database = self.open(&options.db, options.timeouts(), stage)?;
        let Some(table) = plan::find_table(&*database, &name)? else { return Ok(Vec::new()) };
        let keys = find_keys(options, &table)?;
        // A file without a header has the columns that an INSERT without a list would.
        let typed = table.without_invisible_columns().columns.into_iter().enumerate().filter(|(position, column)| {
            let is_written = !column.is_generated && options.method != WriteMethod::Delete;
            (is_written || keys.contains(position)) && !database.dialect().takes_any_type(column)
        });
        Ok(typed.map(|(_, column)| database.dialect().write_rules().as_written(&column)).collect())
    }

    fn target(&mut self, options: &WriteDb, stage: &Stage, input: &SchemaRef) -> Result<TableTarget> {
        options.check()?;
        let database = self.open(&options.db, options.timeouts(), stage)?;
        if let Some(table) = StateTable::of(&stage.context).filter(|table| table.is_in(&*database)) {
            table.expect_load();
        }
        let origin =
            stage.direct_input.as_ref().and_then(|input| Some(Origin { read: self.reads.get(&input.source)?, input }));
        let original = origin.and_then(|origin| origin.original());
        let users = Users::of(&mut self.users, &*database, &stage.context);
        let writer = Arc::new(Writer::new(database.clone(), options, stage, (input, original), &users.writers)?);
        let mut target = TableTarget::new(writer.clone(), options, input, users.shared.clone())?;
        origin.filter(|origin| origin.read.is_incremental).map_or(Ok(()), |origin| target.follow_changes_of(origin))?;
        users.statements.extend(target.statement().map(|statement| (writer.clone(), statement.clone())));
        users.commits_early.fetch_or(options.direct_path || options.commit_every.is_some(), Relaxed);
        users.candidates.push(target.candidate(options)?);
        users.writers.push(writer);
        Ok(target)
    }

    fn as_tables(&mut self) -> Option<&mut dyn Tables> {
        Some(self)
    }

    fn table_target(&mut self, write: &TableWrite, stage: &Stage, input: &SchemaRef) -> Option<Result<TableTarget>> {
        let TableWrite { place, keys, cascade, seldom_changed } = write;
        let options = table_name(&place.table).map(|table| WriteDb {
            db: place.db.clone(),
            table: Some(table),
            method: if keys.is_empty() { WriteMethod::Load } else { WriteMethod::Update },
            keys: keys.clone(),
            cascade: *cascade,
            designed: self.designed.iter().find(|(own, _)| own == place).map(|(_, table)| table.clone()),
            alteration: self.altered.extract_if(.., |(own, _)| own == place).next().map(|(_, alteration)| alteration),
            ..WriteDb::default()
        });
        Some(options.and_then(|options| {
            let target = self.target(&options, stage, input)?;
            seldom_changed.iter().try_fold(target, |target, columns| target.leaving_out(columns, &options, input))
        }))
    }

    fn finish(&mut self) -> Result<Schedule> {
        let mut schedule = Schedule::default();
        let lock_order = LockOrder::default();
        self.users.drain(..).try_for_each(|users| users.add_to(&mut schedule, &lock_order))?;
        Ok(schedule)
    }
}
