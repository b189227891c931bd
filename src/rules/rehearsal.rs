//! Trying rules with no broker: their slices, `once` and `otherwise` over events in order, in memory.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::{Bound, Range};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use foldhash::{HashMap, HashSet};

use super::keys::Arrival;
use super::memory::{Memory, Tenancy};
use super::slices::{self, Gathered};
use super::{Decision, Firing, Member, decide};
use crate::graph::topic::{has_wildcard, topic_matches};
use crate::graph::{GraphName, Needs};
use crate::lift::Event;
use crate::ontology::Ontology;
use crate::pattern::{Pattern, Signature, Slicing};
use crate::support::time::millis;

/// The caller matches each event against the [triggers](Pattern::trigger), and then calls [`Rehearsal::admit`]
/// and [`Rehearsal::decide`], and [`Rehearsal::settle`] for each rule that fired.
pub(crate) struct Rehearsal {
    moment: Moment,
    slice_bytes: usize,
    /// Those that have candidates.
    rules: BTreeMap<u64, (Pattern, Notes)>,
    /// The topic of each subscription that an `otherwise` follows.
    branches: HashMap<u64, String>,
}

/// Where the latest event stands.
struct Moment {
    ontology: Arc<Ontology>,
    budget: u64,
    uid: String,
    position: u64,
    time: i64,
}

impl Moment {
    fn arrival<'a>(&'a self, event: &'a mut Event) -> Arrival<'a> {
        let Self { ref ontology, budget, ref uid, position, time } = *self;
        Arrival { event, uid, ontology, budget, position, time, may_be_a_version: true }
    }
}

impl Rehearsal {
    pub(crate) fn new(ontology: Arc<Ontology>, budget: u64, slice_bytes: usize) -> Self {
        let (rules, branches) = Default::default();
        let moment = Moment { ontology, budget, uid: String::new(), position: 0, time: 0 };
        Self { moment, slice_bytes, rules, branches }
    }

    /// It keeps only a pattern that has candidates or a `to`.
    pub(crate) fn add(&mut self, number: u64, pattern: &Pattern) {
        if let Some(topic) = pattern.topic().filter(|_| pattern.is_sent() && !pattern.is_otherwise()) {
            self.branches.insert(number, topic.to_owned());
        }
        if pattern.has_candidates() {
            self.rules.insert(number, (pattern.clone(), Notes::default()));
        }
    }

    /// Takes the next event into the slices of its topic. Gives the rules that had to leave it out, and why.
    pub(crate) fn admit(&mut self, event: &mut Event, uid: &str) -> Vec<(u64, String)> {
        let arrived = event.time().unwrap_or_else(SystemTime::now);
        self.moment.position += 1;
        self.moment.time = millis(arrived.duration_since(UNIX_EPOCH).unwrap_or_default());
        uid.clone_into(&mut self.moment.uid);
        let ontology = &self.moment.ontology;
        let (topic, mut member, mut failures) = (event.topic().unwrap_or("/").to_owned(), None, Vec::new());
        for (number, (pattern, notes)) in &mut self.rules {
            for slicing in pattern.slices().iter().filter(|slicing| topic_matches(&slicing.topic, &topic)) {
                if has_wildcard(&slicing.topic) && !notes.offered.insert((slicing.signature, uid.to_owned()))
                {
                    continue;
                }
                if let Err(error) =
                    event.prepare(ontology, Needs::from(GraphName::Default) | GraphName::Envelope)
                {
                    failures.push((*number, error.to_string()));
                    break;
                }
                let new = || Member { uid: uid.to_owned(), event: Arc::new(event.clone()) };
                notes.arriving = Some(member.get_or_insert_with(new).clone());
                let arrival = &mut self.moment.arrival(event);
                let Ok(admitted) = slices::admit(slicing, arrival, notes);
                failures.extend(admitted.err().map(|cause| (*number, cause)));
            }
        }
        failures
    }

    /// The latest event with a rule's slices in its dataset, as the rule would see it. It changes nothing.
    pub(crate) fn look(&mut self, number: u64, event: &Event) -> Result<(Event, Gathered), String> {
        let mut event = event.clone();
        let Some((pattern, notes)) = self.rules.get_mut(&number) else {
            return Ok((event, Gathered::default()));
        };
        let arrival = &mut self.moment.arrival(&mut event);
        let Ok(gathered) = slices::gather(pattern, arrival, notes, self.slice_bytes);
        gathered.map(|gathered| (event, gathered))
    }

    /// Decides those of the latest event's matches that are candidates. An `otherwise` that another rule has
    /// forestalled has [passed](Decision::Passed). `failed` are the patterns that could not be decided.
    pub(crate) fn decide(&mut self, event: &Event, matched: &[u64], failed: &[u64]) -> Vec<(u64, Decision)> {
        let Self { rules, branches, slice_bytes, .. } = self;
        let mut numbers = matched.to_vec();
        numbers.sort_by_key(|number| (rules.get(number).is_some_and(|(it, _)| it.is_otherwise()), *number));
        let mut taken: HashSet<&str> =
            failed.iter().filter_map(|it| branches.get(it)).map(String::as_str).collect();
        let mut decisions = Vec::new();
        for number in numbers {
            if let Some((pattern, notes)) = rules.get_mut(&number) {
                let event = &mut event.clone();
                let arrival = &mut self.moment.arrival(event);
                let Ok(decision) = match pattern.topic() {
                    Some(topic) if pattern.is_otherwise() && taken.contains(topic) => Ok(Decision::Passed),
                    _ => decide(pattern, arrival, notes, *slice_bytes),
                };
                let has_passed = matches!(decision, Decision::Passed);
                decisions.push((number, decision));
                if has_passed {
                    continue;
                }
            }
            taken.extend(branches.get(&number).map(String::as_str));
        }
        decisions
    }

    /// For a rule that has fired, and whose transform did not fail.
    pub(crate) fn settle(&mut self, number: u64, firing: &Firing) {
        if let Some((pattern, notes)) = self.rules.get_mut(&number) {
            let Ok(()) = firing.settle(pattern, notes);
        }
    }
}

/// One rule's memory.
#[derive(Default)]
struct Notes {
    rows: BTreeMap<Vec<u8>, Vec<u8>>,
    members: HashMap<(Signature, u64), (Tenancy, Member)>,
    /// The uids that a slice of several topics has met, since routes may bring it copies.
    offered: HashSet<(Signature, String)>,
    /// The event that a new tenancy is of.
    arriving: Option<Member>,
}

impl Memory for Notes {
    type Error = Infallible;

    fn damaged(&self, what: &str) -> Infallible {
        unreachable!("{what} is read as it was written")
    }

    fn get(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, Infallible> {
        Ok(self.rows.get(key).cloned())
    }

    fn scan(&mut self, keys: Range<&[u8]>, visit: &mut dyn FnMut(&[u8])) -> Result<(), Infallible> {
        let bounds = (Bound::Included(keys.start), Bound::Excluded(keys.end));
        self.rows.range::<[u8], _>(bounds).for_each(|(key, _)| visit(key));
        Ok(())
    }

    fn set(&mut self, key: Vec<u8>, value: Vec<u8>, _: Option<i64>) {
        self.rows.insert(key, value);
    }

    fn remove(&mut self, key: Vec<u8>) {
        self.rows.remove(&key);
    }

    fn tenancy(&mut self, slice: Signature, position: u64) -> Result<Option<Tenancy>, Infallible> {
        Ok(self.members.get(&(slice, position)).map(|(tenancy, _)| tenancy.clone()))
    }

    fn set_tenancy(&mut self, slice: Signature, position: u64, tenancy: Option<Tenancy>) {
        let member = self.members.remove(&(slice, position)).map(|(_, member)| member);
        let held = tenancy.zip(member.or_else(|| self.arriving.clone()));
        self.members.extend(held.map(|held| ((slice, position), held)));
    }

    fn member(&mut self, slicing: &Slicing, position: u64, _: i64) -> Result<Option<Member>, Infallible> {
        Ok(self.members.get(&(slicing.signature, position)).map(|(_, member)| member.clone()))
    }
}
