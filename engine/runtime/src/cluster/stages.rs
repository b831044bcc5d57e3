//! Starting the stages that have boundaries within them: a shuffle, a merge, or a counterpart on other machines.

use arrow::array::RecordBatch;
use longshore_model::{Error, Result};

use super::{Crossing, Member};
use crate::flow::{Flow, Gate};
use crate::keys::Keys;
use crate::plan::PortId;
use crate::sorting::merged;
use crate::stages::{Operator, Port, Shuffle, StageRun, only};
use crate::task_group::TaskGroup;

impl Member {
    /// Starts the stage at `position`, which runs on this machine, once its task has come.
    pub fn start_stage(
        &self,
        position: usize,
        mut operator: Box<dyn Operator>,
        inputs: Vec<Flow>,
        mut run: StageRun,
    ) -> Result<Vec<Flow>> {
        let task_group = run.task_group.clone();
        if let Some(tasks) = &self.tasks {
            run.ticket = tasks.stage(position, &task_group.context)?;
        }
        let is_shuffled = self.has(Crossing::Shuffle { stage: position, input: 0 });
        let mut inputs = operator.before_shuffle(inputs, is_shuffled, &run)?;
        if is_shuffled {
            let shuffled = inputs.into_iter().zip(operator.shuffles()?).enumerate().map(|(input, (flow, shuffle))| {
                let flow = self.shuffle(Crossing::Shuffle { stage: position, input }, flow, shuffle, &task_group)?;
                Ok(flow.turn_by_turn(run.partitions, &task_group))
            });
            inputs = shuffled.collect::<Result<_>>()?;
        }
        if self.has(Crossing::Splits(position)) {
            inputs.push(
                self.received(Crossing::Splits(position), &task_group)?.turn_by_turn(run.partitions, &task_group),
            );
        }
        operator.start(inputs, run)
    }

    fn received(&self, crossing: Crossing, task_group: &TaskGroup) -> Result<Flow> {
        self.receive(crossing, task_group)?.ok_or_else(|| Error::internal("a boundary leads to another machine"))
    }

    /// The rows of this worker's keys, from all workers.
    fn shuffle(&self, crossing: Crossing, flow: Flow, shuffle: Shuffle, task_group: &TaskGroup) -> Result<Flow> {
        let Shuffle { narrowing, keys, .. } = shuffle;
        let narrowed = flow.map(|| {
            let narrowing = narrowing.clone();
            move |rows: RecordBatch| narrowing.narrow(&rows)
        });
        self.send(crossing, narrowed, Some(&keys), task_group)?;
        Ok(self.received(crossing, task_group)?.map(|| {
            let mut narrowing = narrowing.clone();
            move |rows: RecordBatch| narrowing.widen(&rows)
        }))
    }

    /// The rows of a port that is sorted on each worker, in key order on one of them. No key is on two workers.
    pub fn merge(&self, id: PortId, flow: Option<Flow>, port: &Port, task_group: &TaskGroup) -> Result<Option<Flow>> {
        let Some(gathered) = self.cross(Crossing::Merge(id), flow, task_group)? else { return Ok(None) };
        let keys = Keys::new(&port.sorted_by, &port.schema, task_group.context.zone)?;
        let runs = gathered.partitions.into_iter().map(|items| Flow { partitions: vec![items], in_turns: true });
        merged(runs, &keys, &port.schema, task_group).map(Flow::of).map(Some)
    }

    /// On the coordinator, for a source that the workers read.
    pub fn describe_splits(&self, position: usize, operator: Box<dyn Operator>, run: StageRun) -> Result<()> {
        let task_group = run.task_group.clone();
        self.send(Crossing::Splits(position), only(operator.start_counterpart(Vec::new(), run)?)?, None, &task_group)
    }

    /// On the coordinator, for a target that the workers write for. Its input ends only after those that are `judged`.
    pub fn start_target(
        &self,
        position: usize,
        operator: Box<dyn Operator>,
        judged: Vec<Gate>,
        run: StageRun,
    ) -> Result<Vec<Flow>> {
        let task_group = &run.task_group.clone();
        let unwritten = self.received(Crossing::Unwritten(position), task_group)?.ending_after(judged, task_group);
        let replies = self.received(Crossing::Replies(position), task_group)?;
        let mut flows = self.start_stage(position, operator, vec![unwritten, replies], run)?;
        let instructions = flows.pop().ok_or_else(|| Error::internal("a target gives no instructions"))?;
        self.send(Crossing::Instructions(position), instructions, None, task_group).map(|()| flows)
    }

    /// On a worker, for such a target. Gives the rejects that fail the job.
    pub fn start_writer(
        &self,
        position: usize,
        operator: Box<dyn Operator>,
        mut inputs: Vec<Flow>,
        run: StageRun,
    ) -> Result<Flow> {
        let task_group = &run.task_group.clone();
        inputs.push(self.received(Crossing::Instructions(position), task_group)?);
        let Ok::<[Flow; 3], _>([rejects, replies, unwritten]) = operator.start_counterpart(inputs, run)?.try_into()
        else {
            return Err(Error::internal("a worker that writes has not three outputs"));
        };
        self.send(Crossing::Replies(position), replies, None, task_group)?;
        self.send(Crossing::Unwritten(position), unwritten, None, task_group).map(|()| rejects)
    }
}
