//! The parts of a mail, each with its bytes as they were attached.
//!
//! `mail-parser` reads the headers and the transfer encodings. Its own walk would turn each `text/…` part into UTF-8,
//! against an XML declaration, and it has no limit on depth or on the number of parts.

use bytes::Bytes;
use mail_parser::decoders::base64::base64_decode;
use mail_parser::parsers::MessageStream;
use mail_parser::{Header, HeaderName, Message, MessageParser, MimeHeaders};

use crate::broker::gateways::MARK;

const MOST_HEAD_BYTES: usize = 256 << 10;
/// Each part has a copy.
const MOST_MARK_BYTES: usize = 16 << 10;
const MOST_DEPTH: usize = 32;
const MOST_PARTS: usize = 1000;
/// A forwarded mail may be encoded as a whole, so that its parts are decoded again.
const MOST_DECODINGS: usize = 3;

pub(super) const PLAIN: &str = "text/plain";
const FORWARDED: &str = "message/rfc822";

/// A part that has no parts.
pub(super) struct Part {
    /// Such as `2.1`, for the first part of the second.
    pub(super) place: String,
    /// In lower case, with no parameters.
    pub(super) media_type: String,
    /// The whole header.
    pub(super) content_type: Option<String>,
    pub(super) charset: Option<String>,
    pub(super) name: Option<String>,
    pub(super) is_attachment: bool,
    /// That of the nearest mail around it that has one.
    pub(super) mark: Option<String>,
    /// If there is a fault, it is still encoded.
    pub(super) body: Bytes,
    pub(super) fault: Option<String>,
}

#[derive(Default)]
pub(super) struct Parts {
    pub(super) all: Vec<Part>,
    /// Why some are missing.
    pub(super) fault: Option<String>,
    visited: usize,
}

#[derive(Clone, Copy, Default)]
struct Around<'a> {
    depth: usize,
    decodings: usize,
    is_digest: bool,
    mark: Option<&'a str>,
}

/// The headers of a mail or of a part.
pub(super) struct Head<'a> {
    bytes: &'a [u8],
    pub(super) parsed: Option<Message<'a>>,
}

impl<'a> Head<'a> {
    /// Scripts send text with no headers, or with no blank line after them. None of it is taken for headers.
    pub(super) fn of(entity: &'a [u8]) -> Self {
        let (mut end, mut first_stray) = (0, None);
        for line in entity[..entity.len().min(MOST_HEAD_BYTES)].split_inclusive(|byte| *byte == b'\n') {
            if matches!(line, b"\n" | b"\r\n") {
                return Self::new(&entity[..end + line.len()]);
            }
            let is_folded = end > 0 && matches!(line[0], b' ' | b'\t');
            if !is_folded && !starts_a_header(line) {
                if end == 0 {
                    return Self::new(b"");
                }
                first_stray.get_or_insert(end);
            }
            end += line.len();
        }
        if end == MOST_HEAD_BYTES {
            return Self::new(&entity[..end]);
        }
        let head = Self::new(&entity[..first_stray.unwrap_or(end)]);
        // A line such as `Alert: it is on fire` only looks like one.
        let is_known = |header: &Header| !matches!(header.name, HeaderName::Other(_));
        let has_known = head.parsed.iter().flat_map(|message| message.headers()).any(is_known);
        if has_known { head } else { Self::new(b"") }
    }

    fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, parsed: MessageParser::new().parse_headers(bytes) }
    }

    /// The names, with the values unfolded and decoded.
    pub(super) fn texts(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<(&str, String)> {
        let all = self.parsed.iter().flat_map(|message| message.headers());
        let texts = all.filter(|header| is_wanted(header.name())).map(|header| {
            let raw = self.bytes.get(header.offset_start as usize..header.offset_end as usize);
            let value = MessageStream::new(raw.unwrap_or_default()).parse_unstructured();
            (header.name(), value.as_text().unwrap_or_default().to_owned())
        });
        texts.collect()
    }

    fn mark(&self) -> Option<String> {
        self.text(MARK).filter(|mark| mark.len() <= MOST_MARK_BYTES)
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        self.texts(|given| given.eq_ignore_ascii_case(name)).into_iter().next().map(|(_, value)| value)
    }
}

fn starts_a_header(line: &[u8]) -> bool {
    let name = line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte)).count();
    // An mbox puts a line before the headers.
    (name > 0 && line[name..].trim_ascii_start().starts_with(b":")) || line.starts_with(b"From ")
}

impl Parts {
    pub(super) fn of(mail: &Bytes) -> Self {
        let mut parts = Self::default();
        parts.fault = parts.visit(mail, "", Around::default()).err();
        parts
    }

    fn visit(&mut self, entity: &Bytes, place: &str, around: Around) -> Result<(), String> {
        self.visited += 1;
        if self.visited > MOST_PARTS {
            return Err(format!("the mail has more than {MOST_PARTS} parts"));
        } else if around.depth > MOST_DEPTH || around.decodings > MOST_DECODINGS {
            return Err("the mail's parts are nested too deeply".into());
        }
        let head = Head::of(entity);
        if head.bytes.len() == MOST_HEAD_BYTES {
            return Err(format!("the mail's headers are over the limit of {MOST_HEAD_BYTES} bytes"));
        }
        let (body, own_mark) = (entity.slice(head.bytes.len()..), head.mark());
        let mark = own_mark.as_deref().or(around.mark);
        let headers = head.parsed.as_ref().and_then(|message| message.parts.first());
        let label = headers.and_then(|headers| headers.content_type());
        let media_type = match label.and_then(|label| Some((label.ctype(), label.subtype()?))) {
            Some((kind, subtype)) => format!("{kind}/{subtype}").to_ascii_lowercase(),
            None => if around.is_digest { FORWARDED } else { PLAIN }.to_owned(),
        };
        let is_digest = media_type == "multipart/digest";
        let within = Around { depth: around.depth + 1, is_digest, mark, ..around };

        let is_multipart = media_type.starts_with("multipart/");
        let boundary = label.filter(|_| is_multipart).and_then(|label| label.attribute("boundary"));
        let members = boundary.map(|boundary| members(&body, boundary)).unwrap_or_default();
        if !members.is_empty() {
            let dot = if place.is_empty() { "" } else { "." };
            let mut numbered = members.iter().zip(1..);
            return numbered
                .try_for_each(|(member, n)| self.visit(member, &format!("{place}{dot}{n}"), within));
        }

        let name = headers.and_then(|headers| headers.attachment_name()).map(str::to_owned);
        let place = if place.is_empty() { "1" } else { place };
        let (body, fault, is_copy) = match decoded(&body, head.text("content-transfer-encoding")) {
            Ok(Some(bytes)) => (bytes.into(), None, true),
            Ok(None) => (body, None, false),
            Err(fault) => (body, Some(fault), false),
        };
        let is_mail = [FORWARDED, "message/global"].contains(&&*media_type)
            || name.as_deref().is_some_and(|name| extension(name) == "eml");
        if is_mail && fault.is_none() {
            return self.visit(
                &body,
                place,
                Around { decodings: around.decodings + usize::from(is_copy), ..within },
            );
        }
        let disposition = headers.and_then(|headers| headers.content_disposition());
        // A bounce may return only the headers.
        let returned = (media_type == "text/rfc822-headers").then(|| Head::of(&body).mark()).flatten();
        self.all.push(Part {
            place: place.to_owned(),
            // With no boundary to be found, it can still be read.
            media_type: if is_multipart { PLAIN.to_owned() } else { media_type },
            content_type: head.text("content-type"),
            charset: label.and_then(|label| label.attribute("charset")).map(str::to_ascii_lowercase),
            is_attachment: name.is_some() || disposition.is_some_and(|it| it.is_attachment()),
            name,
            mark: returned.or(mark.map(str::to_owned)),
            body,
            fault,
        });
        Ok(())
    }
}

/// What stands between the lines that have the boundary. The last such line may be missing.
fn members(body: &Bytes, boundary: &str) -> Vec<Bytes> {
    let (mut members, mut start, mut at) = (Vec::new(), None, 0);
    for end in memchr::memchr_iter(b'\n', body).map(|end| end + 1).chain([body.len()]) {
        let rest = body[at..end].strip_prefix(b"--").and_then(|rest| rest.strip_prefix(boundary.as_bytes()));
        if let Some(rest @ (b"" | b"--")) = rest.map(<[u8]>::trim_ascii_end) {
            if let Some(start) = start {
                // The line end before a boundary belongs to it.
                let member: &[u8] = &body[start..at];
                let member = member.strip_suffix(b"\r\n").or(member.strip_suffix(b"\n")).unwrap_or(member);
                members.push(body.slice_ref(member));
            }
            if !rest.is_empty() || members.len() > MOST_PARTS {
                return members;
            }
            start = Some(end);
        }
        at = end;
    }
    members.extend(start.filter(|start| *start < body.len()).map(|start| body.slice(start..)));
    members
}

/// None if the bytes are as they stand.
fn decoded(body: &[u8], encoding: Option<String>) -> Result<Option<Vec<u8>>, String> {
    let encoding = encoding.unwrap_or_default().to_ascii_lowercase();
    let bytes = match encoding.split([' ', '(', ';']).next().unwrap_or_default().trim_matches('"') {
        "base64" => base64_decode(body),
        "quoted-printable" => match MessageStream::new(body).decode_quoted_printable_mime(b"") {
            (usize::MAX, _) => None,
            (_, bytes) => Some(bytes.into_owned()),
        },
        "uuencode" | "x-uuencode" | "x-uue" => uudecoded(body),
        _ => return Ok(None),
    };
    bytes.map(Some).ok_or_else(|| format!("a part of the mail is not valid {encoding}"))
}

fn uudecoded(body: &[u8]) -> Option<Vec<u8>> {
    let mut lines = body.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
    lines.find(|line| line.starts_with(b"begin "))?;
    let mut bytes = Vec::new();
    for line in lines.take_while(|line| *line != b"end") {
        // A space is 0, and those that end a line get lost.
        let digit = |at: usize| line.get(at).map_or(0, |byte| u32::from(byte.wrapping_sub(b' ') & 63));
        let group = |n: usize| (1..=4).fold(0, |group, at| (group << 6) | digit(4 * n + at)).to_be_bytes();
        let count = digit(0) as usize;
        if count > 2 * line.len() + 8 {
            return None;
        }
        bytes.extend((0..count).map(|at| group(at / 3)[1 + at % 3]));
    }
    Some(bytes)
}

/// In lower case. It is empty if there is none.
pub(super) fn extension(name: &str) -> String {
    name.rsplit_once('.').map(|(_, extension)| extension.trim().to_ascii_lowercase()).unwrap_or_default()
}
