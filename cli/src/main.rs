//! The `longshore` program: flags, progress, tables and exit status. It wires the connectors into the engine.

mod arguments;
mod cluster;
mod connections;
mod connectors;
mod copy;
mod copy_tables;
mod dataset;
mod diff;
mod director;
mod eval;
mod functions;
mod host;
mod import;
mod inspect;
mod logging;
mod look;
mod mermaid;
mod misuse;
mod output;
mod progress;
mod recover;
mod report;
mod run;
mod schema;
mod script;
mod signals;
mod state;
mod tables;

use std::process::ExitCode;

use arguments::Command;
use longshore_director::report::Status;
use longshore_model::Result;
use longshore_model::context::CancellationToken;
use script::Script;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    longshore_runtime::decline_huge_pages();
    let status = match arguments::parse() {
        Ok((command, logging)) => {
            logging.start();
            execute(command)
        }
        Err(error) => {
            logging::Logging::of_bare_arguments().start();
            return output::usage(&error);
        }
    };
    status.into()
}

fn execute(command: Command) -> Status {
    match command {
        Command::Copy(copy) if copy.print_job => finished(copy.printed_job().and_then(|job| output::print(&job))),
        Command::Copy(copy) if copy.table_by_table => copy.run_table_by_table(),
        Command::Copy(copy) => run::copy(&copy.script(), &copy.resources, &copy.cluster, &copy.report),
        Command::Run(file) => file.run(),
        Command::Check { job, resources, cluster } => look::check(&job, &resources, &cluster),
        Command::Explain { job, mermaid, resources, cluster } => look::explain(&job, mermaid, &resources, &cluster),
        Command::Preview { job, link, rows, resources } => {
            look::preview(Script::of_file(&job), &link.into(), rows.count, &resources)
        }
        Command::Eval(eval) => eval.run(),
        Command::Functions { name } => finished(output::print(&functions::described(name.as_deref()))),
        Command::Import(import) => import.run(),
        Command::Diff(diff) => diff.run(),
        Command::Describe(describe) => describe.run(),
        Command::Tables { db, schema, views } => finished(tables::list(&db, schema.as_deref(), views)),
        Command::Recover { db, state, state_table } => {
            let named = db.map(|db| recover::Named { db, state, state_table });
            recover::run(named.as_ref()).unwrap_or_else(|error| output::refuse(&error, None))
        }
        Command::Connections(action) => action.run(),
        Command::State(action) => action.run(),
        Command::Dataset(action) => action.run(),
        Command::Director(action) => action.run().unwrap_or_else(|error| output::refuse(&error, None)),
        Command::Serve(serve) => {
            let stop = CancellationToken::new();
            finished(signals::stop_on_signal(stop.clone()).and_then(|()| serve.run(&host::Program, stop)))
        }
        Command::Worker(worker) => finished(worker.run()),
        Command::Inspect => finished(inspect::answer()),
        Command::Schema { sequence, markdown } => finished(output::print(&match (sequence, markdown) {
            (false, true) => schema::markdown(),
            (true, true) => schema::markdown_of_sequence(),
            (false, false) => format!("{:#}\n", schema::json()),
            (true, false) => format!("{:#}\n", schema::json_of_sequence()),
        })),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut arguments::command(), "longshore", &mut script);
            finished(output::print(&String::from_utf8_lossy(&script)))
        }
    }
}

fn finished(result: Result<()>) -> Status {
    result.map_or_else(|error| output::refuse(&error, None), |()| Status::Committed)
}
