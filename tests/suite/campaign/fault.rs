//! What can go wrong, and when.

use std::time::Duration;

use rand::Rng;
use rand::seq::IndexedRandom;

use super::relay::Commit;
use super::round::Rehearsal;
use super::trace::Call;
use super::workload::Workload;
use crate::harness::Profile;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    Terminate,
    /// That of the outputs, the history, the state, and a SQLite database.
    FullDisk,
    CutConnections,
    CrashServer,
    FullServerDisk,
    /// Every connection stays open and passes nothing on.
    StallConnections,
    /// The job is killed and its `LONGSHORE_HOME` goes, as with its container.
    LoseHome,
    /// The same job starts once more, on what is another host to it.
    SecondWriter,
    /// Its input is overwritten in place.
    ChangeSource,
}

impl Fault {
    const ALL: [Self; 10] = [
        Self::Kill,
        Self::Terminate,
        Self::FullDisk,
        Self::CutConnections,
        Self::CrashServer,
        Self::FullServerDisk,
        Self::StallConnections,
        Self::LoseHome,
        Self::SecondWriter,
        Self::ChangeSource,
    ];

    pub fn draw(profile: Profile, workload: &Workload, random: &mut impl Rng) -> Self {
        let possible: Vec<_> = Self::ALL.into_iter().filter(|fault| fault.can_strike(profile, workload)).collect();
        *possible.choose(random).unwrap()
    }

    fn can_strike(self, profile: Profile, workload: &Workload) -> bool {
        match self {
            Self::CutConnections | Self::CrashServer | Self::FullServerDisk | Self::StallConnections => {
                profile.server().is_some()
            }
            // Without `state`, the journal of what is switched off is in the home, and the manual says to keep that.
            Self::LoseHome => workload.name != "rebuild" || profile.atomic_emptying() != "clear",
            Self::ChangeSource => workload.reads_the_file(),
            Self::Kill | Self::Terminate | Self::FullDisk | Self::SecondWriter => true,
        }
    }
}

#[derive(Debug)]
pub enum Moment {
    Time(Duration),
    Commit(Commit),
    Call(Call),
}

impl Moment {
    pub fn draw(rehearsal: &Rehearsal, random: &mut impl Rng) -> Self {
        match random.random_range(0..3) {
            0 => Self::Time(rehearsal.time.mul_f64(random.random())),
            1 if rehearsal.commits > 0 => Self::Commit(Commit {
                number: random.random_range(1..=rehearsal.commits),
                is_answered: random.random(),
            }),
            _ => Self::Call(rehearsal.calls.choose(random).unwrap().clone()),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Time(_) => "at a random time",
            Self::Commit(_) => "at a COMMIT",
            Self::Call(_) => "at a step on the disk",
        }
    }
}
