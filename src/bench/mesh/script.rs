//! What befalls a mesh in one run, and the figures that come of it.

use super::ledger::{Ledger, Spread};
use super::probe::Probes;
use super::relay::{Losses, RETRY};
use super::rivals::Rival;
use super::world::World;
use super::{PROMISE, Population, SECOND, Setting};
use crate::mesh::routing::{TICK, Table, Time};

/// How long events are published for. Where nothing changes, two rounds of upkeep show all that there is.
const CALM: Time = 4 * SECOND;
const STORM: Time = 20 * SECOND;
/// The least and the most milliseconds that a broker is down for, if it returns.
const ABSENCE: (usize, usize) = (1000, 15_000);
/// How long deliveries are waited for once the last broker is back.
const GRACE: Time = 60 * SECOND;
/// No record ends within a run.
const LIFE: Time = 3600 * SECOND;
const PROBES: usize = 3;

enum Action {
    Publish(usize),
    Kill(usize),
    Restart(usize),
    Join { newcomer: usize, through: usize },
    EndWindow,
}

/// The figures of one scheme of routing.
pub(super) struct Row {
    pub(super) scheme: &'static str,
    pub(super) ledger: Ledger,
    pub(super) losses: Losses,
    pub(super) bytes: Spread,
    pub(super) contacts: Spread,
    /// Only the mesh's own has these.
    pub(super) tables: Option<Tables>,
}

/// What it takes to keep the tables.
pub(super) struct Tables {
    pub(super) most_summary_bytes: usize,
    /// For each broker and second.
    pub(super) messages: f64,
    pub(super) bytes: f64,
    pub(super) in_effect: Option<Time>,
    pub(super) shrunk: Option<Time>,
}

pub(crate) struct Outcome {
    pub(super) setting: Setting,
    /// The trips of the events that some brokers want, but under 1% of them.
    pub(super) rare: Vec<usize>,
    /// The mesh's, flooding's, and then the others.
    pub(super) rows: Vec<Row>,
}

pub(crate) fn simulate(population: &Population, setting: Setting) -> Outcome {
    let brokers = setting.brokers + setting.newcomers();
    let mut world = World::new(population, setting.seed, brokers, LIFE);
    world.found(setting.brokers);
    world.run_for(PROMISE);
    world.survey();

    let is_calm = setting.deaths() == 0;
    let window = if is_calm { CALM } else { STORM };
    let (actions, steady) = script(&mut world, setting, window);
    let hosts = Vec::from_iter((0..PROBES).map(|_| world.random.pick(&steady)));
    // In a calm, the probes come after the window, so that its upkeep is that of a mesh at rest.
    let (mut probes, later) =
        if is_calm { (Probes::new(Vec::new()), Some(hosts)) } else { (Probes::new(hosts), None) };
    let mut ledgers = Rival::ALL.map(|_| Ledger::new(brokers));
    let (start, before) = (world.now(), world.upkeep);
    let mut after = before;
    for (time, action) in actions {
        let span = start + time - world.now();
        pass(&mut world, &mut probes, span);
        match action {
            Action::Publish(event) => {
                let origin = world.any_up();
                world.publish(event, origin);
                for (rival, ledger) in Rival::ALL.into_iter().zip(&mut ledgers) {
                    rival.publish(&world, event, origin, ledger);
                }
            }
            Action::Kill(broker) => world.kill(broker),
            Action::Restart(broker) => world.start(broker, &[]),
            Action::Join { newcomer, through } => world.start(newcomer, &[through]),
            Action::EndWindow => after = world.upkeep,
        }
    }
    let mut probes = later.map_or(probes, Probes::new);
    let end = world.now() + GRACE;
    while !probes.is_done() || (world.losses(&world.ledger).lost > 0 && world.now() < end) {
        pass(&mut world, &mut probes, SECOND);
    }
    // The second of two holders may yet send its copy.
    if world.owed() > 0 {
        world.run_for(RETRY + SECOND);
    }
    world.survey();

    let rate = |count: u64| count as f64 / setting.brokers as f64 / (window / SECOND) as f64;
    let tables = Tables {
        most_summary_bytes: world.verdicts.most_bytes,
        messages: rate(after.messages - before.messages),
        bytes: rate(after.bytes - before.bytes),
        in_effect: probes.in_effect,
        shrunk: probes.shrunk,
    };
    outcome(world, setting, tables, ledgers)
}

/// The actions by their times from the start of the window, and the brokers that never die.
fn script(world: &mut World<'_>, setting: Setting, window: Time) -> (Vec<(Time, Action)>, Vec<usize>) {
    let (random, window_span) = (&mut world.random, window as usize);
    let publish = |event| ((event * window_span / setting.events) as Time, Action::Publish(event));
    let mut actions = Vec::from_iter((0..setting.events).map(publish).chain([(window, Action::EndWindow)]));
    let mut steady = Vec::from_iter(0..setting.brokers);
    for death in 0..setting.deaths() {
        let (broker, time) = (steady.swap_remove(random.below(steady.len())), random.below(window_span));
        actions.push((time as Time, Action::Kill(broker)));
        if death >= setting.deaths_for_good() {
            actions.push(((time + random.between(ABSENCE.0, ABSENCE.1)) as Time, Action::Restart(broker)));
        }
    }
    for newcomer in (setting.brokers..).take(setting.newcomers()) {
        actions.push((
            random.below(window_span) as Time,
            Action::Join { newcomer, through: random.pick(&steady) },
        ));
    }
    actions.sort_by_key(|&(time, _)| time);
    (actions, steady)
}

fn pass(world: &mut World<'_>, probes: &mut Probes, span: Time) {
    let end = world.now() + span;
    while world.now() < end {
        world.run_for((TICK - world.now() % TICK).min(end - world.now()));
        if world.now() % TICK == 0 {
            probes.look(world);
        }
    }
}

fn outcome(world: World<'_>, setting: Setting, tables: Tables, ledgers: [Ledger; 3]) -> Outcome {
    let is_rare = |&trip: &usize| {
        let wanting = world.ledger.trips[trip].wanting().count();
        wanting > 0 && wanting * 100 < setting.brokers
    };
    let rare = (0..world.ledger.trips.len()).filter(is_rare).collect();
    let rival = |(rival, ledger): (Rival, Ledger)| {
        let (bytes, contacts) = rival.state(&world);
        Row { scheme: rival.name(), losses: world.losses(&ledger), ledger, bytes, contacts, tables: None }
    };
    let mut rows = Vec::from_iter(Rival::ALL.into_iter().zip(ledgers).map(rival));
    let (bytes, losses) = (world.tables().map(Table::bytes).collect(), world.losses(&world.ledger));
    let contacts = world.tables().map(|table| table.contacts().count()).collect();
    rows.insert(
        0,
        Row { scheme: "mesh", ledger: world.ledger, losses, bytes, contacts, tables: Some(tables) },
    );
    Outcome { setting, rare, rows }
}
