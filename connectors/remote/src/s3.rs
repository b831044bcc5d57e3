//! S3 and its likes. A multipart upload shows nothing until it is completed, which is the commit.
//!
//! Credentials come from the URL or the environment, and never from a metadata service.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::OnceLock;
use std::time::Duration;

use longshore_model::{Error, Result};
use md5::{Digest, Md5};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::http::{Response, StatusCode};
use ureq::tls::{Certificate, TlsConfig};
use ureq::{Agent, Body, SendBody};

use crate::location::Account;
use crate::server::{Cancellable, Session, Stamp, Unpublished, is_time_out, silence};
use crate::trust;

const LEAST_PART_BYTES: u64 = 16 << 20;
const MOST_PARTS: u64 = 10_000;
const ATTEMPTS: u32 = 4;
/// How long a signature is good for.
const VALID: Duration = Duration::from_secs(3600);

struct S3 {
    agent: Agent,
    bucket: Bucket,
    credentials: Option<Credentials>,
}

type Answer = Result<Response<Body>, ureq::Error>;

pub fn log_in(account: &Account) -> Result<Box<dyn Session>> {
    let setting = |name, variables: [&str; 2]| {
        let variable =
            || variables.iter().find_map(|variable| std::env::var(variable).ok().filter(|value| !value.is_empty()));
        account.setting(name).map(str::to_owned).or_else(variable)
    };
    let region = setting("region", ["AWS_REGION", "AWS_DEFAULT_REGION"]);
    let (endpoint, style) = match (setting("endpoint", ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]), &region) {
        (Some(endpoint), _) => (endpoint, UrlStyle::Path),
        // A name with a point in it would not match the certificate.
        (None, Some(region)) => (
            format!("https://s3.{region}.amazonaws.com"),
            if account.host.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost },
        ),
        (None, None) => {
            return Err(Error::new("neither a region nor an endpoint is set")
                .help("add ?region=NAME or ?endpoint=URL to the URL"));
        }
    };
    let wrong = |cause: String| {
        Error::new(format!("the bucket cannot be at {endpoint:?}: {cause}"))
            .help("write the endpoint as https://HOST:PORT")
    };
    let url = endpoint.parse().map_err(|error| wrong(format!("{error}")))?;
    let bucket = Bucket::new(url, style, account.host.clone(), region.unwrap_or("us-east-1".to_owned()))
        .map_err(|error| wrong(error.to_string()))?;
    let credentials = match (&account.user, &account.password) {
        (Some(key), Some(secret)) => Some(Credentials::new(key, secret.expose())),
        (Some(_), None) => {
            return Err(Error::new("the access key has no secret").help("add ?password_env=VARIABLE to the URL"));
        }
        (None, _) => Credentials::from_env(),
    };
    let roots = trust::roots(account)?.into_iter().map(|root| Certificate::from_der(&root).to_owned());
    let tls =
        TlsConfig::builder().root_certs(roots.into()).unversioned_rustls_crypto_provider(trust::provider()).build();
    let config = Agent::config_builder()
        .tls_config(tls)
        .http_status_as_error(false)
        .max_redirects(0)
        .max_redirects_will_error(false);
    let timeout = Some(account.silence_timeout()?);
    let config = config.timeout_connect(timeout).timeout_per_read(timeout).timeout_per_write(timeout);
    Ok(Box::new(S3 { agent: config.build().new_agent(), bucket, credentials }))
}

fn failure(error: ureq::Error) -> Error {
    match error {
        ureq::Error::Timeout(_) => silence(),
        ureq::Error::Io(cause) if is_time_out(&cause) => silence(),
        other => trust::failure(other),
    }
}

fn is_connection_lost(error: &ureq::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(error, ureq::Error::Io(cause)
        if matches!(cause.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof))
}

/// For a request that may be made twice. S3 asks its clients to expect a failure now and then.
fn retried<T>(mut request: impl FnMut() -> Result<T, ureq::Error>, is_servers_fault: impl Fn(&T) -> bool) -> Result<T> {
    for attempt in 1..ATTEMPTS {
        match request() {
            Ok(answer) if is_servers_fault(&answer) => {}
            Err(error) if is_connection_lost(&error) => {}
            answer => return answer.map_err(failure),
        }
        std::thread::sleep(Duration::from_millis(100 << (2 * attempt)));
    }
    request().map_err(failure)
}

fn patiently(request: impl FnMut() -> Answer) -> Result<Response<Body>> {
    retried(request, |response| response.status().is_server_error())
}

fn text_of<'a>(element: &str, body: &'a str) -> Option<&'a str> {
    Some(body.split_once(&format!("<{element}>"))?.1.split_once('<')?.0)
}

fn refusal(status: StatusCode, body: &str) -> Error {
    let inside = |element| text_of(element, body);
    let said: String = ["Code", "Message"].into_iter().filter_map(inside).map(|text| format!(": {text}")).collect();
    let error = Error::new(format!("the server answers {status}{said}"));
    match status.as_u16() {
        401 | 403 => {
            error.help("check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the key in the URL, and what it may do")
        }
        301 | 307 | 400 => error.help("check the region"),
        _ => error,
    }
}

fn accepted(mut response: Response<Body>) -> Result<Response<Body>> {
    if response.status().is_success() {
        Ok(response)
    } else {
        Err(refusal(response.status(), &response.body_mut().read_to_string().unwrap_or_default()))
    }
}

fn text(response: Response<Body>) -> Result<String> {
    accepted(response)?.body_mut().read_to_string().map_err(failure)
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Result<&'a str> {
    response
        .headers()
        .get(name)
        .and_then(|value| value.to_str().ok())
        .ok_or_else(|| Error::new(format!("the server's answer has no {name}")))
}

/// The ETag that S3 gives an object whose parts have these: the MD5 of theirs, and their count.
fn tag_of_whole(parts: &[String]) -> Option<String> {
    let digests = parts.iter().map(|tag| hex::decode(tag.trim_matches('"')).ok()).collect::<Option<Vec<_>>>()?;
    Some(format!("{}-{}", hex::encode(Md5::digest(digests.concat())), parts.len()))
}

impl S3 {
    fn head(&self, path: &str) -> Result<Response<Body>> {
        let url = self.bucket.head_object(self.credentials.as_ref(), path).sign(VALID);
        patiently(|| self.agent.head(url.as_str()).call())
    }

    /// From the answer to [`Self::head`].
    fn stamp_in(&self, response: Response<Body>) -> Result<Option<Stamp>> {
        if response.status() == StatusCode::NOT_FOUND {
            let url = self.bucket.head_bucket(self.credentials.as_ref()).sign(VALID);
            return match patiently(|| self.agent.head(url.as_str()).call())?.status() {
                StatusCode::NOT_FOUND => Err(Error::new("there is no such bucket")),
                _ => Ok(None),
            };
        }
        let response = accepted(response)?;
        let size = header(&response, "content-length")?.parse().map_err(Error::new)?;
        let version = header(&response, "etag").ok().map(|tag| tag.trim_matches('"').to_owned());
        Ok(Some(Stamp { size: Some(size), version }))
    }

    /// One request to complete an upload. Gives the status and the body.
    fn complete(
        &self,
        id: &str,
        parts: &[String],
        path: &str,
        replaces: bool,
    ) -> Result<(StatusCode, String), ureq::Error> {
        let parts = parts.iter().map(String::as_str);
        let mut action = self.bucket.complete_multipart_upload(self.credentials.as_ref(), path, id, parts);
        if !replaces {
            action.headers_mut().insert("if-none-match", "*");
        }
        let mut request = self.agent.post(action.sign(VALID).as_str());
        if !replaces {
            request = request.header("if-none-match", "*");
        }
        let mut response = request.send(action.body())?;
        Ok((response.status(), response.body_mut().read_to_string()?))
    }
}

impl Session for S3 {
    fn list(&mut self, folder: &str, start: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let mut request = self.bucket.list_objects_v2(self.credentials.as_ref());
        request.with_prefix(format!("{folder}{start}"));
        request.with_delimiter("/");
        loop {
            let page = text(patiently(|| self.agent.get(request.sign(VALID).as_str()).call())?)?;
            let page = ListObjectsV2::parse_response(&page).map_err(Error::new)?;
            names.extend(
                page.contents
                    .iter()
                    .filter_map(|object| object.key.strip_prefix(folder))
                    .filter(|name| !name.is_empty())
                    .map(str::to_owned),
            );
            let Some(token) = page.next_continuation_token.filter(|token| !token.is_empty()) else { return Ok(names) };
            request.with_continuation_token(token);
        }
    }

    fn stamp(&mut self, path: &str) -> Result<Option<Stamp>> {
        self.stamp_in(self.head(path)?)
    }

    /// A key may have the right to put objects and no other. Completing the upload then sees to `mode: create`.
    fn is_taken(&mut self, path: &str) -> Result<bool> {
        let response = self.head(path)?;
        if response.status() != StatusCode::FORBIDDEN || self.credentials.is_none() {
            return Ok(self.stamp_in(response)?.is_some());
        }
        // The answer to HEAD has no body, which alone tells a missing right from a wrong key.
        let url = self.bucket.get_object(self.credentials.as_ref(), path).sign(VALID);
        let mut response = patiently(|| self.agent.get(url.as_str()).header("range", "bytes=0-0").call())?;
        if response.status().is_success() {
            return Ok(true);
        }
        let body = response.body_mut().read_to_string().unwrap_or_default();
        match text_of("Code", &body) {
            Some("AccessDenied") => Ok(false),
            _ => Err(refusal(response.status(), &body)),
        }
    }

    /// Each request finds or makes its own connection.
    fn is_open(&mut self) -> bool {
        true
    }

    fn download(&mut self, path: &str, to: &mut dyn Write) -> Result<()> {
        let response = patiently(|| {
            self.agent.get(self.bucket.get_object(self.credentials.as_ref(), path).sign(VALID).as_str()).call()
        })?;
        io::copy(&mut accepted(response)?.body_mut().as_reader(), to).map(drop).map_err(|error| failure(error.into()))
    }

    /// What is aside is the upload's id, and the receipts are the tags of its parts.
    fn upload(&mut self, path: &str, from: &mut Cancellable<&File>, aside: &OnceLock<String>) -> Result<Vec<String>> {
        let bucket = &self.bucket;
        let credentials = self.credentials.as_ref();
        let created = text(patiently(|| {
            self.agent.post(bucket.create_multipart_upload(credentials, path).sign(VALID).as_str()).send_empty()
        })?)?;
        // Servers differ in the name of the root element.
        let id = text_of("UploadId", &created).ok_or_else(|| Error::new("the server's answer has no UploadId"))?;
        aside.get_or_init(|| id.to_owned());
        let size = from.size()?;
        let part_bytes = size.div_ceil(MOST_PARTS).max(LEAST_PART_BYTES);
        let mut tags = Vec::new();
        for (number, start) in (1..).zip((0..size.max(1)).step_by(part_bytes as usize)) {
            let length = part_bytes.min(size - start);
            let part = bucket.upload_part(credentials, path, number, id);
            let response = patiently(|| {
                from.0.seek(SeekFrom::Start(start))?;
                self.agent
                    .put(part.sign(VALID).as_str())
                    .header("content-length", length)
                    .send(SendBody::from_reader(&mut Read::by_ref(from).take(length)))
            });
            tags.push(header(&accepted(response?)?, "etag")?.to_owned());
        }
        Ok(tags)
    }

    /// Completing an upload twice does no harm, but the second request may be refused because the first succeeded.
    fn publish(&mut self, aside: &str, receipts: &[String], path: &str, replaces: bool) -> Result<(), Unpublished> {
        // The status is sent before the work is done, so an error may come with 200.
        let is_complete = |(status, body): &(StatusCode, String)| {
            status.is_success() && body.contains("<CompleteMultipartUploadResult")
        };
        let mut requests = 0;
        let request = || {
            requests += 1;
            self.complete(aside, receipts, path, replaces)
        };
        let error = match retried(request, |answer| !is_complete(answer) && !answer.0.is_client_error()) {
            Ok(answer) if is_complete(&answer) => return Ok(()),
            Ok((status, body)) if status.is_client_error() && requests == 1 => {
                return Err(Unpublished::Refused(refusal(status, &body)));
            }
            Ok((status, body)) => refusal(status, &body),
            Err(error) => error,
        };
        match self.stamp(path) {
            Ok(Some(Stamp { version: found @ Some(_), .. })) if found == tag_of_whole(receipts) => Ok(()),
            _ => Err(Unpublished::Unknown(error)),
        }
    }

    fn discard(&mut self, aside: &str, path: &str) -> Result<()> {
        let abort = self.bucket.abort_multipart_upload(self.credentials.as_ref(), path, aside);
        accepted(patiently(|| self.agent.delete(abort.sign(VALID).as_str()).call())?).map(drop)
    }
}
