//! One line of N-Quads or N-Triples, cut into its terms. What is inside them is not checked here.

use memchr::{memchr, memchr2};

/// A term as it is written, without its delimiters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node<'a> {
    Iri(&'a str),
    Blank(&'a str),
}

#[derive(Clone, Copy)]
pub(super) enum Object<'a> {
    Node(Node<'a>),
    Literal { text: &'a str, has_escapes: bool, tag: Tag<'a> },
}

#[derive(Clone, Copy)]
pub(super) enum Tag<'a> {
    None,
    Language(&'a str),
    Datatype(&'a str),
}

pub(super) struct Statement<'a> {
    pub(super) subject: Node<'a>,
    pub(super) property: &'a str,
    pub(super) object: Object<'a>,
    pub(super) graph: Option<Node<'a>>,
}

/// What was expected, and the rest of the line from where it was not found.
pub(super) struct Expected<'a> {
    pub(super) what: &'static str,
    pub(super) rest: &'a str,
}

/// The line's statement, or none if it is a comment.
#[inline]
pub(super) fn parse(line: &str) -> Result<Option<Statement<'_>>, Expected<'_>> {
    let mut cursor = Cursor(line);
    if matches!(cursor.next_token(), None | Some(b'#')) {
        return Ok(None);
    }
    let subject = cursor.node("a subject: an IRI in `<>` or a blank node")?;
    let property = cursor.iri("a property: an IRI in `<>`")?;
    let object = match cursor.next_token() {
        Some(b'"') => cursor.literal()?,
        _ => Object::Node(cursor.node("an object: an IRI in `<>`, a blank node or a literal in `\"\"`")?),
    };
    let graph = match cursor.next_token() {
        Some(b'.') => None,
        _ => Some(cursor.node("`.` or the name of a graph")?),
    };
    if cursor.next_token() != Some(b'.') {
        return Err(cursor.expected("`.`"));
    }
    cursor.take(1);
    match cursor.next_token() {
        None | Some(b'#') => Ok(Some(Statement { subject, property, object, graph })),
        Some(_) => Err(cursor.expected("the end of the line")),
    }
}

/// What is left of the line.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(length);
        taken
    }

    #[inline(always)]
    fn next_token(&mut self) -> Option<u8> {
        loop {
            match self.0.as_bytes().first() {
                Some(b' ' | b'\t') => self.take(1),
                other => return other.copied(),
            };
        }
    }

    #[inline(always)]
    fn node(&mut self, what: &'static str) -> Result<Node<'a>, Expected<'a>> {
        match self.next_token() {
            Some(b'_') => self.blank(),
            _ => self.iri(what).map(Node::Iri),
        }
    }

    #[inline(always)]
    fn iri(&mut self, what: &'static str) -> Result<&'a str, Expected<'a>> {
        if self.next_token() != Some(b'<') {
            return Err(self.expected(what));
        }
        let Some(end) = memchr(b'>', self.0.as_bytes()) else {
            return Err(Self::unclosed(self.0, "the IRI's closing `>`"));
        };
        Ok(&self.take(end + 1)[1..end])
    }

    #[inline]
    fn blank(&mut self) -> Result<Node<'a>, Expected<'a>> {
        let Some(rest) = self.0.strip_prefix("_:").filter(|rest| rest.starts_with(starts_label)) else {
            return Err(self.expected("`_:` and a blank node's label"));
        };
        let label = rest[..rest.find(|c| !continues_label(c)).unwrap_or(rest.len())].trim_end_matches('.');
        self.take(2 + label.len());
        Ok(Node::Blank(label))
    }

    #[inline]
    fn literal(&mut self) -> Result<Object<'a>, Expected<'a>> {
        let (bytes, mut end, mut has_escapes) = (self.0.as_bytes(), 1, false);
        loop {
            match bytes.get(end..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
                None => return Err(Self::unclosed(self.0, "the literal's closing `\"`")),
                Some(at) => end += at,
            }
            if bytes[end] == b'"' {
                break;
            }
            (end, has_escapes) = (end + 2, true);
        }
        let text = &self.take(end + 1)[1..end];
        let tag = match self.next_token() {
            Some(b'@') => {
                let is_in_tag = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
                Tag::Language(&self.take(1 + self.0.bytes().skip(1).take_while(is_in_tag).count())[1..])
            }
            Some(b'^') if self.0.starts_with("^^") => {
                self.take(2);
                Tag::Datatype(self.iri("a datatype: an IRI in `<>`")?)
            }
            _ => Tag::None,
        };
        Ok(Object::Literal { text, has_escapes, tag })
    }

    fn expected(&self, what: &'static str) -> Expected<'a> {
        Expected { what, rest: self.0 }
    }

    fn unclosed(rest: &'a str, what: &'static str) -> Expected<'a> {
        Expected { what, rest: &rest[rest.len()..] }
    }
}

/// `PN_CHARS_U` and the digits.
#[inline]
fn starts_label(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_alphanumeric() || c == '_';
    }
    matches!(c as u32,
        0xC0..=0xD6 | 0xD8..=0xF6 | 0xF8..=0x2FF | 0x370..=0x37D | 0x37F..=0x1FFF | 0x200C..=0x200D
        | 0x2070..=0x218F | 0x2C00..=0x2FEF | 0x3001..=0xD7FF | 0xF900..=0xFDCF | 0xFDF0..=0xFFFD
        | 0x10000..=0xEFFFF)
}

/// `PN_CHARS` and the full stop.
#[inline]
fn continues_label(c: char) -> bool {
    starts_label(c) || matches!(c, '-' | '.' | '\u{B7}' | '\u{300}'..='\u{36F}' | '\u{203F}'..='\u{2040}')
}
