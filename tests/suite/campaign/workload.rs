//! The jobs that faults strike. Each has run once, on the rows of the night before.

use std::os::unix::fs::FileExt;

use super::model::{Effect, Model, Row};
use crate::harness::database::oracle_is_emulated;
use crate::harness::{Profile, Sandbox};

pub struct Workload {
    pub name: &'static str,
    effect: Effect,
    /// With `$IN` for the stage `rows`, which reads the night's file, and `$TO` for the start of a target.
    pub job: &'static str,
    /// Whether a second run on the same input would add the rows again.
    pub appends: bool,
}

/// One row in 200 breaks the CHECK of `b`.
const TABLES: &str = "
    create table a (id integer, note varchar(300), constraint positive check (id > 0));
    create index a_id on a (id);
    create table b (id integer primary key, note varchar(300), constraint sound check (note <> 'bad'))";

pub const WORKLOADS: [Workload; 11] = [
    Workload {
        name: "swap",
        effect: Model::reload_both,
        job: "stages:
  $IN
  a: {$TO, table: a, mode: truncate, route: staged}
  b: {$TO, table: b, mode: truncate, route: staged}
  bad: {type: write_file, input: b.rejects, path: bad.csv, drop: [reject_reason]}",
        appends: false,
    },
    Workload {
        name: "refresh",
        effect: Model::reload_both,
        job: "stages:
  $IN
  a: {$TO, table: a, mode: clear}
  b: {$TO, table: b, mode: clear}
  bad: {type: write_file, input: b.rejects, path: bad.csv, drop: [reject_reason]}
  out: {type: write_file, input: rows, path: out.csv}",
        appends: false,
    },
    Workload { name: "append", effect: Model::append, job: "stages:\n  $IN\n  a: {$TO, table: a}", appends: true },
    Workload {
        name: "upsert",
        effect: Model::upsert,
        job: "stages:
  $IN
  b: {$TO, table: b, method: upsert}
  bad: {type: write_file, input: b.rejects, path: bad.csv, drop: [reject_reason]}",
        appends: false,
    },
    Workload {
        name: "rebuild",
        effect: Model::reload,
        job: "stages:\n  $IN\n  a: {$TO, table: a, mode: clear, indexes: rebuild, constraints: disable}",
        appends: false,
    },
    Workload {
        name: "dimension",
        effect: Model::keep_history,
        job: "stages:
  $IN
  dim:
    {type: scd, input: rows, db: dw, table: dim, keys: [id], surrogate_key: sk, type2: [note], on_absent: expire,
     as_of: \"StringToDate('$DAY')\"}
  out: {type: write_file, input: dim, path: out.csv}",
        appends: false,
    },
    Workload {
        name: "incremental",
        effect: Model::append_new,
        job: "stages:\n  rows: {type: read_db, db: dw, table: b, incremental: {column: id}}\n  a: {$TO, table: a}",
        appends: false,
    },
    Workload {
        name: "incremental with state",
        effect: Model::append_new,
        job: "state: dw\nstages:\n  rows: {type: read_db, db: dw, table: b, incremental: {column: id}}\n  a: {$TO, table: a}",
        appends: false,
    },
    Workload {
        name: "rebuild with state",
        effect: Model::reload,
        job: "state: dw\nstages:\n  $IN\n  a: {$TO, table: a, mode: clear, indexes: rebuild, constraints: disable}",
        appends: false,
    },
    Workload {
        name: "extract",
        effect: Model::leave,
        job: "stages:\n  rows: {type: read_db, db: dw, table: b, split_by: id}\n  out: {type: write_file, input: rows, path: out.csv}",
        appends: false,
    },
    Workload {
        name: "sequence",
        effect: Model::append_and_upsert,
        job: "steps:
  a: {type: job, path: a.yaml}
  b: {type: job, path: b.yaml, after: [a]}
  out: {type: job, path: out.yaml, after: [b]}",
        appends: true,
    },
];

/// Each step has the name of its one target.
const STEPS: [(&str, &str); 3] = [
    ("a.yaml", "stages:\n  $IN\n  a: {$TO, table: a}"),
    (
        "b.yaml",
        "stages:\n  $IN\n  b: {$TO, table: b, method: upsert, max_rejects: 9}\n  bad: {type: peek, input: b.rejects}",
    ),
    (
        "out.yaml",
        "stages:\n  rows: {type: read_db, db: dw, table: a}\n  out: {type: write_file, input: rows, path: out.csv}",
    ),
];

impl Workload {
    pub fn is_sequence(&self) -> bool {
        self.job.starts_with("steps:")
    }

    /// The emulator cannot switch an index off.
    pub fn runs_on(&self, profile: Profile) -> bool {
        !(self.job.contains("rebuild") && profile == Profile::Oracle && oracle_is_emulated())
            && (profile == Profile::Postgres || !self.is_staged())
    }

    pub fn is_staged(&self) -> bool {
        self.job.contains("route: staged")
    }

    pub fn has_state(&self) -> bool {
        self.job.starts_with("state:")
    }

    pub fn reads_the_file(&self) -> bool {
        self.job.contains("$IN")
    }

    pub fn prepare(&self, sandbox: &Sandbox) {
        sandbox.db().execute(TABLES);
        self.bring(sandbox, 1);
        sandbox.run("run job.yaml").succeeds();
        self.bring(sandbox, 2);
    }

    /// The tables after the first night, and then a run on each of `inputs`.
    pub fn model(&self, inputs: &[Vec<Row>]) -> Model {
        let mut model = Model::default();
        for (night, runs) in [(1, &[rows_of(1)][..]), (2, inputs)] {
            if self.job.contains("read_db") {
                model.fill_source(&rows_of(night));
            }
            runs.iter().for_each(|rows| (self.effect)(&mut model, rows));
        }
        model
    }

    fn bring(&self, sandbox: &Sandbox, night: usize) {
        for (name, text) in [("job.yaml", self.job)].into_iter().chain(STEPS) {
            let text = text
                .replace("$IN", "rows: {type: read_file, path: in.csv, columns: {id: integer, note: 'varchar(300)'}}")
                .replace("$TO", "type: write_db, input: rows, db: dw")
                .replace("$DAY", &format!("2026-01-0{night}"));
            sandbox.write(name, &text);
        }
        sandbox.write("in.csv", &csv(&rows_of(night)));
        if self.job.contains("read_db") {
            sandbox.run("copy in.csv dw --table b --method insert_new --rejects /dev/null").succeeds();
        }
    }
}

pub fn rows_of(night: usize) -> Vec<Row> {
    let note = |id: usize| if id % 200 == 150 { "bad".to_owned() } else { format!("{:n>200}", id % 3 * night) };
    (if night == 1 { 1..=200 } else { 101..=600 }).map(|id| (id, note(id))).collect()
}

/// The second night's rows with other notes of the same length.
pub fn corrected_rows() -> Vec<Row> {
    rows_of(2).into_iter().map(|(id, note)| (id, note.replace('n', "c"))).collect()
}

/// Overwrites the night's file in place, so that a reader which is under way would get some rows of each version.
pub fn overwrite(sandbox: &Sandbox, rows: &[Row]) {
    let file = std::fs::File::options().write(true).open(sandbox.path("in.csv")).unwrap();
    file.write_all_at(csv(rows).as_bytes(), 0).unwrap();
}

fn csv(rows: &[Row]) -> String {
    rows.iter().fold("id,note\n".to_owned(), |text, (id, note)| text + &format!("{id},{note}\n"))
}
