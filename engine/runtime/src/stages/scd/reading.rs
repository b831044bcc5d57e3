//! From a table's rows to the layout: all of them in parallel, or those of the input's keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use foldhash::HashSet;
use longshore_model::connector::{Progress, Source, Splits};
use longshore_model::convert::{convert, convert_all};
use longshore_model::reference::{Finder, Reference, ReferenceKey};
use longshore_model::rejects::Faults;
use longshore_model::{Column, Error, Result, Schema};
use parking_lot::Mutex;

use super::history::OPEN;
use super::layout::{FLAG, FROM, Layout, TO};
use super::plan::Mapped;
use crate::flow::{Flow, Item, Outlet};
use crate::stages::source::ReferenceOutput;
use crate::task_group::{TaskGroup, wait};

pub struct StoredRowsReader {
    /// Neither is there for a table that is yet to be made.
    source: Option<Box<dyn Source>>,
    reference: Option<Box<dyn Reference>>,
    form: Form,
}

#[derive(Clone)]
struct Form {
    layout: Arc<Layout>,
    name: String,
    /// For each column of the layout, the table's with its position.
    columns: Vec<Option<(usize, Column)>>,
}

impl StoredRowsReader {
    pub fn plan(mapped: &mut Mapped, layout: &Arc<Layout>, may_ask_by_key: bool) -> Result<Self> {
        let table = &mut mapped.table;
        let mut columns = vec![None; layout.schema.columns().len()];
        // A column that the run adds is NULL in every stored row.
        let stored = table.source.as_ref().map_or(usize::MAX, |source| source.schema().columns().len());
        let places = mapped.places.iter().take(stored).enumerate();
        for (at, (position, _)) in places.filter_map(|(at, place)| Some((at, (*place)?))) {
            columns[position] = Some((at, table.columns[at].clone()));
        }
        let keys = columns[..layout.key_count()].iter().flatten();
        let keys: Vec<_> = keys.map(|(_, key)| ReferenceKey { column: key.name.clone(), caseless: false }).collect();
        let reference =
            (may_ask_by_key && table.source.is_some()).then(|| table.stored.reference(&keys)).transpose()?;
        let form = Form { layout: layout.clone(), name: table.stored.name(), columns };
        Ok(Self { source: table.source.take(), reference, form })
    }

    /// Whether the table is there before the run.
    pub fn exists(&self) -> bool {
        self.source.is_some()
    }

    /// Fixes the moment that is read. The rows come when one of the two ways is taken.
    pub fn open(self, may_ask_by_key: bool, task_group: &TaskGroup) -> Result<(Opened, Flow)> {
        let most = self.source.as_ref().map_or(Some(1), |source| source.max_partitions());
        let (outlets, flow) =
            Flow::channels(task_group.context.limits.partitions.min(most.unwrap_or(usize::MAX)), false, task_group);
        let splits = self.source.map(|source| source.open(Progress::default())).transpose()?;
        let finder = self.reference.filter(|_| may_ask_by_key).map(|reference| reference.open()).transpose()?;
        Ok((Opened { splits, finder, outlets, form: self.form }, flow))
    }
}

impl Form {
    fn cannot_read(&self, error: Error) -> Error {
        if error.is_cancelled() { error } else { error.context(format!("cannot read {}", self.name)) }
    }

    fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (Layout { schema, validity, flag, zone, .. }, mut faults) = (&*self.layout, Faults::default());
        let array = |(position, to): (usize, &Column)| -> Result<ArrayRef> {
            let stamp = self.layout.stamp_at(position);
            let Some((at, Column { data_type, .. })) = self.columns[position] else {
                // A table without versions has rows that have always held.
                return Ok(match stamp {
                    Some(FROM) => Arc::new(Int64Array::from_value(i64::MIN, rows.num_rows())),
                    Some(TO) => Arc::new(Int64Array::from_value(OPEN, rows.num_rows())),
                    _ => new_null_array(&to.data_type.arrow(), rows.num_rows()),
                });
            };
            Ok(match (stamp, flag) {
                (Some(FROM), _) => Arc::new(validity.ticks(rows.column(at), data_type, &mut faults)?),
                (Some(TO), _) => {
                    let ends = validity.ticks(rows.column(at), data_type, &mut faults)?;
                    Arc::new(ends.iter().map(|end| validity.read_end(end)).collect::<Int64Array>())
                }
                (Some(FLAG), Some(flag)) => Arc::new(flag.read(rows.column(at))?),
                (Some(_), _) => convert_all(
                    rows.column(at),
                    data_type,
                    &Column { name: "surrogate key".into(), ..to.clone() },
                    *zone,
                )?,
                (None, _) => convert(rows.column(at), data_type, to, *zone, &mut faults)?,
            })
        };
        let mut arrays: Vec<_> = schema.columns().iter().enumerate().map(array).collect::<Result<_>>()?;
        self.layout.identify(&mut arrays)?;
        faults.into_result().and_then(|()| schema.batch(arrays))
    }
}

pub struct Opened {
    splits: Option<Splits>,
    finder: Option<Box<dyn Finder>>,
    outlets: Vec<Outlet<Item>>,
    form: Form,
}

impl Opened {
    pub fn read_all(self, task_group: &TaskGroup) -> Result<()> {
        let splits = Arc::new(Mutex::new(self.splits.into_iter().flatten().fuse()));
        self.outlets.into_iter().try_for_each(|outlet| {
            let splits = splits.clone();
            let form = self.form.clone();
            task_group.spawn_thread(move || {
                let mut send = ReferenceOutput(|rows| wait(outlet.send(Item::Rows(form.apply(&rows)?))));
                // The table's locks are let go before its rows end, since a writer may start then.
                std::iter::from_fn(move || splits.lock().next())
                    .try_for_each(|split| split?.read(&mut send))
                    .map_err(|e| form.cannot_read(e))?;
                outlet.finish();
                Ok(())
            })
        })
    }

    /// `keys` has the layout's key columns, and no key that has been asked for before.
    pub fn read_keys(&mut self, keys: &RecordBatch) -> Result<()> {
        let Self { splits, finder: Some(finder), outlets, form } = self else { return Ok(()) };
        let layout = &form.layout;
        let most = finder.most_keys();
        *splits = None;
        for keys in (0..keys.num_rows()).step_by(most).map(|start| keys.slice(start, most.min(keys.num_rows() - start)))
        {
            // A key that the table's column cannot hold is not in it.
            let mut misfits = Faults::default();
            let mut values = Vec::new();
            let stored: Vec<_> =
                form.columns[..layout.key_count()].iter().flatten().map(|(_, key)| key.clone()).collect();
            for (at, to) in stored.iter().enumerate() {
                values.push(convert(
                    keys.column(at),
                    layout.schema.columns()[at].data_type,
                    to,
                    layout.zone,
                    &mut misfits,
                )?);
            }
            let values = misfits.good_rows(&Schema::new(stored)?.batch(values)?)?;
            let encoded = layout.keys.encode(&keys)?;
            let asked: HashSet<_> = encoded.iter().collect();
            let mut send = |found: RecordBatch| {
                let rows = form.apply(&found)?;
                let is_asked: BooleanArray =
                    layout.keys.encode(&rows)?.iter().map(|key| Some(asked.contains(&key))).collect();
                let rows = filter_record_batch(&rows, &is_asked)?;
                outlets
                    .iter()
                    .take(usize::from(rows.num_rows() > 0))
                    .try_for_each(|outlet| wait(outlet.send(Item::Rows(rows.clone()))))
            };
            finder.find(values.columns(), &mut send).map_err(|error| form.cannot_read(error))?;
        }
        Ok(())
    }

    /// After the last of [`Self::read_keys`].
    pub fn finish(self) {
        drop((self.splits, self.finder));
        self.outlets.into_iter().for_each(Outlet::finish);
    }
}
