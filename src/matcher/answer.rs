//! What a query gives on an event.

use oxrdf::vocab::xsd;
use oxrdf::{Term, Variable};
use serde::ser::{Serialize, SerializeMap, Serializer};

/// What a pattern gives on one event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// Whether an `ASK`, or a pattern that is a topic alone, holds.
    Boolean(bool),
    /// The solutions of a `SELECT`.
    Rows(Bindings),
    /// The graph that a `CONSTRUCT` builds, as N-Triples.
    Graph(String),
}

/// The solutions of a `SELECT`: in its `ORDER BY`, and else sorted, so that they always come out the same.
///
/// They serialize as the array `bindings` of the SPARQL JSON results format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bindings {
    pub(crate) variables: Vec<Variable>,
    pub(crate) rows: Vec<Vec<Option<Term>>>,
}

impl Bindings {
    /// The number of solutions.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there is no solution.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The text of a variable's value in one solution: a literal's lexical form, an IRI, or a label.
    pub fn value(&self, row: usize, variable: &str) -> Option<&str> {
        let column = self.variables.iter().position(|name| name.as_str() == variable)?;
        self.rows.get(row)?[column].as_ref().map(text_of)
    }

    pub(super) fn sort(&mut self) {
        fn key(term: &Option<Term>) -> Option<impl Ord> {
            let term = term.as_ref()?;
            let tags = match term {
                Term::Literal(literal) => Some((literal.datatype().as_str(), literal.language())),
                _ => None,
            };
            Some((text_of(term), tags, term.is_blank_node()))
        }
        self.rows.sort_by(|a, b| a.iter().map(key).cmp(b.iter().map(key)));
    }
}

fn text_of(term: &Term) -> &str {
    match term {
        Term::NamedNode(iri) => iri.as_str(),
        Term::BlankNode(node) => node.as_str(),
        Term::Literal(literal) => literal.value(),
    }
}

impl Serialize for Bindings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.rows.iter().map(|row| Row(&self.variables, row)))
    }
}

struct Row<'a>(&'a [Variable], &'a [Option<Term>]);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bound =
            self.0.iter().zip(self.1).filter_map(|(name, term)| Some((name.as_str(), Cell(term.as_ref()?))));
        serializer.collect_map(bound)
    }
}

struct Cell<'a>(&'a Term);

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kind = match self.0 {
            Term::NamedNode(_) => "uri",
            Term::BlankNode(_) => "bnode",
            Term::Literal(_) => "literal",
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("type", kind)?;
        map.serialize_entry("value", text_of(self.0))?;
        if let Term::Literal(literal) = self.0 {
            match literal.language() {
                Some(language) => map.serialize_entry("xml:lang", language)?,
                None if literal.datatype() == xsd::STRING => {}
                None => map.serialize_entry("datatype", literal.datatype().as_str())?,
            }
        }
        map.end()
    }
}
