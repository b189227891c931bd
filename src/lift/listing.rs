//! An event's graph as text, for people who write patterns.

use std::io::Write;
use std::sync::Arc;

use oxrdf::{BlankNode, GraphNameRef, NamedNode, NamedOrBlankNode, Term, Triple};
use oxrdfio::{RdfFormat, RdfSerializer};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Event, LiftError, LiftErrorKind};
use crate::graph::{GraphName, vocab};
use crate::ontology::Ontology;

const ESCAPED_IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub(crate) struct Listing {
    pub(crate) ontology: Arc<Ontology>,
    pub(crate) graph: GraphName,
    /// N-Quads, and not TriG.
    pub(crate) is_line_based: bool,
}

impl Listing {
    /// An event that is one of many has the numbers of its file and of itself, and is a named graph.
    pub(crate) fn write(
        &self,
        event: &mut Event,
        name: &str,
        among_many: Option<(usize, usize)>,
        output: &mut Vec<u8>,
    ) -> Result<(), LiftError> {
        event.prepare(&self.ontology, self.graph.into())?;
        let graph = event.graph();
        let mut triples: Vec<Triple> = graph
            .arcs(self.graph)
            .forward()
            .all()
            .iter()
            .filter_map(|&triple| graph.to_rdf(triple))
            .collect();
        let graph_name = among_many.map(|(file, number)| {
            triples.iter_mut().for_each(|triple| keep_blank_nodes_apart(triple, file, number));
            let path = name.strip_suffix(&format!("#{number}")).unwrap_or(name);
            NamedNode::new_unchecked(format!(
                "file:{}#{number}",
                utf8_percent_encode(path, ESCAPED_IN_A_NAME)
            ))
        });

        let mut heading = format!("# {}", name);
        heading.extend(event.mapping().map(|mapping| format!(", mapping {mapping}")));
        heading.extend(event.id().map(|id| format!(", id {id}")));
        let mut write = || {
            if !self.is_line_based {
                writeln!(output, "{}", heading.replace(char::is_control, " "))?;
            }
            let mut serializer = self.serializer(&triples).for_writer(&mut *output);
            let name = graph_name.as_ref().map_or(GraphNameRef::DefaultGraph, Into::into);
            triples
                .iter()
                .try_for_each(|triple| serializer.serialize_quad(triple.as_ref().in_graph(name)))?;
            serializer.finish().map(drop)
        };
        write().map_err(|error| LiftError::new(LiftErrorKind::Unsupported, error.to_string()))
    }

    /// A serializer with those of the standard prefixes that the triples use.
    fn serializer(&self, triples: &[Triple]) -> RdfSerializer {
        if self.is_line_based {
            return RdfSerializer::from_format(RdfFormat::NQuads);
        }
        let is_used =
            |namespace: &str| triples.iter().flat_map(iris).flatten().any(|iri| iri.starts_with(namespace));
        let used = vocab::PREFIXES.into_iter().filter(|(_, namespace)| is_used(namespace));
        used.fold(RdfSerializer::from_format(RdfFormat::TriG), |serializer, (prefix, namespace)| {
            serializer.with_prefix(prefix, namespace).expect("the standard prefixes are IRIs")
        })
    }
}

/// The IRIs that Turtle would spell out.
fn iris(triple: &Triple) -> [Option<&str>; 3] {
    let subject = match &triple.subject {
        NamedOrBlankNode::NamedNode(iri) => Some(iri.as_str()),
        NamedOrBlankNode::BlankNode(_) => None,
    };
    let object = match &triple.object {
        Term::NamedNode(iri) => Some(iri.as_str()),
        Term::Literal(literal)
            if literal.language().is_none() && literal.datatype() != oxrdf::vocab::xsd::STRING =>
        {
            Some(literal.datatype().as_str())
        }
        _ => None,
    };
    [subject, Some(triple.predicate.as_str()).filter(|iri| *iri != vocab::rdf::TYPE), object]
}

/// A label means one node in the whole output, and each event has its own.
fn keep_blank_nodes_apart(triple: &mut Triple, file: usize, number: usize) {
    let relabel =
        |node: &mut BlankNode| *node = BlankNode::new_unchecked(format!("f{file}e{number}{}", node.as_str()));
    if let NamedOrBlankNode::BlankNode(node) = &mut triple.subject {
        relabel(node);
    }
    if let Term::BlankNode(node) = &mut triple.object {
        relabel(node);
    }
}
