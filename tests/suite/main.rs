//! The tests that run the `longshore` binary: the `.case` files, and what a case cannot express.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod campaign;
mod cluster;
mod commands;
mod commit;
mod concurrency;
mod connections;
mod damage;
mod dimensions;
mod director;
mod examples;
mod faults;
mod flights;
mod garbling;
mod harness;
mod hidden_tables;
mod image;
mod import;
mod judges;
mod keyed_stages;
mod late_rows;
mod limits;
mod memory;
mod mysql;
mod passwords;
mod pushdown;
mod recovery;
mod rejects;
mod remote;
mod replication;
mod round_trip;
mod second_night;
mod sequences;
mod serving;
mod sets;
mod snapshots;
mod splits;
mod staging;
mod stalling;
mod state;
mod stopping;
mod syncing;
mod two_runs;
mod unchanged_rows;
mod usage;
mod waiting;

use std::process::ExitCode;

use harness::exceptions::Exceptions;
use libtest_mimic::Arguments;

fn main() -> ExitCode {
    let modules = [
        harness::case::trials,
        campaign::trials,
        cluster::trials,
        commands::trials,
        commit::trials,
        concurrency::trials,
        connections::trials,
        damage::trials,
        dimensions::trials,
        director::trials,
        examples::trials,
        faults::trials,
        flights::trials,
        garbling::trials,
        hidden_tables::trials,
        image::trials,
        import::trials,
        judges::trials,
        keyed_stages::trials,
        late_rows::trials,
        limits::trials,
        memory::trials,
        mysql::trials,
        passwords::trials,
        pushdown::trials,
        recovery::trials,
        rejects::trials,
        remote::trials,
        replication::trials,
        round_trip::trials,
        second_night::trials,
        sequences::trials,
        serving::trials,
        sets::trials,
        snapshots::trials,
        splits::trials,
        staging::trials,
        stalling::trials,
        state::trials,
        stopping::trials,
        syncing::trials,
        two_runs::trials,
        unchanged_rows::trials,
        usage::trials,
        waiting::trials,
    ];
    let mut arguments = Arguments::from_args();
    // Many tests spend their time waiting for a time-out, so one more than there are cores keeps those busy.
    arguments.test_threads.get_or_insert(std::thread::available_parallelism().map_or(1, usize::from) + 1);
    let mut exceptions = Exceptions::of_profiles();
    exceptions.extend(image::exceptions());
    let trials = exceptions.apply(modules.iter().flat_map(|trials| trials()).collect());
    let excepted = exceptions.describe(&trials, &arguments);
    harness::trials::capture_panics();
    let conclusion = libtest_mimic::run(&arguments, trials);
    print!("{excepted}{}", harness::needs::describe_left_out());
    harness::server::stop_all();
    conclusion.exit_code()
}
