//! A target on the staged route whose rows the workers of a cluster [stage](crate::staging::on_workers).

use std::iter;

use longshore_model::connector::{Target, TargetOutput};
use longshore_model::distributed::{Distribution, Payload, TargetCoordinator, TargetWorkers};
use longshore_model::secret::holds_password;
use longshore_model::{Error, Result};

use super::TableTarget;
use super::staged::Staged;
use crate::catalog::ask;
use crate::load::Batches;
use crate::read::HOLDS_A_PASSWORD;
use crate::staging::on_workers::{Counts, HeldByWorkers, Instructions, Recall};
use crate::staging::{self, Filled, Held, HeldRows, InputRows, SMALL_INPUT};

impl TableTarget {
    pub(super) fn distribution_among(&self, workers: usize) -> Distribution {
        let stage = &self.writer.user.stage;
        let named = self.writer.connection.as_ref().and_then(|name| stage.context.connections.get(name));
        let is_small = stage.source_bytes.is_some_and(|bytes| bytes < SMALL_INPUT as u64);
        match self.writer.staged.get() {
            None => Distribution::Coordinator("on the direct route, one connection writes all rows"),
            Some(_) if self.raw_format.is_some() => Distribution::Coordinator("its rows come undecoded"),
            Some(route) if is_small && !route.is_forced => Distribution::Coordinator("the input is small"),
            Some(route) if route.most_writers < workers => {
                Distribution::Coordinator("it may have fewer writers than there are workers")
            }
            Some(_) if named.is_some_and(|named| holds_password(named.url.expose())) => HOLDS_A_PASSWORD,
            Some(_) => Distribution::EveryWorker,
        }
    }

    /// The coordinator's part.
    pub(super) fn publish_for_workers(
        self,
        workers: &mut dyn TargetWorkers,
        mut input: &mut Batches<'_>,
        output: &mut dyn TargetOutput,
    ) -> Result<()> {
        let route = self.writer.staged.get().ok_or_else(|| Error::internal("workers write on the direct route"))?;
        let Some(session) = route.create(&self.writer)? else {
            workers.enlist(None)?;
            let mut emptied = 0;
            self.write_unstaged(route, &mut self.counting_emptied(input, &mut emptied), false, output)?;
            self.warn_of_emptied(emptied);
            return Ok(());
        };
        let instructions = Instructions::new(route, workers.count(), self.writer.user.stage.source_bytes);
        if !workers.enlist(Some(Payload::of(&instructions)?))? {
            drop(session);
            route.discard();
            return self.write(input, output);
        }
        let counts = Counts::of_all(workers)?;
        self.warn_of_emptied(counts.emptied);
        let mut sessions = vec![session];
        let snapshots = route.commit_writers(&mut sessions, || {
            workers.tell_all(Payload::of(&())?)?;
            workers.hear_all().map(drop)
        })?;
        // The direct route has the guards against an empty input.
        if counts.rows == 0 {
            drop(sessions);
            route.discard();
            return self.write_unstaged(route, &mut iter::empty(), true, output);
        }
        let staged = Staged::new(Some(HeldByWorkers::new(route, workers, &mut input, counts)));
        self.publish(route, (sessions, snapshots), staged, &mut iter::empty(), output)
    }

    /// A worker's part.
    pub(super) fn stage_share(
        &self,
        instructions: Instructions,
        input: &mut Batches<'_>,
        coordinator: &mut dyn TargetCoordinator,
    ) -> Result<()> {
        let database = &self.writer.user.database;
        let stage = &self.writer.user.stage;
        let mut held = instructions.holds_input.then(|| Held::new(&stage.context));
        // The coordinator can stop staging when its disk fills, and send the rest directly. A worker cannot.
        if held.as_ref().is_some_and(|held| !held.has_room_for(instructions.share_bytes)) {
            return Err(stage.context.spill_error("its share would take over half of the free room"));
        }
        let writers = instructions.into_writers(database, self.encoding.columns())?;
        let mut session = database.begin()?;
        // The same URL may lead to another server from here, which has no table of this run's name.
        let probe = format!("SELECT 'x' FROM {} WHERE 1 = 0", database.dialect().table(&writers.staging.id));
        let _: Vec<[String; 1]> = ask(&mut *session, &probe)?;
        if !coordinator.agree()? {
            return Ok(());
        }

        let ordinals = coordinator.ordinals();
        let mut counts = Counts::default();
        let mut is_doomed = false;
        let settle = &mut |Filled { rows, faults, is_last }| {
            let position = counts.rows;
            counts.rows += rows.num_rows() as u64;
            counts.faulty += faults.len() as u64;
            counts.emptied += self.encoding.fit.count_emptied(&rows);
            is_doomed |= self.stops_early(&faults, is_last);
            match &mut held {
                _ if is_doomed => coordinator.rejected(faults.bad_rows(&rows, &self.reject_schema)?)?,
                Some(held) => held.push(rows, &faults)?,
                None => coordinator.send_back(faults.faulty_rows(&rows)?, position)?,
            }
            Ok(true)
        };
        let mut checked = input.map(self.rounding.checker(&**database));
        let sessions =
            staging::fill(&writers, session, (&mut checked, InputRows::Share(&ordinals)), &stage.context, settle)?;
        if is_doomed {
            return Ok(());
        }
        coordinator.tell(Payload::of(&counts)?)?;
        coordinator.hear()?.ok_or_else(Error::cancelled)?;
        sessions.into_iter().try_for_each(|mut session| staging::commit(&mut *session))?;
        coordinator.tell(Payload::of(&())?)?;

        let Some((recall, mut held)) = coordinator.hear()?.zip(held) else { return Ok(()) };
        let recall = recall.read()?;
        if let Recall::SetAside(suspects) = &recall {
            suspects
                .iter()
                .filter_map(|ordinal| ordinals.position_of(*ordinal))
                .try_for_each(|row| held.set_aside(row))?;
        }
        for batch in held.batches(matches!(recall, Recall::All))? {
            let (position, rows) = batch?;
            coordinator.send_back(rows, position)?;
        }
        Ok(())
    }
}
