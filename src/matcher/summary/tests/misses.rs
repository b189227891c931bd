//! Whatever a pattern matches at its own broker, every summary that has the pattern wants.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::*;
use crate::matcher::{Matcher, Matches};

#[allow(dead_code, reason = "the engines' tests use the rest")]
#[path = "../../../../tests/it/engines/generate.rs"]
mod graphs;
#[path = "../../../../tests/it/xpath/generate.rs"]
mod xml;

fn seeds(usual: u64) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("TRIPLEWIRE_SEEDS") else { return 0..usual };
    let (start, end) = range.split_once("..").expect("a range such as 0..100");
    start.parse().unwrap()..end.parse().unwrap()
}

fn pick<'a>(random: &mut StdRng, choices: &[&'a str]) -> &'a str {
    choices.choose(random).unwrap()
}

/// Of the pairs of a pattern and an event: how many matched, and how many the pattern's own summary refused.
#[derive(Debug, Default)]
struct Tally {
    pairs: usize,
    matched: usize,
    refused: usize,
}

impl Tally {
    fn check(&mut self, turtle: &str, within: &[&str], subscriptions: &[Value], events: Vec<Event>) {
        let ontology = Arc::new(Ontology::builder().builtin(false).turtle(turtle).unwrap().build());
        let patterns = Vec::from_iter(subscriptions.iter().filter_map(|it| Some((it, parsed(it)?))));
        let matcher = Matcher::new(Arc::clone(&ontology));
        (0..).zip(&patterns).for_each(|(number, (_, pattern))| matcher.insert(number, pattern));
        let own = Vec::from_iter(patterns.iter().map(|(_, it)| summary_within(&ontology, within, [it])));
        // For each pattern, summaries that have it.
        let mut holders = Vec::new();
        for (parts, patterns) in own.chunks(4).zip(patterns.chunks(4)) {
            let union = Summary::union(parts);
            let read = postcard::from_bytes(&postcard::to_stdvec(&union).unwrap()).unwrap();
            let mut all = vec![read, summary_within(&ontology, within, patterns.iter().map(|it| &it.1))];
            for most in [9, 7, 4].map(|tenths| (union.size() * tenths / 10).max(6)) {
                all.push(Summary::union_within(parts, most));
                assert!(all.last().unwrap().size() <= most);
            }
            holders.extend(parts.iter().map(|part| {
                let tight = Summary::union_within(std::slice::from_ref(part), part.size() - 1);
                [&[part.clone(), tight][..], &all].concat()
            }));
        }
        let (index, mut matches) = (index_of(holders.iter().flatten()), Matches::default());
        for mut event in events {
            let is_shared = |topic| within.iter().any(|it| crate::graph::topic::topic_matches(it, topic));
            if !event.topic().is_none_or(is_shared) {
                continue;
            }
            matcher.matches(&mut event, &mut matches).unwrap();
            let wanted = wanted(&index, &mut event);
            for &number in matches.ids() {
                for summary in &holders[number as usize] {
                    let (subscription, body) = (patterns[number as usize].0, event.text());
                    let table = || summary.table();
                    assert!(
                        wanted.by(summary),
                        "{subscription} on\n{body}\nunder {turtle}\nby {:?}",
                        table()
                    );
                }
            }
            self.pairs += own.len();
            self.matched += matches.ids().len();
            self.refused += own.iter().filter(|summary| !wanted.by(summary)).count();
        }
    }

    /// Enough matched to test something, and the summaries refused at least this share of the rest.
    fn assert_refused(&self, share: f64) {
        println!("{self:?}");
        assert!(self.matched * 50 > self.pairs, "{self:?}");
        assert!(self.refused as f64 > share * (self.pairs - self.matched) as f64, "{self:?}");
    }
}

fn of_triples(triples: &str, topic: Option<&str>) -> Event {
    lifted(&Document::new(triples).content_type("application/n-triples").topic(topic))
}

#[test]
fn no_query_is_missed() {
    use graphs::Generator as G;
    let mut tally = Tally::default();
    for seed in seeds(8) {
        let mut random = G::new(seed);
        let kinds = [G::query, G::query, G::ontology_query, G::path_query, G::crowded_query, G::filter_query];
        let subscriptions = Vec::from_iter((0..60).map(|at| {
            let mut subscription = json!({"sparql": kinds[at % kinds.len()](&mut random)});
            random.topic_filter().into_iter().for_each(|filter| subscription["topic"] = filter.into());
            subscription
        }));
        let event = |at| {
            let triples = if at % 4 == 0 { random.two_fields() } else { random.event() };
            of_triples(&triples, random.topic().or(Some("/b")))
        };
        let events = (0..24).map(event).collect();
        let within: [&[_]; 3] = [&["/#"], &["/a/#", "/+/b"], &["/a", "/a/b", "/b/#", "/a/+/c", "/"]];
        tally.check(&random.ontology(), within[seed as usize % 3], &subscriptions, events);
    }
    tally.assert_refused(0.3);
}

/// The events are so small that most matches rest on one entailment, which a wrong expansion would miss.
#[test]
fn no_entailment_is_missed() {
    const TYPE: &str = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>";
    const THIS: &str = "<urn:triplewire:this>";
    let (properties, classes) = (["<x:p>", "<x:q>", "<x:r>"], ["<x:A>", "<x:B>", "<x:C>"]);
    let mut tally = Tally::default();
    for seed in seeds(40) {
        let random = &mut graphs::Generator::new(seed).0;
        let mut turtle = "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
            @prefix owl: <http://www.w3.org/2002/07/owl#> .\n"
            .to_owned();
        for _ in 0..random.random_range(1..6) {
            let mut one = |usual: &[&'static str], odd: &[&'static str]| {
                let choices = if random.random_bool(0.85) { usual } else { odd };
                pick(random, choices)
            };
            let [p, q] = [(); 2].map(|()| one(&properties, &[TYPE, "_:p"]));
            let [a, b] = [(); 2].map(|()| one(&classes, &["_:c"]));
            turtle += &match random.random_range(0..5) {
                0 => format!("{a} {} {b} .\n", pick(random, &["rdfs:subClassOf", "owl:equivalentClass"])),
                1 => format!("{p} {} {a} .\n", pick(random, &["rdfs:domain", "rdfs:range"])),
                2 => format!("{p} a owl:{}Property .\n", pick(random, &["Symmetric", "Transitive"])),
                3 => format!("{p} rdfs:subPropertyOf {q} .\n"),
                _ => format!("{p} {} {q} .\n", pick(random, &["owl:inverseOf", "owl:equivalentProperty"])),
            };
        }
        let arc = |random: &mut StdRng, subjects: &[&str], objects: &[&str]| {
            let (property, objects) = match random.random_range(0..8) {
                0 | 1 => (TYPE, &classes[..]),
                2 => (pick(random, &[TYPE, "<x:p>"]), if random.random() { objects } else { &classes[..] }),
                _ => (pick(random, &properties), objects),
            };
            format!("{} {property} {} .\n", pick(random, subjects), pick(random, objects))
        };
        let subscriptions = Vec::from_iter((0..24).map(|_| {
            let first = arc(random, &[THIS, THIS, "?a", "<x:v>"], &["?b", "?b", "?b", "<x:v>", "'1'"]);
            let second = arc(random, &["?b", "?b", "?a"], &["?c", "?b", "<x:v>", "'1'"]);
            ask(&if random.random_bool(0.7) { first + &second } else { first })
        }));
        let events = (0..40).map(|_| {
            let (count, vertices) = (random.random_range(1..6), [THIS, "<x:v>", "_:b", "\"1\""]);
            of_triples(&String::from_iter((0..count).map(|_| arc(random, &vertices[..3], &vertices))), None)
        });
        tally.check(&turtle, &["/#"], &subscriptions, events.collect());
    }
    tally.assert_refused(0.5);
}

#[test]
fn a_type_that_follows_from_an_entailed_type_is_not_missed() {
    let turtle = "@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .
        @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        rdf:type rdfs:domain <x:A> . <x:p> rdfs:range <x:B> .";
    let (mut tally, event) = (Tally::default(), of_triples("<x:u> <x:p> <x:v> .", None));
    tally.check(turtle, &["/#"], &[ask("?x a <x:A>")], vec![event]);
    assert_eq!(tally.matched, 1);
}

#[test]
fn no_xpath_is_missed() {
    let mut tally = Tally::default();
    for seed in seeds(3) {
        let mut random = xml::Generator::new(seed, 5);
        let namespaces = json!({"p": "urn:p", "q": "urn:q"});
        let subscriptions =
            Vec::from_iter((0..80).map(|_| json!({"xpath": random.expression(), "namespaces": namespaces})));
        let events = (0..12).map(|_| lifted(&Document::new(&random.document())));
        tally.check("", &["/#"], &subscriptions, events.collect());
    }
    tally.assert_refused(0.3);
}

#[test]
fn no_selector_event_pattern_regex_or_region_is_missed() {
    let texts = ["", "a", "ab", "Ab", "abc", "é", "éa", "7", "a long text with abc in it", "10.0.0.7"];
    let mut tally = Tally::default();
    for seed in seeds(4) {
        let random = &mut graphs::Generator::new(seed).0;
        let point = |random: &mut StdRng| {
            format!("POINT({} {})", random.random_range(-3.0..3.0), random.random_range(-3.0..3.0))
        };
        let subscriptions = Vec::from_iter((0..80).map(|at| {
            let (field, text) = (pick(random, &["a", "b", "h"]), pick(random, &texts));
            let (number, operator) =
                (random.random_range(-4..12) as f64 / 2.0, pick(random, graphs::OPERATORS));
            let selectors = [
                format!("{field} {} {number}", operator.replace("!=", "<>")),
                format!("{field} NOT BETWEEN {number} AND 4"),
                format!("{field} IN ('{text}', 'ab')"),
                format!("{field} LIKE '{}{text}%'", pick(random, &["", "%", "_"])),
                format!("{field} IS NULL"),
            ];
            let members = [
                json!(text),
                json!({"prefix": text}),
                json!({"suffix": text}),
                json!({"equals-ignore-case": text}),
                json!({"anything-but": text}),
                json!({"numeric": [">", number, "<=", 7]}),
                json!({"cidr": "10.0.0.0/29"}),
                json!({"exists": false}),
            ];
            let [one, other] = [(); 2].map(|()| selectors.choose(random).unwrap());
            let near = |random: &mut StdRng| {
                format!(
                    "geof:distance(?w, '{}', <http://www.opengis.net/def/uom/OGC/1.0/metre>) < 250000",
                    point(random)
                )
            };
            match at % 5 {
                0 | 1 => {
                    json!({"selector": format!("{one} {} {other}", pick(random, &["AND", "OR", "AND NOT"]))})
                }
                2 => json!({"pattern": {field: Vec::from_iter(members.choose_multiple(random, 2))}}),
                3 => json!({"regex": format!("{}{text}\"", pick(random, &["", "(?i)", "b.:.", "7|"]))}),
                _ => ask(&format!("?e f:at ?w FILTER({} && {})", near(random), near(random))),
            }
        }));
        let kept = subscriptions.iter().enumerate().filter(|(_, it)| parsed(it).is_some());
        let kinds = std::collections::BTreeSet::from_iter(kept.map(|(at, _)| at % 5));
        assert_eq!(kinds.len(), 5, "only {kinds:?} are valid");
        let events = (0..30).map(|_| {
            let mut value = || match random.random() {
                true => json!(pick(random, &texts)),
                false => json!(random.random_range(-4..12) as f64 / 2.0),
            };
            let body = json!({"a": value(), "b": [value(), value()], "at": point(random)}).to_string();
            lifted(&Document::new(&body).headers(&[("h".into(), pick(random, &texts).into())]))
        });
        tally.check("", &["/#"], &subscriptions, events.collect());
    }
    tally.assert_refused(0.4);
}

#[test]
fn what_each_broker_adds_to_the_envelope_is_not_asked_for() {
    let summary =
        summary_of([ask("GRAPH tw:envelope { tw:this tw:publisher 'ann' ; tw:time ?t ; h:k 'v' }")]);
    assert!(wants(&summary, &Document::new("{}").publisher("bob").headers(&[("k".into(), "v".into())])));
    assert!(!wants(&summary, &Document::new("{}").publisher("ann")));
}

#[test]
fn keys_too_large_to_write_are_widened() {
    let long = "é".repeat(400);
    let many = Vec::from_iter((0..12).map(|number| format!("f:k{number} {number}"))).join(" ; ");
    let summary = summary_of([
        ask(&format!("tw:this f:a '{long}'")),
        ask(&format!("tw:this f:{} 1 ; f:b 2", "k".repeat(600))),
        ask(&format!("tw:this {many}")),
        json!({"topic": format!("/t/{long}")}),
    ]);
    let all = Value::from_iter((0..12).map(|number| (format!("k{number}"), number)));
    for body in [json!({"a": long}), json!({"k".repeat(600): 1, "b": 2}), all] {
        assert!(wants(&summary, &Document::new(&body.to_string())), "{body}");
    }
    assert!(wants(&summary, &Document::new("{}").topic(&*format!("/t/{long}"))));
    assert!(!wants(&summary, &Document::new(r#"{"a": "é", "b": 3, "k0": 0}"#).topic("/u")));
}
