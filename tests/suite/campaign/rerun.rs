//! What an operator does the next morning: runs the job again, and looks at a target only where the message asks.

use super::workload::Workload;
use crate::harness::Sandbox;
use crate::harness::process::Outcome;

/// `changed` names the targets that the run with `first` as its outcome has changed.
pub fn rerun(sandbox: &Sandbox, workload: &Workload, first: &Outcome, changed: &[&str]) {
    let is_in_doubt = matches!(first.status.code(), None | Some(3));
    if workload.is_sequence() {
        if !first.status.success() {
            resume(sandbox, is_in_doubt, changed);
        }
    } else if !workload.appends || changed.is_empty() {
        let second = sandbox.run("run job.yaml");
        if is_in_doubt && second.stderr.contains("state set") {
            assert!(!workload.has_state(), "state in the target leaves nothing to settle\n{second}");
            let arrived = sandbox.db().query("select max(id) from a").concat();
            sandbox.run(&format!("state set job.yaml rows {arrived}")).succeeds();
            sandbox.run("run job.yaml").succeeds();
        } else {
            second.succeeds();
        }
    }
    sandbox.run("clean").succeeds();
}

fn resume(sandbox: &Sandbox, is_in_doubt: bool, changed: &[&str]) {
    let second = sandbox.run("run job.yaml --resume");
    let doubted = second.stderr.split_once("--skip ").and_then(|(_, rest)| rest.split_whitespace().next());
    let has_arrived = |step: &str| changed.iter().any(|name| name.trim_end_matches(".csv") == step);
    match doubted {
        _ if second.status.success() => {}
        Some(step) if is_in_doubt => {
            let choice = if has_arrived(step) { "--skip" } else { "--redo" };
            sandbox.run(&format!("run job.yaml --resume {choice} {step}")).succeeds();
        }
        // The fault came before the run was recorded, or after its end was.
        _ => {
            second.exits(&[2]).says("nothing to resume");
            for step in ["a", "b", "out"].into_iter().filter(|step| !has_arrived(step)) {
                sandbox.run(&format!("run {step}.yaml")).succeeds();
            }
        }
    }
}
