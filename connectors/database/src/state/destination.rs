//! A table as watermarks and counters see it.

use std::sync::Arc;

use longshore_model::connector::Stage;
use longshore_model::destination::{Contents, Destination, Effect};
use longshore_model::names::NameIndex;
use longshore_model::watermark::Floor;
use longshore_model::{Column, DataType, Error, Result};

use super::questions::{exists, extreme};
use crate::columns::find_keys;
use crate::driver::Database;
use crate::{Mode, Relation, Select, Table, TableColumn, TableName, WriteDb, WriteMethod, plan, sql};

/// That of a `write_db` stage.
pub fn of_writer(database: Arc<dyn Database>, options: &WriteDb, stage: &Stage) -> Result<Destination> {
    let syntax = database.dialect().syntax();
    let file = options.sql_file.as_deref();
    let statements = sql::script("sql", options.sql.as_slice(), file, database.dialect(), &stage.context)?;
    let insert = statements.iter().find(|statement| sql::only_adds_rows(statement, syntax));
    let effect = match options.method {
        _ if !matches!(options.mode, Mode::Auto | Mode::Append) => Effect::Replaces,
        WriteMethod::Load | WriteMethod::Insert => Effect::Appends,
        WriteMethod::Sql if insert.is_some() => Effect::Appends,
        WriteMethod::Upsert | WriteMethod::Sync | WriteMethod::InsertNew | WriteMethod::DeleteInsert => Effect::Merges,
        WriteMethod::Update | WriteMethod::Delete => Effect::Changes,
        WriteMethod::Sql => Effect::Unknown,
    };
    // A block, a procedure or a WITH may write other tables than the one that it names first.
    let only_statement =
        statements.first().filter(|first| statements.len() == 1 && sql::inserts_or_merges(first, syntax));
    let inserted = insert.or(only_statement).and_then(|statement| inserted_table(statement));
    let name = options.table_name().or_else(|| inserted.clone());
    let mut contents = TableContents::find(database.clone(), name.as_ref())?;
    // What the user's SQL names may be there all the same, as a synonym or in a form that is not understood here.
    contents.is_unknown = contents.table.is_none() && options.table.is_none();
    contents.writes_elsewhere = effect == Effect::Unknown && inserted != name;
    let mut keys = options.keys.clone();
    let mut has_unique_keys = false;
    if let Some(table) = &contents.table {
        let positions = find_keys(options, table).unwrap_or_default();
        contents.found_by = positions.first().copied();
        has_unique_keys = table.is_unique_by(&positions);
        keys = positions.into_iter().map(|position| table.columns[position].column.name.clone()).collect();
    }
    let has_rollback = contents.table.as_ref().map(|table| database.is_transactional(table)).transpose()?;
    let mut around = Vec::new();
    for (option, given, file) in [
        ("before_sql", &options.before_sql, &options.before_sql_file),
        ("after_sql", &options.after_sql, &options.after_sql_file),
    ] {
        around.extend(sql::script(option, given, file.as_deref(), database.dialect(), &stage.context)?);
    }
    Ok(Destination {
        keys,
        replaces_groups: options.method == WriteMethod::DeleteInsert && !has_unique_keys,
        has_no_rollback: has_rollback == Some(false),
        sql_removes_rows: around.iter().any(|statement| may_remove_rows(statement)),
        ..contents.into_destination(name.as_ref(), effect, stage)
    })
}

/// That of a stage of the engine which keeps the table by key.
pub fn of_stored_table(database: Arc<dyn Database>, name: &TableName, stage: &Stage) -> Result<Destination> {
    Ok(TableContents::find(database, Some(name))?.into_destination(Some(name), Effect::Merges, stage))
}

/// Whether it takes rows out of a table, or runs a routine that might.
fn may_remove_rows(statement: &str) -> bool {
    const WORDS: [&str; 11] =
        ["delete", "truncate", "drop", "rename", "exchange", "switch", "call", "exec", "execute", "begin", "do"];
    let mut words =
        statement.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).peekable();
    words.peek().is_some_and(|first| first.eq_ignore_ascii_case("select"))
        || words.any(|word| WORDS.iter().any(|known| word.eq_ignore_ascii_case(known)))
}

/// The name that follows INTO in an INSERT or a MERGE.
fn inserted_table(statement: &str) -> Option<TableName> {
    let mut words = statement.split(|c: char| c.is_whitespace() || c == '(').filter(|word| !word.is_empty());
    words.find(|word| word.eq_ignore_ascii_case("into"))?;
    words.next()?.replace(['`', '[', ']'], "\"").parse().ok()
}

struct TableContents {
    database: Arc<dyn Database>,
    name: Option<TableName>,
    /// As of planning.
    table: Option<Table>,
    is_unknown: bool,
    /// Whether the user's SQL may put its rows into another table than this.
    writes_elsewhere: bool,
    /// The first column by which a keyed method finds its rows.
    found_by: Option<usize>,
}

impl TableContents {
    fn find(database: Arc<dyn Database>, name: Option<&TableName>) -> Result<Self> {
        let table = name.map(|name| plan::find_table(&*database, name)).transpose()?.flatten();
        Ok(Self { database, name: name.cloned(), table, is_unknown: false, writes_elsewhere: false, found_by: None })
    }

    fn into_destination(self, name: Option<&TableName>, effect: Effect, stage: &Stage) -> Destination {
        // A table that is yet to be made must have the name here that it will be found by.
        let designed = |name: &TableName| {
            let table = self.database.design_table(name, &[Column::new("id", DataType::Integer)]);
            table.map_or_else(|_| name.to_string(), |table| table.id.to_string())
        };
        let table = self.table.as_ref().map(|table| table.id.to_string()).or_else(|| name.map(designed));
        Destination {
            stage: stage.name.clone(),
            name: table
                .map_or_else(|| format!("the SQL of stage {:?}", stage.name), |table| format!("the table {table}")),
            address: Some(self.database.lasting_identity()),
            database: Some(self.database.identity()),
            effect,
            has_no_rollback: false,
            commits_early: Arc::default(),
            sql_removes_rows: false,
            keys: Vec::new(),
            replaces_groups: false,
            contents: Box::new(self),
        }
    }

    fn column(&self, name: &str) -> Option<(usize, &TableColumn)> {
        let table = self.table.as_ref()?;
        NameIndex::new(table.names()).find(name).map(|position| (position, &table.columns[position]))
    }

    /// Where decimals are kept as text, the database would put 9 above 10.
    fn orders_numbers(&self, data_type: DataType) -> bool {
        data_type.is_integer() || (data_type.is_number() && self.database.dialect().by_decimal_value("").is_empty())
    }

    fn select(&self) -> Option<Select> {
        self.table.clone().map(|table| Select::all_of(Relation::Table(Box::new(table))))
    }

    /// The table may have been made since planning, by this run or another.
    fn present_table(&self) -> Result<Option<Table>> {
        match (&self.table, &self.name) {
            (None, Some(name)) => self.database.find_table(name),
            (table, _) => Ok(table.clone()),
        }
    }

    fn has_row_where(&self, condition: Option<&str>) -> Result<bool> {
        let table = self.present_table()?.filter(|_| !self.writes_elsewhere);
        match table.map(|table| Select::all_of(Relation::Table(Box::new(table)))) {
            None if self.is_unknown || self.writes_elsewhere => {
                Err(Error::new("the table that the SQL writes is not known"))
            }
            None => Ok(false),
            Some(select) => exists(&mut *self.database.read_session()?, self.database.dialect(), &select, condition),
        }
    }
}

impl Contents for TableContents {
    fn exists(&self) -> bool {
        self.table.is_some() || self.is_unknown
    }

    fn has_rows(&self) -> Result<bool> {
        self.has_row_where(None)
    }

    fn has_rows_above(&self, column: &Column, floor: &Floor) -> Result<Option<bool>> {
        let is_alike = |own: &TableColumn| {
            let own = own.column.data_type;
            let given = column.data_type;
            own == given || (own.is_number() && given.is_number()) || (own.is_text() && given.is_text())
        };
        let Some((_, own)) = self.column(&column.name).filter(|(_, own)| is_alike(own)) else { return Ok(None) };
        let compared = Column { name: own.column.name.clone(), ..column.clone() };
        self.has_row_where(Some(&self.database.dialect().above(&compared, floor)?)).map(Some)
    }

    fn greatest(&self, column: &Column, floor: Option<&Floor>) -> Result<Option<Option<String>>> {
        let Some(table) = self.present_table()? else { return Ok(None) };
        let is_alike = |own: &TableColumn| match own.column.data_type {
            own if own.has_date() => own == column.data_type,
            own => self.orders_numbers(own) && column.data_type.is_number(),
        };
        let position = NameIndex::new(table.names()).find(&column.name);
        let Some(own) = position.map(|position| table.columns[position].clone()).filter(is_alike) else {
            return Ok(None);
        };
        let dialect = self.database.dialect();
        let compared = Column { name: own.column.name.clone(), ..column.clone() };
        let condition = floor.map(|floor| dialect.above(&compared, floor)).transpose()?;
        let select = Select::all_of(Relation::Table(Box::new(table)));
        extreme(&mut *self.database.read_session()?, dialect, &select, ("MAX", &own), condition.as_deref()).map(Some)
    }

    fn has_keys_in(&self, column: &str) -> bool {
        self.column(column).is_some_and(|(_, own)| self.orders_numbers(own.column.data_type))
    }

    fn is_indexed_by(&self, column: &str) -> bool {
        let first_of_key = self.table.as_ref().and_then(|table| table.primary_key.first().copied());
        self.column(column).is_some_and(|(position, _)| [first_of_key, self.found_by].contains(&Some(position)))
    }

    fn keys_from(&self, column: &str, from: i64) -> Result<Option<(i64, i64)>> {
        let (Some(select), Some((_, column))) = (self.select(), self.column(column)) else { return Ok(None) };
        let dialect = self.database.dialect();
        let condition = format!("{} >= {from}", dialect.quote(&column.column.name));
        let mut reader = self.database.read_session()?;
        let mut key = |function: &str| -> Result<Option<i64>> {
            let text = extreme(&mut *reader, dialect, &select, (function, column), Some(&condition))?;
            let whole = text.as_deref().map(|text| text.split_once('.').map_or(text, |(whole, _)| whole));
            whole.map(|whole| whole.parse().map_err(Error::new)).transpose()
        };
        let Some(least) = key("MIN")? else { return Ok(None) };
        Ok(Some((least, key("MAX")?.unwrap_or(least))))
    }
}
