//! The types of record that a file has.

use std::io::Read;

use longshore_model::context::Context;
use longshore_model::names::{self, NameIndex};
use longshore_model::{Error, Result, Schema};

use super::copybook::{self, Copybook};
use super::field::Field;
use super::options::{Description, RecordOptions};
use super::shape::MOST_RECORD_BYTES;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Header,
    Detail,
    Trailer,
}

pub struct RecordType {
    /// That of its port. The main type has none.
    pub name: Option<String>,
    pub role: Role,
    /// By their start.
    pub fields: Vec<Field>,
    /// The fields that are its columns.
    pub shown: Vec<usize>,
    pub length: usize,
    /// Fields, each with the texts that mark this type.
    pub when: Vec<(usize, Vec<String>)>,
    pub options: RecordOptions,
}

impl RecordType {
    /// The main type first, if it has fields.
    pub fn all(description: &Description, context: &Context) -> Result<Vec<Self>> {
        let book = description
            .copybook
            .map(|name| read_copybook(name, context).map_err(|error| error.at("copybook")))
            .transpose()?;
        let main = &description.main;
        let is_plain =
            main.fields.is_empty() && main.columns.is_none() && main.when.is_empty() && main.layout.is_empty();
        let main = (!is_plain || description.others.is_empty()).then_some((None, Role::Detail, main));
        let ends = [("header", Role::Header, description.header), ("trailer", Role::Trailer, description.trailer)];
        let ends = ends.into_iter().filter_map(|(name, role, options)| Some((Some(name.to_owned()), role, options?)));
        let others = description.others.iter().map(|(name, options)| (Some(name.clone()), Role::Detail, options));
        let new = |(name, role, options): (_, _, &RecordOptions)| {
            let (fields, shown, when) = Default::default();
            let mut own = Self { name, role, fields, shown, length: 0, when, options: options.clone() };
            own.fill(description, book.as_ref()).map_err(|error| own.locate(error)).map(|()| own)
        };
        let all = main.into_iter().chain(others).chain(ends).map(new).collect::<Result<Vec<_>>>()?;
        let mut unmarked = all.iter().filter(|own| own.role == Role::Detail && own.when.is_empty());
        match (
            unmarked.nth(1),
            description.others.keys().find(|name| ["header", "trailer", "rejects", "all"].contains(&&***name)),
        ) {
            (Some(own), _) => {
                Err(own.locate(Error::new("nothing tells this type of record from another").help("give it `when`")))
            }
            (_, Some(name)) => Err(Error::new(format!("{name:?} cannot name a type of record")).at(name).at("records")),
            _ => Ok(all),
        }
    }

    pub fn locate(&self, error: Error) -> Error {
        match (self.role, &self.name) {
            (Role::Header, _) => error.at("header_record"),
            (Role::Trailer, _) => error.at("trailer_record"),
            (_, Some(name)) => error.at(name).at("records"),
            (_, None) => error,
        }
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        let own = || self.fields.iter().map(Field::name);
        NameIndex::new(own())
            .find(name)
            .ok_or_else(|| Error::new(format!("there is no field {name:?}")).help(names::suggest(name, own())))
    }

    /// Its length with none of the elements that depend on a count.
    pub fn least_length(&self) -> usize {
        self.fields.iter().find(|field| field.depends_on.is_some()).map_or(self.length, |field| field.start)
    }

    fn fill(&mut self, description: &Description, book: Option<&Copybook>) -> Result<()> {
        let options = self.options.clone();
        let misplaced = [
            ("carry", !options.carry.is_empty() && self.role == Role::Detail, "a header or trailer"),
            ("values", !options.values.is_empty() && self.role == Role::Detail, "a header or trailer"),
            ("totals", !options.totals.is_empty() && self.role != Role::Trailer, "a trailer"),
            ("layout", !options.layout.is_empty() && book.is_none(), "a `copybook`"),
            ("fields", !options.fields.is_empty() && description.marks.is_some(), "`format: fixed`"),
        ];
        if let Some((option, _, need)) = misplaced.into_iter().find(|(_, is_wrong, _)| *is_wrong) {
            return Err(Error::new(format!("`{option}` is for {need}")).at(option));
        }
        let has_own_fields = options.layout.is_empty() && options.fields.values().any(|field| field.width.is_some());
        match book.filter(|_| !has_own_fields) {
            _ if description.marks.is_some() => {
                let names = options.columns.iter().flat_map(|columns| columns.keys());
                self.fields = names.enumerate().map(|(at, name)| Field::new(name, at, 1)).collect();
            }
            Some(book) => (self.fields, self.length) = book.layout(&options.layout)?,
            None => self.place_fields().map_err(|error| error.at("fields"))?,
        }
        if self.fields.is_empty() {
            let option = if description.marks.is_some() { "`columns`" } else { "`fields` or `copybook`" };
            return Err(Error::new("these records have no fields").help(format!("describe them with {option}")));
        }
        self.length = self.fields.iter().map(Field::end).fold(self.length, usize::max);
        let schema = Schema::new(self.fields.iter().map(|field| field.column.clone()).collect())?;
        let described = schema.positions(options.fields.keys()).map_err(|error| error.at("fields"))?;
        described.into_iter().zip(options.fields.values()).for_each(|(at, own)| self.fields[at].apply(own));
        self.shown = match &options.columns {
            Some(columns) => schema.positions(columns.keys()).map_err(|error| error.at("columns"))?,
            None => (0..self.fields.len()).collect(),
        };
        for (at, own) in self.shown.iter().zip(options.columns.iter().flat_map(|columns| columns.values())) {
            self.fields[*at].declare(own.data_type, own.nullable);
        }
        for field in &mut self.fields {
            let own_type = field.own_type().map_err(|error| error.at(field.name()).at("fields"))?;
            field.column.data_type = if field.is_declared { field.column.data_type } else { own_type };
            field.null_text = field.null_text.take().or(description.null_text.map(str::to_owned));
        }
        let marked = schema.positions(options.when.keys()).map_err(|error| error.at("when"))?;
        if let Some(field) = marked.iter().map(|at| &self.fields[*at]).find(|field| !field.is_textual()) {
            return Err(
                Error::new(format!("the field {:?} is not text, so it cannot mark a record", field.name())).at("when")
            );
        }
        self.when = marked.into_iter().zip(options.when.into_values()).collect();
        Ok(())
    }

    fn place_fields(&mut self) -> Result<()> {
        let mut next = 0;
        for (name, options) in &self.options.fields {
            let start = options.start.map_or(Some(next), |start| start.checked_sub(1));
            let width = options.width.unwrap_or(0);
            let Some(start) = start.filter(|start| start.saturating_add(width) <= MOST_RECORD_BYTES) else {
                return Err(Error::new(format!("a field lies between the places 1 and {MOST_RECORD_BYTES}")).at(name));
            };
            self.fields.push(Field::new(name, start, width));
            next = start + width;
        }
        self.fields.sort_by_key(|field| field.start);
        match self.fields.windows(2).find(|pair| pair[0].end() > pair[1].start) {
            Some([first, second]) => {
                Err(Error::new(format!("the fields {:?} and {:?} overlap", first.name(), second.name()))
                    .at(second.name()))
            }
            _ => Ok(()),
        }
    }
}

fn read_copybook(name: &str, context: &Context) -> Result<Copybook> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(context.path(name))
        .and_then(|file| file.take(copybook::MOST_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::new(format!("cannot read {name}: {error}")))? as u64 > copybook::MOST_BYTES {
        return Err(Error::new(format!("{name} is larger than the limit of {} MiB", copybook::MOST_BYTES >> 20)));
    }
    Copybook::parse(name, &encoding_rs::UTF_8.decode(&bytes).0)
}
