//! What the workloads have in common.

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;

pub const NAMESPACE: &str = "http://example.org/";

#[derive(Clone, Copy)]
pub enum Syntax {
    Json,
    NQuads,
}

/// All events are drawn before the first query.
pub trait Workload {
    fn syntax(&self) -> Syntax;
    /// In Turtle.
    fn ontology(&self) -> String;
    fn event(&mut self, random: &mut StdRng, number: usize) -> String;
    fn query(&self, random: &mut StdRng) -> String;
}

/// Zipf's law with exponent 0.7: a few values are popular, with events and subscribers alike.
pub struct Popularity(WeightedIndex<f64>);

impl Popularity {
    pub fn among(values: u32) -> Self {
        Self(WeightedIndex::new((1..=values).map(|rank| f64::from(rank).powf(-0.7))).unwrap())
    }

    pub fn draw(&self, random: &mut StdRng) -> usize {
        self.0.sample(random)
    }
}

pub fn turtle(axioms: impl Iterator<Item = String>) -> String {
    let prefixes =
        format!("@prefix : <{NAMESPACE}> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n");
    axioms.fold(prefixes, |text, axiom| text + &axiom + " .\n")
}

pub fn ask(pattern: &str) -> String {
    format!("PREFIX : <{NAMESPACE}> ASK {{ {pattern} }}")
}

pub fn iri(name: impl std::fmt::Display) -> String {
    format!("<{NAMESPACE}{name}>")
}

/// One event as a named graph.
pub struct Quads {
    number: usize,
    pub text: String,
}

impl Quads {
    pub fn new(number: usize) -> Self {
        Self { number, text: String::new() }
    }

    /// The property `a` is `rdf:type`.
    pub fn add(&mut self, subject: &str, property: &str, object: &str) {
        let property = match property {
            "a" => "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>".into(),
            name => iri(name),
        };
        self.text += &format!("{subject} {property} {object} <urn:event:{}> .\n", self.number);
    }
}
