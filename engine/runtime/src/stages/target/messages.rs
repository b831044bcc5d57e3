//! What a target and the workers that write for it tell each other, and the coordinator's side of that.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use futures::TryStreamExt;
use longshore_model::distributed::{Payload, TargetWorkers};
use longshore_model::{Column, DataType, Error, Result, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::flow::{Flow, Outlet, Stream, channel};
use crate::stages::StageRun;
use crate::task_group::wait;

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The coordinator's first. With `None`, the workers pass on all rows.
    Enlist(Option<Payload>),
    /// A worker's first: that it can write, or why it cannot.
    Ready(Result<()>),
    /// The coordinator's answer: whether all can.
    Agreed(bool),
    Connector(Payload),
    /// A worker's last: how many rows it has drawn, and not sent back.
    Kept(u64),
}

/// That of the rows in which messages travel.
pub fn message_schema() -> Result<SchemaRef> {
    Schema::new(vec![Column::new("message", DataType::Text)])
}

/// One machine's ends of both directions.
pub struct Messages {
    pub outgoing: Outlet<RecordBatch>,
    pub incoming: Stream<RecordBatch>,
}

impl Messages {
    /// With the flow of those that it sends.
    pub fn new(incoming: Flow, run: &StageRun) -> (Self, Flow) {
        let (outgoing, sent) = channel(&run.task_group.context);
        (Self { outgoing, incoming: incoming.collect() }, Flow::of(sent))
    }

    pub fn send(&self, message: &Message) -> Result<()> {
        let text = serde_json::to_string(message).map_err(Error::internal)?;
        wait(self.outgoing.send(message_schema()?.batch(vec![Arc::new(StringArray::from_iter_values([text]))])?))
    }

    pub fn receive(&mut self) -> Result<Option<Message>> {
        next(&mut self.incoming)
    }
}

pub fn next(incoming: &mut Stream<RecordBatch>) -> Result<Option<Message>> {
    let parse = |row: RecordBatch| serde_json::from_str(row.column(0).as_string::<i32>().value(0));
    wait(incoming.try_next())?.map(parse).transpose().map_err(Error::internal)
}

pub fn out_of_step() -> Error {
    Error::internal("a target and its workers are out of step")
}

/// The workers that write for a target.
pub struct Writers {
    messages: Messages,
    count: usize,
    kept: u64,
}

impl Writers {
    /// With the flow of their instructions.
    pub fn new(replies: Flow, run: &StageRun) -> (Self, Flow) {
        let (messages, instructions) = Messages::new(replies, run);
        (Self { messages, count: run.workers, kept: 0 }, instructions)
    }

    /// One message of each worker. A worker that has sent its own may end before the others have sent theirs.
    fn one_of_each(&mut self) -> Result<Vec<Message>> {
        let mut all = Vec::new();
        while all.len() < self.count {
            match self.messages.receive()?.ok_or_else(out_of_step)? {
                Message::Kept(rows) => self.kept += rows,
                message => all.push(message),
            }
        }
        Ok(all)
    }

    /// Lets the workers end, and returns how many rows they have kept.
    pub fn finish(self) -> Result<u64> {
        let Self { messages: Messages { outgoing, mut incoming }, mut kept, .. } = self;
        outgoing.finish();
        while let Some(message) = next(&mut incoming)? {
            let Message::Kept(rows) = message else { return Err(out_of_step()) };
            kept += rows;
        }
        Ok(kept)
    }
}

impl TargetWorkers for Writers {
    fn count(&self) -> usize {
        self.count
    }

    fn enlist(&mut self, instructions: Option<Payload>) -> Result<bool> {
        let is_asked = instructions.is_some();
        self.messages.send(&Message::Enlist(instructions))?;
        if !is_asked {
            return Ok(false);
        }
        let mut all_agree = true;
        for answer in self.one_of_each()? {
            let Message::Ready(readiness) = answer else { return Err(out_of_step()) };
            if let Err(cause) = readiness {
                tracing::debug!("a worker cannot write, so none does: {}", cause.message());
                all_agree = false;
            }
        }
        if all_agree {
            tracing::debug!("the workers write");
        }
        self.messages.send(&Message::Agreed(all_agree)).map(|()| all_agree)
    }

    fn tell_all(&mut self, payload: Payload) -> Result<()> {
        self.messages.send(&Message::Connector(payload))
    }

    fn hear_all(&mut self) -> Result<Vec<Payload>> {
        let payload =
            |message| if let Message::Connector(payload) = message { Ok(payload) } else { Err(out_of_step()) };
        self.one_of_each()?.into_iter().map(payload).collect()
    }
}
