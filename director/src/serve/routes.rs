//! Which path leads where.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use longshore_model::secret::mask;
use longshore_model::{Error, Result};
use tokio::io::AsyncWriteExt;

use super::folder::{Inspect, Jobs, ReadFile, Save, Schedules, StartRun};
use super::guard::Guard;
use super::suggest::Suggest;
use super::{ServerState, inside, metrics};
use crate::api::{self, Refusal, Request, Route, up_to_date};
use crate::history::{LogFilter, RunFilter};

const INSPECTION_TIME: Duration = Duration::from_secs(120);

macro_rules! assets {
    ($($name:literal)*) => { [$((concat!("/", $name), include_str!(concat!("../../console/", $name)))),*] };
}

const ASSETS: [(&str, &str); 13] = assets!(
    "index.html" "icon.svg" "style.css" "main.js" "api.js" "widgets.js" "graph.js" "chart.js" "lists.js" "run.js" "job.js"
    "editor.js" "lineage.js"
);

type Routes = Router<Arc<ServerState>>;

pub fn router(server_state: Arc<ServerState>, guard: Arc<Guard>) -> Router {
    let guarded = [
        of_history::<RunFilter>(),
        of_history::<api::Status>(),
        of_history::<LogFilter>(),
        of_history::<api::Stop>(),
        of_history::<api::Reset>(),
        of_history::<api::Purge>(),
        of_history::<api::Clean>(),
        route(Jobs::answer),
        route(Schedules::answer),
        route(ReadFile::answer),
        route(Save::answer),
        route(StartRun::answer),
        route(Suggest::answer),
    ];
    let guarded = guarded
        .into_iter()
        .fold(Routes::new(), Router::merge)
        .route("/api/inspect", post(inspect))
        .route("/metrics", get(show_metrics));
    let guarded = guarded
        .layer(DefaultBodyLimit::max(16 << 20))
        .route_layer(from_fn_with_state(guard.clone(), Guard::check_token));
    let with_asset = |routes: Routes, (path, text): (&'static str, &'static str)| {
        let kind = match path.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        routes.route(path.trim_end_matches("index.html"), get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    };
    let all = ASSETS
        .into_iter()
        .fold(guarded, with_asset)
        .fallback(async || refusal(StatusCode::NOT_FOUND, &Error::new("there is no such route")));
    let all = all.method_not_allowed_fallback(async || {
        refusal(StatusCode::NOT_FOUND, &Error::new("the route takes another method"))
    });
    all.layer(from_fn_with_state(guard, Guard::check_place)).with_state(server_state)
}

pub fn refusal(status: StatusCode, error: &Error) -> Response {
    let refusal = Refusal {
        error: mask(error.message()).into_owned(),
        help: error.help_text().map(|own| mask(own).into_owned()),
    };
    (status, Json(refusal)).into_response()
}

fn answered(outcome: Result<impl IntoResponse>) -> Response {
    outcome.map_or_else(|error| refusal(StatusCode::BAD_REQUEST, &error), IntoResponse::into_response)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

fn route<R: Route>(answer: fn(R, &ServerState) -> Result<R::Answer>) -> Routes {
    let respond = move |server_state: Arc<ServerState>, request: Result<R, String>| async move {
        answered(blocking(move || answer(request.map_err(Error::new)?, &server_state)).await.map(Json))
    };
    let handler = match R::IS_POST {
        true => post(move |State(server_state), body: Result<Json<R>, JsonRejection>| {
            respond(server_state, body.map(|own| own.0).map_err(|own| own.body_text()))
        }),
        false => get(move |State(server_state), query: Result<Query<R>, QueryRejection>| {
            respond(server_state, query.map(|own| own.0).map_err(|own| own.body_text()))
        }),
    };
    Routes::new().route(&format!("/api/{}", R::NAME), handler)
}

fn of_history<R: Request>() -> Routes {
    route(|request: R, server_state| request.answer(&up_to_date(server_state.host)?, server_state.host))
}

async fn show_metrics(State(server_state): State<Arc<ServerState>>) -> Response {
    let text = blocking(move || metrics::text(&up_to_date(server_state.host)?)).await;
    answered(text.map(|text| ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)))
}

/// In a process of its own, which ends when the browser no longer waits: planning can read much, or wait for a database.
async fn inspect(State(server_state): State<Arc<ServerState>>, body: Result<Json<Inspect>, JsonRejection>) -> Response {
    let run = async {
        let Json(request) = body.map_err(|own| Error::new(own.body_text()))?;
        inside(&server_state.folder, &request.path)?;
        let mut command = tokio::process::Command::from(crate::process::longshore("inspect").map_err(Error::new)?);
        command
            .current_dir(&server_state.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let mut child = command.spawn().map_err(Error::new)?;
        if let Some(mut input) = child.stdin.take() {
            input.write_all(&serde_json::to_vec(&request).map_err(Error::internal)?).await.map_err(Error::new)?;
        }
        let too_long = |_| Error::new(format!("this took longer than {} seconds", INSPECTION_TIME.as_secs()));
        let output = tokio::time::timeout(INSPECTION_TIME, child.wait_with_output())
            .await
            .map_err(too_long)?
            .map_err(Error::new)?;
        match output.status.success() {
            true => Ok(([(header::CONTENT_TYPE, "application/json")], output.stdout)),
            false => Err(Error::new(String::from_utf8_lossy(&output.stderr).trim())),
        }
    };
    answered(run.await)
}
