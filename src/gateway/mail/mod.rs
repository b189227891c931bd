//! Mail: in from a mailbox by IMAP or from a listener for SMTP, and out through the operator's relay.

mod conversation;
mod imap;
mod letter;
mod listener;
mod mailbox;
mod mailto;
mod mime;
mod reading;
mod relay;

#[cfg(any(test, fuzzing))]
pub(super) use self::reading::messages;
pub(super) use self::relay::Relay;
use super::address::{Address, Scheme, Server, is_loopback};
use super::inlet::Inlet;
use super::options::Options;
use super::systems::System;

const IMAP_SCHEMES: &[Scheme] =
    &[Scheme { name: "imap", port: 143, is_tls: false }, Scheme { name: "imaps", port: 993, is_tls: true }];
const SMTP_SCHEMES: &[Scheme] =
    &[Scheme { name: "smtp", port: 25, is_tls: false }, Scheme { name: "smtps", port: 465, is_tls: true }];

pub(super) const IMAP: System = System {
    name: "mail",
    schemes: IMAP_SCHEMES,
    source: Some(|from, options| {
        Ok(Box::new(imap::Imap::new(Address::of_source(from, options, IMAP_SCHEMES)?)?))
    }),
    outlet: None,
};

pub(super) const SMTP: System = System {
    name: "mail",
    schemes: SMTP_SCHEMES,
    source: Some(|from, options| {
        Ok(Box::new(listener::Listener::new(Address::of_source(from, options, SMTP_SCHEMES)?)?))
    }),
    outlet: None,
};

pub(super) const MAILTO: System = System {
    name: "mail",
    schemes: &[Scheme { name: "mailto", port: 0, is_tls: false }],
    source: None,
    outlet: Some(|subscription, outlets| {
        let target = mailto::Mailto::new(subscription, outlets.relay.clone())?;
        Ok(outlets.to(target))
    }),
};

/// Before the name of an event's header in a mail. Bare, a name such as `Bcc` would be an order to a mail server.
const HEADER_PREFIX: &str = "Triplewire-Header-";
const MOST_MAIL_BYTES: usize = 64 << 20;

fn most_bytes(inlet: &Inlet) -> usize {
    inlet.most_bytes().min(MOST_MAIL_BYTES)
}

/// Whether a connection must go over to TLS before it signs in. It takes the option `tls`.
fn needs_starttls(server: &Server, options: &mut Options) -> Result<bool, String> {
    let has_keys = server.login.authorities.is_some() || server.login.certificate.is_some();
    match options.flag("tls")? {
        Some(false) if server.is_tls => Err("`tls` is false, and the scheme asks for TLS".into()),
        Some(false) => server.refuse_unused_keys().map(|()| false),
        Some(true) => Ok(!server.is_tls),
        None => Ok(!server.is_tls && (has_keys || !is_loopback(&server.host))),
    }
}

/// The user and the password, if there are any.
fn credentials(server: &Server) -> Result<Option<(String, String)>, String> {
    server.refuse_tokens()?;
    match (&server.login.user, &server.login.password) {
        (Some(user), Some(password)) if !password.is_empty() => Ok(Some((user.clone(), password.clone()))),
        (None, None) => Ok(None),
        _ => Err("`user` and `password` go together".into()),
    }
}

/// As the value of a header: on one line, and not too long.
fn one_line(text: &str) -> String {
    const MOST_CHARS: usize = 1000;
    let letters = text.trim().chars().take(MOST_CHARS);
    letters.map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

fn without_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}
