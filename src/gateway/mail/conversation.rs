//! One SMTP session with a client of the listener.

use std::io::{self, ErrorKind};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use smtp_proto::{AUTH_LOGIN, AUTH_PLAIN, Error, MailFrom, RcptTo, Request};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};

use super::listener::Listener;
use super::{most_bytes, one_line, reading, without_prefix};
use crate::broker::clock;
use crate::gateway::dial::Stream;
use crate::gateway::inlet::Inlet;
use crate::store::Uid;

const MOST_LINE_BYTES: u64 = 4096;
const MOST_RECIPIENTS: usize = 100;
/// Between one mail that is taken and the next.
const MOST_COMMANDS: usize = 256;
const MOST_LOGINS: usize = 3;
/// A client may be silent for so many times `delivery.timeout`.
const IDLE_TIMEOUTS: u32 = 4;
/// Beyond the idle time, a mail must come at least this fast.
const LEAST_BYTES_A_SECOND: usize = 8 << 10;
/// It slows down guessing.
const WRONG_LOGIN_DELAY: Duration = Duration::from_millis(500);

const OK: &str = "250 2.0.0 OK";
const TOO_LARGE: &str = "552 5.3.4 The mail is over the limit on size";

struct Conversation<'a> {
    listener: &'a Listener,
    inlet: &'a Inlet,
    /// A permit for each byte of mail.
    memory: &'a Semaphore,
    stream: BufReader<Stream>,
    patience: Duration,
    is_secure: bool,
    is_greeted: bool,
    is_signed_in: bool,
    wrong_logins: usize,
    commands: usize,
    /// That of the last MAIL. It is empty for a bounce.
    sender: String,
    /// Some, from MAIL to the end of DATA.
    recipients: Option<Vec<String>>,
}

enum Ending {
    Quit,
    StartTls,
}

pub(super) async fn converse(
    listener: &Listener,
    inlet: &Inlet,
    memory: &Semaphore,
    socket: TcpStream,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let patience = inlet.broker.delivery_timeout().saturating_mul(IDLE_TIMEOUTS);
    let mut stream: Stream = Box::new(socket);
    let (mut is_secure, mut is_new) = (listener.server.is_tls, true);
    loop {
        if let Some(tls) = listener.tls.as_ref().filter(|_| is_secure) {
            stream = Box::new(timeout(patience, tls.accept(stream)).await??);
        }
        let mut conversation = Conversation {
            listener,
            inlet,
            memory,
            stream: BufReader::new(stream),
            patience,
            is_secure,
            is_greeted: false,
            is_signed_in: false,
            wrong_logins: 0,
            commands: 0,
            sender: String::new(),
            recipients: None,
        };
        if is_new {
            conversation.say("220 triplewire ESMTP").await?;
        }
        match conversation.run().await? {
            Ending::Quit => return timeout(patience, conversation.stream.shutdown()).await?,
            // All that was said in the clear is forgotten, with any commands that wait in the buffer.
            Ending::StartTls => (stream, is_secure, is_new) = (conversation.stream.into_inner(), true, false),
        }
    }
}

/// Scripts and devices leave out the brackets or the domain, and other servers let them.
fn loosely(line: &[u8], error: &Error) -> Option<Request<String>> {
    let line = str::from_utf8(line).ok().filter(|_| !matches!(error, Error::UnsupportedParameter { .. }))?;
    let address = |command| {
        let word = without_prefix(line, command)?.split_whitespace().next()?;
        let word = word.strip_prefix('<').map_or(Some(word), |rest| rest.strip_suffix('>'))?;
        (!word.is_empty() && !word.contains(['<', '>'])).then(|| word.to_owned())
    };
    match address("MAIL FROM:") {
        Some(address) => Some(Request::Mail { from: MailFrom { address, ..MailFrom::default() } }),
        None => Some(Request::Rcpt { to: RcptTo { address: address("RCPT TO:")?, ..RcptTo::default() } }),
    }
}

impl<'a> Conversation<'a> {
    async fn run(&mut self) -> io::Result<Ending> {
        loop {
            let line = self.line().await?;
            self.commands += 1;
            if self.commands > MOST_COMMANDS {
                return self.hang_up("421 4.7.0 Too many commands with no mail").await;
            }
            let request = Request::parse(&mut line.iter()).map(Request::into_owned);
            let request = request.or_else(|error| loosely(&line, &error).ok_or(error));
            let reply = match request {
                Ok(Request::Ehlo { .. }) => {
                    (self.is_greeted, self.recipients) = (true, None);
                    let extensions = self.extensions();
                    self.say(&extensions).await?;
                    continue;
                }
                Ok(Request::Helo { .. }) => {
                    (self.is_greeted, self.recipients) = (true, None);
                    "250 triplewire"
                }
                Ok(Request::Quit) => return self.say("221 2.0.0 Bye").await.map(|()| Ending::Quit),
                Ok(Request::StartTls) if self.can_start_tls() => {
                    return self.say("220 2.0.0 Go ahead").await.map(|()| Ending::StartTls);
                }
                Ok(Request::Noop { .. }) => OK,
                Ok(Request::Rset) => {
                    self.recipients = None;
                    OK
                }
                Ok(Request::Auth { .. } | Request::Mail { .. }) if !self.is_greeted => {
                    "503 5.5.1 Send EHLO first"
                }
                Ok(Request::Auth { mechanism, initial_response }) => {
                    self.sign_in(mechanism, initial_response).await?
                }
                Ok(Request::Mail { from }) => self.begin(from.address, from.size),
                Ok(Request::Rcpt { to }) => self.add_recipient(to.address),
                Ok(Request::Data) => self.take_mail().await?,
                Ok(Request::Vrfy { .. }) => "252 2.5.0 Send the mail and see",
                // What follows it is not commands.
                Ok(Request::Bdat { .. }) => return self.hang_up("502 5.5.1 Send DATA").await,
                Ok(_) => "502 5.5.1 That is not offered here",
                // A web page can make a browser post lines of its choice to a port on loopback.
                Err(Error::UnknownCommand) if !self.is_greeted => {
                    return self.hang_up("500 5.5.2 This is SMTP").await;
                }
                Err(Error::UnknownCommand) => "500 5.5.2 The command is unknown",
                Err(Error::UnsupportedParameter { .. }) => "555 5.5.4 A parameter is unknown",
                Err(_) => "501 5.5.4 The command cannot be read",
            };
            self.say(reply).await?;
        }
    }

    fn can_start_tls(&self) -> bool {
        self.listener.tls.is_some() && !self.is_secure
    }

    fn is_private(&self) -> bool {
        self.is_secure || self.listener.address.ip().is_loopback()
    }

    fn extensions(&self) -> String {
        let starttls = if self.can_start_tls() { "250-STARTTLS\r\n" } else { "" };
        let has_login = self.listener.credentials.is_some() && self.is_private();
        let auth = if has_login { "250-AUTH PLAIN LOGIN\r\n" } else { "" };
        let size = most_bytes(self.inlet);
        format!(
            "250-triplewire\r\n250-SIZE {size}\r\n{starttls}{auth}250-8BITMIME\r\n250-SMTPUTF8\r\n\
             250-PIPELINING\r\n250 ENHANCEDSTATUSCODES"
        )
    }

    async fn sign_in(&mut self, mechanism: u64, initial: String) -> io::Result<&'static str> {
        let listener = self.listener;
        let Some((user, password)) = &listener.credentials else { return Ok("502 5.5.1 No login is needed") };
        if !self.is_private() {
            return Ok("538 5.7.11 Send STARTTLS first");
        } else if self.is_signed_in {
            return Ok("503 5.5.1 You have signed in");
        }
        let given = match mechanism {
            AUTH_PLAIN => self.response(initial, "334 ").await?.map(|text| {
                // The first field is whom the user would act for.
                text.splitn(2, |byte| *byte == 0).nth(1).unwrap_or_default().to_vec()
            }),
            AUTH_LOGIN => match self.response(initial, "334 VXNlcm5hbWU6").await? {
                Some(user) => {
                    self.response(String::new(), "334 UGFzc3dvcmQ6").await?.map(|it| [user, it].join(&0))
                }
                None => None,
            },
            _ => return Ok("504 5.5.4 Use PLAIN or LOGIN"),
        };
        let Some(given) = given else { return Ok("501 5.5.2 The login was cancelled, or is not base64") };
        // Digests are compared in constant time.
        self.is_signed_in = blake3::hash(&given) == blake3::hash(format!("{user}\0{password}").as_bytes());
        if self.is_signed_in {
            return Ok("235 2.7.0 Signed in");
        }
        self.wrong_logins += 1;
        tokio::time::sleep(WRONG_LOGIN_DELAY).await;
        if self.wrong_logins > MOST_LOGINS {
            return self.hang_up("421 4.7.0 Too many wrong logins").await;
        }
        Ok("535 5.7.8 The user or the password is wrong")
    }

    /// It asks, unless the command had the response in it.
    async fn response(&mut self, initial: String, challenge: &str) -> io::Result<Option<Vec<u8>>> {
        let mut line = initial.into_bytes();
        if line.is_empty() {
            self.say(challenge).await?;
            line = self.line().await?;
        }
        Ok(BASE64_STANDARD.decode(line.trim_ascii()).ok())
    }

    fn begin(&mut self, sender: String, size: usize) -> &'static str {
        if self.listener.credentials.is_some() && !self.is_signed_in {
            "530 5.7.0 Sign in first"
        } else if self.recipients.is_some() {
            "503 5.5.1 A mail has been begun"
        } else if size > most_bytes(self.inlet) {
            TOO_LARGE
        } else {
            (self.sender, self.recipients) = (one_line(&sender), Some(Vec::new()));
            OK
        }
    }

    fn add_recipient(&mut self, address: String) -> &'static str {
        match &mut self.recipients {
            None => "503 5.5.1 Send MAIL first",
            Some(_) if !self.listener.takes(&address) => "550 5.1.1 No mail is taken for that address",
            Some(all) if all.len() >= MOST_RECIPIENTS => "452 4.5.3 Too many recipients",
            Some(all) => {
                all.push(address);
                OK
            }
        }
    }

    async fn take_mail(&mut self) -> io::Result<&'static str> {
        let Some(recipients) = self.recipients.take_if(|all| !all.is_empty()) else {
            return Ok("503 5.5.1 The mail has no recipient");
        };
        self.say("354 End the mail with a line that has only a dot").await?;
        let (mail, _memory) = match self.data().await? {
            Ok(held) => held,
            Err(refusal) => return Ok(refusal),
        };
        let (arrival, to) = (Uid::generate(clock::now()).to_string(), one_line(&recipients.join(", ")));
        let mut messages = reading::read(mail.into(), arrival).await;
        for message in &mut messages {
            message.set_header("mail-to", &to);
            if message.header("mail-from").is_none() && !self.sender.is_empty() {
                message.set_header("mail-from", &self.sender);
            }
        }
        if let Err(cause) = self.inlet.publish(messages).await {
            // It is the sender that tries again, and the listener goes on.
            self.inlet.failed(cause);
            self.inlet.connected();
            return Ok("451 4.3.0 The mail cannot be stored now; try later");
        }
        self.commands = 0;
        Ok("250 2.0.0 Stored")
    }

    /// Reads a mail to its end, even one that is refused. Only CR LF ends a line: were any other spelling taken before
    /// or after the dot, a mail could hide a second one from the server that passed it on.
    async fn data(&mut self) -> io::Result<Result<(Vec<u8>, Option<SemaphorePermit<'a>>), &'static str>> {
        let (most, start, memory) = (most_bytes(self.inlet), Instant::now(), self.memory);
        let mut held = Ok((Vec::new(), None::<SemaphorePermit<'a>>));
        let (mut piece, mut last, mut size) = (Vec::new(), *b"\r\n", 0_usize);
        loop {
            let earned = Duration::from_secs((size.min(most) / LEAST_BYTES_A_SECOND) as u64);
            self.read(&mut piece, (start + earned).min(Instant::now()) + self.patience).await?;
            let text = match (&last, &piece[..]) {
                (b"\r\n", b".\r\n") => return Ok(held),
                (b"\r\n", [b'.', text @ ..]) | (_, text) => text,
            };
            last = piece.last_chunk().copied().unwrap_or([last[1], piece[0]]);
            size = size.saturating_add(text.len());
            if size > most {
                held = Err(TOO_LARGE);
            }
            let Ok((mail, permits)) = &mut held else { continue };
            let Ok(more) = memory.try_acquire_many(text.len() as u32) else {
                held = Err("452 4.3.1 Too much mail is coming in; try later");
                continue;
            };
            mail.extend_from_slice(text);
            match permits {
                Some(permits) => permits.merge(more),
                None => *permits = Some(more),
            }
        }
    }

    /// A command, with its line end.
    async fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.read(&mut line, Instant::now() + self.patience).await?;
        match line.strip_suffix(b"\r\n") {
            Some(text) if !text.contains(&b'\r') => Ok(line),
            _ => self.hang_up("500 5.5.2 A command is a short line that ends in CR LF").await,
        }
    }

    /// Up to the next LF, or a piece of a longer line. It is not empty.
    async fn read(&mut self, piece: &mut Vec<u8>, deadline: Instant) -> io::Result<()> {
        piece.clear();
        let read =
            timeout_at(deadline, (&mut self.stream).take(MOST_LINE_BYTES).read_until(b'\n', piece)).await;
        match read {
            Ok(Ok(0)) => Err(ErrorKind::UnexpectedEof.into()),
            Ok(read) if Instant::now() <= deadline + self.patience => read.map(drop),
            _ => self.hang_up("421 4.4.2 You have been silent or slow for too long").await,
        }
    }

    async fn say(&mut self, reply: &str) -> io::Result<()> {
        let (line, stream) = (format!("{reply}\r\n"), &mut self.stream);
        let write = async {
            stream.write_all(line.as_bytes()).await?;
            stream.flush().await
        };
        timeout(self.patience, write).await?
    }

    async fn hang_up<T>(&mut self, reply: &'static str) -> io::Result<T> {
        self.say(reply).await?;
        Err(io::Error::other(reply))
    }
}
