//! An event's way down the tables' plans, and the journals that hold it for ranges that are owed it.

use std::collections::BTreeMap;

use super::ledger::Ledger;
use super::world::{Happening, Run, World};
use super::{PROMISE, SECOND};
use crate::mesh::routing::{Id, Plan, Range, TICK, Time};

/// Between two tries at a range that is owed an event.
pub(super) const RETRY: Time = 2 * SECOND;

pub(super) struct Publication {
    event: usize,
    origin: usize,
    time: Time,
}

/// An event that is to reach a range.
#[derive(Clone, Copy)]
pub(super) struct Task {
    trip: usize,
    range: Range,
    /// How far it has come.
    hops: usize,
    /// Whether the range was owed it, so that someone holds it already.
    is_retry: bool,
}

/// One leg of a [`Cover`].
pub(super) struct Call {
    caller: Run,
    cover: u64,
    task: Task,
    callee: Id,
    /// Those who may stand in for the callee, the next one last.
    others: Vec<Id>,
}

pub(super) enum Reply {
    /// With the ranges that are still owed.
    Done(Vec<Range>),
    /// It has no plan.
    Busy,
    Failed,
}

pub(super) enum Step {
    Journal(Run, Task),
    Forward(Box<Call>),
    Reply(Box<Call>, Reply),
}

/// A task that a broker is at work on.
struct Cover {
    task: Task,
    /// None if it is from the broker's own journal.
    call: Option<Box<Call>>,
    open_legs: usize,
    owed: Vec<Range>,
}

#[derive(Default)]
pub(super) struct Relay {
    covers: BTreeMap<u64, Cover>,
    begun: u64,
    /// It outlives a death.
    journal: BTreeMap<(usize, Range), Task>,
}

/// A delivery is due if the subscription was old enough at the publishing, and its broker is up now.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Losses {
    pub(super) due: u64,
    /// The event's origin is up.
    pub(super) lost: u64,
    pub(super) lost_with_origin: u64,
}

impl World<'_> {
    /// The event is acknowledged at once, since it is in the origin's journal.
    pub(super) fn publish(&mut self, event: usize, origin: usize) {
        let trip = self.ledger.open(&self.population.wanted_by[event]);
        self.publications.push(Publication { event, origin, time: self.now() });
        // The origin's own subscribers get it from the publish itself.
        self.ledger.arrive(trip, origin, 0);
        self.hold(self.run_of(origin), Task { trip, range: Range::ALL, hops: 0, is_retry: false }, 0);
    }

    pub(super) fn losses(&self, ledger: &Ledger) -> Losses {
        let mut losses = Losses::default();
        for (trip, &Publication { origin, time, .. }) in ledger.trips.iter().zip(&self.publications) {
            let is_old =
                |broker: usize| self.brokers[broker].since.is_some_and(|since| since + PROMISE <= time);
            for (_, has_arrived) in trip.wanting().filter(|&(broker, _)| self.is_up(broker) && is_old(broker))
            {
                losses.due += 1;
                let lost = if self.is_up(origin) { &mut losses.lost } else { &mut losses.lost_with_origin };
                *lost += u64::from(!has_arrived);
            }
        }
        losses
    }

    /// How many ranges the journals of the brokers that are up hold an event for, once for each event.
    pub(super) fn owed(&self) -> usize {
        self.up.all().iter().map(|&(_, broker)| self.brokers[broker].relay.journal.len()).sum()
    }

    pub(super) fn resume_journal(&mut self, run: Run) {
        for &task in self.brokers[run.broker].relay.journal.values() {
            self.agenda.add(TICK, Happening::Relay(Step::Journal(run, task)));
        }
    }

    pub(super) fn drop_calls(&mut self, dead: usize) {
        let covers = std::mem::take(&mut self.brokers[dead].relay.covers);
        for call in covers.into_values().filter_map(|cover| cover.call) {
            self.send_failure(dead, Happening::Relay(Step::Reply(call, Reply::Failed)));
        }
    }

    pub(super) fn relay(&mut self, step: Step) {
        let now = self.now();
        match step {
            Step::Journal(run, task) => match self.table_of(run).map(|table| table.plan(task.range, now)) {
                Some(Some(plan)) => self.cover(run, task, plan, None),
                Some(None) => self.agenda.add(TICK, Happening::Relay(step)),
                None => {}
            },
            Step::Forward(call) => {
                let run = self.run_of(self.numbers[&call.callee]);
                match self.table_of(run).map(|table| table.plan(call.task.range, now)) {
                    Some(Some(plan)) => self.cover(run, call.task, plan, Some(call)),
                    Some(None) => self.send(Happening::Relay(Step::Reply(call, Reply::Busy))),
                    None => self.send_failure(run.broker, Happening::Relay(Step::Reply(call, Reply::Failed))),
                }
            }
            Step::Reply(mut call, reply) => {
                let Some(table) = self.table_of(call.caller) else { return };
                match reply {
                    Reply::Done(owed) => return self.close_leg(call.caller, call.cover, owed),
                    Reply::Busy => {}
                    Reply::Failed => table.fail(call.callee, now),
                }
                match call.others.pop() {
                    Some(next) => self.forward(Call { callee: next, ..*call }),
                    None => self.give_up(call.caller, call.cover, call.task.range),
                }
            }
        }
    }

    fn hold(&mut self, run: Run, task: Task, delay: Time) {
        if self.brokers[run.broker].relay.journal.insert((task.trip, task.range), task).is_none() {
            self.agenda.add(delay, Happening::Relay(Step::Journal(run, task)));
        }
    }

    fn cover(&mut self, run: Run, task: Task, plan: Plan, call: Option<Box<Call>>) {
        let Publication { event, origin, .. } = self.publications[task.trip];
        if run.broker != origin && plan.own.is_some_and(|own| self.verdicts.wants(&own, event)) {
            self.ledger.arrive(task.trip, run.broker, task.hops);
        }
        let mut legs = plan.legs;
        legs.retain(|leg| self.verdicts.wants(&leg.summary, event));
        let relay = &mut self.brokers[run.broker].relay;
        relay.begun += 1;
        let cover = relay.begun;
        // One more than there are, so that it ends in the same way if there are none.
        relay.covers.insert(cover, Cover { task, call, open_legs: legs.len() + 1, owed: Vec::new() });
        for leg in legs {
            let task = Task { range: leg.range, hops: task.hops + 1, ..task };
            let mut others = Vec::from_iter(leg.via.iter().rev().map(|contact| contact.id));
            match others.pop() {
                Some(callee) => self.forward(Call { caller: run, cover, task, callee, others }),
                None => self.give_up(run, cover, leg.range),
            }
        }
        self.close_leg(run, cover, Vec::new());
    }

    fn forward(&mut self, call: Call) {
        self.ledger.forward(call.task.trip, call.caller.broker, self.numbers[&call.callee]);
        self.ledger.retries += u64::from(call.task.is_retry);
        self.send(Happening::Relay(Step::Forward(Box::new(call))));
    }

    /// Nobody there took the event. A relay holds it too, in case the origin is gone when the range returns.
    fn give_up(&mut self, run: Run, cover: u64, range: Range) {
        let Cover { task, call, .. } = &self.brokers[run.broker].relay.covers[&cover];
        if call.is_some() && !task.is_retry {
            self.hold(run, Task { range, is_retry: true, ..*task }, RETRY);
        }
        self.close_leg(run, cover, vec![range]);
    }

    fn close_leg(&mut self, run: Run, number: u64, owed: Vec<Range>) {
        let relay = &mut self.brokers[run.broker].relay;
        let cover = relay.covers.get_mut(&number).expect("a cover lasts as long as its run");
        cover.owed.extend(owed);
        cover.open_legs -= 1;
        if cover.open_legs > 0 {
            return;
        }
        let Cover { task, call, owed, .. } = relay.covers.remove(&number).expect("it was there just now");
        match call {
            Some(call) => self.send(Happening::Relay(Step::Reply(call, Reply::Done(owed)))),
            None => {
                relay.journal.remove(&(task.trip, task.range));
                owed.into_iter()
                    .for_each(|range| self.hold(run, Task { range, is_retry: true, ..task }, RETRY));
            }
        }
    }
}
