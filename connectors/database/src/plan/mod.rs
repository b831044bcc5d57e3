//! What a target does to its table, apart from writing rows.

mod action;

use action::{decide, with_absent_flag};
pub use action::{find_table, table_to_read};
use longshore_model::connector::Stage;
use longshore_model::{Column, Error, Result, Schema, names};

use crate::drift::Alteration;
use crate::driver::{Database, Switch, Switching};
use crate::options::{Constraints, Indexes, Part, Statistics};
use crate::select::enclosed;
use crate::structure::{Original, Request, no_original};
use crate::transaction::schemas;
use crate::{Mode, NameCase, Table, TableId, TableName, WriteDb, WriteMethod, sql};

/// What one `write_db` stage does to its table, apart from writing rows.
pub struct Plan {
    /// As it is when the rows arrive.
    pub table: Table,
    pub action: Action,
    /// For each column of the input, its position in the table.
    pub columns_of_input: Vec<Option<usize>>,
    pub names: NameCase,
    /// Whether the job makes the schema of the table too.
    pub makes_schema: bool,
    pub alteration: Option<Alteration>,
    /// What a table that is made takes over from its original.
    pub request: Option<Request>,
    /// The rows to which [`Action::Clear`] or a sync is limited.
    pub scope: Option<Scope>,
    pub allow_empty: bool,
    pub only_deletes: bool,
    /// Whether it deletes the rows that its input lacks, or marks them.
    pub syncs: bool,
    /// The position of the column in which it marks them.
    pub absent_flag: Option<usize>,
    /// Whether its mode leaves none of an earlier run's rows.
    pub starts_empty: bool,
    /// Whether a rollback undoes its rows.
    pub is_transactional: bool,
    switching: Switching,
    /// As of planning.
    pub switches: Vec<Switch>,
    /// The DDL that follows the rows, each with words that go on from "cannot".
    pub upkeep: Vec<(String, String)>,
}

/// What is done to the table before the first row.
pub enum Action {
    Keep,
    Create,
    Replace { old: Box<Table>, afterwards: Vec<String> },
    Truncate,
    Clear,
}

pub struct Scope {
    /// In brackets.
    pub condition: String,
    /// Whether the mode is `truncate`, which need not keep the old rows for readers that began earlier.
    pub may_truncate: bool,
}

impl Plan {
    /// `earlier` has the job's other targets in this database so far, by their names.
    pub fn new<'a>(
        database: &dyn Database,
        name: &TableName,
        options: &WriteDb,
        stage: &Stage,
        (input, original): (&Schema, Option<&Original>),
        earlier: impl Iterator<Item = (&'a str, &'a Self)>,
    ) -> Result<Self> {
        let filled = with_absent_flag(input, options)?;
        let schema = name.schema.as_ref().filter(|_| options.create_schema);
        let makes_schema = schema.map_or(Ok(false), |schema| schemas::is_missing(database, schema))?;
        let (table, action) = decide(database, (name, makes_schema), options, &filled)?;
        let exists = !matches!(action, Action::Create | Action::Replace { .. });
        let condition = options.scope.as_ref().map(|scope| sql::render(scope, database.dialect(), &stage.context));
        let condition = condition.transpose().map_err(|error| error.at("scope"))?;
        let may_truncate = options.mode == Mode::Truncate;
        let mut plan = Self {
            scope: condition.map(|condition| Scope { condition: enclosed(&condition), may_truncate }),
            is_transactional: !exists || database.is_transactional(&table)?,
            switching: Switching {
                indexes: exists && options.indexes == Indexes::Rebuild,
                // A method finds its keys by an index.
                keeps_unique: stage.rejects_are_read
                    || !matches!(options.method, WriteMethod::Load | WriteMethod::Insert),
                constraints: exists && options.constraints == Constraints::Disable,
            },
            table,
            action,
            columns_of_input: Vec::new(),
            names: options.names,
            makes_schema,
            alteration: None,
            request: None,
            absent_flag: None,
            allow_empty: options.allow_empty,
            only_deletes: options.method == WriteMethod::Delete,
            syncs: options.method == WriteMethod::Sync,
            starts_empty: !matches!(options.mode, Mode::Auto | Mode::Append) && options.scope.is_none(),
            switches: Vec::new(),
            upkeep: Vec::new(),
        };
        let mut shaper = None;
        for (stage, other) in earlier {
            let option = if plan.syncs || other.syncs { "method" } else { "mode" };
            plan.share_with(stage, other, options.mode).map_err(|error| error.at(option))?;
            if other.table.id == plan.table.id && (other.makes_table() || other.alteration.is_some()) {
                plan.table = other.table.clone();
                shaper = Some(stage);
            }
        }
        if plan.makes_table() {
            // A worker only stages rows, and need not know the original unless that changes the types of keys.
            let parts = options.with.as_deref().filter(|parts| !(stage.is_on_worker && parts.is_empty()));
            parts.map_or(Ok(()), |parts| plan.take_over(parts, original, database))?;
        } else {
            plan.follow(filled.columns(), options, shaper, database)?;
        }
        plan.place_columns(input, options)?;
        plan.switches = plan.find_switches(database)?;
        if exists && options.method.inserts() {
            let given = names::NameIndex::new(input.names());
            let loaded: Vec<_> =
                plan.table.columns.iter().filter(|column| given.find(&column.column.name).is_some()).collect();
            let purpose = format!("move the identity of {} past the keys loaded", plan.table.id);
            plan.upkeep
                .extend(database.advance_keys(&plan.table, &loaded)?.into_iter().map(|sql| (sql, purpose.clone())));
        }
        if options.statistics == Statistics::Gather {
            let unsupported = || crate::driver::unsupported("gathering statistics").at("statistics");
            let sql = database.dialect().gather_statistics(&plan.table.id).ok_or_else(unsupported)?;
            plan.upkeep.push((sql, format!("gather the statistics of {}", plan.table.id)));
        }
        Ok(plan)
    }

    /// Reads what the option `with` asks for.
    fn take_over(&mut self, parts: &[Part], original: Option<&Original>, database: &dyn Database) -> Result<()> {
        let original = original.ok_or_else(no_original)?;
        let request = Request::new(parts, original)?;
        let keys = request.keys(original);
        for key in &keys {
            for position in key.iter().filter(|position| !self.table.primary_key.contains(position)) {
                database.dialect().as_key(&mut self.table.columns[*position], key.len());
            }
        }
        self.request = Some(request);
        Ok(())
    }

    /// Plans the columns that the table gains or widens. `shaper` is an earlier stage that makes or alters it.
    fn follow(
        &mut self,
        input: &[Column],
        options: &WriteDb,
        shaper: Option<&str>,
        database: &dyn Database,
    ) -> Result<()> {
        self.alteration = match &options.alteration {
            Some(alteration) => Some(alteration.clone()),
            None => Alteration::plan(database, &self.table, input, options.drift(), options.names)?,
        };
        let Some(alteration) = &self.alteration else { return Ok(()) };
        if let Some(stage) = shaper {
            return Err(Error::new(format!(
                "stage {stage:?} sets the columns of {}, and this one needs others",
                self.table.id
            ))
            .help("give both stages the same columns, or join their inputs with a funnel")
            .at("table"));
        }
        self.table = alteration.after.clone();
        Ok(())
    }

    fn place_columns(&mut self, input: &Schema, options: &WriteDb) -> Result<()> {
        let index = names::NameIndex::new(self.table.names());
        // A table that is made may spell the names in its own way.
        let place =
            |(position, name): (usize, &str)| if self.makes_table() { Some(position) } else { index.find(name) };
        let columns_of_input = input.names().enumerate().map(place).collect();
        let flag = options.absent_flag.as_ref().map(|name| {
            place((input.columns().len(), name)).ok_or_else(|| {
                Error::new(format!("the table {} has no column {name:?}", self.table.id))
                    .help("add it, or set `new_columns` to add")
                    .at("absent_flag")
            })
        });
        self.absent_flag = flag.transpose()?;
        self.columns_of_input = columns_of_input;
        Ok(())
    }

    pub fn deletes_absent_rows(&self) -> bool {
        self.syncs && self.absent_flag.is_none()
    }

    pub fn wants_switches(&self) -> bool {
        self.switching.indexes || self.switching.constraints
    }

    pub fn find_switches(&self, database: &dyn Database) -> Result<Vec<Switch>> {
        let option = match self.switching {
            Switching { indexes: true, .. } => "indexes",
            Switching { constraints: true, .. } => "constraints",
            _ => return Ok(Vec::new()),
        };
        if self.table.is_view {
            let error = Error::new(format!("{} is a view, which has no {option}", self.table.id));
            return Err(error.help(format!("remove `{option}`, or write to the table under it")).at(option));
        }
        database.switches(&self.table, self.switching).map_err(|error| error.at(option))
    }

    /// Several stages may fill one table, if only one of them makes or empties it.
    fn share_with(&mut self, stage: &str, other: &Self, mode: Mode) -> Result<()> {
        let both_new = matches!((&self.action, &other.action), (Action::Create, Action::Create));
        let folded = |id: &TableId| (id.schema.clone(), names::fold(&id.name));
        if self.table.id != other.table.id && !(both_new && folded(&self.table.id) == folded(&other.table.id)) {
            return Ok(());
        }
        let conflict = |verb: &str, help: &str| {
            Err(Error::new(format!("stage {stage:?} {verb} the table {} too", other.table.id)).help(help))
        };
        match (&other.action, mode) {
            _ if self.syncs || other.syncs => {
                conflict("writes", "`sync` would delete the other stage's rows: join the inputs with a funnel")
            }
            (Action::Create | Action::Replace { .. }, Mode::Auto | Mode::Append) => {
                (self.table, self.action, self.switching) = (other.table.clone(), Action::Keep, Switching::default());
                Ok(())
            }
            (_, Mode::Auto | Mode::Append) | (Action::Keep, Mode::Truncate | Mode::Clear) => Ok(()),
            (Action::Keep, _) => conflict(
                "writes",
                "only the first stage that writes a table may replace it: move this stage ahead of that one",
            ),
            (Action::Create, _) => conflict("creates", "set `mode` to auto in this stage"),
            _ => conflict("empties", "a table is emptied once, before any row: set `mode` to auto in this stage"),
        }
    }

    /// The table that is there when the job starts, if this stage empties it.
    pub fn emptied(&self) -> Option<&Table> {
        match &self.action {
            Action::Keep | Action::Create => None,
            Action::Clear if self.scope.is_some() => None,
            Action::Replace { old, .. } => Some(old),
            Action::Truncate | Action::Clear => Some(&self.table),
        }
    }

    /// The table as it is when the job starts, or else the one that the job makes.
    pub fn old_table(&self) -> &Table {
        self.alteration.as_ref().map(|alteration| &alteration.before).or(self.emptied()).unwrap_or(&self.table)
    }

    /// Whether it empties the table or a scope of it.
    pub fn removes_rows(&self) -> bool {
        !matches!(self.action, Action::Keep | Action::Create)
    }

    pub fn scope_condition(&self) -> Option<&str> {
        self.scope.as_ref().map(|scope| &*scope.condition)
    }

    /// The table or its scope, for a message.
    pub fn extent(&self) -> String {
        format!("{}the table {}", if self.scope.is_some() { "the scope of " } else { "" }, self.table.id)
    }

    pub fn makes_table(&self) -> bool {
        matches!(self.action, Action::Create | Action::Replace { .. })
    }
}
