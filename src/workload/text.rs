//! Writing ontologies, queries and events.

use std::fmt::Display;

const NAMESPACE: &str = "http://example.org/";

pub(super) fn turtle(axioms: impl Iterator<Item = String>) -> String {
    let prefixes =
        format!("@prefix : <{NAMESPACE}> .\n@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n");
    axioms.fold(prefixes, |text, axiom| text + &axiom + " .\n")
}

pub(super) fn ask(pattern: &str) -> String {
    format!("PREFIX : <{NAMESPACE}> ASK {{ {pattern} }}")
}

pub(super) fn iri(name: impl Display) -> String {
    format!("<{NAMESPACE}{name}>")
}

/// One event as a named graph in N-Quads.
pub(super) struct Quads {
    number: usize,
    pub(super) text: String,
}

impl Quads {
    pub(super) fn new(number: usize) -> Self {
        Self { number, text: String::new() }
    }

    /// The property `a` is `rdf:type`.
    pub(super) fn add(&mut self, subject: &str, property: &str, object: &str) {
        let property = match property {
            "a" => "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>".into(),
            name => iri(name),
        };
        self.text += &format!("{subject} {property} {object} <urn:event:{}> .\n", self.number);
    }
}
