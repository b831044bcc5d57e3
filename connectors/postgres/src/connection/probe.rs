//! Asks over a second connection what a session is doing.

use std::sync::Arc;

use longshore_database::catalog::filled;
use longshore_database::driver::{Activity, ConnectFailure, Probe, ProbeRequest};
use longshore_model::Error;
use tokio::time::timeout;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::route::Route;
use super::{ConnectionDriver, Runtime};

/// `process` is the number that the server gave the session at its login.
pub fn of_session(route: Route, process: u32) -> Probe {
    Arc::new(move |request| {
        let runtime = Runtime::new().map_err(ConnectFailure::Busy)?;
        let answer = runtime.block_on(async { timeout(request.limit, ask(&route, process, request)).await });
        answer.map_err(ConnectFailure::Busy)?.unwrap_or_else(|late| Err(ConnectFailure::Unreachable(Error::new(late))))
    })
}

async fn ask(route: &Route, process: u32, request: ProbeRequest) -> Result<Activity, ConnectFailure> {
    let ((client, connection), seen, _) = route.log_in().await?;
    let question = async {
        // A pooler makes up the number at the login. Any session of this user may then be the one.
        let own_process = first_row(&client, "SELECT pg_backend_pid()").await?.pop();
        let is_pooled = own_process != Some(seen.process().to_string());
        let server = route.identity.get().map(|identity| format!("'{}'", identity.replace('\'', "''")));
        let is_sure = !is_pooled && server.is_some();
        let candidates = if is_pooled { "true".to_owned() } else { format!("pid = {process}") };
        let constants = [server.unwrap_or_else(|| "NULL".to_owned()), candidates, is_sure.to_string()];
        let row = first_row(&client, &filled(sql!("activity"), &constants)).await?;
        let [activity, ending] = row.as_slice() else { return None };
        if request.ends_session && !ending.is_empty() {
            first_row(&client, ending).await?;
        }
        Some(Activity::named(activity)).filter(|activity| !is_pooled || *activity == Activity::Idle)
    };
    let mut pump = ConnectionDriver { connection: Some(connection), last_words: None };
    let activity = pump.drive(question).await;
    // Without its client, the pump says goodbye to the server.
    drop(client);
    Ok(activity.unwrap_or(Activity::Unknown))
}

async fn first_row(client: &Client, sql: &str) -> Option<Vec<String>> {
    client.simple_query(sql).await.ok()?.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => {
            Some((0..row.len()).map(|column| row.get(column).unwrap_or_default().to_owned()).collect())
        }
        _ => None,
    })
}
