//! From a message to a mail. The mail is all ASCII, and the message's bytes can be had from it exactly.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Body, Mailbox, MultiPart};
use lettre::{Address, Message};

use super::relay::address;
use super::{HEADER_PREFIX, one_line};
use crate::broker::gateways::{MARK, Outgoing, is_about_the_passage};
use crate::rules::CORRELATION_ID;

/// Of a name with its value. A longer header is left out.
pub(super) const MOST_HEADER_BYTES: usize = 2048;
/// Servers refuse a mail whose headers are long in all.
pub(super) const MOST_HEADERS_BYTES: usize = 16 << 10;
const MOST_TYPE_BYTES: usize = 200;
const BYTES: &str = "application/octet-stream";

/// The end of a media type, and the extension for it.
const EXTENSIONS: [(&str, &str); 15] = [
    ("/ld+json", "jsonld"),
    ("ndjson", "jsonl"),
    ("json", "json"),
    ("/rdf+xml", "rdf"),
    ("xml", "xml"),
    ("/csv", "csv"),
    ("/turtle", "ttl"),
    ("/n-triples", "nt"),
    ("/n-quads", "nq"),
    ("/trig", "trig"),
    ("/html", "html"),
    ("/plain", "txt"),
    ("/pdf", "pdf"),
    ("/png", "png"),
    ("/jpeg", "jpg"),
];

pub(super) struct Letter<'a> {
    pub(super) from: &'a Mailbox,
    pub(super) to: &'a [Address],
    pub(super) subject: String,
    /// With its brackets.
    pub(super) id: String,
}

impl Letter<'_> {
    pub(super) fn around(self, message: &Outgoing) -> Result<Vec<u8>, String> {
        let mut mail = Message::builder().from(self.from.clone()).message_id(Some(self.id));
        for recipient in self.to {
            mail = mail.to(Mailbox::new(None, recipient.clone()));
        }
        if let Some(address) = message.reply_to.as_deref().and_then(address) {
            mail = mail.reply_to(Mailbox::new(None, address));
        }
        let own = [header("Subject", &one_line(&self.subject)), header("Auto-Submitted", "auto-generated")];
        for header in own.into_iter().flatten().chain(headers_of(message)) {
            mail = mail.raw_header(header);
        }

        let label = message.content_type.to_ascii_lowercase();
        let (media_type, parameters) = label.split_once(';').unwrap_or((&label, ""));
        let media_type = media_type.trim();
        // A publisher's own HTML is not shown under the operator's name.
        let is_made = message.uid != message.event.uid;
        let is_utf_8 = str::from_utf8(&message.body).is_ok()
            && (!parameters.contains("charset")
                || parameters.contains("utf-8")
                || parameters.contains("ascii"));
        let mail = if is_utf_8 && (media_type == "text/plain" || (media_type == "text/html" && is_made)) {
            let mut text = encoded(message, ContentTransferEncoding::QuotedPrintable)?.into_vec();
            if !text.ends_with(b"\r\n") {
                // A mail ends in a line end, and this one is no part of the text.
                text.extend_from_slice(b"=\r\n");
            }
            let body = Body::dangerous_pre_encoded(text, ContentTransferEncoding::QuotedPrintable);
            mail.header(if media_type == "text/plain" {
                ContentType::TEXT_PLAIN
            } else {
                ContentType::TEXT_HTML
            })
            .body(body)
        } else {
            let body = encoded(message, ContentTransferEncoding::Base64)?;
            let attachment =
                Attachment::new(file_name(message, media_type)).body(body, content_type(message));
            mail.multipart(MultiPart::mixed().singlepart(attachment))
        };
        Ok(mail.map_err(|error| format!("no mail can be made of it: {error}"))?.formatted())
    }
}

fn encoded(message: &Outgoing, encoding: ContentTransferEncoding) -> Result<Body, String> {
    Body::new_with_encoding(message.body.to_vec(), encoding)
        .map_err(|_| format!("its body cannot be put in {encoding}"))
}

fn content_type(message: &Outgoing) -> ContentType {
    let label = message.content_type.to_ascii_lowercase();
    // A mail program would look for parts in these.
    let is_composite = label.starts_with("multipart/") || label.starts_with("message/");
    let given = ContentType::parse(&message.content_type).ok();
    let given = given.filter(|_| label.len() <= MOST_TYPE_BYTES && label.is_ascii() && !is_composite);
    given.unwrap_or_else(|| ContentType::parse(BYTES).expect("it is a media type"))
}

/// An attachment that came by mail keeps its name. The extension is always that of the media type.
fn file_name(message: &Outgoing, media_type: &str) -> String {
    let given = message
        .headers
        .iter()
        .find(|(name, _)| name == "mail-filename")
        .map_or("", |(_, name)| name.as_str());
    let stem = given.rsplit_once('.').map_or(given, |(stem, _)| stem).chars().take(60);
    let stem: String = stem.map(|it| if it.is_alphanumeric() || it == '-' { it } else { '_' }).collect();
    let extension =
        EXTENSIONS.iter().find(|(end, _)| media_type.ends_with(end)).map_or("bin", |known| known.1);
    format!("{}.{extension}", if stem.is_empty() { "event" } else { &stem })
}

fn headers_of(message: &Outgoing) -> Vec<HeaderValue> {
    let correlation_id = message.correlation_id.as_deref().map(|id| (CORRELATION_ID, id));
    let given = message.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let (mut headers, mut room) = (Vec::new(), MOST_HEADERS_BYTES);
    for (name, value) in correlation_id.into_iter().chain(given) {
        let bytes = HEADER_PREFIX.len() + name.len() + value.len();
        if name == MARK {
            let lines: Vec<_> = value.as_bytes().chunks(60).map(String::from_utf8_lossy).collect();
            let name = HeaderName::new_from_ascii_str(MARK);
            headers.push(HeaderValue::dangerous_new_pre_encoded(name, value.to_owned(), lines.join("\r\n ")));
        } else if bytes > MOST_HEADER_BYTES {
            continue;
        } else if is_about_the_passage(name) {
            headers.extend(header(name, value));
        } else if bytes <= room {
            room -= bytes;
            headers.extend(header(&format!("{HEADER_PREFIX}{name}"), value));
        }
    }
    headers
}

/// None if no header can have that name. A reader gets the value as it is here, whatever is in it.
fn header(name: &str, value: &str) -> Option<HeaderValue> {
    /// In base64 they make a word that fits a line.
    const WORD_BYTES: usize = 39;
    let name = HeaderName::new_from_ascii(name.to_owned()).ok()?;
    let is_plain = |word: &str| {
        (1..=200).contains(&word.len())
            && word.bytes().all(|byte| byte.is_ascii_graphic())
            && !word.contains("=?")
    };
    if value.split(' ').all(is_plain) {
        return Some(HeaderValue::new(name, value.to_owned()));
    }
    let (mut words, mut rest) = (Vec::new(), value);
    while !rest.is_empty() {
        let (word, after) = rest.split_at(rest.floor_char_boundary(WORD_BYTES));
        words.push(format!("=?utf-8?b?{}?=", BASE64_STANDARD.encode(word)));
        rest = after;
    }
    Some(HeaderValue::dangerous_new_pre_encoded(name, value.to_owned(), words.join("\r\n ")))
}
