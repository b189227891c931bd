//! Mail: from Dovecot, into the listener, and out through a relay.

mod dovecot;
mod imap;
mod listener;
mod mailto;
mod reading;
mod talk;

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

pub use self::dovecot::Dovecot;
use self::talk::Talk;
use super::*;

/// With `{"n": n}` attached.
fn numbered(n: u64) -> Vec<u8> {
    let attachment = part("application/json; name=n.json", json!({"n": n}).to_string());
    mixed(&format!("Message-ID: <{n}@example.org>\r\n"), &[b"\r\nSee the file.".to_vec(), attachment])
}

fn part(content_type: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let text = BASE64_STANDARD.encode(body);
    let lines: Vec<_> = text.as_bytes().chunks(76).collect();
    let head = format!("Content-Type: {content_type}\r\nContent-Transfer-Encoding: base64\r\n\r\n");
    [head.into_bytes(), lines.join(&b"\r\n"[..]), b"\r\n".to_vec()].concat()
}

/// Each of the headers has its line end.
fn mixed(headers: &str, parts: &[Vec<u8>]) -> Vec<u8> {
    let boundary = format!("b{}", parts.concat().len());
    let mut mail =
        format!("{headers}Content-Type: multipart/mixed; boundary=\"{boundary}\"\r\n").into_bytes();
    for part in parts {
        mail.extend([format!("\r\n--{boundary}\r\n").as_bytes(), part].concat());
    }
    mail.extend(format!("\r\n--{boundary}--\r\n").bytes());
    mail
}

fn listening(port: u16, keys: &str) -> String {
    format!("[[source]]\nfrom = 'smtp://127.0.0.1:{port}'\ntopic = '/in'\n{keys}\n")
}

fn body_of(notification: &Value) -> Vec<u8> {
    match notification["body"].as_str() {
        Some(body) => body.into(),
        None => BASE64_STANDARD.decode(text(&notification["body_base64"])).unwrap(),
    }
}

fn arrived(site: &Site, count: usize) -> Vec<u64> {
    site.events(count).iter().map(number).collect()
}

#[test]
fn bad_settings_stop_the_start() {
    let source = |from: &str, keys: &str| format!("[[source]]\nfrom = '{from}'\ntopic = '/in'\n{keys}");
    let imap = format!("imap://ada:{PASSWORD}@127.0.0.1");
    let section = |relay: &str, domain: &str| {
        format!("[mail]\nrelay = '{relay}'\nfrom = 'a@example.org'\ndomains = [{domain}]\n")
    };
    for (config, cause) in [
        (source("imap://127.0.0.1", ""), "needs `user` and `password`"),
        (source(&imap, "move_to = 'inbox'"), "another mailbox"),
        (source(&imap, "intervall = 1"), "did you mean `interval`"),
        (source("smtp://0.0.0.0:2525", ""), "or `recipients`"),
        (source(&format!("smtp://ada:{PASSWORD}@0.0.0.0:2525"), ""), "needs `certificate` and `key`"),
        (source("smtps://127.0.0.1:2525", ""), "needs `certificate` and `key`"),
        (section("smtp://127.0.0.1", ""), "`domains`"),
        (section("smtp://127.0.0.1", "'*'"), "is not a domain"),
        (section(&imap, "'example.org'"), "mail.relay"),
    ] {
        let refusal = Site::refusal(&config);
        assert!(refusal.contains(cause), "{refusal}");
    }
}
