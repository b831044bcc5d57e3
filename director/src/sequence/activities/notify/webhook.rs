//! A POST of JSON.

use longshore_model::context::Context;
use longshore_model::{Error, Result};
use url::Url;

use crate::http::agent;

pub fn address(given: &str, context: &Context) -> Result<Url> {
    super::url(given, ["https", "http"], "webhook", context)
}

pub fn post(given: &str, body: &serde_json::Value, context: &Context) -> Result<()> {
    let url = address(given, context)?;
    let why = match agent().post(url.as_str()).content_type("application/json").send(body.to_string()) {
        Ok(answer) if answer.status().is_success() => return Ok(()),
        Ok(answer) => format!("answers {}", answer.status()),
        Err(error) => format!("cannot be reached: {error}").replace(url.as_str(), "its URL"),
    };
    Err(Error::new(format!("the webhook at {} {why}", url.host_str().unwrap_or_default())))
}
