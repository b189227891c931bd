use oxrdf::dataset::CanonicalizationAlgorithm;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;
use crate::graph::{Graph, GraphName};

/// Mostly one of the `usual` choices, so that whole documents are often valid.
fn pick<'a>(rng: &mut StdRng, usual: &[&'a str], rare: &[&'a str]) -> &'a str {
    if rng.random_ratio(1, 25) { rare } else { usual }.choose(rng).unwrap()
}

fn language(rng: &mut StdRng) -> &'static str {
    pick(rng, &["", "", "", " xml:lang='de'", " xml:lang='en-GB'"], &[" xml:lang=''", " xml:lang='no tag'"])
}

fn iri(rng: &mut StdRng) -> &'static str {
    let usual = ["", "#a", "urn:x:a", "http://a.example/b?c=1&amp;d#é", "HTTP://A.example/%7e"];
    pick(rng, &usual, &["b", "http://a.example/../b", "urn:./a", "a b", "#a#b", "?q", "http://[/"])
}

fn node(rng: &mut StdRng, depth: usize) -> String {
    let name = pick(rng, &["rdf:Description", "x:Thing", "rdf:Bag"], &["plain", "rdf:li", "rdf:RDF"]);
    let subject = match rng.random_range(0..3) {
        0 => format!(" rdf:about='{}'", iri(rng)),
        1 => format!(" rdf:nodeID='{}'", pick(rng, &["a", "b-1"], &["1", "", "a.", "é"])),
        _ => pick(rng, &[""], &[" rdf:ID='i'", " x:p='v'", " xml:base='http://b.example/'"]).to_owned(),
    };
    format!("<{name}{subject}{}>{}</{name}>", language(rng), properties(rng, depth))
}

fn properties(rng: &mut StdRng, depth: usize) -> String {
    let property = |rng: &mut StdRng| {
        let name = pick(rng, &["x:p", "x:é", "rdf:type", "rdf:_1"], &["rdf:li", "plain", "rdf:about"]);
        let text =
            pick(rng, &["", "a", " a\n b ", "&lt;&amp;&#13;\"", "a<!-- b -->c", " ", "\n\t"], &["a<x:b/>"]);
        let (form, content) = match rng.random_range(0..if depth < 3 { 6 } else { 4 }) {
            0 => (String::new(), text.to_owned()),
            1 => {
                let datatype =
                    pick(rng, &["urn:x:t", "http://www.w3.org/2001/XMLSchema#string"], &["#t", ""]);
                (format!(" rdf:datatype='{datatype}'"), text.to_owned())
            }
            2 => (format!(" rdf:resource='{}'", iri(rng)), pick(rng, &[""], &[" ", "a"]).to_owned()),
            3 => (" rdf:nodeID='a'".to_owned(), String::new()),
            4 => {
                let kind = pick(rng, &["Resource"], &["Literal", "Collection"]);
                (format!(" rdf:parseType='{kind}'"), properties(rng, depth + 1))
            }
            _ => (String::new(), format!(" {} ", node(rng, depth + 1))),
        };
        format!("<{name}{form}{}>{content}</{name}>{}", language(rng), pick(rng, &["", "\n"], &["stray"]))
    };
    (0..rng.random_range(0..4)).map(|_| property(rng)).collect()
}

fn canonical(fill: impl FnOnce(&mut Terms, &mut Arcs) -> Option<()>) -> Option<oxrdf::Graph> {
    let mut graph = Graph::default();
    let (terms, arcs) = graph.split_mut(GraphName::Default);
    fill(terms, arcs)?;
    let triples = graph.arcs(GraphName::Default).pushed().iter().map(|&triple| graph.to_rdf(triple).unwrap());
    let mut graph: oxrdf::Graph = triples.collect();
    graph.canonicalize(CanonicalizationAlgorithm::Unstable);
    Some(graph)
}

#[test]
fn reading_the_tree_agrees_with_parsing_its_text() {
    let mut rng = StdRng::seed_from_u64(1);
    let (mut taken, mut declined) = (0, 0);
    for _ in 0..2000 {
        let namespaces = format!(" xmlns:rdf='{RDF}' xmlns:x='urn:x:'");
        let mut text = node(&mut rng, 0);
        if rng.random() {
            text = format!("<rdf:RDF>{text}\n{}</rdf:RDF>", node(&mut rng, 0));
        }
        text.insert_str(text.find([' ', '>']).unwrap(), &namespaces);
        let tree = Tree::parse(&text, 64).unwrap();
        match canonical(|terms, arcs| read_tree(&tree, terms, arcs)) {
            Some(fast) => {
                let slow = canonical(|terms, arcs| read_text(&tree, terms, arcs).ok());
                assert!(Some(&fast) == slow.as_ref(), "{text}\n{fast}\n{}", slow.unwrap_or_default());
                taken += 1;
            }
            None => declined += 1,
        }
    }
    assert!(taken > 500 && declined > 200, "{taken} taken, {declined} declined");
}
