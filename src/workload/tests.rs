use std::collections::BTreeSet;

use super::Parameter::*;
use super::taxonomy::Taxonomy;
use super::*;
use crate::{Document, Event, Mappings, Matcher, Matches, Ontology, Subscription};

/// For each event, the subscriptions that it matches.
fn answers(workload: &Workload, subscriptions: u64) -> Vec<BTreeSet<u64>> {
    let matcher = Matcher::new(Ontology::builder().turtle(&workload.ontology()).unwrap().build());
    for number in 0..subscriptions {
        matcher.insert(number, &Subscription::sparql(workload.query(number)).pattern().unwrap());
    }
    let mappings = Mappings::builder().builtin(false).build().unwrap();
    let (mut event, mut matches) = (Event::default(), Matches::default());
    let answer = |text: String| {
        let batch = mappings.read(&Document::new(&text).content_type(workload.media_type())).unwrap();
        batch.lift(0, &mut event).unwrap();
        matcher.matches(&mut event, &mut matches).unwrap();
        matches.ids().iter().copied().collect()
    };
    workload.events().map(answer).collect()
}

/// People publish seeds. A change that fails this test changes what theirs mean.
#[test]
fn a_seed_gives_the_same_workload_in_every_version() {
    let digest = |kind, seed| {
        let workload = Workload::new(kind, seed, &[(Events, 20.0), (MatchRate, 0.01)]).unwrap();
        let queries = (0..300).map(|number| workload.query(number));
        let text: String = workload.events().chain(queries).chain([workload.ontology()]).collect();
        blake3::hash(text.as_bytes()).to_hex()[..8].to_owned()
    };
    assert_eq!(Kind::ALL.map(|kind| digest(kind, 1)), ["fcfc9760", "470820fa", "e45ab341", "bef00735"]);
    assert_ne!(digest(Kind::Exact, 1), digest(Kind::Exact, 2));
}

#[test]
fn events_match_the_share_that_is_asked_for() {
    for kind in Kind::ALL {
        for (rate, expected) in [(0.0, 0..20), (0.02, 50..115), (0.3, 1050..1350), (1.0, 4000..4001)] {
            let workload = Workload::new(kind, 1, &[(Events, 10.0), (MatchRate, rate)]).unwrap();
            let matches: usize = answers(&workload, 400).iter().map(BTreeSet::len).sum();
            assert!(expected.contains(&matches), "{kind:?} at {rate}: {matches}");
        }
    }
}

#[test]
fn every_planted_subscription_matches_at_the_edges_of_the_parameters() {
    let cases: [(Kind, &[_]); 6] = [
        (Kind::Graphs, &[(EventVertices, 2.0), (Classes, 1.0), (Properties, 1.0)]),
        (Kind::Graphs, &[(PatternVertices, 2.0), (PatternArcs, 9.0), (Depth, 9.0), (Skew, 2.0)]),
        (Kind::Graphs, &[(EventArcs, 49.0), (PatternVertices, 30.0), (Depth, 0.0), (Overlap, 1.0)]),
        (Kind::Orders, &[(Classes, 1.0), (Skew, 10.0)]),
        (Kind::Orders, &[(Classes, 50.0), (Depth, 20.0)]),
        (Kind::Flat, &[(EventArcs, 40.0), (Overlap, 0.5)]),
    ];
    for (kind, parameters) in cases {
        let workload = Workload::new(kind, 7, &[parameters, &[(Events, 3.0), (MatchRate, 1.0)]].concat());
        assert!(answers(&workload.unwrap(), 60).iter().all(|ids| ids.len() == 60), "{parameters:?}");
    }
}

#[test]
fn conditions_say_what_the_query_says() {
    let workload = Workload::new(Kind::Flat, 1, &[(Events, 30.0), (MatchRate, 0.01), (Skew, 2.0)]).unwrap();
    for (event, answer) in workload.events().zip(answers(&workload, 500)) {
        let event: serde_json::Value = serde_json::from_str(&event).unwrap();
        let holds = |Condition { field, test }: &Condition| match test {
            Test::Among(values) => values.iter().any(|value| event[field] == **value),
            Test::Within(range) => range.contains(&event[field].as_i64().unwrap()),
        };
        let expected = (0..500).filter(|&number| workload.conditions(number).unwrap().iter().all(holds));
        assert_eq!(answer, expected.collect());
    }
}

#[test]
fn overlap_makes_subscriptions_share_their_first_half() {
    let first_conditions = |overlap| {
        let workload = Workload::new(Kind::Exact, 1, &[(Overlap, overlap)]).unwrap();
        let first = |number| format!("{:?}", workload.conditions(number).unwrap()[0]);
        (0..2000).map(first).collect::<BTreeSet<_>>().len()
    };
    assert!(first_conditions(0.0) > 1200);
    assert!(first_conditions(1.0) <= 100);
}

#[test]
fn a_taxonomy_has_the_size_and_depth_that_are_asked_for() {
    let taxonomy = |classes: usize, depth: usize| {
        let given = [(Classes, classes as f64), (Depth, depth as f64)];
        Taxonomy::new(&Values::new(Kind::Graphs, &given).unwrap())
    };
    for (classes, depth) in (1..60).flat_map(|classes| (0..classes).map(move |depth| (classes, depth))) {
        let taxonomy = taxonomy(classes, depth);
        let steps = |class| std::iter::successors(Some(class), |&class| taxonomy.parent(class)).count() - 1;
        assert_eq!((0..classes).map(steps).max(), Some(depth), "{classes} classes");
    }
    for (classes, depth, branching) in [(10, 2, 3), (4681, 4, 8)] {
        let taxonomy = taxonomy(classes, depth);
        assert!((1..classes).all(|class| taxonomy.parent(class) == Some((class - 1) / branching)));
    }
}
