//! The operator's SMTP server, through which all mail leaves, and whom it may be sent to.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use lettre::message::Mailbox;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, AsyncTokioStream};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt, Rset};
use lettre::transport::smtp::extension::ClientId;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf};

use super::{SMTP_SCHEMES, credentials, needs_starttls, one_line, without_prefix};
use crate::broker::Broker;
use crate::config::mail::MailSettings;
use crate::gateway::address::{Address, Server};
use crate::gateway::dial::{self, Stream};
use crate::gateway::options::Options;
use crate::gateway::pool::Connection;
use crate::pattern::Login;

/// Of all that the relay says before TLS.
const MOST_CLEAR_BYTES: u64 = 64 << 10;
/// These ask for a login, or for TLS.
const LOGIN_CODES: [u16; 4] = [530, 534, 535, 538];

pub(in crate::gateway) struct Relay {
    pub(super) server: Server,
    pub(super) from: Mailbox,
    needs_starttls: bool,
    credentials: Option<Credentials>,
    domains: Vec<String>,
}

pub(super) struct Link(AsyncSmtpConnection);

impl Relay {
    /// None if there are no settings.
    pub(in crate::gateway) fn new(settings: &MailSettings) -> Result<Option<Self>, String> {
        let MailSettings { relay, from, domains, user, password, password_file, authorities } = settings;
        if !settings.is_on() {
            return Ok(None);
        }
        let (Some(relay), Some(from), false) = (relay, from, domains.is_empty()) else {
            return Err("[mail] needs all of `relay`, `from` and `domains`".into());
        };
        let from = from.parse::<Mailbox>().ok().filter(|from| address(from.email.as_ref()).is_some());
        let from = from.ok_or("mail.from must be an address, or a name with an address in <>")?;
        if let Some(odd) = domains.iter().find(|domain| address(&format!("a@{domain}")).is_none()) {
            return Err(format!("mail.domains: {odd:?} is not a domain in ASCII, such as example.org"));
        }
        let password = match (password, read(password_file.as_ref(), "password_file")?) {
            (Some(_), Some(_)) => return Err("give mail.password or mail.password_file, not both".into()),
            (given, read) => given.clone().or(read),
        };
        let authorities = read(authorities.as_ref(), "authorities")?;
        let mut login = Login { user: user.clone(), password, authorities, ..Login::default() };
        let mut reach = || {
            let url = login.take_from(relay)?;
            let Address { server, path, mut options } =
                Address::parse(&url, login.clone(), Options::default(), SMTP_SCHEMES)?;
            let needs_starttls = needs_starttls(&server, &mut options)?;
            options.finish()?;
            if !path.is_empty() {
                return Err("it can have no path".to_owned());
            }
            Ok((credentials(&server)?, server, needs_starttls))
        };
        let (credentials, server, needs_starttls) =
            reach().map_err(|cause| format!("mail.relay, an smtp:// or smtps:// URL: {cause}"))?;
        let credentials = credentials.map(|(user, password)| Credentials::new(user, password));
        Ok(Some(Self { server, from, needs_starttls, credentials, domains: domains.clone() }))
    }

    /// Exactly one address, in one of the domains.
    pub(super) fn recipient(&self, text: &str) -> Result<lettre::Address, String> {
        let recipient =
            address(text).ok_or_else(|| format!("{:?} is not one plain address", one_line(text)))?;
        if !self.domains.iter().any(|domain| domain.eq_ignore_ascii_case(recipient.domain())) {
            return Err(format!("{recipient} is outside the domains that mail may go to (`mail.domains`)"));
        }
        Ok(recipient)
    }

    pub(super) async fn connect(&self, broker: &Broker) -> Result<Link, String> {
        let name = self.from.email.domain();
        let mut wire = Wire { stream: dial::open(broker, &self.server).await?, greeting: b"" };
        if self.needs_starttls {
            let asked = ask_for_tls(&mut wire.stream, name).await;
            asked.map_err(|cause| format!("STARTTLS is needed, unless the URL has `?tls=false`: {cause}"))?;
            let stream = dial::secure(broker, &self.server, wire.stream).await?;
            wire = Wire { stream, greeting: b"220 again\r\n" };
        }
        let name = ClientId::Domain(name.to_owned());
        let connected = AsyncSmtpConnection::connect_with_transport(Box::new(wire), &name).await;
        let mut connection = connected.map_err(|error| error.to_string())?;
        if let Some(credentials) = &self.credentials {
            let signed_in = connection.auth(&[Mechanism::Plain, Mechanism::Login], credentials).await;
            signed_in.map_err(|error| format!("the login failed: {error}"))?;
        }
        Ok(Link(connection))
    }
}

/// With no name, quotes or comment. Nor has it `%` or `!`, by which a server may pass it on to another domain.
pub(super) fn address(text: &str) -> Option<lettre::Address> {
    let text = text.trim();
    let (user, domain) = without_prefix(text, "mailto:").unwrap_or(text).split_once('@')?;
    let has_only =
        |text: &str, marks: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it));
    let is_plain = has_only(user, ".-_+='&#$*/?^~") && has_only(domain, ".-") && !user.contains("=?");
    lettre::Address::new(user, domain).ok().filter(|_| is_plain)
}

fn read(file: Option<&PathBuf>, key: &str) -> Result<Option<String>, String> {
    let text = file.map(std::fs::read_to_string).transpose();
    let text = text.map_err(|error| format!("the file that mail.{key} names cannot be read: {error}"))?;
    Ok(text.map(|text| text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()))
}

/// `lettre` would bring its own choice of authorities, so it gets the connection only once that is secure.
async fn ask_for_tls(stream: &mut Stream, name: &str) -> io::Result<()> {
    let mut clear = BufReader::new(stream).take(MOST_CLEAR_BYTES);
    for command in [String::new(), format!("EHLO {name}\r\n"), "STARTTLS\r\n".to_owned()] {
        clear.get_mut().write_all(command.as_bytes()).await?;
        let mut line = String::new();
        while line.is_empty() || line.as_bytes().get(3) == Some(&b'-') {
            line.clear();
            if clear.read_line(&mut line).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        if !line.starts_with('2') {
            return Err(io::Error::other(format!("the server says: {}", line.trim())));
        }
    }
    Ok(())
}

impl Link {
    /// It gives the refusals that are for good: of the mail, or of recipients, without whom the others have got it.
    /// After an error nobody has.
    pub(super) async fn send(
        &mut self,
        from: &lettre::Address,
        recipients: &[lettre::Address],
        mail: &[u8],
    ) -> Result<Vec<String>, String> {
        // The sender is the operator's to mend, whatever the code.
        let begun = self.0.command(Mail::new(Some(from.clone()), Vec::new())).await;
        begun.map_err(|error| format!("for the sender: {error}"))?;
        let mut refusals = Vec::new();
        for recipient in recipients {
            if let Err(error) = self.0.command(Rcpt::new(recipient.clone(), Vec::new())).await {
                refusals.push(refusal(&error, recipient.as_ref())?);
            }
        }
        if refusals.len() < recipients.len() {
            let (answer, expected) = match self.0.command(Data).await {
                Ok(answer) if answer.has_code(354) => (self.0.message(mail).await, Some(250)),
                answer => (answer, None),
            };
            match answer {
                Ok(answer) if expected.is_some_and(|code| answer.has_code(code)) => return Ok(refusals),
                Ok(answer) => return Err(format!("the answer {} is out of place", answer.code())),
                Err(error) => refusals.push(refusal(&error, "the mail")?),
            }
        }
        // If the server has hung up, the next try finds that out.
        drop(self.0.command(Rset).await);
        Ok(refusals)
    }
}

/// An error if another try may go better.
fn refusal(error: &Error, subject: &str) -> Result<String, String> {
    let cause = format!("for {subject}: {error}");
    let asks_for_a_login = error.status().is_some_and(|code| LOGIN_CODES.contains(&u16::from(code)));
    if error.is_permanent() && !asks_for_a_login { Ok(cause) } else { Err(cause) }
}

impl Connection for Link {
    fn close(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move { self.0.abort().await })
    }
}

/// A stream as `lettre` takes it.
#[derive(Debug)]
struct Wire {
    stream: Stream,
    /// It is read first. `lettre` waits for a greeting, and after STARTTLS a server gives none.
    greeting: &'static [u8],
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.greeting.is_empty() {
            Pin::new(&mut self.stream).poll_read(context, buffer)
        } else {
            Pin::new(&mut self.greeting).poll_read(context, buffer)
        }
    }
}

impl AsyncWrite for Wire {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl AsyncTokioStream for Wire {
    fn peer_addr(&self) -> io::Result<SocketAddr> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
