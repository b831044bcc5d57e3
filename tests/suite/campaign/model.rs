//! What each workload must leave in the tables, worked out in plain Rust and without the product.

use std::collections::{BTreeMap, BTreeSet};

use crate::harness::Sandbox;

/// An id and a note.
pub type Row = (usize, String);

#[derive(Clone, Default)]
pub struct Model {
    a: Vec<Row>,
    b: BTreeMap<usize, String>,
    /// Each version, with whether it is current.
    dim: Vec<(Row, bool)>,
    /// The ids of `b` that the incremental loads have delivered.
    delivered: BTreeSet<usize>,
}

/// What a workload does to the tables with a night's rows.
pub type Effect = fn(&mut Model, &[Row]);

/// Those that the CHECK of `b` takes.
fn sound(rows: &[Row]) -> impl Iterator<Item = Row> {
    rows.iter().filter(|(_, note)| note != "bad").cloned()
}

impl Model {
    pub fn leave(&mut self, _: &[Row]) {}

    pub fn append(&mut self, rows: &[Row]) {
        self.a.extend_from_slice(rows);
    }

    pub fn reload(&mut self, rows: &[Row]) {
        self.a = rows.to_vec();
    }

    pub fn reload_both(&mut self, rows: &[Row]) {
        self.reload(rows);
        self.b = sound(rows).collect();
    }

    pub fn upsert(&mut self, rows: &[Row]) {
        self.b.extend(sound(rows));
    }

    pub fn append_and_upsert(&mut self, rows: &[Row]) {
        self.append(rows);
        self.upsert(rows);
    }

    /// What is done before a job that reads `b`.
    pub fn fill_source(&mut self, rows: &[Row]) {
        for (id, note) in sound(rows) {
            self.b.entry(id).or_insert(note);
        }
    }

    /// The ids only grow, so each row of `b` is new exactly once.
    pub fn append_new(&mut self, _: &[Row]) {
        for (id, note) in &self.b {
            if self.delivered.insert(*id) {
                self.a.push((*id, note.clone()));
            }
        }
    }

    pub fn keep_history(&mut self, rows: &[Row]) {
        let mut new: BTreeSet<&Row> = rows.iter().collect();
        for (row, is_current) in self.dim.iter_mut().filter(|(_, is_current)| *is_current) {
            *is_current = new.remove(&*row);
        }
        self.dim.extend(new.into_iter().map(|row| (row.clone(), true)));
    }

    /// The count of rows in `a` and in `b`.
    pub fn sizes(&self) -> [i64; 2] {
        [self.a.len() as i64, self.b.len() as i64]
    }

    /// Says how the database differs, if it does.
    pub fn difference(&self, sandbox: &Sandbox) -> Option<String> {
        let line = |(id, note): (&usize, &String)| format!("{id}|{note}");
        let mut expected: Vec<(&str, Vec<String>)> = vec![
            ("select id, note from a", self.a.iter().map(|(id, note)| line((id, note))).collect()),
            ("select id, note from b", self.b.iter().map(line).collect()),
        ];
        if !self.dim.is_empty() {
            let version = |((id, note), is_current): &(Row, bool)| format!("{id}|{note}|{}", u8::from(*is_current));
            let query =
                "select id, note, case when valid_to = (select max(valid_to) from dim) then 1 else 0 end from dim";
            expected.push((query, self.dim.iter().map(version).collect()));
        }
        expected.into_iter().find_map(|(query, mut rows)| {
            let mut found = sandbox.db().query(query);
            found.sort();
            rows.sort();
            (found != rows).then(|| format!("{query} gives {} rows, unlike the model's {}", found.len(), rows.len()))
        })
    }
}
