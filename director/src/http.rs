//! The client for webhooks and for another Longshore's API.

use std::sync::Arc;
use std::time::Duration;

use longshore_model::secret::Secret;
use longshore_model::{Error, Result};
use ureq::Agent;
use ureq::tls::{Certificate, TlsConfig};

use crate::api::{Refusal, Route};
use crate::process::TOKEN_VARIABLE;

pub const PATIENCE: Duration = Duration::from_secs(60);

/// It trusts the system's authorities, and follows no redirection, which would take a secret elsewhere.
pub fn agent() -> Agent {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = TlsConfig::builder().root_certs(roots.into()).unversioned_rustls_crypto_provider(provider).build();
    let config = Agent::config_builder().tls_config(tls).http_status_as_error(false).timeout_global(Some(PATIENCE));
    config.max_redirects(0).max_redirects_will_error(false).build().new_agent()
}

/// Another Longshore's `serve`.
pub struct Server {
    url: String,
    token: Secret,
    agent: Agent,
}

impl Server {
    pub fn at(url: &str) -> Result<Self> {
        let unset = |_| Error::new("a server needs its token").help(format!("set {TOKEN_VARIABLE}"));
        let token = Secret::new(std::env::var(TOKEN_VARIABLE).map_err(unset)?);
        Ok(Self { url: url.trim_end_matches('/').to_owned(), token, agent: agent() })
    }

    pub fn ask<R: Route>(&self, request: &R) -> Result<R::Answer> {
        self.exchange(request)?
    }

    /// The inner error is the server's refusal. After the outer one, nothing tells what it did.
    pub fn exchange<R: Route>(&self, request: &R) -> Result<Result<R::Answer>> {
        let url = format!("{}/api/{}", self.url, R::NAME);
        let bearer = format!("Bearer {}", self.token.expose());
        let failed = |cause: &dyn std::fmt::Display| Error::new(format!("cannot ask {}: {cause}", self.url));
        let answer = if R::IS_POST {
            let body = serde_json::to_vec(request).map_err(Error::internal)?;
            self.agent.post(url).header("authorization", bearer).content_type("application/json").send(body)
        } else {
            let query = serde_urlencoded::to_string(request).map_err(Error::internal)?;
            self.agent.get(format!("{url}?{query}")).header("authorization", bearer).call()
        };
        let mut answer = answer.map_err(|cause| failed(&cause))?;
        let body = answer.body_mut().with_config().limit(256 << 20).read_to_vec().map_err(|cause| failed(&cause))?;
        match (answer.status(), serde_json::from_slice::<Refusal>(&body)) {
            (status, _) if status.is_success() => serde_json::from_slice(&body).map(Ok).map_err(|cause| failed(&cause)),
            (_, Ok(refusal)) => Ok(Err(refusal.help.into_iter().fold(Error::new(refusal.error), Error::help))),
            (status, Err(_)) => Err(failed(&format!("it answers {status}"))),
        }
    }
}
