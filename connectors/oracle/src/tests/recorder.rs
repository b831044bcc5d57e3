//! A server that writes down what it is sent, and answers queries from a script.

use std::collections::HashSet;
use std::sync::Arc;

use longshore_database::driver::{Address, Database, Driver};
use longshore_model::context::Context;
use parking_lot::Mutex;

use crate::database::OracleDatabase;
use crate::link::{Cells, Described, Failure, Link, Quirks, Value};

#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    log: Vec<String>,
    /// The rows for a query that has these words. The latest that fits is taken.
    answers: Vec<(&'static str, &'static [&'static str])>,
    /// The error for a statement that has these words.
    failures: Vec<(&'static str, u32)>,
    /// The error for the next statement that has these words.
    single_failure: Option<(&'static str, u32)>,
    /// Once a connection is lost, all are.
    is_down: bool,
    /// The last part of the name of each index and constraint that is off.
    off: HashSet<String>,
}

impl Recorder {
    /// A row has `|` between its values.
    pub fn answer(&self, words: &'static str, rows: &'static [&'static str]) {
        self.0.lock().answers.push((words, rows));
    }

    pub fn fail(&self, words: &'static str, code: u32) {
        self.0.lock().failures.push((words, code));
    }

    pub fn fail_once(&self, words: &'static str, code: u32) {
        self.0.lock().single_failure = Some((words, code));
    }

    pub fn mend(&self) {
        let mut state = self.0.lock();
        (state.failures, state.is_down) = (Vec::new(), false);
    }

    /// The statements since the last call that start with one of these words.
    pub fn take(&self, starts: &[&str]) -> Vec<String> {
        let log = std::mem::take(&mut self.0.lock().log);
        log.into_iter().filter(|sql| starts.iter().any(|start| sql.starts_with(start))).collect()
    }

    fn receive(&self, sql: &str) -> Result<(), Failure> {
        let mut state = self.0.lock();
        if state.is_down {
            return Err(Failure::Network("the server is gone".into()));
        }
        state.log.push(sql.to_owned());
        let fits = |(words, _): &(&str, u32)| sql.contains(words);
        let single = state.single_failure.take_if(|failure| fits(failure));
        let Some((_, code)) = single.or(state.failures.iter().copied().find(fits)) else { return Ok(()) };
        let failure = Failure::Server(code, format!("ORA-{code:05}"));
        state.is_down = failure.is_unreachable();
        Err(failure)
    }
}

impl Driver for Recorder {
    fn prefixes(&self) -> &'static [&'static str] {
        &[crate::url::PREFIX]
    }

    fn open(&self, address: Address<'_>, context: &Arc<Context>) -> longshore_model::Result<Arc<dyn Database>> {
        let server = self.clone();
        OracleDatabase::open(super::URL.to_owned(), None, &address.timeouts, context, move || {
            Ok(Box::new(server.clone()))
        })
    }
}

impl Link for Recorder {
    fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        self.receive(sql)?;
        let (name, is_off) = match sql.split([' ', '.']).collect::<Vec<_>>()[..] {
            ["ALTER", "INDEX", _, name, .., last] => (name, last == "UNUSABLE"),
            ["ALTER", "TABLE", .., how, "CONSTRAINT", name] => (name, how != "VALIDATE"),
            _ => return Ok(()),
        };
        let off = &mut self.0.lock().off;
        let name = name.to_uppercase();
        _ = if is_off { off.insert(name) } else { off.remove(&name) };
        Ok(())
    }

    fn execute_array(&mut self, sql: &str, values: &[Value<'_>], width: usize) -> Result<u64, Failure> {
        self.0.lock().log.push(format!("BOUND {values:?}"));
        self.receive(sql).map(|()| (values.len() / width) as u64)
    }

    fn describe(&mut self, sql: &str) -> Result<Vec<Described>, Failure> {
        self.receive(sql).map(|()| Vec::new())
    }

    fn query(&mut self, sql: &str, _: &[Value<'_>], _: u32, cell: &mut Cells<'_>) -> Result<(), Failure> {
        self.receive(sql)?;
        let state = self.0.lock();
        let is_off = sql.contains("'DISABLED'") && state.off.iter().any(|name| sql.contains(&format!("'{name}'")));
        let scripted = state.answers.iter().rev().find(|(words, _)| sql.contains(words)).map(|(_, rows)| *rows);
        drop(state);
        let mut values =
            if is_off { &["1"] } else { scripted.unwrap_or_default() }.iter().flat_map(|row| row.split('|'));
        Ok(values.try_for_each(|value| cell(Some(value.as_bytes()).filter(|value| !value.is_empty())))?)
    }

    fn commit(&mut self) -> Result<(), Failure> {
        self.receive("COMMIT")
    }

    fn roll_back(&mut self) -> Result<(), Failure> {
        self.receive("ROLLBACK")
    }

    fn version(&self) -> Result<(u32, u32), Failure> {
        Ok((19, 0))
    }

    fn driver(&self) -> Result<String, Failure> {
        Ok("a recorder".to_owned())
    }

    fn quirks(&self) -> Quirks {
        Quirks { has_costly_replies: true, reads_only_utf16: true }
    }
}
