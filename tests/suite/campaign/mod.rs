//! Seeded faults at the commit and at random times: the targets stay whole, and a rerun ends where a clean run does.

mod disk;
mod fault;
mod model;
mod relay;
mod rerun;
mod round;
mod targets;
mod trace;
mod watcher;
mod workload;

use std::collections::BTreeMap;
use std::env;
use std::process::Command;

use libtest_mimic::Trial;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use self::fault::{Fault, Moment};
use self::relay::Commit;
use self::round::Ground;
use self::workload::WORKLOADS;
use crate::harness::needs::trial;
use crate::harness::trials::{attempt, name_on};
use crate::harness::{Profile, need};

/// Set in the process that has its own servers to crash, and its own mounts.
const IS_APART: &str = "LONGSHORE_TEST_IS_APART";

/// These strike at a run's last COMMIT whatever is drawn, each with whether the server has had that.
const ALWAYS: [(&str, Fault, bool); 6] = [
    ("incremental", Fault::CrashServer, true),
    ("incremental", Fault::LoseHome, true),
    ("incremental with state", Fault::LoseHome, true),
    ("sequence", Fault::FullDisk, true),
    ("refresh", Fault::SecondWriter, false),
    ("append", Fault::StallConnections, false),
];

/// Each step of the staged route ends with a COMMIT, and these take turns to strike before and after each.
const AT_EACH_STEP: [Fault; 5] =
    [Fault::Kill, Fault::CutConnections, Fault::Terminate, Fault::CrashServer, Fault::LoseHome];

pub fn trials() -> Vec<Trial> {
    let on_profile = |profile| {
        let name = name_on("campaign", Some(profile));
        trial(name.clone(), move || match env::var_os(IS_APART) {
            Some(_) => attempt(|| campaign(profile)),
            None => attempt(|| run_apart(&name, profile)),
        })
    };
    // A variant with the driver of its base commits as that does, so a campaign of its own would only take time.
    let has_own_driver = |profile: &Profile| profile.base() == *profile || *profile == Profile::NativeMariadb;
    Profile::ALL.into_iter().filter(has_own_driver).map(on_profile).collect()
}

fn run_apart(name: &str, profile: Profile) {
    // The other process is root's, so what it needs is installed by this one.
    need("strace");
    need("privileges");
    profile.need_client();
    if let Some(server) = profile.server() {
        need(&format!("local_{}", server.name));
    }
    let mut words = vec!["unshare", "--mount"];
    if !rustix::process::geteuid().is_root() {
        words.splice(0..0, ["sudo", "--non-interactive", "--preserve-env"]);
    }
    let mut apart = Command::new(words[0]);
    apart.args(&words[1..]).arg(env::current_exe().unwrap()).args(["--exact", name]).env(IS_APART, "1");
    apart.env("LONGSHORE_TEST_SERVERS", "local");
    apart.env_remove("LONGSHORE_TEST_ORACLE_FREE_IMAGE").env_remove("LONGSHORE_TEST_ORACLE");
    let output = apart.output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |number| number.parse().unwrap())
}

/// A fault that would come after the job's end is not counted, and another is drawn.
fn campaign(profile: Profile) {
    let wanted = setting("LONGSHORE_TEST_FAULTS", WORKLOADS.len());
    let seed = setting("LONGSHORE_TEST_SEED", 1);
    let ground = Ground::new(profile);
    let workloads = Vec::from_iter(WORKLOADS.iter().filter(|workload| workload.runs_on(profile)));
    let rehearsals = Vec::from_iter(workloads.iter().map(|workload| ground.rehearse(workload)));
    for (name, fault, is_answered) in ALWAYS.into_iter().filter(|_| profile.server().is_some()) {
        let at = workloads.iter().position(|workload| workload.name == name).unwrap();
        // psqlODBC ends each read with a COMMIT too, so a run may have fewer than its rehearsal.
        let mut moments =
            (1..=rehearsals[at].commits).rev().map(|number| Moment::Commit(Commit { number, is_answered }));
        let ending = moments.find_map(|moment| ground.play(workloads[at], &rehearsals[at], fault, &moment));
        ending.expect("the fault did not come");
    }
    for (workload, rehearsal) in workloads.iter().zip(&rehearsals).filter(|(workload, _)| workload.is_staged()) {
        let steps =
            (1..=rehearsal.commits).flat_map(|number| [false, true].map(|is_answered| Commit { number, is_answered }));
        let struck = steps.zip(AT_EACH_STEP.into_iter().cycle());
        let endings =
            struck.filter_map(|(commit, fault)| ground.play(workload, rehearsal, fault, &Moment::Commit(commit)));
        // How many writers a run needs, and so its count of commits, varies a little with the threads' timing.
        assert!(endings.count() > rehearsal.commits, "too few steps of {} were struck", workload.name);
    }
    let mut random = SmallRng::seed_from_u64((seed * Profile::ALL.len() + profile as usize) as u64);
    let mut counts = BTreeMap::<String, usize>::new();
    let mut failures = Vec::new();
    for (workload, rehearsal) in workloads.iter().zip(&rehearsals).cycle().take(wanted) {
        let mut draws =
            (0..50).map(|_| (Fault::draw(profile, workload, &mut random), Moment::draw(rehearsal, &mut random)));
        let struck = draws.find_map(|(fault, moment)| {
            let ending = attempt(|| ground.play(workload, rehearsal, fault, &moment)).transpose()?;
            Some((fault, moment, ending))
        });
        let (fault, moment, ending) = struck.expect("no fault came in time");
        match ending {
            Ok(ending) => [format!("{fault:?}"), moment.kind().to_owned(), ending]
                .into_iter()
                .for_each(|count| *counts.entry(count).or_default() += 1),
            Err(failure) => {
                failures.push(format!("{}, {fault:?} at {moment:?}: {failure}", workload.name));
                ground.heal(fault);
            }
        }
    }
    eprintln!("{wanted} faults on {} with seed {seed}: {counts:?}", profile.name());
    assert!(failures.is_empty(), "{} of the faults did harm\n\n{}", failures.len(), failures.join("\n\n"));
}
