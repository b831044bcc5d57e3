//! Sequences and their triggers.

use super::design::{Design, Kind, Options};
use super::{import, import_dsx, rows_of, run};
use crate::harness::{Sandbox, trials};

trials! {
    NoDatabase: [
        triggers_choose_what_follows_a_job,
        values_reach_jobs_and_commands_as_text,
        a_return_value_chooses_a_branch,
        a_nested_condition_takes_one_branch,
        a_wait_and_a_mail_become_steps,
        a_loop_repeats_its_activities,
        a_handler_takes_up_a_failure,
        a_routine_is_marked,
        what_check_would_refuse_is_marked,
        a_value_that_only_a_run_has_is_no_mistake,
        a_range_counts_in_numbers,
        no_password_for_a_job_is_carried_over,
    ],
}

/// It copies `rows.in` with its parameter, and fails at a row that is no number.
fn called() -> Design {
    let mut job =
        Design::around("CTransformerStage", &[], &["id Integer"], &["id Integer = rows.id", "tag VarChar = Tag"]);
    job.parameter("Tag", "String", "none");
    job.links[0].start(&["rejects=fail"]);
    job
}

fn night(options: &[&str]) -> Design {
    let mut sequence = Design::new("night", Kind::Sequence);
    sequence.stage("Load", "CJobActivity", &[&[".Jobname=job"], options].concat());
    sequence
}

/// Adds a command that writes its name to `trail`, after `from`.
fn then(sequence: &mut Design, from: &str, name: &str, trigger: &[&str]) {
    sequence.stage(name, "CExecCommandActivity", &[&format!("Path=echo {name} >> trail")]);
    sequence.link(&format!("{from} to_{name} {name}"), &[]).start(trigger);
}

fn trail(sandbox: &Sandbox) -> String {
    let mut names: Vec<_> = sandbox.read("trail").lines().map(str::to_owned).collect();
    sandbox.write("trail", "");
    names.sort();
    names.join(" ")
}

fn triggers_choose_what_follows_a_job(sandbox: &Sandbox) {
    let mut sequence = night(&[]);
    then(&mut sequence, "Load", "Good", &["ConditionType=2"]);
    then(&mut sequence, "Load", "Bad", &["ConditionType=4", "TriggerExpression=Execution failed"]);
    then(&mut sequence, "Load", "Always", &["ConditionType=0"]);
    let custom = "TriggerExpression=Load.$JobStatus = DSJS.RUNOK Or Load.$JobStatus = DSJS.RUNWARN";
    then(&mut sequence, "Load", "Custom", &["ConditionType=6", custom]);
    for (name, kind) in [("All", "SequencerType=0"), ("Any", "SequencerType=1")] {
        sequence.stage(name, "CSequencer", &[kind]);
        sequence.link(&format!("Good good_{name} {name}"), &[]);
        sequence.link(&format!("Always always_{name} {name}"), &[]);
        then(&mut sequence, name, &format!("After{name}"), &[]);
    }
    import(sandbox, &[&sequence, &called()]);
    for (rows, expected) in [("1\n", "AfterAll AfterAny Always Custom Good"), ("x\n", "AfterAny Always Bad")] {
        sandbox.write("rows.in", rows);
        run(sandbox, &sequence);
        assert_eq!(trail(sandbox), expected);
    }
}

fn values_reach_jobs_and_commands_as_text(sandbox: &Sandbox) {
    let mut sequence = night(&["Tag=Values.Loud : '!'"]);
    sequence.parameter("Word", "String", "a; touch harm");
    sequence.stage("Values", "CUserVarsActivity", &["Loud=UpCase(Word)"]);
    sequence.stage("Say", "CExecCommandActivity", &["Path=echo #Word# '#Values.Loud#' > trail"]);
    sequence.link("Values known Load", &[]);
    sequence.link("Load loaded Say", &[]).start(&["ConditionType=2"]);
    sandbox.write("rows.in", "1\n");
    import(sandbox, &[&sequence, &called()]);
    run(sandbox, &sequence);
    assert_eq!(rows_of(sandbox, "result"), ["1,A; TOUCH HARM!"]);
    assert_eq!(trail(sandbox), "a; touch harm A; TOUCH HARM");
}

fn a_return_value_chooses_a_branch(sandbox: &Sandbox) {
    let mut sequence = Design::new("night", Kind::Sequence);
    sequence.parameter("Status", "Integer", "0");
    sequence.stage("Try", "CExecCommandActivity", &["Path=exit #Status#"]);
    then(&mut sequence, "Try", "Zero", &["ConditionType=2"]);
    then(&mut sequence, "Try", "Four", &["ConditionType=5", "TriggerExpression==4"]);
    then(&mut sequence, "Try", "Other", &["ConditionType=1"]);
    import(sandbox, &[&sequence]);
    for (status, expected) in [(0, "Zero"), (4, "Four"), (5, "Other")] {
        sandbox.run(&format!("run night.yaml -p Status={status}")).succeeds();
        assert_eq!(trail(sandbox), expected);
    }
}

fn a_nested_condition_takes_one_branch(sandbox: &Sandbox) {
    let mut sequence = Design::new("night", Kind::Sequence);
    sequence.parameter("Day", "String", "Mon");
    sequence.stage("Choose", "CCondition", &[]);
    then(&mut sequence, "Choose", "Weekly", &["ConditionType=6", "TriggerExpression=Day = \"Sun\""]);
    then(&mut sequence, "Choose", "Daily", &["ConditionType=1"]);
    then(&mut sequence, "Weekly", "Archive", &[]);
    import(sandbox, &[&sequence]);
    for (day, expected) in [("Sun", "Archive Weekly"), ("Mon", "Daily")] {
        sandbox.run(&format!("run night.yaml -p Day={day}")).succeeds();
        assert_eq!(trail(sandbox), expected);
    }
}

fn a_wait_and_a_mail_become_steps(sandbox: &Sandbox) {
    let mut sequence = Design::new("night", Kind::Sequence);
    sequence.stage("Wait", "CWaitFileActivity", &["Filename=ready.txt", "Timeout=01:00:00"]);
    sequence.stage("Mail", "CNotificationActivity", &["Recipients=a@example.org b@example.org", "Subject=Late"]);
    sequence.link("Wait late Mail", &[]).start(&["ConditionType=4", "TriggerExpression=Execution failed"]);
    then(&mut sequence, "Wait", "Go", &["ConditionType=2"]);
    sandbox.write("ready.txt", "");
    import(sandbox, &[&sequence]);
    run(sandbox, &sequence).says("Mail: skipped");
    assert_eq!(trail(sandbox), "Go");
    let text = sandbox.read("night.yaml");
    assert!(text.contains("timeout: 3600s") && text.contains("to: [a@example.org, b@example.org]"), "{text}");
}

fn a_loop_repeats_its_activities(sandbox: &Sandbox) {
    let list = ["LoopType=1", "DelimitedLoopValues=1,3"];
    let range = ["NumericLoopStart=1", "NumericLoopStep=2", "NumericLoopEnd=3"];
    for options in [&list[..], &range] {
        let mut sequence = Design::new("night", Kind::Sequence);
        sequence.stage("Each", "CStartLoopActivity", options);
        sequence.stage("Say", "CExecCommandActivity", &["Path=echo #Each.$Counter# >> trail"]);
        sequence.stage("Next", "CEndLoopActivity", &["StartActivityID=V0S0"]);
        ["Each a Say", "Say b Next", "Next c Each"].iter().for_each(|route| _ = sequence.link(route, &[]));
        then(&mut sequence, "Next", "Done", &[]);
        import(sandbox, &[&sequence]);
        run(sandbox, &sequence);
        assert_eq!(sandbox.read("trail"), "1\n3\nDone\n");
        sandbox.write("trail", "");
    }
}

fn a_handler_takes_up_a_failure(sandbox: &Sandbox) {
    let mut sequence = night(&[]);
    then(&mut sequence, "Load", "Next", &[]);
    sequence.stage("Handler", "CExceptionHandler", &[]);
    then(&mut sequence, "Handler", "Alert", &[]);
    sequence.stage("Stop", "CTerminatorActivity", &["FinalMessageText=gave up at #Handler.$ErrSource#"]);
    sequence.link("Alert alerted Stop", &[]);
    sandbox.write("rows.in", "x\n");
    import(sandbox, &[&sequence, &called()]);
    sandbox.run("run night.yaml").exits(&[1]).says("gave up at Load");
    assert_eq!(trail(sandbox), "Alert");
}

fn a_routine_is_marked(sandbox: &Sandbox) {
    let mut sequence = night(&[]);
    sequence.stage("Own", "CRoutineActivity", &["Routinename=DSU.Audit"]);
    import_dsx(sandbox, &[&sequence])
        .exits(&[1])
        .says("the activity CRoutineActivity")
        .says("a job that is not in the export");
    assert!(sandbox.read("night.yaml").contains("DSU.Audit"));
    sandbox.run("check night.yaml").exits(&[2]).says("untranslated");
}

fn what_check_would_refuse_is_marked(sandbox: &Sandbox) {
    let mut job = called();
    job.parameter("Day", "Date", "$PROJDEF");
    job.links[1].columns[1].derivation = "Day".to_owned();
    // The job's own mark neither marks the sequence nor hides its mistakes.
    job.stage("Odd", "PxOdd", &[]);
    for (value, expected) in [
        ("Day=", Some("Load: job.yaml needs the parameter \"Day\"")),
        ("Day=\"soon\"", Some("Load: parameter \"Day\"")),
        ("Day=\"$PROJDEF\"", Some("Day = \"$PROJDEF\"")),
        ("Day=\"2026-01-31\"", None),
    ] {
        import_dsx(sandbox, &[&night(&[value]), &job]).exits(&[1]);
        let report = &sandbox.json("report.json")["jobs"][1];
        assert_eq!(report["whole"], expected.is_none(), "{report}");
        let original = report["untranslated"][0]["original"].as_str().unwrap_or_default();
        assert!(original.starts_with(expected.unwrap_or_default()), "{report}");
    }
}

fn a_value_that_only_a_run_has_is_no_mistake(sandbox: &Sandbox) {
    let mut job = called();
    let mut sequence = night(&[]);
    job.links[1].options[1] = Options::default();
    job.links[1].end(&["file=#DSProjectName#/#DSJobStartDate#.out"]);
    sequence.parameter("Operator", "String", "$PROJDEF");
    sequence.stage("Mail", "CNotificationActivity", &["Recipients=#Operator#"]);
    sequence.link("Load failed Mail", &[]).start(&["ConditionType=4", "TriggerExpression=Execution failed"]);
    sandbox.write("rows.in", "1\n");
    import(sandbox, &[&sequence, &job]);
    sandbox.run("run night.yaml -p Operator=a@example.org -p DSProjectName=dw").succeeds().says("Mail: skipped");
    assert!(sandbox.files().iter().any(|name| name.starts_with("dw/2")), "{:?}", sandbox.files());
}

fn a_range_counts_in_numbers(sandbox: &Sandbox) {
    let mut sequence = night(&["Tag=Each.$Counter : '/' : Len(Each.$Counter) : '/' : (Each.$Counter + 1)"]);
    sequence.stage("Each", "CStartLoopActivity", &["NumericLoopStart=10", "NumericLoopEnd=10"]);
    sequence.stage("Next", "CEndLoopActivity", &[]);
    ["Each a Load", "Load b Next", "Next c Each"].iter().for_each(|route| _ = sequence.link(route, &[]));
    sandbox.write("rows.in", "1\n");
    import(sandbox, &[&sequence, &called()]);
    run(sandbox, &sequence);
    assert_eq!(rows_of(sandbox, "result"), ["1,10/2/11"]);
}

fn no_password_for_a_job_is_carried_over(sandbox: &Sandbox) {
    let mut set = Design::new("Login", Kind::ParameterSet);
    set.parameter("Word", "String", "hush1");
    let mut job = called();
    let mut sequence = night(&["Tag=Login.Word"]);
    job.parameters[0][1] = "Encrypted".to_owned();
    sequence.parameter("Login", "ParameterSet", "");
    sequence.stage("Other", "CJobActivity", &[".Jobname=absent", "Password={iisenc}hush2", "Pwd=hush3"]);
    import_dsx(sandbox, &[&sequence, &job, &set]).exits(&[1]);
    let text = sandbox.read("night.yaml") + &sandbox.read("report.json");
    assert!(text.contains("Tag: ${Login_Word}") && !text.contains("hush"), "{text}");
}
