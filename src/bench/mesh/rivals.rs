//! Other ways to route, on the same ids. Their overlay and their trees are mended at once and for nothing, and an
//! event takes no time. They keep nothing for a broker that is down.

use foldhash::HashMap;

use super::ledger::{Ledger, Spread};
use super::overlay::{self, Node, Overlay};
use super::topics;
use super::world::{ADDRESS, World};
use crate::mesh::routing::{Contact, Id};

/// A topic's key and a child's id.
const LINK_BYTES: usize = 2 * size_of::<Id>();

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rival {
    /// Down the buckets to every broker, once.
    Flooding,
    /// A rendezvous tree for the one topic that all readings are published to.
    OneTree,
    /// A rendezvous tree for each of the [finest topics](topics).
    Trees,
}

impl Rival {
    pub(super) const ALL: [Self; 3] = [Self::Flooding, Self::OneTree, Self::Trees];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Flooding => "flooding",
            Self::OneTree => "one-tree",
            Self::Trees => "trees",
        }
    }

    pub(super) fn publish(self, world: &World<'_>, event: usize, origin: usize, ledger: &mut Ledger) {
        let trip = ledger.open(&world.population.wanted_by[event]);
        if self == Self::Flooding {
            return flood(world.up.all(), world.node(origin), 0, trip, ledger);
        }
        let one = [topics::key("readings")];
        let keys = if self == Self::OneTree { &one[..] } else { &world.population.topics.of_event[event] };
        for &key in keys {
            // As in Scribe, the publisher knows the root's address.
            let (_, root) = overlay::nearest(world.up.all(), key);
            if root != origin {
                ledger.forward(trip, origin, root);
            }
            let members = self.members(world, key);
            let depths = tree(&world.up, key, &members, |parent, child| ledger.forward(trip, parent, child));
            for (_, member) in members {
                let hops = if member == origin { 0 } else { depths[&member] + usize::from(root != origin) };
                ledger.arrive(trip, member, hops);
            }
        }
    }

    fn members(self, world: &World<'_>, key: Id) -> Vec<Node> {
        if self == Self::OneTree {
            return world.up.all().to_vec();
        }
        let members = world.population.topics.members.get(&key).into_iter().flatten();
        members.filter(|&&broker| world.is_up(broker)).map(|&broker| world.node(broker)).collect()
    }

    /// The bytes and the contacts of each broker that is up, with one contact for each bucket.
    pub(super) fn state(self, world: &World<'_>) -> (Spread, Spread) {
        let keys = match self {
            Self::Flooding => Vec::new(),
            Self::OneTree => vec![topics::key("readings")],
            Self::Trees => world.population.topics.members.keys().copied().collect(),
        };
        let mut links = vec![0; world.brokers.len()];
        for key in keys {
            tree(&world.up, key, &self.members(world, key), |parent, _| links[parent] += 1);
        }
        let (mut bytes, mut contacts) = (Spread::default(), Spread::default());
        for &(id, broker) in world.up.all() {
            let count = overlay::buckets(world.up.all(), id).count();
            contacts.add(count);
            bytes.add(count * (size_of::<Contact>() + ADDRESS.len()) + links[broker] * LINK_BYTES);
        }
        (bytes, contacts)
    }
}

fn flood(range: &[Node], (id, broker): Node, hops: usize, trip: usize, ledger: &mut Ledger) {
    ledger.arrive(trip, broker, hops);
    for bucket in overlay::buckets(range, id) {
        let next = overlay::nearest(bucket, id);
        ledger.forward(trip, broker, next.1);
        flood(bucket, next, hops + 1, trip, ledger);
    }
}

/// Joins the members' routes to the broker that is nearest to the key. Gives the depth of each broker in the tree.
fn tree(
    up: &Overlay,
    key: Id,
    members: &[Node],
    mut link: impl FnMut(usize, usize),
) -> HashMap<usize, usize> {
    let root = overlay::nearest(up.all(), key);
    let (mut depths, mut route) = (HashMap::from_iter([(root.1, 0)]), Vec::new());
    for mut node in members.iter().copied() {
        while !depths.contains_key(&node.1) {
            route.push(node.1);
            node = up.step(node, root);
        }
        let mut parent = node.1;
        while let Some(child) = route.pop() {
            link(parent, child);
            depths.insert(child, depths[&parent] + 1);
            parent = child;
        }
    }
    depths
}
