//! Mail by SMTP.

use std::fs::File;
use std::io::Read;

use lettre::message::header::{ContentTransferEncoding, ContentType};
use lettre::message::{Attachment, Body, Mailbox, MultiPart, SinglePart};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::{Message, SmtpTransport, Transport};
use longshore_model::context::Context;
use longshore_model::secret::Secret;
use longshore_model::{Error, Result};
use percent_encoding::percent_decode_str;

use super::{Notify, url};
use crate::http::PATIENCE;

const MOST_ATTACHED_BYTES: u64 = 10 << 20;

pub fn mailbox(address: &str, option: &str) -> Result<Mailbox> {
    address.parse().map_err(|_| Error::new(format!("{address:?} is not a mail address")).at(option))
}

/// With its host and port, for messages.
pub fn server(given: Option<&str>, context: &Context) -> Result<(SmtpTransport, String)> {
    let given = given.unwrap_or(if context.connections.contains_key("smtp") { "smtp" } else { "smtp://localhost" });
    let (url, named) = (url(given, ["smtp", "smtps"], "smtp", context)?, context.connections.get(given));
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (mut tls, mut variable) =
        (TlsParameters::builder(host.to_owned()), named.and_then(|own| own.password_env.clone()));
    let mut wants_tls = !url.username().is_empty();
    for (name, value) in url.query_pairs() {
        match (&*name, &*value) {
            ("password_env", _) => variable = Some(value.into_owned()),
            ("tls", "required") => wants_tls = true,
            ("ca", file) => {
                let pem =
                    std::fs::read(named.map_or(&context.folder, |own| &own.folder).join(file)).map_err(Error::new);
                let root = pem.and_then(|pem| Certificate::from_pem(&pem).map_err(Error::new));
                (tls, wants_tls) = (
                    tls.add_root_certificate(root.map_err(|error| error.context(format!("cannot read {file}")))?),
                    true,
                );
            }
            _ => {
                // It may be the rest of a password.
                return Err(Error::new("the URL has an unknown setting")
                    .help("it takes password_env, ca and tls=required; in a password, write ? as %3F")
                    .at("smtp"));
            }
        }
    }
    let (port, tls) = match url.scheme() {
        "smtps" => (465, Tls::Wrapper(tls.build().map_err(Error::new)?)),
        _ if wants_tls => (587, Tls::Required(tls.build().map_err(Error::new)?)),
        _ => (25, Tls::None),
    };
    let port = url.port().unwrap_or(port);
    let mut server = SmtpTransport::builder_dangerous(host).port(port).tls(tls).timeout(Some(PATIENCE));
    if !url.username().is_empty() {
        let from_variable = variable.map(|own| Secret::from_variable(&own).map_err(|error| error.at("smtp")));
        let password = from_variable.transpose()?.map(|own| own.expose().to_owned());
        let password = password.or(url.password().map(decoded)).unwrap_or_default();
        server = server.credentials(Credentials::new(decoded(url.username()), password));
    }
    Ok((server.build(), format!("{host}:{port}")))
}

fn attachment(name: &str, context: &Context) -> Result<SinglePart> {
    let (path, mut bytes) = (context.path(name), Vec::new());
    let read = File::open(&path).and_then(|file| file.take(MOST_ATTACHED_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(Error::new)? as u64 > MOST_ATTACHED_BYTES {
        return Err(Error::new(format!("it is larger than {} MiB", MOST_ATTACHED_BYTES >> 20)));
    }
    // As base64, so that its line ends stay.
    let body = Body::new_with_encoding(bytes, ContentTransferEncoding::Base64);
    let body = body.map_err(|_| Error::internal("base64 was refused"))?;
    let kind = ContentType::parse("application/octet-stream").map_err(Error::internal)?;
    Ok(Attachment::new(path.file_name().unwrap_or_default().display().to_string()).body(body, kind))
}

/// Does nothing if there is no recipient.
pub fn send(options: &Notify, subject: &str, text: &str, context: &Context) -> Result<()> {
    let to = options.to.iter().map(|address| mailbox(address, "to")).collect::<Result<Vec<_>>>()?;
    let Some(first) = to.first() else { return Ok(()) };
    let from = options.from.clone().unwrap_or_else(|| format!("longshore@{}", first.email.domain()));
    let head = Message::builder().from(mailbox(&from, "from")?).subject(subject).message_id(None);
    let head = to.into_iter().fold(head, |head, own| head.to(own));
    let attach = |parts: MultiPart, name: &String| -> Result<MultiPart> {
        Ok(parts.singlepart(attachment(name, context).map_err(|error| error.context(format!("cannot attach {name}")))?))
    };
    let plain = SinglePart::plain(text.to_owned());
    let message = match options.attach.is_empty() {
        true => head.singlepart(plain),
        false => head.multipart(options.attach.iter().try_fold(MultiPart::mixed().singlepart(plain), attach)?),
    };
    let (server, name) = server(options.smtp.as_deref(), context)?;
    let sent = server.send(&message.map_err(Error::new)?);
    sent.map(drop).map_err(|error| Error::new(format!("cannot send mail through {name}: {error}")))
}
