//! What `join` and `merge` share: inputs with the same keys, and rows made of one from each.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use chrono_tz::Tz;
use longshore_model::connector::Fact;
use longshore_model::context::Limits;
use longshore_model::key::SortKey;
use longshore_model::names::NameIndex;
use longshore_model::{Column, Error, Result, Schema, SchemaRef};

use super::ordering::KeyedInputs;
use super::{ColumnLineage, Placement, Planning, Port, Projection, Shuffle, StageRun};
use crate::flow::Flow;
use crate::keys::Keys;
use crate::sorting::{Cursor, Picks, SortedInput, SortedRows, Sorting};

pub struct Sides {
    pub sortings: Vec<Sorting>,
    inputs: Vec<Port>,
    keys: Vec<Keys>,
    /// The first input's columns, and then those of the others that are not keys.
    schema: SchemaRef,
    /// The input and position of each of those.
    sources: Vec<(usize, usize)>,
    /// Whether a row may lack the first input, so that its keys come from another.
    shares_keys: bool,
}

impl Sides {
    /// `may_lack` says whether an output row may have no row of an input.
    pub fn new(planning: &Planning, keys: &[SortKey], may_lack: impl Fn(usize) -> bool) -> Result<Self> {
        let inputs = planning.inputs;
        for (number, input) in (1..).zip(inputs) {
            let found = input.schema.positions(keys.iter().map(|key| &key.column));
            found.map_err(|error| error.context(format!("input {number}")).at("keys"))?;
        }
        let sides: Vec<_> = inputs.iter().map(|input| (keys, &*input.schema)).collect();
        let keys = Keys::matching(&sides, planning.stage.context.zone).map_err(|error| error.at("keys"))?;
        let (mut columns, mut sources): (Vec<Column>, _) = (Vec::new(), Vec::new());
        for (side, input) in inputs.iter().enumerate() {
            let earlier = NameIndex::new(columns.iter().map(|column| &column.name));
            for (at, column) in input.schema.columns().iter().enumerate() {
                let shared = keys[side].positions().zip(keys[side].shared_columns()).find(|(key, _)| *key == at);
                columns.push(match shared {
                    Some(_) if side > 0 => continue,
                    Some((_, shared)) if may_lack(0) => Column { name: column.name.clone(), ..shared.clone() },
                    _ if earlier.find(&column.name).is_some() => {
                        return Err(Error::new(format!(
                            "input {} has a column {:?}, as an earlier one does",
                            side + 1,
                            column.name
                        ))
                        .help("use `rename` or `drop` on the stage that one of them comes from"));
                    }
                    _ => column.clone().with_nullable(column.nullable || may_lack(side)),
                });
                sources.push((side, at));
            }
        }
        let sortings = inputs.iter().zip(&keys).map(|(input, keys)| Sorting::new(input, keys.clone())).collect();
        Ok(Self {
            sortings,
            inputs: inputs.to_vec(),
            keys,
            schema: Schema::new(columns)?,
            sources,
            shares_keys: may_lack(0),
        })
    }

    /// Where an input has no order, its rows with equal keys are sorted by the columns that are wanted so far. Until
    /// [`Self::want`] is called, those are all.
    pub fn break_ties(&mut self, zone: Tz) -> Result<()> {
        let inputs = KeyedInputs { inputs: &self.inputs, keys: &self.keys, zone };
        for (side, sorting) in self.sortings.iter_mut().enumerate() {
            let wanted = std::mem::take(&mut sorting.wanted);
            *sorting = inputs.sorting(side, |position| wanted[position])?;
            sorting.wanted = wanted;
        }
        Ok(())
    }

    pub fn port(&self) -> Port {
        Port::main(self.schema.clone(), true).sorted(&self.keys[0])
    }

    /// Of that port.
    pub fn traces(&self) -> Vec<ColumnLineage> {
        let trace = |&(side, at): &(usize, usize)| match self.keys[0]
            .positions()
            .position(|key| self.shares_keys && (0, key) == (side, at))
        {
            Some(key) => {
                let sides = self.keys.iter().enumerate();
                ColumnLineage::passed(sides.filter_map(|(side, keys)| Some((side, keys.positions().nth(key)?))))
            }
            None => ColumnLineage::passed([(side, at)]),
        };
        self.sources.iter().map(trace).collect()
    }

    pub fn placement(&self) -> Placement {
        Placement::Own(self.keys[0].names())
    }

    pub fn explain(&self) -> Vec<Fact> {
        (1..)
            .zip(&self.sortings)
            .map(|(number, sorting)| sorting.explain(&format!("to match the keys of input {number}")))
            .collect()
    }

    /// `others` has what a further port wants of an input, if there is one.
    pub fn want(&mut self, of_main: &[bool], others: &[Projection]) -> Vec<Projection> {
        let want = |(side, sorting): (usize, &mut Sorting)| {
            let mut wanted = vec![false; sorting.wanted.len()];
            self.sources
                .iter()
                .zip(of_main)
                .filter(|((own, _), _)| *own == side)
                .for_each(|((_, at), is)| wanted[*at] = *is);
            sorting.want([&wanted].into_iter().chain(others.get(side)))
        };
        self.sortings.iter_mut().enumerate().map(want).collect()
    }

    pub fn keys(&self, side: usize) -> &Keys {
        &self.keys[side]
    }

    pub fn shuffles(&self) -> Result<Vec<Shuffle>> {
        self.sortings.iter().zip(&self.keys).map(|(sorting, keys)| sorting.shuffle(keys)).collect()
    }

    pub fn sort(&self, inputs: Vec<Flow>, run: &StageRun) -> Result<Vec<(SortedInput, Keys)>> {
        let sort = |(side, input): (usize, Flow)| {
            let keys = &self.keys[side];
            Ok((self.sortings[side].start(input, &run.task_group)?, keys.clone()))
        };
        inputs.into_iter().enumerate().map(sort).collect()
    }

    pub fn cursors(&self, range: Vec<SortedRows>) -> Result<Vec<Cursor>> {
        range.into_iter().zip(&self.keys).map(|(rows, keys)| Cursor::new(rows, keys.clone())).collect()
    }

    pub fn picks(&self, limits: Limits) -> Vec<Picks> {
        self.sortings.iter().map(|sorting| Picks::new(&sorting.schema, &sorting.wanted, limits)).collect()
    }

    /// Copies the least of the cursors' keys into `key`, and tells whether it has a NULL. `None` when all have ended.
    pub fn next_key(cursors: &[Cursor], key: &mut Vec<u8>) -> Option<bool> {
        let least = cursors.iter().filter(|cursor| cursor.key().is_some()).min_by_key(|cursor| cursor.key())?;
        least.copy_key(key).then(|| least.key_has_null())
    }

    /// Puts the rows picked from each input side by side.
    pub fn take(&self, picks: &mut [Picks]) -> Result<RecordBatch> {
        self.side_by_side(&picks.iter_mut().map(Picks::take).collect::<Result<Vec<_>>>()?)
    }

    /// `sides` has a batch of each input, with a row of NULLs where the input has none.
    pub fn side_by_side(&self, sides: &[RecordBatch]) -> Result<RecordBatch> {
        let mut arrays: Vec<_> = self.sources.iter().map(|(side, at)| sides[*side].column(*at).clone()).collect();
        if self.shares_keys {
            let values =
                self.keys.iter().zip(sides).map(|(keys, rows)| keys.values(rows)).collect::<Result<Vec<_>>>()?;
            for (key, at) in self.keys[0].positions().enumerate() {
                let fill = |first: ArrayRef, next: &Vec<ArrayRef>| match first.null_count() {
                    0 => Ok(first),
                    _ => zip(&is_not_null(&first)?, &first, &next[key]),
                };
                arrays[at] = values[1..].iter().try_fold(values[0][key].clone(), fill)?;
            }
        }
        self.schema.batch(arrays)
    }
}
