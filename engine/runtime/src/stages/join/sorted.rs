//! The merge join: it goes through sorted inputs side by side, so that none has to fit in memory.

use std::sync::Arc;

use longshore_model::Result;
use longshore_model::connector::Discards;

use super::{JoinKind, JoinOperator};
use crate::sorting::{Cursor, Held, KeyRowsBuffer, Picks, SortedRows};
use crate::stages::Outputs;
use crate::stages::sides::Sides;

/// What an input has to do with one key.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Absent,
    Gives,
    Unmatched,
}

impl JoinKind {
    /// Marks the inputs that have the key, but whose rows are not kept.
    fn apply(self, roles: &mut [Role]) {
        let unmatched = match (self, roles.iter().rposition(|role| *role == Role::Absent)) {
            (Self::Inner, Some(_)) => roles.len(),
            (Self::Left, Some(_)) if roles[0] == Role::Absent => roles.len(),
            (Self::Right, Some(last)) => last,
            _ => 0,
        };
        roles[..unmatched].iter_mut().filter(|role| **role == Role::Gives).for_each(|role| *role = Role::Unmatched);
    }
}

impl JoinOperator {
    pub(super) fn merge_range(&self, range: Vec<SortedRows>, outputs: &mut Outputs) -> Result<()> {
        let mut cursors = self.sides.cursors(range)?;
        let mut stashes: Vec<_> = cursors.iter().map(|_| KeyRowsBuffer::new(&self.context)).collect();
        let mut rows = Rows { sides: &self.sides, picks: self.sides.picks(self.context.limits), outputs };
        let mut key = Vec::new();
        let mut roles = vec![Role::Absent; cursors.len()];
        while let Some(has_null) = Sides::next_key(&cursors, &mut key) {
            // Where NULL matches nothing, each input's rows of this key have a round of their own.
            let mut may_join = true;
            for (role, cursor) in roles.iter_mut().zip(&cursors) {
                *role = if may_join && cursor.key() == Some(&key) { Role::Gives } else { Role::Absent };
                may_join &= *role == Role::Absent || !has_null || self.options.nulls_match;
            }
            self.options.kind.apply(&mut roles);
            Self::join_key(&key, &roles, &mut cursors, &mut stashes, &mut rows)?;
        }
        rows.flush()
    }

    fn join_key(
        key: &[u8],
        roles: &[Role],
        cursors: &mut [Cursor],
        stashes: &mut [KeyRowsBuffer],
        rows: &mut Rows<'_>,
    ) -> Result<()> {
        let first = roles.iter().position(|role| *role == Role::Gives);
        for (side, (cursor, key_rows)) in cursors.iter_mut().zip(&mut *stashes).enumerate() {
            key_rows.clear();
            if roles[side] == Role::Gives && Some(side) != first {
                key_rows.fill(cursor, key)?;
            } else if roles[side] == Role::Unmatched {
                while let Some((_, unmatched)) = cursor.take_rows(key)? {
                    rows.outputs.filtered(unmatched.len() as u64);
                }
            }
        }
        let Some(first) = first else { return Ok(()) };
        // The first input's rows are gone through once, and so need no room.
        while let Some((held, own)) = cursors[first].take_rows(key)? {
            for row in own {
                rows.combine(&Chosen { side: first, held: &held, row, earlier: None }, stashes)?;
            }
        }
        Ok(())
    }
}

/// A row of one input, and those chosen from the inputs before it.
struct Chosen<'a> {
    side: usize,
    held: &'a Arc<Held>,
    row: usize,
    earlier: Option<&'a Self>,
}

struct Rows<'a> {
    sides: &'a Sides,
    picks: Vec<Picks>,
    outputs: &'a mut Outputs,
}

impl Rows<'_> {
    fn combine(&mut self, chosen: &Chosen<'_>, stashes: &[KeyRowsBuffer]) -> Result<()> {
        if let Some(side) = (chosen.side + 1..stashes.len()).find(|side| !stashes[*side].is_empty()) {
            return stashes[side]
                .each_row(|held, row| self.combine(&Chosen { side, held, row, earlier: Some(chosen) }, stashes));
        }
        let mut next = Some(chosen);
        let mut is_full = false;
        for (side, picks) in self.picks.iter_mut().enumerate().rev() {
            match next.filter(|own| own.side == side) {
                Some(own) => {
                    picks.push(own.held, own.row);
                    next = own.earlier;
                }
                None => picks.push_nulls(),
            }
            is_full |= picks.is_full();
        }
        if is_full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.outputs.rows(0, self.sides.take(&mut self.picks)?)
    }
}
