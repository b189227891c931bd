//! What clients were told, and the audit of a broker against it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use serde_json::{Value, json};

use super::endpoint::Endpoint;
use crate::service::harness::{Client, JSON, eventually, number, text};

/// How many subscriptions are created, replaced and deleted under load.
pub const CHANGING: usize = 3;
/// The webhook gets one event in so many.
const HOOKED: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// It must be there.
    Acknowledged,
    /// It must be absent.
    Refused,
    /// It may be there, whole.
    Unknown,
}

pub struct Publish {
    pub numbers: Range<u64>,
    pub fate: Fate,
    pub uids: Vec<String>,
}

/// The values that something may have after the writes to it.
#[derive(Debug)]
pub struct Possible(Vec<Option<u64>>);

impl Default for Possible {
    fn default() -> Self {
        Self(vec![None])
    }
}

impl Possible {
    pub fn enter(&mut self, fate: Fate, value: Option<u64>) {
        match fate {
            Fate::Acknowledged => self.0 = vec![value],
            Fate::Unknown => self.0.push(value),
            Fate::Refused => {}
        }
    }
}

#[derive(Default)]
pub struct Entries {
    /// Since the last audit.
    pub publishes: Vec<Publish>,
    /// The numbers that `reader` was given, and the last that it acknowledged.
    pub read: Vec<u64>,
    pub acknowledged: Possible,
    /// Of each changing subscription.
    pub versions: [Possible; CHANGING],
    /// The journal at the last audit, which settled what was unknown then.
    audited: Vec<Value>,
}

pub struct Ledger {
    next: AtomicU64,
    entries: Mutex<Entries>,
    endpoint: Endpoint,
}

/// Some bodies take several pages.
pub fn body(n: u64) -> String {
    let padding = "x".repeat(if n.is_multiple_of(37) { 9000 } else { n as usize % 200 });
    format!(r#"{{"n": {n}, "kind": {}, "padding": "{padding}"}}"#, n % HOOKED)
}

pub fn changing_topic(version: u64) -> String {
    format!("/changing/{version}")
}

/// All that a subscription has not acknowledged.
pub fn journal(client: &Client, id: &str) -> Vec<Value> {
    let (mut events, mut after) = (Vec::new(), String::new());
    loop {
        let mut page = client.get(&format!("/v1/subscriptions/{id}/events?limit=10000{after}"));
        assert_eq!(page["gap"], Value::Null);
        after = format!("&after={}", text(&page["cursor"]));
        match page["events"].as_array_mut().unwrap() {
            more if more.is_empty() => return events,
            more => events.append(more),
        }
    }
}

macro_rules! require {
    ($holds:expr, $($breach:tt)+) => {
        if !$holds {
            return Err(format!($($breach)+));
        }
    };
}

impl Ledger {
    /// Gives a new broker the subscriptions that the audit reads.
    pub fn open(client: &Client) -> Self {
        let endpoint = Endpoint::start();
        let some = "SELECT ?n { tw:this f:n ?n ; f:kind ?kind FILTER(?kind < 3) }";
        client.subscribe(json!({"id": "all", "topic": "/t"}));
        client.subscribe(json!({"id": "reader", "topic": "/t"}));
        client.subscribe(json!({"id": "some", "sparql": some}));
        client.subscribe(json!({"id": "hook", "sparql": "ASK { tw:this f:kind 0 }", "to": endpoint.url}));
        let settings = client.send("PUT /v1/topics/transient", &[JSON], r#"{"durability": "transient"}"#);
        assert!(settings.status < 300, "{}", settings.text());
        Self { next: AtomicU64::new(0), entries: Mutex::default(), endpoint }
    }

    pub fn fresh_numbers(&self, count: u64) -> Range<u64> {
        let first = self.next.fetch_add(count, Ordering::Relaxed);
        first..first + count
    }

    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap()
    }

    /// Gives the first breach of a promise, or else how many publishes were kept and never answered.
    pub fn audit(&self, client: &Client) -> Result<usize, String> {
        let (mut entries, all) = (self.entries(), journal(client, "all"));
        let kept: Vec<u64> = all.iter().map(number).collect();
        let unanswered = entries.audit_publishes(all, &kept)?;
        entries.audit_reader(client, &kept)?;
        entries.audit_subscriptions(client)?;

        let of_kinds = |kinds| kept.iter().copied().filter(|n| n % HOOKED < kinds).collect::<Vec<_>>();
        let bound = |event: &Value| text(&event["bindings"][0]["n"]["value"]).parse().unwrap();
        let some: Vec<u64> = journal(client, "some").iter().map(bound).collect();
        require!(some == of_kinds(3), "the matches of the query are {some:?}, of {kept:?}");

        eventually("the webhook had no backlog", || client.get("/v1/subscriptions/hook")["backlog"] == 0);
        let called = self.endpoint.numbers();
        require!(called == of_kinds(1), "the webhook got {called:?}, of {kept:?}");
        Ok(unanswered)
    }
}

impl Entries {
    fn audit_publishes(&mut self, all: Vec<Value>, kept: &[u64]) -> Result<usize, String> {
        require!(all.starts_with(&self.audited), "events that an earlier audit found are lost or changed");
        let places: HashMap<u64, usize> = kept.iter().copied().zip(0..).collect();
        let (mut count, mut unanswered) = (self.audited.len(), 0);
        for Publish { numbers, fate, uids } in self.publishes.drain(..) {
            let found: Vec<usize> = numbers.clone().filter_map(|n| places.get(&n).copied()).collect();
            let Some(&first) = found.first() else {
                require!(fate != Fate::Acknowledged, "{numbers:?} was acknowledged, and is lost");
                continue;
            };
            require!(fate != Fate::Refused, "{numbers:?} was refused, and is there");
            let places = first..first + numbers.clone().count();
            require!(places.clone().eq(found), "{numbers:?} is not whole");
            let events = &all[places];
            let bodies = events.iter().map(|event| text(&event["body"]));
            require!(bodies.eq(numbers.clone().map(body)), "{numbers:?} has other bodies");
            let has_its_uids = events.iter().zip(&uids).all(|(event, uid)| event["uid"] == *uid);
            require!(has_its_uids, "{numbers:?} has other uids than its receipts");
            count += events.len();
            unanswered += usize::from(fate == Fate::Unknown);
        }
        require!(count == all.len(), "{} events are repeated or were never sent", all.len().abs_diff(count));
        let lost = self.read.drain(..).find(|n| !places.contains_key(n));
        require!(lost.is_none(), "{lost:?} was read, and is lost");
        self.audited = all;
        Ok(unanswered)
    }

    fn audit_reader(&mut self, client: &Client, kept: &[u64]) -> Result<(), String> {
        let owed: Vec<u64> = journal(client, "reader").iter().map(number).collect();
        let last = kept.strip_suffix(&owed[..]).ok_or("the reader is owed other events")?.last().copied();
        let Possible(possible) = &self.acknowledged;
        require!(possible.contains(&last), "the reader resumes after {last:?}, not one of {possible:?}");
        self.acknowledged = Possible(vec![last]);
        Ok(())
    }

    fn audit_subscriptions(&mut self, client: &Client) -> Result<(), String> {
        for (id, Possible(possible)) in self.versions.iter_mut().enumerate() {
            let response = client.send(&format!("GET /v1/subscriptions/c{id}"), &[], "");
            let version = (response.status != 404)
                .then(|| text(&response.json(200)["topic"]).rsplit('/').next().unwrap().parse().unwrap());
            require!(possible.contains(&version), "c{id} is {version:?}, not one of {possible:?}");
            for &tried in possible.iter().flatten() {
                let matched = client.publish(&changing_topic(tried), 0)["matched"] == 1;
                require!(matched == (version == Some(tried)), "c{id} is not matched as {version:?}");
            }
            *possible = vec![version];
        }
        Ok(())
    }
}
