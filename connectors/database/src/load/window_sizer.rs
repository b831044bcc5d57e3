//! How many rows to send at once.

/// Every window costs a round trip, and a refused one costs its rows again. With a refusal every `gap` rows, the sum of
/// the two is least near a multiple of the square root of `gap`.
#[derive(Default)]
pub struct WindowSizer {
    /// The recent mean of the rows from one refusal to the next. `None` before the first.
    gap: Option<usize>,
    since_refusal: usize,
}

impl WindowSizer {
    pub fn window(&self) -> usize {
        self.gap.map_or(usize::MAX, |gap| {
            let gap = gap.max(self.since_refusal);
            gap.min(10 * gap.isqrt())
        })
    }

    pub fn accepted(&mut self, rows: usize) {
        self.since_refusal += rows;
    }

    pub fn refused(&mut self) {
        let latest = std::mem::take(&mut self.since_refusal) + 1;
        self.gap = Some(self.gap.map_or(latest, |gap| gap.midpoint(latest)));
    }
}
