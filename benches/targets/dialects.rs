//! The same subscriptions as SPARQL, as selectors and as event patterns.

use serde_json::{Value, json};
use triplewire::workload::{Condition, Test};
use triplewire::{Matcher, Subscription};

use crate::pipeline::{JSON, Pipeline, fill, ontology};
use crate::timing::race;
use crate::{Choice, heading};

const SUBSCRIPTIONS: u64 = 100_000;

fn selector(conditions: &[Condition]) -> Value {
    let clause = |Condition { field, test }: &Condition| match test {
        Test::Among(values) => format!("{field} IN ('{}')", values.join("', '")),
        Test::Within(range) => format!("{field} >= {} AND {field} < {}", range.start, range.end),
    };
    json!({"selector": Vec::from_iter(conditions.iter().map(clause)).join(" AND ")})
}

fn event_pattern(conditions: &[Condition]) -> Value {
    let member = |Condition { field, test }: &Condition| match test {
        Test::Among(values) => (*field, json!(values)),
        Test::Within(range) => (*field, json!([{"numeric": [">=", range.start, "<", range.end]}])),
    };
    json!({"pattern": Value::from_iter(conditions.iter().map(member))})
}

pub fn run(choice: &Choice) {
    heading("Workload | SPARQL, µs | Selectors, µs | Ratio | Event patterns, µs | Ratio");
    for (name, workload) in choice.workloads().filter(|(_, workload)| workload.conditions(0).is_some()) {
        let events = Vec::from_iter(workload.events());
        let matchers = [(); 3].map(|()| Matcher::new(ontology(&workload.ontology())));
        fill(&matchers[0], 0..SUBSCRIPTIONS, |number| workload.query(number));
        for (matcher, spell) in matchers[1..].iter().zip([selector, event_pattern]) {
            for number in 0..SUBSCRIPTIONS {
                let json = spell(&workload.conditions(number).unwrap()).to_string();
                matcher.insert(number, &Subscription::from_json(json.as_bytes()).unwrap().pattern().unwrap());
            }
        }
        let [mut a, mut b, mut c] = [(); 3].map(|()| Pipeline::new(JSON));
        for event in &events {
            let expected = a.sorted(&matchers[0], event);
            assert!(
                b.sorted(&matchers[1], event) == expected && c.sorted(&matchers[2], event) == expected,
                "{event}"
            );
        }
        let [sparql, selectors, patterns] = race(
            &events,
            [
                &mut |event| _ = a.run(&matchers[0], event),
                &mut |event| _ = b.run(&matchers[1], event),
                &mut |event| _ = c.run(&matchers[2], event),
            ],
        );
        let ratios = [selectors / sparql, patterns / sparql];
        println!(
            "| {name} | {sparql:.2} | {selectors:.2} | {:.2} | {patterns:.2} | {:.2} |",
            ratios[0], ratios[1]
        );
    }
}
