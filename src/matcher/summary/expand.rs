//! From a key that holds on an event's entailed graph to keys of which one holds on its asserted graph.

use super::table::{Clause, Site, Step};
use super::value::{Sort, Value};
use crate::graph::{GraphName, OwnedTerm, Term, vocab};
use crate::matcher::key::Anchor;
use crate::ontology::{Ontology, Sources};

/// The most keys that one may become.
const MOST_WAYS: usize = 16;

/// None if no key is sure to hold.
pub(super) fn alternatives(ontology: &Ontology, clause: Clause) -> Option<Vec<Clause>> {
    let Clause { site, value } = &clause;
    let Some((last, before)) = site.steps.split_last() else { return Some(vec![clause]) };
    let start = vec![Site::start(site.anchor)];
    let ways = before.iter().fold(start, |ways, step| onward(ontology, &ways, step));
    let found = endings(ontology, &ways, last, site, value).filter(|found| found.len() <= MOST_WAYS);
    found
        .or_else(|| alternatives(ontology, Clause { site: site.cut(before.len())?, value: Value::default() }))
}

/// Whether the subject of such an arc is a subject in the asserted default graph.
pub(super) fn keeps_its_subject(ontology: &Ontology, (graph, property): &Step) -> bool {
    *graph == GraphName::Default
        && ontology.sources_of(property).is_some_and(|it| !it.has_types && it.backward.is_empty())
}

/// The way to a vertex of which nothing is known. Another step from it makes it a subject.
fn lost() -> Vec<Site> {
    vec![Site::start(Anchor::Anywhere)]
}

fn along(ways: &[Site], graph: GraphName, properties: &[OwnedTerm]) -> Vec<Site> {
    let pairs = ways.iter().flat_map(|way| properties.iter().map(move |property| (way, property)));
    let longer = |(way, property): (&Site, &OwnedTerm)| {
        let steps = way.steps.iter().cloned().chain([(graph, property.clone())]).collect();
        Site { steps, ..Site::start(way.anchor) }
    };
    pairs.map(longer).collect()
}

/// The ways by an asserted arc that leads to the entailed one's object. In a chain, that arc is the last link.
fn forward(ways: &[Site], sources: &Sources) -> Vec<Site> {
    match sources.has_chains || ways.len() * sources.forward.len() > MOST_WAYS {
        true => along(&lost(), GraphName::Default, &sources.forward),
        false => along(ways, GraphName::Default, &sources.forward),
    }
}

/// The asserted ways to the vertex after a step, given those to the one before.
fn onward(ontology: &Ontology, ways: &[Site], (graph, property): &Step) -> Vec<Site> {
    if *graph != GraphName::Default {
        return along(ways, *graph, std::slice::from_ref(property));
    }
    match ontology.sources_of(property) {
        Some(it) if !it.has_types && it.backward.is_empty() && it.forward.len() <= MOST_WAYS => {
            forward(ways, &it)
        }
        _ => lost(),
    }
}

fn endings(
    ontology: &Ontology,
    ways: &[Site],
    last: &Step,
    site: &Site,
    value: &Value,
) -> Option<Vec<Clause>> {
    let with = |sites: Vec<Site>, value: &Value| -> Vec<Clause> {
        let scale = site.scale.filter(|_| value.sort() == Sort::Ranges);
        sites.into_iter().map(|site| Clause { site: Site { scale, ..site }, value: value.clone() }).collect()
    };
    let exists = |ways: &[Site], properties: &[OwnedTerm]| {
        with(along(ways, GraphName::Default, properties), &Value::default())
    };
    let (graph, property) = last;
    if *graph != GraphName::Default {
        return Some(with(onward(ontology, ways, last), value));
    }
    let sources = ontology.sources_of(property)?;
    if !sources.has_types {
        // The object of a reversed arc is the subject of the asserted one.
        let reversed = match value.sort() == Sort::Terms && !sources.backward.is_empty() {
            true => with(lost(), value),
            false => exists(&lost(), &sources.backward),
        };
        return Some([with(forward(ways, &sources), value), reversed].concat());
    }
    let is_plain = !sources.has_chains && sources.backward.is_empty();
    if !is_plain || property.as_term() != Term::iri(vocab::rdf::TYPE) || value.sort() != Sort::Terms {
        return None;
    }
    let (classes, arcs) = ontology.sources_of_types(value.terms())?;
    if arcs.has_types || arcs.forward.len() + arcs.backward.len() > MOST_WAYS {
        return None;
    }
    let typed = with(forward(ways, &sources), &Value::of_terms(classes));
    Some([typed, exists(ways, &arcs.forward), exists(&lost(), &arcs.backward)].concat())
}
