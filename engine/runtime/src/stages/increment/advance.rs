//! Where the watermark moves to, and which of the delivered rows the next run must know again.

use super::fingerprint::Collected;

/// A value of the watermark's column. Points compare as the values do.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub key: Vec<u8>,
    pub text: String,
}

/// The value from which the next run reads. `None` is where the first run started, below all others.
pub type Start = Option<Point>;

#[derive(Default)]
pub struct Advance {
    /// The stored watermark, until a row is above it.
    pub highest: Option<Point>,
    /// Set where other sessions may yet commit rows from there on.
    pub hold: Option<Start>,
    /// The rows from the hold on.
    pub held: Collected,
    /// The rows at the highest value, while that is below the hold.
    pub top: Collected,
}

impl Advance {
    pub fn is_held(hold: &Option<Start>, key: &[u8]) -> bool {
        hold.as_ref().is_some_and(|start| start.as_ref().is_none_or(|start| key >= start.key.as_slice()))
    }

    /// Notes a batch's greatest value. Returns whether no batch has had a greater one.
    pub fn reach(&mut self, point: &Point) -> bool {
        if self.highest.as_ref().is_none_or(|highest| point.key > highest.key) {
            self.highest = Some(point.clone());
            self.top = Collected::default();
        }
        self.is_highest(point)
    }

    pub fn is_highest(&self, point: &Point) -> bool {
        self.highest.as_ref().is_some_and(|highest| highest.key == point.key)
    }

    /// Where the next run starts, and the rows from there on.
    pub fn next_start(&mut self) -> (Start, &mut Collected) {
        match &self.highest {
            Some(highest) if Self::is_held(&self.hold, &highest.key) => (self.hold.clone().flatten(), &mut self.held),
            highest => (highest.clone(), &mut self.top),
        }
    }
}
