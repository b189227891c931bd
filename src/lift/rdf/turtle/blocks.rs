//! Finding the statement of TriG that an error lies in, so that reading can go on after it.

use std::ops::Range;

/// A graph in braces, or a line outside all braces.
pub(super) struct Block {
    /// What stands before the opening brace.
    pub(super) label: Option<Range<usize>>,
    pub(super) end: usize,
}

/// The block that holds the byte at `fault`. `start` is before it, and outside all braces.
pub(super) fn around(text: &str, start: usize, fault: usize) -> Block {
    let (mut label, mut last, mut at) = (None, start..start, start);
    while let Some(token) = next_token(text.as_bytes(), at) {
        let has_passed = token.start >= fault;
        match text.as_bytes()[token.start] {
            // With the closing brace missing, the next graph's label ends this one.
            b'{' if label.is_some() && token.end > fault => {
                let is_label = !text[last.clone()].ends_with(['.', ';', ',', '{']);
                return Block { label, end: if is_label { last.start } else { token.start } };
            }
            b'{' => label = Some(if text[last.clone()].ends_with(['.', '}']) { at..at } else { last }),
            b'}' if has_passed => return Block { label, end: token.end },
            b'}' => label = None,
            _ if label.is_none() && token.start > fault && text[at..token.start].contains(['\n', '\r']) => {
                return Block { label, end: token.start };
            }
            _ => {}
        }
        (at, last) = (token.end, token);
    }
    Block { label, end: text.len() }
}

/// The next brace, IRI, string or word. An IRI or a short string with no end stops with its line.
fn next_token(text: &[u8], mut start: usize) -> Option<Range<usize>> {
    let until = |from: usize, stops: &[u8]| {
        let mut at = from;
        while at < text.len() && !stops.contains(&text[at]) {
            at += if text[at] == b'\\' { 2 } else { 1 };
        }
        at.min(text.len())
    };
    loop {
        match text.get(start)? {
            b' ' | b'\t' | b'\n' | b'\r' => start += 1,
            b'#' => start += memchr::memchr2(b'\n', b'\r', &text[start..])?,
            _ => break,
        }
    }
    let closed = |end: usize, close: u8| end + usize::from(text.get(end) == Some(&close));
    let end = match text[start] {
        b'{' | b'}' => start + 1,
        b'<' => closed(until(start, b"> \n\r"), b'>'),
        quote @ (b'"' | b'\'') if text[start..].starts_with(&[quote; 3]) => {
            let mut end = until(start + 3, &[quote]);
            while end < text.len() && !text[end..].starts_with(&[quote; 3]) {
                end = until(end + 1, &[quote]);
            }
            text.len().min(end + 3)
        }
        quote @ (b'"' | b'\'') => closed(until(start + 1, &[quote, b'\n', b'\r']), quote),
        _ => until(start, b" \t\n\r{}<\"'#"),
    };
    Some(start..end)
}
