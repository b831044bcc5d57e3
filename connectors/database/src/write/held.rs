//! A write by key that has to see all of its input before it sends a row.

use longshore_model::connector::TargetOutput;
use longshore_model::messages::Code;
use longshore_model::{Result, names};

use super::TableTarget;
use super::sync::Syncing;
use crate::keyed::{HeldInput, KeyedWrite};
use crate::load::Batches;
use crate::options::Duplicates;

impl TableTarget {
    pub(super) fn write_held(
        &self,
        write: &KeyedWrite,
        rule: Option<Duplicates>,
        input: &mut Batches<'_>,
        output: &mut dyn TargetOutput,
    ) -> Result<()> {
        let mut keys = self.sync.as_ref().map(Syncing::input_keys);
        let has_all_keys = self.sync.as_ref().is_some_and(Syncing::has_whole_input);
        let mut input = input.map(|batch| {
            let batch = batch?;
            keys.iter_mut().filter(|_| has_all_keys).try_for_each(|keys| keys.add(&batch.rows)).map(|()| batch)
        });
        let held = HeldInput::read(&mut input, rule, self.is_unordered, write, &self.writer, &self.encoding)?;
        if let Some(rule) = rule.filter(|_| held.duplicates() > 0) {
            self.report_duplicates(rule, held.duplicates(), output);
        }
        let send = |output: &mut dyn TargetOutput| {
            held.send(&self.shared, output, |rows, output| self.write_all(rows, output))
        };
        match self.sync.as_ref().zip(keys) {
            Some((sync, keys)) => sync.around(keys, &self.shared, output, send),
            None => send(output),
        }
    }

    fn report_duplicates(&self, rule: Duplicates, losers: u64, output: &mut dyn TargetOutput) {
        let stage = &self.writer.user.stage;
        let kept = if rule == Duplicates::Last { "last" } else { "first" };
        let warning = format!("{} had a duplicate key, and gave way to the {kept}", names::counted(losers, "row"));
        stage.context.warnings.add(&stage.name, Code::DuplicateKeys, warning);
        output.count("duplicates", losers);
    }
}
