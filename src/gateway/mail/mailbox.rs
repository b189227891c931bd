//! A connection to an IMAP server, and the commands that a source needs of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_imap::imap_proto::{
    AttributeValue, Capability, MailboxDatum, RequestId, Response, ResponseCode, Status,
};
use async_imap::{Authenticator, Client, Session};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use bytes::Bytes;
use tokio::time::timeout;

use crate::broker::Broker;
use crate::gateway::address::Server;
use crate::gateway::dial::{self, Stream, within};

const CLOSED: &str = "the server has closed the connection";
/// A fetch has one more time-out for each so many bytes.
const BYTES_A_TIMEOUT: usize = 1 << 20;

pub(super) struct Mailbox {
    session: Session<Stream>,
    patience: Duration,
    capabilities: Vec<String>,
    /// Whether mail has been announced since the last wait.
    has_news: bool,
}

/// What the server says of the mailbox that it has opened.
pub(super) struct Opened {
    pub(super) validity: u32,
    pub(super) next_uid: u32,
}

struct Plain(String);

impl Authenticator for Plain {
    type Response = String;

    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

impl Mailbox {
    pub(super) async fn connect(
        broker: &Arc<Broker>,
        server: &Server,
        needs_starttls: bool,
        (user, password): &(String, String),
    ) -> Result<Self, String> {
        let mut client = Client::new(dial::open(broker, server).await?);
        let greeting = async { client.read_response().await.map_err(|error| error.to_string()) };
        match within(broker, greeting).await?.ok_or(CLOSED)?.parsed() {
            Response::Data { status: Status::Ok, .. } => {}
            other => return Err(format!("the server's greeting is {other:?}")),
        }
        if needs_starttls {
            let refused = |error| format!("STARTTLS is refused, and `tls` is not false: {error}");
            within(broker, async {
                client.run_command_and_check_ok("STARTTLS", None).await.map_err(refused)
            })
            .await?;
            // What came after the answer, in the clear, is dropped with the client.
            client = Client::new(dial::secure(broker, server, client.into_inner()).await?);
        }
        let login = async {
            // The command LOGIN takes only ASCII.
            let session = if user.is_ascii() && password.is_ascii() {
                client.login(user, password).await
            } else {
                client.authenticate("PLAIN", Plain(format!("\0{user}\0{password}"))).await
            };
            session.map_err(|(error, _)| format!("the login failed: {error}"))
        };
        let session = within(broker, Box::pin(login)).await?;
        let mut mailbox =
            Self { session, patience: broker.delivery_timeout(), capabilities: Vec::new(), has_news: false };
        let mut capabilities = Vec::new();
        let note = |response: &Response| {
            let Response::Capabilities(all) = response else { return };
            for capability in all {
                if let Capability::Atom(name) = capability {
                    capabilities.push(name.to_ascii_uppercase());
                }
            }
        };
        mailbox.run("CAPABILITY", 0, note).await?;
        Ok(Self { capabilities, ..mailbox })
    }

    fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|name| name == capability)
    }

    pub(super) async fn open(&mut self, name: &str) -> Result<Opened, String> {
        let (mut validity, mut next_uid) = (None, None);
        let note = |response: &Response| {
            let Response::Data { outcome, .. } = response else { return };
            match outcome.code {
                Some(ResponseCode::UidValidity(given)) => validity = Some(given),
                Some(ResponseCode::UidNext(given)) => next_uid = Some(given),
                _ => {}
            }
        };
        self.run(&format!("SELECT {}", quoted(name)), 0, note).await?;
        let next_uid = match next_uid {
            Some(given) => given,
            None => self.search("ALL").await?.last().map_or(1, |last| last.saturating_add(1)),
        };
        Ok(Opened { validity: validity.ok_or("the server gives the mailbox no UIDVALIDITY")?, next_uid })
    }

    /// In order.
    pub(super) async fn search(&mut self, criteria: &str) -> Result<Vec<u32>, String> {
        let mut uids = Vec::new();
        let note = |response: &Response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                uids.extend_from_slice(found);
            }
        };
        self.run(&format!("UID SEARCH {criteria}"), 0, note).await?;
        uids.sort_unstable();
        uids.dedup();
        Ok(uids)
    }

    /// Of those that are still there.
    pub(super) async fn sizes(&mut self, uids: &[u32]) -> Result<BTreeMap<u32, usize>, String> {
        let size = |attribute: &AttributeValue| match attribute {
            AttributeValue::Rfc822Size(size) => Some(*size as usize),
            _ => None,
        };
        self.fetch(uids, "RFC822.SIZE", 0, size).await
    }

    /// Whole mails of so many bytes in all, or the first so many bytes of each. It marks none as seen.
    pub(super) async fn contents(
        &mut self,
        uids: &[u32],
        bytes: usize,
        is_whole: bool,
    ) -> Result<BTreeMap<u32, Bytes>, String> {
        let content = |attribute: &AttributeValue| match attribute {
            AttributeValue::BodySection { data: Some(data), .. } => Some(Bytes::copy_from_slice(data)),
            _ => None,
        };
        let range = if is_whole { String::new() } else { format!("<0.{bytes}>") };
        self.fetch(uids, &format!("BODY.PEEK[]{range}"), bytes, content).await
    }

    async fn fetch<T: Send>(
        &mut self,
        uids: &[u32],
        item: &str,
        bytes: usize,
        read: impl Fn(&AttributeValue) -> Option<T> + Send + Sync,
    ) -> Result<BTreeMap<u32, T>, String> {
        let mut found = BTreeMap::new();
        let note = |response: &Response| {
            let Response::Fetch(_, attributes) = response else { return };
            let uid = attributes.iter().find_map(|attribute| match attribute {
                AttributeValue::Uid(uid) if uids.contains(uid) => Some(*uid),
                _ => None,
            });
            found.extend(uid.zip(attributes.iter().find_map(&read)));
        };
        self.run(&format!("UID FETCH {} (UID {item})", set(uids)), bytes, note).await?;
        Ok(found)
    }

    pub(super) async fn mark_seen(&mut self, uids: &[u32]) -> Result<(), String> {
        self.order(format!("UID STORE {} +FLAGS.SILENT (\\Seen)", set(uids))).await
    }

    /// With no UIDPLUS they are only marked, since a plain EXPUNGE would take what other readers have marked too.
    pub(super) async fn delete(&mut self, uids: &[u32]) -> Result<(), String> {
        self.order(format!("UID STORE {} +FLAGS.SILENT (\\Seen \\Deleted)", set(uids))).await?;
        if self.can("UIDPLUS") { self.order(format!("UID EXPUNGE {}", set(uids))).await } else { Ok(()) }
    }

    /// It makes the other mailbox if it has to.
    pub(super) async fn move_to(&mut self, uids: &[u32], name: &str) -> Result<(), String> {
        self.mark_seen(uids).await?;
        let verb = if self.can("MOVE") { "MOVE" } else { "COPY" };
        let command = format!("UID {verb} {} {}", set(uids), quoted(name));
        if let Err(cause) = self.order(command.clone()).await {
            self.order(format!("CREATE {}", quoted(name))).await.map_err(|_| cause)?;
            self.order(command).await?;
        }
        if self.can("MOVE") { Ok(()) } else { self.delete(uids).await }
    }

    /// Returns when there may be new mail, and after the interval at the latest.
    pub(super) async fn wait(&mut self, interval: Duration) -> Result<(), String> {
        if !self.has_news && self.can("IDLE") {
            self.idle(interval).await?;
        } else if !self.has_news {
            tokio::time::sleep(interval).await;
            self.order("NOOP".into()).await?;
        }
        self.has_news = false;
        Ok(())
    }

    async fn idle(&mut self, interval: Duration) -> Result<(), String> {
        let patience = self.patience;
        let begin = async {
            let tag = self.session.run_command("IDLE").await.map_err(|error| error.to_string())?;
            let mut is_idle = false;
            while !is_idle {
                let note = &mut |response: &Response| is_idle = matches!(response, Response::Continue(_));
                if self.hear(&tag, note).await? {
                    return Err("the server has ended IDLE at once".to_owned());
                }
            }
            Ok(tag)
        };
        let tag = timeout(patience, begin).await.map_err(|_| silence(patience))??;
        let listen = async {
            while !self.has_news {
                if self.hear(&tag, &mut |_| ()).await? {
                    return Ok(true);
                }
            }
            Ok::<_, String>(false)
        };
        // Servers hang up after half an hour.
        if timeout(interval.min(Duration::from_secs(25 * 60)), listen).await.unwrap_or(Ok(false))? {
            return Ok(());
        }
        let end = async {
            self.session.run_command_untagged("DONE").await.map_err(|error| error.to_string())?;
            while !self.hear(&tag, &mut |_| ()).await? {}
            Ok::<_, String>(())
        };
        timeout(patience, end).await.map_err(|_| silence(patience))?
    }

    async fn order(&mut self, command: String) -> Result<(), String> {
        self.run(&command, 0, |_| ()).await
    }

    /// The crate's own commands take a refusal or a lost connection for the end of the results, which would skip mail.
    async fn run(
        &mut self,
        command: &str,
        bytes: usize,
        mut note: impl FnMut(&Response) + Send,
    ) -> Result<(), String> {
        let patience = self.patience.saturating_mul(1 + (bytes / BYTES_A_TIMEOUT) as u32);
        let exchange = async {
            let tag = self.session.run_command(command).await.map_err(|error| error.to_string())?;
            while !self.hear(&tag, &mut note).await? {}
            Ok::<_, String>(())
        };
        let verb = command.trim_start_matches("UID ").split(' ').next().unwrap_or_default();
        let ended = timeout(patience, exchange).await.unwrap_or_else(|_| Err(silence(patience)));
        ended.map_err(|cause| format!("{verb}: {cause}"))
    }

    /// Reads one response, and says whether it ends the command. To drop the wait loses nothing.
    async fn hear(
        &mut self,
        awaited: &RequestId,
        note: &mut (dyn FnMut(&Response) + Send),
    ) -> Result<bool, String> {
        let response =
            self.session.read_response().await.map_err(|error| error.to_string())?.ok_or(CLOSED)?;
        match response.parsed() {
            Response::Done { tag, status: Status::Ok, .. } => return Ok(tag == awaited),
            Response::Done { outcome, .. } | Response::Data { status: Status::Bye, outcome } => {
                return Err(format!("the server says: {}", outcome.information.as_deref().unwrap_or("no")));
            }
            Response::MailboxData(MailboxDatum::Exists(_)) => self.has_news = true,
            other => note(other),
        }
        Ok(false)
    }
}

fn silence(patience: Duration) -> String {
    format!("no answer within the time-out of {} s", patience.as_secs_f64())
}

fn set(uids: &[u32]) -> String {
    uids.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

/// A mailbox's name, in the modified UTF-7 of RFC 3501.
fn quoted(name: &str) -> String {
    let is_plain = |letter: &char| (' '..='~').contains(letter);
    let mut quoted = String::from('"');
    for run in name.chars().collect::<Vec<_>>().chunk_by(|a, b| is_plain(a) == is_plain(b)) {
        let text = String::from_iter(run);
        if is_plain(&run[0]) {
            quoted += &text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&-");
        } else {
            let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            quoted += &format!("&{}-", BASE64_STANDARD_NO_PAD.encode(wide).replace('/', ","));
        }
    }
    quoted + "\""
}
