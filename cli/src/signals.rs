//! Ctrl-C and SIGTERM stop a job, which then rolls back.

use std::{io, thread};

use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Further signals do nothing: ending the process in the middle of a commit would leave its outcome untold.
pub fn stop_on_signal(stop: CancellationToken) -> Result<()> {
    let watch = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let signal = runtime.block_on(async { listen() })?;
        thread::Builder::new().name("signals".to_owned()).spawn(move || {
            runtime.block_on(signal);
            stop.cancel();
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
