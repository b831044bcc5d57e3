//! One run of a workload, clean or with a fault, on disks and a server that only the campaign uses.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::disk::Disk;
use super::fault::{Fault, Moment};
use super::relay::Relay;
use super::rerun::rerun;
use super::targets::{Judge, Targets, is_staging_table};
use super::trace::{Call, Trace};
use super::watcher::Watcher;
use super::workload::{Workload, corrected_rows, overwrite, rows_of};
use crate::harness::process::{Outcome, Running};
use crate::harness::sandbox::files_under;
use crate::harness::{Profile, Sandbox, wait_until};

const BINARY: &str = env!("CARGO_BIN_EXE_longshore");
const RUN: &str = "run job.yaml --partitions 2 --spill-dir .home";
/// MariaDB waits for room on its disk.
const LONGEST_SHORTAGE: Duration = Duration::from_secs(3);

/// How long a second run may go ahead while the first is held at its COMMIT.
const HEAD_START: Duration = Duration::from_secs(1);

pub struct Ground {
    profile: Profile,
    disk: Disk,
    server_disk: Disk,
}

/// What a clean run does.
pub struct Rehearsal {
    old: Targets,
    new: Targets,
    pub time: Duration,
    pub commits: usize,
    pub calls: Vec<Call>,
}

impl Ground {
    pub fn new(profile: Profile) -> Self {
        let ground = Self { profile, disk: Disk::new(), server_disk: Disk::new() };
        profile.server().inspect(|server| server.start_to_be_crashed(ground.server_disk.path()));
        ground
    }

    pub fn rehearse(&self, workload: &Workload) -> Rehearsal {
        let ((sandbox, relay), trace) = (self.prepare(workload), Trace::new());
        let old = Targets::of(&sandbox, workload);
        let started = Instant::now();
        assert_eq!(workload.model(&[]).difference(&sandbox), None, "before {}", workload.name);
        sandbox.spawn(trace.around(BINARY, None), RUN).wait().succeeds();
        let time = started.elapsed();
        wait_until_all_is_quiet(&sandbox, &relay);
        let new = Targets::of(&sandbox, workload);
        let commits = relay.commits();
        let calls = trace.calls();
        assert_eq!(workload.model(&[rows_of(2)]).difference(&sandbox), None, "after {}", workload.name);
        assert!(!new.changed(&old, &new).is_empty(), "{} changes nothing", workload.name);
        let must_commit = self.profile.server().is_some() && workload.job.contains("$TO");
        assert!(commits > 0 || !must_commit, "no COMMIT of {} was seen", workload.name);
        Rehearsal { old, new, time, commits, calls }
    }

    /// Says how the job ended, unless that was before the moment.
    pub fn play(&self, workload: &Workload, rehearsal: &Rehearsal, fault: Fault, moment: &Moment) -> Option<String> {
        let ((sandbox, relay), trace, Rehearsal { old, new, .. }) = (self.prepare(workload), Trace::new(), rehearsal);
        let mut command = Command::new(BINARY);
        if fault == Fault::StallConnections {
            sandbox.set_env("LONGSHORE_SILENCE_TIMEOUT", "2s");
        }
        match moment {
            Moment::Time(_) => {}
            Moment::Commit(commit) => relay.watch(Some(*commit)),
            Moment::Call(call) => command = trace.around(BINARY, Some(call)),
        }
        let watcher = workload.is_staged().then(|| Watcher::start(&sandbox));
        let mut job = sandbox.spawn(command, RUN);
        let started = Instant::now();
        let has_come = || match moment {
            Moment::Time(time) => started.elapsed() > *time,
            Moment::Commit(_) => relay.is_holding(),
            Moment::Call(_) => trace.has_paused(),
        };
        wait_until("the moment comes", || has_come() || job.has_ended());
        if job.has_ended() {
            job.wait().succeeds();
            return None;
        }
        if fault == Fault::SecondWriter {
            return Some(ending_of(&race(&sandbox, workload, rehearsal, job, &relay)));
        }
        self.strike(fault, &sandbox, &mut job, &relay);
        let outcome = job.wait();
        if fault == Fault::StallConnections {
            wait_until_its_processes_have_ended(&sandbox);
            relay.cut();
            sandbox.set_env("LONGSHORE_SILENCE_TIMEOUT", "2m");
        }
        wait_until_all_is_quiet(&sandbox, &relay);
        self.heal(fault);
        sandbox.db().reconnect();

        if fault == Fault::LoseHome {
            fs::remove_dir_all(sandbox.path(".home")).unwrap();
            fs::create_dir(sandbox.path(".home")).unwrap();
            // The record that would lead `clean` to an unfinished output has gone with the home.
            for name in sandbox.files().iter().filter(|name| name.starts_with(".longshore-")) {
                fs::remove_file(sandbox.path(name)).unwrap();
            }
        }
        if fault == Fault::ChangeSource {
            // A run that opened the file after the change has rightly loaded the other version, whole.
            if outcome.status.success() && workload.model(&[corrected_rows()]).difference(&sandbox).is_none() {
                return Some(ending_of(&outcome));
            }
            overwrite(&sandbox, &rows_of(2));
        }

        let found = Targets::of(&sandbox, workload);
        Judge { old, new, profile: self.profile, is_sequence: workload.is_sequence() }.hear(&outcome, &found);
        rerun(&sandbox, workload, &outcome, &found.changed(old, new));
        assert_eq!(&Targets::of(&sandbox, workload), new, "after the rerun of\n{outcome}");
        assert_eq!(workload.model(&[rows_of(2)]).difference(&sandbox), None, "after the rerun of\n{outcome}");
        assert_no_password_is_stored(&sandbox);
        assert!(!sandbox.db().tables().iter().any(|name| is_staging_table(name)), "a staging table is left\n{outcome}");
        if let Some(watcher) = watcher {
            watcher.assert_it_saw_only(&[workload.model(&[]), workload.model(&[rows_of(2)])]);
        }
        Some(ending_of(&outcome))
    }

    /// The job reaches its database through the relay, if that has a server.
    fn prepare(&self, workload: &Workload) -> (Sandbox, Relay) {
        let port = self.profile.server().map_or(0, |server| server.port());
        let sandbox = Sandbox::within(self.disk.path(), Some(self.profile));
        let relay = Relay::start(port);
        let url = (sandbox.expand("$DB"))
            .replace(&format!(":{port}/"), &format!(":{}/", relay.port))
            .replace(&format!("Port={port};"), &format!("Port={};", relay.port));
        sandbox.write("connections.yaml", &format!("dw: '{url}{}'", self.profile.without_tls()));
        workload.prepare(&sandbox);
        relay.watch(None);
        (sandbox, relay)
    }

    fn strike(&self, fault: Fault, sandbox: &Sandbox, job: &mut Running, relay: &Relay) {
        match fault {
            Fault::Kill | Fault::LoseHome => job.signal(Signal::KILL),
            Fault::Terminate => job.signal(Signal::TERM),
            Fault::FullDisk => self.disk.fill(),
            Fault::CutConnections => relay.cut(),
            Fault::CrashServer => {
                // An answer that is held is lost with the server.
                relay.cut();
                self.restart();
            }
            Fault::FullServerDisk => self.server_disk.fill(),
            Fault::StallConnections => relay.stall(),
            Fault::ChangeSource => overwrite(sandbox, &corrected_rows()),
            Fault::SecondWriter => unreachable!("it is a race, and not a blow"),
        }
        relay.release();
        if fault == Fault::FullServerDisk {
            let started = Instant::now();
            while !job.has_ended() && started.elapsed() < LONGEST_SHORTAGE {
                sleep(Duration::from_millis(10));
            }
            self.server_disk.make_room();
            self.restart();
        }
    }

    pub fn heal(&self, fault: Fault) {
        if fault == Fault::FullDisk {
            self.disk.make_room();
        }
    }

    fn restart(&self) {
        self.profile.server().unwrap().crash_and_restart();
    }
}

fn ending_of(outcome: &Outcome) -> String {
    outcome.status.code().map_or_else(|| "killed".to_owned(), |status| format!("exit {status}"))
}

/// Starts the job a second time beside `first`. The tables must be as if those that succeed had run one after the other.
fn race(sandbox: &Sandbox, workload: &Workload, rehearsal: &Rehearsal, first: Running, relay: &Relay) -> Outcome {
    // A sequence's runs are kept apart by their history, so those share a home.
    if !workload.is_sequence() {
        sandbox.set_env("LONGSHORE_HOME", ".home/second");
    }
    let mut second = sandbox.start(RUN);
    let started = Instant::now();
    while !second.has_ended() && started.elapsed() < HEAD_START {
        sleep(Duration::from_millis(10));
    }
    relay.release();
    let outcomes = [first.wait(), second.wait()];
    wait_until_all_is_quiet(sandbox, relay);
    let both = format!("{}\n{}", outcomes[0], outcomes[1]);
    let successes = outcomes.iter().filter(|outcome| outcome.exits(&[0, 1, 2]).status.success()).count();
    assert!(successes > 0, "neither run succeeded\n{both}");
    assert_eq!(workload.model(&vec![rows_of(2); successes]).difference(sandbox), None, "{both}");
    assert_eq!(Targets::of(sandbox, workload).guards(), rehearsal.new.guards(), "{both}");
    let [first, _] = outcomes;
    first
}

/// The server's work on a COMMIT outlives a killed job for a moment.
fn wait_until_all_is_quiet(sandbox: &Sandbox, relay: &Relay) {
    wait_until_its_processes_have_ended(sandbox);
    relay.wait_until_the_server_has_closed_all();
}

/// The jobs of a killed sequence outlive it for a moment.
fn wait_until_its_processes_have_ended(sandbox: &Sandbox) {
    let works_there =
        |process: fs::DirEntry| process.path().join("cwd").read_link().is_ok_and(|folder| folder == sandbox.path(""));
    wait_until("its processes have ended", || !fs::read_dir("/proc").unwrap().flatten().any(works_there));
}

fn assert_no_password_is_stored(sandbox: &Sandbox) {
    let password = sandbox.expand("$PASSWORD");
    for path in files_under(&sandbox.path(".home")) {
        assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(&password), "{path:?} has the password");
    }
}
