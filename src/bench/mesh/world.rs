//! Brokers that keep their tables over a network with latency, and that start and die.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use serde::Serialize;

use super::agenda::Agenda;
use super::ledger::Ledger;
use super::overlay::{self, Node, Overlay};
use super::relay::{Publication, Relay, Step};
use super::verdicts::Verdicts;
use super::{Population, SECOND};
use crate::matcher::Summary;
use crate::mesh::routing::{
    Contact, Errand, Hello, Id, PATIENCE, Range, Report, Saved, TICK, Table, Time, Unions,
};
use crate::workload::random::{Random, Stream};

/// These count by their length alone. They stand for a peer id with one TCP address, and for a shared key's card.
pub(super) const ADDRESS: &[u8] = &[0; 50];
const CARD: &[u8] = &[0; 160];
/// A time of this century takes as many bytes in a message as a real one.
const DAWN: Time = 1_800_000_000_000;
/// The least and the most milliseconds that a message takes.
const LATENCY: (usize, usize) = (10, 60);
/// How many brokers of each bucket a founder starts with.
const FIRST_CONTACTS: usize = 3;
/// Between two sweeps of the unions.
const SWEEP: Time = 5 * SECOND;

/// A broker from one start to its next death.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) broker: usize,
    number: u32,
}

pub(super) struct Broker {
    id: Id,
    summary: Summary,
    /// While it is up.
    pub(super) table: Option<Table>,
    saved: Saved,
    runs: u32,
    /// Its first start.
    pub(super) since: Option<Time>,
    /// While it is down: whether calls to it time out, or are refused at once.
    is_silent: bool,
    pub(super) relay: Relay,
}

pub(super) enum Happening {
    Tick(Run),
    Hello { from: Run, to: usize, hello: Box<Hello> },
    Report { to: Run, from: Id, receipt: Vec<(Id, Time)>, report: Option<Box<Report>> },
    Nudge { to: usize, from: Id },
    Relay(Step),
    Sweep,
}

/// Hellos, reports and nudges.
#[derive(Clone, Copy, Default)]
pub(super) struct Upkeep {
    pub(super) messages: u64,
    pub(super) bytes: u64,
}

impl Upkeep {
    fn count(&mut self, message: &impl Serialize) {
        let size = postcard::serialize_with_flavor(message, postcard::ser_flavors::Size::default());
        self.messages += 1;
        self.bytes += size.expect("messages can be encoded") as u64;
    }
}

pub(super) struct World<'a> {
    pub(super) population: &'a Population,
    pub(super) brokers: Vec<Broker>,
    /// Those that are up. No table is told of it.
    pub(super) up: Overlay,
    pub(super) numbers: HashMap<Id, usize>,
    pub(super) agenda: Agenda<Happening>,
    pub(super) random: Random,
    unions: Arc<Unions>,
    pub(super) verdicts: Verdicts,
    /// How long a broker's record outlives it.
    life: Time,
    /// By trip.
    pub(super) publications: Vec<Publication>,
    pub(super) ledger: Ledger,
    pub(super) upkeep: Upkeep,
}

impl<'a> World<'a> {
    /// None of its brokers has started.
    pub(super) fn new(population: &'a Population, seed: u64, brokers: usize, life: Time) -> Self {
        let broker = |(summary, number): (&Summary, u64)| Broker {
            id: Id(Random::new(seed, Stream::Broker, number).bits()),
            summary: summary.clone(),
            table: None,
            saved: Saved::default(),
            runs: 0,
            since: None,
            is_silent: false,
            relay: Relay::default(),
        };
        let brokers = Vec::from_iter(population.summaries[..brokers].iter().zip(0..).map(broker));
        let mut agenda = Agenda::new(DAWN);
        agenda.add(SWEEP, Happening::Sweep);
        Self {
            population,
            up: Overlay::new(std::iter::empty()),
            numbers: brokers.iter().map(|broker| broker.id).zip(0..).collect(),
            agenda,
            random: Random::new(seed, Stream::Mesh, 0),
            unions: Arc::default(),
            verdicts: Verdicts::new(&population.events),
            life,
            publications: Vec::new(),
            ledger: Ledger::new(brokers.len()),
            upkeep: Upkeep::default(),
            brokers,
        }
    }

    pub(super) fn now(&self) -> Time {
        self.agenda.now()
    }

    pub(super) fn node(&self, broker: usize) -> Node {
        (self.brokers[broker].id, broker)
    }

    pub(super) fn is_up(&self, broker: usize) -> bool {
        self.brokers.get(broker).is_some_and(|broker| broker.table.is_some())
    }

    pub(super) fn any_up(&mut self) -> usize {
        self.random.pick(self.up.all()).1
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = &Table> {
        self.brokers.iter().filter_map(|broker| broker.table.as_ref())
    }

    /// Starts the first brokers together, each with a few contacts in each bucket as Kademlia's bootstrap leaves it.
    pub(super) fn found(&mut self, founders: usize) {
        let all = Overlay::new((0..founders).map(|broker| self.node(broker)));
        for &(id, broker) in all.all() {
            let mut known = Vec::new();
            for bucket in overlay::buckets(all.all(), id) {
                known.extend((0..FIRST_CONTACTS).map(|_| self.random.pick(bucket).1));
            }
            self.start(broker, &known);
        }
    }

    /// With what it saved if it has run before, and knowing of some others.
    pub(super) fn start(&mut self, broker: usize, known: &[usize]) {
        let (now, contact) = (self.now(), |id| Contact { id, address: Bytes::from_static(ADDRESS) });
        let known = Vec::from_iter(known.iter().map(|&other| contact(self.brokers[other].id)));
        let it = &mut self.brokers[broker];
        let (card, unions) = (Bytes::from_static(CARD), self.unions.clone());
        let expects_peers = !known.is_empty() || !it.saved.is_empty();
        let mut table = Table::new(contact(it.id), card, self.life, expects_peers, unions, now);
        table.restore(std::mem::take(&mut it.saved), now);
        table.set_summary(it.summary.clone(), now);
        known.iter().for_each(|contact| table.meet(contact, now));
        (it.table, it.runs, it.since) = (Some(table), it.runs + 1, it.since.or(Some(now)));
        self.up.insert((it.id, broker));
        let (run, delay) = (self.run_of(broker), self.random.below(TICK as usize));
        self.agenda.add(delay as Time, Happening::Tick(run));
        self.resume_journal(run);
    }

    /// It keeps its saved table and its journal, and loses all else.
    pub(super) fn kill(&mut self, broker: usize) {
        let it = &mut self.brokers[broker];
        let Some(table) = it.table.take() else { return };
        (it.saved, it.is_silent) = (table.save(), self.random.chance(0.5));
        self.up.remove((it.id, broker));
        self.drop_calls(broker);
    }

    pub(super) fn subscribe(&mut self, broker: usize, summary: Summary) {
        let (now, it) = (self.now(), &mut self.brokers[broker]);
        it.table.iter_mut().for_each(|table| table.set_summary(summary.clone(), now));
        it.summary = summary;
    }

    /// Judges every summary that a table holds now.
    pub(super) fn survey(&mut self) {
        let now = self.now();
        let tables = self.brokers.iter().filter_map(|broker| broker.table.as_ref());
        let legs = tables.flat_map(|table| table.legs(Range::ALL, now)).map(|leg| leg.summary);
        self.verdicts.learn(legs.chain(self.brokers.iter().map(|broker| broker.summary.clone())));
    }

    pub(super) fn run_of(&self, broker: usize) -> Run {
        Run { broker, number: self.brokers[broker].runs }
    }

    /// None once that run is over.
    pub(super) fn table_of(&mut self, run: Run) -> Option<&mut Table> {
        let broker = &mut self.brokers[run.broker];
        broker.table.as_mut().filter(|_| broker.runs == run.number)
    }

    fn latency(&mut self) -> Time {
        self.random.between(LATENCY.0, LATENCY.1) as Time
    }

    pub(super) fn send(&mut self, message: Happening) {
        let delay = self.latency();
        self.agenda.add(delay, message);
    }

    /// Lets a caller find out that a broker is dead.
    pub(super) fn send_failure(&mut self, dead: usize, failure: Happening) {
        let delay = if self.brokers[dead].is_silent { PATIENCE } else { self.latency() };
        self.agenda.add(delay, failure);
    }

    pub(super) fn run_for(&mut self, span: Time) {
        let end = self.now() + span;
        while let Some(happening) = self.agenda.next_before(end) {
            let now = self.now();
            match happening {
                Happening::Tick(run) => self.tick(run),
                Happening::Hello { from, to, hello } => self.answer(from, to, *hello),
                Happening::Report { to, from, receipt, report } => {
                    if let Some(table) = self.table_of(to) {
                        table.hear(from, &receipt, report.map(|report| *report), now);
                    }
                }
                Happening::Nudge { to, from } => {
                    self.brokers[to].table.iter_mut().for_each(|it| it.nudged(from))
                }
                Happening::Relay(step) => self.relay(step),
                Happening::Sweep => {
                    self.unions.sweep();
                    self.agenda.add(SWEEP, Happening::Sweep);
                }
            }
        }
    }

    fn tick(&mut self, run: Run) {
        let (now, id) = (self.now(), self.brokers[run.broker].id);
        let Some(table) = self.table_of(run) else { return };
        for errand in table.errands(now) {
            let message = match errand {
                Errand::Ask(contact, hello) => {
                    self.upkeep.count(&hello);
                    Happening::Hello { from: run, to: self.numbers[&contact.id], hello: Box::new(hello) }
                }
                Errand::Nudge(contact) => {
                    self.upkeep.count(&id);
                    Happening::Nudge { to: self.numbers[&contact.id], from: id }
                }
            };
            self.send(message);
        }
        self.agenda.add(TICK, Happening::Tick(run));
    }

    fn answer(&mut self, asker: Run, broker: usize, hello: Hello) {
        let (now, receipt, it) = (self.now(), hello.receipt(), &mut self.brokers[broker]);
        let (from, report) = (it.id, it.table.as_mut().and_then(|table| table.answer(hello, now)));
        match report {
            Some(report) => {
                self.upkeep.count(&report);
                self.send(Happening::Report { to: asker, from, receipt, report: Some(Box::new(report)) });
            }
            None => self.send_failure(broker, Happening::Report { to: asker, from, receipt, report: None }),
        }
    }
}
