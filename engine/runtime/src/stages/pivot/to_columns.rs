//! The rows of each key into columns.

use std::sync::Arc;

use arrow::array::BinaryArray;
use foldhash::HashMap;
use longshore_model::key::SortKey;
use longshore_model::rejects::{Fault, Faults, code};
use longshore_model::{Column, Error, Result, Schema, SchemaRef};

use super::Pivot;
use crate::flow::Flow;
use crate::keys::Keys;
use crate::sorting::{Cursor, Held, Picks, SortedRows, Sorting};
use crate::stages::{
    ColumnLineage, Design, IN_ORDER, Operator, Outputs, Placement, Planning, Port, StageRun, only, union,
};

pub fn design(options: &Pivot, planning: &Planning) -> Result<Design> {
    let input = &planning.inputs[0];
    let keys = planning.keys(&options.keys, "keys")?;
    let given = input.schema.columns();
    let turned = planning.columns(&options.to_columns, "to_columns")?;
    let (labels, by) = match (&options.by, options.values.as_slice(), options.count) {
        (Some(by), [_, ..], None) => (options.values.clone(), Some(places_by(by, &options.values, planning)?)),
        (None, [], Some(count @ 1..)) => ((1..=count).map(|place| place.to_string()).collect(), None),
        _ => return Err(Error::new("the new columns are not known").help("set `by` and `values`, or set `count`")),
    };
    planning.depends_on_order(input, "which row of a key comes first");
    let mut columns: Vec<_> = keys.positions().map(|at| given[at].clone()).collect();
    for column in turned.iter().map(|at| &given[*at]) {
        let name = |label: &String| {
            if by.is_some() && turned.len() == 1 { label.clone() } else { format!("{}_{label}", column.name) }
        };
        columns.extend(labels.iter().map(|label| Column { name: name(label), nullable: true, ..column.clone() }));
    }
    let schema = Schema::new(columns).map_err(|error| error.at("to_columns"))?;
    let ports = vec![Port::main(schema.clone(), true).sorted(&keys), input.rejected()?];
    let sorting = planning.sorting(&keys)?;
    let facts = vec![sorting.explain("to find equal keys")];
    let placement = Placement::Own(keys.names());
    let traces = turned.iter().flat_map(|at| vec![ColumnLineage::passed([(0, *at)]); labels.len()]);
    let key_count = keys.positions().count();
    let traces = Vec::from_iter(traces);
    Ok(Design {
        facts,
        placement,
        distribution: IN_ORDER,
        ..Design::new(ports, PivotOperator { sorting, keys, by, turned, places: labels.len(), schema })
            .tracing(0, key_count, traces)
    })
}

/// The column that says where a row goes, and the place for each of its values.
type Places = (Keys, HashMap<Vec<u8>, usize>);

fn places_by(name: &str, values: &[String], planning: &Planning) -> Result<Places> {
    let key = [SortKey::of(name)];
    let schema = &planning.inputs[0].schema;
    let keys = planning.keys(&key, "by")?;
    let alone = Schema::new(keys.positions().map(|at| schema.columns()[at].clone()).collect())?;
    let array = planning.constants(&alone.columns()[0], values).map_err(|error| error.at("values"))?;
    let encoded = Keys::new(&key, &alone, planning.stage.context.zone)?.encode(&alone.batch(vec![array])?)?;
    Ok((keys, encoded.iter().flatten().map(Vec::from).zip(0..).collect()))
}

struct PivotOperator {
    sorting: Sorting,
    keys: Keys,
    by: Option<Places>,
    turned: Vec<usize>,
    places: usize,
    schema: SchemaRef,
}

struct Rows {
    keys: Picks,
    places: Vec<Picks>,
    rejects: Picks,
    faults: Faults,
    /// The values of `by` in the latest batch.
    labels: Option<(Arc<Held>, BinaryArray)>,
}

impl PivotOperator {
    /// `count` rows of its key came before this one.
    fn place_of(&self, held: &Arc<Held>, row: usize, count: usize, rows: &mut Rows) -> Result<Option<usize>> {
        let Some((by, places)) = &self.by else { return Ok((count < self.places).then_some(count)) };
        if !rows.labels.as_ref().is_some_and(|(known, _)| Arc::ptr_eq(known, held)) {
            rows.labels = Some((held.clone(), by.encode(&held.rows)?));
        }
        Ok(rows.labels.as_ref().and_then(|(_, labels)| places.get(labels.value(row)).copied()))
    }

    fn turn_key(&self, cursor: &mut Cursor, key: &[u8], rows: &mut Rows, outputs: &mut Outputs) -> Result<()> {
        let mut count = 0;
        cursor.each_row(key, |held, row, [is_first, _]| {
            if is_first {
                rows.keys.push(held, row);
            }
            count += 1;
            let fault = match self.place_of(held, row, count - 1, rows)? {
                Some(place) if rows.places[place].len() < rows.keys.len() => {
                    rows.places[place].push(held, row);
                    return Ok(());
                }
                Some(_) => Fault::new(code::DUPLICATE_KEY, "an earlier row of this key has taken its column"),
                None => Fault::new(code::OUT_OF_RANGE, "the pivot has no column for this row"),
            };
            rows.faults.add(rows.rejects.len(), fault);
            rows.rejects.push(held, row);
            if rows.rejects.is_full() {
                outputs.reject(&rows.rejects.take()?, &std::mem::take(&mut rows.faults))
            } else {
                Ok(())
            }
        })?;
        rows.places.iter_mut().filter(|place| place.len() < rows.keys.len()).for_each(Picks::push_nulls);
        Ok(())
    }

    fn send(&self, rows: &mut Rows, outputs: &mut Outputs) -> Result<()> {
        let keys = rows.keys.take()?;
        let places = rows.places.iter_mut().map(Picks::take).collect::<Result<Vec<_>>>()?;
        let turned = self.turned.iter().flat_map(|at| places.iter().map(|place| place.column(*at).clone()));
        outputs.rows(
            0,
            self.schema.batch(self.keys.positions().map(|at| keys.column(at).clone()).chain(turned).collect())?,
        )
    }
}

impl Operator for PivotOperator {
    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let sorted = vec![(self.sorting.start(only(inputs)?, &run.task_group)?, self.keys.clone())];
        let limits = run.task_group.context.limits;
        let turn = move |range: Vec<SortedRows>, outputs: &mut Outputs| {
            let schema = &self.sorting.schema;
            let picks = |wanted: Vec<usize>| Picks::new(schema, &union(schema.columns().len(), [], wanted), limits);
            let mut rows = Rows {
                keys: picks(self.keys.positions().collect()),
                places: (0..self.places).map(|_| picks(self.turned.clone())).collect(),
                rejects: picks((0..schema.columns().len()).collect()),
                faults: Faults::default(),
                labels: None,
            };
            let mut cursor = Cursor::new(range.into_iter().flatten(), self.keys.clone())?;
            let mut key = Vec::new();
            while cursor.copy_key(&mut key) {
                self.turn_key(&mut cursor, &key, &mut rows, outputs)?;
                if rows.keys.is_full() || rows.places.iter().any(Picks::is_full) {
                    self.send(&mut rows, outputs)?;
                }
            }
            self.send(&mut rows, outputs)?;
            outputs.reject(&rows.rejects.take()?, &rows.faults).map(|()| [])
        };
        run.each_key_range(sorted, turn, |[]| {})
    }
}
