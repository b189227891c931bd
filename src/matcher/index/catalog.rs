//! The keys of all patterns, each once and under a number.

use std::cmp::Reverse;

use super::gates::Gates;
use super::memberships::Memberships;
use super::paths::{LiveProbe, Path, PathId, Paths, SiteId};
use super::probe::{Fragment, Probe, TopicShape};
use super::slab::Slab;
use super::symbols::{Symbol, Symbols};
use super::table::Table;
use super::words::{Run, Words};
use crate::graph::{GraphName, Kind, Term, vocab};
use crate::matcher::key::{Anchor, Fact};

pub(super) type KeyId = u32;

/// The key that every event has. No event has key 0, which fills empty slots.
pub(super) const ALWAYS: KeyId = 1;

#[derive(Clone, Copy, Default)]
pub(super) struct Key {
    pub(super) site: SiteId,
    pub(super) reading: u32,
    pub(super) holders: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Site {
    pub(super) path: PathId,
    pub(super) probe: Probe,
    /// How many keys differ in their readings here.
    pub(super) keys: u32,
}

pub(super) struct Catalog {
    pub(super) paths: Paths,
    pub(super) sites: Slab<Site>,
    pub(super) keys: Slab<Key>,
    /// By [`sighting`].
    pub(super) ids: Table,
    pub(super) words: Words,
    pub(super) gates: Gates,
    pub(super) memberships: Memberships,
}

impl Default for Catalog {
    fn default() -> Self {
        let mut keys = Slab::default();
        (0..=ALWAYS).for_each(|_| _ = keys.insert(Key::default()));
        Self {
            paths: Paths::default(),
            sites: Slab::default(),
            keys,
            ids: Table::default(),
            words: Words::default(),
            gates: Gates::default(),
            memberships: Memberships::default(),
        }
    }
}

/// What a probe read at a site.
#[inline(always)]
pub(super) fn sighting(site: SiteId, reading: u32) -> u64 {
    u64::from(site) << 32 | u64::from(reading)
}

impl Catalog {
    pub(super) fn is_empty(&self) -> bool {
        let keys = self.ids.is_empty() && self.sites.is_empty() && self.words.is_empty();
        keys && self.paths.is_empty() && self.gates.is_empty() && self.memberships.is_empty()
    }

    #[inline(always)]
    pub(super) fn path(&self, path: PathId) -> &Path {
        &self.paths.all[path]
    }

    pub(super) fn site_of(&self, key: KeyId) -> Site {
        self.sites[self.keys[key].site]
    }

    /// The class that the key asks for at the end of its path, if that is what it does.
    pub(super) fn class(&self, key: KeyId, symbols: &Symbols) -> Option<Symbol> {
        let Site { path, probe, .. } = self.site_of(key);
        let path = self.path(path);
        let is_class = probe == Probe::Is
            && path.length > 0
            && symbols.term(path.property) == Term::iri(vocab::rdf::TYPE);
        is_class.then_some(self.keys[key].reading)
    }

    /// Whether the key is about the objects of a root's own arcs in the default graph.
    pub(super) fn is_next_to_root(&self, key: KeyId) -> bool {
        let path = self.path(self.site_of(key).path);
        path.anchor == Anchor::Root && path.length == 1 && path.graph == GraphName::Default
    }

    pub(super) fn hold(&mut self, path: PathId, fact: &Fact, symbols: &mut Symbols) -> KeyId {
        let (probe, reading) = match fact {
            Fact::Exists => (Probe::Exists, 0),
            Fact::Is(term) => (Probe::Is, symbols.hold(term.as_term())),
            Fact::IsOnly(term) => (Probe::IsOnly, symbols.hold(term.as_term())),
            Fact::IsIn(set) => (Probe::IsIn, self.memberships.hold(set, symbols)),
            Fact::Measures(scale) => (Probe::Measures(*scale), 0),
            Fact::Has(case, place, needle) => match Fragment::of(*place, needle) {
                Some(fragment) => {
                    (Probe::Fragment(*case, fragment), fragment.read(needle).unwrap_or_default())
                }
                None => return self.hold_word(path, Probe::Words(*case), needle, symbols),
            },
            Fact::IsTopicUnder(filter) => {
                let (shape, spelling) = TopicShape::of(filter);
                (Probe::Topic(shape), symbols.hold(Term::new(Kind::String, &spelling)))
            }
        };
        self.hold_reading(path, probe, reading, symbols)
    }

    fn hold_reading(&mut self, path: PathId, probe: Probe, reading: u32, symbols: &mut Symbols) -> KeyId {
        let site = self.site(path, probe).unwrap_or_else(|| {
            let site = self.sites.insert(Site { path: self.paths.hold_again(path), probe, keys: 0 });
            self.paths.all[path].probes.push(LiveProbe { probe, site });
            site
        });
        if let Some(key) = self.ids.get(sighting(site, reading)) {
            self.release_reading(probe, reading, symbols);
            self.keys[key].holders += 1;
            return key;
        }
        self.sites[site].keys += 1;
        let key = self.keys.insert(Key { site, reading, holders: 1 });
        self.ids.insert(sighting(site, reading), key);
        key
    }

    fn site(&self, path: PathId, probe: Probe) -> Option<SiteId> {
        self.path(path).probes.iter().find(|live| live.probe == probe).map(|live| live.site)
    }

    /// Needles that are alike but for a few bytes get their keys from where they differ.
    fn hold_word(&mut self, path: PathId, probe: Probe, needle: &str, symbols: &mut Symbols) -> KeyId {
        let site = self.site(path, probe);
        let holders = |run: &Run| {
            let key = site.and_then(|site| self.ids.get(sighting(site, run.reading())));
            key.map_or(0, |key| self.keys[key].holders)
        };
        let run = Run::all_of(needle).max_by_key(|run| Reverse(holders(run))).expect("a needle is not empty");
        let key = self.hold_reading(path, probe, run.reading(), symbols);
        self.words.add(self.keys[key].site, key, run);
        key
    }

    pub(super) fn release(&mut self, key: KeyId, symbols: &mut Symbols) {
        self.keys[key].holders -= 1;
        if self.keys[key].holders > 0 {
            return;
        }
        if let Some(class) = self.class(key, symbols).filter(|_| self.is_next_to_root(key)) {
            self.gates.remove(class);
        }
        let Site { path, probe, keys } = self.site_of(key);
        let Key { site, reading, .. } = self.keys.remove(key);
        self.ids.remove(sighting(site, reading), key);
        self.release_reading(probe, reading, symbols);
        if let Probe::Words(_) = probe {
            self.words.remove(site, key);
        }
        self.sites[site].keys -= 1;
        if keys == 1 {
            self.sites.remove(site);
            self.paths.all[path].probes.retain(|live| live.site != site);
            self.paths.release(path, symbols);
        }
    }

    fn release_reading(&mut self, probe: Probe, reading: u32, symbols: &mut Symbols) {
        match probe {
            Probe::Is | Probe::IsOnly | Probe::Topic(_) => symbols.release(reading),
            Probe::IsIn => self.memberships.release(reading, symbols),
            _ => {}
        }
    }
}
