//! Ctrl-C and SIGTERM stop a job, which then rolls back.

use std::{io, thread};

use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};

/// One command may run several jobs in turn, and a signal that comes between two has to stop the next.
static WATCH: Mutex<Watch> = Mutex::new(Watch { has_come: false, job: None });

struct Watch {
    has_come: bool,
    job: Option<CancellationToken>,
}

/// Further signals do nothing: ending the process in the middle of a commit would leave its outcome untold.
pub fn stop_on_signal(stop: CancellationToken) -> Result<()> {
    let mut state = WATCH.lock();
    if state.has_come {
        stop.cancel();
    }
    if state.job.replace(stop).is_some() {
        return Ok(());
    }
    let watch = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let signal = runtime.block_on(async { listen() })?;
        thread::Builder::new().name("signals".to_owned()).spawn(move || {
            runtime.block_on(signal);
            let mut state = WATCH.lock();
            state.has_come = true;
            state.job.iter().for_each(CancellationToken::cancel);
        })
    };
    watch().map(drop).map_err(|error| Error::new(error).context("cannot listen for signals"))
}

fn listen() -> io::Result<impl Future<Output = ()> + use<>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}
