//! The format that a text's content shows. A text that only starts as a format does is given that
//! format where little else starts so, since an error serves its publisher better than an empty graph.

use quick_xml::NsReader;
use quick_xml::events::Event;
use quick_xml::name::{Namespace, ResolveResult};

use super::detect::Label;
use super::format::Format;
use super::rdf::json_ld;
use super::rdf::nquads::{self, Shape};
use super::{csv, json, lines, names};

#[inline]
pub(super) fn format(text: &str, label: Label) -> Format {
    let start = text.trim_ascii_start();
    let found = match start.as_bytes().first() {
        None => return if label == Label::Form { Format::Form } else { Format::Opaque },
        Some(b'{' | b'[') => bracketed(start, label),
        Some(b'<') if !starts_with_iri(start) => markup(start),
        Some(_) => starts_as_rdf(start).then(|| rdf(start)),
    };
    found.unwrap_or_else(|| match label {
        Label::Text => Format::Opaque,
        _ if is_json_under_a_note(start) => {
            if json::has_many_lines(start.trim_end().trim_end_matches('`')) {
                Format::JsonLines
            } else {
                Format::Json
            }
        }
        _ if is_form(text.trim_ascii(), label) => Format::Form,
        _ if csv::is_table(text) => Format::Csv,
        _ => Format::Opaque,
    })
}

#[inline]
fn bracketed(text: &str, label: Label) -> Option<Format> {
    let inside = text[1..].trim_ascii_start();
    let predicate = inside.trim_start_matches([']', ' ']);
    let is_json = match (text.as_bytes()[0], inside.as_bytes().first()) {
        (b'{', Some(b'"')) | (b'[', Some(b'{')) => true,
        _ if starts_as_rdf(predicate) || predicate.starts_with("a <") => {
            return Some(rdf(text));
        }
        (b'{', _) if label != Label::Text => true,
        _ => json::is_valid(text) || json::has_many_lines(text),
    };
    is_json.then(|| match text {
        _ if json::has_many_lines(text) => Format::JsonLines,
        _ if json_ld::is_self_contained(text) => Format::JsonLd,
        _ => Format::Json,
    })
}

/// The commas of JSON below a comment or a code fence would make it pass for a table.
fn is_json_under_a_note(text: &str) -> bool {
    let is_note = |line: &&str| ["//", "/*", "#", "```"].iter().any(|mark| line.starts_with(mark));
    let first = lines::filled(text).map(|line| text[line.bytes].trim_ascii()).find(|line| !is_note(line));
    first.is_some_and(|line| line.starts_with('{') || line.starts_with("[{") || line == "[")
}

fn markup(text: &str) -> Option<Format> {
    let is_html = ["<!doctype html", "<html"].iter().any(|start| starts_with_word(text, start));
    let is_xml = text[1..].starts_with(|c: char| c.is_alphabetic() || "?!_".contains(c));
    (is_xml && !is_html).then(|| if is_rdf_xml(text) { Format::RdfXml } else { Format::Xml })
}

/// Whether the root element is `rdf:RDF`.
pub(super) fn is_rdf_xml(text: &str) -> bool {
    let mut reader = NsReader::from_str(text);
    loop {
        match reader.read_resolved_event() {
            Ok((namespace, Event::Start(root) | Event::Empty(root))) => {
                return root.local_name().as_ref() == b"RDF"
                    && namespace == ResolveResult::Bound(Namespace(names::RDF.as_bytes()));
            }
            Ok((_, Event::Eof)) | Err(_) => return false,
            Ok(_) => {}
        }
    }
}

/// A root element with a prefix declares it, so `<a:b>` with no space in it starts no XML.
#[inline]
fn starts_with_iri(text: &str) -> bool {
    let Some(rest) = text.strip_prefix('<') else { return false };
    rest.find([' ', '\t', '\r', '\n', '>']).is_some_and(|end| {
        let inside = &rest[..end];
        rest[end..].starts_with('>')
            && !inside.starts_with(['!', '?'])
            && (inside.is_empty() || inside.contains([':', '#']))
    })
}

fn starts_as_rdf(text: &str) -> bool {
    let mut rest = text;
    while rest.starts_with('#') {
        rest = rest.trim_start_matches(|c| c != '\n' && c != '\r').trim_ascii_start();
    }
    let has_iri = || rest.split_ascii_whitespace().skip(1).take(2).any(|word| word.contains('<'));
    starts_with_iri(rest)
        || rest.starts_with("_:")
        || ["@prefix", "@base", "prefix", "base", "graph"]
            .iter()
            .any(|word| starts_with_word(rest, word) && has_iri())
}

fn starts_with_word(text: &str, word: &str) -> bool {
    text.split_at_checked(word.len()).is_some_and(|(start, rest)| {
        start.eq_ignore_ascii_case(word) && !rest.starts_with(char::is_alphanumeric)
    })
}

#[inline]
fn rdf(text: &str) -> Format {
    match nquads::shape(text) {
        Shape::Quads => Format::NQuads,
        Shape::Triples => Format::NTriples,
        Shape::Other if text.contains('{') => Format::TriG,
        Shape::Other => Format::Turtle,
    }
}

fn is_form(text: &str, label: Label) -> bool {
    let is_field =
        |field: &str| field.split_once('=').is_some_and(|(name, _)| !name.is_empty() && !name.contains(' '));
    match label {
        Label::Form => {
            text.split('&').any(is_field) && text.lines().next().is_none_or(|line| line.contains('='))
        }
        _ => {
            lines::filled(text).nth(1).is_none()
                && !text.contains(' ')
                && text.split_terminator('&').all(is_field)
        }
    }
}
