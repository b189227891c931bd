//! Reading an ontology that came over the network.

use std::fmt::Write;

use oxrdfio::RdfFormat;

use super::Item;
use crate::broker::BrokerError;
use crate::graph::GraphName;
use crate::lift::{Document, Event, LiftError, Limits, Mappings};
use crate::ontology::{Ontology, OntologyBuilder, decode, format_of};

const N_QUADS: &str = "application/n-quads";

/// The content tells the syntax, since clients label files at random. Only N-Quads must say so.
pub(super) fn item(content_type: Option<&str>, body: &[u8]) -> Item {
    let content_type = match format_of("", &decode(body)) {
        _ if content_type == Some(N_QUADS) => N_QUADS,
        RdfFormat::RdfXml => "application/rdf+xml",
        RdfFormat::JsonLd { .. } => "application/ld+json",
        _ if content_type == Some("application/trig") => "application/trig",
        _ => "text/turtle",
    };
    Item { content_type: content_type.into(), body: body.to_vec() }
}

pub(super) fn add(builder: OntologyBuilder, name: &str, item: &Item) -> Result<OntologyBuilder, BrokerError> {
    let (text, before) = (decode(&item.body), builder.len());
    let (text, format) = match item.content_type.as_str() {
        N_QUADS => (text, RdfFormat::NQuads),
        "text/turtle" | "application/trig" => (text, RdfFormat::TriG),
        nested => {
            let place = format!("cannot read the ontology {name}: ");
            let triples = as_triples(&text, nested).map_err(|error| BrokerError::Lift { place, error })?;
            (triples, RdfFormat::TriG)
        }
    };
    let builder =
        builder.text(name, &text, format).map_err(|error| BrokerError::Invalid(error.to_string()))?;
    if builder.len() == before {
        return Err(BrokerError::Invalid(format!(
            "the ontology {name} has no triples; with curl, send it by --data-binary @FILE, which keeps its lines"
        )));
    }
    Ok(builder)
}

/// RDF/XML and JSON-LD are read as events are, with the bounds on nesting and entities that their
/// parsers lack.
fn as_triples(text: &str, content_type: &str) -> Result<String, LiftError> {
    let limits = Limits::WIDEST.nesting(Limits::default().nesting);
    let plain =
        Mappings::builder().builtin(false).limits(limits).build().expect("there is no mapping to fail");
    let batch = plain.read(&Document::new(text.as_bytes()).content_type(content_type))?;
    let (mut event, mut triples) = (Event::default(), String::new());
    for index in 0..batch.len() {
        batch.lift(index, &mut event)?;
        event.prepare(&Ontology::default(), GraphName::Default.into())?;
        let graph = event.graph();
        for triple in graph.arcs(GraphName::Default).forward().all().iter().filter_map(|&it| graph.to_rdf(it))
        {
            writeln!(triples, "{triple} .").expect("a String takes any text");
        }
    }
    Ok(triples)
}
