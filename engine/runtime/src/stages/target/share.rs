//! A worker's part of a target: it writes its share of the rows, and leaves to the coordinator those that it cannot.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use longshore_model::connector::{Discards, Encoded, Target};
use longshore_model::distributed::{Ordinals, Payload, TargetCoordinator};
use longshore_model::{Error, Result, SchemaRef};

use super::messages::{Message, Messages, next, out_of_step};
use crate::flow::{Flow, Gate, Item, Outlet, Stream, channel};
use crate::stages::{Outputs, StageRun};
use crate::task_group::wait;

/// An ordinal has a row's place within its turn in the low bits, and the number of that turn among all workers' above them.
const ROW_BITS: u32 = 32;

/// `pieces` come with whether their link has an order. Gives the flows of the rejects, the replies and the unwritten rows.
pub fn start<T: Target>(
    target: T,
    (pieces, in_turns): (Stream<Item<Encoded<T::Piece>>>, bool),
    instructions: Flow,
    schema: &SchemaRef,
    run: StageRun,
) -> Result<Vec<Flow>> {
    let (worker, workers) = run.share();
    let (mut outputs, mut flows) = Outputs::of(&run, 1, false);
    let outputs = outputs.pop().ok_or_else(|| Error::internal("a target has no writer"))?;
    let (messages, replies) = Messages::new(instructions, &run);
    let (unwritten, rows) = channel(&run.task_group.context);
    // The coordinator takes no rows while it waits for replies.
    let has_written = Gate::default();
    let rows =
        Flow { partitions: vec![rows], in_turns }.held_in_turns_until(has_written.clone(), schema, &run.task_group);
    flows.extend([replies, rows]);

    let ordinals = Arc::<Ordinals>::default();
    let share = Share { worker: worker as u64, workers: workers as u64, ordinals };
    let mut input = Input { pieces, in_turns, share: share.clone(), turn: 0, rows_in_turn: 0, drawn: 0 };
    let mut coordinator =
        Coordinator { outputs, messages, unwritten, share, turn: 0, sent_back: 0, has_answered: false };
    run.task_group.spawn_writer(None, move || {
        let Some(Message::Enlist(instructions)) = coordinator.messages.receive()? else { return Err(out_of_step()) };
        match instructions.map(|instructions| target.write_share(&instructions, &mut input, &mut coordinator)) {
            Some(Err(cause)) if !coordinator.has_answered && !cause.is_cancelled() => {
                coordinator.answer(Err(cause))?;
            }
            outcome => outcome.unwrap_or(Ok(()))?,
        }
        has_written.open();
        coordinator.end(input)
    });
    Ok(flows)
}

#[derive(Clone)]
struct Share {
    worker: u64,
    workers: u64,
    ordinals: Arc<Ordinals>,
}

/// The pieces of this worker. It notes the ordinals of those that are drawn.
struct Input<Piece> {
    pieces: Stream<Item<Encoded<Piece>>>,
    in_turns: bool,
    share: Share,
    /// How many of this worker's turns have ended. Without an order, each batch counts as one.
    turn: u64,
    rows_in_turn: u64,
    drawn: u64,
}

impl<Piece> Input<Piece> {
    fn end_turn(&mut self) {
        self.turn += 1;
        self.rows_in_turn = 0;
    }

    fn draw(&mut self) -> Result<Option<Encoded<Piece>>> {
        let piece = loop {
            match wait(self.pieces.try_next())? {
                Some(Item::Rows(piece)) => break piece,
                Some(Item::EndOfTurn) => self.end_turn(),
                None => return Ok(None),
            }
        };
        let rows = piece.rows.num_rows() as u64;
        let Share { worker, workers, ordinals } = &self.share;
        let turn = self.turn * workers + worker;
        // An ordinal has to fit a signed column of 64 bits.
        if (self.rows_in_turn + rows) >> ROW_BITS > 0 || turn >> (i64::BITS - 1 - ROW_BITS) > 0 {
            return Err(Error::new("there are more rows than workers can number").help("set `sequential` on the stage"));
        }
        ordinals.push(turn << ROW_BITS | self.rows_in_turn, rows);
        self.rows_in_turn += rows;
        self.drawn += rows;
        if !self.in_turns {
            self.end_turn();
        }
        Ok(Some(piece))
    }
}

impl<Piece> Iterator for Input<Piece> {
    type Item = Result<Encoded<Piece>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.draw().transpose()
    }
}

struct Coordinator {
    outputs: Outputs,
    messages: Messages,
    unwritten: Outlet<Item>,
    share: Share,
    /// How many turns have ended on `unwritten`.
    turn: u64,
    sent_back: u64,
    has_answered: bool,
}

impl Coordinator {
    /// Says whether this worker can write, and returns whether all can.
    fn answer(&mut self, readiness: Result<()>) -> Result<bool> {
        self.has_answered = true;
        self.messages.send(&Message::Ready(readiness))?;
        if let Some(Message::Agreed(all_can)) = self.messages.receive()? { Ok(all_can) } else { Err(out_of_step()) }
    }

    fn skip_to(&mut self, turn: u64) -> Result<()> {
        while self.turn < turn {
            wait(self.unwritten.send(Item::EndOfTurn))?;
            self.turn += 1;
        }
        Ok(())
    }

    /// Passes on what is left of `input`, and waits for the coordinator's target to end.
    fn end<Piece>(mut self, mut input: Input<Piece>) -> Result<()> {
        self.skip_to(input.turn)?;
        self.outputs.close()?;
        self.messages.send(&Message::Kept(input.drawn - self.sent_back))?;
        let Messages { outgoing, mut incoming } = self.messages;
        outgoing.finish();
        while let Some(item) = wait(input.pieces.try_next())? {
            wait(self.unwritten.send(item.rows().map_or(Item::EndOfTurn, |piece| Item::Rows(piece.rows))))?;
        }
        self.unwritten.finish();
        next(&mut incoming)?.map_or(Ok(()), |_| Err(out_of_step()))
    }
}

impl Discards for Coordinator {
    fn rejected(&mut self, rows: RecordBatch) -> Result<()> {
        self.outputs.rejected(rows)
    }

    fn filtered(&mut self, count: u64) {
        self.outputs.filtered(count);
    }
}

impl TargetCoordinator for Coordinator {
    fn worker(&self) -> usize {
        self.share.worker as usize
    }

    fn agree(&mut self) -> Result<bool> {
        self.answer(Ok(()))
    }

    fn tell(&mut self, payload: Payload) -> Result<()> {
        self.messages.send(&Message::Connector(payload))
    }

    fn hear(&mut self) -> Result<Option<Payload>> {
        let payload =
            |message| if let Message::Connector(payload) = message { Ok(payload) } else { Err(out_of_step()) };
        self.messages.receive()?.map(payload).transpose()
    }

    fn ordinals(&self) -> Arc<Ordinals> {
        self.share.ordinals.clone()
    }

    fn send_back(&mut self, rows: RecordBatch, position: u64) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.skip_to((self.share.ordinals.ordinal_at(position)? >> ROW_BITS) / self.share.workers)?;
        self.sent_back += rows.num_rows() as u64;
        wait(self.unwritten.send(Item::Rows(rows)))
    }
}
