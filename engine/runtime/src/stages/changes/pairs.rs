//! Going through two inputs in key order, and making rows of one from either or both.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, RecordBatch};
use arrow::compute::kernels::zip::zip;
use longshore_model::connector::{Discards, Fact, Stage};
use longshore_model::convert::convert_all;
use longshore_model::key::SortKey;
use longshore_model::messages::Code;
use longshore_model::names::{self, NameIndex};
use longshore_model::{Column, Error, Result, Schema, SchemaRef};

use super::Change;
use crate::flow::Flow;
use crate::keys::{Keys, comparable_column};
use crate::sorting::{Cursor, Held, Picks, SortedRows, Sorting};
use crate::stages::ordering::KeyedInputs;
use crate::stages::{ColumnLineage, Design, IN_ORDER, Operator, Outputs, Placement, Planning, Port, StageRun};

const MOST_WARNINGS: usize = 3;
const REPEATS: (Code, &str) =
    (Code::DuplicateKeys, "had the key of an earlier one; the rows of such a key are paired in their order");

/// A column of the output, and where each input has it. A row takes the second input's, if it has that input.
pub struct Source {
    pub column: Column,
    pub positions: [Option<usize>; 2],
}

pub struct Pairing {
    pub inputs: [SchemaRef; 2],
    pub keys: Vec<Keys>,
    /// The compared columns, in each input.
    pub values: Vec<[usize; 2]>,
    pub sources: Vec<Source>,
    sortings: Vec<Sorting>,
    pub stage: Stage,
}

impl Pairing {
    /// `names` are the options of the two inputs. The second's column `aside` is neither compared nor passed on.
    pub fn new(
        planning: &Planning,
        names: [&str; 2],
        keys: &[SortKey],
        values: Option<&[String]>,
        aside: Option<usize>,
    ) -> Result<Self> {
        let inputs = [0, 1].map(|side| planning.inputs[side].schema.clone());
        let find = |wanted: &[&String], option: &str| -> Result<Vec<[usize; 2]>> {
            let [first, second] =
                [0, 1].map(|side| inputs[side].positions(wanted).map_err(|e| e.context(names[side]).at(option)));
            Ok(first?.into_iter().zip(second?).map(Into::into).collect())
        };
        let key_positions = find(&keys.iter().map(|key| &key.column).collect::<Vec<_>>(), "keys")?;
        let keys = Keys::matching(&[(keys, &inputs[0]), (keys, &inputs[1])], planning.stage.context.zone)
            .map_err(|e| e.at("keys"))?;
        let index = NameIndex::new(inputs[0].names());
        let source = |(at, column): (usize, &Column)| {
            let earlier = index.find(&column.name);
            let both = [column].into_iter().chain(earlier.map(|earlier| &inputs[0].columns()[earlier]));
            let nullable = earlier.is_none() || both.clone().any(|column| column.nullable);
            Ok(Source { column: comparable_column(both)?.with_nullable(nullable), positions: [earlier, Some(at)] })
        };
        let sources = inputs[1].columns().iter().enumerate().filter(|(at, _)| Some(*at) != aside).map(source);
        let sources = sources.collect::<Result<Vec<_>>>().map_err(|error| error.at(names[1]))?;
        let new_ones = sources.iter().filter(|source| source.positions[0].is_none()).map(|source| &source.column.name);
        if let (None, None, list @ 1..) = (values, aside, new_ones.clone().count()) {
            let warning = format!(
                "{} lacks {}, so {} not compared; `values` says what is",
                names[0],
                names::list(new_ones),
                if list == 1 { "it is" } else { "they are" }
            );
            planning.stage.context.warnings.add(&planning.stage.name, Code::UncomparedColumns, warning);
        }
        let values = match values {
            Some(values) => find(&values.iter().collect::<Vec<_>>(), "values")?,
            None => (sources.iter().filter_map(|source| Some([source.positions[0]?, source.positions[1]?])))
                .filter(|pair| !key_positions.contains(pair))
                .collect(),
        };
        let sortings =
            KeyedInputs { inputs: planning.inputs, keys: &keys, zone: planning.stage.context.zone }.sortings()?;
        Ok(Self { inputs, keys, values, sources, sortings, stage: planning.stage.clone() })
    }

    /// The main port, with the columns of [`Self::sources`] and then `more`.
    pub fn port(&self, more: &[Column], option: &str) -> Result<Port> {
        let columns = self.sources.iter().map(|source| &source.column).chain(more).cloned().collect();
        let schema =
            Schema::new(columns).map_err(|error| error.help(format!("rename it in the input, or set `{option}`")))?;
        let keys = Keys::new(&self.keys[1].sort_keys(), &schema, self.stage.context.zone)?;
        let port = Port::main(schema, true);
        Ok(if self.keys.iter().all(Keys::keep_their_order) { port.sorted(&keys) } else { port })
    }

    pub fn design<O: Operator + 'static>(self, ports: Vec<Port>, operator: impl FnOnce(Self) -> O) -> Design {
        let facts: Vec<Fact> = self.sortings.iter().map(|sorting| sorting.explain("to match the keys")).collect();
        let passed = |Source { positions, .. }: &Source| {
            ColumnLineage::passed((0..2).filter_map(|side| Some((side, positions[side]?))))
        };
        let mut traces: Vec<_> = self.sources.iter().map(passed).collect();
        let compared =
            ColumnLineage::passed(self.values.iter().flat_map(|[first, second]| [(0, *first), (1, *second)]));
        traces.resize(ports[0].schema.columns().len(), compared.by("a comparison of the rows of a key"));
        let placement = Placement::Own(self.keys[0].names());
        Design { facts, placement, distribution: IN_ORDER, ..Design::new(ports, operator(self)).tracing(0, 0, traces) }
    }

    /// For each input, keys whose bytes are equal where these columns are.
    pub fn comparing(&self, columns: &[[usize; 2]]) -> Result<Vec<Keys>> {
        let keys = [0, 1].map(|side| {
            columns.iter().map(|pair| SortKey::of(&self.inputs[side].columns()[pair[side]].name)).collect::<Vec<_>>()
        });
        Keys::matching(&[(&keys[0], &self.inputs[0]), (&keys[1], &self.inputs[1])], self.stage.context.zone)
    }

    /// Sorts the inputs, and gives `work` the pairs of each range of keys. It returns a count of rows for each of
    /// `warnings`, whose texts go on from such a count.
    pub fn run(
        self,
        inputs: Vec<Flow>,
        run: &StageRun,
        warnings: &'static [(Code, &'static str)],
        work: impl Fn(&mut Pairs, &mut Outputs) -> Result<[u64; MOST_WARNINGS]> + Send + Sync + 'static,
    ) -> Result<Vec<Flow>> {
        let sort = |(side, input): (usize, Flow)| {
            Ok((self.sortings[side].start(input, &run.task_group)?, self.keys[side].clone()))
        };
        let sorted = inputs.into_iter().enumerate().map(sort).collect::<Result<_>>()?;
        let values = if self.values.is_empty() { Vec::new() } else { self.comparing(&self.values)? };
        let Stage { name, context, .. } = self.stage.clone();
        let pair = move |range: Vec<SortedRows>, outputs: &mut Outputs| {
            let side = |(side, rows): (usize, SortedRows)| {
                let Sorting { schema, wanted, .. } = &self.sortings[side];
                Ok(Side {
                    cursor: Cursor::new(rows, self.keys[side].clone())?,
                    values: values.get(side).cloned(),
                    encoded: None,
                    picks: Picks::new(schema, wanted, self.stage.context.limits),
                    last_key: Vec::new(),
                })
            };
            let sides = range.into_iter().enumerate().map(side).collect::<Result<_>>()?;
            let mut pairs = Pairs { pairing: &self, sides, has_second: Vec::new(), repeats: 0 };
            let [first, second, third] = work(&mut pairs, outputs)?;
            Ok([first, second, third, pairs.repeats])
        };
        run.each_key_range(sorted, pair, move |[counts @ .., repeats]| {
            let counted = warnings.iter().zip(counts).chain([(&REPEATS, repeats)]);
            for ((code, what), count) in counted.filter(|(_, count)| *count > 0) {
                context.warnings.add(&name, *code, format!("{} {what}", names::counted(count, "row")));
            }
        })
    }
}

struct Side {
    cursor: Cursor,
    values: Option<Keys>,
    /// Those of the current batch.
    encoded: Option<(Arc<Held>, BinaryArray)>,
    picks: Picks,
    last_key: Vec<u8>,
}

impl Side {
    fn values(&mut self) -> Result<&[u8]> {
        let (Some(values), Some((held, row))) = (&self.values, self.cursor.row()) else { return Ok(&[]) };
        self.encoded.take_if(|(own, _)| !Arc::ptr_eq(own, held));
        Ok(match &mut self.encoded {
            Some((_, encoded)) => encoded.value(row),
            none => none.insert((held.clone(), values.encode(&held.rows)?)).1.value(row),
        })
    }
}

pub struct Pairs<'a> {
    pub pairing: &'a Pairing,
    sides: Vec<Side>,
    has_second: Vec<bool>,
    /// Rows whose key an earlier one of their input has.
    repeats: u64,
}

impl Pairs<'_> {
    /// What the least of the two current rows comes to, or both if they have one key. `None` after the last.
    pub fn judge(&mut self) -> Result<Option<Change>> {
        let [first, second] = &mut self.sides[..] else { return Err(Error::internal("a pair has not two sides")) };
        Ok(match (first.cursor.key(), second.cursor.key()) {
            (None, None) => None,
            (Some(a), Some(b)) if a == b => {
                Some(if first.values()? == second.values()? { Change::Copy } else { Change::Edit })
            }
            (Some(a), b) if b.is_none_or(|b| a < b) => Some(Change::Delete),
            _ => Some(Change::Insert),
        })
    }

    /// The inputs that have a row in such a change.
    pub fn sides_of(change: Change) -> [bool; 2] {
        [change != Change::Insert, change != Change::Delete]
    }

    pub fn row(&self, side: usize) -> Result<(&Arc<Held>, usize)> {
        self.sides[side].cursor.row().ok_or_else(|| Error::internal("an input has no row"))
    }

    /// Makes an output row of the current rows of these inputs.
    pub fn pick(&mut self, sides: [bool; 2]) {
        self.has_second.push(sides[1]);
        for (Side { cursor, picks, .. }, is_picked) in self.sides.iter_mut().zip(sides) {
            match cursor.row().filter(|_| is_picked) {
                Some((held, row)) => picks.push(held, row),
                None => picks.push_nulls(),
            }
        }
    }

    pub fn advance(&mut self, sides: [bool; 2]) -> Result<()> {
        for (side, _) in self.sides.iter_mut().zip(sides).filter(|(_, moves)| *moves) {
            side.cursor.copy_key(&mut side.last_key);
            side.cursor.advance()?;
            self.repeats += u64::from(side.cursor.key() == Some(&side.last_key));
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.sides.iter().any(|side| side.picks.is_full())
    }

    /// Sends the rows picked. `more` makes the last columns from the rows of the two inputs.
    pub fn send(
        &mut self,
        schema: &Schema,
        outputs: &mut Outputs,
        more: impl FnOnce(&[RecordBatch]) -> Result<Vec<ArrayRef>>,
    ) -> Result<()> {
        let rows = self.sides.iter_mut().map(|side| side.picks.take()).collect::<Result<Vec<_>>>()?;
        let (Pairing { inputs, sources, stage, .. }, has_second) =
            (self.pairing, BooleanArray::from(std::mem::take(&mut self.has_second)));
        let array = |Source { column, positions }: &Source| {
            let column = column.clone().with_nullable(true);
            let of_side = |side: usize| {
                positions[side].map(|at| {
                    convert_all(
                        rows[side].column(at),
                        inputs[side].columns()[at].data_type,
                        &column,
                        stage.context.zone,
                    )
                })
            };
            match (of_side(0).transpose()?, of_side(1).transpose()?) {
                (Some(first), Some(second)) => Ok(zip(&has_second, &second, &first)?),
                (first, second) => first.or(second).ok_or_else(|| Error::internal("a column has no source")),
            }
        };
        let arrays = sources.iter().map(array).collect::<Result<Vec<_>>>()?;
        outputs.rows(0, schema.batch([arrays, more(&rows)?].concat())?)
    }

    /// Pairs all rows, and calls `send` with the changes of those that are kept whenever they fill a batch.
    pub fn each_batch(
        &mut self,
        keep: &[Change],
        outputs: &mut Outputs,
        mut send: impl FnMut(&mut Self, &[Change], &mut Outputs) -> Result<()>,
    ) -> Result<()> {
        let mut changes = Vec::new();
        let mut counts = [0; 4];
        while let Some(change) = self.judge()? {
            counts[change as usize] += 1;
            if keep.contains(&change) {
                self.pick(Self::sides_of(change));
                changes.push(change);
            }
            self.advance(Self::sides_of(change))?;
            if self.is_full() {
                send(self, &std::mem::take(&mut changes), outputs)?;
            }
        }
        for (change, count) in Change::ALL.into_iter().zip(counts) {
            outputs.count(change.count_name(), count);
            outputs.filtered(if keep.contains(&change) { 0 } else { count });
        }
        send(self, &changes, outputs)
    }
}
