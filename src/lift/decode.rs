//! Bytes to text. The encoding is that of the byte-order mark, else the media type's `charset`, else
//! the XML declaration's, else UTF-8, else a guess.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{DecoderResult, Encoding, UTF_16BE, UTF_16LE};

use super::error::excerpt;
use super::{LiftError, Position};

/// How much of a document, from its first byte outside ASCII, a guess is made from.
const SAMPLE: usize = 256 << 10;

/// A character encoding: one of the WHATWG Encoding Standard, or UTF-32, which that leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Charset {
    Standard(&'static Encoding),
    Utf32Le,
    Utf32Be,
}

impl Charset {
    pub(super) const UTF_8: Self = Self::Standard(&encoding_rs::UTF_8_INIT);

    pub(super) fn of_name(name: &str) -> Option<Self> {
        match Encoding::for_label_no_replacement(name.as_bytes()) {
            Some(encoding) => Some(Self::Standard(encoding)),
            None => match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
                "utf32" | "utf32le" => Some(Self::Utf32Le),
                "utf32be" => Some(Self::Utf32Be),
                "utf8sig" => Some(Self::UTF_8),
                "latin1" => Some(Self::Standard(encoding_rs::WINDOWS_1252)),
                _ => None,
            },
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Standard(encoding) => encoding.name(),
            Self::Utf32Le => "UTF-32LE",
            Self::Utf32Be => "UTF-32BE",
        }
    }

    /// Whether ASCII characters take more than one byte.
    fn is_wide(self) -> bool {
        !matches!(self, Self::Standard(encoding) if encoding != UTF_16LE && encoding != UTF_16BE)
    }

    /// Decodes all of `bytes` but byte-order marks at their start.
    #[inline]
    pub(super) fn decode(self, bytes: &[u8]) -> Text<'_> {
        if self == Self::UTF_8
            && let Ok(text) = str::from_utf8(bytes)
        {
            let content = Cow::Borrowed(text.trim_start_matches('\u{feff}'));
            return Text { content, charset: self, damage: Vec::new() };
        }
        let (mut content, mut damage) = match self {
            Self::Standard(encoding) => transcode(encoding, bytes),
            Self::Utf32Le => transcode_utf32(u32::from_le_bytes, bytes),
            Self::Utf32Be => transcode_utf32(u32::from_be_bytes, bytes),
        };
        let marks = content.len() - content.trim_start_matches('\u{feff}').len();
        content.drain(..marks);
        damage.iter_mut().for_each(|at| *at -= marks);
        Text { content: Cow::Owned(content), charset: self, damage }
    }
}

/// A decoded document.
pub(super) struct Text<'a> {
    pub(super) content: Cow<'a, str>,
    pub(super) charset: Charset,
    /// Where U+FFFD stands for bytes that mean nothing in the encoding.
    damage: Vec<usize>,
}

impl Text<'_> {
    pub(super) fn into_owned(self) -> Text<'static> {
        Text { content: Cow::Owned(self.content.into_owned()), charset: self.charset, damage: self.damage }
    }

    /// Fails if some of the bytes behind `span` could not be decoded.
    #[inline]
    pub(super) fn check(&self, span: Range<usize>) -> Result<(), LiftError> {
        match self.first_damage(span) {
            None => Ok(()),
            Some(at) => Err(self.damaged().at(Position::of(self.content.as_bytes(), at))),
        }
    }

    /// As [`Text::check`], for a span that starts on `line`. It costs the span, not all before it.
    #[inline]
    pub(super) fn check_from_line(&self, span: Range<usize>, line: usize) -> Result<(), LiftError> {
        let Some(at) = self.first_damage(span.clone()) else { return Ok(()) };
        let position = Position::of(&self.content.as_bytes()[span.start..], at - span.start);
        Err(self.damaged().at(position).starting_on(line))
    }

    /// Accepts U+FFFD in place of the bytes that could not be decoded, with a warning.
    pub(super) fn overlook_damage(&mut self, warnings: &mut Vec<String>) {
        let error = self.check(0..self.content.len()).err();
        warnings.extend(error.map(|error| format!("{error}; all such were read as U+FFFD")));
        self.damage.clear();
    }

    #[inline]
    fn first_damage(&self, span: Range<usize>) -> Option<usize> {
        let first = self.damage.partition_point(|&at| at < span.start);
        self.damage.get(first).copied().filter(|&at| at < span.end)
    }

    fn damaged(&self) -> LiftError {
        LiftError::syntax(format!("the bytes here are not valid {}", self.charset.name()))
    }
}

/// Decodes a document whose media type has `label` as its `charset`.
#[inline]
pub(super) fn decode<'a>(bytes: &'a [u8], label: Option<&str>, warnings: &mut Vec<String>) -> Text<'a> {
    if let Some(charset) = evident(bytes) {
        return charset.decode(bytes);
    }
    let declared =
        label.or_else(|| xml_declaration(bytes)).and_then(|label| declared(label, bytes, warnings));
    let text = declared.unwrap_or(Charset::UTF_8).decode(bytes);
    if text.damage.is_empty() || text.charset != Charset::UTF_8 || is_mostly_utf8(&text) {
        return text;
    }
    // A server that labels everything UTF-8 knows less than the document does.
    let own = xml_declaration(bytes).and_then(Charset::of_name);
    let charset = own.filter(|own| *own != Charset::UTF_8 && !own.is_wide()).unwrap_or_else(|| guess(bytes));
    warnings.push(format!("the text is not valid UTF-8, so it was read as {}", charset.name()));
    charset.decode(bytes)
}

/// Whether the bytes start as no text does.
pub(super) fn is_binary(bytes: &[u8]) -> bool {
    let is_never_text = |byte: &u8| matches!(byte, 0..=8 | 0x0E..=0x19 | 0x1C | 0x1D | 0x1F);
    bytes.iter().take(64).any(is_never_text) && evident(bytes).is_none()
}

/// The encoding that a byte-order mark shows, or the zeros in the first two characters.
#[inline]
fn evident(bytes: &[u8]) -> Option<Charset> {
    Some(match bytes {
        [0xEF, 0xBB, 0xBF, ..] => Charset::UTF_8,
        [0xFF, 0xFE, 0, 0, ..] | [9..=126, 0, 0, 0, 9..=126, 0, 0, 0, ..] => Charset::Utf32Le,
        [0, 0, 0xFE, 0xFF, ..] | [0, 0, 0, 9..=126, 0, 0, 0, 9..=126, ..] => Charset::Utf32Be,
        [0xFF, 0xFE, ..] | [9..=126, 0, 9..=126, 0, ..] => Charset::Standard(UTF_16LE),
        [0xFE, 0xFF, ..] | [0, 9..=126, 0, 9..=126, ..] => Charset::Standard(UTF_16BE),
        _ => return None,
    })
}

/// The encoding that `label` names, unless the bytes cannot be in it or it says nothing.
fn declared(label: &str, bytes: &[u8], warnings: &mut Vec<String>) -> Option<Charset> {
    // ASCII is read as UTF-8, which is what a document that outgrew the label is most often in.
    if ["utf-8", "us-ascii", "ascii", ""].iter().any(|name| label.eq_ignore_ascii_case(name)) {
        return None;
    }
    let charset = Charset::of_name(label);
    if charset.is_none() {
        warnings.push(format!("the encoding {} is unknown, so it was ignored", excerpt(label)));
    }
    // Programs that hold text in UTF-16 declare that, and then save it in UTF-8.
    charset.filter(|charset| !charset.is_wide() || bytes.contains(&0))
}

#[inline]
fn xml_declaration(bytes: &[u8]) -> Option<&str> {
    let rest = bytes.trim_ascii_start().strip_prefix(b"<?xml")?;
    let declaration = str::from_utf8(&rest[..memchr::memchr(b'>', rest)?]).ok()?;
    let value = declaration.split_once("encoding")?.1.trim_start().strip_prefix('=')?.trim_start();
    value.strip_prefix(['"', '\''])?.split(['"', '\'']).next()
}

/// Text in another encoding makes a valid UTF-8 sequence by chance far less often than an invalid one.
fn is_mostly_utf8(text: &Text<'_>) -> bool {
    let outside_ascii = text.content.bytes().filter(|&byte| byte >= 0xC0).count();
    outside_ascii >= 2 * text.damage.len()
}

fn guess(bytes: &[u8]) -> Charset {
    let end = bytes.len().min(Encoding::ascii_valid_up_to(bytes) + SAMPLE);
    // A few accents among ASCII letters are too little to go by, and are nearly always Western.
    let outside_ascii = bytes[..end].iter().filter(|byte| !byte.is_ascii()).count();
    if outside_ascii < 8 && !bytes[..end].windows(3).any(|run| run.iter().all(|byte| !byte.is_ascii())) {
        return Charset::Standard(encoding_rs::WINDOWS_1252);
    }
    let mut detector = chardetng::EncodingDetector::new();
    detector.feed(&bytes[..end], end == bytes.len());
    Charset::Standard(detector.guess(None, false))
}

fn transcode(encoding: &'static Encoding, mut bytes: &[u8]) -> (String, Vec<usize>) {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let (mut text, mut damage) = (String::with_capacity(bytes.len()), Vec::new());
    // The decoder touches all the room that it is given, each time that it stops at damage.
    let mut piece = String::with_capacity(4096);
    loop {
        piece.clear();
        let (outcome, read) = decoder.decode_to_string_without_replacement(bytes, &mut piece, true);
        bytes = &bytes[read..];
        text.push_str(&piece);
        match outcome {
            DecoderResult::InputEmpty => return (text, damage),
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(..) => {
                damage.push(text.len());
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
    }
}

fn transcode_utf32(number: fn([u8; 4]) -> u32, bytes: &[u8]) -> (String, Vec<usize>) {
    let (mut text, mut damage) = (String::with_capacity(bytes.len() / 4), Vec::new());
    for unit in bytes.chunks(4) {
        let c = unit.try_into().ok().map(number).and_then(char::from_u32);
        damage.extend(c.is_none().then_some(text.len()));
        text.push(c.unwrap_or(char::REPLACEMENT_CHARACTER));
    }
    (text, damage)
}
