//! `triplewire lift`: the graph that patterns will see.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use oxrdf::{BlankNode, GraphNameRef, NamedNode, NamedOrBlankNode, Term, Triple};
use oxrdfio::{RdfFormat, RdfSerializer};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::failure::Failure;
use super::inputs::{Handler, InputArgs, Place, Report};
use super::knowledge::KnowledgeArgs;
use crate::graph::{GraphName, vocab};
use crate::lift::Event;
use crate::ontology::Ontology;

const ESCAPED_IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(clap::Args)]
pub(super) struct LiftArgs {
    /// Which of each event's graphs to print
    #[arg(long, value_enum, default_value = "default")]
    graph: Shown,
    /// The syntax of the output; where there are several events, each is a named graph
    #[arg(long, value_enum, default_value = "trig")]
    format: Syntax,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    knowledge: KnowledgeArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shown {
    /// What the event says, with its entailments
    Default,
    /// What the event says, without them
    Asserted,
    /// tw:source, the body's own structure
    Source,
    /// tw:envelope: topic, id, time and headers
    Envelope,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Syntax {
    /// TriG, which for one event is Turtle
    #[value(alias = "turtle")]
    Trig,
    /// N-Quads, which for one event is N-Triples
    #[value(alias = "ntriples")]
    Nquads,
}

pub(super) fn run(args: LiftArgs) -> Result<ExitCode, Failure> {
    let (ontology, mappings) = args.knowledge.load()?;
    let ontology = if matches!(args.graph, Shown::Asserted) { Arc::default() } else { ontology };
    let graph = match args.graph {
        Shown::Default | Shown::Asserted => GraphName::Default,
        Shown::Source => GraphName::Source,
        Shown::Envelope => GraphName::Envelope,
    };
    args.inputs.each_event(&mappings, &Lifting { ontology, graph, syntax: args.format })
}

struct Lifting {
    ontology: Arc<Ontology>,
    graph: GraphName,
    syntax: Syntax,
}

impl Handler for Lifting {
    type State = ();

    fn event(
        &self,
        (): &mut (),
        place: &Place<'_>,
        event: &mut Event,
        report: &mut Report,
    ) -> Result<(), String> {
        let wanted = GraphName::ALL.map(|name| name == self.graph);
        event.prepare(&self.ontology, wanted).map_err(|error| error.to_string())?;
        let graph = event.graph();
        let mut triples: Vec<Triple> = graph
            .arcs(self.graph)
            .forward()
            .all()
            .iter()
            .filter_map(|&triple| graph.to_rdf(triple))
            .collect();
        let name = place.among_many.map(|(file, number)| {
            triples.iter_mut().for_each(|triple| keep_blank_nodes_apart(triple, file, number));
            let path = place.name.strip_suffix(&format!("#{number}")).unwrap_or(place.name);
            NamedNode::new_unchecked(format!(
                "file:{}#{number}",
                utf8_percent_encode(path, ESCAPED_IN_A_NAME)
            ))
        });

        let mut heading = format!("# {}", place.name);
        heading.extend(event.mapping().map(|mapping| format!(", mapping {mapping}")));
        heading.extend(event.id().map(|id| format!(", id {id}")));
        let mut write = || {
            if self.syntax == Syntax::Trig {
                writeln!(report.output, "{}", heading.replace(char::is_control, " "))?;
            }
            let mut serializer = self.serializer(&triples).for_writer(&mut report.output);
            let name = name.as_ref().map_or(GraphNameRef::DefaultGraph, Into::into);
            triples
                .iter()
                .try_for_each(|triple| serializer.serialize_quad(triple.as_ref().in_graph(name)))?;
            serializer.finish().map(drop)
        };
        write().map_err(|error| error.to_string())
    }

    fn error(&self, name: &str, cause: &str, report: &mut Report) {
        report.diagnostic("error", name, cause);
    }
}

impl Lifting {
    /// A serializer with those of the standard prefixes that the triples use.
    fn serializer(&self, triples: &[Triple]) -> RdfSerializer {
        if self.syntax == Syntax::Nquads {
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
