//! The mesh as one broker sees it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Node;
use super::network::Address;
use super::routing::{Contact, Id, Leg, Range, State};
use super::trust::Card;
use crate::broker::{BrokerError, clock};

#[derive(Default, Serialize)]
pub(crate) struct View {
    id: Option<String>,
    organisation: Option<String>,
    /// Its own place among the ranges, in bits.
    position: Option<String>,
    addresses: Vec<String>,
    shares: Vec<String>,
    current: bool,
    waiting: u64,
    peers: Vec<Peer>,
    ranges: Vec<RangeView>,
    held: Vec<Held>,
}

#[derive(Serialize)]
struct Peer {
    id: String,
    organisation: Option<String>,
    position: String,
    addresses: Vec<String>,
    state: &'static str,
    range: String,
}

#[derive(Serialize)]
struct RangeView {
    range: String,
    state: &'static str,
    via: Option<String>,
    summary_bytes: usize,
    summary_entries: usize,
}

#[derive(Serialize)]
struct Held {
    range: String,
    events: u64,
}

/// Each fit for `--mesh-join`.
pub(super) fn spell(address: &Address) -> Vec<String> {
    address.at.iter().map(|at| format!("{at}/p2p/{}", address.peer)).collect()
}

fn position(id: Id) -> String {
    Range::only(id).to_string()
}

impl Node {
    /// It blocks.
    pub(crate) fn view(&self) -> Result<View, BrokerError> {
        // In this order, an event that goes from one to the other meanwhile is counted.
        let (waiting, peers) = (self.broker.mesh_backlog()?, self.peers());
        let held = self.broker.held_for_ranges()?.into_iter().filter(|(_, events)| *events > 0);
        let (me, table, now) = (self.trust.me(), self.table.blocking_lock(), clock::now());
        Ok(View {
            id: Some(me.peer.to_string()),
            organisation: me.organisation.clone(),
            position: Some(position(table.id())),
            addresses: spell(&self.network.address()),
            shares: self.broker.mesh_shares().to_vec(),
            current: table.plan(Range::ALL, now).is_some(),
            waiting,
            peers,
            ranges: table.legs(Range::ALL, now).iter().map(RangeView::of).collect(),
            held: held.map(|(range, events)| Held { range, events }).collect(),
        })
    }

    /// In the order of their positions.
    fn peers(&self) -> Vec<Peer> {
        let (connected, table) = (self.network.connected(), self.table.blocking_lock());
        let mut known = BTreeMap::<Id, (Contact, Option<Card>, bool, Range)>::new();
        for record in table.records().skip(1) {
            let (id, card) = (record.contact.id, Some(Card(record.card.clone())));
            known.insert(id, (record.contact.clone(), card, false, table.range_of(id)));
        }
        for (contact, has_failed) in table.contacts() {
            let card = known.remove(&contact.id).and_then(|(_, card, ..)| card);
            known.insert(contact.id, (contact.clone(), card, has_failed, table.range_of(contact.id)));
        }
        drop(table);
        let peer = |(contact, card, has_failed, range): (Contact, Option<Card>, bool, Range)| {
            let address = Address::from_bytes(&contact.address).ok()?;
            let member = connected.iter().find(|member| member.peer == address.peer).cloned();
            let state = match (has_failed, &member) {
                (true, _) => "away",
                (false, Some(_)) => "connected",
                (false, None) => "known",
            };
            let member =
                member.or_else(|| self.trust.check(&card?).ok().filter(|it| it.peer == address.peer));
            Some(Peer {
                id: address.peer.to_string(),
                organisation: member.and_then(|member| member.organisation.clone()),
                position: position(contact.id),
                addresses: spell(&address),
                state,
                range: range.to_string(),
            })
        };
        known.into_values().filter_map(peer).collect()
    }
}

impl RangeView {
    fn of(leg: &Leg) -> Self {
        let via = leg.via.first().and_then(|contact| Address::from_bytes(&contact.address).ok());
        Self {
            range: leg.range.to_string(),
            state: match leg.state {
                State::Reached => "reached",
                State::Away => "away",
                State::Checking | State::Empty => "checking",
            },
            via: via.map(|address| address.peer.to_string()),
            summary_bytes: leg.summary.size(),
            summary_entries: leg.summary.entries(),
        }
    }
}
