//! What every format owes to the store and the matcher.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::{Document, Event, Mappings};
use crate::graph::GraphName;
use crate::ontology::Ontology;

const FEED: &str = r#"{"version": "https://jsonfeed.org/version/1.1", "title": "Köln",
    "items": [{"id": "1", "title": "Müller", "tags": ["a", "b"]}, {"id": 2, "title": "Zoë"}]}"#;

const SAMPLES: [(&str, &str); 11] = [
    ("a.json", r#"{"name": "Müller", "lines": [{"n": 1}, {"n": 2.5, "x": null}]}"#),
    ("a.jsonl", "{\"name\": \"Müller\"}\n[1, {\"a\": true}]\n"),
    ("a.json", FEED),
    ("a.form", "name=M%C3%BCller&n=1&n=2"),
    ("a.csv", "Report\n\nname;note;n\nMüller;\"a;\nb\";1\nZoë;;2\n"),
    ("a.nt", "<urn:a> <urn:b> \"Müller\"@de .\n_:x <urn:b> \"1\"^^<urn:t> .\n"),
    ("a.nq", "<urn:a> <urn:b> \"Müller\" <urn:g> .\n_:x <urn:b> <> .\n_:y <urn:b> _:y <urn:g> .\n"),
    ("a.ttl", "@prefix : <urn:x:> .\n<> :name \"Müller\" ; :lines ( [ :n 1 ] ) ."),
    ("a.trig", "PREFIX : <urn:x:>\n:g { <> :name '''Müller''' ; :line [ :n 1 ] }\n_:h { [] :n 2 } <> :n 3 ."),
    ("a.jsonld", r#"{"@context": {"@vocab": "urn:x:"}, "@id": "", "name": "Müller", "line": {"n": 1}}"#),
    (
        "a.rdf",
        r#"<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:x="urn:x:">
        <x:A rdf:about="" x:name="Müller"><x:line><x:B/></x:line></x:A></rdf:RDF>"#,
    ),
];

fn events(mappings: &Mappings, document: &Document<'_>) -> Vec<Event> {
    let batch = mappings.read(document).unwrap();
    let lift = |index| {
        let mut event = Event::default();
        batch.lift(index, &mut event).unwrap();
        event
    };
    (0..batch.len()).map(lift).collect()
}

/// The default graph and `tw:source`.
fn graphs(event: &mut Event) -> [Vec<String>; 2] {
    event.prepare(&Ontology::default(), crate::graph::Needs::of_bits([true; _])).unwrap();
    let graph = event.graph();
    [GraphName::Default, GraphName::Source].map(|name| {
        graph
            .arcs(name)
            .forward()
            .all()
            .iter()
            .map(|&triple| graph.to_rdf(triple).unwrap().to_string())
            .collect()
    })
}

#[test]
fn a_thawed_event_has_the_same_graphs_in_any_format_and_encoding() {
    let mappings = Mappings::builder().build().unwrap();
    for (name, text) in SAMPLES {
        let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let utf32 = text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect();
        let latin = encoding_rs::WINDOWS_1252.encode(text).0.into_owned();
        let clean = events(&mappings, &Document::new(text).file_name(name))
            .iter_mut()
            .map(graphs)
            .collect::<Vec<_>>();
        assert!(!clean.is_empty() && clean.iter().flatten().all(|graph| !graph.is_empty()), "{name}");
        for bytes in [text.into(), utf16, utf32, latin] {
            let mut lifted = events(&mappings, &Document::new(&bytes).file_name(name));
            assert_eq!(lifted.iter_mut().map(graphs).collect::<Vec<_>>(), clean, "{name}");
            for (event, expected) in lifted.iter().zip(&clean) {
                let mut thawed = Event::default();
                thawed.thaw(event.freeze(&mut Vec::new()), &Document::new(event.body())).unwrap();
                assert_eq!(&graphs(&mut thawed), expected, "{name}");
                assert_eq!(thawed.fingerprint(), event.fingerprint(), "{name}");
            }
        }
    }
}

#[test]
fn a_part_is_a_repeat_until_it_changes_itself() {
    let mappings = Mappings::builder().build().unwrap();
    let prints = |text: &str| {
        events(&mappings, &Document::new(text)).iter().map(Event::fingerprint).collect::<Vec<_>>()
    };
    assert_eq!(prints(FEED), prints(&FEED.replace("Köln", "Bonn").replace(", ", ",\n")));
    let (before, after) = (prints(FEED), prints(&FEED.replace("Zoë", "Zoe")));
    assert!(before[0] == after[0] && before[1] != after[1]);
    assert_eq!(prints("a,b\n1,2\n"), prints("\"a\";\"b\"\r\n1;2"));
    assert_eq!(prints("<urn:g> { [] <urn:p> [] }"), prints("<urn:g> {\n[ <urn:p> [] ] .\n}"));
}

#[test]
fn damage_never_panics_and_what_is_accepted_can_be_thawed() {
    let (mappings, mut rng) = (Mappings::builder().build().unwrap(), StdRng::seed_from_u64(1));
    let (mut event, mut thawed, mut accepted) = (Event::default(), Event::default(), 0);
    for _ in 0..6000 {
        let (name, text) = SAMPLES.choose(&mut rng).unwrap();
        let mut bytes = text.as_bytes().to_vec();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..=bytes.len());
            match rng.random_range(0..8) {
                0 => bytes.truncate(at),
                1..4 => drop(bytes.drain(at..bytes.len().min(at + 2))),
                _ => bytes.insert(at, *b"{}[]<>\"'\\#,;.&=%\r\n \0\xC3\xFF".choose(&mut rng).unwrap()),
            }
        }
        let document = Document::new(&bytes).file_name(Some(*name).filter(|_| rng.random()));
        let Ok(batch) = mappings.read(&document) else { continue };
        for index in 0..batch.len() {
            if batch.lift(index, &mut event).is_ok() {
                thawed.thaw(event.freeze(&mut Vec::new()), &Document::new(event.body())).unwrap();
                assert_eq!(thawed.asserted(), event.asserted(), "{:?}", String::from_utf8_lossy(&bytes));
                accepted += 1;
            }
        }
    }
    assert!(accepted > 1000, "{accepted}");
}
