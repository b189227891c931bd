//! The routing code's promises, on small meshes. `TRIPLEWIRE_SEEDS=0..500` tries more of them.

use std::ops::Range;

use super::overlay::{self, Overlay};
use super::probe::Probes;
use super::world::World;
use super::{PROMISE, Population, SECOND, Setting, simulate};
use crate::matcher::Summary;
use crate::mesh::routing::{self, Id, TICK, Time};
use crate::workload::random::{Random, Stream};

const EVENTS: usize = 40;
const HOUR: Time = 3600 * SECOND;
/// Each broker wants about one event, so a summary that is out of date loses it.
const SETTING: Setting = Setting {
    seed: 1,
    brokers: 48,
    churn: 0.0,
    subscriptions: 1,
    events: EVENTS,
    match_rate: 1.0 / EVENTS as f64,
};

/// Runs a story for some seeds, on meshes of all sizes in a range.
fn for_seeds(usual: u64, sizes: Range<usize>, life: Time, story: impl Fn(&mut World<'_>, u64)) {
    let given = std::env::var("TRIPLEWIRE_SEEDS").ok().map(|range| {
        let (start, end) = range.split_once("..").expect("TRIPLEWIRE_SEEDS is a range, such as 0..500");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let population = Population::new(&[SETTING]).unwrap();
    for seed in given.unwrap_or(0..usual) {
        let brokers = sizes.start + Random::new(seed, Stream::Mesh, 1).below(sizes.len());
        story(&mut World::new(&population, seed, brokers, life), seed);
    }
}

impl World<'_> {
    fn settled(&mut self, founders: usize) {
        self.found(founders);
        self.run_for(PROMISE);
    }

    /// Every event once, from anywhere, over a span.
    fn publish_all(&mut self, span: Time) {
        for event in 0..EVENTS {
            let origin = self.any_up();
            self.publish(event, origin);
            self.run_for(span / EVENTS as Time);
        }
    }

    /// Each at a time of its own within a second. They are those that have run before.
    fn restart_all(&mut self) {
        let is_down = |&broker: &usize| !self.is_up(broker) && self.brokers[broker].since.is_some();
        let down = Vec::from_iter((0..self.brokers.len()).filter(is_down));
        for &broker in &down {
            self.start(broker, &[]);
            self.run_for(SECOND / down.len() as Time);
        }
    }

    #[track_caller]
    fn delivers_all(&mut self, seed: u64) {
        let end = self.now() + 60 * SECOND;
        while self.owed() > 0 && self.now() < end {
            self.run_for(TICK);
        }
        let (losses, owed) = (self.losses(&self.ledger), self.owed());
        assert!(
            losses.due > 0 && losses.lost + losses.lost_with_origin == 0 && owed == 0,
            "seed {seed}, {} brokers: {losses:?}, {owed} owed",
            self.brokers.len()
        );
    }
}

#[test]
fn without_churn_each_delivery_is_made_once() {
    for_seeds(8, 2..48, HOUR, |world, seed| {
        world.settled(world.brokers.len());
        world.publish_all(SECOND);
        world.delivers_all(seed);
        assert_eq!((world.ledger.repeats, world.ledger.retries), (0, 0), "seed {seed}");
    });
}

#[test]
fn many_can_join_at_once_through_one() {
    for_seeds(6, 2..48, HOUR, |world, seed| {
        world.start(0, &[]);
        (1..world.brokers.len()).for_each(|broker| world.start(broker, &[0]));
        world.run_for(PROMISE);
        world.publish_all(SECOND / 5);
        world.delivers_all(seed);
        assert_eq!(world.ledger.repeats, 0, "seed {seed}");
    });
}

#[test]
fn nothing_is_lost_while_brokers_die_and_return() {
    for_seeds(4, 3..32, HOUR, |world, seed| {
        world.settled(world.brokers.len());
        for _ in 0..20 {
            let broker = world.random.below(world.brokers.len());
            if !world.is_up(broker) {
                world.start(broker, &[]);
            } else if world.up.all().len() > 1 {
                world.kill(broker);
            }
            world.publish_all(EVENTS as Time);
            world.run_for(SECOND / 2);
        }
        world.restart_all();
        world.delivers_all(seed);
    });
}

#[test]
fn nothing_is_lost_while_most_are_down() {
    for_seeds(5, 4..40, HOUR, |world, seed| {
        world.settled(world.brokers.len());
        world.publish_all(SECOND / 5);
        (world.brokers.len().div_ceil(5)..world.brokers.len()).for_each(|broker| world.kill(broker));
        world.publish_all(20 * SECOND);
        world.restart_all();
        world.publish_all(2 * SECOND);
        world.delivers_all(seed);
    });
}

#[test]
fn nothing_is_lost_when_all_restart_together() {
    for_seeds(5, 2..40, HOUR, |world, seed| {
        world.settled(world.brokers.len());
        world.publish_all(SECOND / 5);
        (0..world.brokers.len()).for_each(|broker| world.kill(broker));
        world.run_for(20 * SECOND);
        world.restart_all();
        world.publish_all(2 * SECOND);
        world.delivers_all(seed);
    });
}

#[test]
fn a_newcomer_hides_none_of_its_absent_neighbours() {
    for_seeds(5, 6..40, HOUR, |world, seed| {
        let newcomer = world.brokers.len() - 1;
        world.settled(newcomer);
        let mut others = Vec::from_iter(0..newcomer);
        others.sort_by_key(|&broker| world.node(broker).0.0 ^ world.node(newcomer).0.0);
        let absent = world.random.between(1, newcomer - 1);
        others[..absent].iter().for_each(|&broker| world.kill(broker));
        world.start(newcomer, &[others[newcomer - 1]]);
        world.publish_all(PROMISE);
        (0..EVENTS).for_each(|event| world.publish(event, newcomer));
        world.publish_all(2 * SECOND);
        world.restart_all();
        world.publish_all(2 * SECOND);
        world.delivers_all(seed);
    });
}

#[test]
fn newcomers_are_served_while_others_die_and_return() {
    for_seeds(4, 12..48, HOUR, |world, seed| {
        let founders = world.brokers.len() - 8;
        world.settled(founders);
        for newcomer in founders..founders + 20 {
            let broker = world.random.between(1, founders - 1);
            if world.is_up(broker) {
                world.kill(broker)
            } else {
                world.start(broker, &[])
            }
            if newcomer < world.brokers.len() {
                world.start(newcomer, &[0]);
            }
            world.publish_all(SECOND);
        }
        world.restart_all();
        world.delivers_all(seed);
    });
}

#[test]
fn a_run_with_heavy_churn_loses_nothing_whose_origin_is_up() {
    for_seeds(3, 10..44, HOUR, |world, seed| {
        let setting = Setting { seed, brokers: world.brokers.len(), churn: 0.6, ..SETTING };
        let losses = simulate(world.population, setting).rows[0].losses;
        assert!(losses.due > 0 && losses.lost == 0, "seed {seed}: {losses:?}");
    });
}

#[test]
fn a_subscription_spreads_in_time_and_summaries_shrink_after_it() {
    for_seeds(4, 2..48, HOUR, |world, seed| {
        world.settled(world.brokers.len());
        let mut probes = Probes::new(vec![world.any_up()]);
        while !probes.is_done() {
            probes.look(world);
            world.run_for(TICK);
        }
        let waits = [probes.in_effect, probes.shrunk];
        assert!(waits.iter().all(|wait| wait.is_some_and(|it| it <= PROMISE)), "seed {seed}: {waits:?}");

        (0..world.brokers.len()).for_each(|broker| world.subscribe(broker, Summary::default()));
        world.run_for(5 * SECOND);
        let mut legs = world.tables().flat_map(|table| table.legs(routing::Range::ALL, world.now()));
        assert!(legs.all(|leg| leg.summary.is_empty()), "seed {seed}");
    });
}

#[test]
fn brokers_that_never_return_are_owed_nothing_once_their_records_end() {
    for_seeds(3, 6..32, 5 * SECOND, |world, seed| {
        world.settled(world.brokers.len());
        (world.brokers.len() / 2..world.brokers.len()).for_each(|broker| world.kill(broker));
        world.publish_all(20 * SECOND);
        world.delivers_all(seed);
    });
}

#[test]
fn a_summary_that_misses_a_match_shows_as_a_loss() {
    for_seeds(1, 4..5, HOUR, |world, _| {
        world.subscribe(1, Summary::default());
        world.settled(4);
        (0..EVENTS).for_each(|event| world.publish(event, 0));
        world.run_for(SECOND);
        let wanted = world.population.wanted_by.iter().filter(|brokers| brokers.contains(&1)).count();
        assert!(wanted > 0);
        assert_eq!(world.losses(&world.ledger).lost, wanted as u64);
    });
}

#[test]
fn the_rivals_lose_only_what_comes_while_a_broker_is_down() {
    let calm = Setting { brokers: 20, ..SETTING };
    let stormy = Setting { churn: 0.9, ..calm };
    let population = Population::new(&[calm, stormy]).unwrap();
    assert!(simulate(&population, calm).rows.iter().all(|row| row.losses.due >= 20 && row.losses.lost == 0));
    let lost = Vec::from_iter(simulate(&population, stormy).rows.iter().map(|row| row.losses.lost));
    assert!(lost[0] == 0 && lost[1] > 0 && lost[2..] == [lost[1]; 2], "{lost:?}");
}

#[test]
fn the_overlay_agrees_with_a_scan() {
    let mut random = Random::new(1, Stream::Mesh, 0);
    for size in 1..60 {
        let up = Overlay::new((0..size).map(|broker| (Id(random.bits()), broker)));
        let (key, from) = (Id(random.bits()), random.pick(up.all()));
        let root = overlay::nearest(up.all(), key);
        assert_eq!(Some(&root), up.all().iter().min_by_key(|(id, _)| id.0 ^ key.0));
        if from != root {
            let bucket = up.all().iter().filter(|(id, _)| from.0.depth_of(*id) == from.0.depth_of(root.0));
            assert_eq!(Some(&up.step(from, root)), bucket.min_by_key(|(id, _)| id.0 ^ from.0.0));
        }
    }
}
