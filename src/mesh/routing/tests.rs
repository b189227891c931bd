use std::sync::Arc;

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::lift::{Document, Event, Mappings};
use crate::matcher::{SummaryIndex, Wanted};

const LIFE: Time = 600_000;

/// Tables whose calls take no time. Each wants everything.
struct World {
    tables: Vec<Table>,
    down: Vec<Id>,
    now: Time,
}

fn contact(id: Id) -> Contact {
    Contact { id, address: Bytes::new() }
}

impl World {
    fn of(ids: impl IntoIterator<Item = u64>) -> Self {
        let mut world = Self { tables: Vec::new(), down: Vec::new(), now: 1_000_000 };
        ids.into_iter().for_each(|id| world.join(Id(id)));
        world.run(10_000);
        world
    }

    fn join(&mut self, id: Id) {
        let first = self.tables.iter().map(Table::id).find(|id| !self.down.contains(id));
        let mut table =
            Table::new(contact(id), Bytes::new(), LIFE, first.is_some(), Arc::default(), self.now);
        first.into_iter().for_each(|first| table.meet(&contact(first), self.now));
        self.tables.push(table);
    }

    fn up(&mut self, id: Id) -> Option<&mut Table> {
        self.tables.iter_mut().find(|table| table.id() == id && !self.down.contains(&id))
    }

    fn run(&mut self, time: Time) {
        for _ in 0..time / TICK {
            self.now += TICK;
            let now = self.now;
            for id in Vec::from_iter(self.tables.iter().map(Table::id)) {
                for errand in self.up(id).map(|table| table.errands(now)).unwrap_or_default() {
                    match errand {
                        Errand::Nudge(to) => self.up(to.id).into_iter().for_each(|table| table.nudged(id)),
                        Errand::Ask(to, hello) => {
                            let handed = hello.receipt();
                            let report = self.up(to.id).and_then(|table| table.answer(hello, now));
                            self.up(id).unwrap().hear(to.id, &handed, report, now);
                        }
                    }
                }
            }
        }
    }

    /// Who gets an event, and the ranges that are owed it. None if the broker takes no part.
    fn cover(&mut self, by: Id, range: Range) -> Option<(Vec<Id>, Vec<Range>)> {
        let now = self.now;
        let Plan { own, legs } = self.up(by)?.plan(range, now)?;
        let (mut got, mut owed) = (Vec::from_iter(own.map(|_| by)), Vec::new());
        for leg in legs.iter().filter(|leg| !leg.summary.is_empty()) {
            let covered = leg.via.iter().find_map(|via| self.cover(via.id, leg.range));
            let (more, absent) = covered.unwrap_or((Vec::new(), vec![leg.range]));
            got.extend(more);
            owed.extend(absent);
        }
        Some((got, owed))
    }

    /// Each broker gets it or is owed it, once. Gives those who are owed it.
    fn check(&mut self, origin: Id) -> Vec<Id> {
        let (got, owed) = self.cover(origin, Range::ALL).expect("the origin is current");
        let ids = self.tables.iter().map(Table::id);
        for id in ids.clone() {
            let times =
                got.iter().filter(|got| **got == id).count() + owed.iter().filter(|it| it.has(id)).count();
            assert_eq!(times, 1, "{id:?} from {origin:?}");
        }
        ids.filter(|id| !got.contains(id)).collect()
    }
}

#[test]
fn brokers_that_join_at_once_are_each_covered_once_and_the_absent_stay_owed() {
    for seed in 0..6 {
        let mut rng = StdRng::seed_from_u64(seed);
        let ids = Vec::from_iter((0..10 + 10 * seed).map(|_| Id(rng.random())));
        let mut world = World::of(ids.iter().map(|id| id.0));
        ids.iter().for_each(|id| assert_eq!(world.check(*id), [], "seed {seed}"));

        world.down = ids[..ids.len() / 3].to_vec();
        let newcomer = Id(world.down[1].0 ^ 1 << 20);
        world.join(newcomer);
        world.run(10_000);
        for origin in [newcomer, ids[ids.len() - 1]] {
            assert_eq!(world.check(origin), world.down, "seed {seed}");
        }
    }
}

#[test]
fn a_newcomer_does_not_stand_in_for_many_who_are_all_away() {
    let (origin, crowd) = (Id(u64::MAX), Vec::from_iter((1..=12).map(|at| Id(at << 56))));
    let mut world = World::of([origin.0, origin.0 - 1].into_iter().chain(crowd.iter().map(|id| id.0)));
    world.down.clone_from(&crowd);
    world.join(Id(1));
    world.run(10_000);
    assert_eq!(world.check(origin).len(), crowd.len() + 1);
    assert!(world.cover(Id(1), Range::ALL).is_none());
    world.down.clear();
    world.run(20_000);
    assert_eq!((world.check(origin), world.check(Id(1))), (vec![], vec![]));
}

#[test]
fn an_absent_broker_is_forgotten_after_its_life_and_not_before() {
    let mut world = World::of([1 << 63, 1 << 62, 0]);
    world.down.push(Id(0));
    world.run(LIFE - 1000);
    assert_eq!(world.check(Id(1 << 63)), [Id(0)]);
    world.run(STALE + 2000);
    assert_eq!(world.cover(Id(1 << 63), Range::ALL).unwrap().1, []);
}

#[test]
fn a_range_is_read_as_it_is_shown() {
    for bits in ["", "0", "1", "0110", &"01".repeat(32)] {
        assert_eq!(Range::parse(bits).unwrap().to_string(), bits);
    }
    assert_eq!([Range::parse("+1"), Range::parse("2"), Range::parse(&"0".repeat(65))], [None; 3]);
}

#[test]
fn a_broker_that_leaves_with_a_shorter_life_does_not_leave_its_side_in_doubt() {
    let side = Vec::from_iter((1..=FEW as u64 + 1).map(|at| at << 56));
    let mut world = World::of(side.iter().copied().chain([u64::MAX]));
    let (leaving, now) = (Id(side[0]), world.now);
    let table = world.up(leaving).unwrap();
    table.life = 1000;
    table.set_address(Bytes::from("elsewhere"), now);
    world.run(2000);
    world.down.push(leaving);
    world.run(20_000);
    assert_eq!(world.check(Id(side[1])), [leaving]);
}

/// Every later version must read it. Broker 0 has nine others in one range and one in another, each wanting its own topic.
#[test]
fn a_stored_table_of_the_first_format_routes_as_it_did() {
    let stored = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mesh-1/table")).unwrap();
    let mut table = Table::new(contact(Id(0)), Bytes::new(), LIFE, true, Arc::default(), 1_000_000);
    table.restore(postcard::from_bytes(&stored[1..]).unwrap(), 1_000_000);
    let (legs, mut index) = (table.legs(Range::ALL, 1_000_000), SummaryIndex::default());
    legs.iter().for_each(|leg| index.insert(&leg.summary));
    let ranges_wanting = |topic: &str| {
        let (mut event, mut wanted) = (Event::default(), Wanted::default());
        event.adopt(&Mappings::default(), &Document::new("{}").topic(topic), None).unwrap();
        index.matches(&mut event, &mut wanted);
        Vec::from_iter(legs.iter().filter(|leg| wanted.by(&leg.summary)).map(|leg| leg.range.to_string()))
    };
    assert_eq!(["/1", "/2", "/10", "/11"].map(ranges_wanting), [vec!["01"], vec!["1"], vec!["1"], vec![]]);
    assert_eq!((stored[0], table.records().count(), table.contacts().count() > 2), (1, 2, true));
}
