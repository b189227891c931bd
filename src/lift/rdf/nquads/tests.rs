use std::collections::BTreeMap;

use oxrdf::GraphName;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;
use crate::graph::{Arcs, OwnedTerm, Terms};
use crate::lift::Limits;

type Triples = Vec<[OwnedTerm; 3]>;

fn ours(text: &str) -> Option<Triples> {
    let (mut terms, mut arcs) = (Terms::default(), Arcs::default());
    read(text, &Limits::default(), &mut String::new(), &mut terms, &mut arcs).ok()?;
    Some(arcs.pushed().iter().map(|t| [t.s, t.p, t.o].map(|id| terms.get(id).to_owned())).collect())
}

fn twin(text: &str) -> Option<Vec<(GraphName, [OwnedTerm; 3])>> {
    let quads = oxttl::NQuadsParser::new().for_slice(text).map(|quad| {
        let quad = quad.ok()?;
        let terms: [oxrdf::Term; 3] = [quad.subject.into(), quad.predicate.into(), quad.object];
        Some((quad.graph_name, terms.map(|term| term.as_ref().into())))
    });
    quads.collect()
}

fn pick(rng: &mut StdRng, choices: &[&str], most: usize) -> String {
    (0..rng.random_range(1..=most)).map(|_| *choices.choose(rng).unwrap()).collect()
}

fn iri(rng: &mut StdRng) -> String {
    let start = pick(rng, &["http://a.example", "urn:x:", "a-1:", "http://u@h:80/", "s://", "x+y:/"], 1);
    let parts = ["/", "a", "b.c", "?", "#", ":", "é", "%41", "\\u00E9", "\\U0001F600", "~", "@", "/p", "1"];
    format!("<{start}{}>", pick(rng, &parts, 3))
}

fn node(rng: &mut StdRng) -> String {
    match rng.random_bool(0.3) {
        true => format!("_:{}", pick(rng, &["a", "1", "é", "_", "b-", "c.d", "e\u{B7}"], 2)),
        false => iri(rng),
    }
}

fn literal(rng: &mut StdRng) -> String {
    let parts =
        ["", "a", " ", "é", "\\\"", "\\\\", "\\n", "\\t", "\\u0000", "\\U0001F600", "<urn:g:1> .", "#"];
    let tags = [
        "",
        "@en",
        "@en-GB",
        "@de-Latn-1996",
        "@zh-yue",
        "^^<urn:x:type>",
        "^^<http://www.w3.org/2001/XMLSchema#integer>",
        "^^<http://www.w3.org/2001/XMLSchema#\\u0073tring>",
    ];
    format!("\"{}\"{}", pick(rng, &parts, 4), pick(rng, &tags, 1))
}

fn line(rng: &mut StdRng) -> String {
    let object = match rng.random_range(0..5) {
        0 => "<urn:g:1>".into(),
        1 | 2 => literal(rng),
        _ => node(rng),
    };
    let graph = pick(rng, &["", "<urn:g:1>", "<urn:g:2>", "_:g"], 1);
    let terms =
        [node(rng), iri(rng), object, graph].map(|term| term + &pick(rng, &[" ", " ", "\t", "  "], 1));
    terms.concat() + &pick(rng, &[".\n", ".\r\n", ".\r", ". # <urn:g:2> .\n", ".\n\n# note\n"], 1)
}

#[test]
fn lines_whole_or_damaged_are_read_as_oxttl_reads_them() {
    let mut rng = StdRng::seed_from_u64(1);
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..20_000 {
        let mut characters: Vec<char> = line(&mut rng).chars().collect();
        for _ in 0..rng.random_range(0..3) {
            let at = rng.random_range(0..characters.len() - 1);
            let other = *b" <>\"\\.:_@^#%-[/0u".choose(&mut rng).unwrap() as char;
            match rng.random_range(0..3) {
                0 => drop(characters.remove(at)),
                1 => characters.insert(at, other),
                _ => characters[at] = other,
            }
        }
        let text: String = characters.into_iter().collect();
        // These stand for `tw:this` here, and are errors there.
        if text.contains("<>") || text.contains("<#") {
            continue;
        }
        let expected = twin(&text).map(|quads| quads.into_iter().map(|quad| quad.1).collect::<Triples>());
        *if expected.is_some() { &mut accepted } else { &mut refused } += 1;
        assert_eq!(ours(&text), expected, "{text:?}");
    }
    assert!(accepted > 3000 && refused > 3000, "{accepted} accepted, {refused} refused");
}

#[test]
fn documents_are_cut_into_the_graphs_that_oxttl_finds() {
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..300 {
        let lines = std::iter::repeat_with(|| line(&mut rng)).filter(|line| twin(line).is_some());
        let text: String = lines.take(12).collect();
        let mut expected: Vec<(GraphName, Triples)> = Vec::new();
        let mut numbers = BTreeMap::new();
        for (name, triple) in twin(&text).unwrap() {
            let number = *numbers.entry(name.to_string()).or_insert(expected.len());
            if number == expected.len() {
                expected.push((name, Vec::new()));
            }
            expected[number].1.push(triple);
        }
        let graphs = cut(&text).unwrap();
        assert_eq!(graphs.len(), expected.len());
        for (graph, (name, triples)) in graphs.iter().zip(expected) {
            let iri = if let GraphName::NamedNode(iri) = &name { Some(iri.as_str()) } else { None };
            assert_eq!(graph.name(&text).as_deref(), iri);
            let found = graph.runs.iter().flat_map(|run| ours(&text[run.bytes.clone()]).unwrap());
            assert_eq!(found.collect::<Triples>(), triples);
        }
    }
}
