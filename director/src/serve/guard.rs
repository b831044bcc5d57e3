//! Who may ask: the console can run commands, so a page of another site must never reach it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use longshore_model::Error;
use sha2::{Digest, Sha256};

use super::routes::refusal;

const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Guard {
    /// Digests are compared, so that the time of a comparison tells nothing of the token.
    token: Vec<u8>,
    address: IpAddr,
    hosts: Vec<String>,
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Guard {
    pub fn new(token: &str, address: SocketAddr, mut hosts: Vec<String>) -> Arc<Self> {
        hosts.push("localhost".to_owned());
        Arc::new(Self { token: Sha256::digest(token).to_vec(), address: address.ip(), hosts })
    }

    /// Any other name could be one that a stranger has pointed at this machine.
    fn is_own(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let is_own_address = |own: IpAddr| own == self.address || own.is_loopback() || self.address.is_unspecified();
        authority.host().trim_matches(['[', ']']).parse().is_ok_and(is_own_address)
            || self.hosts.iter().any(|host| host.eq_ignore_ascii_case(authority.host()))
    }

    pub async fn check_place(State(guard): State<Arc<Self>>, request: Request, next: Next) -> Response {
        let host = text(request.headers(), header::HOST).unwrap_or_default();
        let origin = text(request.headers(), header::ORIGIN);
        let is_same_site =
            origin.is_none_or(|origin| origin.split_once("://").is_some_and(|(_, own)| own.eq_ignore_ascii_case(host)));
        let mut response = match (guard.is_own(host), is_same_site) {
            (false, _) => refusal(
                StatusCode::FORBIDDEN,
                &Error::new("this server does not go by that name").help("start it with --allow-host"),
            ),
            (_, false) => refusal(StatusCode::FORBIDDEN, &Error::new("a page of another site may not ask")),
            _ => next.run(request).await,
        };
        response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }

    pub async fn check_token(State(guard): State<Arc<Self>>, request: Request, next: Next) -> Response {
        match text(request.headers(), header::AUTHORIZATION).and_then(|own| own.strip_prefix("Bearer ")) {
            Some(token) if Sha256::digest(token)[..] == guard.token => next.run(request).await,
            _ => refusal(StatusCode::UNAUTHORIZED, &Error::new("the token is missing or wrong")),
        }
    }
}
