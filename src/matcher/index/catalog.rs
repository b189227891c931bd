//! The paths and keys of all patterns, each once and under a number.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::entry::{Entry, Guard};
use super::gates::{Gates, Mask, UNGATED};
use super::probe::{Fragment, Probe, TopicShape};
use super::slab::Shared;
use super::symbols::{Symbol, Symbols, UNKNOWN};
use crate::graph::{GraphName, Term, vocab};
use crate::matcher::key::{self, Anchor, Fact, Keys};
use crate::matcher::scale::Scale;
use crate::ontology::Ontology;

pub(super) type PathId = u32;
pub(super) type KeyId = u32;

/// The most keys that a pattern is filed under at once.
const MAX_KEYS: usize = 12;

/// A path's last step. The paths of no steps have the numbers of their [`Anchor`]s.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Link {
    parent: PathId,
    graph: GraphName,
    property: Symbol,
}

/// What there is to do at the end of a path.
#[derive(Default)]
pub(super) struct PathEnd {
    pub(super) probes: SmallVec<[LiveProbe; 1]>,
    /// How many longer paths go on in each graph.
    pub(super) children: [u32; 3],
    /// The gates of the entries that have a key here or further on.
    pub(super) gates: Mask,
    length: u8,
}

#[derive(Clone, Copy)]
pub(super) struct LiveProbe {
    pub(super) probe: Probe,
    /// The key of a probe that has one reading only.
    pub(super) only_key: KeyId,
    keys: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    path: PathId,
    probe: Probe,
    reading: u32,
}

pub(super) struct Catalog {
    links: Shared<Link>,
    ends: Vec<PathEnd>,
    keys: Shared<Key>,
    pub(super) gates: Gates,
}

impl Default for Catalog {
    fn default() -> Self {
        let mut catalog = Self {
            links: Shared::default(),
            ends: Vec::new(),
            keys: Shared::default(),
            gates: Gates::default(),
        };
        for anchor in [Anchor::Home, Anchor::Anywhere, Anchor::Root] {
            catalog.links.hold(Link {
                parent: anchor as PathId,
                graph: GraphName::Default,
                property: UNKNOWN,
            });
            catalog.ends.push(PathEnd::default());
        }
        catalog
    }
}

/// The number under which an event's values at the end of a path are kept for guards.
#[inline]
pub(super) fn dimension(path: PathId, scale: Scale) -> u32 {
    path * 3 + scale as u32
}

impl Catalog {
    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.gates.is_empty() && self.ends.iter().all(PathEnd::is_idle)
    }

    pub(super) fn key_bound(&self) -> usize {
        self.keys.bound()
    }

    #[inline]
    pub(super) fn end(&self, path: PathId) -> &PathEnd {
        &self.ends[path as usize]
    }

    #[inline]
    pub(super) fn child(&self, parent: PathId, graph: GraphName, property: Symbol) -> Option<PathId> {
        self.links.find(&Link { parent, graph, property })
    }

    #[inline]
    pub(super) fn key(&self, path: PathId, probe: Probe, reading: u32) -> Option<KeyId> {
        self.keys.find(&Key { path, probe, reading })
    }

    /// An entry for each combination, with no query yet. Each holds its keys until [`Catalog::release`].
    pub(super) fn hold(&mut self, found: &Keys, symbols: &mut Symbols, ontology: &Ontology) -> Vec<Entry> {
        let mut paths = Vec::with_capacity(found.paths.len());
        for path in &found.paths {
            paths.push(match path {
                key::Path::Start(anchor) => {
                    self.links.hold_again(*anchor as PathId);
                    *anchor as PathId
                }
                key::Path::Step { parent, graph, property } => {
                    let property = symbols.hold(property.as_term());
                    self.hold_link(Link { parent: paths[*parent], graph: *graph, property }, symbols)
                }
            });
        }
        let keys: Vec<_> =
            found.keys.iter().map(|key| self.hold_key(paths[key.path], &key.fact, symbols)).collect();
        let odds: Vec<_> = keys.iter().map(|&key| self.odds(key, symbols, ontology)).collect();

        let mut entries: Vec<_> = found.combinations.iter().map(|c| self.entry(c, &keys, &odds)).collect();
        entries.sort_unstable_by(|a, b| a.keys.cmp(&b.keys));
        entries.dedup();
        entries.iter().flat_map(|entry| &entry.keys).for_each(|&key| self.keys.hold_again(key));
        entries.iter().for_each(|entry| self.mark(entry, symbols, ontology));
        keys.into_iter().for_each(|key| self.release(key, symbols));
        paths.into_iter().for_each(|path| self.release_path(path, symbols));
        entries
    }

    fn entry(&self, combination: &key::Combination, keys: &[KeyId], odds: &[f32]) -> Entry {
        let mut ranked: SmallVec<[(f32, KeyId); 16]> =
            combination.keys.iter().map(|&at| (odds[at as usize], keys[at as usize])).collect();
        ranked.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        ranked.dedup();
        let mut entry =
            Entry { is_proof: combination.is_proof && ranked.len() <= MAX_KEYS, ..Entry::default() };
        entry.keys.extend(ranked.iter().take(MAX_KEYS).map(|&(_, key)| key));
        for &(at, interval) in &combination.guards {
            let id = keys[at as usize];
            let Key { path, probe: Probe::Measures(scale), .. } = self.keys[id] else { continue };
            let dimension = dimension(path, scale);
            if entry.keys.contains(&id) && entry.guards.iter().all(|guard| guard.dimension != dimension) {
                entry.guards.push(Guard { dimension, interval });
            } else {
                entry.is_proof = false;
            }
        }
        entry.guards.sort_unstable_by_key(|guard| guard.dimension);
        entry
    }

    /// Marks the entry's paths with its gate: the narrowest class of its root, and of those the most used.
    fn mark(&mut self, entry: &Entry, symbols: &Symbols, ontology: &Ontology) {
        let classes = entry.keys.iter().filter_map(|&key| {
            let class = self.root_class(self.keys[key], symbols)?;
            Some((ontology.breadth(symbols.term(class)), Reverse(self.keys.holders(key)), class))
        });
        let bit = classes.min().map_or(UNGATED, |(.., class)| self.gates.add(class));
        for &key in &entry.keys {
            let mut path = self.keys[key].path;
            // A path that has the bit has it all the way back, and an anchor is its own parent.
            while self.ends[path as usize].gates & bit == 0 {
                self.ends[path as usize].gates |= bit;
                path = self.links[path].parent;
            }
        }
    }

    /// The class that the key asks of a root, if that is what it does.
    fn root_class(&self, key: Key, symbols: &Symbols) -> Option<Symbol> {
        let Link { parent, graph, property } = self.links[key.path];
        let is_from_root = parent == Anchor::Root as PathId && key.path != parent;
        let is_class = key.probe == Probe::Is && is_from_root && graph == GraphName::Default;
        (is_class && symbols.term(property) == Term::iri(vocab::rdf::TYPE)).then_some(key.reading)
    }

    /// A guess at the share of events that have the key: the more constants patterns ask of one
    /// path, the rarer each is, and a class is as common as the classes under it are many.
    fn odds(&self, key: KeyId, symbols: &Symbols, ontology: &Ontology) -> f32 {
        let Key { path, probe, reading } = self.keys[key];
        let end = self.end(path);
        let is_type =
            || end.length > 0 && symbols.term(self.links[path].property) == Term::iri(vocab::rdf::TYPE);
        let alike = end.probes.iter().find(|live| live.probe == probe).map_or(1, |live| live.keys);
        let odds = match probe {
            Probe::Exists => 2.0,
            Probe::Measures(_) => 4.0,
            Probe::Is if is_type() => {
                ontology.class_share(symbols.term(reading)).unwrap_or(1.0 / alike as f32)
            }
            Probe::Is | Probe::Fragment(_) | Probe::Topic(_) => 1.0 / alike as f32,
        };
        // Of two keys that are otherwise alike, the one with more steps has more to miss.
        odds * (1.0 - f32::from(end.length) / 16.0)
    }

    /// Takes over the caller's hold on the property.
    fn hold_link(&mut self, link: Link, symbols: &mut Symbols) -> PathId {
        let (path, is_new) = self.links.hold(link);
        if is_new {
            self.links.hold_again(link.parent);
            self.ends.resize_with(self.links.bound(), PathEnd::default);
            self.ends[link.parent as usize].children[link.graph as usize] += 1;
            self.ends[path as usize] =
                PathEnd { length: self.end(link.parent).length + 1, ..PathEnd::default() };
        } else {
            symbols.release(link.property);
        }
        path
    }

    fn release_path(&mut self, mut path: PathId, symbols: &mut Symbols) {
        while let Some(link) = self.links.release(path) {
            symbols.release(link.property);
            self.ends[link.parent as usize].children[link.graph as usize] -= 1;
            path = link.parent;
        }
    }

    fn hold_key(&mut self, path: PathId, fact: &Fact, symbols: &mut Symbols) -> KeyId {
        let (probe, reading) = match fact {
            Fact::Exists => (Probe::Exists, 0),
            Fact::Is(term) => (Probe::Is, symbols.hold(term.as_term())),
            Fact::Measures(scale) => (Probe::Measures(*scale), 0),
            Fact::Has(case, place, needle) => {
                let fragment = Fragment::of(*case, *place, needle);
                (Probe::Fragment(fragment), self.least_used_reading(path, fragment, needle))
            }
            Fact::IsTopicUnder(filter) => {
                let (shape, reading) = TopicShape::of(filter);
                (Probe::Topic(shape), reading)
            }
        };
        let (key, is_new) = self.keys.hold(Key { path, probe, reading });
        if is_new {
            self.links.hold_again(path);
            let probes = &mut self.ends[path as usize].probes;
            match probes.iter_mut().find(|live| live.probe == probe) {
                Some(live) => live.keys += 1,
                None => probes.push(LiveProbe { probe, only_key: key, keys: 1 }),
            }
        } else if probe == Probe::Is {
            symbols.release(reading);
        }
        key
    }

    /// Needles that are alike but for a few bytes get their keys from where they differ.
    fn least_used_reading(&self, path: PathId, fragment: Fragment, needle: &str) -> u32 {
        let mut best = (u32::MAX, 0);
        fragment.read(needle, |reading| {
            let holders =
                self.key(path, Probe::Fragment(fragment), reading).map_or(0, |key| self.keys.holders(key));
            if holders <= best.0 {
                best = (holders, reading);
            }
        });
        best.1
    }

    pub(super) fn release(&mut self, key: KeyId, symbols: &mut Symbols) {
        let Some(key @ Key { path, probe, reading }) = self.keys.release(key) else { return };
        if let Some(class) = self.root_class(key, symbols) {
            self.gates.remove(class);
        }
        if probe == Probe::Is {
            symbols.release(reading);
        }
        self.ends[path as usize].probes.retain(|live| {
            live.keys -= u32::from(live.probe == probe);
            live.keys > 0
        });
        self.release_path(path, symbols);
    }
}

impl PathEnd {
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.probes.is_empty() && self.children == [0; 3]
    }
}
