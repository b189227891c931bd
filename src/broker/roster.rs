//! What the broker must know of a match beside its number: whose it is, which topics it sees, and where it leads.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::access::{ANONYMOUS, Access, Action};
use super::branches::Branches;
use super::costs::Costs;
use super::due::Due;
use super::fills::Fills;
use super::knowledge::Index;
use super::knownow::{Audience, Journals, Part, Terms};
use super::mesh::is_held;
use super::reports::{is_under_errors, names_error_topics};
use super::requests::{self, Handlers};
use super::routes::{Routes, Sources};
use crate::graph::topic::{has_wildcard, is_mailbox, is_metadata};
use crate::pattern::{Pattern, Route};
use crate::store::{Envelope, MatchSet, RevisionId, member_lane};

#[derive(Clone)]
pub(super) struct Role {
    sees_errors: bool,
    names_one_topic: bool,
    is_sent: bool,
    /// Its `topic`, if it is sent.
    source: Option<Arc<str>>,
    route: Option<Arc<Route>>,
    pub(super) knownow: Option<Arc<Part>>,
    /// Its `topic`, if it is an `otherwise`.
    otherwise: Option<Box<str>>,
    /// That of the members of each slice.
    slices: Box<[Role]>,
    handler: requests::Part,
}

impl Role {
    pub(super) fn of(pattern: &Pattern) -> Self {
        Self {
            sees_errors: pattern.topic().is_some_and(names_error_topics),
            names_one_topic: pattern.topic().is_some_and(|filter| !has_wildcard(filter)),
            is_sent: pattern.is_sent(),
            source: pattern.topic().filter(|_| pattern.is_sent()).map(Arc::from),
            route: pattern.route().cloned(),
            knownow: Part::of(pattern).map(Arc::new),
            otherwise: pattern.topic().filter(|_| pattern.is_otherwise()).map(Box::from),
            slices: pattern.slices().iter().map(|slicing| Self::of(&slicing.members())).collect(),
            handler: requests::Part::of(pattern),
        }
    }

    pub(super) fn is_route(&self) -> bool {
        self.route.is_some()
    }

    /// Whether it may be given an event that its pattern matches.
    pub(super) fn admits(&self, event: &Envelope) -> bool {
        !is_held(event)
            && if is_private(event) { self.names_one_topic } else { self.sees_errors || !is_error(event) }
    }
}

/// Whether only those who name its topic get it.
fn is_private(event: &Envelope) -> bool {
    is_mailbox(&event.topic) || is_metadata(&event.topic)
}

fn is_error(event: &Envelope) -> bool {
    event.report().is_some() || is_under_errors(&event.topic)
}

#[derive(Default)]
pub(super) struct Roster {
    members: RwLock<Members>,
    pub(super) due: Arc<Due>,
    pub(super) routes: Routes,
    pub(super) sources: Sources,
    pub(super) journals: Journals,
    pub(super) terms: Terms,
    pub(super) handlers: Handlers,
    pub(super) audience: Arc<Audience>,
    pub(super) branches: Branches,
    pub(super) fills: Fills,
    pub(super) costs: Costs,
}

/// By the numbers in the matcher.
#[derive(Default)]
struct Members {
    /// All but the anonymous owner.
    owners: HashMap<RevisionId, Arc<str>>,
    counts: HashMap<Arc<str>, usize>,
    seeing_errors: MatchSet,
    naming_one_topic: MatchSet,
    /// How many each has, of those that have any.
    slices: HashMap<RevisionId, usize>,
}

impl Members {
    fn insert(&mut self, number: RevisionId, owner: &Arc<str>, role: &Role) {
        if &**owner != ANONYMOUS {
            self.owners.insert(number, owner.clone());
        }
        if role.names_one_topic {
            self.naming_one_topic.insert(number);
        }
        if role.sees_errors {
            self.seeing_errors.insert(number);
        }
    }

    /// Gives its owner.
    fn remove(&mut self, number: RevisionId) -> Option<Arc<str>> {
        self.seeing_errors.remove(number);
        self.naming_one_topic.remove(number);
        self.owners.remove(&number)
    }
}

impl Roster {
    /// Before the number goes into the matcher.
    pub(super) fn enrol(&self, number: RevisionId, owner: &str, role: Role) {
        self.due.enrol(number, role.is_sent);
        self.costs.enrol(number);
        role.knownow.iter().for_each(|part| part.enrol(self, number, owner));
        role.source.iter().for_each(|source| self.sources.enrol(number, source.clone()));
        role.otherwise.iter().for_each(|topic| self.branches.enrol(number, topic));
        let members = &mut *self.members.write();
        let owner =
            members.counts.get_key_value(owner).map_or_else(|| owner.into(), |(known, _)| known.clone());
        members.insert(number, &owner, &role);
        for (at, slice) in role.slices.iter().enumerate() {
            self.due.enrol(member_lane(number, at), false);
            members.insert(member_lane(number, at), &owner, slice);
            members.slices.insert(number, at + 1);
        }
        self.handlers.enrol(number, &owner, role.handler);
        role.route.into_iter().for_each(|route| self.routes.enrol(number, route, owner.clone()));
        *members.counts.entry(owner).or_default() += 1;
    }

    /// After the number has left the matcher.
    pub(super) fn strike(&self, number: RevisionId) {
        self.due.strike(number);
        self.costs.strike(number);
        self.routes.strike(number);
        self.sources.strike(number);
        self.journals.strike(number);
        self.terms.strike(number);
        self.handlers.strike(number);
        self.audience.strike(number);
        self.branches.strike(number);
        let members = &mut *self.members.write();
        for lane in (0..members.slices.remove(&number).unwrap_or(0)).map(|at| member_lane(number, at)) {
            self.due.strike(lane);
            members.remove(lane);
        }
        let owner = members.remove(number);
        let owner = owner.as_deref().unwrap_or(ANONYMOUS);
        match members.counts.get_mut(owner) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(members.counts.remove(owner)),
        }
    }

    /// Routes and each `otherwise` are in every index, since they say where else an event is to be matched, and how.
    pub(super) fn belongs_in(&self, index: &Index, number: RevisionId) -> bool {
        index.partition.holds(number) || self.routes.has(number) || self.branches.has_any_of(&[number])
    }

    /// Of all owners, with live streams.
    pub(super) fn total(&self) -> usize {
        self.members.read().counts.values().sum()
    }

    /// None for the anonymous one.
    pub(super) fn owner(&self, number: RevisionId) -> Option<Arc<str>> {
        self.members.read().owners.get(&number).cloned()
    }

    pub(super) fn slice_count(&self, number: RevisionId) -> usize {
        self.members.read().slices.get(&number).copied().unwrap_or(0)
    }

    /// An owner's subscriptions and live streams.
    pub(super) fn count(&self, owner: &str) -> usize {
        self.members.read().counts.get(owner).copied().unwrap_or(0)
    }

    /// Drops the numbers that may not see the event. To leave that to delivery would let a backlog's
    /// length tell what a forbidden topic holds.
    pub(super) fn screen(&self, numbers: &mut Vec<RevisionId>, event: &Envelope, access: &Access) {
        if is_private(event) {
            let (keeper, members) = (self.journals.owner(&event.topic), self.members.read());
            let is_trusted = |number: &RevisionId| {
                let owner = members.owners.get(number).map_or(ANONYMOUS, |owner| owner);
                keeper.as_deref().is_none_or(|keeper| keeper == owner)
                    || access.may(owner, Action::Administer, &event.topic)
            };
            numbers.retain(|number| members.naming_one_topic.contains(*number) && is_trusted(number));
        } else if is_error(event) {
            let members = self.members.read();
            numbers.retain(|number| members.seeing_errors.contains(*number));
        }
        if !numbers.is_empty() && access.has_secrets() {
            let members = self.members.read();
            let (mut verdicts, mut last) = (HashMap::<&str, bool>::default(), None::<(&str, bool)>);
            numbers.retain(|number| {
                let owner = members.owners.get(number).map_or(ANONYMOUS, |owner| owner);
                // An owner's name is stored once, so most need no hashing.
                last.take_if(|(known, _)| !std::ptr::eq(*known, owner));
                let verdict =
                    || (owner, *verdicts.entry(owner).or_insert_with(|| access.may_see(owner, event)));
                last.get_or_insert_with(verdict).1
            });
        }
    }
}
