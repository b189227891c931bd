//! The lines of a text, for the formats that are read line by line.

use std::ops::Range;

/// A stretch of a document that starts where a line does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub(super) bytes: Range<usize>,
    /// The number of its first line, from 1.
    pub(super) line: usize,
}

/// The lines that are not blank, without their ends. LF, CRLF and a lone CR each end a line.
#[inline]
pub(super) fn filled(text: &str) -> impl Iterator<Item = Span> {
    let (bytes, mut start, mut line) = (text.as_bytes(), 0, 0);
    std::iter::from_fn(move || {
        while start < bytes.len() {
            let end = memchr::memchr2(b'\n', b'\r', &bytes[start..]).map_or(bytes.len(), |at| start + at);
            // Files that were joined have a byte-order mark at the start of each.
            let mark = if bytes[start..].starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
            let span = start + mark..end;
            start = end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 };
            line += 1;
            if !bytes[span.clone()].iter().all(u8::is_ascii_whitespace) {
                return Some(Span { bytes: span, line });
            }
        }
        None
    })
}
