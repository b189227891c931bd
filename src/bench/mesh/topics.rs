//! The finest topics that the workload offers to a router that knows only topics.
//!
//! A topic is one value for each field that a subscription tests for equality, such as a site and a kind. An event is
//! in one topic for each set of fields that subscriptions use. Ranges are left for the subscriber to test.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde_json::Value;

use crate::mesh::routing::Id;
use crate::workload::{Condition, Test, Workload};

pub(super) struct Topics {
    /// The brokers in each topic, in rising order.
    pub(super) members: HashMap<Id, Vec<usize>>,
    /// For each event.
    pub(super) of_event: Vec<Vec<Id>>,
}

/// A topic's place among the brokers.
pub(super) fn key(name: &str) -> Id {
    Id(u64::from_be_bytes(*blake3::hash(name.as_bytes()).as_bytes().first_chunk().expect("a hash is longer")))
}

impl Topics {
    /// From each subscription's broker and number, by rising brokers.
    pub(super) fn new(workload: &Workload, subscriptions: impl Iterator<Item = (usize, u64)>) -> Self {
        let (mut members, mut shapes) = (HashMap::<Id, Vec<usize>>::default(), BTreeSet::new());
        for (broker, number) in subscriptions {
            let (mut fields, mut names) = (Vec::new(), vec![String::new()]);
            for Condition { field, test } in workload.conditions(number).expect("those of `flat` have them") {
                let Test::Among(values) = test else { continue };
                fields.push(field);
                let longer =
                    |name: &String| Vec::from_iter(values.iter().map(|it| format!("{name}/{field}={it}")));
                names = names.iter().flat_map(longer).collect();
            }
            shapes.insert(fields);
            for name in names {
                let brokers = members.entry(key(&name)).or_default();
                if brokers.last() != Some(&broker) {
                    brokers.push(broker);
                }
            }
        }
        let topics_of = |text: String| {
            let event: Value = serde_json::from_str(&text).expect("those of `flat` are JSON");
            let step = |field: &&str| format!("/{field}={}", event[*field].as_str().unwrap_or_default());
            Vec::from_iter(shapes.iter().map(|fields| key(&String::from_iter(fields.iter().map(step)))))
        };
        Self { members, of_event: workload.events().map(topics_of).collect() }
    }
}
