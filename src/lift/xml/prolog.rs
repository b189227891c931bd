//! A look at what comes before the root element, without parsing the document.

use std::ops::Range;

use memchr::memmem;

#[derive(Default)]
pub(in crate::lift) struct Prolog<'a> {
    /// An XML declaration that is not the first thing in the text.
    pub(super) late_declaration: Option<Range<usize>>,
    doctype: &'a str,
    /// The root element's name without its prefix, unless the prolog is broken.
    pub(in crate::lift) root: Option<&'a str>,
}

impl<'a> Prolog<'a> {
    pub(in crate::lift) fn of(text: &'a str) -> Self {
        let mut prolog = Self::default();
        prolog.root = prolog.read(text);
        prolog
    }

    fn read(&mut self, text: &'a str) -> Option<&'a str> {
        let mut rest = text;
        loop {
            rest = rest.trim_ascii_start();
            let start = text.len() - rest.len();
            let length = if rest.starts_with("<!DOCTYPE") {
                self.doctype = &rest[..doctype_length(rest.as_bytes())?];
                self.doctype.len()
            } else if let Some(length) = literal_length(rest.as_bytes()) {
                let is_declaration =
                    rest.strip_prefix("<?xml").is_some_and(|r| r.starts_with(char::is_whitespace));
                if is_declaration && start > 0 {
                    self.late_declaration.get_or_insert(start..start + length);
                }
                length
            } else {
                let name = rest.strip_prefix('<')?.split([' ', '\t', '\r', '\n', '/', '>']).next()?;
                return name.rsplit(':').next();
            };
            rest = &rest[length..];
        }
    }

    /// The names of the entities that the document declares.
    pub(super) fn entities(&self) -> impl Iterator<Item = &'a str> {
        self.doctype.split("<!ENTITY").skip(1).filter_map(|rest| rest.split_ascii_whitespace().next())
    }
}

/// The length of the comment, CDATA section or processing instruction that `text` starts with, if it
/// does. One that never ends takes the rest.
#[inline]
pub(super) fn literal_length(text: &[u8]) -> Option<usize> {
    if !matches!(text, [b'<', b'!' | b'?', ..]) {
        return None;
    }
    let kinds: [(&[u8], &[u8]); 3] = [(b"<!--", b"-->"), (b"<![CDATA[", b"]]>"), (b"<?", b"?>")];
    let (open, close) = kinds.into_iter().find(|(open, _)| text.starts_with(open))?;
    Some(memmem::find(&text[open.len()..], close).map_or(text.len(), |at| open.len() + at + close.len()))
}

fn doctype_length(text: &[u8]) -> Option<usize> {
    let (mut at, mut in_subset) = (1, false);
    loop {
        match *text.get(at)? {
            quote @ (b'"' | b'\'') => at += 1 + memchr::memchr(quote, &text[at + 1..])?,
            b'<' => at += literal_length(&text[at..]).map_or(0, |length| length - 1),
            b'[' => in_subset = true,
            b']' => in_subset = false,
            b'>' if !in_subset => return Some(at + 1),
            _ => {}
        }
        at += 1;
    }
}
