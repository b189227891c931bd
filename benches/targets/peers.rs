//! Other matchers on the same subscriptions and events. Every answer is compared before any is timed.

use a_tree::{ATree, AttributeDefinition};
use quamina::Quamina;
use serde_json::{Map, Value, json};
use triplewire::workload::{Condition, Test, Workload};
use triplewire::{Engine, Matcher};

use crate::pipeline::{Pipeline, fill, ontology};
use crate::timing::{race, seconds};
use crate::{Choice, heading};

type Peer = Box<dyn FnMut(&str) -> Vec<u64>>;

/// A name, the number of subscriptions, the number of events that it is given, and how it loads.
type Contest = (&'static str, u64, usize, fn(&Workload, u64) -> Option<Peer>);

const CONTESTS: [Contest; 3] = [
    ("quamina", 1000, 5000, quamina),
    ("a-tree", 10_000, 2000, a_tree),
    ("spareval loop", 10_000, 10, spareval),
];

pub fn run(choice: &Choice) {
    heading("Workload | Peer | Subscriptions | Peer, µs | Ours, µs | Times faster");
    for (name, workload) in choice.workloads() {
        let events: Vec<_> = workload.events().collect();
        for (peer_name, count, shown, load) in CONTESTS {
            let Some(mut peer) = load(&workload, count) else { continue };
            let (matcher, mut pipeline) =
                (Matcher::new(ontology(&workload.ontology())), Pipeline::new(workload.media_type()));
            fill(&matcher, 0..count, |number| workload.query(number));
            for event in &events[..shown] {
                let mut theirs = peer(event);
                theirs.sort_unstable();
                assert_eq!(theirs, pipeline.sorted(&matcher, event), "{peer_name} differs on {event}");
            }
            let [ours, theirs] = if shown == events.len() {
                race(&events, [&mut |event| _ = pipeline.run(&matcher, event), &mut |event| _ = peer(event)])
            } else {
                let theirs = seconds(|| events[..shown].iter().for_each(|event| _ = peer(event)));
                [
                    race(&events, [&mut |event| _ = pipeline.run(&matcher, event)])[0],
                    theirs * 1e6 / shown as f64,
                ]
            };
            println!("| {name} | {peer_name} | {count} | {theirs:.1} | {ours:.2} | {:.1} |", theirs / ours);
        }
    }
}

fn quamina(workload: &Workload, count: u64) -> Option<Peer> {
    let mut quamina = Quamina::<u64>::new();
    for number in 0..count {
        let member = |Condition { field, test }| match test {
            Test::Among(values) => (field.to_owned(), json!(values)),
            Test::Within(range) => {
                (field.to_owned(), json!([{"numeric": [">=", range.start, "<", range.end]}]))
            }
        };
        let pattern: Map<_, _> = workload.conditions(number)?.into_iter().map(member).collect();
        quamina.add_pattern(number, &Value::Object(pattern).to_string()).unwrap();
    }
    Some(Box::new(move |event| quamina.matches_for_event(event.as_bytes()).unwrap()))
}

/// It reads no JSON, so its time includes `serde_json`'s.
fn a_tree(workload: &Workload, count: u64) -> Option<Peer> {
    let all: Vec<_> = (0..count).map(|number| workload.conditions(number)).collect::<Option<_>>()?;
    let mut fields: Vec<_> =
        all.iter().flatten().map(|c| (c.field, matches!(c.test, Test::Among(_)))).collect();
    fields.sort_unstable();
    fields.dedup();
    let define = |&(field, is_text): &_| match is_text {
        true => AttributeDefinition::string(field),
        false => AttributeDefinition::integer(field),
    };
    let mut tree = ATree::new(&fields.iter().map(define).collect::<Vec<_>>()).unwrap();
    for (number, conditions) in (0u64..).zip(all) {
        let clause = |Condition { field, test }| match test {
            Test::Among(values) => format!("{field} in {values:?}"),
            Test::Within(range) => format!("{field} >= {} and {field} < {}", range.start, range.end),
        };
        tree.insert(&number, &conditions.into_iter().map(clause).collect::<Vec<_>>().join(" and ")).unwrap();
    }
    Some(Box::new(move |event| {
        let (object, mut builder): (Value, _) = (serde_json::from_str(event).unwrap(), tree.make_event());
        for &(field, _) in &fields {
            match &object[field] {
                Value::String(text) => builder.with_string(field, text).unwrap(),
                number => builder.with_integer(field, number.as_i64().unwrap()).unwrap(),
            }
        }
        tree.search(&builder.build().unwrap()).unwrap().matches().iter().map(|&&number| number).collect()
    }))
}

fn spareval(workload: &Workload, count: u64) -> Option<Peer> {
    let matcher = Matcher::with_engine(ontology(&workload.ontology()), Engine::Reference);
    fill(&matcher, 0..count, |number| workload.query(number));
    let mut pipeline = Pipeline::new(workload.media_type());
    Some(Box::new(move |event| pipeline.run(&matcher, event).to_vec()))
}
