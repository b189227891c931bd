//! Reading ontology files.

use std::collections::HashMap;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use oxrdf::TermRef;
use oxrdfio::{JsonLdProfileSet, RdfFormat, RdfParser};

use super::Ontology;
use crate::graph::{TermId, Terms, Triple, vocab};

const BUILTIN: [&str; 3] = [
    include_str!("../../ontologies/hazards.ttl"),
    include_str!("../../ontologies/invoices.ttl"),
    include_str!("../../ontologies/feeds.ttl"),
];

/// An ontology that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the ontology{place}: {cause}")]
pub struct OntologyError {
    place: String,
    cause: String,
}

/// Gathers files into one [`Ontology`].
#[must_use]
pub struct OntologyBuilder {
    builtin: bool,
    terms: Terms,
    triples: Vec<Triple>,
}

impl Default for OntologyBuilder {
    fn default() -> Self {
        Self { builtin: true, terms: Terms::default(), triples: Vec::new() }
    }
}

impl Ontology {
    /// To add to what this one was built from.
    pub(crate) fn to_builder(&self) -> OntologyBuilder {
        OntologyBuilder { builtin: false, terms: self.terms.clone(), triples: self.triples.clone() }
    }
}

impl OntologyBuilder {
    /// Whether to include the ontologies of hazards, invoices and feeds. They are included by default.
    pub fn builtin(mut self, builtin: bool) -> Self {
        self.builtin = builtin;
        self
    }

    /// Adds a file in Turtle, N-Triples, TriG, N-Quads, RDF/XML or JSON-LD. `owl:imports` is not followed.
    pub fn file(mut self, path: impl AsRef<Path>) -> Result<Self, OntologyError> {
        let path = path.as_ref();
        let fail = |cause: String| OntologyError { place: format!(" {}", path.display()), cause };
        let text = decode(&std::fs::read(path).map_err(|error| fail(error.to_string()))?);
        let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        self.add(&text, format_of(extension, &text)).map_err(fail)?;
        Ok(self)
    }

    /// Adds Turtle text.
    pub fn turtle(mut self, text: &str) -> Result<Self, OntologyError> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        self.add(text, RdfFormat::TriG).map_err(|cause| OntologyError { place: String::new(), cause })?;
        Ok(self)
    }

    pub(crate) fn text(mut self, name: &str, text: &str, format: RdfFormat) -> Result<Self, OntologyError> {
        self.add(text, format).map_err(|cause| OntologyError { place: format!(" {name}"), cause })?;
        Ok(self)
    }

    /// The triples that were added.
    pub(crate) fn len(&self) -> usize {
        self.triples.len()
    }

    /// Works out the rules of all that was added.
    pub fn build(mut self) -> Ontology {
        if self.builtin {
            for text in BUILTIN {
                self.add(text, RdfFormat::TriG).expect("the built-in ontologies are valid Turtle");
            }
        }
        Ontology::new(self.terms, self.triples)
    }

    fn add(&mut self, text: &str, format: RdfFormat) -> Result<(), String> {
        let parser = RdfParser::from_format(format).with_base_iri(vocab::tw::THIS);
        let mut blanks: HashMap<String, TermId> = HashMap::new();
        for quad in parser.map_err(|error| error.to_string())?.for_slice(text) {
            let quad = quad.map_err(|error| error.to_string())?;
            let terms = [quad.subject.as_ref().into(), quad.predicate.as_ref().into(), quad.object.as_ref()];
            let [s, p, o] = terms.map(|term| match term {
                // A label means one node in one file only.
                TermRef::BlankNode(node) => {
                    *blanks.entry(node.as_str().to_owned()).or_insert_with(|| self.terms.fresh_blank())
                }
                term => self.terms.intern_rdf(term),
            });
            self.triples.push(Triple { s, p, o });
        }
        Ok(())
    }
}

/// The file's text, by its byte-order mark, else its XML declaration, else as UTF-8 if it is that.
/// An XML declaration is dropped, since the text is no longer in the encoding that it names.
pub(crate) fn decode(bytes: &[u8]) -> String {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
    let declared = declaration(&head)
        .and_then(|declaration| declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1))
        .and_then(|label| Encoding::for_label(label.as_bytes()))
        .map(Encoding::output_encoding);
    let fallback = if std::str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    let (text, ..) = declared.unwrap_or(fallback).decode(bytes);
    match declaration(&text) {
        Some(declaration) => text.replacen(declaration, "", 1),
        None => text.into_owned(),
    }
}

fn declaration(text: &str) -> Option<&str> {
    let text = text.trim_start();
    text.starts_with("<?xml ").then(|| text.find("?>").map(|end| &text[..end + 2]))?
}

/// `.owl` and `.rdf` files come in every syntax, so only the line-based formats go by their extension.
pub(crate) fn format_of(extension: &str, text: &str) -> RdfFormat {
    let text = text.trim_start();
    let first_tag = text.strip_prefix('<').and_then(|rest| rest.split('>').next());
    let after_bracket = text.strip_prefix('[').map(str::trim_start);
    if extension.eq_ignore_ascii_case("nq") {
        RdfFormat::NQuads
    } else if first_tag.is_some_and(|tag| tag.starts_with(['!', '?']) || tag.contains(char::is_whitespace)) {
        RdfFormat::RdfXml
    } else if after_bracket.unwrap_or(text).strip_prefix('{').is_some_and(|o| o.trim_start().starts_with('"'))
    {
        RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() }
    } else {
        // TriG takes Turtle and N-Triples too.
        RdfFormat::TriG
    }
}
