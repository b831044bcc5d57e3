//! Taking the partitions of an ordered flow in turn.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use futures::stream::{self, Fuse, StreamExt};
use longshore_model::Result;

use super::{Item, Stream};

/// What an item counts for beyond its rows, so that the count of small ones is bounded too.
const LEAST_ITEM_BYTES: usize = 64 << 10;

struct Partition<T> {
    rest: Fuse<Stream<Item<T>>>,
    /// What has been taken before its turn, each item with its size.
    early: VecDeque<(Result<Item<T>>, usize)>,
    early_bytes: usize,
}

impl<T> Partition<T> {
    fn read_ahead(&mut self, most: usize, bytes_of: fn(&T) -> usize, context: &mut Context<'_>) {
        while self.early_bytes < most
            && let Poll::Ready(Some(item)) = self.rest.poll_next_unpin(context)
        {
            let bytes = LEAST_ITEM_BYTES + if let Ok(Item::Rows(rows)) = &item { bytes_of(rows) } else { 0 };
            self.early_bytes += bytes;
            self.early.push_back((item, bytes));
        }
    }
}

/// While the partition whose turn it is has nothing, up to `ahead` bytes are taken from each of the others. So rows
/// pile up here only where the reader is faster than one partition.
pub fn in_turn<T: Send + 'static>(
    partitions: Vec<Stream<Item<T>>>,
    ahead: usize,
    bytes_of: fn(&T) -> usize,
) -> Stream<Item<T>> {
    let partition = |items: Stream<Item<T>>| Partition { rest: items.fuse(), early: VecDeque::new(), early_bytes: 0 };
    let mut partitions: VecDeque<_> = partitions.into_iter().map(partition).collect();
    let next = move |context: &mut Context<'_>| {
        while let Some(current) = partitions.front_mut() {
            let polled = match current.early.pop_front() {
                Some((item, bytes)) => {
                    current.early_bytes -= bytes;
                    Poll::Ready(Some(item))
                }
                None => current.rest.poll_next_unpin(context),
            };
            match polled {
                Poll::Ready(None) => {
                    partitions.pop_front();
                    continue;
                }
                Poll::Ready(Some(Ok(Item::EndOfTurn))) => partitions.rotate_left(1),
                Poll::Pending if ahead > 0 => {
                    partitions.iter_mut().skip(1).for_each(|later| later.read_ahead(ahead, bytes_of, context));
                }
                _ => {}
            }
            return polled;
        }
        Poll::Ready(None)
    };
    stream::poll_fn(next).boxed()
}
