//! A table that a stage of the engine keeps.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch};
use longshore_model::connector::Source;
use longshore_model::context::Context;
use longshore_model::reference::{Reference, ReferenceKey};
use longshore_model::rejects::Faults;
use longshore_model::tables::{Fitting, StoredTable, TextMap};
use longshore_model::{Column, Result, Schema, names};

use crate::columns::{Matched, check_takes};
use crate::drift::Alteration;
use crate::driver::Database;
use crate::encode::Fit;
use crate::stored_text::{TextRule, text_rules};
use crate::{KeyMatch, Relation, Select, Table, TableColumn, key_spelling};

pub struct Stored {
    database: Arc<dyn Database>,
    /// As it is when the rows arrive.
    table: Table,
    /// As it is read, where the job alters it.
    before: Option<Table>,
    context: Arc<Context>,
    /// For each column. The database is asked when they are first needed.
    text_rules: OnceLock<Result<Vec<TextRule>>>,
}

impl Stored {
    pub fn found(database: Arc<dyn Database>, table: Table, context: Arc<Context>) -> Self {
        Self { database, table, before: None, context, text_rules: OnceLock::new() }
    }

    pub fn altered(database: Arc<dyn Database>, alteration: Alteration, context: Arc<Context>) -> Self {
        Self { before: Some(alteration.before), ..Self::found(database, alteration.after, context) }
    }

    /// A table that is yet to be made.
    pub fn designed(database: Arc<dyn Database>, table: Table, context: Arc<Context>) -> Self {
        let text_rules = OnceLock::from(Ok(vec![TextRule::default(); table.columns.len()]));
        Self { database, table, before: None, context, text_rules }
    }

    fn text_rules(&self) -> Result<&[TextRule]> {
        let rules = self.text_rules.get_or_init(|| {
            let stored = self.as_read();
            let mut rules = text_rules(&self.database, stored, &stored.columns)?;
            rules.resize(self.table.columns.len(), TextRule::default());
            Ok(rules)
        });
        rules.as_deref().map_err(|error| error.clone().at("table"))
    }

    fn as_read(&self) -> &Table {
        self.before.as_ref().unwrap_or(&self.table)
    }

    fn select(&self) -> Select {
        Select::all_of(Relation::Table(Box::new(self.as_read().clone())))
    }
}

impl StoredTable for Stored {
    fn name(&self) -> String {
        self.table.id.to_string()
    }

    fn identity(&self) -> String {
        format!("{} of {}", names::fold(&self.name()), self.database.identity())
    }

    fn columns(&self) -> Vec<Column> {
        let column = |own: &TableColumn| Column {
            is_untyped: self.database.dialect().takes_any_type(own),
            ..self.database.dialect().write_rules().as_written(own)
        };
        self.table.columns.iter().map(column).collect()
    }

    fn primary_key(&self) -> Vec<usize> {
        self.table.primary_key.clone()
    }

    fn time_unit(&self, column: usize) -> i64 {
        self.table.columns[column].capacity.time_unit()
    }

    fn fitting(&self, input: &Schema, pairs: &[(usize, usize)], keys: usize) -> Result<Box<dyn Fitting>> {
        let dialect = self.database.dialect();
        let column = |(source, position): &(usize, usize)| {
            let given = &input.columns()[*source];
            let mut own = self.table.columns[*position].clone();
            if dialect.takes_any_type(&own) {
                own.column.data_type = given.data_type;
            }
            check_takes(&own, given, &self.table, true).map(|()| own).map_err(|error| error.at("table"))
        };
        let matched = Matched {
            flag: None,
            not_compared: Vec::new(),
            columns: pairs.iter().map(column).collect::<Result<_>>()?,
            sources: pairs.iter().map(|(source, _)| *source).collect(),
            keys: (0..keys).collect(),
        };
        let fit = Fit::new(input, matched, Some(&self.table), dialect, &self.context)?;
        let rules = self.text_rules()?;
        let stored_forms = pairs.iter().map(|(_, position)| rules[*position].stored_form.clone()).collect();
        Ok(Box::new(Checking { fit, stored_forms, database: self.database.clone() }))
    }

    fn identity_of(&self, column: usize) -> Result<Option<Arc<dyn TextMap>>> {
        // Values that have been brought into their stored form are the same already.
        let rule = &self.text_rules()?[column];
        Ok(rule.identity.clone().filter(|_| rule.stored_form.is_none()))
    }

    fn rows(&self) -> Result<Box<dyn Source>> {
        self.database.clone().source(self.select())
    }

    fn reference(&self, keys: &[ReferenceKey]) -> Result<Box<dyn Reference>> {
        key_spelling::check(&*self.database, &self.select(), KeyMatch::new(&self.table.columns, keys)?.columns())?;
        self.database.clone().reference(self.select(), keys)
    }

    fn greatest(&self, column: usize) -> Result<Box<dyn Source>> {
        let (dialect, Column { name, data_type, .. }) = (self.database.dialect(), &self.table.columns[column].column);
        let name = dialect.quote(name);
        // Where numbers are kept as text, MAX would put 9 above 10, so all of them are read.
        let is_ordered = data_type.is_integer() || (data_type.is_number() && dialect.by_decimal_value(&name) == name);
        let list = if is_ordered { format!("MAX({name}) AS {name}") } else { name };
        let query = self.select().unordered(dialect, &list, None);
        self.database.clone().source(Select::all_of(Relation::Query(query)))
    }
}

struct Checking {
    fit: Fit,
    stored_forms: Vec<Option<Arc<dyn TextMap>>>,
    database: Arc<dyn Database>,
}

impl Fitting for Checking {
    fn columns(&self) -> Vec<Column> {
        self.fit.checked.columns().to_vec()
    }

    fn values(&self, rows: &RecordBatch, faults: &mut Faults) -> Result<Vec<ArrayRef>> {
        let values = self.fit.values(rows, faults)?;
        self.database.check_values(self.fit.columns(), &values, faults)?;
        let as_stored = |(values, form): (&ArrayRef, &Option<Arc<dyn TextMap>>)| match form {
            Some(form) => form.apply(values),
            None => Ok(values.clone()),
        };
        values.columns().iter().zip(&self.stored_forms).map(as_stored).collect()
    }

    fn may_block(&self) -> bool {
        self.stored_forms.iter().any(Option::is_some)
    }
}
