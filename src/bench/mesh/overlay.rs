//! Kademlia's buckets as they would be if every broker always knew who is up.

use crate::mesh::routing::Id;

/// A broker's id and number.
pub(super) type Node = (Id, usize);

/// By rising ids, so that each range is a slice.
pub(super) struct Overlay(Vec<Node>);

impl Overlay {
    pub(super) fn new(nodes: impl Iterator<Item = Node>) -> Self {
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_unstable();
        Self(nodes)
    }

    pub(super) fn insert(&mut self, node: Node) {
        if let Err(place) = self.0.binary_search(&node) {
            self.0.insert(place, node);
        }
    }

    pub(super) fn remove(&mut self, node: Node) {
        self.0.retain(|other| *other != node);
    }

    pub(super) fn all(&self) -> &[Node] {
        &self.0
    }

    /// The next step towards a broker: the contact in the bucket that it is in.
    pub(super) fn step(&self, from: Node, to: Node) -> Node {
        let mut buckets = buckets(&self.0, from.0);
        let bucket = buckets.find(|bucket| (bucket[0]..=bucket[bucket.len() - 1]).contains(&to));
        nearest(bucket.expect("they are two brokers that are up"), from.0)
    }
}

/// Cuts a range where its ids first differ. The half that is nearer to the key comes first.
fn halves(range: &[Node], key: Id) -> Option<(&[Node], &[Node])> {
    let [(first, _), .., (last, _)] = range else { return None };
    let bit = 1 << (first.0 ^ last.0).ilog2();
    let (zeros, ones) = range.split_at(range.partition_point(|(id, _)| id.0 & bit == 0));
    Some(if key.0 & bit == 0 { (zeros, ones) } else { (ones, zeros) })
}

pub(super) fn nearest(mut range: &[Node], key: Id) -> Node {
    while let Some((near, _)) = halves(range, key) {
        range = near;
    }
    range[0]
}

/// A broker's buckets within a range that it is in, but for the empty ones.
pub(super) fn buckets(mut range: &[Node], id: Id) -> impl Iterator<Item = &[Node]> {
    std::iter::from_fn(move || {
        let (near, far) = halves(range, id)?;
        range = near;
        Some(far)
    })
}
