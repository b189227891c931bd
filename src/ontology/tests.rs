use std::collections::BTreeSet;

use oxrdfio::{RdfFormat, RdfParser};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;
use crate::graph::vocab::PREFIXES;

type Facts = BTreeSet<[String; 3]>;

fn turtle(text: &str) -> String {
    let prefixes: String = PREFIXES.iter().map(|(name, iri)| format!("@prefix {name}: <{iri}> . ")).collect();
    format!("@prefix : <x:> . {prefixes}{text}")
}

fn ontology(text: &str) -> Ontology {
    Ontology::builder().builtin(false).turtle(&turtle(text)).unwrap().build()
}

fn facts_of(graph: &Graph) -> Facts {
    let triples = graph.arcs(GraphName::Default).pushed().iter();
    triples.map(|t| [t.s, t.p, t.o].map(|id| graph.terms.to_rdf(id).to_string())).collect()
}

fn entailed(ontology: &Ontology, event: &str) -> Facts {
    let mut graph = Graph::default();
    let (terms, arcs) = graph.split_mut(GraphName::Default);
    for quad in RdfParser::from_format(RdfFormat::Turtle).for_slice(&turtle(event)) {
        let quad = quad.unwrap();
        let [s, p, o] = [quad.subject.as_ref().into(), quad.predicate.as_ref().into(), quad.object.as_ref()]
            .map(|term| terms.intern_rdf(term));
        arcs.push(Triple { s, p, o });
    }
    ontology.entail(terms, arcs).unwrap();
    facts_of(&graph)
}

fn facts(text: &str) -> Facts {
    entailed(&Ontology::default(), text)
}

/// The slow twin: every rule on every fact, until nothing changes.
fn entailed_naively(schema: &Facts, mut facts: Facts) -> Facts {
    let rdf_type = format!("<{}>", rdf::TYPE);
    loop {
        let mut next = facts.clone();
        let mut add = |s: &String, p: &String, o: &String| {
            if !s.starts_with('"') {
                next.insert([s.clone(), p.clone(), o.clone()]);
            }
        };
        for ([a, axiom, b], [s, p, o]) in schema.iter().flat_map(|a| facts.iter().map(move |f| (a, f))) {
            let (axiom, kind) = (axiom.trim_matches(['<', '>']), b.trim_matches(['<', '>']));
            let two_way = [owl::EQUIVALENT_CLASS, owl::EQUIVALENT_PROPERTY, owl::INVERSE_OF].contains(&axiom);
            for (a, b) in [(a, b), (b, a)].into_iter().take(1 + usize::from(two_way)) {
                match axiom {
                    rdfs::SUB_CLASS_OF | owl::EQUIVALENT_CLASS if *p == rdf_type && o == a => add(s, p, b),
                    rdfs::SUB_PROPERTY_OF | owl::EQUIVALENT_PROPERTY if p == a => add(s, b, o),
                    owl::INVERSE_OF if p == a => add(o, b, s),
                    rdfs::DOMAIN if p == a => add(s, &rdf_type, b),
                    rdfs::RANGE if p == a => add(o, &rdf_type, b),
                    rdf::TYPE if p == a && kind == owl::SYMMETRIC_PROPERTY => add(o, p, s),
                    rdf::TYPE if p == a && kind == owl::TRANSITIVE_PROPERTY => {
                        facts.iter().filter(|f| f[0] == *o && f[1] == *p).for_each(|f| add(s, p, &f[2]));
                    }
                    _ => {}
                }
            }
        }
        if next == facts {
            return facts;
        }
        facts = next;
    }
}

#[test]
fn entailment_agrees_with_the_naive_rules() {
    let mut rng = StdRng::seed_from_u64(7);
    let (classes, properties) = ([":A", ":B", ":C", ":D"], [":p", ":q", ":r", ":s", "rdf:type"]);
    for _ in 0..300 {
        let mut schema = String::new();
        for _ in 0..rng.random_range(0..8) {
            let [c, d] = [(); 2].map(|()| *classes.choose(&mut rng).unwrap());
            let [p, q] = [(); 2].map(|()| *properties.choose(&mut rng).unwrap());
            schema += &match rng.random_range(0..9) {
                0 => format!("{c} rdfs:subClassOf {d} . "),
                1 => format!("{c} owl:equivalentClass {d} . "),
                2 => format!("{p} rdfs:subPropertyOf {q} . "),
                3 => format!("{p} owl:equivalentProperty {q} . "),
                4 => format!("{p} owl:inverseOf {q} . "),
                5 => format!("{p} rdfs:domain {c} . "),
                6 => format!("{p} rdfs:range {c} . "),
                7 => format!("{p} a owl:SymmetricProperty . "),
                _ => format!("{p} a owl:TransitiveProperty . "),
            };
        }
        let mut event = String::new();
        for _ in 0..rng.random_range(0..8) {
            let s = [":a", ":b", ":c", ":d"].choose(&mut rng).unwrap();
            let o = [":a", ":b", ":c", ":d", ":A", ":B", "1"].choose(&mut rng).unwrap();
            event += &format!("{s} {} {o} . ", properties.choose(&mut rng).unwrap());
        }
        let expected = entailed_naively(&facts(&schema), facts(&event));
        assert_eq!(entailed(&ontology(&schema), &event), expected, "{schema} on {event}");
    }
}

#[test]
fn an_events_own_schema_entails_nothing() {
    let event = ":A rdfs:subClassOf :B . :a a :A .";
    assert_eq!(entailed(&ontology(":C rdfs:subClassOf :D ."), event), facts(event));
}

#[test]
fn rules_pass_through_anonymous_classes_and_properties() {
    let schema = ":A rdfs:subClassOf [ rdfs:subClassOf :B ] . :p rdfs:subPropertyOf [ owl:inverseOf :q ] .";
    let expected = facts(":a a :A, :B ; :p :b . :b :q :a .");
    assert_eq!(entailed(&ontology(schema), ":a a :A ; :p :b ."), expected);
}

#[test]
fn the_ontology_graph_has_closed_hierarchies_and_entailed_facts() {
    let ontology = ontology(":A rdfs:subClassOf :B . :C owl:equivalentClass :B . :a a :A .");
    let closed = facts_of(ontology.closed().unwrap());
    assert!(closed.is_superset(&facts(":A rdfs:subClassOf :C . :B rdfs:subClassOf :C . :a a :C .")));
    assert!(closed.is_disjoint(&facts(":B rdfs:subClassOf :A . rdfs:subClassOf a owl:TransitiveProperty .")));
}

#[test]
fn a_snapshot_gives_the_same_ontology_back() {
    let snapshot =
        Ontology::builder().turtle(&turtle(":A rdfs:subClassOf [ :p 'x'@en ] .")).unwrap().build().snapshot();
    assert_eq!(Ontology::from_snapshot(&snapshot).unwrap().snapshot(), snapshot);
}

#[test]
fn files_are_read_however_they_were_saved() {
    let xml = r#"
        <?xml version="1.0" encoding="ISO-8859-1"?>
        <r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:s="http://www.w3.org/2000/01/rdf-schema#">
        <r:Description r:about="x:é"><s:subClassOf r:resource="x:B"/></r:Description></r:RDF>"#;
    let text = turtle("<x:é> rdfs:subClassOf :B .");
    let json = r#"[{"@id": "x:é", "http://www.w3.org/2000/01/rdf-schema#subClassOf": {"@id": "x:B"}}]"#;
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = xml.chars().map(|c| c as u8).collect();
    let folder = tempfile::tempdir().unwrap();
    for bytes in [utf16, latin1, format!("\u{feff}{text}").into_bytes(), json.into()] {
        let path = folder.path().join("saved.owl");
        std::fs::write::<_, Vec<u8>>(&path, bytes).unwrap();
        let ontology = Ontology::builder().builtin(false).file(&path).unwrap().build();
        assert_eq!(entailed(&ontology, ":a a <x:é> ."), facts(":a a <x:é>, :B ."));
    }
}
