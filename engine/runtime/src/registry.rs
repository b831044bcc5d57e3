//! The stage types that a job can use. The engine has its own, and the program adds its connectors'.

use std::sync::Arc;

use longshore_job::Options;
use longshore_model::connector::{Connector, Schedule, Stage};
use longshore_model::context::Context;
use longshore_model::destination::Destination;
use longshore_model::reference::{Reference, ReferenceKey};
use longshore_model::state::Store;
use longshore_model::tables::{Place, TableWrite, Tables};
use longshore_model::{Column, Error, Result, names};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use crate::stages::target::WholeInput;
use crate::stages::{Design, KeptTable, NamedLink, Planning, Port, Processor, processors, source, target};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inputs {
    None,
    /// Under the key `input`.
    One,
    /// Under the key `input`, or none.
    Optional,
    /// Under the key `inputs`.
    Several,
    /// Only those that its own options name.
    Named,
}

#[derive(Clone, Copy)]
pub struct StageType {
    pub name: &'static str,
    pub inputs: Inputs,
    /// The JSON Schema of its own options.
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    /// Reads its options, and gives the links that they name.
    pub(crate) links: fn(Options) -> Result<Vec<NamedLink>>,
    /// A processor's [`Processor::existing_columns`].
    pub(crate) existing_columns: fn(Options, Planning) -> Result<Vec<Column>>,
    /// A processor's [`Processor::adds_columns`].
    pub(crate) adds_columns: fn(Options) -> Result<bool>,
    /// A processor's [`Processor::kept_table`].
    pub(crate) kept_table: fn(Options) -> Result<Option<KeptTable>>,
    pub(crate) role: Role,
    pub(crate) takes_blocks: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Role {
    /// With the position of its connector.
    Source(usize),
    Target(usize),
    Processor(fn(Options, Planning) -> Result<Design>),
}

impl StageType {
    fn new<T: DeserializeOwned + JsonSchema>(name: &'static str, inputs: Inputs, role: Role) -> Self {
        Self {
            name,
            inputs,
            schema: T::json_schema,
            links: |options| options.read::<T>().map(|_| Vec::new()),
            existing_columns: |_, _| Ok(Vec::new()),
            adds_columns: |_| Ok(false),
            kept_table: |_| Ok(None),
            role,
            takes_blocks: false,
        }
    }

    pub(crate) fn processor<P: Processor>() -> Self {
        let role = Role::Processor(|options, planning| options.read::<P>()?.design(planning));
        Self {
            links: |options| Ok(options.read::<P>()?.links()),
            existing_columns: |options, planning| options.read::<P>()?.existing_columns(planning),
            adds_columns: |options| Ok(options.read::<P>()?.adds_columns()),
            kept_table: |options| Ok(options.read::<P>()?.kept_table()),
            takes_blocks: P::TAKES_BLOCKS,
            ..Self::new::<P>(P::NAME, P::INPUTS, role)
        }
    }
}

/// It serves one job, as its connectors do.
pub struct Registry {
    types: Vec<StageType>,
    pub(crate) connectors: Vec<Box<dyn AnyConnector>>,
}

impl Default for Registry {
    fn default() -> Self {
        Self { types: processors(), connectors: Vec::new() }
    }
}

impl Registry {
    pub fn with_connector<C: Connector>(mut self, read: &'static str, write: &'static str, connector: C) -> Self {
        let position = self.connectors.len();
        let pair = [
            StageType::new::<C::Read>(read, Inputs::None, Role::Source(position)),
            StageType {
                takes_blocks: C::TAKES_BLOCKS,
                ..StageType::new::<C::Write>(write, Inputs::One, Role::Target(position))
            },
        ];
        self.types.splice(2 * position..2 * position, pair);
        self.connectors.push(Box::new(connector));
        self
    }

    /// A type that only stands for other stages. The program puts those in its place before a job is planned.
    pub fn with_shorthand<T: DeserializeOwned + JsonSchema>(mut self, name: &'static str) -> Self {
        let role = Role::Processor(|_, _| Err(Error::internal("a stage that stands for others was planned")));
        self.types.insert(2 * self.connectors.len(), StageType::new::<T>(name, Inputs::None, role));
        self
    }

    /// The connectors' first.
    pub fn types(&self) -> &[StageType] {
        &self.types
    }

    pub(crate) fn name_of_target(&self, connector: usize) -> &'static str {
        self.types[2 * connector + 1].name
    }

    pub fn find(&self, name: &str) -> Result<StageType> {
        self.types.iter().find(|known| known.name == name).copied().ok_or_else(|| {
            let help = names::suggest(name, self.types.iter().map(|known| known.name));
            Error::new(format!("there is no stage type {name:?}")).help(help).at("type")
        })
    }
}

/// A [`Connector`] without its types.
pub(crate) trait AnyConnector: Send {
    fn source(&mut self, options: Options, stage: &Stage, expected: &[Column]) -> Result<Design>;
    fn existing_columns(&mut self, options: Options, stage: &Stage) -> Result<Vec<Column>>;
    fn target(&mut self, options: Options, stage: &Stage, input: &Port, whole_input: WholeInput) -> Result<Design>;
    fn needs_whole_input(&self, options: Options) -> Result<bool>;
    fn adds_columns(&self, options: Options) -> Result<bool>;
    fn is_incremental(&self, options: Options) -> Result<bool>;
    fn destination(&mut self, options: Options, stage: &Stage) -> Result<Destination>;
    fn table_destination(&mut self, place: &Place, stage: &Stage) -> Option<Result<Destination>>;
    fn state_table(&mut self, db: &str, table: Option<&str>, context: &Arc<Context>) -> Option<Result<Arc<dyn Store>>>;
    fn as_tables(&mut self) -> Option<&mut dyn Tables>;
    fn table_target(&mut self, write: &TableWrite, stage: &Stage, input: &Port) -> Option<Result<Design>>;
    fn lookup_set(&mut self, path: &str, keys: &[ReferenceKey], stage: &Stage) -> Option<Result<Box<dyn Reference>>>;
    fn finish(&mut self) -> Result<Schedule>;
}

impl<C: Connector> AnyConnector for C {
    fn source(&mut self, options: Options, stage: &Stage, expected: &[Column]) -> Result<Design> {
        Connector::source(self, &options.read()?, stage, expected).and_then(|source| source::design(source, stage))
    }

    fn existing_columns(&mut self, options: Options, stage: &Stage) -> Result<Vec<Column>> {
        Connector::existing_columns(self, &options.read()?, stage)
    }

    fn target(&mut self, options: Options, stage: &Stage, input: &Port, whole_input: WholeInput) -> Result<Design> {
        target::design(Connector::target(self, &options.read()?, stage, &input.schema)?, input, whole_input)
    }

    fn needs_whole_input(&self, options: Options) -> Result<bool> {
        Ok(Connector::needs_whole_input(self, &options.read()?))
    }

    fn adds_columns(&self, options: Options) -> Result<bool> {
        Ok(Connector::adds_columns(self, &options.read()?))
    }

    fn is_incremental(&self, options: Options) -> Result<bool> {
        Ok(Connector::is_incremental(self, &options.read()?))
    }

    fn destination(&mut self, options: Options, stage: &Stage) -> Result<Destination> {
        Connector::destination(self, &options.read()?, stage)
    }

    fn table_destination(&mut self, place: &Place, stage: &Stage) -> Option<Result<Destination>> {
        Connector::table_destination(self, place, stage)
    }

    fn state_table(&mut self, db: &str, table: Option<&str>, context: &Arc<Context>) -> Option<Result<Arc<dyn Store>>> {
        Connector::state_table(self, db, table, context)
    }

    fn as_tables(&mut self) -> Option<&mut dyn Tables> {
        Connector::as_tables(self)
    }

    fn table_target(&mut self, write: &TableWrite, stage: &Stage, input: &Port) -> Option<Result<Design>> {
        Some(
            Connector::table_target(self, write, stage, &input.schema)?
                .and_then(|target| target::design(target, input, WholeInput::default())),
        )
    }

    fn lookup_set(&mut self, path: &str, keys: &[ReferenceKey], stage: &Stage) -> Option<Result<Box<dyn Reference>>> {
        Connector::lookup_set(self, path, keys, stage)
    }

    fn finish(&mut self) -> Result<Schedule> {
        Connector::finish(self)
    }
}
