//! Lines of N-Quads to triples, with no allocation on the usual path. `oxttl` is its slow twin.

use std::borrow::Cow;

use super::statement::{self, Expected, Node, Object, Statement, Tag};
use crate::graph::vocab::tw;
use crate::graph::{Arcs, Kind, Term, TermId, Terms, Triple};
use crate::lift::error::excerpt;
use crate::lift::{LiftError, Limits, Position, lines, names};

const LANG_STRING: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#langString";

/// Adds the triples of every line to `arcs`, whatever their graph.
pub(in crate::lift) fn read(
    text: &str,
    limits: &Limits,
    scratch: &mut String,
    terms: &mut Terms,
    arcs: &mut Arcs,
) -> Result<(), LiftError> {
    let mut reader = Reader { terms, scratch, subject: None, graph: None };
    for span in lines::filled(text) {
        let triple = match statement::parse(&text[span.bytes]) {
            Ok(None) => continue,
            Ok(Some(statement)) => reader.triple(&statement),
            Err(expected) => Err(expected.into()),
        };
        arcs.push(triple.map_err(|fault| fault.in_text(text))?);
        limits.check_triples(arcs.pushed().len())?;
    }
    Ok(())
}

/// A cause, and the slice of the text that starts where it lies.
pub(super) struct Fault<'a> {
    cause: String,
    place: &'a str,
}

impl Fault<'_> {
    #[cold]
    fn in_text(self, text: &str) -> LiftError {
        let offset = self.place.as_ptr().addr() - text.as_ptr().addr();
        LiftError::syntax(self.cause).at(Position::of(text.as_bytes(), offset))
    }
}

impl<'a> From<Expected<'a>> for Fault<'a> {
    #[cold]
    fn from(Expected { what, rest }: Expected<'a>) -> Self {
        let found = if rest.is_empty() { "the end of the line".into() } else { excerpt(rest) };
        Self { cause: format!("expected {what}, found {found}"), place: rest }
    }
}

struct Reader<'a, 't> {
    terms: &'a mut Terms,
    scratch: &'a mut String,
    /// The subject and the graph of the line before, which most lines repeat.
    subject: Option<(Node<'t>, TermId)>,
    graph: Option<Node<'t>>,
}

impl<'t> Reader<'_, 't> {
    #[inline]
    fn triple(&mut self, statement: &Statement<'t>) -> Result<Triple, Fault<'t>> {
        let s = match self.subject {
            Some((subject, id)) if subject == statement.subject => id,
            _ => self.node(statement.subject)?,
        };
        self.subject = Some((statement.subject, s));
        let p = self.iri(statement.property)?;
        let o = match statement.object {
            Object::Node(node) => self.node(node)?,
            Object::Literal { text, has_escapes, tag } => self.literal(text, has_escapes, tag)?,
        };
        if statement.graph != self.graph {
            if let Some(Node::Iri(name)) = statement.graph {
                iri(name)?;
            }
            self.graph = statement.graph;
        }
        Ok(Triple { s, p, o })
    }

    #[inline]
    fn node(&mut self, node: Node<'t>) -> Result<TermId, Fault<'t>> {
        match node {
            Node::Iri(written) => self.iri(written),
            Node::Blank(label) => Ok(self.terms.intern(Term::new(Kind::Blank, label))),
        }
    }

    /// The table holds only valid IRIs, so one that is found there needs no check.
    #[inline]
    fn iri(&mut self, written: &'t str) -> Result<TermId, Fault<'t>> {
        let term = Term::iri(written);
        let hash = term.hash();
        Ok(match self.terms.find_hashed(term, hash) {
            Some(id) => id,
            None => match iri(written)? {
                Cow::Borrowed(_) => self.terms.intern_hashed(term, hash),
                Cow::Owned(iri) => self.terms.iri(&iri),
            },
        })
    }

    #[inline]
    fn literal(&mut self, written: &'t str, has_escapes: bool, tag: Tag<'t>) -> Result<TermId, Fault<'t>> {
        let text = if has_escapes { unescape(written, true, self.scratch)? } else { written };
        match tag {
            Tag::None => Ok(self.terms.string(text)),
            Tag::Language(language) => {
                check_language(language)?;
                Ok(self.terms.lang(text, language))
            }
            Tag::Datatype(written) => match Kind::of_datatype(written) {
                Kind::Typed => match &*iri(written)? {
                    LANG_STRING => Err(Fault {
                        cause: "a literal of the datatype rdf:langString needs a language tag".into(),
                        place: written,
                    }),
                    datatype => Ok(self.terms.typed(text, datatype)),
                },
                kind => Ok(self.terms.intern(Term::new(kind, text))),
            },
        }
    }
}

/// The IRI that is written so between `<` and `>`.
#[inline]
pub(super) fn iri(written: &str) -> Result<Cow<'_, str>, Fault<'_>> {
    if is_plain_iri(written.as_bytes()) { Ok(Cow::Borrowed(written)) } else { unusual_iri(written) }
}

fn unusual_iri(written: &str) -> Result<Cow<'_, str>, Fault<'_>> {
    let mut iri = Cow::Borrowed(written);
    if written.contains('\\') {
        iri = unescape(written, false, &mut String::new())?.to_owned().into();
    }
    if iri.is_empty() || iri.starts_with('#') {
        iri.to_mut().insert_str(0, tw::THIS);
    }
    match oxiri::Iri::parse(&*iri) {
        Ok(_) => Ok(iri),
        Err(error) => {
            Err(Fault { cause: format!("{} is not an IRI: {error}", excerpt(written)), place: written })
        }
    }
}

/// True for the common valid IRIs: ASCII, with no port, user or percent sign.
#[inline]
fn is_plain_iri(iri: &[u8]) -> bool {
    static HOST: [bool; 256] = names::ascii_set(b"-.");
    static PATH: [bool; 256] = names::ascii_set(b"-._~!$&'()*+,;=:@/?");
    fn after<'a>(bytes: &'a [u8], set: &[bool; 256]) -> &'a [u8] {
        &bytes[bytes.iter().position(|&byte| !set[usize::from(byte)]).unwrap_or(bytes.len())..]
    }
    let path = match after(iri, &HOST) {
        [b':', b'/', b'/', authority @ ..] => match after(authority, &HOST) {
            path @ ([] | [b'/' | b'?' | b'#', ..]) => path,
            _ => return false,
        },
        [b':', path @ ..] => path,
        _ => return false,
    };
    iri[0].is_ascii_alphabetic()
        && match after(path, &PATH) {
            [b'#', fragment @ ..] => after(fragment, &PATH).is_empty(),
            rest => rest.is_empty(),
        }
}

fn check_language(tag: &str) -> Result<(), Fault<'_>> {
    let is_letters =
        |part: &str| matches!(part.len(), 2 | 3) && part.bytes().all(|b| b.is_ascii_alphabetic());
    let is_plain = match tag.split_once('-') {
        None => is_letters(tag),
        Some((language, region)) => is_letters(language) && is_letters(region),
    };
    if is_plain || oxrdf::Literal::new_language_tagged_literal("", tag).is_ok() {
        return Ok(());
    }
    Err(Fault { cause: format!("{} is not a language tag", excerpt(tag)), place: tag })
}

fn unescape<'t, 's>(written: &'t str, is_literal: bool, text: &'s mut String) -> Result<&'s str, Fault<'t>> {
    text.clear();
    let mut rest = written;
    while let Some(at) = rest.find('\\') {
        text.push_str(&rest[..at]);
        let place = &rest[at..];
        let Some((c, length)) = escape(place).filter(|&(_, length)| is_literal || length > 2) else {
            let shown: String = place.chars().take(if place.starts_with("\\u") { 6 } else { 2 }).collect();
            return Err(Fault { cause: format!("`{shown}` is not a valid escape"), place });
        };
        text.push(c);
        rest = &place[length..];
    }
    text.push_str(rest);
    Ok(text)
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
fn escape(text: &str) -> Option<(char, usize)> {
    let code = |digits: std::ops::Range<usize>| {
        text.get(digits)?.chars().try_fold(0, |code: u32, digit| Some(code << 4 | digit.to_digit(16)?))
    };
    let c = match text.as_bytes().get(1)? {
        b't' => '\t',
        b'b' => '\u{8}',
        b'n' => '\n',
        b'r' => '\r',
        b'f' => '\u{c}',
        &byte @ (b'"' | b'\'' | b'\\') => char::from(byte),
        b'U' => return Some((char::from_u32(code(2..10)?)?, 10)),
        b'u' => {
            return match code(2..6)? {
                // Java programs write a character beyond U+FFFF as its two halves in UTF-16.
                high @ 0xD800..0xDC00 if text[6..].starts_with("\\u") => {
                    Some((char::decode_utf16([high as u16, code(8..12)? as u16]).next()?.ok()?, 12))
                }
                code => Some((char::from_u32(code)?, 6)),
            };
        }
        _ => return None,
    };
    Some((c, 2))
}
