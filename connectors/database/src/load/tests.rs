//! Loads into a simulated table, judged against inserting the same rows one at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::Int32Type;
use longshore_model::connector::Discards;
use longshore_model::context::Limits;
use longshore_model::rejects::{Fault, Faults, reject_schema};
use longshore_model::{Column, DataType, Error};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::driver::Run;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Flaw {
    None,
    /// Found by the encoder.
    ParseFailure,
    /// Found as the row arrives.
    Check,
    /// Found at the end of the statement, like a duplicate key.
    Late,
    Skipped,
}

#[derive(Debug, Clone, Copy)]
struct Row {
    key: usize,
    parent: Option<usize>,
    flaw: Flaw,
}

fn plain(key: usize) -> Row {
    Row { key, parent: None, flaw: Flaw::None }
}

#[derive(Default)]
struct FakeTable {
    input: Vec<Row>,
    names_rows: bool,
    keys: BTreeSet<usize>,
    stored: Vec<usize>,
    attempts: usize,
    rows_sent: usize,
    largest_window: usize,
}

impl Inserter for FakeTable {
    fn insert(&mut self, runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<Attempt> {
        self.attempts += 1;
        let refused = |row: usize, code: &'static str| {
            let row = Some(row).filter(|_| self.names_rows);
            Ok(Attempt::Refused(Refusal { row, fault: Fault::new(code, ""), is_orphan: code == "orphan" }))
        };
        let mut sent = Vec::new();
        for run in runs {
            let Run { batch, rows } = run?;
            assert!(!rows.is_empty());
            self.rows_sent += rows.len();
            for row in rows {
                let id = batch.values.column(0).as_primitive::<Int32Type>().value(row);
                assert_eq!(batch.wire[batch.row_starts[row]..batch.row_starts[row + 1]], id.to_le_bytes());
                match self.input[id as usize].flaw {
                    Flaw::ParseFailure => panic!("a row with a fault was sent"),
                    Flaw::Check => return refused(sent.len(), "check"),
                    _ => sent.push(id as usize),
                }
            }
        }
        assert!(!sent.is_empty());
        self.largest_window = self.largest_window.max(sent.len());
        let rows = || sent.iter().map(|id| self.input[*id]).enumerate().filter(|(_, row)| row.flaw != Flaw::Skipped);
        let mut new = BTreeSet::new();
        if let Some((at, _)) = rows().find(|(_, row)| self.keys.contains(&row.key) || !new.insert(row.key)) {
            return refused(at, "duplicate");
        }
        if let Some((at, _)) = rows().rfind(|(_, row)| row.flaw == Flaw::Late) {
            return refused(at, "late");
        }
        let is_missing = |key: usize| !self.keys.contains(&key) && !new.contains(&key);
        if let Some((at, _)) = rows().find(|(_, row)| row.parent.is_some_and(is_missing)) {
            return refused(at, "orphan");
        }
        let stored: Vec<_> = rows().map(|(at, _)| sent[at]).collect();
        self.keys.extend(new);
        self.stored.extend(&stored);
        Ok(Attempt::Inserted(stored.len() as u64))
    }
}

#[derive(Debug, Default, PartialEq)]
struct Account {
    written: u64,
    filtered: u64,
    rejects: Vec<(usize, String)>,
    most_rejects: Option<usize>,
}

impl Discards for Account {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        let codes: &StringArray = rows.column(1).as_string();
        let ids = rows.column(0).as_primitive::<Int32Type>().values();
        self.rejects.extend(ids.iter().zip(codes).map(|(id, code)| (*id as usize, code.unwrap().to_owned())));
        if self.most_rejects.is_some_and(|most| self.rejects.len() > most) { Err(Error::new("enough")) } else { Ok(()) }
    }

    fn filtered(&mut self, count: u64) {
        self.filtered += count;
    }
}

impl TargetOutput for Account {
    fn written(&mut self, count: u64) {
        self.written += count;
    }
}

struct Trial {
    table: FakeTable,
    account: Account,
    limits: Limits,
    /// What the input gives after its last batch.
    ending: Option<Error>,
}

impl Trial {
    fn new(rows: impl IntoIterator<Item = Row>, names_rows: bool, batch_rows: usize) -> Self {
        let table = FakeTable { input: rows.into_iter().collect(), names_rows, ..FakeTable::default() };
        Self { table, account: Account::default(), limits: Limits::new(1 << 30, 1, 1, Some(batch_rows)), ending: None }
    }

    fn run(&mut self) -> Result<u64> {
        let schema = Schema::new(vec![Column::new("id", DataType::Integer)]).unwrap();
        let rows = self.table.input.clone();
        let ids = Vec::from_iter(0..self.table.input.len() as i32);
        let batches = ids.chunks(self.limits.batch_rows).map(|ids| {
            let mut faults = Faults::default();
            for (row, _) in ids.iter().enumerate().filter(|(_, id)| rows[**id as usize].flaw == Flaw::ParseFailure) {
                faults.add(row, Fault::new("misfit", ""));
            }
            let values = schema.batch(vec![Arc::new(arrow::array::Int32Array::from(ids.to_vec()))]).unwrap();
            let wire = ids.iter().flat_map(|id| id.to_le_bytes()).collect();
            let row_starts = (0..=ids.len()).map(|row| row * 4).collect();
            Ok(Encoded { rows: values.clone(), faults, piece: Packed { values, wire, row_starts } })
        });
        let context = Context::new(self.limits);
        let rejects = reject_schema(schema.columns()).unwrap();
        let refers_to_itself = rows.iter().any(|row| row.parent.is_some());
        let load = Load { refers_to_itself, ..Load::new(&context, &rejects) };
        Ok(load.run(&mut self.table, &mut batches.chain(self.ending.clone().map(Err)), &mut self.account)?.written)
    }
}

fn flaws() -> impl Strategy<Value = Flaw> {
    let flawed = prop::sample::select(&[Flaw::ParseFailure, Flaw::Check, Flaw::Late, Flaw::Skipped][..]);
    prop_oneof![6 => Just(Flaw::None), 1 => flawed]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_load_equals_inserting_row_by_row(
        rows in prop::collection::vec((0..300_usize, flaws()), 0..150),
        names_rows: bool,
        batch_rows in 1..40_usize,
        batch_bytes in 1..600_usize,
    ) {
        let mut expected = Account::default();
        let mut stored = Vec::new();
        let mut keys = BTreeSet::new();
        for (id, &(key, flaw)) in rows.iter().enumerate() {
            let mut reject = |code: &str| expected.rejects.push((id, code.to_owned()));
            match flaw {
                Flaw::ParseFailure => reject("misfit"),
                Flaw::Check => reject("check"),
                Flaw::Skipped => expected.filtered += 1,
                _ if keys.contains(&key) => reject("duplicate"),
                Flaw::Late => reject("late"),
                Flaw::None => {
                    keys.insert(key);
                    stored.push(id);
                }
            }
        }
        expected.written = stored.len() as u64;
        let mut trial = Trial::new(rows.iter().map(|&(key, flaw)| Row { flaw, ..plain(key) }), names_rows, batch_rows);
        trial.limits.batch_bytes = batch_bytes;
        prop_assert_eq!(trial.run().unwrap(), expected.written);
        prop_assert_eq!((trial.account, trial.table.stored), (expected, stored));
    }

    #[test]
    fn a_row_loads_if_its_ancestors_do_in_whatever_order(
        order in Just(Vec::from_iter(0..60_usize)).prop_shuffle(),
        traits in prop::collection::vec((any::<prop::sample::Index>(), flaws()), 60),
        names_rows: bool,
        batch_rows in 1..40_usize,
        batch_bytes in 1..600_usize,
    ) {
        let row = |key: usize| Row { key, parent: (key > 2).then(|| traits[key].0.index(key)), flaw: traits[key].1 };
        let loads = |key| std::iter::successors(Some(row(key)), |child| child.parent.map(row)).all(|row| row.flaw == Flaw::None);
        let mut trial = Trial::new(order.iter().map(|key| row(*key)), names_rows, batch_rows);
        trial.limits.batch_bytes = batch_bytes;
        trial.run().unwrap();
        prop_assert_eq!(&trial.table.keys, &(0..60).filter(|key| loads(*key)).collect());
        let rejected = (0..60).filter(|id| !loads(order[*id]) && row(order[*id]).flaw != Flaw::Skipped);
        let Account { written, filtered, rejects, .. } = trial.account;
        prop_assert_eq!(Vec::from_iter(rejects.iter().map(|(id, _)| *id)), Vec::from_iter(rejected));
        prop_assert_eq!(written + filtered + rejects.len() as u64, 60);
    }
}

#[test]
fn a_clean_load_sends_each_row_once_in_windows_that_fit_the_buffer() {
    let mut trial = Trial::new((0..10_000).map(plain), true, 100);
    trial.run().unwrap();
    assert_eq!((trial.table.attempts, trial.table.rows_sent), (1, 10_000));

    let mut trial = Trial::new((0..10_000).map(plain), true, 100);
    trial.limits.batch_bytes = 1_000;
    trial.run().unwrap();
    assert_eq!(trial.table.rows_sent, 10_000);
    assert!((100..=500).contains(&trial.table.largest_window), "{}", trial.table.largest_window);
}

#[test]
fn one_refusal_in_a_thousand_rows_does_not_double_the_work() {
    const ROWS: usize = 100_000;
    for (flaw, names_rows) in [(Flaw::Check, true), (Flaw::Late, false)] {
        let row = |key: usize| if key % 1_000 == 617 { Row { flaw, ..plain(key) } } else { plain(key) };
        let mut trial = Trial::new((0..ROWS).map(row), names_rows, 2_000);
        trial.limits.batch_bytes = 8_000;
        assert_eq!(trial.run().unwrap(), 99_900);
        let FakeTable { attempts, rows_sent, .. } = trial.table;
        assert!(rows_sent < 2 * ROWS && attempts < 15 * 100, "{rows_sent} rows in {attempts} attempts");
    }
}

#[test]
fn windows_grow_back_after_a_refusal() {
    let mut trial = Trial::new([plain(0)].into_iter().chain((0..100_000).map(plain)), true, 1_000);
    trial.limits.batch_bytes = 8_000;
    trial.run().unwrap();
    assert!(trial.table.attempts < 100, "{}", trial.table.attempts);
}

#[test]
fn a_chain_in_reverse_takes_a_few_attempts_for_each_row() {
    let chain = (1..2_000).rev().map(|key| Row { parent: Some(key - 1), ..plain(key) });
    let mut trial = Trial::new(chain.chain([plain(0), Row { parent: Some(9_999), ..plain(5_000) }]), false, 100);
    assert_eq!(trial.run().unwrap(), 2_000);
    assert_eq!(trial.account.rejects, [(2_000, "orphan".to_owned())]);
    assert!(trial.table.attempts < 4 * 2_000, "{}", trial.table.attempts);
}

#[test]
fn orphans_past_a_quarter_of_the_memory_fail_the_load() {
    let mut trial = Trial::new((0..1_000).map(|key| Row { parent: Some(9_999), ..plain(key) }), true, 100);
    trial.limits.memory = 40_000;
    assert!(trial.run().unwrap_err().help_text().unwrap().contains("--memory"));
}

#[test]
fn an_error_from_either_end_stops_the_load() {
    let mut trial = Trial::new((0..5_000).map(|_| plain(0)), true, 5_000);
    trial.account.most_rejects = Some(10);
    assert_eq!(trial.run().unwrap_err().message(), "enough");
    assert!(trial.table.attempts < 30, "{}", trial.table.attempts);

    let mut trial = Trial::new((0..10).map(plain), true, 3);
    trial.ending = Some(Error::new("cut off"));
    assert_eq!(trial.run().unwrap_err().message(), "cut off");
    assert_eq!(trial.account.written, 0);
}
