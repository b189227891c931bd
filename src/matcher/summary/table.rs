//! A summary while it is worked on: its sites and keys each once, and its entries as rows of their numbers.

use super::value::Value;
use crate::graph::{GraphName, OwnedTerm};
use crate::matcher::key::Anchor;
use crate::matcher::scale::Scale;

/// The most keys in an entry.
pub(super) const MOST_KEYS: usize = 8;

pub(super) type Step = (GraphName, OwnedTerm);

/// Where keys look. A path of no steps is at a subject of the default graph.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Site {
    pub(super) anchor: Anchor,
    pub(super) steps: Vec<Step>,
    /// Given if its values are ranges. [`Scale::Longitude`] stands for boxes, which have latitudes too.
    pub(super) scale: Option<Scale>,
}

impl Site {
    pub(super) fn start(anchor: Anchor) -> Self {
        Self { anchor, steps: Vec::new(), scale: None }
    }

    /// The site of its first steps, unless that is none of them.
    pub(super) fn cut(&self, length: usize) -> Option<Self> {
        (length > 0).then(|| Self { steps: self.steps[..length].to_vec(), ..Self::start(self.anchor) })
    }

    /// The scale of each interval of a value here.
    pub(super) fn scales(&self) -> impl Iterator<Item = Scale> + use<> {
        self.scale.into_iter().chain((self.scale == Some(Scale::Longitude)).then_some(Scale::Latitude))
    }
}

/// A key with its site spelled out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Clause {
    pub(super) site: Site,
    pub(super) value: Value,
}

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) site: u32,
    pub(super) value: Value,
}

/// The numbers of an entry's keys, and then [`Row::NONE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Row(pub(super) [u32; MOST_KEYS]);

impl Row {
    pub(super) const NONE: u32 = u32::MAX;
    /// Every event has all its keys.
    pub(super) const EMPTY: Self = Self([Self::NONE; MOST_KEYS]);

    #[inline]
    pub(super) fn keys(&self) -> impl Iterator<Item = usize> + Clone {
        self.0.iter().take_while(|&&key| key != Self::NONE).map(|&key| key as usize)
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.iter().filter(|&&key| key != Self::NONE).count()
    }

    /// Also sorts it, and leaves out gaps and repeats.
    #[inline]
    fn renumber(&mut self, numbers: &[u32]) {
        let (mut new, mut len) = (Self::EMPTY, 0);
        for &old in self.0.iter().filter(|&&old| old != Self::NONE) {
            let key = numbers[old as usize];
            if !new.0[..len].contains(&key) {
                let mut at = len;
                while at > 0 && new.0[at - 1] > key {
                    new.0[at] = new.0[at - 1];
                    at -= 1;
                }
                (new.0[at], len) = (key, len + 1);
            }
        }
        *self = new;
    }
}

#[derive(Debug, Default)]
pub(super) struct Table {
    pub(super) sites: Vec<Site>,
    pub(super) keys: Vec<Key>,
    pub(super) rows: Vec<Row>,
    /// About how many bytes of keys have come since it was tidy.
    pub(super) added: usize,
}

impl Table {
    /// Keys past [`MOST_KEYS`] are left out.
    pub(super) fn push(&mut self, clauses: impl IntoIterator<Item = Clause>) {
        let mut row = Row::EMPTY;
        for (key, Clause { site, value }) in row.0.iter_mut().zip(clauses) {
            let path: usize = site.steps.iter().map(|(_, property)| property.as_term().text.len()).sum();
            self.added += size_of::<Clause>() + path + value.bytes().len();
            *key = self.keys.len() as u32;
            self.keys.push(Key { site: self.sites.len() as u32, value });
            self.sites.push(site);
        }
        self.added += size_of::<Row>();
        self.rows.push(row);
    }

    pub(super) fn append(&mut self, other: Self) {
        let (sites, keys) = (self.sites.len() as u32, self.keys.len() as u32);
        self.added += other.keys.iter().map(|key| size_of::<Key>() + key.value.bytes().len()).sum::<usize>();
        self.added += size_of_val(&other.rows[..]);
        self.sites.extend(other.sites);
        self.keys.extend(other.keys.into_iter().map(|key| Key { site: key.site + sites, ..key }));
        self.rows.extend(other.rows.iter().map(|row| Row(row.0.map(|key| key.saturating_add(keys)))));
    }

    /// How many rows have each key.
    pub(super) fn uses(&self) -> Vec<u32> {
        let mut uses = vec![0; self.keys.len()];
        for row in &self.rows {
            row.0.iter().filter(|&&key| key != Row::NONE).for_each(|&key| uses[key as usize] += 1);
        }
        uses
    }

    /// Puts it in its one form: all is sorted, used, and there once. Rows may come with gaps.
    pub(super) fn tidy(&mut self) {
        let numbers = sort_distinct(&mut self.sites);
        self.keys.iter_mut().for_each(|key| key.site = numbers[key.site as usize]);
        let numbers = sort_distinct(&mut self.keys);
        self.rows.iter_mut().for_each(|row| row.renumber(&numbers));
        self.rows.sort_unstable();
        self.rows.dedup();
        self.drop_subsumed();
        retain_used(&mut self.keys, &mut self.rows, |row| &mut row.0);
        retain_used(&mut self.sites, &mut self.keys, |key| std::slice::from_mut(&mut key.site));
        self.added = 0;
    }
}

/// Drops the items whose `numbers` no user has, and gives the users the new numbers of the rest.
fn retain_used<T, U>(items: &mut Vec<T>, users: &mut [U], numbers: impl Fn(&mut U) -> &mut [u32]) {
    let mut each = |visit: &mut dyn FnMut(&mut u32)| {
        users.iter_mut().flat_map(&numbers).filter(|number| **number != Row::NONE).for_each(visit);
    };
    let (mut places, mut count) = (vec![Row::NONE; items.len()], 0);
    each(&mut |number| places[*number as usize] = 0);
    for place in places.iter_mut().filter(|place| **place != Row::NONE) {
        (*place, count) = (count, count + 1);
    }
    if count as usize != items.len() {
        each(&mut |number| *number = places[*number as usize]);
        let mut places = places.iter();
        items.retain(|_| places.next() != Some(&Row::NONE));
    }
}

/// Gives the new place of each item. Most come in sorted runs, which a stable sort merges.
fn sort_distinct<T: Ord>(items: &mut Vec<T>) -> Vec<u32> {
    let mut order: Vec<u32> = (0..items.len() as u32).collect();
    order.sort_by(|&a, &b| items[a as usize].cmp(&items[b as usize]));
    let mut numbers = vec![0; items.len()];
    let mut old: Vec<_> = items.drain(..).map(Some).collect();
    for at in order {
        let item = old[at as usize].take();
        if items.last() != item.as_ref() {
            items.extend(item);
        }
        numbers[at as usize] = items.len() as u32 - 1;
    }
    numbers
}
