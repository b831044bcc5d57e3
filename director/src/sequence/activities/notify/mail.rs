//! Mail by SMTP.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use lettre::Message;
use lettre::address::Envelope;
use lettre::message::header::{ContentTransferEncoding, ContentType};
use lettre::message::{Attachment, Body, Mailbox, MultiPart, SinglePart};
use lettre::transport::smtp::Error as SmtpError;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{Certificate, SmtpConnection, Tls, TlsParameters};
use lettre::transport::smtp::commands::{Mail, Rcpt, Rset};
use lettre::transport::smtp::extension::{ClientId, MailParameter};
use longshore_model::context::Context;
use longshore_model::secret::Secret;
use longshore_model::timeout::{DEFAULT_SILENCE, silence_from_environment};
use longshore_model::{Error, Result};
use percent_encoding::percent_decode_str;

use super::{Notify, url};

const MOST_ATTACHED_BYTES: u64 = 10 << 20;

pub fn mailbox(address: &str, option: &str) -> Result<Mailbox> {
    address.parse().map_err(|_| Error::new(format!("{address:?} is not a mail address")).at(option))
}

pub struct Server {
    host: String,
    port: u16,
    tls: Tls,
    credentials: Option<Credentials>,
    timeout: Duration,
}

impl Server {
    fn connect(&self) -> Result<SmtpConnection, SmtpError> {
        let own_name = ClientId::default();
        let wrapper = if let Tls::Wrapper(tls) = &self.tls { Some(tls) } else { None };
        let address = (self.host.as_str(), self.port);
        let mut connection = SmtpConnection::connect(address, Some(self.timeout), &own_name, wrapper, None)?;
        if let Tls::Required(tls) = &self.tls {
            connection.starttls(tls, &own_name)?;
        }
        if let Some(credentials) = &self.credentials {
            connection.auth(DEFAULT_MECHANISMS, credentials)?;
        }
        Ok(connection)
    }

    /// Sends to those whom the server accepts, and gives a sentence for each of the others. With none, it fails.
    fn send(&self, message: &Message) -> Result<Vec<String>, SmtpError> {
        let mut connection = self.connect()?;
        let envelope = message.envelope();
        // The library sends to all or to none, or does not tell whom it has left out. So the server is asked first.
        let is_ascii = envelope.to().iter().chain(envelope.from()).all(|address| address.to_string().is_ascii());
        let parameters = Vec::from_iter((!is_ascii).then_some(MailParameter::SmtpUtfEight));
        connection.command(Mail::new(envelope.from().cloned(), parameters))?;
        let mut accepted = Vec::new();
        let mut refusals = Vec::new();
        for address in envelope.to() {
            match connection.command(Rcpt::new(address.clone(), Vec::new())) {
                Ok(_) => accepted.push(address.clone()),
                Err(refusal) if refusal.status().is_some() => refusals.push((address, refusal)),
                Err(error) => return Err(error),
            }
        }
        connection.command(Rset)?;
        let Ok(envelope) = Envelope::new(envelope.from().cloned(), accepted) else {
            return refusals.pop().map_or(Ok(Vec::new()), |(_, refusal)| Err(refusal));
        };
        connection.send(&envelope, &message.formatted())?;
        // The server has the mail by now.
        let _ = connection.quit();
        Ok(refusals.iter().map(|(address, refusal)| format!("{address} did not get the mail: {refusal}")).collect())
    }
}

pub fn server(given: Option<&str>, context: &Context) -> Result<Server> {
    let given = given.unwrap_or(if context.connections.contains_key("smtp") { "smtp" } else { "smtp://localhost" });
    let url = url(given, ["smtp", "smtps"], "smtp", context)?;
    let named = context.connections.get(given);
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut tls = TlsParameters::builder(host.to_owned());
    let mut variable = named.and_then(|own| own.password_env.clone());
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
    let timeout = silence_from_environment()?.unwrap_or(DEFAULT_SILENCE);
    let mut server = Server { host: host.to_owned(), port, tls, credentials: None, timeout };
    if !url.username().is_empty() {
        let from_variable = variable.map(|own| Secret::from_variable(&own).map_err(|error| error.at("smtp")));
        let password = from_variable.transpose()?.map(|own| own.expose().to_owned());
        let password = password.or(url.password().map(decoded)).unwrap_or_default();
        server.credentials = Some(Credentials::new(decoded(url.username()), password));
    }
    Ok(server)
}

fn attachment(name: &str, context: &Context) -> Result<SinglePart> {
    let path = context.path(name);
    let mut bytes = Vec::new();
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

/// Does nothing if there is no recipient. Gives a warning for each one whom the server has refused.
pub fn send(options: &Notify, subject: &str, text: &str, context: &Context) -> Result<Vec<String>> {
    let to = options.to.iter().map(|address| mailbox(address, "to")).collect::<Result<Vec<_>>>()?;
    let Some(first) = to.first() else { return Ok(Vec::new()) };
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
    let server = server(options.smtp.as_deref(), context)?;
    let sent = server.send(&message.map_err(Error::new)?);
    sent.map_err(|error| {
        // A socket's own time-out comes as "resource temporarily unavailable".
        let of_socket = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<io::Error>());
        let is_late = error.is_timeout() || of_socket.is_some_and(|cause| cause.kind() == io::ErrorKind::WouldBlock);
        let cause = if is_late { "it has been silent for too long".to_owned() } else { error.to_string() };
        Error::new(format!("cannot send mail through {}:{}: {cause}", server.host, server.port))
    })
}
