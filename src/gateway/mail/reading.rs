//! From a mail to messages: one for each XML or JSON document in it, or else one of its text.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use mail_parser::Address;
use mail_parser::decoders::charsets::map::charset_decoder;
use serde::de::IgnoredAny;

use super::letter::{MOST_HEADER_BYTES, MOST_HEADERS_BYTES};
use super::mime::{Head, PLAIN, Part, Parts, extension};
use super::{HEADER_PREFIX, one_line, without_prefix};
use crate::broker::gateways::{ID, Incoming, MARK};
use crate::lift;

const XML: &str = "application/xml";
const JSON: &str = "application/json";
const JSON_LINES: &str = "application/x-ndjson";
/// These say nothing of a file.
const GENERIC: [&str; 2] = [PLAIN, "application/octet-stream"];
/// Each of a mail's messages has a copy.
const MOST_HEADERS: usize = 64;
const MOST_ID_BYTES: usize = 900;

/// Off the runtime's threads, since a mail can be large.
pub(super) async fn read(mail: Bytes, arrival: String) -> Vec<Incoming> {
    let copy = mail.clone();
    let read = tokio::task::spawn_blocking(move || messages(&copy, &arrival)).await;
    read.unwrap_or_else(|error| {
        vec![Incoming {
            body: mail,
            fault: Some(format!("the mail cannot be read: {error}")),
            ..Incoming::default()
        }]
    })
}

/// What is reported of a mail of which only the start was fetched.
pub(super) fn unread(start: &[u8], fault: String) -> Incoming {
    Incoming { fault: Some(fault), ..labelled(&Head::of(start)) }
}

/// There is at least one. `arrival` tells this coming of the mail from any other.
pub(in crate::gateway) fn messages(mail: &Bytes, arrival: &str) -> Vec<Incoming> {
    let (head, Parts { all: parts, fault, .. }) = (Head::of(mail), Parts::of(mail));
    let mut common = labelled(&head);
    let given = common.header("mail-message-id").filter(|id| id.len() <= MOST_ID_BYTES);
    let digest = || {
        // With no id and no date, as scripts send it, the same bytes again may well be another mail.
        let arrival = if head.text("date").is_some() { "" } else { arrival };
        blake3::Hasher::new().update(mail).update(arrival.as_bytes()).finalize().to_hex()[..32].to_owned()
    };
    let id = given.map_or_else(digest, str::to_owned);

    // What a broker has sent is one part, of any type, and must stay as it is to be known by its mark.
    let is_a_broker_s = parts.len() == 1 && head.text(MARK).is_some();
    let content_type = |part: &Part| {
        let verbatim = part.content_type.as_deref().filter(|_| is_a_broker_s);
        verbatim.map(one_line).or_else(|| document_type(part))
    };
    let (mut documents, mut others) = (Vec::new(), Vec::new());
    for part in &parts {
        match content_type(part) {
            Some(content_type) => documents.push((part, content_type)),
            None => others.push(part),
        }
    }
    let attached = others.iter().filter(|part| !is_text(part));
    let names: Vec<_> = attached.map(|part| part.name.as_deref().unwrap_or(&part.media_type)).collect();
    if !names.is_empty() {
        common.set_header("mail-attachments", one_line(&names.join(", ")));
    }

    let message = |place: &str, body: Bytes, content_type: String, mark: Option<&String>| {
        let (id, content_type) = (Some(format!("{id}/{place}")), Some(content_type));
        let mut message = Incoming { id, body, content_type, ..common.clone() };
        if let Some(mark) = mark {
            message.set_header(MARK, mark);
        }
        message
    };
    let mut messages = Vec::new();
    for (part, content_type) in documents {
        let mut document = message(&part.place, part.body.clone(), content_type, part.mark.as_ref());
        if let Some(name) = &part.name {
            document.set_header("mail-filename", one_line(name));
        }
        messages.push(Incoming { fault: part.fault.clone(), ..document });
    }
    if fault.is_some() {
        messages.push(Incoming { fault, ..message("0", mail.clone(), "message/rfc822".into(), None) });
    } else if messages.is_empty() {
        // The mark of a mail that has bounced counts the hops of a circle through the bounces.
        let mark = parts.iter().find_map(|part| part.mark.as_ref());
        messages.push(message("text", text_of(&others).into(), format!("{PLAIN}; charset=utf-8"), mark));
    }
    if let ([only], Some(id)) = (&mut messages[..], head.text(ID)) {
        only.set_header(ID, id);
    }
    messages
}

/// With the headers that all of a mail's messages have.
fn labelled(head: &Head) -> Incoming {
    let (mut message, mut room) = (Incoming::default(), MOST_HEADERS_BYTES);
    for (name, value) in
        head.texts(|name| without_prefix(name, HEADER_PREFIX).is_some()).iter().take(MOST_HEADERS)
    {
        let name = &name[HEADER_PREFIX.len()..];
        let is_ours =
            without_prefix(name, "mail-").is_some() || [ID, MARK].contains(&&*name.to_ascii_lowercase());
        let bytes = name.len() + value.len();
        if !is_ours && bytes <= room.min(MOST_HEADER_BYTES) {
            room -= bytes;
            message.set_header(name, value);
        }
    }
    let Some(mail) = &head.parsed else { return message };
    let own = [
        ("mail-from", addresses(mail.from()).first().map(|address| (*address).to_owned())),
        ("mail-to", Some(addresses(mail.to()).join(", "))),
        ("mail-subject", mail.subject().map(str::to_owned)),
        ("mail-message-id", mail.message_id().map(str::to_owned)),
    ];
    for (name, value) in own {
        if let Some(value) = value.map(|value| one_line(&value)).filter(|value| !value.is_empty()) {
            message.set_header(name, value);
        }
    }
    Incoming { reply_to: addresses(mail.reply_to()).first().map(|address| one_line(address)), ..message }
}

fn addresses<'a>(header: Option<&'a Address>) -> Vec<&'a str> {
    header.map(|all| all.iter().filter_map(|one| one.address()).collect()).unwrap_or_default()
}

/// The content type of a part that is XML or JSON.
fn document_type(part: &Part) -> Option<String> {
    let (given, extension) = (part.media_type.as_str(), extension(part.name.as_deref().unwrap_or_default()));
    let named = match extension.as_str() {
        "xml" | "rss" | "atom" | "cap" | "rdf" => Some(XML),
        "json" | "geojson" => Some(JSON),
        "jsonld" => Some("application/ld+json"),
        "jsonl" | "ndjson" => Some(JSON_LINES),
        _ => None,
    };
    let is_data =
        ["/xml", "+xml", "/json", "+json", "ndjson", "/jsonl"].iter().any(|end| given.ends_with(end));
    let is_for_the_eye = given.starts_with("image/") || given == "application/xhtml+xml";
    let media_type = if is_data {
        (!is_for_the_eye).then_some(given)?
    } else if ["htm", "html", "xhtml", "svg"].contains(&extension.as_str()) {
        return None;
    } else if GENERIC.contains(&given) {
        named.or_else(|| sniffed(&part.body))?
    } else {
        // Scripts give a file any type, such as `application/force-download` or that of the PDF beside it.
        let is_vague = ["application/", "binary/", "text/x-"].iter().any(|start| given.starts_with(start));
        let found =
            (named.is_some() || (is_vague && extension.is_empty())).then(|| sniffed(&part.body))??;
        named.unwrap_or(found)
    };
    let media_type = one_line(media_type);
    Some(match believed_charset(part) {
        Some(charset) => format!("{media_type}; charset={charset}"),
        None => media_type,
    })
}

/// A charset outranks an XML declaration. Mailers put their own default on any file, so the bytes must bear it out.
fn believed_charset(part: &Part) -> Option<String> {
    let label = part.charset.as_deref().filter(|label| !label.contains("ascii"))?;
    let (encoding, is_utf_8) =
        (Encoding::for_label_no_replacement(label.as_bytes())?, str::from_utf8(&part.body).is_ok());
    if encoding.is_single_byte() && is_utf_8 && !part.body.is_ascii() {
        return Some("utf-8".into());
    }
    (encoding != UTF_8 || is_utf_8).then(|| label.trim().to_owned())
}

fn sniffed(body: &[u8]) -> Option<&'static str> {
    let wide =
        |encoding: &'static Encoding| encoding.decode_with_bom_removal(body).0.into_owned().into_bytes();
    let text: Cow<[u8]> = match body {
        [0xFF, 0xFE, ..] | [b'<' | b'{' | b'[', 0, ..] => wide(UTF_16LE).into(),
        [0xFE, 0xFF, ..] | [0, b'<' | b'{' | b'[', ..] => wide(UTF_16BE).into(),
        _ => body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body).into(),
    };
    let text = text.trim_ascii();
    let starts =
        |word: &str| text.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()));
    match text {
        _ if starts("<!doctype html") || starts("<html") || starts("<svg") => None,
        _ if starts("<?xml") => Some(XML),
        // Prose may start and end with an address or a link in brackets.
        [b'<', .., b'>'] => {
            let has_end_tag = text.ends_with(b"/>") || memchr::memmem::find(text, b"</").is_some();
            has_end_tag.then_some(XML)
        }
        [b'{' | b'[', ..] => {
            let text = String::from_utf8_lossy(text);
            let mut values = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
            let count = values.try_fold(0_usize, |count, value| value.map(|_| count + 1)).ok()?;
            Some(if count == 1 { JSON } else { JSON_LINES })
        }
        _ => None,
    }
}

fn is_text(part: &Part) -> bool {
    !part.is_attachment && [PLAIN, "text/html"].contains(&part.media_type.as_str())
}

/// The plain text, or that of the HTML if there is none.
fn text_of(parts: &[&Part]) -> String {
    let joined = |is_plain: bool| {
        let chosen = parts.iter().filter(|part| is_text(part) && (part.media_type == PLAIN) == is_plain);
        let texts = chosen.map(|part| {
            let label = part.charset.as_deref().filter(|label| !label.contains("ascii"));
            match label.and_then(|label| charset_decoder(label.as_bytes())) {
                Some(decode) => decode(&part.body),
                None => lift::text_of(&part.body, None).into_owned(),
            }
        });
        texts.collect::<Vec<_>>().join("\n")
    };
    Some(joined(true))
        .filter(|text| !text.trim().is_empty())
        .unwrap_or_else(|| lift::html_text(&joined(false)))
}
