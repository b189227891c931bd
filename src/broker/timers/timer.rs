//! A timer as entries of [`Space::Timers`]. A key's first byte says what it holds.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::broker::cluster::Rider;
use crate::broker::{BrokerError, Publication};
use crate::store::{Cause, Entry, Space, Store, Timestamp, Uid};

// A read of an index runs on into the keys after it, so the large values come first.
const GRAPH: u8 = b'a';
const BODY: u8 = b'b';
const BY_CAUSE: u8 = b'c';
const BY_DUE: u8 = b'd';
const BY_OWNER: u8 = b'o';
const TIMER: u8 = b'u';
const TICKET_BYTES: usize = 16 + Uid::BYTES;
/// No entry of a timer expires.
const ANY_TIME: Timestamp = 0;
const OWNERS_READ: usize = 4096;

/// All of a waiting document but its content.
#[derive(Serialize, Deserialize)]
pub(in crate::broker) struct Timer {
    /// That of its first event.
    pub(in crate::broker) uid: Uid,
    pub(in crate::broker) due: Timestamp,
    /// Orders the timers of one due time.
    pub(super) serial: u64,
    pub(super) set: Timestamp,
    pub(super) events: usize,
    pub(in crate::broker) topic: String,
    pub(super) content_type: Option<String>,
    pub(super) id: Option<String>,
    pub(super) expires: Option<Timestamp>,
    pub(super) mapping: Option<String>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) publisher: Option<String>,
    pub(in crate::broker) hops: u8,
    pub(in crate::broker) cause: Option<Box<Cause>>,
    /// The topic of its cause.
    pub(super) source: Option<String>,
    /// Whether its cause is an error report.
    pub(super) is_of_report: bool,
}

/// A timer's place in an index: its due time, serial and uid, so that the order of bytes is that of firing.
#[derive(Clone, Copy)]
pub(super) struct Ticket([u8; TICKET_BYTES]);

impl Ticket {
    pub(super) fn parse(text: &str) -> Result<Self, BrokerError> {
        let mut bytes = [0; TICKET_BYTES];
        hex::decode_to_slice(text, &mut bytes)
            .map_err(|_| BrokerError::Invalid("`after` must be the `next` of an earlier page".into()))?;
        Ok(Self(bytes))
    }

    pub(super) fn due(self) -> Timestamp {
        Timestamp::from_be_bytes(std::array::from_fn(|at| self.0[at]))
    }

    pub(super) fn uid(self) -> Uid {
        Uid(std::array::from_fn(|at| self.0[16 + at]))
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Index<'a> {
    Due,
    Owner(&'a str),
    Cause(Uid),
}

impl Index<'_> {
    fn prefix(self) -> Vec<u8> {
        match self {
            Self::Due => vec![BY_DUE],
            // No name has this byte, which is not UTF-8.
            Self::Owner(owner) => [&[BY_OWNER][..], owner.as_bytes(), &[0xFF]].concat(),
            Self::Cause(uid) => key(BY_CAUSE, uid),
        }
    }

    fn key(self, ticket: Ticket) -> Vec<u8> {
        [&self.prefix()[..], &ticket.0].concat()
    }

    pub(super) fn read(
        self,
        store: &dyn Store,
        after: Option<Ticket>,
        limit: usize,
    ) -> Result<Vec<Ticket>, BrokerError> {
        let prefix = self.prefix();
        let from = after.map_or_else(|| prefix.clone(), |after| successor(self.key(after)));
        let entries = store.entries(Space::Timers, &from, limit, ANY_TIME)?;
        let tickets = entries.iter().map_while(|entry| entry.key.strip_prefix(&prefix[..])?.try_into().ok());
        Ok(tickets.map(Ticket).collect())
    }
}

fn key(kind: u8, uid: Uid) -> Vec<u8> {
    [&[kind][..], &uid.0].concat()
}

fn successor(mut key: Vec<u8>) -> Vec<u8> {
    key.push(0);
    key
}

/// Each timer has one key that names its owner.
pub(super) fn owner_in(key: &[u8]) -> Option<&str> {
    let rest = key.strip_prefix(&[BY_OWNER])?;
    str::from_utf8(&rest[..rest.len().checked_sub(TICKET_BYTES + 1)?]).ok()
}

/// Shows `visit` the owner of each timer.
pub(super) fn each_owner(store: &dyn Store, mut visit: impl FnMut(&str)) -> Result<(), BrokerError> {
    let mut from = vec![BY_OWNER];
    loop {
        let mut entries = store.entries(Space::Timers, &from, OWNERS_READ, ANY_TIME)?;
        entries.iter().map_while(|entry| owner_in(&entry.key)).for_each(&mut visit);
        match entries.pop().filter(|last| last.key.starts_with(&[BY_OWNER])) {
            Some(last) => from = successor(last.key),
            None => return Ok(()),
        }
    }
}

impl Timer {
    pub(in crate::broker) fn load(store: &dyn Store, uid: Uid) -> Result<Option<Self>, BrokerError> {
        let stored = store.entry(Space::Timers, &key(TIMER, uid), ANY_TIME)?;
        let timer = stored.map(|stored| serde_json::from_slice(&stored)).transpose();
        timer.map_err(|error| BrokerError::damaged(format_args!("the timer {uid}"), error))
    }

    pub(super) fn body(&self, store: &dyn Store) -> Result<Vec<u8>, BrokerError> {
        let body = store.entry(Space::Timers, &key(BODY, self.uid), ANY_TIME)?;
        body.ok_or_else(|| BrokerError::damaged(format_args!("the timer {}", self.uid), "it has no body"))
    }

    /// That of an event which a rule holds back as it is.
    pub(super) fn graph(&self, store: &dyn Store) -> Result<Option<Vec<u8>>, BrokerError> {
        Ok(store.entry(Space::Timers, &key(GRAPH, self.uid), ANY_TIME)?)
    }

    /// That of the event at `index` in its document.
    pub(super) fn uid_of(&self, index: usize) -> Uid {
        if index == 0 { self.uid } else { self.uid.derive(b"timer", index) }
    }

    pub(super) fn publication(&self) -> Publication {
        Publication {
            topic: self.topic.clone(),
            content_type: self.content_type.clone(),
            id: self.id.clone(),
            expires: self.expires,
            mapping: self.mapping.clone(),
            headers: self.headers.clone(),
            publisher: self.publisher.clone(),
            hops: self.hops,
            cause: self.cause.clone(),
            ..Publication::default()
        }
    }

    fn index_keys(&self) -> impl Iterator<Item = Vec<u8>> {
        let bytes = [&self.due.to_be_bytes()[..], &self.serial.to_be_bytes(), &self.uid.0].concat();
        let ticket = Ticket(std::array::from_fn(|at| bytes[at]));
        let by_cause = self.cause.as_ref().map(|cause| Index::Cause(cause.uid));
        [Index::Due, Index::Owner(self.owner())].into_iter().chain(by_cause).map(move |it| it.key(ticket))
    }

    pub(super) fn entries(&self, body: &[u8], graph: Option<&[u8]>) -> Vec<Entry> {
        let own = serde_json::to_vec(self).expect("all keys are strings");
        let parts = [(TIMER, &own[..]), (BODY, body)].into_iter().chain(graph.map(|graph| (GRAPH, graph)));
        let parts = parts.map(|(kind, value)| Entry::set(Space::Timers, key(kind, self.uid), value));
        parts.chain(self.index_keys().map(|key| Entry::set(Space::Timers, key, []))).collect()
    }

    /// Of two brokers that end it at once, only the first does.
    pub(super) fn still_waits(&self) -> Vec<Rider> {
        vec![Rider::Needs(Space::Timers, key(TIMER, self.uid))]
    }

    pub(super) fn removal(&self) -> Vec<Entry> {
        let parts = [TIMER, BODY, GRAPH].map(|kind| key(kind, self.uid));
        parts.into_iter().chain(self.index_keys()).map(|key| Entry::remove(Space::Timers, key)).collect()
    }
}
