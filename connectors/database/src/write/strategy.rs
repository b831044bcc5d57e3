//! The statements by which a method writes its rows to the table.

use std::sync::Arc;

use longshore_model::connector::Fact;
use longshore_model::{Error, Result, Schema};

use super::direct::DirectInserter;
use super::guards::CountingAffected;
use crate::array::{ArrayInserter, ArrayLoader};
use crate::columns::{Matched, match_columns};
use crate::driver::{Bound, Change, Inserter, Method, Session, unsupported};
use crate::encode::Encoding;
use crate::keyed::KeyedWrite;
use crate::options::Duplicates;
use crate::schedule::Writer;
use crate::transaction::Trail;
use crate::{TableColumn, WriteDb, WriteMethod, sql};

pub enum Strategy {
    Add(Method),
    DirectPath,
    /// With the column of the encoded rows for each placeholder.
    Statement(Bound, Vec<usize>),
    Keyed(KeyedWrite, Option<Duplicates>),
    /// The deletion, which a load follows.
    DeleteInsert(KeyedWrite),
}

impl Strategy {
    /// The input's columns that are `left_out` are not written.
    pub fn plan(writer: &Writer, options: &WriteDb, input: &Schema, left_out: &[String]) -> Result<(Self, Encoding)> {
        let Some(plan) = writer.plan.as_ref().filter(|_| options.method != WriteMethod::Sql) else {
            return Self::of_statement(writer, options, input);
        };
        let database = &writer.user.database;
        let table = &plan.table;
        let matched = match_columns(input, &[&writer.computed, left_out].concat(), plan, options, database.dialect())?;
        let loader =
            |method| database.clone().loader(table, &matched.columns, method).map_err(|error| error.at("table"));
        let (strategy, loader) = match (options.method, options.method.change()) {
            _ if options.direct_path && !database.dialect().has_direct_path() => {
                return Err(unsupported("the direct path").help("remove `direct_path`").at("direct_path"));
            }
            _ if options.direct_path => {
                let statement = database.dialect().insert(&table.id, &matched.columns, true);
                (Self::DirectPath, ArrayLoader::checking(database, &matched.columns, "direct-path INSERT", [statement]))
            }
            (WriteMethod::Insert, _) => (Self::Add(Method::Insert), loader(Method::Insert)?),
            (_, None) => (Self::Add(Method::Load), loader(Method::Load)?),
            (WriteMethod::DeleteInsert, Some(change)) => {
                let deletion = KeyedWrite::plan(writer, table, change, &matched.only_keys(), input)?;
                (Self::DeleteInsert(deletion), loader(Method::Load)?)
            }
            (method, Some(change)) => {
                let write = KeyedWrite::plan(writer, table, change, &matched, input)?;
                let loader = write.loader.clone();
                (Self::Keyed(write, method.updates().then(|| options.duplicates.unwrap_or_default())), loader)
            }
        };
        Ok((strategy, Encoding::new(writer, input, matched, loader)?))
    }

    fn of_statement(writer: &Writer, options: &WriteDb, input: &Schema) -> Result<(Self, Encoding)> {
        let database = &writer.user.database;
        let context = &writer.user.stage.context;
        let dialect = database.dialect();
        let file = options.sql_file.as_deref();
        if options.sql.is_none() && file.is_none() {
            return Err(Error::new("the method sql needs a statement").help("set `sql` or `sql_file`").at("method"));
        }
        let column = |position: usize| TableColumn::new(input.columns()[position].clone().with_nullable(true), "");
        let placeholder = |number, position, is_tested| match is_tested {
            true => dialect.typed_placeholder(number, &column(position)),
            false => dialect.placeholder(number, &column(position)),
        };
        let (sql, used) = sql::only(sql::script("sql", options.sql.as_slice(), file, dialect, context)?)
            .and_then(|statement| sql::bind(&statement, dialect.syntax(), input, placeholder))
            .map_err(|error| error.at(if file.is_some() { "sql_file" } else { "sql" }))?;

        let mut sources = used.clone();
        sources.sort_unstable();
        sources.dedup();
        let positions = used.iter().map(|position| sources.partition_point(|source| source < position)).collect();
        let columns = sources.iter().copied().map(column).collect();
        let matched = Matched { columns, sources, flag: None, keys: Vec::new(), not_compared: Vec::new() };
        let loader =
            ArrayLoader::checking(database, &matched.columns, "the statement, for arrays of rows", [sql.clone()]);
        let statement = Bound { sql, parameters: used.into_iter().map(column).collect::<Arc<_>>() };
        Ok((Self::Statement(statement, positions), Encoding::new(writer, input, matched, loader)?))
    }

    /// What comes before the loader's own facts.
    pub fn explain(&self) -> Vec<Fact> {
        let spooled = |why: &str| ("spool", format!("the input is held until it ends, {why}"));
        match self {
            Self::Keyed(write, rule) => {
                [write.explain()].into_iter().chain(rule.map(|_| spooled("to find duplicate keys"))).collect()
            }
            Self::DeleteInsert(deletion) => {
                [vec![deletion.explain(), spooled("while its keys are deleted")], deletion.loader.explain()].concat()
            }
            _ => Vec::new(),
        }
    }

    /// The counts that the stage shows even when they are 0.
    pub fn counts(&self) -> &'static [&'static str] {
        match self {
            Self::Add(_) | Self::DirectPath => &[],
            Self::Statement(..) => &["affected"],
            Self::DeleteInsert(_) => &["deleted", "inserted"],
            Self::Keyed(write, _) => match write.change() {
                Change::InsertNew => &["inserted", "unchanged"],
                Change::Update => &["updated", "unchanged"],
                Change::Upsert => &["inserted", "updated", "unchanged"],
                Change::Delete => &["deleted", "absent"],
            },
        }
    }

    pub fn with_inserter<T>(
        &self,
        writer: &Writer,
        columns: &[TableColumn],
        session: &mut dyn Session,
        trail: &mut Trail,
        work: impl FnOnce(&mut dyn Inserter) -> Result<T>,
    ) -> Result<T> {
        let table = || writer.destination().ok_or_else(|| Error::internal("a load has no table"));
        match self {
            Self::Add(method) => work(&mut *session.inserter(table()?, columns, *method)?),
            Self::DeleteInsert(_) => work(&mut *session.inserter(table()?, columns, Method::Load)?),
            Self::DirectPath => work(&mut DirectInserter::new(writer, &table()?.id, columns, session, trail)),
            Self::Statement(statement, positions) => {
                trail.watch(&statement.sql, session, writer.user.database.dialect())?;
                work(&mut CountingAffected(ArrayInserter::of(session, statement.clone(), positions.clone())))
            }
            Self::Keyed(write, _) => write.with_inserter(writer, session, work),
        }
    }
}
