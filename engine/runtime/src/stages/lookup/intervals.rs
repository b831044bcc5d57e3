//! An index of intervals: a k-d tree over their starts and ends.
//!
//! The tree is a list whose middle is its root, and each half is a subtree, divided by
//! start and by end in turn. A root knows the lowest start and the highest end below it, so a search passes over the
//! subtrees that cannot match. It also knows which interval below it comes first, so a search for only the first matches
//! passes over most of those that do. Where few intervals overlap that takes log n steps, and at worst about √n.

use std::cmp::{max_by_key, min_by_key};

/// The two ends of one.
pub type Ends = [Box<[u8]>; 2];

/// What a row of the input looks for.
#[derive(Clone, Copy)]
pub struct RangeProbe<'a> {
    pub ends: [&'a [u8]; 2],
    /// Whether an interval may start at its high end, and whether it may end at its low one.
    pub touches: [bool; 2],
}

impl RangeProbe<'_> {
    pub fn overlaps(&self, start: &[u8], end: &[u8]) -> bool {
        let is_before = |a: &[u8], b: &[u8], may_touch: bool| if may_touch { a <= b } else { a < b };
        is_before(start, self.ends[1], self.touches[0]) && is_before(self.ends[0], end, self.touches[1])
    }
}

/// The intervals by their numbers.
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    pub ends: &'a [Ends],
    /// The lower rank comes first. Without ranks, the lower number does.
    pub ranks: &'a [u64],
}

impl Entries<'_> {
    fn end(&self, number: u32, which: usize) -> &[u8] {
        &self.ends[number as usize][which]
    }

    fn place(&self, number: u32) -> (u64, u32) {
        (self.ranks.get(number as usize).copied().unwrap_or(0), number)
    }
}

/// Each field is the number of an interval.
#[derive(Clone, Copy)]
struct Node {
    own: u32,
    lowest_start: u32,
    highest_end: u32,
    first: u32,
}

pub struct Intervals(Vec<Node>);

impl Intervals {
    pub fn new(entries: Entries<'_>) -> Self {
        let leaf = |own| Node { own, lowest_start: own, highest_end: own, first: own };
        let mut nodes: Vec<_> = (0..entries.ends.len() as u32).map(leaf).collect();
        build(&mut nodes, 0, entries);
        Self(nodes)
    }

    /// Puts the first intervals that overlap `sought` into `found`, in their order: all, or else up to two.
    pub fn find(&self, entries: Entries<'_>, sought: RangeProbe<'_>, wants_all: bool, found: &mut Vec<u32>) {
        let most = if wants_all { usize::MAX } else { 2 };
        Search { entries, sought, most, found }.visit(&self.0);
        found.sort_unstable_by_key(|number| entries.place(*number));
    }
}

/// Makes a tree of `nodes`, divided first by the end `which`, and returns its root.
fn build(nodes: &mut [Node], which: usize, entries: Entries<'_>) -> Option<Node> {
    if nodes.is_empty() {
        return None;
    }
    let compare = |a: &Node, b: &Node| entries.end(a.own, which).cmp(entries.end(b.own, which));
    let (below, root, above) = nodes.select_nth_unstable_by(nodes.len() / 2, compare);
    for child in [build(below, 1 - which, entries), build(above, 1 - which, entries)].into_iter().flatten() {
        root.lowest_start = min_by_key(root.lowest_start, child.lowest_start, |number| entries.end(*number, 0));
        root.highest_end = max_by_key(root.highest_end, child.highest_end, |number| entries.end(*number, 1));
        root.first = min_by_key(root.first, child.first, |number| entries.place(*number));
    }
    Some(*root)
}

struct Search<'a> {
    entries: Entries<'a>,
    sought: RangeProbe<'a>,
    most: usize,
    /// Once it has `most`, they are in their order.
    found: &'a mut Vec<u32>,
}

impl Search<'_> {
    fn visit(&mut self, tree: &[Node]) {
        let Some(root) = root_of(tree) else { return };
        let entries = self.entries;
        let may_match = self.sought.overlaps(entries.end(root.lowest_start, 0), entries.end(root.highest_end, 1));
        if !may_match || self.is_too_late(root.first) {
            return;
        }
        if self.sought.overlaps(entries.end(root.own, 0), entries.end(root.own, 1)) && !self.is_too_late(root.own) {
            self.found.truncate(self.most - 1);
            self.found.push(root.own);
            if self.found.len() == self.most {
                self.found.sort_unstable_by_key(|number| entries.place(*number));
            }
        }
        // The half with the earlier interval goes first, since what it finds may rule out the other.
        let mut halves = [&tree[..tree.len() / 2], &tree[tree.len() / 2 + 1..]];
        halves.sort_by_key(|half| root_of(half).map(|root| entries.place(root.first)));
        for half in halves {
            self.visit(half);
        }
    }

    fn is_too_late(&self, number: u32) -> bool {
        self.found.get(self.most - 1).is_some_and(|last| self.entries.place(*last) < self.entries.place(number))
    }
}

fn root_of(tree: &[Node]) -> Option<&Node> {
    tree.get(tree.len() / 2)
}

#[cfg(test)]
mod tests {
    use longshore_fuzz::search;
    use proptest::collection::vec;
    use proptest::prelude::any;

    use super::*;

    #[test]
    fn it_finds_what_a_look_at_each_interval_does() {
        let inputs = (vec((0..40_u8, 0..40_u8, 0..9_u64), 0..90), [0..40_u8, 0..40_u8], any::<[bool; 3]>());
        search(2000, inputs, |(intervals, [low, high], [low_touches, high_touches, has_ranks])| {
            let ends: Vec<Ends> = intervals.iter().map(|(start, end, _)| [[*start].into(), [*end].into()]).collect();
            let ranks: Vec<_> = intervals.iter().map(|(.., rank)| *rank).filter(|_| has_ranks).collect();
            let entries = Entries { ends: &ends, ranks: &ranks };
            let index = Intervals::new(entries);
            let sought = RangeProbe { ends: [&[low], &[high]], touches: [low_touches, high_touches] };
            for wants_all in [true, false] {
                let matches = |number: &u32| sought.overlaps(entries.end(*number, 0), entries.end(*number, 1));
                let mut expected: Vec<_> = (0..ends.len() as u32).filter(matches).collect();
                expected.sort_by_key(|number| entries.place(*number));
                expected.truncate(if wants_all { usize::MAX } else { 2 });
                let mut found = Vec::new();
                index.find(entries, sought, wants_all, &mut found);
                assert_eq!(found, expected);
            }
        });
    }
}
