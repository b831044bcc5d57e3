//! What a target's mode comes to, given the tables that exist.

use longshore_model::connector::Stage;
use longshore_model::{Column, Error, Result, Schema, names};

use crate::columns::find_keys;
use crate::driver::{Database, Switch, Switching};
use crate::options::{Constraints, Indexes, Statistics};
use crate::select::enclosed;
use crate::{Mode, Table, TableId, TableName, WriteDb, WriteMethod, sql};

/// What one `write_db` stage does to its table, apart from writing rows.
pub struct Plan {
    /// As it is when the rows arrive.
    pub table: Table,
    pub action: Action,
    /// The rows to which [`Action::Clear`] or a sync is limited.
    pub scope: Option<Scope>,
    pub allow_empty: bool,
    pub only_deletes: bool,
    /// Whether it deletes the rows that its input lacks.
    pub syncs: bool,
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
        input: &Schema,
        earlier: impl Iterator<Item = (&'a str, &'a Self)>,
    ) -> Result<Self> {
        let (table, action) = decide(database, name, options, input)?;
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
            allow_empty: options.allow_empty,
            only_deletes: options.method == WriteMethod::Delete,
            syncs: options.method == WriteMethod::Sync,
            starts_empty: !matches!(options.mode, Mode::Auto | Mode::Append) && options.scope.is_none(),
            switches: Vec::new(),
            upkeep: Vec::new(),
        };
        for (stage, other) in earlier {
            let option = if plan.syncs || other.syncs { "method" } else { "mode" };
            plan.share_with(stage, other, options.mode).map_err(|error| error.at(option))?;
        }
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
        self.emptied().unwrap_or(&self.table)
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

fn design(database: &dyn Database, name: &TableName, options: &WriteDb, input: &Schema) -> Result<Table> {
    if let Some(table) = &options.designed {
        return Ok(table.clone());
    }
    let named = |column: &Column| Column { name: options.names.apply(&column.name), ..column.clone() };
    let columns = Schema::new(input.columns().iter().map(named).collect()).map_err(|error| error.at("names"))?;
    let mut table = database.design_table(name, columns.columns()).map_err(|error| error.at("table"))?;
    table.primary_key = input.primary_key().to_vec();
    let key = match options.method {
        WriteMethod::Upsert | WriteMethod::Sync | WriteMethod::InsertNew => find_keys(options, &table)?,
        _ => table.primary_key.clone(),
    };
    let table = table.with_keys(key, Vec::new(), database.dialect());
    database.check_design(&table).map_err(|error| error.at("table"))?;
    Ok(table)
}

fn decide(database: &dyn Database, name: &TableName, options: &WriteDb, input: &Schema) -> Result<(Table, Action)> {
    let design = |name: &TableName| design(database, name, options, input);
    let Some(mut table) = find_table(database, name)? else {
        return match options.mode {
            _ if !options.method.inserts() => Err(missing_table(database, name, None)),
            Mode::Auto | Mode::Append if options.scope.is_some() => {
                Err(missing_table(database, name, Some("a `scope` needs the table: make it first")))
            }
            Mode::Auto | Mode::Create | Mode::Replace => Ok((design(name)?, Action::Create)),
            Mode::Append | Mode::Truncate | Mode::Clear => {
                Err(missing_table(database, name, Some("set `mode` to auto to create it")))
            }
        };
    };
    check_temporary(&table, options)?;
    let mode = options.effective_mode();
    let removes_rows =
        matches!(mode, Mode::Replace | Mode::Truncate | Mode::Clear) || options.method == WriteMethod::Sync;
    match mode {
        _ if removes_rows && table.is_behind_public_synonym => {
            let problem = format!("{name} is a public synonym for {}, a table of another schema", table.id);
            Err(Error::new(problem)
                .help(format!(
                    "to empty that table, set `table` to {}; for one of your own, name your schema",
                    table.id
                ))
                .at("table"))
        }
        Mode::Auto | Mode::Append => Ok((table, Action::Keep)),
        Mode::Clear => Ok((table, Action::Clear)),
        Mode::Create => Err(Error::new(format!("{} exists already in {}", table.id, database.name()))
            .help("set `mode` to append to add rows to it, or give the new table another name")
            .at("mode")),
        Mode::Replace | Mode::Truncate if table.is_view => {
            Err(Error::new(format!("{} is a view, which cannot be replaced or truncated", table.id))
                .help("write to the table under it, or set `mode` to clear")
                .at("mode"))
        }
        Mode::Truncate => Ok((table, Action::Truncate)),
        Mode::Replace => {
            table.parents.append(&mut table.disabled_parents);
            table.children.append(&mut table.disabled_children);
            // The new table stands where the old one stood, and under its exact name.
            let new = design(&table.id.clone().into())?;
            let afterwards = database.after_replace(&table, &new).map_err(|error| error.at("mode"))?;
            Ok((new, Action::Replace { old: Box::new(table), afterwards }))
        }
    }
}

/// The rows of a temporary table are of use only to SQL that follows in the same transaction.
fn check_temporary(table: &Table, options: &WriteDb) -> Result<()> {
    if !table.is_temporary {
        return Ok(());
    }
    let (problem, help, option) = if options.mode == Mode::Replace {
        ("`replace` would make an ordinary one", "set `mode` to append", "mode")
    } else if options.after_sql.is_empty() && options.after_sql_file.is_none() {
        (
            "its rows would be gone when the job ends",
            "write to an ordinary table, or use the rows in `after_sql`",
            "table",
        )
    } else if options.commit_every.is_some() || options.direct_path {
        ("a commit may empty it before `after_sql` runs", "remove `commit_every` and `direct_path`", "table")
    } else {
        return Ok(());
    };
    Err(Error::new(format!("{} is a temporary table, and {problem}", table.id)).help(help).at(option))
}

/// The table that a lookup, or a source without a session of its own, names. Only a stage's own `before_sql` can put rows into a temporary one.
pub fn table_to_read(database: &dyn Database, name: &TableName) -> Result<Table> {
    let table = find_table(database, name)?.ok_or_else(|| missing_table(database, name, None))?;
    if table.is_temporary {
        return Err(Error::new(format!("{} is a temporary table, which is empty in every new session", table.id))
            .help("read an ordinary table, or fill this one in the `before_sql` of a read_db stage")
            .at("table"));
    }
    Ok(table.without_invisible_columns())
}

pub fn find_table(database: &dyn Database, name: &TableName) -> Result<Option<Table>> {
    database.find_table(name).map_err(|error| error.at("table"))
}

/// `remedy` is offered where no table has a similar name. Without one, the tables are listed.
pub fn missing_table(database: &dyn Database, name: &TableName, remedy: Option<&str>) -> Error {
    let tables = match database.tables_beside(name) {
        Ok(tables) => tables,
        Err(error) => return error.context(format!("there is no table {name}")).at("db"),
    };
    let remedy = remedy.filter(|_| names::nearest(&name.name, &tables).is_none());
    Error::new(format!("there is no table {name} in {}", database.name()))
        .help(remedy.map_or_else(|| names::suggest(&name.name, &tables), str::to_owned))
        .at("table")
}
