//! Events that are held in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::store::pack::MOST_MEMBERS;
use crate::store::{Pack, Position, StoredEvent};

/// The latest of the packs that were put on it, up to a size.
pub(super) struct Shelf {
    /// In log order.
    places: VecDeque<Place>,
    bytes: usize,
    most_bytes: usize,
}

struct Place {
    first: Position,
    /// With its size. A place stays when its last event is removed, until it is the first.
    pack: Option<(Arc<Pack>, usize)>,
    /// A bit for each offset whose event is removed.
    removed: u128,
}

const _: () = assert!(MOST_MEMBERS <= u128::BITS as usize);

impl Shelf {
    pub(super) fn new(most_bytes: usize) -> Self {
        Self { places: VecDeque::new(), bytes: 0, most_bytes }
    }

    /// The place that has an event at the position, and that event's bit.
    fn find(&self, position: Position) -> Option<(usize, u128)> {
        let at = self.places.partition_point(|place| place.first <= position).checked_sub(1)?;
        let Place { first, pack, removed } = &self.places[at];
        let bit = pack.as_ref()?.0.positions().contains(&position).then(|| 1 << (position - first))?;
        (removed & bit == 0).then_some((at, bit))
    }

    pub(super) fn get(&self, position: Position) -> Option<StoredEvent> {
        self.places[self.find(position)?.0].pack.as_ref()?.0.event_at(position)
    }

    pub(super) fn put(&mut self, pack: &Arc<Pack>) {
        let size = pack.size();
        self.bytes += size + size_of::<Place>();
        self.places.push_back(Place { first: pack.first, pack: Some((pack.clone(), size)), removed: 0 });
        self.trim();
    }

    pub(super) fn remove(&mut self, position: Position) {
        let Some((at, bit)) = self.find(position) else { return };
        let Place { pack, removed, .. } = &mut self.places[at];
        *removed |= bit;
        if let Some((_, size)) =
            pack.take_if(|(pack, _)| pack.members().len() == removed.count_ones() as usize)
        {
            self.bytes -= size;
            self.trim();
        }
    }

    fn trim(&mut self) {
        while let Some(first) =
            self.places.pop_front_if(|first| first.pack.is_none() || self.bytes > self.most_bytes)
        {
            self.bytes -= first.pack.map_or(0, |(_, size)| size) + size_of::<Place>();
        }
    }
}
