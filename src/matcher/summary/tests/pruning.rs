//! What summaries refuse, when they are whole and when they have been cut down.

use super::*;

#[test]
fn the_built_in_ontologies_leave_common_patterns_selective() {
    let ontology = Arc::new(Ontology::builder().build());
    let prefixes = "@prefix hz: <urn:triplewire:hazard:> . @prefix inv: <urn:triplewire:invoice:> .";
    for (query, wanted, refused) in [
        (
            "tw:this hz:about [ a hz:Earthquake ; hz:magnitude ?m ] FILTER(?m >= 6)",
            &["hz:about [ a hz:Earthquake ; hz:magnitude 6.5 ]"][..],
            &["hz:about [ a hz:Earthquake ; hz:magnitude 5.9 ]", "hz:about [ a hz:Flood ; hz:magnitude 7 ]"]
                [..],
        ),
        ("?h a hz:Hazard", &["inv:x [ a hz:Flood ]", "hz:about []", "hz:causedBy []"], &["a hz:Report"]),
        (
            "tw:this inv:party [ a inv:Party ; inv:name 'Acme' ]",
            &["inv:seller [ inv:name 'Acme' ]", "inv:buyer [ inv:name 'Acme' ]"],
            &["inv:seller [ inv:name 'Other' ]", "inv:payee [ inv:name 'Acme' ]"],
        ),
        (
            "tw:this hz:kind ?k GRAPH tw:ontology { ?k rdfs:subClassOf hz:Hazard }",
            &["hz:kind hz:Flood"],
            &["hz:kind hz:Report"],
        ),
    ] {
        let summary = summary_within(&ontology, &["/#"], [&parsed(&ask(query)).unwrap()]);
        for (arcs, is_wanted) in
            wanted.iter().map(|it| (it, true)).chain(refused.iter().map(|it| (it, false)))
        {
            let body = format!("{prefixes} <urn:triplewire:this> {arcs} .");
            assert_eq!(
                wants(&summary, &Document::new(&body).content_type("text/turtle")),
                is_wanted,
                "{body}"
            );
        }
    }
}

#[test]
fn patterns_are_narrowed_to_the_shared_topics() {
    let within = |subscription: Value| {
        summary_within(&Arc::default(), &["/a/#", "/b/+"], [&parsed(&subscription).unwrap()])
    };
    let topics = |summary: Summary| {
        ["/a/x", "/a/y", "/b/x", "/c/x"]
            .map(|topic| wants(&summary, &Document::new(r#"{"n": 1}"#).topic(topic)))
    };
    assert!(within(json!({"topic": "/c/#"})).is_empty());
    assert_eq!(topics(within(json!({"topic": "/+/x"}))), [true, false, true, false]);
    assert_eq!(topics(within(ask("tw:this f:n 1"))), [true, true, true, false]);
    assert_eq!(topics(within(ask("tw:this f:n 2"))), [false; 4]);
}

#[test]
fn entries_that_others_subsume_are_dropped() {
    let above = |least: u32, rest: &str| ask(&format!("?e f:kind 'a' ; f:n ?n {rest} FILTER(?n > {least})"));
    let widest = summary_of([above(3, "")]);
    assert_eq!(summary_of([above(5, ""), above(3, ""), above(4, "; f:m 1")]), widest);
    assert_eq!(summary_of([above(2, "; f:m 1"), above(3, "")]).entries(), 2);
    assert_eq!(Summary::union(&[widest, Summary::everything()]), Summary::everything());
    assert_eq!(
        summary_of([json!({"topic": "/a/#"}), json!({"topic": "/a/b", "regex": "word"})]).entries(),
        1
    );
}

#[test]
fn too_many_names_keep_their_starts_and_a_small_group_stays_whole() {
    let name = |number: u32| blake3::hash(&number.to_le_bytes()).to_hex().to_string();
    let marker = |to: &str| json!({"topic": "/find", "sparql": format!("ASK {{ GRAPH tw:envelope {{ tw:this h:mesh-to '{to}' }} }}")});
    let parts = [of_names((0..3000).map(name)), summary_of([marker("Acme"), marker("Zenith")])];
    assert!(parts[0].size() <= Summary::MOST_BYTES);
    for (most, most_needless) in [(Summary::MOST_BYTES, 0), (14_000, 3), (10_000, 25), (1000, 100)] {
        let union = Summary::union_within(&parts, most);
        let index = index_of([&union]);
        let count = |numbers: std::ops::Range<u32>| {
            numbers.filter(|&number| wanted(&index, &mut named(&name(number))).by(&union)).count()
        };
        assert!(union.size() <= most && count(0..100) == 100 && count(3000..3100) <= most_needless);
        let probes = [("/find", "Acme"), ("/find", "Acne"), ("/other", "Acme")].map(|(topic, to)| {
            let (headers, mut event) = ([("mesh-to".into(), to.into())], Event::default());
            event
                .adopt(&Mappings::default(), &Document::new("").topic(topic).headers(&headers), None)
                .unwrap();
            wanted(&index, &mut event).by(&union)
        });
        assert_eq!(probes, [true, false, false], "within {most}");
    }
}

#[cfg(feature = "workloads")]
mod flat {
    use super::*;
    use crate::matcher::{Matcher, Matches};
    use crate::workload::{Kind, Parameter, Workload};

    #[test]
    fn unions_give_up_little_for_each_byte() {
        let parameters = [(Parameter::Events, 600.0), (Parameter::MatchRate, 0.00005)];
        let workload = Workload::new(Kind::Flat, 1, &parameters).unwrap();
        let pattern = |number| Subscription::sparql(workload.query(number)).pattern().unwrap();
        let (patterns, ontology) = (Vec::from_iter((0..800).map(pattern)), Arc::default());
        let mut parts =
            Vec::from_iter(patterns.chunks(100).map(|own| summary_within(&ontology, &["/#"], own)));
        let whole = Summary::union(&parts);
        let unions = [1, 2, 3].map(|share| Summary::union_within(&parts, whole.size() / share));
        parts.reverse();
        assert_eq!(Summary::union_within(&parts, whole.size() / 3), unions[2]);

        let (matcher, mut matches, index) = (Matcher::new(ontology), Matches::default(), index_of(&unions));
        (0..).zip(&patterns).for_each(|(number, pattern)| matcher.insert(number, pattern));
        let (mut matched, mut counts) = (0, [0; 3]);
        for body in workload.events() {
            let mut event = lifted(&Document::new(&body));
            matcher.matches(&mut event, &mut matches).unwrap();
            let (is_matched, wanted) = (!matches.ids().is_empty(), wanted(&index, &mut event));
            matched += usize::from(is_matched);
            for (union, count) in unions.iter().zip(&mut counts) {
                assert!(wanted.by(union) || !is_matched);
                *count += usize::from(wanted.by(union));
            }
        }

        assert!(
            matched > 10 && counts[0] <= matched + 2 && counts[1] <= 80 && counts[2] <= 250,
            "{counts:?}"
        );
    }
}
