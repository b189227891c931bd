//! How long it takes for a subscription to be in effect at every broker, and to be forgotten by all again.

use super::SECOND;
use super::world::World;
use crate::mesh::routing::{Range, Time};

/// A wait is given up after this.
const LONGEST: Time = 30 * SECOND;

/// One broker after another subscribes to the probe event, and unsubscribes once that is in effect.
pub(super) struct Probes {
    /// They must stay up. The last is the one whose turn it is.
    hosts: Vec<usize>,
    /// Since when it waits, and whether the host is subscribed.
    wait: Option<(Time, bool)>,
    /// The broker that was behind at the last look, and is likeliest to be so again.
    laggard: usize,
    /// The longest waits. None if one was given up.
    pub(super) in_effect: Option<Time>,
    pub(super) shrunk: Option<Time>,
}

impl Probes {
    pub(super) fn new(hosts: Vec<usize>) -> Self {
        Self { hosts, wait: None, laggard: 0, in_effect: Some(0), shrunk: Some(0) }
    }

    pub(super) fn is_done(&self) -> bool {
        self.hosts.is_empty()
    }

    /// To be called at each tick.
    pub(super) fn look(&mut self, world: &mut World<'_>) {
        let (Some(&host), now) = (self.hosts.last(), world.now()) else { return };
        let Some((since, is_subscribed)) = self.wait else {
            world.subscribe(host, world.population.probing(host));
            self.wait = Some((now, true));
            return;
        };
        let is_known = self.all_agree(world, host, is_subscribed);
        if !is_known && now - since < LONGEST {
            return;
        }
        let longest = if is_subscribed { &mut self.in_effect } else { &mut self.shrunk };
        *longest = longest.filter(|_| is_known).map(|longest| longest.max(now - since));
        if is_subscribed {
            world.subscribe(host, world.population.summaries[host].clone());
            self.wait = Some((now, false));
        } else {
            self.hosts.pop();
            self.wait = None;
        }
    }

    /// Whether each broker would send the probe event towards the host, or each would not. One that has no plan
    /// sends nothing amiss.
    fn all_agree(&mut self, world: &mut World<'_>, host: usize, is_wanted: bool) -> bool {
        let (now, range, probe) = (world.now(), Range::only(world.node(host).0), world.population.probe());
        let mut others = (self.laggard..world.brokers.len()).chain(0..self.laggard).filter(|&it| it != host);
        let laggard = others.find(|&broker| {
            let plan = world.brokers[broker].table.as_ref().and_then(|table| table.plan(range, now));
            plan.is_some_and(|plan| {
                plan.legs.iter().any(|leg| world.verdicts.wants(&leg.summary, probe)) != is_wanted
            })
        });
        self.laggard = laggard.unwrap_or(0);
        laggard.is_none()
    }
}
