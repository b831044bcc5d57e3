//! One reference, checked against the rows that it is searched for.

use arrow::array::{RecordBatch, new_null_array};
use longshore_expr::{Compiled, Scope};
use longshore_model::connector::{Fact, Stage};
use longshore_model::key::SortKey;
use longshore_model::names::NameIndex;
use longshore_model::reference::{Reference, ReferenceKey, ReferenceRequest};
use longshore_model::{Column, Error, Result, Schema, SchemaRef};

use super::options::{Action, RangeOptions, ReferenceOptions, Side};
use crate::keys::Keys;
use crate::stages::{Planning, Port, Projection, union};

pub struct Step {
    pub stage: Stage,
    /// For messages.
    pub name: String,
    pub input: SchemaRef,
    pub reference: SchemaRef,
    /// The input's columns, and then those added.
    pub schema: SchemaRef,
    pub equal: Option<Pair<Keys>>,
    pub range: Option<Range>,
    /// The positions in the reference of the columns added.
    pub added: Vec<usize>,
    /// Those columns as keys, if the reference has no order. Their hash then ranks the rows that match.
    pub ranking: Option<Keys>,
    /// One row of those columns, for no match.
    pub defaults: RecordBatch,
    pub when: Option<Compiled>,
    pub multiple: bool,
    pub nulls_match: bool,
    pub on_missing: Action,
    pub on_unmet: Action,
}

pub struct Pair<T> {
    pub input: T,
    pub reference: T,
}

/// Either side is an interval, which for the side with the value is one point. They match where they overlap. The bytes
/// of each end start with those of the equal keys, so that intervals of different keys never do.
pub struct Range {
    pub ends: Pair<[Keys; 2]>,
    /// Whether the reference's interval may start just where the input's ends, and end just where that starts.
    pub touches: [bool; 2],
}

impl Step {
    pub fn plan(
        options: ReferenceOptions,
        link: Option<&Port>,
        input: &SchemaRef,
        planning: &mut Planning,
    ) -> Result<(Self, Option<Box<dyn Reference>>)> {
        let keys = options.key_lists()?;
        let database = options.database(&keys.reference, planning)?;
        let reference = link.map(|link| link.schema.clone()).or(database.as_ref().map(|database| database.schema()));
        let reference = reference.ok_or_else(|| Error::internal("a reference has no columns"))?;

        let zone = planning.stage.context.zone;
        let matching = |sides: &[(&[SortKey], &Schema)]| Keys::matching(sides, zone);
        let equal = (!keys.input.is_empty()).then(|| matching(&[(&keys.input, input), (&keys.reference, &reference)]));
        let equal = equal
            .transpose()
            .map_err(|error| error.at("keys"))?
            .map(|keys| Pair { input: keys[0].clone(), reference: keys[1].clone() });
        let range = options
            .range
            .as_ref()
            .map(|range| range.plan(&keys, input, &reference, planning))
            .transpose()
            .map_err(|e| e.at("range"))?;

        let searched =
            equal.iter().map(|keys| &keys.reference).chain(range.iter().flat_map(|range| &range.ends.reference));
        let searched: Vec<_> = searched.flat_map(Keys::positions).collect();
        let added = match &options.columns {
            Some(names) => reference.positions(names).map_err(|error| error.at("columns"))?,
            None => (0..reference.columns().len()).filter(|at| !searched.contains(at)).collect(),
        };
        let (columns, defaults) =
            options.added_columns(added.iter().map(|at| reference.columns()[*at].clone()).collect(), planning)?;
        let own = NameIndex::new(input.names());
        if let Some(twice) = columns.iter().find(|column| own.find(&column.name).is_some()) {
            return Err(Error::new(format!("both the input and the reference have a column {:?}", twice.name)).help(
                "choose the columns to add with `columns`, or use `rename` on the stage that one of them comes from",
            ));
        }
        // A lookup file set keeps the order of its rows, and a query may have its own.
        let is_ordered = link.map_or(options.table.is_none(), |link| link.is_ordered);
        let ranked: Vec<_> = added.iter().map(|at| SortKey::of(&reference.columns()[*at].name)).collect();
        let ranking = (!is_ordered && !ranked.is_empty()).then(|| Keys::new(&ranked, &reference, zone)).transpose()?;
        let step = Self {
            stage: planning.stage.clone(),
            name: options
                .input
                .as_ref()
                .map(ToString::to_string)
                .or(options.table.clone())
                .or(options.file.clone())
                .unwrap_or_else(|| "the query".to_owned()),
            schema: Schema::new([input.columns(), &columns].concat())?,
            when: options
                .when
                .as_ref()
                .map(|when| Scope::new(&planning.stage.context, input.columns()).condition(when))
                .transpose()?,
            input: input.clone(),
            reference,
            equal,
            range,
            added,
            ranking,
            defaults,
            multiple: options.multiple,
            nulls_match: options.nulls_match,
            on_missing: options.on_missing,
            on_unmet: options.on_unmet,
        };
        Ok((step, database))
    }

    pub fn explain(&self) -> Fact {
        let index = if self.range.is_some() { "an index of intervals" } else { "a hash table" };
        ("path", format!("{} is held in memory, in {index}; the input is spooled until it has been read", self.name))
    }

    /// The keys of the input.
    pub fn probes(&self) -> impl Iterator<Item = &Keys> {
        self.equal.iter().map(|keys| &keys.input).chain(self.range.iter().flat_map(|range| &range.ends.input))
    }

    /// The positions of the input's columns that it uses.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.probes().flat_map(Keys::positions).chain(self.when.iter().flat_map(Compiled::columns_read))
    }

    /// Of the reference.
    pub fn wants(&self) -> Projection {
        let keys = self
            .equal
            .iter()
            .map(|keys| &keys.reference)
            .chain(self.range.iter().flat_map(|range| &range.ends.reference));
        union(self.reference.columns().len(), [], keys.flat_map(Keys::positions).chain(self.added.iter().copied()))
    }
}

impl ReferenceOptions {
    /// Where the values of a reference that is no link come from.
    pub(super) fn provenance(&self) -> String {
        match (&self.table, &self.file) {
            (Some(table), _) => format!("from the table {table}"),
            (_, Some(file)) => format!("from the lookup file set {file}"),
            _ => "from a query".to_owned(),
        }
    }

    fn key_lists(&self) -> Result<Pair<Vec<SortKey>>> {
        if self.keys.is_empty() && self.range.is_none() {
            return Err(Error::new("nothing says which rows match").help("set `keys`, `range` or both"));
        }
        if self.nulls_match && (self.input.is_none() || self.range.is_some()) {
            return Err(
                Error::new("NULL can match only in a reference that is a link and has no range").at("nulls_match")
            );
        }
        let key = |column: &String| SortKey::of(column);
        let mut keys = Pair {
            input: self.keys.keys().map(key).collect::<Vec<_>>(),
            reference: self.keys.values().map(key).collect::<Vec<_>>(),
        };
        let names = NameIndex::new(self.keys.keys());
        for name in &self.caseless {
            let chosen = match (names.find(name), name.to_ascii_lowercase().parse()) {
                (Some(at), _) => at..at + 1,
                (_, Ok(all)) => 0..if all { self.keys.len() } else { 0 },
                _ => {
                    return Err(Error::new(format!("{name:?} is not a key"))
                        .help("write true, or list columns of the input that `keys` has")
                        .at("caseless"));
                }
            };
            chosen.for_each(|at| (keys.input[at].caseless, keys.reference[at].caseless) = (true, true));
        }
        Ok(keys)
    }

    fn database(&self, keys: &[SortKey], planning: &mut Planning) -> Result<Option<Box<dyn Reference>>> {
        let names_rows = self.table.is_some() || self.query.is_some() || self.filter.is_some();
        let keys = keys
            .iter()
            .map(|key| ReferenceKey { column: key.column.clone(), caseless: key.caseless })
            .collect::<Vec<_>>();
        match (&self.input, &self.db, &self.file) {
            (Some(_), None, None) if !names_rows => Ok(None),
            (None, None, Some(file)) if !names_rows => planning.lookup_set(file, &keys).map(Some),
            (None, Some(db), None) => {
                let table = self.table.clone();
                let query = self.query.clone();
                let filter = self.filter.clone();
                let db = db.clone();
                let allow_hidden_rows = self.allow_hidden_rows;
                planning.reference(&ReferenceRequest { db, table, query, filter, allow_hidden_rows, keys }).map(Some)
            }
            _ => Err(Error::new("a reference is either a link, in a database or a lookup file set")
                .help("set `input`, `file`, or `db` with `table` or `query`")),
        }
    }

    fn added_columns(&self, mut columns: Vec<Column>, planning: &Planning) -> Result<(Vec<Column>, RecordBatch)> {
        let mut defaults: Vec<_> = columns.iter().map(|column| new_null_array(&column.data_type.arrow(), 1)).collect();
        let names = NameIndex::new(columns.iter().map(|column| &column.name));
        for (name, value) in &self.defaults {
            let here = |error: Error| error.at(name).at("defaults");
            let unknown = || Error::new(format!("{name:?} is not one of the columns added"));
            let at = names.find(name).ok_or_else(unknown).map_err(here)?;
            defaults[at] = planning.constants(&columns[at], std::slice::from_ref(value)).map_err(here)?;
            (columns[at].is_untyped, columns[at].longest) =
                (false, columns[at].longest.map(|bytes| bytes.max(value.len())));
        }
        let goes_on = self.on_missing == Action::Continue || (self.when.is_some() && self.on_unmet == Action::Continue);
        columns
            .iter_mut()
            .zip(&defaults)
            .for_each(|(column, default)| column.nullable |= goes_on && default.null_count() > 0);
        Ok((columns, super::table::payload(defaults, 1)?))
    }
}

impl RangeOptions {
    fn plan(
        &self,
        keys: &Pair<Vec<SortKey>>,
        input: &Schema,
        reference: &Schema,
        planning: &Planning,
    ) -> Result<Range> {
        let point = [&self.point; 2];
        let bounds = [&self.low, &self.high];
        let low = self.low_inclusive != Some(false);
        let high = self.high_inclusive != Some(false);
        let (of_input, of_reference, touches) = match self.bounds {
            Side::Reference => (point, bounds, [low, high]),
            Side::Input => (bounds, point, [high, low]),
        };
        let with_end = |keys: &[SortKey], end: &String| [keys, &[SortKey::of(end)]].concat();
        let ([a, b], [c, d]) =
            (of_input.map(|end| with_end(&keys.input, end)), of_reference.map(|end| with_end(&keys.reference, end)));
        let ends =
            Keys::matching(&[(&a, input), (&b, input), (&c, reference), (&d, reference)], planning.stage.context.zone)?;
        Ok(Range {
            ends: Pair { input: [0, 1].map(|at| ends[at].clone()), reference: [2, 3].map(|at| ends[at].clone()) },
            touches,
        })
    }
}
